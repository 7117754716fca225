//! The detector's node: frame by frame, it finds triggers and joins them into earthquakes.
//!
//! A trigger founds an earthquake unless the ground shook shortly before. Shaking is a trigger, or the coda of a
//! recent one, so that depends on a bounded past and never on whether an event is open.

use std::sync::Arc;

use anyhow::Result;

use super::{
    Design,
    band::Band,
    glance::Glance,
    quake::{Quake, Trigger},
    rejections::{Candidate, Reason, Rejections},
    spikes,
    tail::Tail,
    vote::{self, Majority},
};
use crate::engine::{Input, Output, Stage};

/// A coda counts for this long after a trigger, while it has this many times the noise's power. That joins the S wave
/// to the P wave of a source up to about 300 km away.
const CODA_S: f64 = 30.0;
const CODA_POWER: f32 = 3.0;
const CODA_LAPSE_S: f64 = 1.0;
/// After a glitch, a trigger needs waveforms that are plainly ground motion for this long.
const GLITCH_S: f64 = 5.0;
/// Beyond this spacing, neighbours need not share a wave.
const COHERENT_SPACING_M: f64 = 5.0;
/// A few cells are a candidate, as is the common mode, at this many times the level.
const CANDIDATE_LEVELS: f32 = 5.0;
const CANDIDATE_CELLS: usize = 2;
const NEVER: i64 = i64::MIN / 2;

/// The last frames in which things happened on a sub-array.
#[derive(Clone)]
struct Past {
    triggered: i64,
    shaken: i64,
    glitched: i64,
    dropped: i64,
    /// Each band's noise at the last trigger.
    noise: Vec<Vec<f32>>,
}

pub struct Detector {
    design: Arc<Design>,
    bands: Vec<Band>,
    pasts: Vec<Past>,
    /// The last frame in which the fibre looked broken, and the cells beyond the break then.
    broke: i64,
    broken_cells: usize,
    quake: Option<Quake>,
    rejections: Rejections,
}

impl Detector {
    pub fn new(design: Arc<Design>) -> Self {
        let geometry = &design.geometry;
        let past = Past { triggered: NEVER, shaken: NEVER, glitched: NEVER, dropped: NEVER, noise: Vec::new() };
        Self {
            bands: design.bands.iter().map(|band| Band::new(*band, geometry.cells.len())).collect(),
            pasts: vec![past; geometry.subarrays.len()],
            broke: NEVER,
            broken_cells: 0,
            quake: None,
            rejections: Rejections::new(&design),
            design,
        }
    }

    pub fn memory_frames(design: &Design) -> usize {
        let noise = design.bands.iter().map(|band| band.memory_frames()).max().unwrap_or(0);
        let link = link_frames(design, 0, design.geometry.subarrays.len() - 1).max(Rejections::memory_frames(design));
        (noise + design.frames(GLITCH_S + CODA_S) + link) as usize
    }

    /// The sub-array's triggers, strongest first. What it rejects goes to `candidates`.
    fn judge(&mut self, clean: &Input, subarray: usize, frame: i64, candidates: &mut Vec<Candidate>) -> Vec<Trigger> {
        let design = &*self.design;
        let (cells, mut triggers, mut glance) = (&design.geometry.subarrays[subarray], Vec::new(), None);
        for (index, band) in self.bands.iter().enumerate() {
            let mut reject = |reason| candidates.push(Candidate { reason, subarray, band: index });
            let Some(mut majority) = Majority::of(design, band, cells.clone()) else {
                let level = CANDIDATE_LEVELS * design.settings.level;
                if band.rise[cells.clone()].iter().filter(|&&rise| rise > level).count() >= CANDIDATE_CELLS {
                    reject(Reason::TooLocal);
                }
                continue;
            };
            let glance = glance.get_or_insert_with(|| Glance::at(design, clean, subarray, frame));
            let has_neighbours = design.geometry.spacing_m.is_some_and(|spacing_m| spacing_m <= COHERENT_SPACING_M);
            let tail = glance.is_incoherent().then(|| Tail::of(design, &self.bands[self.bands.len() - 1]));
            if tail.as_ref().is_some_and(|tail| tail.has_outgrown(self.broken_cells)) {
                self.broke = NEVER;
            }
            let glitch = if let Some(tail) = tail.filter(|tail| tail.is_cut_off) {
                (self.broke, self.broken_cells) = (frame, tail.cells);
                Some(Reason::FibreBreak)
            } else if glance.is_dropout {
                Some(Reason::Dropout)
            } else if glance.is_spike {
                Some(Reason::Spike)
            } else {
                (has_neighbours && glance.is_incoherent()).then_some(Reason::Incoherent)
            };
            let (past, is_recent) = (&mut self.pasts[subarray], |then: i64| frame - then <= design.frames(GLITCH_S));
            let objection = if is_recent(self.broke) && (glance.is_incoherent() || !glance.is_telling) {
                Some(Reason::FibreBreak)
            } else if glance.saturated >= 0.5 {
                // Saturated waveforms have no shape left to judge, and are the last that may be missed.
                None
            } else if glitch.is_some() {
                past.glitched = frame;
                past.dropped = if glance.is_dropout { frame } else { past.dropped };
                glitch
            } else if (is_recent(past.glitched) && !glance.is_telling) || is_recent(past.dropped) {
                // The end of a dropout looks like an onset in every way.
                continue;
            } else {
                majority.objection(design, band)
            };
            match objection {
                Some(reason) => reject(reason),
                None => triggers.push(Trigger { subarray, band: index, majority }),
            }
        }
        triggers.sort_by(|a, b| b.majority.score.total_cmp(&a.majority.score));
        triggers
    }

    fn take(&mut self, clean: &Input, triggers: &[Trigger], frame: i64, output: &mut Output) {
        let (design, subarray) = (self.design.clone(), triggers[0].subarray);
        let is_new = !self.is_linked(subarray, frame);
        if is_new {
            self.close(output);
        }
        let past = &mut self.pasts[subarray];
        (past.triggered, past.shaken) = (frame, frame);
        past.noise =
            self.bands.iter().map(|band| band.noise[design.geometry.subarrays[subarray].clone()].to_vec()).collect();
        let found = || Quake::new(&design, &self.bands, &triggers[0], frame, output.time(frame));
        let quake = self.quake.get_or_insert_with(found);
        triggers.iter().for_each(|trigger| quake.take(&design, &self.bands, trigger, frame));
        if is_new {
            quake.see(&Glance::at(&design, clean, subarray, frame));
        }
    }

    /// Whether a trigger on this sub-array would belong to earlier shaking.
    fn is_linked(&self, subarray: usize, frame: i64) -> bool {
        let mut pasts = self.pasts.iter().enumerate();
        pasts.any(|(other, past)| frame - past.shaken <= link_frames(&self.design, other, subarray))
    }

    fn follow_codas(&mut self, frame: i64) {
        let design = &*self.design;
        for (past, cells) in self.pasts.iter_mut().zip(&design.geometry.subarrays) {
            let has_coda = |(band, noise): (&Band, &Vec<f32>)| {
                let rises = band.power[cells.clone()].iter().zip(noise).map(|(power, noise)| power / noise);
                2 * rises.clone().filter(|&rise| rise > CODA_POWER).count()
                    > rises.filter(|rise| !rise.is_nan()).count()
            };
            if frame - past.triggered <= design.frames(CODA_S)
                && frame - past.shaken <= design.frames(CODA_LAPSE_S)
                && self.bands.iter().zip(&past.noise).any(has_coda)
            {
                past.shaken = frame;
            }
        }
    }

    fn revise(&mut self, clean: &Input, frame: i64, output: &mut Output) {
        let Some(age) = self.quake.as_ref().map(|quake| frame - quake.crossed_frame) else { return };
        if age % self.design.frames(0.5) != 0 {
            return;
        }
        // The ends of the fibre are the farthest from any shaking.
        if !self.is_linked(0, frame) && !self.is_linked(self.pasts.len() - 1, frame) {
            return self.close(output);
        }
        let last_frame = self.last_shaken();
        if let Some(quake) = &mut self.quake {
            if frame - last_frame <= self.design.frames(1.0) {
                quake.see(&Glance::at(&self.design, clean, quake.subarray, frame));
            }
            output.report(quake.detection(&self.design, last_frame, false));
        }
    }

    fn last_shaken(&self) -> i64 {
        self.pasts.iter().map(|past| past.shaken).max().unwrap_or(NEVER)
    }

    fn close(&mut self, output: &mut Output) {
        if let Some(quake) = self.quake.take() {
            output.report(quake.detection(&self.design, self.last_shaken(), true));
        }
    }
}

fn link_frames(design: &Design, from: usize, to: usize) -> i64 {
    design.frames(design.settings.separation_s.0 + design.geometry.travel_s(from, to))
}

impl Stage for Detector {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let [powers @ .., clean, raw] = inputs else { unreachable!("the plan has these inputs") };
        let (design, mut candidates) = (self.design.clone(), Vec::new());
        let (cells, middle) = (design.geometry.cells.len(), self.pasts.len() / 2);
        for frame in output.rows() {
            if let Some(energy) = spikes::energy(&design, clean, raw, frame) {
                let frames = energy / design.rows_per_frame.value() as f32;
                self.bands.iter_mut().for_each(|band| band.ring(frame, frames));
                candidates.push(Candidate { reason: Reason::Spike, subarray: middle, band: 0 });
            }
            for (index, (band, powers)) in self.bands.iter_mut().zip(powers).enumerate() {
                band.advance(powers, frame, design.settings.level);
                if band.rise[cells] > CANDIDATE_LEVELS * design.settings.level
                    && vote::is_common_mode(&design, band, 0..cells)
                {
                    candidates.push(Candidate { reason: Reason::CommonMode, subarray: middle, band: index });
                }
            }
            for subarray in 0..self.pasts.len() {
                let triggers = self.judge(clean, subarray, frame, &mut candidates);
                if !triggers.is_empty() {
                    self.take(clean, &triggers, frame, output);
                }
            }
            if output.is_watched() {
                let (score, level) = vote::nearest(&design, &self.bands);
                output.show(frame, score, level);
            }
            self.follow_codas(frame);
            self.revise(clean, frame, output);
            // The frame that founds an earthquake names it.
            let is_named = self.quake.as_ref().is_some_and(|quake| quake.crossed_frame == frame);
            // A frame founds one rejection at most, and a fault says more than what it set off locally.
            candidates.sort_by_key(|candidate| candidate.reason.is_local());
            for candidate in candidates.drain(..).filter(|_| design.settings.keep_rejected && !is_named) {
                self.rejections.take(&design, &self.bands, candidate, frame, output);
            }
            self.rejections.advance(&design, &self.bands, |subarray| self.pasts[subarray].shaken, frame, output);
        }
        Ok(())
    }

    fn finish(&mut self, _: &[Input], output: &mut Output) -> Result<()> {
        self.close(output);
        self.rejections.finish(&self.design, output);
        Ok(())
    }

    fn undecided_from(&self) -> Option<i64> {
        self.quake.iter().map(|quake| quake.crossed_frame).chain(self.rejections.undecided_from()).min()
    }
}
