//! What the monitor may see of a running daemon.

use std::sync::Arc;

use anyhow::Result;

use super::{
    Context, Snapshot,
    pictures::Picture,
    view::{Changes, Cursor, Summary},
};
use crate::{
    signal::{Event, Timestamp},
    store::Catalogue,
};

/// Whatever concerns single events or lists of them reads the disk, and so may block.
#[derive(Clone)]
pub struct Window(pub(super) Arc<Context>);

impl Window {
    pub fn status(&self) -> Snapshot {
        self.0.status.snapshot()
    }

    /// The length of the last file; 0 for a stream.
    pub fn file_s(&self) -> f64 {
        self.0.status.arrival_s()
    }

    pub fn changes(&self, cursor: &Cursor) -> Changes {
        self.0.view.changes(cursor)
    }

    /// See [`Catalogue::latest`].
    pub fn events(&self, before: Timestamp, most: u32, are_rejected: bool) -> Result<Vec<Summary>> {
        Ok(Catalogue::open(&self.0.folder)?.latest(before, most, are_rejected)?.iter().map(Into::into).collect())
    }

    /// Its latest revision, which the catalogue may not have yet.
    pub fn event(&self, id: &str) -> Result<Option<Event>> {
        self.0
            .journal
            .recent_event(id)
            .map_or_else(|| Catalogue::open(&self.0.folder)?.event(id), |event| Ok(Some(event)))
    }

    pub fn picture(&self, event: &Event) -> Picture {
        self.0.pictures.get(&self.0, event)
    }
}
