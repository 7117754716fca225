//! Stacks the spectra of segments into correlations.
//!
//! The summed cross-spectra of all pairs would be many times larger than the spectra they come from. So segments are
//! held as spectra, and a pair's cross-spectrum exists only for the moment in which it is summed and inverted.

use std::{ops::Range, sync::Arc};

use rayon::prelude::*;

use crate::{
    engine::{Stack, Stacker, Tile},
    kernels::{
        correlation::fft::OCTET,
        lanes::{LANES, Lanes},
        spectral::cross::{Correlator, QUARTET, SourceBin},
    },
    signal::overlap,
};

/// The most spectra that wait for one inversion. Past a few dozen segments, its share of the work is small.
const HELD_BYTES: usize = 384 << 20;
const HELD_SEGMENTS: usize = 32;
/// A huge page.
const LANES_PER_JOB: usize = 1 << 15;

/// What is correlated with what. Each strip of a frame is a row of flags, then the bins of each of its two octets.
pub struct Pairs {
    pub correlator: Correlator,
    /// The sources' columns.
    pub sources: Vec<usize>,
    /// The columns that each source is correlated with.
    pub reaches: Vec<Range<usize>>,
    pub width: usize,
    pub bins: usize,
    /// The rows of a tile.
    pub sums: usize,
    pub is_phase_weighted: bool,
}

impl Pairs {
    pub fn strip_lanes(&self) -> usize {
        1 + 2 * self.bins
    }

    pub fn tiles(&self) -> usize {
        self.reaches.iter().map(|reach| reach.end.div_ceil(LANES) - reach.start / LANES).sum()
    }

    pub fn held_bytes(&self) -> usize {
        self.held_segments() * self.segment_bytes()
    }

    fn segment_bytes(&self) -> usize {
        let sources = self.sources.len().div_ceil(QUARTET) * self.bins * size_of::<SourceBin>();
        sources + self.width.div_ceil(LANES) * self.strip_lanes() * size_of::<Lanes>()
    }

    /// The phases of a phase-weighted stack are those of single segments.
    fn held_segments(&self) -> usize {
        if self.is_phase_weighted { 1 } else { (HELD_BYTES / self.segment_bytes()).clamp(1, HELD_SEGMENTS) }
    }

    /// The bins of the octet that holds a column, segment by segment.
    fn octet<'a>(&self, frames: &'a [Vec<Lanes>], column: usize) -> Vec<&'a [Lanes]> {
        let first = column / LANES * self.strip_lanes() + 1 + column % LANES / OCTET * self.bins;
        frames.iter().map(|frame| &frame[first..][..self.bins]).collect()
    }

    /// A bit for each segment in which a column is valid.
    fn validity(&self, frames: &[Vec<Lanes>], column: usize) -> u32 {
        let flags = frames.iter().map(|frame| frame[column / LANES * self.strip_lanes()][column % LANES]);
        flags.fold(0, |bits, flag| bits << 1 | flag as u32)
    }

    fn add(&self, frames: &[Vec<Lanes>], stack: &mut Stack) {
        let quartets = self.sources.par_chunks(QUARTET).map(|columns| {
            let sources: Vec<_> = columns.iter().map(|&column| (self.octet(frames, column), column % OCTET)).collect();
            self.correlator.sources(&sources)
        });
        let quartets: Vec<_> = quartets.collect();
        let sources: Vec<u32> = self.sources.iter().map(|&column| self.validity(frames, column)).collect();
        stack.strips.par_iter_mut().enumerate().for_each(|(strip, tiles)| {
            for first in (strip * LANES..self.width).step_by(OCTET).take(2) {
                self.add_octet(frames, first, &sources, &quartets, tiles);
            }
        });
    }

    fn add_octet(
        &self,
        frames: &[Vec<Lanes>],
        first: usize,
        sources: &[u32],
        quartets: &[Vec<SourceBin>],
        tiles: &mut [Tile],
    ) {
        let receivers: [u32; OCTET] = std::array::from_fn(|lane| self.validity(frames, first + lane));
        let mut sums = Vec::new();
        for ((tile, source), reach) in tiles.iter_mut().zip(sources).zip(&self.reaches) {
            let mut is_used = false;
            for column in overlap(&(first as i64..(first + OCTET) as i64), &(reach.start as i64..reach.end as i64)) {
                let count = (source & receivers[column as usize - first]).count_ones();
                tile.counts[column as usize % LANES] += count;
                is_used |= count > 0;
            }
            if is_used {
                tile.sums.resize(self.sums, Lanes::ZERO);
            }
            sums.push(if is_used { &mut tile.sums[..] } else { &mut [] });
        }
        let mut packed = None;
        for (quartet, sums) in quartets.iter().zip(sums.chunks_mut(QUARTET)) {
            if sums.iter().any(|sums| !sums.is_empty()) {
                let receivers = packed.get_or_insert_with(|| self.correlator.receivers(&self.octet(frames, first)));
                self.correlator.add(quartet, receivers, first % LANES, sums);
            }
        }
    }
}

pub struct Correlating {
    pairs: Arc<Pairs>,
    /// The first `held` are waiting; the others are memory to use again.
    frames: Vec<Vec<Lanes>>,
    held: usize,
}

impl Correlating {
    pub fn new(pairs: Arc<Pairs>) -> Self {
        Self { pairs, frames: Vec::new(), held: 0 }
    }
}

impl Stacker for Correlating {
    fn add(&mut self, frame: &[Lanes], stack: &mut Stack) {
        if self.held == self.frames.len() {
            self.frames.push(Vec::new());
        }
        frame.par_iter().copied().with_min_len(LANES_PER_JOB).collect_into_vec(&mut self.frames[self.held]);
        self.held += 1;
        if self.held == self.pairs.held_segments() {
            self.flush(stack);
        }
    }

    fn flush(&mut self, stack: &mut Stack) {
        if self.held > 0 {
            self.pairs.add(&self.frames[..std::mem::take(&mut self.held)], stack);
        }
    }
}
