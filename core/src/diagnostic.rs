//! Errors that stop a job, and diagnostics that accompany a result.

use crate::ir::Blob;
use serde::{Deserialize, Serialize};
use std::fmt;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a job failed, in words for the user.
#[derive(Clone, Debug, PartialEq)]
pub struct Error(Box<(String, Option<usize>)>);

impl Error {
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new((message.into(), None)))
    }

    /// Points the error at a byte of the source text, unless it already points somewhere.
    pub fn at(mut self, offset: impl Into<Option<usize>>) -> Self {
        self.0.1 = self.0.1.or(offset.into());
        self
    }

    /// Says which part of the model the error is about.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.0.0 = format!("{place}: {}", self.0.0);
        self
    }

    pub fn offset(&self) -> Option<usize> {
        self.0.1
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.0.0)
    }
}

impl std::error::Error for Error {}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        Self::new(error.to_string())
    }
}

/// Returns early with a formatted [`Error`].
#[macro_export]
macro_rules! fail {
    ($($format:tt)*) => {
        return Err($crate::diagnostic::Error::new(format!($($format)*)))
    };
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Diagnostic {
    pub severity: Severity,
    pub message: String,
    /// From 1, as is the column, which counts characters.
    pub line: Option<usize>,
    pub column: Option<usize>,
    /// The text around the fault, then a line with a caret under it.
    pub snippet: Option<String>,
}

impl Diagnostic {
    pub fn new(severity: Severity, error: &Error, lines: Option<&Lines>) -> Self {
        let message = error.to_string();
        let mut diagnostic = Self { severity, message, line: None, column: None, snippet: None };
        if let (Some(lines), Some(offset)) = (lines, error.offset()) {
            diagnostic.line = Some(lines.line(offset));
            diagnostic.column = Some(lines.column(offset));
            diagnostic.snippet = Some(lines.snippet(offset));
        }
        diagnostic
    }
}

impl From<Error> for Diagnostic {
    fn from(error: Error) -> Self {
        Self::new(Severity::Error, &error, None)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let (Some(line), Some(column)) = (self.line, self.column) {
            write!(f, "line {line}, column {column}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// A source text with the start of each line.
pub struct Lines {
    pub text: Blob,
    starts: Vec<usize>,
}

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

impl Lines {
    /// `blob` holds `text`.
    pub fn new(text: &[u8], blob: Blob) -> Self {
        let first = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        let ends = memchr::memchr2_iter(b'\n', b'\r', text);
        let ends = ends.filter(|&at| !text[at..].starts_with(b"\r\n"));
        let starts = std::iter::once(first).chain(ends.map(|at| at + 1)).collect();
        Self { text: blob, starts }
    }

    /// Empty if the file can no longer be read.
    fn part(&self, start: usize, end: usize) -> Vec<u8> {
        let len = self.text.len().min(end as u64).saturating_sub(start as u64);
        self.text.slice(start as u64, len).and_then(|part| part.to_vec()).unwrap_or_default()
    }

    pub fn line(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset).max(1)
    }

    fn line_start(&self, offset: usize) -> usize {
        self.starts[self.line(offset) - 1].min(offset)
    }

    fn column(&self, offset: usize) -> usize {
        let before = self.part(self.line_start(offset), offset);
        1 + before.iter().filter(|&&byte| byte & 0xC0 != 0x80).count()
    }

    /// A line can hold megabytes of weights, so only a window of it is shown.
    fn snippet(&self, offset: usize) -> String {
        const WINDOW: usize = 60;
        let shown = |bytes: &[u8]| String::from_utf8_lossy(bytes).replace(char::is_control, " ");
        let before =
            shown(&self.part(self.line_start(offset).max(offset.saturating_sub(WINDOW)), offset));
        let after = &self.part(offset, offset + WINDOW);
        let after = shown(&after[..memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len())]);
        let before = before.trim_start();
        format!("{before}{after}\n{}^", " ".repeat(before.chars().count()))
    }
}
