//! How ranges are chosen, and the fixes. Each setting is also a flag of the CLI.

use super::calibration::Statistics;
use crate::diagnostic::{Error, Result};
use crate::fail;
use crate::panel::Settings;
use crate::quant::Recipe;
use crate::quant::activations::{Io, Span};
use crate::samples::parse_numbers;
use serde::{Deserialize, Serialize};

/// Each of these settings has one fix to a line.
pub const FIX_KEYS: [&str; 5] = ["equalize", "rescale", "clip", "keep-int16", "keep-float"];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Method {
    #[default]
    MinMax,
    Percentile(f32),
    LeastError,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Precision {
    Int16,
    Float,
}

/// Each names a tensor.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Fix {
    /// Divides channels by these factors where they are made, and multiplies where they are read.
    Equalize(String, Vec<(usize, f32)>),
    /// Holds the tensor divided by 2 to this power, so that it fits fp16.
    Rescale(String, i32),
    /// The range that its integers cover.
    Clip(String, Span),
    /// The op that gives the tensor runs in this precision.
    Keep(String, Precision),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tuning {
    pub method: Method,
    /// None to follow the recipe.
    pub io: Option<Io>,
    pub fixes: Vec<Fix>,
}

impl Method {
    pub const NAMES: [&str; 3] = ["min-max", "percentile", "least-error"];
    pub const PERCENTILE: f32 = 99.99;

    pub fn choose(self, Statistics { span, histogram, .. }: &Statistics) -> Span {
        match self {
            Self::MinMax => *span,
            Self::Percentile(percent) => histogram.percentile(percent, *span),
            Self::LeastError => histogram.least_error(255.0, *span),
        }
    }
}

impl Tuning {
    pub fn read(settings: &Settings) -> Result<Self> {
        let percent = settings.number("percentile")?;
        if percent.is_some_and(|percent| !(50.0..=100.0).contains(&percent)) {
            fail!("the percentile must be from 50 to 100");
        }
        let method = match settings.get("ranges").or(percent.map(|_| "percentile")) {
            None | Some("min-max") => Method::MinMax,
            Some("percentile") => Method::Percentile(percent.unwrap_or(Method::PERCENTILE)),
            Some("least-error") => Method::LeastError,
            Some(other) => fail!("ranges are {}, not `{other}`", Method::NAMES.join(", ")),
        };
        let io = settings.get("io-type").map(|name| {
            let known = Io::NAMES.iter().find(|(known, _)| *known == name).map(|&(_, io)| io);
            known.ok_or_else(|| {
                Error::new(format!("io-type is float32, int8, uint8 or int16, not `{name}`"))
            })
        });
        let mut fixes = Vec::new();
        for key in FIX_KEYS {
            for line in
                settings.get(key).unwrap_or_default().lines().filter(|line| !line.is_empty())
            {
                fixes.push(Fix::parse(key, line)?);
            }
        }
        Ok(Self { method, io: io.transpose()?, fixes })
    }

    /// Whether any op gets integer activations.
    pub fn needs_samples(&self, recipe: &Recipe) -> bool {
        recipe.needs_samples()
            || self.fixes.iter().any(|fix| matches!(fix, Fix::Keep(_, Precision::Int16)))
    }

    pub fn check(&self, recipe: &Recipe) -> Result<()> {
        if self.io.is_some_and(|io| io != Io::Float) && !self.needs_samples(recipe) {
            fail!("integer inputs and outputs need a static preset or recipe");
        }
        Ok(())
    }

    /// A later range or precision for a tensor replaces the earlier one.
    pub fn with(&self, more: &[Fix]) -> Self {
        let replaces = |new: &Fix, old: &Fix| {
            let is_alike = std::mem::discriminant(new) == std::mem::discriminant(old);
            is_alike && new.tensor() == old.tensor() && !matches!(new, Fix::Equalize(..))
        };
        let kept = self.fixes.iter().filter(|old| !more.iter().any(|new| replaces(new, old)));
        Self { fixes: kept.chain(more).cloned().collect(), ..*self }
    }

    /// The value of each of [`FIX_KEYS`].
    pub fn fix_settings(&self) -> Vec<(String, String)> {
        let lines = |key| {
            let fixes = self.fixes.iter().filter(|fix| fix.key() == key);
            fixes.map(Fix::line).collect::<Vec<_>>().join("\n")
        };
        FIX_KEYS.iter().map(|&key| (key.into(), lines(key))).collect()
    }
}

impl Fix {
    pub fn tensor(&self) -> &str {
        let (Self::Equalize(name, _)
        | Self::Rescale(name, _)
        | Self::Clip(name, _)
        | Self::Keep(name, _)) = self;
        name
    }

    /// It changes the float model, which must then be calibrated again.
    pub fn rewrites(&self) -> bool {
        matches!(self, Self::Equalize(..) | Self::Rescale(..))
    }

    pub fn key(&self) -> &'static str {
        FIX_KEYS[match self {
            Self::Equalize(..) => 0,
            Self::Rescale(..) => 1,
            Self::Clip(..) => 2,
            Self::Keep(_, Precision::Int16) => 3,
            Self::Keep(_, Precision::Float) => 4,
        }]
    }

    pub fn line(&self) -> String {
        match self {
            Self::Equalize(name, factors) => {
                let each = factors.iter().map(|(channel, factor)| format!("{channel}/{factor}"));
                format!("{name}={}", each.collect::<Vec<_>>().join(","))
            }
            Self::Rescale(name, exponent) => format!("{name}={exponent}"),
            Self::Clip(name, (min, max)) => format!("{name}={min},{max}"),
            Self::Keep(name, _) => name.clone(),
        }
    }

    fn parse(key: &str, line: &str) -> Result<Self> {
        const MOST_EXPONENT: f32 = 100.0;
        let (name, value) = line.rsplit_once('=').unwrap_or((line, ""));
        let (name, numbers) =
            (name.to_owned(), parse_numbers(&value.replace('/', ","), key).unwrap_or_default());
        let is_whole = |number: f32| number >= 0.0 && number.fract() == 0.0;
        Ok(match (key, &numbers[..], numbers.as_chunks::<2>()) {
            ("keep-int16", ..) => Self::Keep(line.into(), Precision::Int16),
            ("keep-float", ..) => Self::Keep(line.into(), Precision::Float),
            ("clip", &[min, max], _) if min < max => Self::Clip(name, (min, max)),
            ("clip", ..) => fail!("`{line}` is not a range such as `TENSOR=-1,2.5`"),
            ("rescale", &[exponent], _) if is_whole(exponent) && exponent <= MOST_EXPONENT => {
                Self::Rescale(name, exponent as i32)
            }
            ("rescale", ..) => {
                fail!("`{line}` is not a tensor and a power of two such as `TENSOR=4`")
            }
            (_, [_, ..], (pairs, []))
                if pairs.iter().all(|&[channel, factor]| is_whole(channel) && factor > 0.0) =>
            {
                Self::Equalize(
                    name,
                    pairs.iter().map(|&[channel, factor]| (channel as usize, factor)).collect(),
                )
            }
            _ => fail!(
                "`{line}` is not a tensor with channels and their divisors such as `TENSOR=5/128,9/4`"
            ),
        })
    }
}
