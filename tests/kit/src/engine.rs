//! wasmtime, with every feature that fermata accepts and wasmtime has.

use std::sync::LazyLock;

use wasmtime::{Config, Engine, Module, OptLevel};

/// The settings of [`engine`], for a test that needs to vary them.
pub fn config() -> Config {
    let mut config = Config::new();
    config.wasm_gc(true).wasm_function_references(true).wasm_exceptions(true).wasm_tail_call(true);
    config.wasm_memory64(true).wasm_multi_memory(true).wasm_threads(true).shared_memory(true);
    config.wasm_wide_arithmetic(true).wasm_custom_page_sizes(true).wasm_branch_hinting(true);
    config
}

/// The engine that a process's tests share.
pub fn engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(&config()).expect("valid settings"));
    &ENGINE
}

/// Compiles a binary or text module for [`engine`]. It panics if the module is invalid.
#[track_caller]
pub fn compile(module: impl AsRef<[u8]>) -> Module {
    let binary = wat::parse_bytes(module.as_ref()).unwrap_or_else(|error| panic!("{error}"));
    Module::new(engine(), binary).unwrap_or_else(|error| panic!("wasmtime refuses the module: {error:?}"))
}

/// The settings of [`quick_engine`].
pub fn quick_config() -> Config {
    let mut config = config();
    config.cranelift_opt_level(OptLevel::None).parallel_compilation(false).memory_init_cow(false);
    config.native_unwind_info(false).generate_address_map(false).wasm_backtrace_max_frames(None);
    // Otherwise the NaN that an operation makes may depend on the engine's choice of registers.
    config.cranelift_nan_canonicalization(true).relaxed_simd_deterministic(true);
    config
}

/// An engine for tests that compile thousands of modules, each on one thread, and run them briefly.
pub fn quick_engine() -> &'static Engine {
    static ENGINE: LazyLock<Engine> = LazyLock::new(|| Engine::new(&quick_config()).expect("valid settings"));
    &ENGINE
}
