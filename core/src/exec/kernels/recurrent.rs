//! Plain RNNs and SVDF, and the walk over time that LSTMs share with them.

use super::activation::Activation;
use super::reduce::{Reduction, combine_into};
use super::slice::{join, stack};
use super::weights::{Matrix, plain_bias};
use crate::diagnostic::Result;
use crate::exec::call::{Call, Operands, Prepared};
use crate::exec::{Tensor, edge};
use crate::fail;
use std::sync::Arc;

/// An op's input as time steps, each of which has a row for every batch.
pub struct Sequence {
    steps: Tensor,
    pub batches: usize,
    /// The axis of time in the op's input and output, unless it takes a single step.
    time_axis: Option<i64>,
}

impl Sequence {
    pub fn new(operands: &Operands, index: usize) -> Result<Self> {
        let input = operands.input(index)?;
        let (steps, time_axis) = match input.shape() {
            _ if input.is_empty() => fail!("its input is empty"),
            &[batches, len] => (input.clone().reshaped([1, batches, len])?, None),
            [_, _, _] if operands.flag("time_major") => (input.clone(), Some(0)),
            [_, _, _] => (input.transposed(&[1, 0, 2])?, Some(1)),
            shape => fail!("its input must have rank 2 or 3, not the shape {shape:?}"),
        };
        Ok(Self { batches: steps.shape()[1], steps, time_axis })
    }

    /// Gathers what `step` gives for each time step.
    pub fn scan(
        &self,
        backwards: bool,
        step: &mut dyn FnMut(&[f32]) -> Result<Vec<f32>>,
    ) -> Result<Tensor> {
        let mut inputs: Vec<&[f32]> =
            self.steps.floats()?.chunks(self.steps.around(0)[2]).collect();
        if backwards {
            inputs.reverse();
        }
        let mut outputs = Vec::new();
        for &input in &inputs {
            let output = step(input)?;
            crate::exec::tensor::count(&[inputs.len(), output.len()])?;
            outputs.push(Tensor::new([self.batches, output.len() / self.batches], output)?);
        }
        if backwards {
            outputs.reverse();
        }
        match self.time_axis {
            Some(axis) => stack(&outputs.iter().collect::<Vec<_>>(), axis),
            None => Ok(outputs.remove(0)),
        }
    }
}

/// An operand that holds `len` values of state for each batch.
pub fn state(operands: &Operands, index: usize, batches: usize, len: usize) -> Result<Vec<f32>> {
    let state = operands.input(index)?.floats()?;
    if state.len() as u64 != batches as u64 * len as u64 {
        fail!("its state has {} values, but {batches} batches of {len} need one each", state.len());
    }
    Ok(state.to_vec())
}

pub fn keep_state(call: &mut Call, index: usize, state: Vec<f32>) -> Result<()> {
    let state = call.input(index)?.with(state)?;
    call.updates.push((index, state));
    Ok(())
}

/// Runs `scan` forwards and backwards. `auxiliary` is the operand that the backward pass reads in
/// place of the input, if it is there.
pub fn both_ways(
    call: &mut Call,
    auxiliary: usize,
    scan: impl Fn(&mut Call, &Sequence, bool) -> Result<Tensor>,
) -> Result<Vec<Tensor>> {
    let is_given = |index| call.optional(index).is_some_and(|tensor| !tensor.is_empty());
    if (auxiliary + 1..call.tensors.len()).any(is_given) {
        fail!("LiteLens cannot run weights for an auxiliary input");
    }
    let backward = Sequence::new(call, if is_given(auxiliary) { auxiliary } else { 0 })?;
    let forward = Sequence::new(call, 0)?;
    let (forward, backward) = (scan(call, &forward, false)?, scan(call, &backward, true)?);
    match call.flag("merge_outputs") {
        true => Ok(vec![join(&[&forward, &backward], -1)?]),
        false => Ok(vec![forward, backward]),
    }
}

struct Rnn {
    input: Matrix,
    recurrent: Matrix,
    state: usize,
}

impl Rnn {
    /// Its weights, recurrent weights, bias and state are the operands from `first` on.
    fn new(operands: &Operands, first: usize) -> Result<Self> {
        let recurrent = Matrix::new(operands, first + 1, &[])?;
        let input =
            Matrix::new(operands, first, &plain_bias(operands, first + 2, recurrent.outputs())?)?;
        if input.outputs() != recurrent.outputs() {
            fail!("its weights disagree about the number of units");
        }
        Ok(Self { input, recurrent, state: first + 3 })
    }

    fn scan(&self, call: &mut Call, sequence: &Sequence, backwards: bool) -> Result<Tensor> {
        let (activation, batches) = (Activation::fused(call)?, sequence.batches);
        let mut hidden = state(call, self.state, batches, self.input.outputs())?;
        let output = sequence.scan(backwards, &mut |input| {
            hidden = self.recurrent.apply(batches, &hidden)?;
            combine_into(&mut hidden, &self.input.apply(batches, input)?, Reduction::Sum);
            activation.apply(&mut hidden);
            Ok(hidden.clone())
        })?;
        keep_state(call, self.state, hidden).map(|()| output)
    }
}

pub fn prepare_rnn(operands: &Operands) -> Result<Prepared> {
    Ok(Arc::new(Rnn::new(operands, 1)?))
}

pub fn rnn(call: &mut Call) -> Result<Tensor> {
    let sequence = Sequence::new(call, 0)?;
    call.prepared::<Rnn>()?.scan(call, &sequence, false)
}

pub fn prepare_bidirectional_rnn(operands: &Operands) -> Result<Prepared> {
    Ok(Arc::new([Rnn::new(operands, 1)?, Rnn::new(operands, 5)?]))
}

pub fn bidirectional_rnn(call: &mut Call) -> Result<Vec<Tensor>> {
    let both: &[Rnn; 2] = call.prepared()?;
    both_ways(call, 9, |call, sequence, backwards| {
        both[usize::from(backwards)].scan(call, sequence, backwards)
    })
}

struct Svdf {
    features: Matrix,
    /// A weight for each remembered value of each filter.
    time: Tensor,
    bias: Vec<f32>,
}

pub fn prepare_svdf(operands: &Operands) -> Result<Prepared> {
    let (features, time) = (Matrix::new(operands, 1, &[])?, operands.input(2)?.clone());
    let ([filters, _], rank) = (time.dimensions()?, operands.positive("rank")?);
    if time.is_empty() || filters != features.outputs() || !filters.is_multiple_of(rank) {
        fail!("its weights and its rank disagree about the number of filters");
    }
    let mut bias = super::weights::bias(operands, [4, 2, 3], filters / rank)?;
    bias.resize(filters / rank, 0.0);
    Ok(Arc::new(Svdf { features, time, bias }))
}

pub fn svdf(call: &mut Call) -> Result<Tensor> {
    const STATE: usize = 4;
    let (Svdf { features, time, bias }, [batches, _]) =
        (call.prepared()?, call.input(0)?.dimensions()?);
    let mut latest = features.apply(batches, call.input(0)?.floats()?)?;
    let grid = edge::grid(call.operand_type(STATE)?).inspect(|grid| grid.round(&mut latest));
    let mut memory = state(call, STATE, batches, time.len())?;
    for (remembered, latest) in memory.chunks_mut(time.last_size()).zip(latest) {
        remembered[0] = latest;
        remembered.rotate_left(1);
    }
    let unit_len = time.len() / bias.len();
    let units = memory.chunks(unit_len).zip(time.floats()?.chunks(unit_len).zip(bias).cycle());
    let unit = |(values, (weights, bias)): (&[f32], (&[f32], &f32))| {
        bias + values.iter().zip(weights).map(|(value, weight)| value * weight).sum::<f32>()
    };
    let output = Tensor::new([batches, bias.len()], units.map(unit).collect::<Vec<_>>())?;
    keep_state(call, STATE, memory)?;
    // The integer kernel only clamps to its result's range.
    if grid.is_some() { Ok(output) } else { Activation::fused(call)?.of(output) }
}
