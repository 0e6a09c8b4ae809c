// Runs two calls of `work`, which take turns through JSPI, and prints the nanoseconds that they took.
//
// Usage: jspi.mjs MODULE DEPTH DESCENTS TURNS
import { readFileSync } from "node:fs";

const [path, ...numbers] = process.argv.slice(2);
const resolved = Promise.resolve();
const imports = { env: { yield: new WebAssembly.Suspending(() => resolved) } };
const { instance } = await WebAssembly.instantiate(readFileSync(path), imports);
const work = () => WebAssembly.promising(instance.exports.work)(...numbers.map(Number));

const began = process.hrtime.bigint();
await Promise.all([work(), work()]);
console.log(String(process.hrtime.bigint() - began));
