//! A running source, and streams to feed it.

use std::{
    net::{SocketAddr, TcpListener},
    ops::Range,
    path::Path,
    sync::Arc,
    time::Duration,
};

use serde::de::DeserializeOwned;
use strainwatch::{
    formats::ArraySettings,
    signal::{Block, Buffer, Columns, Layout, Packet, Rate, Samples, Timestamp},
    sources::network::{NetworkSource, ReplayOptions, RunningSource, SourceContext},
};
use tokio::runtime::Runtime;

use crate::support::T0;

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(20);
const SCALE: f64 = 0.5;

pub fn runtime() -> Runtime {
    tokio::runtime::Builder::new_multi_thread().worker_threads(2).enable_all().build().unwrap()
}

pub fn parse<T: DeserializeOwned>(keys: &str) -> T {
    toml::from_str(keys).unwrap()
}

/// An address that nothing listens on yet.
pub fn free_address() -> SocketAddr {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()
}

pub fn unpaced(url: &str) -> ReplayOptions {
    ReplayOptions { to: url.parse().unwrap(), speed: 0.0, secret: None, ca_file: None }
}

/// 100 Hz.
pub fn layout(count: usize) -> Arc<Layout> {
    let mut layout =
        Layout::new(Rate::from_hz(100.0).unwrap(), Columns::Even { count, first_m: -3.0, spacing_m: 1.02 });
    (layout.gauge_length_m, layout.unit) = (Some(10.0), Some("strain/s".into()));
    layout.into()
}

pub fn time(row: usize) -> Timestamp {
    Timestamp::from_nanos(T0 * 1_000_000_000 + row as i64 * 10_000_000)
}

fn stored(row: usize, channel: usize) -> i16 {
    (row * 131 + channel * 7) as i16
}

/// Some rows of a stream in which each sample tells where it belongs.
pub fn packet(layout: &Arc<Layout>, rows: Range<usize>) -> Packet {
    let width = layout.width();
    let values: Vec<_> = rows.clone().flat_map(|row| (0..width).map(move |channel| stored(row, channel))).collect();
    let block = Block { samples: Samples::Int16(Buffer::from(&values[..])), channels: 0..width, scale: SCALE };
    Packet { layout: layout.clone(), start: time(rows.start), end: time(rows.end), block: block.into() }
}

pub fn packets(layout: &Arc<Layout>, rows: Range<usize>, step: usize) -> Vec<anyhow::Result<Packet>> {
    rows.clone().step_by(step).map(|first| Ok(packet(layout, first..rows.end.min(first + step)))).collect()
}

pub struct Rig {
    pub source: RunningSource,
    pub packets: async_channel::Receiver<Packet>,
    runtime: Runtime,
}

impl Rig {
    pub fn start<S: NetworkSource + DeserializeOwned>(keys: &str) -> Self {
        Self::try_start::<S>(keys, "", Path::new("")).unwrap()
    }

    pub fn try_start<S: NetworkSource + DeserializeOwned>(
        keys: &str,
        array: &str,
        folder: &Path,
    ) -> anyhow::Result<Self> {
        let (settings, array, runtime): (S, ArraySettings, _) = (parse(keys), parse(array), runtime());
        settings.validate(&array)?;
        let (sender, packets) = async_channel::bounded(2);
        let context = SourceContext { array, folder: folder.into(), packets: sender };
        let source = runtime.block_on(async { settings.start(context) })?;
        Ok(Self { source, packets, runtime })
    }

    pub fn address(&self) -> SocketAddr {
        self.source.address().unwrap()
    }

    pub fn next(&self) -> Packet {
        let next = async { tokio::time::timeout(PATIENCE, self.packets.recv()).await };
        self.runtime.block_on(next).expect("no packet came").unwrap()
    }

    /// The next packets are exactly these rows of [`packet`]'s stream.
    pub fn expect(&self, layout: &Layout, rows: Range<usize>) {
        self.expect_with_holes(layout, rows, |_, _| false);
    }

    pub fn expect_with_holes(&self, layout: &Layout, rows: Range<usize>, is_hole: impl Fn(usize, usize) -> bool) {
        let mut first = rows.start;
        while first < rows.end {
            let got = self.next();
            assert_eq!((got.start, got.end), (time(first), time(first + got.block.rows())), "at row {first}");
            assert_eq!(*got.layout, *layout);
            assert_values(&got, first, &is_hole);
            first += got.block.rows();
        }
        assert_eq!(first, rows.end);
    }
}

pub fn assert_values(got: &Packet, first: usize, is_hole: impl Fn(usize, usize) -> bool) {
    assert_eq!(got.block.channels, 0..got.layout.width());
    for (row, channel) in (0..got.block.rows()).flat_map(|row| got.block.channels.clone().map(move |at| (row, at))) {
        let want = (!is_hole(first + row, channel)).then(|| f32::from(stored(first + row, channel)) * SCALE as f32);
        let value = Some(got.block.value(row, channel)).filter(|value| !value.is_nan());
        assert_eq!(value, want, "row {}, channel {channel}", first + row);
    }
}
