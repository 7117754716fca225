//! Reads recordings into the columns of a picture, on all threads.

use std::ops::Range;

use rayon::prelude::*;

use super::{Band, Meter, Picks, grid::Grid};
use crate::{
    archive::{Piece, PieceReader, Segment, Unreadable},
    formats::ArraySettings,
    kernels::moments::Moment,
    signal::{Block, Rate, Rows, Timestamp, overlap},
};

/// The samples that are worth a job of their own.
const JOB_SAMPLES: i64 = 1 << 22;
/// A job that follows another begins this many of the filter's settling times early, so that no seam shows.
const LEAD_IN_SETTLINGS: i64 = 3;

/// The part of each column that is read, where not all of it is.
#[derive(Clone, Copy)]
pub struct Burst {
    /// Rows that only let the filter settle.
    pub settling: i64,
    pub measured: i64,
}

/// One pass over segments of one acquisition.
pub struct Sweep<'a> {
    pub segments: &'a [&'a Segment],
    pub array: &'a ArraySettings,
    pub rate: Rate,
    pub times: Range<Timestamp>,
    pub columns: usize,
    pub picks: Picks,
    pub band: Option<Band>,
    pub moments: &'a [Moment],
    pub burst: Option<Burst>,
}

/// The rows of a segment that lie in `times`, from the first that is stored to the last.
pub fn rows_within(segment: &Segment, times: &Range<Timestamp>) -> Rows {
    let Segment { timeline, pieces } = segment;
    let covered = timeline.times();
    let row = |time: Timestamp| timeline.clock.index(time.clamp(covered.start, covered.end));
    let rows = row(times.start)..row(times.end);
    match Piece::touching(pieces, &rows) {
        [] => 0..0,
        touched => overlap(&rows, &(touched[0].rows.start..touched[touched.len() - 1].rows.end)),
    }
}

impl Sweep<'_> {
    /// A grid for each of its statistics, and the files that could not be read.
    pub fn run(&self) -> (Vec<Grid>, Vec<Unreadable>) {
        let rows = self.rate.rows(self.times.end.since(self.times.start));
        let jobs =
            (rows.saturating_mul(self.picks.extent().len() as i64) / JOB_SAMPLES).min(rows / (4 * self.lead_in() + 1));
        let jobs =
            if self.burst.is_some() { usize::MAX } else { jobs as usize }.clamp(1, 4 * rayon::current_num_threads());
        let firsts: Vec<usize> = (0..self.columns).step_by(self.columns.div_ceil(jobs)).chain([self.columns]).collect();
        let (readings, mut unreadable): (Vec<_>, Vec<_>) =
            firsts.par_windows(2).map(|ends| self.read_columns(ends[0]..ends[1])).unzip();
        let grid = |moment: usize| {
            Grid::from_columns(&readings.iter().flatten().map(|reading| &reading[moment][..]).collect::<Vec<_>>())
        };
        let mut unreadable: Vec<_> = unreadable.drain(..).flatten().collect();
        unreadable.dedup_by(|a, b| a.path == b.path);
        ((0..self.moments.len()).map(grid).collect(), unreadable)
    }

    fn lead_in(&self) -> i64 {
        self.band.map_or(0, |band| LEAD_IN_SETTLINGS * band.settling_rows(self.rate))
    }

    fn edge(&self, column: usize) -> Timestamp {
        self.times.start.plus(self.times.end.since(self.times.start) * column as f64 / self.columns as f64)
    }

    fn read_columns(&self, columns: Range<usize>) -> (Vec<Vec<Vec<f32>>>, Vec<Unreadable>) {
        let mut cursor = Cursor {
            meter: Meter::new(self.picks, self.rate, self.band, self.moments),
            reader: PieceReader::new(self.array),
            channels: self.picks.extent(),
            next: None,
            block: None,
            unreadable: Vec::new(),
        };
        let (start, end) = (self.edge(columns.start), self.edge(columns.end));
        let feed = |cursor: &mut Cursor, times: Range<Timestamp>| {
            for (index, segment) in self.segments.iter().enumerate() {
                let rows = rows_within(segment, &times);
                match self.burst {
                    _ if rows.is_empty() => {}
                    None => cursor.feed(index, segment, rows, segment.timeline.clock.index(end)),
                    Some(Burst { settling, measured }) => {
                        let (settled, until) = (rows.start + settling, rows.end.min(rows.start + settling + measured));
                        cursor.feed(index, segment, rows.start..settled.min(until), until);
                        cursor.meter.read();
                        cursor.feed(index, segment, settled..until, until);
                        if settled < until {
                            break;
                        }
                    }
                }
            }
            cursor.meter.read()
        };
        if self.burst.is_none() {
            feed(&mut cursor, start.plus(-self.rate.seconds(self.lead_in()))..start);
        }
        let readings = columns.map(|column| feed(&mut cursor, self.edge(column)..self.edge(column + 1))).collect();
        (readings, cursor.unreadable)
    }
}

/// Feeds a meter from files. It reads ahead, as a column may be much shorter than what a file can give cheaply.
struct Cursor {
    meter: Meter,
    reader: PieceReader,
    channels: Range<usize>,
    /// The segment and row after the last that the meter took.
    next: Option<(usize, i64)>,
    /// With its segment and rows.
    block: Option<(usize, Rows, Block)>,
    unreadable: Vec<Unreadable>,
}

impl Cursor {
    fn feed(&mut self, index: usize, segment: &Segment, wanted: Rows, read_until: i64) {
        for piece in Piece::touching(&segment.pieces, &wanted) {
            let mut rows = overlap(&piece.rows, &wanted);
            while !rows.is_empty() {
                self.block.take_if(|(of, held, _)| *of != index || !held.contains(&rows.start));
                if self.block.is_none() {
                    self.block = self
                        .read(piece, rows.start..read_until.clamp(rows.end, piece.rows.end))
                        .map(|block| (index, rows.start..rows.start + block.rows() as i64, block));
                }
                let Some((_, held, block)) = &self.block else { break };
                let end = rows.end.min(held.end);
                let next = self.next.replace((index, end)).filter(|(of, _)| *of == index);
                self.meter.skip(next.map_or(i64::MAX, |(_, next)| rows.start - next));
                self.meter.take(block, (rows.start - held.start) as usize..(end - held.start) as usize);
                rows.start = end;
            }
        }
    }

    fn read(&mut self, piece: &Piece, rows: Rows) -> Option<Block> {
        let note = |error| self.unreadable.push(Unreadable::new(&piece.file.path, error));
        self.reader.read(piece, rows, self.channels.clone()).map_err(note).ok()
    }
}
