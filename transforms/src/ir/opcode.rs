//! The first bytes of the instructions that are recognised or written without a decoder or an encoder.

pub const UNREACHABLE: u8 = 0x00;
pub const BLOCK: u8 = 0x02;
pub const LOOP: u8 = 0x03;
pub const IF: u8 = 0x04;
pub const ELSE: u8 = 0x05;
pub const TRY: u8 = 0x06;
pub const CATCH: u8 = 0x07;
pub const THROW: u8 = 0x08;
pub const END: u8 = 0x0b;
pub const BR: u8 = 0x0c;
pub const BR_IF: u8 = 0x0d;
pub const CALL: u8 = 0x10;
pub const RETURN_CALL: u8 = 0x12;
pub const DELEGATE: u8 = 0x18;
pub const CATCH_ALL: u8 = 0x19;
pub const TRY_TABLE: u8 = 0x1f;
pub const LOCAL_GET: u8 = 0x20;
pub const LOCAL_TEE: u8 = 0x22;
pub const GLOBAL_GET: u8 = 0x23;
pub const GLOBAL_SET: u8 = 0x24;
pub const I32_CONST: u8 = 0x41;
pub const REF_FUNC: u8 = 0xd2;

/// Those that always take and leave the same number of operands, and go on with the next instruction:
/// `drop`, `select`, the accesses of variables, tables and memories, and the one-byte numeric instructions.
pub fn simple() -> impl Iterator<Item = u8> {
    (0x1a..=0x1b).chain(0x20..=0x26).chain(0x28..=0xc4)
}
