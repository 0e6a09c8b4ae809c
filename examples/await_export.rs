//! Awaits three calls of one instance at once. Each waits in an import that is a Rust future.
//!
//!     cargo run --example await_export

use std::time::Duration;

use wasm_fermata::Options;
use wasm_fermata::host::wasmtime::{Engine, Store};
use wasm_fermata::host::{Data, Linker};

/// To the guest, `fetch` is an ordinary call that returns a number.
const GUEST: &str = r#"(module
    (import "env" "fetch" (func $fetch (param i32) (result i32)))
    (func (export "sum") (param $keys i32) (result i32) (local $sum i32)
        (loop $next
            (local.set $sum (i32.add (local.get $sum) (call $fetch (local.get $keys))))
            (br_if $next (local.tee $keys (i32.sub (local.get $keys) (i32.const 1)))))
        (local.get $sum)))"#;

async fn fetch(key: i32) -> i32 {
    tokio::time::sleep(Duration::from_millis(10)).await;
    key * key
}

fn main() -> anyhow::Result<()> {
    let engine = Engine::default();
    let mut linker = Linker::new(&engine);
    linker.blocking("env", "fetch", |_caller, (key,): (i32,)| async move { Ok(fetch(key).await) })?;
    let program = linker.compile(GUEST.as_bytes(), Options::new())?;
    let instance = program.instantiate(Store::new(&engine, Data::new(())))?;

    tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(async {
        let calls = [3, 2, 1].map(|keys| {
            let instance = instance.clone();
            (keys, tokio::spawn(async move { instance.call::<i32, i32>("sum", keys).await }))
        });
        for (keys, call) in calls {
            println!("sum({keys}) = {}", call.await??);
        }
        Ok(())
    })
}
