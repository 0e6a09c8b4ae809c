//! Between DWARF's addresses, which count from the contents of the code section, and offsets in the file.

use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, RangeList, UnitEntryId};
use gimli::{DebuggingInformationEntry, UnitRef};

use super::allowance::Allowance;
use super::{Reader, Unusable};
use crate::debug::coverage::{Coverage, Ranges};
use crate::debug::offsets::OffsetMap;

/// The contents of the input's code section.
pub struct InputCode(pub Range<u32>);

impl InputCode {
    /// False for the marks that linkers leave in place of discarded code: the addresses 0, -1 and -2.
    pub fn is_live(&self, offset: u32) -> bool {
        self.0.start < offset && offset < self.0.end
    }

    pub fn offset(&self, address: u64) -> Option<u32> {
        Some(self.clamped(address)).filter(|&offset| self.is_live(offset))
    }

    pub fn clamped(&self, address: u64) -> u32 {
        self.0.start + address.min(self.0.len() as u64) as u32
    }

    pub fn range(&self, range: gimli::Range) -> Option<Range<u32>> {
        Some(self.offset(range.begin)?..self.clamped(range.end)).filter(|range| range.start < range.end)
    }

    /// The parts of the input file that an entry covers.
    pub fn ranges<'a>(
        &self,
        entry: &DebuggingInformationEntry<Reader<'a>>,
        unit: UnitRef<Reader<'a>>,
        allowance: &Allowance,
    ) -> Result<Ranges, Unusable> {
        let mut ranges = Ranges::new();
        let mut listed = match unit.die_ranges(entry) {
            // A length was added to the mark of discarded code in a 64-bit module.
            Err(gimli::Error::AddressOverflow) => return Ok(ranges),
            listed => listed?,
        };
        while let Some(range) = listed.next()? {
            allowance.spend(1)?;
            ranges.extend(self.range(range));
        }
        Ok(ranges)
    }
}

pub struct Addresses<'m> {
    pub input: InputCode,
    pub map: &'m OffsetMap,
    pub coverage: Coverage,
    pub allowance: Allowance,
}

impl<'m> Addresses<'m> {
    pub fn new(map: &'m OffsetMap, allowance: Allowance) -> Self {
        Self { input: InputCode(map.input_code.clone()), map, coverage: Coverage::new(map), allowance }
    }

    pub fn output(&self, offset: u32) -> Address {
        Address::Constant((offset - self.map.output_code.start).into())
    }

    /// Where the instruction at `address` went, unless its function is gone.
    pub fn position(&self, address: u64) -> Option<Address> {
        let input = self.input.offset(address)?;
        let output = self.coverage.position(input);
        let body = self.map.bodies.get(self.map.bodies.partition_point(|body| body.output.end <= output))?;
        self.map.sources[body.home()?].contains(&input).then(|| self.output(output))
    }

    /// Says which output an entry covers. One that covers none is how DWARF describes code that was optimised away.
    pub fn set_ranges(&self, unit: &mut write::Unit, entry: UnitEntryId, ranges: &Ranges) {
        let (version, is_root) = (unit.version(), entry == unit.root());
        match &ranges[..] {
            [] => {}
            [range] if !is_root => {
                let end = match version {
                    ..4 => AttributeValue::Address(self.output(range.end)),
                    _ => AttributeValue::Data4(range.len() as u32),
                };
                let entry = unit.get_mut(entry);
                entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(self.output(range.start)));
                entry.set(gimli::DW_AT_high_pc, end);
            }
            _ => {
                let convert = |range: &Range<u32>| write::Range::StartEnd {
                    begin: self.output(range.start),
                    end: self.output(range.end),
                };
                let list = unit.ranges.add(RangeList(ranges.iter().map(convert).collect()));
                let entry = unit.get_mut(entry);
                if is_root {
                    // The base of every list in the unit, so that their addresses are absolute.
                    entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0)));
                }
                entry.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(list));
            }
        }
    }
}
