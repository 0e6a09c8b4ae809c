//! Debug info describes the output, as told by the tools that users read it with.

mod backtraces;
mod descriptions;
mod dropped;
mod dwarf;
mod guests;
mod llvm;
mod names_and_hints;
mod sections;
mod source_maps;

use wasm_fermata::{OptLevel, Options, Strategy};

/// Each level and each strategy, with a name for messages.
fn every_way() -> Vec<(String, Options)> {
    let levels = [OptLevel::O0, OptLevel::O2, OptLevel::O3, OptLevel::Oz];
    let levels = levels.map(|level| (format!("{level:?}"), Options::new().level(level)));
    let forced = Strategy::ALL.iter().map(|&strategy| (strategy.to_string(), Options::new().force_strategy(strategy)));
    levels.into_iter().chain(forced).collect()
}
