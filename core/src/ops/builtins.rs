//! The table of TFLite's builtin ops in `builtins.txt`.

use rustc_hash::FxHashMap;
use std::sync::LazyLock;

#[derive(Clone, Default)]
pub struct Builtin {
    /// The name of its options table in a flatbuffer.
    pub options: Option<&'static str>,
    pub operands: Vec<Operand>,
    /// The runtime evaluates it while preparing, if its operands are known by then.
    pub folds: bool,
    /// The shape of a result always depends on the data.
    pub dynamic: bool,
}

#[derive(Clone)]
pub struct Operand {
    pub role: &'static str,
    /// Its values decide the shape of a result.
    pub shapes_result: bool,
    /// For a weight, the axis that per-axis quantization uses. Negative counts from the end.
    pub channel_axis: Option<i32>,
}

const LSTM_OPERANDS: &str = "input input_to_input@0 input_to_forget@0 input_to_cell@0 \
    input_to_output@0 recurrent_to_input@0 recurrent_to_forget@0 recurrent_to_cell@0 \
    recurrent_to_output@0 cell_to_input cell_to_forget cell_to_output input_bias forget_bias \
    cell_bias output_bias projection@0 projection_bias output_state cell_state input_norm \
    forget_norm cell_norm output_norm";

/// By the op's name in MLIR.
pub fn builtin(name: &str) -> &'static Builtin {
    static UNLISTED: LazyLock<Builtin> = LazyLock::new(Builtin::default);
    static TABLE: LazyLock<FxHashMap<&str, Builtin>> = LazyLock::new(parse_table);
    TABLE.get(name.strip_prefix("tfl.").unwrap_or(name)).unwrap_or(&UNLISTED)
}

fn parse_table() -> FxHashMap<&'static str, Builtin> {
    let mut table = FxHashMap::default();
    for line in include_str!("builtins.txt").lines().filter(|line| !line.starts_with('#')) {
        let mut columns = line.split('|').map(str::trim);
        let [names, options, operands, traits] = [(); 4].map(|()| columns.next().unwrap_or(""));
        let operands = if operands == "LSTM" { LSTM_OPERANDS } else { operands };
        let builtin = Builtin {
            options: Some(options).filter(|name| !name.is_empty()),
            operands: operands.split_whitespace().map(parse_operand).collect(),
            folds: traits == "folds",
            dynamic: traits == "dynamic",
        };
        table.extend(names.split(' ').map(|name| (name, builtin.clone())));
    }
    table
}

fn parse_operand(text: &'static str) -> Operand {
    let (role, axis) = text.split_once('@').unwrap_or((text, ""));
    Operand {
        role: role.trim_end_matches('!'),
        shapes_result: role.ends_with('!'),
        channel_axis: axis.parse().ok(),
    }
}
