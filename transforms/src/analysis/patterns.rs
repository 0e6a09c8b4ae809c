//! Matches the entries of a list against names.

use aho_corasick::AhoCorasick;
use rustc_hash::FxHashMap;
use wildmatch::WildMatchPattern;

/// `*` is the only wildcard: `?` occurs in mangled names.
type Wildcard = WildMatchPattern<'*', '\0'>;

/// How many pairs of characters the search for near misses may compare, for one list.
const NEAREST_BUDGET: usize = 30_000_000;

/// A list of names and wildcards that remembers which entries have matched.
pub struct Patterns<'p> {
    /// Each as it was given, and whether it has matched.
    entries: Vec<(&'p str, bool)>,
    exact: FxHashMap<&'p str, Vec<usize>>,
    /// Finds the piece of text under which a wildcard is filed, so that a name is tried against few.
    pieces: AhoCorasick,
    wildcards: Vec<Vec<(Wildcard, usize)>>,
    /// The entries that are all stars.
    universal: Vec<usize>,
}

impl<'p> Patterns<'p> {
    pub fn new(entries: &'p [String]) -> Self {
        Self::spelled(entries.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()), |entry| entry)
    }

    /// The entries that have not matched, each in another spelling.
    pub fn retry(&self, spell: impl Fn(&'p str) -> &'p str) -> Self {
        Self::spelled(self.unmatched(), spell)
    }

    fn spelled(given: impl Iterator<Item = &'p str>, spell: impl Fn(&'p str) -> &'p str) -> Self {
        let mut seen = rustc_hash::FxHashSet::default();
        let entries: Vec<_> = given.filter(|entry| seen.insert(*entry)).map(|entry| (entry, false)).collect();
        let pieces_of =
            |entry: &'p str| spell(entry).split('*').filter(move |piece| entry.contains('*') && !piece.is_empty());
        let mut counts = FxHashMap::<_, usize>::default();
        entries.iter().flat_map(|entry| pieces_of(entry.0)).for_each(|piece| *counts.entry(piece).or_default() += 1);

        let (mut exact, mut filed, mut universal) =
            (FxHashMap::<_, Vec<_>>::default(), FxHashMap::<_, Vec<_>>::default(), Vec::new());
        for (position, &(entry, _)) in entries.iter().enumerate() {
            match pieces_of(entry).min_by_key(|piece| (counts[piece], std::cmp::Reverse(piece.len()))) {
                Some(rarest) => filed.entry(rarest).or_default().push((Wildcard::new(spell(entry)), position)),
                None if entry.contains('*') => universal.push(position),
                None => exact.entry(spell(entry)).or_default().push(position),
            }
        }
        let (pieces, wildcards): (Vec<_>, _) = filed.into_iter().unzip();
        let pieces = AhoCorasick::new(pieces).expect("a list is far below the automaton's limits");
        Self { entries, exact, pieces, wildcards, universal }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn matches(&mut self, name: &str) -> bool {
        let positions = self.exact.get(name).into_iter().flatten();
        (positions.map(|&position| self.entries[position].1 = true).count() > 0) | self.matches_wildcard(name)
    }

    pub fn matches_wildcard(&mut self, name: &str) -> bool {
        let filed = self.pieces.find_overlapping_iter(name).flat_map(|piece| &self.wildcards[piece.pattern()]);
        let wildcards = filed.filter(|(wildcard, _)| wildcard.matches(name)).map(|(_, position)| position);
        let positions = self.universal.iter().chain(wildcards);
        positions.map(|&position| self.entries[position].1 = true).count() > 0
    }

    /// As `matches`, but also through the suffixes that compilers and linkers add to a function's name.
    pub fn matches_loosely(&mut self, name: &str) -> bool {
        stems(name).filter(|name| self.matches(name)).count() > 0
    }

    pub fn unmatched(&self) -> impl Iterator<Item = &'p str> {
        self.entries.iter().filter(|(_, matched)| !matched).map(|(entry, _)| *entry)
    }

    /// Each entry that has not matched, with the end of a sentence that names the nearest of `names`, if any is near.
    pub fn misses(&self, names: &[impl AsRef<str>]) -> Vec<(&'p str, Option<String>)> {
        let mut budget = NEAREST_BUDGET;
        let mut nearest = |entry: &str| {
            let (start, stars) = (entry.find(|c| c != '*').unwrap_or(0), entry.ends_with('*'));
            let text = entry.trim_matches('*');
            let allowed = text.len() / 3 + 1;
            let mut best = None;
            for name in names.iter().map(AsRef::as_ref) {
                let part = match (start > 0, stars) {
                    (false, true) => name.get(..text.len()),
                    (true, false) => name.get(name.len().saturating_sub(text.len())..),
                    _ => stems(name).last(),
                };
                let (part, text) = (part.unwrap_or(name), stems(text).last().unwrap_or(text));
                let is_close = part.len().abs_diff(text.len()) <= allowed;
                budget = budget.checked_sub(8 + if is_close { part.len() * text.len() } else { 0 })?;
                let distance = if is_close { strsim::osa_distance(text, part) } else { usize::MAX };
                if distance <= allowed && best.is_none_or(|(least, _)| distance < least) {
                    best = Some((distance, name));
                }
            }
            best.map(|(_, name)| format!("the nearest is `{name}`"))
        };
        self.unmatched().map(|entry| (entry, nearest(entry))).collect()
    }
}

/// A name, and what is left of it as each suffix goes.
pub fn stems(name: &str) -> impl Iterator<Item = &str> {
    const MOST_SUFFIXES: usize = 8;
    std::iter::successors(Some(name), |name| without_suffix(name)).take(1 + MOST_SUFFIXES)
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
