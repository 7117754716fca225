//! Draws a picture of each event while its data are still held, with time that the stages leave, and keeps the newest.

use std::{
    collections::{BTreeMap, VecDeque},
    fs,
    path::{Path, PathBuf},
    sync::{Arc, Condvar, Mutex, MutexGuard, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};

use super::{Context, mishap::contained, workers::idle_pool};
use crate::{
    net::Throttle,
    plot::{self, Options, Size},
    signal::{Event, Status, Timestamp},
    store::{Catalogue, write_atomically},
};

const FOLDER: &str = "pictures";
const SIZE: Size = Size { width: 860, height: 480 };
/// The oldest files are deleted beyond this.
const MOST_BYTES: u64 = 100_000_000;
const MOST_WAITING: usize = 200;
/// The pictures that people may have asked for, and those that are kept in memory.
const MOST_ASKED: usize = 8;
/// After a picture that nobody asked for, the painter rests this many times as long as it took.
const REST: u32 = 40;
const LONGEST_REST: Duration = Duration::from_secs(120);
/// A picture of an event whose data are still coming is given out for this long, and then drawn anew.
const PARTIAL_LIFE: Duration = Duration::from_secs(2);
const TICK: Duration = Duration::from_millis(500);

/// The answer to a request for a picture.
#[derive(Clone)]
pub enum Picture {
    Ready(Arc<[u8]>),
    /// As far as the data have come.
    Partial(Arc<[u8]>),
    /// It is being drawn.
    Pending,
    /// Why there is none.
    Missing(String),
}

#[derive(Default)]
struct State {
    /// By id, which begins with the time.
    waiting: BTreeMap<String, Event>,
    asked: VecDeque<Event>,
    /// By file name. Rejected candidates are kept only here, as are events that the disk had no room for.
    answers: VecDeque<(String, Picture)>,
    /// By id, with when they were drawn: those of events that had not ended, or whose data had not all arrived.
    partial: BTreeMap<String, (Instant, Picture)>,
}

#[derive(Default)]
pub struct Pictures {
    state: Mutex<State>,
    asked: Condvar,
}

fn file_name(event: &Event) -> String {
    format!("{}_{}.png", event.id, event.revision)
}

fn path(context: &Context, event: &Event) -> PathBuf {
    context.folder.join(FOLDER).join(file_name(event))
}

impl Pictures {
    pub(super) fn note_event(&self, event: &Event) {
        let waiting = &mut self.lock().waiting;
        match event.status {
            Status::Final => waiting.insert(event.id.clone(), event.clone()),
            _ => waiting.remove(&event.id),
        };
        if waiting.len() > MOST_WAITING {
            waiting.pop_first();
        }
    }

    pub(super) fn get(&self, context: &Context, event: &Event) -> Picture {
        if let Ok(bytes) = fs::read(path(context, event)) {
            return Picture::Ready(bytes.into());
        }
        let (is_whole, name, mut state) = (has_arrived(context, event), file_name(event), self.lock());
        state.partial.retain(|_, (drawn, _)| drawn.elapsed() < PARTIAL_LIFE);
        let whole = state.answers.iter().find(|(answered, _)| *answered == name).map(|(_, answer)| answer);
        let partial = state.partial.get(&event.id).filter(|_| !is_whole).map(|(_, answer)| answer);
        if let Some(answer) = whole.or(partial) {
            return answer.clone();
        }
        if state.asked.len() < MOST_ASKED && state.asked.iter().all(|asked| asked.id != event.id) {
            state.asked.push_back(event.clone());
            self.asked.notify_one();
        }
        Picture::Pending
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().expect("no holder panics")
    }
}

fn has_arrived(context: &Context, event: &Event) -> bool {
    event.status != Status::Preliminary && context.journal.has_stored_until(plot::event_span(event).end)
}

/// Runs until the daemon stops, which does not wait for it.
pub fn run(context: &Arc<Context>) -> Result<()> {
    let (pictures, pool, log) = (&context.pictures, idle_pool("pictures", Some(1))?, Throttle::default());
    let stored = Catalogue::open(&context.folder).and_then(|stored| stored.latest(Timestamp::MAX, 20, false));
    stored.iter().flatten().filter(|event| !path(context, event).exists()).for_each(|event| pictures.note_event(event));
    let mut rested = Instant::now();
    while !context.is_stopping.load(Relaxed) {
        let waited = pictures.asked.wait_timeout_while(pictures.lock(), TICK, |state| state.asked.is_empty());
        let asked = waited.expect("no holder panics").0.asked.front().cloned();
        let began = Instant::now();
        let Some(event) = asked.clone().or_else(|| next_unasked(context).filter(|_| began >= rested)) else { continue };
        let is_whole = has_arrived(context, &event);
        let is_lasting = is_whole && event.status == Status::Final;
        let drawn = pool
            .install(|| contained(|| draw(context, &event)))
            .unwrap_or_else(|| bail!("drawing it failed; see the log"));
        if let (Ok(png), true) = (&drawn, is_lasting)
            && let Err(error) = keep(context, &event, png)
            && log.is_due()
        {
            tracing::warn!("the picture of event {} is not kept: {error:#}", event.id);
        }
        let answer = match drawn {
            Ok(png) if is_whole => Picture::Ready(png.into()),
            Ok(png) => Picture::Partial(png.into()),
            Err(error) => Picture::Missing(format!("{error:#}")),
        };
        let mut state = pictures.lock();
        state.waiting.retain(|_, waiting| !is_lasting || file_name(waiting) != file_name(&event));
        state.asked.retain(|asked| asked.id != event.id);
        if is_whole {
            state.answers.push_front((file_name(&event), answer));
            state.answers.truncate(MOST_ASKED);
        } else {
            state.partial.insert(event.id, (Instant::now(), answer));
        }
        if asked.is_none() {
            rested = Instant::now() + (REST * began.elapsed()).min(LONGEST_REST);
        }
    }
    Ok(())
}

/// The newest event that waits and has all its data.
fn next_unasked(context: &Context) -> Option<Event> {
    let mut before = None::<String>;
    loop {
        // One at a time, so that this lock is never held together with the journal's.
        let state = context.pictures.lock();
        let event = state.waiting.values().rfind(|event| before.as_ref().is_none_or(|id| event.id < *id))?.clone();
        drop(state);
        if has_arrived(context, &event) {
            return Some(event);
        }
        before = Some(event.id);
    }
}

fn draw(context: &Context, event: &Event) -> Result<Vec<u8>> {
    const GONE: &str = "its data are no longer in the spool or the watched folder";
    let (times, options) = (plot::event_span(event), Options::sized(SIZE));
    let segments = context.journal.segments(&times);
    ensure!(segments.iter().flat_map(|segment| &segment.pieces).any(|piece| piece.file.path.exists()), GONE);
    plot::event(event, &segments, &context.plans.config().array, times, &options)?.0.png(&options)
}

fn keep(context: &Context, event: &Event, png: &[u8]) -> Result<()> {
    if context.is_stopping.load(Relaxed) || !context.plans.config().storage.has_room(&context.folder) {
        return Ok(());
    }
    let folder = context.folder.join(FOLDER);
    fs::create_dir_all(&folder)?;
    make_room(&folder, png.len() as u64)?;
    write_atomically(&path(context, event), png)
}

fn make_room(folder: &Path, mut bytes: u64) -> Result<()> {
    let files = fs::read_dir(folder)?.flatten().filter_map(|file| Some((file.path(), file.metadata().ok()?.len())));
    for (path, length) in files.collect::<BTreeMap<_, _>>().into_iter().rev() {
        bytes += length;
        if bytes > MOST_BYTES {
            fs::remove_file(path)?;
        }
    }
    Ok(())
}
