//! The part of green threads that depends on the guest: its globals, and how a thread starts.

use wasm_encoder::{ConstExpr, Encode, Instruction, InstructionSink, MemArg, ValType};

use super::slots::{self, Slots};
use super::stack::CStack;
use crate::ir::{Body, Callee, Constant, FuncId, GlobalSource, Instr, Module, Op, VALIDATED};
use crate::link::Linker;
use crate::lower::threads::Threads;

/// How many calls deep the search for a thread's own function goes.
const DEEPEST_START: usize = 4;

pub struct PerThread {
    /// What a switch of threads saves, each with its offset.
    switched: Vec<(u32, ValType, u64)>,
    initial: Vec<(u32, Constant)>,
    /// What a new thread calls: the start function, and then the entry with its arguments.
    start: Option<FuncId>,
    entry: Option<FuncId>,
}

pub fn prepare(linker: &mut Linker, threads: &Threads, stack: Option<&CStack>, slots: &mut Slots) -> PerThread {
    let (mut switched, mut initial, mut size) = (Vec::new(), Vec::new(), 0);
    for &index in &threads.globals {
        let global = &linker.module.globals[index as usize];
        let GlobalSource::Init(init) = &global.source else { continue };
        initial.push((index, init.clone()));
        // Where there are tasks, each has its own.
        if stack.is_none_or(|stack| stack.pointer != index) {
            switched.push((index, global.ty.val_type, size));
            size += if global.ty.val_type == ValType::V128 { 16 } else { 8 };
        }
    }
    linker.initialise("link.globals_size", ConstExpr::i32_const(size as i32));
    linker.initialise("link.most_guest_pages", ConstExpr::i32_const(threads.most_pages as i32));
    if let Some(entry) = threads.entry {
        note_entry(linker, entry, slots);
    }
    PerThread { switched, initial, start: threads.start, entry: threads.entry }
}

/// Only for messages: the first indirect call on the way from the entry is taken to be that of the thread's function.
fn note_entry(linker: &mut Linker, entry: FuncId, slots: &mut Slots) {
    let first_call = |module: &Module, function: FuncId| {
        module.functions[function].body()?.operators().find_map(|operator| {
            let callee = crate::ir::Call::of(&operator)?.callee;
            let is_added = |callee| module.functions[callee].input_range.is_none();
            Some(callee).filter(|&callee| !matches!(callee, Callee::Direct(callee) if is_added(callee)))
        })
    };
    let mut function = entry;
    for _ in 0..DEEPEST_START {
        match first_call(linker.module, function) {
            Some(Callee::Direct(callee)) => function = callee,
            Some(callee @ Callee::Indirect { table: 0, ty }) if !linker.module.tables[0].ty.table64 => {
                let module = &*linker.module;
                let has_type = |&(_, id): &(u32, FuncId)| module.signature(id) == module.types.signature(ty);
                slots.names.extend(slots::fixed(module).into_iter().filter(has_type));
                let note = linker.function("link.note_entry");
                return linker.module.rewrite(vec![function], |code| {
                    let call = code
                        .instrs
                        .iter()
                        .position(|instr| matches!(instr.op, Op::Call(call) if call.callee == callee));
                    let call = call.map(|at| (at, code.instrs[at].origin.serving()));
                    call.map(|(at, origin)| code.instrs.insert(at, Instr { op: Op::call(note), origin })).is_some()
                });
            }
            _ => return,
        }
    }
}

impl PerThread {
    /// The body of one of the core's imports from `written`.
    pub fn body<'a>(&self, name: &str) -> Body<'a> {
        Body::assemble(&[], |bytes| {
            match name {
                "start_thread" => self.start_thread(bytes),
                _ => self.move_globals(&mut InstructionSink::new(bytes), name == "save_globals"),
            }
            InstructionSink::new(bytes).end();
        })
    }

    fn start_thread(&self, bytes: &mut Vec<u8>) {
        for (global, init) in &self.initial {
            for operator in init.operators().filter(|operator| *operator != wasmparser::Operator::End) {
                Instruction::try_from(operator).expect(VALIDATED).encode(bytes);
            }
            InstructionSink::new(bytes).global_set(*global);
        }
        let mut code = InstructionSink::new(bytes);
        if let Some(entry) = self.entry {
            self.start.into_iter().for_each(|start| _ = code.call(start.0));
            code.local_get(0).local_get(1).call(entry.0);
        }
    }

    fn move_globals(&self, code: &mut InstructionSink, saves: bool) {
        for &(global, ty, offset) in &self.switched {
            let place = MemArg { offset, align: 2, memory_index: 0 };
            code.local_get(0);
            if saves {
                crate::ir::store(code.global_get(global), ty, place);
            } else {
                crate::ir::load(code, ty, place);
                code.global_set(global);
            }
        }
    }
}
