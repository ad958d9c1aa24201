//! Scores variants of the quantized model that differ from it in a few ops.
//!
//! A variant shares its packed weights, and takes each sample up where the two first differ.

use super::diagnosis::NOTABLE_DB;
use super::driver::{Part, each_sample, ranking_samples};
use super::measurement::Measurement;
use super::patches::Patches;
use super::probes::{Probes, Score};
use super::runner::Runner;
use super::trials::Trial;
use super::tuning::Fix;
use super::variant::{Bookmark, Reading, Variant};
use crate::diagnostic::Result;
use crate::exec::{Session, Tensor};
use crate::ir::Model;
use crate::panel::Progress;
use crate::samples::Samples;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::sync::Mutex;

pub struct Scorer<'s> {
    runner: &'s Runner<'s>,
    /// The quantized model that the variants are held against.
    baseline: Variant<'s>,
    /// By ranking sample.
    cases: FxHashMap<usize, Mutex<Option<Case>>>,
}

/// What is kept of a sample from one variant to the next.
struct Case {
    inputs: Vec<Tensor>,
    /// The float model's.
    reference: Reading,
    bookmark: Bookmark,
}

impl<'s> Scorer<'s> {
    /// `baseline` is the runner's quantized model, and None if that was made elsewhere.
    pub fn new(runner: &'s Runner<'s>, baseline: Option<&'s Model>) -> Result<Self> {
        let baseline = runner.quantized(baseline)?;
        let cases = ranking_samples(runner.samples).into_iter();
        Ok(Self { runner, baseline, cases: cases.map(|at| (at, Mutex::default())).collect() })
    }

    /// This worker's share of the trials: each one's position, and its output's quality in dB.
    pub fn try_all(
        &self,
        trials: &[Trial],
        measurement: &Measurement,
        (part, parts): Part,
        progress: Progress,
    ) -> Result<Vec<(usize, f64)>> {
        let setup = self.runner.setup;
        let first_op = |trial: &Trial| {
            trial.fixes.iter().map(|fix| setup.producer(fix.tensor()).ok()).min().flatten()
        };
        // In the model's order, so that each goes on from where the last one left it.
        let mut own: Vec<(usize, &Trial)> = trials.iter().enumerate().collect();
        own.sort_by_cached_key(|(_, trial)| first_op(trial));
        let own: Vec<_> = own.into_iter().skip(part).step_by(parts).collect();
        // Making a model takes one thread, so several are made at once if they share their weights.
        const MOST_AT_ONCE: usize = 4;
        let is_fp16_check = |trial: &Trial| trial.is_fp16 && !setup.is_fp16();
        let shares =
            |trial: &Trial| !is_fp16_check(trial) && !trial.fixes.iter().any(Fix::rewrites);
        let at_once = rayon::current_num_threads().min(MOST_AT_ONCE);
        let mut scores = Vec::new();
        for batch in
            own.chunk_by(|a, b| shares(a.1) && shares(b.1)).flat_map(|run| run.chunks(at_once))
        {
            let (positions, trials): (Vec<usize>, Vec<&Trial>) = batch.iter().copied().unzip();
            self.with(&trials, |at, score| {
                let done = scores.len() as f32;
                let progress = &mut |share| progress((done + share) / own.len() as f32);
                let db = match is_fp16_check(trials[at]) {
                    true => total(&score(&ranking_samples(self.runner.samples), progress)?).db(),
                    false => self.until_settled(measurement, score, progress)?,
                };
                scores.push((positions[at], db));
                Ok(())
            })?;
        }
        Ok(scores)
    }

    /// The output's quality in dB, on all ranking samples.
    pub fn try_one(&self, trial: &Trial) -> Result<f64> {
        let indices = ranking_samples(self.runner.samples);
        Ok(self.with(&[trial], |_, score| Ok(total(&score(&indices, &mut |_| {})?).db()))?[0])
    }

    /// Starts with the samples that have the most error, where any fault shows. If those agree on
    /// a small gain, the others would tell nothing new.
    fn until_settled(
        &self,
        measurement: &Measurement,
        score: Scores,
        progress: Progress,
    ) -> Result<f64> {
        const AGREEMENT_DB: f64 = 0.15;
        let (samples, before) = (self.runner.samples, &measurement.by_sample);
        let (whole, mut indices) = (measurement.baseline(), ranking_samples(samples));
        let mut first = indices.len();
        if !samples.is_stateful {
            let noise = |index: &usize| before.get(index).map_or(0.0, |own| own.share_of(&whole));
            indices.sort_by(|a, b| noise(b).total_cmp(&noise(a)));
            first = first.min((first / 4).max(2));
        }
        let ((first, rest), count) = (indices.split_at(first), indices.len() as f32);
        let share = first.len() as f32 / count;
        let mut scores = score(first, &mut |done| progress(done * share))?;
        let pairs = scores.iter().filter_map(|(index, after)| Some((before.get(index)?, after)));
        let (mut old, mut least, mut most) = (Score::default(), f64::MAX, f64::MIN);
        for (before, after) in pairs {
            let gain = after.db() - before.db();
            (least, most) = (least.min(gain), most.max(gain));
            old.add(before);
        }
        if !rest.is_empty() && most - least < AGREEMENT_DB && most < NOTABLE_DB {
            return Ok(whole.db() + total(&scores).db() - old.db());
        }
        scores.extend(score(rest, &mut |done| progress(share + done * (1.0 - share)))?);
        scores.sort_by_key(|(index, _)| *index);
        Ok(total(&scores).db())
    }

    /// Gives `work` each trial's place in the list, and a way to score its model on any samples.
    fn with<T>(
        &self,
        trials: &[&Trial],
        mut work: impl FnMut(usize, Scores) -> Result<T>,
    ) -> Result<Vec<T>> {
        let runner = self.runner;
        if runner.against.is_some() {
            let patched = |(at, trial): (usize, &&Trial)| {
                self.scoring(&self.baseline, &Patches::new(runner, trial)?, |score| work(at, score))
            };
            return trials.iter().enumerate().map(patched).collect();
        }
        let models = trials.par_iter().map(|trial| Ok(runner.quantize(&trial.fixes)?.model));
        let models: Vec<Model> = models.collect::<Result<_>>()?;
        let variants = models.par_iter().zip(trials).map(|(model, trial)| {
            self.baseline.like(model, runner, trial.is_fp16 || runner.setup.is_fp16())
        });
        let variants: Vec<Variant> = variants.collect::<Result<_>>()?;
        let score =
            |(at, variant)| self.scoring(variant, &Patches::default(), |score| work(at, score));
        let results = variants.iter().enumerate().map(score).collect();
        variants.into_par_iter().for_each(drop);
        models.into_par_iter().for_each(drop);
        results
    }

    fn scoring<T>(
        &self,
        variant: &Variant,
        patches: &Patches,
        work: impl FnOnce(Scores) -> T,
    ) -> T {
        let runner = self.runner;
        let (samples, probes, float, cases) =
            (runner.samples, &runner.probes, &runner.float, &self.cases);
        let run = Run { samples, probes, float, variant, patches };
        work(&|indices, progress| {
            let start = || ([float, variant].map(|model| model.program.session()), Vec::new());
            let states =
                each_sample(samples, indices, progress, start, |(sessions, all), index| {
                    let mut case = cases[&index].lock().expect("no thread panics with a case");
                    all.push((index, run.score(sessions, index, &mut case, cases.len())?));
                    Ok(())
                })?;
            // In the samples' order, so that threads cannot change the last digit and with it a tie.
            let mut scores: Vec<_> = states.into_iter().flat_map(|(_, scores)| scores).collect();
            scores.sort_by_key(|(index, _)| *index);
            Ok(scores)
        })
    }
}

/// Each of the given samples with its score.
type Scores<'s> = &'s dyn Fn(&[usize], Progress) -> Result<Vec<(usize, Score)>>;

fn total(scores: &[(usize, Score)]) -> Score {
    Score::sum(scores.iter().map(|(_, score)| score))
}

/// What the threads share of one trial.
struct Run<'r> {
    samples: &'r Samples,
    probes: &'r Probes,
    float: &'r Variant<'r>,
    variant: &'r Variant<'r>,
    patches: &'r Patches,
}

impl Run<'_> {
    fn score(
        &self,
        [of_float, session]: &mut [Session; 2],
        index: usize,
        case: &mut Option<Case>,
        case_count: usize,
    ) -> Result<Score> {
        /// In the bookmarks of all samples.
        const MOST_ELEMENTS: usize = 1 << 24;
        let Self { samples, variant, .. } = *self;
        let Case { inputs, reference, bookmark } = match case {
            Some(case) => case,
            None => {
                let inputs = samples.get(index)?;
                let reference = self.float.run(of_float, samples, &inputs, &mut ())?;
                let bookmark = Bookmark::with_room(MOST_ELEMENTS / case_count);
                case.insert(Case { inputs, reference, bookmark })
            }
        };
        let reading = match samples.is_stateful || variant.matching.is_some() {
            true => variant.run(session, samples, inputs, &mut self.patches.observer(variant))?,
            false => variant.run_from(bookmark, session, inputs)?,
        };
        Ok(self.probes.score(reference, &reading, samples, index))
    }
}
