//! The recent past at several scales. Each change has a revision, so that a page fetches only what it lacks.

use std::{collections::VecDeque, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    health::Health,
    waterfall::{Places, letters},
};
use crate::{
    engine::Score,
    signal::{Event, REJECTED, Status, Timestamp},
};

/// The columns of each scale.
const COLUMNS: i64 = 720;
/// The length of each scale's columns over the shortest, which gives 3 minutes, 15 minutes, 2 hours and a day.
const SCALES: [i64; 4] = [1, 5, 40, 480];
const MOST_EVENTS: usize = 200;
/// The details that a list of events shows.
const LISTED: [&str; 10] = [
    REJECTED,
    "magnitude",
    "duration_s",
    "sensor",
    "channel",
    "distance_m",
    "first_channel",
    "last_channel",
    "first_distance_m",
    "last_distance_m",
];

/// What a page has already.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Cursor {
    /// With another epoch than the history's, it has nothing.
    epoch: i64,
    revision: u64,
    scale: usize,
    /// Whether it wants rejected candidates.
    rejected: bool,
}

/// What a page lacks. Columns are counted from 1970.
#[derive(Serialize)]
pub struct Changes {
    epoch: i64,
    revision: u64,
    /// Only if the page must start afresh.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Start>,
    columns: Columns<Arc<str>>,
    /// Each detector's name, and the value and level of its columns.
    functions: Vec<(Arc<str>, Columns<Point>)>,
    #[serde(skip_serializing_if = "Option::is_none")]
    health: Option<Arc<Health>>,
    events: Vec<Arc<Summary>>,
}

#[derive(Serialize)]
pub struct Start {
    places: Option<Arc<Places>>,
    columns: i64,
    column_s: [f64; SCALES.len()],
}

/// Each with its number.
type Columns<T> = Vec<(i64, T)>;
/// A value and its level.
type Point = [f32; 2];

/// An event as a list shows it.
#[derive(Serialize)]
pub struct Summary {
    id: String,
    revision: u32,
    status: Status,
    test: bool,
    time: Timestamp,
    detector: String,
    score: f32,
    threshold: f32,
    template: Option<String>,
    #[serde(flatten)]
    details: Map<String, Value>,
}

impl From<&Event> for Summary {
    fn from(event: &Event) -> Self {
        let &Event { revision, status, test, time, score, threshold, .. } = event;
        let details =
            LISTED.into_iter().filter_map(|key| Some((key.into(), event.details.get(key)?.clone()))).collect();
        let (id, detector, template) = (event.id.clone(), event.detector.clone(), event.template.clone());
        Self { id, revision, status, test, time, detector, score, threshold, template, details }
    }
}

/// The newest columns of one scale, each with its number and revision. Only the last one changes.
struct Ring<T>(VecDeque<(i64, u64, T)>);

impl<T> Default for Ring<T> {
    fn default() -> Self {
        Self(VecDeque::new())
    }
}

impl<T: Clone> Ring<T> {
    fn last(&self) -> Option<(i64, &T)> {
        self.0.back().map(|(column, _, value)| (*column, value))
    }

    fn set(&mut self, column: i64, revision: u64, value: T) {
        if self.last().is_none_or(|(last, _)| last <= column) {
            self.0.pop_back_if(|(last, ..)| *last == column);
            self.0.push_back((column, revision, value));
            while self.0.pop_front_if(|(first, ..)| *first <= column - COLUMNS).is_some() {}
        }
    }

    fn after(&self, revision: u64) -> Columns<T> {
        let new = self.0.range(self.0.partition_point(|(_, changed, _)| *changed <= revision)..);
        new.map(|(column, _, value)| (*column, value.clone())).collect()
    }
}

#[derive(Default)]
struct Scale {
    columns: Ring<Arc<str>>,
    /// For each place in the last column, the sum of its valid powers and their number.
    sums: Vec<(f32, f32)>,
}

pub struct History {
    /// Changes with the process and with the acquisition.
    epoch: i64,
    revision: u64,
    places: Option<Arc<Places>>,
    scales: [Scale; SCALES.len()],
    functions: Vec<(Arc<str>, [Ring<Point>; SCALES.len()])>,
    health: Option<(u64, Arc<Health>)>,
    /// Events, then rejected candidates.
    events: [VecDeque<(u64, Arc<Summary>)>; 2],
    /// For each of those, the latest revision that is forgotten.
    forgotten: [u64; 2],
}

impl Default for History {
    fn default() -> Self {
        Self {
            epoch: Timestamp::now().micros(),
            revision: 0,
            places: None,
            scales: Default::default(),
            functions: Vec::new(),
            health: None,
            events: Default::default(),
            forgotten: [0; 2],
        }
    }
}

impl History {
    /// Forgets all but the events.
    pub fn begin(&mut self, places: Places) {
        let (events, epoch) = (std::mem::take(&mut self.events), self.epoch + 1);
        *self = Self { epoch, revision: self.revision, places: Some(places.into()), events, ..Self::default() };
    }

    /// Adds one of the shortest columns. A longer one holds the mean power of those within it.
    pub fn add_column(&mut self, column: i64, powers: &[f32]) {
        self.revision += 1;
        for (Scale { columns, sums }, length) in self.scales.iter_mut().zip(SCALES) {
            let column = column.div_euclid(length);
            if columns.last().is_none_or(|(last, _)| last != column) {
                *sums = vec![(0.0, 0.0); powers.len()];
            }
            for ((sum, count), power) in sums.iter_mut().zip(powers).filter(|(_, power)| !power.is_nan()) {
                (*sum, *count) = (*sum + power, *count + 1.0);
            }
            columns.set(column, self.revision, letters(sums.iter().map(|(sum, count)| sum / count)));
        }
    }

    /// Takes the new scores of all detectors that run. A column holds the one that is highest against its level.
    pub fn add_scores(&mut self, detectors: Vec<(&str, &[Score])>) {
        let Some(column_ns) = self.places.as_ref().map(|places| places.column_ns) else { return };
        self.revision += 1;
        self.functions.retain(|(known, _)| detectors.iter().any(|(name, _)| *name == &**known));
        let height = |[value, level]: Point| (((value - level) / level.abs()).max(f32::NEG_INFINITY), value);
        for (name, scores) in detectors.into_iter().filter(|(_, scores)| !scores.is_empty()) {
            let index = self.functions.iter().position(|(known, _)| &**known == name).unwrap_or_else(|| {
                self.functions.push((name.into(), Default::default()));
                self.functions.len() - 1
            });
            for &Score { time, value, level } in scores.iter().filter(|score| score.value.is_finite()) {
                for (ring, length) in self.functions[index].1.iter_mut().zip(SCALES) {
                    let column = time.nanos().div_euclid(column_ns * length);
                    if ring.last().is_none_or(|(last, &old)| last != column || height([value, level]) > height(old)) {
                        ring.set(column, self.revision, [value, level]);
                    }
                }
            }
        }
    }

    pub fn set_health(&mut self, health: Health) {
        self.revision += 1;
        self.health = Some((self.revision, health.into()));
    }

    pub fn is_all_dead(&self) -> bool {
        self.health.as_ref().is_some_and(|(_, health)| health.noise_db.iter().all(Option::is_none))
    }

    pub fn add_event(&mut self, event: Summary) {
        let kind = usize::from(event.details.contains_key(REJECTED));
        self.revision += 1;
        self.events[kind].retain(|(_, old)| old.id != event.id);
        self.events[kind].push_back((self.revision, event.into()));
        if self.events[kind].len() > MOST_EVENTS {
            self.forgotten[kind] = self.events[kind].pop_front().map_or(0, |(revision, _)| revision);
        }
    }

    pub fn changes(&self, cursor: &Cursor) -> Changes {
        let (kinds, scale) = (..=usize::from(cursor.rejected), cursor.scale.min(SCALES.len() - 1));
        let is_fresh = cursor.epoch != self.epoch || self.forgotten[kinds].iter().any(|&lost| lost > cursor.revision);
        let known = if is_fresh { 0 } else { cursor.revision };
        let column_s = self.places.as_ref().map_or(0.0, |places| places.column_ns as f64 / 1e9);
        let column_s = SCALES.map(|length| length as f64 * column_s);
        let events = self.events[kinds].iter().flatten().filter(|(revision, _)| *revision > known);
        Changes {
            epoch: self.epoch,
            revision: self.revision,
            start: is_fresh.then(|| Start { places: self.places.clone(), columns: COLUMNS, column_s }),
            columns: self.scales[scale].columns.after(known),
            functions: self.functions.iter().map(|(name, rings)| (name.clone(), rings[scale].after(known))).collect(),
            health: self.health.clone().filter(|(revision, _)| *revision > known).map(|(_, health)| health),
            events: events.map(|(_, event)| event.clone()).collect(),
        }
    }
}
