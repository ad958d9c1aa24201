//! All that the user has chosen, beside the model.

use crate::diagnostic::{Error, Result};
use crate::ir::Blob;
use serde::{Deserialize, Serialize};
use std::str::FromStr;

/// Keys and values as text. A link carries them all, so a released key keeps its meaning.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Settings(Vec<(String, String)>);

impl Settings {
    /// A key that starts so is dropped with the selection, and neither links nor undo keep it.
    pub const OF_SELECTION: &str = "selected.";

    pub fn retain(&mut self, is_kept: impl Fn(&str) -> bool) {
        self.0.retain(|(key, _)| is_kept(key));
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.iter().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    /// An empty value removes the setting.
    pub fn set(&mut self, key: &str, value: &str) {
        self.0.retain(|(name, _)| name != key);
        if !value.is_empty() {
            let place = self.0.partition_point(|(name, _)| name.as_str() < key);
            self.0.insert(place, (key.into(), value.into()));
        }
    }

    pub fn is_on(&self, key: &str) -> bool {
        self.get(key) == Some("true")
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let refuse = |text| Error::new(format!("`{text}` is not a valid number for {key}"));
        self.get(key).map(|text| text.trim().parse().map_err(|_| refuse(text))).transpose()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}

/// The key of the files that hold a model's inputs.
pub const SAMPLES: &str = "samples";

/// A file that the user chose or that a job made. It is dropped with the model.
#[derive(Clone)]
pub struct Attachment {
    pub key: String,
    pub name: String,
    /// No other attachment ever has it, so a cache can be keyed by it.
    pub id: u32,
    pub content: Blob,
}

#[derive(Clone, Default)]
pub struct Context {
    /// The model's file name.
    pub file_name: String,
    /// The model's name in a bundle of several.
    pub member: Option<String>,
    pub settings: Settings,
    pub attachments: Vec<Attachment>,
    /// The function that is shown.
    pub function: usize,
    /// The op that is selected there.
    pub op: Option<u32>,
}

/// A file's name with `ending` in place of its extensions.
pub fn renamed(file_name: &str, ending: &str) -> String {
    let name = file_name.trim_end_matches(".txt");
    format!("{}{ending}", name.rsplit_once('.').map_or(name, |(stem, _)| stem))
}

impl Context {
    /// A name for a download: the model's, with this ending.
    pub fn output_name(&self, ending: &str) -> String {
        renamed(&self.file_name, ending)
    }

    pub fn attached<'c>(&'c self, key: &'c str) -> impl Iterator<Item = &'c Attachment> {
        self.attachments.iter().filter(move |attachment| attachment.key == key)
    }
}
