//! The `stencil` and `strain_rate` stages, the library's `transform`, and the examples.

mod examples;
mod expression;
#[allow(dead_code, reason = "the daemon's own tests use the rest")]
#[path = "../daemon/rig.rs"]
mod rig;
mod strain_rate;
#[path = "../support/mod.rs"]
mod support;
mod transform;
