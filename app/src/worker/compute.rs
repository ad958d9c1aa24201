//! A compute worker: writes a file, or reads a second one beside the model.

use crate::protocol::{Job, Outcome, Task, decode, encode, unpack_scene};
use js_sys::{Array, Function, Uint8Array};
use litelens::diagnostic::{Diagnostic, Error};
use litelens::layout::write_svg;
use litelens::limits;
use litelens::workspace::Workspace;
use std::io::{self, BufWriter, Write};
use wasm_bindgen::JsValue;

/// Hands each piece to the browser, which can keep a Blob on disk, and reports the bytes so far.
struct BlobSink<'p> {
    parts: Array,
    written: f64,
    progress: &'p Function,
}

impl Write for BlobSink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = web_sys::Blob::new_with_u8_array_sequence(&Array::of1(&Uint8Array::from(bytes)));
        self.parts.push(
            &part.map_err(|_| io::Error::other("the browser has no room for the file"))?.into(),
        );
        self.written += bytes.len() as f64;
        _ = self.progress.call1(&JsValue::NULL, &self.written.into());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn handle(message: &Array, progress: &Function) -> Array {
    const PIECE: usize = 1 << 23;
    let (job, extras) = decode(message);
    let mut sink =
        BufWriter::with_capacity(PIECE, BlobSink { parts: Array::new(), written: 0.0, progress });
    let outcome = run(job, &extras, &mut sink)
        .and_then(|outcome| Ok(sink.flush().map(|()| outcome).map_err(Error::from)?));
    let file = web_sys::Blob::new_with_blob_sequence(&sink.get_ref().parts)
        .map(JsValue::from)
        .unwrap_or_default();
    encode(&outcome.unwrap_or_else(|diagnostic| Outcome::Failed(diagnostic.to_string())), &[file])
}

fn run(job: Job, extras: &[JsValue], sink: &mut dyn Write) -> Result<Outcome, Diagnostic> {
    let open = || {
        let mut workspace = Workspace::open(super::find_model(&extras[0], job.member)?.0)?;
        job.edited_text.map_or(Ok(()), |text| workspace.edit(text)).map(|()| workspace)
    };
    match job.task {
        Task::Svg(legend, style) => write_svg(&unpack_scene(legend, &extras[1..]), style, sink)?,
        Task::Export(format) => {
            let workspace = open()?;
            workspace.export(format, sink).map_err(|error| workspace.diagnose(&error))?;
        }
        Task::Csv(function, query) => open()?.write_csv(function, &query, sink)?,
        Task::Npy { function, value, dequantized } => {
            open()?.write_npy(function, value, dequantized, sink)?
        }
        Task::Overlay(function) => {
            let csv = super::blob_of(&extras[1]);
            limits::EDITED_BYTES.check(csv.len())?;
            return Ok(Outcome::Overlay(open()?.overlay(function, &csv.to_vec()?)?));
        }
        Task::Compare => {
            return Ok(Outcome::Comparison(
                open()?.compare(&Workspace::open(super::find_model(&extras[1], job.member)?.0)?),
            ));
        }
    }
    Ok(Outcome::File)
}
