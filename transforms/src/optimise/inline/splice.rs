//! Replaces calls in one body with copies of their targets.

use wasmparser::Operator;

use super::template::Template;
use crate::ir::opcode::{BLOCK, CALL, DELEGATE, END, IF, LOOP, TRY, TRY_TABLE};
use crate::ir::{Body, BodyBuilder, FuncId, Uses, index_at, operator_at};

/// Well below the engines' 50,000, since instrumentation adds locals too.
const MAX_LOCALS: usize = 10_000;

/// `template_at` gets the target and the offset of each call. Returns `None` if nothing was inlined.
pub fn splice<'a: 't, 't>(
    body: &Body<'a>,
    params: usize,
    max_bytes: usize,
    template_at: impl Fn(FuncId, u32) -> Option<&'t Template<'a>>,
) -> Option<Body<'a>> {
    let mut builder = BodyBuilder::with_capacity(body.bytes().len() * 9 / 8 + 32);
    let mut locals = body.locals();
    let code = body.code_range();
    let mut copied = code.start;
    // For each open construct, whether it is a loop or inside one.
    let mut repeats = Vec::new();
    let mut uses = Uses::default();
    for range in body.instruction_ranges() {
        let bytes = &body.bytes()[range.start as usize..];
        let in_loop = || repeats.last() == Some(&true);
        match bytes[0] {
            LOOP => repeats.push(true),
            BLOCK | IF | TRY | TRY_TABLE => repeats.push(in_loop()),
            END | DELEGATE => _ = repeats.pop(),
            CALL => {
                let function_index = index_at(&bytes[1..]);
                let bytes_so_far = (builder.offset() + code.end - copied) as usize;
                let base = params + locals.len();
                let fits = |template: &&Template| {
                    bytes_so_far + template.inlined_bytes(true) <= max_bytes
                        && base + template.locals.len() <= MAX_LOCALS
                };
                let Some(template) = template_at(FuncId(function_index), range.start).filter(fits) else {
                    uses.record(&Operator::Call { function_index });
                    continue;
                };
                builder.copy(body, copied..range.start);
                builder.inline(body, range.start, |builder| template.emit(builder, base as u32, in_loop()));
                template.record_uses(&mut uses);
                locals.extend(&template.locals);
                copied = range.end;
            }
            opcode if Uses::concerns(opcode) => uses.record(&operator_at(bytes)),
            _ => {}
        }
    }
    if copied == code.start {
        return None;
    }
    builder.copy(body, copied..code.end);
    Some(builder.finish(&locals).with_uses(uses.finish()))
}
