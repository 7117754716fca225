//! Stages that reduce data by frequency: noise correlations, power spectra, band energy and slow strain.

mod band_energy;
mod correlating;
mod integrate;
mod interferometry;
mod segments;
mod spectrum;

pub use band_energy::BandEnergy;
pub use integrate::Integrate;
pub use interferometry::{Interferometry, Normalise};
pub use spectrum::Spectrum;
