//! The configuration in force, its graph for the current acquisition, and the change to a new configuration.

use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;

use super::{
    Context,
    feed::{Fed, Feed},
};
use crate::{
    config::{Config, SOURCE},
    engine::{Discard, Graph, Mode},
    signal::Layout,
};

/// A warm-up stops this far short of the live results, so that it passes no sink's watermark.
const WARM_UP_MARGIN_S: f64 = 5.0;

/// A graph, and the configuration that it was planned from, less the stages that do not fit the data.
#[derive(Clone)]
pub struct Planned {
    pub config: Arc<Config>,
    pub graph: Arc<Graph>,
    /// Counts the reloads.
    pub generation: u64,
    /// Why stages were left out.
    pub trouble: Option<String>,
}

struct State {
    config: Arc<Config>,
    generation: u64,
    planned: Option<Planned>,
    /// An engine of the new graph that has had its lead-in, with the span that it is for.
    warmed: Option<(i64, Feed)>,
}

pub struct Plans {
    state: Mutex<State>,
}

impl Plans {
    pub fn new(config: Config) -> Self {
        let state = State { config: config.into(), generation: 0, planned: None, warmed: None };
        Self { state: state.into() }
    }

    pub fn config(&self) -> Arc<Config> {
        self.lock().config.clone()
    }

    pub fn generation(&self) -> u64 {
        self.lock().generation
    }

    pub fn take_warmed(&self, span: i64) -> Option<Feed> {
        self.lock().warmed.take().filter(|(id, _)| *id == span).map(|(_, feed)| feed)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

/// The graph for an acquisition. Stages that do not fit it are left out, so that the rest runs on.
pub fn plan(context: &Context, layout: &Arc<Layout>) -> Result<Planned> {
    let (config, generation) = {
        let state = context.plans.lock();
        if let Some(planned) = state.planned.as_ref().filter(|planned| planned.graph.source.layout == *layout) {
            return Ok(planned.clone());
        }
        (state.config.clone(), state.generation)
    };
    let planned = match config.plan(layout, Mode::Live) {
        Ok(graph) => Planned { config, graph: graph.into(), generation, trouble: None },
        Err(error) => {
            let config = what_fits(&config, layout);
            let trouble = Some(format!("stages are switched off, as they do not fit {layout}: {error:#}"));
            Planned { graph: config.plan(layout, Mode::Live)?.into(), config: config.into(), generation, trouble }
        }
    };
    let mut state = context.plans.lock();
    if state.generation == generation {
        state.planned = Some(planned.clone());
    }
    Ok(planned)
}

fn what_fits(config: &Config, layout: &Arc<Layout>) -> Config {
    let mut kept = Config { stages: Vec::new(), sinks: Vec::new(), ..config.clone() };
    let has = |kept: &Config, input: &str| input == SOURCE || kept.stages.iter().any(|stage| stage.name == input);
    for stage in &config.stages {
        kept.stages.push(stage.clone());
        if !has(&kept, &stage.input) || kept.plan(layout, Mode::Live).is_err() {
            kept.stages.pop();
        }
    }
    for sink in &config.sinks {
        kept.sinks.push(sink.clone());
        if !has(&kept, &sink.input) || kept.plan(layout, Mode::Live).is_err() {
            kept.sinks.pop();
        }
    }
    kept
}

/// Plans `config` for the current data, gives it its lead-in beside the running stages, and then puts it in force.
pub fn reload(context: &Context, config: Config) -> Result<()> {
    let (config, mut prepared) = (Arc::new(config), None);
    if let Some(claim) = context.journal.newest_span() {
        let graph = Arc::new(config.plan(&claim.layout, Mode::Live)?);
        let margin = claim
            .layout
            .rate
            .rows(WARM_UP_MARGIN_S + graph.taps.iter().map(|tap| tap.rate().seconds(2)).fold(0.0, f64::max));
        let running_latency = context.plans.lock().planned.as_ref().map_or(0.0, |planned| planned.graph.latency_s());
        let until = claim.span.detected_until - margin - claim.layout.rate.rows(running_latency);
        let mut feed = Feed::new(context, &config, graph.clone(), &claim, until)?;
        while feed.engine.next_row() < until && feed.step(context, until, &mut Discard)? == Fed::Rows {}
        prepared = Some((graph, (claim.id, feed)));
    }
    let mut state = context.plans.lock();
    let generation = state.generation + 1;
    let (graph, warmed) = prepared.unzip();
    let planned = graph.map(|graph| Planned { config: config.clone(), graph, generation, trouble: None });
    *state = State { config, generation, planned, warmed };
    Ok(())
}
