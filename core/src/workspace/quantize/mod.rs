//! Quantizing an open model.

mod report;
mod target;

pub(super) use report::grouped_notes;
pub use report::{LeftFloat, Report, TensorReport};
pub use target::PlacementChange;
pub(super) use target::plan_for;

use super::{Format, Workspace};
use crate::diagnostic::Result;
use crate::ir::Model;
use crate::panel::{Progress, Settings};
use crate::place::report::coverage;
use crate::quant::activations::Ranges;
use crate::quant::{self, Encodings, Mode, Plan, Recipe, Scopes};
use crate::{fail, tflite};
use std::io::Write;

/// The page's settings: a recipe's JSON, which wins, and a preset's name.
pub const RECIPE: &str = "recipe";
pub const PRESET: &str = "preset";
/// With a regex after it, the key of the mode for the ops that match. It wins over both.
pub const RULE: &str = "rule.";

/// None if the user has chosen neither a recipe nor a preset.
pub fn chosen_recipe(settings: &Settings) -> Result<Option<Recipe>> {
    let preset = || settings.get(PRESET).map(Recipe::preset);
    let base = settings.get(RECIPE).map(Recipe::parse).or_else(preset);
    base.map(|base| with_op_rules(base?, settings)).transpose()
}

/// Adds the choices that the user made for single ops.
pub fn with_op_rules(mut recipe: Recipe, settings: &Settings) -> Result<Recipe> {
    for (key, mode) in settings.iter() {
        key.strip_prefix(RULE).map(|regex| recipe.add(regex, mode)).transpose()?;
    }
    Ok(recipe)
}

/// The bytes in a size such as `2.5` or `2.5 MB`.
pub fn megabytes(text: &str) -> Result<u64> {
    let lowercase = text.trim().to_ascii_lowercase();
    match lowercase.trim_end_matches("mb").trim_end().parse::<f64>() {
        Ok(size) if size > 0.0 && size.is_finite() => Ok((size * 1e6).round() as u64),
        _ => fail!("`{text}` is not a size in megabytes, such as 2.5"),
    }
}

/// What static rules need.
#[derive(Clone, Copy)]
pub struct Calibration<'c> {
    /// The model that was calibrated, if it is an edited copy of the open one.
    pub model: Option<&'c Model>,
    pub ranges: &'c Ranges,
}

#[derive(Clone, Copy)]
pub struct Request<'r> {
    pub recipe: &'r Recipe,
    pub calibration: Option<Calibration<'r>>,
    /// Use only forms that the current target takes, and report placement before and after.
    pub on_target: bool,
}

impl Workspace {
    pub(super) fn plan_recipe(
        &self,
        model: &Model,
        recipe: &Recipe,
        scopes: &Scopes,
        on_target: bool,
    ) -> Result<Plan> {
        plan_for(on_target.then(|| self.profile()), model, recipe, scopes)
    }

    /// Writes the model as the recipe makes it.
    pub fn quantize(
        &self,
        request: Request,
        format: Format,
        sink: &mut dyn Write,
        progress: Progress,
    ) -> Result<Report> {
        let Request { recipe, calibration, on_target } = request;
        let model = calibration.and_then(|calibration| calibration.model).unwrap_or(&self.model);
        let plan = self.plan_recipe(model, recipe, &Scopes::new(model), on_target)?;
        let ranges = calibration.map(|calibration| calibration.ranges);
        let quantization =
            plan.apply(model, ranges, &Encodings::default(), &mut |share| progress(0.9 * share))?;
        self.export_edited(&quantization.model, format, sink)?;
        let placement = on_target.then(|| self.placement_change(&quantization.model));
        progress(1.0);
        Ok(Report { placement, ..self.report(model, &quantization) })
    }

    /// The recipe with the least error whose file has at most so many bytes. It is dynamic if
    /// `like` is.
    pub fn fit(
        &self,
        bytes: u64,
        like: &Recipe,
        on_target: bool,
        progress: Progress,
    ) -> Result<Recipe> {
        if like.needs_samples() {
            fail!("fitting a size works on weights alone, so it takes no static preset");
        }
        let (model, scopes) = (&self.model, Scopes::new(&self.model));
        let is_dynamic = like.rules.iter().any(|rule| matches!(rule.mode, Mode::Dynamic(_)));
        let size_of = |recipe: &Recipe| {
            self.tflite_size(&self.plan_recipe(model, recipe, &scopes, on_target)?.sketch(model))
        };
        quant::fit(model, &scopes, (bytes, is_dynamic), &size_of, progress)
    }

    pub(super) fn tflite_size(&self, edited: &Model) -> Result<u64> {
        tflite::written_size(edited, self.only_module()?)
    }

    pub(super) fn placement_change(&self, edited: &Model) -> PlacementChange {
        let (target, after) =
            (self.profile().title().to_string(), coverage(edited, self.profile()));
        PlacementChange { target, before: self.coverage(), after }
    }
}
