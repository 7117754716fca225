//! The rolling window of one edge.

use std::{collections::VecDeque, sync::Arc};

use rayon::prelude::*;

use super::mutes::Mutes;
use crate::{
    kernels::lanes::{LANES, Lanes},
    signal::{Block, Buffer, Rows, SampleType, Samples, pages, row_count},
};

pub struct Window {
    pub width: usize,
    /// The first row that readers may use in this run.
    pub start: i64,
    /// The rows in memory.
    pub held: Rows,
    pub store: Store,
    pub mutes: Mutes,
}

pub enum Store {
    /// The source's blocks as they came, each with its first row; they are converted strip by strip as stages read
    /// them. Rows between blocks are a gap.
    Blocks(VecDeque<(i64, Arc<Block>)>),
    /// A stage's output as blocks of delivered values, one for each call.
    Rows(VecDeque<(i64, Arc<Block>)>),
    Strips(Strips),
    /// The frames that are held, one after another. No stage reads them, so they go as soon as they are tapped.
    Frames(Buffer<Lanes>),
}

impl Store {
    /// Where a stage writes the newest `rows`: the rows from one strip to the next, the first row, and the memory.
    pub fn room(&mut self, rows: &Rows, width: usize) -> (usize, usize, &mut [f32]) {
        let count = row_count(rows) * width;
        match self {
            Self::Strips(Strips { lanes, capacity, base }) => {
                (*capacity, (rows.start - *base) as usize, bytemuck::cast_slice_mut(lanes))
            }
            _ if count == 0 => (0, 0, &mut []),
            Self::Frames(frames) => (0, 0, &mut bytemuck::cast_slice_mut(frames)[..count]),
            Self::Rows(blocks) => {
                let block =
                    Block { samples: Samples::dirty(SampleType::Float32, count), channels: 0..width, scale: 1.0 };
                let (_, block) = blocks.push_back_mut((rows.start, block.into()));
                (0, 0, bytemuck::cast_slice_mut(Arc::make_mut(block).samples.bytes_mut()))
            }
            Self::Blocks(_) => unreachable!("no stage writes the source"),
        }
    }
}

/// All strips in one allocation, `capacity` rows apart.
#[derive(Default)]
pub struct Strips {
    pub lanes: Vec<Lanes>,
    pub capacity: usize,
    /// The row at the start of each strip.
    pub base: i64,
}

impl Strips {
    pub fn get(&self, strip: usize, rows: &Rows) -> &[Lanes] {
        &self.lanes[strip * self.capacity + (rows.start - self.base) as usize..][..row_count(rows)]
    }

    /// Makes room up to row `end`, keeping `held`. Rows move only when the strips are full, which is seldom.
    fn reserve(&mut self, strips: usize, held: &Rows, end: i64) {
        if self.capacity > 0 && end - self.base <= self.capacity as i64 {
            return;
        }
        let (kept, needed) = (row_count(held), (end - held.start) as usize);
        let from = if kept == 0 { 0 } else { (held.start - self.base) as usize };
        if self.capacity > 0 && needed + kept / 4 <= self.capacity {
            let strips = self.lanes.par_chunks_mut(self.capacity).with_min_len(4096 / (kept + 1) + 1);
            strips.for_each(|strip| strip.copy_within(from..from + kept, 0));
        } else {
            // An odd capacity keeps the same row of different strips out of one cache set.
            let capacity = (needed + needed / 8 + kept / 2) | 1;
            let mut lanes = pages::filled(strips * capacity, Lanes::INVALID);
            for (strip, new) in lanes.chunks_mut(capacity).enumerate() {
                new[..kept].copy_from_slice(&self.lanes[strip * self.capacity + from..][..kept]);
            }
            (self.lanes, self.capacity) = (lanes, capacity);
        }
        self.base = held.start;
    }
}

impl Window {
    pub fn new(width: usize, first_row: i64, start: i64, store: Store) -> Self {
        Self { width, start, held: first_row..first_row, store, mutes: Mutes::default() }
    }

    /// Adds the rows up to `end`, for their writer to fill.
    pub fn extend_to(&mut self, end: i64) {
        match &mut self.store {
            Store::Strips(strips) => strips.reserve(self.width.div_ceil(LANES), &self.held, end),
            Store::Frames(frames) if end > self.held.end => {
                let needed = (end - self.held.start) as usize * self.width / LANES;
                if frames.len() < needed {
                    *frames = Buffer::dirty(needed);
                }
            }
            _ => {}
        }
        self.held.end = end;
    }

    /// Makes the lanes beyond the last column invalid, whatever a kernel left there.
    pub fn clear_padding(&mut self, rows: &Rows) {
        if let (Store::Strips(strips), used @ 1..) = (&mut self.store, self.width % LANES) {
            let first = self.width / LANES * strips.capacity + (rows.start - strips.base) as usize;
            for lanes in &mut strips.lanes[first..][..row_count(rows)] {
                *lanes = Lanes(std::array::from_fn(|lane| if lane < used { lanes[lane] } else { f32::NAN }));
            }
        }
    }

    pub fn forget_before(&mut self, row: i64) {
        self.held.start = row.clamp(self.held.start, self.held.end);
        self.mutes.forget_before(self.held.start);
        if let Store::Blocks(blocks) | Store::Rows(blocks) = &mut self.store {
            while blocks.pop_front_if(|(first, block)| *first + block.rows() as i64 <= self.held.start).is_some() {}
        }
    }
}
