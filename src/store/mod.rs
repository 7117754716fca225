//! What is kept in an output folder, apart from products and the spool. Each stored form has a version.

mod catalogue;
mod committer;
mod disk;
mod folder;
mod journal;

pub use catalogue::Catalogue;
pub use committer::Committer;
pub use disk::{StorageSettings, free_bytes};
pub use folder::{FolderMode, OutputFolder, TASKS, UNFINISHED, write_atomically};
pub use journal::{Change, LedgerEntry, Saved, Span, Track, TrackHead};
