//! What the user can choose about samples, as the page's settings and the CLI's flags spell it.

use super::picture::Resize;
use crate::diagnostic::{Error, Result};
use crate::panel::Settings;
use crate::{fail, limits};

/// The settings that [`Options::read`] takes. Each is also a flag of the CLI.
pub const KEYS: [&str; 7] =
    ["signature", "input-shape", "mean", "std", "resize", "stateful", "random"];

/// The value of `random` unless the user gives one.
pub const RANDOM_COUNT: &str = "8";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Options {
    pub signature: Option<String>,
    pub shapes: Vec<(String, Vec<i64>)>,
    /// One number, or one per channel. Empty if not given.
    pub mean: Vec<f32>,
    pub std: Vec<f32>,
    pub resize: Resize,
    /// Variables keep their values from one sample to the next.
    pub is_stateful: bool,
    /// This many random samples, in place of files.
    pub random: Option<usize>,
}

impl Options {
    pub fn read(settings: &Settings) -> Result<Self> {
        let text = |key| settings.get(key).unwrap_or_default();
        let shapes = text("input-shape").split(';').filter(|shape| !shape.trim().is_empty());
        let options = Self {
            signature: settings.get("signature").map(str::to_owned),
            shapes: shapes.map(parse_shape).collect::<Result<_>>()?,
            mean: parse_numbers(text("mean"), "mean")?,
            std: parse_numbers(text("std"), "std")?,
            resize: match text("resize") {
                "" | "stretch" => Resize::Stretch,
                "crop" => Resize::Crop,
                other => fail!("resize is `stretch` or `crop`, not `{other}`"),
            },
            is_stateful: settings.is_on("stateful"),
            random: settings.number("random")?,
        };
        if options.std.contains(&0.0) {
            fail!("std cannot be 0, since values are divided by it");
        }
        Ok(options)
    }
}

pub fn words(text: &str, more: impl Fn(char) -> bool) -> impl Iterator<Item = &str> {
    let splits = move |c: char| c.is_whitespace() || ",[]()\u{feff}".contains(c) || more(c);
    text.split(splits).filter(|word| !word.is_empty())
}

/// Finite numbers between commas or spaces.
pub fn parse_numbers(text: &str, what: &str) -> Result<Vec<f32>> {
    let number = |word: &str| {
        let number = word.parse().ok().filter(|number: &f32| number.is_finite());
        number.ok_or_else(|| Error::new(format!("`{word:.40}` is not a valid number for {what}")))
    };
    words(text, |_| false).map(number).collect()
}

/// `NAME=1,224,224,3` or `NAME=1x224x224x3`. A model's only input needs no name.
fn parse_shape(text: &str) -> Result<(String, Vec<i64>)> {
    let (name, sizes) = text.rsplit_once('=').unwrap_or(("", text));
    let sizes = words(sizes, |c| "xX×".contains(c)).map(|size| size.parse::<u32>().map(i64::from));
    let Ok(sizes) = sizes.collect::<Result<Vec<_>, _>>() else {
        fail!("`{}` is not an input shape such as `image=1,224,224,3`", text.trim())
    };
    limits::RANK.check(sizes.len())?;
    Ok((name.trim().into(), sizes))
}
