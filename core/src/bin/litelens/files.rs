//! Reading and writing files.

use litelens::diagnostic::{Error, Result};
use litelens::ir::{Blob, Source};
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

struct OpenFile(File, u64);

impl Source for OpenFile {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> std::io::Result<()> {
        positioned_io::ReadAt::read_exact_at(&self.0, offset, buffer)
    }
}

pub fn open(path: &Path) -> Result<Blob> {
    let metadata = std::fs::metadata(path)?;
    if !metadata.is_file() {
        // A pipe can be read only once.
        return Ok(std::fs::read(path)?.into());
    }
    Ok(Blob::new(Arc::new(OpenFile(File::open(path)?, metadata.len()))))
}

/// The file at `path` changes only once the new one is whole, so it may also be the input.
pub fn replace(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let failed = |error: std::io::Error| {
        Error::new(format!("cannot write {}: {}", path.display(), error.kind()))
    };
    let target = path.canonicalize().unwrap_or(path.into());
    if target.exists() && !target.is_file() {
        return write(&mut File::create(target).map_err(failed)?);
    }
    let folder = target.parent().unwrap_or(&target);
    let mut draft =
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(failed)?;
    #[cfg(unix)]
    remove_if_interrupted(draft.path().into())?;
    if let Ok(existing) = target.metadata() {
        draft.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    let mut sink = BufWriter::with_capacity(1 << 16, draft.as_file_mut());
    write(&mut sink)?;
    sink.into_inner().map_err(|error| failed(error.into_error()))?;
    draft.persist(&target).map_err(|error| failed(error.error))?;
    Ok(())
}

#[cfg(unix)]
fn remove_if_interrupted(draft: std::path::PathBuf) -> Result<()> {
    use signal_hook::consts::{SIGINT, SIGTERM};
    use std::sync::Mutex;
    /// A command may write several files, one after another.
    static DRAFT: Mutex<Option<std::path::PathBuf>> = Mutex::new(None);
    if DRAFT.lock().is_ok_and(|mut last| last.replace(draft).is_none()) {
        let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
        std::thread::spawn(move || {
            for signal in signals.forever() {
                _ = DRAFT.lock().map(|draft| draft.as_ref().map(std::fs::remove_file));
                _ = signal_hook::low_level::emulate_default_handler(signal);
            }
        });
    }
    Ok(())
}
