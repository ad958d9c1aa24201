//! Gathers ops with one device and inference type into clusters that can each run as a whole.

use super::{Label, Options};
use crate::ir::{Attr, Model, OpId};
use crate::place::graph::Waits;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

pub const FINGERPRINT: &str = "tac.custom_options_fingerprint";

/// A cluster, or one op that joins none.
#[derive(Default)]
struct Unit {
    nodes: Vec<usize>,
    /// One may be listed several times.
    successors: Vec<usize>,
}

/// The latest cluster of a key, and the units that depend on it.
struct Open<'m> {
    /// The device, the inference type and the fingerprint.
    key: (&'m str, Option<u8>, Option<&'m Attr>),
    unit: usize,
    dependents: FxHashSet<usize>,
}

/// The nodes of each unit, in an order in which the units can run. Each op joins the latest cluster
/// of its key unless that would close a cycle.
pub fn of(
    model: &Model,
    ops: &[OpId],
    waits: &Waits,
    labels: &[Option<Label>],
    options: &Options,
) -> Vec<Vec<usize>> {
    let (mut units, mut unit_of) = (Vec::<Unit>::new(), Vec::<usize>::with_capacity(ops.len()));
    let (mut open, mut before, mut pending) = (Vec::<Open>::new(), Vec::new(), Vec::new());
    for (node, (&id, label)) in ops.iter().zip(labels).enumerate() {
        before.clear();
        before.extend(waits.of(node).iter().map(|&earlier| unit_of[earlier]));
        let key = label.as_ref().map(|label| {
            let inference_type =
                (!options.ignore_inference_type).then_some(label.inference_type as u8);
            (label.device.as_str(), inference_type, model[id].attr(FINGERPRINT))
        });
        let latest = open.iter().position(|cluster| Some(&cluster.key) == key.as_ref());
        let closes_no_cycle =
            |cluster: &&Open| !before.iter().any(|unit| cluster.dependents.contains(unit));
        let joined = latest.map(|at| &open[at]).filter(closes_no_cycle);
        let unit = joined.map_or(units.len(), |cluster| cluster.unit);
        if unit == units.len() {
            units.push(Unit::default());
            latest.into_iter().for_each(|at| _ = open.swap_remove(at));
            open.extend(key.map(|key| Open { key, unit, dependents: FxHashSet::default() }));
        }
        units[unit].nodes.push(node);
        unit_of.push(unit);
        before
            .retain(|&earlier| earlier != unit && units[earlier].successors.last() != Some(&unit));
        before.iter().for_each(|&earlier| units[earlier].successors.push(unit));
        for cluster in &mut open {
            let depends =
                |earlier: &usize| *earlier == cluster.unit || cluster.dependents.contains(earlier);
            pending.extend(before.iter().any(depends).then_some(unit));
            while let Some(unit) = pending.pop() {
                if cluster.dependents.insert(unit) {
                    pending.extend(&units[unit].successors);
                }
            }
        }
    }
    in_running_order(units)
}

/// A cluster runs where its last op stood, and what reads it moves after it.
fn in_running_order(mut units: Vec<Unit>) -> Vec<Vec<usize>> {
    let mut waiting = vec![0; units.len()];
    units.iter().flat_map(|unit| &unit.successors).for_each(|&next| waiting[next] += 1);
    let entry = |units: &[Unit], unit: usize| Reverse((units[unit].nodes.last().copied(), unit));
    let sources = (0..units.len()).filter(|&unit| waiting[unit] == 0);
    let mut ready: BinaryHeap<_> = sources.map(|unit| entry(&units, unit)).collect();
    let mut ordered = Vec::with_capacity(units.len());
    while let Some(Reverse((_, index))) = ready.pop() {
        let unit = std::mem::take(&mut units[index]);
        for &next in &unit.successors {
            waiting[next] -= 1;
            ready.extend((waiting[next] == 0).then(|| entry(&units, next)));
        }
        ordered.push(unit.nodes);
    }
    ordered
}
