//! A browser's Blob as a source of bytes.

use js_sys::Uint8Array;
use litelens::ir::{Blob, Source};
use std::cell::RefCell;
use std::io;
use std::sync::Arc;
use wasm_bindgen::prelude::*;

/// A read takes half a millisecond however small it is, so small ones share a window of this size.
const WINDOW: u64 = 1 << 18;
const MOST_WINDOWS: usize = 8;

thread_local! {
    /// A JavaScript object cannot be in a [`Source`], which may be shared between threads.
    static FILES: RefCell<Vec<web_sys::Blob>> = RefCell::default();
    /// Each with its file and its start. The newest is first.
 static WINDOWS: RefCell<Vec<((usize, u64), Uint8Array)>> = RefCell::default();
}

struct BrowserFile {
    index: usize,
    size: u64,
}

impl BrowserFile {
    fn read(&self, start: u64, end: u64) -> io::Result<Uint8Array> {
        let piece = FILES.with_borrow(|files| {
            files[self.index].slice_with_f64_and_f64(start as f64, end as f64)
        });
        let bytes =
            piece.and_then(|piece| web_sys::FileReaderSync::new()?.read_as_array_buffer(&piece));
        let bytes = bytes.ok().map(|bytes| Uint8Array::new(&bytes));
        bytes.filter(|bytes| u64::from(bytes.length()) == end - start).ok_or_else(|| {
            io::Error::other("the file has changed or gone since it was opened; open it again")
        })
    }
}

impl Source for BrowserFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let (start, end) = (offset - offset % WINDOW, offset + buffer.len() as u64);
        if end > start + WINDOW {
            return self.read(offset, end).map(|bytes| bytes.copy_to(buffer));
        }
        WINDOWS.with_borrow_mut(|windows| {
            let key = (self.index, start);
            let known = windows.iter().position(|window| window.0 == key);
            if known.is_none() {
                windows.truncate(MOST_WINDOWS - 1);
                windows.insert(0, (key, self.read(start, self.size.min(start + WINDOW))?));
            }
            let (_, window) = &windows[known.unwrap_or(0)];
            window.subarray((offset - start) as u32, (end - start) as u32).copy_to(buffer);
            Ok(())
        })
    }
}

pub fn blob_of(file: &JsValue) -> Blob {
    let file: web_sys::Blob = file.clone().unchecked_into();
    let size = file.size() as u64;
    let index = FILES.with_borrow_mut(|files| {
        files.push(file);
        files.len() - 1
    });
    Blob::new(Arc::new(BrowserFile { index, size }))
}
