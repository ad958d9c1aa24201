//! The view worker: reads, places, lays out, and runs the error kernel.

use super::rehearsal;
use crate::protocol::{Focus, Reply, Request, Tab, decode, encode, pack, pack_scene};
use js_sys::Array;
use litelens::diagnostic::{Error, Result};
use litelens::ir::Blob;
use litelens::panel::{Block, Context, Panel, Tone};
use litelens::workspace::{Details, Selection, View, Workspace, opening_bytes};
use std::cell::RefCell;
use wasm_bindgen::JsValue;

thread_local! {
    static WORKSPACE: RefCell<Option<Workspace>> = RefCell::default();
    /// The view that was last laid out.
    static SHOWN: RefCell<Option<View>> = RefCell::default();
    static CONTEXT: RefCell<Context> = RefCell::default();
}

/// Beyond this, waiting for the faster worker pays: 20,000 ops, or 16 MB of text.
const MOST_BYTES_FIRST: u64 = 16_000_000;

/// Replaces the request's `extras` with the reply's.
type Answer = fn(&mut Workspace, Request, &mut Vec<JsValue>) -> Result<Reply>;
/// A file's model and the names of those in its bundle. None leaves it to the full worker.
type Find = fn(&JsValue, usize) -> Result<Option<(Blob, Vec<String>)>>;

pub fn handle(message: &Array) -> Array {
    respond(message, answer, |file, member| super::find_model(file, member).map(Some))
}

/// Only opens and lays out, so that all the rest is left out of the first download.
pub fn handle_first_graph(message: &Array) -> Array {
    if let (Request::Rehearse, _) = decode(message) {
        rehearsal::opening(&rehearsal::MODELS);
    }
    respond(message, lay_out, |file, _| {
        let model = super::read(file)?;
        let is_small = opening_bytes(&model)?.is_some_and(|bytes| bytes <= MOST_BYTES_FIRST);
        Ok(is_small.then(|| (model, Vec::new())))
    })
}

fn respond(message: &Array, answer: Answer, find: Find) -> Array {
    let (request, mut extras) = decode(message);

    let reply = WORKSPACE.with_borrow_mut(|slot| match (request, slot) {
        (request @ (Request::Open(_) | Request::Rehearse), slot) => {
            let member = if let Request::Open(member) = request { member } else { 0 };
            let Some((model, members)) = find(&extras.remove(0), member)? else {
                return Ok(Reply::TooLarge);
            };
            Ok(Reply::Opened(slot.insert(super::open(model)?).overview(), members))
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
    SHOWN.set(Some(view));
    *extras = pack_scene(&scene);
    Ok(Reply::Scene(scene.legend))
}

fn answer(workspace: &mut Workspace, request: Request, extras: &mut Vec<JsValue>) -> Result<Reply> {
    let files = std::mem::take(extras);
    Ok(match request {
        Request::Open(_) | Request::Rehearse | Request::Scene(_) => {
            lay_out(workspace, request, extras)?
        }
        Request::Edit(text) => {
            let mut view = SHOWN.take();
            CONTEXT.with_borrow(|context| {
                workspace.edit_in_view(text, view.as_mut().unwrap_or(&mut View::default()), context)
            })?;
            SHOWN.set(view.clone());
            Reply::Edited(workspace.overview(), view)
        }
        Request::Marks(marks) => {
            workspace.set_marks(marks);
            Reply::Done
        }
        Request::Configure(setup) => {
            CONTEXT.with_borrow_mut(|context| super::setup::adopt(context, setup, &files));
            let has_changed = CONTEXT.with_borrow(|context| workspace.apply(context));
            Reply::Configured(has_changed.then(|| workspace.overview()))
        }
        Request::Focus(view, selection) => {
            let Details { title, op, line, callees, unit, neighbors, values, hidden_in, .. } =
                workspace.details(&view, selection)?;
            let callee = callees.last().map(|&(_, function)| function);
            Reply::Focus(Focus { title, op, line, callee, unit, neighbors, values, hidden_in })
        }
        Request::Panel(tab, view, selection) => {
            let failure = |error| vec![Block::text(Tone::Error, format!("{error}."))].into();
            let mut panel = panel(workspace, tab, &view, selection).unwrap_or_else(failure);
            let heat = panel.heat.take();
            let label = heat.as_ref().map(|heat| heat.label.clone());
            let is_done = panel.done.is_none();
            let has_changed = is_done && heat.is_some_and(|heat| workspace.set_heat(heat));
            *extras = vec![encode(&panel, &[]).into()];
            Reply::Panel { is_done, heat: label.filter(|_| has_changed) }
        }
        Request::Search(view, query) => {
            let found = workspace.search(&view, &query)?;
            *extras = vec![pack(&found.ops), pack(&found.units)];
            Reply::Found
        }
        Request::Table(function, query) => Reply::Table(workspace.table_page(function, &query)?),
        Request::Text => Reply::Text(workspace.text()?),
        Request::RehearseEdit => {
            const MOST_BYTES: usize = 1 << 21;
            let text = Some(workspace.text()?).filter(|text| text.len() <= MOST_BYTES);
            text.iter().for_each(|text| rehearsal::opening(&[text.as_bytes()]));
            Reply::Done
        }
        Request::OpAtLine(line) => Reply::OpAtLine(workspace.op_at_line(line)),
    })
}

fn panel(
    workspace: &mut Workspace,
    tab: Tab,
    view: &View,
    selection: Option<Selection>,
) -> Result<Panel> {
    // A busy worker hears no message.
    const MOST_MILLISECONDS: f64 = 40.0;
    let deadline = js_sys::Date::now() + MOST_MILLISECONDS;
    let op = selection.and_then(|selection| workspace.selected_op(view, selection));
    CONTEXT.with_borrow_mut(|context| {
        (context.function, context.op) = (view.function, op);
        match tab {
            Tab::Problems => Ok(workspace.problems_panel()),
            _ if !workspace.has_functions() => Ok(Panel::default()),
            Tab::Op => {
                let details = selection.and_then(|at| workspace.details(view, at).ok());
                Ok(workspace.op_panel(details.as_ref(), context))
            }
            Tab::Topic(topic) => {
                workspace.panel(topic, context, &|| js_sys::Date::now() > deadline)
            }
            Tab::Model | Tab::Changes => workspace.model_panel(view.function),
        }
    })
}
