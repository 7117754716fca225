//! How the daemon is doing, for people, for `/healthz` and for the metrics.

use std::{
    collections::BTreeMap,
    sync::{
        Mutex, MutexGuard,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use metrics::{counter, gauge};
use serde::{Deserialize, Serialize};

use super::{Context, workers::Load};
use crate::{
    archive::Unreadable,
    config::Config,
    engine::{Arrival, Break},
    net::Throttle,
    signal::Timestamp,
    store::free_bytes,
};

const LEAST_STALE_S: f64 = 30.0;
/// The load must be over 1 for this much work before the machine is called too slow.
const OVERLOAD_AFTER_S: f64 = 30.0;
/// `/healthz` fails for this long after data were shed.
const SHED_MEMORY: Duration = Duration::from_secs(600);

/// The daemon at one moment.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Snapshot {
    /// The array's name.
    pub array: String,
    /// The time of the newest sample that every stage has taken in.
    pub data_time: Option<Timestamp>,
    /// Whether any data have arrived since the start. Until then, `data_time` is that of an earlier run.
    pub has_data_arrived: bool,
    /// Seconds since data last arrived, or since the start.
    pub silent_s: f64,
    /// Seconds of data that have arrived and wait for the stages.
    pub lag_s: f64,
    /// Seconds of data that were skipped or came late, and wait to be filled in.
    pub backfill_s: f64,
    /// The stages' time as a fraction of real time.
    pub load: Option<f64>,
    /// The array's channels.
    pub channels: usize,
    /// Those that are not dead.
    pub live_channels: usize,
    /// The room left on the output folder's disk.
    pub free_bytes: Option<u64>,
    /// The size of the spool.
    pub spool_bytes: u64,
    /// The alerts that wait for each endpoint.
    pub outbox: Vec<(String, usize)>,
    /// What is wrong, by subject. The daemon is healthy if nothing is.
    pub troubles: BTreeMap<String, String>,
}

struct State {
    snapshot: Snapshot,
    last_arrival: Instant,
    /// The length of the last file.
    arrival_s: f64,
    channels_counted: Option<Instant>,
    sustained_load: Option<f64>,
}

/// Shared between the daemon's threads and whoever watches it.
pub struct Status {
    state: Mutex<State>,
    beats: AtomicU64,
    gap_log: Throttle,
}

impl Status {
    pub(super) fn new(config: &Config, arrival_s: f64) -> Self {
        let snapshot = Snapshot { array: config.array.name.clone(), ..Snapshot::default() };
        let state =
            State { snapshot, last_arrival: Instant::now(), arrival_s, channels_counted: None, sustained_load: None };
        Self { state: state.into(), beats: AtomicU64::new(0), gap_log: Throttle::default() }
    }

    /// The state as of the last [`tend`](super::Daemon::tend).
    pub fn snapshot(&self) -> Snapshot {
        self.lock().snapshot.clone()
    }

    /// Rises for as long as the live stages are not stuck.
    pub fn beats(&self) -> u64 {
        self.beats.load(Relaxed)
    }

    /// Raises or clears a trouble, and logs when it comes and goes.
    pub fn set_trouble(&self, subject: &str, trouble: Option<String>) {
        let troubles = &mut self.lock().snapshot.troubles;
        match trouble {
            Some(trouble) => {
                if troubles.insert(subject.into(), trouble.clone()).is_none() {
                    tracing::error!("{trouble}");
                }
            }
            None => {
                troubles.remove(subject).into_iter().for_each(|trouble| tracing::info!("no longer true: {trouble}"))
            }
        }
    }

    pub(super) fn beat(&self) {
        self.beats.fetch_add(1, Relaxed);
    }

    pub(super) fn note_arrival(&self, length_s: f64) {
        let mut state = self.lock();
        (state.last_arrival, state.arrival_s) = (Instant::now(), length_s);
        state.snapshot.has_data_arrived = true;
    }

    pub(super) fn arrival_s(&self) -> f64 {
        self.lock().arrival_s
    }

    pub(super) fn note_gap(&self, after: &Arrival, rows: i64) {
        if rows > 0 {
            counter!("strainwatch_gaps_total").increment(1);
            counter!("strainwatch_gap_rows_total").increment(rows as u64);
            if self.gap_log.is_due() {
                tracing::warn!("a gap of {} s before {}", after.layout.rate.seconds(rows), after.start);
            }
        }
    }

    pub(super) fn note_progress(
        &self,
        data_time: Timestamp,
        load: &Load,
        channels: usize,
        dead: impl FnOnce() -> usize,
    ) {
        gauge!("strainwatch_data_time_seconds").set(data_time.seconds());
        let mut state = self.lock();
        (state.snapshot.data_time, state.snapshot.load) = (Some(data_time), load.fraction_after(0.0));
        state.sustained_load = load.fraction_after(OVERLOAD_AFTER_S);
        if channels < 4096 || state.channels_counted.is_none_or(|counted| counted.elapsed().as_secs() >= 1) {
            (state.snapshot.channels, state.snapshot.live_channels) = (channels, channels - dead());
            state.channels_counted = Some(Instant::now());
        }
    }

    pub(super) fn refresh(&self, context: &Context) {
        context.journal.prune();
        let (config, backlog, free) = (context.plans.config(), context.journal.backlog(), free_bytes(&context.folder));
        let (spool_bytes, outbox) = (context.journal.spool_bytes().0, context.dispatcher.depths());
        let mut state = self.lock();
        let silent_s = state.last_arrival.elapsed().as_secs_f64();
        let is_stale = silent_s > config.monitor.stale_s.map_or(LEAST_STALE_S + 3.0 * state.arrival_s, |stale| stale.0);
        let overload = state.sustained_load.filter(|&load| load > 1.0);
        let old = std::mem::take(&mut state.snapshot);
        state.snapshot = Snapshot {
            silent_s,
            lag_s: backlog.live_s,
            backfill_s: backlog.backfill_s,
            free_bytes: free,
            spool_bytes,
            outbox,
            ..old
        };
        drop(state);

        self.set_trouble("data", is_stale.then(|| format!("no data have come for {silent_s:.0} s")));
        let all_dead = "every channel that the stages read is dead, so nothing can be detected";
        self.set_trouble("channels", context.view.is_all_dead().then(|| all_dead.into()));
        self.set_trouble("alerts", context.dispatcher.trouble());
        self.set_trouble("catalogue", context.committer.failure());
        let too_slow = |load| format!("this machine cannot keep up: the stages take {load:.2} times real time");
        self.set_trouble("load", overload.map(too_slow));
        let has_shed = backlog.last_shed.is_some_and(|shed| shed.elapsed() < SHED_MEMORY);
        self.set_trouble(
            "shed",
            has_shed
                .then(|| "data were shed unprocessed, as the stages are behind by more than the spool holds".into()),
        );
        let too_full = |free| {
            format!("only {} of the disk is free, so products and the spool are stopped; alerts go on", ByteSize(free))
        };
        self.set_trouble("disk", free.filter(|_| !config.storage.has_room(&context.folder)).map(too_full));
        self.snapshot().publish();
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

impl Snapshot {
    fn publish(&self) {
        let gauges = [
            ("strainwatch_healthy", Some(f64::from(self.troubles.is_empty()))),
            ("strainwatch_data_age_seconds", self.data_time.map(|time| Timestamp::now().since(time))),
            ("strainwatch_silence_seconds", Some(self.silent_s)),
            ("strainwatch_lag_seconds", Some(self.lag_s)),
            ("strainwatch_backfill_seconds", Some(self.backfill_s)),
            ("strainwatch_load_ratio", self.load),
            ("strainwatch_channels", Some(self.channels as f64)),
            ("strainwatch_live_channels", Some(self.live_channels as f64)),
            ("strainwatch_disk_free_bytes", self.free_bytes.map(|bytes| bytes as f64)),
            ("strainwatch_spool_bytes", Some(self.spool_bytes as f64)),
        ];
        for (name, value) in gauges {
            value.into_iter().for_each(|value| gauge!(name).set(value));
        }
    }
}

impl Context {
    /// Opens a segment in the journal, and says why.
    pub(super) fn begin_segment(&self, first: &Arrival, cause: Option<Break>) {
        match cause {
            Some(cause) => tracing::warn!("a new segment at {}, after {cause}: {}", first.start, first.layout),
            None => tracing::info!("data begin at {}: {}", first.start, first.layout),
        }
        counter!("strainwatch_segments_total").increment(1);
        self.journal.begin_segment(first);
    }
}

pub(super) fn note_unreadable(file: &Unreadable) {
    tracing::warn!("skipped {file}");
    counter!("strainwatch_unreadable_files_total").increment(1);
}
