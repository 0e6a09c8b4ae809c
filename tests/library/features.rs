//! What each choice of features makes a dependent crate build.

use std::process::Command;

use fermata_testkit::{run, tools};

fn dependencies(features: &str) -> Vec<String> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.current_dir(tools::repository(".")).args(["tree", "--locked", "--package", "wasm-fermata"]);
    cargo.args(["--edges", "no-dev", "--prefix", "none", "--no-default-features", "--features", features]);
    let tree = run(&mut cargo).success().stdout;
    tree.lines().filter_map(|line| line.split(' ').next()).map(str::to_owned).collect()
}

#[test]
fn each_heavy_dependency_comes_only_with_its_feature() {
    for (features, expected) in
        [("", None), ("cli", Some("clap")), ("run", Some("wasmtime")), ("walrus", Some("walrus"))]
    {
        let dependencies = dependencies(features);
        for heavy in ["clap", "wasmtime", "walrus"] {
            let is_built = dependencies.iter().any(|name| name.starts_with(heavy));
            assert_eq!(is_built, expected == Some(heavy), "{heavy} with the features {features:?}");
        }
    }
}
