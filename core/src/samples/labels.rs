//! The right class of each sample.

use super::by_name;
use super::npy::{self, Array};
use super::options::words;
use crate::diagnostic::{Error, Result};
use crate::ir::{Blob, Model, OpId};
use crate::{fail, limits, ops, spreadsheet, tflite};

/// A `.npy` file or a text of numbers, in the order of the samples at `paths`, or a table that
/// names those. Also returns a warning if that order seems wrong.
pub fn read(file: &Blob, paths: &[&str], model: &Model) -> Result<(Vec<u32>, Option<String>)> {
    let in_order = match file.head(npy::MAGIC.len() as u64)? == npy::MAGIC {
        true => of_array(&Array::open(file)?)?,
        false => match of_text(&spreadsheet::text(file)?) {
            Ok(labels) => labels,
            Err(error) => {
                let module = model.documents.first().map(|document| &model[document.module]);
                let classes = module.and_then(|module| tflite::class_names(&module.attributes));
                let named = by_name::read(file, paths, &classes.unwrap_or_default())?;
                return Ok((named.ok_or(error)?, None));
            }
        },
    };
    Ok((in_order, odd_order(paths)))
}

/// Class numbers, or one-hot rows.
pub fn of_array(array: &Array) -> Result<Vec<u32>> {
    let values = array.row(0, &array.shape)?.floats()?;
    match array.shape[..] {
        // As the row of one sample, only a one-hot row makes sense.
        [1, _] if !is_one_hot(&values) => values.into_iter().map(class).collect(),
        [_, .., classes @ (2..)] => Ok(values.chunks(classes as usize).map(top_class).collect()),
        _ => values.into_iter().map(class).collect(),
    }
}

/// A list of class numbers or one-hot rows, perhaps under a heading or `#` comments.
fn of_text(text: &str) -> Result<Vec<u32>> {
    let split = |line| words(line, |c| ";\"'".contains(c));
    let lines = (1..).zip(text.lines().flat_map(|line| line.split('\r')));
    let is_data = |line| split(line).next().is_some_and(|first| !first.starts_with('#'));
    let mut lines = lines.filter(|&(_, line)| is_data(line)).peekable();
    lines.next_if(|&(_, line)| !line.contains(|c: char| c.is_ascii_digit()));
    let (mut values, mut one_hot, mut rows, mut widest) = (Vec::new(), Vec::new(), 0, (0, 0));
    for (number, line) in lines {
        let start = values.len();
        for word in split(line) {
            values.push(word.parse().map_err(|_| {
                Error::new(format!(
                    "line {number}: `{word:.40}` is not a label; give the number of each \
                     sample's class, in the samples' order or after its file's name"
                ))
            })?);
        }
        let row = &values[start..];
        one_hot.extend(is_one_hot(row).then(|| top_class(row)));
        rows += 1;
        if row.len() > widest.0 {
            widest = (row.len(), number);
        }
        limits::ROWS.check(rows)?;
    }
    match (rows, widest) {
        (0, _) => fail!("it holds no labels"),
        (2.., (width @ 2.., _)) if one_hot.len() == rows && values.len() / rows == width => {
            Ok(one_hot)
        }
        // NumPy prints a long list over several lines.
        (2.., (width @ 2.., line)) if !text.trim_start().starts_with('[') => {
            fail!("line {line} has {width} numbers; give one class to a line, or one-hot rows")
        }
        _ => values.into_iter().map(class).collect(),
    }
}

pub fn is_one_hot(row: &[f32]) -> bool {
    row.iter().all(|share| (0.0..=1.0).contains(share))
        && (row.iter().sum::<f32>() - 1.0).abs() < 0.01
}

/// A warning, if a label is none of the classes that the first output scores.
pub fn beyond_classes(labels: &[u32], model: &Model, function: OpId) -> Option<String> {
    let output = &model[*model.terminator(function)?.operands.first()?].ty;
    let (&classes, others) = output.shape()?.split_last()?;
    let highest = i64::from(*labels.iter().max()?);
    (others.iter().all(|&size| size <= 1) && (2..=highest).contains(&classes)).then(|| {
        let last = classes - 1;
        format!("The labels reach {highest}, but the model's classes are 0 to {last}.")
    })
}

/// A warning, if the files' order is not that of the numbers in their names.
pub fn odd_order(names: &[&str]) -> Option<String> {
    let pattern = |name: &str| name.replace(|c: char| c.is_ascii_digit(), "");
    let is_odd =
        |pair: &&[&str]| pair[0].len() > pair[1].len() && pattern(pair[0]) == pattern(pair[1]);
    let pair = names.windows(2).find(is_odd)?;
    Some(format!(
        "Labels go to the samples in order, and {} comes before {}. If the labels follow the \
         numbers in the names, pad those with zeros.",
        pair[0], pair[1]
    ))
}

/// A single score that comes straight from a layer is a logit. Any other is a probability.
pub fn threshold(model: &Model, function: OpId) -> f32 {
    let mut op = model.terminator(function);
    for _ in 0..limits::NESTING.most {
        op = op.and_then(|op| model.producer(*op.operands.first()?));
        match op {
            Some(op) if ops::is_conversion(op) || ops::shares_scale(op) => {}
            Some(op)
                if ops::multiply_accumulates(model, op) > 0
                    && ops::fused_activation(op).is_none() =>
            {
                return 0.0;
            }
            _ => break,
        }
    }
    0.5
}

/// The first of the highest scores.
pub fn top_class(scores: &[f32]) -> u32 {
    let higher =
        |best: (u32, f32), (class, &score)| if score > best.1 { (class, score) } else { best };
    (0..).zip(scores).fold((0, f32::NEG_INFINITY), higher).0
}

pub fn class(number: f32) -> Result<u32> {
    if number < 0.0 || number.fract() != 0.0 {
        fail!("a label is the number of a class, counted from 0, and {number} is not");
    }
    Ok(number as u32)
}
