//! `strainwatch status`.

mod client;
mod summary;

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::Result;
use client::Client;
use serde_json::json;

use crate::stages::Registry;

/// The exit status when the daemon answers, and has a trouble.
const UNHEALTHY: u8 = 4;

/// Asks a running daemon how it is, and prints that with its latest events.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  strainwatch status
  strainwatch status /etc/strainwatch/site.toml
  strainwatch status 127.0.0.1:9465 --json

Exit status:
  0  The daemon is healthy.
  1  It does not answer.
  4  It has a trouble.")]
pub struct Status {
    /// The daemon's configuration, or its monitor's HOST:PORT. By default, the default port on this machine.
    #[arg(value_name = "CONFIG|ADDRESS")]
    daemon: Option<PathBuf>,
    /// Print one JSON object: what the monitor's /status gives, with `healthy` and `latest_events`.
    #[arg(long)]
    json: bool,
}

impl Status {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let client = Client::of(self.daemon.as_deref(), registry)?;
        let snapshot = client.snapshot()?;
        // A catalogue that cannot be read must not hide the trouble that says why.
        let events = client.latest_events().ok();
        let is_healthy = snapshot.troubles.is_empty();
        let text = if self.json {
            let mut object = json!(snapshot);
            (object["healthy"], object["latest_events"]) = (json!(is_healthy), json!(events));
            format!("{object}\n")
        } else {
            summary::summary(client.address(), &snapshot, events.as_deref())
        };
        // The exit status tells the health even to `status | head -1`.
        io::stdout().write_all(text.as_bytes()).or_else(|error| if is_healthy { Err(error) } else { Ok(()) })?;
        Ok(if is_healthy { ExitCode::SUCCESS } else { UNHEALTHY.into() })
    }
}
