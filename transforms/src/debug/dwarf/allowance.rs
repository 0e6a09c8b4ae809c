//! Keeps the work on DWARF in proportion to its size.
//!
//! Any number of entries may point to one list, and any number of units to one table. Each gets a copy in the output.

use std::cell::Cell;
use std::collections::BTreeSet;

use super::{Dwarf, Unusable};
use crate::ir::Custom;

/// In entries of lists and bytes of tables, for each byte of DWARF. Compilers' output takes less than one.
const PER_BYTE: usize = 8;
const LEAST: usize = 1 << 20;

pub struct Allowance(Cell<usize>);

impl Allowance {
    pub fn for_sections(sections: &[Custom]) -> Self {
        let dwarf = sections.iter().filter(|section| crate::debug::is_dwarf(&section.name));
        Self((LEAST + PER_BYTE * dwarf.map(|section| section.data.len()).sum::<usize>()).into())
    }

    pub fn spend(&self, amount: usize) -> Result<(), Unusable> {
        self.0.set(self.0.get().checked_sub(amount).ok_or(Unusable::TooCostly)?);
        Ok(())
    }

    /// Units that share a table are fine, but tables can also overlap.
    pub fn spend_on_abbreviations(&self, dwarf: &Dwarf) -> Result<(), Unusable> {
        let (mut offsets, mut headers) = (BTreeSet::new(), dwarf.units());
        while let Some(header) = headers.next()? {
            offsets.insert(header.debug_abbrev_offset().0);
        }
        let table = gimli::Section::reader(&dwarf.debug_abbrev).slice();
        for offset in offsets {
            // Two zeros end the last abbreviation, and a third the table.
            let rest = table.get(offset..).unwrap_or_default();
            self.spend(rest.windows(3).position(|bytes| bytes == [0; 3]).unwrap_or(rest.len()))?;
        }
        Ok(())
    }
}
