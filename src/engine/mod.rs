//! The stage graph and the rolling windows between its stages. Nothing here reads a clock, a file or a socket.
//!
//! A stage's [`Settings`] add [`Plan`]s to a [`Planner`], which gives a [`Graph`] for one acquisition. An [`Engine`]
//! runs that graph over one segment of data, handing each [`Stage`] an [`Input`] that covers its ghost zone.

mod collector;
mod dead;
mod frames;
mod graph;
mod input;
mod merge;
mod mutes;
mod output;
mod places;
mod plan;
mod planner;
mod run;
mod stage;
mod timeline;
mod window;

pub use crate::kernels::lanes::{LANES, Lanes};
pub use collector::{Collector, Discard};
pub use frames::{Axis, Frames, Shape, Stack, Stacker, Tile};
pub use graph::{Graph, Mode, Node};
pub use input::{Input, RowMajor, Strip};
pub use merge::{Merger, Report, final_events};
pub use output::{Output, Score};
pub use places::Places;
pub use plan::{Edge, Ghost, KeyError, Plan, Series};
pub use planner::{Lineage, Planner};
pub use run::Engine;
pub use stage::{Settings, Stage};
pub use timeline::{Arrival, Break, Fit, Timeline, Tolerances};
