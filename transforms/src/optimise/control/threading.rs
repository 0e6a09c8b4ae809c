//! Sends each branch straight to where it would end up.

use crate::ir::{Code, Form, Label, Op};

/// Returns, for each construct, the label to which reaching its end amounts to a branch. A loop may have none.
pub fn thread(code: &mut Code) -> Vec<Option<Label>> {
    let mut falls_to = vec![None; code.constructs.len()];
    // What running on from the instruction after this one amounts to a branch to.
    let mut next = None;
    for index in (0..code.instrs.len()).rev() {
        let is_loop = |code: &Code, label| code.construct(label).form == Form::Loop;
        let resolve = |code: &Code, label: Label| {
            if is_loop(code, label) { label } else { falls_to[label.index()].unwrap_or(label) }
        };
        // A conditional branch leaves its values with the types of its label, so one that has any keeps that.
        let op = match code.instrs[index].op {
            Op::Br(label) => {
                Some(resolve(code, label)).filter(|&target| target != Label::FUNCTION).map_or(Op::Return, Op::Br)
            }
            Op::BrIf(label) if code.label_arity(label) == 0 => Op::BrIf(resolve(code, label)),
            Op::BrTable(table) if code.label_arity(code.table(table)[0]) == 0 => {
                let mut targets: Vec<_> = code.table(table).iter().map(|&label| resolve(code, label)).collect();
                while matches!(targets[..], [.., last, default] if last == default) {
                    targets.pop();
                }
                if targets == code.table(table) { Op::BrTable(table) } else { Op::BrTable(code.add_table(targets)) }
            }
            op => op,
        };
        code.instrs[index].op = op;
        next = match op {
            Op::Br(label) => Some(label),
            Op::Return => Some(Label::FUNCTION),
            Op::Else(label) | Op::Catch(label, _) => falls_to[label.index()],
            Op::End(label) => {
                let further = next.filter(|&next| code.label_arity(next) == usize::from(code.construct(label).results));
                falls_to[label.index()] = further.or((!is_loop(code, label)).then_some(label));
                falls_to[label.index()]
            }
            _ => None,
        };
    }
    falls_to
}
