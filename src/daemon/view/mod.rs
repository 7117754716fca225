//! What the dashboard shows of the data: a waterfall, the detection functions, the channels' health and new events.
//!
//! The live worker only passes on references to its blocks, and drops them if this thread has fallen behind.

mod health;
mod history;
mod waterfall;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use health::Checkup;
use history::History;
pub use history::{Changes, Cursor, Summary};
use waterfall::Waterfall;
pub use waterfall::{LEVELS, TOP_DB};

use super::{
    mishap::contained,
    queue::{self, WhenFull},
};
use crate::{
    engine::{Graph, Score},
    plot::Band,
    signal::{Block, Clock, Event},
};

/// The blocks that may wait for the view. Light stages can take in a file faster than its one thread does.
const QUEUE_BYTES: usize = 256 << 20;

/// What the live stages took in and showed in one step.
pub struct Step {
    pub graph: Arc<Graph>,
    pub segment: i64,
    pub taken: Option<Taken>,
    /// For each node.
    pub scores: Vec<Vec<Score>>,
}

/// A block, and where it lies in its segment.
pub struct Taken {
    pub first_row: i64,
    pub block: Arc<Block>,
    pub clock: Clock,
}

pub struct View {
    history: Arc<Mutex<History>>,
    steps: Mutex<queue::Sender<Step>>,
}

impl View {
    /// Its thread ends when it is dropped.
    pub(super) fn start(band: Option<Band>) -> std::io::Result<Self> {
        let (history, (steps, received)) =
            (Arc::<Mutex<History>>::default(), queue::bounded(QUEUE_BYTES, WhenFull::DropUnlessAhead));
        let mut watcher = Watcher { history: history.clone(), band, watching: None };
        std::thread::Builder::new().name("view".into()).spawn(move || {
            for step in received {
                if contained(|| watcher.take(step)).is_none() {
                    watcher.watching = None;
                }
            }
        })?;
        Ok(Self { history, steps: steps.into() })
    }

    /// Never waits.
    pub(super) fn offer(&self, step: Step) {
        let bytes = step.taken.as_ref().map_or(0, |taken| taken.block.samples.bytes().len());
        if step.taken.is_some() || step.scores.iter().any(|scores| !scores.is_empty()) {
            lock(&self.steps).send(step, bytes, 0.0);
        }
    }

    pub(super) fn note_event(&self, event: &Event) {
        lock(&self.history).add_event(event.into());
    }

    /// Whether every channel that the stages read was constant or invalid throughout the last probe.
    pub(super) fn is_all_dead(&self) -> bool {
        lock(&self.history).is_all_dead()
    }

    /// What has changed since a page last asked.
    pub fn changes(&self, cursor: &Cursor) -> Changes {
        lock(&self.history).changes(cursor)
    }
}

fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Watcher {
    history: Arc<Mutex<History>>,
    band: Option<Band>,
    watching: Option<Watching>,
}

/// The state for one acquisition.
struct Watching {
    graph: Arc<Graph>,
    waterfall: Waterfall,
    checkup: Checkup,
    /// The segment and row after the last that was shown.
    next: (i64, i64),
}

impl Watching {
    fn continues(&self, step: &Step) -> bool {
        let (old, new) = (&self.graph, &step.graph);
        let is_alike = Arc::ptr_eq(old, new)
            || (old.source.layout.same_acquisition(&new.source.layout)
                && old.channels_in_use() == new.channels_in_use());
        let steps_back =
            |taken: &Taken| step.segment != self.next.0 && self.waterfall.is_past(taken.clock.time(taken.first_row));
        is_alike && !step.taken.as_ref().is_some_and(steps_back)
    }
}

impl Watcher {
    fn take(&mut self, step: Step) {
        self.watching.take_if(|watching| !watching.continues(&step));
        let Step { graph, segment, taken, scores } = step;
        let watching = self.watching.get_or_insert_with(|| {
            let (layout, channels) = (&graph.source.layout, graph.channels_in_use());
            let waterfall = Waterfall::new(layout, channels.clone(), self.band);
            lock(&self.history).begin(waterfall.describe(layout));
            let checkup = Checkup::new(layout, channels, waterfall.channels_per_place());
            Watching { graph: graph.clone(), waterfall, checkup, next: (i64::MIN, 0) }
        });
        let (mut columns, mut health) = (Vec::new(), None);
        if let Some(Taken { first_row, block, clock }) = taken {
            // After a reload or a jump, the stages read their lead-in again.
            let next = (watching.next.0 == segment).then_some(watching.next.1);
            let rows = first_row.max(next.unwrap_or(first_row))..first_row + block.rows() as i64;
            if !rows.is_empty() {
                watching.next = (segment, rows.end);
                let missing = next.map_or(i64::MAX, |next| rows.start - next);
                columns = watching.waterfall.take(&block, first_row, rows.clone(), missing, &clock);
                health = watching.checkup.take(&block, first_row, rows);
            }
        }
        // The live worker notes events under this lock, so it is held for a column at a time.
        columns.into_iter().for_each(|(bin, powers)| lock(&self.history).add_column(bin, &powers));
        let detectors = graph.nodes.iter().zip(&scores).filter(|(node, _)| node.is_detector());
        let mut history = lock(&self.history);
        history.add_scores(detectors.map(|(node, scores)| (&*node.name, &scores[..])).collect());
        health.into_iter().for_each(|health| history.set_health(health));
        drop(history);
        watching.graph = graph;
    }
}
