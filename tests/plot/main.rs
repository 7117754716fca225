//! `strainwatch plot`, through the built binary. The tests read the pixels and the words of the PNG.

mod picture;
mod products;
mod recordings;
#[path = "../support/mod.rs"]
mod support;
