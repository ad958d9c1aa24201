//! `litelens quantize`.

mod calibrating;
mod rules;

pub use calibrating::Calibrating;
pub use rules::Rules;

use crate::console::{Console, usage};
use crate::files;
use crate::input::{Input, parse_output};
use crate::sampling::Sampling;
use crate::target::Target;
use clap::{ArgGroup, Args};
use litelens::diagnostic::Result;
use litelens::format::scaled;
use litelens::panel::{Block, Tone};
use litelens::quant::Recipe;
use litelens::workspace::quantize::{Report, Request, megabytes};
use litelens::workspace::words::size_change;
use litelens::workspace::{Format, Workspace};
use serde::Serialize;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  litelens quantize model.tflite --preset dynamic-int8 -o smaller.tflite
  litelens quantize model.tflite --recipe recipe.json --target gpu -o smaller.tflite
  litelens quantize model.tflite --fit 2.5 --save-recipe recipe.json -o smaller.tflite
  litelens quantize model.tflite --preset static-int8 --samples images.npy -o int8.tflite";

/// Write a quantized model
#[derive(Args)]
#[command(after_help = EXAMPLES)]
#[command(group(ArgGroup::new("how").args(["preset", "recipe", "rule", "fit"]).required(true).multiple(true)))]
pub struct Quantize {
    #[command(flatten)]
    input: Input,
    /// Ends in .tflite or .mlir
    #[arg(short, long, value_parser = parse_output)]
    output: (PathBuf, Format),
    #[command(flatten)]
    rules: Rules,
    /// Pick the bits of each weight so that the file has at most this many megabytes. Of a preset,
    /// it keeps only whether the kernels are dynamic
    #[arg(long, value_name = "MB", value_parser = megabytes)]
    #[arg(conflicts_with_all = ["recipe", "rule", "Calibrating"])]
    fit: Option<u64>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    calibrating: Calibrating,
}

#[derive(Serialize)]
struct Outcome {
    bytes_before: u64,
    bytes_after: u64,
    #[serde(flatten)]
    report: Report,
}

impl Quantize {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        let mut recipe = self.rules.read(Recipe::default())?;
        usage(self.check(&recipe));
        console.with_model(&self.input, |console, workspace| {
            self.target.apply(workspace)?;
            let on_target = self.target.is_given();
            if let Some(bytes) = self.fit {
                recipe =
                    workspace.fit(bytes, &recipe, on_target, &mut console.progress("Fitting"))?;
            }
            self.write(console, workspace, &recipe, on_target)
        })
    }

    fn check(&self, recipe: &Recipe) -> Result<()> {
        self.target.check_for_quantizing()?;
        self.calibrating.check(recipe)?;
        if self.calibrating.tuning()?.needs_samples(recipe) && self.fit.is_none() {
            self.sampling.options()?;
        }
        Ok(())
    }

    fn write(
        &self,
        console: &mut Console,
        workspace: &Workspace,
        recipe: &Recipe,
        on_target: bool,
    ) -> Result<()> {
        let (path, format) = &self.output;
        let calibrated = self.calibrating.calibrate(console, workspace, recipe, &self.sampling)?;
        let recipe = calibrated.as_ref().map_or(recipe, |calibrated| &calibrated.recipe);
        let calibration = calibrated.as_ref().map(|calibrated| calibrated.calibration());
        let report = files::replace(path, |sink| {
            let request = Request { recipe, calibration, on_target };
            workspace.quantize(request, *format, sink, &mut console.progress("Quantizing"))
        })?;
        self.rules.save(recipe)?;
        report.warnings.iter().for_each(|warning| console.warn(warning));
        let (bytes_before, bytes_after) = (workspace.file_bytes(), path.metadata()?.len());
        let outcome = Outcome { bytes_before, bytes_after, report };
        console.print(&outcome, || {
            let sizes = match workspace.is_text() == (*format != Format::Tflite) {
                true => size_change(bytes_before, bytes_after),
                false => scaled(bytes_after, "B"),
            };
            let verdict = Block::text(Tone::Verdict, format!("Wrote {}: {sizes}", path.display()));
            let placement = outcome.report.placement.as_ref();
            let placement = placement.map(|change| Block::text(Tone::Plain, change.to_string()));
            outcome.report.blocks().into_iter().chain(placement).chain([verdict]).collect()
        })
    }
}
