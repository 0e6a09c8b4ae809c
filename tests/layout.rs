//! Rules of docs/architecture.md that the compiler does not check.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use fermata_testkit::{files_under, tools};

/// The code of each file of the transformation, with the top-level module that it belongs to.
fn sources() -> Vec<(String, String)> {
    let root = tools::repository("transforms/src");
    let read = |path: std::path::PathBuf| {
        let module = path.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap().replace(".rs", "");
        let text = fs::read_to_string(&path).unwrap();
        (module, text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n"))
    };
    files_under(&root, "rs").into_iter().map(read).collect()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

#[test]
fn only_the_pipeline_sees_the_options() {
    let readers = sources().into_iter().filter(|(_, code)| words(code).any(|word| word == "Options"));
    assert_eq!(
        Vec::from_iter(readers.map(|(module, _)| module).collect::<BTreeSet<_>>()),
        ["lib", "options", "pipeline"]
    );
}

#[test]
fn modules_form_no_cycle() {
    let sources = sources();
    let mut uses = BTreeMap::<&str, BTreeSet<&str>>::new();
    for (module, code) in &sources {
        let used = code.split("crate::").skip(1).filter_map(|path| words(path).next());
        uses.entry(module).or_default().extend(used.filter(|used| used != module));
    }
    assert!(uses["pipeline"].contains("optimise"));
    while let Some(&leaf) = uses.keys().find(|&module| uses[module].iter().all(|used| !uses.contains_key(used))) {
        uses.remove(leaf);
    }
    assert!(uses.is_empty(), "there is a cycle among {uses:#?}");
}

#[test]
fn no_two_types_have_one_name() {
    let mut names = Vec::new();
    for (_, code) in sources() {
        let definitions = code.lines().map(|line| {
            line.trim_start_matches("pub(crate) ").trim_start_matches("pub(super) ").trim_start_matches("pub ")
        });
        let types = definitions.filter_map(|line| line.strip_prefix("struct ").or(line.strip_prefix("enum ")));
        names.extend(types.map(|rest| words(rest).next().unwrap().to_owned()));
    }
    names.sort();
    assert!(names.len() > 50);
    assert_eq!(Vec::from_iter(names.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| &pair[0])), [""; 0]);
}

#[test]
fn the_guests_agree_with_the_scheduler_about_sizes() {
    let read = |path: &str| fs::read_to_string(tools::repository("runtime-wasm").join(path)).unwrap();
    let number_after = |text: &str, name: &str| {
        let (_, rest) = text.split_once(name).unwrap_or_else(|| panic!("there is no `{name}`"));
        words(rest).find_map(|word| word.parse::<u32>().ok()).unwrap()
    };
    let (layout, header) = (read("core/layout.txt"), read("include/fermata.h"));
    let rust = read("guest/src/task.rs") + &read("guest/src/scheduler.rs");
    for (in_layout, in_c, in_rust) in [
        ("\ntask.size", "FERMATA__RECORD_SIZE =", "const RECORD_SIZE"),
        ("\nshared.size", "FERMATA__SCHEDULER_SIZE =", "const REGION_SIZE"),
        ("\nSTACK_RESERVE", "FERMATA__STACK_RESERVE =", "const STACK_RESERVE"),
    ] {
        assert_eq!([number_after(&header, in_c), number_after(&rust, in_rust)], [number_after(&layout, in_layout); 2]);
    }
}
