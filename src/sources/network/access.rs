//! Who may send to a listener.

use std::net::{IpAddr, SocketAddr};

use anyhow::Result;
use ipnet::IpNet;
use serde::Deserialize;

use super::Format;
use crate::{net::SecretKeys, require};

pub const DEFAULT_LISTEN: SocketAddr = SocketAddr::new(IpAddr::V4(std::net::Ipv4Addr::LOCALHOST), 9470);

/// Declares a table that has the keys of a listener besides its own. `#[serde(flatten)]` would lose lines.
macro_rules! table_with_listener {
    ($(#[$about:meta])* pub struct $name:ident { $($own_keys:tt)* }) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            /// The address and port to listen on; `127.0.0.1:9470` by default. Any but loopback needs `allow` or a token.
            pub listen: Option<std::net::SocketAddr>,
            /// The only senders to accept: addresses, or networks such as `10.0.0.0/24`.
            #[serde(default)]
            #[schemars(with = "Vec<String>")]
            pub allow: Vec<super::Peers>,
            /// A file that holds the token which frames must be signed with.
            pub token_file: Option<std::path::PathBuf>,
            /// The name of an environment variable that holds that token.
            pub token_env: Option<String>,
            /// `frames`, or `headerless` for bare samples.
            #[serde(default)]
            pub format: super::Format,
            /// How long to wait for a missing frame.
            #[serde(default = "super::intake::default_max_wait")]
            pub max_wait_s: $crate::signal::Seconds,
            $($own_keys)*
        }

        impl $name {
            fn address(&self) -> std::net::SocketAddr {
                self.listen.unwrap_or(super::access::DEFAULT_LISTEN)
            }

            fn token(&self) -> $crate::net::SecretKeys<'_> {
                $crate::net::SecretKeys { file: ("token_file", &self.token_file), env: ("token_env", &self.token_env) }
            }

            fn validate_listener(&self, array: &$crate::formats::ArraySettings) -> anyhow::Result<()> {
                super::access::validate(self.address(), &self.allow, &self.token(), self.format)?;
                super::intake::validate(self.format, self.max_wait_s, array)
            }
        }
    };
}
pub(super) use table_with_listener;

/// One address, or a network such as `10.0.0.0/24`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Peers(IpNet);

impl TryFrom<String> for Peers {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().ok().or_else(|| text.parse::<IpAddr>().ok().map(IpNet::from));
        network.map(Self).ok_or_else(|| format!("`{text}` is not like 10.0.0.7 or 10.0.0.0/24"))
    }
}

/// Whether a peer is on the list. An empty list allows everyone.
pub fn allows(allow: &[Peers], peer: SocketAddr) -> bool {
    allow.is_empty() || allow.iter().any(|peers| peers.0.contains(&peer.ip().to_canonical()))
}

/// The remedy for an address that cannot be bound.
pub fn cannot_listen(address: SocketAddr) -> String {
    format!("cannot listen on {address}; stop what uses it, or change `listen`")
}

pub fn validate(listen: SocketAddr, allow: &[Peers], token: &SecretKeys, format: Format) -> Result<()> {
    token.validate()?;
    require!(
        format == Format::Frames || !token.is_given(),
        "format",
        "headerless samples cannot carry a token; list the senders under `allow` instead"
    );
    require!(
        listen.ip().is_loopback() || token.is_given() || !allow.is_empty(),
        "listen",
        "anyone who reaches {listen} could raise false alerts; list the senders under `allow`, or set `token_file`"
    );
    Ok(())
}
