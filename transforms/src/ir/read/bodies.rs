//! Validates one body, and summarises it on the way.

use rustc_hash::FxHashMap;
use wasmparser::{
    FuncToValidate, FuncValidator, FuncValidatorAllocations, FunctionBody, Operator, Result, ValType,
    ValidatorResources,
};

use crate::ir::{Uses, VALIDATED, limits, operator_at};

pub fn validate(
    function: FuncToValidate<ValidatorResources>,
    body: &FunctionBody,
    allocations: &mut FuncValidatorAllocations,
) -> Result<Uses> {
    let mut validator = function.into_validator(std::mem::take(allocations));
    let mut uses = Uses::default();
    let runs = body.get_locals_reader()?.into_iter().collect::<Result<Vec<_>>>()?;
    let declared: u64 = runs.iter().map(|run| u64::from(run.0)).sum();
    if u64::from(validator.len_locals()) + declared > limits::LOCALS as u64 {
        validate_with_stand_ins(&mut validator, body, &runs, &mut uses)?;
    } else {
        let (mut reader, bytes) = (body.get_binary_reader(), body.as_bytes());
        validator.read_locals(&mut reader)?;
        while !reader.eof() {
            let instruction = &bytes[reader.current_position()..];
            reader.visit_operator(&mut validator.visitor(reader.original_position()))??;
            if Uses::concerns(instruction) {
                uses.record(&operator_at(instruction));
            }
        }
        reader.finish_expression(&validator.visitor(reader.original_position()))?;
    }
    runs.iter().for_each(|run| uses.record_type(run.1.try_into().expect(VALIDATED)));
    *allocations = validator.into_allocations();
    Ok(uses.finish())
}

/// The validator refuses as many locals as engines do, but a later pass may yet merge them.
///
/// So it sees one local for all of a type. Only those without a default value stay apart, since it tracks their first writes.
fn validate_with_stand_ins(
    validator: &mut FuncValidator<ValidatorResources>,
    body: &FunctionBody,
    runs: &[(u32, ValType)],
    uses: &mut Uses,
) -> Result<()> {
    let (start, params) = (body.range().start, validator.len_locals());
    let (mut stand_ins, mut ends) = (FxHashMap::default(), Vec::new());
    let mut stand_in = |validator: &mut FuncValidator<_>, ty, own: Option<u32>| -> Result<u32> {
        let next = validator.len_locals();
        let index = *stand_ins.entry((ty, own)).or_insert(next);
        validator.define_locals(start, u32::from(index == next), ty).map(|()| index)
    };
    for &(count, ty) in runs {
        stand_in(validator, ty, None)?;
        ends.push(ends.last().unwrap_or(&u64::from(params)) + u64::from(count));
    }
    let mut operators = body.get_operators_reader()?;
    while !operators.eof() {
        let (mut operator, offset) = operators.read_with_offset()?;
        if let Operator::LocalGet { local_index }
        | Operator::LocalSet { local_index }
        | Operator::LocalTee { local_index } = &mut operator
            && *local_index >= params
        {
            *local_index = match runs.get(ends.partition_point(|&end| end <= u64::from(*local_index))) {
                Some(&(_, ty)) => stand_in(validator, ty, (!ty.is_defaultable()).then_some(*local_index))?,
                None => u32::MAX,
            };
        }
        validator.op(offset, &operator)?;
        uses.record(&operator);
    }
    operators.finish()
}
