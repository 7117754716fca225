//! The workers' side of the journal: which span is next, and how far each has got.

use std::{
    collections::BTreeMap,
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use super::{Journal, State};
use crate::{
    signal::{Event, Layout, Rate, Rows, Timestamp},
    store::{Change, Span},
};

const MOST_RECENT_EVENTS: usize = 1000;
/// A jump lands at least this far before the newest row.
const JUMP_MARGIN_S: f64 = 5.0;

/// A span that a worker may run.
pub struct Claim {
    pub id: i64,
    pub span: Span,
    pub layout: Arc<Layout>,
    /// The rows of its segment so far.
    pub segment_rows: Rows,
    /// What keeps its products apart from those of another segment at the same time.
    pub tag: String,
}

/// The seconds of data that wait.
#[derive(Clone, Copy, Default)]
pub struct Backlog {
    pub live_s: f64,
    pub backfill_s: f64,
    pub last_shed: Option<Instant>,
}

impl Journal {
    /// Takes the oldest unfinished span of a kind, waiting up to `limit` for one.
    pub fn claim(&self, is_live: bool, limit: Duration) -> Option<Claim> {
        let next = |state: &State| {
            let free = state.spans.iter().find(|(id, span)| span.is_live == is_live && !state.claimed.contains(id));
            free.map(|(id, _)| *id)
        };
        let waited =
            self.changed.wait_timeout_while(self.lock(), limit, |state| next(state).is_none() && !state.is_closed);
        let mut state = waited.expect("no holder panics").0;
        let id = next(&state)?;
        state.claimed.insert(id);
        Some(state.describe(id))
    }

    /// The span of the newest data.
    pub fn newest_span(&self) -> Option<Claim> {
        let state = self.lock();
        state.spans.iter().rfind(|(_, span)| span.is_live).map(|(id, _)| state.describe(*id))
    }

    /// Gives a span back, to be resumed later unless it `is_done`.
    pub fn release(&self, id: i64, is_done: bool) {
        let mut state = self.lock();
        state.claimed.remove(&id);
        if is_done {
            state.spans.remove(&id);
        }
        self.commit([state.span_change(id)]);
    }

    pub fn wait_for_writers(&self, limit: Duration) {
        drop(self.changed.wait_timeout_while(self.lock(), limit, |state| !state.claimed.is_empty()));
    }

    /// The rows of a span whose events are sent as alerts.
    pub fn alerting(&self, id: i64) -> Rows {
        self.lock().spans.get(&id).map_or(0..0, |span| span.alerting.clone())
    }

    pub fn set_live_position(&self, segment: i64, row: i64) {
        self.lock().live_position = (segment, row);
    }

    /// Stores revisions, their alerts and the watermark that they lead to, all or none.
    pub fn detected(&self, id: i64, until: i64, revisions: Vec<Event>, alerts: Vec<Change>) {
        let mut state = self.lock();
        state.spans.entry(id).and_modify(|span| span.detected_until = span.detected_until.max(until));
        for event in &revisions {
            state.events.retain(|old| old.id != event.id);
            state.events.push_back(event.clone());
        }
        let surplus = state.events.len().saturating_sub(MOST_RECENT_EVENTS);
        state.events.drain(..surplus);
        let events = revisions.into_iter().map(|event| Change::Event(event.into()));
        self.committer.submit(events.chain(alerts).chain([state.span_change(id)]));
    }

    /// Stores how far a sink's products are complete.
    pub fn saved(&self, id: i64, sinks: BTreeMap<String, (Rate, i64)>) {
        let mut state = self.lock();
        state.spans.entry(id).and_modify(|span| span.saved_until = sinks);
        self.committer.submit([state.span_change(id)]);
    }

    /// The events of this run that lie in `times`.
    pub fn recent_events(&self, times: &Range<Timestamp>) -> Vec<Event> {
        self.lock().events.iter().filter(|event| times.contains(&event.time)).cloned().collect()
    }

    /// The event of this run that has this id.
    pub fn recent_event(&self, id: &str) -> Option<Event> {
        self.lock().events.iter().find(|event| event.id == id).cloned()
    }

    /// Leaves the rows from `row` on to a new span.
    pub fn split(&self, id: i64, row: i64) {
        let mut state = self.lock();
        self.commit(state.split(id, row));
    }

    /// Leaves all that waits to be filled in later, without alerts, and starts a live span at the newest data. The
    /// crossings before `searched`, a segment and row, may have been announced, and keep their alerts.
    pub fn jump(&self, searched: (i64, i64)) {
        let mut state = self.lock();
        let live: Vec<_> = state.spans.iter().filter(|(_, span)| span.is_live).map(|(id, _)| *id).collect();
        let Some(&newest) = live.last() else { return };
        let segment = &state.tracks[&state.spans[&newest].segment].segment;
        let near_the_end = segment.timeline.rows.end - segment.timeline.layout.rate.rows(JUMP_MARGIN_S);
        // A file is news as a whole.
        let last_file = segment.pieces.last().filter(|_| state.recent.is_empty()).map(|piece| piece.rows.start);
        let landing =
            last_file.map_or(near_the_end, |start| start.min(near_the_end)).max(state.spans[&newest].detected_until);
        let landing = if searched.0 == state.spans[&newest].segment { landing.max(searched.1) } else { landing };
        let mut changes = state.split(newest, landing);
        for id in live {
            let Some(span) = state.spans.get_mut(&id) else { continue };
            span.is_live = false;
            span.alerting.end = if span.segment == searched.0 { searched.1 } else { span.detected_until };
            changes.push(state.span_change(id));
        }
        self.commit(changes);
    }

    pub fn backlog(&self) -> Backlog {
        let state = self.lock();
        let mut backlog = Backlog { last_shed: state.last_shed, ..Backlog::default() };
        for span in state.spans.values() {
            let timeline = &state.tracks[&span.segment].segment.timeline;
            let from = match (span.is_live, state.live_position) {
                (true, (segment, _)) if segment > span.segment => continue,
                (true, (segment, row)) if segment == span.segment => row,
                _ => span.detected_until,
            };
            let seconds = timeline.layout.rate.seconds((span.owned.end.min(timeline.rows.end) - from).max(0));
            *(if span.is_live { &mut backlog.live_s } else { &mut backlog.backfill_s }) += seconds;
        }
        backlog
    }
}

impl State {
    fn describe(&self, id: i64) -> Claim {
        let span = self.spans[&id].clone();
        let track = &self.tracks[&span.segment];
        let tag = if track.repeats_time { format!("_{:x}", span.segment) } else { String::new() };
        Claim {
            id,
            layout: track.segment.timeline.layout.clone(),
            segment_rows: track.segment.timeline.rows.clone(),
            tag,
            span,
        }
    }

    fn split(&mut self, id: i64, row: i64) -> Vec<Change> {
        let Some(span) = self.spans.get_mut(&id).filter(|span| row < span.owned.end) else { return Vec::new() };
        let start = row.max(span.owned.start);
        let rest =
            Span { owned: start..span.owned.end, detected_until: start.max(span.detected_until), ..span.clone() };
        span.owned.end = start;
        let rest_id = self.new_id();
        self.spans.insert(rest_id, rest);
        vec![self.span_change(id), self.span_change(rest_id)]
    }
}
