//! Takes a large file to the disk while it is being written, so that little is left to wait for at its end.

use std::{
    fs::File,
    io,
    num::NonZeroU64,
    path::Path,
    sync::mpsc::{self, SyncSender},
    thread::{self, JoinHandle},
};

use rustix::fs::Advice;

/// The disk is not asked to take less at a time.
const STEP_BYTES: usize = 8 << 20;
/// The writer waits for a disk that is this many steps behind, which bounds the page cache that a file takes.
const WAITING_STEPS: usize = 8;

/// Syncs a file on a thread of its own, which starts with the first step.
pub struct WriteBehind {
    file: File,
    unannounced: usize,
    syncing: Option<(SyncSender<()>, JoinHandle<io::Result<()>>)>,
}

impl WriteBehind {
    /// For a file that exists.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { file: File::options().write(true).open(path)?, unannounced: 0, syncing: None })
    }

    /// The file, open for writing.
    pub fn file(&self) -> &File {
        &self.file
    }

    /// Notes that about this many more bytes have been written.
    pub fn wrote(&mut self, bytes: usize) -> io::Result<()> {
        self.unannounced += bytes;
        if self.unannounced < STEP_BYTES {
            return Ok(());
        }
        self.unannounced = 0;
        release(&self.file)?;
        let (steps, _) = match &self.syncing {
            Some(syncing) => syncing,
            None => {
                let (file, (steps, announced)) = (self.file.try_clone()?, mpsc::sync_channel(WAITING_STEPS));
                let work = move || {
                    announced.iter().try_for_each(|()| {
                        announced.try_iter().for_each(drop);
                        file.sync_data().and_then(|()| release(&file))
                    })
                };
                self.syncing.insert((steps, thread::Builder::new().name("sync".into()).spawn(work)?))
            }
        };
        // The thread ends early only by failing.
        steps.send(()).or_else(|_| self.finish())
    }

    /// Waits for the thread. This must come before the last sync, as the system reports each failure only once.
    pub fn finish(&mut self) -> io::Result<()> {
        let Some((steps, thread)) = self.syncing.take() else { return Ok(()) };
        drop(steps);
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// Has the disk begin on what is new, and frees the pages that it has finished for the next rows.
fn release(file: &File) -> io::Result<()> {
    // The end stays in the cache, as the next write shares a page with it.
    if let Some(length) = NonZeroU64::new(file.metadata()?.len().saturating_sub(STEP_BYTES as u64 / 2)) {
        // Advice may be refused.
        let _ = rustix::fs::fadvise(file, 0, Some(length), Advice::DontNeed);
    }
    Ok(())
}
