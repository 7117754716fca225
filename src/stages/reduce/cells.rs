//! Brings the samples of each cell into the shape that the kernels take.

use std::ops::Range;

use rayon::prelude::*;

use crate::{
    engine::{Input, Strip},
    kernels::{
        lanes::{LANES, Lanes},
        median,
        moments::{self, Moment, Summary, Tally},
    },
    signal::{Buffer, Rows, row_count},
};

/// A narrower group gets one lane, beside 15 other groups. From this width on, a group fills all lanes.
const WIDE: usize = 32;
/// Fewer groups than this would leave most lanes idle side by side.
const LEAST_GROUPS: usize = 4;
/// The input rows of one job.
const JOB_ROWS: usize = 64;
/// The samples that are worth waking another thread for.
const JOB_SAMPLES: usize = 1 << 15;

/// The size of the cells. A job is some consecutive cells in each of the 16 columns of an output strip.
#[derive(Clone, Copy)]
pub struct Cells {
    group: usize,
    rows: usize,
    is_side_by_side: bool,
}

impl Cells {
    /// Of `group` channels and `rows` rows, in an input of `width` channels.
    pub fn new(group: usize, rows: usize, width: usize) -> Self {
        Self { group, rows, is_side_by_side: group == 1 || group < WIDE && width.div_ceil(group) >= LEAST_GROUPS }
    }

    /// Runs `job(strip, first row, part)` over parts of the output strips, which start at `first_row`.
    pub fn share_out<T: Send>(self, first_row: i64, strips: Vec<&mut [T]>, job: impl Fn(usize, i64, &mut [T]) + Sync) {
        let length = (JOB_ROWS * (LANES / self.group).max(1)).div_ceil(self.rows);
        let samples =
            strips[0].len().min(length) * self.rows * self.group * if self.is_side_by_side { LANES } else { 1 };
        let parts = strips.into_iter().enumerate().flat_map(|(strip, out)| {
            (first_row..).step_by(length).zip(out.chunks_mut(length)).map(move |(row, part)| (strip, row, part))
        });
        let parts = Vec::from_iter(parts).into_par_iter().with_min_len(JOB_SAMPLES.div_ceil(samples));
        parts.for_each(|(strip, row, part)| job(strip, row, part));
    }

    /// Calls `put(row of out, lane, summary)` for each cell of a job.
    pub fn summaries<T>(
        self,
        input: Input,
        moment: Moment,
        strip: usize,
        first_row: i64,
        out: &mut [T],
        put: impl Fn(&mut T, usize, Summary),
    ) {
        let (rows, mut tallies) = (self.input_rows(first_row, out.len()), Buffer::filled(out.len(), Tally::EMPTY));
        if self.is_side_by_side {
            moments::add(moment, &self.side_by_side(input, strip, rows), u16::MAX, &mut tallies);
            for (out, tally) in out.iter_mut().zip(tallies.iter()) {
                (0..LANES).for_each(|lane| put(out, lane, tally.lane(moment, lane)));
            }
            return;
        }
        for (lane, columns) in self.groups(input, strip).enumerate() {
            for (first, lanes) in covering(columns) {
                moments::add(moment, &input.values(first, rows.clone()), lanes, &mut tallies);
            }
            for (out, tally) in out.iter_mut().zip(tallies.iter_mut()) {
                put(out, lane, tally.whole(moment));
                *tally = Tally::EMPTY;
            }
        }
    }

    /// The median of each cell of a job.
    pub fn medians(self, input: Input, strip: usize, first_row: i64, out: &mut [Lanes]) {
        let rows = self.input_rows(first_row, out.len());
        if self.is_side_by_side {
            return median::of_lanes(&self.side_by_side(input, strip, rows), out);
        }
        for (lane, columns) in self.groups(input, strip).enumerate() {
            // An odd length keeps the cells out of each other's cache sets.
            let length = covering(columns.clone()).count() * self.rows;
            let mut cells = Buffer::<Lanes>::dirty(out.len() * (length | 1));
            for (index, (first, lanes)) in covering(columns).enumerate() {
                let values = input.values(first, rows.clone());
                for (cell, run) in cells.chunks_exact_mut(length | 1).zip(values.chunks_exact(self.rows)) {
                    for (to, from) in cell[index * self.rows..].iter_mut().zip(run) {
                        *to = if lanes == u16::MAX { *from } else { only(lanes, from) };
                    }
                }
            }
            for (out, cell) in out.iter_mut().zip(cells.chunks_exact_mut(length | 1)) {
                out[lane] = median::of_all(&mut cell[..length]);
            }
        }
    }

    fn input_rows(self, first_row: i64, count: usize) -> Rows {
        first_row * self.rows as i64..(first_row + count as i64) * self.rows as i64
    }

    /// The input columns of each column of an output strip.
    fn groups(self, input: Input, strip: usize) -> impl Iterator<Item = Range<usize>> {
        let firsts = (strip * LANES * self.group..input.width()).step_by(self.group).take(LANES);
        firsts.map(move |first| first..(first + self.group).min(input.width()))
    }

    /// A strip with one group in each lane: a row for each of its channels, for each input row.
    fn side_by_side<'a>(self, input: Input<'a>, strip: usize, rows: Rows) -> Strip<'a> {
        let first = strip * LANES * self.group;
        if self.group == 1 {
            return input.values(first as isize, rows);
        }
        let mut buffer = Buffer::<Lanes>::dirty(row_count(&rows) * self.group);
        if first + LANES * self.group > input.width() {
            buffer.fill(Lanes::INVALID);
        }
        let flat: &mut [f32] = bytemuck::cast_slice_mut(&mut buffer);
        let mut places = (0..LANES).flat_map(|lane| (0..self.group).map(move |member| member * LANES + lane));
        for column in (first..input.width()).step_by(LANES).take(self.group) {
            let places: [usize; LANES] = std::array::from_fn(|_| places.next().unwrap_or(0));
            let values = input.values(column as isize, rows.clone());
            for (to, from) in flat.chunks_exact_mut(self.group * LANES).zip(values.iter()) {
                places.iter().zip(from.iter()).for_each(|(&place, &value)| to[place] = value);
            }
        }
        Strip::Copied(buffer)
    }
}

/// The first column of each strip that holds some of `columns`, and a bit for each lane that does.
fn covering(columns: Range<usize>) -> impl Iterator<Item = (isize, u16)> {
    (columns.start / LANES * LANES..columns.end).step_by(LANES).map(move |first| {
        let below = |column: usize| (1_u32 << column.saturating_sub(first).min(LANES)) - 1;
        (first as isize, (below(columns.end) - below(columns.start)) as u16)
    })
}

fn only(lanes: u16, row: &Lanes) -> Lanes {
    Lanes(std::array::from_fn(|lane| if lanes & (1 << lane) != 0 { row[lane] } else { f32::NAN }))
}
