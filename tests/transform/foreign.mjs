// Usage: foreign.mjs MODULE
// Calls two exports whose import `env.raise` throws, first without suspending and then with, and prints how they end.
import { readFileSync } from "node:fs";
import { Host } from "../kit/src/pause/host.mjs";

function raise() {
  throw new Error("from the host");
}

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
for (const interval of [0, 1]) {
  const host = new Host(interval, { memory: "memory", start: 1024, end: 4096 });
  const guest = new WebAssembly.Instance(module, { env: { pause: host.pause, raise } }).exports;
  for (const name of ["swallows", "rethrows"]) {
    try {
      console.log(`${name}: ${host.call(guest, name, [])}`);
    } catch (error) {
      console.log(`${name}: ${error}`);
    }
  }
}
