//! `strainwatch demo`.

use std::{
    collections::HashSet,
    fs,
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};

use super::run::supervise;
use crate::{
    config::Config,
    signal::{Event, Status, Timestamp},
    simulate::{Fibre, Happening, Kind, Scenario},
    sources::network::{ReplayOptions, play},
    stages::Registry,
    store::Catalogue,
};

const STAGES: &str = include_str!("../../configs/demo.toml");
const DURATION_S: f64 = 300.0;
const SPEED: f64 = 30.0;
/// A demo that keeps running begins this long ago and catches up at once, so that its waterfall is full.
const PAST_S: f64 = 180.0;
/// An event belongs to a quake if it lies from this long before its first arrival to this long after.
const MATCH_S: (f64, f64) = (1.0, 12.0);
/// A line is printed when the data are this far past its time.
const VERDICT_AFTER_S: f64 = 20.0;

/// Runs the daemon on a simulated fibre, and prints its detections beside the truth.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  strainwatch demo --keep-running\n  strainwatch demo --out demo && strainwatch events demo"
)]
pub struct Demo {
    /// Keep the results in this new folder.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Another seed gives another fibre.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Go on in real time until Ctrl-C, to be watched on the dashboard, instead of playing five minutes in ten seconds.
    #[arg(long)]
    keep_running: bool,
}

impl Demo {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let scratch = tempfile::tempdir().context("cannot make a temporary folder; set TMPDIR")?;
        let out = self.out.unwrap_or_else(|| scratch.path().join("out"));
        ensure!(
            !fs::read_dir(&out).is_ok_and(|mut entries| entries.next().is_some()),
            "{} is not empty; name a new folder",
            out.display()
        );
        let path = scratch.path().join("demo.toml");
        fs::write(&path, STAGES)?;
        let config = Config { output_dir: out.clone(), ..Config::load(&path, registry)? };

        let (duration_s, speed) = if self.keep_running { (366.0 * 86_400.0, 1.0) } else { (DURATION_S, SPEED) };
        let now = Timestamp::from_seconds(Timestamp::now().seconds().floor())?;
        let start = if self.keep_running { now.plus(-PAST_S) } else { Scenario::default().start };
        let fibre = Arc::new(Fibre::new(Scenario { duration_s, start, seed: self.seed, ..Scenario::default() })?);
        let to = format!("unix://{}", scratch.path().join("fibre.socket").display()).parse()?;
        let player = thread::spawn({
            let (fibre, is_on_time) = (fibre.clone(), self.keep_running);
            let options =
                ReplayOptions { to, speed: if is_on_time { 0.0 } else { speed }, secret: None, ca_file: None };
            let (end, second) = (fibre.row_count(), fibre.layout().rate.rows(1.0));
            let packet = move |row: i64| {
                let packet = fibre.packet(row..end.min(row + second));
                if is_on_time {
                    thread::sleep(Duration::from_secs_f64(packet.end.since(Timestamp::now()).clamp(0.0, 1.0)));
                }
                Ok(packet)
            };
            move || play((0..end).step_by(second as usize).map(packet), &options)
        });

        let pace = if self.keep_running { "in real time".into() } else { format!("at {speed} times real time") };
        println!("A simulated fibre: {}, {pace}.", fibre.layout());
        let mut hint = Some(if self.keep_running { "Ctrl-C stops it" } else { "--keep-running leaves it up" });
        let mut tally = Tally {
            fibre: &fibre,
            out,
            judged_rows: 0,
            explained: HashSet::new(),
            quakes: 0,
            found: 0,
            false_alarms: 0,
        };
        supervise(config, registry, |daemon, address| {
            if let Some(hint) = hint.take() {
                println!("Its dashboard is at http://{address} ({hint}).\n\n{:<14}{:<34}detection", "time", "truth");
            }
            let status = daemon.status().snapshot();
            status.data_time.map_or(Ok(()), |time| tally.judge_until(time.plus(-VERDICT_AFTER_S)))?;
            Ok(!player.is_finished() || status.lag_s > 0.0)
        })?;
        if player.is_finished() {
            player.join().ok().context("the simulation stopped")??;
            tally.judge_until(fibre.time(fibre.row_count()).plus(-MATCH_S.1))?;
        }
        println!("\n{} of {} earthquakes found, {} false alarms.", tally.found, tally.quakes, tally.false_alarms);
        Ok(ExitCode::SUCCESS)
    }
}

/// Compares the catalogue with the truth. The daemon never sees the truth.
struct Tally<'a> {
    fibre: &'a Fibre,
    out: PathBuf,
    judged_rows: i64,
    /// The ids of events that a quake accounts for.
    explained: HashSet<String>,
    quakes: usize,
    found: usize,
    false_alarms: usize,
}

impl Tally<'_> {
    fn judge_until(&mut self, time: Timestamp) -> Result<()> {
        let rows =
            self.judged_rows..self.fibre.layout().rate.rows(time.since(self.fibre.time(0))).max(self.judged_rows);
        let (from, until) = (self.fibre.time(rows.start).plus(-MATCH_S.0), self.fibre.time(rows.end).plus(-MATCH_S.0));
        let mut events = Catalogue::open(&self.out)?.events(from..Timestamp::MAX)?;
        events.retain(|event| event.status != Status::Retracted);
        let mut lines: Vec<_> =
            self.fibre.truth(rows.clone()).iter().map(|happening| self.judge(happening, &events)).collect();
        for event in events.iter().filter(|event| event.time < until && !self.explained.remove(&event.id)) {
            self.false_alarms += 1;
            lines.push((event.time, "-".into(), format!("FALSE ALARM, score {:.1}", event.score)));
        }
        lines.sort();
        for (time, truth, verdict) in lines {
            writeln!(io::stdout(), "{:<14}{truth:<34}{verdict}", time.civil().strftime("%H:%M:%S%.2f").to_string())?;
        }
        self.judged_rows = rows.end;
        Ok(())
    }

    fn judge(&mut self, happening: &Happening, events: &[Event]) -> (Timestamp, String, String) {
        let truth = format!("{}, {:.0} times the noise", happening.kind, happening.size);
        if happening.kind != Kind::Quake {
            return (happening.time, truth, "-".into());
        }
        let delay_s = |event: &Event| event.time.since(happening.time);
        let matching: Vec<_> =
            events.iter().filter(|event| (-MATCH_S.0..MATCH_S.1).contains(&delay_s(event))).collect();
        self.explained.extend(matching.iter().map(|event| event.id.clone()));
        self.quakes += 1;
        self.found += usize::from(!matching.is_empty());
        let found = |event: &&Event| format!("found at {:+.2} s, score {:.1}", delay_s(event), event.score);
        (happening.time, truth, matching.first().map_or("MISSED".into(), found))
    }
}
