//! How much memory a process may use, and how many tasks fit in it.

use std::{fs, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::{crew::Crew, job::Acquisition};
use crate::{
    config::machine_memory,
    engine::Graph,
    signal::{SPARE_SCRATCH_BYTES, limit_spare_blocks},
};

/// The program, its libraries and what its allocator holds in reserve.
const PROGRAM_BYTES: u64 = 32 << 20;
/// The leader's record of one file.
const BYTES_PER_FILE: u64 = 1 << 10;
/// A task's blocks in reading, and its sinks' chunks.
const BUFFER_BYTES: u64 = 48 << 20;
/// A thread's spare scratch and as much in use, even if it only helps with the tasks of others.
const THREAD_BYTES: u64 = 2 * SPARE_SCRATCH_BYTES as u64;
/// Spare blocks may take one part in this many of the limit.
const SPARE_SHARE: u64 = 16;

pub struct Memory {
    /// The most that may be used. Their buffers take up to half of the limit.
    pub threads: usize,
    limit: u64,
    /// Only a limit that the user gave refuses a job.
    is_strict: bool,
    /// For the program and its list of files.
    fixed: u64,
    spare: u64,
}

/// What fits.
#[derive(Clone, Copy, Debug)]
pub struct Fit {
    pub threads: usize,
    pub at_once: usize,
    pub bytes: u64,
}

impl Memory {
    pub fn new(asked: Option<ByteSize>, crew: &Crew, files: usize) -> Self {
        let share = || machine_memory().min(cgroup_limit()) / crew.ranks_on_node() as u64 / 2;
        let limit = asked.map_or_else(share, |size| size.0);
        Self {
            threads: (limit / 2 / THREAD_BYTES).clamp(1, crew.threads() as u64) as usize,
            limit,
            is_strict: asked.is_some(),
            fixed: PROGRAM_BYTES + files as u64 * BYTES_PER_FILE,
            spare: limit_spare_blocks((limit / SPARE_SHARE) as usize) as u64,
        }
    }

    /// What one stage of each of this many graphs may take. The rest is for the other stages.
    pub fn stage_budget(&self, graphs: usize) -> usize {
        let taken = self.fixed + self.spare + (self.threads as u64 - 1) * THREAD_BYTES + BUFFER_BYTES;
        (self.limit.saturating_sub(taken) / 4 * 3) as usize / graphs.max(1)
    }

    /// One task comes first, then the threads that help it, then further tasks.
    pub fn fit(&self, acquisitions: &[Acquisition], graphs: &[Arc<Graph>]) -> Result<Fit> {
        let running = acquisitions.iter().zip(graphs).map(|(acquisition, graph)| {
            // A file in long chunks is read a row of chunks at a time, while the one before is in the stages.
            let chunks = 2 * acquisition.chunk_rows * graph.channels_in_use().len() * size_of::<f32>();
            graph.engine_bytes() as u64 + BUFFER_BYTES.max(chunks as u64)
        });
        let task = running.max().unwrap_or(BUFFER_BYTES);
        let least = self.fixed + graphs.iter().map(|graph| graph.shared_bytes() as u64).sum::<u64>() + task;
        ensure!(
            !self.is_strict || least + self.spare <= self.limit,
            "--memory is {}, and one task needs {} MiB; give more, or select or resample earlier",
            ByteSize(self.limit),
            (least + least.div_ceil(SPARE_SHARE - 1)).div_ceil(1 << 20)
        );
        let helping = graphs.iter().flat_map(|graph| &graph.nodes).map(|node| node.plan.thread_bytes as u64);
        let (thread, room) = (THREAD_BYTES + helping.max().unwrap_or(0), self.limit.saturating_sub(least + self.spare));
        let helpers = (room / thread).min(self.threads as u64 - 1);
        let more_tasks = ((room - helpers * thread) / task).min(helpers);
        let bytes = least + self.spare + helpers * thread + more_tasks * task;
        Ok(Fit { threads: 1 + helpers as usize, at_once: 1 + more_tasks as usize, bytes })
    }
}

/// The tightest limit on this process's control group or those above it, which is how SLURM and containers set theirs.
fn cgroup_limit() -> u64 {
    let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limit = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (root, file) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max"),
            "memory" => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            _ => return None,
        };
        let read = |group| fs::read_to_string(Path::new(root).join(group).join(file)).ok()?.trim().parse().ok();
        Path::new(group).ancestors().filter_map(read).min()
    };
    groups.lines().filter_map(limit).min().unwrap_or(u64::MAX)
}
