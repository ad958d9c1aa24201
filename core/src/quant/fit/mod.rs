//! Picks bits for each weight, so that the file fits a size with the least error.
//!
//! The error is the sum over the weights of noise divided by signal: what each layer adds to its
//! output, in proportion to that output.

mod knapsack;

use super::{Choice, Encoding, Keep, Mode, Recipe, Resolution, Rule, Scopes, Task, runs_as};
use crate::diagnostic::Result;
use crate::fail;
use crate::format::scaled;
use crate::ir::{Model, OpId};
use knapsack::Cost;
use petgraph::unionfind::UnionFind;
use rayon::prelude::*;
use rustc_hash::FxHashMap;

const LEVELS: [u32; 5] = [32, 16, 8, 4, 2];

/// `size_of` gives the exact size of a recipe's file. With `is_dynamic`, ops that have a hybrid
/// kernel get it.
pub fn fit(
    model: &Model,
    scopes: &Scopes,
    (budget, is_dynamic): (u64, bool),
    size_of: &dyn Fn(&Recipe) -> Result<u64>,
    progress: &mut dyn FnMut(f32),
) -> Result<Recipe> {
    const MOST_TRIES: usize = 12;
    let weights = Resolution::default().tasks(model, &scopes.ops);
    let (ops, item_count) = linked_ops(&weights);
    let mut items = vec![vec![Cost::default(); LEVELS.len()]; item_count];
    let item_of: FxHashMap<OpId, usize> = ops.iter().copied().collect();
    let mode = |op: OpId, bits: u32| mode(model, op, bits, is_dynamic);
    for (level, bits) in LEVELS.into_iter().enumerate() {
        let choice = |op| {
            let mode = runs_as(model, &model[op], mode(op, bits)).unwrap_or_default();
            Choice { mode, ..Choice::default() }
        };
        let choices = ops.iter().map(|&(op, _)| (op, choice(op))).collect();
        let tasks = Resolution { choices, ..Resolution::default() }.tasks(model, &scopes.ops);
        let step = tasks.len().div_ceil(20).max(1);
        for (done, batch) in (0..).step_by(step).zip(tasks.chunks(step)) {
            let costs: Vec<Cost> =
                batch.par_iter().map(|task| cost(model, task)).collect::<Result<_>>()?;
            for (task, cost) in batch.iter().zip(costs) {
                let sum = &mut items[item_of[&task.uses[0].op]][level];
                *sum = Cost { bytes: sum.bytes + cost.bytes, error: sum.error + cost.error };
            }
            progress((level as f32 + done as f32 / tasks.len() as f32) / LEVELS.len() as f32);
        }
    }
    let attempt = |allowance: u64| -> Result<(Recipe, u64, u64)> {
        let picks = knapsack::pick(&items, allowance);
        let modes: Vec<_> =
            ops.iter().map(|&(op, item)| (op, mode(op, LEVELS[picks[item]]))).collect();
        let recipe = recipe(&modes, scopes);
        let size = size_of(&recipe)?;
        let spent = items.iter().zip(picks).map(|(costs, pick)| costs[pick].bytes).sum();
        Ok((recipe, size, spent))
    };
    let (smallest, least, spent) = attempt(0)?;
    if least > budget {
        fail!(
            "the model cannot fit in {}: with the fewest bits it takes {}",
            scaled(budget, "B"),
            scaled(least, "B")
        );
    }
    let mut allowance = spent.saturating_add(budget - least);
    for tries in 0..MOST_TRIES {
        let (recipe, size, spent) = attempt(allowance)?;
        if size <= budget {
            return Ok(recipe);
        }
        allowance = spent.saturating_sub((size - budget) << (tries / 2));
    }
    Ok(smallest)
}

/// Each op with a weight, and its group. Ops that share a weight get the same bits.
fn linked_ops(weights: &[Task]) -> (Vec<(OpId, usize)>, usize) {
    let (mut sets, mut first_weight) = (UnionFind::new(weights.len()), FxHashMap::default());
    let mut ops = Vec::new();
    for (index, at) in weights
        .iter()
        .enumerate()
        .flat_map(|(index, task)| task.uses.iter().map(move |at| (index, at)))
    {
        let first = *first_weight.entry(at.op).or_insert_with(|| {
            ops.push((at.op, index));
            index
        });
        sets.union(first, index);
    }
    let mut groups = FxHashMap::default();
    for (_, group) in &mut ops {
        let next = groups.len();
        *group = *groups.entry(sets.find_mut(*group)).or_insert(next);
    }
    (ops, groups.len())
}

fn mode(model: &Model, op: OpId, bits: u32, is_dynamic: bool) -> Mode {
    let dynamic = Mode::Dynamic(Encoding::dynamic(bits));
    match bits {
        32 => Mode::Float,
        16 => Mode::Half,
        _ if is_dynamic && runs_as(model, &model[op], dynamic).is_some() => dynamic,
        _ => Mode::WeightOnly(Encoding::weight_only(bits)),
    }
}

fn cost(model: &Model, task: &Task) -> Result<Cost> {
    /// About what the tables of a `dequantize` op and its result take.
    const DEQUANTIZE_BYTES: u64 = 110;
    let Some(encoded) = task.encode(Keep::Scales)? else {
        return Ok(Cost { bytes: task.bytes, error: 0.0 });
    };
    let name = model[task.key.weight].name.as_ref().map_or(0, |name| name.len() as u64);
    let extra = if matches!(task.mode(), Mode::Dynamic(_)) { 0 } else { DEQUANTIZE_BYTES + name };
    Ok(match task.check(&encoded.fidelity) {
        Ok(()) => Cost { bytes: task.bytes_after() + extra, error: encoded.fidelity.noise_share() },
        Err(_) => Cost { bytes: task.bytes, error: f64::MIN_POSITIVE },
    })
}

/// The most common mode for all, and a rule for each op that has another.
fn recipe(modes: &[(OpId, Mode)], scopes: &Scopes) -> Recipe {
    let mut counts = FxHashMap::<Mode, usize>::default();
    modes.iter().for_each(|&(_, mode)| *counts.entry(mode).or_default() += 1);
    let base =
        modes.iter().map(|&(_, mode)| mode).max_by_key(|mode| counts[mode]).unwrap_or_default();
    let others = modes.iter().filter(|(_, mode)| *mode != base);
    let others = others.filter_map(|&(op, mode)| Some(Rule::new(&scopes.regex(op)?, "*", mode)));
    Recipe { rules: [Rule::new(".*", "*", base)].into_iter().chain(others).collect() }
}
