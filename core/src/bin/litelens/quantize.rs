//! `litelens quantize`.

use crate::console::Console;
use crate::files;
use crate::input::{Input, parse_output};
use crate::sampling::Sampling;
use crate::target::Target;
use clap::builder::PossibleValuesParser;
use clap::{ArgGroup, Args};
use litelens::diagnostic::{Error, Result};
use litelens::panel::{Block, Tone};
use litelens::quant::Recipe;
use litelens::workspace::quantize::{Report, size_change};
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
#[command(after_help = EXAMPLES, group(ArgGroup::new("how").required(true).multiple(true)))]
pub struct Quantize {
    #[command(flatten)]
    input: Input,
    /// Ends in .tflite or .mlir
    #[arg(short, long, value_parser = parse_output)]
    output: (PathBuf, Format),
    /// The static ones need --samples
    #[arg(long, group = "how", value_parser = PossibleValuesParser::new(Recipe::PRESETS))]
    preset: Option<String>,
    /// Rules in ai-edge-quantizer's JSON
    #[arg(long, group = "how", value_name = "FILE", conflicts_with = "preset")]
    recipe: Option<PathBuf>,
    /// Also write the rules that were used
    #[arg(long, value_name = "FILE")]
    save_recipe: Option<PathBuf>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sampling: Sampling,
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
        let recipe = self.read_recipe()?;
        console.with_model(&self.input, |console, workspace| {
            self.target.apply(workspace)?;
            self.write(console, workspace, &recipe)
        })
    }

    fn read_recipe(&self) -> Result<Recipe> {
        let Some(path) = &self.recipe else {
            return Recipe::preset(self.preset.as_deref().unwrap_or("weight-only-int8"));
        };
        let text = std::fs::read_to_string(path).map_err(Error::from);
        text.and_then(|text| Recipe::parse(&text)).map_err(|error| error.within(path.display()))
    }

    fn write(&self, console: &mut Console, workspace: &Workspace, recipe: &Recipe) -> Result<()> {
        let (path, format) = &self.output;
        let size = |path: &PathBuf| path.metadata().map_or(0, |metadata| metadata.len());
        let (bytes_before, mut report) = (size(&self.input.file), Report::default());
        if !recipe.needs_samples() && !self.sampling.samples.is_empty() {
            console.warn("the samples are not used: only static rules need them");
        }
        let calibration = None;
        files::replace(path, |sink| {
            let mut progress = console.progress("Quantizing");
            report = workspace.quantize(recipe, calibration, *format, sink, &mut progress)?;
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
            outcome.report.blocks().into_iter().chain([verdict]).collect()
        })
    }
}
