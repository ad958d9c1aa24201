//! What the runtime does with one block.

use super::graph::Graph;
use super::partition::Split;
use super::profile::{Keep, Partitioning, Profile, Weights};
use super::support::Support;
use super::{Cause, HOST, Placement};
use crate::format::counted;
use crate::ir::{BlockId, Model, Name, OpId};
use crate::ops;

#[derive(Clone, PartialEq)]
pub enum Verdict {
    Accepted,
    Refused(Name),
    /// The device does its work as it loads the weight.
    Decoder,
    /// Not the runtime's to choose: the file names a device, or no profile covers the dialect.
    Given {
        is_target: bool,
    },
}

/// A block, and what the device says to each of its nodes.
pub struct Site<'m> {
    pub profile: &'m Profile,
    pub graph: Graph<'m>,
    pub verdicts: Vec<Verdict>,
}

/// Where the nodes of a site run.
pub struct Outcome {
    pub is_delegated: Vec<bool>,
    /// None if the device takes all of the graph or none of it.
    pub split: Option<Split>,
}

impl<'m> Site<'m> {
    /// `given` tells, for an op that is not the runtime's to place, whether it is on the target.
    pub fn new(
        model: &'m Model,
        block: BlockId,
        support: &Support<'m>,
        given: &dyn Fn(OpId) -> Option<bool>,
    ) -> Self {
        let profile = support.profile;
        let graph = Graph::new(model, block, profile.weights);
        let mut repeats = super::repeats::Repeats::default();
        let verdict = |&id: &OpId| match given(id) {
            Some(is_target) => Verdict::Given { is_target },
            None if graph.decodes_weight(&model[id]) => Verdict::Decoder,
            None => repeats
                .refusal(support, &graph, &model[id])
                .map_or(Verdict::Accepted, Verdict::Refused),
        };
        let mut verdicts: Vec<Verdict> = graph.nodes.iter().map(verdict).collect();
        let mut is_needed = vec![false; verdicts.len()];
        for (node, &id) in graph.nodes.iter().enumerate().rev().filter(|_| support.has_followers) {
            if verdicts[node] == Verdict::Accepted
                && !is_needed[node]
                && support.follows_readers(&model[id])
            {
                let reason = format!("no op that {} takes reads it", profile.title());
                verdicts[node] = Verdict::Refused(reason.into());
            }
            let producers = model[id].operands.iter().filter_map(|&value| graph.producer(value));
            producers.for_each(|before| is_needed[before] |= verdicts[node] == Verdict::Accepted);
        }
        for &node in graph.dynamic.iter().filter(|_| profile.static_shapes_only) {
            let own = match &verdicts[node] {
                Verdict::Given { .. } => continue,
                Verdict::Refused(reason) => format!("{reason}. Also, "),
                _ => String::new(),
            };
            let reason = format!("{own}the shape of its result {}", dynamic_refusal(profile));
            verdicts[node] = Verdict::Refused(reason.into());
        }
        Self { profile, graph, verdicts }
    }

    /// The first node that keeps the whole graph off the device, unless it `is_fixed`.
    pub fn veto(&self, is_fixed: &dyn Fn(usize) -> bool) -> Option<usize> {
        let dynamic = self.graph.dynamic.iter().filter(|_| self.profile.static_shapes_only);
        dynamic.copied().find(|&node| !is_fixed(node))
    }

    /// As if the device took the refused nodes that `is_fixed` names.
    pub fn outcome(&self, is_fixed: &dyn Fn(usize) -> bool) -> Outcome {
        self.outcome_under(&self.profile.partitions, is_fixed)
    }

    pub fn outcome_under(
        &self,
        policy: &Partitioning,
        is_fixed: &dyn Fn(usize) -> bool,
    ) -> Outcome {
        let mut outcome = self.choice_of_runtime(policy, is_fixed);
        for (is_delegated, verdict) in outcome.is_delegated.iter_mut().zip(&self.verdicts) {
            if let Verdict::Given { is_target } = verdict {
                *is_delegated = *is_target;
            }
        }
        outcome
    }

    fn choice_of_runtime(
        &self,
        policy: &Partitioning,
        is_fixed: &dyn Fn(usize) -> bool,
    ) -> Outcome {
        let count = self.verdicts.len();
        let whole = |is_delegated| Outcome { is_delegated: vec![is_delegated; count], split: None };
        if self.veto(is_fixed).is_some() || policy.max == Some(0) {
            return whole(false);
        }
        let is_taken = |(node, verdict): (usize, &Verdict)| match verdict {
            Verdict::Refused(_) => is_fixed(node),
            Verdict::Given { is_target } => *is_target,
            Verdict::Accepted | Verdict::Decoder => true,
        };
        let mut is_supported: Vec<bool> = self.verdicts.iter().enumerate().map(is_taken).collect();
        if count >= policy.min_ops && is_supported.iter().all(|&is_supported| is_supported) {
            return whole(true);
        }
        let is_decoder = |node: usize| self.verdicts[node] == Verdict::Decoder;
        for node in 0..count {
            if self.profile.weights == Weights::ReadsF16 {
                is_supported[node] &= !is_decoder(node);
            } else if !is_supported[node] && !is_decoder(node) {
                let before = self.graph.waits.of(node).iter();
                before
                    .filter(|&&node| is_decoder(node))
                    .for_each(|&node| is_supported[node] = false);
            }
        }
        let split = Split::new(&is_supported, &self.graph.waits, policy);
        Outcome { is_delegated: split.is_delegated.clone(), split: Some(split) }
    }

    /// For each node that the device would take but does not get, the node that is to blame.
    pub fn stranded_by(&self, outcome: &Outcome) -> Vec<Option<usize>> {
        let mut blamed = match &outcome.split {
            Some(split) => split.barriers(&self.graph.waits),
            None => vec![self.veto(&|_| false); self.verdicts.len()],
        };
        for (node, verdict) in self.verdicts.iter().enumerate() {
            blamed[node].take_if(|_| *verdict != Verdict::Accepted || outcome.is_delegated[node]);
        }
        blamed
    }

    /// Writes the placement of each node that is the runtime's to choose.
    pub fn explain(
        &self,
        outcome: &Outcome,
        number: &dyn Fn(OpId) -> usize,
        placements: &mut [Placement],
    ) {
        let stranded_by = self.stranded_by(outcome);
        let (on_target, device) = (Placement::delegated(self.profile), self.profile.title());
        let decoder = Placement::host(
            Cause::Weight,
            format!(
                "it only decodes a weight, once, and stays on the {HOST} when {device} takes part of the graph"
            ),
        );
        // Neighbours are mostly stranded alike, and then share one text.
        let mut last: Option<(_, Placement)> = None;
        for (node, &id) in self.graph.nodes.iter().enumerate() {
            placements[id.index()] = match &self.verdicts[node] {
                Verdict::Given { .. } => continue,
                _ if outcome.is_delegated[node] => on_target.clone(),
                Verdict::Refused(reason) => Placement::host(Cause::Blocker, reason.clone()),
                Verdict::Decoder => decoder.clone(),
                Verdict::Accepted => {
                    let run = outcome.split.as_ref().map(|split| (split, split.runs[node]));
                    let key = (run.map(|(_, run)| run), stranded_by[node]);
                    last.take_if(|(last, _)| *last != key);
                    let (_, placement) = last.get_or_insert_with(|| {
                        let blocker = stranded_by[node].map(|node| self.graph.nodes[node]);
                        let blocker = blocker.map(|id| {
                            format!(
                                "op {} (`{}`)",
                                number(id),
                                ops::short_name(&self.graph.model[id])
                            )
                        });
                        (key, Placement::host(Cause::Stranded, self.stranding(run, blocker)))
                    });
                    placement.clone()
                }
            };
        }
    }

    fn stranding(&self, run: Option<(&Split, usize)>, blocker: Option<String>) -> String {
        let (device, policy) = (self.profile.title(), &self.profile.partitions);
        let (split, run) = match (run, &blocker) {
            (Some(run), _) => run,
            (None, None) => {
                return format!("stranded: supported, but {device} may take no partition");
            }
            (None, Some(blocker)) => {
                let refusal = dynamic_refusal(self.profile);
                return format!("stranded: the shape of the result of {blocker} {refusal}");
            }
        };
        let cut = blocker.map_or("it is".into(), |blocker| format!("{blocker} cuts it off"));
        let ops = |run: usize| counted(split.sizes[run] as u64, "op");
        let order = if policy.keep == Keep::First { "first" } else { "largest" };
        let taken = match split.kept[..] {
            _ if split.sizes[run] < policy.min_ops => {
                format!("those of {} or more", policy.min_ops)
            }
            [only] => format!("the {order} ({})", ops(only)),
            _ => format!("the {order} {}", split.kept.len()),
        };
        let size = ops(run);
        format!(
            "stranded: supported, but {cut} in a partition of {size}, and {device} takes only {taken}"
        )
    }
}

fn dynamic_refusal(profile: &Profile) -> String {
    format!("is known only at run time; {} refuses a graph with such a tensor", profile.title())
}
