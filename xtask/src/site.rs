//! Builds the static site.

use crate::tools::{NPX, WASM};
use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use std::io::Write;
use std::path::Path;
use xshell::{Shell, cmd};

/// What the page loads before it can draw a graph, and how much of that there may be, gzipped.
const FIRST_LOAD: [&str; 5] = ["index.html", "litelens.js", "ui.wasm", "first.js", "first.wasm"];
const MOST_FIRST_LOAD_BYTES: usize = 450_000;

fn bind(shell: &Shell, wasm: &str, folder: &str) -> Result<()> {
    Ok(cmd!(shell, "wasm-bindgen --target web --omit-default-module-path --remove-name-section --remove-producers-section --out-dir {folder} {wasm}").run()?)
}

/// Keeps the builder's folders out of the panic messages in the binaries.
fn cargo_build(shell: &Shell, features: &str, arguments: &[&str]) -> Result<()> {
    let home = shell
        .var("CARGO_HOME")
        .unwrap_or_else(|_| format!("{}/.cargo", shell.var("HOME").unwrap_or_default()));
    let registries = shell.read_dir(Path::new(&home).join("registry/src")).unwrap_or_default();
    let remaps =
        registries.iter().map(|folder| format!("--remap-path-prefix={}=", folder.display()));
    let flags: Vec<String> = remaps.chain([format!("-Ctarget-feature={features}")]).collect();
    let build =
        cmd!(shell, "cargo build --locked --package litelens-app --target {WASM} {arguments...}");
    Ok(build.env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f")).run()?)
}

pub fn build(shell: &Shell) -> Result<()> {
    cmd!(shell, "cargo fetch --locked --target {WASM}").run()?;
    shell.remove_path("dist")?;
    shell.create_dir("dist/samples")?;
    for (profile, binaries) in [("small", &["ui", "first"][..]), ("fast", &["worker"])] {
        let mut arguments = vec!["--profile", profile, "--target-dir", "target"];
        arguments.extend(binaries.iter().flat_map(|name| ["--bin", name]));
        cargo_build(shell, "+simd128", &arguments)?;
        for name in binaries {
            bind(shell, &format!("target/{WASM}/{profile}/{name}.wasm"), "target/bindings")?;
            shell.copy_file(
                format!("target/bindings/{name}_bg.wasm"),
                format!("dist/{name}.wasm"),
            )?;
        }
    }
    let entries =
        ["litelens", "first", "view", "compute", "editor"].map(|name| format!("www/{name}.js"));
    cmd!(shell, "{NPX} esbuild {entries...} --bundle --minify --format=esm --loader:.css=text --log-level=warning --outdir=dist").run()?;
    shell.copy_file("www/index.html", "dist")?;
    shell
        .read_dir("www/samples")?
        .into_iter()
        .try_for_each(|sample| shell.copy_file(sample, "dist/samples"))?;
    check_size(shell)
}

fn check_size(shell: &Shell) -> Result<()> {
    let mut first_load = 0;
    for file in shell.read_dir("dist")?.into_iter().filter(|path| path.is_file()) {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&shell.read_binary_file(&file)?)?;
        let (name, size) =
            (file.file_name().unwrap_or_default().to_string_lossy(), gzip.finish()?.len());
        let is_first = FIRST_LOAD.contains(&&*name);
        first_load += if is_first { size } else { 0 };
        println!(
            "{name:14}{:7.1} KB gzipped{}",
            size as f64 / 1e3,
            if is_first { "" } else { ", on demand" }
        );
    }
    println!("{:.1} KB before the first graph", first_load as f64 / 1e3);
    ensure!(
        first_load <= MOST_FIRST_LOAD_BYTES,
        "the limit is {} KB",
        MOST_FIRST_LOAD_BYTES / 1000
    );
    Ok(())
}

/// The error kernel as the site builds it, and again without SIMD.
pub fn build_kernel_benchmarks(shell: &Shell) -> Result<()> {
    for (name, features, target_dir) in
        [("simd", "+simd128", "target"), ("scalar", "-simd128", "target/scalar")]
    {
        let arguments = ["--example", "kernel", "--profile", "fast", "--target-dir", target_dir];
        cargo_build(shell, features, &arguments)?;
        let wasm = format!("{target_dir}/{WASM}/fast/examples/kernel.wasm");
        bind(shell, &wasm, &format!("target/bench/kernel/{name}"))?;
    }
    Ok(())
}
