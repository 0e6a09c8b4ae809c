// fermata.mjs: runs an instrumented module whose imports return promises, in a browser, a worker or Node.
//
//     fermata instrument app.wasm -o out.wasm --blocking env.load --blocking wasi_snapshot_preview1.poll_oneoff
//
//     const program = await instantiate(fetch("out.wasm"), { env: { load: async (key) => ... } });
//     const exitCode = await program.run();
//
// In a module with tasks or green threads, only the one that called an import waits for it.
//
// SPDX-License-Identifier: MIT OR Apache-2.0

/**
 * @typedef {object} Options
 * @property {string[]} [args] The program's arguments, with its name first.
 * @property {Record<string, string>} [env] Its environment.
 * @property {(line: string) => void} [stdout] Takes each line of standard output. The default is `console.log`.
 * @property {(line: string) => void} [stderr] Takes each line of standard error. The default is `console.error`.
 *
 * @typedef {Record<string, Record<string, any>>} Imports
 * @typedef {(...args: any[]) => any} Import
 * @typedef {() => any} Answer Returns what a promise gave, or throws that.
 */

const WASI = "wasi_snapshot_preview1";
const [NORMAL, UNWINDING, REWINDING] = [0, 1, 2];
/** The result of an import that has yet to answer. Unlike 0, it converts to an i64 too. */
const JUNK = false;

/** What a call rejects with when the guest calls `proc_exit`. */
export class Exit extends Error {
  /** @param {number} code */
  constructor(code) {
    super(`the program exited with code ${code}`);
    this.code = code;
  }
}

/**
 * Compiles and links a module that `fermata instrument` wrote.
 *
 * WASI is built in, with no files and no input. Functions in `imports.wasi_snapshot_preview1` replace
 * the built-in ones, apart from `poll_oneoff` and `proc_exit`.
 *
 * @param {BufferSource | WebAssembly.Module | Response | PromiseLike<Response>} source
 * @param {Imports} [imports] Those that were named as blocking may return promises.
 * @param {Options} [options]
 */
export async function instantiate(source, imports = {}, options = {}) {
  return Program.link(await compile(await source), imports, options);
}

/** @param {BufferSource | WebAssembly.Module | Response} source */
async function compile(source) {
  if (source instanceof WebAssembly.Module) return source;
  if (!(source instanceof Response)) return WebAssembly.compile(source);
  if (!source.ok) throw new Error(`cannot load ${source.url}: status ${source.status}`);
  return WebAssembly.compile(await source.arrayBuffer());
}

class Program {
  /**
   * The module's own exports. Call only those that cannot suspend directly, such as `malloc`.
   * @type {Record<string, any>}
   */
  exports = {};
  /** @type {WebAssembly.Memory} */
  memory = /** @type {any} */ (undefined);

  /** @type {Capture | undefined} */
  #capture;
  #tasks = new Tasks();
  #wasi;
  #isInitialised = false;
  #isInCall = false;
  /** Whether the frames up to `call` are all the guest's, so that an unwind can pass them. */
  #canSuspend = false;
  /** @type {{ name: string, answer: Promise<Answer> } | undefined} The import that the whole program waits for. */
  #awaited;
  /** @type {Answer} */
  #answer = () => {};

  /** @param {Options} options */
  constructor(options) {
    this.#wasi = new Wasi(() => new DataView(this.memory.buffer), options);
  }

  /**
   * @param {WebAssembly.Module} module
   * @param {Imports} imports
   * @param {Options} options
   */
  static async link(module, imports, options) {
    if (!WebAssembly.Module.exports(module).some(({ name }) => name === "asyncify_get_state")) {
      throw new Error("this module is not instrumented: run `fermata instrument` on it");
    }
    const program = new Program(options);
    const wasi = program.#wasi.imports(imports[WASI], program.#tasks);
    /** @type {Imports} */
    const linked = Object.create(null);
    for (const { module: from, name, kind } of WebAssembly.Module.imports(module)) {
      const value = from === WASI ? (wasi[name] ?? (() => ERRNO.NOSYS)) : imports[from]?.[name];
      if (value === undefined) throw new Error(`the module imports ${from}.${name}, which is not among the imports`);
      if (kind === "memory") program.memory ??= value;
      (linked[from] ??= Object.create(null))[name] = kind === "function" ? program.#wrap(from, name, value) : value;
    }
    const exports = (program.exports = /** @type {any} */ ((await WebAssembly.instantiate(module, linked)).exports));
    program.memory = exports.memory ?? program.memory;
    program.#capture = new Capture(exports.asyncify_memory, program.memory);
    if (exports.fermata_park) program.#tasks.exports = exports;
    return program;
  }

  /** Runs a command to its end, and returns its exit code. */
  async run() {
    try {
      await this.call("_start");
      return 0;
    } catch (error) {
      if (error instanceof Exit) return error.code;
      throw error;
    }
  }

  /**
   * Calls an export, and waits until it returns. The first call runs a reactor's `_initialize`.
   *
   * @param {string} name
   * @param {...any} args
   * @returns {Promise<any>}
   */
  async call(name, ...args) {
    if (typeof this.exports[name] !== "function") throw new Error(`the module exports no function ${name}`);
    // Two calls would overwrite each other's C stack.
    if (this.#isInCall) throw new Error(`cannot call ${name} during another call: await that one, or spawn a task`);
    this.#isInCall = true;
    try {
      if (!this.#isInitialised && this.exports._initialize) await this.#drive(this.exports._initialize, []);
      this.#isInitialised = true;
      return name === "_initialize" ? undefined : await this.#drive(this.exports[name], args);
    } finally {
      this.#isInCall = false;
      this.#awaited = undefined;
      this.#wasi.flush();
    }
  }

  /**
   * @param {Import} entry
   * @param {any[]} args
   */
  async #drive(entry, args) {
    const [wasm, capture] = [this.exports, /** @type {Capture} */ (this.#capture)];
    for (;;) {
      let result, state;
      this.#canSuspend = true;
      try {
        result = entry(...args);
      } catch (error) {
        throw this.#awaited ? this.#astray(error) : error;
      } finally {
        this.#canSuspend = false;
        state = wasm.asyncify_get_state();
        wasm.asyncify_stop_unwind();
        capture.takeOut();
      }
      if (!this.#awaited) return result;
      if (state !== UNWINDING) throw this.#astray();
      this.#answer = await this.#awaited.answer;
      wasm.asyncify_start_rewind(capture.putBack());
    }
  }

  /**
   * @param {string} from
   * @param {string} field
   * @param {Import} target
   * @returns {Import}
   */
  #wrap(from, field, target) {
    const name = `${from}.${field}`;
    // The scheduler parks tasks for WASI by itself, where libc can bear a switch.
    const tasks = from === WASI ? undefined : this.#tasks;
    return (...args) => {
      const answer = this.#arrive() ?? tasks?.takeAnswer();
      if (answer) return answer();

      const canSuspend = this.#canSuspend;
      let result;
      this.#canSuspend = false;
      try {
        result = target(...args);
      } finally {
        this.#canSuspend = canSuspend;
      }
      if (typeof result?.then !== "function") return result;

      const settled = settle(result);
      if (!canSuspend) throw new Error(`${name} has to wait, in an export that was not called through \`call\``);
      if (!tasks?.park(settled)) {
        this.#awaited = { name, answer: settled };
        this.exports.asyncify_start_unwind(this.#capture?.makeRoom());
      }
      return JUNK;
    };
  }

  /** Ends a rewind if there is one, and returns the answer that it brought. */
  #arrive() {
    if (!this.#awaited) return undefined;
    const state = this.exports.asyncify_get_state();
    // The scheduler cannot wait where it reports a failure, so it calls off the unwind of such a write.
    const isCalledOff = state === NORMAL && this.#awaited.name === `${WASI}.fd_write`;
    if (state !== REWINDING && !isCalledOff) throw new Error("the program ran on through an unwind");
    this.#awaited = undefined;
    this.exports.asyncify_stop_rewind();
    this.#capture?.takeOut();
    return state === REWINDING ? this.#answer : undefined;
  }

  /** @param {unknown} [cause] */
  #astray(cause) {
    const name = this.#awaited?.name;
    const remedy = `instrument the module with --blocking ${name}, and check the function lists`;
    return new Error(`the program could not wait for ${name}: ${remedy}`, { cause });
  }
}

/**
 * @param {PromiseLike<any>} promise
 * @returns {Promise<Answer>}
 */
async function settle(promise) {
  try {
    const value = await promise;
    return () => value;
  } catch (error) {
    return () => {
      throw error;
    };
  }
}

/** The tasks that wait for promises. Without the scheduler's exports, there are none. */
class Tasks {
  /** @type {Record<string, any> | undefined} */
  exports;
  /** @type {number[]} Those that can be woken, and have yet to be. */
  due = [];
  /** Ends an idle poll. */
  onDue = () => {};
  /** @type {Map<number, Answer>} */
  #answers = new Map();

  /** The answer, if this call of an import is the one that a woken task repeats. */
  takeAnswer() {
    const task = this.exports?.fermata_resumed();
    const answer = this.#answers.get(task);
    this.#answers.delete(task);
    return answer;
  }

  /**
   * Returns whether there was a task to park.
   * @param {Promise<Answer>} settled
   */
  park(settled) {
    const task = this.exports?.fermata_park();
    if (!task) return false;
    settled.then((answer) => {
      this.#answers.set(task, answer);
      this.due.push(task);
      this.onDue();
    });
    return true;
  }

  wakeDue() {
    for (const task of this.due.splice(0)) this.exports?.fermata_wake(task);
  }
}

/**
 * The frames of a call that waits.
 *
 * Unless the module has a memory for them, they pass through the top of the guest's. Some allocators claim whatever is
 * there, so the space is only borrowed, for the time of an unwind or a rewind.
 */
class Capture {
  /** An engine's whole stack is about this large. */
  static #PAGES = 16;
  static #PAGE = 65536;
  static #HEADER = 8;

  #memory;
  #address;
  #size;
  /** What the space held. */
  #spare;
  #isBorrowed = false;
  /** With their header. */
  #frames = new Uint8Array();

  /**
   * @param {WebAssembly.Memory | undefined} dedicated
   * @param {WebAssembly.Memory | undefined} guests
   */
  constructor(dedicated, guests) {
    const memory = dedicated ?? guests;
    if (!memory) throw new Error("the module's memory is hidden: export it as `memory`");
    try {
      if (!dedicated) memory.grow(Capture.#PAGES);
    } catch (error) {
      // A memory of a fixed size has to do as it is.
      if (!(error instanceof RangeError)) throw error;
    }
    const end = memory.buffer.byteLength;
    this.#memory = memory;
    this.#size = dedicated ? end : Math.min(end, Capture.#PAGES * Capture.#PAGE);
    this.#address = end - this.#size;
    this.#spare = new Uint8Array(dedicated ? 0 : this.#size);
  }

  /** Returns the header of an empty buffer. */
  makeRoom() {
    this.#borrow(this.#size);
    this.#header().set([this.#address + Capture.#HEADER, this.#address + this.#size]);
    return this.#address;
  }

  /** Returns the header of a buffer with the frames that were taken out. */
  putBack() {
    this.#borrow(this.#frames.length);
    this.#space().set(this.#frames);
    return this.#address;
  }

  takeOut() {
    if (!this.#isBorrowed) return;
    this.#isBorrowed = false;
    // A rewind has moved the position back over what `putBack` wrote.
    const written = Math.max(this.#header()[0] - this.#address, this.#frames.length);
    this.#frames = this.#space().slice(0, this.#header()[0] - this.#address);
    this.#space().set(this.#spare.subarray(0, written));
  }

  /** @param {number} size */
  #borrow(size) {
    this.#spare.set(this.#space().subarray(0, Math.min(size, this.#spare.length)));
    this.#isBorrowed = true;
  }

  #space() {
    return new Uint8Array(this.#memory.buffer, this.#address, this.#size);
  }

  #header() {
    return new Uint32Array(this.#memory.buffer, this.#address, 2);
  }
}

const ERRNO = { SUCCESS: 0, BADF: 8, INVAL: 28, NOSYS: 52, SPIPE: 70 };
const [SUBSCRIPTION_SIZE, EVENT_SIZE, FDSTAT_SIZE] = [48, 32, 24];
const [CLOCK_EVENT, REALTIME, MONOTONIC, CHARACTER_DEVICE] = [0, 0, 1, 2];
const [RIGHT_TO_READ, RIGHT_TO_WRITE] = [1n << 1n, 1n << 6n];
/** `setTimeout` takes a longer delay for none. */
const LONGEST_DELAY = 2 ** 31 - 1;
const LARGEST_RANDOM = 65536;

/** As much of WASI preview 1 as a program needs that has no files. */
class Wasi {
  #view;
  #options;
  /** @type {Record<number, Lines | undefined>} */
  #outputs;

  /**
   * @param {() => DataView} view
   * @param {Options} options
   */
  constructor(view, options) {
    this.#view = view;
    this.#options = options;
    this.#outputs = { 1: new Lines(options.stdout ?? console.log), 2: new Lines(options.stderr ?? console.error) };
  }

  flush() {
    for (const output of Object.values(this.#outputs)) output?.flush();
  }

  /**
   * @param {Record<string, Import> | undefined} given
   * @param {Tasks} tasks
   */
  imports(given, tasks) {
    const { args = ["program"], env = {} } = this.#options;
    const [args_sizes_get, args_get] = this.#strings(args);
    const [environ_sizes_get, environ_get] = this.#strings(Object.entries(env).map((entry) => entry.join("=")));
    /** @type {Record<string, Import>} */
    const own = {
      args_sizes_get,
      args_get,
      environ_sizes_get,
      environ_get,
      clock_res_get: (_clock, result) => this.#store(result, 1000000n),
      clock_time_get: (clock, _precision, result) => {
        const milliseconds = clock === REALTIME ? Date.now() : performance.now();
        return this.#store(result, BigInt(Math.round(milliseconds * 1e6)));
      },
      fd_close: (fd) => (fd <= 2 ? ERRNO.SUCCESS : ERRNO.BADF),
      fd_fdstat_get: (fd, result) => {
        if (fd > 2) return ERRNO.BADF;
        this.#bytes(result, FDSTAT_SIZE).fill(0)[0] = CHARACTER_DEVICE;
        return this.#store(result + 8, fd === 0 ? RIGHT_TO_READ : RIGHT_TO_WRITE);
      },
      fd_prestat_get: () => ERRNO.BADF,
      fd_read: (fd, _vectors, _count, result) => (fd === 0 ? this.#store(result, 0) : ERRNO.BADF),
      fd_seek: (fd) => (fd <= 2 ? ERRNO.SPIPE : ERRNO.BADF),
      fd_write: (fd, vectors, count, result) => this.#write(fd, vectors, count, result),
      random_get: (address, size) => {
        for (let done = 0; done < size; done += LARGEST_RANDOM) {
          const random = crypto.getRandomValues(new Uint8Array(Math.min(size - done, LARGEST_RANDOM)));
          this.#bytes(address + done, random.length).set(random);
        }
        return ERRNO.SUCCESS;
      },
      sched_yield: () => ERRNO.SUCCESS,
    };
    const clock = given?.clock_time_get ?? own.clock_time_get;
    /** @type {Record<string, Import>} */
    const fixed = {
      poll_oneoff: (subscriptions, events, count, result) => {
        if (count === 0) return ERRNO.INVAL;
        return this.#poll(this.#subscriptions(subscriptions, count, clock, events), events, result, tasks);
      },
      proc_exit: (code) => {
        throw new Exit(code);
      },
    };
    /** @type {(entry: [string, Import]) => [string, Import]} Addresses above 2 GiB arrive as negative numbers. */
    const unsigned = ([name, call]) => [name, (...all) => call(...all.map((n) => (typeof n === "number" ? n >>> 0 : n)))];
    const [first, last] = [own, fixed].map((table) => Object.fromEntries(Object.entries(table).map(unsigned)));
    return { ...first, ...given, ...last };
  }

  /**
   * A descriptor always counts as ready.
   *
   * @param {number} address
   * @param {number} count
   * @param {Import} clock
   * @param {number} scratch
   */
  #subscriptions(address, count, clock, scratch) {
    const view = this.#view();
    const all = Array.from({ length: count }, (_, index) => {
      const at = address + index * SUBSCRIPTION_SIZE;
      const [userdata, timeout] = [view.getBigUint64(at, true), view.getBigUint64(at + 24, true)];
      const [type, id, isAbsolute] = [view.getUint8(at + 8), view.getUint32(at + 16, true), view.getUint8(at + 40) & 1];
      return { userdata, type, id, timeout, isAbsolute };
    });
    return all.map(({ userdata, type, id, timeout, isAbsolute }) => {
      if (type !== CLOCK_EVENT) return { userdata, type, deadline: 0 };
      if (isAbsolute) clock(id === REALTIME ? REALTIME : MONOTONIC, 0n, scratch);
      const nanoseconds = isAbsolute ? timeout - view.getBigUint64(scratch, true) : timeout;
      return { userdata, type, deadline: performance.now() + Number(nanoseconds) / 1e6 };
    });
  }

  /**
   * Waits until there is an event, or a task to wake.
   *
   * @param {{ userdata: bigint, type: number, deadline: number }[]} subscriptions
   * @param {number} events
   * @param {number} result
   * @param {Tasks} tasks
   */
  #poll(subscriptions, events, result, tasks) {
    const report = () => {
      const ready = subscriptions.filter(({ deadline }) => deadline <= performance.now());
      ready.forEach(({ userdata, type }, index) => {
        const at = events + index * EVENT_SIZE;
        this.#bytes(at, EVENT_SIZE).fill(0)[10] = type;
        this.#store(at, userdata);
        this.#store(at + 16, type === CLOCK_EVENT ? 0n : 1n);
      });
      return this.#store(result, ready.length);
    };
    if (subscriptions.some(({ type }) => type !== CLOCK_EVENT)) return report();

    const first = subscriptions.reduce((first, { deadline }) => Math.min(first, deadline), Infinity);
    const wait = async () => {
      await turnOfEventLoop();
      while (tasks.due.length === 0 && performance.now() < first) {
        await new Promise((resolve) => {
          const timer = setTimeout(resolve, Math.min(Math.ceil(first - performance.now()), LONGEST_DELAY));
          tasks.onDue = () => resolve(clearTimeout(timer));
        });
      }
      tasks.wakeDue();
      return report();
    };
    return wait();
  }

  /**
   * @param {number} fd
   * @param {number} vectors
   * @param {number} count
   * @param {number} result
   */
  #write(fd, vectors, count, result) {
    const output = this.#outputs[fd];
    if (!output) return ERRNO.BADF;
    let written = 0;
    for (let at = vectors; at < vectors + 8 * count; at += 8) {
      const bytes = this.#bytes(this.#view().getUint32(at, true), this.#view().getUint32(at + 4, true)).slice();
      output.write(bytes);
      written += bytes.length;
    }
    return this.#store(result, written);
  }

  /**
   * The two functions through which a guest gets a list.
   *
   * @param {string[]} list
   * @returns {Import[]}
   */
  #strings(list) {
    const encoded = list.map((text) => new TextEncoder().encode(`${text}\0`));
    const size = encoded.reduce((size, bytes) => size + bytes.length, 0);
    return [
      (count, total) => this.#store(count, encoded.length) || this.#store(total, size),
      (pointers, buffer) => {
        for (const [index, bytes] of encoded.entries()) {
          this.#store(pointers + 4 * index, buffer);
          this.#bytes(buffer, bytes.length).set(bytes);
          buffer += bytes.length;
        }
        return ERRNO.SUCCESS;
      },
    ];
  }

  /**
   * @param {number} address
   * @param {number} size
   */
  #bytes(address, size) {
    return new Uint8Array(this.#view().buffer, address, size);
  }

  /**
   * @param {number} address
   * @param {number | bigint} value A number takes four bytes, and a bigint eight.
   */
  #store(address, value) {
    if (typeof value === "bigint") this.#view().setBigUint64(address, value, true);
    else this.#view().setUint32(address, value, true);
    return ERRNO.SUCCESS;
  }
}

/** Turns bytes into lines of text. */
class Lines {
  #take;
  #decoder = new TextDecoder();
  #unfinished = "";

  /** @param {(line: string) => void} take */
  constructor(take) {
    this.#take = take;
  }

  /** @param {Uint8Array} bytes */
  write(bytes) {
    const lines = this.#decoder.decode(bytes, { stream: true }).split("\n");
    lines[0] = this.#unfinished + lines[0];
    this.#unfinished = lines.pop() ?? "";
    for (const line of lines) this.#take(line);
  }

  flush() {
    if (this.#unfinished) this.#take(this.#unfinished);
    this.#unfinished = "";
  }
}

/** Lets timers, input and rendering run. A browser would stretch a timeout of zero to four milliseconds. */
function turnOfEventLoop() {
  return new Promise((resolve) => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}
