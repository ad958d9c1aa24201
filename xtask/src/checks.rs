//! Every check.

use crate::tools::{self, NPX, WASM};
use crate::{packages, server, site};
use anyhow::{Result, anyhow};
use std::path::Path;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, slow: bool) -> Result<()> {
    cmd!(shell, "cargo fetch --locked").run()?;
    // Much of the site's build uses one core, so the checks that do not need it run beside it.
    let site_shell = shell.clone();
    std::thread::scope(|scope| {
        let site = scope.spawn(move || site::build(&site_shell, false));
        let checked = check_without_site(shell, slow);
        site.join().map_err(|_| anyhow!("building the site panicked"))?.and(checked)
    })?;

    // The type checker reads the bindings that the build has just written.
    cmd!(shell, "{NPX} tsc").run()?;
    let (url, _) = server::start(shell.current_dir().join("dist"), 0)?;
    shell.set_var("LITELENS_URL", url);
    cmd!(shell, "{NPX} playwright test").run()?;
    if slow { packages::check(shell) } else { Ok(()) }
}

fn check_without_site(shell: &Shell, slow: bool) -> Result<()> {
    let python = tools::python(shell, "test", "tests/oracle/requirements.txt")?;
    shell.set_var("PYTHON", &python);
    shell.set_var("DOCS_PYTHON", tools::python(shell, "examples", "examples/requirements.txt")?);
    if slow {
        let requirements = "tests/oracle/converter-requirements.txt";
        shell.set_var("CONVERTER_PYTHON", tools::python(shell, "converter", requirements)?);
    }
    tools::install_browser(shell)?;
    tools::install_firefox(shell);
    tools::install_mlir_opt(shell);
    lint(shell, &python)?;

    cmd!(shell, "cargo test --locked --package litelens --target-dir target").run()?;
    cmd!(
        shell,
        "cargo test --locked --package litelens --no-default-features --target {WASM} --test kernel"
    )
    // Optimizing the library once more would take longer than the test.
    .args(["--config", "profile.dev.package.litelens.opt-level=0"])
    .run()?;
    Ok(cmd!(shell, "{python} -m pytest").args(slow.then_some("--slow")).run()?)
}

fn lint(shell: &Shell, python: &Path) -> Result<()> {
    let has = |tool: &str| cmd!(shell, "cargo {tool} --version").read().is_ok();
    if !has("clippy") || !has("fmt") {
        cmd!(shell, "rustup component add clippy rustfmt").run()?;
    }
    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "{python} -m ruff check").run()?;
    cmd!(shell, "{python} -m ruff format --check").run()?;
    cmd!(shell, "{python} -m mypy").run()?;
    cmd!(shell, "{NPX} eslint --max-warnings 0").run()?;
    match tools::actionlint(shell) {
        Some(actionlint) => cmd!(shell, "{actionlint}").run()?,
        None => {
            println!("The workflow is not checked: neither actionlint nor micromamba is on PATH.")
        }
    }
    cmd!(
        shell,
        "cargo clippy --locked --package litelens --package xtask --all-targets -- --deny warnings"
    )
    .run()?;
    cmd!(shell, "cargo clippy --locked --package litelens-app --all-targets --target {WASM} -- --deny warnings").run()?;
    let doc = cmd!(shell, "cargo doc --locked --no-deps --lib --package litelens");
    Ok(doc.env("RUSTDOCFLAGS", "--deny warnings").run()?)
}
