//! `litelens plan`.

use crate::console::{Console, usage};
use crate::files;
use crate::input::{Input, ending_in, parse_output};
use crate::target::Target;
use clap::Args;
use clap::builder::PossibleValuesParser;
use litelens::diagnostic::Result;
use litelens::fail;
use litelens::panel::{Attachment, Context};
use litelens::place::tac::Pass;
use litelens::workspace::plan::{self, Shown, keys};
use litelens::workspace::{Format, Workspace};
use std::path::PathBuf;

const EXAMPLES: &str = "\
Examples:
  litelens plan model.tflite --target gpu
  litelens plan model.tflite --target gpu --optimize -o faster.tflite
  litelens plan model.tflite --target nnapi --pin 7=CPU --what-if -o plan.mlir
  litelens plan model.mlir --target tac --devices GPU,CPU --stage raised -o raised.mlir
  litelens plan model.tflite --target xnnpack --save-profile mine.json";

const ALL_ROWS: usize = usize::MAX;

/// Predict where each op runs on a target, and find a better plan
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Plan {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    target: Target,
    /// Rewrite blockers where that lowers the cost, and find the best assignment
    #[arg(long)]
    optimize: bool,
    /// Let rewrites change an op's inference type, so that outputs round differently. Implies --optimize
    #[arg(long)]
    retype: bool,
    /// Hold ops in the assignment: 7=CPU, 3-9=GPU:float or body@2=CPU. Implies --optimize
    #[arg(long, value_parser = parse_pins)]
    pin: Vec<String>,
    /// The CPU times of ops, as benchmark_model writes them with --enable_op_profiling
    #[arg(long, value_name = "CSV")]
    times: Option<PathBuf>,
    /// The planned model as .tflite, or as .mlir with each op's device
    #[arg(short, long, value_parser = parse_output)]
    output: Option<(PathBuf, Format)>,
    /// Give the .mlir the devices of the best assignment. Implies --optimize
    #[arg(long, requires = "output")]
    what_if: bool,
    /// Write a built-in target's profile, to edit it
    #[arg(long, value_name = "JSON", value_parser = ending_in("json"))]
    save_profile: Option<PathBuf>,
    #[command(flatten)]
    tac: Tac,
}

#[derive(Args, Default, PartialEq)]
#[command(next_help_heading = "With --target tac")]
struct Tac {
    /// What to write [default: picked for .mlir, inlined for .tflite]
    #[arg(long, requires = "output", conflicts_with = "what_if")]
    #[arg(value_parser = PossibleValuesParser::new(Pass::STAGES.map(|(name, _)| name)))]
    stage: Option<String>,
    /// Leave these functions alone
    #[arg(long, value_name = "REGEX")]
    skip_function: Option<String>,
    /// Take these functions back in
    #[arg(long, value_name = "REGEX")]
    include_function: Option<String>,
    /// Leave alone the ops with these location names
    #[arg(long, value_name = "REGEX")]
    skip_op: Option<String>,
    /// Leave alone all ops but those with these location names
    #[arg(long, value_name = "REGEX")]
    only_op: Option<String>,
    /// Raise only the ops that are off the CPU
    #[arg(long)]
    skip_raise_cpu_ops: bool,
    /// Raise ops of different inference types together
    #[arg(long)]
    ignore_inference_type: bool,
    /// Copy weights into the raised functions too
    #[arg(long)]
    fold_all_constants: bool,
}

fn parse_pins(text: &str) -> Result<String> {
    plan::parse_pins(text).map(|_| text.into())
}

impl Plan {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        usage(self.check());
        console.with_model(&self.input, |console, workspace| {
            let mut context = self.context()?;
            self.target.apply_with(workspace, &mut context)?;
            let is_optimizing =
                self.optimize || self.retype || self.what_if || !self.pin.is_empty();
            if is_optimizing {
                workspace.optimize(&context.settings, &mut console.progress("Optimizing"))?;
            }
            self.write(workspace, &context)?;
            let blocks = |workspace: &Workspace| {
                [
                    plan::prediction_blocks(workspace, ALL_ROWS),
                    plan::optimized_blocks(workspace, ALL_ROWS),
                ]
                .concat()
                .concat()
            };
            if is_optimizing && self.target.is_tac() {
                workspace.show(Shown::Best);
            }
            let listing = console.is_json.then(|| workspace.plan_listing());
            console.print(&listing, || blocks(workspace))
        })
    }

    fn check(&self) -> Result<()> {
        match self.target.is_tac() {
            _ if self.what_if && matches!(self.output, Some((_, Format::Tflite))) => {
                fail!("a .tflite file cannot name devices; write the what-if plan as .mlir")
            }
            false if self.tac != Tac::default() => {
                fail!("TAC's stages, filters and options need --target tac")
            }
            true if self.times.is_some() || self.retype => {
                fail!("TAC has its own costs and rewrites; leave out --times and --retype")
            }
            true if self.save_profile.is_some() => fail!("TAC has no profile"),
            _ => self.target.check(),
        }
    }

    fn context(&self) -> Result<Context> {
        let (mut context, tac) = (Context::default(), &self.tac);
        let filters = [&tac.skip_function, &tac.include_function, &tac.skip_op, &tac.only_op];
        for (key, pattern) in keys::FILTERS.into_iter().zip(filters) {
            context.settings.set(key, pattern.as_deref().unwrap_or_default());
        }
        let switches = [tac.skip_raise_cpu_ops, tac.ignore_inference_type, tac.fold_all_constants];
        for (key, is_on) in
            keys::SWITCHES.into_iter().zip(switches).chain([(keys::RETYPE, self.retype)])
        {
            context.settings.set(key, if is_on { "true" } else { "" });
        }
        context.settings.set(keys::PINS, &self.pin.join(","));
        if let Some(path) = &self.times {
            let content = files::open(path).map_err(|error| error.within(path.display()))?;
            context.attachments.push(Attachment {
                key: keys::TIMES.into(),
                name: path.display().to_string(),
                id: 0,
                content,
            });
        }
        Ok(context)
    }

    fn write(&self, workspace: &Workspace, context: &Context) -> Result<()> {
        if let Some(path) = &self.save_profile {
            let built_in = litelens::place::Profile::built_in_json(&workspace.profile().name);
            let json = context.settings.get(keys::PROFILE).or(built_in).unwrap_or_default();
            files::replace(path, |sink| Ok(sink.write_all(json.as_bytes())?))?;
        }
        let Some((path, format)) = &self.output else { return Ok(()) };
        let is_tflite = *format == Format::Tflite;
        let stage =
            Pass::STAGES.into_iter().find(|(name, _)| Some(*name) == self.tac.stage.as_deref());
        let pass =
            stage.map_or(if is_tflite { Pass::Inline } else { Pass::DropUnused }, |(_, pass)| pass);
        files::replace(path, |sink| match self.target.is_tac() && !self.what_if {
            true => workspace.export_tac(pass, *format, sink),
            false => workspace.export_plan(*format, self.what_if, sink),
        })
    }
}
