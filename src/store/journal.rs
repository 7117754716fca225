//! What the daemon needs in order to carry on: its timeline, its unfinished spans, its ledger and its outbox.
//!
//! These tables share the catalogue's file, so that an event, its alerts and its watermark are one transaction.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    ops::Range,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use anyhow::Result;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{Catalogue, catalogue};
use crate::{
    alerts::{Message, Outcome},
    archive::{FileStamp, Piece, SPOOL, Segment, SpoolFile},
    engine::Timeline,
    signal::{Clock, Event, Rate, Rows, Timestamp},
};

pub(super) const SCHEMA: &str = "
    CREATE TABLE IF NOT EXISTS segments (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS pieces (
        segment INTEGER, first_row INTEGER, json TEXT NOT NULL, PRIMARY KEY (segment, first_row)
    );
    CREATE TABLE IF NOT EXISTS spans (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS ledger (path BLOB PRIMARY KEY, json TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS milestones (name TEXT PRIMARY KEY);
    CREATE TABLE IF NOT EXISTS outbox (
        alert TEXT, event_id TEXT, revision INTEGER, state TEXT NOT NULL, reason TEXT, message TEXT,
        UNIQUE (event_id, alert, revision)
    );
    CREATE INDEX IF NOT EXISTS outbox_by_state ON outbox (state);";

/// A segment as the daemon has seen it so far.
#[derive(Clone, Debug)]
pub struct Track {
    /// Its timeline, and the files that still hold its rows.
    pub segment: Segment,
    /// Whether more rows may be appended.
    pub is_open: bool,
    /// Whether it claims a time that another segment has too.
    pub repeats_time: bool,
}

/// A [`Track`] without its pieces, and with only the end of its clock.
#[derive(Serialize, Deserialize)]
pub struct TrackHead {
    timeline: Timeline,
    is_open: bool,
    repeats_time: bool,
}

impl From<&Track> for TrackHead {
    fn from(Track { segment, is_open, repeats_time }: &Track) -> Self {
        let end = segment.timeline.rows.end;
        let from = segment.pieces.last().map_or(end, |piece| piece.rows.end);
        Self { timeline: segment.timeline.since_row(from), is_open: *is_open, repeats_time: *repeats_time }
    }
}

/// Rows of a segment whose results are not all stored yet.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Span {
    /// The segment's id.
    pub segment: i64,
    /// The rows whose products, and whose first crossings, are its own.
    pub owned: Rows,
    /// Whether it is on the way to the newest data. Other spans are filled in as time allows.
    pub is_live: bool,
    /// Events that first cross in these rows are sent as alerts.
    pub alerting: Rows,
    /// Every event that first crosses before this row is final and stored.
    pub detected_until: i64,
    /// For each sink, its rate and the row at that rate before which its products are complete.
    pub saved_until: BTreeMap<String, (Rate, i64)>,
}

impl Span {
    /// The oldest of its watermarks, as a row at the source's `rate`.
    pub fn resume_row(&self, rate: Rate) -> i64 {
        let sinks = self.saved_until.values().map(|&(sink_rate, row)| rate.per(sink_rate).input_row(row));
        sinks.fold(self.detected_until, i64::min).max(self.owned.start)
    }
}

/// What the ledger knows of a file that was taken in.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LedgerEntry {
    /// How the file was.
    pub stamp: FileStamp,
    /// The time that it covers.
    pub times: Range<Timestamp>,
    /// Digests of samples in its first and its last row, which tell a copy from a rewrite.
    pub ends: [u64; 2],
}

/// One change to the stored state. `None` removes.
pub enum Change {
    /// A segment, by its id.
    Segment(i64, Option<TrackHead>),
    /// A piece with its part of the clock, by its segment and first row.
    Piece(i64, i64, Option<(Piece, Clock)>),
    /// A span, by its id.
    Span(i64, Option<Span>),
    /// A file, by its path from the watched folder.
    Ledger(PathBuf, Option<LedgerEntry>),
    /// The files that were there at the very first start have been taken in.
    Started,
    /// A revision.
    Event(Box<Event>),
    /// An alert was queued or, with an outcome, has left its queue. The two may come in either order.
    Alert(Message, Option<Outcome>),
}

impl Change {
    /// Of two changes with the same key, the later is all that matters.
    pub(super) fn key(&self) -> String {
        match self {
            Self::Segment(id, _) => format!("segment {id}"),
            Self::Piece(segment, row, _) => format!("piece {segment} {row}"),
            Self::Span(id, _) => format!("span {id}"),
            Self::Ledger(path, _) => format!("file {path:?}"),
            Self::Started => "started".into(),
            Self::Event(event) => format!("event {}", event.id),
            Self::Alert(message, outcome) => {
                format!("alert {} {} {} {}", message.alert, message.event_id, message.revision, outcome.is_some())
            }
        }
    }

    fn apply(&self, connection: &Connection) -> Result<()> {
        match self {
            Self::Segment(id, head) => put(connection, "segments", "id = ?1", params![id], head),
            Self::Piece(segment, row, piece) => {
                put(connection, "pieces", "segment = ?1 AND first_row = ?2", params![segment, row], piece)
            }
            Self::Span(id, span) => put(connection, "spans", "id = ?1", params![id], span),
            Self::Ledger(path, entry) => {
                put(connection, "ledger", "path = ?1", params![path.as_os_str().as_bytes()], entry)
            }
            Self::Started => Ok(connection.execute_batch("INSERT OR IGNORE INTO milestones VALUES ('started')")?),
            Self::Event(event) => catalogue::save(connection, event),
            Self::Alert(message, outcome) => {
                let (state, reason) = match outcome {
                    None => ("pending", None),
                    Some(Outcome::Delivered) => ("delivered", None),
                    Some(Outcome::Dropped) => ("dropped", None),
                    Some(Outcome::Parked(reason)) => ("parked", Some(reason)),
                };
                let text = (state != "delivered").then(|| serde_json::to_string(message)).transpose()?;
                let upsert = "INSERT INTO outbox VALUES (?1, ?2, ?3, ?4, ?5, ?6)
                    ON CONFLICT DO UPDATE SET state = ?4, reason = ?5, message = ?6 WHERE ?4 != 'pending'";
                let Message { alert, event_id, revision, .. } = message;
                connection.prepare_cached(upsert)?.execute(params![alert, event_id, revision, state, reason, text])?;
                Ok(())
            }
        }
    }
}

/// Replaces or removes the row of a table whose last column is JSON.
fn put(
    connection: &Connection,
    table: &str,
    matches: &str,
    key: &[&dyn rusqlite::ToSql],
    value: &Option<impl Serialize>,
) -> Result<()> {
    let Some(value) = value else {
        connection.prepare_cached(&format!("DELETE FROM {table} WHERE {matches}"))?.execute(key)?;
        return Ok(());
    };
    let json = serde_json::to_string(value)?;
    let insert = format!("INSERT OR REPLACE INTO {table} VALUES ({}?)", "?, ".repeat(key.len()));
    connection.prepare_cached(&insert)?.execute(&[key, params![json]].concat()[..])?;
    Ok(())
}

/// The stored state.
#[derive(Default)]
pub struct Saved {
    /// The segments, by id.
    pub tracks: BTreeMap<i64, Track>,
    /// The unfinished spans, by id.
    pub spans: BTreeMap<i64, Span>,
    /// The files that were taken in, by their path from the watched folder.
    pub ledger: BTreeMap<PathBuf, LedgerEntry>,
    /// Whether the files that were there at the very first start have been taken in.
    pub has_started: bool,
    /// The alerts that wait, oldest first.
    pub pending: Vec<Message>,
    /// Each alert's name and the id of each event that it was told of, and whose last word is still to come.
    pub followed: Vec<(String, String)>,
}

impl Catalogue {
    /// Makes the changes as one transaction.
    pub fn commit(&mut self, changes: &[Change]) -> Result<()> {
        let transaction = self.connection.transaction()?;
        changes.iter().try_for_each(|change| change.apply(&transaction))?;
        Ok(transaction.commit()?)
    }

    /// Reads the daemon's state. `folder` is the output folder, which may have been moved.
    pub fn saved(&self, folder: &Path) -> Result<Saved> {
        let mut saved = Saved::default();
        for (id, TrackHead { timeline, is_open, repeats_time }) in
            self.rows::<i64, _>("SELECT id, json FROM segments")?
        {
            let pieces = self.rows::<i64, (Piece, Clock)>(&format!(
                "SELECT 0, json FROM pieces WHERE segment = {id} ORDER BY first_row"
            ))?;
            let mut segment = Segment { timeline, pieces: Vec::new() };
            let mut clock = pieces.first().map_or(&segment.timeline.clock, |(_, (_, clock))| clock).clone();
            for (_, (mut piece, part)) in pieces {
                clock.join(&part);
                if let Some(name) = piece.file.path.file_name().filter(|_| SpoolFile::has_its_name(&piece.file.path)) {
                    piece.file.path = folder.join(SPOOL).join(name).into();
                }
                segment.pieces.push(piece);
            }
            clock.join(&segment.timeline.clock);
            segment.timeline.clock = clock;
            saved.tracks.insert(id, Track { segment, is_open, repeats_time });
        }
        saved.spans.extend(self.rows::<i64, Span>("SELECT id, json FROM spans")?);
        let ledger = self.rows::<Vec<u8>, LedgerEntry>("SELECT path, json FROM ledger")?;
        saved.ledger.extend(ledger.into_iter().map(|(path, entry)| (OsStr::from_bytes(&path).into(), entry)));
        saved.has_started = self.connection.prepare("SELECT 1 FROM milestones WHERE name = 'started'")?.exists([])?;
        let pending =
            self.rows::<i64, Message>("SELECT 0, message FROM outbox WHERE state = 'pending' ORDER BY rowid")?;
        saved.pending.extend(pending.into_iter().map(|(_, message)| message));
        saved.followed = self.rows(
            "SELECT DISTINCT alert, json_quote(event_id) FROM events JOIN outbox ON event_id = id
             WHERE event ->> 'status' = 'preliminary'",
        )?;
        Ok(saved)
    }

    /// The rows of a query for a key and some JSON.
    fn rows<K: rusqlite::types::FromSql, V: DeserializeOwned>(&self, query: &str) -> Result<Vec<(K, V)>> {
        let mut query = self.connection.prepare(query)?;
        let rows =
            query.query_and_then([], |row| Ok((row.get(0)?, serde_json::from_str(row.get_ref(1)?.as_str()?)?)))?;
        rows.collect()
    }
}
