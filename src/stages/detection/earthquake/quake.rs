//! What is known of one earthquake while it lasts.

use serde_json::{Value, json};

use super::{Design, band::Band, glance::Glance, tent, vote::Majority};
use crate::{
    signal::{Detection, Timestamp},
    stages::detection::quantile,
};

/// A template's window may begin this long before the onset.
const BEFORE_S: f64 = 5.0;
/// An onset lies at most this long before its majority. Cells are picked for this long after it.
const PICKING_S: f64 = 2.0;
const MOST_PICKS: usize = 32;
/// With a worse fit of the picks, no velocity is given.
const VELOCITY_FIT: f64 = 0.5;
const SATURATED_SHARE: f32 = 0.1;

/// A majority that passed the gates.
pub struct Trigger {
    pub subarray: usize,
    pub band: usize,
    pub majority: Majority,
}

pub struct Quake {
    pub crossed_frame: i64,
    crossed: Timestamp,
    /// In frames from the crossing, as are the picks. A cell without one has NaN.
    onset: f32,
    picks: Vec<f32>,
    /// The frame and band of each sub-array's first trigger.
    firsts: Vec<Option<(i64, usize)>>,
    founder: usize,
    /// The first and the last cell that voted.
    stretch: [usize; 2],
    /// Of the strongest trigger.
    pub subarray: usize,
    band: usize,
    score: f32,
    level: f32,
    /// Of the strongest glance.
    amplitude: f32,
    similarity: f32,
    is_saturated: bool,
}

impl Quake {
    pub fn new(design: &Design, bands: &[Band], trigger: &Trigger, frame: i64, time: Timestamp) -> Self {
        let onsets =
            trigger.majority.cells.iter().map(|&cell| (bands[trigger.band].onset[cell].ceil() - frame as f64) as f32);
        Self {
            crossed_frame: frame,
            crossed: time,
            onset: quantile(onsets, 0.2).max(-design.frames(PICKING_S) as f32),
            picks: vec![f32::NAN; design.geometry.cells.len()],
            firsts: vec![None; design.geometry.subarrays.len()],
            founder: trigger.subarray,
            stretch: [usize::MAX, 0],
            subarray: trigger.subarray,
            band: trigger.band,
            score: 0.0,
            level: 0.0,
            amplitude: 0.0,
            similarity: f32::NAN,
            is_saturated: false,
        }
    }

    pub fn take(&mut self, design: &Design, bands: &[Band], trigger: &Trigger, frame: i64) {
        let Trigger { subarray, band, ref majority } = *trigger;
        if majority.score > self.score {
            (self.subarray, self.band, self.score, self.level) = (subarray, band, majority.score, majority.level);
        }
        // One band and the first arrival only, so that the picks can be compared.
        let (first_frame, first_band) = *self.firsts[subarray].get_or_insert((frame, band));
        let picking = design.frames(PICKING_S);
        for &cell in &majority.cells {
            self.stretch = [self.stretch[0].min(cell), self.stretch[1].max(cell)];
            let onset = bands[band].onset[cell];
            if band == first_band && self.picks[cell].is_nan() && (onset - first_frame as f64).abs() <= picking as f64 {
                self.picks[cell] = (onset - self.crossed_frame as f64) as f32;
            }
        }
    }

    pub fn see(&mut self, glance: &Glance) {
        if glance.amplitude > self.amplitude {
            (self.amplitude, self.similarity) = (glance.amplitude, glance.similarity);
        }
        self.is_saturated |= glance.saturated >= SATURATED_SHARE;
    }

    /// Its report, if the ground last shook in `last_frame`.
    pub fn detection(&self, design: &Design, last_frame: i64, is_final: bool) -> Detection {
        let (cells, frame_s) = (&design.geometry.cells, design.frame_rate.seconds(1));
        let time = |frames: f32| self.crossed.plus(f64::from(frames) * frame_s).rounded_to_micros();
        let duration_s = ((last_frame - self.crossed_frame) as f64 - f64::from(self.onset)) * frame_s;
        let (first_channel, first_m) = design.place_of_column(cells[self.stretch[0]].columns.start);
        let (last_channel, last_m) = design.place_of_column(cells[self.stretch[1]].columns.end - 1);
        let group = cells.len().div_ceil(MOST_PICKS);
        let picks = self.picks.chunks(group).enumerate().filter_map(|(at, picks)| {
            let (frames, (channel, distance_m)) =
                (quantile(picks.iter().copied(), 0.5), design.place(at * group + picks.len() / 2));
            (!frames.is_nan()).then(|| json!({ "channel": channel, "distance_m": distance_m, "time": time(frames) }))
        });
        let Value::Object(details) = json!({
            "duration_s": rounded(duration_s),
            "first_channel": first_channel,
            "last_channel": last_channel,
            "first_distance_m": first_m,
            "last_distance_m": last_m,
            "apparent_velocity_m_per_s": self.velocity(design).map(rounded),
            "band_hz": design.bands[self.band].corners_hz.map(rounded),
            "peak_amplitude": rounded(self.amplitude.into()),
            "unit": design.waveforms.layout.unit,
            "similarity": design.geometry.is_fibre.then(|| rounded(self.similarity.into())),
            "saturated": self.is_saturated,
            "picks": picks.collect::<Vec<_>>(),
        }) else {
            unreachable!("it is an object")
        };
        Detection {
            detector: design.name.clone(),
            time: time(self.onset),
            crossed: self.crossed,
            score: self.score,
            threshold: self.level,
            template: None,
            before_s: BEFORE_S,
            after_s: rounded(duration_s + design.settings.separation_s.0 / 4.0),
            is_final,
            details,
        }
    }

    /// Along the sub-array that saw it first, if the picks there resolve it.
    fn velocity(&self, design: &Design) -> Option<f64> {
        let geometry = &design.geometry;
        let picked = geometry.subarrays[self.founder].clone().filter(|&cell| !self.picks[cell].is_nan());
        let points: Vec<_> = picked.map(|cell| (geometry.cells[cell].position_m, self.picks[cell].into())).collect();
        let tent = tent::fit(&points).filter(|tent| geometry.spacing_m.is_some() && tent.fit >= VELOCITY_FIT)?;
        // Slower than the gate allows, the picks follow the ground's sensitivity and not the wave.
        Some(design.frame_rate.hz() / tent.slope).filter(|&speed| speed >= design.settings.min_velocity_m_per_s)
    }
}

/// To four digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}
