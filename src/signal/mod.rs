//! The vocabulary of the product: times, rates, arrays, blocks of samples and events.

mod block;
mod buffer;
mod clock;
mod event;
mod layout;
pub(crate) mod pages;
mod quantity;
mod rate;
mod time;

pub use block::{Block, Packet, Sample, SampleType, Samples};
pub use buffer::Buffer;
pub(crate) use buffer::{SPARE_SCRATCH_BYTES, limit_spare_blocks};
pub use clock::Clock;
pub use event::{Detection, EVENT_VERSION, Event, REJECTED, Status};
pub use layout::{Columns, Layout, MAX_CHANNELS, RATE_TOLERANCE};
pub use quantity::{Hertz, Seconds};
pub use rate::{Rate, Stride};
pub use time::Timestamp;

/// A half-open range of sample indices. Index 0 is the start of 1970 at the series' nominal rate.
pub type Rows = std::ops::Range<i64>;

/// The number of rows in a range, 0 if it is empty.
pub fn row_count(rows: &Rows) -> usize {
    (rows.end - rows.start).max(0) as usize
}

/// The rows that two ranges share, which may be none.
pub fn overlap(a: &Rows, b: &Rows) -> Rows {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}
