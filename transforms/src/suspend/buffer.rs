//! The code that moves numbers to and from the buffer.
//!
//! The header is `{position, end}`. A push checks the bounds first and then moves `position` up; a
//! pop moves it down and leaves the bytes as they are, so that a capture can be rewound again.

use wasm_encoder::{BlockType, InstructionSink, MemArg, ValType};

use crate::ir::{TaskBuffers, load, store};

/// More would mean more helpers, each of them rarely used.
pub const MOST_PER_HELPER: usize = 10;

pub const UNWINDING: i32 = 1;
pub const REWINDING: i32 = 2;

/// What the header's address becomes when a buffer is full and the trap is put off. No header fits there, so a linked
/// module that was built without asserts traps as soon as it tries to save a frame.
const OVERFLOWED: i32 = -2;

#[derive(Clone, Copy)]
pub struct Buffer {
    /// The global that holds the state.
    pub state: u32,
    /// The global that points to the header.
    pub header: u32,
    pub memory: u32,
    pub pointer: ValType,
    pub tasks: Option<TaskBuffers>,
    /// Whether an unwind goes on when the buffer is full, saving nothing more, and leaves the trap to the next control.
    pub defers_overflow: bool,
    /// Whether a rewind can reach a function that takes no part in it, and so come back to a site without having ended.
    pub may_miss_site: bool,
}

/// A local and its type.
pub type Field = (u32, ValType);

fn bytes_of(ty: ValType) -> u32 {
    match ty {
        ValType::I32 | ValType::F32 => 4,
        ValType::I64 | ValType::F64 => 8,
        ValType::V128 => 16,
        ValType::Ref(_) => unreachable!("references go in the side table"),
    }
}

impl Buffer {
    fn is_64(&self) -> bool {
        self.pointer == ValType::I64
    }

    /// A whole number of pointers, so that collectors which scan the buffer find them aligned.
    pub fn size_of(&self, types: impl Iterator<Item = ValType>) -> u32 {
        types.map(bytes_of).sum::<u32>().next_multiple_of(bytes_of(self.pointer))
    }

    fn at(&self, offset: u32) -> MemArg {
        MemArg { offset: offset.into(), align: 2, memory_index: self.memory }
    }

    /// Each field with its offset. The wide ones come first, which keeps them aligned.
    fn placed(&self, fields: &[Field]) -> impl Iterator<Item = (Field, MemArg)> {
        let wide_bytes = fields.iter().map(|field| bytes_of(field.1)).filter(|&bytes| bytes > 4).sum();
        let mut next = [wide_bytes, 0];
        fields.iter().map(move |&field| {
            let bytes = bytes_of(field.1);
            let offset = &mut next[usize::from(bytes > 4)];
            *offset += bytes;
            (field, self.at(*offset - bytes))
        })
    }

    /// Leaves the low 32 bits of `position` on the stack.
    pub fn position_bits(&self, code: &mut InstructionSink) {
        if self.defers_overflow {
            self.has_overflowed(code).if_(BlockType::Result(ValType::I32)).i32_const(0).else_();
        }
        self.in_each_memory(code, BlockType::Result(ValType::I32), |buffer, code| {
            code.global_get(buffer.header).i32_load(buffer.at(0));
        });
        if self.defers_overflow {
            code.end();
        }
    }

    /// Traps, once, if an overflow has been put off.
    pub fn trap_if_overflowed(&self, code: &mut InstructionSink) {
        self.has_overflowed(code).if_(BlockType::Empty);
        self.address(code, 0).global_set(self.header).unreachable().end();
    }

    fn has_overflowed<'c, 's>(&self, code: &'c mut InstructionSink<'s>) -> &'c mut InstructionSink<'s> {
        self.address(code.global_get(self.header), OVERFLOWED);
        if self.is_64() { code.i64_eq() } else { code.i32_eq() }
    }

    fn address<'c, 's>(&self, code: &'c mut InstructionSink<'s>, value: i32) -> &'c mut InstructionSink<'s> {
        if self.is_64() { code.i64_const(value.into()) } else { code.i32_const(value) }
    }

    /// Tasks keep their frames in the first memory. If the host's buffer is in another, the code is needed for both.
    fn in_each_memory(&self, code: &mut InstructionSink, ty: BlockType, emit: impl Fn(&Self, &mut InstructionSink)) {
        let of_tasks = Self { memory: 0, ..*self };
        match self.tasks.map(|tasks| tasks.is_switching) {
            Some(Some(is_switching)) if self.memory != 0 => {
                emit(&of_tasks, code.global_get(is_switching).if_(ty));
                emit(&Self { tasks: None, ..*self }, code.else_());
                code.end();
            }
            Some(_) => emit(&of_tasks, code),
            None => emit(self, code),
        }
    }

    /// Pushes the fields, with `address` as a scratch local.
    pub fn push(&self, code: &mut InstructionSink, address: u32, fields: &[Field]) {
        self.in_each_memory(code, BlockType::Empty, |buffer, code| buffer.push_in_memory(code, address, fields));
    }

    fn push_in_memory(&self, code: &mut InstructionSink, address: u32, fields: &[Field]) {
        let size = self.size_of(fields.iter().map(|field| field.1));
        if self.defers_overflow {
            self.has_overflowed(code.block(BlockType::Empty)).br_if(0);
        }
        load(code.global_get(self.header), self.pointer, self.at(0));
        code.local_tee(address);
        if self.may_miss_site {
            code.global_get(self.state).i32_const(UNWINDING).i32_ne().if_(BlockType::Empty).unreachable().end();
        }
        // The sum must not wrap around: a narrow one is widened, and a wide one takes a second test.
        if self.is_64() {
            code.i64_const(size.into()).i64_add().global_get(self.header).i64_load(self.at(8)).i64_gt_u();
            code.local_get(address).i64_const(-i64::from(size)).i64_ge_u().i32_or();
        } else {
            code.i64_extend_i32_u().i64_const(size.into()).i64_add();
            code.global_get(self.header).i64_load32_u(self.at(4)).i64_gt_u();
        }
        code.if_(BlockType::Empty);
        match self.tasks {
            Some(tasks) => code.i32_const(size as i32).call(tasks.make_room.0).local_set(address).end(),
            None if self.defers_overflow => self.address(code, OVERFLOWED).global_set(self.header).br(1).end(),
            None => code.unreachable().end(),
        };
        self.advance(code.global_get(self.header).local_get(address), size.into());
        store(code, self.pointer, self.at(0));
        for ((local, ty), place) in self.placed(fields) {
            store(code.local_get(address).local_get(local), ty, place);
        }
        if self.defers_overflow {
            code.end();
        }
    }

    /// Pops the fields in order, calling `loaded` with each on the stack.
    pub fn pop(
        &self,
        code: &mut InstructionSink,
        address: u32,
        fields: &[Field],
        loaded: impl Fn(&mut InstructionSink, u32),
    ) {
        // Only a rewind should get here. A call in the middle of an unwind would wreck the capture.
        code.i32_const(REWINDING).global_get(self.state).i32_ne().if_(BlockType::Empty).unreachable().end();
        let size = self.size_of(fields.iter().map(|field| field.1));
        self.in_each_memory(code, BlockType::Empty, |buffer, code| {
            load(code.global_get(self.header).global_get(self.header), self.pointer, buffer.at(0));
            self.advance(code, -i64::from(size));
            store(code.local_tee(address), self.pointer, buffer.at(0));
        });
        for ((local, ty), place) in self.placed(fields) {
            self.in_each_memory(code, BlockType::Result(ty), |buffer, code| {
                load(code.local_get(address), ty, MemArg { memory_index: buffer.memory, ..place })
            });
            loaded(code, local);
        }
    }

    fn advance(&self, code: &mut InstructionSink, bytes: i64) {
        if self.is_64() {
            code.i64_const(bytes).i64_add()
        } else {
            code.i32_const(bytes as i32).i32_add()
        };
    }
}
