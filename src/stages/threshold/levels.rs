//! The level that a value must pass: fixed, or following the noise.

use crate::kernels::{
    lanes::{LANES, Lanes},
    levels::{History, Noise, first_crossing},
};

const MAD_TO_SIGMA: f32 = 1.4826;

/// How a level follows the noise.
#[derive(Clone, Copy)]
pub struct Adaptive {
    pub sigmas: f32,
    /// The rows of history.
    pub length: usize,
    /// The fewest valid values that give a level.
    pub least: usize,
    pub period_rows: f64,
}

impl Adaptive {
    /// The rows before a value that its level may depend on.
    pub fn memory_rows(&self) -> usize {
        self.length + self.period_rows.ceil() as usize
    }

    /// The first update at or after `row`.
    fn update_from(&self, row: i64) -> i64 {
        let update = |count: f64| (count * self.period_rows).round() as i64;
        let count = (row as f64 / self.period_rows).floor();
        if update(count) >= row { update(count) } else { update(count + 1.0) }
    }

    fn level(&self, noise: Noise) -> f32 {
        above(noise, self.sigmas)
    }
}

/// The level that lies `sigmas` robust standard deviations above the median; NaN if nothing deviates.
pub fn above(noise: Noise, sigmas: f32) -> f32 {
    if noise.mad > 0.0 { noise.median + sigmas * MAD_TO_SIGMA * noise.mad } else { f32::NAN }
}

/// What sets a level.
#[derive(Clone, Copy)]
pub enum Rule {
    Fixed(f32),
    Adaptive(Adaptive),
}

impl Rule {
    /// The rows before a value that its level may depend on.
    pub fn memory_rows(&self) -> usize {
        match self {
            Self::Fixed(_) => 0,
            Self::Adaptive(adaptive) => adaptive.memory_rows(),
        }
    }

    /// The first row after `row` in which the levels may change.
    pub fn next_update(&self, row: i64) -> i64 {
        match self {
            Self::Fixed(_) => i64::MAX,
            Self::Adaptive(adaptive) => adaptive.update_from(row + 1),
        }
    }

    /// The rule for `share` of the way from the median, or from 0, to the level.
    pub fn lowered(self, share: f32) -> Self {
        match self {
            Self::Fixed(level) => Self::Fixed(share * level),
            Self::Adaptive(adaptive) => Self::Adaptive(Adaptive { sigmas: share * adaptive.sigmas, ..adaptive }),
        }
    }
}

/// A value above its level.
#[derive(Clone, Copy)]
pub struct Crossing {
    pub row: i64,
    pub column: usize,
    pub value: f32,
    pub level: f32,
}

/// The levels of one strip.
#[derive(Clone)]
pub struct Levels {
    rule: Rule,
    first_column: usize,
    history: History,
    /// Each lane's level, or a lower bound for it. NaN detects nothing.
    bars: Lanes,
    /// The medians that an adaptive rule's `bars` stand on.
    medians: Lanes,
    is_bound: [bool; LANES],
}

impl Levels {
    /// Those of each strip of a series, before any of it has been seen.
    pub fn of_strips(rule: Rule, width: usize) -> Vec<Self> {
        let bars = if let Rule::Fixed(level) = rule { Lanes([level; LANES]) } else { Lanes::INVALID };
        let history = History::new(rule.memory_rows() + 1);
        let strip = |first_column| Self {
            rule,
            first_column,
            history: history.clone(),
            bars,
            medians: Lanes::INVALID,
            is_bound: [false; LANES],
        };
        (0..width).step_by(LANES).map(strip).collect()
    }

    /// Takes in the next rows, and visits the values above their levels in order.
    pub fn scan(&mut self, mut row: i64, mut strip: &[Lanes], mut visit: impl FnMut(Crossing)) {
        let Rule::Adaptive(adaptive) = self.rule else { return self.search(row, strip, &mut visit) };
        while !strip.is_empty() {
            if adaptive.update_from(row) == row {
                self.update(adaptive);
            }
            let (now, later) = strip.split_at(strip.len().min((adaptive.update_from(row + 1) - row) as usize));
            self.search(row, now, &mut visit);
            self.history.push(now);
            (row, strip) = (row + now.len() as i64, later);
        }
    }

    /// What compares a value with those of other lanes, at the last row that was scanned: itself against a fixed level,
    /// and else its share of the way from the median to the level, or to their lower bounds.
    pub fn height(&self, lane: usize, value: f32) -> f32 {
        match self.rule {
            Rule::Fixed(_) => value,
            Rule::Adaptive(_) => (value - self.medians[lane]) / (self.bars[lane] - self.medians[lane]),
        }
    }

    /// A lane's exact level at the last row that was scanned.
    pub fn level(&mut self, lane: usize) -> f32 {
        if let (Rule::Adaptive(adaptive), true) = (self.rule, self.is_bound[lane]) {
            let noise = self.history.measure(lane);
            (self.bars[lane], self.medians[lane], self.is_bound[lane]) = (adaptive.level(noise), noise.median, false);
        }
        self.bars[lane]
    }

    fn update(&mut self, adaptive: Adaptive) {
        let is_full = self.history.move_window(adaptive.length);
        for lane in 0..LANES {
            let valid = self.history.valid(lane);
            self.is_bound[lane] = valid >= adaptive.least && (!is_full || 2 * valid >= adaptive.length);
            let noise = self.history.bounds(lane);
            let bound = noise.map_or(f32::NEG_INFINITY, |noise| adaptive.level(noise));
            self.medians[lane] = noise.map_or(f32::NAN, |noise| noise.median);
            self.bars[lane] = if self.is_bound[lane] { bound } else { f32::NAN };
        }
    }

    fn search(&mut self, first_row: i64, strip: &[Lanes], visit: &mut impl FnMut(Crossing)) {
        let mut at = 0;
        while let Some(skipped) = first_crossing(&strip[at..], &self.bars) {
            at += skipped;
            for (lane, &value) in strip[at].iter().enumerate() {
                if value > self.bars[lane] && value > self.level(lane) {
                    let (row, column) = (first_row + at as i64, self.first_column + lane);
                    visit(Crossing { row, column, value, level: self.bars[lane] });
                }
            }
            at += 1;
        }
    }
}
