// Runs a wasi-threads command on real threads, each a worker with an instance of its own.
//
// Usage: threads.mjs MODULE INITIAL_PAGES MAXIMUM_PAGES ARGS...
import { readFileSync } from "node:fs";
import { WASI } from "node:wasi";
import { Worker, isMainThread, parentPort, workerData } from "node:worker_threads";

// The guest's main may block, so it gets a worker too, and this thread starts the others.
function supervise([path, initial, maximum, ...args]) {
  const shared = {
    module: new WebAssembly.Module(readFileSync(path)),
    memory: new WebAssembly.Memory({ initial: Number(initial), maximum: Number(maximum), shared: true }),
    lastId: new Int32Array(new SharedArrayBuffer(4)),
    args,
  };
  const start = (thread) =>
    new Worker(new URL(import.meta.url), { workerData: { ...shared, thread } }).on("message", (message) =>
      "exit" in message ? process.reallyExit(message.exit) : start(message),
    );
  start(undefined);
}

function work({ module, memory, lastId, args, thread }) {
  const exit = (code) => {
    parentPort.postMessage({ exit: code });
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  };
  const spawn = (argument) => {
    const id = Atomics.add(lastId, 0, 1) + 1;
    parentPort.postMessage({ id, argument });
    return id;
  };
  const wasi = new WASI({ version: "preview1", args: ["guest", ...args] });
  const { exports } = new WebAssembly.Instance(module, {
    env: { memory },
    wasi: { "thread-spawn": spawn },
    wasi_snapshot_preview1: { ...wasi.wasiImport, proc_exit: exit },
  });
  wasi.initialize({ exports: { memory } });
  if (thread) return exports.wasi_thread_start(thread.id, thread.argument);
  exports._start();
  exit(0);
}

if (isMainThread) supervise(process.argv.slice(2));
else work(workerData);
