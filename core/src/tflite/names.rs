//! The format's codes for ops and element types, and their names in MLIR.

use super::schema;
use crate::ir::{Name, Scalar, Type, TypeKind};
use rustc_hash::FxHashMap;
use smol_str::format_smolstr;
use std::sync::LazyLock;

/// Followed by the code of a builtin that is newer than our table.
const UNKNOWN_PREFIX: &str = "tfl.builtin_";
pub const BASIC_LSTM: &str = "tfl.basic_lstm";

pub fn op_name(code: i64) -> Name {
    let Some(name) = schema::case_name("BuiltinOperator", code) else {
        return format_smolstr!("{UNKNOWN_PREFIX}{code}");
    };
    let name = name.to_ascii_lowercase();
    match name.strip_prefix("stablehlo_") {
        Some(name) => format_smolstr!("stablehlo.{name}"),
        None if name == "if" => "tf.If".into(),
        None => format_smolstr!("tfl.{name}"),
    }
}

pub fn op_code(name: &str) -> Option<i64> {
    static CODES: LazyLock<FxHashMap<Name, i64>> = LazyLock::new(|| {
        let codes = 0..schema::cases("BuiltinOperator").len() as i64;
        codes.map(|code| (op_name(code), code)).collect()
    });
    let name = match name {
        BASIC_LSTM => "tfl.lstm",
        "tfl.if" => "tf.If",
        _ => name,
    };
    CODES.get(name).copied().or_else(|| name.strip_prefix(UNKNOWN_PREFIX)?.parse().ok())
}

/// The op can be stored in a `.tflite` file.
pub fn has_builtin(name: &str) -> bool {
    op_code(name).is_some()
}

/// By code.
static ELEMENT_TYPES: LazyLock<Vec<Type>> = LazyLock::new(|| {
    let element = |name: &&str| {
        let scalar = match *name {
            "BOOL" => "i1".to_owned(),
            "COMPLEX64" => return TypeKind::Complex(Scalar::F32).into(),
            "COMPLEX128" => return TypeKind::Complex(Scalar::F64).into(),
            _ => name
                .replace("FLOAT", "f")
                .replace("INT", "i")
                .replace('U', "u")
                .replace("Bf", "bf")
                .replace('_', ""),
        };
        let opaque = || Type::opaque(&format!("!tf_type.{}", name.to_ascii_lowercase()));
        Scalar::named(&scalar).map_or_else(opaque, Type::from)
    };
    schema::cases("TensorType").iter().map(element).collect()
});

/// Followed by the code of a type that is newer than our table.
const UNKNOWN_TYPE_PREFIX: &str = "!litelens.type_";

pub fn element_type(code: i64) -> Type {
    let known = usize::try_from(code).ok().and_then(|code| ELEMENT_TYPES.get(code));
    known.cloned().unwrap_or_else(|| Type::opaque(&format!("{UNKNOWN_TYPE_PREFIX}{}", code as u8)))
}

pub fn element_code(ty: &Type) -> Option<i64> {
    if let Some(code) = ty.element_text().and_then(|text| text.strip_prefix(UNKNOWN_TYPE_PREFIX)) {
        return code.parse().ok().map(|code: u8| i64::from(code as i8));
    }
    let same = |known: &Type| match ty.layout() {
        Some((Scalar::Int(bits, crate::ir::Sign::Signed), 1)) => {
            known.storage() == Some(Scalar::Int(bits, crate::ir::Sign::Signless))
        }
        Some(layout) => known.layout() == Some(layout),
        None => known
            .element_text()
            .zip(ty.element_text())
            .is_some_and(|(known, text)| text.split('<').next() == Some(known)),
    };
    ELEMENT_TYPES.iter().position(same).map(|code| code as i64)
}
