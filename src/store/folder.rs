//! An output folder, and the marker that says whose it is.

use std::{
    fs::{self, File, TryLockError},
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::archive::{OUTPUT_MARKER, is_output_folder};

/// Lies in a batch's folder while its catalogue is behind its tasks.
pub const UNFINISHED: &str = "unfinished";
const LOCK: &str = ".lock";
const VERSION: u32 = 1;

/// The folder, within a batch's output folder, that holds a record of each finished task.
pub const TASKS: &str = "tasks";

/// The command that a folder belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FolderMode {
    /// The daemon.
    Run,
    /// An archive job.
    Batch,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    version: u32,
    mode: FolderMode,
    array: String,
    /// What decided a batch's results. The daemon's may change from one start to the next.
    settings: Value,
}

/// An output folder that this process alone writes to, until this is dropped.
pub struct OutputFolder {
    path: PathBuf,
    _lock: File,
}

impl OutputFolder {
    /// Makes or reopens a folder. One made by the other mode, for another array or with other `settings` is refused.
    pub fn claim(path: &Path, mode: FolderMode, array: &str, settings: Value) -> Result<Self> {
        let shown = path.display();
        let unwritable = || format!("cannot write to {shown}; give another folder with --out or `output_dir`");
        let ours = Marker { version: VERSION, mode, array: array.into(), settings };
        // A folder that is refused gets no lock file.
        is_marked_as(path, &ours)?;
        fs::create_dir_all(path).with_context(unwritable)?;
        // NFS locks only a file that is open for writing, which a read-only disk does not allow.
        let writable = File::options().append(true).create(true).open(path.join(LOCK));
        let lock = writable.or_else(|error| File::open(path.join(LOCK)).map_err(|_| error)).with_context(unwritable)?;
        // Some cluster file systems have no locks; they must still be usable.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            bail!("{shown} is in use by another strainwatch; stop that one, or give another folder with --out");
        }
        if !is_marked_as(path, &ours)? {
            write_atomically(&path.join(OUTPUT_MARKER), &serde_json::to_vec_pretty(&ours)?).with_context(unwritable)?;
        }
        Ok(Self { path: path.into(), _lock: lock })
    }

    /// Refuses what [`claim`](Self::claim) would refuse for its contents, and changes nothing.
    pub fn check(path: &Path, mode: FolderMode, array: &str, settings: Value) -> Result<()> {
        is_marked_as(path, &Marker { version: VERSION, mode, array: array.into(), settings }).map(drop)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

/// `false` if the folder is free. A batch that has finished no task has no claim to it.
fn is_marked_as(path: &Path, ours: &Marker) -> Result<bool> {
    let shown = path.display();
    if !is_output_folder(path) {
        let is_foreign = path.join("products").exists() || path.join(TASKS).exists();
        ensure!(
            !is_foreign,
            "{shown} holds `products` or `tasks` but no {OUTPUT_MARKER}; give another folder with --out"
        );
        return Ok(false);
    }
    let read = || anyhow::Ok(serde_json::from_slice(&fs::read(path.join(OUTPUT_MARKER))?)?);
    let found: Marker = read().with_context(|| format!("cannot read {}", path.join(OUTPUT_MARKER).display()))?;
    let Some(reason) = refusal(&found, ours) else { return Ok(true) };
    let is_result = |entry: fs::DirEntry| entry.path().extension().is_some_and(|extension| extension == "json");
    let is_fruitless = found.mode == FolderMode::Batch
        && found.version == VERSION
        && !path.join(super::catalogue::FILE).exists()
        && !fs::read_dir(path.join(TASKS)).into_iter().flatten().flatten().any(is_result);
    ensure!(is_fruitless, "{shown} {reason}; give another folder with --out");
    Ok(false)
}

fn refusal(found: &Marker, ours: &Marker) -> Option<String> {
    if found.version > VERSION {
        return Some("was written by a newer strainwatch".into());
    }
    if found.mode != ours.mode {
        return Some(format!("belongs to `strainwatch {}`", format!("{:?}", found.mode).to_lowercase()));
    }
    if found.array != ours.array {
        return Some(format!("holds the results of array `{}`, not `{}`", found.array, ours.array));
    }
    let mut changes = Vec::new();
    list_differences("", &found.settings, &ours.settings, &mut changes);
    let more = if changes.len() > 8 { format!(", and {} more", changes.split_off(8).len()) } else { String::new() };
    (!changes.is_empty()).then(|| format!("holds the results of another configuration ({}{more})", changes.join(", ")))
}

/// A key that only one side has counts as null, so an optional key that a later release adds changes nothing.
fn list_differences(at: &str, old: &Value, new: &Value, changes: &mut Vec<String>) {
    match (old, new) {
        (Value::Object(old_keys), Value::Object(new_keys)) => {
            for key in old_keys.keys().chain(new_keys.keys().filter(|key| !old_keys.contains_key(*key))) {
                list_differences(format!("{at} {key}").trim_start(), &old[key], &new[key], changes);
            }
        }
        _ if old == new => {}
        (Value::Null, _) => changes.push(format!("{at} is new")),
        (_, Value::Null) => changes.push(format!("{at} is gone")),
        _ => changes.push(format!("{at} was {old} and is now {new}")),
    }
}

/// Replaces a file so that a crash leaves either the old or the new one, whole.
pub fn write_atomically(path: &Path, bytes: &[u8]) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let write = || {
        let mut file = File::create(&partial)?;
        file.write_all(bytes)?;
        file.sync_all()?;
        fs::rename(&partial, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
