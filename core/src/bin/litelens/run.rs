//! `litelens run`.

use crate::console::{Console, usage};
use crate::files;
use crate::input::{Input, ending_in};
use crate::sampling::Sampling;
use clap::Args;
use litelens::diagnostic::Result;
use litelens::workspace::run::Request;
use std::path::PathBuf;

/// Run the model on samples, and save its outputs
#[derive(Args)]
#[command(mut_arg("samples", |samples| samples.required(true)))]
#[command(after_help = "Examples:
  litelens run model.tflite --samples inputs.npz -o outputs.npz
  litelens run model.tflite --samples photos/ --mean 127.5 --std 127.5 --labels labels.txt")]
pub struct Run {
    #[command(flatten)]
    input: Input,
    /// A .npz file with one array per output tensor, the samples along its first axis
    #[arg(short, long, value_name = "OUT.npz", value_parser = ending_in("npz"))]
    output: Option<PathBuf>,
    /// Also save this tensor
    #[arg(long, value_name = "NAME")]
    tensor: Vec<String>,
    /// Also save the results of every op
    #[arg(long)]
    all_tensors: bool,
    /// Save quantized tensors as real f32 values, not as their stored integers
    #[arg(long)]
    dequantize: bool,
    /// Round weights and float results to f16, as a GPU holds them
    #[arg(long)]
    fp16: bool,
    #[command(flatten)]
    sampling: Sampling,
}

impl Run {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        usage(self.sampling.options());
        let Self { all_tensors, dequantize, fp16, .. } = *self;
        let request = Request { tensors: self.tensor.clone(), all_tensors, dequantize, fp16 };
        console.with_model(&self.input, |console, workspace| {
            let samples = self.sampling.open(console, workspace)?;
            let results = workspace.run(&samples, &request, &mut console.progress("Running"))?;
            let report = &results.report;
            report.errors.iter().for_each(|error| console.report(workspace.diagnose(error)));
            if samples.labels.is_some() && report.top1_correct.is_none() && report.errors.is_empty()
            {
                console
                    .warn("the labels are not used: the first output is no list of class scores");
            }
            if let Some(path) = self.output.as_ref().filter(|_| !report.outputs.is_empty()) {
                files::replace(path, |sink| results.write_npz(sink))?;
            }
            console.print(report, || report.blocks())
        })
    }
}
