//! Readers for interrogators' files, recognised by content.
//!
//! A reader finds the samples as a `matrix::Matrix` and says what the file states as `contents::Contents`.
//! Reading, stamps, units and `[array]` are then the same for every format.

mod ap_sensing;
mod array;
mod contents;
mod dasdae;
mod dates;
mod febus;
mod gdr;
pub(crate) mod h5;
mod matrix;
mod neubrex;
mod optodas;
mod packing;
mod plain;
mod prodml;
mod recording;
mod segy;
mod silixa;
mod stamps;
mod table;
mod tdms;
mod terra15;
mod units;
mod uptech;
mod xdas;

use std::{fs::File, io::Read, path::Path, sync::Arc};

use anyhow::{Result, bail, ensure};
pub(crate) use array::corrected;
pub use array::{ArraySettings, Axis, DateOrder};
use contents::Contents;
use h5::Container;
use matrix::UNFINISHED;
pub use prodml::PRODUCT_VERSION;
pub use recording::{Header, Recording, Run};
pub(crate) use table::{Sheet, Titles};

/// Each gives `None` for a file that is not of its format.
type Hdf5Reader = fn(&Container) -> Result<Option<Contents>>;

/// In the order that they are tried.
const HDF5_READERS: [Hdf5Reader; 12] = [
    prodml::read,
    optodas::read,
    terra15::read,
    ap_sensing::read,
    silixa::read,
    neubrex::read,
    gdr::read,
    uptech::read,
    dasdae::read,
    febus::read,
    xdas::read,
    plain::read,
];

/// How recordings start that have no reader here, and what to do with them.
const UNSUPPORTED: [(&[u8], &str); 4] = [
    (b"MATLAB 5.0", "this MATLAB file is older than version 7.3; save it with `save -v7.3`"),
    (b"CDF\x01", "this netCDF file is older than version 4; convert it with `nccopy -k nc4`"),
    (b"PBUF", "Sintela's protobuf format is not supported; export PRODML"),
    (b"\x44\x33\x22\x11", "Sintela's binary format is not supported; export PRODML"),
];

/// Opens a recording and reads its header. `None` means that the file is plainly no recording, such as a README.
/// Errors give the cause and the remedy; the caller adds the path.
pub fn open(path: &Path, array: &ArraySettings) -> Result<Option<Box<dyn Recording>>> {
    // Opening a pipe would wait for ever.
    if !path.metadata()?.is_file() {
        return Ok(None);
    }
    recognise(path, array)?.map(|contents| contents.into_recording(path, array)).transpose()
}

fn recognise(path: &Path, array: &ArraySettings) -> Result<Option<Contents>> {
    let (file, mut head) = (File::open(path)?, Vec::with_capacity(512));
    (&file).take(512).read_to_end(&mut head)?;
    if head.starts_with(tdms::SIGNATURE) {
        return tdms::read(Arc::new(file), path, array).map(Some);
    }
    if h5::has_signature(&file) && !is_archive(&head) {
        // One turn with the library's lock costs less than a hundred contended ones.
        return hdf5::sync::sync(|| {
            let file = Container::open(path, array)?;
            HDF5_READERS.iter().find_map(|read| read(&file).transpose()).transpose()
        });
    }
    if let Some((_, refusal)) = UNSUPPORTED.iter().find(|(start, _)| head.starts_with(start)) {
        bail!(*refusal);
    }
    // macOS writes a file of attributes beside each file that it copies, with the same extension.
    if path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"._")) {
        return Ok(None);
    }
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_table = matches!(&*extension, "csv" | "tsv");
    let kind = match &*extension {
        "h5" | "hdf5" | "hdf" | "he5" | "nc" | "nc4" | "mat" => Some("HDF5"),
        "tdms" => Some("TDMS"),
        "sgy" | "segy" => Some("SEG-Y"),
        "mseed" | "miniseed" => bail!("miniSEED is not supported; convert it to PRODML or a CSV table"),
        _ => None,
    };
    ensure!(!head.is_empty() || (kind.is_none() && !is_table), "the file is empty; {UNFINISHED}");
    if kind == Some("SEG-Y") || segy::has_signature(&file) {
        return segy::read(Arc::new(file)).map(Some);
    }
    if let Some(kind) = kind {
        bail!("the file does not start as {kind} does, so it is corrupt or of another kind; {UNFINISHED}");
    }
    if head.contains(&0) {
        ensure!(!is_table, "the table is not UTF-8 text, but may be UTF-16; save it as \"CSV UTF-8\"");
        return Ok(None);
    }
    // Logs have times and numbers too, so other text is a table only if it is a faultless one.
    let table = table::read(file, array);
    if is_table || matches!(&*extension, "txt" | "dat") { table } else { Ok(table.unwrap_or(None)) }
}

/// A tar archive's first member starts where HDF5's signature may.
fn is_archive(head: &[u8]) -> bool {
    head.get(257..262) == Some(b"ustar")
}

/// The parsers of our own, on bytes in memory, for fuzzing.
#[doc(hidden)]
pub mod in_memory {
    use super::*;

    /// Opens the content of a TDMS file.
    pub fn tdms(bytes: &[u8], array: &ArraySettings) -> Result<Box<dyn Recording>> {
        let path = Path::new("memory");
        tdms::read(Arc::new(bytes.to_vec()), path, array)?.into_recording(path, array)
    }

    /// Opens the content of a SEG-Y file.
    pub fn segy(bytes: &[u8], array: &ArraySettings) -> Result<Box<dyn Recording>> {
        segy::read(Arc::new(bytes.to_vec()))?.into_recording(Path::new("memory"), array)
    }
}
