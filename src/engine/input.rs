//! A stage's view of a rolling window.

use std::{
    ops::{Deref, Range},
    sync::Arc,
};

use rayon::prelude::*;

use super::window::{Store, Strips, Window};
use crate::{
    kernels::{
        ahead::Ahead,
        lanes::{self, LANES, Lanes},
        lines,
    },
    signal::{Block, Buffer, Rows, Samples, overlap, row_count},
    with_samples,
};

/// The rows of one edge that are in memory: at least the ghost zone of the rows being computed.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub(super) window: &'a Window,
}

/// 16 neighbouring columns over some rows. It dereferences to a slice of [`Lanes`].
pub enum Strip<'a> {
    /// The window's own memory.
    Borrowed(&'a [Lanes]),
    /// A converted, shifted or masked copy.
    Copied(Buffer<Lanes>),
}

impl Strip<'_> {
    /// A copy that may be changed.
    pub fn into_buffer(self) -> Buffer<Lanes> {
        match self {
            Self::Borrowed(rows) => rows.into(),
            Self::Copied(buffer) => buffer,
        }
    }
}

impl Deref for Strip<'_> {
    type Target = [Lanes];

    #[inline]
    fn deref(&self) -> &[Lanes] {
        match self {
            Self::Borrowed(rows) => rows,
            Self::Copied(buffer) => buffer,
        }
    }
}

/// All columns of some rows, row after row. It dereferences to a slice, and may outlive the window.
pub struct RowMajor {
    block: Arc<Block>,
    part: Range<usize>,
}

impl Deref for RowMajor {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &bytemuck::cast_slice(self.block.samples.bytes())[self.part.clone()]
    }
}

impl<'a> Input<'a> {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.window.width
    }

    /// The number of strips that cover the columns.
    pub fn strip_count(&self) -> usize {
        self.width().div_ceil(LANES)
    }

    /// The values of the 16 columns from `first_column`. Invalid samples, gaps and columns beyond either end of the
    /// array are NaN. It costs nothing for a stage's strips and a multiple of 16; otherwise it is a copy, so ask for
    /// as many rows at a time as stay in cache.
    ///
    /// # Panics
    /// If `rows` leave the window, which means that the stage declared too small a ghost zone.
    pub fn values(&self, first_column: isize, rows: Rows) -> Strip<'a> {
        if rows.is_empty() {
            return Strip::Borrowed(&[]);
        }
        self.assert_held(&rows);
        match &self.window.store {
            Store::Strips(strips) => self.stored(strips, first_column, &rows),
            Store::Blocks(_) | Store::Rows(_) => Strip::Copied(self.converted(first_column, &rows)),
            Store::Frames(_) => unreachable!("frames have no strips"),
        }
    }

    /// As [`values`](Self::values), but NaN too where a channel is dead or a filter is settling. Whatever decides
    /// about detections reads this.
    pub fn evidence(&self, first_column: isize, rows: Rows) -> Strip<'a> {
        let values = self.values(first_column, rows.clone());
        let mut muted =
            self.window.mutes.within(lane_columns(first_column, &(0..self.width())), rows.clone()).peekable();
        if muted.peek().is_none() {
            return values;
        }
        let mut masked = values.into_buffer();
        for (column, span) in muted {
            let lane = (column as isize - first_column) as usize;
            masked[offsets(&span, rows.start)].iter_mut().for_each(|lanes| lanes[lane] = f32::NAN);
        }
        Strip::Copied(masked)
    }

    /// Copies the values of some of the array's columns to lines that start `pitch` apart.
    ///
    /// # Panics
    /// As [`values`](Self::values) does.
    pub fn copy_lines(&self, columns: Range<usize>, rows: Rows, pitch: usize, out: &mut [f32]) {
        self.assert_held(&rows);
        if let Store::Strips(strips) = &self.window.store {
            for strip in columns.start / LANES..columns.end.div_ceil(LANES) {
                let own = lane_columns((strip * LANES) as isize, &columns);
                let (lanes, at) = (own.start - strip * LANES..own.end - strip * LANES, own.start - columns.start);
                lines::scatter(strips.get(strip, &rows), lanes, pitch, &mut out[at..]);
            }
            return;
        }
        let invalidate = |out: &mut [f32], rows: Range<usize>| {
            rows.for_each(|row| out[row * pitch..][..columns.len()].fill(f32::NAN));
        };
        let mut filled = 0;
        for (first, block) in self.blocks(rows.clone()) {
            let own = columns.start.max(block.channels.start)..columns.end.min(block.channels.end);
            if own.is_empty() {
                continue;
            }
            let shared = overlap(&rows, &(first..first + block.rows() as i64));
            let (to, width, scale) = (offsets(&shared, rows.start), block.channels.len(), block.scale as f32);
            invalidate(out, filled..if own == columns { to.start } else { to.end });
            filled = to.end;
            let from = (shared.start - first) as usize * width + own.start - block.channels.start;
            let out = &mut out[to.start * pitch + own.start - columns.start..];
            // Whole rows that follow each other on both sides are one line.
            let (count, length, [width, pitch]) = match own.len() == width && width == pitch {
                true => (1, to.len() * width, [to.len() * width; 2]),
                false => (to.len(), own.len(), [width, pitch]),
            };
            let out = out.chunks_mut(pitch).take(count).map(|line| &mut line[..length]);
            with_samples!(&block.samples, values => lines::convert(&values[from..], width, scale, out));
        }
        invalidate(out, filled..row_count(&rows));
    }

    /// All columns of `rows`, row after row.
    pub fn row_major(&self, rows: Rows) -> RowMajor {
        const JOB_ROWS: usize = 32;
        const JOB_SAMPLES: usize = 1 << 16;
        let width = self.width();
        let part = |first: i64| (rows.start - first) as usize * width..(rows.end - first) as usize * width;
        let values = match &self.window.store {
            Store::Rows(blocks)
                if let Some((first, block)) = blocks.back()
                    && *first <= rows.start =>
            {
                return RowMajor { block: block.clone(), part: part(*first) };
            }
            Store::Frames(frames) => bytemuck::cast_slice(frames)[part(self.window.held.start)].into(),
            _ => {
                let mut out = Buffer::dirty(row_count(&rows) * width);
                let jobs = out.par_chunks_mut(JOB_ROWS * width).enumerate();
                jobs.with_min_len(JOB_SAMPLES.div_ceil(JOB_ROWS * width)).for_each(|(job, out)| {
                    let first = rows.start + (job * JOB_ROWS) as i64;
                    self.copy_lines(0..width, first..first + (out.len() / width) as i64, width, out);
                });
                out
            }
        };
        let block = Block { samples: Samples::Float32(values), channels: 0..width, scale: 1.0 };
        RowMajor { block: block.into(), part: part(rows.start) }
    }

    /// The blocks that hold some of `rows`, unconverted, each with its first row. A stage's strips are none.
    pub fn blocks(&self, rows: Rows) -> impl Iterator<Item = (i64, &'a Block)> + use<'a> {
        let blocks = match &self.window.store {
            Store::Blocks(blocks) | Store::Rows(blocks) => {
                let first = blocks.partition_point(|(first, _)| *first <= rows.start).saturating_sub(1);
                blocks.range(first..)
            }
            Store::Strips(_) | Store::Frames(_) => Default::default(),
        };
        let begun = blocks.map(|(first, block)| (*first, &**block)).take_while(move |(first, _)| *first < rows.end);
        begun.skip_while(move |(first, block)| first + block.rows() as i64 <= rows.start)
    }

    /// Has one column of `rows` fetched from memory before it is converted, as far as their middle block holds it.
    pub(crate) fn ahead(&self, column: usize, rows: Rows) -> Ahead<'a> {
        let middle = rows.start.midpoint(rows.end);
        let found = self.blocks(middle..rows.end).next().filter(|(_, block)| block.channels.contains(&column));
        found.map_or_else(Ahead::default, |(first, block)| {
            let (size, shared) =
                (block.samples.sample_type().bytes(), overlap(&rows, &(first..first + block.rows() as i64)));
            let bytes = block.row_bytes(offsets(&shared, first));
            Ahead::new(
                bytes.get((column - block.channels.start) * size..).unwrap_or_default(),
                block.channels.len() * size,
            )
        })
    }

    fn assert_held(&self, rows: &Rows) {
        let held = &self.window.held;
        assert!(held.start <= rows.start && rows.end <= held.end, "rows {rows:?} are outside the ghost zone {held:?}");
    }

    fn stored(&self, strips: &'a Strips, first_column: isize, rows: &Rows) -> Strip<'a> {
        let aligned = |strip: isize| match usize::try_from(strip) {
            Ok(strip) if strip < self.strip_count() => Strip::Borrowed(strips.get(strip, rows)),
            _ => Strip::Copied(Buffer::filled(row_count(rows), Lanes::INVALID)),
        };
        let (strip, shift) = (first_column.div_euclid(LANES as isize), first_column.rem_euclid(LANES as isize));
        if shift == 0 {
            return aligned(strip);
        }
        let mut out = Buffer::dirty(row_count(rows));
        lanes::straddle(&aligned(strip), &aligned(strip + 1), shift as usize, &mut out);
        Strip::Copied(out)
    }

    fn converted(&self, first_column: isize, rows: &Rows) -> Buffer<Lanes> {
        let mut buffer = Buffer::dirty(row_count(rows));
        let (out, mut filled) = (&mut buffer[..], 0);
        for (first, block) in self.blocks(rows.clone()) {
            let (columns, width) = (lane_columns(first_column, &block.channels), block.channels.len());
            if columns.is_empty() {
                continue;
            }
            let shared = overlap(rows, &(first..first + block.rows() as i64));
            let (from, to) = (offsets(&shared, first), offsets(&shared, rows.start));
            let first_lane = (columns.start as isize - first_column) as usize;
            let columns = columns.start - block.channels.start..columns.end - block.channels.start;
            out[filled..to.start].fill(Lanes::INVALID);
            filled = to.end;
            with_samples!(&block.samples, values => {
                lanes::gather(&values[from.start * width..], width, columns, first_lane, block.scale as f32, &mut out[to]);
            });
        }
        out[filled..].fill(Lanes::INVALID);
        buffer
    }
}

/// Those of `present` that the strip from `first_column` covers.
fn lane_columns(first_column: isize, present: &Range<usize>) -> Range<usize> {
    let clamp = |column: isize| column.clamp(present.start as isize, present.end as isize) as usize;
    clamp(first_column)..clamp(first_column + LANES as isize)
}

fn offsets(rows: &Rows, origin: i64) -> Range<usize> {
    (rows.start - origin) as usize..(rows.end - origin) as usize
}
