//! What a run gave, in figures.

use crate::diagnostic::Error;
use crate::exec::Tensor;
use crate::format::counted;
use crate::panel::{Block, Column, Row, Table, Tone};
use crate::samples::span_text;
use serde::Serialize;

#[derive(Serialize)]
pub struct Report {
    pub signature: String,
    pub samples: usize,
    /// The inputs were random numbers.
    pub is_random: bool,
    pub outputs: Vec<Array>,
    /// How many samples the first output classes as their labels do.
    pub top1_correct: Option<usize>,
    /// The ops that could not run, and the tensors that are missing for it.
    #[serde(skip)]
    pub errors: Vec<Error>,
}

#[derive(Serialize)]
pub struct Array {
    pub name: String,
    #[serde(rename = "type")]
    pub ty: String,
    /// Of one sample, unless that varies.
    pub shape: Option<Vec<usize>>,
    /// Of the finite real values.
    pub range: Option<(f32, f32)>,
    pub non_finite: usize,
}

impl Array {
    pub(super) fn new(name: &str, ty: &str, tensors: &[Tensor]) -> Self {
        let (mut min, mut max, mut non_finite) = (f32::MAX, f32::MIN, 0);
        for values in tensors.iter().filter_map(|tensor| tensor.to_floats().ok()) {
            for &x in values.iter() {
                match x.is_finite() {
                    true => (min, max) = (min.min(x), max.max(x)),
                    false => non_finite += 1,
                }
            }
        }
        let shape = tensors.first().map(Tensor::shape);
        let shape = shape.filter(|&shape| tensors.iter().all(|tensor| tensor.shape() == shape));
        let (shape, range) = (shape.map(Vec::from), (min <= max).then_some((min, max)));
        Self { name: name.into(), ty: ty.into(), shape, range, non_finite }
    }

    fn row(&self) -> Row {
        let shape = match self.shape.as_deref() {
            None => "varies".into(),
            Some([]) => "scalar".into(),
            Some(sizes) => sizes.iter().map(usize::to_string).collect::<Vec<_>>().join("×"),
        };
        let range = self.range.map(span_text);
        let odd = (self.non_finite > 0).then(|| format!("{} NaN or infinite", self.non_finite));
        let values = range.into_iter().chain(odd).collect::<Vec<_>>().join("; ");
        Row { cells: vec![self.name.clone(), shape, self.ty.clone(), values], ..Row::default() }
    }
}

impl Report {
    pub fn blocks(&self) -> Vec<Block> {
        let (count, kind) = (self.samples, if self.is_random { "random sample" } else { "sample" });
        let verdict = format!("Ran `{}` on {}.", self.signature, counted(count as u64, kind));
        let table = Table {
            label: "Outputs".into(),
            columns: ["tensor", "shape", "type", "real values"].map(Column::text).into(),
            rows: self.outputs.iter().map(Array::row).collect(),
        };
        let top1 = self.top1_correct.map(|correct| {
            let percent = 100.0 * correct as f64 / count as f64;
            Block::Facts(vec![("Top-1".into(), format!("{correct} of {count} ({percent:.1}%)"))])
        });
        [Block::Text(Tone::Verdict, verdict), Block::Table(table)].into_iter().chain(top1).collect()
    }
}
