//! Reprocesses an archive: the same stages as the daemon's, over tasks on a fixed time grid.

pub mod crew;
mod estimate;
mod job;
mod memory;
mod progress;
mod results;
mod resume;
mod sources;
mod summary;
mod survey;
mod task;

use std::{fs, ops::Range, path::PathBuf, sync::Arc, time::Instant};

use anyhow::{Result, bail, ensure};
use bytesize::ByteSize;
use crew::Crew;
pub use estimate::Estimate;
use job::{Acquisition, Job, Span};
use memory::Memory;
use progress::Progress;
use results::TaskResult;
use resume::Remainder;
use serde_json::Value;
use sources::Given;
pub use summary::Summary;
use survey::Survey;
use task::Task;

use crate::{
    config::Config,
    engine::Graph,
    signal::Timestamp,
    sinks::{PRODUCTS, settle},
    store::{FolderMode, OutputFolder, UNFINISHED},
};

/// How far past its end a task can at first follow an open detection, in task lengths.
const FIRST_REACH: f64 = 0.25;

/// What to process.
#[derive(Clone, Debug)]
pub struct Request {
    /// Recordings, or folders of them.
    pub roots: Vec<PathBuf>,
    /// The part of them that is wanted.
    pub times: Range<Timestamp>,
    /// The bound on each process.
    pub memory: Option<ByteSize>,
    /// Whether only to estimate.
    pub is_dry: bool,
}

/// How a batch ended for one rank.
#[derive(Clone, Debug)]
pub enum Outcome {
    /// The output folder is complete.
    Finished(Summary),
    /// It was a dry run.
    Estimated(Estimate),
    /// This rank is not the leader.
    Helped,
}

/// Does what the output folder lacks of a request. Every rank calls it alike.
pub fn run(crew: &Crew, config: &Config, request: &Request) -> Result<Outcome> {
    let (began, folder, array) = (Instant::now(), &config.output_dir, &config.array.name);
    let mut settings = Value::Null;
    if crew.is_leader() {
        let products = folder.join(PRODUCTS).canonicalize().ok();
        let is_own = |root: &&PathBuf| {
            root.canonicalize().ok().zip(products.as_ref()).is_some_and(|(root, own)| root.starts_with(own))
        };
        if let Some(root) = request.roots.iter().find(is_own) {
            bail!(
                "{} holds this output folder's own products, which would be replaced; give another --out",
                root.display()
            );
        }
        settings = config.record();
        settings["file"] = serde_json::to_value(crew.install(|| config.file_digests())?)?;
        OutputFolder::check(folder, FolderMode::Batch, array, settings.clone())?;
    }
    let mut survey = Survey::take(crew, config, &request.roots)?;
    let scan_s = began.elapsed().as_secs_f64();

    let mut acquisitions = crew.share(|| Acquisition::all_in(&survey.archive, config, &request.roots))?;
    let memory = Memory::new(request.memory, crew, survey.listed.len());
    let crew = &crew.with_at_most(memory.threads)?;
    let config = &Config { memory_budget: Some(memory.stage_budget(acquisitions.len())), ..config.clone() };
    let graphs = crew.install(|| Acquisition::plan_what_fits(&mut acquisitions, config, &mut survey.archive))?;
    let leaders = crew.share(|| Ok(graphs.len()))?;
    ensure!(
        graphs.len() == leaders,
        "the stages do not fit the same data on every rank; give the ranks the same files"
    );
    let fit = memory.fit(&acquisitions, &graphs)?;
    let crew = &crew.with_at_most(fit.threads)?;
    let shift = Shift { crew, config, graphs: &graphs, at_once: fit.at_once };
    if !crew.is_leader() {
        return shift.help().map(|()| Outcome::Helped);
    }

    let job = Job::new(config, &survey.archive, Given::of(&survey), &graphs);
    let segments = &survey.archive.segments;
    let (first, last) = (segments[0].timeline.times().start, segments[segments.len() - 1].timeline.times().end);
    ensure!(
        !job.spans(&request.times).is_empty(),
        "no data lie between --start and --end; the archive covers {first} to {last}"
    );
    let _claim =
        (!request.is_dry).then(|| OutputFolder::claim(folder, FolderMode::Batch, array, settings)).transpose()?;
    let remainder = Remainder::of(&job, &request.times, crew.install(|| TaskResult::load_all(folder))?)?;
    let workers = format!("{} × {} threads", crew.ranks(), crew.threads());
    if request.is_dry {
        shift.lead(&job, Vec::new())?;
        return Estimate::new(&job, &remainder, fit, crew.ranks() * crew.threads(), workers).map(Outcome::Estimated);
    }

    let Remainder { spans, mut kept, stale } = remainder;
    survey.save(folder)?;
    let mark = folder.join(UNFINISHED);
    let has_work = !spans.is_empty() || !stale.is_empty() || mark.exists();
    if has_work {
        fs::write(&mark, "")?;
        results::clear_the_way(folder, &stale, &kept)?;
    }
    let new = shift.lead(&job, spans)?;
    let mut summary = Summary::of(&survey.archive, &kept, &new);
    kept.extend(new);
    if has_work {
        crew.install(|| settle(folder, kept.iter().flat_map(|result| &result.products)))?;
    }
    summary.events = crew.install(|| results::merge(config, kept, segments))?;
    has_work.then(|| fs::remove_file(&mark)).transpose()?;
    (summary.workers, summary.scan_s, summary.wall_s) = (workers, scan_s, began.elapsed().as_secs_f64());
    Ok(Outcome::Finished(summary))
}

/// One rank's part in running the tasks.
struct Shift<'a> {
    crew: &'a Crew,
    config: &'a Config,
    graphs: &'a [Arc<Graph>],
    at_once: usize,
}

impl Shift<'_> {
    /// Runs the spans in rounds: a task whose detection outlasts its reach is run again with a longer one.
    fn lead(&self, job: &Job, mut spans: Vec<Span>) -> Result<Vec<TaskResult>> {
        let mut progress = Progress::of_bytes("processing", spans.iter().map(|span| job.bytes(span)).sum());
        let (mut results, mut reach) = (Vec::new(), FIRST_REACH);
        while self.crew.share(|| Ok(!spans.is_empty()))? {
            let (tasks, mut unfinished) = (spans.iter().map(|span| job.task(span, reach)), Vec::new());
            let collect = |number: usize, result: Option<TaskResult>| {
                match result {
                    Some(result) => {
                        progress.advance(result.archive_bytes);
                        results.push(result);
                    }
                    None => unfinished.push(spans[number].clone()),
                }
                Ok(())
            };
            self.crew.run(tasks, self.at_once, |task| self.work(task), collect)?;
            (spans, reach) = (unfinished, 8.0 * reach);
        }
        Ok(results)
    }

    fn help(&self) -> Result<()> {
        while self.crew.share(|| Ok(false))? {
            self.crew.run(std::iter::empty(), self.at_once, |task| self.work(task), |_, _| Ok(()))?;
        }
        Ok(())
    }

    /// Each rank records its own tasks, so that the leader never waits for a disk.
    fn work(&self, task: Task) -> Result<Option<TaskResult>> {
        let result = task.run(self.config, &self.graphs[task.acquisition])?;
        result.iter().try_for_each(|result| result.save(&self.config.output_dir))?;
        Ok(result)
    }
}
