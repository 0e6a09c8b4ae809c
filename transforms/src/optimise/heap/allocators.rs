//! The functions that allocate and free, by their names.

use crate::ir::{Module, PerFunction, demangle};
use wasm_encoder::ValType;

/// Allocators beyond those of C, C++ and Rust. The first argument of each is the size, or the pointer to free.
#[derive(Clone, Debug, Default)]
pub struct Allocators {
    pub plain: Vec<String>,
    pub zeroing: Vec<String>,
    pub freeing: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Allocates {
        arguments: Arguments,
        zeroes: bool,
    },
    Frees,
    /// It looks at the allocator's own records, which a place in a frame does not have.
    Inspects,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arguments {
    Size,
    CountAndSize,
    SizeAndAlignment,
}

pub fn roles(module: &Module, named: &Allocators) -> PerFunction<Option<Role>> {
    let role = |symbol: &str| {
        let allocates = |arguments, zeroes| Some(Role::Allocates { arguments, zeroes });
        let is_in = |list: &[String]| list.iter().any(|entry| entry.trim() == symbol);
        let is_mangled = symbol.starts_with("_Zn") || symbol.starts_with("_Zd") || symbol.contains("__rust_");
        let name = if is_mangled { demangle(symbol) } else { symbol.to_owned() };
        match name.strip_prefix("__rustc::").unwrap_or(&name).replace("[]", "").as_str() {
            _ if is_in(&named.zeroing) => allocates(Arguments::Size, true),
            _ if is_in(&named.plain) => allocates(Arguments::Size, false),
            _ if is_in(&named.freeing) => Some(Role::Frees),
            "malloc" | "operator new(unsigned long)" => allocates(Arguments::Size, false),
            "calloc" => allocates(Arguments::CountAndSize, true),
            "__rust_alloc" => allocates(Arguments::SizeAndAlignment, false),
            "__rust_alloc_zeroed" => allocates(Arguments::SizeAndAlignment, true),
            "free" | "operator delete(void*)" | "operator delete(void*, unsigned long)" | "__rust_dealloc" => {
                Some(Role::Frees)
            }
            other => {
                ["realloc", "usable_size", "free"].iter().any(|part| other.contains(part)).then_some(Role::Inspects)
            }
        }
    };
    let fits = |role: &Role, params: &[ValType], results: &[ValType]| match *role {
        Role::Allocates { arguments, .. } => {
            results == [ValType::I32]
                && params.starts_with(&[ValType::I32; 2][..1 + usize::from(arguments != Arguments::Size)])
        }
        Role::Frees => results.is_empty() && params.first() == Some(&ValType::I32),
        Role::Inspects => true,
    };
    let of_function = |id| {
        role(module.functions[id].name.as_deref()?)
            .filter(|role| fits(role, module.signature(id).params(), module.signature(id).results()))
    };
    module.functions.ids().map(of_function).collect()
}
