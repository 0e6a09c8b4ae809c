// Runs SITE/app.wasm under SITE/fermata.mjs.
//
// Usage: node javascript_host.mjs SITE SCENARIO
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate, setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import { WASI } from "node:wasi";

const [site, scenario] = process.argv.slice(2);
const { instantiate } = await import(pathToFileURL(join(site, "fermata.mjs")));
const bytes = readFileSync(join(site, "app.wasm"));
const [FAILS, PATIENCE] = [1001, 120_000];
const options = { args: ["app", "größe"], env: { NAME: "wert" } };

async function wait(value) {
  await setTimeout(1);
  if (value === FAILS) throw new Error("the network is down");
  return value + 1;
}

async function report(program) {
  console.log(await program.run().then((code) => `exit ${code}`, (error) => `failed: ${error.message}`));
}

const scenarios = {
  async command() {
    await report(await instantiate(new Response(bytes), { env: { wait } }, options));
  },

  async nodeWasi() {
    const wasi = new WASI({ version: "preview1", preopens: { "/site": site }, ...options });
    const program = await instantiate(bytes, wasi.getImportObject());
    wasi.initialize({ exports: { memory: program.memory } });
    await report(program);
  },

  // None gets its answer until all are waiting.
  async overlap() {
    let [waiting, most, release] = [0, 0];
    const all = new Promise((resolve) => (release = resolve));
    async function wait(value) {
      most = Math.max(most, ++waiting);
      if (waiting === 100) release();
      await Promise.all([all, setTimeout(50)]);
      waiting--;
      return value + 1;
    }
    assert.equal(await (await instantiate(bytes, { env: { wait } })).run(), 0);
    console.log(`${most} at once`);
  },

  async slowWrites() {
    const wasi = new WASI({ version: "preview1", stderr: 1 });
    const fd_write = (...args) => setImmediate(wasi.wasiImport.fd_write(...args));
    const program = await instantiate(bytes, { env: { wait }, wasi_snapshot_preview1: { fd_write } });
    wasi.initialize({ exports: { memory: program.memory } });
    await report(program);
  },

  async library() {
    await assert.rejects(instantiate(bytes), /imports env\.wait/);
    await assert.rejects(instantiate(new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0])), /not instrumented/);
    await assert.rejects(instantiate(new Response("", { status: 404 })), /status 404/);

    let answer = wait;
    const program = await instantiate(new WebAssembly.Module(bytes), { env: { wait: (value) => answer(value) } });
    // An allocator may take all that lies above the stack.
    const heap = new Uint8Array(program.memory.buffer, await program.call("stack_position", 0) + 1024).fill(0xa5);
    const first = program.call("fill", 3);
    await assert.rejects(program.call("fill", 4), /during another call/);
    assert.ok(heap.every((byte) => byte === 0xa5));
    assert.equal(await first, 192);
    await assert.rejects(program.call("kilobytes", FAILS), /network/);
    await assert.rejects(program.call("absent"), /exports no function absent/);
    assert.throws(() => program.exports.kilobytes(1), /not called through `call`/);
    answer = () => {
      answer = wait;
      return program.exports.kilobytes(1);
    };
    await assert.rejects(program.call("kilobytes", 1), /not called through `call`/);
    assert.equal(await program.call("fill", 5), 320);
    assert.ok(heap.every((byte) => byte === 0xa5));
    console.log("checked");
  },

  async deep() {
    const program = await instantiate(bytes, { env: { wait: async (value) => value + 1n } });
    console.log(await program.call("deep", 5000, 3n));
  },
};

setTimeout(PATIENCE, undefined, { ref: false }).then(() => assert.fail("it is still running"));
await scenarios[scenario]();
