//! What reading a whole table has shown. It is remembered, as each task of a batch opens its files anew.

use std::{
    collections::VecDeque,
    fs::File,
    os::unix::fs::MetadataExt,
    sync::{Arc, Mutex, PoisonError},
};

use anyhow::Result;

use super::numbers::Mark;
use crate::formats::{ArraySettings, stamps::Stamps};

const REMEMBERED_TABLES: usize = 64;
/// A smaller table is quickly read again, and could be rewritten within one tick of the file's times.
const LEAST_BYTES: u64 = 1 << 20;

static REMEMBERED: Mutex<VecDeque<(Key, Arc<Checked>)>> = Mutex::new(VecDeque::new());

/// A table whose every row is sound.
pub struct Checked {
    pub mark: Mark,
    pub rows: usize,
    pub stamps: Stamps,
    /// Where each stretch of rows starts, and the last ends.
    pub offsets: Vec<u64>,
}

#[derive(PartialEq)]
struct Key {
    identity: [u64; 3],
    changed: [i64; 2],
    array: ArraySettings,
}

impl Checked {
    /// What `check` gives, or gave when this file was last as it is now.
    pub fn of(
        file: &File,
        array: &ArraySettings,
        check: impl FnOnce() -> Result<Option<Self>>,
    ) -> Result<Option<Arc<Self>>> {
        let (found, remembered) = (file.metadata()?, || REMEMBERED.lock().unwrap_or_else(PoisonError::into_inner));
        let (identity, changed) = ([found.dev(), found.ino(), found.len()], [found.ctime(), found.ctime_nsec()]);
        let key = Key { identity, changed, array: array.clone() };
        if let Some((_, checked)) = remembered().iter().find(|(known, _)| *known == key) {
            return Ok(Some(checked.clone()));
        }
        let checked = check()?.map(Arc::new);
        if let Some(checked) = checked.as_ref().filter(|_| found.len() >= LEAST_BYTES) {
            let mut remembered = remembered();
            remembered.truncate(REMEMBERED_TABLES - 1);
            remembered.push_front((key, checked.clone()));
        }
        Ok(checked)
    }
}
