//! The built-in profiles, and reading a user's.

use super::profile::{FORMAT, Profile, Speed};
use super::requirement::{Atom, Fact, Requirement};
use super::{HOST, UNPLACED};
use crate::diagnostic::{Error, Result};
use crate::{fail, limits, tflite};

/// Each profile's name and JSON.
pub const BUILT_IN: [(&str, &str); 5] = [
    ("gpu", include_str!("profiles/gpu.json")),
    ("xnnpack", include_str!("profiles/xnnpack.json")),
    ("nnapi", include_str!("profiles/nnapi.json")),
    ("edgetpu", include_str!("profiles/edgetpu.json")),
    ("ethos-u55", include_str!("profiles/ethos-u55.json")),
];

impl Profile {
    pub fn built_in_json(name: &str) -> Option<&'static str> {
        BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|(_, json)| *json)
    }

    /// An error starts with its line and column.
    pub fn from_json(text: &str) -> Result<Self> {
        #[derive(serde::Deserialize)]
        struct Versioned {
            format: u32,
        }
        limits::EDITED_BYTES.check(text.len())?;
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        if let Ok(Versioned { format }) = serde_json::from_str(text)
            && !(1..=FORMAT).contains(&format)
        {
            fail!(
                "{}: this release reads format {FORMAT}, not {format}",
                place_of(text, &["format"])
            );
        }
        let profile: Self = serde_json::from_str(text).map_err(|error| {
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(start, _)| start);
            Error::new(format!(
                "line {}, column {}: {message}",
                error.line(),
                error.column().max(1)
            ))
        })?;
        let mistake = profile.mistake().or_else(|| profile.cost_mistake());
        match mistake {
            Some(Mistake { path, what }) => {
                fail!("{}: `{}` {what}", place_of(text, &path), path[path.len() - 1])
            }
            None => Ok(profile),
        }
    }

    fn mistake(&self) -> Option<Mistake<'_>> {
        let is_op = |name: &&String| {
            [&format!("tfl.{name}"), *name].iter().any(|name| tflite::has_builtin(name))
        };
        if let Some(name) = self.rules.iter().flat_map(|rule| &rule.ops).find(|name| !is_op(name)) {
            return at(
                &["rules", name],
                "is not a TFLite op; write it as in MLIR, such as `conv_2d`",
            );
        }
        let listed = self.rules.iter().flat_map(|rule| [&rule.operand_types, &rule.result_types]);
        if let Some(name) = listed.chain([&self.types]).flatten().find(|name| !is_type(name)) {
            return at(&[name], NO_TYPE);
        }
        if ["", HOST, UNPLACED].iter().any(|taken| taken.eq_ignore_ascii_case(self.device.trim())) {
            return at(&["device"], "must name something other than the host");
        }
        if self.partitions.max == Some(0) {
            return at(&["partitions", "max"], "must be 1 or more; leave it out for any number");
        }
        let mut requirements =
            self.rules.iter().flat_map(|rule| &rule.require).chain(&self.require);
        requirements.find_map(misspelling)
    }

    fn cost_mistake(&self) -> Option<Mistake<'_>> {
        let check =
            |path: &[&'static str], number: f64| match path[path.len() - 1].ends_with("per_us") {
                true if number < 1e-6 => at(path, "must be at least 0.000001"),
                false if !(0.0..=1e9).contains(&number) => at(path, "must be from 0 to 1e9"),
                _ => None,
            };
        let of_side = |side, speed: &Speed| {
            let numbers = [
                ("op_us", speed.op_us),
                ("float_macs_per_us", speed.float_macs_per_us),
                ("quantized_macs_per_us", speed.quantized_macs_per_us),
                ("bytes_per_us", speed.bytes_per_us),
            ];
            numbers.into_iter().find_map(|(key, number)| check(&["costs", side, key], number))
        };
        let costs = &self.costs;
        of_side("host", &costs.host)
            .or_else(|| of_side("device", &costs.device))
            .or_else(|| check(&["transfer_bytes_per_us"], costs.transfer_bytes_per_us?))
            .or_else(|| check(&["partition_us"], costs.partition_us))
    }
}

const NO_TYPE: &str = "is not a type such as `f32`, `int8` or `bool`";

struct Mistake<'p> {
    /// The keys that lead to a word, and that word.
    path: Vec<&'p str>,
    what: &'static str,
}

fn at<'p>(path: &[&'p str], what: &'static str) -> Option<Mistake<'p>> {
    Some(Mistake { path: path.into(), what })
}

/// A test of an attribute that no op has would always pass, and one for no type always fail.
fn misspelling(requirement: &Requirement) -> Option<Mistake<'_>> {
    let mut tests = requirement.alternatives.iter().flatten().chain(&requirement.when);
    tests.find_map(|test| {
        let is_of_type =
            matches!(test.left[..], [(_, Atom::Tensor(_, Fact::Type | Fact::ReaderType))]);
        test.right.iter().flatten().chain(&test.left).find_map(|(_, atom)| match atom {
            Atom::Word(word) if is_of_type && !is_type(word) => at(&[word], NO_TYPE),
            Atom::Attribute(name) if !tflite::has_attribute(name) && !name.contains('.') => at(
                &[name],
                "is no attribute of a TFLite op; write it as in MLIR, such as `stride_h`",
            ),
            _ => None,
        })
    })
}

fn is_type(name: &str) -> bool {
    let has_bits =
        |prefix| name.strip_prefix(prefix).is_some_and(|bits| bits.parse::<u8>().is_ok());
    ["int", "uint", "complex"].into_iter().any(has_bits)
        || ["bool", "string", "resource", "variant"].contains(&name)
        || crate::ir::Scalar::named(name).is_some_and(crate::ir::Scalar::is_float)
}

/// Of the last word, each being looked for from the one before: as a string, or else within one.
fn place_of(text: &str, path: &[&str]) -> String {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let find = |from: usize, word: &&str| {
        let rest = &text[from..];
        let mut places = rest.match_indices(word).map(|(at, _)| at);
        let is_whole = |&at: &usize| {
            !rest[..at].ends_with(is_word) && !rest[at + word.len()..].starts_with(is_word)
        };
        from + rest.find(&format!("\"{word}\"")).or_else(|| places.find(is_whole)).unwrap_or(0)
    };
    let before = &text[..path.iter().fold(0, find)];
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
