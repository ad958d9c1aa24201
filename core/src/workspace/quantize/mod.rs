//! Quantizing an open model.

mod report;

pub use report::{LeftFloat, Report, TensorReport, decibels, percent, size_change};

use super::{Format, Workspace};
use crate::diagnostic::Result;
use crate::fail;
use crate::ir::Model;
use crate::panel::{Progress, Settings};
use crate::quant::activations::Ranges;
use crate::quant::{Plan, Recipe, Scopes};
use std::io::Write;

/// The page's settings: a recipe's JSON, which wins, and a preset's name.
pub const RECIPE: &str = "recipe";
pub const PRESET: &str = "preset";

/// None if the user has chosen neither a recipe nor a preset.
pub fn chosen_recipe(settings: &Settings) -> Result<Option<Recipe>> {
    let preset = || settings.get(PRESET).map(Recipe::preset);
    settings.get(RECIPE).map(Recipe::parse).or_else(preset).transpose()
}

/// A word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./,=:+@".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}

/// What static rules need.
#[derive(Clone, Copy)]
pub struct Calibration<'c> {
    /// The model that was calibrated, if it is an edited copy of the open one.
    pub model: Option<&'c Model>,
    pub ranges: &'c Ranges,
}

impl Workspace {
    pub(super) fn plan_recipe(
        &self,
        model: &Model,
        recipe: &Recipe,
        scopes: &Scopes,
    ) -> Result<Plan> {
        Plan::new(model, recipe, scopes)
    }

    /// Writes the model as the recipe makes it.
    pub fn quantize(
        &self,
        recipe: &Recipe,
        calibration: Option<Calibration>,
        format: Format,
        sink: &mut dyn Write,
        progress: Progress,
    ) -> Result<Report> {
        if let Some(error) = self.first_error() {
            fail!("the model has errors, so it cannot be written whole. The first: {error}");
        }
        let model = calibration.and_then(|calibration| calibration.model).unwrap_or(&self.model);
        let plan = self.plan_recipe(model, recipe, &Scopes::new(model))?;
        let ranges = calibration.map(|calibration| calibration.ranges);
        let quantization = plan.apply(model, ranges, &mut |share| progress(0.9 * share))?;
        let report = self.report(model, &quantization);
        self.export_edited(&quantization.model, format, sink)?;
        progress(1.0);
        Ok(report)
    }
}
