//! A large model repeats a few forms of op, and a device says the same to each op of one form.

use super::graph::Graph;
use super::support::Support;
use crate::ir::{Granularity, Name, Op, Quantized};
use crate::ops;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Repeats {
    /// By form: the op's name, and the reason if it is refused.
    known: FxHashMap<Vec<usize>, (Name, Option<Name>)>,
    form: Vec<usize>,
}

impl Repeats {
    pub fn refusal(&mut self, support: &Support, graph: &Graph, op: &Op) -> Option<Name> {
        const MOST_FORMS: usize = 4096;
        let has_form = self.describe(graph, op);
        if let Some((name, refusal)) = self.known.get(&self.form).filter(|_| has_form)
            && *name == op.name
        {
            return refusal.clone();
        }
        graph.is_particular.set(false);
        let refusal = support.check(graph, op).err().map(Name::from);
        if has_form && !graph.is_particular.get() && self.known.len() < MOST_FORMS {
            self.known.insert(self.form.clone(), (op.name.clone(), refusal.clone()));
        }
        refusal
    }

    /// False for an op whose answer is its own, such as one with a sparse tensor.
    fn describe(&mut self, graph: &Graph, op: &Op) -> bool {
        self.form.clear();
        self.form.extend([op.properties.address(), op.attributes.address(), op.operands.len()]);
        for &value in op.operands.iter().chain(&op.results) {
            let (ty, producer) = (&graph.model[value].ty, graph.model.producer(value));
            if producer.is_some_and(|op| op.operands.is_empty() && op.attr("s_param").is_some()) {
                return false;
            }
            match (ty.quantized(), ty.shape()) {
                (None, _) => self.form.push(ty.address()),
                // Its scales are no part of the form, but a version that is worked out depends on them.
                (Some(Quantized { storage, scales: Some(scales), .. }), Some(shape))
                    if op.attr(ops::VERSION).is_some()
                        && !matches!(scales.granularity, Granularity::Blocks { .. }) =>
                {
                    let is_per_axis = scales.scales.len() > 1;
                    self.form.extend([
                        shape.len(),
                        storage.bits() as usize,
                        storage.is_unsigned().into(),
                        is_per_axis.into(),
                    ]);
                    self.form.extend(shape.iter().map(|&size| size as usize));
                }
                _ => return false,
            }
        }
        for &value in &op.operands {
            let facts = [
                graph.model[value].producer.is_none(),
                graph.is_known_early(value),
                graph.is_constant(value),
            ];
            self.form.push(facts.into_iter().fold(0, |bits, fact| 2 * bits + usize::from(fact)));
        }
        // An op that reads only such values may be computed before the first run, or decode a weight.
        !op.operands.iter().all(|&value| graph.is_known_early(value))
            && !matches!(op.name.as_str(), "tfl.shape" | "tfl.rank")
    }
}
