//! What a user may choose about a picture.

use std::{ops::Range, str::FromStr};

use anyhow::{Context, Error, Result, ensure};

use crate::signal::Columns;

/// Up to this many channels are drawn as lines, unless a style is given.
const MOST_LINES: usize = 12;
/// The least height of a line's panel.
const LINE_PIXELS: usize = 16;

/// How values are drawn.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Style {
    /// Signed values in blue and red.
    Waveform,
    /// The power in a band, in decibels.
    Power,
    /// The greatest value in each pixel.
    Peak,
    /// A line for each channel.
    Lines,
}

/// What values are measured against.
#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Reference {
    /// Their unit, so that channels can be compared.
    Unit,
    /// Each channel's own noise or peak, so that gains do not matter.
    Channel,
}

/// Two numbers, written `FROM:TO`.
#[derive(Clone, Copy, Debug)]
pub struct Span(pub [f64; 2]);

impl FromStr for Span {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let number = |text: &str| text.trim().parse().ok().filter(|number: &f64| number.is_finite());
        let ends = text.split_once(':').and_then(|(from, to)| Some([number(from)?, number(to)?]));
        ends.filter(|[from, to]| from <= to).map(Self).context("give two rising numbers, such as 2:20")
    }
}

/// Pixels, written `WIDTHxHEIGHT`.
#[derive(Clone, Copy, Debug)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let sides = text.split_once('x').and_then(|(width, height)| width.parse().ok().zip(height.parse().ok()));
        let fits = |(width, height): &(usize, usize)| (480..=4000).contains(width) && (360..=4000).contains(height);
        let (width, height) = sides.filter(fits).context("give a size from 480x360 to 4000x4000")?;
        Ok(Self { width, height })
    }
}

/// Whatever is not given is chosen from the data.
#[derive(Clone, Debug, clap::Args)]
pub struct Options {
    /// Only these columns, counted from 0. Both ends are included.
    #[arg(long, value_name = "FIRST:LAST")]
    pub channels: Option<Span>,
    /// Only this stretch of fibre, in metres.
    #[arg(long, value_name = "FROM:TO", allow_hyphen_values = true, conflicts_with = "channels")]
    pub distance_m: Option<Span>,
    /// Filter recordings to this band, in hertz. Of a spectrum, show only this band.
    #[arg(long, value_name = "LOW:HIGH")]
    pub band: Option<Span>,
    /// How to draw the values. The default depends on what they are, and on how many.
    #[arg(long, value_enum)]
    pub style: Option<Style>,
    /// What to measure the values against.
    #[arg(long, value_enum, value_name = "WHAT")]
    pub against: Option<Reference>,
    /// The ends of the colour bar, or of the lines' axes.
    #[arg(long, value_name = "LOW:HIGH", allow_hyphen_values = true)]
    pub limits: Option<Span>,
    /// The channel number of the virtual source of a gather. The default is the first.
    #[arg(long, value_name = "CHANNEL")]
    pub source: Option<usize>,
    /// Read everything, however long that takes, instead of sampling a long recording.
    #[arg(long)]
    pub all: bool,
    /// The picture's size in pixels.
    #[arg(long, value_name = "WIDTHxHEIGHT", default_value = "1200x720")]
    pub size: Size,
}

impl Options {
    /// Nothing but a size is given.
    pub fn sized(size: Size) -> Self {
        Self {
            channels: None,
            distance_m: None,
            band: None,
            style: None,
            against: None,
            limits: None,
            source: None,
            all: false,
            size,
        }
    }

    /// Whether some of the channels are asked for, and not all.
    pub(super) fn picks_channels(&self) -> bool {
        self.channels.or(self.distance_m).is_some()
    }

    /// The columns that are asked for; never none.
    pub(super) fn columns(&self, columns: &Columns) -> Result<Range<usize>> {
        let count = columns.count();
        if let Some(Span([from, to])) = self.distance_m {
            let ends = columns.distance_m(0).zip(columns.distance_m(count - 1));
            let (first, last) = ends.context("the data state no distances; give --channels")?;
            let is_within = |column: &usize| columns.distance_m(*column).is_some_and(|at| (from..=to).contains(&at));
            let within = (0..count).find(is_within).zip((0..count).rfind(is_within));
            let (start, end) = within.with_context(|| {
                format!(
                    "no channel lies within --distance-m; the fibre runs from {} to {} m",
                    first as f32, last as f32
                )
            })?;
            return Ok(start..end + 1);
        }
        let [first, last] = self.channels.map_or([0.0, f64::MAX], |span| span.0);
        ensure!((0.0..count as f64).contains(&first), "give --channels from 0 to {}", count - 1);
        Ok(first as usize..(last as usize).min(count - 1) + 1)
    }

    /// Whether this many channels are drawn as lines.
    pub(super) fn draws_lines(&self, channels: usize) -> Result<bool> {
        let most = (self.size.height - 150) / LINE_PIXELS;
        let is_asked = self.style == Some(Style::Lines);
        ensure!(!is_asked || channels <= most, "{channels} lines do not fit; give --channels for up to {most}");
        Ok(is_asked || (self.style.is_none() && channels <= MOST_LINES))
    }
}
