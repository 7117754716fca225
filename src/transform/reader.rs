//! Reads parts of a dataset.

use std::{array::from_fn, ops::Range, path::Path};

use anyhow::{Context, Result, ensure};
use bytemuck::Pod;
use hdf5::{Dataset, Hyperslab, SliceOrIndex};
use ndarray::{ArrayViewMut2, IxDyn};

use super::{
    Number,
    grid::{Part, cells},
};
use crate::{
    formats::{
        ArraySettings,
        h5::{Container, Stored, has_signature},
    },
    kernels::reorder::convert_each,
    signal::Buffer,
};

type Decode<T, const N: usize> = fn(&Stored, &Part<N>, &mut [T]) -> Result<()>;

pub struct Reader<T, const N: usize> {
    pub shape: [usize; N],
    /// The cells that can only be read together.
    pub tile: [usize; N],
    dataset: Dataset,
    stored_bytes: usize,
    /// The readers of recordings, which work outside libhdf5's lock. They know the usual types, in two or three axes.
    direct: Option<(Stored, Decode<T, N>)>,
}

impl<T: Number, const N: usize> Reader<T, N> {
    pub fn open(path: &Path, name: &str) -> Result<Self> {
        ensure!(has_signature(&std::fs::File::open(path)?), "the file is not HDF5");
        let settings = ArraySettings::default();
        let file = Container::open(path, &settings)?;
        let dataset = file.root.dataset(name).ok().context("there is no such dataset; `h5ls -r` lists them")?;
        let (sizes, stored) = (dataset.shape(), dataset.dtype()?);
        let shape: [usize; N] = sizes[..]
            .try_into()
            .ok()
            .with_context(|| format!("its shape is {sizes:?}; give a ghost zone of {} axes, not {N}", sizes.len()))?;
        let tile = dataset.chunk().filter(|_| !dataset.filters().is_empty());
        let tile: [usize; N] = from_fn(|axis| tile.as_ref().map_or(1, |tile| tile[axis].max(1)));
        // Direct reads take a page at a time, and would inflate a chunk of several pages once for each.
        let is_paged = N == 2 || (N == 3 && tile[0] == 1);
        let decode: Option<Decode<T, N>> = match () {
            () if !is_paged || shape.contains(&0) => None,
            () if stored.is::<T>() => Some(read_stored),
            () if stored.is::<i16>() => Some(read_converted::<i16, T, N>),
            () if stored.is::<i32>() => Some(read_converted::<i32, T, N>),
            () if stored.is::<f32>() => Some(read_converted::<f32, T, N>),
            () if stored.is::<f64>() => Some(read_converted::<f64, T, N>),
            () => None,
        };
        let direct = decode.map(|decode| Stored::open(&file, &dataset).map(|stored| (stored, decode))).transpose()?;
        Ok(Self { shape, tile, stored_bytes: stored.size(), dataset, direct })
    }

    /// The memory that reading takes for each cell.
    pub fn cell_bytes(&self) -> usize {
        self.stored_bytes + size_of::<T>()
    }

    /// Fills `out` with the cells of a part, the last axis varying fastest.
    pub fn read(&self, part: &Part<N>, out: &mut [T]) -> Result<()> {
        if let Some((stored, decode)) = &self.direct {
            return decode(stored, part, out);
        }
        let selection = Hyperslab::from(Vec::from_iter(part.iter().cloned().map(SliceOrIndex::from)));
        out.copy_from_slice(&self.dataset.read_slice::<T, _, IxDyn>(selection)?.into_raw_vec_and_offset().0);
        Ok(())
    }
}

fn read_stored<S: Pod, const N: usize>(stored: &Stored, part: &Part<N>, values: &mut [S]) -> Result<()> {
    let (pages, lines, elements): (Range<usize>, _, _) = match &part[..] {
        [lines, elements] => (0..1, lines, elements),
        [pages, lines, elements] => (pages.clone(), lines, elements),
        _ => unreachable!("other datasets are read by the library"),
    };
    for (page, out) in pages.zip(values.chunks_mut(lines.len() * elements.len())) {
        let out =
            ArrayViewMut2::from_shape((lines.len(), elements.len() * size_of::<S>()), bytemuck::cast_slice_mut(out))?;
        stored.page(page, 0..stored.shape[1]).store.fill(lines.clone(), elements.clone(), out)?;
    }
    Ok(())
}

fn read_converted<S: Pod + Into<f64>, T: Number, const N: usize>(
    stored: &Stored,
    part: &Part<N>,
    out: &mut [T],
) -> Result<()> {
    let mut read = Buffer::<S>::dirty(cells(part));
    read_stored(stored, part, &mut read)?;
    convert_each(&read, out, |value| T::from_f64(value.into()));
    Ok(())
}
