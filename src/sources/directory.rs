//! The `directory` source: a watched folder, whose files are handed on as they become complete.
//!
//! Notifications make that quick, and tell which files are still open. The folder is also scanned, because NFS sends
//! none and their queue can overflow; a file that is found that way must first stay unchanged for a while.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use notify::{
    EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher as _,
    event::{AccessKind, ModifyKind},
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    archive::{FileStamp, Listed, is_output_folder, is_temporary, walk},
    signal::{Seconds, Timestamp},
};

/// A writer that has neither closed nor touched a file for this long is taken to be done with it.
const ABANDONED: Duration = Duration::from_secs(600);
const SHORTEST_SCAN_INTERVAL: Duration = Duration::from_secs(1);
/// A large folder is scanned less often, so that scans take no more than one part in this many of a core.
const IDLE_PER_SCAN: u32 = 50;
/// Notifications that may wait. When more come, the next scan finds their files.
const MOST_NOTIFICATIONS: usize = 65_536;

/// Takes the recordings in a folder and its subfolders, as they become complete.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Directory {
    /// The folder. Nothing is written to it.
    pub path: PathBuf,
    /// How long a file must stay unchanged when no notification says that it is complete, as on NFS.
    #[serde(default = "default_settle")]
    pub settle_s: Seconds,
}

fn default_settle() -> Seconds {
    Seconds(2.0)
}

#[derive(Clone, Copy, PartialEq)]
enum Writer {
    Unknown,
    Busy,
    Done,
}

struct Candidate {
    stamp: Option<FileStamp>,
    unchanged_since: Instant,
    writer: Writer,
}

/// A folder that is being watched.
pub struct Watcher {
    root: PathBuf,
    settle: Duration,
    notifications: mpsc::Receiver<notify::Event>,
    _notifier: (Option<RecommendedWatcher>, mpsc::SyncSender<notify::Event>),
    candidates: HashMap<Arc<Path>, Candidate>,
    next_scan: Instant,
    unlisted: HashSet<String>,
}

impl Watcher {
    /// Starts watching. Relative paths start at `folder`.
    pub fn start(settings: &Directory, folder: &Path) -> Result<Self> {
        let path = folder.join(&settings.path);
        let remedy = || format!("cannot watch {}; create that folder, or change `path` under [source]", path.display());
        let root = path.canonicalize().with_context(remedy)?;
        ensure!(root.is_dir(), remedy());
        let (sender, notifications) = mpsc::sync_channel(MOST_NOTIFICATIONS);
        let notify = sender.clone();
        let kinds = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        let notifier = RecommendedWatcher::new(
            move |event: notify::Result<_>| drop(event.map(|event| notify.try_send(event))),
            kinds,
        )
        .and_then(|mut notifier| notifier.watch(&root, RecursiveMode::Recursive).map(|()| notifier))
        .inspect_err(|error| tracing::warn!("no notifications for {}, so it is only scanned: {error}", root.display()));
        Ok(Self {
            root,
            settle: Duration::from_secs_f64(settings.settle_s.0),
            notifications,
            _notifier: (notifier.ok(), sender),
            candidates: HashMap::new(),
            next_scan: Instant::now(),
            unlisted: HashSet::new(),
        })
    }

    /// The folder.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// How long a file must stay unchanged.
    pub fn settle(&self) -> Duration {
        self.settle
    }

    /// The files that were seen and are not complete yet, less those that are known to be open for writing.
    pub fn settling(&self) -> impl Iterator<Item = &Arc<Path>> {
        self.candidates.iter().filter(|(_, candidate)| candidate.writer != Writer::Busy).map(|(path, _)| path)
    }

    /// Looks for files that `is_known` does not know, and returns without handing any on.
    pub fn scan(&mut self, is_known: &dyn Fn(&Listed) -> bool) {
        let (began, mut unlisted) = (Instant::now(), HashSet::new());
        for entry in walk(&self.root) {
            match entry {
                Ok(file) if is_known(&file) => {}
                Ok(file) => {
                    let candidate =
                        Candidate { stamp: Some(file.stamp), unchanged_since: began, writer: Writer::Unknown };
                    self.candidates.entry(file.path).or_insert(candidate);
                }
                Err(failure) => {
                    // A file that was moved away during the scan is no fault.
                    let is_news = !self.unlisted.contains(&failure.path);
                    if is_news && (Path::new(&failure.path).exists() || !self.root.exists()) {
                        tracing::warn!("cannot list {failure}");
                    }
                    unlisted.insert(failure.path);
                }
            }
        }
        self.unlisted = unlisted;
        self.next_scan = Instant::now() + SHORTEST_SCAN_INTERVAL.max(began.elapsed() * IDLE_PER_SCAN);
    }

    /// Waits up to `wait` for news, and returns the complete files that `is_known` does not know.
    pub fn poll(&mut self, wait: Duration, is_known: &dyn Fn(&Listed) -> bool) -> Vec<Listed> {
        let first = self.notifications.recv_timeout(wait).ok();
        for event in first.into_iter().chain(self.notifications.try_iter().take(MOST_NOTIFICATIONS)).collect::<Vec<_>>()
        {
            self.note(event);
        }
        if Instant::now() >= self.next_scan {
            self.scan(is_known);
        }
        self.refresh(is_known);

        // A file that is still settling may be the older one, and must not be made late by a quicker one.
        let is_settling = |candidate: &&Candidate| candidate.writer == Writer::Unknown && !self.is_complete(candidate);
        let hold_from = self.candidates.values().filter(is_settling).map(|candidate| candidate.unchanged_since).min();
        let is_due = |candidate: &Candidate| {
            self.is_complete(candidate) && hold_from.is_none_or(|from| candidate.unchanged_since < from)
        };
        let due = self.candidates.iter().filter(|(_, candidate)| is_due(candidate));
        let due: Vec<_> =
            due.filter_map(|(path, candidate)| Some(Listed { path: path.clone(), stamp: candidate.stamp? })).collect();
        due.iter().for_each(|file| _ = self.candidates.remove(&file.path));
        due
    }

    fn is_complete(&self, candidate: &Candidate) -> bool {
        let unchanged = candidate.unchanged_since.elapsed();
        match candidate.writer {
            Writer::Done => true,
            Writer::Unknown => unchanged >= self.settle,
            Writer::Busy => unchanged >= ABANDONED.max(self.settle),
        }
    }

    fn note(&mut self, event: notify::Event) {
        if event.need_rescan() {
            self.candidates.values_mut().for_each(|candidate| candidate.writer = Writer::Unknown);
            self.next_scan = Instant::now();
        }
        let writer = match event.kind {
            EventKind::Access(AccessKind::Close(notify::event::AccessMode::Write))
            | EventKind::Modify(ModifyKind::Name(_)) => Writer::Done,
            EventKind::Modify(ModifyKind::Data(_)) => Writer::Busy,
            EventKind::Create(_) => Writer::Unknown,
            _ => return,
        };
        let Some(path) = event.paths.last() else { return };
        if let Some(candidate) = self.candidates.get_mut(path.as_path()) {
            (candidate.writer, candidate.stamp) = (writer, None);
        } else if path.is_dir() {
            self.next_scan = Instant::now();
        } else if !self.is_passed_over(path) {
            self.candidates
                .insert(path.as_path().into(), Candidate { stamp: None, unchanged_since: Instant::now(), writer });
        }
    }

    fn is_passed_over(&self, path: &Path) -> bool {
        let mut below_root = path.ancestors().take_while(|ancestor| *ancestor != self.root);
        below_root.any(|part| is_temporary(part.file_name().unwrap_or_default()) || is_output_folder(part))
    }

    /// Notes which candidates have changed, and forgets those that are gone, empty or known.
    fn refresh(&mut self, is_known: &dyn Fn(&Listed) -> bool) {
        let (now, mut being_written) = (Instant::now(), None);
        self.candidates.retain(|path, candidate| {
            // NFS answers `stat` from a cache, but asks the server when a file is opened.
            let metadata = fs::metadata(path).ok().filter(fs::Metadata::is_file);
            let Some(metadata) =
                metadata.map(|cached| File::open(path).and_then(|file| file.metadata()).unwrap_or(cached))
            else {
                return false;
            };
            let file = Listed { path: path.clone(), stamp: (&metadata).into() };
            match candidate.stamp.replace(file.stamp) {
                Some(last) if last == file.stamp => {}
                Some(last) if candidate.writer == Writer::Done && last.bytes == file.stamp.bytes => {}
                Some(_) if candidate.writer == Writer::Done => {
                    (candidate.writer, candidate.unchanged_since) = (Writer::Unknown, now)
                }
                _ => candidate.unchanged_since = now,
            }
            let is_about_due =
                candidate.writer == Writer::Unknown && candidate.unchanged_since.elapsed() >= self.settle.mul_f64(0.9);
            if is_about_due && being_written.get_or_insert_with(files_open_for_writing).contains(&**path) {
                candidate.writer = Writer::Busy;
            }
            let age_s = Timestamp::now().since(Timestamp::from_nanos(file.stamp.modified_ns));
            let is_just_created = file.stamp.bytes == 0 && age_s.abs() < 60.0;
            !is_just_created && !is_known(&file)
        });
    }
}

/// As far as this user may see. It finds a writer that opened its file before the daemon started.
fn files_open_for_writing() -> HashSet<PathBuf> {
    let entries = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten();
    let descriptors = entries("/proc".into()).flat_map(|process| entries(process.path().join("fd")));
    let writable = descriptors.filter(|link| link.metadata().is_ok_and(|link| link.permissions().mode() & 0o200 != 0));
    writable.filter_map(|link| fs::read_link(link.path()).ok()).collect()
}
