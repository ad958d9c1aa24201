//! Fourier transforms, and the parts of complex numbers.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::Call;
use crate::exec::tensor::{count, filled};
use crate::fail;

type Complex = [f64; 2];

pub fn part(call: &mut Call, part: fn([f32; 2]) -> f32) -> Result<Tensor> {
    let input = call.input(0)?;
    input.with(input.elements()?.iter().map(|&value| part(value)).collect::<Vec<_>>())
}

/// A transform whose length is a power of two, which is all that the runtime takes.
struct Fourier {
    len: usize,
    roots: Vec<Complex>,
}

impl Fourier {
    fn new(len: usize) -> Self {
        let root = |at| (-std::f64::consts::TAU * at as f64 / len as f64).sin_cos();
        Self { len, roots: (0..len / 2).map(root).map(|(sin, cos)| [cos, sin]).collect() }
    }

    /// Cuts `values` to its length, or pads them with zeros.
    fn of(&self, values: impl Iterator<Item = Complex>) -> Vec<Complex> {
        let mut output = vec![[0.0; 2]; self.len];
        for (at, value) in values.take(self.len).enumerate() {
            output[at.reverse_bits().unbounded_shr(usize::BITS - self.len.ilog2())] = value;
        }
        for half in (0..self.len.ilog2()).map(|level| 1 << level) {
            for block in output.chunks_mut(2 * half) {
                let (low, high) = block.split_at_mut(half);
                let roots = self.roots.iter().step_by(self.len / 2 / half);
                for ((low, high), root) in low.iter_mut().zip(high).zip(roots) {
                    let turned = [
                        high[0] * root[0] - high[1] * root[1],
                        high[0] * root[1] + high[1] * root[0],
                    ];
                    *high = [low[0] - turned[0], low[1] - turned[1]];
                    *low = [low[0] + turned[0], low[1] + turned[1]];
                }
            }
        }
        output
    }
}

pub fn rfft2d(call: &mut Call) -> Result<Tensor> {
    let (input, lengths) = (call.input(0)?, call.sizes(1)?);
    let (Some((batches, &[height, width])), &[down, across]) =
        (input.shape().split_last_chunk(), &lengths[..])
    else {
        fail!("it needs matrices and two lengths");
    };
    if !(down.is_power_of_two() && across.is_power_of_two()) {
        fail!("its lengths, {lengths:?}, must be powers of two");
    }
    // Its work is in complex doubles, which are four floats each.
    count(&[down, across, 4])?;
    let (kept, shape) = (across / 2 + 1, [batches, &[down, across / 2 + 1]].concat());
    let (mut output, of_rows, of_columns) =
        (filled(&shape, [0.0; 2])?, Fourier::new(across), Fourier::new(down));
    let images = input.floats()?.chunks((height * width).max(1));
    for (image, output) in images.zip(output.chunks_mut(down * kept)) {
        let row = |row: &[f32]| of_rows.of(row.iter().map(|&x| [x.into(), 0.0]));
        let rows: Vec<Vec<Complex>> = image.chunks(width).take(down).map(row).collect();
        for column in 0..kept {
            let targets = output[column..].iter_mut().step_by(kept);
            for (target, value) in targets.zip(of_columns.of(rows.iter().map(|row| row[column]))) {
                *target = value.map(|part| part as f32);
            }
        }
    }
    Tensor::new(shape, output)
}
