//! The built-in profiles, and reading a user's.

use super::profile::{FORMAT, Profile, Speed};
use super::{HOST, UNPLACED};
use crate::diagnostic::{Error, Result};
use crate::{fail, limits};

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
        let place = |needle: &str| place_of(text, needle);
        if let Ok(Versioned { format }) = serde_json::from_str(text)
            && !(1..=FORMAT).contains(&format)
        {
            fail!("{}: this release reads format {FORMAT}, not {format}", place("\"format\""));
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
        match profile.mistake() {
            Some((word, what)) => fail!("{}: `{word}` {what}", place(&format!("\"{word}\""))),
            None => Ok(profile),
        }
    }

    /// A string or key at fault, and what is wrong with it.
    fn mistake(&self) -> Option<(&str, &'static str)> {
        let is_op = |name: &&String| {
            [&format!("tfl.{name}"), *name].iter().any(|name| crate::tflite::has_builtin(name))
        };
        if let Some(name) = self.rules.iter().flat_map(|rule| &rule.ops).find(|name| !is_op(name)) {
            return Some((name, "is not a TFLite op; write it as in MLIR, such as `conv_2d`"));
        }
        let listed = self.rules.iter().flat_map(|rule| [&rule.operand_types, &rule.result_types]);
        if let Some(name) = listed.chain([&self.types]).flatten().find(|name| !is_type(name)) {
            return Some((name, "is not a type such as `f32`, `int8` or `bool`"));
        }
        if ["", HOST, UNPLACED].iter().any(|taken| taken.eq_ignore_ascii_case(self.device.trim())) {
            return Some(("device", "must name something other than the host"));
        }
        let costs = &self.costs;
        let rates = |speed: &Speed| {
            [
                ("float_macs_per_us", speed.float_macs_per_us),
                ("quantized_macs_per_us", speed.quantized_macs_per_us),
                ("bytes_per_us", speed.bytes_per_us),
            ]
        };
        let transfer = costs.transfer_bytes_per_us.map(|rate| ("transfer_bytes_per_us", rate));
        let mut rates = rates(&costs.host).into_iter().chain(rates(&costs.device)).chain(transfer);
        if let Some((key, _)) = rates.find(|&(_, rate)| rate < 1e-6) {
            return Some((key, "must be at least 0.000001"));
        }
        let ops = [costs.host.op_us, costs.device.op_us].map(|time| ("op_us", time));
        let mut times = ops.into_iter().chain([("partition_us", costs.partition_us)]);
        times
            .find(|(_, time)| !(0.0..=1e9).contains(time))
            .map(|(key, _)| (key, "must be from 0 to 1e9"))
    }
}

fn is_type(name: &str) -> bool {
    let has_bits =
        |prefix| name.strip_prefix(prefix).is_some_and(|bits| bits.parse::<u8>().is_ok());
    ["int", "uint", "complex"].into_iter().any(has_bits)
        || ["bool", "string", "resource", "variant"].contains(&name)
        || crate::ir::Scalar::named(name).is_some_and(crate::ir::Scalar::is_float)
}

fn place_of(text: &str, needle: &str) -> String {
    let before = &text[..text.find(needle).unwrap_or(0)];
    let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
    format!("line {}, column {column}", before.matches('\n').count() + 1)
}
