//! LSTMs: float, hybrid and fully integer, with peepholes, projection and layer normalization.

use super::activation::Activation;
use super::recurrent::{Sequence, both_ways, keep_state, state};
use super::reduce::{Reduction, combine_into};
use super::weights::{self, Matrix, plain_bias};
use crate::diagnostic::Result;
use crate::exec::call::{Call, Operands, Prepared};
use crate::exec::math::Bounds;
use crate::exec::{Inner, Tensor, edge};
use crate::fail;
use crate::quant::Grid;
use crate::tflite::INTERMEDIATES;
use rten_simd::SimdUnaryOp;
use std::sync::Arc;

/// Gates are numbered as their operands are ordered.
const INPUT: usize = 0;
const FORGET: usize = 1;
const CELL: usize = 2;
const OUTPUT: usize = 3;

struct Gate {
    /// With the bias, unless that is added after normalizing.
    input: Matrix,
    recurrent: Matrix,
    /// One weight per unit, or none.
    peephole: Vec<f32>,
    /// The weight and the bias of each unit.
    normalization: Option<[Vec<f32>; 2]>,
    /// What the integer kernel holds the gate's sums in.
    grid: Option<Grid>,
}

struct Lstm {
    /// The input gate is missing where it is coupled to the forget gate.
    gates: [Option<Gate>; 4],
    units: usize,
    projection: Option<Matrix>,
    /// The operand with the last output. The next one has the cell state.
    state: usize,
    integer: Option<Grids>,
}

#[derive(Clone, Copy)]
struct Grids {
    cell: Grid,
    hidden: Grid,
    output: Grid,
}

/// Of int16 with so many bits after the point.
fn fixed_point(bits: u32) -> Grid {
    Grid { scale: 1.0 / (1 << bits) as f32, least: -32768.0, greatest: 32767.0, zero_point: 0 }
}

fn round(values: &mut [f32], grid: Option<Grid>) {
    grid.inspect(|grid| grid.round(values));
}

fn intermediate(operands: &Operands, index: usize) -> Option<Grid> {
    edge::grid(operands.node.op.attr(INTERMEDIATES[index])?.as_type()?)
}

impl Gate {
    fn new(
        operands: &Operands,
        first: usize,
        gate: usize,
        normalization: Option<usize>,
    ) -> Result<Self> {
        let recurrent = Matrix::new(operands, first + 4 + gate, &[])?;
        let (units, bias) = (recurrent.outputs(), first + 11 + gate);
        let weights =
            normalization.map_or(Ok(Vec::new()), |at| plain_bias(operands, at + gate, units))?;
        let (bias, normalization) = match weights.is_empty() {
            true => (weights::bias(operands, [0, first + gate, bias], units)?, None),
            false => (Vec::new(), Some([weights, plain_bias(operands, bias, units)?])),
        };
        let peephole = match gate {
            CELL => Vec::new(),
            _ => plain_bias(operands, first + 8 + gate.min(2), units)?,
        };
        let grid = match edge::grid(operands.operand_type(0)?) {
            Some(_) if normalization.is_some() => intermediate(operands, gate),
            input => input.map(|_| fixed_point(12)),
        };
        let input = Matrix::new(operands, first + gate, &bias)?;
        Ok(Self { input, recurrent, peephole, normalization, grid })
    }

    fn sums(&self, batches: usize, [input, output, cell]: [&[f32]; 3]) -> Result<Vec<f32>> {
        let mut sums = self.input.apply(batches, input)?;
        let add = |sums: &mut [f32], terms: &[f32]| {
            round(sums, self.grid);
            combine_into(sums, terms, Reduction::Sum);
        };
        add(&mut sums, &self.recurrent.apply(batches, output)?);
        if !self.peephole.is_empty() {
            let terms =
                cell.iter().zip(self.peephole.iter().cycle()).map(|(cell, weight)| cell * weight);
            add(&mut sums, &terms.collect::<Vec<_>>());
        }
        round(&mut sums, self.grid);
        Ok(sums)
    }

    fn normalize(&self, sums: &mut [f32]) {
        const SMALLEST_VARIANCE: f32 = 1e-8;
        let Some([weights, bias]) = &self.normalization else { return };
        for row in sums.chunks_mut(weights.len()) {
            let mean = row.iter().sum::<f32>() / row.len() as f32;
            let variance =
                row.iter().map(|x| (x - mean) * (x - mean)).sum::<f32>() / row.len() as f32;
            let factor = 1.0 / (variance + SMALLEST_VARIANCE).sqrt();
            row.iter_mut().zip(weights).for_each(|(x, weight)| *x = (*x - mean) * factor * weight);
            combine_into(row, bias, Reduction::Sum);
        }
        round(sums, self.grid.map(|_| fixed_point(12)));
    }
}

/// A clip of 0 is none.
fn clip(values: &mut [f32], middle: f32, most: f32) {
    if most > 0.0 {
        Activation::Clamp(Bounds(middle - most, middle + most)).apply(values);
    }
}

impl Lstm {
    /// The arguments are the positions of its first weights, its state and its normalization.
    fn new(
        operands: &Operands,
        first: usize,
        state: usize,
        normalization: Option<usize>,
    ) -> Result<Self> {
        let is_given = |index| operands.optional(index).is_some_and(|tensor| !tensor.is_empty());
        let mut gates = [None, None, None, None];
        for gate in (0..4).filter(|&gate| gate != INPUT || is_given(first)) {
            gates[gate] = Some(Gate::new(operands, first, gate, normalization)?);
        }
        let [units, _] = operands.input(first + OUTPUT)?.dimensions()?;
        if gates
            .iter()
            .flatten()
            .any(|gate| [gate.input.outputs(), gate.recurrent.outputs()] != [units; 2])
        {
            fail!("its weights disagree about the number of units");
        }
        let project = || {
            let bias = plain_bias(
                operands,
                first + 16,
                operands.input(first + 15)?.dimensions::<2>()?[0],
            )?;
            Matrix::new(operands, first + 15, &bias)
        };
        let projection = is_given(first + 15).then(project).transpose()?;
        let integer = match (
            edge::grid(operands.operand_type(state + 1)?),
            edge::grid(operands.operand_type(state)?),
        ) {
            (Some(cell), Some(output)) => {
                let mut hidden = intermediate(operands, 4).unwrap_or(output);
                if projection.is_some() {
                    // The runtime negates the zero point here, which moves the range that it can hold.
                    let shift = 2.0 * hidden.zero_point as f32;
                    (hidden.least, hidden.greatest) =
                        (hidden.least + shift, hidden.greatest + shift);
                }
                Some(Grids { cell, hidden, output })
            }
            _ => None,
        };
        Ok(Self { gates, units, projection, state, integer })
    }

    fn activation(&self, call: &Call) -> Result<Activation> {
        // The integer kernel has no other.
        if self.integer.is_some() { Ok(Activation::Tanh) } else { Activation::fused(call) }
    }

    fn gate(
        &self,
        call: &mut Call,
        index: usize,
        batches: usize,
        inputs: [&[f32]; 3],
    ) -> Result<Option<Vec<f32>>> {
        let Some(gate) = &self.gates[index] else { return Ok(None) };
        let mut values = gate.sums(batches, inputs)?;
        call.observer.inner(call.operands.node.id, Inner::Gate(index), &values);
        gate.normalize(&mut values);
        match index {
            CELL => self.activation(call)?.apply(&mut values),
            _ => rten_vecmath::Sigmoid {}.map_mut(&mut values),
        }
        round(&mut values, self.integer.map(|_| fixed_point(15)));
        Ok(Some(values))
    }

    /// Updates the cell state, and returns the next output.
    fn step(
        &self,
        call: &mut Call,
        batches: usize,
        input: &[f32],
        output: &[f32],
        cell: &mut [f32],
    ) -> Result<Vec<f32>> {
        let (id, cell_grid) = (call.node.id, self.integer.map(|grids| grids.cell));
        let mut gate = |index, cell: &[f32]| self.gate(call, index, batches, [input, output, cell]);
        let forget = gate(FORGET, cell)?.unwrap_or_default();
        let admit =
            gate(INPUT, cell)?.unwrap_or_else(|| forget.iter().map(|kept| 1.0 - kept).collect());
        let mut added = gate(CELL, cell)?.unwrap_or_default();
        combine_into(&mut added, &admit, Reduction::Product);
        combine_into(cell, &forget, Reduction::Product);
        round(&mut added, cell_grid);
        round(cell, cell_grid);
        combine_into(cell, &added, Reduction::Sum);
        clip(cell, 0.0, call.float("cell_clip", 0.0));
        round(cell, cell_grid);
        call.observer.inner(id, Inner::Cell, cell);

        let (emit, mut hidden) =
            (self.gate(call, OUTPUT, batches, [input, output, cell])?, cell.to_vec());
        self.activation(call)?.apply(&mut hidden);
        combine_into(&mut hidden, &emit.unwrap_or_default(), Reduction::Product);
        round(&mut hidden, self.integer.map(|grids| grids.hidden));
        call.observer.inner(id, Inner::Hidden, &hidden);
        if let Some(projection) = &self.projection {
            hidden = projection.apply(batches, &hidden)?;
            // The integer kernel clips the stored values, zero point and all.
            let middle = self
                .integer
                .map_or(0.0, |grids| -grids.output.scale * grids.output.zero_point as f32);
            clip(&mut hidden, middle, call.float("proj_clip", 0.0));
        } else if let Some(Grids { hidden: from, output: to, .. }) = self.integer {
            // The integer kernel copies the stored values.
            let shift = from.zero_point as f32 - to.zero_point as f32;
            hidden.iter_mut().for_each(|x| *x = (*x / from.scale + shift) * to.scale);
        }
        round(&mut hidden, self.integer.map(|grids| grids.output));
        Ok(hidden)
    }

    fn scan(&self, call: &mut Call, sequence: &Sequence, backwards: bool) -> Result<Tensor> {
        let (batches, outputs) =
            (sequence.batches, self.projection.as_ref().map_or(self.units, Matrix::outputs));
        let mut output = state(call, self.state, batches, outputs)?;
        let mut cell = state(call, self.state + 1, batches, self.units)?;
        let all = sequence.scan(backwards, &mut |input| {
            output = self.step(call, batches, input, &output, &mut cell)?;
            Ok(output.clone())
        })?;
        keep_state(call, self.state, output)?;
        keep_state(call, self.state + 1, cell).map(|()| all)
    }
}

pub fn prepare(operands: &Operands) -> Result<Prepared> {
    Ok(Arc::new(Lstm::new(operands, 1, 18, Some(20))?))
}

pub fn lstm(call: &mut Call) -> Result<Tensor> {
    let sequence = Sequence::new(call, 0)?;
    call.prepared::<Lstm>()?.scan(call, &sequence, false)
}

pub fn prepare_bidirectional(operands: &Operands) -> Result<Prepared> {
    Ok(Arc::new([Lstm::new(operands, 1, 35, None)?, Lstm::new(operands, 18, 37, None)?]))
}

pub fn bidirectional(call: &mut Call) -> Result<Vec<Tensor>> {
    let both: &[Lstm; 2] = call.prepared()?;
    both_ways(call, 39, |call, sequence, backwards| {
        both[usize::from(backwards)].scan(call, sequence, backwards)
    })
}
