//! A browser's Blob as a source of bytes.

use js_sys::{Array, Uint8Array};
use litelens::ir::{Blob, Source};
use std::cell::RefCell;
use std::io;
use std::ops::Range;
use std::slice::from_ref;
use std::sync::Arc;
use wasm_bindgen::prelude::*;

/// A read takes half a millisecond however small it is, so small ones share a window of this size.
const WINDOW: u64 = 1 << 18;
const MOST_WINDOWS: usize = 8;

thread_local! {
    /// A JavaScript object cannot be in a [`Source`], which may be shared between threads.
    static FILES: RefCell<Vec<Option<web_sys::Blob>>> = RefCell::default();
    /// Each with its file and its start. The newest is first.
    static WINDOWS: RefCell<Vec<((usize, u64), Uint8Array)>> = RefCell::default();
}

struct BrowserFile {
    index: usize,
    size: u64,
}

impl BrowserFile {
    /// Several ranges in one Blob take half the time that they would alone.
    fn read(&self, ranges: &[Range<u64>]) -> io::Result<Uint8Array> {
        let read = || {
            let (file, pieces) = (
                FILES.with_borrow(|files| files[self.index].clone()).ok_or(JsValue::NULL)?,
                Array::new(),
            );
            for range in ranges {
                pieces.push(
                    &file.slice_with_f64_and_f64(range.start as f64, range.end as f64)?.into(),
                );
            }
            let joined = match ranges {
                [_] => pieces.get(0).unchecked_into(),
                _ => web_sys::Blob::new_with_blob_sequence(&pieces)?,
            };
            web_sys::FileReaderSync::new()?.read_as_array_buffer(&joined)
        };
        let len: u64 = ranges.iter().map(|range| range.end - range.start).sum();
        let bytes = read().ok().map(|bytes| Uint8Array::new(&bytes));
        bytes.filter(|bytes| u64::from(bytes.length()) == len).ok_or_else(|| {
            io::Error::other("the file has changed or gone since it was opened; open it again")
        })
    }
}

impl Drop for BrowserFile {
    fn drop(&mut self) {
        FILES.with_borrow_mut(|files| files[self.index] = None);
    }
}

impl Source for BrowserFile {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.read_ranges(from_ref(&(offset..offset + buffer.len() as u64)), buffer)
    }

    fn read_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        let (offset, end) = match ranges {
            [] => return Ok(()),
            [only] if only.start / WINDOW == only.end.saturating_sub(1) / WINDOW => {
                (only.start, only.end)
            }
            _ => return self.read(ranges).map(|bytes| bytes.copy_to(buffer)),
        };
        let start = offset - offset % WINDOW;
        WINDOWS.with_borrow_mut(|windows| {
            let key = (self.index, start);
            let known = windows.iter().position(|window| window.0 == key);
            if known.is_none() {
                windows.truncate(MOST_WINDOWS - 1);
                windows.insert(
                    0,
                    (key, self.read(from_ref(&(start..self.size.min(start + WINDOW))))?),
                );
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
        files.push(Some(file));
        files.len() - 1
    });
    Blob::new(Arc::new(BrowserFile { index, size }))
}
