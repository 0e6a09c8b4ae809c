//! Prints a module compactly: folded, with an expression on one line where it fits, and without the indices that
//! would change whenever a pass adds something.

use fermata_testkit::anyhow::{Result, ensure};
use wasmprinter::{Config, PrintFmtWrite};

const WIDTH: usize = 116;

/// Every instrumented module has these, so they appear only when asked for.
const CONTROLS: [&str; 5] = ["start_unwind", "stop_unwind", "start_rewind", "stop_rewind", "get_state"];

/// The fields whose keyword or name is in `shown`, where `*` may end a name. For none, all but types and controls.
pub fn of(wasm: &[u8], shown: &[&str]) -> Result<String> {
    let mut text = String::new();
    // Legacy exceptions have no folded form.
    let folds = !wasmprinter::print_bytes(wasm)?.lines().any(|line| line.trim().starts_with("try "));
    Config::new().fold_instructions(folds).name_unnamed(true).print(wasm, &mut PrintFmtWrite(&mut text))?;
    let lines: Vec<_> = text.lines().filter_map(|line| line.strip_prefix("  ")).map(without_indices).collect();
    let fields: Vec<_> = subtrees(&lines).collect();
    for word in shown {
        ensure!(fields.iter().any(|field| is_called(&field[0], word)), "the output has no `{word}` to show");
    }
    let is_shown = |head: &str| match shown {
        [] => !is_called(head, "type") && !CONTROLS.iter().any(|name| head.contains(&format!("asyncify_{name}"))),
        _ => shown.iter().any(|word| is_called(head, word)),
    };
    Ok(fields.into_iter().filter(|field| is_shown(&field[0])).map(compact).collect())
}

fn is_called(head: &str, word: &str) -> bool {
    let mut words = head.split(['(', ')', ' ']).filter(|word| !word.is_empty()).take(2);
    words.any(|own| word.strip_suffix('*').map_or(own == word, |prefix| own.starts_with(prefix)))
}

fn without_indices(line: &str) -> String {
    let mut line = line.replace("$#", "$");
    let mut cut = |open: &str, close: &str| {
        while let Some((before, (_, after))) = line.split_once(open).and_then(|(a, b)| Some((a, b.split_once(close)?)))
        {
            line = format!("{before}{after}");
        }
    };
    cut(" (;", ";)");
    // Parameters and results follow a numbered type, except in an indirect call.
    if !line.contains("call_indirect")
        && !line.starts_with("(type")
        && let Some((before, rest)) = line.split_once(" (type $type")
    {
        line = format!("{before}{}", rest.split_once(')').map_or("", |(_, after)| after));
    }
    line
}

fn indentation(line: &str) -> usize {
    line.len() - line.trim_start().len()
}

/// Each of the outermost lines, with the deeper ones that follow it and its closing bracket.
fn subtrees(lines: &[String]) -> impl Iterator<Item = &[String]> {
    let depth = lines.first().map_or(0, |line| indentation(line));
    lines.chunk_by(move |_, next| indentation(next) > depth || next.trim() == ")")
}

fn compact(tree: &[String]) -> String {
    let (head, rest) = tree.split_first().expect("a line");
    let joined = rest.iter().map(|line| line.trim()).fold(head.clone(), |joined, line| match line {
        ")" => joined + line,
        _ => joined + " " + line,
    });
    let is_block =
        |line: &String| ["(func", "(block", "(loop", "(try", "try"].iter().any(|word| line.trim().starts_with(word));
    if rest.is_empty() || (joined.len() <= WIDTH && !tree.iter().any(is_block)) {
        return joined + "\n";
    }
    let (children, closer) = match rest.split_last() {
        Some((last, children)) if last.trim() == ")" => (children, ")"),
        _ => (rest, ""),
    };
    let text = format!("{head}\n{}", subtrees(children).map(compact).collect::<String>());
    format!("{}{closer}\n", text.trim_end())
}
