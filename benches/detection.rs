//! The `earthquake` detector on simulated fibres: recall, time to alert, false alarms and speed.
//!
//! Name cases to run only those: `recall`, `traffic`, `speed`, or a shape. `SEED` draws other fibres. `HOURS`
//! shortens the traffic, and `FROM_HOUR` leaves out its start, so that a day can be run in parts.

mod support;

use std::{path::Path, process::Command, sync::Arc, time::Instant};

use anyhow::Result;
use rayon::prelude::*;
use strainwatch::{
    config::Config,
    engine::{Collector, Engine, Input, Mode},
    signal::{Clock, Detection, Rows, Timestamp},
    simulate::{Fibre, Kind, Scenario},
    stages::Registry,
};
use support::{best_seconds, is_wanted};

/// The stages that `init` writes for detection.
const STAGES: &str = "[[stage]]\ntype = \"channel_mask\"\n[[stage]]\ntype = \"earthquake\"";
/// Each run has its own seed, and so its own ground, faulty channels and earthquakes.
const RUN_S: f64 = 1800.0;
const RECALL_RUNS: u64 = 12;
const SIZES: [f64; 8] = [0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0];

fn shapes() -> [(&'static str, Scenario); 3] {
    let shape = |channels, spacing_m, rate_hz, traffic_per_hour| Scenario {
        channels,
        spacing_m,
        rate_hz,
        traffic_per_hour,
        duration_s: RUN_S,
        quakes_per_hour: 0.0,
        families: 1000,
        min_size: SIZES[0],
        max_size: SIZES[SIZES.len() - 1],
        ..Scenario::default()
    };
    [
        ("surface", shape(250, 2.0, 100.0, 120.0)),
        ("borehole", shape(64, 16.0, 2000.0, 120.0)),
        ("line", shape(1000, 100.0, 100.0, 3600.0)),
    ]
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

#[derive(Default)]
struct Finals(Vec<Detection>);

impl Collector for Finals {
    fn rows(&mut self, _: usize, _: Input, _: Rows, _: &Clock) -> Result<()> {
        Ok(())
    }

    fn detection(&mut self, detection: Detection) -> Result<()> {
        self.0.extend(Some(detection).filter(|detection| detection.is_final && !detection.is_rejected()));
        Ok(())
    }
}

/// Each earthquake that is reported, with the data time at which its first alert can leave.
fn detect(fibre: &Fibre) -> Vec<(Detection, Timestamp)> {
    let config = Config::parse(STAGES, Path::new("bench"), &Registry::default()).unwrap();
    let graph = Arc::new(config.plan(fibre.layout(), Mode::Live).unwrap());
    let (rate, latency_s, step) = (fibre.layout().rate, graph.latency_s(), graph.chunk_rows());
    let origin = rate.nearest_index(fibre.time(0));
    let (clock, mut engine, mut finals) =
        (Clock::new(rate, origin, fibre.time(0)), Engine::new(graph, origin), Finals::default());
    for first in (0..fibre.row_count()).step_by(step) {
        let block = fibre.block(first..fibre.row_count().min(first + step as i64));
        engine.push(origin + first, block.into(), &clock, &mut finals).unwrap();
    }
    engine.finish(&clock, &mut finals).unwrap();
    finals.0.into_iter().map(|detection| (detection.clone(), detection.crossed.plus(latency_s))).collect()
}

fn runs(shape: &Scenario, first: u64, count: u64) -> impl ParallelIterator<Item = (u64, Fibre)> {
    let first = 10_000 * setting("SEED", 1) + first;
    (first..first + count).into_par_iter().map(|seed| (seed, Fibre::new(Scenario { seed, ..shape.clone() }).unwrap()))
}

fn recall(name: &str, shape: &Scenario) {
    let shape = Scenario { quakes_per_hour: 30.0, ..shape.clone() };
    // The S wave is at most 4 s late at the nearest point, and needs this long along the fibre.
    let lasts_s = 15.0 + shape.channels as f64 * shape.spacing_m / 3200.0;
    let outcomes = runs(&shape, 0, RECALL_RUNS).flat_map_iter(|(_, fibre)| {
        let found = detect(&fibre);
        let quakes = fibre.truth(0..fibre.row_count()).into_iter().filter(|happening| happening.kind == Kind::Quake);
        quakes.map(move |quake| {
            let own = found.iter().filter(|(detection, _)| (-2.0..lasts_s).contains(&detection.time.since(quake.time)));
            (quake.size, own.map(|(_, alert)| alert.since(quake.time)).collect::<Vec<_>>())
        })
    });
    let outcomes: Vec<_> = outcomes.collect();
    println!("{name}: size, found, reported twice, seconds from the first P wave to the alert (median, 90%)");
    for sizes in SIZES.windows(2) {
        let alerts: Vec<_> =
            outcomes.iter().filter(|(size, _)| (sizes[0]..sizes[1]).contains(size)).map(|o| &o.1).collect();
        let mut delays: Vec<f64> = alerts.iter().filter_map(|alerts| alerts.first().copied()).collect();
        delays.sort_by(f64::total_cmp);
        let [median, most] = [5, 9].map(|tenths| delays.get(delays.len() * tenths / 10).copied().unwrap_or(f64::NAN));
        let twice = alerts.iter().filter(|alerts| alerts.len() > 1).count();
        println!(
            "  {:>4} to {:<3} {:>3} of {:<3} {twice:>2} {median:6.2} {most:6.2}",
            sizes[0],
            sizes[1],
            delays.len(),
            alerts.len()
        );
    }
}

fn traffic(name: &str, shape: &Scenario) {
    let (hours, began) = (setting("HOURS", 24), Instant::now());
    let [skipped, count] = [setting("FROM_HOUR", 0), hours].map(|hours| hours * 3600 / RUN_S as u64);
    let alarms = runs(shape, 1000 + skipped, count).flat_map_iter(|(seed, fibre)| {
        detect(&fibre).into_iter().map(move |(alarm, _)| {
            format!("  seed {seed} at {}: score {:.1} at {} Hz", alarm.time, alarm.score, alarm.details["band_hz"])
        })
    });
    let alarms: Vec<_> = alarms.collect();
    let (count, vehicles) = (alarms.len(), hours as f64 * shape.traffic_per_hour);
    println!(
        "{name}: {count} false alarms in {hours} h with {vehicles} vehicles ({:.0} s)",
        began.elapsed().as_secs_f64()
    );
    alarms.iter().take(10).for_each(|alarm| println!("{alarm}"));
}

/// All that `init` writes, from files in the page cache to products.
fn speed() {
    const SECONDS: f64 = 30.0;
    let wide = Scenario { channels: 10_000, spacing_m: 1.0, rate_hz: 1000.0, int16: true, ..Scenario::default() };
    let fibre = Fibre::new(wide).unwrap();
    let simulating_s = best_seconds(|| (0..5).for_each(|second| drop(fibre.block(second * 1000..(second + 1) * 1000))));
    println!("10,000 channels at 1 kHz: simulated at {:.0}x real time", 5.0 / simulating_s);

    let folder = tempfile::tempdir().unwrap();
    let run = |words: &str| {
        let output = Command::new(env!("CARGO_BIN_EXE_strainwatch"))
            .args(words.split(' '))
            .current_dir(&folder)
            .output()
            .unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    };
    run(&format!("simulate in --channels 10000 --spacing-m 1 --rate-hz 1000 --int16 --duration-s {SECONDS}"));
    std::fs::write(folder.path().join("site.toml"), run("init in")).unwrap();
    let mut attempts = 0..;
    let batch_s = best_seconds(|| run(&format!("batch site.toml in --out out{}", attempts.next().unwrap())));
    println!("10,000 channels at 1 kHz: the default configuration runs at {:.0}x real time", SECONDS / batch_s);
}

fn main() {
    for (name, shape) in shapes() {
        if is_wanted(&format!("recall-{name}")) {
            recall(name, &shape);
        }
        if is_wanted(&format!("traffic-{name}")) {
            traffic(name, &shape);
        }
    }
    if is_wanted("speed") {
        speed();
    }
}
