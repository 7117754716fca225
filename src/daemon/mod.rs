//! The daemon: from a source, through the journal and the stages, to the catalogue, the alerts and the products.
//!
//! The intake decides the timeline once and writes it to the journal. Everything after that is a function of the
//! journal, so a restart, a reload and the filling of a skipped span are all the same recomputation.

mod feed;
mod file_intake;
mod journal;
mod keeping;
mod mishap;
mod pictures;
mod plans;
mod products;
mod queue;
mod span_run;
mod spool;
mod status;
mod stream_intake;
mod view;
mod window;
mod workers;

use std::{
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use anyhow::{Context as _, Result, bail, ensure};
use journal::Journal;
pub(crate) use mishap::is_panic_contained;
pub(crate) use pictures::Picture;
use pictures::Pictures;
use plans::Plans;
pub use status::{Snapshot, Status};
use tokio::runtime::Runtime;
use view::View;
pub(crate) use view::{Changes, Cursor, LEVELS, TOP_DB};
pub(crate) use window::Window;

use crate::{
    alerts::Dispatcher,
    archive::{ONE_START, is_output_folder, newest_header},
    config::Config,
    engine::Mode,
    plot::Band,
    signal::row_count,
    sources::{
        Delivery,
        directory::Watcher,
        network::{RunningSource, SourceContext},
    },
    store::{Catalogue, Change, Committer, FolderMode, OutputFolder, Saved},
};

/// Packets between a source and the intake. When it is full the source holds its sender back, or drops and counts.
const PACKET_QUEUE: usize = 16;
const ALERT_DRAIN: Duration = Duration::from_secs(3);
const DISK_PATIENCE: Duration = Duration::from_secs(30);

/// What the daemon's threads share.
struct Context {
    folder: PathBuf,
    journal: Journal,
    plans: Plans,
    committer: Arc<Committer>,
    dispatcher: Dispatcher,
    status: Arc<Status>,
    view: View,
    pictures: Pictures,
    /// The size that the spool may have now.
    spool_room: AtomicU64,
    started: Instant,
    /// Tells the intake to stop.
    is_stopping: AtomicBool,
    /// Tells the keeper that no more results will come.
    is_computed: AtomicBool,
}

/// A running daemon.
pub struct Daemon {
    context: Arc<Context>,
    source: Option<RunningSource>,
    intake: JoinHandle<Result<()>>,
    workers: Vec<JoinHandle<Result<()>>>,
    keeper: JoinHandle<Result<()>>,
    runtime: Runtime,
    _folder: OutputFolder,
}

impl Daemon {
    /// Claims the output folder, opens the source, and carries on from where the last run stopped.
    pub fn start(mut config: Config) -> Result<Self> {
        let no_source =
            || format!("{} has no [source]; add one, or use `strainwatch batch` for an archive", config.path.display());
        let settings = config.source.clone().with_context(no_source)?;
        config.file_digests()?;
        let watcher = match settings.delivery() {
            Delivery::Files(directory) => Some(Watcher::start(directory, config.folder())?),
            Delivery::Packets(_) => None,
        };
        if let Some(watcher) = &watcher {
            ensure!(config.array.start.is_none(), "{}: {ONE_START}", config.path.display());
            // In a new folder, stages that do not fit the files are a mistake. Later, the acquisition may have changed.
            let sample = (!is_output_folder(&config.output_dir)).then(|| newest_header(watcher.root(), &config.array));
            sample.flatten().map(|(_, header)| config.plan(&header.layout, Mode::Live)).transpose()?;
        }
        let claimed =
            OutputFolder::claim(&config.output_dir, FolderMode::Run, &config.array.name, serde_json::Value::Null)?;
        config.output_dir = claimed.path().canonicalize()?;
        let folder = config.output_dir.clone();
        let Saved { mut tracks, spans, ledger, has_started, pending, followed } = load(&folder)?;
        spool::recover(&mut tracks, &folder);

        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(2)
            .thread_name("network")
            .enable_all()
            .build()?;
        let entered = runtime.enter();
        let committer = Arc::new(Committer::start(&folder)?);
        let outbox = committer.clone();
        let on_outcome = move |message: &crate::alerts::Message, outcome| {
            outbox.submit([Change::Alert(message.clone(), Some(outcome))])
        };
        let dispatcher = Dispatcher::start(&config.alerts, &config.array.name, config.folder(), pending, on_outcome)?;
        followed.iter().for_each(|(alert, event)| dispatcher.follow(alert, event));
        // Until the next file comes, the last one says how long that may take.
        let newest = tracks.values().next_back().map(|track| &track.segment).filter(|_| watcher.is_some());
        let file_s = newest.and_then(|newest| {
            Some(newest.timeline.layout.rate.seconds(row_count(&newest.pieces.last()?.rows) as i64))
        });
        let context = Arc::new(Context {
            journal: Journal::new(tracks, spans, committer.clone()),
            status: Arc::new(Status::new(&config, file_s.unwrap_or(0.0))),
            view: View::start(config.monitor.band_hz.map(|corners| Band(corners.map(|corner| corner.0))))?,
            pictures: Pictures::default(),
            plans: Plans::new(config.clone()),
            spool_room: AtomicU64::new(0),
            started: Instant::now(),
            is_stopping: AtomicBool::new(false),
            is_computed: AtomicBool::new(false),
            folder,
            committer,
            dispatcher,
        });

        let (mut source, (sender, packets)) = (None, async_channel::bounded(PACKET_QUEUE));
        if let Delivery::Packets(network) = settings.delivery() {
            source = Some(network.start(SourceContext {
                array: config.array.clone(),
                folder: config.folder().into(),
                packets: sender,
            })?);
        }
        let (is_first_start, handle) = (!has_started, runtime.handle().clone());
        let intake = spawn("intake", &context, move |context| match watcher {
            Some(watcher) => file_intake::run(context, watcher, ledger, is_first_start),
            None => stream_intake::run(context, &packets, &handle),
        })?;
        let workers =
            vec![spawn("live", &context, workers::follow_live)?, spawn("backfill", &context, workers::fill_in)?];
        let keeper = spawn("keeper", &context, keeping::run)?;
        spawn("painter", &context, pictures::run)?;
        drop(entered);
        Ok(Self { context, source, intake, workers, keeper, runtime, _folder: claimed })
    }

    /// The runtime of its network tasks.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// How it is doing.
    pub fn status(&self) -> &Arc<Status> {
        &self.context.status
    }

    /// What its dashboard shows.
    pub(crate) fn window(&self) -> Window {
        Window(self.context.clone())
    }

    /// Brings the status and the metrics up to date; call it about once a second. It says whether all of the daemon's
    /// threads are running. If not, [`stop`](Self::stop) gives the cause.
    pub fn tend(&self) -> bool {
        self.context.status.refresh(&self.context);
        self.workers.iter().chain([&self.intake, &self.keeper]).all(|thread| !thread.is_finished())
    }

    /// Changes to the stages, sinks and storage of `config`, with no gap in the results. The old ones run on while
    /// the new ones warm up, and for good if these are refused.
    pub fn reloader(&self) -> impl FnOnce(Config) -> Result<()> + Send + use<> {
        let context = self.context.clone();
        move |config| {
            let old = context.plans.config();
            let fixed = [
                ("[source]", old.source == config.source),
                ("[array]", old.array == config.array),
                ("[monitor]", old.monitor == config.monitor),
                ("[[alert]]", old.alerts == config.alerts),
            ];
            if let Some((table, _)) = fixed.iter().find(|(_, is_same)| !is_same) {
                bail!("{table} has changed, which takes a restart");
            }
            config.file_digests()?;
            plans::reload(&context, Config { output_dir: context.folder.clone(), ..config })
        }
    }

    /// Finishes what has been taken in, as far as a few seconds allow, and stops. This is a pause, not the end of the
    /// data: the next start carries on.
    pub fn stop(self) -> Result<()> {
        let Self { context, source, intake, workers, keeper, runtime, _folder } = self;
        drop(source);
        context.is_stopping.store(true, Relaxed);
        let mut outcome = join(intake);
        context.journal.close();
        for worker in workers {
            outcome = outcome.and(join(worker));
        }
        context.journal.wait_for_writers(DISK_PATIENCE);
        context.is_computed.store(true, Relaxed);
        keeper.thread().unpark();
        runtime.block_on(context.dispatcher.drain(ALERT_DRAIN));
        outcome = outcome.and(join(keeper));
        if !context.committer.settle(DISK_PATIENCE) {
            let failure = context.committer.failure().unwrap_or_else(|| "the disk does not answer".into());
            tracing::error!(
                "the last results are not stored, and will be recomputed from the data that remain: {failure}"
            );
        }
        runtime.shutdown_background();
        outcome
    }
}

/// A disk that is full or read-only must not keep the daemon from starting and sending alerts.
fn load(folder: &Path) -> Result<Saved> {
    let catalogue = Catalogue::open_live(folder).or_else(|error| Catalogue::open_frozen(folder).map_err(|_| error))?;
    catalogue.saved(folder).with_context(|| format!("cannot read the catalogue in {}", folder.display()))
}

fn spawn(
    name: &str,
    context: &Arc<Context>,
    work: impl FnOnce(&Arc<Context>) -> Result<()> + Send + 'static,
) -> Result<JoinHandle<Result<()>>> {
    let context = context.clone();
    Ok(thread::Builder::new().name(name.into()).spawn(move || work(&context))?)
}

fn join(thread: JoinHandle<Result<()>>) -> Result<()> {
    thread.join().unwrap_or_else(|_| bail!("a thread of the daemon panicked"))
}
