//! Builds the static site.

use crate::tools::{NPX, WASM};
use anyhow::{Result, ensure};
use flate2::{Compression, write::GzEncoder};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::path::{Path, PathBuf};
use xshell::{Shell, cmd};

/// What the page loads before it can draw a graph, and how much of that there may be, gzipped.
const FIRST_LOAD: [&str; 5] = ["index.html", "litelens.js", "ui.wasm", "first.js", "first.wasm"];
const MOST_FIRST_LOAD_BYTES: usize = 450_000;
const SIMD: &str = "+simd128";
const RELAXED_SIMD: &str = "+simd128,+relaxed-simd";

fn bind(shell: &Shell, wasm: &str, folder: &str, name: &str) -> Result<()> {
    Ok(cmd!(shell, "wasm-bindgen --target web --omit-default-module-path --remove-name-section --remove-producers-section --out-dir {folder} --out-name {name} {wasm}").run()?)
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

fn bundle(shell: &Shell, arguments: &[String]) -> Result<()> {
    let options =
        ["--bundle", "--minify", "--format=esm", "--loader:.css=text", "--log-level=warning"];
    Ok(cmd!(shell, "{NPX} esbuild {arguments...} {options...}").run()?)
}

/// Leaves the bindings in `target/bindings`, and the modules in `folder`.
fn build_modules(shell: &Shell, is_draft: bool, folder: &str) -> Result<()> {
    let builds = [
        ("small", SIMD, "target", &["ui", "first", "side"][..], ""),
        ("fast", SIMD, "target", &["view", "compute"], ""),
        // Fused multiply-add, for the browsers that have it.
        ("fast", RELAXED_SIMD, "target/relaxed", &["compute"], "-relaxed"),
    ];
    for (profile, features, target_dir, binaries, suffix) in builds {
        let (profile, features, target_dir) =
            if is_draft { ("draft", SIMD, "target") } else { (profile, features, target_dir) };
        let mut arguments = vec!["--profile", profile, "--target-dir", target_dir];
        arguments.extend((profile == "fast").then_some("--no-default-features"));
        arguments.extend(binaries.iter().flat_map(|name| ["--bin", name]));
        cargo_build(shell, features, &arguments)?;
        for binary in binaries {
            let (built, name) = (
                format!("{target_dir}/{WASM}/{profile}/{binary}.wasm"),
                format!("{binary}{suffix}"),
            );
            bind(shell, &built, "target/bindings", &name)?;
            shell.copy_file(
                format!("target/bindings/{name}_bg.wasm"),
                format!("{folder}/{name}.wasm"),
            )?;
        }
    }
    Ok(())
}

/// All but `litelens.js` is in a folder named by its content, so two releases never mix.
pub fn build(shell: &Shell, is_draft: bool) -> Result<()> {
    const PARTS: &str = "target/parts";
    cmd!(shell, "cargo fetch --locked --target {WASM}").run()?;
    shell.remove_path(PARTS)?;
    shell.create_dir(PARTS)?;
    build_modules(shell, is_draft, PARTS)?;
    // Yew marks elements with ids that are unique only within one module. The side panel lies inside
    // the UI, which would otherwise take its clicks for its own.
    let side = "target/bindings/side.js";
    shell.write_file(side, shell.read_file(side)?.replace(".__yew_", ".__yew_side_"))?;
    let scripts = ["first", "view", "compute", "compute-relaxed", "side", "editor"];
    let entries = scripts.map(|name| format!("www/{name}.js"));
    bundle(shell, &[&entries[..], &[format!("--outdir={PARTS}")]].concat())?;

    let (parts, samples) = (shell.read_dir(PARTS)?, shell.read_dir("www/samples")?);
    let mut hasher = DefaultHasher::new();
    let own = shell.read_dir("www")?.into_iter().filter(|path| path.is_file());
    for file in parts.iter().chain(&samples).cloned().chain(own) {
        shell.read_binary_file(file)?.hash(&mut hasher);
    }
    let id = format!("{:016x}", hasher.finish());
    shell.remove_path("dist")?;
    // Each with the name that `www/downloads.js` knows it by, and its path in `dist`.
    let mut files = Vec::new();
    for (sources, prefix, folder) in [
        (parts, "", format!("release-{id}/")),
        (samples, "samples/", "samples/".into()),
        (vec!["www/index.html".into()], "", String::new()),
    ] {
        shell.create_dir(format!("dist/{folder}"))?;
        for source in sources {
            let name = file_name(&source);
            shell.copy_file(&source, format!("dist/{folder}{name}"))?;
            files.push((format!("{prefix}{name}"), format!("{folder}{name}")));
        }
    }
    // Spelled out, since that is how a bundler finds the files that a package needs.
    let urls = files
        .iter()
        .map(|(name, path)| format!("  {name:?}: new URL(\"./{path}\", import.meta.url),\n"));
    shell.write_file(
        "target/bindings/files.js",
        format!("export const files = {{\n{}}};\n", urls.collect::<String>()),
    )?;
    bundle(shell, &["www/element.js".into(), "--outfile=dist/litelens.js".into()])?;
    shell.copy_file("www/litelens.d.ts", "dist")?;
    let kept: Vec<&str> =
        files.iter().map(|(_, path)| path.as_str()).chain(["litelens.js"]).collect();
    let release = format!("--define:RELEASE={{\"id\":{id:?},\"files\":{kept:?}}}");
    bundle(shell, &["www/offline.js".into(), release, "--outdir=dist".into()])?;
    if is_draft {
        return Ok(());
    }
    check_size(
        shell,
        [shell.read_dir("dist")?, shell.read_dir(format!("dist/release-{id}"))?].concat(),
    )
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

fn check_size(shell: &Shell, files: Vec<PathBuf>) -> Result<()> {
    let mut first_load = 0;
    for file in files.into_iter().filter(|path| path.is_file() && !file_name(path).ends_with(".ts"))
    {
        let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
        gzip.write_all(&shell.read_binary_file(&file)?)?;
        let (name, size) = (file_name(&file), gzip.finish()?.len());
        let is_first = FIRST_LOAD.contains(&&*name);
        first_load += if is_first { size } else { 0 };
        println!(
            "{name:22}{:7.1} KB gzipped{}",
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

/// The examples that the named benchmarks load, built as the site is. The error kernel is also
/// built without SIMD.
pub fn build_benchmarks(shell: &Shell, names: &[String]) -> Result<()> {
    let builds = [
        ("kernel", "simd", SIMD, "target"),
        ("kernel", "scalar", "-simd128", "target/scalar"),
        ("infer", "simd", SIMD, "target"),
        ("infer", "relaxed", RELAXED_SIMD, "target/relaxed"),
    ];
    for (example, variant, features, target_dir) in builds {
        if names.is_empty() || names.iter().any(|name| name == example) {
            let arguments = [
                "--no-default-features",
                "--example",
                example,
                "--profile",
                "fast",
                "--target-dir",
                target_dir,
            ];
            cargo_build(shell, features, &arguments)?;
            let wasm = format!("{target_dir}/{WASM}/fast/examples/{example}.wasm");
            bind(shell, &wasm, &format!("target/bench/{example}/{variant}"), example)?;
        }
    }
    Ok(())
}
