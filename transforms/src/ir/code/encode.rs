//! From instructions to bytes, in their shortest form.

use wasm_encoder::{BlockType, Catch, Encode, Instruction, InstructionSink, MemArg};

use super::{Clause, Code, Form, Instr, Label, Op, Origin};
use crate::ir::body::BodyBuilder;
use crate::ir::skip::instruction_len;
use crate::ir::{Annotation, Body, Uses, VALIDATED, byte};

struct Encoder<'c, 'm, 'a> {
    code: &'c Code<'m, 'a>,
    body: BodyBuilder<'a>,
    uses: Uses,
    /// For each open label, how many are open around it.
    levels: Vec<u32>,
    innermost: u32,
}

impl<'a> Code<'_, 'a> {
    pub fn encode(&self) -> Body<'a> {
        let declared = &self.locals[self.params..];
        let body = BodyBuilder::with_locals(declared, self.instrs.len() * 9 / 4);
        let mut encoder =
            Encoder { code: self, body, uses: Uses::default(), levels: vec![0; self.constructs.len()], innermost: 0 };
        declared.iter().for_each(|&ty| encoder.uses.record_type(ty));
        let is_traced = self.origin_bodies.iter().any(|from| from.body.is_traced());
        for &instr in &self.instrs {
            let at = encoder.body.bytes.len();
            encoder.op(instr.op);
            if instr.origin.is_seldom() {
                encoder.hint(instr, at as u32);
            } else if is_traced && !instr.op.is_nop() {
                encoder.trace(instr, at as u32);
            }
        }
        let mut body = encoder.body.finish().with_uses(encoder.uses.finish());
        (body.has_moved_locals, body.is_shortest) = (self.has_moved_locals, true);
        body
    }
}

impl Encoder<'_, '_, '_> {
    #[inline]
    fn depth(&self, label: Label) -> u32 {
        self.innermost - self.levels[label.index()]
    }

    #[inline]
    fn with_index(&mut self, first: u8, index: u32) {
        if index < 0x80 {
            return self.body.bytes.extend_from_slice(&[first, index as u8]);
        }
        self.body.bytes.push(first);
        index.encode(&mut self.body.bytes);
    }

    fn sink(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.body.bytes)
    }

    #[inline]
    fn op(&mut self, op: Op) {
        match op {
            Op::Nop => {}
            Op::Get(local) => self.with_index(byte::LOCAL_GET, local.0),
            Op::Set(local) => self.with_index(byte::LOCAL_SET, local.0),
            Op::Tee(local) => self.with_index(byte::LOCAL_TEE, local.0),
            Op::GlobalGet(global) => {
                self.uses.globals.push((global, false));
                self.with_index(byte::GLOBAL_GET, global);
            }
            Op::GlobalSet(global) => {
                self.uses.globals.push((global, true));
                self.with_index(byte::GLOBAL_SET, global);
            }
            Op::Br(label) => self.with_index(byte::BR, self.depth(label)),
            Op::BrIf(label) => self.with_index(byte::BR_IF, self.depth(label)),
            Op::Numeric(opcode) => self.body.bytes.push(opcode.byte()),
            Op::I32(value @ -64..64) => self.with_index(byte::I32_CONST, value as u32 & 0x7f),
            Op::I32(value) => _ = self.sink().i32_const(value),
            Op::I64(value) => _ = self.sink().i64_const(value),
            Op::F32(bits) => _ = self.sink().f32_const(wasm_encoder::Ieee32::new(bits)),
            Op::F64(bits) => _ = self.sink().f64_const(wasm_encoder::Ieee64::new(bits)),
            Op::Load(opcode, address) | Op::Store(opcode, address) => {
                self.body.bytes.push(opcode.byte());
                match address.memory {
                    0 => self.with_index(address.align, address.offset),
                    memory => MemArg {
                        offset: address.offset.into(),
                        align: address.align.into(),
                        memory_index: memory.into(),
                    }
                    .encode(&mut self.body.bytes),
                }
            }
            Op::Call(call) => {
                self.uses.calls.push((call, 1));
                call.emit(&mut self.sink());
            }
            Op::Open(label) => self.open(label),
            Op::Else(_) => _ = self.sink().else_(),
            Op::Catch(_, Some(tag)) => _ = self.sink().catch(tag),
            Op::Catch(_, None) => _ = self.sink().catch_all(),
            Op::End(label) => {
                self.innermost = self.innermost.wrapping_sub(1);
                match self.code.construct(label).form {
                    Form::Try(Some(delegate)) => self.with_index(byte::DELEGATE, self.depth(delegate)),
                    _ => self.body.bytes.push(byte::END),
                }
            }
            Op::BrTable(table) => {
                let mut depths: Vec<_> = self.code.table(table).iter().map(|&label| self.depth(label)).collect();
                let default = depths.pop().expect("a table has a default");
                self.sink().br_table(depths, default);
            }
            Op::BrOn(label, bytes) => {
                let operator = self.code.operator(bytes);
                self.uses.record(&operator);
                let mut instruction = Instruction::try_from(operator).expect(VALIDATED);
                if let Instruction::BrOnNull(relative_depth)
                | Instruction::BrOnNonNull(relative_depth)
                | Instruction::BrOnCast { relative_depth, .. }
                | Instruction::BrOnCastFail { relative_depth, .. } = &mut instruction
                {
                    *relative_depth = self.depth(label);
                }
                instruction.encode(&mut self.body.bytes);
            }
            Op::Rethrow(label) => {
                let depth = self.depth(label);
                self.sink().rethrow(depth);
            }
            Op::Unreachable => _ = self.sink().unreachable(),
            Op::Return => _ = self.sink().return_(),
            Op::Throw(tag) => _ = self.sink().throw(tag),
            Op::ThrowRef => _ = self.sink().throw_ref(),
            Op::Drop => _ = self.sink().drop(),
            Op::Select => _ = self.sink().select(),
            Op::RefFunc(function) => {
                self.uses.references.push(function);
                self.sink().ref_func(function.0);
            }
            Op::Other(_, bytes) => {
                let operator = self.code.operator(bytes);
                self.uses.record(&operator);
                Instruction::try_from(operator).expect(VALIDATED).encode(&mut self.body.bytes);
            }
        }
    }

    fn open(&mut self, label: Label) {
        let ty: BlockType = self.code.construct(label).ty;
        self.uses.record_block(self.code.construct(label).form, ty);
        match self.code.construct(label).form {
            Form::Block => _ = self.sink().block(ty),
            Form::Loop => _ = self.sink().loop_(ty),
            Form::If => _ = self.sink().if_(ty),
            Form::Try(_) => _ = self.sink().try_(ty),
            Form::TryTable(clauses) => {
                let catch = |clause: &Clause| match (clause.tag, clause.passes_reference, self.depth(clause.label)) {
                    (Some(tag), false, label) => Catch::One { tag, label },
                    (Some(tag), true, label) => Catch::OneRef { tag, label },
                    (None, false, label) => Catch::All { label },
                    (None, true, label) => Catch::AllRef { label },
                };
                let catches: Vec<_> = self.code.clauses(clauses).iter().map(catch).collect();
                self.sink().try_table(ty, catches);
            }
        }
        self.innermost += 1;
        self.levels[label.index()] = self.innermost;
    }

    fn is_branch(&self, op: Op) -> bool {
        matches!(op, Op::BrIf(_)) || matches!(op, Op::Open(label) if self.code.construct(label).form == Form::If)
    }

    fn hint(&mut self, Instr { op, origin }: Instr, offset: u32) {
        if self.is_branch(op) {
            let payload = if origin.is_inverted() { &[1] } else { &[0] };
            self.body.annotations.push(Annotation { offset, section: Annotation::BRANCH_HINTS, payload });
        }
    }

    /// Records where the instruction that was just written at `at` came from, and carries its hints over.
    fn trace(&mut self, Instr { op, origin }: Instr, at: u32) {
        let Some((from, offset)) = self.code.trace(origin) else { return };
        let len = self.body.bytes.len() - at as usize;
        let is_same_size = !origin.is_serving() && len == instruction_len(&from.body.bytes()[offset as usize..]);
        let call = self.code.trace(from.call).and_then(|(caller, offset)| caller.body.outermost_input(offset));
        self.body.trace(at, from.body, offset..offset + if is_same_size { len as u32 } else { 1 }, call);

        for annotation in self.code.annotations(origin) {
            let payload = match annotation.section {
                Annotation::BRANCH_HINTS if !self.is_branch(op) => continue,
                Annotation::BRANCH_HINTS if Origin::is_inverted(origin) => {
                    [&[0], &[1]][usize::from(annotation.payload == [0])]
                }
                _ => annotation.payload,
            };
            self.body.annotations.push(Annotation { offset: at, payload, ..*annotation });
        }
    }
}
