// Usage: trace.mjs INTERVAL...
// Runs the cases in the files 0, 1 and so on, each with its interval, and prints a line for Trace::parse for each.
import { readFileSync } from "node:fs";
import { Host } from "./host.mjs";

const BUFFER = { memory: "memory", start: 32768, end: 65536 };

for (const [index, interval] of process.argv.slice(2).entries()) {
  const host = new Host(Number(interval), BUFFER);
  let guest, result;
  try {
    const module = new WebAssembly.Module(readFileSync(`${index}`));
    guest = new WebAssembly.Instance(module, { env: { pause: host.pause, raise: () => guest.raise() } }).exports;
    result = host.call(guest, "run", []);
  } catch (error) {
    result = error instanceof WebAssembly.Exception ? "uncaught exception" : error.message;
  }
  const memory = guest ? new Uint8Array(guest.memory.buffer, 0, BUFFER.start) : [];
  const hash = memory.reduce((sum, byte) => Math.imul(sum ^ byte, 0x1000193) >>> 0, 1);
  console.log([host.pauses.join(" "), hash, host.suspensions, host.peakBuffer, result].join("\t"));
}
