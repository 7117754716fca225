//! Works through a catalogue: finds each event in the archive, and adds its template to the folder.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anyhow::{Result, bail};

use super::{
    Options, Outcome, Quake,
    attempt::{Attempt, Cut},
    matcher::{Site, matcher, thresholds},
    picking::crossing_s,
};
use crate::{
    archive::{Archive, PieceReader, Segment, Unreadable},
    config::{Config, Entry},
    signal::{Layout, Timestamp},
    stages::{Parsed, template_match::template_files},
};

/// The noise is measured over this long before the search, or over four windows if those are longer.
const NOISE_S: f64 = 30.0;
/// A catalogue's time may be this much too late.
const SLACK_S: f64 = 1.0;
/// How long after a known arrival its strongest phase is looked for.
const PHASES_S: f64 = 15.0;
/// Entries that are no further apart are one event, as two agencies give it.
const SAME_EVENT_S: f64 = 3.0;

/// Adds templates to a stage's folder.
pub struct Builder<'a> {
    config: &'a Config,
    stage: &'a Entry<Parsed>,
    folder: PathBuf,
    archive: &'a Archive,
    options: Options,
    files: BTreeMap<String, PathBuf>,
    reader: PieceReader,
    site: Option<Site>,
    /// The files that failed while their samples were read.
    pub unreadable: Vec<Unreadable>,
}

impl<'a> Builder<'a> {
    pub fn new(config: &'a Config, stage: Option<&str>, archive: &'a Archive, options: Options) -> Result<Self> {
        let (stage, folder) = matcher(config, stage)?;
        let files = if folder.exists() { template_files(&folder)? } else { BTreeMap::new() };
        let reader = PieceReader::new(&config.array);
        Ok(Self { config, stage, folder, archive, options, files, reader, site: None, unreadable: Vec::new() })
    }

    /// Tells `report` what became of each of `quakes`, which are in time order. The largest go first, so that it is
    /// the small ones that are skipped as near-duplicates.
    pub fn build(&mut self, quakes: &[Quake], mut report: impl FnMut(&Quake, &Outcome) -> Result<()>) -> Result<()> {
        let size = |at: usize| quakes[at].magnitude.unwrap_or(f64::NEG_INFINITY);
        let mut order: Vec<usize> = (0..quakes.len()).collect();
        order.sort_by(|&a, &b| size(b).total_cmp(&size(a)));
        let (mut unheard, search_s) = (BTreeSet::<usize>::new(), self.options.search_s);
        for at in order {
            let quake = &quakes[at];
            let next = quakes[at..].iter().map(|later| later.time).find(|time| time.since(quake.time) > SAME_EVENT_S);
            // The waves of an earlier and larger event may still be on their way.
            let rival = unheard.range(..at).next_back().map(|&earlier| &quakes[earlier]).filter(|earlier| {
                let is_near = (SAME_EVENT_S..search_s).contains(&quake.time.since(earlier.time));
                is_near && earlier.has_only_origin() && quake.magnitude.is_some()
            });
            let outcome = self.build_one(quake, next, rival)?;
            unheard.extend(matches!(outcome, Outcome::Unheard(_)).then_some(at));
            report(quake, &outcome)?;
        }
        Ok(())
    }

    fn build_one(&mut self, quake: &Quake, next: Option<Timestamp>, rival: Option<&Quake>) -> Result<Outcome> {
        let name = quake.origin.unwrap_or(quake.time).civil().strftime("%Y%m%dT%H%M%S%.3f").to_string();
        let (options, archive) = (self.options, self.archive);
        let search_s = if quake.has_only_origin() { options.search_s } else { PHASES_S.min(options.search_s) };
        let (from, until) = (quake.time.plus(-SLACK_S), quake.time.plus(search_s));
        let later = archive.segments.partition_point(|segment| segment.timeline.times().end <= quake.time);
        let Some(segment) = archive.segments.get(later).filter(|segment| segment.timeline.times().start < until) else {
            return Ok(Outcome::Refused("the archive has no data for its time".into()));
        };
        let mut site = match self.site(segment) {
            Ok(site) => site,
            Err(error) if archive.segments.iter().all(|other| is_alike(other, &segment.timeline.layout)) => {
                bail!(error)
            }
            Err(error) => return Ok(Outcome::Refused(format!("its acquisition does not fit: {error:#}"))),
        };
        if self.files.contains_key(&name) {
            self.site = Some(site);
            return Ok(Outcome::Covered(format!("the folder has {name} already")));
        }

        let (clock, length_s) = (&segment.timeline.clock, options.length_s);
        let after_s = 2.0 * length_s + crossing_s(&site.chain.layout().columns);
        let rows = clock.index(from.plus(-NOISE_S.max(4.0 * length_s)))..clock.index(until.plus(after_s));
        let thresholds = thresholds(self.config, self.stage);
        let attempt = Attempt { site: &site, options, thresholds, name: &name, quake, from, until, next, rival };
        let cut = site.chain.run(segment, &mut self.reader, &rows, &mut self.unreadable, |data| attempt.cut(&data))?;
        let outcome = match cut.unwrap_or_else(|| Err(Outcome::too_little_data())) {
            Err(outcome) => outcome,
            Ok(Cut { template, pattern, summary }) => {
                let path = self.folder.join(format!("{name}.h5"));
                template.write(&path)?;
                site.bank.push(pattern);
                self.files.insert(name.clone(), path);
                Outcome::Built(format!("{name}: {summary}"))
            }
        };
        self.site = Some(site);
        Ok(outcome)
    }

    fn site(&mut self, segment: &Segment) -> Result<Site> {
        if let Some(site) = self.site.take_if(|site| is_alike(segment, &site.source)) {
            return Ok(site);
        }
        self.site = None;
        let source = segment.timeline.layout.clone();
        Site::plan(self.config, self.stage, source, self.files.clone(), self.options.length_s)
    }
}

fn is_alike(segment: &Segment, source: &Layout) -> bool {
    segment.timeline.layout.rate == source.rate && segment.timeline.layout.same_acquisition(source)
}
