//! The places outside calls where a module names its functions, and changing them.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;
use wasm_encoder::ExportKind;

use super::{Callee, Constant, Element, ElementItems, ElementMode, FuncId, GlobalSource, Module, Op};

impl Module<'_> {
    pub fn exported_functions(&self) -> impl Iterator<Item = FuncId> {
        self.exports.iter().filter(|export| export.kind == ExportKind::Func).map(|export| FuncId(export.index))
    }

    /// Every function whose reference the module takes, with repeats.
    pub fn referenced_functions(&self) -> impl Iterator<Item = FuncId> {
        self.functions_in_constants().chain(self.bodies().flat_map(|(_, body)| body.uses().references.iter().copied()))
    }

    /// The initialisers of globals and tables, and the items of element segments that are expressions.
    fn constants_mut(&mut self) -> impl Iterator<Item = &mut Constant> {
        let globals = self.globals.iter_mut().filter_map(|global| match &mut global.source {
            GlobalSource::Init(init) => Some(init),
            _ => None,
        });
        let items = self.elements.iter_mut().flat_map(|element| match &mut element.items {
            ElementItems::Expressions(_, items) => &mut items[..],
            ElementItems::Functions(_) => &mut [],
        });
        globals.chain(self.tables.iter_mut().filter_map(|table| table.init.as_mut())).chain(items)
    }

    /// Every function that an element segment or an initialiser names, with repeats.
    pub fn functions_in_constants(&self) -> impl Iterator<Item = FuncId> {
        let globals = self.globals.iter().filter_map(|global| match &global.source {
            GlobalSource::Init(init) => Some(init),
            _ => None,
        });
        let tables = self.tables.iter().filter_map(|table| table.init.as_ref());
        let elements = self.elements.iter().flat_map(Element::functions);
        globals.chain(tables).flat_map(Constant::functions).chain(elements)
    }

    /// Allows `ref.func` of these functions in a body.
    pub fn declare_references(&mut self, functions: Vec<FuncId>) {
        if !functions.is_empty() {
            self.elements.push(Element { mode: ElementMode::Declared, items: ElementItems::Functions(functions) });
        }
    }

    /// Makes each export of these functions one of its replacement.
    pub fn replace_exports(&mut self, replacements: &FxHashMap<FuncId, FuncId>) {
        for export in self.exports.iter_mut().filter(|export| export.kind == ExportKind::Func) {
            export.index = replacements.get(&FuncId(export.index)).map_or(export.index, |replacement| replacement.0);
        }
        // An export may have been all that allowed a `ref.func`.
        let references = self.bodies().flat_map(|(_, body)| &body.uses().references);
        self.declare_references(references.copied().filter(|function| replacements.contains_key(function)).collect());
    }

    /// Every constant expression.
    pub fn constants(&self) -> impl Iterator<Item = &Constant> {
        let globals = self
            .globals
            .iter()
            .filter_map(|global| if let GlobalSource::Init(init) = &global.source { Some(init) } else { None });
        let elements = self.elements.iter().flat_map(|element| {
            let offset = if let ElementMode::Active { offset, .. } = &element.mode { Some(offset) } else { None };
            offset.into_iter().chain(if let ElementItems::Expressions(_, items) = &element.items {
                &items[..]
            } else {
                &[]
            })
        });
        let data = self.data.iter().filter_map(|segment| Some(&segment.place.as_ref()?.1));
        globals.chain(self.tables.iter().filter_map(|table| table.init.as_ref())).chain(elements).chain(data)
    }

    /// What the active segments put in a table, if that is known.
    pub fn initial_slots(&self, table: u32) -> Option<BTreeMap<u32, FuncId>> {
        let mut slots = BTreeMap::new();
        for element in &self.elements {
            match (&element.mode, &element.items) {
                (ElementMode::Active { table: filled, .. }, _) if filled.unwrap_or(0) != table => {}
                (ElementMode::Active { offset, .. }, ElementItems::Functions(functions)) => {
                    slots.extend((offset.as_i32()?..=u32::MAX).zip(functions.iter().copied()))
                }
                (ElementMode::Active { .. }, _) => return None,
                _ => {}
            }
        }
        Some(slots)
    }

    /// In element segments and initialisers.
    pub fn replace_functions_in_constants(&mut self, replace: impl Fn(FuncId) -> FuncId + Copy) {
        self.constants_mut().for_each(|constant| constant.map_functions(replace));
        for element in &mut self.elements {
            if let ElementItems::Functions(functions) = &mut element.items {
                functions.iter_mut().for_each(|function| *function = replace(*function));
            }
        }
    }

    /// Everywhere but in exports.
    pub fn replace_functions(&mut self, replace: impl Fn(FuncId) -> FuncId + Copy + Sync) {
        self.replace_functions_in_constants(replace);
        self.start = self.start.map(replace);
        let users = self.functions_where(|id, uses| {
            replace(id) == id
                && uses.direct_callees().chain(uses.references.iter().copied()).any(|named| replace(named) != named)
        });
        self.rewrite(users, |code| {
            for instr in &mut code.instrs {
                if let Op::RefFunc(function) | Op::Call(super::Call { callee: Callee::Direct(function), .. }) =
                    &mut instr.op
                {
                    *function = replace(*function);
                }
            }
            true
        });
    }
}
