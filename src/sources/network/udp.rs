//! The `udp` source.

use std::{
    hash::{BuildHasher, RandomState},
    io,
    net::SocketAddr,
    os::fd::AsFd,
};

use anyhow::{Context, Result};
use tokio::net::{TcpSocket, UdpSocket};

use super::{
    NetworkSource, RunningSource, SourceContext,
    access::{self, Peers, table_with_listener},
    intake::{Carrier, Intake},
    tally::Loss,
};
use crate::{formats::ArraySettings, net::Backoff};

/// Asked of the kernel, which grants at most `net.core.rmem_max`.
const RECEIVE_BUFFER_BYTES: u32 = 32 << 20;
const SMALL_BUFFER_BYTES: u32 = 4 << 20;

table_with_listener! {
    /// The keys of a `udp` source.
    pub struct Udp {}
}

impl NetworkSource for Udp {
    fn validate(&self, array: &ArraySettings) -> Result<()> {
        self.validate_listener(array)
    }

    fn start(&self, context: SourceContext) -> Result<RunningSource> {
        self.validate(&context.array)?;
        let (token, address) = (self.token().load(&context.folder)?, self.address());
        let socket = bind(address).with_context(|| access::cannot_listen(address))?;
        let (intake, mut running) = Intake::start(context, Carrier::Datagrams, self.format, self.max_wait_s, token)?;
        running.address = Some(socket.local_addr()?);
        running.tasks.spawn(receive(socket, self.allow.clone(), intake));
        Ok(running)
    }
}

fn bind(address: SocketAddr) -> io::Result<UdpSocket> {
    let socket = std::net::UdpSocket::bind(address)?;
    socket.set_nonblocking(true)?;
    // The option is the same for every kind of socket, but tokio offers it only on this type.
    let options = TcpSocket::from_std_stream(socket.as_fd().try_clone_to_owned()?.into());
    options.set_recv_buffer_size(RECEIVE_BUFFER_BYTES)?;
    if options.recv_buffer_size()? < SMALL_BUFFER_BYTES {
        tracing::warn!(
            "source: bursts of datagrams may be lost; run `sysctl net.core.rmem_max={RECEIVE_BUFFER_BYTES}`"
        );
    }
    UdpSocket::from_std(socket)
}

async fn receive(socket: UdpSocket, allow: Vec<Peers>, mut intake: Intake) {
    let (mut datagram, hasher, mut backoff) = (vec![0; 1 << 16], RandomState::new(), Backoff::default());
    loop {
        match socket.recv_from(&mut datagram).await {
            Ok((_, peer)) if !access::allows(&allow, peer) => {
                intake.tally.lost(Loss::Unauthorised, 1, format_args!("{peer} is not listed under `allow`"));
            }
            Ok((size, peer)) => {
                if let Some(content) = intake.read(&datagram[..size], peer) {
                    // Some senders open a socket for each datagram, so the port says nothing.
                    intake.offer(hasher.hash_one(peer.ip()), content);
                }
            }
            Err(error) => {
                intake.tally.disconnected("cannot receive", error);
                backoff.pause().await;
            }
        }
    }
}
