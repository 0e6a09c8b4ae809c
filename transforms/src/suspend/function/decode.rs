//! Turns a body into operations, with the effect of each on the operand stack.
//!
//! A validator runs alongside and supplies the types. Unreachable code is left out, since its
//! operands have no types to save. Most statements have nothing to do with a site, and become one
//! operation for a whole run of them, which neither the validator nor the later steps look into.

use wasm_encoder::BlockType;
use wasmparser::{Catch, FuncValidator, FuncValidatorAllocations, Operator, ValidatorResources};

use super::Context;
use super::code::{Code, Form, Handler, Kind, Label, Op, Site};
use super::locals::{Local, Locals};
use crate::ir::opcode::{self, BR_IF, CALL, LOCAL_GET, LOCAL_TEE};
use crate::ir::{Body, Call, Callee, FuncId, VALIDATED, common_len, index_at, operator_at};

/// How many operands an operation takes and leaves.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub pops: u32,
    pub pushes: u32,
}

pub struct Decoded {
    pub code: Code,
    /// One for each operation.
    pub effects: Vec<Effect>,
    /// The type of every value that is pushed, in order.
    pub pushed: Vec<wasmparser::ValType>,
}

/// In accesses to locals.
const LONGEST_RUN: usize = 1024;

/// What one thread keeps from function to function.
pub struct Scratch {
    allocations: FuncValidatorAllocations,
    /// Opcodes that mean the same everywhere, which need not be decoded. Filled for the first function.
    simple: [Option<(Kind, Effect)>; 256],
    /// Room for the accesses of a run of statements.
    accesses: Box<[(Local, bool); LONGEST_RUN]>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            allocations: FuncValidatorAllocations::default(),
            simple: [None; 256],
            accesses: Box::new([(Local(0), false); LONGEST_RUN]),
        }
    }
}

struct Frame {
    label: Label,
    /// The handler that is being read, in a legacy `try`.
    handler: Option<u32>,
    /// The innermost construct that catches what is thrown here.
    catcher: Option<Label>,
    has_site: bool,
}

struct Decoder<'d> {
    context: &'d Context<'d>,
    function: FuncId,
    out: Decoded,
    frames: Vec<Frame>,
    /// In unreachable code, how many constructs have opened since it began.
    unreachable: Option<u32>,
}

pub fn decode(context: &Context, function: FuncId, body: &Body, scratch: &mut Scratch) -> Decoded {
    let mut validator = context.validators.of(context.module, function, std::mem::take(&mut scratch.allocations));
    let mut reader = body.parsed().get_binary_reader();
    validator.read_locals(&mut reader).expect(VALIDATED);
    let mut decoder = Decoder::new(context, function, body);
    let bytes = body.bytes();
    if scratch.simple[usize::from(LOCAL_GET)].is_none() {
        for opcode in opcode::simple() {
            // Zeros are valid immediates for each of them.
            let instruction = [opcode, 0, 0, 0, 0, 0, 0, 0, 0];
            let operator = operator_at(&instruction);
            scratch.simple[usize::from(opcode)] = Some((decoder.kind(&operator), effect_of(&operator, &mut validator)));
        }
    }
    // The validator has to see these being set.
    let skips_statements = !decoder.out.code.locals.all().any(|local| decoder.out.code.locals.is_relaxed(local));
    while !reader.eof() {
        if skips_statements && validator.operand_stack_height() == 0 && decoder.unreachable.is_none() {
            let start = reader.original_position();
            let end = decoder.skip_statements(bytes, start, scratch, &validator);
            reader.read_bytes(end - start).expect(VALIDATED);
        }
        let start = reader.original_position();
        let simple = scratch.simple[usize::from(bytes[start])].filter(|_| decoder.unreachable.is_none());
        let mut validate = |validator: &mut Validator| {
            reader.visit_operator(&mut validator.visitor(start)).expect(VALIDATED).expect(VALIDATED);
            Op { kind: Kind::Plain, start: start as u32, end: reader.original_position() as u32 }
        };
        if let Some((kind, effect)) = simple {
            let op = validate(&mut validator);
            decoder.push(Op { kind: with_local(kind, &bytes[start + 1..]), ..op }, effect, &validator);
        } else {
            let operator = operator_at(&bytes[start..]);
            let effect = effect_of(&operator, &mut validator);
            decoder.operator(&operator, validate(&mut validator), effect, &validator);
        }
    }
    scratch.allocations = validator.into_allocations();
    decoder.out
}

#[inline]
fn effect_of(operator: &Operator, validator: &mut Validator) -> Effect {
    let (pops, pushes) = operator.operator_arity(&validator.visitor(0)).unwrap_or_default();
    Effect { pops, pushes }
}

#[inline]
fn with_local(kind: Kind, immediate: &[u8]) -> Kind {
    let local = || Local(index_at(immediate));
    match kind {
        Kind::Get(_) => Kind::Get(local()),
        Kind::Set(_) => Kind::Set(local()),
        Kind::Tee(_) => Kind::Tee(local()),
        _ => kind,
    }
}

/// The pure instructions that commonly compute arguments. Leaving one out only costs a temporary.
fn is_pure(operator: &Operator) -> bool {
    use Operator::*;
    let constant = matches!(
        operator,
        I32Const { .. }
            | I64Const { .. }
            | F32Const { .. }
            | F64Const { .. }
            | V128Const { .. }
            | RefNull { .. }
            | RefFunc { .. }
    );
    constant
        || matches!(operator, I32Add | I32Sub | I32Mul | I32And | I32Or | I32Xor | I32Shl | I32ShrU | I32ShrS | Select)
        || matches!(operator, I64Add | I64Sub | I64Mul | I64And | I64Or | I64Xor | I64Shl | I64ShrU | I64ShrS)
        || matches!(
            operator,
            I32Eqz | I32Eq | I32Ne | I32WrapI64 | I64ExtendI32U | I64ExtendI32S | I32Extend8S | I32Extend16S
        )
}

type Validator<'v> = FuncValidator<&'v ValidatorResources>;

impl<'d> Decoder<'d> {
    fn new(context: &'d Context<'d>, function: FuncId, body: &Body) -> Self {
        let expected = body.bytes().len() / 4 + 4;
        let mut code = Code {
            ops: Vec::with_capacity(expected),
            locals: Locals::new(context.module.signature(function).params(), &body.locals()),
            accesses: Vec::with_capacity(body.bytes().len() / 4),
            constructs: Vec::with_capacity(expected / 4),
            handlers: Vec::new(),
            sites: Vec::with_capacity(expected / 8),
            scopes: Vec::new(),
            tables: Vec::new(),
            labels: Vec::new(),
        };
        let label = code.add_construct(Form::Block, BlockType::Empty);
        let frames = vec![Frame { label, handler: None, catcher: None, has_site: false }];
        let out = Decoded { code, effects: Vec::with_capacity(expected), pushed: Vec::with_capacity(expected) };
        Self { context, function, out, frames, unreachable: None }
    }

    #[inline]
    fn push(&mut self, op: Op, effect: Effect, validator: &Validator) {
        self.out.code.ops.push(op);
        self.out.effects.push(effect);
        for depth in (0..effect.pushes as usize).rev() {
            self.out.pushed.push(validator.get_operand_type(depth).flatten().expect("reachable operands have types"));
        }
    }

    /// From an empty stack, passes over the statements that need no closer look. Returns where they end.
    fn skip_statements(
        &mut self,
        bytes: &[u8],
        mut start: usize,
        scratch: &mut Scratch,
        validator: &Validator,
    ) -> usize {
        loop {
            let (mut at, mut height, mut accesses) = (start, 0, 0);
            let mut whole = (start, 0);
            while let Some(len) = common_len(&bytes[at..]).filter(|_| accesses < LONGEST_RUN) {
                let (opcode, immediate) = (bytes[at], bytes[at + 1]);
                let effect = match scratch.simple[usize::from(opcode)] {
                    Some((_, effect)) => effect,
                    None if opcode == CALL
                        && let Some(effect) = self.plain_call(FuncId(index_at(&bytes[at + 1..]))) =>
                    {
                        effect
                    }
                    None => break,
                };
                // Written without branches on the opcode, which a processor could not predict.
                let is_access = (LOCAL_GET..=LOCAL_TEE).contains(&opcode);
                let local = if is_access & (len > 2) { index_at(&bytes[at + 1..]) } else { immediate.into() };
                scratch.accesses[accesses] = (Local(local), opcode != LOCAL_GET);
                accesses += usize::from(is_access);
                height = height - effect.pops + effect.pushes;
                at += len;
                whole = std::hint::select_unpredictable(height == 0, (at, accesses), whole);
            }

            let branch = common_len(&bytes[at..]).filter(|_| bytes[at] == BR_IF && height == 1);
            let branch = branch.map(|len| (self.frame(index_at(&bytes[at + 1..])).label, at + len));
            let (end, accesses) = if branch.is_some() { (at, accesses) } else { whole };
            if end > start {
                self.out.code.accesses.extend_from_slice(&scratch.accesses[..accesses]);
                let kind = Kind::Statements(self.out.code.accesses.len() as u32);
                self.push(Op { kind, start: start as u32, end: end as u32 }, Effect::default(), validator);
            }
            let Some((label, after)) = branch else { return end };
            self.push(
                Op { kind: Kind::BranchIf(label), start: end as u32, end: after as u32 },
                Effect::default(),
                validator,
            );
            start = after;
        }
    }

    /// The effect of a call, if it is no site and no handler of this function sees its exceptions.
    fn plain_call(&self, callee: FuncId) -> Option<Effect> {
        let Context { module, analysis, .. } = self.context;
        let is_plain =
            self.frame(0).catcher.is_none() && analysis.site(self.function, Callee::Direct(callee)).is_none();
        let signature = module.signature(callee);
        is_plain.then(|| Effect { pops: signature.params().len() as u32, pushes: signature.results().len() as u32 })
    }

    /// Records an instruction that the validator has just passed, unless it is unreachable.
    fn operator(&mut self, operator: &Operator, op: Op, mut effect: Effect, validator: &Validator) {
        if let Some(depth) = self.unreachable {
            self.unreachable = still_unreachable(operator, depth);
            effect.pops = 0;
        }
        if self.unreachable.is_some() {
            return;
        }
        let call = Call::of(operator);
        let throws = matches!(operator, Operator::Throw { .. } | Operator::ThrowRef | Operator::Rethrow { .. });
        if throws {
            self.may_throw(op, validator);
        }
        let kind = match call {
            Some(Call { tail: true, .. }) => Kind::Exit,
            Some(Call { callee, .. }) => self.call(callee),
            None => self.kind(operator),
        };
        if matches!(kind, Kind::Branch(_) | Kind::Table(_) | Kind::Return | Kind::Exit | Kind::Rethrow(_)) {
            self.unreachable = Some(0);
            effect.pushes = 0;
        } else if kind == Kind::End(Label::FUNCTION) {
            effect.pushes = 0;
        }
        self.push(Op { kind, ..op }, effect, validator);
        if call.is_some_and(|call| !call.tail) {
            self.may_throw(op, validator);
        }
    }

    fn may_throw(&mut self, op: Op, validator: &Validator) {
        if let Some(catcher) = self.frame(0).catcher {
            self.push(Op { kind: Kind::MayThrowTo(catcher), end: op.start, ..op }, Effect::default(), validator);
        }
    }

    fn frame(&self, depth: u32) -> &Frame {
        &self.frames[self.frames.len() - 1 - depth as usize]
    }

    fn kind(&mut self, operator: &Operator) -> Kind {
        match *operator {
            Operator::LocalGet { local_index } => Kind::Get(Local(local_index)),
            Operator::LocalSet { local_index } => Kind::Set(Local(local_index)),
            Operator::LocalTee { local_index } => Kind::Tee(Local(local_index)),
            Operator::Block { blockty } => self.open(Form::Block, blockty, &[]),
            Operator::Loop { blockty } => self.open(Form::Loop, blockty, &[]),
            Operator::If { blockty } => self.open(Form::If, blockty, &[]),
            Operator::Try { blockty } => self.open(Form::Try, blockty, &[]),
            Operator::TryTable { ref try_table } => self.open(Form::TryTable, try_table.ty, &try_table.catches),
            Operator::Else => {
                let label = self.frame(0).label;
                self.out.code.constructs[label.index()].has_else = true;
                Kind::Else(label)
            }
            Operator::Catch { tag_index } => self.catch(Some(tag_index)),
            Operator::CatchAll => self.catch(None),
            Operator::End => Kind::End(self.frames.pop().expect(VALIDATED).label),
            Operator::Delegate { relative_depth } => {
                let label = self.frames.pop().expect(VALIDATED).label;
                let clauses = self.add_labels([relative_depth]);
                let next_catcher = self.frame(relative_depth).catcher;
                let construct = &mut self.out.code.constructs[label.index()];
                (construct.clauses, construct.next_catcher) = (clauses, next_catcher);
                Kind::End(label)
            }
            Operator::Br { relative_depth } => Kind::Branch(self.frame(relative_depth).label),
            Operator::BrIf { relative_depth }
            | Operator::BrOnNull { relative_depth }
            | Operator::BrOnNonNull { relative_depth }
            | Operator::BrOnCast { relative_depth, .. }
            | Operator::BrOnCastFail { relative_depth, .. } => Kind::BranchIf(self.frame(relative_depth).label),
            Operator::BrTable { ref targets } => {
                let labels =
                    self.add_labels(targets.targets().map(|depth| depth.expect(VALIDATED)).chain([targets.default()]));
                self.out.code.tables.push(labels);
                Kind::Table(self.out.code.tables.len() as u32 - 1)
            }
            Operator::Rethrow { relative_depth } => {
                let handler = self.frame(relative_depth).handler.expect(VALIDATED);
                self.out.code.handlers[handler as usize].is_rethrown = true;
                Kind::Rethrow(handler)
            }
            Operator::Return => Kind::Return,
            Operator::Unreachable | Operator::Throw { .. } | Operator::ThrowRef => Kind::Exit,
            _ if is_pure(operator) => Kind::Pure,
            _ => Kind::Plain,
        }
    }

    fn add_labels(&mut self, depths: impl IntoIterator<Item = u32>) -> std::ops::Range<u32> {
        let labels = &mut self.out.code.labels;
        let start = labels.len() as u32;
        labels.extend(depths.into_iter().map(|depth| self.frames[self.frames.len() - 1 - depth as usize].label));
        start..labels.len() as u32
    }

    fn open(&mut self, form: Form, ty: wasmparser::BlockType, catches: &[Catch]) -> Kind {
        let label = self.out.code.add_construct(form, ty.try_into().expect(VALIDATED));
        let mut catcher = self.frame(0).catcher;
        if matches!(form, Form::Try | Form::TryTable) {
            let clauses = self.add_labels(catches.iter().map(|catch| match *catch {
                Catch::One { label, .. }
                | Catch::OneRef { label, .. }
                | Catch::All { label }
                | Catch::AllRef { label } => label,
            }));
            let construct = &mut self.out.code.constructs[label.index()];
            (construct.clauses, construct.next_catcher) = (clauses, catcher.replace(label));
        }
        self.frames.push(Frame { label, handler: None, catcher, has_site: false });
        Kind::Open(label)
    }

    fn catch(&mut self, tag: Option<u32>) -> Kind {
        let code = &mut self.out.code;
        let frame = self.frames.last_mut().expect(VALIDATED);
        let handler = code.handlers.len() as u32;
        code.handlers.push(Handler { owner: frame.label, tag, has_site: false, is_rethrown: false, scope: None });
        let catcher = code.construct(frame.label).next_catcher;
        *frame = Frame { label: frame.label, handler: Some(handler), catcher, has_site: false };
        Kind::Catch(handler)
    }

    fn call(&mut self, callee: Callee) -> Kind {
        let Context { module, analysis, .. } = self.context;
        let Some(site) = analysis.site(self.function, callee) else { return Kind::Plain };
        let code = &mut self.out.code;
        for frame in self.frames.iter_mut().rev().take_while(|frame| !frame.has_site) {
            frame.has_site = true;
            code.constructs[frame.label.index()].has_site = true;
            if let Some(handler) = frame.handler {
                code.handlers[handler as usize].has_site = true;
            }
        }
        code.sites.push(Site {
            arguments: module.types.signature(module.callee_type(callee)).params().len() as u32,
            repeats_arguments: site.repeats_arguments,
            may_leave_module: match callee {
                Callee::Direct(target) => module.functions[target].import().is_some(),
                _ => analysis.graph.group_of(callee).is_none_or(|group| analysis.graph.groups[group].open),
            },
            passes_table_entry: matches!(callee, Callee::Direct(callee) if self.context.entry_takers.contains(&callee)),
            operand_sources: Vec::new(),
        });
        Kind::Site(code.sites.len() as u32 - 1)
    }
}

/// Follows the nesting of unreachable code, which ends with the arm that it began in.
fn still_unreachable(operator: &Operator, depth: u32) -> Option<u32> {
    use Operator::*;
    match operator {
        Block { .. } | Loop { .. } | If { .. } | Try { .. } | TryTable { .. } => Some(depth + 1),
        End | Delegate { .. } => depth.checked_sub(1),
        Else | Catch { .. } | CatchAll if depth == 0 => None,
        _ => Some(depth),
    }
}
