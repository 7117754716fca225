//! Template matching through the engine, as a share of this core's peak rate of multiply-adds.
//!
//! `cargo bench --bench matching -- WORD` runs the cases whose names hold the word.

#[path = "../tests/support/mod.rs"]
mod harness;
mod support;

use std::{hint::black_box, sync::Arc};

use harness::{
    pipeline::{Results, plan, start},
    rng,
};
use strainwatch::{
    engine::{Engine, LANES, Lanes, Mode},
    kernels::correlation::fft::Fft,
    signal::{Block, Clock},
    stages::template_match::Template,
};
use support::{best_seconds, is_wanted, multiply_add_rate, on_threads};

const RATE: f64 = 100.0;

/// The name, templates, channels, samples in a template, and seconds of data.
const CASES: [(&str, usize, usize, usize, usize); 10] = [
    ("exact", 64, 256, 400, 270),
    ("exact one template", 1, 500, 400, 530),
    ("exact few channels", 64, 3, 400, 5300),
    ("exact short", 64, 250, 50, 220),
    ("exact long", 32, 64, 4000, 1400),
    ("screened", 256, 256, 400, 700),
    ("screened few templates", 8, 500, 400, 700),
    ("live small", 4, 500, 400, 30),
    ("live", 200, 500, 400, 12),
    ("live large", 200, 2000, 400, 10),
];

/// Rows of noise in about the band from 2 to 15 Hz.
fn noise(case: u64, rows: usize, width: usize) -> Vec<f32> {
    let mut rng = rng(case);
    let mut values: Vec<f32> = (0..(rows + 20) * width).map(|_| rng.f32() - 0.5).collect();
    for (lag, sign) in [(1, 1.0), (1, 1.0), (2, 1.0), (1, 1.0), (2, 1.0), (5, -1.0)] {
        (0..values.len() - lag * width).for_each(|at| values[at] += sign * values[at + lag * width]);
    }
    values.truncate(rows * width);
    values
}

/// The spectra of a strip's 16 channels, beside rustfft on channels that are laid out for it already.
fn transforms(points: usize) {
    let (samples, repeats) = (noise(0, points, LANES), (1 << 20) / points);
    let (strip, fft): (Vec<_>, _) = (samples.as_chunks().0.iter().copied().map(Lanes).collect(), Fft::of(points));
    let ours = best_seconds(|| (0..repeats).for_each(|_| drop(black_box(fft.spectra(&strip)))));
    let peer = realfft::RealFftPlanner::new().plan_fft_forward(points);
    let (mut input, mut output, mut scratch) = (peer.make_input_vec(), peer.make_output_vec(), peer.make_scratch_vec());
    let theirs = best_seconds(|| {
        for channel in samples.chunks(points).cycle().take(repeats * LANES) {
            input.copy_from_slice(channel);
            peer.process_with_scratch(&mut input, black_box(&mut output), &mut scratch).unwrap();
        }
    });
    println!("fft of {points} points: {:.2}x rustfft", theirs / ours);
}

fn main() {
    let peak = multiply_add_rate();
    println!("peak: {:.1} G multiply-adds/s; rates are template·channel·samples", peak / 1e9);
    if is_wanted("fft") {
        [512, 2048, 8192].into_iter().for_each(transforms);
    }
    for (name, templates, channels, length, seconds) in CASES.into_iter().filter(|case| is_wanted(case.0)) {
        let (folder, mut rng) = (tempfile::tempdir().unwrap(), rng(0));
        for index in 0..templates {
            let template = Template::new(noise(1 + index as u64, channels * length, 1), length, RATE);
            let moveouts = (0..channels).map(|_| rng.usize(..=length / 2)).collect();
            Template { moveouts, ..template }.write(&folder.path().join(format!("{index}.h5"))).unwrap();
        }
        let method = if name.starts_with("exact") { "exact" } else { "auto" };
        let (mode, packet) = if name.starts_with("live") { (Mode::Live, 10) } else { (Mode::Batch, 2000) };
        let stages = format!(
            "[[stage]]\ntype = 'template_match'\ntemplates = {:?}\nmethod = '{method}'\n[[stage]]\ntype = 'threshold'",
            folder.path()
        );
        let graph = plan(&stages, RATE, channels, mode).unwrap();
        let data = noise(0, seconds * RATE as usize, channels);
        let blocks: Vec<_> =
            data.chunks(packet * channels).map(|x| Arc::new(Block::from_values(x, channels))).collect();
        let run = || {
            let origin = graph.source.rate().nearest_index(start());
            let (clock, mut results) = (Clock::new(graph.source.rate(), origin, start()), Results::default());
            let mut engine = Engine::new(graph.clone(), origin);
            for block in &blocks {
                engine.push(engine.next_row(), block.clone(), &clock, &mut results).unwrap();
                if mode == Mode::Live {
                    engine.flush(&clock, &mut results).unwrap();
                }
            }
            engine.finish(&clock, &mut results).unwrap();
        };
        let [one, two] = [1, 2].map(|threads| on_threads(threads, || best_seconds(run)));
        let rows = data.len() / channels - length * 3 / 2;
        let rate = (templates * channels * rows) as f64 / one;
        println!(
            "{name}: {:.0} M/s, the time of {:.1} multiply-adds each; two threads {:.2}x, {:.1}x real time; \
             waits for {} rows live; {} MB",
            rate / 1e6,
            peak / rate,
            one / two,
            rows as f64 / RATE / two,
            graph.nodes[0].plan.live_rows,
            (graph.shared_bytes() + graph.engine_bytes()) >> 20
        );
    }
}
