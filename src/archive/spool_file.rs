//! One file of the spool: consecutive rows as they came over the network.
//!
//! The layout is 8 bytes of magic that end in the version, a little-endian `u32` length, a JSON [`Header`] of that
//! length, and then rows. The file's length gives their number, so it is readable while it grows and after a crash.

use std::{
    fs::File,
    io::{Read, Write},
    ops::Range,
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};

use crate::{
    formats::{Header, Recording, Run},
    signal::{Block, Packet, Samples},
};

/// The spool's folder within an output folder.
pub const SPOOL: &str = "spool";
const MAGIC: [u8; 8] = *b"SWSPOOL1";
const EXTENSION: &str = "spool";

/// A spool file that is open for reading.
pub struct SpoolFile {
    file: File,
    header: Header,
    data_offset: u64,
}

impl SpoolFile {
    /// Whether the spool would give a file this name.
    pub fn has_its_name(path: &Path) -> bool {
        path.extension().is_some_and(|extension| extension == EXTENSION)
    }

    /// Opens it with the whole rows that it has now.
    pub fn open(path: &Path) -> Result<Self> {
        let (mut file, mut magic, mut length) = (File::open(path)?, [0; 8], [0; 4]);
        file.read_exact(&mut magic).and_then(|()| file.read_exact(&mut length)).context("it was cut short")?;
        ensure!(magic == MAGIC, "it is not a spool file of this version");
        let mut text = Vec::new();
        (&file).take(u32::from_le_bytes(length).into()).read_to_end(&mut text)?;
        let mut header: Header = serde_json::from_slice(&text).context("its header is damaged")?;
        let data_offset = (magic.len() + length.len() + text.len()) as u64;
        let row_bytes = (header.layout.width() * header.sample_type.bytes()).max(1) as u64;
        let rows = (file.metadata()?.len() - data_offset) / row_bytes;
        let start = header.runs.first().context("its header is damaged")?.start;
        header.runs =
            vec![Run { rows: 0..rows as usize, start, end: start.plus(header.layout.rate.seconds(rows as i64)) }];
        Ok(Self { file, header, data_offset })
    }
}

impl Recording for SpoolFile {
    fn header(&self) -> &Header {
        &self.header
    }

    fn read(&self, rows: Range<usize>, _: Range<usize>) -> Result<Block> {
        let (width, sample_type) = (self.header.layout.width(), self.header.sample_type);
        let mut samples = Samples::dirty(sample_type, rows.len() * width);
        self.file
            .read_exact_at(samples.bytes_mut(), self.data_offset + (rows.start * width * sample_type.bytes()) as u64)?;
        Ok(Block { samples, channels: 0..width, scale: self.header.scale.unwrap_or(1.0) })
    }
}

/// A spool file that is being written.
pub struct SpoolFileWriter {
    file: File,
    header: Header,
    bytes: u64,
}

impl SpoolFileWriter {
    /// The name of the file that starts at a row of a segment.
    pub fn name(segment: i64, first_row: i64) -> String {
        format!("{segment}_{first_row}.{EXTENSION}")
    }

    /// Makes an empty file for rows like those of `first`.
    pub fn create(path: &Path, first: &Packet) -> Result<Self> {
        let header = Header {
            format: EXTENSION.into(),
            layout: first.layout.clone(),
            sample_type: first.block.samples.sample_type(),
            scale: Some(first.block.scale),
            runs: vec![Run { rows: 0..first.block.rows(), start: first.start, end: first.end }],
        };
        let text = serde_json::to_vec(&header)?;
        let opening = [&MAGIC[..], &(text.len() as u32).to_le_bytes(), &text].concat();
        let mut file = File::create(path)?;
        file.write_all(&opening)?;
        Ok(Self { file, header, bytes: opening.len() as u64 })
    }

    /// Whether a block's samples are stored as this file's are.
    pub fn suits(&self, block: &Block) -> bool {
        block.samples.sample_type() == self.header.sample_type && Some(block.scale) == self.header.scale
    }

    /// Adds the next rows.
    pub fn append(&mut self, block: &Block) -> Result<()> {
        self.file.write_all(block.samples.bytes())?;
        self.bytes += block.samples.bytes().len() as u64;
        Ok(())
    }

    /// Its length so far.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }
}
