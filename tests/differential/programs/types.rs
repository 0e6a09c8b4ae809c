//! The types of a generated program. A value of each is made from an `i32`, and folds back into one.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub name: &'static str,
    pub make: &'static str,
    /// It may trap on a null, so a local of a reference type is set before it is read.
    pub fold: &'static str,
}

impl Type {
    pub fn is_reference(self) -> bool {
        self.name.contains("ref")
    }
}

pub const I32: Type = Type { name: "i32", make: "", fold: "" };

/// What Node has.
pub const COMMON: &[Type] = &[
    I32,
    Type {
        name: "i64",
        make: "i64.extend_i32_u i64.const 0x9E3779B97F4A7C15 i64.mul",
        fold: "i64.const 4294967291 i64.rem_u i32.wrap_i64",
    },
    Type { name: "f32", make: "f32.reinterpret_i32", fold: "i32.reinterpret_f32" },
    Type {
        name: "f64",
        make: "i64.extend_i32_u i64.const 0x9E3779B97F4A7C15 i64.mul f64.reinterpret_i64",
        fold: "i64.reinterpret_f64 i64.const 4294967291 i64.rem_u i32.wrap_i64",
    },
    Type {
        name: "v128",
        make: "i32x4.splat v128.const i32x4 1 3 5 7 i32x4.mul",
        fold: "v128.const i64x2 0 0 i8x16.shuffle 0 5 10 15 0 0 0 0 0 0 0 0 0 0 0 0 i32x4.extract_lane 0",
    },
    Type { name: "funcref", make: "i32.const 1 i32.and table.get $maybe", fold: "ref.is_null" },
];

pub const GC: &[Type] = &[
    Type { name: "(ref i31)", make: "ref.i31", fold: "i31.get_u" },
    Type { name: "i31ref", make: "ref.i31", fold: "i31.get_s" },
    Type { name: "(ref $box)", make: "call $box", fold: "struct.get $box 0" },
    Type { name: "(ref null $box)", make: "call $box", fold: "struct.get $box 0" },
    Type {
        name: "externref",
        make: "ref.i31 extern.convert_any",
        fold: "any.convert_extern ref.cast i31ref i31.get_u",
    },
    Type {
        name: "(ref extern)",
        make: "ref.i31 extern.convert_any",
        fold: "any.convert_extern ref.cast i31ref i31.get_u",
    },
];

/// Spells a list of types, as in `(param i32 f64)`.
pub fn list(keyword: &str, types: &[Type]) -> String {
    let names: Vec<_> = types.iter().map(|ty| ty.name).collect();
    format!("({keyword} {})", names.join(" "))
}
