//! A compute worker: runs a panel's job, writes a file, or reads a second one beside the model.

use super::rehearsal;
use crate::protocol::{Job, MOST_BYTES_KEPT_OPEN, Outcome, Task, decode, encode, unpack_scene};
use js_sys::{Array, Function};
use litelens::diagnostic::{Diagnostic, Error};
use litelens::layout::write_svg;
use litelens::limits;
use litelens::panel::Context;
use litelens::workspace::{Topic, Work, Workspace};
use std::cell::RefCell;
use std::io::{self, BufWriter, Write};
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// An array of one view of the memory, which the next allocation may outdate.
    #[wasm_bindgen(js_namespace = Array, js_name = of)]
    fn view_of(bytes: &[u8]) -> Array;

    #[wasm_bindgen(js_name = Blob)]
    type Bytes;
    #[wasm_bindgen(constructor, js_class = "Blob", catch)]
    fn new(parts: &Array, options: &JsValue) -> Result<Bytes, JsValue>;
}

thread_local! {
/// The jobs that one worker gets are all about one model.
static OPENED: RefCell<Opened> = RefCell::default(); }

#[derive(Default)]
struct Opened {
    workspace: Option<Workspace>,
    /// A panel's jobs read the weights many times, and an export can start while its menu is open.
    holds_weights: bool,
    rehearsed: Vec<Topic>,
    context: Context,
}

/// Hands each piece to the browser, which can keep a Blob on disk.
struct BlobSink<'p> {
    parts: Array,
    written: f64,
    /// Takes the bytes so far.
    progress: Option<&'p Function>,
}

/// It has the type that a download needs, so the page need not wrap it in another.
fn join(parts: &Array) -> io::Result<JsValue> {
    let options = js_sys::JSON::parse(r#"{"type": "application/octet-stream"}"#);
    let blob = options.and_then(|options| Bytes::new(parts, &options));
    blob.map(JsValue::from).map_err(|_| io::Error::other("the browser has no room for the file"))
}

impl Write for BlobSink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.parts.push(&join(&view_of(bytes))?);
        self.written += bytes.len() as f64;
        self.progress
            .iter()
            .for_each(|progress| _ = progress.call1(&JsValue::NULL, &self.written.into()));
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn handle(message: &Array, progress: &Function) -> Array {
    // Each Blob waits for the one before it, so most files should be one.
    const PIECE: usize = 1 << 25;
    let (job, mut extras): (Job, _) = decode(message);
    let counts_bytes = !matches!(job.task, Task::Run { .. });
    let pieces =
        BlobSink { parts: Array::new(), written: 0.0, progress: counts_bytes.then_some(progress) };
    let mut sink = BufWriter::with_capacity(PIECE, pieces);
    let outcome = OPENED
        .with_borrow_mut(|Opened { workspace, holds_weights, rehearsed, context }| {
            let files = extras.split_off(1 + job.setup.attachments.len());
            super::setup::adopt(context, job.setup, &extras[1..]);
            let needs_weights = matches!(job.task, Task::Open(_) | Task::Run { .. });
            if needs_weights {
                hold_attachments(context);
            }
            workspace.take_if(|_| needs_weights && !std::mem::replace(holds_weights, true));
            if workspace.is_none() && !matches!(job.task, Task::Svg(..)) {
                let mut model = super::find_model(&extras[0], job.member)?.0;
                *holds_weights = needs_weights;
                if needs_weights && model.len() <= MOST_BYTES_KEPT_OPEN {
                    model = model.to_vec()?.into();
                }
                let opened = workspace.insert(super::open(model)?);
                job.edited_text.map_or(Ok(()), |text| opened.edit(text))?;
            }
            extras = files;
            match (job.task, workspace) {
                (Task::Svg(legend, style), _) => {
                    Ok(write_svg(&unpack_scene(legend, &extras), style, &mut sink)
                        .map(|()| Outcome::File)?)
                }
                (Task::Open(Some(topic)), Some(workspace)) if !rehearsed.contains(&topic) => {
                    rehearsed.push(topic);
                    match topic {
                        Topic::Quantize => rehearsal::quantizing(workspace, &mut sink),
                        _ => rehearsal::debugging(),
                    }
                    Ok(Outcome::Opened)
                }
                (task, workspace) => {
                    let workspace = workspace.as_mut().expect("it has just been opened");
                    let runner = Runner {
                        context,
                        member: job.member,
                        extras: &mut extras,
                        sink: &mut sink,
                        progress,
                    };
                    runner.run(workspace, task).map_err(|error| workspace.diagnose(&error))
                }
            }
        })
        .and_then(|outcome| {
            if let Outcome::File = outcome {
                sink.flush().map_err(Error::from)?;
                let parts = &sink.get_ref().parts;
                extras = vec![if parts.length() == 1 {
                    parts.get(0)
                } else {
                    join(parts).map_err(Error::from)?
                }];
            }
            Ok(outcome)
        });
    // Dropping it would make a Blob of what a rehearsal or a failed job has left.
    drop(sink.into_parts());
    encode(
        &outcome.unwrap_or_else(|failure: Diagnostic| Outcome::Failed(failure.to_string())),
        &extras,
    )
}

/// Each stage reads the samples again, and a read waits for a free core in the browser's process.
fn hold_attachments(Context { attachments, .. }: &mut Context) {
    const MOST_BYTES: u64 = 1 << 25;
    if attachments.iter().map(|file| file.content.len()).sum::<u64>() <= MOST_BYTES {
        for file in attachments.iter_mut().filter(|file| file.content.in_memory().is_none()) {
            // A job that needs a file which has gone will say so.
            file.content = file.content.to_vec().map_or_else(|_| file.content.clone(), Into::into);
        }
    }
}

struct Runner<'r> {
    context: &'r mut Context,
    member: usize,
    /// The task's, and then the outcome's.
    extras: &'r mut Vec<JsValue>,
    sink: &'r mut dyn Write,
    progress: &'r Function,
}

impl Runner<'_> {
    fn run(self, workspace: &mut Workspace, task: Task) -> Result<Outcome, Error> {
        let file = self.extras.pop().unwrap_or_default();
        match task {
            Task::Open(_) | Task::Svg(..) => return Ok(Outcome::Opened),
            Task::Export(format) => workspace.export(format, self.sink)?,
            Task::Csv(function, query) => {
                workspace.apply(self.context);
                workspace.write_csv(function, &query, self.sink)?
            }
            Task::Overlay(function, name) => {
                let csv = super::blob_of(&file);
                limits::EDITED_BYTES.check(csv.len())?;
                return Ok(Outcome::Overlay(name, workspace.overlay(function, &csv.to_vec()?)?));
            }
            Task::Compare(name) => {
                let mut earlier = Workspace::open(super::find_model(&file, self.member)?.0)?;
                workspace.apply(self.context);
                earlier.apply(self.context);
                let comparison = workspace.compare(&earlier);
                self.extras.push(encode(&comparison.panel(&name), &[]).into());
                return Ok(Outcome::Compared(comparison.changes));
            }
            Task::Run { name, function, op, part, is_text } => {
                (self.context.function, self.context.op) = (function, op);
                let (mut text, mut reported) = (Vec::new(), 0.0);
                let progress = &mut |done: f32| {
                    if (done - reported).abs() >= 0.01 {
                        reported = done;
                        _ = self.progress.call1(&JsValue::NULL, &done.min(1.0).into());
                    }
                };
                let sink = if is_text { &mut text } else { self.sink };
                workspace.run_job(&name, Work { context: self.context, part, sink, progress })?;
                if is_text {
                    return Ok(Outcome::Text(String::from_utf8_lossy(&text).into()));
                }
            }
        }
        Ok(Outcome::File)
    }
}
