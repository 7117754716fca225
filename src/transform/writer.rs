//! Writes parts of a dataset. libhdf5 only sets the space aside, so all threads and ranks can write at once.

use std::{
    fs::{File, Permissions},
    os::unix::fs::{FileExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use hdf5::dataset::{AllocTime, FillTime};
use rustix::{
    fs::{FallocateFlags, fallocate},
    io::Errno,
};
use serde::{Deserialize, Serialize};
use tempfile::TempPath;

use super::{
    Value,
    grid::{Part, indices, lengths},
};

#[derive(Clone, Serialize, Deserialize)]
pub struct Writer {
    path: PathBuf,
    /// Where the dataset starts in the file.
    offset: u64,
    shape: Vec<usize>,
}

impl Writer {
    /// Makes the file under a temporary name, which deletes it when dropped.
    pub fn create<U: Value>(path: &Path, name: &str, shape: &[usize]) -> Result<(Self, TempPath)> {
        ensure!(!path.exists(), "the file exists; delete it, or give another path");
        let path = std::path::absolute(path)?;
        let temporary = tempfile::Builder::new()
            .prefix(path.file_name().unwrap_or_default())
            .suffix(".partial")
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(path.parent().unwrap_or(&path))?
            .into_temp_path();
        let file = hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).create(&temporary)?;
        let builder = file.new_dataset::<U::Element>().alloc_time(Some(AllocTime::Early)).fill_time(FillTime::Never);
        let dataset = builder.shape(Vec::from_iter(shape.iter().copied().chain(U::LENGTH))).create(name)?;
        let offset = dataset.offset();
        ensure!(offset.is_some() || dataset.size() == 0, "libhdf5 set no space aside for it");
        let bytes = dataset.storage_size();
        drop(dataset);
        file.close()?;
        // Writing is faster into blocks that are set aside, but not every file system can do that.
        let file = File::options().write(true).open(&temporary)?;
        let reserved = fallocate(file, FallocateFlags::empty(), offset.unwrap_or(0), bytes);
        ensure!(reserved != Err(Errno::NOSPC), "the disk has no room for its {bytes} bytes; free some");
        Ok((Self { path: temporary.to_path_buf(), offset: offset.unwrap_or(0), shape: shape.into() }, temporary))
    }

    pub fn write<U: Value, const N: usize>(&self, part: &Part<N>, values: &[U]) -> Result<()> {
        // Closing the file after each part makes a network file system pass it on before the file is renamed.
        let file = File::options().write(true).open(&self.path)?;
        // The innermost axes that the part covers whole, and the next, are contiguous in the file.
        let mut counts = lengths(part);
        let inner = (0..N).rfind(|&axis| counts[axis] < self.shape[axis]).unwrap_or(0);
        let run = counts[inner..].iter().product();
        counts[inner..].fill(1);
        for (index, values) in indices(counts).zip(values.chunks(run)) {
            let cell = (0..N).fold(0, |cell, axis| cell * self.shape[axis] + part[axis].start + index[axis]);
            file.write_all_at(bytemuck::cast_slice(values), self.offset + (cell * size_of::<U>()) as u64)?;
        }
        Ok(())
    }
}
