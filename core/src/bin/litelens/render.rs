//! `litelens render`.

use crate::console::{Console, usage};
use crate::files;
use crate::input::{Input, ending_in};
use crate::target::Target;
use clap::{Args, ValueEnum};
use litelens::diagnostic::Result;
use litelens::layout::{Coloring, Grouping, Style, Theme, write_svg};
use litelens::workspace::{Metric, View, Workspace};
use std::path::PathBuf;

/// Draw a function's graph, with its legend, as SVG
#[derive(Args)]
#[command(after_help = "Example:\n  litelens render model.tflite --color-by type -o graph.svg")]
pub struct Render {
    #[command(flatten)]
    input: Input,
    #[command(flatten)]
    target: Target,
    #[arg(short, long, value_name = "OUT.svg", value_parser = ending_in("svg"))]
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

impl Render {
    pub fn run(&self, console: &mut Console) -> Result<()> {
        usage(self.target.check());
        console.with_model(&self.input, |_, workspace| self.draw(workspace))
    }

    fn draw(&self, workspace: &mut Workspace) -> Result<()> {
        self.target.apply(workspace)?;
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
