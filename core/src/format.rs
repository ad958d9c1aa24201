//! Numbers for people to read. These use only integer formatting: the standard library's float
//! formatting would add 20 KB to what the page loads first.

/// Whole numbers in full, and others to four significant digits.
pub fn number(value: f64) -> String {
    match value {
        _ if value.is_nan() => "NaN".into(),
        _ if value < 0.0 => format!("-{}", number(-value)),
        f64::INFINITY => "inf".into(),
        _ if value.fract() == 0.0 && value < 1e15 => (value as u64).to_string(),
        _ => match significant(value, 4) {
            (digits, exponent @ -3..=5) => trimmed(decimal(digits, 3 - exponent)),
            (digits, exponent) => format!("{}e{exponent}", trimmed(decimal(digits, 3))),
        },
    }
}

/// The first `count` digits of a positive number, rounded, and the power of ten of the first.
fn significant(value: f64, count: i32) -> (u64, i32) {
    let exponent = value.log10().floor() as i32;
    // In two steps, since the power of ten for a denormal is no finite number.
    let shift = count - 1 - exponent;
    let digits = (value * 10f64.powi(shift / 2) * 10f64.powi(shift - shift / 2)).round() as u64;
    if digits == 10u64.pow(count as u32) { (digits / 10, exponent + 1) } else { (digits, exponent) }
}

/// `digits` with the last `places` of them after the point.
fn decimal(digits: u64, places: i32) -> String {
    let unit = 10u64.pow(places.unsigned_abs());
    if places <= 0 {
        (digits * unit).to_string()
    } else {
        format!("{}.{:02$}", digits / unit, digits % unit, places as usize)
    }
}

fn trimmed(decimal: String) -> String {
    if decimal.contains('.') {
        decimal.trim_end_matches('0').trim_end_matches('.').into()
    } else {
        decimal
    }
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

/// To three digits, with a decimal prefix before the unit: `1.25 MB`, or `300 M` for no unit.
pub fn scaled(value: u64, unit: &str) -> String {
    let (digits, exponent) = significant(value.max(1) as f64, 3);
    let amount = if value == 0 { "0".into() } else { trimmed(decimal(digits, 2 - exponent % 3)) };
    let prefix = ["", "k", "M", "G", "T", "P", "E"][exponent as usize / 3];
    format!("{amount} {prefix}{unit}").trim_end().to_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_equal_the_standard_librarys_rounding() {
        let mut random = fastrand::Rng::with_seed(0);
        for value in (0..20_000).map(|_| (random.f64() - 0.5) * 10f64.powi(random.i32(-320..12))) {
            assert_eq!(
                super::number(value).parse::<f64>(),
                format!("{value:.3e}").parse(),
                "{value}"
            );
        }
        let shown =
            [0.0, -12.0, 0.99996, 0.00125, 1.5e-7, 123456.7, f64::NEG_INFINITY].map(super::number);
        assert_eq!(shown, ["0", "-12", "1", "0.00125", "1.5e-7", "123500", "-inf"]);
    }

    #[test]
    fn amounts_get_a_prefix() {
        let shown = [0, 7, 1000, 53_116, 999_600, u64::MAX].map(|value| super::scaled(value, "B"));
        assert_eq!(shown, ["0 B", "7 B", "1 kB", "53.1 kB", "1 MB", "18.4 EB"]);
    }
}
