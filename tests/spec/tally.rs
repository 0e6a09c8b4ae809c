//! What was checked, what was not, and what failed.

use std::collections::BTreeMap;
use std::fmt;

#[derive(Default)]
pub struct Tally {
    /// Valid modules that were transformed.
    pub modules: usize,
    /// Invalid and malformed modules that were refused.
    pub refused: usize,
    /// Assertions about results, traps, exceptions and linking that held.
    pub assertions: usize,
    pub suspensions: usize,
    /// The places, for each reason.
    skipped: BTreeMap<&'static str, Vec<String>>,
    pub failures: Vec<String>,
}

impl Tally {
    pub fn skip(&mut self, place: String, reason: &'static str) {
        self.skipped.entry(reason).or_default().push(place);
    }

    pub fn merge(mut self, other: Self) -> Self {
        self.modules += other.modules;
        self.refused += other.refused;
        self.assertions += other.assertions;
        self.suspensions += other.suspensions;
        other.skipped.into_iter().for_each(|(reason, places)| self.skipped.entry(reason).or_default().extend(places));
        self.failures.extend(other.failures);
        self
    }

    pub fn print_skipped(&self) {
        for (reason, places) in &self.skipped {
            println!("  skipped {}, because {reason}: {}", places.len(), places.join(", "));
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Self { modules, refused, assertions, suspensions, .. } = self;
        let skipped: usize = self.skipped.values().map(Vec::len).sum();
        write!(
            formatter,
            "{modules} modules transformed, {refused} refused as they should be, {assertions} assertions, \
             {suspensions} suspensions, {skipped} skipped"
        )
    }
}
