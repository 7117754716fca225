//! Products through the commands: `batch`, `run` and `cut`.

use std::fs;

use strainwatch::{
    formats,
    signal::{Event, Status},
    sinks::Cutouts,
};

use crate::{
    driver::{RATE_HZ, variable},
    rig::Daemon,
    support::{
        command::{Site, wait_for},
        gaussian,
        pipeline::{Table, start},
        rng,
    },
};

const LIVE: &str = "[source]\ntype = \"directory\"\npath = \"in\"\n[monitor]\nlisten = \"127.0.0.1:0\"\n";
const STACKS: &str = "[[stage]]\ntype = \"interferometry\"\nsources = [1]\nsegment_s = 10\nstack_s = 700\n[[sink]]\nname = \"kept\"\ntype = \"hdf5\"\ninput = \"interferometry\"\n";
const EVENTS: &str = "[[stage]]\ntype = \"threshold\"\ninput = \"source\"\nlevel = 50\n[cutouts]\nbefore_s = 2\nafter_s = 6\nmax_per_day = 2\n";

/// Noise with spikes at 28, 50 and 70 s.
fn data(seconds: usize) -> Table {
    let mut data = Table::new(5, gaussian(&mut rng(0), 5 * 50 * seconds));
    [1400, 2500, 3500].into_iter().for_each(|row| data.fill(row..row + 1, 0..1, 100.0));
    data
}

/// The rows of `data` that each file in a list holds, bit for bit.
fn rows_held(files: &[std::path::PathBuf], data: &Table) -> Vec<(usize, usize)> {
    let held = files.iter().map(|path| {
        let recording = formats::open(path, &Default::default()).unwrap().unwrap();
        let (first, count) = (recording.header().runs[0].start.since(start()) * RATE_HZ, recording.header().rows());
        let first = first.round() as usize;
        let block = recording.read(0..count, 0..5).unwrap();
        assert!(block.samples.bytes() == bytemuck::cast_slice::<_, u8>(&data.values[first * 5..][..count * 5]));
        (first, first + count)
    });
    held.collect()
}

#[test]
fn stacks_over_tasks_and_gaps_are_the_same_on_any_threads_and_after_a_resume() {
    let site = Site::new(STACKS);
    let files = site.archive("in", &data(3000), RATE_HZ, 5000);
    fs::remove_file(site.path(&files[4])).unwrap();
    site.run("batch site.toml in --out one --threads 1").exits(0);
    site.run("batch site.toml in --out two --threads 2 --end 2023-11-14T23:20:00").exits(0);
    site.run("batch site.toml in --out two --threads 2").exits(0);
    let [one, two] = ["one", "two"].map(|out| {
        Vec::from_iter(
            site.product_files(out, "kept").iter().map(|path| [variable(path, "count"), variable(path, "correlation")]),
        )
    });
    assert_eq!(one, two);
    assert_eq!((one.len(), one.iter().map(|[count, _]| count[[0, 4]]).sum::<f64>()), (5, 290.0));
}

#[test]
fn a_batch_cuts_out_the_first_events_of_a_day_and_cut_any_span() {
    let (site, data) = (Site::new(EVENTS), data(100));
    site.record("in/a.h5", &data, RATE_HZ, 0..1500, 0.0);
    site.record("in/b.h5", &data, RATE_HZ, 1500..2600, 0.0);
    site.record("in/c.h5", &data, RATE_HZ, 2700..5000, 0.0);
    for _ in 0..2 {
        site.run("batch site.toml in").exits(0);
        assert_eq!(rows_held(&site.product_files("out", "cutouts"), &data), [(1300, 1700), (2400, 2600), (2700, 2800)]);
    }
    let cut = site.run("cut site.toml in --start 2023-11-14T23:01:30 --end 2023-11-15 --to asked").exits(0);
    assert_eq!(rows_held(&[site.path(cut.stdout.trim())], &data), [(4500, 5000)]);
    site.run("cut site.toml in --start 2024-01-01 --end 2024-01-02").fails_with(&["no data", "2023-11-14T23:01:40"]);
}

#[test]
fn cut_names_an_unreadable_file_and_keeps_the_rest() {
    let (site, data) = (Site::new(EVENTS), data(100));
    let files = site.archive("in", &data, RATE_HZ, 2500);
    site.write(&files[1], &fs::read(site.path(&files[1])).unwrap()[..3000]);
    let cut = site.run("cut site.toml in --start 2023-11-14T23:00:40 --end 2023-11-15").exits(3);
    assert!(cut.stderr.contains(&format!("skipped {}", files[1])), "{}", cut.stderr);
    assert_eq!(rows_held(&[site.path(cut.stdout.trim())], &data), [(2000, 2500)]);
}

/// A daemon that has failed to read the first of the two files of a cut-out, and that file's bytes.
fn after_a_failed_read(site: &Site, data: &Table) -> (Daemon, Vec<u8>) {
    site.record("in/a.h5", data, RATE_HZ, 0..1500, 0.0);
    let (daemon, bytes) = (Daemon::start(site), fs::read(site.path("in/a.h5")).unwrap());
    daemon.wait_until(30);
    fs::remove_file(site.path("in/a.h5")).unwrap();
    site.record("in/b.h5", data, RATE_HZ, 1500..2400, 0.0);
    daemon.wait_for_log("is tried again");
    assert!(site.product_files("out", "cutouts").is_empty());
    (daemon, bytes)
}

#[test]
fn a_cut_out_waits_for_a_file_that_comes_back() {
    let (site, data) = (Site::new(&format!("{LIVE}{EVENTS}")), data(100));
    let (daemon, bytes) = after_a_failed_read(&site, &data);
    site.write("in/a.h5", bytes);
    wait_for("the cut-out", || !site.product_files("out", "cutouts").is_empty());
    assert_eq!(daemon.metric("incomplete_cutouts_total"), 0.0);
    daemon.stop();
    assert_eq!(rows_held(&site.product_files("out", "cutouts"), &data), [(1300, 1700)]);
}

#[test]
fn a_cut_out_keeps_what_can_be_read_in_the_end() {
    let (site, data) = (Site::new(&format!("{LIVE}{EVENTS}")), data(100));
    after_a_failed_read(&site, &data).0.stop();
    assert_eq!(rows_held(&site.product_files("out", "cutouts"), &data), [(1500, 1700)]);
}

#[test]
fn drills_and_rejected_candidates_get_no_cut_out() {
    let site = Site::new(EVENTS);
    site.archive("in", &data(100), RATE_HZ, 5000);
    site.run("batch site.toml in").exits(0);
    let (event, cutouts) = (site.events("out").remove(0), Cutouts::default());
    let events = [event.clone(), Event { test: true, ..event.clone() }, Event { status: Status::Retracted, ..event }];
    assert_eq!(events.map(|event| cutouts.span(&event).is_some()), [true, false, false]);
}

#[test]
fn the_daemon_keeps_stacks_and_cut_outs_over_a_stop_and_a_kill() {
    let (site, data) = (Site::new(&format!("{LIVE}{}{EVENTS}", STACKS.replace("700", "3600"))), data(700));
    let cut_outs = || site.product_files("out", "cutouts");
    let count = || site.product_files("out", "kept").first().map_or(0.0, |path| variable(path, "count")[[0, 4]]);
    site.record("in/a.h5", &data, RATE_HZ, 0..2250, 0.0);
    let daemon = Daemon::start(&site);
    wait_for("the first cut-out", || cut_outs().len() == 1);
    daemon.stop();
    assert_eq!(count(), 4.0);

    site.record("in/b.h5", &data, RATE_HZ, 2250..31_000, 0.0);
    let daemon = Daemon::start(&site);
    wait_for("the save at ten minutes", || count() == 60.0);
    drop(daemon);

    site.record("in/c.h5", &data, RATE_HZ, 31_000..35_000, 0.0);
    site.write(
        "site.toml",
        fs::read_to_string(site.path("site.toml")).unwrap()
            + "[[sink]]\ntype = \"hdf5\"\ninput = \"source\"\nfile_s = 100\n",
    );
    let daemon = Daemon::start(&site);
    wait_for("the last rows", || {
        site.product_files("out", "hdf5").last().is_some_and(|path| path.to_string_lossy().contains("T2310"))
    });
    daemon.stop();
    assert_eq!((count(), rows_held(&cut_outs(), &data)), (70.0, vec![(1300, 1700), (2400, 2800)]));
}

#[test]
fn the_daemon_holds_its_quota() {
    let site =
        Site::new(&format!("{LIVE}[[sink]]\nname = \"kept\"\ntype = \"hdf5\"\nfile_s = 10\n[quota]\nmax_gb = 1e-4"));
    let files = site.archive("in", &data(100), RATE_HZ, 5000);
    let daemon = Daemon::start(&site);
    wait_for("the last file", || {
        site.product_files("out", "kept").last().is_some_and(|path| path.to_string_lossy().contains("T230130"))
    });
    daemon.stop();
    let bytes: u64 = site.product_files("out", "kept").iter().map(|path| path.metadata().unwrap().len()).sum();
    assert!((50_000..=100_000).contains(&bytes) && site.path(&files[0]).exists(), "{bytes} bytes");
}
