//! The layers, ranked by how much the output recovered in the trials.

use super::causes::Cause;
use super::probes::Score;
use super::trials::{Evidence, Trial};
use super::tuning::{Fix, Precision};
use crate::ir::OpId;
use crate::samples::short;

/// A gain that is worth a fix: it halves the noise.
pub const NOTABLE_DB: f64 = 3.0;

#[derive(Clone, Debug)]
pub struct Remedy {
    pub fixes: Vec<Fix>,
    /// On the ranking samples.
    pub score: Score,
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
    /// On the ranking samples, as are the remedies' scores.
    pub baseline: Score,
    /// The first op that overflows fp16, and the output when float ops run in fp16.
    pub overflow: Option<(Layer, Option<Score>)>,
}

impl Remedy {
    /// How many ops leave their precision.
    pub fn ops_changed(&self) -> usize {
        self.fixes.iter().filter(|fix| matches!(fix, Fix::Keep(..))).count()
    }
}

impl Diagnosis {
    /// `scores` follow [`Evidence::trials`].
    pub fn new(evidence: &Evidence, scores: &[(usize, Score)]) -> Self {
        let (trials, tried) = evidence.trials();
        let score = |trial: &Trial| {
            let position = trials.iter().position(|known| known == trial)?;
            Some(&scores.iter().find(|(at, _)| *at == position)?.1)
        };
        let remedy = |fixes: Vec<Fix>, is_fp16: bool| {
            let (before, trial) =
                (score(&Trial { fixes: Vec::new(), is_fp16 })?, Trial { fixes, is_fp16 });
            let score = score(&trial)?.clone();
            Some(Remedy { gain_db: score.db() - before.db(), fixes: trial.fixes, score })
        };
        let unranked = |op: OpId| {
            let (own, so_far) = evidence.errors(op);
            Layer {
                op,
                own_db: own.db(),
                so_far_db: so_far.db(),
                recovery_db: None,
                kept: Vec::new(),
                cause: None,
                remedies: Vec::new(),
            }
        };
        let ranked = |op: OpId| {
            let sets = evidence.sets(op);
            let [alone, pair, readers] =
                sets.each_ref().map(|ops| remedy(evidence.keep(ops, Precision::Float), false));
            let (alone, pair, readers) = (alone?, pair?, readers?);
            // What the readers recover without this op is theirs, unless it takes both.
            let needs_both = pair.gain_db - readers.gain_db > pair.gain_db / 4.0;
            let (recovery, kept) = match needs_both && pair.gain_db > alone.gain_db {
                true => (pair.gain_db, &sets[1]),
                false => (alone.gain_db, &sets[0]),
            };
            let free =
                evidence.free_fixes(op).into_iter().filter_map(|fix| remedy(vec![fix], false));
            let is_new = needs_both && pair.fixes != alone.fixes;
            let mut remedies: Vec<Remedy> =
                free.chain([alone]).chain(is_new.then_some(pair)).collect();
            let best = remedies.iter().map(|remedy| remedy.gain_db).fold(0.0, f64::max);
            remedies.retain(|remedy| {
                remedy.gain_db >= NOTABLE_DB.min(best / 2.0).max(0.5)
                    && evidence.measurement.matched.is_none()
            });
            // The fewest ops changed, among those that recover most of what can be.
            let falls_short = |remedy: &Remedy| {
                remedy.gain_db < (0.7 * best).max(best - 4.0 * NOTABLE_DB).min(best - NOTABLE_DB)
            };
            remedies.sort_by(|a, b| {
                let order = |remedy: &Remedy| (falls_short(remedy), remedy.ops_changed());
                order(a).cmp(&order(b)).then(b.gain_db.total_cmp(&a.gain_db))
            });
            let cause = (recovery >= 1.0).then(|| evidence.cause(op));
            Some(Layer {
                recovery_db: Some(recovery),
                kept: kept.clone(),
                cause,
                remedies,
                ..unranked(op)
            })
        };
        let layer = |&op: &OpId| {
            tried.contains(&op).then(|| ranked(op)).flatten().unwrap_or_else(|| unranked(op))
        };
        let mut layers: Vec<Layer> = evidence.layers.iter().map(layer).collect();
        layers.sort_by(|a, b| {
            let [recovery, other] = [a, b].map(|layer| layer.recovery_db.unwrap_or(f64::MIN));
            let [own, other_own] = [a, b].map(|layer| layer.own_db.unwrap_or(f64::MAX));
            other.total_cmp(&recovery).then(own.total_cmp(&other_own))
        });

        let overflow = evidence.overflow().map(|found| {
            let why_not = found.fixes.as_ref().err().map(|reason| format!(" It cannot be scaled down: {reason}."));
            let message = format!(
                "Its result reaches {}, past 65504, the largest fp16 number. On a GPU that computes in fp16 it becomes infinite.{}",
                short(found.largest),
                why_not.unwrap_or_default()
            );
            let remedies = Vec::from_iter(found.fixes.ok().and_then(|fixes| remedy(fixes, true)));
            let (recovery_db, cause) = (remedies.first().map(|remedy| remedy.gain_db), Some(Cause { code: "fp16-overflow", message }));
            let in_fp16 = score(&Trial { fixes: Vec::new(), is_fp16: true }).cloned();
            (Layer { recovery_db, cause, remedies, ..unranked(found.op) }, in_fp16)
        });
        if let Some((first, _)) = overflow.as_ref().filter(|_| evidence.setup.is_fp16()) {
            layers.retain(|layer| layer.op != first.op);
            layers.insert(0, first.clone());
        }
        Self { layers, baseline: score(&Trial::default()).cloned().unwrap_or_default(), overflow }
    }
}
