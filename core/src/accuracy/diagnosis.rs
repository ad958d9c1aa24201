//! The layers, ranked by how much the output recovered in the trials.

use super::causes::{Cause, Overflow};
use super::probes::Score;
use super::trials::{Evidence, Trial};
use super::tuning::{Fix, Precision};
use crate::ir::OpId;
use crate::samples::short;

/// A gain that is worth a fix: it halves the noise.
pub const NOTABLE_DB: f64 = 3.0;
/// What a healthy int8 model reaches.
const HEALTHY_DB: f64 = 30.0;

#[derive(Clone, Debug)]
pub struct Remedy {
    pub fixes: Vec<Fix>,
    /// The output's quality with them, on the ranking samples.
    pub db: f64,
    pub gain_db: f64,
}

#[derive(Clone, Debug)]
pub struct Layer {
    pub op: OpId,
    pub own_db: Option<f64>,
    pub so_far_db: Option<f64>,
    /// None if it was not shortlisted.
    pub recovery_db: Option<f64>,
    /// The ops that were kept float for that recovery.
    pub kept: Vec<OpId>,
    pub cause: Option<Cause>,
    /// The one to offer is first.
    pub remedies: Vec<Remedy>,
}

pub struct Diagnosis {
    /// Worst first.
    pub layers: Vec<Layer>,
    /// On the ranking samples, as are the remedies' figures.
    pub baseline: Score,
    /// The first op that overflows fp16, and the output's dB when float ops run in fp16.
    pub overflow: Option<(Layer, Option<f64>)>,
}

impl Remedy {
    /// How many ops leave their precision.
    pub fn ops_changed(&self) -> usize {
        self.fixes.iter().filter(|fix| matches!(fix, Fix::Keep(..))).count()
    }

    /// The gain, up to where the fault is gone. Past that, dB grow without bound as the last ops
    /// turn float, and say nothing of which fix is better.
    fn useful_db(&self) -> f64 {
        let before = self.db - self.gain_db;
        self.gain_db.min((HEALTHY_DB - before).max(4.0 * NOTABLE_DB))
    }
}

struct Judge<'j> {
    evidence: &'j Evidence<'j>,
    trials: Vec<Trial>,
    baseline_db: f64,
    scores: &'j [(usize, f64)],
}

impl Diagnosis {
    /// `scores` follow [`Evidence::trials`].
    pub fn new(evidence: &Evidence, scores: &[(usize, f64)]) -> Self {
        let (trials, tried) = evidence.trials();
        let baseline = evidence.measurement.baseline();
        let judge = Judge { evidence, trials, baseline_db: baseline.db(), scores };
        let layer = |&op: &OpId| {
            tried
                .contains(&op)
                .then(|| judge.ranked(op))
                .flatten()
                .unwrap_or_else(|| judge.unranked(op))
        };
        let mut layers: Vec<Layer> = evidence.layers.iter().map(layer).collect();
        layers.sort_by(|a, b| {
            let [recovery, other] = [a, b].map(|layer| layer.recovery_db.unwrap_or(f64::MIN));
            let [own, other_own] = [a, b].map(|layer| layer.own_db.unwrap_or(f64::MAX));
            other.total_cmp(&recovery).then(own.total_cmp(&other_own))
        });
        let overflow = evidence.overflow().map(|found| judge.overflowing(found));
        if let Some(first) = overflow.as_ref().filter(|_| evidence.setup.is_fp16()) {
            layers.retain(|layer| layer.op != first.op);
            layers.insert(0, first.clone());
        }
        let overflow = overflow.map(|layer| (layer, judge.db(&[], true)));
        Self { layers, baseline, overflow }
    }
}

impl Judge<'_> {
    fn db(&self, fixes: &[Fix], is_fp16: bool) -> Option<f64> {
        if fixes.is_empty() && !is_fp16 {
            return Some(self.baseline_db);
        }
        let position = self
            .trials
            .iter()
            .position(|trial| trial.fixes == fixes && trial.is_fp16 == is_fp16)?;
        Some(self.scores.iter().find(|(at, _)| *at == position)?.1)
    }

    fn remedy(&self, fixes: Vec<Fix>, is_fp16: bool) -> Option<Remedy> {
        let (before, db) = (self.db(&[], is_fp16)?, self.db(&fixes, is_fp16)?);
        Some(Remedy { gain_db: db - before, fixes, db })
    }

    fn unranked(&self, op: OpId) -> Layer {
        let (own, so_far) = self.evidence.errors(op);
        let (kept, remedies) = Default::default();
        Layer {
            op,
            own_db: own.db(),
            so_far_db: so_far.db(),
            recovery_db: None,
            kept,
            cause: None,
            remedies,
        }
    }

    fn ranked(&self, op: OpId) -> Option<Layer> {
        let (evidence, sets) = (self.evidence, self.evidence.sets(op));
        let [alone, pair, readers] =
            sets.each_ref().map(|ops| self.remedy(evidence.keep(ops, Precision::Float), false));
        let (alone, pair, readers) = (alone?, pair?, readers?);
        // What the readers recover without this op is theirs, unless it takes both.
        let added = pair.useful_db() - readers.useful_db();
        let has_fault = |op: &OpId| evidence.particular_cause(*op).is_some();
        let is_theirs = readers.gain_db >= 2.0 * NOTABLE_DB
            && !has_fault(&op)
            && (added < readers.useful_db() || sets[2].iter().any(has_fault));
        let is_visible = has_fault(&op) && pair.gain_db - readers.gain_db > pair.gain_db / 4.0;
        let needs_both = !is_theirs
            && (added > pair.useful_db() / 4.0 || is_visible)
            && pair.gain_db > alone.gain_db;
        let (recovery, kept) = match needs_both {
            true => (pair.gain_db, &sets[1]),
            // An op that only moves values turns float with its neighbour, and lends it its gain.
            false if is_theirs => (alone.gain_db.min(added).min(readers.gain_db / 2.0), &sets[0]),
            false => (alone.gain_db, &sets[0]),
        };
        let chain = self.needed_chain(op);
        let (recovery, kept) =
            chain.as_ref().map_or((recovery, kept), |(ops, fix)| (fix.gain_db, ops));
        let kept = kept.clone();
        let free =
            evidence.free_fixes(op).into_iter().filter_map(|fix| self.remedy(vec![fix], false));
        let mut remedies: Vec<Remedy> = free
            .chain([alone])
            .chain(needs_both.then_some(pair))
            .chain(chain.map(|(_, fix)| fix))
            .collect();
        let best = remedies.iter().map(Remedy::useful_db).fold(0.0, f64::max);
        let is_own = evidence.measurement.matched.is_none();
        remedies.retain(|remedy| is_own && remedy.gain_db >= (best / 2.0).clamp(0.5, NOTABLE_DB));
        // The fewest ops changed, among those that recover most of what can be.
        let order = |remedy: &Remedy| {
            (remedy.useful_db() < (0.6 * best).min(best - NOTABLE_DB), remedy.ops_changed())
        };
        remedies.sort_by(|a, b| order(a).cmp(&order(b)).then(b.gain_db.total_cmp(&a.gain_db)));
        let cause = (recovery >= 1.0).then(|| evidence.cause(op));
        Some(Layer { recovery_db: Some(recovery), kept, cause, remedies, ..self.unranked(op) })
    }

    /// The op's shortest chain that recovers far more than any of its ops does with its readers.
    fn needed_chain(&self, op: OpId) -> Option<(Vec<OpId>, Remedy)> {
        let remedy = |ops: &[OpId]| self.remedy(self.evidence.keep(ops, Precision::Float), false);
        self.evidence.chains(op).into_iter().find_map(|chain| {
            let whole = remedy(&chain).filter(|whole| whole.gain_db >= 2.0 * NOTABLE_DB)?;
            let mut parts = chain.iter().filter_map(|&op| remedy(&self.evidence.sets(op)[1]));
            let is_needed = parts.all(|part| part.useful_db() < whole.useful_db() / 2.0);
            is_needed.then_some((chain, whole))
        })
    }

    fn overflowing(&self, Overflow { op, largest, fixes }: Overflow) -> Layer {
        let why_not =
            fixes.as_ref().err().map(|reason| format!(" It cannot be scaled down: {reason}."));
        let message = format!(
            "Its result reaches {}, past 65504, the largest fp16 number. On a GPU that computes in fp16 it becomes infinite.{}",
            short(largest),
            why_not.unwrap_or_default()
        );
        let remedies = Vec::from_iter(fixes.ok().and_then(|fixes| self.remedy(fixes, true)));
        let (recovery_db, cause) = (
            remedies.first().map(|remedy| remedy.gain_db),
            Some(Cause { code: Cause::OVERFLOW, message }),
        );
        Layer { recovery_db, cause, remedies, ..self.unranked(op) }
    }
}
