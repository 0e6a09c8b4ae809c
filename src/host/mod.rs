//! Runs instrumented modules on wasmtime.
