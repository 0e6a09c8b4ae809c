// Runs a command with tasks, knowing nothing of them. With POLL, it lets the event loop run during each poll.
//
// Usage: node asyncify_wasm_tasks.cjs PACKAGE MODULE [POLL]
const [asyncifyWasm, file, awaitsPoll] = process.argv.slice(2);
const { instantiate } = require(asyncifyWasm);
const { readFileSync } = require("node:fs");
const { setImmediate } = require("node:timers/promises");
const { WASI } = require("node:wasi");

let [waiting, most, idled] = [0, 0, false];

async function wait(value) {
  most = Math.max(most, ++waiting);
  await setImmediate();
  waiting--;
  return value + 1;
}

async function main() {
  const wasi = new WASI({ version: "preview1" });
  const calls = { ...wasi.wasiImport };
  if (awaitsPoll) {
    calls.poll_oneoff = async (...args) => {
      idled = await setImmediate(true);
      return wasi.wasiImport.poll_oneoff(...args);
    };
  }
  const { instance } = await instantiate(readFileSync(file), { env: { wait }, wasi_snapshot_preview1: calls });
  wasi.initialize({ exports: { memory: instance.exports.memory } });
  await instance.exports._start();
  console.log(`${most} at once, idled: ${idled}`);
}

main();
