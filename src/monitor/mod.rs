//! The daemon's HTTP port. It is read-only.

mod dashboard;
mod gate;
mod metric_names;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use axum::{Json, Router, extract::State, http::StatusCode, routing::get};
use gate::Gate;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

use crate::{
    config::MonitorSettings,
    daemon::{Daemon, Status},
};

const SECONDS_BUCKETS: [f64; 10] = [0.001, 0.005, 0.02, 0.05, 0.2, 1.0, 5.0, 30.0, 300.0, 3600.0];

/// A bound port that does not answer yet.
pub struct Monitor {
    listener: std::net::TcpListener,
    settings: MonitorSettings,
    metrics: PrometheusHandle,
}

#[derive(Clone)]
struct Shown {
    metrics: PrometheusHandle,
    status: Arc<Status>,
}

impl Monitor {
    /// Binds the port, and from now on collects this process's metrics.
    pub fn bind(settings: &MonitorSettings) -> Result<Self> {
        let taken = || {
            format!(
                "cannot listen on {}; if another daemon has that port, set `listen` under [monitor]",
                settings.listen
            )
        };
        let listener = std::net::TcpListener::bind(settings.listen).with_context(taken)?;
        listener.set_nonblocking(true)?;
        let metrics = PrometheusBuilder::new().set_buckets(&SECONDS_BUCKETS)?.install_recorder()?;
        metric_names::describe();
        Ok(Self { listener, settings: settings.clone(), metrics })
    }

    /// Answers for as long as the daemon runs, and returns the address.
    pub fn serve(self, daemon: &Daemon) -> Result<SocketAddr> {
        let (address, _entered) = (self.listener.local_addr()?, daemon.runtime().enter());
        let gate = Gate::new(tokio::net::TcpListener::from_std(self.listener)?, self.settings.allow);
        let routes = Router::new()
            .route("/metrics", get(async |State(shown): State<Shown>| shown.metrics.render()))
            .route("/healthz", get(health))
            .route("/status", get(async |State(shown): State<Shown>| Json(shown.status.snapshot())))
            .with_state(Shown { metrics: self.metrics.clone(), status: daemon.status().clone() })
            .merge(dashboard::routes(daemon.window()));
        tokio::spawn(axum::serve(gate, routes).into_future());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(Duration::from_secs(1)).await;
                self.metrics.run_upkeep();
            }
        });
        Ok(address)
    }
}

async fn health(State(shown): State<Shown>) -> (StatusCode, String) {
    let troubles: String = shown.status.snapshot().troubles.into_values().map(|trouble| trouble + "\n").collect();
    if troubles.is_empty() { (StatusCode::OK, "ok\n".into()) } else { (StatusCode::SERVICE_UNAVAILABLE, troubles) }
}
