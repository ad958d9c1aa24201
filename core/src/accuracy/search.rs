//! The cheapest mix of precisions that reaches a given quality at the output.

use super::diagnosis::{Diagnosis, Layer, NOTABLE_DB};
use super::probes::Score;
use super::runner::Runner;
use super::scoring::Scorer;
use super::trials::{Evidence, Trial};
use super::tuning::{Fix, Precision};
use crate::diagnostic::Result;
use crate::ir::{Model, OpId};
use crate::ops;
use crate::panel::Progress;
use crate::quant::weight_uses;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many ops of a recipe that is good enough are tried back in their first precision.
const MOST_TAKEN_BACK: usize = 16;

pub struct Found {
    pub model: Model,
    pub fixes: Vec<Fix>,
    /// On all samples. It is below the goal only if even float ops cannot reach that.
    pub score: Score,
}

struct Search<'s> {
    scorer: Scorer<'s>,
    evidence: &'s Evidence<'s>,
    /// Each op's shares of the model's arithmetic, weights and ops, summed.
    costs: FxHashMap<OpId, f64>,
    /// The fixes that cost nothing.
    free: Vec<Fix>,
    trials: f32,
    progress: Progress<'s>,
}

pub fn search(
    runner: &Runner,
    evidence: &Evidence,
    diagnosis: &Diagnosis,
    goal_db: f64,
    progress: Progress,
) -> Result<Found> {
    let baseline = runner.quantize(&[])?.model;
    let mut search = Search {
        scorer: Scorer::new(runner, Some(&baseline))?,
        evidence,
        costs: costs(evidence),
        free: Vec::new(),
        trials: 0.0,
        progress,
    };
    let mut reached = diagnosis.baseline.db();
    for remedy in diagnosis.layers.iter().flat_map(|layer| layer.remedies.first()) {
        if remedy.ops_changed() == 0 && remedy.gain_db >= NOTABLE_DB / 2.0 && reached < goal_db {
            let db = search.db(remedy.fixes.clone())?;
            if db > reached + 1.0 {
                search.free.extend(remedy.fixes.iter().cloned());
                reached = db;
            }
        }
    }
    let order = search.order(diagnosis);
    // The ranking samples can flatter a recipe, so one that falls short on all raises the aim.
    let (mut aim, mut tries) = (goal_db, 0);
    loop {
        let mut best: Option<(f64, Vec<Fix>)> = None;
        // An op costs about three times as much more in float as it does in int16.
        for (precision, price) in [(Precision::Int16, 1.0), (Precision::Float, 3.0)] {
            let Some(kept) = search.cheapest(&order, precision, aim)? else { continue };
            let cost = price * kept.iter().map(|op| search.costs[op]).sum::<f64>();
            if best.as_ref().is_none_or(|(least, _)| cost < *least) {
                best = Some((cost, evidence.keep(&kept, precision)));
            }
        }
        let is_last = best.is_none();
        let kept = best
            .map_or_else(|| evidence.keep(&evidence.layers, Precision::Float), |(_, fixes)| fixes);
        let fixes = [search.free.clone(), kept].concat();
        let model = runner.quantize(&fixes)?.model;
        let score = runner.score_all(&model, &mut |_| {})?;
        if score.db() >= goal_db || is_last {
            return Ok(Found { fixes, score, model });
        }
        tries += 1;
        aim += (goal_db - score.db()) + f64::from(tries * tries);
    }
}

fn costs(evidence: &Evidence) -> FxHashMap<OpId, f64> {
    let model = evidence.model;
    let sizes = |&op: &OpId| {
        let weights = weight_uses(model, &model[op])
            .filter_map(|weight| model[weight.stored].ty.element_count());
        [
            ops::multiply_accumulates(model, &model[op]) as f64,
            weights.map(|count| count as f64).sum(),
            1.0,
        ]
    };
    let sizes: Vec<[f64; 3]> = evidence.layers.iter().map(sizes).collect();
    let totals = [0, 1, 2].map(|kind| sizes.iter().map(|size| size[kind]).sum::<f64>().max(1.0));
    let shares =
        sizes.iter().map(|size| size.iter().zip(totals).map(|(size, total)| size / total).sum());
    evidence.layers.iter().copied().zip(shares).collect()
}

impl Search<'_> {
    fn db(&mut self, fixes: Vec<Fix>) -> Result<f64> {
        const USUAL_TRIALS: f32 = 20.0;
        self.trials += 1.0;
        (self.progress)(1.0 - (-self.trials / USUAL_TRIALS).exp());
        let trial = Trial::of([self.free.clone(), fixes].concat());
        self.scorer.try_one(&trial)
    }

    /// The layers, by the noise that each took away for its cost. Each brings its readers, since
    /// its result is rounded for as long as they are.
    fn order(&self, diagnosis: &Diagnosis) -> Vec<OpId> {
        let is_mended = |layer: &Layer| {
            self.free.iter().any(|fix| Some(fix.tensor()) == self.evidence.name(layer.op))
        };
        let worth = |layer: &Layer| {
            let cost: f64 =
                self.evidence.sets(layer.op)[1].iter().filter_map(|op| self.costs.get(op)).sum();
            let measured = layer.recovery_db.filter(|&db| db > 0.0 && !is_mended(layer));
            let own = 10f64.powf(-layer.own_db.unwrap_or(f64::MAX) / 10.0);
            [measured.map_or(0.0, |db| 1.0 - 10f64.powf(-db / 10.0)), own].map(|noise| noise / cost)
        };
        let mut layers: Vec<_> =
            diagnosis.layers.iter().map(|layer| (worth(layer), layer)).collect();
        layers.sort_by(|(a, _), (b, _)| b[0].total_cmp(&a[0]).then(b[1].total_cmp(&a[1])));
        let mut seen = FxHashSet::default();
        let sets = layers
            .into_iter()
            .flat_map(|(_, layer)| [&self.evidence.sets(layer.op)[1][..], &layer.kept].concat());
        sets.filter(|op| self.costs.contains_key(op) && seen.insert(*op)).collect()
    }

    /// The shortest start of `order` that reaches the aim, less the ops that it can spare.
    fn cheapest(
        &mut self,
        order: &[OpId],
        precision: Precision,
        aim: f64,
    ) -> Result<Option<Vec<OpId>>> {
        let by_cost = self.costs.clone();
        let mut reaches = |ops: &[OpId]| {
            Ok::<_, crate::diagnostic::Error>(self.db(self.evidence.keep(ops, precision))? >= aim)
        };
        if !reaches(order)? {
            return Ok(None);
        }
        let (mut low, mut high) = (0, order.len());
        while low < high {
            let middle = (low + high) / 2;
            if reaches(&order[..middle])? { high = middle } else { low = middle + 1 }
        }
        let (mut kept, mut dearest) =
            (order[..high].to_vec(), order[..high.saturating_sub(1)].to_vec());
        dearest.sort_by(|a, b| by_cost[b].total_cmp(&by_cost[a]));
        for spared in dearest.into_iter().take(MOST_TAKEN_BACK) {
            let rest: Vec<OpId> = kept.iter().copied().filter(|&op| op != spared).collect();
            if reaches(&rest)? {
                kept = rest;
            }
        }
        kept.sort_unstable();
        Ok(Some(kept))
    }
}
