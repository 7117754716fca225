//! Builds a graph from the plans of its stages.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use serde_json::{Map, Value};

use super::{Edge, Graph, Mode, Node, Places, Plan, Series, Settings, dead};
use crate::signal::Layout;

/// Where a stage's input comes from.
#[derive(Clone, Debug, Default)]
pub struct Lineage {
    /// The array's name.
    pub array: String,
    /// The `type` and the settings of each stage from the source on.
    pub stages: Vec<Map<String, Value>>,
}

/// Builds a [`Graph`], one stage after another.
pub struct Planner {
    graph: Graph,
    folder: PathBuf,
    memory_budget: Option<usize>,
    stage: String,
    readers: Option<Vec<Arc<dyn Settings>>>,
    lineage: Lineage,
}

impl Planner {
    /// An empty graph on `source`. Relative paths in settings start at `folder`.
    pub fn new(source: Arc<Layout>, mode: Mode, folder: &Path) -> Self {
        let source = Series { window: 0, channels: Some((0..source.width()).collect()), layout: source, frames: None };
        let graph = Graph { source, nodes: Vec::new(), taps: Vec::new(), places: Places::default(), mode };
        Self {
            graph,
            folder: folder.into(),
            memory_budget: None,
            stage: String::new(),
            readers: None,
            lineage: Lineage::default(),
        }
    }

    /// Names the stage whose nodes are added next, and gives its [`readers`](Self::readers).
    pub fn begin_stage(&mut self, name: &str, readers: Option<Vec<Arc<dyn Settings>>>) {
        (self.stage, self.readers) = (name.into(), readers);
    }

    /// The name of the stage being planned.
    pub fn stage_name(&self) -> &str {
        &self.stage
    }

    /// The stages that read the one being planned, which may then skip work that they would not notice. `None` if a
    /// sink reads it too.
    pub fn readers(&self) -> Option<&[Arc<dyn Settings>]> {
        self.readers.as_deref()
    }

    /// Where the input of the stage being planned comes from.
    pub fn lineage(&self) -> &Lineage {
        &self.lineage
    }

    /// Sets the [`lineage`](Self::lineage).
    pub fn set_lineage(&mut self, lineage: Lineage) {
        self.lineage = lineage;
    }

    /// What the node that makes `series` offers its readers, if it is a `T`.
    pub fn offer<T: 'static>(&self, series: &Series) -> Option<&T> {
        self.graph.nodes[series.window.checked_sub(1)?].plan.offer.as_ref()?.downcast_ref()
    }

    /// The array's own samples.
    pub fn source(&self) -> &Series {
        &self.graph.source
    }

    /// Who will drive the graph.
    pub fn mode(&self) -> Mode {
        self.graph.mode
    }

    /// The bytes that one stage should stay within, shared and for one running instance together.
    pub fn memory_budget(&self) -> Option<usize> {
        self.memory_budget
    }

    /// Sets the [`memory_budget`](Self::memory_budget).
    pub fn limit_memory(&mut self, bytes: Option<usize>) {
        self.memory_budget = bytes;
    }

    /// A path from the settings, as seen from the working directory.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.folder.join(path)
    }

    /// Adds a node.
    pub fn add(&mut self, plan: Plan) -> Edge {
        let first = &plan.inputs[0].0;
        let rate = plan.output.as_ref().map_or(first.rate(), |layout| layout.rate);
        let (mut lead_in_s, mut lookahead_s, mut latency_s) = (0.0_f64, 0.0_f64, 0.0_f64);
        for (input, ghost) in &plan.inputs {
            let upstream = input.window.checked_sub(1).map(|node| &self.graph.nodes[node]);
            let dead_s = input.rate().seconds(dead::rows_until_dead(input.rate()));
            let (before_s, after_s) = upstream.map_or((dead_s, 0.0), |node| (node.lead_in_s, node.latency_s));
            // One more row, as an output row may lie between two input rows.
            lead_in_s = lead_in_s.max(before_s + input.rate().seconds(ghost.before as i64 + 1));
            let own_s = input.rate().seconds(ghost.after as i64);
            lookahead_s = lookahead_s.max(upstream.map_or(0.0, |node| node.lookahead_s) + own_s);
            latency_s = latency_s.max(after_s + own_s);
        }
        lead_in_s += rate.seconds(plan.memory_rows.max(plan.warm_up_rows) as i64);
        latency_s += rate.seconds(plan.live_rows as i64 - 1);

        let channels = match (&first.channels, &plan.origins) {
            (channels, None) => channels.clone(),
            (Some(channels), Some(origins)) if !origins.is_empty() => {
                Some(origins.iter().map(|origin| channels[origin.start]).collect())
            }
            _ => None,
        };
        let window = self.graph.nodes.len() + 1;
        let edge = plan.output.clone().map_or(Edge::Events, |layout| {
            Edge::Series(Series { window, layout: layout.into(), channels, frames: plan.frames.clone() })
        });
        let strides = plan.inputs.iter().map(|(input, _)| input.rate().per(rate)).collect();
        self.graph.nodes.push(Node {
            name: self.stage.clone(),
            plan,
            rate,
            lead_in_s,
            lookahead_s,
            latency_s,
            strides,
        });
        edge
    }

    /// Has the engine hand out a series' rows, under the number that is returned.
    pub fn tap(&mut self, series: &Series) -> usize {
        self.graph.taps.push(series.clone());
        self.graph.taps.len() - 1
    }

    /// The finished graph, less the nodes that feed neither a tap nor a detector.
    pub fn finish(mut self) -> Graph {
        let Graph { nodes, taps, .. } = &mut self.graph;
        let mut used = vec![false; nodes.len() + 1];
        taps.iter().for_each(|tap| used[tap.window] = true);
        for (index, node) in nodes.iter().enumerate().rev() {
            used[index + 1] |= node.is_detector();
            if used[index + 1] {
                node.plan.inputs.iter().for_each(|(input, _)| used[input.window] = true);
            }
        }
        let mut kept = used[1..].iter();
        nodes.retain(|_| kept.next() == Some(&true));
        for series in nodes.iter_mut().flat_map(|node| &mut node.plan.inputs).map(|(input, _)| input).chain(taps) {
            series.window = used[1..=series.window].iter().filter(|&&used| used).count();
        }
        self.graph
    }
}
