//! Times each stage through the library, against the limit of one core as measured in the same run.
//!
//! `cargo bench --bench stages -- [WORD...]` runs the cases of `stages.toml` whose name holds a word. `--wide` adds other
//! array sizes, packets and two threads.

mod support;

use std::{fs, hint::black_box, sync::Arc, time::Instant};

use serde::Deserialize;
use strainwatch::{
    config::Config,
    engine::{Discard, Engine, Graph, Mode},
    signal::{Block, Clock, Columns, Layout, Rate, Samples, Timestamp},
    stages::{Registry, template_match::Template},
};
use support::{best_seconds, is_wanted, multiply_add_rate, on_threads};

const RATE_HZ: f64 = 100.0;
/// The source's blocks hold about this many samples in bulk.
const BLOCK_SAMPLES: usize = 1 << 20;
const SECONDS_PER_TIMING: f64 = 0.08;

#[derive(Deserialize)]
struct Cases {
    case: Vec<Case>,
}

#[derive(Deserialize)]
struct Case {
    name: String,
    keys: String,
    multiply_adds: Option<f64>,
    templates: Option<[usize; 2]>,
    gives: Option<String>,
}

/// How the data arrive. Without a number of `rows`, in bulk.
#[derive(Clone, Copy)]
struct Feed {
    width: usize,
    rows: Option<usize>,
    threads: usize,
    is_float: bool,
}

const BULK: Feed = Feed { width: 1000, rows: None, threads: 1, is_float: false };
const WIDE: [(&str, Feed); 8] = [
    ("2 threads", Feed { threads: 2, ..BULK }),
    ("float32", Feed { is_float: true, ..BULK }),
    ("16 ch", Feed { width: 16, ..BULK }),
    ("37 ch", Feed { width: 37, ..BULK }),
    ("20000 ch", Feed { width: 20_000, ..BULK }),
    ("10000 rows", Feed { rows: Some(10_000), ..BULK }),
    ("10 rows", Feed { rows: Some(10), ..BULK }),
    ("1 row", Feed { rows: Some(1), ..BULK }),
];

fn main() {
    let others = if std::env::args().any(|word| word == "--wide") { &WIDE[..] } else { &[] };
    let cases: Cases = toml::from_str(include_str!("stages.toml")).unwrap();
    let (multiply_adds, copied) = (multiply_add_rate(), copy_rate());
    println!("One core: {:.0} G multiply-adds/s; copies {:.0} M samples/s", multiply_adds / 1e9, copied / 1e6);
    println!("M input samples/s, from 1,000 channels of int16 in bulk on one thread unless stated");
    print!("{:22}{:>8}{:>9}", "", "bulk", "of limit");
    others.iter().for_each(|(name, _)| print!("{name:>11}"));
    for case in cases.case.iter().filter(|case| is_wanted(&case.name)) {
        let (rate, limit) = (sample_rate(case, BULK), copied.min(multiply_adds / case.multiply_adds.unwrap_or(0.0)));
        print!("\n{:22}{:8.0}{:8.0}%", case.name, rate / 1e6, 100.0 * rate / limit);
        others.iter().for_each(|(_, feed)| print!("{:11.0}", sample_rate(case, *feed) / 1e6));
    }
    println!();
}

fn plan(case: &Case, feed: Feed, rng: &mut fastrand::Rng) -> Graph {
    let (folder, [templates, length]) = (tempfile::tempdir().unwrap(), case.templates.unwrap_or_default());
    fs::create_dir(folder.path().join("bank")).unwrap();
    for index in 0..templates {
        let template = Template::new((0..feed.width * length).map(|_| rng.f32()).collect(), length, RATE_HZ);
        template.write(&folder.path().join(format!("bank/{index}.h5"))).unwrap();
    }
    let sink = if case.gives.as_deref() == Some("events") { "" } else { "[[sink]]\ntype = 'hdf5'" };
    let text = format!("[[stage]]\n{}\n{sink}", case.keys.replace(", ", "\n"));
    let config = Config::parse(&text, &folder.path().join("site.toml"), &Registry::default()).unwrap();
    let columns = Columns::Even { count: feed.width, first_m: 0.0, spacing_m: 4.0 };
    let layout = Arc::new(Layout::new(Rate::from_hz(RATE_HZ).unwrap(), columns));
    config.plan(&layout, if feed.rows.is_some() { Mode::Live } else { Mode::Batch }).unwrap()
}

/// Input samples per second in the steady state.
fn sample_rate(case: &Case, feed: Feed) -> f64 {
    let (mut rng, rows) = (fastrand::Rng::with_seed(1), feed.rows.unwrap_or(BLOCK_SAMPLES / feed.width));
    let graph = plan(case, feed, &mut rng);
    let mut block = || {
        let values = (0..rows * feed.width).map(|_| rng.i16(-3000..3000));
        let samples = match feed.is_float {
            true => Samples::Float32(Vec::from_iter(values.map(f32::from))[..].into()),
            false => Samples::Int16(Vec::from_iter(values)[..].into()),
        };
        Arc::new(Block { samples, channels: 0..feed.width, scale: 1.0 })
    };
    let blocks: Vec<_> = (0..(4 * BLOCK_SAMPLES / (rows * feed.width)).clamp(1, 61)).map(|_| block()).collect();
    // A timing covers whole calls of the stage that has the longest.
    let call_rows = graph.nodes.iter().map(|node| {
        let outputs = if rows < 100 && graph.mode == Mode::Live { node.plan.live_rows } else { node.plan.bulk_rows };
        (outputs as f64 * RATE_HZ / node.rate.hz()) as usize
    });
    let round = 500_usize.next_multiple_of(call_rows.fold(1, usize::max));
    let warm_up = round + (graph.lead_in_rows() as usize).min(2500);
    let clock = Clock::new(graph.source.rate(), 0, Timestamp::from_nanos(0));
    on_threads(feed.threads, || {
        let mut engine = Engine::new(graph.into(), 0);
        let mut push = move |least_rows: usize| {
            for _ in 0..least_rows.div_ceil(rows) {
                let block = blocks[engine.next_row() as usize / rows % blocks.len()].clone();
                engine.push(engine.next_row(), block, &clock, &mut Discard).unwrap();
                if feed.rows.is_some() {
                    engine.flush(&clock, &mut Discard).unwrap();
                }
            }
            least_rows.next_multiple_of(rows) * feed.width
        };
        push(warm_up);
        let (began, mut samples) = (Instant::now(), 0);
        while began.elapsed().as_secs_f64() < SECONDS_PER_TIMING {
            samples += push(round);
        }
        samples as f64 / began.elapsed().as_secs_f64()
    })
}

/// `f32` samples per second, between buffers as large as the engine's.
fn copy_rate() -> f64 {
    let (from, mut to) = (vec![1.0_f32; BLOCK_SAMPLES], vec![2.0_f32; BLOCK_SAMPLES]);
    let seconds = best_seconds(|| (0..20).for_each(|_| black_box(&mut to).copy_from_slice(&from)));
    (20 * BLOCK_SAMPLES) as f64 / seconds
}
