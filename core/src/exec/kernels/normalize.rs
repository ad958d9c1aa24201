//! Ops that rescale along the last axis.

use crate::diagnostic::Result;
use crate::exec::Tensor;
use crate::exec::call::Call;
use crate::limits;
use rten_simd::SimdOp;
use rten_vecmath::{LogSoftmax, Softmax, SumSquare};

fn each_row(call: &mut Call, function: impl FnMut(&mut [f32])) -> Result<Tensor> {
    let mut tensor = call.take(0)?;
    let len = tensor.last_size().max(1);
    tensor.floats_mut()?.chunks_mut(len).for_each(function);
    Ok(tensor)
}

pub fn softmax(call: &mut Call) -> Result<Tensor> {
    let beta = call.float("beta", 1.0);
    each_row(call, |row| {
        row.iter_mut().for_each(|x| *x *= beta);
        Softmax::new_mut(row).dispatch();
    })
}

pub fn log_softmax(call: &mut Call) -> Result<Tensor> {
    each_row(call, |row| _ = LogSoftmax::new_mut(row).dispatch())
}

pub fn l2(call: &mut Call) -> Result<Tensor> {
    const SMALLEST_NORM: f32 = 1e-6;
    each_row(call, |row| {
        let norm = SumSquare::new(row).dispatch().sqrt().max(SMALLEST_NORM);
        row.iter_mut().for_each(|x| *x /= norm);
    })
}

pub fn local_response(call: &mut Call) -> Result<Tensor> {
    let (bias, alpha, beta) =
        (call.float("bias", 0.0), call.float("alpha", 0.0), call.float("beta", 0.0));
    let radius = call.int("radius", 0).clamp(0, call.input(0)?.last_size() as i64) as usize;
    limits::OP_STEPS.check(call.input(0)?.len() as u64 * radius as u64)?;
    each_row(call, |row| {
        let squares: Vec<f32> = row.iter().map(|x| x * x).collect();
        for (at, x) in row.iter_mut().enumerate() {
            let near = &squares[at.saturating_sub(radius)..squares.len().min(at + radius + 1)];
            *x *= (bias + alpha * near.iter().sum::<f32>()).powf(-beta);
        }
    })
}
