//! Which input cells an output cell needs, and how the output is cut into chunks.

use std::{array::from_fn, ops::Range};

use anyhow::{Result, ensure};
use ndarray::{ArrayViewMutD, Axis};

use super::{Edges, Transform};
use crate::kernels::stencil::cells::Reach;

/// The largest offset and the largest stride.
const MAX_DISTANCE: usize = 1 << 30;
/// Where memory allows, a chunk is this many times as long as what it shares with its neighbours.
const GHOSTS_PER_CHUNK: usize = 8;

/// A box of cells.
pub type Part<const N: usize> = [Range<usize>; N];

pub fn lengths<const N: usize>(part: &Part<N>) -> [usize; N] {
    from_fn(|axis| part[axis].len())
}

pub fn cells<const N: usize>(part: &Part<N>) -> usize {
    lengths(part).iter().product()
}

/// The cells along one axis.
#[derive(Clone, Copy)]
pub struct Line {
    pub inputs: usize,
    pub reach: Reach,
    /// The input that the first output is centred on.
    first: usize,
    outputs: usize,
}

impl Line {
    /// The input that an output is centred on.
    pub fn centre(&self, output: usize) -> usize {
        self.first + output * self.reach.stride
    }

    /// What some outputs read, which may go beyond the array.
    pub fn footprint(&self, outputs: &Range<usize>) -> Range<isize> {
        let start = self.centre(outputs.start) as isize - self.reach.before as isize;
        start..start + self.footprint_length(outputs.len()) as isize
    }

    /// Those of `outputs` that read beyond the array's start, those that stay inside, and the rest. None is empty.
    pub fn zones(&self, outputs: &Range<usize>) -> Vec<Range<usize>> {
        let start = self.outputs_before(self.reach.before).clamp(outputs.start, outputs.end);
        let end = self.outputs_within(self.inputs).clamp(start, outputs.end);
        [outputs.start..start, start..end, end..outputs.end].into_iter().filter(|zone| !zone.is_empty()).collect()
    }

    /// How many outputs read nothing from `input` on.
    pub fn outputs_within(&self, input: usize) -> usize {
        self.outputs_before(input.saturating_sub(self.reach.after))
    }

    fn outputs_before(&self, input: usize) -> usize {
        input.saturating_sub(self.first).div_ceil(self.reach.stride)
    }

    fn footprint_length(&self, outputs: usize) -> usize {
        self.reach.before + (outputs - 1) * self.reach.stride + 1 + self.reach.after
    }
}

pub struct Grid<const N: usize>(pub [Line; N]);

impl<const N: usize> Grid<N> {
    pub fn new<T>(transform: &Transform<T, N>, shape: &[usize]) -> Result<Self> {
        let Transform { ghost, stride, edges, .. } = transform;
        let sides = ghost.clone().map(|offsets| [offsets.start().unsigned_abs(), offsets.end().unsigned_abs()]);
        ensure!(
            ghost.iter().all(|offsets| offsets.contains(&0))
                && sides.iter().flatten().all(|&side| side <= MAX_DISTANCE),
            "the ghost zone is {ghost:?}; give ranges that include 0 and reach at most {MAX_DISTANCE} cells"
        );
        ensure!(
            stride.iter().all(|stride| (1..=MAX_DISTANCE).contains(stride)),
            "the stride is {stride:?}; give 1 to {MAX_DISTANCE} for each axis"
        );
        Ok(Self(from_fn(|axis| {
            let ([before, after], stride, inputs) = (sides[axis], stride[axis], shape[axis]);
            let (first, lost) = if matches!(edges, Edges::Shrink) { (before, before + after) } else { (0, 0) };
            let outputs = inputs.saturating_sub(lost).div_ceil(stride);
            Line { inputs, reach: Reach { before, after, stride }, first, outputs }
        })))
    }

    pub fn output_shape(&self) -> [usize; N] {
        self.0.map(|line| line.outputs)
    }

    /// What some outputs read of the array itself.
    pub fn inputs_inside(&self, outputs: &Part<N>) -> Part<N> {
        from_fn(|axis| {
            let footprint = self.0[axis].footprint(&outputs[axis]);
            footprint.start.max(0) as usize..self.0[axis].inputs.min(footprint.end as usize)
        })
    }

    /// The outputs in a chunk, given the bytes of an input and of an output cell, and the `tile` of inputs that can
    /// only be read together. It takes about `wanted` bytes, more if ghosts and tiles would otherwise be read too
    /// often or fewer than `run` outputs would be contiguous, and never over `budget`.
    pub fn chunk_size(
        &self,
        cell_bytes: [usize; 2],
        tile: [usize; N],
        run: usize,
        wanted: usize,
        budget: usize,
    ) -> Result<[usize; N]> {
        let bytes = |size: &[usize; N]| {
            let read = (0..N).map(|axis| self.0[axis].footprint_length(size[axis]));
            let written = size.iter().copied().fold(cell_bytes[1], usize::saturating_mul);
            read.fold(cell_bytes[0].max(1), usize::saturating_mul).saturating_add(written)
        };
        ensure!(
            bytes(&[1; N]) <= budget,
            "one cell with its ghost zone takes {} bytes, and each thread has {budget}; give the transform more `memory`",
            bytes(&[1; N])
        );
        let ghosts = self.0.map(|line| line.reach.before + line.reach.after);
        let mut size = self.output_shape().map(|outputs| outputs.max(1));
        // Outer axes are cut first, which keeps lines long and reads contiguous.
        for (axis, Line { reach, .. }) in self.0.iter().enumerate() {
            // Along the first axis, a tile that chunks share is carried from one to the next.
            let shared = if ghosts[axis] == 0 || axis == 0 { ghosts[axis] } else { ghosts[axis].max(tile[axis]) };
            let least = (GHOSTS_PER_CHUNK * shared).max(tile[axis]).div_ceil(reach.stride);
            let contiguous = run.div_ceil(size[axis + 1..].iter().copied().fold(1, usize::saturating_mul));
            let fitting = (size[axis] / (bytes(&size) / wanted).max(1)).max(least).max(contiguous);
            size[axis] = size[axis].min(fitting.next_multiple_of(tile[axis].div_ceil(reach.stride)));
        }
        while bytes(&size) > budget {
            let slack = |axis: &usize| size[*axis] * self.0[*axis].reach.stride * 16 / (ghosts[*axis] + tile[*axis]);
            let axis = (0..N).rev().filter(|&axis| size[axis] > 1).max_by_key(slack).expect("a single cell fits");
            size[axis] = size[axis].div_ceil(2);
        }
        Ok(size)
    }
}

/// Every way to pick one index below each count, the last varying fastest.
pub fn indices<const N: usize>(counts: [usize; N]) -> impl ExactSizeIterator<Item = [usize; N]> + Send {
    (0..counts.iter().product()).map(move |mut number: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], number) = (number % counts[axis], number / counts[axis]);
        }
        index
    })
}

pub fn chunks<const N: usize>(shape: [usize; N], size: [usize; N]) -> impl ExactSizeIterator<Item = Part<N>> + Send {
    indices::<N>(from_fn(|axis| shape[axis].div_ceil(size[axis])))
        .map(move |index| from_fn(|axis| index[axis] * size[axis]..shape[axis].min((index[axis] + 1) * size[axis])))
}

/// The [`chunks`] of an array, each with its own view.
pub fn split<U, const N: usize>(array: ArrayViewMutD<U>, size: [usize; N]) -> Vec<(Part<N>, ArrayViewMutD<U>)> {
    let parts = chunks(from_fn(|axis| array.shape()[axis]), size);
    let mut views = vec![array];
    for (axis, length) in size.into_iter().enumerate() {
        views = views.into_iter().flat_map(|view| view.into_axis_chunks_iter_mut(Axis(axis), length)).collect();
    }
    parts.zip(views).collect()
}
