//! The command line.

mod files;
mod report;

use clap::{Args, Parser, Subcommand, ValueEnum};
use litelens::diagnostic::{Diagnostic, Error, Severity};
use litelens::layout::{Coloring, Grouping, Style, Theme, write_svg};
use litelens::workspace::{Format, Inspection, Metric, View, Workspace, bundle_members};
use std::path::PathBuf;
use std::process::ExitCode;

#[derive(Parser)]
#[command(
    version,
    about,
    after_help = "Exit status: 0 if done, 1 if the input has errors, 2 for wrong usage."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print one JSON object
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List each op with its device and precision, and why it is off the GPU
    Inspect(Input),
    /// Convert between .tflite and .mlir
    Convert {
        #[command(flatten)]
        input: Input,
        /// Ends in .tflite or .mlir
        #[arg(short, long, value_parser = parse_output)]
        output: (PathBuf, Format),
    },
    /// Draw a function's graph, with its legend, as SVG
    Render(Render),
}

#[derive(Args)]
struct Input {
    /// A .tflite or MLIR file, or a bundle of models (.task, .litertlm, .zip)
    file: PathBuf,
    /// The name of one model in a bundle
    #[arg(long)]
    model: Option<String>,
}

#[derive(Args)]
struct Render {
    #[command(flatten)]
    input: Input,
    #[arg(short, long)]
    output: PathBuf,
    /// A function's name [default: the main one]
    #[arg(long)]
    function: Option<String>,
    /// [default: device, or type where no op has a device]
    #[arg(long, value_enum)]
    color_by: Option<ColorBy>,
    /// [default: scope for a large graph]
    #[arg(long, value_enum)]
    group_by: Option<GroupBy>,
    /// Open every group
    #[arg(long)]
    expand: bool,
    #[arg(long)]
    dark: bool,
}

#[derive(Clone, Copy, ValueEnum)]
enum ColorBy {
    Device,
    Type,
    Macs,
    Size,
}

#[derive(Clone, Copy, ValueEnum)]
enum GroupBy {
    None,
    Scope,
    Partition,
}

fn parse_output(path: &str) -> Result<(PathBuf, Format), &'static str> {
    let format = match path.to_ascii_lowercase().rsplit_once('.') {
        Some((_, "tflite")) => Format::Tflite,
        Some((_, "mlir")) => Format::Mlir,
        _ => return Err("it must end in .tflite or .mlir"),
    };
    Ok((path.into(), format))
}

/// A model, with its name if it is in a bundle.
type Opened = (Option<String>, Workspace);

impl Input {
    /// With `all`, every model of a bundle unless one is named.
    fn open(&self, all: bool) -> Result<Vec<Opened>, Error> {
        let file = files::open(&self.file)?;
        let Some(mut members) = bundle_members(&file)? else {
            return Ok(vec![(None, Workspace::open(file)?)]);
        };
        let names =
            members.iter().map(|member| member.name.as_str()).collect::<Vec<_>>().join(", ");
        members.retain(|member| self.model.as_ref().is_none_or(|name| *name == member.name));
        if members.is_empty() || (members.len() > 1 && !all) {
            litelens::fail!("this is a bundle; choose one of its models with --model: {names}");
        }
        let open = |member: &litelens::workspace::Member| {
            member.unpack().and_then(Workspace::open).map_err(|error| error.within(&member.name))
        };
        members.iter().map(|member| Ok((Some(member.name.clone()), open(member)?))).collect()
    }
}

impl Render {
    fn run(&self, workspace: &mut Workspace) -> Result<(), Error> {
        let overview = workspace.overview();
        let named = |name: &String| {
            overview
                .functions
                .iter()
                .position(|function| function.name == name.trim_start_matches('@'))
        };
        let function = self
            .function
            .as_ref()
            .map_or(Some(overview.main), named)
            .filter(|&index| index < overview.functions.len());
        let Some(function) = function else {
            litelens::fail!("there is no function @{}", self.function.as_deref().unwrap_or("main"))
        };
        let (coloring, metric) = match self.color_by {
            Some(ColorBy::Macs) => (Coloring::Heat, Some(Metric::MultiplyAccumulates)),
            Some(ColorBy::Size) => (Coloring::Heat, Some(Metric::WeightBytes)),
            Some(ColorBy::Device) => (Coloring::Device, None),
            Some(ColorBy::Type) => (Coloring::Precision, None),
            None => (overview.functions[function].default_coloring(), None),
        };
        let grouping = self
            .group_by
            .map(|choice| [Grouping::None, Grouping::Scope, Grouping::Partition][choice as usize]);
        let scene = workspace.scene(&View {
            function,
            grouping,
            all_open: self.expand.then_some(true),
            toggled: Vec::new(),
            metric,
        })?;
        let style = Style { theme: if self.dark { Theme::Dark } else { Theme::Light }, coloring };
        files::replace(&self.output, |sink| write_svg(&scene, style, sink))
    }
}

fn main() -> ExitCode {
    let Cli { command, json } = Cli::parse();
    let (Command::Inspect(input)
    | Command::Convert { input, .. }
    | Command::Render(Render { input, .. })) = &command;
    let is_inspect = matches!(command, Command::Inspect(_));
    let (mut opened, mut diagnostics) = input
        .open(is_inspect)
        .map_or_else(|error| (Vec::new(), vec![error.into()]), |opened| (opened, Vec::new()));
    for (_, workspace) in &mut opened {
        diagnostics.extend_from_slice(workspace.diagnostics());
        let result = match &command {
            Command::Inspect(_) => Ok(()),
            Command::Convert { output: (path, format), .. } => {
                files::replace(path, |sink| workspace.export(*format, sink))
            }
            Command::Render(render) => render.run(workspace),
        };
        diagnostics.extend(result.err().map(|error| workspace.diagnose(&error)));
    }
    let has_errors =
        diagnostics.iter().any(|diagnostic: &Diagnostic| diagnostic.severity == Severity::Error);
    let mut inspection = Inspection { diagnostics, ..Inspection::default() };
    for (name, workspace) in opened.iter().filter(|_| is_inspect) {
        let modules = workspace.inspect().modules.into_iter();
        inspection.modules.extend(modules.map(|module| litelens::workspace::ModuleListing {
            name: name.as_deref().or(module.name),
            ..module
        }));
    }
    let printed = report::print(&input.file, &inspection, json);
    // Freeing a large model takes as long as reading it, and the process is about to end.
    std::mem::forget(inspection);
    std::mem::forget(opened);
    match printed {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
        _ => ExitCode::from(u8::from(has_errors)),
    }
}
