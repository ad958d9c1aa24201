//! Ops that combine the elements along some axes.

use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::tensor::{Element, axis, filled};
use crate::exec::walk::{View, walk};
use crate::exec::{Data, Tensor};
use crate::ir::Type;

#[derive(Clone, Copy)]
pub enum Reduction {
    Sum,
    Product,
    Max,
    Min,
}

pub trait Number: Element + Copy {
    /// What a reduction of no elements gives in a tensor of type `ty`.
    fn identity(reduction: Reduction, ty: &Type) -> Self;
    fn combine(self, other: Self, reduction: Reduction) -> Self;
}

impl Number for f32 {
    fn identity(reduction: Reduction, _: &Type) -> Self {
        [0.0, 1.0, f32::MIN, f32::MAX][reduction as usize]
    }

    #[inline]
    fn combine(self, other: Self, reduction: Reduction) -> Self {
        match reduction {
            Reduction::Sum => self + other,
            Reduction::Product => self * other,
            Reduction::Max if other > self => other,
            Reduction::Min if other < self => other,
            _ => self,
        }
    }
}

impl Number for i64 {
    fn identity(reduction: Reduction, ty: &Type) -> Self {
        let (least, greatest) = ty.storage().map_or((0, 0), crate::ir::Quantized::full_range);
        [0, 1, least, greatest][reduction as usize]
    }

    fn combine(self, other: Self, reduction: Reduction) -> Self {
        match reduction {
            Reduction::Sum => self.wrapping_add(other),
            Reduction::Product => self.wrapping_mul(other),
            Reduction::Max => self.max(other),
            Reduction::Min => self.min(other),
        }
    }
}

/// Evaluates `$body` with a tensor's floats or integers as `$values`.
macro_rules! with_numbers {
    ($tensor:expr, |$values:ident| $body:expr) => {
        if let Ok($values) = $tensor.ints() {
            $body
        } else {
            let $values = $tensor.floats()?;
            $body
        }
    };
}
pub(super) use with_numbers;

pub fn combine_into<T: Number>(totals: &mut [T], values: &[T], reduction: Reduction) {
    totals.iter_mut().zip(values).for_each(|(total, &x)| *total = total.combine(x, reduction));
}

/// Several totals at once are vectorized, and lose less than one long sum does.
fn total<T: Number>(values: &[T], reduction: Reduction, identity: T) -> T {
    let mut totals = [identity; 16];
    values.chunks(totals.len()).for_each(|values| combine_into(&mut totals, values, reduction));
    totals.into_iter().fold(identity, |total, x| total.combine(x, reduction))
}

pub fn reduce(call: &mut Call, reduction: Reduction) -> Result<Tensor> {
    let input = call.input(0)?;
    let mut is_reduced = vec![false; input.rank()];
    for index in call.ints(1)?.into_iter().filter(|_| input.rank() > 0) {
        is_reduced[axis(index, input.rank())?] = true;
    }
    let sizes = || input.shape().iter().zip(&is_reduced);
    let kept: Vec<usize> = sizes().map(|(&size, &gone)| if gone { 1 } else { size }).collect();
    let shape = match call.flag("keep_dims") {
        true => kept.clone(),
        false => sizes().filter(|(_, gone)| !**gone).map(|(&size, _)| size).collect(),
    };
    let views = [View::of(input.shape()), View::broadcast(&kept, input.shape())?];
    with_numbers!(input, |values| {
        let identity = Number::identity(reduction, call.result_type()?);
        let mut totals = filled(&shape, identity)?;
        walk(input.shape(), views.each_ref(), &mut |run| {
            let (values, totals) =
                (&values[run.starts[0]..][..run.len], &mut totals[run.starts[1]..]);
            match run.steps[1] {
                0 => totals[0] = total(values, reduction, identity).combine(totals[0], reduction),
                _ => combine_into(totals, values, reduction),
            }
        });
        Tensor::new(shape, totals)
    })
}

pub fn mean(call: &mut Call) -> Result<Tensor> {
    let mut sums = reduce(call, Reduction::Sum)?;
    let count = (call.input(0)?.len() / sums.len().max(1)).max(1);
    if let Data::Int(values) = sums.data() {
        return sums.with(values.iter().map(|sum| sum / count as i64).collect::<Vec<_>>());
    }
    sums.floats_mut()?.iter_mut().for_each(|sum| *sum /= count as f32);
    Ok(sums)
}

pub fn cumsum(call: &mut Call) -> Result<Tensor> {
    let input = call.input(0)?;
    let [_, size, inner] = input.around(axis(call.one_int(1)?, input.rank())?);
    let (is_exclusive, is_reversed) = (call.flag("exclusive"), call.flag("reverse"));
    with_numbers!(input, |values| {
        let mut output = values.to_vec();
        for block in output.chunks_mut((size * inner).max(1)) {
            let mut sums = vec![Default::default(); inner];
            for step in 0..size {
                let row = &mut block[if is_reversed { size - 1 - step } else { step } * inner..];
                for (x, sum) in row.iter_mut().zip(&mut sums) {
                    let before = std::mem::replace(sum, x.combine(*sum, Reduction::Sum));
                    *x = if is_exclusive { before } else { *sum };
                }
            }
        }
        input.with(output)
    })
}
