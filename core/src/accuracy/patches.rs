//! A model that was made elsewhere cannot be quantized again. Instead, the float ops stand in for
//! its own as it runs.

use super::graph::{Graph, activations, reach};
use super::runner::Runner;
use super::trials::Trial;
use super::variant::Variant;
use crate::diagnostic::Result;
use crate::exec::{Options, Program, Tensor};
use crate::ir::{OpId, ValueId};
use crate::ops;
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Default)]
pub struct Patches {
    /// By its result: a float op, and whether that result stays unrounded.
    ops: FxHashMap<ValueId, (Program, bool)>,
    needed: FxHashSet<ValueId>,
}

impl Patches {
    pub fn new(runner: &Runner, trial: &Trial) -> Result<Self> {
        let (model, mut kept) = (runner.prepared, FxHashSet::default());
        for fix in &trial.fixes {
            // The operands of an op with one scale were rounded to that scale by their producers.
            let sources = |id: OpId| match ops::shares_scale(&model[id]) {
                true => activations(model, &model[id])
                    .filter_map(|value| model[value].producer)
                    .collect(),
                false => Vec::new(),
            };
            let op = runner.setup.producer(fix.tensor())?;
            let is_joint = activations(model, &model[op]).count() > 1;
            kept.extend(if is_joint { reach(op, sources) } else { vec![op] });
        }
        let (graph, mut patches) = (Graph::new(model), Self::default());
        for &id in kept.iter().filter(|&&id| model[id].results.len() == 1) {
            let (result, program) =
                (model[id].results[0], Program::of_op(model, id, Options::default())?);
            let stays_float =
                |reader: &OpId| kept.contains(reader) || ops::is_terminator(&model[*reader]);
            patches.needed.extend(program.inputs());
            patches.ops.insert(result, (program, graph.readers(result).iter().all(stays_float)));
        }
        Ok(patches)
    }

    pub fn observer(&self, variant: &Variant) -> impl FnMut(ValueId, &mut Tensor) {
        let mut known = FxHashMap::<ValueId, Tensor>::default();
        move |value: ValueId, tensor: &mut Tensor| {
            let Some(source) = variant.source(value).filter(|_| !self.ops.is_empty()) else {
                return;
            };
            let patched = self.ops.get(&source).and_then(|(program, stays_float)| {
                let inputs: Option<Vec<Tensor>> =
                    program.inputs().iter().map(|input| known.get(input).cloned()).collect();
                let exact = program.session().run(&inputs?, &mut ()).ok()?.pop()?;
                *tensor = if *stays_float {
                    exact.clone()
                } else {
                    exact.clone().conform(&variant.model[value].ty).ok()?
                };
                Some(exact)
            });
            if self.needed.contains(&source) {
                known.insert(source, patched.unwrap_or_else(|| tensor.clone()));
            }
        }
    }
}
