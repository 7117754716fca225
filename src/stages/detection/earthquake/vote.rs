//! The vote of one sub-array in one band, and the gates that a majority must pass.

use std::ops::Range;

use super::{Design, band::Band, rejections::Reason, tent};
use crate::stages::detection::quantile;

/// With fewer live cells, their median scatters more, and the level rises.
const STEADY_VOTERS: f32 = 16.0;
/// The amplitude of a source at the surface fades by e within this distance.
const FADE_M: f64 = 100.0;
/// Within that distance, a cell lies in the shadow of one with this many times its power,
const SHADOW: f32 = 8.0;
/// and it stands on a hill if it has this many times the power of another.
const HILL: f32 = 4.0;
/// This share of a bare majority must be in no shadow and on no hill. Local sources whose hills merge leave less.
const LEVEL_SHARE: f32 = 0.75;
/// The onsets of one front lie within this many crossing times, and scatter by this much more.
const FRONT_CROSSINGS: f64 = 2.0;
const FRONT_SCATTER_S: f64 = 0.1;
/// A flood lifts all but this share of the cells, by this many times the level unless it lifts them as one front.
const VALLEY_SHARE: f32 = 0.1;
const VALLEY_LEVELS: f32 = 8.0;
/// One local source can flood a sub-array that is shorter than this.
const LEAST_FLOODED_M: f64 = 4.0 * FADE_M;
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
    /// The rise that a bare majority reaches.
    pub score: f32,
    needed: usize,
    subarray: Range<usize>,
}

impl Majority {
    pub fn of(design: &Design, band: &Band, cells: Range<usize>) -> Option<Self> {
        let rises = &band.rise[cells.clone()];
        let (needed, level) = quorum(design, rises);
        (rises.iter().filter(|&&rise| rise > level).count() >= needed).then(|| Self {
            cells: cells.clone().filter(|&cell| band.rise[cell] > level).collect(),
            level,
            score: score(rises, needed).expect("a majority is live"),
            needed,
            subarray: cells,
        })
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
        let slope = |value: &dyn Fn(usize) -> f64| {
            let points: Vec<_> =
                self.cells.iter().map(|&cell| (geometry.cells[cell].position_m, value(cell))).collect();
            tent::fit(&points).filter(|tent| tent.fit >= GOOD_FIT).map(|tent| tent.slope)
        };
        let fades = slope(&|cell| -0.5 * f64::from(band.power[cell]).ln()).is_some_and(|slope| slope > 1.0 / FADE_M);
        let doubt = if geometry.spacing_m.is_some() { 1.0 } else { SPACING_DOUBT };
        let is_slow = slope(&|cell| band.onset[cell])
            .is_some_and(|slope| doubt * design.frame_rate.hz() / slope < design.settings.min_velocity_m_per_s);
        if fades || !(self.is_flood(design, band) || self.stands_without_shadows(design, band)) {
            Some(Reason::TooLocal)
        } else {
            is_slow.then_some(Reason::TooSlow)
        }
    }

    /// Local sources leave valleys between them. A wave from afar lifts those too, however patchy the coupling.
    fn is_flood(&self, design: &Design, band: &Band) -> bool {
        let rises = band.rise[self.subarray.clone()].iter().copied().filter(|rise| !rise.is_nan());
        let most = ((1.0 - VALLEY_SHARE) * rises.clone().count() as f32).ceil() as usize;
        let [first, last] =
            [self.subarray.start, self.subarray.end - 1].map(|cell| design.geometry.cells[cell].position_m);
        (last - first).abs() >= LEAST_FLOODED_M
            && (quantile(rises, VALLEY_SHARE) > VALLEY_LEVELS * self.level || self.is_one_front(design, band, most))
    }

    /// Drops the cells in a shadow. That is cast by recent peaks, as a blow has died down when its waves are far out.
    fn stands_without_shadows(&mut self, design: &Design, band: &Band) -> bool {
        let shades = |other: usize, cell: usize| contrast(band, other, band.peak(other), cell);
        self.cells.retain(|&cell| !is_steep(design, cell, SHADOW, |other| shades(other, cell)));
        self.is_level(design, band) || self.is_one_front(design, band, self.needed)
    }

    /// A wave from afar lifts a plateau. Local sources, however many, raise hills.
    fn is_level(&self, design: &Design, band: &Band) -> bool {
        let is_on_hill = |cell| is_steep(design, cell, HILL, |other| contrast(band, cell, band.power[cell], other));
        self.cells.iter().filter(|&&cell| !is_on_hill(cell)).count() as f32 >= LEVEL_SHARE * self.needed as f32
    }

    /// Patchy coupling makes hills of any wave, but only a fast front lifts `count` cells at once.
    fn is_one_front(&self, design: &Design, band: &Band, count: usize) -> bool {
        let mut onsets: Vec<f64> = self.cells.iter().map(|&cell| band.onset[cell]).collect();
        onsets.sort_by(f64::total_cmp);
        let frames = FRONT_CROSSINGS * design.geometry.crossing_s() * design.frame_rate.hz()
            + design.frames(FRONT_SCATTER_S) as f64;
        onsets.windows(count).any(|onsets| onsets[count - 1] - onsets[0] <= frames)
    }
}

/// How many of a sub-array's cells are a majority, and the level that they must pass.
fn quorum(design: &Design, rises: &[f32]) -> (usize, f32) {
    let live = rises.iter().filter(|rise| !rise.is_nan()).count();
    let needed = live.div_ceil(2).max(rises.len() / 8).max(rises.len().min(3));
    (needed, design.settings.level * (STEADY_VOTERS / live as f32).max(1.0).sqrt())
}

/// The rise that `needed` of the cells reach, if as many are live.
fn score(rises: &[f32], needed: usize) -> Option<f32> {
    let mut live: Vec<f32> = rises.iter().copied().filter(|rise| !rise.is_nan()).collect();
    let rank = live.len().checked_sub(needed)?;
    Some(*live.select_nth_unstable_by(rank, f32::total_cmp).1)
}

/// The score and the level of the vote that comes nearest to a majority, before any gate; NaN if none can be held.
pub fn nearest(design: &Design, bands: &[Band]) -> (f32, f32) {
    let vote = |rises: &[f32]| {
        let (needed, level) = quorum(design, rises);
        Some((score(rises, needed)?, level))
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

/// Whether the `contrast` with a cell nearby is over `least`, and over what the slowest fading makes of their distance.
fn is_steep(design: &Design, cell: usize, least: f32, contrast: impl Fn(usize) -> f32) -> bool {
    let cells = &design.geometry.cells;
    design.geometry.around(cell, FADE_M).filter(|&other| other != cell).any(|other| {
        let (contrast, away_m) = (contrast(other), (cells[other].position_m - cells[cell].position_m).abs());
        contrast > least && f64::from(contrast) > (2.0 * away_m / FADE_M).exp()
    })
}

/// This `power` in the cell `loud`, over that of `quiet`. Coupling alone can make one cell far louder than another,
/// but then its noise is too, and that much does not count.
fn contrast(band: &Band, loud: usize, power: f32, quiet: usize) -> f32 {
    let coupling = band.noise[loud] / band.noise[quiet];
    // A cell whose noise is unknown stays NaN.
    power / band.power[quiet] / coupling.clamp(1.0, f32::INFINITY)
}
