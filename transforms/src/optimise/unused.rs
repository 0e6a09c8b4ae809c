//! Removes the functions that nothing can call. Imports stay, since hosts may link them by position.

use crate::analysis::reach;
use crate::ir::{Definition, Module};

pub fn remove(module: &mut Module) {
    let used = reach::used(module);
    for id in module.functions.ids() {
        if !used[id] && module.functions[id].body().is_some() {
            module.functions[id].definition = Definition::Removed;
        }
    }
}
