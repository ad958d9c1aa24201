//! The best device and inference type for every op, were the runtime to do as it is told.

use super::cost::{self, Measured, Prices};
use super::graph::Graph;
use super::predict::{Site, Verdict};
use super::rewrite::draft::{Draft, Pattern, Twins};
use super::rewrite::retype;
use super::solve::{Choice, FORMS, Net, Problem};
use super::support::Support;
use super::{HOST, Profile, Scope};
use crate::diagnostic::{Error, Result};
use crate::edit::Editor;
use crate::ir::{Model, Name, OpId, ValueId};
use crate::ops::{self, InferenceType};
use crate::panel::Progress;
use rustc_hash::FxHashMap;

/// The steps that solving a model may take: about a third of a second in a browser.
pub const EFFORT: usize = 2_500_000;

const FLOAT: u8 = 0;
const QUANTIZED: u8 = 1;

/// What the user wants of one op.
#[derive(Clone, Debug, PartialEq)]
pub struct Pin {
    /// For messages.
    pub text: String,
    pub device: Name,
    pub is_quantized: Option<bool>,
}

pub type Pins = FxHashMap<OpId, Pin>;

#[derive(Clone, Debug, PartialEq)]
pub struct Assigned {
    pub device: Name,
    /// None where it stays as it is.
    pub inference_type: Option<InferenceType>,
}

#[derive(Default)]
pub struct Assignment {
    pub ops: FxHashMap<OpId, Assigned>,
    pub cost: f64,
    /// No assignment costs less.
    pub lower_bound: f64,
    /// Proved so.
    pub is_optimal: bool,
}

impl Pin {
    /// Leaves the choices that meet the pin. `why_not` explains a device that has none.
    pub(super) fn apply(
        &self,
        choices: &mut Vec<Choice>,
        devices: &[Name],
        why_not: Option<&str>,
    ) -> Result<()> {
        let fault = |what: String| Err(Error::new(format!("the pin `{}` {what}", self.text)));
        let Some(device) = devices.iter().position(|name| name.eq_ignore_ascii_case(&self.device))
        else {
            return fault(format!("names no device; there are {}", devices.join(" and ")));
        };
        choices.retain(|choice| usize::from(choice.device) == device);
        if choices.is_empty() {
            return fault(format!(
                "cannot be met: {}",
                why_not.unwrap_or("the op cannot run there")
            ));
        }
        choices.retain(|choice| {
            self.is_quantized.is_none_or(|wanted| wanted == (choice.reads != FLOAT))
        });
        if choices.is_empty() {
            return fault("cannot be met: the op has no such inference type there".into());
        }
        Ok(())
    }
}

pub fn assign(
    model: &Model,
    profile: &Profile,
    measured: &Measured,
    pins: &Pins,
    progress: Progress,
) -> Result<Assignment> {
    let (scope, support) = (Scope::new(model), Support::new(profile));
    let (variants, retyped) = variants(model, &scope);
    let model = variants.as_deref().unwrap_or(model);
    let devices = [HOST, &profile.device].map(Name::from);
    let total: usize = scope.blocks.iter().map(|&block| model[block].ops.len()).sum();
    let (mut assignment, mut sums) = (Assignment::default(), [0u64; 2]);
    for (index, &block) in scope.blocks.iter().enumerate() {
        let site = scope.site(model, block, &support);
        let (mut problem, nodes) = problem(&site, &support, measured, &retyped);
        let is_delegated = site.outcome(&|_| false).is_delegated;
        for (choices, &node) in problem.choices.iter_mut().zip(&nodes) {
            if let Some(pin) = pins.get(&site.graph.nodes[node]) {
                let why_not = if let Verdict::Refused(reason) = &site.verdicts[node] {
                    Some(&**reason)
                } else {
                    None
                };
                pin.apply(choices, &devices, why_not)?;
            }
        }
        let predicted = |(choices, &node): (&Vec<Choice>, &usize)| {
            choices.iter().position(|choice| (choice.device > 0) == is_delegated[node]).unwrap_or(0)
        };
        let seed = problem.choices.iter().zip(&nodes).map(predicted).collect();
        let effort = (EFFORT as f64 * model[block].ops.len() as f64 / total as f64) as usize;
        let Some(solution) = problem.solve(vec![seed], effort) else {
            let cap = crate::format::counted(problem.cap.unwrap_or(0) as u64, "partition");
            crate::fail!(
                "no plan was found that meets the pins and the file's own devices in {cap}"
            );
        };
        sums =
            [sums[0].saturating_add(solution.cost), sums[1].saturating_add(solution.lower_bound)];
        for ((choices, pick), &node) in problem.choices.iter().zip(solution.picks).zip(&nodes) {
            let (id, choice) = (site.graph.nodes[node], choices[pick]);
            let variant =
                retyped.get(&id).filter(|_| choice.reads != form(model, model[id].operands.iter()));
            let inference_type =
                variant.map(|&variant| ops::precision(model, variant).inference_type);
            assignment.ops.insert(
                id,
                Assigned { device: devices[usize::from(choice.device)].clone(), inference_type },
            );
        }
        progress((index + 1) as f32 / scope.blocks.len() as f32);
    }
    let [cost, lower_bound] = sums.map(|nanoseconds| nanoseconds as f64 / 1e3);
    Ok(Assignment { cost, lower_bound, is_optimal: sums[0] == sums[1], ..assignment })
}

/// The model with, outside any block, each op in its other inference type; and which is whose.
fn variants(model: &Model, scope: &Scope) -> (Option<Editor>, FxHashMap<OpId, OpId>) {
    let (mut editor, mut retyped) = (None, FxHashMap::default());
    for &id in scope.ops.iter().filter(|id| scope.is_open[id.index()]) {
        let op = &model[id];
        let (owner, pattern): (_, Pattern) = match retype::island(model, op) {
            Some(_) => (model[op.operands[0]].producer.unwrap_or(id), retype::in_quantized),
            None if form(model, op.operands.iter()) == QUANTIZED => (id, retype::in_float),
            None => continue,
        };
        let editor = editor.get_or_insert_with(|| Editor::new(model.clone()));
        let drafted = Draft::run(editor, &Twins::default(), false, id, pattern).unwrap_or_default();
        retyped.extend(
            drafted
                .ops
                .into_iter()
                .find(|&new| editor[new].name == model[owner].name)
                .map(|new| (owner, new)),
        );
    }
    (editor, retyped)
}

/// That of the tensors that are not weights.
fn form<'v>(model: &Model, mut values: impl Iterator<Item = &'v ValueId>) -> u8 {
    values
        .any(|&value| model[value].ty.quantized().is_some() && !cost::is_resident(model, value))
        .into()
}

fn nanoseconds(microseconds: f64) -> u64 {
    (microseconds * 1e3).round() as u64
}

/// Also the site's node for each of the problem's. Ops that only decode a weight are left out.
fn problem(
    site: &Site,
    support: &Support,
    measured: &Measured,
    retyped: &FxHashMap<OpId, OpId>,
) -> (Problem, Vec<usize>) {
    let (model, profile, graph) = (site.graph.model, site.profile, &site.graph);
    let (prices, costs) = (Prices::new(site, measured), &profile.costs);
    let nodes: Vec<usize> =
        (0..graph.nodes.len()).filter(|&node| site.verdicts[node] != Verdict::Decoder).collect();
    let index = |node: &usize| nodes.binary_search(node).ok();
    let (is_vetoed, outside) =
        (site.veto(&|_| false).is_some(), Graph::empty(model, graph.block, profile.weights));
    let mut problem = Problem {
        partition_price: nanoseconds(costs.partition_us),
        cap: profile.partitions.max,
        ..Problem::default()
    };
    for &node in &nodes {
        let (id, op) = (graph.nodes[node], &model[graph.nodes[node]]);
        let mut choices = Vec::new();
        let mut offer = |op: &crate::ir::Op, times: [f64; 2], sides: [bool; 2]| {
            let (reads, writes) = (form(model, op.operands.iter()), form(model, op.results.iter()));
            let on = (0..2).filter(|&device| sides[device]);
            choices.extend(on.map(|device| Choice {
                device: device as u8,
                reads,
                writes,
                cost: nanoseconds(times[device]),
            }));
        };
        match site.verdicts[node] {
            Verdict::Given { is_target } => {
                offer(op, prices.times[node], [!is_target || is_vetoed, is_target && !is_vetoed])
            }
            ref verdict => {
                offer(op, prices.times[node], [true, *verdict == Verdict::Accepted && !is_vetoed])
            }
        }
        if let Some(variant) = retyped.get(&id).map(|&variant| &model[variant]) {
            let [[own, _], [on_host, on_device]] = [op, variant].map(|op| costs.times(model, op));
            // A measured time scales the estimate for the other type too.
            let on_host = if own > 0.0 { on_host * prices.times[node][0] / own } else { on_host };
            let is_taken = !is_vetoed && support.check(&outside, variant).is_ok();
            offer(variant, [on_host, on_device], [true, is_taken]);
        }
        problem.choices.push(choices);
        problem.waits.push(graph.waits.of(node).iter().filter_map(index));
    }
    let is_island = |node: &usize| retyped.contains_key(&graph.nodes[*node]);
    for flow in &prices.flows {
        let ty = &model[flow.value].ty;
        let ends = || flow.readers.iter().chain(&flow.from);
        let has_two_forms = ends().any(is_island) && (ty.is_float() || ty.quantized().is_some());
        // Beside a float op that turns quantized, a conversion has nothing left to do.
        for end in ends().filter(|&&end| {
            has_two_forms && ty.is_float() && ops::is_conversion(&model[graph.nodes[end]])
        }) {
            let gone = |device| Choice { device, reads: QUANTIZED, writes: QUANTIZED, cost: 0 };
            let choices = index(end).map(|end| &mut problem.choices[end]);
            choices.into_iter().for_each(|all| all.extend((0..2 - u8::from(is_vetoed)).map(gone)));
        }
        let conversion = costs.host.op_us + 5.0 * cost::elements(ty) / costs.host.bytes_per_us;
        problem.nets.push(Net {
            from: flow.from.as_ref().and_then(index),
            readers: flow.readers.iter().filter_map(index).collect(),
            is_output: flow.is_output,
            form: form(model, [flow.value].iter()),
            transfer: nanoseconds(costs.transfer(flow.bytes)),
            conversion: [if has_two_forms { nanoseconds(conversion) } else { 0 }; FORMS],
        });
    }
    problem.clamp();
    (problem, nodes)
}
