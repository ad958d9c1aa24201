//! Installs the packages outside the checkout, as users would, and has each do its main job.

use crate::tools::NPX;
use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

const PROGRAM: &str = r#"
use litelens::workspace::Workspace;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let file = std::fs::read(std::env::args().nth(1).ok_or("name a model")?)?;
    let workspace = Workspace::open(file.into())?;
    for op in &workspace.inspect().modules[0].functions[0].ops {
        println!("{} {}", op.name, op.device);
    }
    Ok(())
}
"#;

/// The git URL gives the last commit. The browser tests' variables must be set.
pub fn check(shell: &Shell) -> Result<()> {
    // Only that they install and work is checked here, not their speed.
    let _unoptimized = [
        ("DEV_OPT_LEVEL", "0"),
        ("FAST_OPT_LEVEL", "0"),
        ("FAST_LTO", "off"),
        ("FAST_CODEGEN_UNITS", "16"),
        // It would inherit those, and pass the size budget.
        ("SMALL_LTO", "true"),
        ("SMALL_CODEGEN_UNITS", "1"),
    ]
    .map(|(name, value)| shell.push_env(format!("CARGO_PROFILE_{name}"), value));
    let (root, outside) = (shell.current_dir(), shell.create_temp_dir()?);
    let (url, outside) = (format!("file://{}", root.display()), outside.path());
    let (model, name) = (
        root.join("www/samples/shapes-cnn.tflite"),
        concat!("litelens-", env!("CARGO_PKG_VERSION")),
    );
    cmd!(shell, "cargo package --locked --allow-dirty --no-verify --package litelens").run()?;
    cmd!(shell, "tar -xzf target/package/{name}.crate -C {outside}").run()?;
    {
        let _outside = shell.push_dir(outside);
        let _shared = shell.push_env("CARGO_TARGET_DIR", outside.join("target"));
        for (program, source) in [("packed", ["--path", name]), ("cloned", ["--git", &url])] {
            cmd!(shell, "cargo install --debug --locked --root {program}-cli {source...} litelens")
                .run()?;
            cmd!(
                shell,
                "./{program}-cli/bin/litelens quantize {model} --preset dynamic-int8 -o out.tflite"
            )
            .run()?;
            ensure!(
                shell.read_binary_file("out.tflite")?.len()
                    < shell.read_binary_file(&model)?.len() / 2
            );
            shell.remove_path("out.tflite")?;

            cmd!(shell, "cargo new --vcs none {program}").run()?;
            let manifest = format!("--manifest-path={program}/Cargo.toml");
            cmd!(shell, "cargo add {manifest} litelens {source...}").run()?;
            shell.write_file(format!("{program}/src/main.rs"), PROGRAM)?;
            ensure!(
                cmd!(shell, "cargo run {manifest} {model}").read()?.contains("tfl.conv_2d GPU")
            );
        }
    }
    // Installing from git builds the site.
    let test = cmd!(shell, "{NPX} playwright test --timeout 0 --grep Vite");
    Ok(test.env("PACKAGE_URL", format!("git+{url}")).run()?)
}
