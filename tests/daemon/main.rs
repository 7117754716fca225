//! The daemon and the small commands, through the built binary, on loopback.

mod commands;
mod disk;
mod folder;
mod operation;
mod rig;
mod status;
mod streams;
#[path = "../support/mod.rs"]
mod support;
