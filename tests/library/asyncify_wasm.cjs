// Usage: node asyncify_wasm.cjs PACKAGE MODULE
const [asyncifyWasm, file] = process.argv.slice(2);
const { instantiate } = require(asyncifyWasm);
const { readFileSync } = require("node:fs");
const { setImmediate } = require("node:timers/promises");

let waits = 0;

async function rank(value) {
  await setImmediate();
  waits++;
  return -value;
}

async function main() {
  const { instance } = await instantiate(readFileSync(file), { env: { rank } });
  console.log("sorted", await instance.exports.sorted());
  waits = 0;
  console.log("tree", await instance.exports.tree(4), "after", waits, "waits");
}

main();
