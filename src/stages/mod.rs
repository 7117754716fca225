//! The built-in stages, one to a file: its settings, its ghost zone, and its call into the kernels.

mod bandpass;
pub mod detection;
mod reduce;
mod registry;
mod resample;
mod select;
mod similarity;
pub mod spectral;
mod sta_lta;
pub mod stencil;
pub mod template_match;
mod threshold;

pub use bandpass::Bandpass;
pub use reduce::{Channels, Reduce, Statistic};
pub use registry::{Parsed, Registry};
pub use resample::Resample;
pub use select::Select;
pub use similarity::Similarity;
pub use sta_lta::StaLta;
pub use template_match::TemplateMatch;
pub use threshold::Threshold;

use crate::{kernels::lanes::Lanes, signal::Rows};

impl Default for Registry {
    /// The built-in stages.
    fn default() -> Self {
        Self::empty()
            .with::<spectral::BandEnergy>("band_energy")
            .with::<Bandpass>("bandpass")
            .with::<detection::ChannelMask>("channel_mask")
            .with::<detection::CommonMode>("common_mode")
            .with::<detection::Despike>("despike")
            .with::<detection::Earthquake>("earthquake")
            .with::<spectral::Integrate>("integrate")
            .with::<spectral::Interferometry>("interferometry")
            .with::<Reduce>("reduce")
            .with::<Resample>("resample")
            .with::<Select>("select")
            .with::<Similarity>("similarity")
            .with::<spectral::Spectrum>("spectrum")
            .with::<StaLta>("sta_lta")
            .with::<stencil::Expression>("stencil")
            .with::<stencil::StrainRate>("strain_rate")
            .with::<TemplateMatch>("template_match")
            .with::<Threshold>("threshold")
    }
}

/// An output strip that starts at `first_row`, in parts whose input stays in cache when it has to be converted.
fn tiles(first_row: i64, out: &mut [Lanes]) -> impl Iterator<Item = (Rows, &mut [Lanes])> {
    const TILE_ROWS: usize = 1536;
    (first_row..).step_by(TILE_ROWS).zip(out.chunks_mut(TILE_ROWS)).map(|(row, out)| (row..row + out.len() as i64, out))
}
