//! What LLVM's tools make of a module's DWARF.
//!
//! Input and output are compared at landmarks: instructions of kinds that fermata never adds or drops.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::ops::Range;
use std::process::Command;

use fermata_testkit::{TempDir, run, run_with_input, tempdir};
use wasmparser::Operator::*;

use crate::debug::sections::{bodies, code_start};

/// An instruction, and the function and position of each frame there, from the innermost out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Landmark {
    pub instruction: String,
    pub frames: Vec<(String, String)>,
}

pub struct Described {
    directory: TempDir,
    /// By DWARF address.
    pub landmarks: BTreeMap<u64, Landmark>,
    /// The addresses of each body.
    pub bodies: Vec<Range<u64>>,
}

/// An entry, as `llvm-dwarfdump` prints it.
#[derive(Default)]
pub struct Entry {
    pub tag: String,
    pub name: String,
    pub ranges: Vec<Range<u64>>,
    pub locations: Vec<(Range<u64>, String)>,
}

impl Described {
    pub fn new(wasm: &[u8]) -> Self {
        let directory = tempdir().unwrap();
        fs::write(directory.path().join("module.wasm"), wasm).unwrap();
        let start = code_start(wasm);
        let address = |offset: usize| (offset - start) as u64;
        let bodies = bodies(wasm);
        let marks: Vec<_> = (bodies.iter().flat_map(|body| &body.instructions))
            .filter(|(op, _)| matches!(op, I32DivS | I32DivU | I32RemS | I32Mul | I64Mul | F64Mul | I32Store8 { .. }))
            .collect();
        let bodies = bodies.iter().map(|body| address(body.range.start)..address(body.range.end)).collect();
        let mut described = Self { directory, landmarks: BTreeMap::new(), bodies };

        let questions: String = marks.iter().map(|(_, offset)| format!("{:#x}\n", address(*offset))).collect();
        let mut symbolizer = described.tool("llvm-symbolizer-19");
        let answers = run_with_input(symbolizer.args(["--obj=module.wasm", "--functions=short"]), questions.as_bytes());
        for ((operator, offset), answer) in marks.into_iter().zip(answers.success().stdout.split("\n\n")) {
            let lines: Vec<_> = answer.lines().collect();
            let frames = lines.chunks(2).map(|frame| (frame[0].to_owned(), frame[1].to_owned())).collect();
            described.landmarks.insert(address(*offset), Landmark { instruction: format!("{operator:?}"), frames });
        }
        described
    }

    fn tool(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.current_dir(self.directory.path());
        command
    }

    pub fn dump(&self, flag: &str) -> String {
        run(self.tool("llvm-dwarfdump-19").args([flag, "module.wasm"])).stdout
    }

    /// How many errors of each kind `--verify` finds.
    pub fn errors(&self) -> BTreeMap<String, usize> {
        let report = self.dump("--verify");
        assert!(report.contains("Verifying unit"), "there is no DWARF: {report}");
        let mut errors = BTreeMap::new();
        for error in report.lines().filter(|line| line.starts_with("error:") && !line.contains("occurred")) {
            let words = error.split(' ').filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
            *errors.entry(words.collect::<Vec<_>>().join(" ")).or_default() += 1;
        }
        errors
    }

    pub fn entries(&self) -> Vec<Entry> {
        let mut entries = vec![Entry::default()];
        let mut low = None;
        for line in self.dump("--debug-info").lines() {
            let entry = entries.last_mut().unwrap();
            let value = line.split_once("\t(").map_or("", |(_, value)| value.trim_end_matches(')'));
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                [_, tag] if tag.starts_with("DW_TAG_") => entries.push(Entry { tag: tag.into(), ..Entry::default() }),
                ["DW_AT_name" | "DW_AT_abstract_origin", ..] => {
                    entry.name = value.split('"').nth(1).unwrap_or("").into()
                }
                ["DW_AT_low_pc", ..] => low = hex(value),
                ["DW_AT_high_pc", ..] => entry.ranges.extend(low.zip(hex(value)).map(|(low, high)| low..high)),
                [start, end, ..] if start.starts_with("[0x") => {
                    let range = hex(start).unwrap()..hex(end).unwrap();
                    match line.split_once("): ") {
                        Some((_, place)) => entry.locations.push((range, place.trim_end_matches(')').into())),
                        None => entry.ranges.push(range),
                    }
                }
                _ => {}
            }
        }
        entries
    }

    /// Each landmark with each variable that a location list places there, and where it says the variable is.
    pub fn variables(&self) -> BTreeSet<(&Landmark, String, String)> {
        let mut variables = BTreeSet::new();
        let mut has_code = false;
        for entry in self.entries() {
            if entry.tag == "DW_TAG_subprogram" {
                has_code = !entry.ranges.is_empty();
            }
            // In a discarded function of a 64-bit module, LLVM shows addresses that have wrapped around.
            for (range, place) in entry.locations.into_iter().filter(|(range, _)| has_code && range.start < range.end) {
                // These name an entry by its offset, or an address by its index.
                let is_comparable = !place.contains("DW_OP_convert") && !place.contains("DW_OP_addr");
                let marks = self.landmarks.range(range).filter(|_| is_comparable);
                variables.extend(marks.map(|(_, mark)| (mark, entry.name.clone(), place.clone())));
            }
        }
        variables
    }
}

fn hex(word: &str) -> Option<u64> {
    u64::from_str_radix(word.trim_matches(['[', ',', ')', ':']).strip_prefix("0x")?, 16).ok()
}
