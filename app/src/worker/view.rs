//! The view worker: reads, places, lays out, and runs the error kernel.

use crate::protocol::{Reply, Request, decode, encode, pack, pack_scene};
use js_sys::{Array, Uint8Array};
use litelens::diagnostic::{Error, Result};
use litelens::workspace::{View, Workspace, is_slow_to_open};
use std::cell::RefCell;
use wasm_bindgen::JsValue;

thread_local! {
    static WORKSPACE: RefCell<Option<Workspace>> = RefCell::default();
}

/// Replaces the request's `extras` with the reply's.
type Answer = fn(&mut Workspace, Request, &mut Vec<JsValue>) -> Result<Reply>;

pub fn handle(message: &Array) -> Array {
    respond(message, answer, false)
}

/// Only opens and lays out, so that all the rest is left out of the first download.
pub fn handle_first_graph(message: &Array) -> Array {
    respond(message, lay_out, true)
}

/// A browser compiles each function when it is first called, which takes several times as long as
/// opening a small model. This has it done while the user is still choosing a file.
pub fn warm_up() {
    const MODELS: [&[u8]; 2] = [
        include_bytes!("../../../www/samples/quantized-lstm.tflite"),
        include_bytes!("../../../www/samples/gpu-blocker.mlir"),
    ];
    for bytes in MODELS {
        let parts = Array::of1(&Uint8Array::from(bytes));
        if let Ok(file) = web_sys::Blob::new_with_u8_array_sequence(&parts) {
            handle_first_graph(&encode(&Request::Open(0), &[file.into()]));
            handle_first_graph(&encode(&Request::Scene(View::default()), &[]));
        }
    }
    WORKSPACE.take();
}

fn respond(message: &Array, answer: Answer, is_first: bool) -> Array {
    let (request, mut extras) = decode(message);
    let file = extras.pop().unwrap_or_default();
    let reply = WORKSPACE.with_borrow_mut(|slot| match (request, slot) {
        (Request::Open(member), slot) => {
            let (model, members) = super::find_model(&file, member)?;
            if is_first && is_slow_to_open(&model)? {
                return Ok(Reply::TooLarge);
            }
            Ok(Reply::Opened(slot.insert(Workspace::open(model)?).overview(), members))
        }
        (request, Some(workspace)) => answer(workspace, request, &mut extras),
        (_, None) => Err(Error::new("no model is open")),
    });
    encode(&reply.unwrap_or_else(|error| Reply::Failed(error.to_string())), &extras)
}

fn lay_out(
    workspace: &mut Workspace,
    request: Request,
    extras: &mut Vec<JsValue>,
) -> Result<Reply> {
    let Request::Scene(view) = request else { return Err(Error::new("this worker only lays out")) };
    let scene = workspace.scene(&view)?;
    *extras = pack_scene(&scene);
    Ok(Reply::Scene(scene.legend))
}

fn answer(workspace: &mut Workspace, request: Request, extras: &mut Vec<JsValue>) -> Result<Reply> {
    Ok(match request {
        Request::Open(_) | Request::Scene(_) => lay_out(workspace, request, extras)?,
        Request::Edit(text) => {
            workspace.edit(text)?;
            Reply::Edited(workspace.overview())
        }
        Request::Marks(marks) => {
            workspace.set_marks(marks);
            Reply::Marked
        }
        Request::Details(view, selection) => {
            Reply::Details(workspace.details(&view, selection)?.into())
        }
        Request::Summary(function) => Reply::Summary(workspace.summary(function)?),
        Request::Measure(value, scheme) => {
            let (distribution, report) = workspace.measure(value, scheme)?;
            Reply::Measured(value, distribution, report)
        }
        Request::Values { function, value, start } => {
            Reply::Values(workspace.tensor_page(function, value, start)?)
        }
        Request::Search(view, query) => {
            let found = workspace.search(&view, &query)?;
            *extras = vec![pack(&found.ops), pack(&found.units)];
            Reply::Found
        }
        Request::Table(function, query) => Reply::Table(workspace.table_page(function, &query)?),
        Request::Text => Reply::Text(workspace.text()?),
        Request::OpAtLine(line) => Reply::OpAtLine(workspace.op_at_line(line)),
    })
}
