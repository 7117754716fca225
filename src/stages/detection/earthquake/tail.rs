//! The loud stretch at the fibre's far end, which a break leaves.

use super::{Design, band::Band};
use crate::stages::detection::quantile;

/// Through the common mode, up to this share of a broken tail's power shows in the cells before it.
const LEAKED_POWER: f32 = 0.05;
/// A break has at least this many cells on each side.
const LEAST_CELLS: usize = 4;

/// The stretch from the end in which the loud cells most outnumber the quiet ones.
pub struct Tail {
    pub cells: usize,
    /// Whether those cells, and only those, rose in the same instant.
    pub is_cut_off: bool,
}

impl Tail {
    pub fn of(design: &Design, band: &Band) -> Self {
        let live: Vec<usize> =
            (0..design.geometry.cells.len()).rev().filter(|&cell| !band.rise[cell].is_nan()).collect();
        let last = |values: &[f32]| quantile(live.iter().take(8).map(|&cell| values[cell]), 0.5);
        let (level, least_power) = (design.settings.level, last(&band.power) * LEAKED_POWER);
        let is_loud = |cell: usize| band.rise[cell] > level && band.power[cell] > least_power;
        let leads = live.iter().scan(0, |lead, &cell| {
            *lead += if is_loud(cell) { 1 } else { -1 };
            Some(*lead)
        });
        let tail = leads.zip(1..).max().map_or(&[][..], |(_, length): (i32, usize)| &live[..length]);
        let mut onsets: Vec<f64> = tail.iter().filter(|&&cell| is_loud(cell)).map(|&cell| band.onset[cell]).collect();
        onsets.sort_by(f64::total_cmp);
        let is_cut_off = design.geometry.is_fibre
            && onsets.len() >= LEAST_CELLS
            && tail.len() + LEAST_CELLS <= live.len()
            && onsets[onsets.len() * 9 / 10] - onsets[onsets.len() / 10] <= 2.0;
        Self { cells: tail.len(), is_cut_off }
    }

    /// A break stays where it is. A wave that wraps the phase looks like one while it comes in from the far end.
    pub fn has_outgrown(&self, cells: usize) -> bool {
        self.cells >= cells + LEAST_CELLS - 1
    }
}
