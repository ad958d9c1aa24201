//! Installs the pinned tools under `target/`, and finds a browser.

use anyhow::{Context, Result, bail};
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

pub const WASM: &str = "wasm32-unknown-unknown";
/// The same as the `wasm-bindgen` crate's in `app/Cargo.toml`.
const WASM_BINDGEN: &str = "0.2.132";
const PYTHON: &str = if cfg!(windows) { "python" } else { "python3" };
const NPM: &str = if cfg!(windows) { "npm.cmd" } else { "npm" };
pub const NPX: &str = if cfg!(windows) { "npx.cmd" } else { "npx" };

fn on_path(shell: &Shell, program: &str) -> Option<PathBuf> {
    let names = [program.to_owned(), format!("{program}.exe")];
    std::env::split_paths(&shell.var_os("PATH")?)
        .flat_map(|folder| names.clone().map(|name| folder.join(name)))
        .find(|path| path.is_file())
}

pub fn require(shell: &Shell, needs_python: bool) -> Result<()> {
    let programs = [
        ("node", "Node.js 20.19 or newer"),
        (NPM, "npm, which comes with Node.js"),
        (PYTHON, "Python 3.11 or newer"),
    ];
    for (program, what) in
        programs.into_iter().filter(|&(program, _)| needs_python || program != PYTHON)
    {
        if on_path(shell, program).is_none() {
            bail!("`{program}` is not on PATH: install {what}");
        }
    }
    Ok(())
}

/// Runs `install` unless it has already succeeded for this content of the `source` file.
fn when_changed(
    shell: &Shell,
    source: &str,
    stamp: &Path,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let wanted = shell.read_file(source)?;
    if shell.read_file(stamp).ok().as_ref() != Some(&wanted) {
        install()?;
        shell.write_file(stamp, wanted)?;
    }
    Ok(())
}

pub fn install_for_building(shell: &Shell) -> Result<()> {
    let root = shell.current_dir().join("target/tools");
    let path = shell.var_os("PATH").unwrap_or_default();
    shell.set_var(
        "PATH",
        std::env::join_paths([root.join("bin")].into_iter().chain(std::env::split_paths(&path)))?,
    );
    if !Path::new(&cmd!(shell, "rustc --print target-libdir --target {WASM}").read()?).exists() {
        cmd!(shell, "rustup target add {WASM}")
            .run()
            .with_context(|| format!("Rust's {WASM} target is missing"))?;
    }
    let is_pinned = |tool: &str| {
        cmd!(shell, "{tool} --version")
            .ignore_stderr()
            .read()
            .is_ok_and(|version| version.ends_with(WASM_BINDGEN))
    };
    if !["wasm-bindgen", "wasm-bindgen-test-runner"].into_iter().all(is_pinned) {
        cmd!(shell, "cargo install --locked --force wasm-bindgen-cli@{WASM_BINDGEN} --no-default-features --root {root}")
            .args(["--bin", "wasm-bindgen", "--bin", "wasm-bindgen-test-runner"])
            // Optimizing the tool takes minutes and saves seconds.
            .env("CARGO_PROFILE_RELEASE_OPT_LEVEL", "1")
            .run()?;
    }
    when_changed(shell, "package-lock.json", Path::new("node_modules/.installed"), || {
        Ok(cmd!(shell, "{NPM} ci --ignore-scripts --no-audit --no-fund").run()?)
    })
}

/// The interpreter of a virtual environment that has these requirements.
pub fn python(shell: &Shell, name: &str, requirements: &str) -> Result<PathBuf> {
    let folder = shell.current_dir().join("target/venv").join(name);
    let python = folder.join(if cfg!(windows) { "Scripts/python.exe" } else { "bin/python" });
    when_changed(shell, requirements, &folder.join("installed.txt"), || {
        cmd!(shell, "{PYTHON} -m venv {folder}").run()?;
        Ok(cmd!(shell, "{python} -m pip install --quiet --requirement {requirements}").run()?)
    })?;
    Ok(python)
}

/// False unless this is Debian, we are root, and Debian has the package.
fn install_from_debian(shell: &Shell, package: &str) -> bool {
    let is_debian = shell
        .read_file("/etc/os-release")
        .is_ok_and(|release| release.lines().any(|line| line == "ID=debian"));
    is_debian
        && cmd!(shell, "id -u").read().is_ok_and(|user| user == "0")
        && cmd!(shell, "apt-get update -qq").run().is_ok()
        && cmd!(shell, "apt-get install -qq --yes --no-install-recommends {package}")
            .env("DEBIAN_FRONTEND", "noninteractive")
            .ignore_stdout()
            .run()
            .is_ok()
}

/// Sets `CHROMIUM`, unless the browser is Playwright's own.
pub fn install_browser(shell: &Shell) -> Result<()> {
    let find = || {
        ["chromium", "chromium-browser", "google-chrome"]
            .into_iter()
            .find_map(|name| on_path(shell, name))
    };
    match shell
        .var_os("CHROMIUM")
        .map(PathBuf::from)
        .or_else(find)
        .or_else(|| install_from_debian(shell, "chromium").then(find)?)
    {
        Some(browser) => shell.set_var("CHROMIUM", browser),
        None => cmd!(shell, "{NPX} playwright install chromium").run()?,
    }
    Ok(())
}

/// Sets `MLIR_OPT` if there is one to be had. The checks that need it say so otherwise.
pub fn install_mlir_opt(shell: &Shell) {
    let find = || ["mlir-opt-22", "mlir-opt"].into_iter().find_map(|name| on_path(shell, name));
    if let Some(tool) = find().or_else(|| install_from_debian(shell, "mlir-22-tools").then(find)?) {
        shell.set_var("MLIR_OPT", tool);
    }
}

/// Sets `FIREFOX` if there is one to be had. Its test says so otherwise.
pub fn install_firefox(shell: &Shell) {
    let find = || ["firefox-esr", "firefox"].into_iter().find_map(|name| on_path(shell, name));
    if let Some(browser) =
        find().or_else(|| install_from_debian(shell, "firefox-esr").then(find)?)
    {
        shell.set_var("FIREFOX", browser);
    }
}

/// From PATH, or else from conda-forge.
pub fn actionlint(shell: &Shell) -> Option<PathBuf> {
    let folder = shell.current_dir().join("target/conda");
    let installed = || Some(folder.join("bin/actionlint")).filter(|path| path.is_file());
    on_path(shell, "actionlint").or_else(installed).or_else(|| {
        cmd!(
            shell,
            "micromamba create --quiet --yes --prefix {folder} --channel conda-forge actionlint"
        )
        .run()
        .ok()?;
        installed()
    })
}
