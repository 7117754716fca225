//! What the daemon keeps and deletes besides the sinks' work: the cut-outs around events, and the quota.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::Context;
use crate::{
    config::Config,
    signal::{Event, Status, Timestamp},
    store::Catalogue,
};

const TICK: Duration = Duration::from_secs(1);
/// The quota is checked at least this often, and more often while a check takes under a thousandth of that.
const QUOTA_INTERVAL: Duration = Duration::from_secs(60);
/// If the data stop during an event, what there is of it is kept this long after its span should have ended.
const PATIENCE: Duration = Duration::from_secs(900);
/// After a failure, cut-outs are tried again this much later.
const RETRY: Duration = Duration::from_secs(10);
/// The pauses between tries to read a cut-out's data. After the last, what can be read is kept.
const REREADS: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(25)];
/// At a start, stored events from this long before the end of the data may still lack their cut-outs.
const REACH_S: f64 = 7200.0;

pub fn run(context: &Arc<Context>) -> Result<()> {
    let mut keeper = Keeper { context, events: BTreeMap::new(), rereads: BTreeMap::new() };
    if let Some((_, timeline)) = context.journal.head() {
        let stored = Catalogue::open(&context.folder)
            .and_then(|stored| stored.events(timeline.end.plus(-REACH_S)..Timestamp::MAX));
        stored.into_iter().flatten().for_each(|event| keeper.note(event));
    }
    let (mut next_quota, mut next_cut) = (Instant::now(), Instant::now());
    loop {
        // One more round after the last results are in.
        let (is_last, config) = (context.is_computed.load(Relaxed), context.plans.config());
        if Instant::now() >= next_cut {
            let failure = keeper.cut_out(&config, is_last).err().map(|error| format!("{error:#}"));
            next_cut = Instant::now() + if failure.is_some() { RETRY } else { Duration::ZERO };
            context.status.set_trouble("cutouts", failure);
        }
        if Instant::now() >= next_quota || is_last {
            let began = Instant::now();
            context.status.set_trouble("quota", enforce(context, &config).err().map(|error| format!("{error:#}")));
            next_quota = began + (1000 * began.elapsed()).clamp(TICK, QUOTA_INTERVAL);
        }
        if is_last {
            return Ok(());
        }
        thread::park_timeout(TICK);
    }
}

fn enforce(context: &Context, config: &Config) -> Result<()> {
    let Some(quota) = &config.quota else { return Ok(()) };
    let enforced = quota.enforce(&context.folder)?;
    if enforced.files > 0 {
        tracing::info!("the quota deleted {} files, {}", enforced.files, ByteSize(enforced.bytes));
        metrics::counter!("strainwatch_quota_deleted_bytes_total").increment(enforced.bytes);
    }
    ensure!(
        enforced.excess == 0,
        "the quota is exceeded with nothing left to delete; raise it, or add sinks to its `order`"
    );
    Ok(())
}

struct Keeper<'a> {
    context: &'a Context,
    /// By id: those that wait, with their latest revision and when that came, and those that are dealt with.
    events: BTreeMap<String, Option<(Event, Instant)>>,
    /// By id: how often an event's data could not be read, and when to try again.
    rereads: BTreeMap<String, (usize, Instant)>,
}

impl Keeper<'_> {
    fn note(&mut self, event: Event) {
        match self.events.get(&event.id) {
            Some(None) => {}
            Some(Some((known, _))) if known.revision >= event.revision => {}
            _ => drop(self.events.insert(event.id.clone(), Some((event, Instant::now())))),
        }
    }

    fn cut_out(&mut self, config: &Config, is_last: bool) -> Result<()> {
        let Some(settings) = &config.cutouts else { return Ok(()) };
        let Context { journal, folder, .. } = self.context;
        let recent = journal.recent_events(&(Timestamp::MIN..Timestamp::MAX));
        let ids: BTreeSet<_> = recent.iter().map(|event| event.id.clone()).collect();
        self.events.retain(|id, waiting| waiting.is_some() || ids.contains(id));
        recent.into_iter().for_each(|event| self.note(event));
        let mut waiting: Vec<_> = self.events.values().flatten().cloned().collect();
        waiting.sort_by_key(|(event, _)| event.time);
        for (event, since) in waiting {
            let span = settings.span(&event);
            let is_stored = span.as_ref().is_none_or(|span| journal.has_stored_until(span.end));
            if (event.status == Status::Preliminary || !is_stored)
                && since.elapsed().as_secs_f64() < PATIENCE.as_secs_f64() + settings.after_s.0
            {
                continue;
            }
            let (failures, next_try) = self.rereads.get(&event.id).copied().unwrap_or((0, since));
            if Instant::now() < next_try && !is_last {
                continue;
            }
            if let Some(span) = span {
                ensure!(config.storage.has_room(folder), "the disk has no room for cut-outs; free some");
                let segments = journal.segments(&span);
                let cutout = config.cutter().cut_event(folder, &event, &segments)?;
                if let (Some(file), Some(&pause), false) = (cutout.unreadable.first(), REREADS.get(failures), is_last) {
                    tracing::warn!("the cut-out of event {} is tried again in {pause:?}: {file}", event.id);
                    self.rereads.insert(event.id, (failures + 1, Instant::now() + pause));
                    continue;
                }
                if segments.is_empty() {
                    tracing::warn!("the data of event {} are no longer held for a cut-out; raise `spool_gb`", event.id);
                }
                cutout
                    .unreadable
                    .iter()
                    .for_each(|file| tracing::warn!("the cut-out of event {} lacks {file}", event.id));
                let is_short = segments.is_empty() || !cutout.unreadable.is_empty();
                let files = cutout.publish()?;
                metrics::counter!("strainwatch_incomplete_cutouts_total").increment(is_short.into());
                metrics::counter!("strainwatch_product_bytes_total")
                    .increment(files.iter().map(|file| file.bytes).sum());
            }
            self.rereads.remove(&event.id);
            self.events.insert(event.id, None);
        }
        Ok(())
    }
}
