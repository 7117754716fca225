//! Writes a span's products on threads of its own, and moves the sinks' watermarks.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Context,
    journal::Claim,
    plans::Planned,
    queue::{self, WhenFull},
};
use crate::{
    engine::{Input, RowMajor},
    signal::{Clock, Rows, overlap, row_count},
    sinks::Sink,
};

/// How often the disk is looked at, and a failed sink is tried again.
const INTERVAL: Duration = Duration::from_secs(1);
/// Inverting and saving a large stack takes seconds, and what comes meanwhile must be neither dropped nor held up.
const STACKING_BYTES: usize = 512 << 20;
const MOST_THREADS: usize = 4;
const QUEUE_BYTES: usize = 256 << 20;

enum Order {
    Write { tap: usize, rows: Rows, values: RowMajor, clock: Clock },
    Checkpoint,
}

/// The engine's end of the writer. Dropping it completes the open files and gives the span back.
pub struct Products {
    /// For each tap, the rows that are still wanted.
    wanted: Vec<Rows>,
    planned: Planned,
    is_done: Arc<AtomicBool>,
    orders: queue::Sender<Order>,
}

impl Products {
    pub fn start(context: &Arc<Context>, claim: &Claim, planned: &Planned) -> Result<Self> {
        let (span, graph) = (&claim.span, &planned.graph);
        let wanted = |(tap, sink): (usize, &crate::config::Entry<_>)| {
            let (owned, rate) = (graph.tap_rows(tap, &span.owned), graph.taps[tap].rate());
            // A sink that is new starts where detection stands.
            let (saved_rate, saved) =
                span.saved_until.get(&sink.name).copied().unwrap_or((claim.layout.rate, span.detected_until));
            saved_rate.per(rate).output_row(saved).max(owned.start)..owned.end
        };
        let wanted: Vec<Rows> = planned.config.sinks.iter().enumerate().map(wanted).collect();
        let bytes = QUEUE_BYTES + if graph.taps.iter().any(|tap| tap.frames.is_some()) { STACKING_BYTES } else { 0 };
        let (orders, received) =
            queue::bounded(bytes, if span.is_live { WhenFull::DropUnlessAhead } else { WhenFull::Wait });
        let is_done = Arc::<AtomicBool>::default();
        let mut writer = Writer {
            context: context.clone(),
            planned: planned.clone(),
            span: claim.id,
            owned: span.owned.clone(),
            tag: claim.tag.clone(),
            sinks: wanted.iter().map(|_| None).collect(),
            failures: vec![None; wanted.len()],
            saved: wanted.iter().map(|rows| rows.start).collect(),
            stored: Vec::new(),
            is_stopped: false,
            next_check: Instant::now(),
        };
        writer.store_watermarks();
        let ending = is_done.clone();
        // A pool of its own, or the stages would queue behind the inversion of a stack.
        let threads = rayon::current_num_threads().min(MOST_THREADS);
        rayon::ThreadPoolBuilder::new().num_threads(threads).thread_name(|_| "products".into()).build()?.spawn(
            move || {
                received.for_each(|order| writer.obey(order));
                writer.close(ending.load(Relaxed));
            },
        );
        Ok(Self { wanted, planned: planned.clone(), is_done, orders })
    }

    /// The oldest source row that a sink still wants.
    pub fn resume_row(&self) -> i64 {
        let graph = &self.planned.graph;
        let rows = self
            .wanted
            .iter()
            .zip(&graph.taps)
            .map(|(rows, tap)| graph.source.rate().per(tap.rate()).input_row(rows.start));
        rows.min().unwrap_or(i64::MAX)
    }

    pub fn write(&mut self, tap: usize, input: Input, rows: Rows, clock: &Clock) {
        let (rows, graph) = (overlap(&rows, &self.wanted[tap]), &self.planned.graph);
        if rows.is_empty() {
            return;
        }
        let stride = graph.source.rate().per(graph.taps[tap].rate());
        let clock = clock.covering(&(stride.input_row(rows.start - 2)..stride.input_row(rows.end + 2)));
        let (values, count) = (input.row_major(rows.clone()), row_count(&rows));
        let bytes = size_of_val(&values[..]);
        let share_s = graph.taps[tap].rate().seconds(count as i64) / graph.taps.len() as f64;
        if !self.orders.send(Order::Write { tap, rows, values, clock }, bytes, share_s) {
            count_dropped(count);
        }
    }

    pub fn checkpoint(&mut self) {
        self.orders.send(Order::Checkpoint, 0, 0.0);
    }

    /// The span is done once its files are.
    pub fn finish(self) {
        self.is_done.store(true, Relaxed);
    }
}

fn count_dropped(rows: usize) {
    metrics::counter!("strainwatch_dropped_rows_total", "at" => "products").increment(rows as u64);
}

struct Writer {
    context: Arc<Context>,
    planned: Planned,
    span: i64,
    owned: Rows,
    tag: String,
    /// `None` until a sink is needed, and after it has failed.
    sinks: Vec<Option<Box<dyn Sink>>>,
    /// For each sink, its last failure and when that was, until it completes a file again.
    failures: Vec<Option<(String, Instant)>>,
    /// Each sink's watermark, now and as last stored.
    saved: Vec<i64>,
    stored: Vec<i64>,
    is_stopped: bool,
    next_check: Instant,
}

impl Writer {
    fn obey(&mut self, order: Order) {
        let Order::Write { tap, rows, values, clock } = order else { return self.each_sink(|sink| sink.checkpoint()) };
        if Instant::now() >= self.next_check {
            self.next_check = Instant::now() + INTERVAL;
            self.is_stopped = !self.context.plans.config().storage.has_room(&self.context.folder);
            if self.is_stopped {
                self.each_sink(|sink| sink.checkpoint());
            }
            self.store_watermarks();
        }
        if self.is_stopped || self.failures[tap].as_ref().is_some_and(|(_, at)| at.elapsed() < INTERVAL) {
            count_dropped(row_count(&rows));
            (self.sinks[tap], self.saved[tap]) = (None, rows.end);
            return;
        }
        let Planned { config, graph, .. } = &self.planned;
        self.sinks[tap].get_or_insert_with(|| config.open_sink(graph, tap, &self.owned, &self.tag));
        self.with_sink(tap, |sink| sink.write(rows.start, &values, &clock));
    }

    fn each_sink(&mut self, act: impl Fn(&mut dyn Sink) -> Result<()>) {
        (0..self.sinks.len()).for_each(|tap| self.with_sink(tap, &act));
    }

    fn with_sink(&mut self, tap: usize, act: impl FnOnce(&mut dyn Sink) -> Result<()>) {
        let Some(sink) = &mut self.sinks[tap] else { return };
        let outcome = act(&mut **sink);
        let (bytes, saved) =
            (sink.take_products().iter().map(|product| product.bytes).sum::<u64>(), sink.saved_until());
        if let Err(error) = outcome {
            metrics::counter!("strainwatch_product_failures_total").increment(1);
            self.sinks[tap] = None;
            return self.set_failure(tap, Some((format!("{error:#}"), Instant::now())));
        }
        self.saved[tap] = self.saved[tap].max(saved);
        if bytes > 0 {
            self.set_failure(tap, None);
            metrics::counter!("strainwatch_product_bytes_total").increment(bytes);
            // Only the newest file may be unknown to the journal: a restart writes that one again, under its name.
            self.store_watermarks();
            self.context.committer.settle(super::DISK_PATIENCE);
        }
    }

    fn set_failure(&mut self, tap: usize, failure: Option<(String, Instant)>) {
        self.failures[tap] = failure;
        self.context
            .status
            .set_trouble("products", self.failures.iter().flatten().next().map(|(cause, _)| cause.clone()));
    }

    fn store_watermarks(&mut self) {
        if self.saved != self.stored {
            let sinks = self.planned.config.sinks.iter().zip(&self.planned.graph.taps).zip(&self.saved);
            self.context
                .journal
                .saved(self.span, sinks.map(|((sink, tap), &row)| (sink.name.clone(), (tap.rate(), row))).collect());
            self.stored.clone_from(&self.saved);
        }
    }

    fn close(mut self, is_done: bool) {
        self.each_sink(|sink| if is_done { sink.finish() } else { sink.checkpoint() });
        self.store_watermarks();
        self.sinks.clear();
        self.context.journal.release(self.span, is_done);
    }
}
