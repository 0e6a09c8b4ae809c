//! Lists of functions, in arguments and in files.

use crate::cli::sandbox::{Sandbox, assert_mentions};

const NAMES: [&str; 7] = [
    "plain",
    "std::map<int, char>::at(int const&, bool)",
    "operator<<(std::ostream&, Point const&)",
    "Point::operator->() const",
    "operator>(A, B)",
    "apply<fn(u8, u8) -> u8, {closure, [a, b]}>",
    "last",
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let functions = NAMES.iter().chain(&["unlisted"]).map(|name| format!(r#"(func (@name "{name}") call 0)"#));
    sandbox.write("app.wat", format!(r#"(module (import "env" "sleep" (func)) {})"#, functions.collect::<String>()));
    sandbox
}

const OPT: &str = "wasm-opt app.wat --asyncify -pa asyncify-verbose";

#[test]
fn commas_inside_brackets_belong_to_the_name() {
    for separator in [",", ", ", "\n"] {
        let list = NAMES.join(separator);
        assert_eq!(sandbox().instrumented_by(&format!("{OPT} '--pass-arg=asyncify-onlylist@{list}'")), NAMES);
    }
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let sandbox = sandbox();
    for text in [NAMES.join("\n"), NAMES.join(","), format!("\u{feff}{} \r\n\r\n", NAMES.join(" \r\n\r\n\t"))] {
        sandbox.write("list.txt", text);
        assert_eq!(sandbox.instrumented_by(&format!("{OPT} --pass-arg=asyncify-onlylist@@list.txt")), NAMES);
        assert_eq!(sandbox.instrumented_by("fermata instrument -v app.wat --only @list.txt"), NAMES);
        assert_eq!(sandbox.sh("fermata instrument -q app.wat --only @list.txt -o out.wasm").success().stderr, "");
    }
}

#[test]
fn an_entry_that_matches_nothing_is_a_warning() {
    let outcome = sandbox().sh("wasm-opt app.wat --asyncify -q -pa asyncify-removelist@plain,typo -o out.wasm");
    assert_mentions(&outcome.success().stderr, &["warning: ", "`typo`"]);
}

#[test]
fn lists_that_cannot_be_meant_are_errors() {
    let sandbox = Sandbox::new();
    sandbox.sh("wasm-opt app.wat -o stripped.wasm").success();
    for (arguments, expected) in [
        ("app.wat -pa asyncify-addlist@@absent.txt", "absent.txt"),
        ("app.wat -pa asyncify-onlylist@nap -pa asyncify-addlist@main", "only-list"),
        ("app.wat -pa asyncify-removelist@nap -pa asyncify-addlist@nap", "`nap`"),
        ("app.wat -pa asyncify-removelist@sleep", "import"),
        ("stripped.wasm -pa asyncify-removelist@nap", "stripped"),
    ] {
        assert_mentions(&sandbox.fails(&format!("wasm-opt --asyncify {arguments} -o out.wasm")), &[expected]);
    }
}

#[test]
fn a_name_may_be_spelled_as_explain_prints_it() {
    let sandbox = Sandbox::new();
    sandbox.write("rust.wat", r#"(module (func $_ZN4core3fmt5write17h0123456789abcdefE) (func $other))"#);
    assert_mentions(&sandbox.sh("fermata explain rust.wat 0 -O").success().stdout, &["core::fmt::write"]);
    assert_eq!(sandbox.instrumented_by("fermata instrument -v rust.wat --add core::fmt::write").len(), 1);
}
