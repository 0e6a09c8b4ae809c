//! The flags that emcc passes to `wasm-opt` and `wasm-metadce`, and nobody else.

use std::io;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::{EmscriptenModule, Minify, Mistake, Options, OutsideNode, Pass};

#[derive(clap::Args)]
#[command(next_help_heading = "For Emscripten")]
pub struct EmscriptenArgs {
    /// Remove the source of EM_ASM and EM_JS, and needless calls through JavaScript
    #[arg(long)]
    post_emscripten: bool,
    /// Remove what no root in this graph of the host uses, and print the unused nodes, as wasm-metadce does
    #[arg(long, value_name = "FILE")]
    graph_file: Option<PathBuf>,
    /// Shorten the names of imports from `env` and WASI, and print the new ones
    #[arg(long)]
    minify_imports: bool,
    /// And the names of exports
    #[arg(long)]
    minify_imports_and_exports: bool,
    /// And all other imports, which then come from the module `a`
    #[arg(long)]
    minify_imports_and_exports_and_modules: bool,
}

impl EmscriptenArgs {
    pub fn minify(&self) -> Option<Minify> {
        let choices = [
            (self.minify_imports, Minify::Imports),
            (self.minify_imports_and_exports, Minify::ImportsAndExports),
            (self.minify_imports_and_exports_and_modules, Minify::Everything),
        ];
        choices.into_iter().filter_map(|(is_chosen, what)| is_chosen.then_some(what)).max()
    }

    pub fn apply(
        &self,
        mut options: Options,
        is_side_module: bool,
        read: impl Fn(&Path) -> io::Result<String>,
    ) -> Result<Options, Mistake> {
        if self.post_emscripten {
            options =
                options.post_emscripten(if is_side_module { EmscriptenModule::Side } else { EmscriptenModule::Main });
        }
        if let Some(path) = &self.graph_file {
            let nodes = read(path).map_err(|error| error.to_string()).and_then(|text| graph(&text)).map_err(|cause| {
                Mistake::new(
                    format!("cannot read the graph {}: {cause}", path.display()),
                    "give a JSON array of objects, each with a `name`, and any of `root`, `reaches`, `export` and `import`",
                )
            })?;
            options = options.outside(nodes).pass(Pass::ReorderFunctions).pass(Pass::ReorderTypes);
        }
        Ok(self.minify().into_iter().fold(options, Options::minify))
    }
}

fn graph(text: &str) -> Result<Vec<OutsideNode>, String> {
    let nodes: Vec<Value> =
        serde_json::from_str(text.trim_start_matches('\u{feff}')).map_err(|error| error.to_string())?;
    let node = |mut node: Value| {
        let mut field = |name| node.get_mut(name).map(Value::take).unwrap_or_default();
        Ok(OutsideNode {
            name: serde_json::from_value(field("name"))?,
            is_root: serde_json::from_value::<Option<_>>(field("root"))?.unwrap_or_default(),
            reaches: serde_json::from_value::<Option<_>>(field("reaches"))?.unwrap_or_default(),
            export: serde_json::from_value(field("export"))?,
            import: serde_json::from_value(field("import"))?,
        })
    };
    let describe = |position, error: serde_json::Error| format!("in node {position}: {error}");
    (1..).zip(nodes).map(|(position, value)| node(value).map_err(|error| describe(position, error))).collect()
}
