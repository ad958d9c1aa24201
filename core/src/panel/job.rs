//! Long work. The page does it in compute workers, which it ends to cancel it.

use serde::{Deserialize, Serialize};

/// Takes the share of the work that is done, from 0 to 1. It is cheap to call.
pub type Progress<'p> = &'p mut dyn FnMut(f32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    /// The panel's name, a dot, and what that panel knows the job by: `quantize.export`.
    pub name: String,
    /// Shown while it runs: "Calibrating".
    pub label: String,
    /// Where the bytes that it writes go.
    pub output: Output,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Output {
    /// Under this file name.
    Download(String),
    /// As the model, under this file name.
    Open(String),
    /// As the value of this setting.
    Set(String),
    /// In place of the files attached under this key.
    Attach(String),
    /// As `Attach`, but one worker per core each does a part of the job and gives one file.
    AttachParts(String),
}
