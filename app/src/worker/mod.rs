//! The workers. `www/serve-worker.js` hands them each message.

pub mod compute;
mod file;
mod rehearsal;
mod setup;
pub mod view;

use file::blob_of;
use litelens::diagnostic::Result;
use litelens::ir::Blob;
use litelens::workspace::{Workspace, bundle_members, opening_bytes};
use wasm_bindgen::prelude::*;

fn open(model: Blob) -> Result<Workspace> {
    let bytes = 2 * opening_bytes(&model)?.unwrap_or(0);
    make_room(bytes);
    let workspace = Workspace::open(model)?;
    // For later work. Growing also prompts the browser to free the pieces in which the file came.
    make_room(bytes);
    Ok(workspace)
}

/// Growing the memory is slow, and the allocator would do it a page at a time. Pages that nothing
/// touches cost nothing.
fn make_room(bytes: u64) {
    let mut room = Vec::<u8>::new();
    _ = room.try_reserve_exact(bytes.clamp(1 << 22, 1 << 28) as usize);
    drop(std::hint::black_box(room));
}

fn read(file: &JsValue) -> Result<Blob> {
    // One read of a small file costs less than the many that its tables would need.
    const READ_AT_ONCE: u64 = 1 << 23;
    let file = blob_of(file);
    Ok(if file.len() <= READ_AT_ONCE { file.to_vec()?.into() } else { file })
}

/// The model's bytes, and the names of all the models if the file is a bundle.
fn find_model(file: &JsValue, member: usize) -> Result<(Blob, Vec<String>)> {
    let file = read(file)?;
    let members = bundle_members(&file)?.unwrap_or_default();
    let model =
        members.get(member).or(members.first()).map_or(Ok(file), |member| member.unpack())?;
    Ok((model, members.into_iter().map(|member| member.name).collect()))
}
