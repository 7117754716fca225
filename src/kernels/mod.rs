//! Slices in, slices out: all SIMD and FFT code, dispatched on the CPU's features at run time.

pub mod ahead;
pub mod butterworth;
pub mod correlation;
pub mod detection;
pub mod fir;
pub mod iir;
pub mod lanes;
pub mod levels;
pub mod lines;
pub mod median;
pub mod moments;
pub mod moving_sum;
pub mod reorder;
pub mod similarity;
pub mod spectral;
pub mod sta_lta;
pub mod stencil;
pub mod taps;
