//! What the writers of HDF5 files share. Samples are compressed and written outside libhdf5's one lock.

mod deflate;
mod ffi;

use std::{fs::File, os::unix::fs::FileExt};

use anyhow::{Context, Result};
pub use ffi::terminated_text;
use hdf5::{
    Dataset, DatasetBuilderEmpty, Group, H5Type, Location,
    dataset::{AllocTime, FillTime},
    types::{FixedUnicode, VarLenUnicode},
};
use rayon::prelude::*;

use super::draft::Draft;
use crate::formats::PRODUCT_VERSION;

/// Makes the file of a draft, with the version and the settings that every product records.
pub fn create(draft: &Draft, record: &str) -> Result<hdf5::File> {
    // Whole chunks are written, so a cache would only copy them once more.
    let file = hdf5::File::with_options()
        .with_fapl(|access| access.file_locking(false).chunk_cache(1, 0, 1.0))
        .with_fcpl(|creation| creation.obj_track_times(false))
        .create(draft.temporary())
        .with_context(|| format!("cannot write {}", draft.temporary().display()))?;
    scalar(&file, "strainwatch_product_version", PRODUCT_VERSION)?;
    long_text(&file, "strainwatch_version", env!("CARGO_PKG_VERSION"))?;
    long_text(&file, "strainwatch_settings", record)?;
    Ok(file)
}

/// A dataset to be, which has no time stamp so that a rerun gives the same bytes.
pub fn dataset<T: H5Type>(group: &Group, compress: bool) -> DatasetBuilderEmpty {
    let builder = group.new_dataset::<T>().obj_track_times(false);
    if compress { builder.shuffle().deflate(deflate::LEVEL) } else { builder }
}

/// A dataset of one axis with these values.
pub fn vector<T: H5Type>(group: &Group, name: &str, values: &[T]) -> Result<Dataset> {
    let vector = dataset::<T>(group, false).shape(values.len()).create(name)?;
    vector.write_raw(values)?;
    Ok(vector)
}

/// Has a growing dataset reserve the room for its chunks, as [`write_reserved`] needs.
pub fn reserving(builder: DatasetBuilderEmpty) -> DatasetBuilderEmpty {
    builder.alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never)
}

/// Writes the start of an uncompressed chunk whose room is reserved.
pub fn write_reserved(dataset: &Dataset, file: &File, corner: &[u64], bytes: &[u8]) -> Result<()> {
    Ok(file.write_all_at(bytes, ffi::chunk_address(dataset, corner)?)?)
}

/// Writes whole chunks of elements of `size` bytes, each with the index of its first element.
pub fn write_chunks(dataset: &Dataset, chunks: &[(Vec<u64>, &[u8])], size: usize, compress: bool) -> Result<()> {
    if !compress {
        return chunks.iter().try_for_each(|(corner, bytes)| ffi::write_chunk(dataset, corner, bytes));
    }
    let streams: Vec<_> = chunks.par_iter().map(|(_, bytes)| deflate::shuffled(bytes, size)).collect::<Result<_>>()?;
    chunks.iter().zip(streams).try_for_each(|((corner, _), stream)| ffi::write_chunk(dataset, corner, &stream))
}

pub fn scalar<T: H5Type>(on: &Location, name: &str, value: T) -> Result<()> {
    Ok(on.new_attr::<T>().create(name)?.write_scalar(&value)?)
}

/// An attribute of any length.
pub fn long_text(on: &Location, name: &str, value: &str) -> Result<()> {
    scalar(on, name, value.replace('\0', "").parse::<VarLenUnicode>()?)
}

/// The first `N` bytes of a text.
pub fn fixed<const N: usize>(value: &str) -> Result<FixedUnicode<N>> {
    Ok(value[..value.floor_char_boundary(N)].parse()?)
}
