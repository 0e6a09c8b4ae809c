// The host of mod.rs, for Node and 32-bit memories.
import { runInNewContext } from "node:vm";

const [NORMAL, UNWINDING, REWINDING, HEADER_SIZE] = [0, 1, 2, 8];
const [JUNK, MAX_PAUSES, TIMEOUT_MS] = [0x5eedbad, 100_000, 120_000];

// (module (func (export "trap") unreachable)). A guest's catch_all would swallow an exception, but not a trap.
const TRAP = Buffer.from("0061736d0100000001040160000003020100070801047472617000000a05010300000b", "hex");
const { trap } = new WebAssembly.Instance(new WebAssembly.Module(TRAP)).exports;

export class Host {
  pauses = [];
  suspensions = 0;
  peakBuffer = 0;
  #guest;
  #suspended = false;
  #fault;

  // It suspends at every `interval`th pause, or never for 0. `buffer` is { memory: EXPORT, start, end }.
  constructor(interval, buffer) {
    Object.assign(this, { interval, buffer });
  }

  pause = (argument) => {
    if (this.#suspended) {
      this.#suspended = false;
      this.#require(this.#guest.asyncify_get_state() === REWINDING, "pause was called during an unwind");
      this.#require(argument === this.pauses.at(-1), `pause(${this.pauses.at(-1)}) came back as pause(${argument})`);
      this.#require(this.#used() === 0, "the rewind left frames in the buffer");
      this.#guest.asyncify_stop_rewind();
    } else {
      this.#require(this.pauses.push(argument) <= MAX_PAUSES, "runaway pauses");
      if (this.#guest && this.pauses.length % this.interval === 0) {
        this.#suspended = true;
        this.suspensions += 1;
        this.#words().fill(0xa5a5a5a5).set([this.buffer.start + HEADER_SIZE, this.buffer.end]);
        this.#guest.asyncify_start_unwind(this.buffer.start);
        return JUNK;
      }
    }
    return (Math.imul(3, argument) + 1) | 0;
  };

  // Calls an export, and rewinds into it until it returns for good.
  call(guest, name, args) {
    [this.pauses, this.#suspended, this.#fault] = [[], false, undefined];
    if (this.interval === 0) return guest[name](...args);
    this.#guest = guest;
    try {
      return runInNewContext("drive()", { drive: () => this.#drive(guest[name], args) }, { timeout: TIMEOUT_MS });
    } catch (error) {
      throw this.#fault ?? error;
    } finally {
      guest.asyncify_stop_rewind();
      this.#guest = undefined;
    }
  }

  #drive(entry, args) {
    let result = entry(...args);
    while (this.#suspended) {
      this.#require(this.#guest.asyncify_get_state() === UNWINDING, "the export returned without reaching its pause");
      this.#guest.asyncify_stop_unwind();
      this.peakBuffer = Math.max(this.peakBuffer, this.#used());
      this.#guest.asyncify_start_rewind(this.buffer.start);
      result = entry(...args.map((arg) => ~arg));
    }
    this.#require(this.#guest.asyncify_get_state() === NORMAL, "the export did not return in state 0");
    return result;
  }

  #words() {
    return new Uint32Array(this.#guest[this.buffer.memory].buffer, this.buffer.start, 128);
  }

  #used() {
    const [position, end] = this.#words();
    this.#require(end === this.buffer.end, "the header's end was overwritten");
    return position - this.buffer.start - HEADER_SIZE;
  }

  #require(condition, message) {
    if (condition) return;
    this.#fault = new Error(message);
    trap();
  }
}
