//! The options of `templates build`.

use anyhow::{Result, ensure};

/// How templates are cut.
#[derive(Clone, Copy, clap::Args)]
pub struct Options {
    /// The length of each channel's window.
    #[arg(long, value_name = "SECONDS", default_value_t = 4.0)]
    pub length_s: f64,
    /// How long after an origin time the waves may arrive.
    #[arg(long, value_name = "SECONDS", default_value_t = 60.0)]
    pub search_s: f64,
    /// The least RMS over the noise's, for the median channel where the event is strongest.
    #[arg(long, value_name = "RATIO", default_value_t = 2.0)]
    pub min_snr: f64,
    /// Skip an event that a template matches with this score or more. 1 keeps them all.
    #[arg(long, value_name = "SCORE", default_value_t = 0.7)]
    pub max_similarity: f64,
}

impl Options {
    pub fn validate(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("length-s", self.length_s, 0.001, 600.0),
            ("search-s", self.search_s, 0.0, 3600.0),
            ("min-snr", self.min_snr, 1.1, 1e6),
            ("max-similarity", self.max_similarity, 0.0, 1.0),
        ] {
            ensure!((least..=most).contains(&value), "--{name} is {value}; give {least} to {most}");
        }
        Ok(())
    }
}
