//! The functions that the runtime reads from a table when they are int16. The table has only 512
//! straight pieces, so it is far off where a function bends sharply, as `rsqrt` does near zero.

use crate::diagnostic::Result;
use crate::exec::call::Call;
use crate::exec::{Tensor, edge};
use crate::ir::Scalar;
use crate::quant::Grid;

const PIECES: usize = 512;
/// The integers that one piece covers.
const WIDTH: i32 = 128;

/// `function` also gets the least and the greatest value of the result. Other types run `exact`.
pub fn or_else(
    call: &mut Call,
    function: impl Fn(f32, (f32, f32)) -> f32,
    exact: impl FnOnce(&mut Call) -> Result<Tensor>,
) -> Result<Tensor> {
    let grids = [call.operand_type(0)?, call.result_type()?]
        .map(|ty| edge::grid(ty).filter(|_| ty.storage().map(Scalar::bits) == Some(16)));
    let [Some(from), Some(to)] = grids else { return exact(call) };
    let table = tabulate(from, to, function);
    super::unary::map(call, |x| {
        let stored = ((x / from.scale).round() + from.zero_point as f32) as i16;
        let steps = i32::from(stored) + 32768;
        let (piece, along) = ((steps / WIDTH) as usize, steps % WIDTH);
        // A piece that rises by over half of the range wraps around, as in the runtime.
        let slope = i32::from(table[piece + 1].wrapping_sub(table[piece]));
        let result =
            table[piece].wrapping_add((slope * along + WIDTH / 2).div_euclid(WIDTH) as i16);
        (f32::from(result) - to.zero_point as f32) * to.scale
    })
}

/// The result's integer at the start of each piece, and at the end of the last.
fn tabulate(from: Grid, to: Grid, function: impl Fn(f32, (f32, f32)) -> f32) -> Vec<i16> {
    let [(start, end), results] = [from, to].map(|grid| {
        let real = |stored: f32| grid.scale * (stored - grid.zero_point as f32);
        (real(-32768.0), real(32767.0))
    });
    let (length, steps) = ((end - start) / PIECES as f32, 65536.0 / (results.1 - results.0));
    let at = |piece: f32| function(start + piece * length, results) * steps;
    let entry = |piece: f32| {
        // Each piece is moved by half of its error in the middle.
        let first = at(piece).round();
        let error = ((first + at(piece + 1.0)) / 2.0).round() - at(piece + 0.5).round();
        first - (error / 2.0).round()
    };
    let entries = (0..PIECES).map(|piece| entry(piece as f32)).chain([at(PIECES as f32).round()]);
    entries.map(|entry| entry as i16).collect()
}
