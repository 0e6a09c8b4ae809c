//! The input's line programs, run and sorted by offset.

use gimli::{ColumnType, LineRow, Unit};

use super::addresses::{Addresses, InputCode};
use super::{Dwarf, Reader, Unusable};

/// A third of the size of gimli's row, since those of all units are held at once.
pub struct Row {
    /// In the input file.
    pub offset: u32,
    pub file: u32,
    pub line: u32,
    pub column: u32,
    pub discriminator: u32,
    pub is_statement: bool,
    pub basic_block: bool,
    pub prologue_end: bool,
    pub epilogue_begin: bool,
    pub end_sequence: bool,
}

impl Row {
    fn new(row: &LineRow, code: &InputCode) -> Self {
        let narrow = |value: u64| value.try_into().unwrap_or(u32::MAX);
        Self {
            offset: code.clamped(row.address()),
            file: narrow(row.file_index()),
            line: narrow(row.line().map_or(0, Into::into)),
            column: match row.column() {
                ColumnType::LeftEdge => 0,
                ColumnType::Column(column) => narrow(column.get()),
            },
            discriminator: narrow(row.discriminator()),
            is_statement: row.is_stmt(),
            basic_block: row.basic_block(),
            prologue_end: row.prologue_end(),
            epilogue_begin: row.epilogue_begin(),
            end_sequence: row.end_sequence(),
        }
    }
}

/// The rows of all units, since code can be inlined from any of them.
pub struct LineTables<'t, 'a> {
    pub dwarf: &'t Dwarf<'a>,
    pub units: &'t [Unit<Reader<'a>>],
    pub tables: Vec<LineTable>,
    /// For each function of the input, a unit that has rows for it.
    pub unit_of_source: Vec<Option<usize>>,
}

#[derive(Default)]
pub struct LineTable {
    /// Sorted by offset.
    pub rows: Vec<Row>,
    /// The indices of the output's bodies that the rows describe.
    pub bodies: Vec<usize>,
}

impl<'t, 'a> LineTables<'t, 'a> {
    pub fn read(dwarf: &'t Dwarf<'a>, units: &'t [Unit<Reader<'a>>], addresses: &Addresses) -> Result<Self, Unusable> {
        let map = addresses.map;
        let mut bodies_of_source = vec![Vec::new(); map.sources.len()];
        for (index, body) in map.bodies.iter().enumerate() {
            if let Some(home) = body.home() {
                bodies_of_source[home].push(index);
            }
        }
        let mut unit_of_source = vec![None; map.sources.len()];
        let mut tables = Vec::with_capacity(units.len());
        for (index, unit) in units.iter().enumerate() {
            let mut table = LineTable::default();
            for sequence in live_sequences(unit, &addresses.input)? {
                let (start, end) = (sequence[0].offset, sequence[sequence.len() - 1].offset);
                if table.rows.last().is_some_and(|last| start < last.offset) {
                    continue;
                }
                let first = map.sources.partition_point(|source| source.end <= start);
                for source in first..map.sources.partition_point(|source| source.start < end) {
                    if unit_of_source[source].replace(index) != Some(index) {
                        table.bodies.extend(&bodies_of_source[source]);
                    }
                }
                table.rows.extend(sequence);
            }
            tables.push(table);
        }
        Ok(Self { dwarf, units, tables, unit_of_source })
    }
}

/// The sequences that the linker kept, in order of address.
fn live_sequences(unit: &Unit<Reader>, code: &InputCode) -> Result<Vec<Vec<Row>>, Unusable> {
    let mut sequences = Vec::new();
    let Some(program) = unit.line_program.clone() else { return Ok(sequences) };
    let mut rows = program.rows();
    let mut sequence = Vec::new();
    while let Some((_, row)) = rows.next_row()? {
        sequence.push(Row::new(row, code));
        if row.end_sequence() {
            let sequence = std::mem::take(&mut sequence);
            sequences.extend(code.is_live(sequence[0].offset).then_some(sequence));
        }
    }
    sequences.sort_by_key(|sequence| sequence[0].offset);
    Ok(sequences)
}
