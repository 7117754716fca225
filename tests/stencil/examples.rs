use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::Once,
};

use crate::{
    rig::{Daemon, FOLDER, MONITOR},
    support::{
        command::{BINARY, Site, outcome},
        gaussian,
        pipeline::{Table, assert_close},
        rng,
    },
};

const MEDIAN: &str = "[[stage]]\ntype = 'running_median'\nwindow_s = 0.05\n[[sink]]\ntype = 'hdf5'\nname = 'kept'";

/// Cargo builds examples for some choices of tests only.
fn example(name: &str) -> PathBuf {
    static BUILD: Once = Once::new();
    let profile_folder = Path::new(BINARY).parent().unwrap();
    BUILD.call_once(|| {
        let profile = profile_folder.file_name().unwrap().to_str().unwrap().replace("debug", "dev");
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args(["build", "--offline", "--examples", "--profile", &profile]).current_dir(env!("CARGO_MANIFEST_DIR"));
        cargo.args(cfg!(feature = "mpi").then_some("--features=mpi"));
        // Build scripts watch the variables that cargo sets for a test, and would run again.
        for (name, _) in
            std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG") || name.starts_with("CARGO_MANIFEST"))
        {
            cargo.env_remove(name);
        }
        outcome(&mut cargo).exits(0);
    });
    profile_folder.join("examples").join(name)
}

fn printed_numbers(name: &str) -> Vec<i32> {
    let text = outcome(&mut Command::new(example(name))).exits(0).stdout;
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}

fn assert_averages(rows: usize, command: impl Fn(&Site, &str) -> Command) {
    let (site, data) = (Site::new(""), Table::new(500, gaussian(&mut rng(0), 500 * rows)));
    site.record("in.h5", &data, 100.0, 0..rows, 0.0);
    outcome(&mut command(&site, "in.h5 Acquisition/Raw[0]/RawData out.h5")).exits(0);
    let got = hdf5::File::open(site.path("out.h5")).unwrap().dataset("average").unwrap().read_2d::<f32>().unwrap();
    assert_eq!(got.dim(), (rows, 500));
    for ((row, column), &got) in got.indexed_iter() {
        let x = |offset: i64| data.at((row as i64 + offset).clamp(0, rows as i64 - 1), column);
        assert_eq!(got, (x(-1) + x(0) + x(1)) / 3.0);
    }
}

#[test]
fn moving_average() {
    assert_averages(1000, |site, words| site.command(example("moving_average"), words));
}

#[cfg(feature = "mpi")]
#[test]
fn moving_average_on_ranks() {
    assert_averages(25_000, |site, words| {
        let mut mpirun = site.command("mpirun", "--allow-run-as-root --oversubscribe --bind-to none -n 3");
        mpirun.args("--timeout 60 --mca btl self,vader --mca pml ob1".split(' '));
        mpirun.arg(example("moving_average")).args(words.split(' '));
        mpirun
    });
}

#[test]
fn window_sum() {
    assert_eq!(printed_numbers("window_sum"), [14, 24, 30, 22, 33, 54, 63, 45, 30, 48, 54, 38]);
}

#[test]
fn convolution() {
    let rising_to_the_right = [[1, 1, 0, 0], [4, 4, 0, 0], [4, 4, 0, 0], [1, 1, 0, 0]];
    let rising_downwards = [[1, 4, 4, 1], [1, 4, 4, 1], [0; 4], [0; 4]];
    assert_eq!(printed_numbers("convolution"), [rising_to_the_right, rising_downwards].as_flattened().as_flattened());
}

#[test]
fn a_custom_stage_gets_the_whole_command_line() {
    let (site, data) = (Site::new(MEDIAN), Table::new(20, gaussian(&mut rng(1), 20 * 600)));
    site.archive("in", &data, 100.0, 250);
    site.run("batch site.toml in --out out").fails_with(&["there is no stage `running_median`"]);
    outcome(&mut site.command(example("custom_stage"), "batch site.toml in --out out")).exits(0);
    assert_close(&site.product("out", "kept", 100.0), 2..598, |row, column| median(&data, row, column));
}

#[test]
fn a_custom_stage_runs_in_the_daemon_across_a_restart() {
    let (site, data) =
        (Site::new(&format!("{FOLDER}{MONITOR}{MEDIAN}")), Table::new(20, gaussian(&mut rng(2), 20 * 600)));
    for (name, seconds) in [("in/a.h5", 0..3), ("in/b.h5", 3..6)] {
        site.record(name, &data, 100.0, 100 * seconds.start..100 * seconds.end, 0.0);
        let daemon = Daemon::start_program(&site, example("custom_stage").to_str().unwrap());
        daemon.wait_until(seconds.end);
        daemon.stop();
    }
    assert_close(&site.product("out", "kept", 100.0), 2..598, |row, column| median(&data, row, column));
}

fn median(data: &Table, row: i64, column: usize) -> f64 {
    let mut window = [-2, -1, 0, 1, 2].map(|offset| data.at(row + offset, column));
    window.sort_by(f32::total_cmp);
    window[2].into()
}
