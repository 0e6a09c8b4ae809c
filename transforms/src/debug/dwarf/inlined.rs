//! Describes the calls that were inlined here, so that a backtrace still shows the callee and its caller.

use gimli::write::AttributeValue;
use gimli::{DebugInfoOffset, DebuggingInformationEntry, Unit};
use rustc_hash::FxHashMap;

use super::addresses::Addresses;
use super::entries::Scopes;
use super::lines::LineWriter;
use super::{Conversion, Dwarf, Reader, Unusable};

/// The entry of each function of the input, by source.
pub struct Callees(FxHashMap<usize, DebugInfoOffset>);

impl Callees {
    pub fn find<'a>(units: &[Unit<Reader<'a>>], dwarf: &Dwarf<'a>, addresses: &Addresses) -> Result<Self, Unusable> {
        let mut found = FxHashMap::default();
        if addresses.coverage.inlined.is_empty() {
            return Ok(Self(found));
        }
        let mut entry = DebuggingInformationEntry::null();
        for unit in units {
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                if entries.read_entry(&mut entry)? && entry.tag == gimli::DW_TAG_subprogram {
                    let ranges = addresses.input.ranges(&entry, unit.unit_ref(dwarf), &addresses.allowance)?;
                    let source = ranges.first().and_then(|range| addresses.map.source_at(range.end - 1));
                    found.extend(source.zip(entry.offset.to_debug_info_offset(&unit.header)));
                }
            }
        }
        Ok(Self(found))
    }

    pub fn describe_calls(
        &self,
        output: &mut Conversion,
        scopes: Scopes,
        lines: &LineWriter,
        addresses: &Addresses,
    ) -> Result<(), Unusable> {
        for (index, scope) in scopes {
            let inlined = &addresses.coverage.inlined[index];
            let Some(&callee) = self.0.get(&inlined.callee) else { continue };
            let callee = output.convert_debug_info_ref(callee)?;
            let id = output.unit.add(scope, gimli::DW_TAG_inlined_subroutine);
            output.unit.get_mut(id).set(gimli::DW_AT_abstract_origin, AttributeValue::DebugInfoRef(callee));
            addresses.set_ranges(output.unit, id, &inlined.output);
            if let Some(row) = lines.row_at(inlined.call) {
                let file = output.convert_file_index(output.read_unit, row.file.into())?;
                let entry = output.unit.get_mut(id);
                entry.set(gimli::DW_AT_call_file, AttributeValue::FileIndex(file));
                entry.set(gimli::DW_AT_call_line, AttributeValue::Udata(row.line.into()));
                entry.set(gimli::DW_AT_call_column, AttributeValue::Udata(row.column.into()));
            }
        }
        Ok(())
    }
}
