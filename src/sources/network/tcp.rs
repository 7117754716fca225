//! The `tcp` source.

use std::{
    io::{self, Write},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::net::{TcpListener, TcpStream};

use super::{
    NetworkSource, RunningSource, SourceContext,
    access::{self, Peers, table_with_listener},
    connections::{self, Listener, REFUSED, Reader},
    intake::{self, Carrier, Intake},
    tally::{Redial, Tally},
};
use crate::{
    formats::ArraySettings,
    net::{Address, within},
    require,
    signal::Seconds,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);

table_with_listener! {
    /// The keys of a `tcp` source.
    pub struct Tcp {
        /// A server to connect to instead of listening: `tcp://host:port`.
        pub url: Option<Address>,
        /// A connection that brings no whole frame for this long is closed.
        #[serde(default = "intake::default_idle_timeout")]
        pub idle_timeout_s: Seconds,
    }
}

impl NetworkSource for Tcp {
    fn validate(&self, array: &ArraySettings) -> Result<()> {
        if let Some(url) = &self.url {
            validate_url(url)?;
            require!(self.listen.is_none(), "listen", "give this or `url`, not both");
            require!(self.allow.is_empty(), "allow", "this is for `listen`; with `url` nobody can connect");
        }
        intake::idle_timeout(self.idle_timeout_s)?;
        self.validate_listener(array)
    }

    fn start(&self, context: SourceContext) -> Result<RunningSource> {
        self.validate(&context.array)?;
        let (token, idle) = (self.token().load(&context.folder)?, intake::idle_timeout(self.idle_timeout_s)?);
        let (intake, mut running) = Intake::start(context, Carrier::Stream, self.format, self.max_wait_s, token)?;
        if let Some(url) = &self.url {
            running.tasks.spawn(dial(url.clone(), intake, idle));
            return Ok(running);
        }
        let address = self.address();
        let socket = std::net::TcpListener::bind(address).with_context(|| access::cannot_listen(address))?;
        socket.set_nonblocking(true)?;
        running.address = Some(socket.local_addr()?);
        let door =
            Door { socket: TcpListener::from_std(socket)?, allow: self.allow.clone(), tally: intake.tally.clone() };
        running.tasks.spawn(connections::serve(door, intake, idle));
        Ok(running)
    }
}

pub(super) fn validate_url(url: &Address) -> Result<()> {
    require!(url.scheme() == "tcp" && url.socket().is_some(), "url", "write it as tcp://host:port");
    Ok(())
}

pub(super) async fn connect(url: &Address) -> Result<TcpStream> {
    let server = url.socket().context("write the URL as tcp://host:port")?;
    let stream = within(CONNECT_TIMEOUT, "answer", TcpStream::connect(server)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

async fn dial(url: Address, intake: Intake, idle: Duration) {
    let mut redial = Redial::new();
    loop {
        let session = async { Reader::new(connect(&url).await?, intake.clone(), idle, url.to_string()).read().await };
        redial.after(session.await, &url, &intake.tally).await;
    }
}

struct Door {
    socket: TcpListener,
    allow: Vec<Peers>,
    tally: Arc<Tally>,
}

impl Listener for Door {
    type Stream = TcpStream;

    async fn next(&mut self) -> io::Result<(TcpStream, String)> {
        loop {
            let (stream, peer) = self.socket.accept().await?;
            if access::allows(&self.allow, peer) {
                return Ok((stream, peer.to_string()));
            }
            let cause = "the sender is not listed under `allow`";
            self.tally.disconnected(peer, cause);
            // The socket does not block, and its empty buffer takes the line.
            _ = stream.into_std()?.write(format!("{REFUSED}{cause}\n").as_bytes());
        }
    }
}
