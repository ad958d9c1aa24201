//! `cargo xtask`: sets up the tools, builds, serves, tests and measures.

mod checks;
mod packages;
mod server;
mod site;
mod tools;

use anyhow::Result;
use clap::Parser;
use std::path::Path;
use xshell::{Shell, cmd};

#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Build the page and serve it on loopback
    Serve {
        #[arg(long, default_value_t = 8080)]
        port: u16,
    },
    /// Write the static site to dist/, and check its size
    Dist {
        /// Build quickly, with little optimization
        #[arg(long)]
        draft: bool,
    },
    /// Run every check
    Test {
        /// Also check against LiteRT's own MLIR, with a model beyond 2 GB, and the installed packages
        #[arg(long)]
        slow: bool,
    },
    /// Measure LiteLens beside its peers
    Bench {
        /// Any of open, interact, read, kernel, plan, quantize, infer, accuracy and features [default: all]
        names: Vec<String>,
    },
}

fn main() -> Result<()> {
    let task = Task::parse();
    let shell = Shell::new()?;
    shell.change_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap_or(Path::new(".")));
    tools::require(&shell, !matches!(task, Task::Serve { .. } | Task::Dist { .. }))?;
    tools::install_for_building(&shell)?;
    match task {
        Task::Dist { draft } => site::build(&shell, draft),
        Task::Serve { port } => {
            site::build(&shell, false)?;
            let (url, serving) = server::start(shell.current_dir().join("dist"), port)?;
            println!("LiteLens is at {url}");
            serving.join().map_err(|_| anyhow::anyhow!("the server stopped"))
        }
        Task::Test { slow } => checks::run(&shell, slow),
        Task::Bench { names } => {
            tools::install_browser(&shell)?;
            tools::install_mlir_opt(&shell);
            let python = tools::python(&shell, "bench", "bench/requirements.txt")?;
            site::build(&shell, false)?;
            site::build_benchmarks(&shell, &names)?;
            cmd!(shell, "cargo build --locked --release --package litelens --bins --examples")
                .run()?;
            Ok(cmd!(shell, "{python} bench/run.py {names...}").run()?)
        }
    }
}
