//! `litelens debug`.

use crate::console::{Console, usage};
use crate::files;
use crate::input::{Input, parse_output};
use crate::quantize::{Calibrating, Rules};
use crate::sampling::Sampling;
use crate::target::Target;
use clap::Args;
use litelens::accuracy::{Calibration, Detail, Evidence, Runner, Setup, WHOLE};
use litelens::diagnostic::Result;
use litelens::fail;
use litelens::panel::{Block, Tone};
use litelens::quant::{Mode, Recipe};
use litelens::samples::Samples;
use litelens::workspace::debug::{Reporter, check_goal, fix_flags};
use litelens::workspace::quantize::Request;
use litelens::workspace::{Format, Workspace};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  litelens debug model.tflite --samples images.npy --labels labels.npy
  litelens debug model.tflite --samples images.npy --fix -o fixed.tflite
  litelens debug model.tflite --samples images.npy --reach 30 --target edgetpu -o mixed.tflite
  litelens debug model.tflite --samples images.npy --preset fp16
  litelens debug model.tflite --samples photos/ --mean 127.5 --std 127.5 --against int8.tflite";
const LAYERS_SHOWN: usize = 12;

/// Rank the layers by the accuracy that quantizing them costs, and fix the worst
///
/// The preset is static-int8 unless you give one. With fp16, activations are fp16 too, as on a GPU.
#[derive(Args)]
#[command(after_help = EXAMPLES, mut_arg("samples", |samples| samples.required(true)))]
pub struct Debug {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    rules: Rules,
    /// A quantized model that was made elsewhere
    #[arg(long, value_name = "QUANTIZED", conflicts_with_all = ["Rules", "fix", "reach", "output"])]
    #[arg(conflicts_with_all = ["io_type", "ranges", "percentile", "clip", "keep_int16", "keep_float"])]
    against: Option<PathBuf>,
    /// Apply the worst layer's fix
    #[arg(long)]
    fix: bool,
    /// Find the cheapest mix of precisions whose output has this signal to noise
    #[arg(long, value_name = "DB", conflicts_with = "fix")]
    reach: Option<f64>,
    /// Write the quantized model, with the fixes. Ends in .tflite or .mlir
    #[arg(short, long, value_parser = parse_output)]
    output: Option<(PathBuf, Format)>,
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    sampling: Sampling,
    #[command(flatten)]
    calibrating: Calibrating,
}

impl Debug {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        let recipe = self.rules.read(Recipe::uniform(Mode::STATIC_INT8))?;
        usage(self.check(&recipe));
        console.with_model(&self.input, |console, workspace| {
            self.target.apply(workspace)?;
            self.debug(console, workspace, recipe)
        })
    }

    fn check(&self, recipe: &Recipe) -> Result<()> {
        self.target.check_for_quantizing()?;
        self.calibrating.check(recipe)?;
        self.sampling.options()?;
        self.reach.map_or(Ok(()), check_goal)
    }

    fn open_other(&self) -> Result<Option<Workspace>> {
        let Some(path) = &self.against else { return Ok(None) };
        let other = files::open(path)
            .and_then(Workspace::open)
            .map_err(|error| error.within(path.display()))?;
        match other.first_error() {
            Some(error) => fail!("{}: {error}", path.display()),
            None => Ok(Some(other)),
        }
    }

    fn debug(&self, console: &mut Console, workspace: &Workspace, recipe: Recipe) -> Result<()> {
        let (other, all) = (self.open_other()?, self.sampling.open_all(console, workspace)?);
        let samples = &all[0];
        let setup = workspace.setup(recipe, self.calibrating.tuning()?, self.target.is_given())?;
        let model = setup.prepare()?;
        let calibration = Calibration::run(
            &model,
            samples,
            Detail::Full,
            WHOLE,
            &mut console.progress("Calibrating"),
        )?;
        let runner = Runner::new(
            &setup,
            &model,
            &calibration,
            samples,
            other.as_ref().map(Workspace::model),
        )?;
        let measured =
            workspace.measure_layers(&runner, WHOLE, &mut console.progress("Measuring layers"))?;
        let evidence = Evidence::new(&setup, &model, &calibration, &measured.measurement);
        let ranked = workspace.rank_layers(
            &runner,
            &evidence,
            WHOLE,
            &mut console.progress("Ranking layers"),
        )?;
        let report = Reporter::new(workspace, &evidence, &measured, &ranked);
        report.warnings().into_iter().for_each(|warning| console.warn(warning));
        let improved = match (self.reach, report.first_remedy().filter(|_| self.fix)) {
            (Some(goal), _) => Some(workspace.reach(
                &runner,
                &evidence,
                &report.diagnosis,
                goal,
                &mut console.progress("Searching"),
            )?),
            (None, Some(remedy)) => Some(workspace.try_fixes(&runner, remedy.fixes.clone())?),
            (None, None) => None,
        };
        if self.fix && improved.is_none() {
            console.warn("no fix was applied: none for the worst layer halves the error's power");
        }
        let fixes = improved.as_ref().map_or(&[][..], |improved| &improved.fixes);
        let written = self.write(console, workspace, &setup.with(fixes), &all)?;
        let facts = Block::Facts(samples.describe()?.facts);
        console.print(&report.listing(improved.as_ref()), || {
            let mut cards = report.cards(None);
            if report.culprit().is_none() && !cards.is_empty() {
                cards.insert(0, Block::heading("Where the remaining error comes from"));
            }
            let mut blocks = [
                vec![facts],
                report.summary(),
                cards,
                report.fp16_check(None),
                report.table(LAYERS_SHOWN, None),
            ]
            .concat();
            if let Some(improved) = &improved {
                blocks.extend(report.improvement(improved));
                blocks.push(Block::Code(fix_flags(&improved.fixes)));
            }
            blocks.into_iter().chain(written).collect()
        })
    }

    /// As `quantize` would, with every signature that has samples.
    fn write(
        &self,
        console: &mut Console,
        workspace: &Workspace,
        setup: &Setup,
        samples: &[Samples],
    ) -> Result<Option<Block>> {
        self.rules.save(&setup.full_recipe()?)?;
        let Some((path, format)) = &self.output else { return Ok(None) };
        let samples = if setup.needs_samples() { samples } else { &[] };
        let calibrated =
            workspace.calibrate(setup, samples, &mut console.progress("Calibrating"))?;
        let (recipe, calibration) = (&calibrated.recipe, Some(calibrated.calibration()));
        let request = Request { recipe, calibration, on_target: self.target.is_given() };
        let report = files::replace(path, |sink| {
            workspace.quantize(request, *format, sink, &mut console.progress("Quantizing"))
        })?;
        report.warnings.into_iter().for_each(|warning| console.warn(warning));
        Ok(Some(Block::text(Tone::Verdict, format!("Wrote {}", path.display()))))
    }
}
