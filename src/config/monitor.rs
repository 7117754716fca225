//! The `[monitor]` table.

use std::net::SocketAddr;

use anyhow::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    require,
    signal::{Hertz, Seconds},
    sources::network::Peers,
};

/// The daemon's HTTP port.
#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MonitorSettings {
    /// The address that serves the dashboard, `/metrics` and `/healthz`. One that is not loopback needs `allow`.
    pub listen: SocketAddr,
    /// The addresses and networks that may connect, besides this machine.
    #[schemars(with = "Vec<String>")]
    pub allow: Vec<Peers>,
    /// `/healthz` fails when no data have come for this long. The default is 30 plus three times a file's length.
    pub stale_s: Option<Seconds>,
    /// The corners of the dashboard's waterfall. The default is `[2, 45]`, or what the rate allows.
    pub band_hz: Option<[Hertz; 2]>,
}

impl Default for MonitorSettings {
    fn default() -> Self {
        Self { listen: ([127, 0, 0, 1], 9464).into(), allow: Vec::new(), stale_s: None, band_hz: None }
    }
}

impl MonitorSettings {
    pub(super) fn validate(&self) -> Result<()> {
        let is_guarded = self.listen.ip().is_loopback() || !self.allow.is_empty();
        require!(
            is_guarded,
            "listen",
            "this is open to the network; name who may connect, as in allow = [\"10.0.0.0/24\"]"
        );
        require!(
            self.band_hz.is_none_or(|[low, high]| 1.5 * low.0 <= high.0),
            "band_hz",
            "give [low, high], with high at least 1.5 times low"
        );
        Ok(())
    }
}
