//! Between DWARF's addresses, which count from the contents of the code section, and offsets in the file.

use std::ops::Range;

use gimli::write::{self, Address, AttributeValue, RangeList, UnitEntryId};

use crate::debug::coverage::{Coverage, Ranges};
use crate::debug::offsets::OffsetMap;

pub struct Addresses<'m> {
    pub map: &'m OffsetMap,
    pub coverage: Coverage,
}

impl<'m> Addresses<'m> {
    pub fn new(map: &'m OffsetMap) -> Self {
        Self { map, coverage: Coverage::new(map) }
    }

    /// `None` for the marks that linkers leave in place of discarded code: 0, and -1 or -2.
    pub fn input(&self, address: u64) -> Option<u32> {
        (1..self.map.input_code.len() as u64).contains(&address).then(|| self.clamped_input(address))
    }

    pub fn clamped_input(&self, address: u64) -> u32 {
        self.map.input_code.start + address.min(self.map.input_code.len() as u64) as u32
    }

    pub fn input_range(&self, range: gimli::Range) -> Option<Range<u32>> {
        Some(self.input(range.begin)?..self.clamped_input(range.end)).filter(|range| range.start < range.end)
    }

    pub fn output(&self, offset: u32) -> Address {
        Address::Constant((offset - self.map.output_code.start).into())
    }

    /// Where the instruction at `address` went, unless its function is gone.
    pub fn position(&self, address: u64) -> Option<Address> {
        let input = self.input(address)?;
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
