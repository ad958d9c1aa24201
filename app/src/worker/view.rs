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

pub fn handle(message: &Array) -> Array {
    let (request, mut extras) = decode(message);
    let reply = WORKSPACE.with_borrow_mut(|workspace| answer(workspace, request, &mut extras));
    encode(&reply.unwrap_or_else(|error| Reply::Failed(error.to_string())), &extras)
}

/// Replaces the request's `extras` with the reply's.
fn answer(
    slot: &mut Option<Workspace>,
    request: Request,
    extras: &mut Vec<JsValue>,
) -> Result<Reply> {
    let file = extras.pop().unwrap_or_default();
    if let Request::Open(member) = request {
        let (workspace, members) = super::open(&file, member)?;
        return Ok(Reply::Opened(slot.insert(workspace).overview(), members));
    }
    let workspace = slot.as_mut().ok_or_else(|| Error::new("no model is open"))?;
    Ok(match request {
        Request::Open(_) => unreachable!("handled above"),
        Request::Edit(text) => {
            workspace.edit(text)?;
            Reply::Edited(workspace.overview())
        }
        Request::Marks(marks) => {
            workspace.set_marks(marks);
            Reply::Marked
        }
        Request::Scene(view) => {
            let scene = workspace.scene(&view)?;
            *extras = pack_scene(&scene);
            Reply::Scene(scene.legend)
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
