//! A mode as a short text, for the command line and for links: `dynamic-int4,block32,octav`.

use super::{Encoding, Grouping, Method, Mode};
use crate::diagnostic::{Error, Result};
use crate::fail;

type Change = fn(&mut Encoding);

const OPTIONS: [(&str, Change); 14] = [
    ("per-channel", |encoding| encoding.grouping = Grouping::Channel),
    ("per-tensor", |encoding| encoding.grouping = Grouping::Tensor),
    ("block32", |encoding| encoding.grouping = Grouping::Block(32)),
    ("block64", |encoding| encoding.grouping = Grouping::Block(64)),
    ("block128", |encoding| encoding.grouping = Grouping::Block(128)),
    ("block256", |encoding| encoding.grouping = Grouping::Block(256)),
    ("min-max", |encoding| encoding.method = Method::MinMax),
    ("octav", |encoding| encoding.method = Method::Octav),
    ("rms", |encoding| encoding.method = Method::Rms),
    ("search", |encoding| encoding.method = Method::Search),
    ("symmetric", |encoding| encoding.symmetric = true),
    ("asymmetric", |encoding| encoding.symmetric = false),
    ("nearest", |encoding| encoding.balanced = false),
    ("balanced", |encoding| encoding.balanced = true),
];

impl Mode {
    pub const NAMED: [(&str, Self); 10] = [
        ("float", Self::Float),
        ("fp16", Self::Half),
        ("dynamic-int8", Self::Dynamic(Encoding::INT8)),
        ("dynamic-int4", Self::Dynamic(Encoding::dynamic(4))),
        ("dynamic-int2", Self::Dynamic(Encoding::dynamic(2))),
        ("weight-only-int8", Self::WeightOnly(Encoding::INT8)),
        ("weight-only-int4", Self::WeightOnly(Encoding::weight_only(4))),
        ("weight-only-int2", Self::WeightOnly(Encoding::weight_only(2))),
        ("static-int8", Self::STATIC_INT8),
        ("static-16x8", Self::STATIC_16X8),
    ];

    /// The named mode that differs from this one in options alone.
    pub fn nearest_named(self) -> (&'static str, Self) {
        let bits = |mode: Self| mode.encoding().map(|encoding| encoding.bits);
        let is_alike = |&(_, named): &(&str, Self)| match (named, self) {
            (Self::Static(_, a), Self::Static(_, b)) => a.bits == b.bits,
            _ => {
                named.encoding().map_or(self, |encoding| self.with(encoding)) == named
                    && bits(named) == bits(self)
            }
        };
        Self::NAMED.into_iter().find(is_alike).unwrap_or(Self::NAMED[0])
    }

    pub fn with_option(self, option: &str) -> Result<Self> {
        let Some((_, change)) = OPTIONS.iter().find(|(name, _)| *name == option) else {
            fail!("`{option}` is no option; there are {}", OPTIONS.map(|row| row.0).join(", "));
        };
        let Some(mut encoding) = self.encoding() else { fail!("{self} takes no options") };
        change(&mut encoding);
        Ok(self.with(encoding))
    }

    pub fn spelling(self) -> String {
        let (name, named) = self.nearest_named();
        let is_unusual = |option: &&str| {
            self.with_option(option) == Ok(self) && named.with_option(option) != Ok(named)
        };
        let options = OPTIONS.iter().map(|row| row.0).filter(is_unusual);
        [name].into_iter().chain(options).collect::<Vec<_>>().join(",")
    }
}

impl std::str::FromStr for Mode {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split(',').map(str::trim);
        let name = words.next().unwrap_or_default();
        let Some(&(_, named)) = Self::NAMED.iter().find(|(known, _)| *known == name) else {
            fail!("`{name}` is no preset; there are {}", Self::NAMED.map(|row| row.0).join(", "));
        };
        words.try_fold(named, Self::with_option)?.checked()
    }
}
