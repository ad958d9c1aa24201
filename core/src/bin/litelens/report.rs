//! What the commands print.

use litelens::diagnostic::Severity;
use litelens::format::counted;
use litelens::workspace::{Inspection, OpListing};
use std::collections::BTreeMap;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

pub fn print(file: &Path, inspection: &Inspection, json: bool) -> Result<()> {
    for diagnostic in &inspection.diagnostics {
        let severity = if diagnostic.severity == Severity::Error { "error" } else { "warning" };
        let place = diagnostic
            .line
            .zip(diagnostic.column)
            .map(|(line, column)| format!(":{line}:{column}"));
        eprintln!(
            "{}{}: {severity}: {}",
            file.display(),
            place.unwrap_or_default(),
            plain(&diagnostic.message)
        );
        diagnostic
            .snippet
            .iter()
            .flat_map(|snippet| snippet.lines())
            .for_each(|line| eprintln!("  {line}"));
    }
    let mut out = BufWriter::with_capacity(1 << 16, std::io::stdout().lock());
    if json {
        serde_json::to_writer(&mut out, inspection)?;
        writeln!(out)?;
        return out.flush();
    }
    for (index, module) in inspection.modules.iter().enumerate() {
        if inspection.modules.len() > 1 {
            writeln!(out, "Module {index} {}\n", plain(module.name.unwrap_or_default()))?;
        }
        if !module.ops.is_empty() {
            print_ops(&mut out, "Outside functions", &module.ops)?;
        }
        for function in &module.functions {
            print_ops(&mut out, &format!("@{}", plain(function.name)), &function.ops)?;
        }
    }
    out.flush()
}

fn print_ops(out: &mut impl Write, title: &str, ops: &[OpListing]) -> Result<()> {
    let mut devices = BTreeMap::<&str, usize>::new();
    ops.iter().for_each(|op| *devices.entry(op.device).or_default() += 1);
    let devices: String =
        devices.into_iter().map(|(device, count)| format!(", {count} {}", plain(device))).collect();
    writeln!(out, "{title}: {}{devices}", counted(ops.len() as u64, "op"))?;
    let mut table = tabwriter::TabWriter::new(out);
    writeln!(table, "#\tOp\tDevice\tPrecision\tOutput\tWhy it is off the GPU (predicted)")?;
    for op in ops {
        // A fused op's name lists every op that went into it.
        let output = op.outputs.first().and_then(|name| name.split(';').next()).unwrap_or_default();
        let cells = [
            op.custom_code.unwrap_or(op.name),
            op.device,
            op.precision,
            output,
            op.reason.unwrap_or_default(),
        ];
        writeln!(table, "{}\t{}", op.index, cells.map(plain).join("\t").trim_end())?;
    }
    writeln!(table)?;
    table.flush()
}

/// A name from a model must not send commands to the terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
