//! From bytes to instructions.

use rustc_hash::FxHashMap;
use wasm_encoder::{BlockType, ValType};
use wasmparser::{BinaryReader, Catch, Operator};

use super::{Address, Clause, Code, Construct, Form, Instr, Label, Local, Op, Opcode, Origin, OriginBody, Span};
use crate::ir::skip::instruction_len;
use crate::ir::{Body, Call, FuncId, Module, VALIDATED, byte, operator_at};

/// In the alignment of a memory access, says that the index of a memory follows.
const NAMES_MEMORY: u8 = 0x40;

struct Decoded {
    has_left_out_locals: bool,
    may_have_dead_code: bool,
}

impl<'m, 'a> Code<'m, 'a> {
    pub fn of(module: &'m Module<'a>, function: FuncId) -> Self {
        let body = module.functions[function].body().expect("only a defined function is decoded");
        let signature = module.signature(function);
        let ty = BlockType::FunctionType(module.functions[function].ty.0);
        let mut code = Self {
            module,
            function,
            instrs: Vec::with_capacity(body.bytes().len() / 2 + 4),
            locals: signature.params().to_vec(),
            params: signature.params().len(),
            has_moved_locals: body.has_moved_locals,
            constructs: vec![Construct { form: Form::Block, ty, params: 0, results: signature.results().len() as u16 }],
            tables: Vec::new(),
            clauses: Vec::new(),
            bytes: Vec::new(),
            origin_bodies: Vec::new(),
        };
        let Decoded { has_left_out_locals, may_have_dead_code } =
            code.append_body(body, Label::FUNCTION, 0, Origin::NONE);
        code.has_moved_locals |= has_left_out_locals;
        if may_have_dead_code {
            code.compact();
        }
        code
    }

    /// Appends the body of `callee`, up to and with the `End` of `label`, in place of the call at `call`.
    ///
    /// Its parameters are the last of the locals so far, and its own locals are added.
    pub fn append_callee(&mut self, callee: FuncId, label: Label, call: Origin) {
        let body = self.module.functions[callee].body().expect("only a defined function is inlined");
        let outermost = self.trace(call).map(|(from, _)| from.call).filter(|&outer| outer != Origin::NONE);
        let first_local = self.locals.len() - self.module.signature(callee).params().len();
        self.append_body(body, label, first_local as u32, outermost.unwrap_or(call));
    }

    fn append_body(&mut self, body: &'m Body<'a>, label: Label, first_local: u32, call: Origin) -> Decoded {
        let start = self.decoded_bytes() as u32;
        self.origin_bodies.push(OriginBody { start, body, call });
        let (bytes, code_start) = (body.bytes(), body.code_range().start as usize);
        if body.local_count() <= bytes.len() + 256 {
            self.locals.extend(body.local_runs().flat_map(|(count, ty)| std::iter::repeat_n(ty, count as usize)));
            let may_have_dead_code =
                self.append_decoded(bytes, code_start, Some(start), vec![label], |local| Local(first_local + local));
            return Decoded { has_left_out_locals: false, may_have_dead_code };
        }

        // A few bytes can declare any number of locals. Only those that are used may cost anything.
        let (params, first_declared) = (self.locals.len() as u32 - first_local, self.locals.len() as u32);
        let mut declared = u64::from(params);
        let ends: Vec<_> =
            body.local_runs().map(|(count, ty)| ((declared += u64::from(count), declared).1, ty)).collect();
        let (mut used, mut types) = (FxHashMap::default(), Vec::<ValType>::new());
        let may_have_dead_code =
            self.append_decoded(bytes, code_start, Some(start), vec![label], |local| match local < params {
                true => Local(first_local + local),
                false => *used.entry(local).or_insert_with(|| {
                    types.push(ends[ends.partition_point(|&(end, _)| end <= local.into())].1);
                    Local(first_declared + types.len() as u32 - 1)
                }),
            });
        self.locals.extend(types);
        Decoded { has_left_out_locals: true, may_have_dead_code }
    }

    /// `open` holds the labels that the code may branch to. `origins` is the position of `bytes`, unless they are added.
    ///
    /// Returns whether some of the code may be unreachable.
    pub(super) fn append_decoded(
        &mut self,
        bytes: &[u8],
        start: usize,
        origins: Option<u32>,
        mut open: Vec<Label>,
        mut local: impl FnMut(u32) -> Local,
    ) -> bool {
        let (mut reader, mut may_have_dead_code) = (BinaryReader::new(&bytes[start..], start), false);
        let is_in_arm =
            |reader: &BinaryReader| !matches!(bytes.get(reader.original_position()), Some(&(byte::END | byte::ELSE)));
        while !reader.eof() {
            let offset = reader.original_position();
            let first = reader.read_u8().expect(VALIDATED);
            let mut index = || reader.read_var_u32().expect(VALIDATED);
            let op = match first {
                byte::LOCAL_GET => Op::Get(local(index())),
                byte::LOCAL_SET => Op::Set(local(index())),
                byte::LOCAL_TEE => Op::Tee(local(index())),
                byte::GLOBAL_GET => Op::GlobalGet(index()),
                byte::GLOBAL_SET => Op::GlobalSet(index()),
                byte::CALL => Op::call(FuncId(index())),
                byte::BR => {
                    let label = outwards(&open, index());
                    may_have_dead_code |= is_in_arm(&reader);
                    Op::Br(label)
                }
                byte::BR_IF => Op::BrIf(outwards(&open, index())),
                byte::BLOCK if bytes[offset + 1] == byte::EMPTY_BLOCK_TYPE => {
                    reader.read_u8().expect(VALIDATED);
                    open.push(self.add_construct(Form::Block, BlockType::Empty));
                    Op::Open(outwards(&open, 0))
                }
                byte::END => Op::End(open.pop().expect(VALIDATED)),
                byte::DROP => Op::Drop,
                byte::SELECT => Op::Select,
                byte::I32_CONST => Op::I32(reader.read_var_i32().expect(VALIDATED)),
                byte::I64_CONST => Op::I64(reader.read_var_i64().expect(VALIDATED)),
                byte::FIRST_NUMERIC..=byte::LAST_NUMERIC => Op::Numeric(Opcode::from_byte(first)),
                byte::FIRST_LOAD..=byte::LAST_STORE => {
                    let flags = index() as u8;
                    let memory = if flags & NAMES_MEMORY == 0 { 0 } else { index() as u8 };
                    let (opcode, align) = (Opcode::from_byte(first), flags & !NAMES_MEMORY);
                    match u32::try_from(reader.read_var_u64().expect(VALIDATED)) {
                        Ok(offset) if first < byte::FIRST_STORE => Op::Load(opcode, Address { offset, align, memory }),
                        Ok(offset) => Op::Store(opcode, Address { offset, align, memory }),
                        Err(_) => Op::Other(opcode, self.keep(&bytes[offset..reader.original_position()])),
                    }
                }
                _ => {
                    let instruction = &bytes[offset..offset + instruction_len(&bytes[offset..])];
                    reader.read_bytes(instruction.len() - 1).expect(VALIDATED);
                    let Some(op) = self.rare(instruction, &mut open) else { continue };
                    may_have_dead_code |= !op.continues() && is_in_arm(&reader);
                    op
                }
            };
            self.instrs.push(Instr { op, origin: origins.map_or(Origin::NONE, |start| Origin(start + offset as u32)) });
        }
        may_have_dead_code
    }

    fn keep(&mut self, instruction: &[u8]) -> Span {
        Span::append(&mut self.bytes, instruction.iter().copied())
    }

    fn rare(&mut self, instruction: &[u8], open: &mut Vec<Label>) -> Option<Op> {
        let mut start = |this: &mut Self, form, ty: wasmparser::BlockType| {
            open.push(this.add_construct(form, ty.try_into().expect(VALIDATED)));
            Op::Open(outwards(open, 0))
        };
        Some(match operator_at(instruction) {
            Operator::Nop => return None,
            Operator::Block { blockty } => start(self, Form::Block, blockty),
            Operator::Loop { blockty } => start(self, Form::Loop, blockty),
            Operator::If { blockty } => start(self, Form::If, blockty),
            Operator::Try { blockty } => start(self, Form::Try(None), blockty),
            Operator::TryTable { try_table } => {
                let clauses =
                    Span::append(&mut self.clauses, try_table.catches.iter().map(|catch| clause(catch, open)));
                open.push(self.add_construct(Form::TryTable(clauses), try_table.ty.try_into().expect(VALIDATED)));
                Op::Open(outwards(open, 0))
            }
            Operator::Else => Op::Else(outwards(open, 0)),
            Operator::Catch { tag_index } => Op::Catch(outwards(open, 0), Some(tag_index)),
            Operator::CatchAll => Op::Catch(outwards(open, 0), None),
            Operator::Delegate { relative_depth } => {
                let label = open.pop().expect(VALIDATED);
                self.constructs[label.index()].form = Form::Try(Some(outwards(open, relative_depth)));
                Op::End(label)
            }
            Operator::BrTable { targets } => {
                let depths = targets.targets().map(|depth| depth.expect(VALIDATED)).chain([targets.default()]);
                Op::BrTable(self.add_table(depths.map(|depth| outwards(open, depth))))
            }
            Operator::BrOnNull { relative_depth }
            | Operator::BrOnNonNull { relative_depth }
            | Operator::BrOnCast { relative_depth, .. }
            | Operator::BrOnCastFail { relative_depth, .. } => {
                Op::BrOn(outwards(open, relative_depth), self.keep(instruction))
            }
            Operator::Rethrow { relative_depth } => Op::Rethrow(outwards(open, relative_depth)),
            Operator::Unreachable => Op::Unreachable,
            Operator::Return => Op::Return,
            Operator::Throw { tag_index } => Op::Throw(tag_index),
            Operator::ThrowRef => Op::ThrowRef,
            Operator::F32Const { value } => Op::F32(value.bits()),
            Operator::F64Const { value } => Op::F64(value.bits()),
            Operator::RefFunc { function_index } => Op::RefFunc(FuncId(function_index)),
            operator => {
                Call::of(&operator).map_or_else(|| Op::Other(Opcode::of(&operator), self.keep(instruction)), Op::Call)
            }
        })
    }
}

#[inline]
fn outwards(open: &[Label], depth: u32) -> Label {
    open[open.len() - 1 - depth as usize]
}

fn clause(catch: &Catch, open: &[Label]) -> Clause {
    let (tag, passes_reference, depth) = match *catch {
        Catch::One { tag, label } => (Some(tag), false, label),
        Catch::OneRef { tag, label } => (Some(tag), true, label),
        Catch::All { label } => (None, false, label),
        Catch::AllRef { label } => (None, true, label),
    };
    Clause { tag, passes_reference, label: outwards(open, depth) }
}
