//! `strainwatch run`.

use std::{net::SocketAddr, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
};

use super::load_config;
use crate::{
    config::Config,
    daemon::{Daemon, is_panic_contained},
    monitor::Monitor,
    stages::Registry,
};

const TICK: Duration = Duration::from_millis(500);

/// Runs the daemon. SIGTERM or Ctrl-C pauses it, and a restart carries on. SIGHUP reloads stages and templates.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch run site.toml")]
pub struct Run {
    /// The configuration.
    config: PathBuf,
    /// The output folder, instead of the configuration's `output_dir`.
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Run {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let config = load_config(&self.config, self.out, registry)?;
        supervise(config, registry, |_, _| Ok(true))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Runs a daemon with its monitor until a signal stops it, or `go_on`, which is asked twice a second, says so.
/// That is given the monitor's address.
pub fn supervise(
    config: Config,
    registry: &Registry,
    mut go_on: impl FnMut(&Daemon, SocketAddr) -> Result<bool>,
) -> Result<()> {
    // A daemon with a dead thread would look well and detect nothing. Its service manager restarts it.
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        report(panic);
        if !is_panic_contained() {
            std::process::abort();
        }
    }));
    let signals = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let [terminate, interrupt, hang_up] = {
        let _entered = signals.enter();
        [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal)
    };
    let (mut terminate, mut interrupt, mut hang_up) = (terminate?, interrupt?, hang_up?);

    let (path, monitor) = (config.path.clone(), Monitor::bind(&config.monitor));
    // Of two daemons with one configuration, the second hears of the folder, which matters more than the port.
    let daemon = Daemon::start(config)?;
    let outcome = monitor.and_then(|monitor| monitor.serve(&daemon)).and_then(|address| {
        tracing::info!("running; the dashboard of the monitor is at http://{address}");
        sd_notify::notify(&[NotifyState::Ready])?;
        signals.block_on(async {
            let (mut ticks, mut beats, mut reloading) = (tokio::time::interval(TICK), 0, JoinSet::new());
            loop {
                tokio::select! {
                    _ = terminate.recv() => return Ok(()),
                    _ = interrupt.recv() => return Ok(()),
                    _ = hang_up.recv(), if reloading.is_empty() => {
                        let (path, registry, reload) = (path.clone(), registry.clone(), daemon.reloader());
                        reloading.spawn_blocking(move || reload(Config::load(&path, &registry)?));
                    }
                    Some(reloaded) = reloading.join_next() => note_reload(reloaded?),
                    _ = ticks.tick() => {
                        if !daemon.tend() || !go_on(&daemon, address)? {
                            return Ok(());
                        }
                        if std::mem::replace(&mut beats, daemon.status().beats()) != beats {
                            // If systemd cannot be told, its watchdog is the remedy.
                            _ = sd_notify::notify(&[NotifyState::Watchdog]);
                        }
                    }
                }
            }
        })
    });
    _ = sd_notify::notify(&[NotifyState::Stopping]);
    signals.shutdown_background();
    outcome.and(daemon.stop())
}

fn note_reload(outcome: Result<()>) {
    let result = if outcome.is_ok() { "done" } else { "refused" };
    metrics::counter!("strainwatch_reloads_total", "result" => result).increment(1);
    match outcome {
        Ok(()) => tracing::info!("the configuration is reloaded"),
        Err(error) => tracing::error!("the new configuration is refused, and the old one runs on: {error:#}"),
    }
}
