/* Suspends in recursion, behind a function pointer, in JavaScript's `await`, and between setjmp and longjmp. */
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "pause.h"

#ifdef SYNC
EM_JS(int, doubled, (int x), { return 2 * x; });
#else
EM_ASYNC_JS(int, doubled, (int x), { return await Promise.resolve(2 * x); });
#endif

static jmp_buf escape;
volatile int seed = 5;

NOINLINE long long descend(int depth, long long wide, double real) {
  if (depth == 0) return doubled(21);
  long long below = descend(depth - 1, wide * 1000, real / 2);
  PAUSE();
  return below + wide + (long long)real;
}

NOINLINE int compare(const void *a, const void *b) {
  PAUSE();
  return *(const int *)a - *(const int *)b;
}

NOINLINE int square(int x) { return x * x; }

NOINLINE void leave(int code) {
  PAUSE();
  longjmp(escape, code);
}

NOINLINE int jump(void) {
  int code = setjmp(escape);
  if (code < 3) leave(code + 1);
  return square(code);
}

NOINLINE void sort(int *values, int count, int (*order)(const void *, const void *)) {
  for (int i = 1; i < count; i++)
    for (int j = i; j > 0 && order(&values[j - 1], &values[j]) > 0; j--) {
      int moved = values[j];
      values[j] = values[j - 1];
      values[j - 1] = moved;
    }
}

int main(void) {
  int (*volatile order)(const void *, const void *) = compare;
  int values[] = {seed, 1, 4, 2};
  sort(values, seed - 1, order);
  printf("%d%d%d%d %lld %d %d\n", values[0], values[1], values[2], values[3], descend(seed, 1, 64), jump(),
         EM_ASM_INT({ return $0 + "text of EM_ASM".length; }, seed));
}
