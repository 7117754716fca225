//! `threshold`: the peaks of a detection function that rise above a level.

pub(super) mod levels;
mod nearest;

use std::collections::VecDeque;

use anyhow::Result;
use rayon::prelude::*;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use self::levels::{Adaptive, Crossing, Levels, Rule};
use super::template_match::Appraiser;
use crate::{
    engine::{Edge, Ghost, Input, Output, Plan, Planner, Series, Settings, Stage},
    kernels::{
        lanes::{LANES, Lanes},
        levels::Noise,
    },
    require,
    signal::{Columns, Detection, Rows, Seconds, row_count},
};

const DEFAULT_SIGMAS: f32 = 12.0;
const DEFAULT_HISTORY: Seconds = Seconds(60.0);
const UPDATES_PER_HISTORY: f64 = 12.0;
const LEAST_HISTORY_S: f64 = 5.0;
const LEAST_VALUES: usize = 25;
/// Rows of one strip that are worth waking a thread for.
const ROWS_PER_JOB: usize = 4096;

/// Reports each value above its level that has no larger such value within `separation_s`, in any column.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Threshold {
    /// A fixed level, instead of `sigmas`.
    pub level: Option<f32>,
    /// Sets each column's level at its median plus this many robust standard deviations. The default is 12.
    pub sigmas: Option<f32>,
    /// The past that the median and deviation are taken over. The default is 60.
    pub history_s: Option<Seconds>,
    /// Of two peaks that are no further apart, only the larger is an event.
    pub separation_s: Seconds,
}

impl Default for Threshold {
    fn default() -> Self {
        Self { level: None, sigmas: None, history_s: None, separation_s: Seconds(4.0) }
    }
}

impl Settings for Threshold {
    fn validate(&self) -> Result<()> {
        require!(self.level.is_none_or(f32::is_finite), "level", "give a finite number");
        require!(self.level.is_none() || self.sigmas.is_none(), "sigmas", "give either `level` or `sigmas`, not both");
        require!(
            self.level.is_none() || self.history_s.is_none(),
            "history_s",
            "a fixed `level` has no history; remove one"
        );
        require!(
            self.sigmas.is_none_or(|sigmas| sigmas > 0.0 && sigmas.is_finite()),
            "sigmas",
            "give a number above 0"
        );
        require!(self.history_s.is_none_or(|s| s.0 >= LEAST_HISTORY_S), "history_s", "give at least {LEAST_HISTORY_S}");
        Ok(())
    }

    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let (rule, name, series) = (self.rule(input)?, planner.stage_name().to_owned(), input.clone());
        let separation = input.rate().rows(self.separation_s.0);
        let history = rule.memory_rows();
        let ghost = Ghost { channels: Ghost::ALL, ..Ghost::default() };
        let appraiser = planner.offer::<Appraiser>(input).cloned();
        Ok(planner.add(Plan {
            inputs: [(input.clone(), ghost)].into_iter().chain(appraiser.as_ref().and_then(Appraiser::input)).collect(),
            // A first crossing has no other within one separation before it, and those depend on one more.
            memory_rows: history + 2 * separation as usize,
            state_bytes: history * input.width().div_ceil(LANES) * size_of::<Lanes>(),
            ..Plan::detector(input, ghost, move || Detecting {
                name: name.clone(),
                series: series.clone(),
                rule,
                levels: Levels::of_strips(rule, series.width()),
                peaks: Peaks { separation, recent: VecDeque::new(), open: None },
                appraiser: appraiser.clone(),
                appraised: None,
            })
        }))
    }
}

impl Threshold {
    /// The level for values with this median and median absolute deviation.
    pub(crate) fn level_for(&self, median: f32, mad: f32) -> f32 {
        self.level.unwrap_or_else(|| levels::above(Noise { median, mad }, self.sigmas.unwrap_or(DEFAULT_SIGMAS)))
    }

    /// What sets the levels of a series.
    pub(super) fn rule(&self, input: &Series) -> Result<Rule> {
        if let Some(level) = self.level {
            return Ok(Rule::Fixed(level));
        }
        let (history_s, rate) = (self.history_s.unwrap_or(DEFAULT_HISTORY), input.rate());
        let length = input.rows("history_s", history_s)?;
        let needed_s = rate.seconds(LEAST_VALUES as i64);
        require!(
            length >= LEAST_VALUES,
            "history_s",
            "a level needs {LEAST_VALUES} values; at {rate} give at least {needed_s}"
        );
        Ok(Rule::Adaptive(Adaptive {
            sigmas: self.sigmas.unwrap_or(DEFAULT_SIGMAS),
            length,
            least: LEAST_VALUES.max(rate.rows(LEAST_HISTORY_S) as usize),
            period_rows: history_s.0 / UPDATES_PER_HISTORY * rate.hz(),
        }))
    }
}

/// A run of ever larger peaks, each within the separation of the one before.
#[derive(Clone, Copy)]
struct Climb {
    crossed: i64,
    peak: Crossing,
}

struct Peaks {
    separation: i64,
    /// Falling values from the last separation; the first is its maximum.
    recent: VecDeque<Crossing>,
    open: Option<Climb>,
}

impl Peaks {
    /// The open climb, if no row from `row` on can outdo it.
    fn close_before(&mut self, row: i64) -> Option<Climb> {
        self.open.take_if(|climb| row - climb.peak.row > self.separation)
    }

    /// Whether `peak` starts or raises a climb.
    fn offer(&mut self, peak: Crossing) -> bool {
        while self.recent.pop_front_if(|old| peak.row - old.row > self.separation).is_some() {}
        let is_largest = self.recent.front().is_none_or(|largest| peak.value > largest.value);
        while self.recent.pop_back_if(|old| old.value <= peak.value).is_some() {}
        self.recent.push_back(peak);
        if is_largest {
            self.open = Some(Climb { crossed: self.open.map_or(peak.row, |climb| climb.crossed), peak });
        }
        is_largest
    }
}

struct Detecting {
    name: String,
    series: Series,
    rule: Rule,
    levels: Vec<Levels>,
    peaks: Peaks,
    /// Present if the input is a matcher's.
    appraiser: Option<Appraiser>,
    /// The last peak's row and details. A peak is first reported while its waveforms are at hand, and final later.
    appraised: Option<(i64, Map<String, Value>)>,
}

impl Detecting {
    /// The largest value above its level of each row that has one, in order.
    fn row_peaks(&mut self, input: Input, rows: &Rows) -> Vec<Crossing> {
        let strips = self.levels.par_iter_mut().enumerate().with_min_len(ROWS_PER_JOB / row_count(rows) + 1);
        let mut peaks: Vec<Crossing> = strips
            .flat_map_iter(|(strip, levels)| {
                let mut peaks: Vec<Crossing> = Vec::new();
                levels.scan(rows.start, &input.evidence((strip * LANES) as isize, rows.clone()), |crossing| {
                    peaks.pop_if(|peak| peak.row == crossing.row && peak.value < crossing.value);
                    if peaks.last().is_none_or(|peak| peak.row < crossing.row) {
                        peaks.push(crossing);
                    }
                });
                peaks
            })
            .collect();
        peaks.sort_by(|a, b| a.row.cmp(&b.row).then(b.value.total_cmp(&a.value)));
        peaks.dedup_by_key(|peak| peak.row);
        peaks
    }

    /// The same peaks, found from one update of the levels to the next, so that each is shown with its own values.
    fn shown_row_peaks(&mut self, input: Input, output: &mut Output) -> Vec<Crossing> {
        let (mut rows, mut peaks) = (output.rows(), Vec::new());
        while !rows.is_empty() {
            let steady = rows.start..rows.end.min(self.rule.next_update(rows.start));
            peaks.extend(self.row_peaks(input, &steady));
            nearest::show(&mut self.levels, input, &steady, self.series.rate(), output);
            rows.start = steady.end;
        }
        peaks
    }

    fn report(&mut self, climb: Option<Climb>, is_final: bool, inputs: &[Input], output: &mut Output) {
        let Some(Climb { crossed, peak }) = climb else { return };
        let (columns, mut details) = (&self.series.layout.columns, Map::new());
        if columns.count() > 1 {
            details.extend(
                self.series
                    .channels
                    .as_ref()
                    .filter(|_| !matches!(columns, Columns::Templates(_)))
                    .map(|channels| ("channel".into(), channels[peak.column].into())),
            );
            details.extend(columns.distance_m(peak.column).map(|distance| ("distance_m".into(), distance.into())));
        }
        if let Columns::Named(sensors) = columns {
            details.insert("sensor".into(), sensors[peak.column].clone().into());
        }
        if let Some(appraiser) = &self.appraiser {
            self.appraised.take_if(|(row, _)| *row != peak.row);
            let appraise = || appraiser.details(peak.column, peak.row, output.time(peak.row), inputs.get(1).copied());
            details.extend(self.appraised.get_or_insert_with(|| (peak.row, appraise())).1.clone());
        }
        let separation_s = self.series.rate().seconds(self.peaks.separation);
        output.report(Detection {
            detector: self.name.clone(),
            time: output.time(peak.row),
            crossed: output.time(crossed),
            score: peak.value,
            threshold: peak.level,
            template: if let Columns::Templates(names) = columns { Some(names[peak.column].clone()) } else { None },
            before_s: separation_s,
            after_s: separation_s,
            is_final,
            details,
        });
    }
}

impl Stage for Detecting {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let (rows, mut raised) = (output.rows(), false);
        let peaks = if output.is_watched() {
            self.shown_row_peaks(inputs[0], output)
        } else {
            self.row_peaks(inputs[0], &rows)
        };
        for peak in peaks {
            let closed = self.peaks.close_before(peak.row);
            self.report(closed, true, inputs, output);
            raised |= self.peaks.offer(peak);
        }
        let closed = self.peaks.close_before(rows.end);
        self.report(closed, true, inputs, output);
        self.report(self.peaks.open.filter(|_| raised), false, inputs, output);
        Ok(())
    }

    fn finish(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let last = self.peaks.open.take();
        self.report(last, true, inputs, output);
        Ok(())
    }

    fn undecided_from(&self) -> Option<i64> {
        self.peaks.open.map(|climb| climb.crossed)
    }
}
