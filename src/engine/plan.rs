//! What a stage declares about itself before any data flow.

use std::{any::Any, fmt, ops::Range, sync::Arc};

use anyhow::Result;

use super::{Frames, Stage};
use crate::{
    kernels::lanes::LANES,
    signal::{Columns, Layout, Rate, Seconds},
};

/// A window longer than this is a slip of the keyboard.
const MAX_WINDOW_ROWS: i64 = 1 << 27;
const MAX_WINDOW_SAMPLES: i64 = 1 << 34;

/// An error that one key of a table causes. The configuration adds the file and the line.
#[derive(Debug)]
pub struct KeyError {
    /// The key at fault.
    pub key: &'static str,
    /// What is wrong, and the remedy.
    pub message: String,
}

impl fmt::Display for KeyError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "`{}`: {}", self.key, self.message)
    }
}

impl std::error::Error for KeyError {}

/// Returns a [`KeyError`](crate::engine::KeyError) unless the condition holds: `require!(ok, "key", "format", ..)`.
#[macro_export]
macro_rules! require {
    ($condition:expr, $key:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::engine::KeyError { key: $key, message: format!($($message)+) }.into());
        }
    };
}

/// An edge that carries rows of samples.
#[derive(Clone, Debug)]
pub struct Series {
    /// The window that holds it; 0 is the source's.
    pub(super) window: usize,
    /// Its rate, columns and unit.
    pub layout: Arc<Layout>,
    /// The source's channel number for each column, unless columns are no longer channels.
    pub channels: Option<Arc<[usize]>>,
    /// What its rows are, if they are frames with further axes. Only a sink reads those.
    pub frames: Option<Arc<Frames>>,
}

impl Series {
    /// The number of columns.
    pub fn width(&self) -> usize {
        self.layout.width()
    }

    /// Whether these are the array's own samples, which are converted each time they are read.
    pub fn is_source(&self) -> bool {
        self.window == 0
    }

    /// The nominal rate.
    pub fn rate(&self) -> Rate {
        self.layout.rate
    }

    /// The value of `key` in samples: at least one, and few enough to hold in memory.
    pub fn rows(&self, key: &'static str, length: Seconds) -> Result<usize> {
        let (rows, rate) = (self.rate().rows(length.0), self.rate());
        require!(rows >= 1, key, "{} s is less than one sample at {rate}; give at least {}", length.0, rate.seconds(1));
        let most = MAX_WINDOW_ROWS.min(MAX_WINDOW_SAMPLES / self.width() as i64);
        require!(
            rows <= most,
            key,
            "{} s of {} is too much to hold; give at most {:.0}, or resample first",
            length.0,
            self.layout,
            rate.seconds(most).floor()
        );
        Ok(rows as usize)
    }
}

/// What a stage puts out.
#[derive(Clone, Debug)]
pub enum Edge {
    /// Rows of samples, for further stages and for sinks; or rows that are [frames](Series::frames).
    Series(Series),
    /// Detections, for the catalogue.
    Events,
}

impl Edge {
    /// The series, if that is what this edge carries.
    pub fn series(&self) -> Option<&Series> {
        match self {
            Self::Series(series) => Some(series),
            Self::Events => None,
        }
    }
}

/// The input around an output sample that the sample depends on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ghost {
    /// Input rows before the output row's position.
    pub before: usize,
    /// Input rows after it.
    pub after: usize,
    /// Columns to each side, or [`Ghost::ALL`].
    pub channels: usize,
}

impl Ghost {
    /// Every column.
    pub const ALL: usize = usize::MAX;
}

/// The declaration of one node. Start from [`Plan::series`] or [`Plan::detector`], and set the fields that differ.
pub struct Plan {
    /// What it reads. Each input's ghost zone is in that input's rows.
    pub inputs: Vec<(Series, Ghost)>,
    /// The series it makes, or `None` for a detector, whose rows are those of its first input.
    pub output: Option<Layout>,
    /// What the rows of `output` are, if they are frames.
    pub frames: Option<Arc<Frames>>,
    /// Whether it writes [`Output::row_major`](super::Output::row_major) and not strips. Sinks take that uncopied.
    pub is_row_major: bool,
    /// For each output column, the columns of the first input that it stands for. `None` if columns map one to one;
    /// empty if they stand for none in particular. Channel numbers and muted spans follow this map.
    pub origins: Option<Vec<Range<usize>>>,
    /// The columns of the first input that it reads; files are read only where some node needs them.
    pub reads: Range<usize>,
    /// Whether output is muted where its origins are muted anywhere in the ghost zone. A stage that reads
    /// [`Input::evidence`](super::Input::evidence) has already turned those into NaN.
    pub passes_mutes: bool,
    /// Output rows that its state remembers beyond the ghost zone; for a linear filter, its fade to 1e-12.
    pub memory_rows: usize,
    /// Output rows at the start of a run that only fill that state. They are computed and not passed on.
    pub warm_up_rows: usize,
    /// While data are plentiful, it is called with a multiple of this many output rows.
    pub bulk_rows: usize,
    /// When the input has run dry, it is called with a multiple of this many. The data's end may leave fewer.
    pub live_rows: usize,
    /// The memory of one running instance.
    pub state_bytes: usize,
    /// The part of that which each further thread that helps needs again.
    pub thread_bytes: usize,
    /// The memory that all instances share.
    pub shared_bytes: usize,
    /// Whatever the stages that read it may ask for with [`Planner::offer`](super::Planner::offer).
    pub offer: Option<Box<dyn Any + Send + Sync>>,
    /// Makes an instance at rest.
    pub start: Box<dyn Fn() -> Box<dyn Stage> + Send + Sync>,
}

impl Plan {
    /// A node that makes the series `output` of `input`.
    pub fn series<S: Stage + 'static>(
        input: &Series,
        ghost: Ghost,
        output: Layout,
        start: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Self { output: Some(output), passes_mutes: true, ..Self::detector(input, ghost, start) }
    }

    /// A node that makes frames of `lanes` rows of lanes each, at `rate`.
    pub fn frames<S: Stage + 'static>(
        input: &Series,
        ghost: Ghost,
        (rate, lanes): (Rate, usize),
        frames: Frames,
        start: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Self {
            output: Some(Layout::new(rate, Columns::Numbered(lanes * LANES))),
            frames: Some(frames.into()),
            origins: Some(Vec::new()),
            ..Self::detector(input, ghost, start)
        }
    }

    /// A node that reports detections.
    pub fn detector<S: Stage + 'static>(
        input: &Series,
        ghost: Ghost,
        start: impl Fn() -> S + Send + Sync + 'static,
    ) -> Self {
        Self {
            inputs: vec![(input.clone(), ghost)],
            output: None,
            frames: None,
            is_row_major: false,
            origins: None,
            reads: 0..input.width(),
            passes_mutes: false,
            memory_rows: 0,
            warm_up_rows: 0,
            bulk_rows: 1,
            live_rows: 1,
            state_bytes: 0,
            thread_bytes: 0,
            shared_bytes: 0,
            offer: None,
            start: Box::new(move || Box::new(start())),
        }
    }
}
