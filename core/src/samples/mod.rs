//! Inputs to run a model on: arrays and images, matched to its inputs by name and read one sample
//! at a time.

mod by_name;
mod entry;
mod feed;
mod files;
mod labels;
pub(crate) mod npy;
mod options;
mod picture;
mod report;

pub use entry::{choose, signatures};
pub use files::is_sample_name;
pub use options::{KEYS, Options, RANDOM_COUNT, parse_numbers};
pub use picture::Resize;
pub use report::{Description, short, span_text};

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::ir::{Blob, Model, OpId, Type};
use crate::{fail, limits, tflite};
use entry::Port;
use feed::{Content, Feed, Normalisation};
use files::read_items;
use picture::Frame;

/// A file's name and bytes.
pub type File = (String, Blob);

pub struct Samples {
    /// The function that they go to, and its signature's key.
    pub function: OpId,
    pub signature: String,
    pub labels: Option<Vec<u32>>,
    pub is_stateful: bool,
    pub is_random: bool,
    /// One per argument.
    feeds: Vec<Feed>,
    /// Above this, an output of one score means class 1.
    threshold: f32,
    notes: Vec<String>,
}

/// An array or an image.
struct Item {
    /// For messages.
    name: String,
    /// As given, or as in its archive.
    path: String,
    /// What an input must be called to get it.
    key: String,
    is_archived: bool,
    content: Content,
}

impl Samples {
    pub fn open(
        model: &Model,
        files: &[File],
        labels: Option<&File>,
        options: &Options,
    ) -> Result<Self> {
        let (signature, function) = entry::choose(model, options.signature.as_deref())?;
        let mut ports = entry::ports(model, function);
        set_shapes(&mut ports, options)?;
        let (mut items, mut notes) =
            read_items(if options.random.is_none() { files } else { &[] })?;
        let others = signatures(model).into_iter().filter(|(_, other)| *other != function);
        let others: Vec<Port> = others.flat_map(|(_, other)| entry::ports(model, other)).collect();
        items.retain(|item| item.suits(&ports) || !item.suits(&others));
        let is_labels = |item: &Item| {
            matches!(item.key.as_str(), "labels" | "label")
                && entry::named(&ports, &item.key).is_none()
        };
        let packed = items.iter().position(is_labels).map(|index| items.remove(index).content);
        let assigned: Vec<Vec<Item>> = match options.random {
            Some(count) => ports.iter().map(|_| vec![Item::random(count)]).collect(),
            None => assign(items, &ports, &mut notes)?,
        };
        let most = assigned.iter().rev().max_by_key(|items| items.len()).into_iter().flatten();
        let paths: Vec<&str> = most.map(|item| item.path.as_str()).collect();
        let labels = match (labels.filter(|_| options.random.is_none()), packed) {
            (Some((name, file)), _) => {
                Some(labels::read(file, &paths, model).map_err(|error| error.within(name))?)
            }
            (None, Some(Content::Array(array))) => {
                Some((labels::of_array(&array)?, labels::odd_order(&paths)))
            }
            _ => None,
        };
        let labels = labels.map(|(labels, odd_order)| {
            notes.extend(
                labels::beyond_classes(&labels, model, function).into_iter().chain(odd_order),
            );
            labels
        });
        let mut feeds = Vec::new();
        for (position, (port, items)) in ports.into_iter().zip(assigned).enumerate() {
            let stated =
                tflite::normalisation(model, position).filter(|(_, std)| !std.contains(&0.0));
            let stated =
                stated.map(|(mean, std)| Normalisation { mean, std, is_from_metadata: true });
            let mut feed =
                Feed { port, runs: Vec::new(), count: 0, resize: options.resize, stated };
            items.into_iter().try_for_each(|item| feed.push(item.name, item.content, options))?;
            feeds.push(feed);
        }
        let (is_stateful, is_random) = (options.is_stateful, options.random.is_some());
        let threshold = labels::threshold(model, function);
        let samples =
            Self { function, signature, labels, is_stateful, is_random, feeds, threshold, notes };
        samples.check_counts()?;
        Ok(samples)
    }

    /// For each signature that the files fit, unless the options name one. There is at least one.
    pub fn open_all(
        model: &Model,
        files: &[File],
        labels: Option<&File>,
        options: &Options,
    ) -> Result<Vec<Self>> {
        let open =
            |signature| Self::open(model, files, labels, &Options { signature, ..options.clone() });
        let keys = signatures(model).into_iter().filter(|_| options.signature.is_none());
        let all: Vec<Self> = keys.filter_map(|(key, _)| open(Some(key)).ok()).collect();
        if all.is_empty() { Ok(vec![open(options.signature.clone())?]) } else { Ok(all) }
    }

    fn check_counts(&self) -> Result<()> {
        let count = self.len();
        limits::SAMPLES.check(count)?;
        if let Some(other) = self.feeds.iter().find(|feed| feed.count != count) {
            let (first, name) = (self.feeds[0].port.name(), other.port.name());
            fail!("there are {count} samples for `{first}`, but {} for `{name}`", other.count);
        }
        match &self.labels {
            _ if self.is_empty() => fail!("there are no samples"),
            Some(labels) if labels.len() != count => {
                fail!("there are {count} samples, but {} labels", labels.len())
            }
            _ => Ok(()),
        }
    }

    /// A model without inputs runs once.
    pub fn len(&self) -> usize {
        self.feeds.first().map_or(1, |feed| feed.count)
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn label(&self, index: usize) -> Option<u32> {
        self.labels.as_ref()?.get(index).copied()
    }

    /// None unless the output is a class, or a list of each class's score.
    pub fn class_of(&self, output: &Tensor) -> Option<u32> {
        match (output.ints(), &*output.to_floats().ok()?) {
            (Ok(&[class]), _) => u32::try_from(class).ok(),
            (_, &[score]) => Some((score > self.threshold).into()),
            (_, scores @ [_, ..]) if output.shape().contains(&scores.len()) => {
                Some(labels::top_class(scores))
            }
            _ => None,
        }
    }

    /// One tensor per argument. For a quantized input, floats are real values and integers are
    /// stored ones.
    pub fn get(&self, index: usize) -> Result<Vec<Tensor>> {
        let read = |(seed, feed): (u64, &Feed)| {
            let (raw, run) = feed.raw(index, seed)?;
            Tensor::decode(&feed.convert(raw, run)?)
        };
        (0..).zip(&self.feeds).map(read).collect()
    }
}

/// The name and type of each of a function's inputs.
pub fn inputs(model: &Model, function: OpId) -> Vec<(String, Type)> {
    entry::ports(model, function).into_iter().map(|port| (port.name().into(), port.ty)).collect()
}

impl Item {
    /// It has the name of one of these inputs, and its shape too.
    fn suits(&self, ports: &[Port]) -> bool {
        let fits = |port: &Port| match &self.content {
            Content::Array(array) => feed::fit(&array.shape, port.ty.shape()).is_some(),
            _ => true,
        };
        ports.iter().any(|port| port.rank_of(&self.key).is_some() && fits(port))
    }

    fn random(count: usize) -> Self {
        let (path, key) = Default::default();
        Self {
            name: "random".into(),
            path,
            key,
            is_archived: false,
            content: Content::Random(count),
        }
    }
}

fn set_shapes(ports: &mut [Port], options: &Options) -> Result<()> {
    for (name, shape) in &options.shapes {
        let only = (name.is_empty() && ports.len() == 1).then_some(0);
        let Some(index) = entry::named(ports, name).or(only) else {
            fail!("there is no input `{name}` to give a shape; there is {}", entry::listed(ports))
        };
        let port = &mut ports[index];
        let ty = Type::tensor(Some(shape), port.ty.element().clone());
        if port.ty.rank().is_some_and(|rank| rank != shape.len()) {
            let (own, given) = (port.ty.shape_label(), ty.shape_label());
            fail!("the input `{}` has the shape {own}, which cannot become {given}", port.name());
        }
        port.ty = ty;
    }
    Ok(())
}

/// By name, and never by position. Only where there is no choice does an item need no name.
fn assign(items: Vec<Item>, ports: &[Port], notes: &mut Vec<String>) -> Result<Vec<Vec<Item>>> {
    let mut assigned: Vec<Vec<Item>> = ports.iter().map(|_| Vec::new()).collect();
    let mut rest = Vec::new();
    for item in items {
        entry::named(ports, &item.key).map_or(&mut rest, |index| &mut assigned[index]).push(item);
    }
    let are_images = rest.iter().all(|item| matches!(item.content, Content::Image(_)));
    let could_take = |port: &Port| match are_images {
        true => ports.len() == 1 || port.ty.shape().and_then(Frame::of).is_some(),
        // Arrays of one archive under different names are different things, not more samples.
        false => {
            let is_alike = |item: &Item| item.key == rest[0].key || !item.is_archived;
            ports.len() == 1 && rest.iter().all(is_alike)
        }
    };
    let open = (0..ports.len()).filter(|&at| assigned[at].is_empty() && could_take(&ports[at]));
    if let [only] = open.collect::<Vec<_>>()[..] {
        assigned[only] = std::mem::take(&mut rest);
    }
    const NAMES_SHOWN: usize = 8;
    let unused: Vec<&str> = rest.iter().take(NAMES_SHOWN).map(|item| item.key.as_str()).collect();
    let unused =
        (!rest.is_empty()).then(|| format!("No input is named `{}`.", unused.join("` or `")));
    if let Some(index) = assigned.iter().position(Vec::is_empty) {
        fail!(
            "there are no samples for the input `{}`. {}Name each array after its input: {}",
            ports[index].name(),
            unused.map(|unused| unused + " ").unwrap_or_default(),
            entry::listed(ports)
        );
    }
    notes.extend(unused);
    Ok(assigned)
}
