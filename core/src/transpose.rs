//! Turns a matrix's rows into columns, a square of vectors at a time.

use bytemuck::{Pod, cast_slice, cast_slice_mut, pod_read_unaligned};
use std::array::from_fn;
use wide::{f32x4, i16x8};

/// A matrix's elements, and the step from one row to the next.
type Rows<S> = (S, usize);

pub trait Element: Pod {
    /// Does as much as whole vectors can, and returns how many rows and columns that was.
    fn squares(from: Rows<&[Self]>, to: Rows<&mut [Self]>, size: [usize; 2]) -> [usize; 2];
}

impl Element for f32 {
    fn squares(from: Rows<&[Self]>, to: Rows<&mut [Self]>, size: [usize; 2]) -> [usize; 2] {
        squares(from, to, size, f32x4::transpose)
    }
}

impl Element for i16 {
    fn squares(from: Rows<&[Self]>, to: Rows<&mut [Self]>, size: [usize; 2]) -> [usize; 2] {
        squares(from, to, size, i16x8::transpose)
    }
}

/// Each entry of the matrix is a `run` of elements.
pub fn transpose<T: Element>(
    (from, from_step): Rows<&[T]>,
    (to, to_step): Rows<&mut [T]>,
    [rows, columns, run]: [usize; 3],
) {
    let done = match run {
        1 => T::squares((from, from_step), (to, to_step), [rows, columns]),
        _ => [0, 0],
    };
    for row in 0..rows {
        for column in if row < done[0] { done[1] } else { 0 }..columns {
            let entry = &from[row * from_step + column * run..][..run];
            let place = to[column * to_step + row * run..].iter_mut();
            place.zip(entry).for_each(|(to, from)| *to = *from);
        }
    }
}

#[inline(always)]
fn squares<T: Pod, V: Pod, const N: usize>(
    (from, from_step): Rows<&[T]>,
    (to, to_step): Rows<&mut [T]>,
    size: [usize; 2],
    flip: impl Fn([V; N]) -> [V; N],
) -> [usize; 2] {
    let [rows, columns] = size.map(|len| len - len % N);
    for row in (0..rows).step_by(N) {
        let band: [&[[T; N]]; N] =
            from_fn(|at| from[(row + at) * from_step..][..columns].as_chunks().0);
        for square in 0..columns / N {
            let flipped = flip(from_fn(|at| pod_read_unaligned(cast_slice(&band[at][square]))));
            for (at, vector) in flipped.iter().enumerate() {
                let place = &mut to[(square * N + at) * to_step + row..][..N];
                cast_slice_mut(place).copy_from_slice(bytemuck::bytes_of(vector));
            }
        }
    }
    [rows, columns]
}
