//! The functions that print the core's texts, and the names of the guest's functions.

use std::collections::BTreeMap;

use wasm_encoder::{BlockType, InstructionSink};

use crate::TaskFailure;
use crate::ir::{Body, FuncId, Import, demangle};
use crate::link::Linker;

const LONGEST_NAME: usize = 63;

/// Prints the name of an import of the core. Unless its module is `text`, that ends the program.
pub fn text<'a>(linker: &mut Linker<'_, 'a>, message: &Import) -> Body<'a> {
    let failure = match message.module {
        "text" => None,
        "overflow" => Some(TaskFailure::Overflow),
        _ => Some(TaskFailure::Misuse),
    };
    let say = linker.function("link.say");
    let ending = failure.map(|failure| (failure, ["link.begin_line", "link.stop"].map(|name| linker.function(name))));
    Body::generate(&[], |code| {
        if let Some((_, [begin_line, _])) = ending {
            code.call(begin_line.0);
        }
        print(code, say, message.name.as_bytes());
        if let Some((failure, [_, stop])) = ending {
            code.i32_const(failure.exit_code()).call(stop.0);
        }
    })
}

/// Prints the name of the function in a slot, or else the slot.
pub fn say_entry<'a>(linker: &mut Linker<'_, 'a>, slots: &BTreeMap<u32, FuncId>) -> Body<'a> {
    let [say, say_number] = ["link.say", "link.say_number"].map(|name| linker.function(name));
    Body::generate(&[], |code| {
        for (&slot, &function) in slots {
            let Some(name) = linker.module.functions[function].name.as_deref().map(demangle) else { continue };
            let printable = name.chars().map(|c| if c == ' ' || c.is_ascii_graphic() { c as u8 } else { b'?' });
            code.local_get(0).i32_const(slot as i32).i32_eq().if_(BlockType::Empty);
            print(code, say, &Vec::from_iter(printable.take(LONGEST_NAME)));
            code.return_().end();
        }
        print(code, say, b"entry ");
        code.local_get(0).call(say_number.0);
    })
}

fn print(code: &mut InstructionSink, say: FuncId, ascii: &[u8]) {
    for piece in ascii.chunks(9) {
        code.i64_const(piece.iter().rev().fold(0, |word, &byte| word << 7 | i64::from(byte))).call(say.0);
    }
}
