//! Rewrites the spellings that are peculiar to wasm-opt into ones that an ordinary parser takes.

use std::ffi::OsString;

use crate::{Mistake, Pass};

const SHORT_FORMS: [(&str, &str); 20] = [
    ("-aimfs", "--always-inline-max-function-size"),
    ("-all", "--all-features"),
    ("-cw", "--closed-world"),
    ("-ffm", "--fast-math"),
    ("-fimfs", "--flexible-inline-max-function-size"),
    ("-ifwl", "--inline-functions-with-loops"),
    ("-iit", "--ignore-implicit-traps"),
    ("-imcbs", "--inline-max-combined-binary-size"),
    ("-ism", "--input-source-map"),
    ("-lmu", "--low-memory-unused"),
    ("-mvp", "--mvp-features"),
    ("-ocimfs", "--one-caller-inline-max-function-size"),
    ("-ol", "--optimize-level"),
    ("-osm", "--output-source-map"),
    ("-osu", "--output-source-map-url"),
    ("-pa", "--pass-arg"),
    ("-pii", "--partial-inlining-ifs"),
    ("-sp", "--skip-pass"),
    ("-tnh", "--traps-never-happen"),
    ("-uim", "--zero-filled-memory"),
];

/// The features whose flags change nothing: the input may use any, and the output needs no new one.
const FEATURES: [&str; 29] = [
    "acquire-release-atomics",
    "bulk-memory",
    "bulk-memory-opt",
    "call-indirect-overlong",
    "compact-imports",
    "custom-descriptors",
    "custom-page-sizes",
    "exception-handling",
    "extended-const",
    "fp16",
    "gc",
    "memory64",
    "multibyte",
    "multimemory",
    "mutable-globals",
    "nontrapping-float-to-int",
    "reference-types",
    "relaxed-atomics",
    "relaxed-simd",
    "shared-everything",
    "sign-ext",
    "simd",
    "stack-switching",
    "strings",
    "tail-call",
    "threads",
    "typed-continuations",
    "typed-function-references",
    "wide-arithmetic",
];

/// Flags that only permit what no pass of ours does.
const PERMISSIONS: [&str; 4] = ["--closed-world", "--fast-math", "--ignore-implicit-traps", "--generate-stack-ir"];

/// Passes that look for the shape of Binaryen's own instrumentation, to save some of it. They must not see ours.
pub const ASYNCIFY_SHORTCUTS: [&str; 2] = ["--mod-asyncify-always-and-only-unwind", "--mod-asyncify-never-unwind"];

pub fn conventional(arguments: &[OsString]) -> Result<Vec<OsString>, Mistake> {
    let mut rewritten = Vec::new();
    for argument in arguments {
        let Some(text) = argument.to_str().map(long_form) else {
            rewritten.push(argument.clone());
            continue;
        };
        if let Some(pass) = text.strip_prefix("--").filter(|name| Pass::named(name).is_some()) {
            rewritten.push(format!("--pass={pass}").into());
        } else if is_other_short_form(flag_of(&text)) {
            return Err(unsupported(flag_of(&text)));
        } else if !has_no_effect(&text) {
            rewritten.push(text.into());
        }
    }
    Ok(rewritten)
}

/// An argument without the value that `=` joins to it.
pub fn flag_of(argument: &str) -> &str {
    argument.split_once('=').map_or(argument, |(flag, _)| flag)
}

pub fn long_form(argument: &str) -> String {
    let (flag, value) = argument.split_at(flag_of(argument).len());
    if ["--symbolmap", "--print-function-map"].contains(&flag) && !value.is_empty() {
        return format!("--function-map-file{value}");
    }
    SHORT_FORMS.iter().find(|(short, _)| *short == flag).map_or(flag, |(_, long)| long).to_owned() + value
}

/// An ordinary parser would take `-fe` for two flags, and `-ow` for an output named `w`.
pub fn is_other_short_form(flag: &str) -> bool {
    let is_word = |name: &str| name.len() > 1 && name.starts_with(|c: char| c.is_ascii_alphabetic());
    flag.strip_prefix('-').is_some_and(is_word) && !matches!(flag.as_bytes(), [b'-', b'O', b'0'..=b'4' | b's' | b'z'])
}

/// Any feature may be enabled, since toolchains pass on the list that their compiler wrote.
pub fn has_no_effect(flag: &str) -> bool {
    flag == "--detect-features"
        || PERMISSIONS.contains(&flag)
        || ASYNCIFY_SHORTCUTS.contains(&flag)
        || flag.strip_prefix("--enable-").is_some_and(|feature| feature != "multivalue")
        || flag.strip_prefix("--disable-").is_some_and(|feature| FEATURES.contains(&feature))
}

pub fn unsupported(flag: &str) -> Mistake {
    Mistake::new(
        format!("fermata does not have the pass or flag `{flag}`"),
        "--help lists what it has. The command hands other passes to Binaryen: install that (`npm install -g binaryen`, \
         or your system's package), and put its wasm-opt anywhere on PATH or name it in FERMATA_WASM_OPT",
    )
}
