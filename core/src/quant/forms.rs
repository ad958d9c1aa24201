//! Which operands are weights, and the forms of them that LiteRT's kernels run.

use super::{Encoding, Grouping, Mode, float_weight, sums};
use crate::diagnostic::Result;
use crate::format::count;
use crate::ir::{Model, Op, Type, ValueId};
use crate::ops::is_recurrent;
use crate::{fail, ops};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WeightUse {
    pub operand: usize,
    /// The constant behind the operand.
    pub stored: ValueId,
    /// The axis of its channels.
    pub axis: usize,
}

/// The op's weights, float or not.
pub fn weight_uses<'m>(model: &'m Model, op: &'m Op) -> impl Iterator<Item = WeightUse> {
    let roles = ops::builtin(&op.name).operands.iter().zip(&op.operands).enumerate();
    roles.filter_map(move |(operand, (role, &value))| {
        let axis = role.channel_axis? - i32::from(op.int("adj_y") == Some(1));
        let stored = ops::stored_weight(model, value).filter(|&at| ops::is_fixed(model, at))?;
        let rank = model[stored].ty.rank().filter(|&rank| rank >= 2)?;
        let axis = usize::try_from(if axis < 0 { rank as i32 + axis } else { axis }).ok()?;
        (axis < rank).then_some(WeightUse { operand, stored, axis })
    })
}

/// The operands that `mode` stores in another form, each with the axis of its channels.
pub fn encoded_operands(model: &Model, op: &Op, mode: Mode) -> Vec<(usize, usize)> {
    let is_f32 = |&(operand, _): &(usize, usize)| ops::is_f32(model, op.operands[operand]);
    let weights = weight_uses(model, op).map(|weight| (weight.operand, weight.axis));
    // A hybrid LSTM's peepholes must have the type of its other weights.
    let peepholes = (ops::builtin(&op.name).operands.iter().zip(0..op.operands.len()))
        .filter(|(operand, _)| matches!(mode, Mode::Dynamic(_)) && is_peephole(operand))
        .map(|(_, operand)| (operand, 0));
    weights.chain(peepholes).filter(is_f32).collect()
}

fn is_peephole(operand: &ops::Operand) -> bool {
    operand.role.contains("cell_to_")
}

/// The hybrid kernel has the option, which keeps one more bit of an input that is never negative.
pub fn quantizes_input_asymmetrically(op: &Op) -> bool {
    is_recurrent(op) || matches!(op.name.as_str(), "tfl.fully_connected" | "tfl.batch_matmul")
}

pub enum Verdict {
    /// As this mode, which differs only where the op's kernel leaves no choice.
    Runs(Mode),
    /// It does not run, for this reason, but the same integers do in another mode.
    Instead(Mode, String),
    Refused(String),
}

/// What the op gets if it is asked for `mode`. None if LiteRT does not run that.
pub fn runs_as(model: &Model, op: &Op, mode: Mode) -> Option<Mode> {
    match judge(model, op, mode)? {
        Verdict::Runs(mode) => Some(mode),
        _ => None,
    }
}

impl Mode {
    /// LiteRT runs it for at least one kind of op.
    pub fn suits_some_op(self) -> bool {
        let is_blockwise = |encoding: Encoding| matches!(encoding.grouping, Grouping::Block(_));
        match self {
            Self::Float | Self::Half => true,
            Self::WeightOnly(encoding) => !is_blockwise(encoding),
            Self::Dynamic(encoding) => {
                encoding.symmetric && !(is_blockwise(encoding) && encoding.bits == 8)
            }
            Self::Static(encoding, _) => encoding.symmetric && !is_blockwise(encoding),
        }
    }
}

/// None if the mode has nothing to do with the op.
pub fn judge(model: &Model, op: &Op, mode: Mode) -> Option<Verdict> {
    let operands = encoded_operands(model, op, Mode::Float).into_iter();
    let mut weights = operands.filter_map(|(operand, _)| {
        ops::stored_weight(model, op.operands[operand]).map(|stored| &model[stored].ty)
    });
    let is_blockwise =
        matches!(mode.encoding(), Some(Encoding { grouping: Grouping::Block(_), .. }));
    Some(match (mode, weights.find(|ty| ty.is_float())) {
        (Mode::Float | Mode::Static(..), None) => Verdict::Runs(mode),
        (_, None) => return None,
        // A lookup computes nothing, so there is no difference to see.
        (Mode::Dynamic(encoding), _) if op.name == "tfl.gather" && !is_blockwise => {
            Verdict::Runs(Mode::WeightOnly(encoding))
        }
        (Mode::Dynamic(encoding), Some(weight)) => match hybrid(model, op, weight, encoding) {
            Ok(_) if !is_blockwise && let Some(reason) = overflow(model, op, encoding) => {
                Verdict::Instead(Mode::WeightOnly(encoding), reason)
            }
            Ok(encoding) => Verdict::Runs(Mode::Dynamic(encoding)),
            Err(reason) if encoding.bits == 8 && !is_blockwise => {
                Verdict::Instead(Mode::WeightOnly(encoding), reason.to_string())
            }
            Err(reason) => Verdict::Refused(reason.to_string()),
        },
        _ if is_blockwise => {
            Verdict::Refused("LiteRT runs blockwise weights only in dynamic mode".into())
        }
        (Mode::Static(encoding, _), _) if !encoding.symmetric => {
            Verdict::Refused("LiteRT's integer kernels take only symmetric weights".into())
        }
        _ => Verdict::Runs(mode),
    })
}

/// The encoding that the op's hybrid kernel takes, or why there is none. Most of what is refused
/// here loads without complaint in LiteRT, and gives wrong results.
fn hybrid(model: &Model, op: &Op, weight: &Type, encoding: Encoding) -> Result<Encoding> {
    let (name, bits) = (ops::short_name(op), encoding.bits);
    let Some(least_bits) = ops::weight_bits(op).hybrid else {
        fail!("LiteRT has no hybrid `{name}`")
    };
    if bits < least_bits {
        fail!("LiteRT has no hybrid `{name}` for int{bits}");
    }
    if !encoding.symmetric {
        fail!("LiteRT's hybrid kernels take only symmetric weights");
    }
    let shape = weight.shape().unwrap_or_default();
    let row = shape.iter().skip(1).fold(1i64, |row, &size| row.saturating_mul(size));
    let input_channels = model[op.operands[0]].ty.shape().and_then(|shape| shape.get(3));
    match (name, encoding.grouping) {
        ("fully_connected" | "embedding_lookup", Grouping::Block(size)) => {
            if bits == 8 || (bits == 2 && name == "fully_connected") {
                fail!("LiteRT has no blockwise `{name}` for int{bits}");
            }
            if shape.len() != 2 || row % i64::from(size) != 0 {
                fail!("its rows do not divide into blocks of {size}");
            }
            if name == "fully_connected" && shape[0] < 4 {
                fail!("LiteRT's blockwise `{name}` needs at least 4 rows");
            }
        }
        (_, Grouping::Block(_)) => fail!("LiteRT has no blockwise `{name}`"),
        // Its fast kernel adds 7 to each weight to make it unsigned, so -8 would wrap around.
        ("fully_connected", _) if bits == 4 => return Ok(Encoding { narrow: true, ..encoding }),
        ("embedding_lookup", _) if row % i64::from(8 / bits) != 0 => {
            fail!("LiteRT's int{bits} `{name}` needs rows that fill whole bytes")
        }
        ("depthwise_conv_2d", Grouping::Tensor) => {
            fail!("LiteRT's hybrid `{name}` needs a scale per channel")
        }
        ("conv_2d", _)
            if input_channels.is_some_and(|&size| size > 0 && Some(&size) != shape.get(3)) =>
        {
            fail!("LiteRT's hybrid `{name}` does not always take groups")
        }
        ("batch_matmul", _) if !has_one_batch_axis(model, op) => {
            fail!("LiteRT's hybrid `{name}` mixes up the rows of several batch dimensions")
        }
        ("bidirectional_sequence_rnn", _) if op.int("time_major") == Some(1) => {
            fail!("LiteRT's hybrid `{name}` runs a time-major sequence several times over")
        }
        _ if is_recurrent(op) => {
            let roles = ops::builtin(&op.name).operands.iter().zip(&op.operands);
            let mut weights =
                roles.filter(|(role, _)| role.channel_axis.is_some() || is_peephole(role));
            if weights.any(|(_, &at)| !model[at].ty.is_none() && float_weight(model, at).is_none())
            {
                fail!("LiteRT's hybrid `{name}` needs all of its weights to be constants");
            }
            return Ok(Encoding { grouping: Grouping::Tensor, ..encoding });
        }
        _ => {}
    }
    Ok(encoding)
}

/// The reason, if some input could overflow the hybrid kernel's 32-bit sums.
fn overflow(model: &Model, op: &Op, encoding: Encoding) -> Option<String> {
    // XNNPACK leaves the int4 convolution to a kernel that also adds up its weights, in 16 bits.
    let is_narrow = encoding.bits < 8 && op.name == "tfl.conv_2d";
    let (length, most) = (sums::length(model, op), if is_narrow { 1 } else { 2 } * sums::SHORT);
    (length > most).then(|| {
        format!("it adds up {} products, which can overflow LiteRT's hybrid kernel", count(length))
    })
}

/// The kernel finds a row's scale and sum as if each operand had only one batch dimension, and
/// sums no weights along the first of five.
fn has_one_batch_axis(model: &Model, op: &Op) -> bool {
    op.operands.iter().enumerate().all(|(operand, &value)| {
        let Some(shape) = model[value].ty.shape() else { return false };
        let batches = shape.iter().rev().skip(2).filter(|&&size| size != 1).count();
        batches <= 1 && !(operand == 1 && matches!(shape, [(2..), _, _, _, _]))
    })
}
