//! The options of `--asyncify`, each written as `--pass-arg=asyncify-KEY@VALUE`.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::list_entries;
use crate::{Globals, Mistake, Options};

pub const PREFIX: &str = "asyncify-";
pub const IMMUTABLE_TABLE: &str = "directize-initial-contents-immutable";
pub const SIDE_MODULE: &str = "post-emscripten-side-module";
const SEE_HELP: &str = "--help lists the keys and their values";

/// Each key, what its value is if it takes one, and what it does.
const KEYS: [(&str, &str, &str); 15] = [
    ("imports", "@LIST", "only these `module.name` imports block"),
    ("ignore-imports", "", "no other import blocks"),
    ("ignore-indirect", "", "assume that no indirect call suspends"),
    ("addlist", "@LIST", "instrument these functions too"),
    ("propagate-addlist", "", "and their callers"),
    ("removelist", "@LIST", "never instrument these"),
    ("onlylist", "@LIST", "instrument exactly these"),
    ("asserts", "", "trap when an unwind reaches a call that is not a site"),
    ("ignore-unwind-from-catch", "", "accepted; such an unwind simply works"),
    ("verbose", "", "say why each function is instrumented"),
    ("import-globals", "", "import the state, for dynamic linking"),
    ("export-globals", "", "export it"),
    ("memory", "@EXPORT", "the memory that holds buffers, if there are several"),
    ("in-secondary-memory", "", "add a memory for buffers"),
    ("secondary-memory-size", "@PAGES", "of this size; 1 by default"),
];

const OLD_KEYS: [(&str, &str); 3] =
    [("blacklist", "removelist"), ("whitelist", "onlylist"), ("relocatable", "import-globals")];

pub fn help() -> String {
    let keys = KEYS.map(|(key, value, effect)| format!("\n  {:38}{effect}", format!("{PREFIX}{key}{value}")));
    format!(
        "An option of --asyncify. A LIST has commas between its entries, or is @FILE.\n{}\n  {IMMUTABLE_TABLE:38}assume that filled slots never change\n  {SIDE_MODULE:38}--post-emscripten is given a side module",
        keys.concat()
    )
}

/// The last value of each key that was given.
pub struct PassArgs<'a>(BTreeMap<&'static str, &'a str>);

impl<'a> PassArgs<'a> {
    pub fn parse(arguments: &'a [String]) -> Result<Self, Mistake> {
        let mut values = BTreeMap::new();
        for argument in arguments {
            let (name, value) =
                argument.split_once('@').map_or((&**argument, None), |(name, value)| (name, Some(value)));
            let Some((key, expected)) = find_key(name) else {
                return Err(Mistake::new(format!("fermata does not have the pass argument `{name}`"), SEE_HELP));
            };
            if value.is_none() && !expected.is_empty() {
                return Err(Mistake::new(
                    format!("the pass argument `{name}` needs a value: {name}{expected}"),
                    SEE_HELP,
                ));
            }
            values.insert(key, value.unwrap_or_default());
        }
        Ok(Self(values))
    }

    pub fn apply(&self, options: Options, read: impl Fn(&Path) -> io::Result<String>) -> Result<Options, Mistake> {
        let list = |key| list_entries(self.0.get(key).unwrap_or(&""), &read);
        let mut options = options
            .blocking(list("imports")?)
            .ignore_imports(self.has("ignore-imports"))
            .ignore_indirect(self.has("ignore-indirect"))
            .add_functions(list("addlist")?)
            .propagate_added(self.has("propagate-addlist"))
            .remove_functions(list("removelist")?)
            .only_functions(list("onlylist")?)
            .asserts(self.has("asserts"))
            .globals(self.globals()?);
        if self.has("in-secondary-memory") {
            let pages = self.0.get("secondary-memory-size").unwrap_or(&"1");
            let message = format!("{PREFIX}secondary-memory-size must be a number of pages, not `{pages}`");
            options = options.secondary_memory(pages.parse().map_err(|_| Mistake::new(message, SEE_HELP))?);
        } else if let Some(export) = self.0.get("memory").filter(|export| !export.is_empty()) {
            options = options.memory(*export);
        }
        Ok(options)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    fn globals(&self) -> Result<Globals, Mistake> {
        match (self.has("import-globals"), self.has("export-globals")) {
            (false, false) => Ok(Globals::Private),
            (true, false) => Ok(Globals::Imported),
            (false, true) => Ok(Globals::Exported),
            (true, true) => Err(Mistake::new(
                "asyncify-import-globals and asyncify-export-globals cannot be combined",
                "export the globals from the main module, and import them in the others",
            )),
        }
    }
}

/// The present spelling of a key, and what its value is.
pub fn find_key(name: &str) -> Option<(&'static str, &'static str)> {
    if let Some(key) = [IMMUTABLE_TABLE, SIDE_MODULE].into_iter().find(|key| *key == name) {
        return Some((key, ""));
    }
    let name = name.strip_prefix(PREFIX)?;
    let name = OLD_KEYS.iter().find(|(old, _)| *old == name).map_or(name, |(_, new)| new);
    KEYS.iter().find(|(key, ..)| *key == name).map(|&(key, value, _)| (key, value))
}
