//! Which operands are weights, and the forms of them that LiteRT's kernels run.

use super::{Encoding, Grouping, Mode};
use crate::ir::{Model, Op, Scalar, ValueId};
use crate::ops;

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

pub enum Verdict {
    Runs,
    /// It does not run, for this reason, but the same integers do in another mode.
    Instead(Mode, String),
    Refused(String),
}

/// None if the mode has nothing to do with the op.
pub fn judge(model: &Model, op: &Op, mode: Mode) -> Option<Verdict> {
    let mut weights = weight_uses(model, op).filter(|weight| {
        let ty = &model[op.operands[weight.operand]].ty;
        model[weight.stored].ty.is_float() && ty.storage() == Some(Scalar::F32) && ty.is_float()
    });
    let refusal = match (mode, weights.next()) {
        (Mode::Float | Mode::Static(..), None) | (Mode::Float | Mode::Half, Some(_)) => None,
        (_, None) => return None,
        (Mode::WeightOnly(encoding) | Mode::Static(encoding, _), _) => {
            matches!(encoding.grouping, Grouping::Block(_))
                .then(|| "LiteRT runs blockwise weights only in dynamic mode".to_owned())
        }
        (Mode::Dynamic(encoding), Some(weight)) => {
            match hybrid_refusal(model, op, weight, encoding) {
                Some(reason)
                    if encoding.bits == 8 && !matches!(encoding.grouping, Grouping::Block(_)) =>
                {
                    return Some(Verdict::Instead(Mode::WeightOnly(encoding), reason));
                }
                refusal => refusal,
            }
        }
    };
    Some(refusal.map_or(Verdict::Runs, Verdict::Refused))
}

fn hybrid_refusal(_: &Model, _: &Op, _: WeightUse, _: Encoding) -> Option<String> {
    None
}
