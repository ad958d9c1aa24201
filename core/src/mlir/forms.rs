//! The generic form of the attributes that custom syntax abbreviates, by `syntax.txt`'s FORM.

use crate::ir::{Attr, Name};

/// The generic form's `name = attribute` entries for an item's text.
pub fn generic_text(dialect: &str, attribute: &str, form: &str, text: &str) -> Option<String> {
    let inside = text.get(1..text.len().saturating_sub(1)).unwrap_or_default().trim();
    let list = || inside.split(',').map(str::trim).filter(|item| !item.is_empty());
    let case = |cases: &str| {
        cases
            .split(' ')
            .position(|case| case == text.trim_matches('"'))
            .map(|code| format!("{code} : i64"))
    };
    let value = match form {
        "i64" | "bool" => text.to_owned(),
        "i32" => format!("{inside} : i32"),
        "flag" => "true".to_owned(),
        "ints" => numbers(dialect, list(), "i64"),
        "bools" => numbers(dialect, list(), "i1"),
        "pairs" => format!(
            "dense<{}> : tensor<{}x2xi64>",
            if inside.is_empty() { "" } else { text },
            inside.matches('[').count()
        ),
        "integer_predicate" => case("eq ne slt sle sgt sge ult ule ugt uge")?,
        "float_predicate" => {
            case("false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true")?
        }
        "fastmath" | "overflow" | "dot_algorithm" => format!("#{dialect}.{form}{text}"),
        "conv" => format!("#{dialect}.conv<{text}>"),
        "precisions" => format!(
            "[{}]",
            list()
                .map(|case| format!("#{dialect}<precision {case}>"))
                .collect::<Vec<_>>()
                .join(", ")
        ),
        "dot" => {
            let (lhs, rhs) = text.split_once('x')?;
            format!(
                "\"lhs_{attribute}_dimensions = {}, rhs_{attribute}_dimensions = {}\"",
                lhs.trim(),
                rhs.trim()
            )
            .replace(['\n', '\r'], " ")
        }
        "float_format" => {
            let (exponent, mantissa) = text.strip_prefix('e')?.split_once('m')?;
            return Some(format!(
                "exponent_bits = {exponent} : i32, mantissa_bits = {mantissa} : i32"
            ));
        }
        "slice" => {
            let column = |index| {
                numbers(
                    dialect,
                    list().map(|range| range.split(':').nth(index).unwrap_or("1")),
                    "i64",
                )
            };
            return Some(format!(
                "start_indices = {}, limit_indices = {}, strides = {}",
                column(0),
                column(1),
                column(2)
            ));
        }
        "window" => return window(dialect, inside),
        "" => return None,
        _ if dialect == "mhlo" && form.starts_with("rng") => format!("#mhlo.{form}<{text}>"),
        _ => format!("#{dialect}<{form} {text}>"),
    };
    Some(format!("{attribute} = {value}"))
}

/// StableHLO keeps lists in arrays, and MHLO in tensors.
fn numbers<'a>(dialect: &str, items: impl Iterator<Item = &'a str>, ty: &str) -> String {
    let items: Vec<&str> = items.collect();
    match dialect {
        "mhlo" => format!("dense<[{}]> : tensor<{}x{ty}>", items.join(", "), items.len()),
        _ => format!("array<{ty}: {}>", items.join(", ")),
    }
}

/// `stride = [1, 1], pad = [[0, 0], [0, 0]]`
fn window(dialect: &str, text: &str) -> Option<String> {
    let mut cursor = super::cursor::Cursor::new(text.as_bytes(), 0);
    let mut entries = Vec::new();
    while !cursor.is_done() {
        let (attribute, form) = match cursor.word() {
            "stride" => ("window_strides", "ints"),
            "pad" => ("padding", "pairs"),
            "lhs_dilate" => ("lhs_dilation", "ints"),
            "rhs_dilate" => ("rhs_dilation", "ints"),
            "reverse" => ("window_reversal", "bools"),
            _ => return None,
        };
        cursor.expect("=").ok()?;
        let start = cursor.at;
        cursor.skip_group().ok()?;
        entries.push(generic_text(dialect, attribute, form, &cursor.since(start))?);
        cursor.eat(",");
    }
    Some(entries.join(", "))
}

/// The text gives a dot product's dimensions in two items, and the generic form in one attribute.
pub fn join_dot_dimensions(dialect: &str, named: &mut Vec<(Name, Attr)>) {
    let halves: Vec<_> = named
        .extract_if(.., |(key, attr)| {
            (key == "batching" || key == "contracting") && matches!(attr, Attr::Str(_))
        })
        .collect();
    if !halves.is_empty() {
        let halves: Vec<&str> = halves.iter().filter_map(|(_, half)| half.as_str()).collect();
        named.push((
            "dot_dimension_numbers".into(),
            Attr::Opaque(format!("#{dialect}.dot<{}>", halves.join(", ")).into()),
        ));
    }
}
