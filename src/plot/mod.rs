//! Pictures of recordings, products, stacks, templates and events, and the reduction that the dashboard shares.
//!
//! A [`Meter`] reduces samples to columns of a grid, and a [`Figure`] draws a grid with its axes.

mod axis;
mod canvas;
mod colours;
mod event;
mod figure;
mod grid;
mod meter;
mod options;
mod series;
mod stack;
mod sweep;
mod template;

pub use colours::{GAP, Map};
pub use event::{event, event_span, readable_s};
pub use figure::Figure;
pub use grid::{Pool, power_over_noise};
pub use meter::{Band, Meter, Picks};
pub use options::{Options, Reference, Size, Span, Style};
pub use series::series;
pub use stack::stacks;
pub use template::template;
