/* QuickJS workload. Progress is printed from JavaScript recursion, a sort comparator and a replace callback. */
#include <stdio.h>
#include <string.h>
#include "quickjs.h"
static const char *src =
"let sum = 0, seed = 42;\n"
"function mix(x) { sum = (Math.imul(sum, 31) + x) | 0; }\n"
"function rnd() { return seed = (Math.imul(seed, 1103515245) + 12345) & 0x7fffffff; }\n"
"function hex() { return (sum >>> 0).toString(16).padStart(8, '0'); }\n"
"function say(what, round) { print(`${what} ${round} ${hex()}`); }\n"
"function fib(n) { return n < 2 ? n : fib(n - 1) + fib(n - 2); }\n"
"function tree(d) { return d ? { left: tree(d - 1), right: tree(d - 1) } : {}; }\n"
"function count(t, round) {\n"
"  if (t.left) return 1 + count(t.left, round) + count(t.right, 0);\n"
"  if (round) say('tree', round);\n"
"  return 1;\n"
"}\n"
"class Point {\n"
"  constructor(x, y) { this.x = x; this.y = y; }\n"
"  plus(other) { return new Point((this.x + other.x) & 0xffff, this.y ^ other.y); }\n"
"}\n"
"for (let round = 1; round <= 100; round++) {\n"
"  mix(fib(20));\n"
"  mix(count(tree(9), round));\n"
"  const a = [];\n"
"  for (let i = 0; i < 1000; i++) a.push(rnd() % 100000);\n"
"  let n = 0, k = 0;\n"
"  a.sort((x, y) => { if (++n == 5000) say('sort', round); return x - y; });\n"
"  mix(a[500]);\n"
"  const s = a.join(' ').replace(/\\d+/g, w => { if (++k == 500) say('replace', round); return w.slice(1); });\n"
"  for (let i = 0; i < s.length; i += 7) mix(s.charCodeAt(i));\n"
"  let p = new Point(round, 1);\n"
"  for (const x of a) p = p.plus(new Point(x, x >> 3));\n"
"  mix(p.x + p.y);\n"
"  const composite = new Uint8Array(8000);\n"
"  for (let i = 2; i < 8000; i++) if (!composite[i]) { mix(i); for (let j = i * i; j < 8000; j += i) composite[j] = 1; }\n"
"  let f = 0;\n"
"  for (let i = 1; i <= 10000; i++) f += Math.sqrt(i) / (i + round);\n"
"  mix(Math.floor(f * 1000));\n"
"}\n"
"print(`checksum ${hex()}`);\n";
static JSValue print(JSContext *ctx, JSValueConst self, int argc, JSValueConst *argv) {
  const char *line = JS_ToCString(ctx, argv[0]);
  if (!line) return JS_EXCEPTION;
  puts(line);
  fflush(stdout);
  JS_FreeCString(ctx, line);
  return JS_UNDEFINED;
}
/* An argument is a script to run instead. */
int main(int argc, char **argv) {
  const char *script = argc > 1 ? argv[1] : src;
  JSContext *ctx = JS_NewContext(JS_NewRuntime());
  JS_SetPropertyStr(ctx, JS_GetGlobalObject(ctx), "print", JS_NewCFunction(ctx, print, "print", 1));
  if (!JS_IsException(JS_Eval(ctx, script, strlen(script), "workload.js", JS_EVAL_TYPE_GLOBAL))) return 0;
  fprintf(stderr, "%s\n", JS_ToCString(ctx, JS_GetException(ctx)));
  return 1;
}
