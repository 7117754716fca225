//! Puts the files of the watched folder on the timeline, and keeps the ledger of those that were taken in.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64;

use super::{Context, plans};
use crate::{
    archive::{
        Archive, Described, FileStamp, Listed, Piece, PieceReader, Placement, Segment, Unreadable, arrivals, describe,
        tolerances,
    },
    engine::{Arrival, Break, Fit},
    formats::{self, ArraySettings},
    signal::Timestamp,
    sources::directory::Watcher,
    store::{Change, LedgerEntry},
};

const TICK: Duration = Duration::from_millis(100);
/// An unreadable file is tried again this often, as the cause may pass: a permission, or a server.
const RETRY: Duration = Duration::from_secs(60);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// The ledger remembers this many of the newest files after they are deleted, to know them if they come back.
const REMEMBERED: usize = 10_000;

/// Takes files until the daemon stops.
pub fn run(
    context: &Arc<Context>,
    mut watcher: Watcher,
    ledger: BTreeMap<PathBuf, LedgerEntry>,
    is_first_start: bool,
) -> Result<()> {
    let mut intake = Intake {
        context,
        array: context.plans.config().array.clone(),
        root: watcher.root().into(),
        ledger,
        passed_over: HashMap::new(),
        being_read: Vec::new(),
        waiting: Vec::new(),
        quiet: HashSet::new(),
        before_lone_file: None,
        last_late: None,
    };
    let (mut is_starting, mut pruned) = (is_first_start, Instant::now());
    watcher.scan(&|file| intake.is_known(file));
    intake.quiet.extend(watcher.settling().filter(|_| is_first_start).cloned());
    loop {
        let is_last_round = context.is_stopping.load(Relaxed);
        let complete = watcher.poll(if is_last_round { Duration::ZERO } else { TICK }, &|file| intake.is_known(file));
        intake.read_headers(complete);
        intake.place_waiting(watcher.settle());
        if is_starting && intake.waiting.is_empty() && !watcher.settling().any(|path| intake.quiet.contains(path)) {
            (is_starting, intake.quiet) = (false, HashSet::new());
            context.committer.submit([Change::Started]);
        }
        if is_last_round {
            return Ok(());
        }
        if pruned.elapsed() > PRUNE_INTERVAL {
            intake.prune();
            pruned = Instant::now();
        }
    }
}

struct Waiting {
    described: Described,
    entry: LedgerEntry,
    since: Instant,
}

struct Intake<'a> {
    context: &'a Context,
    array: ArraySettings,
    root: PathBuf,
    ledger: BTreeMap<PathBuf, LedgerEntry>,
    /// Files that are no recordings and, with when they were last tried, those that are unreadable.
    passed_over: HashMap<Arc<Path>, (FileStamp, Option<Instant>)>,
    /// Files that have changed while a reader has them open, which hides the change.
    being_read: Vec<Listed>,
    waiting: Vec<Waiting>,
    /// The files that were there at the very first start.
    quiet: HashSet<Arc<Path>>,
    /// Where the segment before the open one ended, while the open one is a single file, which may be wild.
    before_lone_file: Option<Timestamp>,
    /// Where the last late file ended and when it came, if none has come in order since.
    last_late: Option<(Timestamp, Instant)>,
}

impl Intake<'_> {
    fn key<'p>(&self, file: &'p Listed) -> &'p Path {
        file.path.strip_prefix(&self.root).unwrap_or(&file.path)
    }

    fn is_known(&self, file: &Listed) -> bool {
        let is_resting = |tried: &Option<Instant>| tried.is_none_or(|tried| tried.elapsed() < RETRY);
        self.ledger.get(self.key(file)).is_some_and(|entry| entry.stamp == file.stamp)
            || self.passed_over.get(&file.path).is_some_and(|(stamp, tried)| *stamp == file.stamp && is_resting(tried))
            || self.waiting.iter().any(|waiting| waiting.described.file == *file)
    }

    fn read_headers(&mut self, mut files: Vec<Listed>) {
        self.being_read.retain(|old| files.iter().all(|new| new.path != old.path));
        files.append(&mut self.being_read);
        self.being_read.extend(files.extract_if(.., |file| PieceReader::is_open_anywhere(&file.path)));
        let read: Vec<_> = files.par_iter().map(|file| read_header(file, &self.array)).collect();
        for (file, outcome) in files.into_iter().zip(read) {
            match outcome {
                Ok(Some(waiting)) => self.waiting.push(waiting),
                Ok(None) => drop(self.passed_over.insert(file.path, (file.stamp, None))),
                Err(error) => self.pass_over(&file, error),
            }
        }
    }

    fn pass_over(&mut self, file: &Listed, error: anyhow::Error) {
        let before = self.passed_over.insert(file.path.clone(), (file.stamp, Some(Instant::now())));
        if before.is_none_or(|(stamp, _)| stamp != file.stamp) && file.path.exists() {
            super::status::note_unreadable(&Unreadable::new(&file.path, error));
        }
    }

    /// Places the waiting files in time order. One that would leave a gap first waits `patience` for it to be filled.
    fn place_waiting(&mut self, patience: Duration) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting
            .sort_by_key(|file| std::cmp::Reverse((file.entry.times.start, std::cmp::Reverse(file.entry.times.end))));
        let mut late = Vec::new();
        while let Some(file) =
            waiting.pop_if(|file| file.since.elapsed() >= patience || !self.leaves_a_gap(&file.described))
        {
            match self.place(&file) {
                Ok(false) => self.enter(&file),
                Ok(true) => late.push(file),
                Err(error) => self.pass_over(&file.described.file, error),
            }
        }
        self.waiting = waiting;
        self.fill_in(&late);
    }

    fn leaves_a_gap(&self, file: &Described) -> bool {
        let fit = self
            .context
            .journal
            .head()
            .map(|(_, head)| head.fit(&arrivals(std::slice::from_ref(file))[0].0, tolerances(&self.array)));
        matches!(fit, Some(Fit::Follows(1..) | Fit::Breaks(Break::LongGap))) && !self.quiet.contains(&file.file.path)
    }

    /// Appends a file to the live timeline, unless it is a copy, or is late, which it says.
    fn place(&mut self, Waiting { described, entry, .. }: &Waiting) -> Result<bool> {
        let (file, journal) = (&described.file, &self.context.journal);
        let is_out_of_order =
            journal.head().is_some_and(|(_, head)| head.end.since(entry.times.start) > self.array.max_jitter_s.0);
        if is_out_of_order {
            let twins = self.ledger.iter().filter(|(_, old)| old.times == entry.times && old.ends == entry.ends);
            let twins: Vec<_> = twins.map(|(path, _)| self.root.join(path)).collect();
            if !twins.is_empty() {
                twins.iter().filter(|twin| !twin.exists()).for_each(|twin| journal.moved(twin, file));
                note_copy(file);
                return Ok(false);
            }
            let has_grown = |old: &LedgerEntry| old.ends[0] == entry.ends[0] && old.times.end < entry.times.end;
            if self
                .ledger
                .get(self.key(file))
                .is_some_and(|old| old.times.start == entry.times.start && !has_grown(old))
            {
                return Ok(true);
            }
        }
        for (index, (arrival, _, file_row)) in arrivals(std::slice::from_ref(described)).into_iter().enumerate() {
            let quiet = self.quiet.contains(&file.path);
            let cause = match self.placement(&arrival, file, file_row)? {
                Some(Placement::Append { gap, repeated }) => {
                    self.context.status.note_gap(&arrival, gap);
                    journal.append_file(&arrival.skip(repeated), gap, file, file_row + repeated, quiet);
                    (self.before_lone_file, self.last_late) = (None, None);
                    continue;
                }
                Some(Placement::Duplicate) => {
                    note_copy(file);
                    continue;
                }
                Some(Placement::Late | Placement::Break(Break::NewAcquisition))
                    if index == 0 && is_out_of_order && !self.is_the_true_present(&arrival) =>
                {
                    return Ok(true);
                }
                Some(Placement::Late) => Some(Break::ClockStep),
                Some(Placement::Break(cause)) => Some(cause),
                None => None,
            };
            (self.before_lone_file, self.last_late) = (journal.head().map(|(_, head)| head.end), None);
            self.context.begin_segment(&arrival, cause);
            journal.append_file(&arrival, 0, file, file_row, quiet);
        }
        self.context.status.note_arrival(entry.times.end.since(entry.times.start));
        Ok(false)
    }

    /// `None` if there is no segment yet.
    fn placement(&self, arrival: &Arrival, file: &Listed, file_row: usize) -> Result<Option<Placement>> {
        let Some((id, timeline)) = self.context.journal.head() else { return Ok(None) };
        let (rate, slack_s) = (timeline.layout.rate, 2.0 * self.array.max_jitter_s.0);
        let row = |time: Timestamp| timeline.rows.end + rate.rows(time.since(timeline.end));
        let pieces = self
            .context
            .journal
            .pieces(id, &(row(arrival.start.plus(-slack_s)) - 1..row(arrival.end.plus(slack_s)) + 1));
        Segment { timeline, pieces }.place_file(arrival, file, file_row, &self.array).map(Some)
    }

    /// Whether a file that looks late shows that the timeline is wrong: it carries on from before one wild file, or
    /// it follows another late one at the pace of real time while nothing else comes.
    fn is_the_true_present(&self, arrival: &Arrival) -> bool {
        let length_s = arrival.end.since(arrival.start);
        let follows =
            |end: Timestamp| (-self.array.max_jitter_s.0..=1.5 * length_s).contains(&arrival.start.since(end));
        self.before_lone_file.is_some_and(follows)
            || self.last_late.is_some_and(|(end, came)| follows(end) && came.elapsed().as_secs_f64() > length_s / 2.0)
    }

    /// Late files are processed apart, as time allows, and raise no alert.
    fn fill_in(&mut self, late: &[Waiting]) {
        for group in late.chunk_by(|a, b| b.entry.times.start.since(a.entry.times.end) <= self.array.max_jitter_s.0) {
            let is_late = |piece: &&Piece| group.iter().any(|file| file.described.file == piece.file);
            for segment in self.with_neighbours(group).segments {
                let mut pieces = segment.pieces.iter().filter(is_late).map(|piece| piece.rows.clone());
                let Some(first) = pieces.next() else { continue };
                let owned = first.start..pieces.next_back().unwrap_or(first).end;
                let [start, end] = [owned.start, owned.end].map(|row| segment.timeline.clock.time(row));
                let slack_s = self.array.max_jitter_s.0.max(segment.timeline.layout.rate.seconds(1));
                let overlaps = |old: &LedgerEntry| old.times.end.since(start).min(end.since(old.times.start)) > slack_s;
                self.context.journal.add_late(segment, owned, self.ledger.values().any(overlaps));
            }
        }
        for file in late {
            let how =
                if self.ledger.contains_key(self.key(&file.described.file)) { "was rewritten" } else { "is late" };
            tracing::warn!("{} {how}; it is processed apart, and raises no alert", file.described.file.path.display());
            metrics::counter!("strainwatch_late_files_total").increment(1);
            self.last_late = Some((file.entry.times.end, Instant::now()));
            self.enter(file);
        }
    }

    /// Arranges consecutive late files with the files around them, which give their lead-in and lead-out.
    fn with_neighbours(&self, group: &[Waiting]) -> Archive {
        let mut files: Vec<_> = group.iter().map(|file| file.described.clone()).collect();
        let (start, end) = (group[0].entry.times.start, group[group.len() - 1].entry.times.end);
        let reach_s = plans::plan(self.context, &files[0].header.layout)
            .map_or(0.0, |planned| planned.graph.lead_in_s() + planned.graph.latency_s());
        let is_neighbour = |old: &LedgerEntry| {
            let (before_s, after_s) = (start.since(old.times.end), old.times.start.since(end));
            [before_s, after_s].iter().any(|apart_s| (-self.array.max_jitter_s.0..reach_s).contains(apart_s))
        };
        let neighbours = self.ledger.iter().filter(|(_, old)| is_neighbour(old));
        let neighbours = neighbours.map(|(path, old)| Listed { path: self.root.join(path).into(), stamp: old.stamp });
        let neighbours = neighbours.filter(|old| files.iter().all(|file| file.file.path != old.path));
        files.extend(describe(&neighbours.collect::<Vec<_>>(), &self.array).0);
        Archive::arrange(&files, &self.array)
    }

    fn enter(&mut self, Waiting { described, entry, .. }: &Waiting) {
        let key = self.key(&described.file).to_owned();
        metrics::counter!("strainwatch_files_total").increment(1);
        self.passed_over.remove(&described.file.path);
        self.context.committer.submit([Change::Ledger(key.clone(), Some(entry.clone()))]);
        self.ledger.insert(key, entry.clone());
    }

    fn prune(&mut self) {
        self.passed_over.retain(|path, _| path.exists());
        let mut by_age: Vec<_> = self.ledger.iter().map(|(path, entry)| (entry.times.end, path.clone())).collect();
        by_age.sort();
        // With even the newest file gone, the folder may be a share that is not mounted.
        if by_age.last().is_some_and(|(_, newest)| self.root.join(newest).exists()) {
            by_age.truncate(by_age.len().saturating_sub(REMEMBERED));
            for (_, path) in by_age.into_iter().filter(|(_, path)| !self.root.join(path).exists()) {
                self.ledger.remove(&path);
                self.context.committer.submit([Change::Ledger(path, None)]);
            }
        }
    }
}

fn note_copy(file: &Listed) {
    tracing::info!("{} repeats data that were taken in already", file.path.display());
    metrics::counter!("strainwatch_duplicate_files_total").increment(1);
}

fn read_header(file: &Listed, array: &ArraySettings) -> Result<Option<Waiting>> {
    let Some(recording) = formats::open(&file.path, array)? else { return Ok(None) };
    let header = recording.header().clone();
    let (first, last, width) = (&header.runs[0], &header.runs[header.runs.len() - 1], header.layout.width());
    // The middle of a fibre is the least likely to be dead.
    let channels = (width / 2).saturating_sub(8)..(width / 2 + 8).min(width);
    let digest = |row: usize| {
        let block = recording.read(row..row + 1, channels.clone())?;
        anyhow::Ok(xxh3_64(bytemuck::cast_slice(
            &channels.clone().map(|channel| block.value(0, channel)).collect::<Vec<_>>(),
        )))
    };
    let entry = LedgerEntry {
        stamp: file.stamp,
        times: first.start..last.end,
        ends: [digest(first.rows.start)?, digest(last.rows.end - 1)?],
    };
    Ok(Some(Waiting { described: Described { file: file.clone(), header }, entry, since: Instant::now() }))
}
