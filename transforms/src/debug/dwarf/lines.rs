//! Line programs. Each function of the output gets one sequence, in the unit that described it before.

use gimli::LineEncoding;
use gimli::write::{ConvertError, FileId, FileInfo, LineString};
use rustc_hash::FxHashMap;

use super::addresses::Addresses;
use super::rows::{LineTables, Row};
use super::{Conversion, Reader, Unusable};
use crate::debug::offsets::MappedBody;

/// Writes the line program of one unit.
pub struct LineWriter<'t, 'a> {
    tables: &'t LineTables<'t, 'a>,
    unit: usize,
    /// The files of other units that inlined code brought along, by unit and index.
    borrowed_files: FxHashMap<(usize, u64), FileId>,
}

impl<'t, 'a> LineWriter<'t, 'a> {
    pub fn start(output: &mut Conversion, tables: &'t LineTables<'t, 'a>, unit: usize) -> Result<Self, Unusable> {
        if let Some(program) = output.read_line_program(None, Some(LineEncoding::default()))? {
            let (without_rows, files) = program.program();
            output.set_line_program(without_rows, files);
        }
        Ok(Self { tables, unit, borrowed_files: FxHashMap::default() })
    }

    pub fn write_rows(&mut self, output: &mut Conversion, addresses: &Addresses) -> Result<(), Unusable> {
        let bodies = &self.tables.tables[self.unit].bodies;
        bodies.iter().try_for_each(|&body| self.write_sequence(output, &addresses.map.bodies[body], addresses))
    }

    /// The row of this unit that describes an offset in the input file.
    pub fn row_at(&self, input: u32) -> Option<&'t Row> {
        let rows = &self.tables.tables[self.unit].rows;
        rows[..rows.partition_point(|row| row.offset <= input)].last().filter(|row| !row.end_sequence)
    }

    fn write_sequence(
        &mut self,
        output: &mut Conversion,
        body: &MappedBody,
        addresses: &Addresses,
    ) -> Result<(), Unusable> {
        let tables = self.tables;
        let mut start = None;
        let mut previous = None;
        for piece in &body.pieces {
            let is_inlined = body.home() != Some(piece.source);
            let Some(unit) = (if is_inlined { tables.unit_of_source[piece.source] } else { Some(self.unit) }) else {
                continue;
            };
            for (offset, row) in piece.rows(&tables.tables[unit].rows, |row| row.offset) {
                if row.end_sequence || previous.replace(row).is_some_and(|previous| std::ptr::eq(previous, row)) {
                    continue;
                }
                let file = self.file(output, unit, row.file.into())?;
                let program = &mut output.unit.line_program;
                let start = *start.get_or_insert_with(|| {
                    program.begin_sequence(Some(addresses.output(offset)));
                    offset
                });
                let new = program.row();
                new.address_offset = (offset - start).into();
                new.file = file;
                new.line = row.line.into();
                new.column = row.column.into();
                new.discriminator = row.discriminator.into();
                new.is_statement = row.is_statement;
                new.basic_block = row.basic_block;
                new.prologue_end = row.prologue_end && !is_inlined;
                new.epilogue_begin = row.epilogue_begin && !is_inlined;
                program.generate_row();
            }
        }
        if let Some(start) = start {
            output.unit.line_program.end_sequence((body.output.end - start).into());
        }
        Ok(())
    }

    fn file(&mut self, output: &mut Conversion, unit: usize, index: u64) -> Result<FileId, Unusable> {
        if unit == self.unit {
            return Ok(output.convert_file_index(output.read_unit, index)?.ok_or(ConvertError::InvalidFileIndex)?);
        }
        if let Some(&file) = self.borrowed_files.get(&(unit, index)) {
            return Ok(file);
        }
        let file = borrow_file(output, self.tables.units[unit].unit_ref(self.tables.dwarf), index)?;
        self.borrowed_files.insert((unit, index), file);
        Ok(file)
    }
}

/// Adds a file of another unit, whose directory may be relative to where that unit was compiled.
fn borrow_file(output: &mut Conversion, owner: gimli::UnitRef<Reader>, index: u64) -> Result<FileId, Unusable> {
    let header = owner.line_program.as_ref().ok_or(ConvertError::InvalidLineRef)?.header();
    let file = header.file(index).ok_or(ConvertError::InvalidFileIndex)?;
    let name = owner.attr_string(file.path_name())?.slice();
    if name.is_empty() {
        return Err(ConvertError::InvalidFileIndex.into());
    }
    let mut directory =
        file.directory(header).map(|name| owner.attr_string(name)).transpose()?.map(|name| name.to_vec());
    if let (Some(directory), Some(base)) = (&mut directory, owner.comp_dir)
        && file.directory_index() != 0
        && !is_absolute(directory)
        && !base.is_empty()
    {
        *directory = [base.slice(), b"/", directory].concat();
    }

    let program = &mut output.unit.line_program;
    let encoding = program.encoding();
    let directory = match directory.filter(|directory| !directory.is_empty()) {
        Some(directory) => program.add_directory(LineString::new(directory, encoding, output.line_strings)),
        None => program.default_directory(),
    };
    // Either all files of a program have a checksum, or none has.
    program.file_has_md5 &= header.file_has_md5();
    let info = header.file_has_md5().then(|| FileInfo { md5: *file.md5(), ..FileInfo::default() });
    Ok(program.add_file(LineString::new(name, encoding, output.line_strings), directory, info))
}

/// The path is of the machine that compiled the module, which need not be like this one.
fn is_absolute(path: &[u8]) -> bool {
    matches!(path, [b'/' | b'\\', ..] | [_, b':', ..])
}
