//! Rewrites the spellings that are peculiar to wasm-opt into ones that an ordinary parser takes.

use std::ffi::OsString;

use crate::{Mistake, Pass};

const SHORT_FORMS: [(&str, &str); 17] = [
    ("-aimfs", "--always-inline-max-function-size"),
    ("-all", "--all-features"),
    ("-fimfs", "--flexible-inline-max-function-size"),
    ("-ifwl", "--inline-functions-with-loops"),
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

pub fn conventional(arguments: &[OsString]) -> Result<Vec<OsString>, Mistake> {
    let mut rewritten = Vec::new();
    for argument in arguments {
        let text = argument.to_str().unwrap_or_default();
        let (flag, value) = text.split_at(text.find('=').unwrap_or(text.len()));
        if let Some((_, long)) = SHORT_FORMS.iter().find(|(short, _)| *short == flag) {
            rewritten.push(format!("{long}{value}").into());
        } else if let Some(pass) = text.strip_prefix("--").filter(|name| Pass::named(name).is_some()) {
            rewritten.push(format!("--pass={pass}").into());
        } else if is_other_short_form(flag) {
            return Err(unsupported(flag));
        } else if !is_feature_flag(text) {
            rewritten.push(argument.clone());
        }
    }
    Ok(rewritten)
}

/// An ordinary parser would take `-cw` for two flags, and `-ow` for an output named `w`.
fn is_other_short_form(flag: &str) -> bool {
    let is_word = |name: &str| name.len() > 1 && name.starts_with(|c: char| c.is_ascii_alphabetic());
    flag.strip_prefix('-').is_some_and(is_word) && !matches!(flag.as_bytes(), [b'-', b'O', b'0'..=b'4' | b's' | b'z'])
}

fn is_feature_flag(flag: &str) -> bool {
    let feature = flag.strip_prefix("--enable-").or_else(|| flag.strip_prefix("--disable-"));
    flag == "--detect-features" || feature.is_some_and(|feature| FEATURES.contains(&feature))
}

pub fn unsupported(flag: &str) -> Mistake {
    Mistake::new(
        format!("fermata does not have the pass or flag `{flag}`"),
        "--help lists what it has; for anything else, run Binaryen's wasm-opt first, with -g",
    )
}
