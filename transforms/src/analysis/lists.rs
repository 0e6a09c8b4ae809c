//! Finds the functions and imports that the entries of a list name.
//!
//! Instrumenting a function too many is safe, so most lists match loosely. Leaving one out corrupts the program,
//! so the remove-list matches exactly. Where functions share a name, the first has it and the others are
//! `name_INDEX`, as in Binaryen.

use std::borrow::Cow;

use rustc_hash::{FxHashMap, FxHashSet};

use super::patterns::{Patterns, stems};
use super::{Control, FunctionSet};
use crate::ir::{FuncId, Module, demangle};
use crate::{Error, Warning};

/// What the user said about functions and imports, as patterns.
#[derive(Clone, Debug, Default)]
pub struct Lists {
    pub blocking: Vec<String>,
    pub blocking_may_be_absent: bool,
    pub ignore_imports: bool,
    pub ignore_indirect: bool,
    pub add: Vec<String>,
    pub add_without_callers: bool,
    pub remove: Vec<String>,
    pub only: Vec<String>,
    pub no_inline: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Matching {
    /// Through suffixes on either side, and to every function of the name.
    Loose,
    Exact,
}

pub fn has_entries(list: &[String]) -> bool {
    list.iter().any(|entry| !entry.trim().is_empty())
}

impl Lists {
    /// `later` are imports that a later step may add.
    pub fn blocking_imports(&self, module: &Module, later: &[String], warnings: &mut Vec<Warning>) -> FunctionSet {
        let mut patterns = Patterns::new(&self.blocking);
        let all_block = patterns.is_empty() && !self.ignore_imports;
        let (mut blocking, mut names) = (FunctionSet::default(), Vec::new());
        for (id, import) in module.function_imports() {
            let name = format!("{}.{}", import.module, import.name);
            if (patterns.matches(&name) || all_block) && import.module != Control::MODULE {
                blocking.insert(id);
            }
            names.push(name);
        }
        if self.blocking_may_be_absent {
            return blocking;
        }
        later.iter().for_each(|name| _ = patterns.matches(name));
        for (entry, nearest) in patterns.misses(&names) {
            let advice = nearest.unwrap_or_else(|| "write it as `module.name`".to_owned());
            warnings.push(Warning::new(format!("the blocking import `{entry}` matches no import; {advice}")));
        }
        blocking
    }

    pub fn never_inlined(&self, module: &Module, warnings: &mut Vec<Warning>) -> FunctionSet {
        let (matched, rest) = matching(module, &self.no_inline, Matching::Loose);
        warn_of_misses(module, "--no-inline pattern", &rest, warnings);
        matched
    }

    /// The entries of the three lists for instrumentation.
    pub fn entries(&self) -> FxHashSet<&str> {
        [&self.add, &self.remove, &self.only].into_iter().flatten().map(|entry| entry.trim()).collect()
    }

    /// The functions that those may mean.
    pub fn mentioned(&self, module: &Module) -> FunctionSet {
        [&self.add, &self.remove, &self.only]
            .into_iter()
            .flat_map(|list| matching(module, list, Matching::Loose).0)
            .collect()
    }
}

/// The functions of one of the three lists for instrumentation.
pub fn listed(
    module: &Module,
    list: &'static str,
    entries: &[String],
    how: Matching,
    warnings: &mut Vec<Warning>,
) -> Result<FunctionSet, Error> {
    let (matched, mut rest) = matching(module, entries, how);
    let unmatched: FxHashSet<_> = rest.unmatched().collect();
    for (id, import) in module.function_imports().filter(|_| !unmatched.is_empty()) {
        let (name, full_name) = (module.functions[id].name.as_deref(), module.display_name(id));
        if let Some(entry) =
            [name, Some(import.name), Some(&full_name)].into_iter().flatten().find(|name| unmatched.contains(name))
        {
            return Err(Error::ImportInList { list, entry: entry.to_owned() });
        }
        // A wildcard may match an import, to no effect.
        name.into_iter().for_each(|name| _ = rest.matches(name));
    }
    if rest.unmatched().next().is_some() && module.bodies().all(|(id, _)| module.functions[id].name.is_none()) {
        return Err(Error::Stripped { list });
    }
    warn_of_misses(module, &format!("{list} entry"), &rest, warnings);
    Ok(matched)
}

fn warn_of_misses(module: &Module, what: &str, patterns: &Patterns, warnings: &mut Vec<Warning>) {
    if patterns.unmatched().next().is_none() {
        return;
    }
    let names: Vec<_> = module.bodies().filter_map(|(id, _)| module.functions[id].name.as_deref()).collect();
    let otherwise =
        if names.is_empty() { "the module is stripped of its function names" } else { "it may have been inlined" };
    for (entry, nearest) in patterns.misses(&names) {
        warnings.push(Warning::new(format!(
            "the {what} `{entry}` matches no function; {}",
            nearest.as_deref().unwrap_or(otherwise)
        )));
    }
}

/// Returns the functions that match, and patterns that know which entries did not.
fn matching<'p>(module: &Module, entries: &'p [String], how: Matching) -> (FunctionSet, Patterns<'p>) {
    let (mut matched, mut patterns) = (FunctionSet::default(), Patterns::new(entries));
    if patterns.is_empty() {
        return (matched, patterns);
    }
    let name_of = |id: FuncId| module.functions[id].name.as_deref().unwrap_or_default();
    let mut add = |patterns: &mut Patterns, test: &mut dyn FnMut(&mut Patterns, FuncId) -> bool| {
        matched.extend(module.bodies().map(|(id, _)| id).filter(|&id| !patterns.is_empty() && test(patterns, id)));
    };

    let mut firsts = FxHashMap::default();
    module.functions.ids().for_each(|id| _ = firsts.entry(name_of(id)).or_insert(id));
    let own_name = |id| match name_of(id) {
        name if name.is_empty() || firsts[name] == id => Cow::from(name),
        name => format!("{name}_{}", id.0).into(),
    };
    add(&mut patterns, &mut |patterns, id| {
        patterns.matches(&own_name(id)) | (how == Matching::Loose && patterns.matches_loosely(name_of(id)))
    });

    // What is left may have the suffix of an earlier build, or be spelled as `explain` prints it.
    if how == Matching::Loose {
        patterns = patterns.retry(|entry| stems(entry).last().unwrap_or(entry));
        add(&mut patterns, &mut |patterns, id| patterns.matches_loosely(name_of(id)));
        patterns = patterns.retry(|entry| stems(entry).last().unwrap_or(entry));
        add(&mut patterns, &mut |patterns, id| patterns.matches_loosely(&demangle(name_of(id))));
    } else if patterns.unmatched().next().is_some() {
        patterns = patterns.retry(|entry| entry);
        let demangled = module.functions.map(|function| demangle(function.name.as_deref().unwrap_or_default()));
        let mut counts = FxHashMap::<&str, u32>::default();
        demangled.iter().for_each(|name| *counts.entry(name).or_default() += 1);
        add(&mut patterns, &mut |patterns, id| match &*demangled[id] {
            name if counts[name] == 1 => patterns.matches(name),
            name => patterns.matches_wildcard(name),
        });
    }
    (matched, patterns)
}
