//! Times reading one MLIR file into the IR, from disk, for `cargo xtask bench`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: read_time FILE.mlir")?;
    let start = std::time::Instant::now();
    let (_model, diagnostics, _) = litelens::mlir::read(std::fs::read(path)?, None, &[]);
    println!("{}", start.elapsed().as_secs_f64());
    diagnostics.first().map_or(Ok(()), |fault| Err(fault.to_string().into()))
}
