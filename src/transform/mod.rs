//! Applies a closure to every cell of an array and its neighbours, in memory or from HDF5 to HDF5.
//!
//! ```
//! use strainwatch::transform::{Edges, Transform, ndarray::array};
//!
//! let slope = Transform::new([-1..=1], Edges::Shrink);
//! assert_eq!(slope.apply(&array![1, 4, 9, 16], |x| x[[1]] - x[[-1]])?, array![8, 12]);
//! # anyhow::Ok(())
//! ```

mod band;
mod chunk;
mod grid;
mod number;
mod reader;
mod writer;

use std::{ops::RangeInclusive, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use band::Band;
use bytemuck::Zeroable;
use chunk::Held;
use grid::{Grid, Part};
pub use ndarray;
use ndarray::{Array, ArrayRef, ArrayViewMut, Dim, Dimension};
pub use number::{Number, Value};
use rayon::prelude::*;
use reader::Reader;
use writer::Writer;

#[cfg(feature = "mpi")]
pub use crate::batch::crew::on_ranks;
pub use crate::kernels::stencil::cells::Stencil;
use crate::{
    batch::crew::{Crew, Launch},
    signal::Buffer,
};

const DEFAULT_MEMORY: usize = 1 << 30;
/// A chunk of this size stays in cache from its reading to its writing.
const CHUNK_BYTES: usize = 2 << 20;
/// A call to write costs little beside this many bytes.
const RUN_BYTES: usize = 32 << 10;
/// A thread takes this many consecutive chunks at a time: fewer only if others would be idle, more if all get several.
const BAND_CHUNKS: RangeInclusive<usize> = 8..=32;
const BANDS_PER_THREAD: usize = 4;

/// What a cell sees beyond the ends of an axis. The examples extend `a b c`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edges<T> {
    /// Nothing: only cells whose whole ghost zone is inside get a result, so the output is smaller.
    Shrink,
    /// `a a | a b c | c c`
    Clamp,
    /// `b a | a b c | c b`
    Mirror,
    /// `b c | a b c | a b`
    Wrap,
    /// This value.
    Fill(T),
}

/// How to walk over an array of `T` with `N` axes. It uses as many threads as rayon's current pool has.
#[derive(Clone, Debug)]
pub struct Transform<T, const N: usize> {
    ghost: [RangeInclusive<isize>; N],
    edges: Edges<T>,
    stride: [usize; N],
    memory: usize,
}

impl<T: Copy + Send + Sync, const N: usize> Transform<T, N> {
    /// `ghost` gives, for each axis, the offsets that the closure may read. Each range includes 0.
    pub fn new(ghost: [RangeInclusive<isize>; N], edges: Edges<T>) -> Self {
        const { assert!(N > 0, "an array has at least one axis") };
        Self { ghost, edges, stride: [1; N], memory: DEFAULT_MEMORY }
    }

    /// Visits only every n-th cell along each axis, from the first that gets a result.
    pub fn stride(self, stride: [usize; N]) -> Self {
        Self { stride, ..self }
    }

    /// The bytes that a process may use for chunks: 1 GiB by default. Arrays in memory are not counted.
    pub fn memory(self, bytes: usize) -> Self {
        Self { memory: bytes, ..self }
    }

    /// The closure's result at each cell. It may be an array, such as `[f32; 3]`.
    pub fn apply<U: Zeroable + Send>(
        &self,
        input: &ArrayRef<T, Dim<[usize; N]>>,
        cell: impl Fn(&Stencil<T, N>) -> U + Sync,
    ) -> Result<Array<U, Dim<[usize; N]>>>
    where
        Dim<[usize; N]>: Dimension,
    {
        let shape = Grid::new(self, input.shape())?.output_shape();
        let values = bytemuck::try_zeroed_vec(shape.iter().product())
            .map_err(|()| anyhow!("an output of {shape:?} cells does not fit in memory; use `apply_to_file`"))?;
        let mut output = Array::from_shape_vec(&shape[..], values)?.into_dimensionality()?;
        self.apply_into(input, output.view_mut(), cell)?;
        Ok(output)
    }

    /// As [`apply`](Self::apply), into an array of the output's shape whose last axis is contiguous.
    pub fn apply_into<U: Send>(
        &self,
        input: &ArrayRef<T, Dim<[usize; N]>>,
        output: ArrayViewMut<U, Dim<[usize; N]>>,
        cell: impl Fn(&Stencil<T, N>) -> U + Sync,
    ) -> Result<()>
    where
        Dim<[usize; N]>: Dimension,
    {
        let grid = Grid::new(self, input.shape())?;
        let shape = grid.output_shape();
        ensure!(output.shape() == shape, "the output has the shape {:?}; give it {shape:?}", output.shape());
        let is_contiguous = output.is_empty() || shape[N - 1] == 1 || output.strides()[N - 1] == 1;
        ensure!(is_contiguous, "the output's last axis is not contiguous; give an array in standard layout");
        let budget = self.memory / rayon::current_num_threads();
        let size = grid.chunk_size([2 * size_of::<T>(), 0], [1; N], 1, CHUNK_BYTES, budget)?;
        let held = Held { values: input.view().into_dyn(), origin: [0; N], rest: None };
        let chunks = grid::split(output.into_dyn(), size);
        chunks.into_par_iter().try_for_each(|(part, out)| held.compute(&grid, self.edges, &part, out, &cell))
    }

    /// Reads one HDF5 dataset, and writes the results as the only dataset of a new file. Each is given as a path and
    /// a dataset's name. A closure that returns an array adds a last axis.
    ///
    /// The file appears when it is complete, and never replaces another. Inside `on_ranks`, every rank makes this
    /// call and they share the work.
    pub fn apply_to_file<U: Value>(
        &self,
        input: (impl AsRef<Path>, &str),
        output: (impl AsRef<Path>, &str),
        cell: impl Fn(&Stencil<T, N>) -> U + Sync,
    ) -> Result<()>
    where
        T: Number,
    {
        let (input_path, output_path) = (input.0.as_ref(), output.0.as_ref());
        let reading = || format!("cannot read `{}` of {}", input.1, input_path.display());
        let writing = || format!("cannot write `{}` of {}", output.1, output_path.display());
        let own_threads = Launch::of_this_process().is_none().then(rayon::current_num_threads);
        let crew = Crew::new(own_threads.and_then(|count| count.to_string().parse().ok()))?;

        let reader = Reader::<T, N>::open(input_path, input.1).with_context(reading)?;
        let grid = Grid::new(self, &reader.shape)?;
        let cell_bytes = [reader.cell_bytes() + size_of::<T>(), size_of::<U>()];
        let (run, budget) = (RUN_BYTES / size_of::<U>().max(1), self.memory / crew.threads());
        let size = grid.chunk_size(cell_bytes, reader.tile, run, CHUNK_BYTES, budget)?;
        let share = grid::chunks(grid.output_shape(), size).len().div_ceil(crew.ranks() * crew.threads());
        let mut band = size;
        band[0] *= (share / BANDS_PER_THREAD).clamp(*BAND_CHUNKS.start(), *BAND_CHUNKS.end()).min(share.max(1));
        let mut unfinished = None;
        let writer = crew.share(|| {
            let (writer, file) =
                Writer::create::<U>(output_path, output.1, &grid.output_shape()).with_context(writing)?;
            unfinished = Some(file);
            Ok(writer)
        })?;

        let read = |part: &Part<N>| {
            let mut values = bytemuck::zeroed_vec(grid::cells(part));
            reader.read(part, &mut values).map(|()| values).with_context(reading)
        };
        let work = |outputs: Vec<_>| {
            let mut band =
                Band::new(&grid, &reader, outputs.try_into().expect("all ranks have the same axes"), size[0]);
            while let Some(part) = band.advance().with_context(reading)? {
                let values = ndarray::ArrayView::from_shape(&grid::lengths(&band.held)[..], &band.values[..])?;
                let held = Held { values, origin: band.held.clone().map(|range| range.start), rest: Some(&read) };
                let mut results = Buffer::<U>::dirty(grid::cells(&part));
                let out = ArrayViewMut::from_shape(&grid::lengths(&part)[..], &mut results[..])?;
                held.compute(&grid, self.edges, &part, out, &cell)?;
                writer.write(&part, &results).with_context(writing)?;
            }
            Ok(())
        };
        crew.run(grid::chunks(grid.output_shape(), band).map(Vec::from), crew.threads(), work, |_, ()| Ok(()))?;
        crew.share(|| unfinished.map_or(Ok(()), |file| file.persist_noclobber(output_path)).with_context(writing))
    }
}
