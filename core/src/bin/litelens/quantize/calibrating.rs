//! The arguments that choose activations' ranges, and the fixes.

use crate::console::Console;
use crate::sampling::Sampling;
use clap::Args;
use litelens::accuracy::{FIX_KEYS, Method, Tuning};
use litelens::diagnostic::Result;
use litelens::panel::Settings;
use litelens::quant::Recipe;
use litelens::quant::activations::Io;
use litelens::workspace::Workspace;
use litelens::workspace::debug::Calibrated;

#[derive(Args)]
#[command(next_help_heading = "Activations and fixes")]
pub struct Calibrating {
    /// The type of the model's float inputs and outputs [default: they stay float]
    #[arg(long, value_parser = Io::NAMES.map(|(name, _)| name))]
    io_type: Option<String>,
    /// How each activation's range follows from the samples [default: min-max]
    #[arg(long, value_parser = Method::NAMES)]
    ranges: Option<String>,
    /// The share of values that `--ranges percentile` keeps at each end [default: 99.99]
    #[arg(long, value_name = "PERCENT")]
    percentile: Option<f32>,
    /// Divides channels where they are made, and multiplies the weights that read them
    #[arg(long, value_name = "TENSOR=CHANNEL/DIVISOR,...")]
    equalize: Vec<String>,
    /// Holds a tensor divided by 2 to this power, so that it fits fp16
    #[arg(long, value_name = "TENSOR=POWER")]
    rescale: Vec<String>,
    /// Gives a tensor's integers this range
    #[arg(long, value_name = "TENSOR=MIN,MAX")]
    clip: Vec<String>,
    /// Runs the op that gives this tensor with int16 activations
    #[arg(long, value_name = "TENSOR")]
    keep_int16: Vec<String>,
    /// Runs the op that gives this tensor in float
    #[arg(long, value_name = "TENSOR")]
    keep_float: Vec<String>,
}

impl Calibrating {
    pub fn tuning(&self) -> Result<Tuning> {
        let mut settings = Settings::default();
        settings.set("io-type", self.io_type.as_deref().unwrap_or_default());
        settings.set("ranges", self.ranges.as_deref().unwrap_or_default());
        settings.set("percentile", &self.percentile.map(|p| p.to_string()).unwrap_or_default());
        let fixes = [&self.equalize, &self.rescale, &self.clip, &self.keep_int16, &self.keep_float];
        FIX_KEYS.iter().zip(fixes).for_each(|(key, lines)| settings.set(key, &lines.join("\n")));
        Tuning::read(&settings)
    }

    pub fn check(&self, recipe: &Recipe) -> Result<()> {
        if self.percentile.is_some()
            && self.ranges.as_ref().is_some_and(|name| name != "percentile")
        {
            litelens::fail!("--percentile is for --ranges percentile");
        }
        self.tuning()?.check(recipe)
    }

    /// None if the recipe alone says it all.
    pub fn calibrate<'w>(
        &self,
        console: &mut Console,
        workspace: &'w Workspace,
        recipe: &Recipe,
        sampling: &Sampling,
    ) -> Result<Option<Calibrated<'w>>> {
        let tuning = self.tuning()?;
        let is_static = tuning.needs_samples(recipe);
        if !is_static && sampling.is_given() {
            console.warn("the samples are not used: only static rules need them");
        }
        if !is_static && (tuning.method != Method::default() || !self.clip.is_empty()) {
            console.warn("the ranges of activations are not used: only static rules need them");
        }
        if !is_static && tuning == Tuning::default() {
            return Ok(None);
        }
        let setup = workspace.setup(recipe.clone(), tuning, false)?;
        let samples = if is_static { sampling.open_all(console, workspace)? } else { Vec::new() };
        let calibrated =
            workspace.calibrate(&setup, &samples, &mut console.progress("Calibrating"))?;
        calibrated.warnings.iter().for_each(|warning| console.warn(warning));
        Ok(Some(calibrated))
    }
}
