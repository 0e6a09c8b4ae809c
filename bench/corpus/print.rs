//! Standard output for a Rust program that is built without WASI.

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_write(descriptor: u32, vectors: *const [usize; 2], count: usize, written: *mut usize) -> u32;
}

pub fn line(text: &str) {
    let text = format!("{text}\n");
    // SAFETY: the vector describes `text`, which outlives the call.
    unsafe { fd_write(1, &[text.as_ptr() as usize, text.len()], 1, &mut 0) };
}
