//! The two workers: one follows the newest data, and one fills in the rest with the time that is left.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{
    Context, plans,
    span_run::{Progress, SpanRun},
};

const TICK: Duration = Duration::from_millis(200);
/// After a stop is asked for, the live worker goes on for this long at most.
const WIND_DOWN: Duration = Duration::from_secs(8);
/// With no data for this long, the open product files are completed.
const IDLE_CHECKPOINT: Duration = Duration::from_secs(120);
const LOWEST_PRIORITY: i32 = 19;

pub fn follow_live(context: &Arc<Context>) -> Result<()> {
    let mut live = Live { context, load: Load::default(), deadline: None };
    loop {
        context.status.beat();
        let is_closed = context.journal.is_closed();
        match context.journal.claim(true, TICK) {
            Some(claim) => {
                let planned =
                    plans::plan(context, &claim.layout).inspect_err(|_| context.journal.release(claim.id, false))?;
                context.status.set_trouble("stages", planned.trouble.clone());
                if !live.follow(SpanRun::start(context, &claim, &planned)?)? {
                    return Ok(());
                }
            }
            None if is_closed => return Ok(()),
            None => {}
        }
    }
}

struct Live<'a> {
    context: &'a Context,
    load: Load,
    deadline: Option<Instant>,
}

impl Live<'_> {
    /// Runs a span until it ends or must be left, and says whether the worker is to go on.
    fn follow(&mut self, mut run: SpanRun) -> Result<bool> {
        let Context { journal, status, plans, spool_room, .. } = self.context;
        let (rate, width) = (run.engine().graph().source.rate(), run.engine().graph().source.width());
        let (mut idle_since, mut checkpoint_row) = (None, run.engine().next_row());
        loop {
            status.beat();
            let (began, before, is_closed) = (Instant::now(), run.engine().next_row(), journal.is_closed());
            let progress = run.step()?;
            let row = run.engine().next_row();
            if row > before || idle_since.is_none() {
                self.load.add(began.elapsed().as_secs_f64(), rate.seconds(row - before));
            }
            if row > before {
                idle_since = None;
                journal.set_live_position(run.segment(), row);
                status.note_progress(run.data_time(), &self.load, width, || run.engine().dead_channels());
            }
            let config = plans.config();
            // A restart can recompute only what the spool still holds.
            let unsaved_bytes = (row - checkpoint_row) as u64 * (width * size_of::<f32>()) as u64;
            if (1..2 * unsaved_bytes).contains(&spool_room.load(Relaxed)) && rate.seconds(row - checkpoint_row) >= 10.0
            {
                run.checkpoint();
                checkpoint_row = row;
            }
            match progress {
                Progress::Done => return run.finish().map(|()| true),
                Progress::CaughtUp if is_closed => return run.pause().map(|()| false),
                _ if is_closed && Instant::now() > *self.deadline.get_or_insert_with(|| began + WIND_DOWN) => {
                    return run.pause().map(|()| false);
                }
                _ if !is_closed && plans.generation() != run.generation => return run.pause().map(|()| true),
                Progress::CaughtUp => {
                    if idle_since.get_or_insert(began).elapsed() > IDLE_CHECKPOINT {
                        run.checkpoint();
                    }
                    journal.wait_for_rows(run.segment(), row, TICK);
                }
                Progress::Working if !is_closed && self.is_too_far_behind(&run, config.catch_up_s.0) => {
                    journal.jump((run.segment(), row));
                    return run.pause().map(|()| true);
                }
                Progress::Working => {}
            }
        }
    }

    fn is_too_far_behind(&self, run: &SpanRun, limit_s: f64) -> bool {
        let Some(load) = self.load.fraction_after(limit_s.min(1.0) / 2.0) else { return false };
        let behind_s = self.context.journal.backlog().live_s;
        // New data keep coming meanwhile. A jump costs a lead-in, so it must skip well more than that.
        let catch_up_s = behind_s * load / (1.0 - load).max(0.2);
        let is_too_far = catch_up_s > limit_s
            && behind_s > 2.0 * run.engine().graph().lead_in_s() + self.context.status.arrival_s() + 10.0;
        if is_too_far {
            tracing::warn!(
                "{behind_s:.0} s behind: jumping to the newest data; the rest is filled in later, without alerts"
            );
            metrics::counter!("strainwatch_jumps_total").increment(1);
        }
        is_too_far
    }
}

/// The time that the stages take, over about the last minute of their work or ten minutes of data.
#[derive(Default)]
pub struct Load {
    busy_s: f64,
    data_s: f64,
}

impl Load {
    fn add(&mut self, busy_s: f64, data_s: f64) {
        let kept = (-busy_s / 60.0 - data_s / 600.0).exp();
        (self.busy_s, self.data_s) = (self.busy_s * kept + busy_s, self.data_s * kept + data_s);
    }

    /// As a fraction of real time, once the stages have been busy for `least_s`.
    pub fn fraction_after(&self, least_s: f64) -> Option<f64> {
        (self.busy_s >= least_s && self.data_s > 0.0).then(|| self.busy_s / self.data_s)
    }
}

pub fn fill_in(context: &Arc<Context>) -> Result<()> {
    let mut pool = None;
    while !context.journal.is_closed() {
        let Some(claim) = context.journal.claim(false, TICK) else { continue };
        let pool = match &pool {
            Some(pool) => pool,
            None => pool.insert(idle_pool("backfill", None)?),
        };
        pool.install(|| {
            let planned =
                plans::plan(context, &claim.layout).inspect_err(|_| context.journal.release(claim.id, false))?;
            let mut run = SpanRun::start(context, &claim, &planned)?;
            while !context.journal.is_closed() {
                match run.step()? {
                    Progress::Done => return run.finish(),
                    Progress::CaughtUp => context.journal.wait_for_rows(run.segment(), run.engine().next_row(), TICK),
                    Progress::Working => {}
                }
            }
            run.pause()
        })?;
    }
    Ok(())
}

/// Threads that run only when the live worker's have nothing to do. On Linux a priority belongs to one thread.
/// With no `threads` given, there is one for each core.
pub fn idle_pool(name: &'static str, threads: Option<usize>) -> Result<rayon::ThreadPool> {
    let yield_to_others = |_| _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), LOWEST_PRIORITY);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).thread_name(move |_| name.into());
    Ok(pool.start_handler(yield_to_others).build()?)
}
