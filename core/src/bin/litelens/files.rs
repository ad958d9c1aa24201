//! Reading and writing files.

use litelens::diagnostic::Result;
use litelens::ir::{Blob, Source};
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::sync::Arc;

struct OpenFile(File, u64);

impl Source for OpenFile {
    fn size(&self) -> u64 {
        self.1
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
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
pub fn replace<T>(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failed = |error| cannot_write(path, error);
    let fill = |file: &File| {
        let mut sink = BufWriter::with_capacity(1 << 16, Named(path, file));
        let result = write(&mut sink)?;
        sink.flush()?;
        Ok(result)
    };
    let target = path.canonicalize().unwrap_or(path.into());
    if target.exists() && !target.is_file() {
        return fill(&File::create(target).map_err(failed)?);
    }
    let folder = target.parent().unwrap_or(&target);
    let draft =
        tempfile::Builder::new().make_in(folder, |path| File::create_new(path)).map_err(failed)?;
    #[cfg(unix)]
    remove_if_interrupted(draft.path().into())?;
    if let Ok(existing) = target.metadata() {
        draft.as_file().set_permissions(existing.permissions()).map_err(failed)?;
    }
    let result = fill(draft.as_file())?;
    draft.persist(&target).map_err(|error| failed(error.error))?;
    Ok(result)
}

fn cannot_write(path: &Path, error: io::Error) -> io::Error {
    let cause = match error.kind() {
        io::ErrorKind::NotFound => "its folder does not exist".into(),
        _ => error.to_string(),
    };
    io::Error::new(error.kind(), format!("cannot write {}: {cause}", path.display()))
}

/// Its errors name it, or else they would read as the model's.
struct Named<'n>(&'n Path, &'n File);

impl Write for Named<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes).map_err(|error| cannot_write(self.0, error))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.1.flush()
    }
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
