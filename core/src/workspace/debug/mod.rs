//! Finding and fixing a loss of accuracy.

mod listing;
mod report;
mod words;

pub use listing::Listing;
pub use report::Reporter;
pub use words::{describe_fixes, fix_flags, quality};

use super::Workspace;
use crate::accuracy::{
    Calibration, Diagnosis, Evidence, Fix, Measurement, Names, Part, Prepared, Runner, Score,
    Scorer, Setup, Tuning, WHOLE, search,
};
use crate::diagnostic::Result;
use crate::ir::Model;
use crate::panel::Progress;
use crate::quant::Recipe;
use crate::quant::activations::Ranges;
use crate::samples::Samples;
use crate::{fail, ops, place, tflite};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// What a quantized model comes to.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Effect {
    /// On all samples.
    pub score: Score,
    /// None if it cannot be written as a `.tflite` file.
    pub bytes: Option<u64>,
    /// The target, and how many of how many ops it is predicted to run.
    pub placement: (String, usize, usize),
}

/// One worker's part of the second pass.
#[derive(Default, Serialize, Deserialize)]
pub struct Measured {
    pub measurement: Measurement,
    pub effect: Effect,
}

/// One worker's part of the third pass.
#[derive(Default, Serialize, Deserialize)]
pub struct Ranked {
    /// Each trial's position, and its output's quality in dB.
    pub scores: Vec<(usize, f64)>,
    /// Without the fixes, if there are any.
    pub unfixed: Option<Effect>,
}

/// More fixes, and the model with them.
#[derive(Clone, Serialize, Deserialize)]
pub struct Improved {
    pub fixes: Vec<Fix>,
    pub effect: Effect,
    pub goal_db: Option<f64>,
}

/// All that [`Workspace::quantize`] needs.
pub struct Calibrated<'w> {
    pub model: Prepared<'w>,
    pub recipe: Recipe,
    pub ranges: Ranges,
    /// The ops that could not run.
    pub warnings: Vec<String>,
}

pub fn check_goal(db: f64) -> Result<()> {
    if !(0.0..=100.0).contains(&db) {
        fail!("the quality to reach must be from 0 to 100 dB");
    }
    Ok(())
}

impl Measured {
    pub fn merged(parts: Vec<Self>) -> Self {
        let effect = parts.first().map(|first| first.effect.clone()).unwrap_or_default();
        let measurement = Measurement::merged(parts.into_iter().map(|part| part.measurement));
        Self { effect: Effect { score: measurement.score.clone(), ..effect }, measurement }
    }
}

impl Ranked {
    pub fn merged(parts: Vec<Self>) -> Self {
        let unfixed = parts.iter().find_map(|part| part.unfixed.clone());
        Self { scores: parts.into_iter().flat_map(|part| part.scores).collect(), unfixed }
    }
}

impl<'w> Calibrated<'w> {
    pub fn new(
        setup: &Setup<'w>,
        model: Prepared<'w>,
        calibration: &Calibration,
        samples: &[Samples],
    ) -> Result<Self> {
        let entries: Vec<_> = samples.iter().map(|samples| samples.function).collect();
        let (recipe, ranges) = (setup.full_recipe()?, setup.ranges(&model, calibration, &entries));
        Ok(Self { model, recipe, ranges, warnings: calibration.failures.clone() })
    }

    pub fn calibration(&self) -> super::quantize::Calibration<'_> {
        super::quantize::Calibration { model: Some(&self.model), ranges: &self.ranges }
    }
}

impl Workspace {
    /// `on_target` is as in [`super::quantize::Request`].
    pub fn setup(&self, recipe: Recipe, tuning: Tuning, on_target: bool) -> Result<Setup<'_>> {
        if let Some(error) = self.first_error() {
            fail!("the model has errors. The first: {error}");
        }
        tuning.check(&recipe)?;
        let (model, mut names) = (&self.model, Names::default());
        for function in &self.functions {
            let working =
                function.ops.iter().map(|&op| &model[op]).filter(|op| !ops::is_constant(op));
            for &value in
                model.arguments(function.op).iter().chain(working.flat_map(|op| &op.results))
            {
                names.add(&function.name, self.tensor_name(function, value), value);
            }
        }
        tuning.fixes.iter().try_for_each(|fix| names.value(fix.tensor()).map(drop))?;
        let target = on_target.then(|| self.profile());
        let planner = Arc::new(move |model: &Model, recipe: &Recipe, scopes: &_| {
            super::quantize::plan_for(target, model, recipe, scopes)
        });
        Ok(Setup {
            source: model,
            names: Arc::new(names),
            scopes: Arc::default(),
            planner,
            recipe,
            tuning,
        })
    }

    /// Applies the fixes, and runs the samples of each signature.
    pub fn calibrate<'w>(
        &self,
        setup: &Setup<'w>,
        samples: &[Samples],
        progress: Progress,
    ) -> Result<Calibrated<'w>> {
        let (model, mut parts) = (setup.prepare()?, Vec::new());
        for (done, one) in samples.iter().enumerate() {
            let progress = &mut |share| progress((done as f32 + share) / samples.len() as f32);
            parts.push(Calibration::run(&model, one, setup.detail(), WHOLE, progress)?);
        }
        Calibrated::new(setup, model, &Calibration::merged(parts), samples)
    }

    pub fn measure_layers(
        &self,
        runner: &Runner,
        part: Part,
        progress: Progress,
    ) -> Result<Measured> {
        let (measurement, made) = runner.measure(part, progress)?;
        let model = made.as_ref().or(runner.against).filter(|_| part.0 == 0);
        let effect =
            model.map(|model| self.effect(model, measurement.score.clone())).unwrap_or_default();
        Ok(Measured { measurement, effect })
    }

    pub fn rank_layers(
        &self,
        runner: &Runner,
        evidence: &Evidence,
        part: Part,
        progress: Progress,
    ) -> Result<Ranked> {
        let baseline = runner.baseline()?.map(|made| made.model);
        let scores = Scorer::new(runner, baseline.as_ref())?.try_all(
            &evidence.trials().0,
            evidence.measurement,
            part,
            progress,
        )?;
        let mut ranked = Ranked { scores, unfixed: None };
        if part.0 + 1 == part.1 && !runner.setup.tuning.fixes.is_empty() && runner.against.is_none()
        {
            let mut unfixed = runner.setup.clone();
            unfixed.tuning.fixes.clear();
            ranked.unfixed = Some(self.try_model(runner, &runner.quantize_as(&unfixed)?.model)?);
        }
        Ok(ranked)
    }

    pub fn try_fixes(&self, runner: &Runner, fixes: Vec<Fix>) -> Result<Improved> {
        let effect = self.try_model(runner, &runner.quantize(&fixes)?.model)?;
        Ok(Improved { fixes, effect, goal_db: None })
    }

    /// The cheapest fixes that bring the output's signal to noise to the goal.
    pub fn reach(
        &self,
        runner: &Runner,
        evidence: &Evidence,
        diagnosis: &Diagnosis,
        goal_db: f64,
        progress: Progress,
    ) -> Result<Improved> {
        check_goal(goal_db)?;
        let found = search(runner, evidence, diagnosis, goal_db, &mut |share| progress(share))?;
        Ok(Improved {
            effect: self.effect(&found.model, found.score),
            fixes: found.fixes,
            goal_db: Some(goal_db),
        })
    }

    fn try_model(&self, runner: &Runner, model: &Model) -> Result<Effect> {
        Ok(self.effect(model, runner.score_all(model, &mut |_| {})?))
    }

    fn effect(&self, model: &Model, score: Score) -> Effect {
        let coverage = place::report::coverage(model, self.profile());
        let bytes = model
            .documents
            .first()
            .and_then(|document| tflite::written_size(model, document.module).ok());
        Effect {
            score,
            bytes,
            placement: (self.profile().title().to_string(), coverage.ops_on_target, coverage.ops),
        }
    }
}
