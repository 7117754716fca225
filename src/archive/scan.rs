//! Finds recordings and reads their headers. Nothing is written into the input tree.

use std::{
    fmt,
    fs::{self, Metadata},
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use crate::formats::{self, ArraySettings, Header};

/// The file that marks an output folder.
pub const OUTPUT_MARKER: &str = "strainwatch.json";
/// What copying tools call a file until it is whole.
const TEMPORARY_ENDINGS: [&str; 8] = [".part", ".partial", ".tmp", ".temp", ".filepart", ".crdownload", ".!sync", "~"];

/// What tells that a file has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FileStamp {
    /// Its length.
    pub bytes: u64,
    /// Its modification time, in Unix nanoseconds.
    pub modified_ns: i64,
}

impl From<&Metadata> for FileStamp {
    fn from(metadata: &Metadata) -> Self {
        let modified_ns = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
        Self { bytes: metadata.len(), modified_ns }
    }
}

/// A file that may be a recording.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Listed {
    /// Where it is.
    #[serde(with = "any_path")]
    pub path: Arc<Path>,
    /// How it was when it was listed.
    pub stamp: FileStamp,
}

/// A path is stored as text, or as bytes if it is not UTF-8.
mod any_path {
    use std::{
        ffi::OsString,
        os::unix::ffi::{OsStrExt, OsStringExt},
        path::{Path, PathBuf},
        sync::Arc,
    };

    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub fn serialize<S: Serializer>(path: &Arc<Path>, output: S) -> Result<S::Ok, S::Error> {
        let bytes = || Stored::Bytes(path.as_os_str().as_bytes().into());
        path.to_str().map_or_else(bytes, |text| Stored::Text(text.into())).serialize(output)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Arc<Path>, D::Error> {
        Ok(match Stored::deserialize(input)? {
            Stored::Text(text) => PathBuf::from(text).into(),
            Stored::Bytes(bytes) => PathBuf::from(OsString::from_vec(bytes)).into(),
        })
    }
}

/// A recording and its header.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Described {
    /// The file.
    pub file: Listed,
    /// What it holds.
    pub header: Header,
}

/// A file that was skipped.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unreadable {
    /// Its path, as text.
    pub path: String,
    /// The cause.
    pub cause: String,
}

impl Unreadable {
    /// Names a file and what went wrong with it.
    pub fn new(path: &Path, cause: impl fmt::Display) -> Self {
        Self { path: path.display().to_string(), cause: format!("{cause:#}") }
    }
}

impl fmt::Display for Unreadable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.path, self.cause)
    }
}

/// Whether a file or folder name is hidden, or is that of a copy in progress.
pub fn is_temporary(name: &std::ffi::OsStr) -> bool {
    let name = name.as_bytes().to_ascii_lowercase();
    name.starts_with(b".") || TEMPORARY_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
}

/// Whether a folder holds results, which a scan must not take for input.
pub fn is_output_folder(path: &Path) -> bool {
    path.join(OUTPUT_MARKER).exists()
}

/// The files under `root`, or `root` itself. Temporary names and output folders below it are passed over.
pub fn walk(root: &Path) -> impl Iterator<Item = Result<Listed, Unreadable>> {
    let is_passed_over = |entry: &walkdir::DirEntry| {
        let is_foreign =
            entry.file_type().is_dir() && (entry.file_name() == "lost+found" || is_output_folder(entry.path()));
        entry.depth() > 0 && (is_foreign || is_temporary(entry.file_name()))
    };
    let entries = WalkDir::new(root).follow_links(true).into_iter().filter_entry(move |entry| !is_passed_over(entry));
    entries.filter_map(move |entry| match entry {
        Ok(entry) if entry.file_type().is_file() => Some(match fs::metadata(entry.path()) {
            Ok(metadata) => Ok(Listed { path: entry.path().into(), stamp: (&metadata).into() }),
            Err(error) => Err(Unreadable::new(entry.path(), error)),
        }),
        Err(error) if error.loop_ancestor().is_none() => {
            Some(Err(Unreadable::new(error.path().unwrap_or(root), &error)))
        }
        _ => None,
    })
}

/// The files under all of `roots`, in path order. A root that does not exist is an error.
pub fn list(roots: &[PathBuf]) -> Result<(Vec<Listed>, Vec<Unreadable>)> {
    let (mut files, mut unreadable) = (Vec::new(), Vec::new());
    for root in roots {
        fs::metadata(root)
            .with_context(|| format!("cannot open {}; give a recording or a folder of them", root.display()))?;
        for entry in walk(root) {
            entry.map_or_else(|failure| unreadable.push(failure), |file| files.push(file));
        }
    }
    files.sort_by(|a, b| a.path.cmp(&b.path));
    files.dedup();
    Ok((files, unreadable))
}

/// Reads the files' headers on all threads. Files that are plainly not recordings are left out.
pub fn describe(files: &[Listed], array: &ArraySettings) -> (Vec<Described>, Vec<Unreadable>) {
    // Files of one acquisition share one layout, which for uneven spacing is large.
    let share = |last: &mut Option<Header>, mut header: Header| {
        if let Some(last) = last.as_ref().filter(|last| last.layout == header.layout) {
            header.layout = last.layout.clone();
        }
        last.insert(header).clone()
    };
    let headers = files.par_iter().map_init(Option::default, |last, file| match formats::open(&file.path, array) {
        Ok(recording) => {
            recording.map(|open| Ok(Described { file: file.clone(), header: share(last, open.header().clone()) }))
        }
        Err(error) => Some(Err(Unreadable::new(&file.path, error))),
    });
    headers
        .flatten_iter()
        .partition_map(|header| header.map_or_else(rayon::iter::Either::Right, rayon::iter::Either::Left))
}

/// The path and header of the most recently modified recording under `root`.
pub fn newest_header(root: &Path, array: &ArraySettings) -> Option<(Arc<Path>, Header)> {
    let mut files: Vec<_> = walk(root).flatten().collect();
    files.sort_by_key(|file| std::cmp::Reverse(file.stamp.modified_ns));
    files
        .into_iter()
        .find_map(|file| Some((file.path.clone(), formats::open(&file.path, array).ok()??.header().clone())))
}
