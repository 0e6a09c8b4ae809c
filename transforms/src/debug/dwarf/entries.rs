//! The entries of one unit: their ranges, addresses and location lists.

use std::collections::BTreeMap;

use gimli::write::{Address, AttributeValue, ConvertUnitEntry, Location, LocationList, UnitEntryId};
use gimli::{Attribute, AttributeValue as Value};

use super::addresses::Addresses;
use super::{Conversion, MAX_DEPTH, Reader, Unusable, expressions};

/// The innermost entry around each inlined call of a unit, by the call's index in the coverage.
pub type Scopes = BTreeMap<usize, UnitEntryId>;

pub struct UnitRewriter<'r, 'u, 'a> {
    unit: &'r mut Conversion<'u, 'a>,
    addresses: &'r Addresses<'r>,
    globals: &'r [u32],
    scopes: Scopes,
    /// The depth of the enclosing function, if it has no code. Addresses in there may look alive, but are not.
    dead_function: Option<isize>,
}

impl<'r, 'u, 'a> UnitRewriter<'r, 'u, 'a> {
    pub fn new(unit: &'r mut Conversion<'u, 'a>, addresses: &'r Addresses, globals: &'r [u32]) -> Self {
        Self { unit, addresses, globals, scopes: Scopes::new(), dead_function: None }
    }

    pub fn rewrite(mut self, mut entry: ConvertUnitEntry<'u, Reader<'a>>) -> Result<Scopes, Unusable> {
        self.rewrite_entry(self.unit.unit.root(), &entry)?;
        while let Some(reserved) = self.unit.read_entry(&mut entry)? {
            if entry.depth > MAX_DEPTH {
                return Err(Unusable::TooDeep);
            }
            let id = self.unit.add_entry(reserved, &entry);
            self.rewrite_entry(id, &entry)?;
        }
        Ok(self.scopes)
    }

    fn rewrite_entry(&mut self, id: UnitEntryId, entry: &ConvertUnitEntry<Reader<'a>>) -> Result<(), Unusable> {
        let is_function = entry.tag == gimli::DW_TAG_subprogram;
        self.dead_function.take_if(|depth| entry.depth <= *depth);
        let has_ranges = entry.has_attr(gimli::DW_AT_high_pc) || entry.has_attr(gimli::DW_AT_ranges);
        if has_ranges && (is_function || self.dead_function.is_none()) {
            let inputs = self.addresses.input.ranges(entry, entry.read_unit, &self.addresses.allowance)?;
            let outputs = self.addresses.coverage.ranges(&inputs);
            self.addresses.set_ranges(self.unit.unit, id, &outputs);
            if is_function {
                self.dead_function = outputs.is_empty().then_some(entry.depth);
            }
            if entry.depth > 0 {
                let calls = inputs.iter().flat_map(|input| self.addresses.coverage.inlined_in(input));
                self.scopes.extend(calls.map(|call| (call, id)));
            }
        }
        for attribute in &entry.attrs {
            let is_done = match attribute.name() {
                gimli::DW_AT_low_pc => has_ranges || entry.depth == 0,
                name => name == gimli::DW_AT_high_pc || name == gimli::DW_AT_ranges,
            };
            if !is_done && let Some(value) = self.value(attribute)? {
                self.unit.unit.get_mut(id).set(attribute.name(), value);
            }
        }
        Ok(())
    }

    /// `None` leaves the attribute out.
    fn value(&mut self, attribute: &Attribute<Reader<'a>>) -> Result<Option<AttributeValue>, Unusable> {
        let input = self.unit.read_unit;
        let is_alive = self.dead_function.is_none();
        Ok(match attribute.value() {
            value @ (Value::Addr(_) | Value::DebugAddrIndex(_)) => {
                let address = input.attr_address(value)?.filter(|_| is_alive);
                address.and_then(|address| self.addresses.position(address)).map(AttributeValue::Address)
            }
            value @ (Value::LocationListsRef(_) | Value::DebugLocListsIndex(_)) => {
                let list = if is_alive { self.locations(value)? } else { Vec::new() };
                let lists = &mut self.unit.unit.locations;
                (!list.is_empty()).then(|| AttributeValue::LocationListRef(lists.add(LocationList(list))))
            }
            Value::Exprloc(expression) => {
                expressions::rewrite(self.unit, expression, self.globals)?.map(AttributeValue::Exprloc)
            }
            Value::DebugMacinfoRef(_) | Value::DebugMacroRef(_) => None,
            // These only refine an entry's ranges, by an offset from their start.
            _ if matches!(attribute.name(), gimli::DW_AT_entry_pc | gimli::DW_AT_start_scope) => None,
            _ if attribute.name() == gimli::DW_AT_GNU_locviews => None,
            _ => Some(self.unit.convert_attribute_value(input, attribute, &|data| Some(Address::Constant(data)))?),
        })
    }

    fn locations(&self, list: Value<Reader<'a>>) -> Result<Vec<Location>, Unusable> {
        let mut locations = Vec::new();
        let Some(mut entries) = self.unit.read_unit.attr_locations(list)? else { return Ok(locations) };
        while let Some(entry) = entries.next()? {
            self.addresses.allowance.spend(1 + entry.data.0.len() / 8)?;
            let Some(input) = self.addresses.input.range(entry.range) else { continue };
            let Some(data) = expressions::rewrite(self.unit, entry.data, self.globals)? else { continue };
            locations.extend(self.addresses.coverage.ranges(&[input]).into_iter().map(|range| Location::StartEnd {
                begin: self.addresses.output(range.start),
                end: self.addresses.output(range.end),
                data: data.clone(),
            }));
        }
        Ok(locations)
    }
}
