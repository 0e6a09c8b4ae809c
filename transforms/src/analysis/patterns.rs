//! Matches the entries of a list against names.

use rustc_hash::FxHashMap;
use wildmatch::WildMatchPattern;

/// `*` is the only wildcard: `?` occurs in mangled names.
type Wildcard = WildMatchPattern<'*', '\0'>;

/// A list of names and wildcards that remembers which entries have matched.
pub struct Patterns<'p> {
    entries: Vec<&'p str>,
    exact: FxHashMap<&'p str, usize>,
    wildcards: Vec<(Wildcard, usize)>,
    matched: Vec<bool>,
}

impl<'p> Patterns<'p> {
    pub fn new(entries: &'p [String]) -> Self {
        let mut list =
            Self { entries: Vec::new(), exact: FxHashMap::default(), wildcards: Vec::new(), matched: Vec::new() };
        for entry in entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()) {
            let position = list.entries.len();
            if entry.contains('*') {
                list.wildcards.push((Wildcard::new(entry), position));
            } else if *list.exact.entry(entry).or_insert(position) != position {
                continue;
            }
            list.entries.push(entry);
            list.matched.push(false);
        }
        list
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn matches(&mut self, name: &str) -> bool {
        let wildcards = self.wildcards.iter().filter(|(wildcard, _)| wildcard.matches(name));
        let positions = self.exact.get(name).into_iter().chain(wildcards.map(|(_, position)| position));
        positions.map(|&position| self.matched[position] = true).count() > 0
    }

    /// As `matches`, but also through the suffixes that compilers and linkers add to a function's name.
    pub fn matches_function(&mut self, name: &str) -> bool {
        let names = std::iter::successors(Some(name), |name| without_suffix(name));
        names.filter(|name| self.matches(name)).count() > 0
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &'p str> {
        self.entries.iter().zip(&self.matched).filter(|(_, matched)| !**matched).map(|(entry, _)| *entry)
    }
}

/// Strips `.llvm.1234`, `.__uniq.1234`, `.lto_priv.0` or `.12`, which demanglers put in brackets.
fn without_suffix(name: &str) -> Option<&str> {
    if let Some((stem, suffix)) = name.strip_suffix(')').and_then(|name| name.rsplit_once(" (.")) {
        return suffix.ends_with(|c: char| c.is_ascii_digit()).then_some(stem);
    }
    let (stem, number) = name.rsplit_once('.')?;
    if number.is_empty() || !number.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let tagged = [".llvm", ".__uniq", ".lto_priv", ".specialized"].iter().find_map(|tag| stem.strip_suffix(tag));
    Some(tagged.unwrap_or(stem))
}
