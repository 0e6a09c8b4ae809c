//! Source maps. For WebAssembly all mappings are on one line, and the column is the offset in the file.

use sourcemap::{RawToken, SourceMap};

use super::offsets::{MappedBody, OffsetMap};
use crate::{DebugError, Warning};

const NONE: u32 = u32::MAX;
const UNMAPPED: RawToken =
    RawToken { dst_line: 0, dst_col: 0, src_line: 0, src_col: 0, src_id: NONE, name_id: NONE, is_range: false };

pub fn rewrite(json: &[u8], map: &OffsetMap, warnings: &mut Vec<Warning>) -> Result<Vec<u8>, DebugError> {
    let invalid = |error: sourcemap::Error| DebugError::InvalidSourceMap { reason: error.to_string() };
    let mut input = SourceMap::from_slice(json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)).map_err(invalid)?;
    let old: Vec<_> = input.tokens().map(|token| token.get_raw_token()).collect();
    if old.iter().any(|token| token.dst_line > 0) {
        return Err(DebugError::InvalidSourceMap { reason: "it describes lines of text, not a binary".to_owned() });
    }
    if !old.iter().any(|token| map.input_code.contains(&token.dst_col)) {
        warnings.push(Warning::new("the input's source map describes none of its code; is it the right file?"));
    }
    let mut tokens = Vec::with_capacity(old.len());
    for body in &map.bodies {
        map_body(body, &old, map, &mut tokens);
    }

    // While a root is set, `sources` gives paths with the root already joined on.
    let root = input.get_source_root().map(str::to_owned);
    input.set_source_root(None::<&str>);
    let mut output = SourceMap::new(
        input.get_file().map(Into::into),
        tokens,
        input.names().map(Into::into).collect(),
        input.sources().map(Into::into).collect(),
        Some(input.source_contents().map(|text| text.map(Into::into)).collect()),
    );
    output.set_source_root(root);
    input.ignore_list().for_each(|&source| output.add_to_ignore_list(source));
    let mut json = Vec::new();
    output.to_writer(&mut json).map_err(invalid)?;
    Ok(json)
}

fn map_body(body: &MappedBody, old: &[RawToken], map: &OffsetMap, tokens: &mut Vec<RawToken>) {
    // A mapping holds until the next, so without this the function before would lend its last line.
    push(tokens, body.output.start, &UNMAPPED);
    for piece in &body.pieces {
        let source = &map.sources[piece.source];
        let of_this_function = |(_, token): &(u32, &RawToken)| token.dst_col >= source.start;
        for (output, token) in piece.rows(old, |token| token.dst_col).filter(of_this_function) {
            push(tokens, output, token);
        }
    }
}

fn push(tokens: &mut Vec<RawToken>, dst_col: u32, token: &RawToken) {
    tokens.pop_if(|last| last.dst_col == dst_col);
    if (RawToken { dst_col, ..*tokens.last().unwrap_or(&UNMAPPED) }) != (RawToken { dst_col, ..*token }) {
        tokens.push(RawToken { dst_col, ..*token });
    }
}
