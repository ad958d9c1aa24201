//! The user's choices, as the panels and jobs take them.

use crate::protocol::Setup;
use litelens::panel::{Attachment, Context};
use wasm_bindgen::JsValue;

/// `files` are the attachments' Blobs, in order. One that `context` already has is kept as it is.
pub fn adopt(context: &mut Context, setup: Setup, files: &[JsValue]) {
    let known = std::mem::take(&mut context.attachments);
    let attachment = |((key, name, id), file)| {
        let same = known.iter().find(|attachment| attachment.id == id).cloned();
        same.unwrap_or_else(|| Attachment { key, name, id, content: super::blob_of(file) })
    };
    context.attachments = setup.attachments.into_iter().zip(files).map(attachment).collect();
    (context.file_name, context.member) = (setup.file_name, setup.member);
    context.settings = setup.settings;
}
