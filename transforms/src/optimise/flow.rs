//! The order in which one function's calls can follow each other, exceptions aside.

use wasmparser::Operator;

use crate::ir::{Body, Call, Callee, VALIDATED, branch_targets};

/// An index in [`Flow::points`].
pub type PointId = usize;

/// A call, or a place where paths meet or begin.
#[derive(Default)]
struct Point {
    call: Option<Callee>,
    predecessors: Vec<PointId>,
}

struct Construct {
    /// Where a branch to it goes.
    label: PointId,
    is_loop: bool,
    /// For an `if`, the point of its test, until the `else` begins.
    test: Option<PointId>,
}

#[derive(Default)]
pub struct Flow {
    points: Vec<Point>,
}

fn never_continues(operator: &Operator) -> bool {
    use Operator as O;
    matches!(operator, O::Br { .. } | O::BrTable { .. } | O::Return | O::Unreachable)
        || matches!(operator, O::Throw { .. } | O::ThrowRef | O::Rethrow { .. })
        || Call::of(operator).is_some_and(|call| call.tail)
}

impl Flow {
    pub fn of(body: &Body) -> Self {
        let mut flow = Self::default();
        let mut here = flow.add(None, None);
        let mut open = vec![Construct { label: flow.add(None, None), is_loop: false, test: None }];
        for (operator, _) in body.instructions() {
            if let Some(call) = Call::of(&operator) {
                here = flow.add(Some(call.callee), Some(here));
            }
            for depth in branch_targets(&operator) {
                flow.link(here, open[open.len() - 1 - depth as usize].label);
            }
            here =
                if never_continues(&operator) { flow.add(None, None) } else { flow.nest(&operator, here, &mut open) };
        }
        flow
    }

    /// Follows the start, the middle or the end of a construct, and returns the point after it.
    fn nest(&mut self, operator: &Operator, here: PointId, open: &mut Vec<Construct>) -> PointId {
        match operator {
            Operator::Block { .. } | Operator::If { .. } | Operator::Try { .. } | Operator::TryTable { .. } => {
                let test = matches!(operator, Operator::If { .. }).then_some(here);
                open.push(Construct { label: self.add(None, None), is_loop: false, test });
                here
            }
            Operator::Loop { .. } => {
                let label = self.add(None, Some(here));
                open.push(Construct { label, is_loop: true, test: None });
                label
            }
            Operator::Else | Operator::Catch { .. } | Operator::CatchAll => {
                let construct = open.last_mut().expect(VALIDATED);
                self.link(here, construct.label);
                self.add(None, construct.test.take())
            }
            Operator::End | Operator::Delegate { .. } => match open.pop().expect(VALIDATED) {
                Construct { is_loop: true, .. } => here,
                Construct { label, test, .. } => {
                    test.into_iter().chain([here]).for_each(|from| self.link(from, label));
                    label
                }
            },
            _ => here,
        }
    }

    fn add(&mut self, call: Option<Callee>, after: Option<PointId>) -> PointId {
        self.points.push(Point { call, predecessors: after.into_iter().collect() });
        self.points.len() - 1
    }

    fn link(&mut self, from: PointId, to: PointId) {
        self.points[to].predecessors.push(from);
    }

    pub fn calls(&self) -> impl Iterator<Item = (PointId, Callee)> {
        self.points.iter().enumerate().filter_map(|(id, point)| Some((id, point.call?)))
    }

    /// For each point, a goal that a path leads on to from there without passing a barrier.
    pub fn leads_to(
        &self,
        is_goal: impl Fn(PointId, Callee) -> bool,
        is_barrier: impl Fn(Callee) -> bool,
    ) -> Vec<Option<(PointId, Callee)>> {
        let mut goals = vec![None; self.points.len()];
        let starts = self.calls().filter(|&(id, callee)| is_goal(id, callee));
        let mut pending: Vec<_> = starts.map(|goal| (goal.0, goal)).collect();
        while let Some((id, goal)) = pending.pop() {
            for &before in &self.points[id].predecessors {
                if goals[before].is_none() {
                    goals[before] = Some(goal);
                    if !self.points[before].call.is_some_and(&is_barrier) {
                        pending.push((before, goal));
                    }
                }
            }
        }
        goals
    }
}
