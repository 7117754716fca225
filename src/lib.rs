//! Earthquake detection and data reduction for Distributed Acoustic Sensing and other sensor arrays.
//!
//! The crate is mostly the `strainwatch` command. As a library it runs your own code in two ways, and takes care of
//! chunks, ghost zones, threads and ranks in both:
//!
//! - [`transform`] applies a closure to every cell of an array and its neighbours, in memory or from HDF5 to HDF5.
//! - [`stage`] adds a type of stage to the daemon and to `batch`, in a program that has the whole [`cli`].
//!
//! ```
//! use strainwatch::transform::{Edges, Transform, ndarray::array};
//!
//! // Rows are times and columns are channels. Each sample becomes the mean of itself and the one before.
//! let samples = array![[0.0, 10.0], [2.0, 30.0], [6.0, 50.0]];
//! let smooth = Transform::new([-1..=0, 0..=0], Edges::Clamp).apply(&samples, |x| (x[[-1, 0]] + x[[0, 0]]) / 2.0)?;
//! assert_eq!(smooth, array![[0.0, 10.0], [1.0, 20.0], [4.0, 40.0]]);
//! # anyhow::Ok(())
//! ```
//!
//! What is documented here is the whole API. The hidden modules are reachable for the crate's own tests, benchmarks
//! and fuzz targets, and may change in any release.
#![warn(missing_docs)]

pub mod cli;
pub mod stage;
pub mod transform;

mod export;
mod monitor;
mod plot;
mod templates;

#[doc(hidden)]
pub mod alerts;
#[doc(hidden)]
pub mod archive;
#[doc(hidden)]
pub mod batch;
#[doc(hidden)]
pub mod config;
#[doc(hidden)]
pub mod daemon;
#[doc(hidden)]
pub mod engine;
#[doc(hidden)]
pub mod formats;
#[doc(hidden)]
pub mod kernels;
#[doc(hidden)]
pub mod net;
#[doc(hidden)]
pub mod signal;
#[doc(hidden)]
pub mod simulate;
#[doc(hidden)]
pub mod sinks;
#[doc(hidden)]
pub mod sources;
#[doc(hidden)]
pub mod stages;
#[doc(hidden)]
pub mod store;
