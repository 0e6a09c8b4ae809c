//! Every instruction's name, with what follows from it. The list is wasmparser's.

use wasm_encoder::ValType;
use wasmparser::Operator;

use crate::ir::byte::{FIRST_LOAD, FIRST_NUMERIC};

/// What an instruction can do besides computing its results.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purity {
    Pure,
    /// Nothing but trap.
    Traps,
    Unknown,
}

struct Facts {
    name: &'static str,
    arity: (u8, u8),
    result: ValType,
    purity: Purity,
}

macro_rules! arity {
    (custom) => {
        (0, 0)
    };
    ($pops:literal -> $pushes:literal) => {
        ($pops, $pushes)
    };
}

macro_rules! offset_of {
    (memarg $memarg:ident) => {
        $memarg.offset
    };
    ($other:ident $field:ident) => {{
        _ = $field;
        0
    }};
}

macro_rules! define_opcodes {
    ($(@$proposal:ident $name:ident $({ $($field:ident: $ty:ty),* })? => $visit:ident (arity $($arity:tt)*))*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Opcode { $($name),* }

        const ALL: &[Opcode] = &[$(Opcode::$name),*];
        static FACTS: [Facts; ALL.len()] = [$(Facts::of(stringify!($name), arity!($($arity)*))),*];

        pub fn memory_offset(operator: &Operator) -> u64 {
            match operator {
                $(Operator::$name $({ $($field),* })? => [0u64 $($(, offset_of!($field $field))*)?].into_iter().sum(),)*
                _ => 0,
            }
        }

        impl Opcode {
            pub fn of(operator: &Operator) -> Self {
                match operator {
                    $(Operator::$name { .. } => Self::$name,)*
                    _ => unreachable!("the macro lists every operator"),
                }
            }
        }
    };
}

wasmparser::for_each_operator!(define_opcodes);

impl Opcode {
    /// The one-byte numeric instructions, and the loads and stores, are listed in the order of their bytes.
    #[inline]
    pub fn from_byte(byte: u8) -> Self {
        let (first, first_byte) =
            if byte < FIRST_NUMERIC { (Self::I32Load, FIRST_LOAD) } else { (Self::I32Eqz, FIRST_NUMERIC) };
        ALL[first as usize + usize::from(byte - first_byte)]
    }

    #[inline]
    pub fn byte(self) -> u8 {
        let (first, first_byte) =
            if self < Self::I32Eqz { (Self::I32Load, FIRST_LOAD) } else { (Self::I32Eqz, FIRST_NUMERIC) };
        first_byte + (self as usize - first as usize) as u8
    }

    /// How many operands it takes and leaves, unless that depends on its immediates.
    #[inline]
    pub fn arity(self) -> (usize, usize) {
        let (pops, pushes) = FACTS[self as usize].arity;
        (pops.into(), pushes.into())
    }

    /// The type of its results, unless that is a reference or an address.
    #[inline]
    pub fn result(self) -> ValType {
        FACTS[self as usize].result
    }

    #[inline]
    pub fn purity(self) -> Purity {
        FACTS[self as usize].purity
    }

    /// Whether its first operand is an address in a memory.
    pub fn takes_address(self) -> bool {
        let name = FACTS[self as usize].name;
        ["Load", "Store", "Atomic"].iter().any(|part| name.contains(part)) && self != Self::AtomicFence
            || matches!(self, Self::MemoryFill | Self::MemoryCopy | Self::MemoryInit)
    }
}

impl Facts {
    /// A name is a type, as in `I32` or `F32x4`, and then an operation.
    const fn of(name: &'static str, arity: (u8, u8)) -> Self {
        let is_vector = at(name, 0, &["V128"]) || at(name, 2, &["x16"]) || at(name, 3, &["x2", "x4", "x8"]);
        let compares = at(name, 3, &["Eq", "Lt", "Gt", "Le", "Ge"]) || (name.len() == 5 && at(name, 3, &["Ne"]));
        let result = match () {
            _ if compares || has(name, &["AllTrue", "AnyTrue", "Bitmask"]) => ValType::I32,
            _ if is_vector && !has(name, &["ExtractLane"]) => ValType::V128,
            _ if at(name, 0, &["I64"]) => ValType::I64,
            _ if at(name, 0, &["F32"]) => ValType::F32,
            _ if at(name, 0, &["F64"]) => ValType::F64,
            _ => ValType::I32,
        };
        let computes =
            is_vector || at(name, 0, &["I32", "I64", "F32", "F64", "RefNull", "RefIsNull", "RefEq", "TypedSelect"]);
        let purity = match () {
            _ if !computes || has(name, &["Load", "Store", "Atomic"]) => Purity::Unknown,
            _ if at(name, 3, &["DivS", "DivU", "Rem", "TruncF"]) => Purity::Traps,
            _ => Purity::Pure,
        };
        Self { name, arity, result, purity }
    }
}

/// Whether one of `parts` stands at this position of `name`.
const fn at(name: &str, position: usize, parts: &[&str]) -> bool {
    let [part, others @ ..] = parts else { return false };
    let (bytes, part, mut same) = (name.as_bytes(), part.as_bytes(), 0);
    while same < part.len() && position + same < bytes.len() && bytes[position + same] == part[same] {
        same += 1;
    }
    same == part.len() || at(name, position, others)
}

const fn has(name: &str, parts: &[&str]) -> bool {
    let mut position = 0;
    while position < name.len() && !at(name, position, parts) {
        position += 1;
    }
    position < name.len()
}
