//! The `build_id` section, by which symbol servers find the debug info of one exact build.

use wasmparser::{BinaryReader, Parser, Payload};

pub const BUILD_ID: &str = "build_id";

/// Replaces the id of a finished module with one of the same length, which depends on all its bytes.
pub fn renew_build_id(wasm: &mut [u8]) {
    let id_in = |payload| match payload {
        Ok(Payload::CustomSection(section)) if section.name() == BUILD_ID => {
            BinaryReader::new(section.data(), section.data_offset()).read_reader().ok().map(|id| id.range())
        }
        _ => None,
    };
    let ids: Vec<_> = Parser::new(0).parse_all(wasm).filter_map(id_in).collect();
    let hash = xxhash_rust::xxh3::xxh3_128(wasm).to_le_bytes();
    for id in ids {
        wasm[id].iter_mut().zip(hash.iter().cycle()).for_each(|(byte, new)| *byte = *new);
    }
}
