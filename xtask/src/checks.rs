//! Every check, cheapest first.

use crate::tools::{self, NPX, WASM};
use crate::{packages, server, site};
use anyhow::Result;
use xshell::{Shell, cmd};

pub fn run(shell: &Shell, slow: bool) -> Result<()> {
    let python = tools::python(shell, "test", "tests/oracle/requirements.txt")?;
    tools::install_browser(shell)?;
    tools::install_firefox(shell);
    tools::install_mlir_opt(shell);
    if cmd!(shell, "cargo clippy --version")
        .read()
        .and(cmd!(shell, "cargo fmt --version").read())
        .is_err()
    {
        cmd!(shell, "rustup component add clippy rustfmt").run()?;
    }

    cmd!(shell, "cargo fmt --all --check").run()?;
    cmd!(shell, "{python} -m ruff check").run()?;
    cmd!(shell, "{python} -m ruff format --check").run()?;
    cmd!(shell, "{python} -m mypy").run()?;
    cmd!(shell, "{NPX} eslint --max-warnings 0").run()?;
    match tools::actionlint(shell) {
        Some(actionlint) => cmd!(shell, "{actionlint}").run()?,
        None => println!(
            "The workflow is not checked: there is neither actionlint nor micromamba on PATH."
        ),
    }
    cmd!(shell, "cargo clippy --locked --workspace --all-targets -- --deny warnings").run()?;
    cmd!(shell, "cargo clippy --locked --workspace --exclude xtask --all-targets --target {WASM} -- --deny warnings").run()?;

    cmd!(shell, "cargo doc --locked --no-deps --lib --package litelens")
        .env("RUSTDOCFLAGS", "--deny warnings")
        .run()?;
    cmd!(shell, "cargo test --locked --package litelens").run()?;
    cmd!(
        shell,
        "cargo test --locked --package litelens --no-default-features --target {WASM} --test kernel"
    )
    .run()?;
    cmd!(shell, "cargo build --locked --package litelens --target-dir target").run()?;
    if slow {
        shell.set_var(
            "CONVERTER_PYTHON",
            tools::python(shell, "converter", "tests/oracle/converter-requirements.txt")?,
        );
    }
    cmd!(shell, "{python} -m pytest").args(slow.then_some("--slow")).run()?;

    site::build(shell, false)?;
    // The type checker reads the bindings that the build has just written.
    cmd!(shell, "{NPX} tsc").run()?;
    let (url, _) = server::start(shell.current_dir().join("dist"), 0)?;
    shell.set_var("LITELENS_URL", url);
    shell.set_var("PYTHON", python);
    shell.set_var("DOCS_PYTHON", tools::python(shell, "examples", "examples/requirements.txt")?);
    cmd!(shell, "{NPX} playwright test").run()?;
    if slow { packages::check(shell) } else { Ok(()) }
}
