//! TAC's annotation, its pick and the best plan, all priced alike: each op by TAC's table, and
//! each tensor once for each device and inference type that it is brought to.

use super::table::{Annotated, Table, UNIT};
use super::{INTERFACE, Label, Options, Pass, alternatives, hardware, is_quantized, pick};
use crate::diagnostic::Result;
use crate::edit::Editor;
use crate::ir::{Model, OpId};
use crate::ops::InferenceType;
use crate::place::assign::{Assigned, Assignment, EFFORT, Pins};
use rustc_hash::FxHashMap;

pub struct Comparison {
    /// Where TAC's pick puts each op.
    pub picked: FxHashMap<OpId, Label>,
    pub picked_cost: f64,
    pub best: Assignment,
}

/// By op of the source model: the label of the call that TAC's pick puts it behind.
fn picked_labels(model: &Model, options: &Options) -> FxHashMap<OpId, Label> {
    let raised = super::run(model, options, &Pass::Fold.and_earlier());
    let picked = super::run(&raised, options, &[Pass::Alternatives, Pass::Cost, Pass::Pick]);
    let mut labels = FxHashMap::default();
    for module in model.documents.iter().flat_map(|document| super::modules(model, document.module))
    {
        let by_name = pick::by_name(&raised, module);
        for call in pick::calls(&raised, module)
            .into_iter()
            .filter(|&call| raised[call].attr(INTERFACE).is_some())
        {
            let callee = raised[call].text("callee").and_then(|name| by_name.get(name));
            let members =
                callee.into_iter().flat_map(|&callee| raised.children(callee)).chain([call]);
            let Some(label) = Label::of(&picked, call) else { continue };
            labels.extend(
                members.filter(|op| op.index() < model.ops.len()).map(|op| (op, label.clone())),
            );
        }
    }
    labels
}

pub fn compare(model: &Model, options: &Options, pins: &Pins) -> Result<Comparison> {
    let (annotated, picked) = (Annotated::new(model, options), picked_labels(model, options));
    let (mut scratch, mut best, mut sums) =
        (Editor::new(model.clone()), Assignment::default(), [0u64; 3]);
    for &block in &annotated.blocks {
        let mut table = Table::new(&annotated, block, options);
        let mut as_picked = Vec::new();
        for node in 0..table.ops.len() {
            let (id, own) = (table.ops[node], table.labels[node][0].clone());
            let picked = picked.get(&id).unwrap_or(&own);
            if let Some(all) = annotated.alternatives.get(&id) {
                all.iter().for_each(|one| _ = table.offer(node, one.cost, one.label.clone()));
                as_picked.push(table.offer(node, annotated.cost(id, picked), picked.clone()));
                continue;
            }
            scratch.model_mut()[id].attributes.remove(super::INFERENCE_TYPE);
            let in_float = is_quantized(own.inference_type)
                .then(|| alternatives::in_float(&mut scratch, &[id]));
            let mut labels = alternatives::labels(&options.devices, own.inference_type);
            labels.retain(|label| label != picked);
            for label in labels.into_iter().chain([picked.clone()]) {
                let ops = in_float
                    .clone()
                    .filter(|_| label.inference_type == InferenceType::Float)
                    .unwrap_or(vec![id]);
                let rewritten = hardware::rewritten(&mut scratch, &ops, &label.device);
                for ops in [&ops, &rewritten]
                    .into_iter()
                    .filter(|ops| alternatives::takes_all(&scratch, ops, &label.device))
                {
                    table.offer(
                        node,
                        hardware::total_cost(&scratch, ops, &label.device),
                        label.clone(),
                    );
                }
                if label == *picked {
                    as_picked.push(table.offer(
                        node,
                        hardware::total_cost(&scratch, &rewritten, &label.device),
                        label,
                    ));
                }
            }
        }
        table.problem.clamp();
        sums[0] = sums[0].saturating_add(table.problem.cost(&as_picked).unwrap_or(0));
        let mut seeds = vec![vec![0; as_picked.len()], as_picked];
        for (node, pin) in
            table.ops.iter().enumerate().filter_map(|(node, op)| Some((node, pins.get(op)?)))
        {
            let (choices, labels) = (&mut table.problem.choices[node], &mut table.labels[node]);
            let (before, why_not) =
                (choices.clone(), annotated.placements[table.ops[node].index()].reason());
            pin.apply(choices, &table.devices.0, why_not)?;
            let place = |pick: usize| choices.iter().position(|choice| *choice == before[pick]);
            *labels = (0..before.len())
                .filter(|&pick| place(pick).is_some())
                .map(|pick| labels[pick].clone())
                .collect();
            seeds.iter_mut().for_each(|seed| seed[node] = place(seed[node]).unwrap_or(0));
        }
        let effort = EFFORT / annotated.blocks.len();
        let Some(solution) = table.problem.solve(seeds, effort) else { continue };
        sums = [
            sums[0],
            sums[1].saturating_add(solution.cost),
            sums[2].saturating_add(solution.lower_bound),
        ];
        for ((&op, labels), pick) in table.ops.iter().zip(&table.labels).zip(solution.picks) {
            let Label { device, inference_type } = labels[pick].clone();
            let is_changed =
                hardware::form(inference_type) != hardware::form(labels[0].inference_type);
            best.ops.insert(
                op,
                Assigned { device, inference_type: is_changed.then_some(inference_type) },
            );
        }
    }
    let [picked_cost, cost, lower_bound] = sums.map(|sum| sum as f64 / UNIT);
    Ok(Comparison {
        picked,
        picked_cost,
        best: Assignment { cost, lower_bound, is_optimal: sums[1] == sums[2], ..best },
    })
}
