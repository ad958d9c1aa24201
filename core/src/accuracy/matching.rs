//! Finds the float model's tensors in a quantized one that was made elsewhere.

use super::graph::{Graph, activations, is_real};
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::{Model, Name, OpId, ValueId};
use crate::{ops, samples};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

pub struct Matching {
    pub function: OpId,
    /// For each of its arguments, the position of the float function's.
    pub inputs: Vec<usize>,
    /// The float model's value for each that was found.
    pub sources: FxHashMap<ValueId, ValueId>,
    /// How many results of ops were found by name, and in all.
    pub by_name: usize,
    pub count: usize,
}

/// The value before any `quantize` and `dequantize` ops.
fn unconverted(model: &Model, mut value: ValueId) -> ValueId {
    while let Some(op) =
        model.producer(value).filter(|op| ops::is_conversion(op) && op.operands[0] < value)
    {
        value = op.operands[0];
    }
    value
}

/// The ops of a function and of all that it calls, as in a loop's body.
fn ops_under(model: &Model, entry: OpId) -> Vec<OpId> {
    let modules = model.documents.iter().take(1).map(|document| document.module);
    let members = modules.flat_map(|module| model.children(module));
    let mut uncalled: FxHashMap<&str, OpId> = members
        .filter(|&op| op != entry)
        .filter_map(|op| Some((model[op].text("sym_name")?, op)))
        .collect();
    let (mut all, mut next) = (model.descendants(entry, |_| true), 0);
    while let Some(&op) = all.get(next) {
        for callee in ops::references(&model[op]).filter_map(|(_, name)| uncalled.remove(name)) {
            all.push(callee);
            all.extend(model.descendants(callee, |_| true));
        }
        next += 1;
    }
    all
}

/// The real tensors that these ops compute, but for conversions.
fn computed(model: &Model, all: &[OpId]) -> Vec<ValueId> {
    let working = all
        .iter()
        .map(|&op| &model[op])
        .filter(|op| !ops::is_constant(op) && !ops::is_conversion(op));
    let results = working.flat_map(|op| op.results.iter().copied());
    results
        .filter(|&value| is_real(model, value) && ops::stored_weight(model, value).is_none())
        .collect()
}

/// The op, the position among its results, and the shape.
fn form(model: &Model, value: ValueId) -> Option<(Name, usize, Vec<i64>)> {
    let op = model.producer(value)?;
    let shape = model[value].ty.shape().unwrap_or_default().iter().map(|size| size.abs()).collect();
    Some((op.name.clone(), op.results.iter().position(|&result| result == value)?, shape))
}

impl Matching {
    /// By name first. Then by structure: the same op on the same tensor, or else the next such op.
    pub fn new(float: &Model, entry: OpId, signature: &str, other: &Model) -> Result<Self> {
        let known = samples::signatures(other);
        let Some(&(_, function)) = known.iter().find(|(key, _)| key == signature).or(known.first())
        else {
            fail!("the quantized model has no function to run")
        };
        let (own, theirs) = (samples::inputs(float, entry), samples::inputs(other, function));
        if own.len() != theirs.len() {
            fail!(
                "the float model has {} inputs, and the quantized one {}",
                own.len(),
                theirs.len()
            );
        }
        let named = theirs.iter().map(|(name, _)| own.iter().position(|(known, _)| known == name));
        let inputs: Vec<usize> =
            named.collect::<Option<_>>().unwrap_or_else(|| (0..own.len()).collect());
        let mut sources = FxHashMap::default();
        for ((&position, &argument), (name, ty)) in
            inputs.iter().zip(other.arguments(function)).zip(&theirs)
        {
            let fits = |(a, b): (&[i64], &[i64])| {
                a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b || *a.min(b) < 0)
            };
            if !own[position].1.shape().zip(ty.shape()).is_none_or(fits) {
                fail!(
                    "the input `{name}` is {} in the quantized model, but {} in the float one",
                    ty.label(),
                    own[position].1.label()
                );
            }
            sources.insert(argument, float.arguments(entry)[position]);
        }

        let (own_ops, their_ops) = (ops_under(float, entry), ops_under(other, function));
        let owners = |model: &Model, all: &[OpId]| {
            Vec::from_iter(all.iter().copied().filter(|&op| !model[op].regions.is_empty()))
        };
        for (own, theirs) in owners(float, &own_ops).into_iter().zip(owners(other, &their_ops)) {
            sources.extend(
                other.arguments(theirs).iter().copied().zip(float.arguments(own).iter().copied()),
            );
        }

        let candidates = computed(float, &own_ops);
        let mut names = FxHashMap::<&str, Option<ValueId>>::default();
        for &value in &candidates {
            if let Some(name) = float[value].name.as_deref().filter(|name| !name.is_empty()) {
                names.entry(name).and_modify(|twice| *twice = None).or_insert(Some(value));
            }
        }
        let mut taken = FxHashSet::default();
        // Last first, since an output's name is often on the op that converts it.
        for value in their_ops.iter().rev().flat_map(|&op| other[op].results.iter().copied()) {
            let found = other[value].name.as_deref().and_then(|name| *names.get(name)?);
            let value = unconverted(other, value);
            let shape = |model, value| form(model, value).map(|form| form.2);
            if let Some(found) = found.filter(|&found| shape(float, found) == shape(other, value))
                && !sources.contains_key(&value)
                && taken.insert(found)
            {
                sources.insert(value, found);
            }
        }
        let by_name = taken.len();

        let (graph, mut queues) = (Graph::new(float), FxHashMap::<_, VecDeque<ValueId>>::default());
        candidates
            .iter()
            .for_each(|&value| queues.entry(form(float, value)).or_default().push_back(value));
        for value in computed(other, &their_ops) {
            let (Some(op), false) = (other.producer(value), sources.contains_key(&value)) else {
                continue;
            };
            let wanted = form(other, value);
            let input = activations(other, op)
                .next()
                .and_then(|input| sources.get(&unconverted(other, input)));
            let siblings = input
                .into_iter()
                .flat_map(|&input| graph.readers(input))
                .flat_map(|&op| &float[op].results);
            let sibling = siblings
                .copied()
                .find(|&result| !taken.contains(&result) && form(float, result) == wanted);
            let queue = queues.entry(wanted).or_default();
            let found = sibling.or_else(|| {
                std::iter::from_fn(|| queue.pop_front()).find(|next| !taken.contains(next))
            });
            taken.extend(found);
            sources.extend(found.map(|found| (value, found)));
        }
        Ok(Self { function, inputs, sources, by_name, count: taken.len() })
    }
}
