//! Reduced products: their stages, their files, and what is done with those.

mod commands;
mod correlations;
mod driver;
mod files;
mod miniseed;
mod quota;
#[allow(dead_code, reason = "the daemon's own tests use the rest")]
#[path = "../daemon/rig.rs"]
mod rig;
mod spectra;
#[path = "../support/mod.rs"]
mod support;
