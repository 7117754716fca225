//! Computes one chunk. Cells are read in place; only those near the array's edges get a padded copy.

use std::{array::from_fn, ops::Range};

use anyhow::Result;
use ndarray::{ArrayD, ArrayViewD, ArrayViewMutD, Axis, Slice};

use super::{
    Edges,
    grid::{Grid, Part, indices, lengths},
};
use crate::kernels::stencil::cells::{Stencil, sweep};

type Read<'a, T, const N: usize> = &'a (dyn Fn(&Part<N>) -> Result<Vec<T>> + Sync);

/// The part of the input that is in memory.
pub struct Held<'a, T, const N: usize> {
    pub values: ArrayViewD<'a, T>,
    /// Where they start in the whole input.
    pub origin: [usize; N],
    /// Fetches other parts, which wrapped and mirrored edges may need.
    pub rest: Option<Read<'a, T, N>>,
}

impl<T: Copy, const N: usize> Held<'_, T, N> {
    /// Fills `out`, which is this part of the output.
    pub fn compute<U>(
        &self,
        grid: &Grid<N>,
        edges: Edges<T>,
        outputs: &Part<N>,
        mut out: ArrayViewMutD<U>,
        cell: &impl Fn(&Stencil<T, N>) -> U,
    ) -> Result<()> {
        let zones: [_; N] = from_fn(|axis| grid.0[axis].zones(&outputs[axis]));
        for index in indices::<N>(from_fn(|axis| zones[axis].len())) {
            let zone: Part<N> = from_fn(|axis| zones[axis][index[axis]].clone());
            let footprint: [_; N] = from_fn(|axis| grid.0[axis].footprint(&zone[axis]));
            let inside = grid.inputs_inside(&zone);
            let padded;
            let input = match self.view(&inside) {
                Some(view) if (0..N).all(|axis| footprint[axis].len() == inside[axis].len()) => view,
                _ => {
                    padded = self.padded(grid, edges, &footprint)?;
                    padded.view()
                }
            };
            let out = out.slice_each_axis_mut(|axis| {
                let (zone, origin) = (&zone[axis.axis.0], outputs[axis.axis.0].start);
                Slice::from(zone.start - origin..zone.end - origin)
            });
            let first = from_fn(|axis| grid.0[axis].centre(zone[axis].start));
            sweep(input, grid.0.map(|line| line.reach), first, out, cell)?;
        }
        Ok(())
    }

    fn view(&self, part: &Part<N>) -> Option<ArrayViewD<'_, T>> {
        let mut view = self.values.view();
        for (axis, (range, &origin)) in part.iter().zip(&self.origin).enumerate() {
            let start = range.start.checked_sub(origin).filter(|start| start + range.len() <= view.shape()[axis])?;
            view.slice_axis_inplace(Axis(axis), Slice::from(start..start + range.len()));
        }
        Some(view)
    }

    fn padded(&self, grid: &Grid<N>, edges: Edges<T>, footprint: &[Range<isize>; N]) -> Result<ArrayD<T>> {
        let filler = if let Edges::Fill(value) = edges { value } else { self.values[&[0; N][..]] };
        let mut padded = ArrayD::from_elem(&footprint.clone().map(|range| range.len())[..], filler);
        let runs: [_; N] = from_fn(|axis| runs(edges, grid.0[axis].inputs as isize, footprint[axis].clone()));
        for index in indices::<N>(from_fn(|axis| runs[axis].len())) {
            let runs: [_; N] = from_fn(|axis| &runs[axis][index[axis]]);
            let part = runs.map(|run| run.from.clone());
            let fetched;
            let mut source = match self.view(&part) {
                Some(view) => view,
                None => {
                    fetched = self.rest.expect("an array in memory is held whole")(&part)?;
                    ArrayViewD::from_shape(&lengths(&part)[..], &fetched[..])?
                }
            };
            (0..N).filter(|&axis| runs[axis].is_reversed).for_each(|axis| source.invert_axis(Axis(axis)));
            padded.slice_each_axis_mut(|axis| runs[axis.axis.0].to.clone().into()).assign(&source);
        }
        Ok(padded)
    }
}

/// Cells along one axis of a footprint that are copied together. A single one is repeated.
struct Run {
    from: Range<usize>,
    to: Range<usize>,
    is_reversed: bool,
}

/// A footprint, cut at every multiple of the axis' `length`.
fn runs<T>(edges: Edges<T>, length: isize, footprint: Range<isize>) -> Vec<Run> {
    let laps = footprint.start.div_euclid(length)..=(footprint.end - 1).div_euclid(length);
    let run = |lap: isize| {
        let (start, end) = ((footprint.start - lap * length).max(0), (footprint.end - lap * length).min(length));
        let is_reversed = matches!(edges, Edges::Mirror) && lap % 2 != 0;
        let from = match (&edges, lap) {
            (Edges::Clamp, ..=-1) => 0..1,
            (Edges::Clamp, 1..) => length - 1..length,
            (Edges::Fill(_), _) if lap != 0 => return None,
            _ if is_reversed => length - end..length - start,
            _ => start..end,
        };
        let to = (lap * length + start - footprint.start) as usize..(lap * length + end - footprint.start) as usize;
        Some(Run { from: from.start as usize..from.end as usize, to, is_reversed })
    };
    laps.filter_map(run).collect()
}
