//! An instance that a test takes through the ABI one step at a time.
//!
//! Its import `env.pause` always suspends, and returns three times its argument plus one when it is resumed.

use fermata_testkit::wasmtime::{Caller, Instance, Linker, Memory, Module, Result, Store, StoreLimits, Trap, Val};
use fermata_testkit::{Configuration, quick_engine};
use wasm_fermata::{Options, Output};

pub const PAUSE: &str = r#"(import "env" "pause" (func $pause (param i32) (result i32)))"#;
pub const MEMORY: &str = r#"(memory (export "memory") 1)"#;

/// The default buffer's header, and the address of its first frame.
pub const HEADER: i32 = 1024;
pub const FRAMES: i32 = HEADER + 8;

/// What `env.pause` returns while unwinding.
pub const JUNK: i32 = 0x5EE_DBAD;

/// A module with `env.pause`, a memory, and these fields. Imports among them must come first.
pub fn module(fields: &str) -> String {
    format!("(module {PAUSE} {fields} {MEMORY})")
}

#[track_caller]
pub fn transform(module: impl AsRef<[u8]>, options: &Options) -> Output {
    wasm_fermata::transform(module.as_ref(), options).unwrap_or_else(|error| panic!("refused: {error}"))
}

/// The names of the functions that are instrumented.
#[track_caller]
pub fn instrumented(module: &str, options: &Options) -> Vec<String> {
    transform(module, options).report.instrumented.into_iter().map(|function| function.name).collect()
}

/// Runs a test once for each configuration. The output of a failed test ends with the name of the one at fault.
pub fn in_each_configuration(test: impl Fn(Options)) {
    for configuration in Configuration::all() {
        println!("{}", configuration.name);
        test(configuration.options);
    }
}

/// Runs a test on a fresh instance of `module(fields)` in each configuration.
pub fn on_each_machine(fields: &str, test: impl Fn(Machine)) {
    in_each_configuration(|options| test(Machine::new(&module(fields), &options)));
}

#[track_caller]
pub fn assert_unreachable(outcome: Result<i32>) {
    assert_eq!(outcome.expect_err("it has to trap").downcast_ref(), Some(&Trap::UnreachableCodeReached));
}

pub struct Pauses {
    /// Where the next unwind goes.
    pub header: i32,
    /// The argument of every call, also of those that end a rewind.
    pub calls: Vec<i32>,
    pub limits: StoreLimits,
}

pub struct Machine {
    pub store: Store<Pauses>,
    pub linker: Linker<Pauses>,
    pub instance: Instance,
    /// The export that holds the buffers.
    pub memory: &'static str,
}

impl Machine {
    pub fn new(module: &str, options: &Options) -> Self {
        let mut machine = Self::linked(module, options, |_, _| {});
        machine.reset_buffer(HEADER, 4096);
        machine
    }

    /// `link` defines more imports. The buffer is not set up.
    pub fn linked(module: &str, options: &Options, link: impl FnOnce(&mut Store<Pauses>, &mut Linker<Pauses>)) -> Self {
        let mut store =
            Store::new(quick_engine(), Pauses { header: HEADER, calls: Vec::new(), limits: StoreLimits::default() });
        let mut linker = Linker::new(quick_engine());
        linker.func_wrap("env", "pause", pause).unwrap();
        link(&mut store, &mut linker);
        let instance = linker.instantiate(&mut store, &compile(module, options)).unwrap();
        Self { store, linker, instance, memory: "memory" }
    }

    /// Calls an export once. One without a result gives 0.
    pub fn try_call(&mut self, name: &str, args: &[i32]) -> Result<i32> {
        self.try_call_with(name, &args.iter().map(|&arg| Val::I32(arg)).collect::<Vec<_>>())
    }

    pub fn try_call_with(&mut self, name: &str, args: &[Val]) -> Result<i32> {
        let function = self.instance.get_func(&mut self.store, name).unwrap_or_else(|| panic!("no export {name}"));
        let mut results = vec![Val::I32(0); function.ty(&self.store).results().len()];
        function.call(&mut self.store, args, &mut results)?;
        Ok(results.first().map_or(0, Val::unwrap_i32))
    }

    #[track_caller]
    pub fn call(&mut self, name: &str, args: &[i32]) -> i32 {
        self.try_call(name, args).unwrap()
    }

    pub fn state(&mut self) -> i32 {
        self.call("asyncify_get_state", &[])
    }

    /// Ends the unwind that has to be in progress, and returns the bytes of the capture.
    #[track_caller]
    pub fn stop_unwind(&mut self) -> i32 {
        assert_eq!(self.state(), 1, "it did not suspend");
        self.call("asyncify_stop_unwind", &[]);
        let header = self.store.data().header;
        self.word(header) - header - 8
    }

    /// Calls an export that has to suspend, and returns the bytes of the capture.
    #[track_caller]
    pub fn suspend(&mut self, name: &str, args: &[i32]) -> i32 {
        self.call(name, args);
        self.stop_unwind()
    }

    pub fn start_rewind(&mut self) {
        self.call("asyncify_start_rewind", &[self.store.data().header]);
    }

    /// Rewinds into an export that has to return without suspending again.
    #[track_caller]
    pub fn finish(&mut self, name: &str, args: &[i32]) -> i32 {
        self.start_rewind();
        let result = self.call(name, args);
        assert_eq!(self.state(), 0);
        result
    }

    /// Makes an empty buffer with room for `size` bytes of frames, and uses it from now on.
    pub fn reset_buffer(&mut self, header: i32, size: i32) {
        self.store.data_mut().header = header;
        self.set_word(header, header + 8);
        self.set_word(header + 4, header + 8 + size);
    }

    pub fn memory(&mut self) -> Memory {
        self.instance.get_memory(&mut self.store, self.memory).unwrap()
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        self.memory().data_mut(&mut self.store)
    }

    pub fn word(&mut self, address: i32) -> i32 {
        i32::from_le_bytes(*self.bytes()[address as usize..].first_chunk().unwrap())
    }

    pub fn set_word(&mut self, address: i32, value: i32) {
        self.bytes()[address as usize..][..4].copy_from_slice(&value.to_le_bytes());
    }

    pub fn global(&mut self, name: &str) -> i32 {
        self.instance.get_global(&mut self.store, name).unwrap().get(&mut self.store).unwrap_i32()
    }

    pub fn set_global(&mut self, name: &str, value: i32) {
        self.instance.get_global(&mut self.store, name).unwrap().set(&mut self.store, value.into()).unwrap();
    }
}

#[track_caller]
pub fn compile(module: &str, options: &Options) -> Module {
    Module::new(quick_engine(), transform(module, options).wasm).unwrap()
}

pub fn pause(mut caller: Caller<Pauses>, argument: i32) -> Result<i32> {
    caller.data_mut().calls.push(argument);
    let [get_state, stop_rewind, start_unwind] = ["get_state", "stop_rewind", "start_unwind"]
        .map(|name| caller.get_export(&format!("asyncify_{name}")).unwrap().into_func().unwrap());
    if get_state.typed::<(), i32>(&caller)?.call(&mut caller, ())? == 2 {
        stop_rewind.call(&mut caller, &[], &mut [])?;
        return Ok(3 * argument + 1);
    }
    let header = caller.data().header;
    let is_wide = start_unwind.ty(&caller).params().any(|ty| ty.is_i64());
    start_unwind.call(&mut caller, &[if is_wide { Val::I64(header.into()) } else { Val::I32(header) }], &mut [])?;
    Ok(JUNK)
}
