//! The event catalogue: the latest revision of each event, in SQLite.

use std::{fs, ops::Range, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags, params};

use crate::{
    archive::is_output_folder,
    signal::{Event, Timestamp},
};

pub(super) const FILE: &str = "catalogue.sqlite";
const VERSION: u32 = 1;

/// `event` is the JSON object; the other columns are there to be queried.
const SCHEMA: &str = "
    CREATE TABLE events (
        id TEXT PRIMARY KEY, time_ns INTEGER NOT NULL, revision INTEGER NOT NULL, event TEXT NOT NULL
    );
    CREATE INDEX events_by_time ON events (time_ns);";

/// An open catalogue.
pub struct Catalogue {
    pub(super) connection: Connection,
}

impl Catalogue {
    /// Opens a folder's catalogue for reading, which works while the daemon writes.
    pub fn open(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let hint = if is_output_folder(folder) {
            "its batch has not finished"
        } else {
            "give the output folder of `run` or `batch`"
        };
        ensure!(path.exists(), "{} has no catalogue; {hint}", folder.display());
        Self::connect(&path, OpenFlags::SQLITE_OPEN_READ_ONLY, "")
            .or_else(|error| Self::open_frozen(folder).map_err(|_| error))
    }

    /// Opens or makes the daemon's catalogue.
    pub fn open_live(folder: &Path) -> Result<Self> {
        let catalogue = Self::connect(&folder.join(FILE), OpenFlags::default(), "PRAGMA journal_mode = WAL")?;
        catalogue.connection.execute_batch(super::journal::SCHEMA)?;
        Ok(catalogue)
    }

    /// Opens the daemon's catalogue on a disk that cannot be written to. SQLite then needs no shared memory.
    pub fn open_frozen(folder: &Path) -> Result<Self> {
        let mut url = url::Url::from_file_path(folder.canonicalize()?.join(FILE)).ok().context("the path is no URL")?;
        url.set_query(Some("immutable=1"));
        Self::connect(Path::new(url.as_str()), OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI, "")
    }

    /// Replaces a folder's catalogue at one stroke. It uses neither WAL nor locks, which fail on NFS and Lustre.
    pub fn replace(folder: &Path, events: &[Event]) -> Result<()> {
        let mut connection = Connection::open_in_memory()?;
        let transaction = connection.transaction()?;
        create(&transaction)?;
        events.iter().try_for_each(|event| save(&transaction, event))?;
        transaction.commit()?;
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
        let local = scratch.path().join(FILE);
        connection.execute("VACUUM INTO ?1", [local.to_string_lossy()])?;
        super::write_atomically(&folder.join(FILE), &fs::read(local)?)
    }

    /// Visits the events of a span of time in order, retracted ones too.
    pub fn for_each(&self, times: Range<Timestamp>, mut visit: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let query = "SELECT event FROM events WHERE time_ns >= ?1 AND time_ns < ?2 ORDER BY time_ns, id";
        let mut query = self.connection.prepare(query)?;
        let mut rows = query.query([times.start.nanos(), times.end.nanos()])?;
        while let Some(row) = rows.next()? {
            visit(parse(row)?)?;
        }
        Ok(())
    }

    /// The events of a span of time in order, retracted ones too.
    pub fn events(&self, times: Range<Timestamp>) -> Result<Vec<Event>> {
        let mut events = Vec::new();
        self.for_each(times, |event| {
            events.push(event);
            Ok(())
        })?;
        Ok(events)
    }

    /// The event of this id.
    pub fn event(&self, id: &str) -> Result<Option<Event>> {
        let mut query = self.connection.prepare("SELECT event FROM events WHERE id = ?1")?;
        query.query([id])?.next()?.map(parse).transpose()
    }

    /// Up to `most` events from before a time, the latest first. They are rejected candidates, or else events that stand.
    pub fn latest(&self, before: Timestamp, most: u32, are_rejected: bool) -> Result<Vec<Event>> {
        let kind = if are_rejected { "event ->> 'rejected' IS NOT NULL" } else { "event ->> 'status' != 'retracted'" };
        let query = format!("SELECT event FROM events WHERE time_ns < ?1 AND {kind} ORDER BY time_ns DESC LIMIT ?2");
        self.connection.prepare(&query)?.query_and_then(params![before.nanos(), most], parse)?.collect()
    }

    fn connect(path: &Path, flags: OpenFlags, setup: &str) -> Result<Self> {
        let connect = || {
            let mut connection = Connection::open_with_flags(path, flags)?;
            connection.busy_timeout(Duration::from_secs(10))?;
            connection.execute_batch(setup)?;
            let version: u32 = connection.pragma_query_value(None, "user_version", |row| row.get(0))?;
            ensure!(version <= VERSION, "it was written by a newer strainwatch; upgrade this one");
            if version == 0 {
                let transaction = connection.transaction()?;
                create(&transaction)?;
                transaction.commit()?;
            }
            Ok(Self { connection })
        };
        connect().with_context(|| format!("cannot open the catalogue {}", path.display()))
    }
}

fn parse(row: &rusqlite::Row) -> Result<Event> {
    serde_json::from_str(row.get_ref(0)?.as_str()?).context("the catalogue holds a damaged event")
}

fn create(connection: &Connection) -> Result<()> {
    connection.execute_batch(SCHEMA)?;
    Ok(connection.pragma_update(None, "user_version", VERSION)?)
}

/// Stores a revision, unless a later one is there.
pub(super) fn save(connection: &Connection, event: &Event) -> Result<()> {
    let upsert = "INSERT INTO events VALUES (?1, ?2, ?3, ?4)
        ON CONFLICT (id) DO UPDATE SET time_ns = ?2, revision = ?3, event = ?4 WHERE revision < ?3";
    connection.prepare_cached(upsert)?.execute(params![
        event.id,
        event.time.nanos(),
        event.revision,
        serde_json::to_string(event)?
    ])?;
    Ok(())
}
