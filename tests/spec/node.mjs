// Usage: node.mjs BUFFER_MEMORY INTERVAL < STATEMENTS
// Runs the statements that node.rs writes, suspending at that interval, and prints the number of suspensions.
import { readFileSync } from "node:fs";
import { inspect, isDeepStrictEqual } from "node:util";
import { Host } from "../kit/src/pause/host.mjs";

const host = new Host(Number(process.argv[3]), { memory: process.argv[2], start: 0, end: 65536 });
const sharedGlobal = () => new WebAssembly.Global({ value: "i32", mutable: true });
const imports = {
  env: {
    pause: host.pause,
    buffers: new WebAssembly.Memory({ initial: 1 }),
    __asyncify_state: sharedGlobal(),
    __asyncify_data: sharedGlobal(),
  },
};
let module, guest;

// The results as a list, or "exception", or the message of a trap.
function ending(name, args) {
  try {
    return [host.call(guest, name, args) ?? []].flat();
  } catch (error) {
    return error instanceof WebAssembly.Exception ? "exception" : error.message;
  }
}

const commands = {
  define: (bytes) => (module = new WebAssembly.Module(Uint8Array.from(bytes))),
  instantiate: () => (guest = new WebAssembly.Instance(module, imports).exports),
  register: (name) => (imports[name] = guest),
  check(name, args, expected) {
    const actual = ending(name, args);
    if (isDeepStrictEqual(actual, expected)) return;
    console.error(`${name}(${args}) gave ${inspect(actual)}, not ${inspect(expected)}`);
    process.exitCode = 1;
  },
};
new Function(...Object.keys(commands), readFileSync(0, "utf8"))(...Object.values(commands));
console.log(`${host.suspensions}`);
