//! Rewrites DWARF, one unit at a time. gimli copies what does not depend on the code.

mod addresses;
mod allowance;
mod entries;
mod expressions;
mod inlined;
mod lines;
mod rows;

use std::ops::Range;

use gimli::write::{self, EndianVec, Sections};
use gimli::{EndianSlice, LittleEndian, SectionId, UnitType};

use super::coverage::{Ranges, merged};
use super::offsets::OffsetMap;
use crate::ir::{Custom, Module};
use addresses::{Addresses, InputCode};
use allowance::Allowance;
use entries::UnitRewriter;
use inlined::Callees;
use lines::LineWriter;
use rows::LineTables;

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
type Conversion<'u, 'a> = write::ConvertUnit<'u, Reader<'a>>;

/// gimli writes the tree of entries by recursion. Compilers nest them a few dozen deep.
const MAX_DEPTH: isize = 1000;

/// Ends the sentence "DWARF was dropped, since the code has moved and".
#[derive(Debug, thiserror::Error)]
pub enum Unusable {
    #[error("it is malformed: {0}")]
    Read(#[from] gimli::Error),
    #[error("it is malformed: {0}")]
    Convert(#[from] write::ConvertError),
    #[error("it is malformed: {0}")]
    Write(#[from] write::Error),
    #[error("it is malformed: a section appears twice")]
    RepeatedSection,
    #[error("part of it is in other files; build without -gsplit-dwarf")]
    Split,
    #[error("type units cannot be rewritten; build without -fdebug-types-section")]
    TypeUnits,
    #[error("its entries are nested more than {MAX_DEPTH} deep")]
    TooDeep,
    #[error("so many of its entries share one table or list that writing each out would take far more than its size")]
    TooCostly,
}

/// Whether all that a section says can still be found after [`rewrite`].
pub fn survives(name: &str) -> bool {
    let name = name.trim_start_matches(".debug_");
    let only_an_index = matches!(name, "aranges" | "names" | "pubnames" | "pubtypes" | "gnu_pubnames" | "gnu_pubtypes");
    let strings = matches!(name, "str" | "str_offsets" | "line_str");
    let code = matches!(name, "line" | "addr" | "ranges" | "rnglists" | "loc" | "loclists");
    only_an_index || strings || code || matches!(name, "info" | "abbrev")
}

/// The parts of the input file that any unit covers, in order.
pub fn described_code(module: &Module) -> Result<Vec<Range<u32>>, Unusable> {
    let (dwarf, code) = (load(&module.customs)?, InputCode(module.input_code.clone()));
    let (mut ranges, allowance) = (Ranges::new(), Allowance::for_sections(&module.customs));
    for unit in read_units(&dwarf, &allowance)? {
        ranges.extend(code.ranges(&unit.entry(unit.header.root_offset())?, unit.unit_ref(&dwarf), &allowance)?);
    }
    Ok(merged(ranges).into_vec())
}

/// Returns the names and contents of the sections that replace `sections`.
pub fn rewrite(
    sections: &[Custom],
    map: &OffsetMap,
    globals: &[u32],
) -> Result<Vec<(&'static str, Vec<u8>)>, Unusable> {
    let input = load(sections)?;
    let addresses = Addresses::new(map, Allowance::for_sections(sections));
    let units = read_units(&input, &addresses.allowance)?;
    let tables = LineTables::read(&input, &units, &addresses)?;
    let callees = Callees::find(&units, &input, &addresses)?;

    let mut output = write::Dwarf::new();
    let mut written = Sections::new(EndianVec::new(LittleEndian));
    let mut conversion = output.convert(&input)?;
    let mut index = 0;
    while let Some((mut unit, root)) = conversion.read_unit()? {
        let mut lines = LineWriter::start(&mut unit, &tables, index)?;
        lines.write_rows(&mut unit, &addresses)?;
        let scopes = UnitRewriter::new(&mut unit, &addresses, globals).rewrite(root)?;
        callees.describe_calls(&mut unit, scopes, &lines, &addresses)?;
        unit.write(&mut written)?;
        index += 1;
    }
    output.write(&mut written)?;

    let mut sections = Vec::new();
    written.for_each_mut(|id, data| {
        sections.push((id.name(), data.take()));
        Ok::<(), Unusable>(())
    })?;
    sections.retain(|(_, data)| !data.is_empty());
    Ok(sections)
}

fn load<'a>(sections: &'a [Custom]) -> Result<Dwarf<'a>, Unusable> {
    let mut dwarf = Dwarf::load(|id| {
        let mut named = sections.iter().filter(|section| section.name == id.name());
        match (named.next(), named.next()) {
            (Some(_), _) if id == SectionId::DebugTypes => Err(Unusable::TypeUnits),
            (section, None) => Ok(Reader::new(section.map_or(&[], |section| &section.data), LittleEndian)),
            _ => Err(Unusable::RepeatedSection),
        }
    })?;
    Allowance::for_sections(sections).spend_on_abbreviations(&dwarf)?;
    dwarf.populate_abbreviations_cache(gimli::AbbreviationsCacheStrategy::All);
    Ok(dwarf)
}

fn read_units<'a>(dwarf: &Dwarf<'a>, allowance: &Allowance) -> Result<Vec<gimli::Unit<Reader<'a>>>, Unusable> {
    let mut units = Vec::new();
    let mut headers = dwarf.units();
    while let Some(header) = headers.next()? {
        let unit = dwarf.unit(header)?;
        allowance.spend(unit.line_program.as_ref().map_or(0, |program| program.header().unit_length()))?;
        match unit.header.type_() {
            UnitType::Type { .. } | UnitType::SplitType { .. } => return Err(Unusable::TypeUnits),
            _ if unit.dwo_id.is_some() => return Err(Unusable::Split),
            _ => units.push(unit),
        }
    }
    if units.is_empty() {
        return Err(gimli::Error::MissingUnitDie.into());
    }
    Ok(units)
}
