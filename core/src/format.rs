//! Numbers for people to read.

/// Whole numbers in full, and others to four significant digits.
pub fn number(value: f64) -> String {
    if value.fract() == 0.0 && value.abs() < 1e15 {
        return (value as i64).to_string();
    }
    let scientific = format!("{value:.3e}");
    let rounded: f64 = scientific.parse().unwrap_or(value);
    if (1e-3..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// With a comma between thousands.
pub fn count(value: u64) -> String {
    match value / 1000 {
        0 => value.to_string(),
        thousands => format!("{},{:03}", count(thousands), value % 1000),
    }
}

/// Such as `3 ops` or `1 op`.
pub fn counted(value: u64, noun: &str) -> String {
    format!("{} {noun}{}", count(value), if value == 1 { "" } else { "s" })
}

/// With a decimal prefix before the unit: `1.25 MB`, or `300 M` for no unit.
pub fn scaled(value: u64, unit: &str) -> String {
    let power = (value.max(1).ilog10() / 3).min(4);
    let scaled = value as f64 / 1000f64.powi(power as i32);
    let digits = if power == 0 || scaled >= 100.0 {
        0
    } else if scaled >= 10.0 {
        1
    } else {
        2
    };
    format!("{scaled:.digits$} {}{unit}", ["", "k", "M", "G", "T"][power as usize])
        .trim_end()
        .to_owned()
}
