//! The daemon and the small commands, through the built binary, on loopback.

mod browser;
mod commands;
mod dashboard;
mod disk;
mod folder;
mod operation;
mod rig;
mod status;
mod streams;
#[path = "../support/mod.rs"]
mod support;
