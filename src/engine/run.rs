//! Runs a graph over one segment.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::{
    Collector, Graph, Input, Node, Output, Score, Stage,
    dead::DeadChannels,
    window::{Store, Window},
};
use crate::signal::{Block, Buffer, Clock, Detection, Rows, row_count};

/// Input rows of one strip that are worth a job of their own.
const ROWS_PER_JOB: f64 = 512.0;

/// How long a node may wait for a block of the length it likes.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    Bulk,
    Live,
    End,
}

/// The running state of a graph: a stage for each node, and the windows between them.
pub struct Engine {
    graph: Arc<Graph>,
    stages: Vec<Box<dyn Stage>>,
    /// The source's, then one for each node. A detector's has no columns, and only counts its rows.
    windows: Vec<Window>,
    /// The next row of each tap.
    tapped: Vec<i64>,
    dead: DeadChannels,
    chunk_rows: i64,
}

impl Engine {
    /// An engine at rest, whose data begin at source row `first_row`.
    pub fn new(graph: Arc<Graph>, first_row: i64) -> Self {
        let source = &graph.source;
        let mut windows = vec![Window::new(source.width(), first_row, first_row, Store::Blocks(Default::default()))];
        for node in &graph.nodes {
            let inputs = node.plan.inputs.iter().zip(&node.strides);
            let firsts = inputs
                .map(|((input, ghost), stride)| stride.output_row(windows[input.window].start + ghost.before as i64));
            let first = firsts.max().unwrap_or(first_row);
            let width = node.plan.output.as_ref().map_or(0, |layout| layout.width());
            let store = match node.plan.frames {
                Some(_) => Store::Frames(Buffer::dirty(0)),
                None if node.plan.is_row_major => Store::Rows(Default::default()),
                None => Store::Strips(Default::default()),
            };
            windows.push(Window::new(width, first, first + node.plan.warm_up_rows as i64, store));
        }
        Self {
            stages: graph.nodes.iter().map(|node| (node.plan.start)()).collect(),
            tapped: graph.taps.iter().map(|tap| windows[tap.window].start).collect(),
            dead: DeadChannels::new(source.rate(), source.width()),
            chunk_rows: graph.chunk_rows() as i64,
            windows,
            graph,
        }
    }

    /// The graph that it runs.
    pub fn graph(&self) -> &Arc<Graph> {
        &self.graph
    }

    /// The source row after the last one taken in.
    pub fn next_row(&self) -> i64 {
        self.windows[0].held.end
    }

    /// Takes in a block that starts at source row `first_row`. Rows that were skipped are a gap.
    ///
    /// Stages may hold rows back to work in long blocks, until [`flush`](Self::flush) or [`finish`](Self::finish).
    pub fn push(
        &mut self,
        first_row: i64,
        block: Arc<Block>,
        clock: &Clock,
        collector: &mut dyn Collector,
    ) -> Result<()> {
        ensure!(first_row >= self.next_row(), "a block overlaps the rows before it");
        ensure!(block.channels.end <= self.graph.source.width(), "a block has more channels than its array");
        let end = first_row + block.rows() as i64;
        if let (Window { store: Store::Blocks(blocks), mutes, .. }, true) = (&mut self.windows[0], end > first_row) {
            self.dead.scan(first_row, &block, mutes);
            blocks.push_back((first_row, block));
        }
        self.advance_to(end, clock, collector)
    }

    /// Moves on to source row `end`; rows for which no block came are a gap.
    pub fn advance_to(&mut self, end: i64, clock: &Clock, collector: &mut dyn Collector) -> Result<()> {
        while self.next_row() < end {
            let next = end.min(self.next_row() + self.chunk_rows);
            self.windows[0].extend_to(next);
            self.run(Pace::Bulk, clock, collector)?;
        }
        Ok(())
    }

    /// Computes what is held back, because no more data are at hand for now.
    pub fn flush(&mut self, clock: &Clock, collector: &mut dyn Collector) -> Result<()> {
        self.run(Pace::Live, clock, collector)
    }

    /// Computes all that is left, because the data have ended. Open detections become final.
    pub fn finish(mut self, clock: &Clock, collector: &mut dyn Collector) -> Result<()> {
        self.run(Pace::End, clock, collector)
    }

    /// The source row before which every first crossing has been reported.
    pub fn searched_until(&self) -> i64 {
        self.slowest_detector(|_, next| next)
    }

    /// The source row before which every first crossing has been reported as final.
    pub fn decided_until(&self) -> i64 {
        self.slowest_detector(|stage, next| stage.undecided_from().unwrap_or(next))
    }

    /// The source row before which every tap has been handed out.
    pub fn tapped_until(&self) -> i64 {
        let source = self.graph.source.rate();
        let taps = self.graph.taps.iter().zip(&self.tapped);
        taps.map(|(tap, &next)| source.per(tap.rate()).input_row(next)).fold(self.next_row(), i64::min)
    }

    /// The number of the source's channels that are dead at the newest row.
    pub fn dead_channels(&self) -> usize {
        self.dead.count()
    }

    fn slowest_detector(&self, row: impl Fn(&dyn Stage, i64) -> i64) -> i64 {
        let source = self.graph.source.rate();
        let nodes = self.graph.nodes.iter().zip(&self.stages).zip(&self.windows[1..]);
        let detectors = nodes.filter(|((node, _), _)| node.is_detector());
        let rows =
            detectors.map(|((node, stage), window)| source.per(node.rate).input_row(row(&**stage, window.held.end)));
        rows.fold(self.next_row(), i64::min)
    }

    fn run(&mut self, pace: Pace, clock: &Clock, collector: &mut dyn Collector) -> Result<()> {
        let mut detections = Vec::new();
        for (index, (node, stage)) in self.graph.nodes.iter().zip(&mut self.stages).enumerate() {
            let (upstream, own) = self.windows.split_at_mut(index + 1);
            let rows = ready_rows(node, upstream, own[0].held.end, pace);
            if rows.is_empty() && pace != Pace::End {
                continue;
            }
            let scores = collector.scores(index).map(|_| Vec::new());
            let mut call = Call { node, upstream, window: &mut own[0], clock, detections: &mut detections, scores };
            let mut work = || {
                if !rows.is_empty() {
                    call.make(rows.clone(), |inputs, output| stage.process(inputs, output))?;
                }
                if pace == Pace::End {
                    call.make(rows.end..rows.end, |inputs, output| stage.finish(inputs, output))?;
                }
                Ok(())
            };
            collector.around(index, &mut work).with_context(|| format!("stage `{}`", node.name))?;
            collector.scores(index).into_iter().zip(call.scores).for_each(|(all, new)| all.extend(new));
            detections.drain(..).try_for_each(|detection| collector.detection(self.graph.places.mark(detection)))?;
        }
        for (index, (tap, next)) in self.graph.taps.iter().zip(&mut self.tapped).enumerate() {
            let window = &self.windows[tap.window];
            if *next < window.held.end {
                collector.rows(index, Input { window }, *next..window.held.end, clock)?;
                *next = window.held.end;
            }
        }
        self.roll_windows();
        Ok(())
    }

    /// Drops the rows that no ghost zone reaches any more.
    fn roll_windows(&mut self) {
        for window in 0..self.windows.len() {
            let mut needed = i64::MAX;
            for (node, own) in self.graph.nodes.iter().zip(&self.windows[1..]) {
                for ((input, ghost), stride) in node.plan.inputs.iter().zip(&node.strides) {
                    if input.window == window {
                        needed = needed.min(stride.input_row(own.held.end) - ghost.before as i64);
                    }
                }
            }
            self.windows[window].forget_before(needed);
        }
    }
}

/// The rows from `next` whose ghost zones have arrived, in whole blocks.
fn ready_rows(node: &Node, windows: &[Window], next: i64, pace: Pace) -> Rows {
    let inputs = node.plan.inputs.iter().zip(&node.strides);
    let ends =
        inputs.map(|((input, ghost), stride)| stride.output_row(windows[input.window].held.end - ghost.after as i64));
    let ready = (ends.min().unwrap_or(next) - next).max(0);
    let block = match pace {
        Pace::Bulk => node.plan.bulk_rows,
        Pace::Live => node.plan.live_rows,
        Pace::End => 1,
    };
    next..next + ready - ready % block as i64
}

/// Everything that one node may touch.
struct Call<'a> {
    node: &'a Node,
    upstream: &'a [Window],
    window: &'a mut Window,
    clock: &'a Clock,
    detections: &'a mut Vec<Detection>,
    scores: Option<Vec<Score>>,
}

impl Call<'_> {
    fn make(&mut self, rows: Rows, work: impl FnOnce(&[Input], &mut Output) -> Result<()>) -> Result<()> {
        let inputs: Vec<_> =
            self.node.plan.inputs.iter().map(|(input, _)| Input { window: &self.upstream[input.window] }).collect();
        self.window.extend_to(rows.end);
        let Window { store, mutes, width, .. } = self.window;
        let (capacity, offset, values) = store.room(&rows, *width);
        let ghost = self.node.plan.inputs[0].1;
        let rows_read = row_count(&rows) as f64 * self.node.strides[0].value() + (ghost.before + ghost.after) as f64;
        let mut output = Output {
            rows: rows.clone(),
            rate: self.node.rate,
            clock: self.clock,
            capacity,
            offset,
            values,
            grain: (ROWS_PER_JOB / rows_read.max(1.0)).ceil() as usize,
            mutes,
            detections: self.detections,
            scores: self.scores.as_mut(),
        };
        work(&inputs, &mut output)?;
        self.window.clear_padding(&rows);
        if self.node.plan.passes_mutes && !rows.is_empty() {
            self.pass_mutes(inputs[0].window, &rows);
        }
        Ok(())
    }

    fn pass_mutes(&mut self, input: &Window, rows: &Rows) {
        if input.mutes.is_empty() {
            return;
        }
        let (ghost, stride) = (self.node.plan.inputs[0].1, self.node.strides[0]);
        let (before, after) = (ghost.before as i64, ghost.after as i64);
        let read = stride.input_row(rows.start) - before..stride.input_row(rows.end - 1) + after + 1;
        let mut mute = |column, span: Rows| {
            let reached = stride.output_row(span.start - after)..stride.output_row(span.end + before);
            self.window.mutes.add(column, crate::signal::overlap(&reached, rows));
        };
        match &self.node.plan.origins {
            None => input.mutes.within(0..input.width, read).for_each(|(column, span)| mute(column, span)),
            Some(origins) => {
                for (column, origin) in origins.iter().enumerate() {
                    input.mutes.common(origin.clone(), read.clone()).into_iter().for_each(|span| mute(column, span));
                }
            }
        }
    }
}
