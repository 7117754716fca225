//! `reduce`: a statistic over cells of neighbouring channels and consecutive rows.

mod cells;

use std::num::NonZeroUsize;

use anyhow::Result;
use cells::Cells;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    engine::{Edge, Ghost, Input, Output, Plan, Planner, Series, Settings, Stage},
    kernels::{
        lanes::{LANES, Lanes},
        moments::{Moment, Summary},
    },
    require,
    signal::{Columns, Layout, Seconds, row_count},
};

/// A longer window is summed up in pieces, so that its rows need not be held.
const MAX_WHOLE_ROWS: usize = 256;
/// The most samples whose median is taken.
const MAX_MEDIAN_SAMPLES: usize = 1 << 28;

/// What is taken of a cell's valid samples.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Statistic {
    /// The mean.
    Mean,
    /// The middle value, or the mean of the middle two.
    Median,
    /// The least value.
    Min,
    /// The greatest value.
    Max,
    /// The root of the mean square.
    Rms,
    /// The standard deviation, dividing by the number of samples.
    Std,
}

/// The channels of one cell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase", expecting = "give a number of channels from 1, or \"all\"")]
pub enum Channels {
    /// All of them, which gives one column.
    All,
    /// That many neighbours. The last group has those that are left.
    #[serde(untagged)]
    Group(NonZeroUsize),
}

/// Replaces each cell of channels and time by one value, stamped at the cell's first sample.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reduce {
    /// What is taken of each cell.
    pub statistic: Statistic,
    /// The width of a cell, or "all". By default, one channel.
    pub channels: Option<Channels>,
    /// The length of a cell. By default, one sample.
    pub window_s: Option<Seconds>,
}

impl Settings for Reduce {
    fn validate(&self) -> Result<()> {
        require!(self.channels.is_some() || self.window_s.is_some(), "channels", "give `channels`, `window_s` or both");
        Ok(())
    }

    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let width = input.width();
        let group = match self.channels {
            None => 1,
            Some(Channels::All) => width,
            Some(Channels::Group(group)) => group.get().min(width),
        };
        let moment = self.statistic.moment();
        let rows = self.window_s.map_or(1, |window| input.rate().rows(window.0).max(0) as usize);
        let piece = if moment.is_some() { piece_rows(rows) } else { rows };
        if self.window_s.is_some() {
            input.rows("window_s", Seconds(input.rate().seconds(piece.max(rows / piece.max(1)) as i64)))?;
        }
        require!(
            moment.is_some() || rows * group <= MAX_MEDIAN_SAMPLES,
            "window_s",
            "a median is over at most {MAX_MEDIAN_SAMPLES} samples; give a shorter window or fewer `channels`"
        );

        let (cells, pieces) = (Cells::new(group, piece, width), rows / piece);
        let columns = self.columns(&input.layout.columns, group);
        let strips = columns.count().div_ceil(LANES);
        let output = Layout { rate: input.rate().thinned(piece), columns, ..(*input.layout).clone() };
        let edge = planner.add(Plan {
            origins: (group > 1).then(|| (0..width).step_by(group).map(|at| at..(at + group).min(width)).collect()),
            // Enough for the threads to share when there is one column.
            bulk_rows: if piece <= MAX_WHOLE_ROWS { 4 } else { 1 },
            state_bytes: match moment {
                Some(_) => strips * size_of::<[Summary; LANES]>(),
                None => 2 * piece * group.next_multiple_of(LANES) * size_of::<f32>(),
            },
            ..Plan::series(input, Ghost { before: 0, after: piece - 1, channels: group - 1 }, output, move || {
                Reducing { cells, moment, pieces, running: vec![Default::default(); strips] }
            })
        });
        let Some(partial) = edge.series().filter(|_| pieces > 1) else { return Ok(edge) };
        let output = Layout { rate: input.rate().thinned(rows), ..(*partial.layout).clone() };
        let ghost = Ghost { after: pieces - 1, ..Ghost::default() };
        Ok(planner.add(Plan::series(partial, ghost, output, move || LastPiece { pieces: pieces as i64 })))
    }
}

impl Reduce {
    /// A group lies where its first channel does, as a cell is stamped at its first sample.
    fn columns(&self, input: &Columns, group: usize) -> Columns {
        let firsts: Vec<usize> = (0..input.count()).step_by(group).collect();
        match input {
            _ if group == 1 => input.clone(),
            _ if self.channels == Some(Channels::All) => Columns::Numbered(1),
            Columns::Named(names) | Columns::Templates(names) => {
                let name = |names: &[String]| match names {
                    [first, .., last] => format!("{first}..{last}"),
                    _ => names.concat(),
                };
                Columns::Named(names.chunks(group).map(name).collect())
            }
            _ => input.pick(&firsts),
        }
    }
}

impl Statistic {
    fn moment(self) -> Option<Moment> {
        match self {
            Self::Mean => Some(Moment::Mean),
            Self::Median => None,
            Self::Min => Some(Moment::Min),
            Self::Max => Some(Moment::Max),
            Self::Rms => Some(Moment::Rms),
            Self::Std => Some(Moment::Std),
        }
    }
}

/// The divisor of a window for which one piece of input and one row for each piece take the least memory.
fn piece_rows(rows: usize) -> usize {
    if rows <= MAX_WHOLE_ROWS {
        return rows;
    }
    let fewer = (1..=rows.isqrt()).rfind(|&divisor| rows.is_multiple_of(divisor)).unwrap_or(1);
    rows / fewer
}

/// Gives a row for each piece of a cell. That of the last piece holds the cell's statistic.
struct Reducing {
    cells: Cells,
    /// `None` for the median.
    moment: Option<Moment>,
    pieces: usize,
    running: Vec<[Summary; LANES]>,
}

impl Stage for Reducing {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let (rows, cells, input) = (output.rows(), self.cells, inputs[0]);
        let Some(moment) = self.moment else {
            cells.share_out(rows.start, output.strip_list(), |strip, row, out| cells.medians(input, strip, row, out));
            return Ok(());
        };
        if self.pieces == 1 {
            cells.share_out(rows.start, output.strip_list(), |strip, row, out| {
                cells.summaries(input, moment, strip, row, out, |out, lane, cell| out[lane] = cell.result(moment));
            });
            return Ok(());
        }
        let mut pieces = vec![[Summary::default(); LANES]; self.running.len() * row_count(&rows)];
        cells.share_out(rows.start, pieces.chunks_mut(row_count(&rows)).collect(), |strip, row, out| {
            cells.summaries(input, moment, strip, row, out, |out, lane, piece| out[lane] = piece);
        });
        let strips = output.strip_list().into_iter().zip(pieces.chunks(row_count(&rows))).zip(&mut self.running);
        for ((out, pieces), running) in strips {
            for ((row, out), piece) in rows.clone().zip(out).zip(pieces) {
                *running = std::array::from_fn(|lane| running[lane].merged(moment, piece[lane]));
                *out = match (row + 1).rem_euclid(self.pieces as i64) {
                    0 => Lanes(std::mem::take(running).map(|cell| cell.result(moment))),
                    _ => Lanes::INVALID,
                };
            }
        }
        Ok(())
    }
}

/// Keeps the row of each cell's last piece.
struct LastPiece {
    pieces: i64,
}

impl Stage for LastPiece {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let rows = output.rows();
        for (strip, out) in output.strip_list().into_iter().enumerate() {
            for (end, out) in rows.clone().map(|row| (row + 1) * self.pieces).zip(out) {
                *out = inputs[0].values((strip * LANES) as isize, end - 1..end)[0];
            }
        }
        Ok(())
    }
}
