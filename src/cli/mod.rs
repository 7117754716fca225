//! The command line. Results go to standard output, logs and progress to standard error.

mod batch;
mod check;
mod completions;
mod cut;
mod demo;
mod events;
mod fitting;
mod info;
mod init;
mod man;
mod plot;
mod replay;
mod run;
mod schema;
mod simulate;
mod stack;
mod status;
mod templates;
mod test_alert;

use std::{
    io::{self, IsTerminal},
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};

use crate::{config::Config, formats::ArraySettings, signal::Timestamp, stages::Registry};

/// The exit status when the work was done, but some files had to be skipped.
const SKIPPED_FILES: u8 = 3;

const AFTER_HELP: &str = "Examples:
  strainwatch demo
  strainwatch init /data/das > site.toml
  strainwatch batch site.toml /data/das --out trial
  strainwatch events trial --format csv
  strainwatch help batch

Exit status:
  0  Done.
  1  Failed. The message names the file or key, and the remedy.
  2  The command line is wrong.
  3  Done, but some files were skipped. They are named.
  4  The daemon that `status` asked has a trouble.";

/// Earthquake detection and data reduction for Distributed Acoustic Sensing, live and on archives.
#[derive(Parser)]
#[command(name = "strainwatch", version, after_help = AFTER_HELP, max_term_width = 120)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Demo(demo::Demo),
    Info(info::Info),
    Init(init::Init),
    Check(check::Check),
    Run(run::Run),
    Status(status::Status),
    Batch(batch::Batch),
    Replay(replay::Replay),
    TestAlert(test_alert::TestAlert),
    Events(events::Events),
    Plot(plot::Plot),
    #[command(subcommand)]
    Templates(templates::Templates),
    Stack(stack::Stack),
    Cut(cut::Cut),
    Simulate(simulate::Simulate),
    Schema(schema::Schema),
    Completions(completions::Completions),
    Man(man::Man),
}

/// The commands, their options and their help.
#[doc(hidden)]
pub fn command() -> clap::Command {
    Cli::command()
}

/// Runs the command that this process was started with, knowing the stages of `registry`.
pub fn main(registry: &Registry) -> ExitCode {
    let command = Cli::parse().command;
    tracing_subscriber::fmt().with_writer(io::stderr).with_ansi(io::stderr().is_terminal()).with_target(false).init();
    let outcome = match command {
        Command::Demo(demo) => demo.run(registry),
        Command::Info(info) => info.run(registry),
        Command::Check(check) => check.run(registry),
        Command::Run(run) => run.run(registry),
        Command::Replay(replay) => replay.run(registry),
        Command::TestAlert(alert) => alert.run(registry),
        Command::Batch(batch) => batch.run(registry),
        Command::Events(events) => events.run(),
        Command::Plot(plot) => plot.run(registry),
        Command::Templates(templates) => templates.run(registry),
        Command::Stack(stack) => stack.run(registry),
        Command::Cut(cut) => cut.run(registry),
        Command::Init(init) => init.run(registry),
        Command::Simulate(simulate) => simulate.run(),
        Command::Status(status) => status.run(registry),
        Command::Schema(schema) => schema.run(registry),
        Command::Completions(completions) => completions.run(),
        Command::Man(man) => man.run(),
    };
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return ExitCode::SUCCESS;
        }
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// Reads a configuration, with `--out` in place of its `output_dir`.
fn load_config(path: &Path, out: Option<PathBuf>, registry: &Registry) -> Result<Config> {
    let config = Config::load(path, registry)?;
    Ok(Config { output_dir: out.unwrap_or(config.output_dir), ..config })
}

/// The `[array]` table of a configuration, if one is named.
fn load_array(config: Option<&Path>, registry: &Registry) -> Result<ArraySettings> {
    Ok(config.map(|path| Config::load(path, registry)).transpose()?.map(|config| config.array).unwrap_or_default())
}

/// `--start` and `--end`.
#[derive(clap::Args)]
struct Times {
    /// Leave out what is before this time, such as 2024-03-21T07:30:00Z. A time with no zone is UTC.
    #[arg(long, value_name = "TIME")]
    start: Option<Timestamp>,
    /// Leave out what is at or after this time.
    #[arg(long, value_name = "TIME")]
    end: Option<Timestamp>,
}

impl Times {
    fn range(&self) -> Result<std::ops::Range<Timestamp>> {
        let range = self.start.unwrap_or(Timestamp::MIN)..self.end.unwrap_or(Timestamp::MAX);
        anyhow::ensure!(!range.is_empty(), "--end must be after --start");
        Ok(range)
    }
}

/// Lines of cells, padded into columns.
fn columns(lines: &[Vec<String>]) -> String {
    let width = |column: usize| lines.iter().filter_map(|line| line.get(column)).map(|cell| cell.chars().count()).max();
    let widths: Vec<usize> = (0..).map_while(width).collect();
    let pad = |line: &Vec<String>| {
        line.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect::<String>()
    };
    lines.iter().map(|line| pad(line).trim_end().to_owned() + "\n").collect()
}
