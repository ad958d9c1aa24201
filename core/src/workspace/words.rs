//! Figures and names as the panels and the CLI show them.

use crate::accuracy::EXACT_DB;
use crate::format::scaled;

/// None stands for no error.
pub fn decibels(sqnr_db: Option<f64>) -> String {
    // Adding zero turns -0 into 0.
    let tenths = |db: f64| (db * 10.0).round() / 10.0 + 0.0;
    sqnr_db
        .filter(|&db| db < EXACT_DB)
        .map_or("exact".into(), |db| format!("{:.1}\u{a0}dB", tenths(db)))
}

pub fn percent(share: f64) -> String {
    match 100.0 * share {
        0.0 => "0%".into(),
        ..0.01 => "<0.01%".into(),
        percent @ ..1.0 => format!("{percent:.2}%"),
        percent => format!("{percent:.1}%"),
    }
}

/// Such as `1.07 MB → 279 kB, 3.8× smaller`.
pub fn size_change(before: u64, after: u64) -> String {
    let change = match before as f64 / after.max(1) as f64 {
        ratio @ 1.05.. => format!(", {ratio:.1}× smaller"),
        ..0.99 => ", larger than the source".into(),
        _ => String::new(),
    };
    format!("{} → {}{change}", scaled(before, "B"), scaled(after, "B"))
}

/// Converters join the names of all the layers that they fused into one op. This is the first.
pub fn brief(name: &str) -> &str {
    &name[..memchr::memchr(b';', name.as_bytes()).unwrap_or(name.len())]
}

/// A word for a POSIX shell.
pub fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-./,=:+@".contains(c);
    match !word.is_empty() && word.chars().all(is_plain) {
        true => word.into(),
        false => format!("'{}'", word.replace('\'', r"'\''")),
    }
}
