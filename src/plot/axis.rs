//! Axes: what they are called, and where their ticks stand.

use std::ops::Range;

use crate::signal::{Columns, Timestamp};

/// The steps of a clock's ticks from a second to a day.
const CLOCK_STEPS_S: [f64; 18] = [
    1.0, 2.0, 5.0, 10.0, 15.0, 30.0, 60.0, 120.0, 300.0, 600.0, 900.0, 1800.0, 3600.0, 7200.0, 10_800.0, 21_600.0,
    43_200.0, DAY_S,
];
const DAY_S: f64 = 86_400.0;

/// A place from 0 to 1 along an axis, and its label.
pub type Tick = (f64, String);

pub struct Axis {
    pub label: String,
    scale: Scale,
}

enum Scale {
    Linear(Range<f64>),
    Logarithmic(Range<f64>),
    Time(Range<Timestamp>),
    /// The value in the middle of each row, all rising or all falling.
    Rows(Vec<f64>),
    Names(Vec<String>),
}

impl Axis {
    pub fn linear(label: impl Into<String>, range: Range<f64>) -> Self {
        Self { label: label.into(), scale: Scale::Linear(range) }
    }

    pub fn logarithmic(label: impl Into<String>, range: Range<f64>) -> Self {
        Self { label: label.into(), scale: Scale::Logarithmic(range) }
    }

    /// `times` reach half of a sample beyond the first and the last, which gives them no other date.
    pub fn time(times: Range<Timestamp>, sample_s: f64) -> Self {
        let [first, last] =
            [times.start.plus(0.6 * sample_s), times.end.plus(-0.4 * sample_s)].map(|at| at.civil().date());
        let dates = if first < last { format!("from {first} to {last}") } else { format!("on {first}") };
        Self { label: format!("Time (UTC) {dates}"), scale: Scale::Time(times) }
    }

    /// A row for each of `shown`, which are columns with their channel numbers: by name, distance or number.
    pub fn of_channels(columns: &Columns, shown: &[(usize, usize)]) -> Self {
        if let Some(names) = columns.names() {
            let label = if matches!(columns, Columns::Templates(_)) { "Template" } else { "Sensor" };
            let names = shown.iter().map(|&(column, _)| names[column].clone()).collect();
            return Self { label: label.into(), scale: Scale::Names(names) };
        }
        let metres: Vec<f64> = shown.iter().filter_map(|&(column, _)| columns.distance_m(column)).collect();
        let is_monotonic = metres.is_sorted_by(|a, b| a < b) || metres.is_sorted_by(|a, b| a > b);
        let (label, values) = match metres.first().zip(metres.last()).filter(|_| is_monotonic) {
            Some((first, last)) if (last - first).abs() >= 5000.0 => {
                ("Distance (km)", metres.iter().map(|metres| metres / 1000.0).collect())
            }
            Some(_) => ("Distance (m)", metres),
            None => ("Channel", shown.iter().map(|&(_, channel)| channel as f64).collect()),
        };
        Self { label: label.into(), scale: Scale::Rows(values) }
    }

    /// What one row is called.
    pub fn row_name(&self, row: usize) -> String {
        match &self.scale {
            Scale::Names(names) => names[row].clone(),
            Scale::Rows(values) => match self.label.split(['(', ')']).nth(1) {
                Some(unit) => format!("{} {unit}", values[row] as f32),
                None => format!("{} {}", self.label, values[row]),
            },
            _ => String::new(),
        }
    }

    /// Up to about `most` ticks at round values.
    pub fn ticks(&self, most: usize) -> Vec<Tick> {
        let mut ticks: Vec<Tick> = match &self.scale {
            Scale::Linear(Range { start, end }) => round_values(*start..*end, most, 0.0)
                .map(|(value, text)| ((value - start) / (end - start), text))
                .collect(),
            Scale::Logarithmic(Range { start, end }) => {
                let decades = (end / start).log10();
                let factors: &[f64] = if 2.5 * decades <= most as f64 { &[1.0, 2.0, 5.0] } else { &[1.0] };
                let powers = start.log10().floor() as i32..=end.log10().ceil() as i32;
                let values = powers.flat_map(|power| factors.iter().map(move |factor| factor * 10_f64.powi(power)));
                values.map(|value| ((value / start).log10() / decades, short(value))).collect()
            }
            Scale::Time(times) => clock_ticks(times, most),
            Scale::Rows(values) => row_ticks(values, most, if self.label == "Channel" { 1.0 } else { 0.0 }),
            Scale::Names(names) => {
                let rows = names.iter().enumerate().step_by(names.len().div_ceil(3 * most));
                rows.map(|(row, name)| ((row as f64 + 0.5) / names.len() as f64, name.clone())).collect()
            }
        };
        ticks.retain(|(at, _)| (-1e-9..=1.0 + 1e-9).contains(at));
        ticks
    }
}

/// A number to three digits.
pub fn short(value: f64) -> String {
    let rounded: f64 = format!("{value:.2e}").parse().unwrap_or(value);
    if rounded == 0.0 || (1e-3..1e6).contains(&rounded.abs()) { rounded.to_string() } else { format!("{rounded:e}") }
}

/// The least of 1, 2 and 5 times a power of ten that is at least `least`.
fn round_step(least: f64) -> f64 {
    let power = 10_f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().map(|factor| factor * power).find(|&step| step >= least).unwrap_or(10.0 * power)
}

fn round_values(range: Range<f64>, most: usize, least_step: f64) -> impl Iterator<Item = (f64, String)> {
    let step = round_step(((range.end - range.start) / most as f64).max(least_step));
    let (first, size) = ((range.start / step).ceil(), range.start.abs().max(range.end.abs()));
    let places = |unit: f64| (unit.log10().floor() - (step * 1.001).log10().floor()).max(0.0) as usize;
    let (decimals, digits) = (places(1.0), places(size));
    let values = (0..=most).map(move |index| (first + index as f64) * step + 0.0);
    values.filter(move |&value| value <= range.end).map(move |value| match value {
        0.0 => (value, "0".into()),
        _ if (1e-3..1e6).contains(&size) => (value, format!("{value:.decimals$}")),
        _ => (value, format!("{value:.digits$e}")),
    })
}

fn row_ticks(values: &[f64], most: usize, least_step: f64) -> Vec<Tick> {
    let (first, last) = (values[0], values[values.len() - 1]);
    if values.len() < 2 {
        return vec![(0.5, (first as f32).to_string())];
    }
    let place = |value: f64| {
        let after = values.partition_point(|&other| (other < value) == (first < last)).clamp(1, values.len() - 1);
        (after as f64 - 0.5 + (value - values[after - 1]) / (values[after] - values[after - 1])) / values.len() as f64
    };
    round_values(first.min(last)..first.max(last), most, least_step).map(|(value, text)| (place(value), text)).collect()
}

fn clock_ticks(times: &Range<Timestamp>, most: usize) -> Vec<Tick> {
    let span_s = times.end.since(times.start);
    let least_s = (span_s / most as f64).max(1e-6);
    let step_s = match CLOCK_STEPS_S.into_iter().find(|&step| step >= least_s) {
        Some(_) if least_s < 1.0 => round_step(least_s),
        step => step.unwrap_or_else(|| DAY_S * round_step(least_s / DAY_S)),
    };
    let step = (step_s * 1e9).round() as i64;
    let label = |time: Timestamp| {
        let format = match step_s {
            ..1.0 => format!("%H:%M:%S%.{}f", -(step_s * 1.001).log10().floor()),
            ..60.0 => "%H:%M:%S".into(),
            _ if time.nanos() % (DAY_S * 1e9) as i64 == 0 => "%Y-%m-%d".into(),
            _ => "%H:%M".into(),
        };
        time.civil().strftime(&format).to_string()
    };
    let counts = times.start.nanos().div_euclid(step)..=times.end.nanos().div_euclid(step);
    let ticks = counts.map(|count| Timestamp::from_nanos(count.saturating_mul(step)));
    ticks.map(|time| (time.since(times.start) / span_s, label(time))).collect()
}
