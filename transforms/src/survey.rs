//! What a command needs to know of a binary before it chooses a transformation.

use wasmparser::{CompositeInnerType, Parser, Payload};

/// Whether a binary defines a struct or an array, as the output of a compiler for a garbage-collected language does.
pub fn has_gc_objects(binary: &[u8]) -> bool {
    let mut payloads = Parser::new(0).parse_all(binary).map_while(Result::ok);
    let types = payloads.find_map(|payload| if let Payload::TypeSection(types) = payload { Some(types) } else { None });
    let mut types = types.into_iter().flatten().map_while(Result::ok).flat_map(|group| group.into_types());
    types.any(|ty| matches!(ty.composite_type.inner, CompositeInnerType::Struct(_) | CompositeInnerType::Array(_)))
}

/// Whether a binary lists the features that it uses, in a `target_features` section.
pub fn has_target_features(binary: &[u8]) -> bool {
    let mut payloads = Parser::new(0).parse_all(binary).map_while(Result::ok);
    payloads.any(|payload| matches!(payload, Payload::CustomSection(section) if section.name() == "target_features"))
}
