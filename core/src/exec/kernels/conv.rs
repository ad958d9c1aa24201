//! Convolutions, with channels last.

use super::activation::Activation;
use super::weights::{self, Hybrid};
use super::window::Sweep;
use crate::diagnostic::Result;
use crate::exec::call::{Call, Operands, Prepared};
use crate::exec::math::gemm::{Layout, Packed, Rows};
use crate::exec::math::{depthwise, winograd};
use crate::exec::pool::Pool;
use crate::exec::tensor::count;
use crate::exec::walk::{View, copy};
use crate::exec::{Tensor, edge};
use crate::{fail, limits};
use std::sync::Arc;

struct Filter {
    /// Along each spatial axis.
    sizes: Vec<usize>,
    /// The input channels of a group.
    depth: usize,
    /// One matrix per group.
    groups: Vec<Packed>,
}

fn channels_of(operands: &Operands, index: usize) -> Option<usize> {
    usize::try_from(*operands.operand_type(index).ok()?.shape()?.last()?).ok()
}

fn suits_winograd(operands: &Operands, outputs: usize, inputs: usize) -> bool {
    let Ok(result) = operands.result_type() else { return false };
    let Some(&[_, height, width, _]) = result.shape() else { return false };
    let pixels = usize::try_from(height.max(0).saturating_mul(width)).unwrap_or(0);
    let steps = ["stride_h", "stride_w", "dilation_h_factor", "dilation_w_factor"];
    // Its rounding error is about a step of int16.
    result.quantized().is_none_or(|quantized| quantized.storage.bits() <= 8)
        && steps.iter().all(|name| operands.int(name, 1) == 1)
        && winograd::Filter::pays(outputs, inputs, pixels)
}

pub fn prepare_2d(operands: &Operands) -> Result<Prepared> {
    let filter = operands.input(1)?;
    let [outputs, height, width, depth] = filter.dimensions()?;
    let groups = channels_of(operands, 0).unwrap_or(depth) / depth.max(1);
    if filter.is_empty() || groups == 0 || !outputs.is_multiple_of(groups) {
        fail!("its filter, {:?}, does not fit its input's channels", filter.shape());
    }
    let bias = weights::bias(operands, [0, 1, 2], outputs)?;
    if groups == 1 && [height, width] == [3, 3] && suits_winograd(operands, outputs, depth) {
        return Ok(Arc::new(winograd::Filter::new(filter.floats()?, [outputs, depth], bias)?));
    }
    let size = [outputs / groups, height * width * depth];
    let pack = |(group, values)| {
        Packed::new(values, size, Layout::Columns, bias.get(group * size[0]..).unwrap_or_default())
    };
    let groups = filter.floats()?.chunks(size[0] * size[1]).enumerate().map(pack);
    Ok(Arc::new(Filter {
        sizes: vec![height, width],
        depth,
        groups: groups.collect::<Result<_>>()?,
    }))
}

pub fn prepare_3d(operands: &Operands) -> Result<Prepared> {
    let filter = operands.input(1)?;
    let [frames, height, width, depth, outputs] = filter.dimensions()?;
    let bias = weights::bias(operands, [0, 1, 2], outputs)?;
    let size = [outputs, frames * height * width * depth];
    let groups = vec![Packed::new(filter.floats()?, size, Layout::Rows, &bias)?];
    Ok(Arc::new(Filter { sizes: vec![frames, height, width], depth, groups }))
}

pub fn conv_2d(call: &mut Call) -> Result<Tensor> {
    let [batches, height, width, channels] = call.input(0)?.dimensions()?;
    let scales = edge::scales(call.operand_type(1)?).map_or(&[][..], |scales| &scales.scales);
    let hybrid = Hybrid::new(call, 1, scales.iter().any(|&scale| scale != scales[0]))?;
    let input = hybrid.input(call.take(0)?, height * width * channels)?;
    let Ok(filter) = call.prepared::<winograd::Filter>() else {
        return convolve(call, input, "hw");
    };
    let [outputs, inputs] = filter.channels();
    check_channels(channels, inputs)?;
    let sweeps = [Sweep::new(call, 'h', height, 3)?, Sweep::new(call, 'w', width, 3)?];
    let bounds = Activation::bounds(call)?;
    let shape = [batches, sweeps[0].output, sweeps[1].output, outputs];
    each_image(call.pool, input, shape, |image, output, pool| {
        filter.convolve(image, sweeps, output, bounds, pool)
    })
}

fn check_channels(given: usize, expected: usize) -> Result<()> {
    if given != expected {
        fail!("its input has {given} channels, but its filter takes {expected}");
    }
    Ok(())
}

fn each_image(
    pool: &mut Pool,
    input: Tensor,
    shape: [usize; 4],
    convolve: impl Fn(&[f32], &mut [f32], &mut Pool) -> Result<()>,
) -> Result<Tensor> {
    let mut output = pool.take(&shape)?;
    let images = input.floats()?.chunks(input.around(0)[2].max(1));
    for (image, output) in images.zip(output.chunks_mut(count(&shape[1..])?.max(1))) {
        convolve(image, output, pool)?;
    }
    pool.recycle(input);
    Tensor::new(shape, output)
}

pub fn conv_3d(call: &mut Call) -> Result<Tensor> {
    call.input(0)?.dimensions::<5>()?;
    let input = call.take(0)?;
    convolve(call, input, "dhw")
}

/// Every sum of one multiple of each step, in row-major order.
fn offsets(axes: impl Iterator<Item = (usize, usize)>) -> Vec<usize> {
    axes.fold(vec![0], |outer, (count, step)| {
        let mut all = Vec::with_capacity(outer.len() * count);
        outer.iter().for_each(|start| all.extend((0..count).map(|at| start + at * step)));
        all
    })
}

fn framed(first: usize, middle: impl Iterator<Item = usize>, last: usize) -> Vec<usize> {
    [first].into_iter().chain(middle).chain([last]).collect()
}

/// With the zeros that the windows reach, if they reach any.
fn padded(input: Tensor, sweeps: &[Sweep], pool: &mut Pool) -> Result<Tensor> {
    let sizes = sweeps.iter().map(|sweep| sweep.reach().max(sweep.input));
    let shape = framed(input.shape()[0], sizes, input.last_size());
    if shape == input.shape() {
        return Ok(input);
    }
    let mut values = pool.take(&shape)?;
    values.fill(0.0);
    let inside = View::of(&shape).from(&framed(0, sweeps.iter().map(|sweep| sweep.before), 0));
    copy(input.shape(), input.floats()?, &View::of(input.shape()), &mut values, &inside);
    pool.recycle(input);
    Tensor::new(shape, values)
}

fn convolve(call: &mut Call, input: Tensor, axes: &str) -> Result<Tensor> {
    let (filter, bounds) = (call.prepared::<Filter>()?, Activation::bounds(call)?);
    let (batches, channels) = (input.shape()[0], input.last_size());
    check_channels(channels, filter.depth * filter.groups.len())?;
    let columns = filter.groups[0].columns;
    let sweeps = axes.chars().zip(&input.shape()[1..]).zip(&filter.sizes);
    let sweeps = sweeps.map(|((axis, &input), &size)| Sweep::new(call, axis, input, size));
    let sweeps = sweeps.collect::<Result<Vec<_>>>()?;
    let outputs = columns * filter.groups.len();
    let shape = framed(batches, sweeps.iter().map(|sweep| sweep.output), outputs);
    let mut output = call.pool.take(&shape)?;
    if output.is_empty() {
        return Tensor::new(shape, output);
    }

    let input = padded(input, &sweeps, call.pool)?;
    let steps: Vec<usize> =
        View::of(input.shape()).steps.iter().map(|&step| step as usize).collect();
    let spatial = || sweeps.iter().zip(&steps[1..]);
    let windows = spatial().map(|(sweep, step)| (sweep.output, sweep.stride.saturating_mul(*step)));
    let starts = offsets([(batches, steps[0])].into_iter().chain(windows));
    // The taps along the last axis are one run, unless other channels lie between them.
    let is_joined = filter.groups.len() == 1 && sweeps[sweeps.len() - 1].dilation == 1;
    let taps = spatial().map(|(sweep, step)| (sweep.size, sweep.dilation.saturating_mul(*step)));
    let runs = offsets(taps.take(sweeps.len() - usize::from(is_joined)));
    for (group, matrix) in filter.groups.iter().enumerate() {
        let rows =
            Rows { values: &input.floats()?[group * filter.depth..], starts: &starts, runs: &runs };
        matrix.multiply(rows, &mut output[group * columns..], outputs, bounds)?;
    }
    call.pool.recycle(input);
    Tensor::new(shape, output)
}

struct Depthwise {
    size: [usize; 2],
    filter: depthwise::Filter,
}

pub fn prepare_depthwise(operands: &Operands) -> Result<Prepared> {
    let filter = operands.input(1)?;
    let [1, height, width, channels @ (1..)] = filter.dimensions()? else {
        fail!("its filter is {:?}, but must be 1×height×width×channels", filter.shape());
    };
    let mut bias = weights::bias(operands, [0, 1, 2], channels)?;
    bias.resize(channels, 0.0);
    let filter = depthwise::Filter { weights: filter.floats()?.to_vec(), bias };
    Ok(Arc::new(Depthwise { size: [height, width], filter }))
}

pub fn depthwise(call: &mut Call) -> Result<Tensor> {
    let Depthwise { size, filter } = call.prepared()?;
    let ([batches, height, width, inputs], channels) =
        (call.input(0)?.dimensions()?, filter.bias.len());
    if inputs == 0 || !channels.is_multiple_of(inputs) {
        fail!("its input has {inputs} channels, but its filter has {channels}");
    }
    let mut input = Hybrid::new(call, 1, true)?.input(call.take(0)?, height * width * inputs)?;
    if inputs != channels {
        let pixels = input.reshaped([batches, height * width * inputs, 1])?;
        input = pixels.broadcast(&[batches, height * width * inputs, channels / inputs])?;
    }
    let sweeps = [Sweep::new(call, 'h', height, size[0])?, Sweep::new(call, 'w', width, size[1])?];
    count(&[sweeps[1].output, size[1]])?;
    let shape = [batches, sweeps[0].output, sweeps[1].output, channels];
    limits::OP_STEPS.check(count(&shape)? as u64 * (size[0] * size[1]) as u64)?;
    let bounds = Activation::bounds(call)?;
    each_image(call.pool, input, shape, |image, output, _| {
        filter.convolve(image, sweeps, output, bounds);
        Ok(())
    })
}
