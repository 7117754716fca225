//! Finds a daemon's monitor, and reads from it.

use std::{
    io::ErrorKind,
    net::{Ipv4Addr, Ipv6Addr},
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::{Agent, http::Uri};

use crate::{
    config::{Config, MonitorSettings},
    daemon::Snapshot,
    signal::Event,
    stages::Registry,
};

const TIMEOUT: Duration = Duration::from_secs(5);
/// A daemon that was started a moment ago has its port within this time.
const STARTING: Duration = Duration::from_secs(1);
const LATEST_EVENTS: usize = 5;

pub struct Client {
    /// `host:port`.
    address: String,
    /// The name that the daemon must have, if a configuration gives one.
    array: Option<String>,
}

impl Client {
    /// `daemon` is a configuration or an address.
    pub fn of(daemon: Option<&Path>, registry: &Registry) -> Result<Self> {
        let default = MonitorSettings::default().listen;
        let Some(daemon) = daemon else { return Ok(Self { address: default.to_string(), array: None }) };
        let text = daemon.to_string_lossy();
        let is_path = text.ends_with(".toml") || (text.contains('/') && !text.contains(':'));
        if is_path || daemon.is_file() {
            return Self::of_config(&Config::load(daemon, registry)?);
        }
        let host = text.strip_prefix("http://").unwrap_or(&text).trim_end_matches('/');
        let uri = host.parse::<Uri>().ok().filter(|uri| uri.scheme().is_none() && !host.contains('@'));
        let address = match (host.parse::<u16>(), uri) {
            (Ok(port), _) => format!("{}:{port}", default.ip()),
            (_, Some(uri)) if uri.port().is_some() => host.into(),
            (_, Some(uri)) if uri.host() == Some(host) => format!("{host}:{}", default.port()),
            _ => bail!(
                "`{text}` is neither a configuration nor an address; give a TOML file, or write it like {default}"
            ),
        };
        Ok(Self { address, array: None })
    }

    fn of_config(config: &Config) -> Result<Self> {
        let mut address = config.monitor.listen;
        ensure!(
            address.port() != 0,
            "{} lets the daemon choose its port; give the address that its log names",
            config.path.display()
        );
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() { Ipv4Addr::LOCALHOST.into() } else { Ipv6Addr::LOCALHOST.into() });
        }
        Ok(Self { address: address.to_string(), array: Some(config.array.name.clone()) })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn snapshot(&self) -> Result<Snapshot> {
        let snapshot: Snapshot = self.get("/status")?;
        if let Some(array) = self.array.as_ref().filter(|array| **array != snapshot.array) {
            bail!(
                "the daemon at {} runs array {:?}, not {array:?}; give each array its own `listen` under [monitor]",
                self.address,
                snapshot.array
            );
        }
        Ok(snapshot)
    }

    /// The newest first.
    pub fn latest_events(&self) -> Result<Vec<Event>> {
        let page: Value = self.get("/events")?;
        let listed = page["events"].as_array().context("it is no list of events")?.iter().take(LATEST_EVENTS);
        listed.filter_map(|summary| summary["id"].as_str()).map(|id| self.get(&format!("/events/{id}"))).collect()
    }

    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let address = &self.address;
        // The monitor admits by the sender's address, which a proxy would hide.
        let agent: Agent = Agent::config_builder()
            .proxy(None)
            .max_redirects(0)
            .http_status_as_error(false)
            .timeout_global(Some(TIMEOUT))
            .build()
            .into();
        let (url, began) = (format!("http://{address}{path}"), Instant::now());
        let answer = loop {
            match agent.get(&url).call() {
                Err(ureq::Error::Io(error))
                    if error.kind() == ErrorKind::ConnectionRefused && began.elapsed() < STARTING =>
                {
                    thread::sleep(STARTING / 20)
                }
                answer => break answer,
            }
        };
        let body = match answer.and_then(|mut answer| answer.body_mut().read_to_vec()) {
            Ok(body) => body,
            Err(error) => bail!(
                "no daemon answers at {address} ({error}); see whether it runs with `systemctl status 'strainwatch@*'`, \
                 and give its configuration or the `listen` under its [monitor]. Another machine must be listed under \
                 `allow` there"
            ),
        };
        serde_json::from_slice(&body).ok().with_context(|| {
            format!(
                "what answers at {address} is not this version of strainwatch; give the `listen` under the daemon's \
                 [monitor], or restart the daemon if it was upgraded"
            )
        })
    }
}
