//! The vote of one sub-array in one band, and the gates that a majority must pass.

use std::ops::Range;

use super::{Design, band::Band, rejections::Reason, tent};
use crate::stages::detection::quantile;

/// With fewer live cells, their median scatters more, and the level rises.
const STEADY_VOTERS: f32 = 16.0;
/// The amplitude of a source at the surface fades by e within this distance.
const FADE_M: f64 = 100.0;
/// A cell lies in the shadow of one that has over ten times its power, and more with distance.
const SHADOW: f32 = 0.1;
const SHADOW_REACH_M: f64 = 5.0 * FADE_M;
/// A tent that explains this share is that of one source.
const GOOD_FIT: f64 = 0.7;
/// The common mode dominates if it has this many times the power of what it leaves.
const COMMON_POWER: f32 = 10.0;
/// Where the spacing is not known, it may be this many times what was assumed.
const SPACING_DOUBT: f64 = 5.0;

/// The cells of a sub-array that stand above the level, if they are a majority.
pub struct Majority {
    pub cells: Vec<usize>,
    pub level: f32,
    needed: usize,
}

impl Majority {
    pub fn of(design: &Design, band: &Band, cells: Range<usize>) -> Option<Self> {
        let rises = &band.rise[cells.clone()];
        let (needed, level) = quorum(design, rises);
        (rises.iter().filter(|&&rise| rise > level).count() >= needed).then(|| Self {
            cells: cells.filter(|&cell| band.rise[cell] > level).collect(),
            level,
            needed,
        })
    }

    /// The rise that a bare majority reaches.
    pub fn score(&self, band: &Band) -> f32 {
        let mut rises: Vec<f32> = self.cells.iter().map(|&cell| band.rise[cell]).collect();
        *rises.select_nth_unstable_by(self.needed - 1, |a, b| b.total_cmp(a)).1
    }

    /// Drops the cells that a nearby source explains, and says why the rest are no earthquake, if they are none.
    pub fn objection(&mut self, design: &Design, band: &Band) -> Option<Reason> {
        let geometry = &design.geometry;
        if !geometry.is_fibre {
            return None;
        }
        if is_common_mode(design, band, self.cells.iter().copied()) {
            return Some(Reason::CommonMode);
        }
        let tent = |cells: &[usize], value: &dyn Fn(usize) -> f64| {
            let points: Vec<_> = cells.iter().map(|&cell| (geometry.cells[cell].position_m, value(cell))).collect();
            tent::fit(&points).filter(|tent| tent.fit >= GOOD_FIT)
        };
        let is_source = |cells: &[usize]| {
            tent(cells, &|cell| -0.5 * f64::from(band.power[cell]).ln()).is_some_and(|tent| tent.slope > 1.0 / FADE_M)
        };
        // On a short fibre, two sources that start together can be a majority.
        let fades =
            is_source(&self.cells) || self.split_at_lull(band).is_some_and(|sides| sides.into_iter().all(is_source));
        let doubt = if geometry.spacing_m.is_some() { 1.0 } else { SPACING_DOUBT };
        let is_slow = tent(&self.cells, &|cell| band.onset[cell])
            .is_some_and(|tent| doubt * design.frame_rate.hz() / tent.slope < design.settings.min_velocity_m_per_s);
        self.cells.retain(|&cell| !is_shadowed(design, band, cell));
        if fades || self.cells.len() < self.needed {
            Some(Reason::TooLocal)
        } else {
            is_slow.then_some(Reason::TooSlow)
        }
    }

    /// The cells to each side of the deepest lull: a cell that has not risen, and is far below the loudest of both.
    fn split_at_lull(&self, band: &Band) -> Option<[&[usize]; 2]> {
        let loudest = |cells: &[usize]| cells.iter().map(|&cell| band.power[cell]).fold(0.0, f32::max);
        let lulls = (1..self.cells.len()).filter_map(|at| {
            let (before, after) = self.cells.split_at(at);
            let quietest = band.power[before[at - 1] + 1..after[0]].iter().copied().reduce(f32::min)?;
            let share = quietest / loudest(before).min(loudest(after));
            (share < SHADOW).then_some((share, [before, after]))
        });
        lulls.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, sides)| sides)
    }
}

/// How many of a sub-array's cells are a majority, and the level that they must pass.
fn quorum(design: &Design, rises: &[f32]) -> (usize, f32) {
    let live = rises.iter().filter(|rise| !rise.is_nan()).count();
    let needed = live.div_ceil(2).max(rises.len() / 8).max(rises.len().min(3));
    (needed, design.settings.level * (STEADY_VOTERS / live as f32).max(1.0).sqrt())
}

/// The score and the level of the vote that comes nearest to a majority, before any gate; NaN if none can be held.
pub fn nearest(design: &Design, bands: &[Band]) -> (f32, f32) {
    let vote = |rises: &[f32]| {
        let (needed, level) = quorum(design, rises);
        let mut live: Vec<f32> = rises.iter().copied().filter(|rise| !rise.is_nan()).collect();
        let rank = live.len().checked_sub(needed)?;
        Some((*live.select_nth_unstable_by(rank, f32::total_cmp).1, level))
    };
    let subarrays = &design.geometry.subarrays;
    let votes = bands.iter().flat_map(|band| subarrays.iter().filter_map(|cells| vote(&band.rise[cells.clone()])));
    votes.max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1))).unwrap_or((f32::NAN, f32::NAN))
}

/// Whether the common mode has risen, and dwarfs what it leaves in `cells`.
pub fn is_common_mode(design: &Design, band: &Band, cells: impl Iterator<Item = usize>) -> bool {
    let common = design.geometry.cells.len();
    band.rise[common] > design.settings.level
        && band.power[common] > COMMON_POWER * quantile(cells.map(|cell| band.power[cell]), 0.5)
}

/// Coupling alone can make one cell far louder than another, but then its noise is too. So a shadow must show both
/// in power and in power over noise. It is cast by recent peaks, as a blow has died down when its waves are far out.
fn is_shadowed(design: &Design, band: &Band, cell: usize) -> bool {
    let cells = &design.geometry.cells;
    let (mut in_power, mut over_noise) = (false, false);
    for other in design.geometry.around(cell, SHADOW_REACH_M) {
        let away_m = (cells[other].position_m - cells[cell].position_m).abs();
        let excess = band.peak(other) / band.power[cell] * SHADOW.min((-2.0 * away_m / FADE_M).exp() as f32);
        in_power |= excess > 1.0;
        over_noise |= excess > band.noise[other] / band.noise[cell];
    }
    in_power && over_noise
}
