//! What a program has in common with one for a model that differs in a few ops.

use super::call::Prepared;
use super::program::{Action, Port, Program, Step};
use crate::ir::{Model, Op, OpId, ValueId};
use crate::{ops, tflite};
use rustc_hash::FxHashMap;

pub struct Likeness<'l> {
    model: &'l Model,
    other_model: &'l Model,
    other: &'l Program,
    /// The other program's steps that have packed weights.
    packed: FxHashMap<OpId, (&'l Step, &'l Prepared)>,
}

impl<'l> Likeness<'l> {
    pub fn new(model: &'l Model, other_model: &'l Model, other: &'l Program) -> Self {
        let steps = other.routines.iter().flat_map(|routine| &routine.steps);
        let packed = steps.filter_map(|step| match &step.action {
            Ok(Action::Kernel(_, Some(prepared))) => Some((step.node.id, (step, prepared))),
            _ => None,
        });
        Self { model, other_model, other, packed: packed.collect() }
    }

    /// The other program's packed weights for this step, if they would be the same.
    pub fn prepared(&self, step: &Step) -> Option<Prepared> {
        let &(twin, prepared) = self.packed.get(&step.node.id)?;
        self.compute_alike(step, twin).then(|| prepared.clone())
    }

    /// How many steps at the start of both programs leave the same tensors in the same slots.
    pub fn common_steps(&self, program: &Program) -> usize {
        let [own, other] = [program, self.other].map(|program| &program.routines[0]);
        let read = |port: &Option<Port>| port.map(|port| port.slot);
        let is_common = |(a, b): &(&Step, &Step)| {
            [a, b].iter().all(|step| matches!(step.action, Ok(Action::Kernel(..))))
                && a.operands.iter().map(read).eq(b.operands.iter().map(read))
                && a.results.iter().map(|it| it.0.slot).eq(b.results.iter().map(|it| it.0.slot))
                && a.frees.iter().map(|it| it.slot).eq(b.frees.iter().map(|it| it.slot))
                && self.compute_alike(a, b)
        };
        match own.arguments.iter().map(|it| &it.1).eq(other.arguments.iter().map(|it| &it.1)) {
            true => own.steps.iter().zip(&other.steps).take_while(is_common).count(),
            false => 0,
        }
    }

    /// Given the same computed operands, they give the same results.
    fn compute_alike(&self, own: &Step, other: &Step) -> bool {
        let (a, b) = (&self.model[own.node.id], &self.other_model[other.node.id]);
        own.node.operand_types == other.node.operand_types
            && own.node.result_types == other.node.result_types
            && self.ops_alike(a, b)
    }

    fn ops_alike(&self, a: &Op, b: &Op) -> bool {
        (&a.name, &a.properties, &a.attributes) == (&b.name, &b.properties, &b.attributes)
            && a.operands.len() == b.operands.len()
            && a.operands.iter().zip(&b.operands).all(|(&a, &b)| self.operands_alike(a, b))
    }

    /// Both are computed, or they are the same constant, decoded in the same way.
    fn operands_alike(&self, a: ValueId, b: ValueId) -> bool {
        let stored = |model: &'l Model, value| {
            let value = ops::stored_weight(model, value).map(|_| ops::origin(model, value))?;
            Some((&model[value], model.producer(value)?))
        };
        match (stored(self.model, a), stored(self.other_model, b)) {
            (None, None) => true,
            // The scales of blocks are in another tensor.
            (Some((a, a_op)), Some((b, b_op))) if tflite::blockwise(a).is_none() => {
                (&a.ty, &a.extra) == (&b.ty, &b.extra) && self.ops_alike(a_op, b_op)
            }
            _ => false,
        }
    }
}
