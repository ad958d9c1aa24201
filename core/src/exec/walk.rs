//! Strided views of a tensor's elements, which slicing, transposing and broadcasting come down to.

use super::tensor::{Element, Tensor, filled, with_elements};
use crate::diagnostic::Result;
use crate::fail;

/// Where the element at each coordinate is.
#[derive(Clone)]
pub struct View {
    pub start: isize,
    pub steps: Vec<isize>,
}

impl View {
    /// Of a whole row-major tensor.
    pub fn of(shape: &[usize]) -> Self {
        let mut steps = vec![1; shape.len()];
        for axis in (1..shape.len()).rev() {
            steps[axis - 1] = steps[axis] * shape[axis] as isize;
        }
        Self { start: 0, steps }
    }

    /// Of a tensor of `shape` that is repeated to fill `target`.
    pub fn broadcast(shape: &[usize], target: &[usize]) -> Result<Self> {
        if broadcast_shape(shape, target)? != target {
            fail!("the shape {shape:?} does not broadcast to {target:?}");
        }
        let own = Self::of(shape).steps.into_iter().zip(shape);
        let mut steps = vec![0; target.len() - shape.len()];
        steps.extend(own.map(|(step, &size)| if size == 1 { 0 } else { step }));
        Ok(Self { start: 0, steps })
    }

    /// Moves its origin to these coordinates.
    pub fn from(mut self, corner: &[usize]) -> Self {
        self.start +=
            corner.iter().zip(&self.steps).map(|(&at, step)| at as isize * step).sum::<isize>();
        self
    }
}

pub fn broadcast_shape(a: &[usize], b: &[usize]) -> Result<Vec<usize>> {
    let (long, short) = if a.len() < b.len() { (b, a) } else { (a, b) };
    let mut shape = long.to_vec();
    for (size, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        match *size {
            1 => *size = other,
            _ if other == 1 || other == *size => {}
            _ => fail!("the shapes {a:?} and {b:?} do not broadcast"),
        }
    }
    Ok(shape)
}

/// Elements that are evenly spaced in each of `N` views.
#[derive(Clone, Copy)]
pub struct Run<const N: usize> {
    pub starts: [usize; N],
    pub steps: [isize; N],
    pub len: usize,
}

impl<const N: usize> Run<N> {
    pub fn positions(self) -> impl Iterator<Item = [usize; N]> {
        let at = move |index, view: usize| {
            self.starts[view].wrapping_add_signed(index * self.steps[view])
        };
        (0..self.len as isize).map(move |index| std::array::from_fn(|view| at(index, view)))
    }
}

/// Visits every coordinate of `shape` in order, in runs that are as long as the views allow.
pub fn walk<const N: usize>(shape: &[usize], views: [&View; N], each: &mut dyn FnMut(Run<N>)) {
    if shape.contains(&0) {
        return;
    }
    let mut axes: Vec<(usize, [isize; N])> = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|&(_, &size)| size != 1) {
        let steps = views.map(|view| view.steps[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * size as isize) => {
                *outer = (outer.0 * size, steps)
            }
            _ => axes.push((size, steps)),
        }
    }
    let (len, steps) = axes.pop().unwrap_or((1, [1; N]));
    let (mut starts, mut counters) = (views.map(|view| view.start), vec![0; axes.len()]);
    'runs: loop {
        each(Run { starts: starts.map(|start| start as usize), steps, len });
        for (counter, &(size, steps)) in counters.iter_mut().zip(&axes).rev() {
            *counter = if *counter + 1 == size { 0 } else { *counter + 1 };
            let moves = if *counter == 0 { 1 - size as isize } else { 1 };
            starts.iter_mut().zip(steps).for_each(|(start, step)| *start += moves * step);
            if *counter != 0 {
                continue 'runs;
            }
        }
        return;
    }
}

pub fn copy<T: Clone>(shape: &[usize], source: &[T], from: &View, target: &mut [T], to: &View) {
    walk(shape, [from, to], &mut |run| {
        let [from, to] = run.starts;
        match run.steps {
            [1, 1] => target[to..][..run.len].clone_from_slice(&source[from..][..run.len]),
            _ => run.positions().for_each(|[from, to]| target[to] = source[from].clone()),
        }
    });
}

pub fn collect<T: Element>(shape: &[usize], source: &[T], view: &View) -> Result<Vec<T>> {
    let mut target = filled(shape, T::default())?;
    copy(shape, source, view, &mut target, &View::of(shape));
    Ok(target)
}

impl Tensor {
    /// What `view` shows, which must lie inside the tensor.
    pub(super) fn viewed(&self, shape: &[usize], view: &View) -> Result<Self> {
        with_elements!(self, |values| Self::new(shape, collect(shape, values, view)?))
    }

    pub(super) fn broadcast(&self, shape: &[usize]) -> Result<Self> {
        if self.shape() == shape {
            return Ok(self.clone());
        }
        self.viewed(shape, &View::broadcast(self.shape(), shape)?)
    }

    pub(super) fn transposed(&self, order: &[usize]) -> Result<Self> {
        let mut sorted = order.to_vec();
        sorted.sort_unstable();
        if !sorted.into_iter().eq(0..self.rank()) {
            fail!("{order:?} is not an order of {} axes", self.rank());
        }
        let steps = View::of(self.shape()).steps;
        let (shape, steps): (Vec<_>, _) =
            order.iter().map(|&axis| (self.shape()[axis], steps[axis])).unzip();
        self.viewed(&shape, &View { start: 0, steps })
    }

    /// A tensor of `shape` that is this one, broadcast, with each part written through its view.
    pub(super) fn overwritten(&self, shape: &[usize], parts: &[(&Self, View)]) -> Result<Self> {
        fn write<T: Element>(
            base: &[T],
            base_shape: &[usize],
            shape: &[usize],
            parts: &[(&Tensor, View)],
        ) -> Result<Tensor> {
            let mut target = match base {
                [value] => filled(shape, value.clone())?,
                _ => collect(shape, base, &View::broadcast(base_shape, shape)?)?,
            };
            for (part, view) in parts {
                copy(part.shape(), part.elements()?, &View::of(part.shape()), &mut target, view);
            }
            Tensor::new(shape, target)
        }
        with_elements!(self, |base| write(base, self.shape(), shape, parts))
    }

    /// A scalar zero of the same kind as its elements.
    pub(super) fn zero(&self) -> Self {
        fn zero<T: Element>(_: &[T]) -> Tensor {
            Tensor::scalar(T::default())
        }
        with_elements!(self, |values| zero(values))
    }

    /// A tensor of `shape` made of this one's rows of `len` elements, which must all exist.
    pub(super) fn rows(
        &self,
        shape: &[usize],
        len: usize,
        rows: &mut dyn Iterator<Item = usize>,
    ) -> Result<Self> {
        with_elements!(self, |values| {
            let mut target = filled(shape, Default::default())?;
            for (target, row) in target.chunks_exact_mut(len.max(1)).zip(rows) {
                target.clone_from_slice(&values[row * len..][..len]);
            }
            Self::new(shape, target)
        })
    }

    /// The slices at `indices` along an axis, which must all exist.
    pub(super) fn take(&self, axis: usize, indices: &[usize]) -> Result<Self> {
        let ([outer, size, inner], mut shape) = (self.around(axis), self.shape().to_vec());
        shape[axis] = indices.len();
        let rows = |outer: usize| indices.iter().map(move |index| outer * size + index);
        self.rows(&shape, inner, &mut (0..outer).flat_map(rows))
    }
}
