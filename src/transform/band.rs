//! Reads the input for consecutive chunks along the first axis, so that what they share is read and inflated once.

use std::ops::Range;

use anyhow::Result;

use super::{
    Number,
    grid::{Grid, Part, cells},
    reader::Reader,
};
use crate::signal::Buffer;

/// A walk through some outputs.
pub struct Band<'a, T, const N: usize> {
    grid: &'a Grid<N>,
    reader: &'a Reader<T, N>,
    /// The outputs that are still to come.
    left: Part<N>,
    /// The most outputs that a chunk has along the first axis.
    step: usize,
    /// The part of the input that is in memory, and its cells.
    pub held: Part<N>,
    pub values: Buffer<T>,
}

impl<'a, T: Number, const N: usize> Band<'a, T, N> {
    pub fn new(grid: &'a Grid<N>, reader: &'a Reader<T, N>, outputs: Part<N>, step: usize) -> Self {
        let held = along(&grid.inputs_inside(&outputs), 0..0);
        Self { grid, reader, left: outputs, step, held, values: Buffer::dirty(0) }
    }

    /// The next chunk of outputs, whose input is then held.
    pub fn advance(&mut self) -> Result<Option<Part<N>>> {
        let Range { start, end: last } = self.left[0];
        if start == last {
            return Ok(None);
        }
        let mut end = last.min(start + self.step);
        let mut inputs = self.grid.inputs_inside(&along(&self.left, start..end))[0].clone();
        // Stopping where a tile does leaves no part of one to be inflated again.
        let whole_tiles = inputs.end / self.reader.tile[0] * self.reader.tile[0];
        let covered = self.grid.0[0].outputs_within(whole_tiles);
        if end < last && covered > start {
            (end, inputs.end) = (end.min(covered), whole_tiles);
        }
        self.hold(inputs)?;
        self.left[0].start = end;
        Ok(Some(along(&self.left, start..end)))
    }

    fn hold(&mut self, inputs: Range<usize>) -> Result<()> {
        let kept = inputs.start..self.held[0].end.max(inputs.start);
        let (kept_cells, new) = (cells(&along(&self.held, kept.clone())), kept.end..inputs.end.max(kept.end));
        self.held[0] = kept.start..new.end;
        let mut values = Buffer::dirty(cells(&self.held));
        values[..kept_cells].copy_from_slice(&self.values[self.values.len() - kept_cells..]);
        self.values = values;
        if new.is_empty() { Ok(()) } else { self.reader.read(&along(&self.held, new), &mut self.values[kept_cells..]) }
    }
}

/// `part` with another range along the first axis.
fn along<const N: usize>(part: &Part<N>, range: Range<usize>) -> Part<N> {
    let mut part = part.clone();
    part[0] = range;
    part
}
