//! The public face of these steps.

/// How Emscripten's JavaScript loads a module.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EmscriptenModule {
    /// The JavaScript was written for it, and holds its `EM_ASM` and `EM_JS` code.
    Main,
    /// It is loaded at run time, when that code is read from its memory.
    Side,
}

/// Something outside the module, or an import or export as seen from there.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutsideNode {
    /// What other nodes call it.
    pub name: String,
    /// Whether it is used whatever else is.
    pub is_root: bool,
    /// The nodes that it uses.
    pub reaches: Vec<String>,
    /// The export that it stands for.
    pub export: Option<String>,
    /// The module and the name of the import that it stands for.
    pub import: Option<(String, String)>,
}

/// Which names to replace with the shortest that JavaScript allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Minify {
    /// Those of imports from `env` and `wasi_*`.
    Imports,
    /// Those, and the names of exports.
    ImportsAndExports,
    /// Those of all imports and exports. Every import then comes from the module `a`.
    Everything,
}

/// An import or export that has a new name.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Renamed {
    /// The module that an import came from, or `None` for an export.
    pub module: Option<String>,
    /// Its name in the input.
    pub old: String,
    /// Its name in the output.
    pub new: String,
}
