//! Feeds an engine from the journal.

use std::{path::Path, sync::Arc, thread, time::Duration};

use anyhow::{Context as _, Result};

use super::{
    Context,
    journal::{Claim, Next},
    status,
};
use crate::{
    archive::{Piece, PieceReader, SpoolFile, Unreadable},
    config::Config,
    engine::{Collector, Engine, Graph},
    signal::{Block, Clock, Rows, overlap},
};

const MOVE_GRACE: Duration = Duration::from_secs(5);
const ABSENCE_POLL: Duration = Duration::from_millis(100);

/// What a step came to.
#[derive(Clone, Copy, PartialEq)]
pub enum Fed {
    /// A block or a gap was taken in.
    Rows,
    /// Nothing has arrived yet.
    Waiting,
    /// The segment has ended.
    End,
    /// The data up to this row were shed, which is too long to feed as a gap.
    Hole(i64),
}

pub struct Feed {
    pub engine: Engine,
    /// The segment's clock for the rows that the engine may still speak of.
    pub clock: Clock,
    /// The block of the last step, with its first row, until someone takes it.
    pub taken: Option<(i64, Arc<Block>)>,
    segment: i64,
    reader: PieceReader,
    longest_gap: i64,
}

impl Feed {
    /// An engine at rest, one lead-in before `row`.
    pub fn new(context: &Context, config: &Config, graph: Arc<Graph>, claim: &Claim, row: i64) -> Result<Self> {
        let (segment, first_row) = (claim.span.segment, (row - graph.lead_in_rows()).max(claim.segment_rows.start));
        Ok(Self {
            clock: context.journal.clock(segment, &(first_row..row)).context("the span's segment is gone")?,
            longest_gap: claim.layout.rate.rows(config.array.max_gap_s.0).max(graph.lead_in_rows()) + 1,
            engine: Engine::new(graph, first_row),
            segment,
            taken: None,
            reader: PieceReader::new(&config.array),
        })
    }

    /// Takes in the next block, but no row from `limit` on.
    pub fn step(&mut self, context: &Context, limit: i64, collector: &mut dyn Collector) -> Result<Fed> {
        let row = self.engine.next_row();
        let (block, end) = match context.journal.next(self.segment, row) {
            Next::Wait => return Ok(Fed::Waiting),
            Next::End => return Ok(Fed::End),
            Next::Gap(end) if end - row > self.longest_gap => return Ok(Fed::Hole(end)),
            Next::Gap(end) => (None, end),
            Next::Block(block) if block.rows() as i64 > limit.saturating_sub(row) => {
                (Some(block.slice(0..(limit - row) as usize).into()), limit)
            }
            Next::Block(block) => (Some(block), limit),
            Next::Stored(piece) if is_worth_waiting_for(context, &piece) => {
                thread::sleep(ABSENCE_POLL);
                return Ok(Fed::Waiting);
            }
            Next::Stored(piece) => match self.read(&piece, overlap(&piece.rows, &(row..limit))) {
                Ok(block) => (Some(Arc::new(block)), limit),
                Err(error) => {
                    status::note_unreadable(&Unreadable::new(&piece.file.path, error));
                    (None, piece.rows.end)
                }
            },
        };
        let end = block.as_ref().map_or(end.min(limit), |block| row + block.rows() as i64);
        let oldest = self.engine.decided_until().min(self.engine.tapped_until()) - self.engine.graph().lead_in_rows();
        self.clock.forget_before(oldest);
        self.clock.join(&context.journal.clock(self.segment, &(row..end)).context("the span's segment is gone")?);
        self.taken = block.clone().map(|block| (row, block));
        match block {
            Some(block) => self.engine.push(row, block, &self.clock, collector)?,
            None => self.engine.advance_to(end, &self.clock, collector)?,
        }
        Ok(Fed::Rows)
    }

    /// A file is closed at its end, as the intake waits for that before it looks at what was added.
    fn read(&mut self, piece: &Piece, rows: Rows) -> Result<Block> {
        let block = self.reader.read(piece, rows.clone(), self.engine.graph().channels_in_use());
        if !block.as_ref().is_ok_and(|block| rows.start + (block.rows() as i64) < piece.rows.end) {
            self.reader.close();
        }
        block
    }
}

/// A file that is missing may have been moved, which the intake notices soon after a start. If the newest one is
/// missing too, the whole folder may be away, and there is nothing else to do.
fn is_worth_waiting_for(context: &Context, piece: &Piece) -> bool {
    let is_missing = |path: &Path| !SpoolFile::has_its_name(path) && !path.exists();
    is_missing(&piece.file.path)
        && (context.started.elapsed() < MOVE_GRACE
            || context.journal.newest_file().is_some_and(|path| is_missing(&path)))
}
