//! The `template_match` stage that templates are built for, and what it is fed.

use std::{any::Any, collections::BTreeMap, path::PathBuf, sync::Arc};

use anyhow::{Result, ensure};

use super::excerpt::Chain;
use crate::{
    config::{Config, Entry},
    signal::Layout,
    stages::{
        Parsed, TemplateMatch, Threshold,
        template_match::{Pattern, Provenance, load_files},
    },
};

const LEAST_ROWS: i64 = 10;

/// The `template_match` stage of this name, or the only one, and its folder.
pub fn matcher<'a>(config: &'a Config, name: Option<&str>) -> Result<(&'a Entry<Parsed>, PathBuf)> {
    let with_folder =
        |stage: &'a Entry<Parsed>| Some((stage, config.folder().join(&settings::<TemplateMatch>(stage)?.templates)));
    let mut all: Vec<_> = config.stages.iter().filter_map(with_folder).collect();
    let (file, names) = (config.path.display(), Vec::from_iter(all.iter().map(|(stage, _)| stage.name.clone())));
    ensure!(!all.is_empty(), "{file} has no `template_match` stage; add one, with `templates` naming a folder");
    all.retain(|(stage, _)| name.is_none_or(|name| name == stage.name));
    ensure!(all.len() == 1, "{file} matches templates in `{}`; name one with --stage", names.join("`, `"));
    Ok(all.remove(0))
}

/// The `threshold` stages that read a stage.
pub fn thresholds<'a>(config: &'a Config, stage: &Entry<Parsed>) -> Vec<&'a Threshold> {
    config.stages.iter().filter(|reader| reader.input == stage.name).filter_map(settings).collect()
}

fn settings<T: Any>(stage: &Entry<Parsed>) -> Option<&T> {
    (&*stage.settings.settings as &dyn Any).downcast_ref()
}

/// The matcher's input and the folder's templates, for one acquisition.
pub struct Site {
    pub source: Arc<Layout>,
    pub chain: Chain,
    pub provenance: Provenance,
    pub bank: Vec<Pattern>,
    pub length: usize,
}

impl Site {
    pub fn plan(
        config: &Config,
        stage: &Entry<Parsed>,
        source: Arc<Layout>,
        files: BTreeMap<String, PathBuf>,
        length_s: f64,
    ) -> Result<Self> {
        let chain = Chain::plan(&config.stages_up_to(&stage.input), &source, config.folder())?;
        let layout = chain.layout();
        let provenance = Provenance::new(&config.lineage(&stage.input), layout);
        let (length, least_s) = (layout.rate.rows(length_s), layout.rate.seconds(LEAST_ROWS));
        ensure!(length >= LEAST_ROWS, "--length-s is too short for data at {}; give at least {least_s}", layout.rate);
        let bank = load_files(files, layout, &provenance, usize::MAX)?;
        Ok(Self { source, chain, provenance, bank, length: length as usize })
    }
}
