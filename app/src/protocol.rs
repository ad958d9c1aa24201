//! What the page and its workers say to each other.
//!
//! A message is an array: the value in postcard's encoding, then any Blobs and typed arrays that go
//! with it. postcard needs a third of the code that building JavaScript objects does.

use bytemuck::Pod;
use js_sys::{Array, Uint8Array};
use litelens::layout::{Legend, Scene, Style};
use litelens::quant::{Distribution, ErrorReport, Scheme};
use litelens::workspace::*;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wasm_bindgen::prelude::*;

/// For the view worker, which keeps one model open.
#[derive(Serialize, Deserialize)]
pub enum Request {
    /// With the file, and which model to open if it is a bundle.
    Open(usize),
    Edit(String),
    Marks(Marks),
    Scene(View),
    Details(View, Selection),
    Summary(usize),
    /// A constant, by value.
    Measure(usize, Scheme),
    Values {
        function: usize,
        value: usize,
        start: u64,
    },
    Search(View, String),
    Table(usize, TableQuery),
    Text,
    OpAtLine(usize),
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// With the names of the models in the bundle.
    Opened(Overview, Vec<String>),
    /// The first worker leaves this model to the full one, which is faster.
    TooLarge,
    Edited(Overview),
    Marked,
    /// With the arrays of [`pack_scene`].
    Scene(Legend),
    Details(Box<Details>),
    Summary(Summary),
    Measured(usize, Distribution, ErrorReport),
    Values(TensorPage),
    /// With the ops and the units of a [`Search`].
    Found,
    Table(TablePage),
    Text(String),
    OpAtLine(Option<(usize, Option<u32>)>),
    Failed(String),
}

/// For a compute worker, which opens the model for itself, does one job and is ended.
/// It comes with the model's file.
#[derive(Serialize, Deserialize)]
pub struct Job {
    pub member: usize,
    pub edited_text: Option<String>,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Task {
    Export(Format),
    Csv(usize, TableQuery),
    Npy {
        function: usize,
        value: usize,
        dequantized: bool,
    },
    /// With the arrays of [`pack_scene`].
    Svg(Legend, Style),
    /// With the CSV file.
    Overlay(usize),
    /// With the earlier model.
    Compare,
}

#[derive(Serialize, Deserialize)]
pub enum Outcome {
    /// With the Blob.
    File,
    Overlay(Overlay),
    Comparison(Comparison),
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
