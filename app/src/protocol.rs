//! What the page and its workers say to each other.
//!
//! A message is an array: the value in postcard's encoding, then any Blobs and typed arrays that go
//! with it. postcard needs a third of the code that building JavaScript objects does.

use bytemuck::Pod;
use js_sys::{Array, Uint8Array};
use litelens::layout::{Legend, Scene, Style};
use litelens::panel::{Action, Settings};
use litelens::workspace::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

/// A worker's memory never shrinks, so one that has worked on a larger model is ended.
pub const MOST_BYTES_KEPT_OPEN: u64 = 256_000_000;

/// For the view worker, which keeps one model open.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With the file, and which model to open if it is a bundle.
    Open(usize),
    /// As `Open`, when there is time to warm up first.
    Rehearse,
    Edit(String),
    Marks(Marks),
    Scene(View),
    /// With the attachments.
    Configure(Setup),
    Focus(View, Selection),
    Panel(Tab, View, Option<Selection>),
    Search(View, String),
    Table(usize, TableQuery),
    Text,
    OpAtLine(usize),
    /// The editor has opened, so there is time to warm up for its first key.
    RehearseEdit,
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// With the names of the models in the bundle.
    Opened(Overview, Vec<String>),
    /// The first worker leaves this model to the full one, which is faster and opens bundles.
    TooLarge,
    /// With the last view that was laid out, for the new model.
    Edited(Overview, Option<View>),
    Done,
    /// With the arrays of [`pack_scene`].
    Scene(Legend),
    /// Some if the graph has changed.
    Configured(Option<Overview>),
    Focus(Focus),
    /// With the encoded panel, and the label of its heat if that has changed.
    Panel {
        is_done: bool,
        heat: Option<String>,
    },
    /// With the ops and the units of a [`Search`].
    Found,
    Table(TablePage),
    Text(String),
    OpAtLine(Option<(usize, Option<u32>)>),
    Failed(String),
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Tab {
    Model,
    Op,
    Topic(Topic),
    Problems,
    Changes,
}

/// What the user has chosen. Each attachment has its key, its name and its id.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    pub file_name: String,
    pub member: Option<String>,
    pub settings: Settings,
    pub attachments: Vec<(String, String, u32)>,
}

/// The part of the selection's [`Details`] that the graph and the keys need.
#[derive(Serialize, Deserialize)]
pub struct Focus {
    pub title: String,
    pub op: Option<u32>,
    pub line: Option<usize>,
    pub callee: Option<usize>,
    pub unit: Option<u32>,
    pub neighbors: Vec<u32>,
    pub values: Vec<u32>,
    pub hidden_in: Vec<u32>,
}

/// From the side panel to the page.
#[derive(Clone, Serialize, Deserialize)]
pub enum Command {
    Act(Action),
    /// A field's key and its value, and whether it changes many times as it is dragged or typed in.
    Enter(String, String, bool),
    Attach {
        key: String,
        accept: String,
        multiple: bool,
    },
    Load {
        key: String,
        accept: String,
    },
}

/// For a compute worker, which opens the model for itself and is ended when its jobs are done.
/// It comes with the model's file and the attachments.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub member: usize,
    pub edited_text: Option<String>,
    pub setup: Setup,
    pub task: Task,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Task {
    /// Only gets ready for this panel's jobs, or for an export.
    Open(Option<Topic>),
    Export(Format),
    Csv(usize, TableQuery),
    /// With the arrays of [`pack_scene`].
    Svg(Legend, Style),
    /// With the CSV file of this name.
    Overlay(usize, String),
    /// With the earlier model of this name.
    Compare(String),
    /// A panel's job.
    Run {
        name: String,
        function: usize,
        op: Option<u32>,
        part: (usize, usize),
        is_text: bool,
    },
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    Opened,
    /// With the Blob.
    File,
    Text(String),
    Overlay(String, Overlay),
    /// For [`Marks::changes`]. With the encoded panel.
    Compared(Vec<Vec<u32>>),
    Failed(String),
}

pub fn encode(message: &impl Serialize, extras: &[JsValue]) -> Array {
    let bytes = postcard::to_allocvec(message).ok().expect_throw("a message can be serialized");
    [pack(&bytes)].iter().chain(extras).collect()
}

pub fn decode<T: DeserializeOwned>(message: &Array) -> (T, Vec<JsValue>) {
    let value = postcard::from_bytes(&unpack(&message.get(0))).ok();
    (value.expect_throw("both ends have one protocol"), message.iter().skip(1).collect())
}

pub fn pack<T: Pod>(items: &[T]) -> JsValue {
    Uint8Array::from(bytemuck::cast_slice::<T, u8>(items)).into()
}

pub fn unpack<T: Pod>(array: &JsValue) -> Vec<T> {
    let bytes: &Uint8Array = array.unchecked_ref();
    let mut items = vec![T::zeroed(); bytes.length() as usize / size_of::<T>()];
    bytes.copy_to(bytemuck::cast_slice_mut(&mut items));
    items
}

pub fn pack_scene(scene: &Scene) -> Vec<JsValue> {
    vec![pack(&scene.nodes), pack(&scene.rows), pack(&scene.wires), pack(scene.text.as_bytes())]
}

pub fn unpack_scene(legend: Legend, arrays: &[JsValue]) -> Scene {
    let text = String::from_utf8(unpack(&arrays[3])).unwrap_or_default();
    Scene {
        legend,
        nodes: unpack(&arrays[0]),
        rows: unpack(&arrays[1]),
        wires: unpack(&arrays[2]),
        text,
    }
}
