// Runs a WASI command, suspending it at the chosen imports in the same way as suspend.rs. If the guest exits or
// traps, the file FIGURES gets its nanoseconds, its suspensions and its peak buffer use.
//
// Usage: node.mjs MODULE FIGURES --buffer=BYTES [--suspend=IMPORT|*]... [--env=K=V]... [--dir=GUEST=HOST]... -- ARGS
import assert from "node:assert/strict";
import { readFileSync, writeFileSync, writeSync } from "node:fs";
import { parseArgs } from "node:util";
import { WASI } from "node:wasi";

const [HEADER_SIZE, NORMAL, UNWINDING, REWINDING, ABORTED] = [8, 0, 1, 2, 134];
const list = { type: "string", multiple: true, default: [] };
const { values: options, positionals: [modulePath, figuresPath, ...args] } = parseArgs({
  options: { buffer: { type: "string" }, suspend: list, env: list, dir: list },
  allowPositionals: true,
});
const pairs = (entries) => Object.fromEntries(entries.map((entry) => entry.split(/=(.*)/s, 2)));
const wasi = new WASI({
  version: "preview1",
  args: ["guest", ...args],
  env: pairs(options.env),
  preopens: pairs(options.dir),
  returnOnExit: true,
});

let [hostTime, suspensions, peakBuffer] = [0n, 0, 0];
let pending, borrowed;

const headerAddress = () => guest.memory.buffer.byteLength - Number(options.buffer);
const header = () => new Uint32Array(guest.memory.buffer, headerAddress(), 2);
const buffer = () => new Uint8Array(guest.memory.buffer, headerAddress());
const bufferUse = () => header()[0] - headerAddress() - HEADER_SIZE;

function asHost(work) {
  const began = process.hrtime.bigint();
  work();
  hostTime += process.hrtime.bigint() - began;
}

function startUnwind(call) {
  [pending, borrowed] = [call, buffer().slice()];
  header().set([headerAddress() + HEADER_SIZE, guest.memory.buffer.byteLength]);
  guest.asyncify_start_unwind(headerAddress());
}

function startRewind() {
  assert.equal(guest.asyncify_get_state(), UNWINDING, "_start returned while still rewinding");
  guest.asyncify_stop_unwind();
  suspensions += 1;
  peakBuffer = Math.max(peakBuffer, bufferUse());
  guest.asyncify_start_rewind(headerAddress());
}

function stopRewind(call) {
  assert.equal(guest.asyncify_get_state(), REWINDING, "an import was called during an unwind");
  assert.deepEqual(call, pending, "the rewind arrived at another call");
  guest.asyncify_stop_rewind();
  assert.equal(bufferUse(), 0, "the rewind left frames in the buffer");
  buffer().set(borrowed);
  pending = undefined;
}

const imports = { ...wasi.wasiImport };
for (const [name, real] of Object.entries(imports)) {
  if (!options.suspend.includes(name) && !options.suspend.includes("*")) continue;
  imports[name] = (...args) => {
    const resuming = pending !== undefined;
    asHost(() => (resuming ? stopRewind : startUnwind)([name, ...args]));
    return resuming ? real(...args) : -1;
  };
}

function _start() {
  guest._start();
  while (options.suspend.length > 0 && guest.asyncify_get_state() !== NORMAL) {
    asHost(startRewind);
    guest._start();
  }
}

const module = new WebAssembly.Module(readFileSync(modulePath));
const guest = new WebAssembly.Instance(module, { wasi_snapshot_preview1: imports }).exports;
const began = process.hrtime.bigint();
try {
  process.exitCode = wasi.start({ exports: { memory: guest.memory, _start } });
} catch (error) {
  if (!(error instanceof WebAssembly.RuntimeError)) throw error;
  writeSync(2, `${error.stack}\n`);
  process.exitCode = ABORTED;
}
writeFileSync(figuresPath, `${process.hrtime.bigint() - began - hostTime} ${suspensions} ${peakBuffer}`);
