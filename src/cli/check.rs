//! `strainwatch check`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Context, Result};
use bytesize::ByteSize;

use super::columns;
use crate::{
    archive::newest_header,
    config::Config,
    engine::{Ghost, Graph, Mode},
    formats::Header,
    signal::{Columns, Layout, Rate, SampleType},
    sources::SourceSettings,
    stages::Registry,
};

/// Stands in for the data while none can be seen.
const ASSUMED_CHANNELS: usize = 1000;
const ASSUMED_RATE_HZ: f64 = 1000.0;

/// Validates a configuration, and prints its stages with their rates, ghost zones, latency and memory, and the bytes
/// that it keeps in a day.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch check site.toml --data recording.h5")]
pub struct Check {
    /// The configuration.
    config: PathBuf,
    /// A recording, or a folder of them, to check against. By default, the newest file in the watched folder.
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Look at no recording, so that a changed acquisition does not keep a service from starting.
    #[arg(long, conflicts_with = "data")]
    no_data: bool,
}

impl Check {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        let config = Config::load(&self.config, registry)?;
        config.file_digests()?;
        let sample = match (&self.data, &config.source) {
            (Some(data), _) => {
                let none =
                    || format!("found no readable recording in {}; `strainwatch info` on it says why", data.display());
                Some(newest_header(data, &config.array).with_context(none)?)
            }
            (None, Some(SourceSettings::Directory(directory))) if !self.no_data => {
                let folder = config.folder().join(&directory.path);
                if !folder.is_dir() {
                    tracing::warn!("the watched folder {} does not exist; `run` needs it", folder.display());
                }
                newest_header(&folder, &config.array)
            }
            _ => None,
        };
        let report = match sample {
            Some((path, Header { layout, sample_type, .. })) => {
                let misfit =
                    || format!("checked against {} ({layout}); --data names another recording", path.display());
                let stages = report(&config, &layout, sample_type).with_context(misfit)?;
                format!("source: {layout}, as in {}\n\n{stages}", path.display())
            }
            None => {
                let columns = Columns::Even { count: ASSUMED_CHANNELS, first_m: 0.0, spacing_m: 1.0 };
                let layout = Arc::new(Layout::new(Rate::from_hz(ASSUMED_RATE_HZ)?, columns));
                let stages = report(&config, &layout, SampleType::Int16)
                    .unwrap_or_else(|error| format!("that would not fit: {error:#}\n"));
                format!(
                    "source: no data seen, so assuming {layout}, int16; give --data to check against yours\n\n{stages}"
                )
            }
        };
        writeln!(io::stdout(), "{report}\n{} is valid", self.config.display())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn report(config: &Config, layout: &Arc<Layout>, sample_type: SampleType) -> Result<String> {
    let graph = config.plan(layout, Mode::Live)?;
    let mut lines = vec![
        ["stage", "input", "rate", "columns", "ghost zone", "lead-in", "latency", "memory"].map(String::from).to_vec(),
    ];
    for stage in &config.stages {
        let mut line = vec![stage.name.clone(), stage.input.clone()];
        line.extend(stage_cells(&graph, &stage.name).unwrap_or_else(|| vec!["unused".into()]));
        lines.push(line);
    }
    let memory = ByteSize((graph.engine_bytes() + graph.shared_bytes()) as u64);
    let (lead_in_s, latency_s) = (graph.lead_in_s(), graph.latency_s());
    let stages =
        format!("{}\nin all: lead-in {lead_in_s:.2} s, latency {latency_s:.2} s, memory {memory}\n", columns(&lines));
    Ok(stages + &volumes(config, &graph, sample_type))
}

/// What is kept in a day. Compression and gaps make it less.
fn volumes(config: &Config, graph: &Graph, sample_type: SampleType) -> String {
    let (source, shown) = (&graph.source.layout, |bytes: f64| ByteSize(bytes as u64).display().si().to_string());
    let sinks = config.sinks.iter().zip(&graph.taps);
    let mut kept: Vec<_> = sinks
        .map(|(sink, tap)| (format!("sink `{}` keeps `{}`", sink.name, sink.input), sink.settings.bytes_per_day(tap)))
        .collect();
    if let Some(cutouts) = &config.cutouts {
        kept.push((format!("cut-outs of {} events", cutouts.max_per_day), cutouts.bytes_per_day(source, sample_type)));
    }
    if kept.is_empty() {
        return String::new();
    }
    let raw = 86_400.0 * source.rate.hz() * (source.width() * sample_type.bytes()) as f64;
    let total: f64 = kept.iter().map(|(_, bytes)| bytes).sum();
    let lines: String = kept.iter().map(|(what, bytes)| format!("{what}: {} a day\n", shown(*bytes))).collect();
    let quota = config
        .quota
        .as_ref()
        .and_then(|quota| quota.max_gb)
        .map(|gb| format!("the quota holds {:.1} days\n", gb * 1e9 / total));
    let sum = format!(
        "{} a day of {} raw, a reduction of {:.1}x before any compression",
        shown(total),
        shown(raw),
        raw / total
    );
    format!("\n{lines}in all: {sum}\n{}", quota.unwrap_or_default())
}

/// A stage may be several nodes: its ghost zone is that of the first that has one, and its output the last one's.
fn stage_cells(graph: &Graph, name: &str) -> Option<Vec<String>> {
    let nodes: Vec<_> = graph.nodes.iter().enumerate().filter(|(_, node)| node.name == name).collect();
    let ghost = nodes.iter().map(|(_, node)| node.plan.inputs[0].1).find(|ghost| *ghost != Ghost::default());
    let (Ghost { before, after, channels }, last) = (ghost.unwrap_or_default(), nodes.last()?.1);
    let sideways = if channels == Ghost::ALL { "all".into() } else { format!("±{channels}") };
    let bytes: usize = nodes.iter().map(|(index, node)| graph.node_bytes(*index) + node.plan.shared_bytes).sum();
    Some(vec![
        last.rate.to_string(),
        match (&last.plan.frames, &last.plan.output) {
            (Some(frames), _) => format!(
                "{} × {}",
                frames.shape.input.width() * frames.shape.sources.len().max(1),
                frames.shape.axis.count
            ),
            (_, output) => output.as_ref().map_or("events".into(), |layout| layout.width().to_string()),
        },
        format!("-{before} +{after} samples, {sideways} channels"),
        format!("{:.2} s", last.lead_in_s),
        format!("{:.2} s", last.latency_s),
        ByteSize(bytes as u64).to_string(),
    ])
}
