//! Reads a segment's rows from the files that hold them.

use std::{
    ops::Range,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Listed, SpoolFile};
use crate::{
    formats::{self, ArraySettings, Recording},
    signal::{Block, Rows, row_count},
};

/// Samples read at a time: enough to hide the cost of a call, few enough to stay in the last cache.
const BLOCK_SAMPLES: usize = 1 << 21;
/// A file that can be read cheaply only in larger parts is read in parts of up to this many samples.
const LARGEST_BLOCK_SAMPLES: usize = 1 << 27;

/// Consecutive rows of a segment, and where they are stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Piece {
    /// The segment's rows.
    pub rows: Rows,
    /// The file that holds them.
    pub file: Listed,
    /// The file's row for `rows.start`.
    pub file_row: usize,
}

impl Piece {
    /// Changes with the file or its place in the segment, but not when the archive is mounted elsewhere.
    pub fn digest(&self) -> u64 {
        let Self { rows, file, file_row } = self;
        let name = file.path.file_name().unwrap_or_default().display();
        xxh3_64(format!("{name} {} {} {file_row} {rows:?}", file.stamp.bytes, file.stamp.modified_ns).as_bytes())
    }

    /// Those of `pieces`, which are in order, that hold some of `rows`.
    pub fn touching<'a>(pieces: &'a [Self], rows: &Rows) -> &'a [Self] {
        let pieces = &pieces[pieces.partition_point(|piece| piece.rows.end <= rows.start)..];
        &pieces[..pieces.partition_point(|piece| piece.rows.start < rows.end)]
    }
}

/// A device and an inode, by which libhdf5 knows a file under any name.
type FileId = (u64, u64);

fn file_id(path: &Path) -> Option<FileId> {
    path.metadata().ok().map(|metadata| (metadata.dev(), metadata.ino()))
}

/// One entry for each reader of this process that has a file open.
fn open_files() -> MutexGuard<'static, Vec<FileId>> {
    static OPEN: Mutex<Vec<FileId>> = Mutex::new(Vec::new());
    OPEN.lock().expect("no holder panics")
}

/// Lists a file among the open ones for as long as it lives.
struct Entry(FileId);

impl Entry {
    fn new(id: FileId) -> Self {
        open_files().push(id);
        Self(id)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let mut open = open_files();
        if let Some(at) = open.iter().position(|id| *id == self.0) {
            open.swap_remove(at);
        }
    }
}

/// The entry is made before the file is opened, and as the last field it is dropped after the file is closed.
struct Open {
    file: Listed,
    recording: Box<dyn Recording>,
    _entry: Option<Entry>,
}

/// Keeps the last file open between reads.
pub struct PieceReader {
    array: ArraySettings,
    open: Option<Open>,
}

impl PieceReader {
    /// A reader with no file open.
    pub fn new(array: &ArraySettings) -> Self {
        Self { array: array.clone(), open: None }
    }

    /// Whether any reader of this process has the file open. While one has, libhdf5 shows it to the whole process as
    /// it was when that reader opened it, so what has been added since cannot be seen.
    pub fn is_open_anywhere(path: &Path) -> bool {
        file_id(path).is_some_and(|id| open_files().contains(&id))
    }

    /// Reads a block that starts at `rows.start` and ends by `rows.end`, which must lie in `piece`. The cuts depend
    /// on nothing but the file and `channels`.
    pub fn read(&mut self, piece: &Piece, rows: Rows, channels: Range<usize>) -> Result<Block> {
        let recording = self.recording(&piece.file)?;
        let first = piece.file_row + (rows.start - piece.rows.start) as usize;
        let chunk = recording.chunk_rows().clamp(1, (LARGEST_BLOCK_SAMPLES / channels.len()).max(1));
        let step = (BLOCK_SAMPLES / channels.len()).max(1).next_multiple_of(chunk);
        let end = (first + row_count(&rows)).min((first + 1).next_multiple_of(step));
        let header = recording.header();
        let is_intact =
            header.runs.last().is_some_and(|run| run.rows.end >= end) && channels.end <= header.layout.width();
        ensure!(is_intact, "it has changed since its header was read");
        recording.read(first..end, channels)
    }

    /// Closes the open file.
    pub fn close(&mut self) {
        self.open = None;
    }

    fn recording(&mut self, file: &Listed) -> Result<&dyn Recording> {
        self.open.take_if(|open| open.file != *file);
        let open = match &mut self.open {
            Some(open) => open,
            closed => {
                let _entry = file_id(&file.path).map(Entry::new);
                closed.insert(Open { file: file.clone(), recording: open(&file.path, &self.array)?, _entry })
            }
        };
        Ok(&*open.recording)
    }
}

fn open(path: &Arc<Path>, array: &ArraySettings) -> Result<Box<dyn Recording>> {
    if SpoolFile::has_its_name(path) {
        return Ok(Box::new(SpoolFile::open(path)?));
    }
    formats::open(path, array)?.context("it is no longer a recording")
}
