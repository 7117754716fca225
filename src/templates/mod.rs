//! Cuts templates for the events of a catalogue out of an archive.

mod attempt;
mod builder;
mod catalogue;
mod cut;
mod excerpt;
mod glitches;
mod matcher;
mod options;
mod outcome;
mod picking;

pub use builder::Builder;
pub use catalogue::{Listing, Quake};
pub use matcher::matcher;
pub use options::Options;
pub use outcome::Outcome;

use crate::stages::detection::quantile;
