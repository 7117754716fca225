//! Times users' stencils against NumPy, a hand-written loop and Dask, all in the same run.
//!
//! `cargo bench --bench stencil -- [numpy] [loop] [dask]`. `PYTHON` names an interpreter that has NumPy, h5py and Dask.

mod support;

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::Path,
    process::Command,
    sync::Arc,
    time::Instant,
};

use anyhow::Result;
use ndarray::{Array2, s};
use rayon::prelude::*;
use rustix::fs::{FallocateFlags, fallocate};
use strainwatch::{
    config::Config,
    engine::{Collector, Engine, Input, Mode, RowMajor},
    signal::{Block, Clock, Columns, Detection, Layout, Rate, Rows, Timestamp},
    stages::Registry,
    transform::{Edges, Stencil, Transform},
};
use support::{best_seconds, is_wanted, on_threads};

/// The peer knows the same ones by name.
const EXPRESSIONS: [(&str, &str); 7] = [
    ("average", "(x[0,-1] + x[0,0] + x[0,1]) / 3"),
    ("laplacian", "x[-1,0] + x[1,0] + x[0,-1] + x[0,1] - 4*x"),
    ("box", "sum(x[-1..1, -1..1])"),
    ("deep", "max(0, x[-1,500]) * sqrt(abs(x[2,-499]))"),
    ("sta_lta", "mean(x[0,-49..0]^2) / mean(x[0,-499..0]^2)"),
    ("common_mode", "x - mean(x[-50..50, 0])"),
    ("functions", "tanh(x) * log(1 + x[0,1]^2) + sin(x[1,0])"),
];
const RAW_DATA: &str = "Acquisition/Raw[0]/RawData";

fn main() {
    if is_wanted("numpy") {
        println!("Expressions on one thread, M samples/s: rows × channels, ours, NumPy, ratio");
        for shape in [(12_000, 1000), (200_000, 37)] {
            let peer = peer(&["numpy", &shape.0.to_string(), &shape.1.to_string()]);
            let (input, mut copy) = (noise(shape), noise(shape));
            let copy_s = best_seconds(|| copy.as_slice_mut().unwrap().copy_from_slice(input.as_slice().unwrap()));
            report("a plain copy, against average", shape, copy_s, peer["average"].as_f64().unwrap());
            for (name, expression) in EXPRESSIONS {
                report(
                    name,
                    shape,
                    on_threads(1, || expression_seconds(expression, shape)),
                    peer[name].as_f64().unwrap(),
                );
            }
        }
    }
    if is_wanted("loop") {
        println!("Closures on one thread, M samples/s: rows × channels, ours, hand-written loop, ratio");
        [(200, 300), (4000, 4000), (200_000, 37)].into_iter().for_each(|shape| on_threads(1, || closures(shape)));
    }
    if is_wanted("dask") {
        println!("File to file on all cores, M samples/s: rows × channels, ours, Dask, ratio");
        ["float32", "deflated"].into_iter().for_each(files);
    }
}

fn report(name: &str, (rows, width): (usize, usize), ours: f64, theirs: f64) {
    let rate = |seconds: f64| (rows * width) as f64 / seconds / 1e6;
    println!("  {name:44}{rows:8} × {width:<6}{:8.0}{:8.0}{:8.2}", rate(ours), rate(theirs), theirs / ours);
}

/// The peer's seconds, by case.
fn peer(words: &[&str]) -> serde_json::Value {
    let mut python = Command::new(std::env::var("PYTHON").unwrap_or("python3".into()));
    let output =
        python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/python/stencil.py")).args(words).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

fn noise(shape: (usize, usize)) -> Array2<f32> {
    let mut rng = fastrand::Rng::with_seed(1);
    Array2::from_shape_simple_fn(shape, || 4.0 * rng.f32() - 2.0)
}

fn config(expression: &str) -> String {
    format!("[[stage]]\ntype = 'stencil'\nexpression = '{expression}'\n[[sink]]\ntype = 'hdf5'")
}

/// Keeps all results row by row, as NumPy gives them.
struct Kept(Vec<RowMajor>);

impl Collector for Kept {
    fn rows(&mut self, _: usize, input: Input, rows: Rows, _: &Clock) -> Result<()> {
        self.0.push(input.row_major(rows));
        Ok(())
    }

    fn detection(&mut self, _: Detection) -> Result<()> {
        Ok(())
    }
}

fn expression_seconds(expression: &str, shape: (usize, usize)) -> f64 {
    let rate = Rate::from_hz(1000.0).unwrap();
    let config = Config::parse(&config(expression), Path::new("bench.toml"), &Registry::default()).unwrap();
    let graph = Arc::new(config.plan(&Arc::new(Layout::new(rate, Columns::Numbered(shape.1))), Mode::Batch).unwrap());
    let block = Arc::new(Block::from_values(noise(shape).as_slice().unwrap(), shape.1));
    best_seconds(|| {
        let (clock, mut engine) = (Clock::new(rate, 0, Timestamp::from_nanos(0)), Engine::new(graph.clone(), 0));
        let mut kept = Kept(Vec::new());
        engine.push(0, block.clone(), &clock, &mut kept).unwrap();
        engine.finish(&clock, &mut kept).unwrap();
    })
}

/// The loop is the fastest plain Rust for the job: slices of known length, which the compiler vectorises.
fn closures(shape: (usize, usize)) {
    let input = noise(shape);
    let (width, repeats) = (shape.1 - 2, (4_000_000 / input.len()).max(1));
    let [mut ours, mut by_hand] = [(); 2].map(|()| Array2::<f32>::ones((shape.0 - 2, width)));
    let transform = Transform::new([-1..=1, -1..=1], Edges::Shrink);
    macro_rules! compare {
        ($name:literal, $closure:expr, |$rows:ident, $at:ident| $cell:expr) => {
            let our_seconds = best_seconds(|| {
                (0..repeats).for_each(|_| transform.apply_into(&input, ours.view_mut(), $closure).unwrap());
            });
            let hand_seconds = best_seconds(|| {
                for _ in 0..repeats {
                    let (input, out) =
                        (std::hint::black_box(input.as_slice().unwrap()), by_hand.as_slice_mut().unwrap());
                    for (row, out) in out.chunks_exact_mut(width).enumerate() {
                        let $rows = [0, 1, 2].map(|offset| &input[(row + offset) * shape.1..][..width + 2]);
                        out.iter_mut().enumerate().for_each(|($at, out)| *out = $cell);
                    }
                }
            });
            assert_eq!(ours, by_hand);
            report($name, shape, our_seconds / repeats as f64, hand_seconds / repeats as f64);
        };
    }
    compare!("average", average, |x, at| (x[0][at + 1] + x[1][at + 1] + x[2][at + 1]) / 3.0);
    compare!("laplacian", laplacian, |x, at| x[1][at] + x[1][at + 2] + x[0][at + 1] + x[2][at + 1]
        - 4.0 * x[1][at + 1]);
    compare!("box", |x| (-1..=1).map(|row| (-1..=1).map(|column| x[[row, column]]).sum::<f32>()).sum(), |x, at| {
        (x[0][at] + x[0][at + 1] + x[0][at + 2])
            + (x[1][at] + x[1][at + 1] + x[1][at + 2])
            + (x[2][at] + x[2][at + 1] + x[2][at + 2])
    });
}

#[inline]
fn average(x: &Stencil<f32, 2>) -> f32 {
    (x[[-1, 0]] + x[[0, 0]] + x[[1, 0]]) / 3.0
}

#[inline]
fn laplacian(x: &Stencil<f32, 2>) -> f32 {
    x[[0, -1]] + x[[0, 1]] + x[[-1, 0]] + x[[1, 0]] - 4.0 * x[[0, 0]]
}

/// The Laplacian of a minute's recording, until the output is closed and until it is on the disk.
fn files(storage: &str) {
    let (shape, folder) = ((60_000, 2000), tempfile::tempdir().unwrap());
    let path = |name: &str| folder.path().join(name);
    let dask = peer(&["dask", &shape.0.to_string(), &shape.1.to_string(), storage, folder.path().to_str().unwrap()]);
    let compare = |name: &str, work: &dyn Fn()| {
        let once = |_| {
            let _ = (fs::remove_file(path("ours.h5")), fs::remove_dir_all(path("out")));
            rustix::fs::sync();
            let began = Instant::now();
            work();
            let closed = began.elapsed().as_secs_f64();
            // A batch has no such file, and has synced its own.
            File::open(path("ours.h5")).iter().for_each(|file| file.sync_all().unwrap());
            [closed, began.elapsed().as_secs_f64()]
        };
        let best = (0..4).map(once).reduce(|a, b| [a[0].min(b[0]), a[1].min(b[1])]).unwrap();
        for (seconds, until) in best.into_iter().zip(["closed", "synced"]) {
            report(&format!("{name}, {storage}, {until}"), shape, seconds, dask[until].as_f64().unwrap());
        }
    };

    compare("a plain copy", &|| copy(&path("in.h5"), &path("ours.h5")));

    let transform = Transform::new([-1..=1, -1..=1], Edges::Clamp);
    compare("closure", &|| {
        transform.apply_to_file((path("in.h5"), RAW_DATA), (path("ours.h5"), "y"), laplacian).unwrap();
    });
    let rows = |name| hdf5::File::open(path(name))?.dataset("y")?.read_slice_2d::<f32, _>(s![..;97, ..]);
    assert_eq!(rows("ours.h5").unwrap(), rows("dask.h5").unwrap());

    fs::write(path("site.toml"), config(EXPRESSIONS[1].1)).unwrap();
    compare("batch (always synced)", &|| {
        let mut batch = Command::new(env!("CARGO_BIN_EXE_strainwatch"));
        let output =
            batch.args("batch site.toml in.h5 --out out".split(' ')).current_dir(folder.path()).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    });
}

/// The floor: all threads read, inflate and write as many bytes as the others do, and compute nothing.
fn copy(from: &Path, to: &Path) {
    const PLAIN_STEP: usize = 1 << 20;
    let dataset = hdf5::File::open(from).unwrap().dataset(RAW_DATA).unwrap();
    let (bytes, chunks) = (dataset.size() * size_of::<f32>(), dataset.num_chunks());
    let step = chunks.map_or(PLAIN_STEP, |chunks| bytes / chunks);
    let chunks = Vec::from_iter((0..chunks.unwrap_or(0)).map(|index| dataset.chunk_info(index).unwrap()));
    let (from, to) = (File::open(from).unwrap(), File::create(to).unwrap());
    fallocate(&to, FallocateFlags::empty(), 0, bytes as u64).unwrap();
    let buffers = || (vec![0; step], vec![0; step], libdeflater::Decompressor::new());
    (0..bytes).into_par_iter().step_by(step).for_each_init(buffers, |(stored, out, inflater), at| {
        if let Some(chunk) = chunks.get(at / step) {
            from.read_exact_at(&mut stored[..chunk.size as usize], chunk.addr).unwrap();
            inflater.zlib_decompress(&stored[..chunk.size as usize], out).unwrap();
        } else {
            from.read_exact_at(&mut out[..step.min(bytes - at)], at as u64).unwrap();
        }
        to.write_all_at(&out[..step.min(bytes - at)], at as u64).unwrap();
    });
}
