//! Where an engine's results go.

use anyhow::Result;

use super::{Input, Score};
use crate::signal::{Clock, Detection, Rows};

/// Receives an engine's results as they are made.
pub trait Collector {
    /// The next rows of a tapped series.
    fn rows(&mut self, tap: usize, input: Input, rows: Rows, clock: &Clock) -> Result<()>;

    /// A new or revised detection.
    fn detection(&mut self, detection: Detection) -> Result<()>;

    /// Brackets the work of each node, for a driver that times them.
    fn around(&mut self, _node: usize, work: &mut dyn FnMut() -> Result<()>) -> Result<()> {
        work()
    }

    /// Where a detector's node puts its detection function, for a driver that shows it.
    fn scores(&mut self, _node: usize) -> Option<&mut Vec<Score>> {
        None
    }
}

/// Lets all results go, for a run that is only timed.
pub struct Discard;

impl Collector for Discard {
    fn rows(&mut self, _: usize, _: Input, _: Rows, _: &Clock) -> Result<()> {
        Ok(())
    }

    fn detection(&mut self, _: Detection) -> Result<()> {
        Ok(())
    }
}
