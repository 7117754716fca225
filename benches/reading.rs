//! Reading beside h5py, and scanning beside DASCore, on files in the page cache.
//!
//! `PYTHON` names an interpreter that has both; the default is `python3`.

mod support;

use std::{
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rayon::prelude::*;
use serde::Deserialize;
use strainwatch::formats::{self, ArraySettings};
use support::{best_seconds, is_wanted, on_threads};

const BLOCK_ROWS: usize = 2000;

#[derive(Deserialize)]
struct Peer {
    /// To deliver rows, as we do.
    seconds: f64,
    /// Without turning channel-major samples.
    stored_order_seconds: Option<f64>,
}

/// Has the peer write a case's files into `folder` and time itself on them.
fn peer(folder: &Path, case: &str) -> Peer {
    fs::create_dir(folder).unwrap();
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/python/reading.py")).arg(folder).arg(case);
    serde_json::from_slice(&python.stderr(Stdio::inherit()).output().unwrap().stdout).expect("the peer's times")
}

/// Opens a file and reads all of it in blocks of rows. Returns the bytes delivered.
fn read(path: &Path) -> usize {
    let recording = formats::open(path, &ArraySettings::default()).unwrap().unwrap();
    let (rows, width) = (recording.header().rows(), recording.header().layout.width());
    let step = BLOCK_ROWS.next_multiple_of(recording.chunk_rows());
    let block = |first| recording.read(first..rows.min(first + step), 0..width).unwrap();
    (0..rows).step_by(step).map(|first| block(first).samples.bytes().len()).sum()
}

fn main() {
    let cores = rayon::current_num_threads();
    for storage in ["contiguous", "gzip+shuffle"] {
        for order in ["time-major", "channel-major"] {
            for number in ["float32", "int16"] {
                let case = format!("{storage} {order} {number}");
                if !is_wanted(&case) {
                    continue;
                }
                let scratch = tempfile::tempdir().unwrap();
                let (peer, path) = (peer(&scratch.path().join("in"), &case), scratch.path().join("in/data.h5"));
                let [one, all] = [1, cores].map(|threads| on_threads(threads, || best_seconds(|| read(&path))));
                println!(
                    "{case:36} {:6.0} MB/s on 1 thread, {:.2}x h5py ({:.2}x its stored order); {:.2}x that on {cores}",
                    read(&path) as f64 / one / 1e6,
                    peer.seconds / one,
                    peer.stored_order_seconds.unwrap() / one,
                    one / all,
                );
            }
        }
    }
    if is_wanted("scan") {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, array) = (scratch.path().join("in"), ArraySettings::default());
        let peer = peer(&folder, "scan");
        let list = || fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect::<Vec<PathBuf>>();
        let scan = || {
            list().par_iter().map(|path| formats::open(path, &array).unwrap().unwrap().header().rows()).sum::<usize>()
        };
        for threads in [1, cores] {
            let seconds = on_threads(threads, || best_seconds(scan));
            let each_us = seconds / list().len() as f64 * 1e6;
            println!("scan on {threads}: {each_us:.0} µs a file, {:.1}x DASCore", peer.seconds / seconds);
        }
    }
}
