//! The workers. `www/serve-worker.js` hands them each message.

pub mod compute;
mod setup;
pub mod view;

use js_sys::Uint8Array;
use litelens::diagnostic::Result;
use litelens::ir::{Blob, Source};
use litelens::workspace::bundle_members;
use std::cell::RefCell;
use std::io;
use wasm_bindgen::prelude::*;

thread_local! {
    /// A JavaScript object cannot be in a [`Source`], which may be shared between threads.
    static FILES: RefCell<Vec<web_sys::Blob>> = RefCell::default();
}

struct BrowserFile {
    index: usize,
    size: u64,
}

impl Source for BrowserFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (start, len) = (offset as f64, buffer.len());
        let piece = FILES.with_borrow(|files| {
            files[self.index].slice_with_f64_and_f64(start, start + len as f64)
        });
        let bytes =
            piece.and_then(|piece| web_sys::FileReaderSync::new()?.read_as_array_buffer(&piece));
        let bytes = bytes
            .ok()
            .map(|bytes| Uint8Array::new(&bytes))
            .filter(|bytes| bytes.length() as usize == len);
        bytes.map(|bytes| bytes.copy_to(buffer)).ok_or_else(|| {
            io::Error::other("the file has changed or gone since it was opened; open it again")
        })
    }
}

fn blob_of(file: &JsValue) -> Blob {
    let file: web_sys::Blob = file.clone().unchecked_into();
    let size = file.size() as u64;
    let index = FILES.with_borrow_mut(|files| {
        files.push(file);
        files.len() - 1
    });
    Blob::new(std::sync::Arc::new(BrowserFile { index, size }))
}

/// The model's bytes, and the names of all the models if the file is a bundle.
fn find_model(file: &JsValue, member: usize) -> Result<(Blob, Vec<String>)> {
    // One read of a small file costs less than the many that its tables would need.
    const READ_AT_ONCE: u64 = 1 << 23;
    let mut file = blob_of(file);
    if file.len() <= READ_AT_ONCE {
        file = file.to_vec()?.into();
    }
    let members = bundle_members(&file)?.unwrap_or_default();
    let model =
        members.get(member).or(members.first()).map_or(Ok(file), |member| member.unpack())?;
    Ok((model, members.into_iter().map(|member| member.name).collect()))
}
