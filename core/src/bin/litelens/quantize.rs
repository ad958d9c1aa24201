//! `litelens quantize`.

use crate::console::Console;
use crate::files;
use crate::input::{Input, parse_output};
use crate::sampling::{Calibrating, Sampling};
use crate::target::Target;
use clap::{ArgGroup, Args};
use litelens::diagnostic::{Error, Result};
use litelens::panel::{Block, Tone};
use litelens::quant::{Mode, Recipe};
use litelens::workspace::quantize::{Report, Request, megabytes, size_change};
use litelens::workspace::{Format, Workspace};
use serde::Serialize;
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  litelens quantize model.tflite --preset dynamic-int8 -o smaller.tflite
  litelens quantize model.tflite --recipe recipe.json --target gpu -o smaller.tflite
  litelens quantize model.tflite --fit 2.5 --save-recipe recipe.json -o smaller.tflite
  litelens quantize model.tflite --preset static-int8 --samples images.npy -o int8.tflite";

const PRESETS: &str = "\
fp16
dynamic-int8, dynamic-int4, dynamic-int2              integer weights and kernels
weight-only-int8, weight-only-int4, weight-only-int2  integer weights, float kernels
static-int8, static-16x8                              all integers; they need --samples
float                                                 no change

Options follow after commas, as in dynamic-int4,block32,octav:
per-channel, per-tensor, block32, block64, block128, block256; min-max, octav, rms, search;
symmetric, asymmetric; nearest, balanced";

/// Write a quantized model
#[derive(Args)]
#[command(after_help = EXAMPLES, group(ArgGroup::new("how").required(true).multiple(true)))]
pub struct Quantize {
    #[command(flatten)]
    input: Input,
    /// Ends in .tflite or .mlir
    #[arg(short, long, value_parser = parse_output)]
    output: (PathBuf, Format),
    /// fp16, dynamic-int8, weight-only-int8, weight-only-int4, static-int8 or static-16x8
    #[arg(long, group = "how", value_parser = Recipe::preset, long_help = PRESETS)]
    preset: Option<Recipe>,
    /// Rules in ai-edge-quantizer's JSON
    #[arg(long, group = "how", value_name = "FILE", conflicts_with = "preset")]
    recipe: Option<PathBuf>,
    /// A preset for the ops whose output names match, such as 'logits=float'
    #[arg(long, group = "how", value_name = "REGEX=PRESET", value_parser = parse_rule)]
    rule: Vec<(String, Mode)>,
    /// Pick the bits of each weight so that the file has at most this many megabytes
    #[arg(long, group = "how", value_name = "MB", value_parser = megabytes)]
    #[arg(conflicts_with_all = ["recipe", "rule"])]
    fit: Option<u64>,
    /// Also write the rules that were used
    #[arg(long, value_name = "FILE")]
    save_recipe: Option<PathBuf>,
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

fn parse_rule(text: &str) -> Result<(String, Mode)> {
    let (regex, mode) = text.rsplit_once('=').ok_or_else(|| Error::new("it needs an `=`"))?;
    Recipe::default().add(regex, mode)?;
    Ok((regex.into(), mode.parse()?))
}

pub fn read_recipe(path: &std::path::Path) -> Result<Recipe> {
    let text = std::fs::read_to_string(path).map_err(Error::from);
    text.and_then(|text| Recipe::parse(&text)).map_err(|error| error.within(path.display()))
}

impl Quantize {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        console.with_model(&self.input, |console, workspace| {
            let mut recipe = self.read_recipe()?;
            self.target.apply(workspace)?;
            let on_target = self.target.is_given();
            if let Some(bytes) = self.fit {
                recipe =
                    workspace.fit(bytes, &recipe, on_target, &mut console.progress("Fitting"))?;
            }
            self.write(console, workspace, &recipe, on_target)
        })
    }

    fn read_recipe(&self) -> Result<Recipe> {
        let given = self.recipe.as_deref().map(read_recipe).transpose()?.or(self.preset.clone());
        let mut recipe = given.unwrap_or_default();
        self.rule.iter().for_each(|(regex, mode)| recipe.set(regex, Some(*mode)));
        Ok(recipe)
    }

    fn write(
        &self,
        console: &mut Console,
        workspace: &Workspace,
        recipe: &Recipe,
        on_target: bool,
    ) -> Result<()> {
        let (path, format) = &self.output;
        let size = |path: &PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
        let (bytes_before, mut report) = (size(&self.input.file), Report::default());
        let calibrated = self.calibrating.calibrate(console, workspace, recipe, &self.sampling)?;
        let recipe = calibrated.as_ref().map_or(recipe, |calibrated| &calibrated.recipe);
        let calibration = calibrated.as_ref().map(|calibrated| calibrated.calibration());
        files::replace(path, |sink| {
            let mut progress = console.progress("Quantizing");
            report = workspace.quantize(
                Request { recipe, calibration, on_target },
                *format,
                sink,
                &mut progress,
            )?;
            Ok(())
        })?;
        if let Some(path) = &self.save_recipe {
            files::replace(path, |sink| Ok(sink.write_all(recipe.to_json().as_bytes())?))?;
        }
        report.warnings.iter().for_each(|warning| console.warn(warning));
        let outcome = Outcome { bytes_before, bytes_after: size(path), report };
        console.print(&outcome, || {
            let sizes = size_change(outcome.bytes_before, outcome.bytes_after);
            let verdict = Block::text(Tone::Verdict, format!("Wrote {}: {sizes}", path.display()));
            let placement = outcome.report.placement.as_ref();
            let placement = placement.map(|change| Block::text(Tone::Plain, change.to_string()));
            outcome.report.blocks().into_iter().chain(placement).chain([verdict]).collect()
        })
    }
}
