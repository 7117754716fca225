//! Refusals, the dry run, the summary and memory.

use std::fs;

use crate::{
    cases::{CONFIG, MINUTE, RATE_HZ, data, snapshot},
    processes::peak_bytes,
    support::{
        command::{BINARY, Site, outcome, seconds},
        gaussian,
        pipeline::{Table, start},
        rng,
    },
};

fn site() -> Site {
    let site = Site::new(CONFIG);
    site.archive("in", &data(30, 25, &[100.0, 700.0, 1400.0]), RATE_HZ, 5 * MINUTE);
    site
}

#[test]
fn mistakes_are_refused_before_a_folder_is_made() {
    let site = site();
    site.write("fast.toml", CONFIG.replace("high_hz = 6", "high_hz = 60"));
    for (words, message) in [
        ("site.toml in --threads 0", "1 to 1024"),
        ("site.toml in --threads 1000000", "1 to 1024"),
        ("site.toml in --memory 10MB", "one task needs"),
        ("site.toml in --memory lots", "--memory"),
        ("site.toml in --start 2031-01-01", "the archive covers"),
        ("site.toml nowhere", "nowhere"),
        ("site.toml site.toml", "no readable recording"),
        ("fast.toml in", "high_hz"),
    ] {
        site.run(&format!("batch {words} --out out")).fails_with(&[message]);
        assert!(!site.path("out").exists(), "{words}");
    }
    let mut stray = site.command(BINARY, "batch site.toml in --out out");
    outcome(stray.envs([("SLURM_STEP_NUM_TASKS", "4"), ("SLURM_PROCID", "0")])).fails_with(&["strainwatch-mpi"]);
}

#[test]
fn a_refused_folder_is_left_as_it_was() {
    let site = site();
    site.run("batch site.toml in --out out").exits(0);
    site.write("theirs/products/notes.txt", "mine");
    site.write("other.toml", CONFIG.replace("level = 20", "level = 30"));
    for (out, message) in [("out", "level was 20.0 and is now 30.0"), ("theirs", "give another folder")] {
        let before = snapshot(&site, out);
        for flag in ["", "--dry-run"] {
            site.run(&format!("batch other.toml in --out {out} {flag}")).fails_with(&[message]);
        }
        assert_eq!(snapshot(&site, out), before);
    }
}

#[test]
fn a_run_that_produced_nothing_does_not_claim_its_folder() {
    let site = site();
    site.run("batch site.toml in --out out").exits(0);
    fs::remove_file(site.path("out/catalogue.sqlite")).unwrap();
    ["out/tasks", "out/products"].into_iter().for_each(|name| fs::remove_dir_all(site.path(name)).unwrap());
    site.write("out/products/kept", "in the way");
    site.run("batch site.toml in --out out").exits(1).fails_with(&["kept"]);
    site.write("other.toml", CONFIG.replace("kept", "waves"));
    site.run("batch other.toml in --out out").exits(0);
    assert_eq!(site.events("out").len(), 3);
}

#[test]
fn a_dry_run_counts_what_is_left_and_writes_nothing() {
    let site = site();
    let report = site.run("batch site.toml in --out out --dry-run").exits(0).stdout;
    assert!(["5 files", "3 to run, 0 done", "core-seconds", "memory"].iter().all(|w| report.contains(w)), "{report}");
    assert!(!site.path("out").exists());
    let summary = site.run(&format!("batch site.toml in --out out --end {}", start().plus(600.0))).exits(0).stderr;
    assert!(
        ["1 run of 1", "compute", "a reduction of", "events    1"].iter().all(|w| summary.contains(w)),
        "{summary}"
    );
    let before = snapshot(&site, "out");
    assert!(site.run("batch site.toml in --out out --dry-run").exits(0).stdout.contains("2 to run, 1 done"));
    assert_eq!(snapshot(&site, "out"), before);
}

#[test]
fn start_and_end_bound_the_results() {
    let site = site();
    site.run(&format!("batch site.toml in --out out --start {} --end {}", start().plus(700.0), start().plus(1400.0)))
        .exits(0);
    assert_eq!(seconds(&site.events("out")), [700.0]);
    assert_eq!(site.product("out", "kept", RATE_HZ).rows(), 14_000..28_000);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_does_not_grow_with_the_archive_and_keeps_to_its_bound() {
    let site = Site::new(
        &format!("{CONFIG}input = 'reduce'")
            .replace("[[sink]]", "[[stage]]\ntype = 'reduce'\nstatistic = 'rms'\nwindow_s = 1\n[[sink]]"),
    );
    let minute = Table::new(96, gaussian(&mut rng(31), 6000 * 96));
    for at in 0..100 {
        site.record(&format!("in/{}/{at}.h5", at / 10), &minute, 100.0, 0..6000, at as f64 * 60.0);
    }
    let peak = |words: &str| peak_bytes(&mut site.command(BINARY, words));
    let short = peak("batch site.toml in/0 --out short --threads 1");
    let long = peak("batch site.toml in --out long --threads 1");
    assert!(long < short + (8 << 20), "{short} bytes for 10 minutes, and {long} for 100");
    for megabytes in [110, 280] {
        let bounded = peak(&format!("batch site.toml in --out in{megabytes} --threads 20 --memory {megabytes}MB"));
        assert!(bounded < megabytes * 1_000_000, "{bounded} bytes");
    }
}

#[test]
fn the_memory_that_a_refusal_asks_for_is_enough_and_holds_on_many_threads() {
    let site = Site::new(
        "[[stage]]\ntype = 'stencil'\nexpression = 'mean(x[-100..100, -3000..3000])'\n[[sink]]\ntype = 'hdf5'",
    );
    site.archive("in", &Table::new(500, gaussian(&mut rng(0), 14_000 * 500)), 100.0, 14_000);
    let refusal = site.run("batch site.toml in --threads 4 --memory 60MB").stderr;
    let asked: u64 = refusal.split("needs ").nth(1).unwrap().split(' ').next().unwrap().parse().unwrap();
    for mebibytes in [asked, asked + 200] {
        let words = format!("batch site.toml in --out in{mebibytes} --threads 4 --memory {mebibytes}MiB");
        let peak = peak_bytes(&mut site.command(BINARY, &words));
        assert!(peak < mebibytes << 20, "{peak} bytes");
    }
}
