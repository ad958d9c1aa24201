//! A plan, as `litelens plan --json` prints it.

use super::Shown;
use crate::ir::{Name, OpId};
use crate::ops::InferenceType;
use crate::place::Cost;
use crate::place::report::{Coverage, Gain, Partition};
use crate::workspace::{OpListing, Workspace};
use serde::Serialize;
use std::collections::BTreeMap;

#[derive(Serialize)]
pub struct PlanListing<'w> {
    target: &'w str,
    runtime: &'w str,
    pub modules: Vec<Module<'w>>,
    /// An estimate.
    cost: f64,
    cost_unit: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_parts: Option<Cost>,
    host_only_cost: f64,
    summary: Coverage,
    delegate_options: BTreeMap<&'w str, usize>,
    #[serde(flatten)]
    optimized: Option<Optimized<'w>>,
}

#[derive(Serialize)]
struct Optimized<'w> {
    cost_before: f64,
    summary_before: Coverage,
    rewrites: Vec<Rewrite<'w>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    better_cap: Option<BetterCap>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tac_pick_cost: Option<f64>,
    what_if: Bounds,
}

#[derive(Serialize)]
struct Rewrite<'w> {
    function: &'w str,
    index: u32,
    name: &'w str,
    becomes: &'static str,
    lossy: bool,
}

#[derive(Serialize)]
struct BetterCap {
    max_partitions: usize,
    cost: f64,
}

#[derive(Serialize)]
struct Bounds {
    cost: f64,
    lower_bound: f64,
    optimal: bool,
}

#[derive(Serialize)]
pub struct Module<'w> {
    #[serde(skip_serializing_if = "Option::is_none")]
    name: Option<&'w str>,
    functions: Vec<Function<'w>>,
}

#[derive(Serialize)]
struct Function<'w> {
    name: &'w str,
    ops: Vec<Op<'w>>,
    partitions: Vec<PartitionListing<'w>>,
    blockers: Vec<Blocker<'w>>,
    cost: f64,
}

#[derive(Serialize)]
struct Op<'w> {
    #[serde(flatten)]
    listing: OpListing<'w>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    stranded_by: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    what_if: Option<Choice>,
    #[serde(skip_serializing_if = "Option::is_none")]
    tac_pick: Option<Choice>,
}

#[derive(Serialize)]
struct Choice {
    device: Name,
    inference_type: InferenceType,
}

#[derive(Serialize)]
struct PartitionListing<'w> {
    device: &'w str,
    ops: Vec<u32>,
    #[serde(flatten)]
    figures: Option<Figures>,
}

#[derive(Serialize)]
struct Figures {
    #[serde(skip_serializing_if = "Option::is_none")]
    inference_type: Option<InferenceType>,
    bytes_in: u64,
    bytes_out: u64,
    cost: f64,
}

#[derive(Serialize)]
struct Blocker<'w> {
    index: u32,
    reason: &'w str,
    stranded: usize,
    gain: Option<Gain>,
    /// Of fixing every blocker between the same two partitions.
    gain_of_gap: Option<Gain>,
    /// Of fixing every blocker that runs into the same limit.
    gain_of_kind: Option<Gain>,
}

impl Workspace {
    /// That of the planned model. For TAC, which writes none, the ops are as they are shown.
    pub fn plan_listing(&self) -> PlanListing<'_> {
        let planned = self.planned();
        let (total, is_tac) = (planned.predicted_total(), self.tac_options().is_some());
        let best =
            self.what_if().and_then(Result::ok).filter(|_| is_tac).map(|what_if| what_if.best.cost);
        PlanListing {
            target: if is_tac { super::Target::TAC } else { &self.profile().name },
            runtime: self.runtime(),
            modules: self.plan_modules(),
            cost: best.unwrap_or(total.cost.total()),
            cost_unit: if is_tac { "tac" } else { "us" },
            cost_parts: best.is_none().then_some(total.cost),
            host_only_cost: Cost { host: total.host_only, ..Cost::default() }.total(),
            summary: total,
            delegate_options: planned.delegate_option().into_iter().collect(),
            optimized: self.optimized_listing(),
        }
    }

    pub(in crate::workspace) fn runtime(&self) -> &str {
        const TAC: &str = "TensorFlow Lite's Target Aware Conversion, with its own costs";
        self.tac_options().map_or(&self.profile().runtime, |_| TAC)
    }

    fn optimized_listing(&self) -> Option<Optimized<'_>> {
        let (rewritten, what_if, before) =
            (self.rewritten()?, self.what_if()?.ok()?, self.predicted_total());
        let rewrites = rewritten.applied.iter().map(|applied| Rewrite {
            function: &self.functions[self.function_of(applied.op)].name,
            index: self.numbers[applied.op.index()],
            name: &self.model[applied.op].name,
            becomes: applied.how,
            lossy: applied.is_lossy,
        });
        let best = &what_if.best;
        Some(Optimized {
            cost_before: before.cost.total(),
            summary_before: before,
            rewrites: rewrites.collect(),
            better_cap: rewritten
                .better_cap
                .map(|(max_partitions, cost)| BetterCap { max_partitions, cost }),
            tac_pick_cost: what_if.picked.as_ref().map(|(_, cost)| *cost),
            what_if: Bounds {
                cost: best.cost,
                lower_bound: best.lower_bound,
                optimal: best.is_optimal,
            },
        })
    }

    fn plan_modules<'w>(&'w self) -> Vec<Module<'w>> {
        let (planned, what_if) = (self.planned(), self.what_if().and_then(Result::ok));
        let function = |function: &'w crate::workspace::Function| {
            let ops =
                planned.list_ops(function).into_iter().zip(&function.ops).map(|(listing, &id)| {
                    let choice = |assigned: crate::place::assign::Assigned| Choice {
                        device: assigned.device,
                        inference_type: assigned.inference_type.unwrap_or_else(|| {
                            crate::ops::precision(&planned.model, id).inference_type
                        }),
                    };
                    let best =
                        what_if.and_then(|what_if| what_if.best.ops.get(&id)).cloned().map(choice);
                    let tac_pick = self.assigned(Shown::Picked, id).map(choice);
                    Op { listing, cost: None, stranded_by: None, what_if: best, tac_pick }
                });
            Function {
                name: &function.name,
                ops: ops.collect(),
                partitions: Vec::new(),
                blockers: Vec::new(),
                cost: 0.0,
            }
        };
        let mut functions: Vec<Function> = planned.functions.iter().map(function).collect();
        let number = |op: OpId| planned.numbers[op.index()];
        for report in planned.reports() {
            let listed = report.times.iter().filter(|(op, _)| !planned.model[*op].implicit);
            let Some(&(first, _)) = listed.clone().next() else { continue };
            let function = &mut functions[planned.function_of(first)];
            let is_own = |op: OpId| {
                !planned.model[op].implicit && planned.function_of(op) == planned.function_of(first)
            };
            for &(op, time) in listed.filter(|(op, _)| is_own(*op)) {
                function.ops[number(op) as usize].cost = Some(time);
            }
            for &(op, blocker) in report.stranded.iter().filter(|(op, _)| is_own(*op)) {
                function.ops[number(op) as usize].stranded_by = Some(number(blocker));
            }
            function
                .partitions
                .extend(report.partitions.iter().flat_map(|one| planned.list_partition(one)));
            function.blockers.extend(report.blockers.iter().map(|blocker| Blocker {
                index: number(blocker.op),
                reason: &blocker.reason,
                stranded: blocker.stranded,
                gain: blocker.gain,
                gain_of_gap: blocker.gap.map(|(_, gain)| gain),
                gain_of_kind: blocker.kind.and_then(|kind| report.kinds[kind].gain),
            }));
            function.cost =
                Cost { host: function.cost + report.coverage.cost.total(), ..Cost::default() }
                    .total();
        }
        let module = |&module: &OpId| Module {
            name: planned.model[module].text("sym_name"),
            functions: Vec::new(),
        };
        let mut modules: Vec<Module> = planned.modules.iter().map(module).collect();
        for (function, listing) in planned.functions.iter().zip(functions) {
            if planned.is_listed_as_function(function) {
                modules[function.module].functions.push(listing);
            }
        }
        modules
    }

    /// Several, without figures, where the file or a plan puts its ops on several devices.
    fn list_partition(&self, partition: &Partition) -> Vec<PartitionListing<'_>> {
        let device = |op: &OpId| self.placement(*op).device.as_str();
        let listed: Vec<OpId> =
            partition.ops.iter().copied().filter(|&op| !self.model[op].implicit).collect();
        let &Partition { inference_type, bytes_in, bytes_out, cost, .. } = partition;
        let listing = |ops: &[OpId]| PartitionListing {
            device: device(&ops[0]),
            ops: ops.iter().map(|op| self.numbers[op.index()]).collect(),
            figures: (ops.len() == listed.len() && device(&ops[0]) == partition.device)
                .then_some(Figures { inference_type, bytes_in, bytes_out, cost }),
        };
        listed.chunk_by(|a, b| device(a) == device(b)).map(listing).collect()
    }
}
