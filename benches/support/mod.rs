//! Timing for benchmarks: best of a few runs, reported as ratios within one run.
#![allow(dead_code, reason = "each benchmark uses its own part")]

use std::{hint::black_box, time::Instant};

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

/// The shortest of three wall-clock times, in seconds.
pub fn best_seconds<T>(mut work: impl FnMut() -> T) -> f64 {
    let once = |_| {
        let began = Instant::now();
        black_box(work());
        began.elapsed().as_secs_f64()
    };
    (0..3).map(once).fold(f64::INFINITY, f64::min)
}

/// Runs `work` with this many rayon threads.
pub fn on_threads<T: Send>(threads: usize, work: impl FnOnce() -> T + Send) -> T {
    rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(work)
}

/// Whether the command line names this case, or names none.
pub fn is_wanted(case: &str) -> bool {
    let words: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    words.is_empty() || words.iter().any(|word| case.contains(word))
}

/// One core's peak of `f32` multiply-adds per second.
pub fn multiply_add_rate() -> f64 {
    const ROUNDS: usize = 10_000_000;
    #[simd]
    fn spin<S: Simd>(simd: S) -> [[f32; 16]; 6] {
        let (factor, mut sums) = (black_box(0.5), black_box([f32x16::splat(simd, 1.0); 6]));
        for _ in 0..ROUNDS {
            for sum in &mut sums {
                *sum = sum.mul_add(factor, factor);
            }
        }
        sums.map(|sum| sum.to_array())
    }
    (ROUNDS * 6 * 16) as f64 / best_seconds(|| dispatch!(Level::new(), simd => spin(simd)))
}
