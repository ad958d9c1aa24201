//! The samples of one input: where they come from, and how they become its values.

use super::entry::Port;
use super::npy::Array;
use super::options::Options;
use super::picture::{Frame, Resize};
use crate::diagnostic::Result;
use crate::ir::{Blob, Constant, DYNAMIC, Data, Scalar, Type};
use crate::{fail, limits};
use std::f32::consts::TAU;

pub enum Content {
    Array(Array),
    Image(Blob),
    Random(usize),
}

/// `(x - mean) / std`, each with one number or one per channel.
#[derive(Clone)]
pub struct Normalisation {
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub is_from_metadata: bool,
}

pub enum Conversion {
    /// The numbers are real values.
    Real(Option<Normalisation>),
    /// The numbers plus this offset are what the input stores.
    Stored(i64),
}

/// The samples in one file.
pub struct Run {
    pub name: String,
    pub content: Content,
    pub conversion: Conversion,
    /// Of one sample. An image's can still have dynamic dimensions.
    shape: Vec<i64>,
    /// The number of its first sample.
    start: usize,
}

pub struct Feed {
    pub port: Port,
    pub runs: Vec<Run>,
    pub count: usize,
    pub resize: Resize,
    /// What the model's metadata says of images.
    pub stated: Option<Normalisation>,
}

impl Feed {
    pub fn push(&mut self, name: String, content: Content, options: &Options) -> Result<()> {
        let (input, wanted) = (self.port.name(), &self.port.ty);
        let (count, shape, element) = match &content {
            Content::Array(array) => match fit(&array.shape, wanted.shape()) {
                Some((count, shape)) => (count, shape, array.element.clone()),
                None => fail!(
                    "the input `{input}` has the shape {}, but {name} has the shape {}. It must \
                     be the number of samples and then the input's shape, with or without a \
                     batch of 1",
                    wanted.shape_label(),
                    array.ty().shape_label()
                ),
            },
            Content::Image(_) => match wanted.shape().filter(|shape| Frame::of(shape).is_some()) {
                Some(shape) => (1, shape.to_vec(), Scalar::U8.into()),
                None => fail!("{name} is an image, but the input `{input}` is {}", wanted.label()),
            },
            &Content::Random(count) => {
                let sizes = wanted.shape().unwrap_or_default().iter();
                let shape = sizes.map(|&size| if size == DYNAMIC { 1 } else { size });
                let element = if wanted.is_float() { Scalar::F32.into() } else { wanted.stored() };
                (count, shape.collect(), element.element().clone())
            }
        };
        let elements = Type::tensor(Some(&shape), element.clone()).element_count();
        if !shape.contains(&DYNAMIC) {
            let checked = limits::TENSOR_ELEMENTS.check(elements.unwrap_or(u64::MAX));
            checked.map_err(|error| error.within(format_args!("the input `{input}`")))?;
        }
        let Some(conversion) = self.conversion(&content, &element, options) else {
            fail!(
                "the input `{input}` is {}, but {name} has the type {}",
                wanted.label(),
                Type::tensor(Some(&shape), element).label()
            )
        };
        if let Conversion::Real(Some(Normalisation { mean, std, .. })) = &conversion {
            let (channels, _) = channels(&shape, mean.len().max(std.len()));
            if [mean.len(), std.len()].iter().any(|&len| len != 1 && len != channels) {
                fail!(
                    "mean and std need one number, or one for each of the {channels} channels of `{input}`"
                );
            }
        }
        self.runs.push(Run { name, content, conversion, shape, start: self.count });
        self.count = self.count.saturating_add(count);
        Ok(())
    }

    /// None if the input cannot take such elements.
    fn conversion(&self, content: &Content, from: &Type, options: &Options) -> Option<Conversion> {
        let wanted = &self.port.ty;
        let (Some(from), Some(to)) = (from.storage(), wanted.storage()) else {
            let kind =
                |ty: &Type| (ty.layout().map(|(_, parts)| parts), ty.element_text().is_some());
            return (kind(from) == kind(wanted)).then_some(Conversion::Stored(0));
        };
        let or =
            |given: &[f32], default| if given.is_empty() { vec![default] } else { given.into() };
        let is_given = !(options.mean.is_empty() && options.std.is_empty());
        let given = (is_given && !matches!(content, Content::Random(_))).then(|| Normalisation {
            mean: or(&options.mean, 0.0),
            std: or(&options.std, 1.0),
            is_from_metadata: false,
        });
        let is_image = matches!(content, Content::Image(_));
        let has_scale = wanted.quantized().is_some_and(|quantized| quantized.scales.is_some());
        Some(match () {
            _ if wanted.is_float() => {
                Conversion::Real(given.or(self.stated.clone().filter(|_| is_image)))
            }
            _ if !has_scale && from.is_float() => return None,
            _ if has_scale && given.is_some() => Conversion::Real(given),
            _ if (has_scale || is_image) && from == Scalar::U8 && to == Scalar::I8 => {
                Conversion::Stored(-128)
            }
            _ if has_scale && from != to => Conversion::Real(None),
            _ => Conversion::Stored(0),
        })
    }

    /// One sample as the file has it, and the file.
    pub fn raw(&self, index: usize, seed: u64) -> Result<(Constant, &Run)> {
        let run = &self.runs[self.runs.partition_point(|run| run.start <= index) - 1];
        let raw = match (&run.content, Frame::of(&run.shape)) {
            (Content::Array(array), _) => array.row(index - run.start, &run.shape),
            (Content::Image(file), Some(frame)) => frame.read(file, &run.shape, self.resize),
            _ => random(&self.port.ty, &run.shape, seed << 32 | index as u64),
        };
        Ok((raw.map_err(|error| error.within(&run.name))?, run))
    }

    /// As f32 for an input that takes real values, and else in the type that the input stores.
    pub fn convert(&self, raw: Constant, run: &Run) -> Result<Constant> {
        let wanted = &self.port.ty;
        let (element, bytes) = match (&run.conversion, wanted.layout()) {
            (Conversion::Real(None), _) if raw.ty.storage() == Some(Scalar::F32) => return Ok(raw),
            (Conversion::Real(normalisation), _) => {
                let mut values = raw.floats()?;
                if let Some(normalisation) = normalisation {
                    normalisation.apply(&mut values, raw.ty.shape().unwrap_or_default());
                }
                (Scalar::F32.into(), bytemuck::cast_slice(&values).to_vec())
            }
            (&Conversion::Stored(offset), Some((to, _))) if raw.ty.layout() != wanted.layout() => {
                let mut bytes = Vec::new();
                for number in raw.numbers(0, raw.count())? {
                    let integer = number as i128 + i128::from(offset);
                    let bits = match to {
                        Scalar::Float(float) => float.encode(number),
                        _ if (to.range().0..=to.range().1).contains(&integer) => integer as u64,
                        _ => fail!(
                            "{} holds {number}, which does not fit the input `{}`, {}",
                            run.name,
                            self.port.name(),
                            wanted.label()
                        ),
                    };
                    bytes.extend(&bits.to_le_bytes()[..to.bytes()]);
                }
                (wanted.stored().element().clone(), bytes)
            }
            _ => return Ok(raw),
        };
        Ok(Constant { ty: raw.ty.with_element(element), data: Data::Dense(bytes.into()) })
    }
}

impl Normalisation {
    fn apply(&self, values: &mut [f32], shape: &[i64]) {
        if let ([mean], [std]) = (&*self.mean, &*self.std) {
            return values.iter_mut().for_each(|value| *value = (*value - mean) / std);
        }
        let (_, run) = channels(shape, self.mean.len().max(self.std.len()));
        let parameters = self.mean.iter().cycle().zip(self.std.iter().cycle());
        for (run, (mean, std)) in values.chunks_mut(run.max(1)).zip(parameters) {
            run.iter_mut().for_each(|value| *value = (*value - mean) / std);
        }
    }
}

/// How many channels there are, and how many values in a row belong to one. They are on the last
/// axis, unless that does not have the `expected` number and the shape is a planar image's.
fn channels(shape: &[i64], expected: usize) -> (usize, usize) {
    let last = shape.last().map_or(1, |&size| size as usize);
    match Frame::of(shape) {
        Some(frame) if frame.channels_first && last != expected => (
            frame.channels,
            shape.iter().rev().take(2).map(|size| size.unsigned_abs() as usize).product(),
        ),
        _ => (last, 1),
    }
}

/// The number of samples in an array, and the shape of each.
pub fn fit(array: &[i64], input: Option<&[i64]>) -> Option<(usize, Vec<i64>)> {
    let (&count, row) = array.split_first().unwrap_or((&1, &[]));
    let count = usize::try_from(count).ok()?;
    let Some(input) = input else { return Some((count, row.to_vec())) };
    let fits = |shape: &[i64]| {
        shape.len() == input.len() && shape.iter().zip(input).all(|(&a, &b)| a == b || b == DYNAMIC)
    };
    let batched = [&[1], row].concat();
    // Greyscale images are usually saved without their axis of one channel.
    let with_channel = [&batched, &[1][..]].concat();
    // One clip for a dynamic length is not many samples of one value.
    let has_channel = input.last() == Some(&1);
    let per_row =
        [(row.to_vec(), true), (batched, input != [DYNAMIC]), (with_channel, has_channel)];
    let per_row = per_row.into_iter().filter(|form| form.1).map(|(shape, _)| (count, shape));
    let whole = [array.to_vec(), [&[1], array].concat()].map(|shape| (1, shape));
    per_row.chain(whole).find(|(_, shape)| fits(shape))
}

/// Standard normal floats, any stored integer of a quantized type, and zero for other integers,
/// which may be indices.
fn random(input: &Type, shape: &[i64], seed: u64) -> Result<Constant> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let element = if input.is_float() { Scalar::F32.into() } else { input.stored() };
    let ty = Type::tensor(Some(shape), element.element().clone());
    let count = ty.element_count().unwrap_or(0) as usize;
    let data = match ty.layout() {
        Some((Scalar::F32, 1)) => Data::Dense(normal_floats(count, &mut rng).into()),
        Some((scalar, _)) if input.quantized().is_some() || scalar == Scalar::U8 => {
            let mut bytes = vec![0; count * scalar.bytes()];
            rng.fill(&mut bytes);
            Data::Dense(bytes.into())
        }
        Some((scalar, parts)) => Data::Splat(vec![0; scalar.bytes() * parts]),
        None => Data::Strings(vec![[].into()]),
    };
    Ok(Constant { ty, data })
}

/// A logarithm and a cosine are slow, so a large tensor draws the rest from its first values.
fn normal_floats(count: usize, rng: &mut fastrand::Rng) -> Vec<u8> {
    const COMPUTED: usize = 1 << 16;
    let mut normal = || (-2.0 * (1.0 - rng.f32()).ln()).sqrt() * (TAU * rng.f32()).cos();
    let mut floats = Vec::with_capacity(count);
    floats.extend((0..count.min(COMPUTED)).map(|_| normal().to_le_bytes()));
    for _ in COMPUTED..count {
        floats.push(floats[usize::from(rng.u16(..))]);
    }
    floats.into_flattened()
}
