//! A crate for wasm-pack: strings, a struct, a closure and references to JavaScript's values.

use std::collections::BTreeMap;

use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    #[wasm_bindgen(js_namespace = Array, js_name = from)]
    fn map(items: &JsValue, each: &mut dyn FnMut(String) -> JsValue) -> JsValue;
}

#[wasm_bindgen]
#[derive(Default)]
pub struct Tally(BTreeMap<String, u32>);

#[wasm_bindgen]
impl Tally {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    /// Returns how often each word has been seen by then.
    pub fn add(&mut self, words: &JsValue) -> JsValue {
        map(words, &mut |word| (*self.0.entry(word).and_modify(|count| *count += 1).or_insert(1)).into())
    }

    pub fn describe(&self) -> Result<String, JsError> {
        if self.0.is_empty() { Err(JsError::new("empty")) } else { Ok(format!("{:?}", self.0)) }
    }
}
