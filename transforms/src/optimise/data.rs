//! Leaves runs of zeros out of data segments, since a new memory holds them already, and joins segments that touch.

use wasm_encoder::ConstExpr;

use crate::ir::{Data, Module, subsection};

/// About what starting a segment takes.
const SEGMENT_BYTES: usize = 8;
/// Engines accept 100,000.
const MOST_SEGMENTS: usize = 50_000;

pub fn pack(module: &mut Module, memory_is_zero_filled: bool) -> Option<()> {
    let [memory] = &module.memories[..] else { return None };
    let size = memory.ty.minimum.checked_shl(memory.ty.page_size_log2.unwrap_or(16))?;
    if (memory.import.is_some() && !memory_is_zero_filled) || module.bodies().any(|(_, body)| body.uses().names_data) {
        return None;
    }
    let is_64 = memory.ty.memory64;
    let start_of = |segment: &Data| Some(u32::try_from(segment.place.as_ref()?.1.as_address()?).ok()? as usize);
    let placed = module.data.iter().map(|segment| Some((start_of(segment)?, &*segment.bytes)));
    let mut segments: Vec<_> = placed.collect::<Option<_>>()?;
    segments.sort_by_key(|&(start, _)| start);
    // One that overlaps another may clear it, and one that is out of bounds traps.
    let ends = segments.iter().map(|(start, bytes)| (start + bytes.len()) as u64);
    ends.zip(segments.iter().skip(1).map(|&(start, _)| start as u64).chain([size]))
        .all(|(end, next)| end <= next)
        .then_some(())?;

    let mut packed = Vec::<(usize, Vec<u8>)>::new();
    for (address, &byte) in
        segments.iter().flat_map(|&(start, bytes)| (start..).zip(bytes)).filter(|&(_, &byte)| byte != 0)
    {
        match packed.last_mut() {
            Some((start, bytes)) if address - (*start + bytes.len()) <= SEGMENT_BYTES => {
                bytes.resize(address - *start, 0);
                bytes.push(byte);
            }
            _ => packed.push((address, vec![byte])),
        }
    }
    (packed.len() <= MOST_SEGMENTS).then_some(())?;
    let offset = |start| if is_64 { ConstExpr::i64_const(start as i64) } else { ConstExpr::i32_const(start as i32) };
    let segment =
        |(start, bytes): (usize, Vec<u8>)| Data { place: Some((0, offset(start).into())), bytes: bytes.into() };
    (module.data, module.has_data_count) = (packed.into_iter().map(segment).collect(), false);
    module.drop_names(subsection::DATA);
    Some(())
}
