//! The view worker: reads, places, lays out, and runs the error kernel.

use crate::protocol::{Reply, Request, decode, encode, pack, pack_scene};
use js_sys::Array;
use litelens::diagnostic::{Error, Result};
use litelens::workspace::Workspace;
use std::cell::RefCell;
use wasm_bindgen::JsValue;

thread_local! {
    static WORKSPACE: RefCell<Option<Workspace>> = RefCell::default();
}

/// Replaces the request's `extras` with the reply's.
type Answer = fn(&mut Workspace, Request, &mut Vec<JsValue>) -> Result<Reply>;

pub fn handle(message: &Array) -> Array {
    respond(message, answer)
}

/// Only opens and lays out, so that all the rest is left out of the first download.
pub fn handle_first_graph(message: &Array) -> Array {
    respond(message, lay_out)
}

fn respond(message: &Array, answer: Answer) -> Array {
    let (request, mut extras) = decode(message);
    let file = extras.pop().unwrap_or_default();
    let reply = WORKSPACE.with_borrow_mut(|slot| match (request, slot) {
        (Request::Open(member), slot) => {
            let (workspace, members) = super::open(&file, member)?;
            Ok(Reply::Opened(slot.insert(workspace).overview(), members))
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
