// Recurses until the engine's stack is full. It calls an export of depth.c and prints the depth that this reached, or
// runs an interpreter on a script that prints each depth itself.
//
// Usage: stack.mjs export|script MODULE NAME|TEXT
import { readFileSync } from "node:fs";
import process from "node:process";
import { WASI } from "node:wasi";

const [kind, path, argument] = process.argv.slice(2);
const wasi = new WASI({ version: "preview1", args: ["guest", argument] });
const imports = { env: { pause: () => 0 }, wasi_snapshot_preview1: wasi.wasiImport };
const instance = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(path)), imports);
try {
  if (kind === "export") instance.exports[argument](0);
  else wasi.start(instance);
  throw new Error("the recursion ended");
} catch (error) {
  if (!(error instanceof RangeError)) throw error;
}
if (kind === "export") process.stdout.write(`${instance.exports.reached()}\n`);
