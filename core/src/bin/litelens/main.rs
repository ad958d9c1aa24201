//! The command line.

mod console;
mod convert;
mod debug;
mod files;
mod input;
mod inspect;
mod plan;
mod quantize;
mod render;
mod run;
mod sampling;
mod target;
mod text;

use clap::{CommandFactory, Parser, Subcommand};
use console::Console;
use std::io::Write;
use std::process::ExitCode;

const EXAMPLES: &str = "\
Examples:
  litelens inspect model.tflite
  litelens plan model.tflite --target gpu --optimize -o faster.tflite
  litelens quantize model.tflite --preset dynamic-int8 -o smaller.tflite
  litelens debug model.tflite --samples images.npy

Exit status: 0 if done, 1 if the input has errors or a --deny matched, 2 for wrong usage.";

#[derive(Parser)]
#[command(version, about, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    Inspect(inspect::Inspect),
    Convert(convert::Convert),
    Render(render::Render),
    Plan(plan::Plan),
    Quantize(quantize::Quantize),
    Run(run::Run),
    Debug(debug::Debug),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(litelens completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    let mut console = Console::new(json);
    let result = match command {
        Command::Inspect(command) => command.run(&mut console),
        Command::Convert(command) => command.run(&mut console),
        Command::Render(command) => command.run(&mut console),
        Command::Plan(command) => command.run(&mut console),
        Command::Quantize(command) => command.run(&mut console),
        Command::Run(command) => command.run(&mut console),
        Command::Debug(command) => command.run(&mut console),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "litelens", &mut script);
            // A reader may close the pipe early.
            _ = std::io::stdout().write_all(&script);
            return ExitCode::SUCCESS;
        }
    };
    console.finish(result)
}
