//! Runs the stages over one span, from its watermarks on, and publishes what is new.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use metrics::Histogram;

use super::{
    Context,
    feed::{Fed, Feed},
    journal::Claim,
    plans::Planned,
    products::Products,
    view::{Step, Taken},
};
use crate::{
    engine::{Collector, Graph, Input, Merger, Report, Score},
    signal::{Clock, Detection, Event, Rows, Status, Timestamp},
    store::{Catalogue, Change},
};

/// With no event to store, the watermark is committed this often.
const WATERMARK_INTERVAL: Duration = Duration::from_secs(1);
/// Stored events from this long before the watermark may have detections after it.
const EVENT_REACH_S: f64 = 600.0;

/// What a step came to.
#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    Working,
    /// All that has arrived is computed.
    CaughtUp,
    /// Call [`SpanRun::finish`].
    Done,
}

pub struct SpanRun {
    context: Arc<Context>,
    id: i64,
    segment: i64,
    feed: Feed,
    results: Results,
    merger: Merger,
    has_data_ended: bool,
    committed: Instant,
    pub generation: u64,
}

impl SpanRun {
    pub fn start(context: &Arc<Context>, claim: &Claim, planned: &Planned) -> Result<Self> {
        let (span, graph) = (&claim.span, &planned.graph);
        let products = Products::start(context, claim, planned)?;
        let resume_row = products.resume_row().min(span.detected_until).max(span.owned.start);
        let warmed = span.is_live.then(|| context.plans.take_warmed(claim.id)).flatten();
        let is_usable = |feed: &Feed| Arc::ptr_eq(feed.engine.graph(), graph) && feed.engine.next_row() <= resume_row;
        let feed = warmed
            .filter(is_usable)
            .map_or_else(|| Feed::new(context, &planned.config, graph.clone(), claim, resume_row), Ok)?;

        let rows = span.detected_until..span.owned.end;
        let clock = context.journal.clock(span.segment, &rows).unwrap_or_else(|| feed.clock.clone());
        let merger = Merger::new(
            &planned.config.array.name,
            graph,
            stored_events(context, &clock, &rows, claim.segment_rows.end),
        );
        let timers = graph
            .nodes
            .iter()
            .map(|node| metrics::histogram!("strainwatch_stage_seconds", "stage" => node.name.clone()));
        let scores = span.is_live.then(|| vec![Vec::new(); graph.nodes.len()]);
        let results =
            Results { graph: graph.clone(), rows, products, detections: Vec::new(), timers: timers.collect(), scores };
        Ok(Self {
            context: context.clone(),
            id: claim.id,
            segment: span.segment,
            feed,
            results,
            merger,
            has_data_ended: false,
            committed: Instant::now(),
            generation: planned.generation,
        })
    }

    pub fn segment(&self) -> i64 {
        self.segment
    }

    pub fn engine(&self) -> &crate::engine::Engine {
        &self.feed.engine
    }

    /// The time of the newest row that was taken in.
    pub fn data_time(&self) -> Timestamp {
        self.feed.clock.time(self.feed.engine.next_row() - 1)
    }

    /// Takes in one block.
    pub fn step(&mut self) -> Result<Progress> {
        let fed = self.feed.step(&self.context, i64::MAX, &mut self.results)?;
        let (engine, end) = (&mut self.feed.engine, self.results.rows.end);
        if fed == Fed::Waiting || engine.next_row() > end {
            engine.flush(&self.feed.clock, &mut self.results)?;
        }
        let is_covered = engine.decided_until().min(engine.tapped_until()) >= end;
        self.publish(false);
        self.show();
        if let Fed::Hole(next_data) = fed {
            self.context.journal.split(self.id, next_data);
        }
        self.has_data_ended = matches!(fed, Fed::End | Fed::Hole(_));
        Ok(match fed {
            _ if is_covered || self.has_data_ended => Progress::Done,
            Fed::Waiting => Progress::CaughtUp,
            _ => Progress::Working,
        })
    }

    /// Completes the open product files, as no data are coming.
    pub fn checkpoint(&mut self) {
        self.results.products.checkpoint();
    }

    /// Stops so that a later run can carry on. Open events stay preliminary.
    pub fn pause(mut self) -> Result<()> {
        self.feed.engine.flush(&self.feed.clock, &mut self.results)?;
        self.publish(true);
        Ok(())
    }

    /// Makes the span's events final and completes its products.
    pub fn finish(self) -> Result<()> {
        let Self { context, id, feed, mut results, mut merger, has_data_ended, .. } = self;
        let end = feed.engine.next_row();
        if has_data_ended {
            feed.engine.finish(&feed.clock, &mut results)?;
        }
        results.hand_over(&mut merger, &feed.clock);
        store(&context, id, end, merger.revise(Timestamp::MAX, Timestamp::MAX), &feed.clock);
        results.products.finish();
        Ok(())
    }

    /// Passes the step on to the dashboard, if the span is the live one.
    fn show(&mut self) {
        let (Feed { taken, clock, .. }, Results { graph, scores, .. }) = (&mut self.feed, &mut self.results);
        let (taken, Some(scores)) = (taken.take(), scores) else { return };
        let taken = taken.map(|(first_row, block)| Taken {
            first_row,
            clock: clock.covering(&(first_row..first_row + block.rows() as i64)),
            block,
        });
        let scores = scores.iter_mut().map(std::mem::take).collect();
        self.context.view.offer(Step { graph: graph.clone(), segment: self.segment, taken, scores });
    }

    fn publish(&mut self, is_last: bool) {
        let Feed { engine, clock, .. } = &self.feed;
        self.results.hand_over(&mut self.merger, clock);
        let decided = engine.decided_until();
        // During the lead-in, stored events that are still open have not been recomputed yet.
        let is_past_lead_in = engine.searched_until() >= self.results.rows.start;
        let now = clock.time(engine.next_row());
        let revisions =
            if is_past_lead_in { self.merger.revise(now, clock.time(decided).rounded_to_micros()) } else { Vec::new() };
        if is_last || !revisions.is_empty() || self.committed.elapsed() >= WATERMARK_INTERVAL {
            let watermark = self.merger.open_from().map_or(decided, |crossed| decided.min(clock.index(crossed) - 1));
            store(&self.context, self.id, watermark, revisions, clock);
            self.committed = Instant::now();
        }
    }
}

/// Alerts leave from memory first; the commit follows on another thread.
fn store(context: &Context, span: i64, watermark: i64, revisions: Vec<Event>, clock: &Clock) {
    let (alerting, mut alerts) = (context.journal.alerting(span), Vec::new());
    for event in &revisions {
        let is_rejected = event.revision == 1 && event.status == Status::Retracted;
        if !is_rejected && alerting.contains(&clock.index(event.detections[0].crossed)) {
            alerts.extend(context.dispatcher.offer(event).into_iter().map(|message| Change::Alert(message, None)));
        }
        context.view.note_event(event);
        context.pictures.note_event(event);
        if !is_rejected && event.revision == 1 {
            let template = event.template.as_ref().map_or(String::new(), |name| format!(", template {name}"));
            tracing::info!(
                "event {} at {}: `{}` scores {}{template}",
                event.id,
                event.time,
                event.detector,
                event.score
            );
            metrics::counter!("strainwatch_events_total", "detector" => event.detector.clone()).increment(1);
        }
    }
    context.journal.detected(span, watermark, revisions, alerts);
}

/// The stored events that recomputing `rows`, up to the segment's `last_row`, may find again.
fn stored_events(context: &Context, clock: &Clock, rows: &Rows, last_row: i64) -> Vec<Event> {
    let (start, end) = (clock.time(rows.start), clock.time(rows.end.min(last_row)));
    let times = start.plus(-EVENT_REACH_S)..end.plus(EVENT_REACH_S);
    // If the catalogue cannot be read, the same ids come out again all the same.
    let stored =
        Catalogue::open(&context.folder).and_then(|catalogue| catalogue.events(times.clone())).unwrap_or_default();
    let events = stored.into_iter().chain(context.journal.recent_events(&times));
    let latest: BTreeMap<_, _> = events.map(|event| (event.id.clone(), event)).collect();
    // An open event is continued by the span that it first crossed in, and by no other.
    let is_ours = |event: &Event| (start.plus(-1e-3)..end).contains(&event.detections[0].crossed);
    latest.into_values().filter(|event| event.status != Status::Preliminary || is_ours(event)).collect()
}

/// Keeps what lies past the watermarks and within the span.
struct Results {
    graph: Arc<Graph>,
    /// The source rows whose first crossings are wanted.
    rows: Rows,
    products: Products,
    detections: Vec<Detection>,
    timers: Vec<Histogram>,
    /// For each node, if the span is live.
    scores: Option<Vec<Vec<Score>>>,
}

impl Results {
    fn hand_over(&mut self, merger: &mut Merger, clock: &Clock) {
        for detection in
            self.detections.drain(..).filter(|detection| self.rows.contains(&clock.index(detection.crossed)))
        {
            merger.take(Report::new(&self.graph, detection));
        }
    }
}

impl Collector for Results {
    fn rows(&mut self, tap: usize, input: Input, rows: Rows, clock: &Clock) -> Result<()> {
        self.products.write(tap, input, rows, clock);
        Ok(())
    }

    fn detection(&mut self, detection: Detection) -> Result<()> {
        self.detections.push(detection);
        Ok(())
    }

    fn around(&mut self, node: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        let began = Instant::now();
        work()?;
        self.timers[node].record(began.elapsed());
        Ok(())
    }

    fn scores(&mut self, node: usize) -> Option<&mut Vec<Score>> {
        Some(&mut self.scores.as_mut()?[node])
    }
}
