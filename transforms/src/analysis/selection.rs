//! Turns the names in the options, and the attributes in the module, into sets of functions.

use rustc_hash::FxHashSet;

use super::Control;
use super::patterns::Patterns;
use crate::ir::{FuncId, Function, Module, demangle};
use crate::{Error, Warning};

pub type FunctionSet = FxHashSet<FuncId>;

/// What the user said about functions and imports, as patterns.
#[derive(Clone, Debug, Default)]
pub struct Lists {
    pub blocking: Vec<String>,
    pub ignore_imports: bool,
    pub ignore_indirect: bool,
    pub add: Vec<String>,
    pub add_without_callers: bool,
    pub remove: Vec<String>,
    pub only: Vec<String>,
    pub no_inline: Vec<String>,
}

/// What the user said about suspension. It stays true while functions are added to the module.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// The imports that block. The `asyncify.*` controls are not among them.
    pub blocking: FunctionSet,
    pub added: FunctionSet,
    /// The added functions whose callers can suspend on their account.
    pub propagated: FunctionSet,
    pub removed: FunctionSet,
    pub only: Option<FunctionSet>,
    pub ignore_indirect: bool,
}

impl Selection {
    pub fn resolve(module: &Module, lists: &Lists, warnings: &mut Vec<Warning>) -> Result<Self, Error> {
        let has_only = !Patterns::new(&lists.only).is_empty();
        if has_only && !(Patterns::new(&lists.add).is_empty() && Patterns::new(&lists.remove).is_empty()) {
            return Err(Error::OnlyWithOtherList);
        }
        let mut selection = Self {
            blocking: blocking_imports(module, lists, warnings),
            added: listed(module, "add-list", &lists.add, warnings)?,
            propagated: FunctionSet::default(),
            removed: listed(module, "remove-list", &lists.remove, warnings)?,
            only: has_only.then_some(listed(module, "only-list", &lists.only, warnings)?),
            ignore_indirect: lists.ignore_indirect,
        };
        if !lists.add_without_callers {
            selection.propagated.clone_from(&selection.added);
        }
        if !has_only {
            selection.apply_attributes(module);
        }
        match selection.added.intersection(&selection.removed).min() {
            Some(&function) => Err(Error::AddedAndRemoved { function: module.display_name(function) }),
            None => Ok(selection),
        }
    }

    fn apply_attributes(&mut self, module: &Module) {
        for (id, _) in module.bodies() {
            let attributes = &module.functions[id].attributes;
            if attributes.contains(&Function::BLOCKING) {
                self.added.insert(id);
                self.propagated.insert(id);
            }
            if attributes.contains(&Function::NONBLOCKING) {
                self.removed.insert(id);
            }
        }
    }

    /// Whether the add-list or the only-list names the function.
    pub fn lists(&self, function: FuncId) -> bool {
        self.added.contains(&function) || self.only.as_ref().is_some_and(|only| only.contains(&function))
    }
}

fn blocking_imports(module: &Module, lists: &Lists, warnings: &mut Vec<Warning>) -> FunctionSet {
    let mut patterns = Patterns::new(&lists.blocking);
    let all_block = patterns.is_empty() && !lists.ignore_imports;
    let mut blocking = FunctionSet::default();
    for (id, import) in module.function_imports() {
        let is_named = patterns.matches(&format!("{}.{}", import.module, import.name));
        if (all_block || is_named) && import.module != Control::MODULE {
            blocking.insert(id);
        }
    }
    let unmatched = patterns.unmatched();
    warnings.extend(unmatched.map(|entry| {
        Warning::new(format!("the blocking import `{entry}` matches no import; write it as `module.name`"))
    }));
    blocking
}

fn listed(
    module: &Module,
    list: &'static str,
    entries: &[String],
    warnings: &mut Vec<Warning>,
) -> Result<FunctionSet, Error> {
    let mut patterns = Patterns::new(entries);
    if patterns.is_empty() {
        return Ok(FunctionSet::default());
    }
    let name = |id: FuncId| module.functions[id].name.as_deref();
    let functions = module.bodies().map(|(id, _)| id);
    let mut matched: FunctionSet =
        functions.filter(|&id| patterns.matches_function(name(id).unwrap_or_default())).collect();

    // What is left may be spelled as `explain` prints it.
    let rest: Vec<_> = patterns.unmatched().map(str::to_owned).collect();
    let mut patterns = Patterns::new(&rest);
    if !patterns.is_empty() {
        let named = module.bodies().filter_map(|(id, _)| Some((id, name(id)?)));
        matched.extend(named.filter(|(_, name)| patterns.matches_function(&demangle(name))).map(|(id, _)| id));
    }

    let unmatched: FxHashSet<_> = patterns.unmatched().collect();
    for (id, import) in module.function_imports() {
        let full_name = module.display_name(id);
        let spellings = [name(id), Some(import.name), Some(&full_name)];
        if let Some(entry) = spellings.into_iter().flatten().find(|spelling| unmatched.contains(spelling)) {
            return Err(Error::ImportInList { list, entry: entry.to_owned() });
        }
        // A wildcard may match an import, to no effect.
        if let Some(name) = name(id) {
            patterns.matches(name);
        }
    }
    if patterns.unmatched().next().is_some() && module.bodies().all(|(id, _)| name(id).is_none()) {
        return Err(Error::Stripped { list });
    }
    let unmatched = patterns.unmatched();
    warnings.extend(unmatched.map(|entry| {
        Warning::new(format!("the {list} entry `{entry}` matches no function; it may have been inlined"))
    }));
    Ok(matched)
}
