//! Gives imports and exports the shortest names that are identifiers in JavaScript.

use rustc_hash::{FxHashMap, FxHashSet};

use super::api::{Minify, Renamed};
use crate::ir::{Definition, GlobalSource, Import, Module};

const MODULE: &str = "a";
const CHARACTERS: &[u8] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_$0123456789";
/// How many of them can start a name.
const LETTERS: usize = 54;
/// Longer words would come after ten million names.
const RESERVED: &str = "do if in for let new try var case else enum eval null this true void with";

/// Chooses the new names, in the module's order.
pub fn plan(module: &mut Module, what: Minify) -> Vec<Renamed> {
    let mut imports: Vec<_> = imports(module).map(|import| (import.position, import.module, import.name)).collect();
    imports.sort_by_key(|&(position, ..)| position);
    let is_ours = |from: &str| what == Minify::Everything || from == "env" || from.starts_with("wasi_");
    let imports = imports.into_iter().filter(|&(_, from, _)| is_ours(from)).map(|(_, from, name)| (Some(from), name));
    let exports = module.exports.iter().filter(|_| what > Minify::Imports).map(|export| (None, &*export.name));

    let mut names = (0..).map(identifier).filter(|name| !RESERVED.split(' ').any(|word| word == name));
    let (mut seen, mut of_import) = (FxHashSet::default(), FxHashMap::<&str, String>::default());
    let rename = |(from, old): (Option<&str>, _)| {
        // emcc keeps one table by the old name, so an export follows an import of the same name.
        let shared = of_import.get(old).filter(|_| from.is_none()).cloned();
        let new = shared.or_else(|| names.next()).expect("names do not run out");
        of_import.entry(old).or_insert_with(|| new.clone());
        Renamed { module: from.map(Into::into), old: old.into(), new }
    };
    imports.chain(exports).filter(|&key| seen.insert(key)).map(rename).collect()
}

pub fn apply<'a>(module: &mut Module<'a>, what: Minify, renamed: &'a [Renamed]) {
    let new: FxHashMap<_, _> = renamed.iter().map(|name| ((name.module.as_deref(), &*name.old), &*name.new)).collect();
    for import in imports(module) {
        import.name = new.get(&(Some(import.module), import.name)).unwrap_or(&import.name);
        if what == Minify::Everything {
            import.module = MODULE;
        }
    }
    for export in &mut module.exports {
        if let Some(name) = new.get(&(None, &*export.name)).map(|&name| name.to_owned()) {
            export.name = name.into();
        }
    }
}

fn identifier(number: usize) -> String {
    let (mut name, mut rest) = (String::from(CHARACTERS[number % LETTERS] as char), number / LETTERS);
    while let Some(digits) = rest.checked_sub(1) {
        name.push(CHARACTERS[digits % CHARACTERS.len()] as char);
        rest = digits / CHARACTERS.len();
    }
    name
}

fn imports<'m, 'a>(module: &'m mut Module<'a>) -> impl Iterator<Item = &'m mut Import<'a>> {
    let functions = module.functions.iter_mut().filter_map(|function| match &mut function.definition {
        Definition::Import(import) => Some(import),
        _ => None,
    });
    let globals = module.globals.iter_mut().filter_map(|global| match &mut global.source {
        GlobalSource::Import(import) => Some(import),
        _ => None,
    });
    let others = (module.tables.iter_mut().map(|table| &mut table.import))
        .chain(module.memories.iter_mut().map(|memory| &mut memory.import))
        .chain(module.tags.iter_mut().map(|tag| &mut tag.import));
    functions.chain(globals).chain(others.flatten())
}
