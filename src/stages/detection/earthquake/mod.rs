//! `earthquake`: a sudden rise of energy that most of a stretch of fibre shares, and that no nearby source explains.
//!
//! The waveforms are despiked and summed into sensors about a gauge length long. Each band of those gives a power
//! for each cell and frame, less the common mode. The detector compares that with the noise, and lets the cells of
//! each sub-array vote.

mod band;
mod detector;
mod front;
mod geometry;
mod glance;
mod quake;
mod rejections;
mod spikes;
mod tail;
mod tent;
mod vote;

use std::sync::Arc;

use anyhow::{Context, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::{band::BandDesign, detector::Detector, geometry::Geometry};
use super::Despike;
use crate::{
    engine::{Edge, Ghost, Plan, Planner, Series, Settings},
    kernels::detection::despike::REACH,
    require,
    signal::{Hertz, Layout, Rate, Seconds, Stride},
    stages::{Bandpass, Resample},
};

/// Below this, ocean swell and the interrogator's drift outweigh small earthquakes.
const LOW_HZ: f64 = 1.0;
/// The most that survives a few kilometres of rock, and the most that a short array sees of a source beside it.
const HIGH_HZ: [f64; 2] = [45.0, 250.0];
const SHORT_ARRAY_M: f64 = 5000.0;
/// The highest corner, as a share of the rate.
const TOP_SHARE: f64 = 0.45;
/// A band's upper corner over its lower, and the most that one band lies above the one before.
const BAND_WIDTH: f64 = 3.0;
const BAND_STEP: f64 = 2.5;
const FRAME_HZ: f64 = 20.0;

/// Detects earthquakes in waveforms, with no tuning.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Earthquake {
    /// The bottom of the lowest band. The default is 1, or a tenth of a lower rate.
    pub low_hz: Option<Hertz>,
    /// The top of the highest band. The default is 250 for a fibre of up to 5 km, else 45, and at most 0.45 of the rate.
    pub high_hz: Option<Hertz>,
    /// Half of a sub-array must have this many times the power of its noise.
    pub level: f32,
    /// The length of a sub-array. The default is 1500, or 24 channels if that is more.
    pub aperture_m: Option<f64>,
    /// An onset that moves along the fibre more slowly is no earthquake.
    pub min_velocity_m_per_s: f64,
    /// An arrival within this long of an earthquake's shaking belongs to it.
    pub separation_s: Seconds,
    /// Whether rejected candidates are kept in the catalogue.
    pub keep_rejected: bool,
}

impl Default for Earthquake {
    fn default() -> Self {
        Self {
            low_hz: None,
            high_hz: None,
            level: 4.0,
            aperture_m: None,
            min_velocity_m_per_s: 700.0,
            separation_s: Seconds(8.0),
            keep_rejected: true,
        }
    }
}

impl Earthquake {
    /// The corners of its bands on a series, from the lowest.
    pub fn bands_hz(&self, layout: &Layout) -> Result<Vec<[f64; 2]>> {
        let (rate, top_hz) = (layout.rate, TOP_SHARE * layout.rate.hz());
        let is_short = Geometry::new(layout, None).length_m().is_some_and(|length_m| length_m <= SHORT_ARRAY_M);
        let high = self.high_hz.map_or(HIGH_HZ[usize::from(is_short)].min(top_hz), |high| high.0);
        let low = self.low_hz.map_or(LOW_HZ.min(high / 4.5), |low| low.0);
        require!(high <= top_hz * 1.0001, "high_hz", "the input is at {rate}; give at most {}", top_hz as f32);
        require!(
            1.5 * low <= high,
            "low_hz",
            "the top band ends at {} Hz; give at most two thirds of that",
            high as f32
        );
        require!(high <= 1e4 * low, "low_hz", "give at least {}", (high / 1e4) as f32);
        let width = BAND_WIDTH.min(high / low);
        let steps = ((high / low / width).ln() / BAND_STEP.ln() - 1e-6).ceil().max(0.0);
        let bottom = |band: usize| low * (high / low / width).powf(band as f64 / steps.max(1.0));
        Ok((0..=steps as usize).map(|band| [bottom(band), bottom(band) * width]).collect())
    }
}

impl Settings for Earthquake {
    fn validate(&self) -> Result<()> {
        require!((1.5..=1e9).contains(&self.level), "level", "give 1.5 to 1,000,000,000");
        require!(
            self.aperture_m.is_none_or(|metres| (10.0..=1e6).contains(&metres)),
            "aperture_m",
            "give 10 to 1,000,000"
        );
        require!((0.0..=1e4).contains(&self.min_velocity_m_per_s), "min_velocity_m_per_s", "give 0 to 10,000");
        require!((0.5..=600.0).contains(&self.separation_s.0), "separation_s", "give 0.5 to 600");
        Ok(())
    }

    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let series = |edge: Edge| edge.series().cloned().context("the node makes no series");
        let (corners, geometry) = (self.bands_hz(&input.layout)?, Geometry::new(&input.layout, self.aperture_m));
        let low_hz = corners[0][0];
        let frame_rate = Rate::from_hz(FRAME_HZ * low_hz.min(1.0))?.min(input.rate());
        let clean = series(Despike::default().plan(planner, input)?)?;
        let mut sensors = series(front::plan_sensors(planner, &clean, &geometry, low_hz))?;

        // From the top band down, so that each slower rate is made from the one before.
        let mut inputs = Vec::new();
        let mut bands = Vec::new();
        for &[bottom, top] in corners.iter().rev() {
            let enough_hz = if top <= 1.001 * HIGH_HZ[0] { 100.0 } else { (top / TOP_SHARE / 500.0).ceil() * 500.0 };
            if sensors.rate().hz() >= 1.5 * enough_hz {
                sensors = series(Resample { rate_hz: Hertz(enough_hz) }.plan(planner, &sensors)?)?;
            }
            let waves =
                series(Bandpass { low_hz: Hertz(bottom), high_hz: Hertz(top), order: 4 }.plan(planner, &sensors)?)?;
            let band = BandDesign::new([bottom, top], low_hz, frame_rate, geometry.crossing_s());
            let powers = series(front::plan_powers(planner, &waves, &geometry, frame_rate))?;
            inputs.insert(0, (powers, Ghost { before: band.ghost_frames(), after: 0, channels: Ghost::ALL }));
            bands.insert(0, band);
        }
        let design = Arc::new(Design {
            name: planner.stage_name().into(),
            settings: self.clone(),
            rows_per_frame: input.rate().per(frame_rate),
            waveforms: input.clone(),
            frame_rate,
            geometry,
            bands,
        });
        let ghost = Ghost { before: glance::ghost_rows(&design), after: 0, channels: Ghost::ALL };
        // Despiking waits for as many rows, so the look ahead costs no time.
        let around = Ghost { before: ghost.before + REACH, after: REACH, ..ghost };
        inputs.extend([(clean, ghost), (input.clone(), around)]);
        let (first, ghost) = inputs[0].clone();
        Ok(planner.add(Plan {
            inputs,
            memory_rows: Detector::memory_frames(&design),
            state_bytes: design.bands.len() * design.geometry.cells.len() * band::BYTES_PER_CELL,
            ..Plan::detector(&first, ghost, move || Detector::new(design.clone()))
        }))
    }
}

/// What the settings come to on one array.
struct Design {
    name: String,
    settings: Earthquake,
    waveforms: Series,
    frame_rate: Rate,
    rows_per_frame: Stride,
    geometry: Geometry,
    bands: Vec<BandDesign>,
}

impl Design {
    /// A duration in frames. Where the lowest band is below 1 Hz, all durations stretch with it.
    fn frames(&self, seconds: f64) -> i64 {
        self.frame_rate.rows(seconds / self.bands[0].corners_hz[0].min(1.0)).max(1)
    }

    /// The source's channel in the middle of a cell, and its distance if that is known.
    fn place(&self, cell: usize) -> (usize, Option<f64>) {
        let columns = &self.geometry.cells[cell].columns;
        self.place_of_column(columns.start.midpoint(columns.end - 1))
    }

    fn place_of_column(&self, column: usize) -> (usize, Option<f64>) {
        let channel = self.waveforms.channels.as_ref().map_or(column, |channels| channels[column]);
        (channel, self.waveforms.layout.columns.distance_m(column))
    }
}
