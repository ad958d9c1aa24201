//! The right class of each sample.

use super::npy::{self, Array};
use super::options::parse_numbers;
use crate::diagnostic::Result;
use crate::ir::Blob;
use crate::{fail, limits};

/// A `.npy` file, or a text of numbers.
pub fn read(file: &Blob) -> Result<Vec<u32>> {
    if file.head(npy::MAGIC.len() as u64)? == npy::MAGIC {
        return of_array(&Array::open(file)?);
    }
    limits::EDITED_BYTES.check(file.len())?;
    let bytes = file.to_vec()?;
    let Some(text) = str::from_utf8(&bytes).ok().filter(|text| !text.contains('\0')) else {
        fail!("it is neither a .npy file nor UTF-8 text")
    };
    parse_numbers(text, "a label, which is a sample's class")?.into_iter().map(class).collect()
}

/// Class numbers, or one-hot rows.
pub fn of_array(array: &Array) -> Result<Vec<u32>> {
    let values = array.row(0, &array.shape)?.floats()?;
    match array.shape[..] {
        [_, .., classes @ (2..)] => Ok(values.chunks(classes as usize).map(top_class).collect()),
        _ => values.into_iter().map(class).collect(),
    }
}

/// The first of the highest scores.
pub fn top_class(scores: &[f32]) -> u32 {
    let higher =
        |best: (u32, f32), (class, &score)| if score > best.1 { (class, score) } else { best };
    (0..).zip(scores).fold((0, f32::NEG_INFINITY), higher).0
}

fn class(number: f32) -> Result<u32> {
    if number < 0.0 || number.fract() != 0.0 {
        fail!("a label is the number of a class, counted from 0, and {number} is not");
    }
    Ok(number as u32)
}
