//! Which experiments to run. Each costs a pass over the samples, so the layers are first
//! shortlisted by the errors that one pass gave.

use super::calibration::Calibration;
use super::driver::RANKING_SAMPLES;
use super::graph::{Graph, activations};
use super::measurement::Measurement;
use super::probes::Power;
use super::setup::Setup;
use super::tuning::{Fix, Precision};
use crate::ir::{Model, OpId};
use crate::ops;
use rustc_hash::FxHashMap;

/// The model with more fixes, scored on the ranking samples.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trial {
    pub fixes: Vec<Fix>,
    /// Float ops run in fp16, whatever the recipe.
    pub is_fp16: bool,
}

/// All that is known before the trials.
pub struct Evidence<'e> {
    pub setup: &'e Setup<'e>,
    /// The prepared model.
    pub model: &'e Model,
    pub calibration: &'e Calibration,
    pub measurement: &'e Measurement,
    pub(super) graph: Graph,
    /// The source's ops that computed real numbers, in order.
    pub layers: Vec<OpId>,
}

impl Trial {
    pub fn of(fixes: Vec<Fix>) -> Self {
        Self { fixes, is_fp16: false }
    }
}

impl<'e> Evidence<'e> {
    pub fn new(
        setup: &'e Setup<'e>,
        model: &'e Model,
        calibration: &'e Calibration,
        measurement: &'e Measurement,
    ) -> Self {
        let graph = Graph::new(model);
        let is_layer = |&id: &OpId| {
            let op = &model[id];
            let is_listed =
                id.index() < setup.source.ops.len() && !op.implicit && !ops::is_conversion(op);
            is_listed && op.results.iter().any(|&result| measurement.of(result).is_some())
        };
        let layers = graph.ops.iter().copied().filter(is_layer).collect();
        Self { setup, model, calibration, measurement, graph, layers }
    }

    /// The op's own error, and the error so far.
    pub(super) fn errors(&self, op: OpId) -> (Power, Power) {
        let (mut own, mut so_far) = Default::default();
        for error in self.model[op].results.iter().filter_map(|&result| self.measurement.of(result))
        {
            Power::add(&mut own, error.own);
            Power::add(&mut so_far, error.so_far);
        }
        (own, so_far)
    }

    pub(super) fn name(&self, op: OpId) -> Option<&'e str> {
        self.setup.names.name(*self.setup.source.ops.get(op.index())?.results.first()?)
    }

    pub(super) fn keep(&self, ops: &[OpId], precision: Precision) -> Vec<Fix> {
        ops.iter().filter_map(|&op| Some(Fix::Keep(self.name(op)?.into(), precision))).collect()
    }

    /// The op alone, with its readers, and its readers alone. Its result leaves the integers only
    /// in the second.
    pub(super) fn sets(&self, op: OpId) -> [Vec<OpId>; 3] {
        /// A value that a whole model reads is not worth keeping all of its readers float.
        const MOST_OPS: usize = 16;
        let mut pair = self.graph.with_readers(self.model, op);
        if pair.len() > MOST_OPS {
            pair = vec![op];
        }
        let readers = pair.iter().copied().filter(|&other| other != op).collect();
        [vec![op], pair, readers]
    }

    /// An op that does badly from correct operands may suffer from how those are rounded, as in a
    /// norm or the logarithm of a power. These add the nearest ops that lead to it: up to the layers
    /// with weights, and then with those.
    pub(super) fn chains(&self, op: OpId) -> Vec<Vec<OpId>> {
        const POOR_DB: f64 = 20.0;
        const MOST_OPS: usize = 8;
        if self.errors(op).0.db().is_none_or(|db| db >= POOR_DB) {
            return Vec::new();
        }
        let model = self.model;
        let is_plain = |&id: &OpId| ops::multiply_accumulates(model, &model[id]) == 0;
        let (mut sources, mut next) = (vec![op], 0);
        while let Some(&last) = sources.get(next) {
            let operands =
                activations(model, &model[last]).filter(|_| last == op || is_plain(&last));
            for source in operands.filter_map(|value| model[value].producer) {
                if sources.len() < MOST_OPS && !sources.contains(&source) {
                    sources.push(source);
                }
            }
            next += 1;
        }
        let [_, _, readers] = self.sets(op);
        let chain = |with_layers: bool| {
            let mut chain = sources.clone();
            chain.retain(|id| *id == op || with_layers || is_plain(id));
            let has_sources = chain.len() > 1;
            chain.extend(readers.iter().filter(|id| with_layers || is_plain(id)));
            chain.sort_unstable();
            chain.dedup();
            has_sources.then_some(chain)
        };
        [false, true].into_iter().filter_map(chain).collect()
    }

    /// The layers, likeliest first. An outlier shows little error in its own tensor, which it
    /// dominates, and much in its readers, so those count for it too.
    pub(super) fn suspects(&self) -> Vec<OpId> {
        let own = |op: OpId| {
            self.errors(op)
                .0
                .ratio()
                .unwrap_or(0.0)
                .max(self.narrowest_operand(op).map_or(0.0, |found| found.ratio))
        };
        let mut suspicion = FxHashMap::<OpId, (f64, f64)>::default();
        for &op in self.layers.iter().rev() {
            let readers =
                self.model[op].results.iter().flat_map(|&result| self.graph.readers(result));
            let ahead =
                readers.filter_map(|reader| Some(suspicion.get(reader)?.1)).fold(0.0, f64::max);
            let (own, weight) = (own(op), if self.outliers(op).is_empty() { 0.5 } else { 2.0 });
            let passed =
                if super::graph::passes_on(&self.model[op]) { own.max(ahead) } else { own };
            suspicion.insert(op, (if own > 0.0 { own.max(weight * ahead) } else { 0.0 }, passed));
        }
        let mut suspects = self.layers.clone();
        suspects.retain(|op| suspicion[op].0 > 0.0);
        suspects.sort_by(|a, b| suspicion[b].0.total_cmp(&suspicion[a].0));
        suspects
    }

    /// The trials, and the layers that they are for.
    pub fn trials(&self) -> (Vec<Trial>, Vec<OpId>) {
        /// The work for all trials, in multiply-accumulates, and the bounds on their number.
        const BUDGET: u64 = 10_000_000_000;
        const TRIALS: (u64, u64) = (16, 96);
        /// What an element of a result costs besides its arithmetic, and what an op does.
        const OVERHEADS: (u64, u64) = (32, 20_000);
        let work = |&op: &OpId| {
            let elements = self.model[op]
                .results
                .iter()
                .filter_map(|&result| self.model[result].ty.element_count());
            let overhead = elements.fold(0, u64::saturating_add).saturating_mul(OVERHEADS.0);
            ops::multiply_accumulates(self.model, &self.model[op])
                .saturating_add(overhead)
                .saturating_add(OVERHEADS.1)
        };
        let samples = u64::from(self.measurement.score.samples).min(RANKING_SAMPLES as u64);
        let each = self
            .layers
            .iter()
            .map(work)
            .fold(1, u64::saturating_add)
            .saturating_mul(samples.max(1));
        let most = (BUDGET / each).clamp(TRIALS.0, TRIALS.1) as usize;

        let (mut trials, mut tried) = (Vec::new(), Vec::new());
        let is_own = self.measurement.matched.is_none();
        if let Some(overflow) = self.overflow().filter(|_| is_own) {
            let fixes = [Some(Vec::new()), overflow.fixes.ok()].into_iter().flatten();
            trials.extend(fixes.map(|fixes| Trial { fixes, is_fp16: true }));
        }
        for op in self.suspects() {
            let sets = self.sets(op).into_iter().chain(self.chains(op));
            let kept = sets.map(|ops| self.keep(&ops, Precision::Float));
            let rewrites = self.free_fixes(op).into_iter().filter(|_| is_own).map(|fix| vec![fix]);
            for trial in kept.chain(rewrites).map(Trial::of) {
                if !trial.fixes.is_empty() && !trials.contains(&trial) {
                    trials.push(trial);
                }
            }
            tried.push(op);
            if trials.len() + 1 >= most {
                break;
            }
        }
        (trials, tried)
    }
}
