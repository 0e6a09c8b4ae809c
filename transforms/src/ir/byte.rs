//! The first bytes of the instructions that are common enough to be read without a general decoder.

pub const BLOCK: u8 = 0x02;
pub const LOOP: u8 = 0x03;
pub const IF: u8 = 0x04;
pub const ELSE: u8 = 0x05;
pub const TRY: u8 = 0x06;
pub const CATCH: u8 = 0x07;
pub const END: u8 = 0x0b;
pub const BR: u8 = 0x0c;
pub const BR_IF: u8 = 0x0d;
pub const CALL: u8 = 0x10;
pub const CALL_INDIRECT: u8 = 0x11;
pub const RETURN_CALL: u8 = 0x12;
pub const RETURN_CALL_INDIRECT: u8 = 0x13;
pub const DELEGATE: u8 = 0x18;
pub const CATCH_ALL: u8 = 0x19;
pub const DROP: u8 = 0x1a;
pub const SELECT: u8 = 0x1b;
pub const TRY_TABLE: u8 = 0x1f;
pub const LOCAL_GET: u8 = 0x20;
pub const LOCAL_SET: u8 = 0x21;
pub const LOCAL_TEE: u8 = 0x22;
pub const GLOBAL_GET: u8 = 0x23;
pub const GLOBAL_SET: u8 = 0x24;
pub const FIRST_LOAD: u8 = 0x28;
pub const FIRST_STORE: u8 = 0x36;
pub const LAST_STORE: u8 = 0x3e;
pub const I32_CONST: u8 = 0x41;
pub const I64_CONST: u8 = 0x42;
pub const FIRST_NUMERIC: u8 = 0x45;
pub const LAST_NUMERIC: u8 = 0xc4;
pub const REF_FUNC: u8 = 0xd2;

/// The type of a block with neither parameters nor results.
pub const EMPTY_BLOCK_TYPE: u8 = 0x40;
