//! The stage graph for one acquisition, and what follows from its ghost zones.

use std::ops::Range;

use super::{Places, Plan, Series};
use crate::{
    kernels::lanes::{LANES, Lanes},
    signal::{Rate, Rows, Stride},
};

/// Samples taken through the whole graph at a time, so that one stage's output is in cache for the next.
const CHUNK_SAMPLES: usize = 1 << 20;

/// Who drives the graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// The daemon: delay matters.
    Live,
    /// An archive: only throughput matters.
    Batch,
}

/// A planned node.
pub struct Node {
    /// The stage it belongs to.
    pub name: String,
    /// Its declaration.
    pub plan: Plan,
    /// The rate of its output rows.
    pub rate: Rate,
    /// How much earlier source data an output depends on.
    pub lead_in_s: f64,
    /// How much later source data an output depends on.
    pub lookahead_s: f64,
    /// How much later source data an output waits for: its lookahead, and the blocks along the way.
    pub latency_s: f64,
    pub(super) strides: Vec<Stride>,
}

impl Node {
    /// Whether it reports detections.
    pub fn is_detector(&self) -> bool {
        self.plan.output.is_none()
    }
}

/// The nodes in the order they run. Node `i` writes window `i + 1`, and window 0 holds the source.
pub struct Graph {
    /// The array's acquisition.
    pub source: Series,
    /// Every node comes after those it reads.
    pub nodes: Vec<Node>,
    /// The series that are handed out, in the order they were tapped.
    pub taps: Vec<Series>,
    /// Where the source's channels lie.
    pub places: Places,
    /// Who drives it.
    pub mode: Mode,
}

impl Graph {
    /// How much earlier data must be fed for the results from some time on to be those of an unbroken run.
    pub fn lead_in_s(&self) -> f64 {
        self.nodes.iter().map(|node| node.lead_in_s).fold(0.0, f64::max)
    }

    /// [`lead_in_s`](Self::lead_in_s) in source rows.
    pub fn lead_in_rows(&self) -> i64 {
        self.source.rate().rows(self.lead_in_s()) + 1
    }

    /// The rows of a tap that lie within some source rows.
    pub fn tap_rows(&self, tap: usize, source_rows: &Rows) -> Rows {
        let stride = self.source.rate().per(self.taps[tap].rate());
        stride.output_row(source_rows.start)..stride.output_row(source_rows.end)
    }

    /// The longest that any result waits for later data.
    pub fn latency_s(&self) -> f64 {
        self.nodes.iter().map(|node| node.latency_s).fold(0.0, f64::max)
    }

    /// The source's channels that anything reads.
    pub fn channels_in_use(&self) -> Range<usize> {
        let all = 0..self.source.width();
        let tapped = self.taps.iter().filter(|tap| tap.window == 0).map(|_| all.clone());
        let read = self.nodes.iter().flat_map(|node| {
            let inputs = node.plan.inputs.iter().enumerate().filter(|(_, (input, _))| input.window == 0);
            inputs.map(|(i, _)| if i == 0 { node.plan.reads.clone() } else { all.clone() })
        });
        tapped.chain(read).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or(all)
    }

    /// The source rows that go through the graph at a time.
    pub fn chunk_rows(&self) -> usize {
        let fastest = self.nodes.iter().map(|node| node.rate.per(self.source.rate()).value()).fold(1.0, f64::max);
        let rows = (CHUNK_SAMPLES / self.channels_in_use().len().next_multiple_of(LANES)).max(64);
        (rows as f64 / fastest).ceil() as usize
    }

    /// The memory of one running instance of a node: its state and the window that it writes.
    pub fn node_bytes(&self, node: usize) -> usize {
        let plan = &self.nodes[node].plan;
        let strips = plan.output.as_ref().map_or(0, |layout| layout.width().div_ceil(LANES));
        plan.state_bytes + self.window_rows(node + 1) * strips * size_of::<Lanes>() * 3 / 2
    }

    /// The memory of one running engine.
    pub fn engine_bytes(&self) -> usize {
        let source = self.window_rows(0) * self.channels_in_use().len() * size_of::<f32>();
        source + (0..self.nodes.len()).map(|node| self.node_bytes(node)).sum::<usize>()
    }

    /// The memory that all engines of this graph share.
    pub fn shared_bytes(&self) -> usize {
        self.nodes.iter().map(|node| node.plan.shared_bytes).sum()
    }

    /// About the most rows that a window holds: what arrives at once, and what its readers keep or wait for.
    fn window_rows(&self, window: usize) -> usize {
        let kept = self.nodes.iter().flat_map(|node| {
            let inputs = node.plan.inputs.iter().zip(&node.strides).filter(|((input, _), _)| input.window == window);
            inputs.map(|((_, ghost), stride)| {
                ghost.before + ghost.after + (node.plan.bulk_rows as f64 * stride.value()) as usize
            })
        });
        kept.max().unwrap_or(0) + self.burst_rows(window)
    }

    fn burst_rows(&self, window: usize) -> usize {
        let Some(node) = window.checked_sub(1).map(|node| &self.nodes[node]) else { return self.chunk_rows() };
        let arriving = self.burst_rows(node.plan.inputs[0].0.window) as f64 / node.strides[0].value();
        (arriving.ceil() as usize).next_multiple_of(node.plan.bulk_rows)
    }
}
