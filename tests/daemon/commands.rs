//! `demo`, `info`, `check`, `events`, and the example configurations.

use std::fs;

use crate::{rig::*, support::command::Site};

#[test]
fn the_demo_finds_its_quakes_and_ends() {
    let site = Site::new("");
    let printed = site.run("demo --out demo").exits(0).stdout;
    let quakes = printed.lines().filter(|line| line.contains("quake, ")).count();
    assert!(
        quakes >= 5 && printed.contains(&format!("{quakes} of {quakes} earthquakes found, 0 false alarms")),
        "{printed}"
    );
    assert!(printed.contains("dashboard is at http://127.0.0.1:"), "{printed}");
    assert!(site.events("demo").len() >= quakes);
    site.run("demo --out demo").fails_with(&["not empty"]);
}

#[test]
fn every_example_configuration_finds_simulated_quakes() {
    let site = Site::new("");
    site.run("simulate fibre --duration-s 150 --min-size 20 --channels 300 --rate-hz 500").exits(0);
    let paths =
        fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/configs")).unwrap().map(|entry| entry.unwrap().path());
    for (index, path) in paths.filter(|path| path.extension().is_some_and(|extension| extension == "toml")).enumerate()
    {
        site.write("site.toml", fs::read(&path).unwrap());
        site.run("check site.toml").exits(0);
        site.run("check site.toml --data fibre").exits(0);
        site.run(&format!("batch site.toml fibre --out out{index}")).exits(0);
        assert!(site.events(&format!("out{index}")).len() >= 3, "{}", path.display());
    }
}

#[test]
fn info_on_a_folder_tells_its_faults() {
    let (site, data) = (Site::new(""), data(100, &[]));
    for (name, rows, late_s) in
        [("z", 0..1000, 0.0), ("y", 900..2000, 0.0), ("x", 2500..3000, 0.0), ("w", 5000..6000, -22.0)]
    {
        site.record(&format!("in/{name}.h5"), &data, RATE, rows, late_s);
    }
    site.record("in/faster.h5", &data, 200.0, 0..1000, 300.0);
    site.write("in/broken.h5", &fs::read(site.path("in/z.h5")).unwrap()[..3000]);
    let outcome = site.run("info in").exits(3);
    for words in ["(5 s)", "(262 s)", "y.h5: 1.000 s repeat", "w.h5: 2.000 s overlap in/x.h5", "20 channels at 200 Hz"]
    {
        assert!(outcome.stdout.contains(words), "{words}: {}", outcome.stdout);
    }
    assert!(outcome.stderr.contains("broken.h5"));
    let json: serde_json::Value = serde_json::from_str(&site.run("info in/x.h5 --json").exits(0).stdout).unwrap();
    assert!(
        json["samples"] == 500 && json["start"] == "2023-11-14T23:00:25.000000Z" && json["unit"].is_null(),
        "{json}"
    );
    site.run("info site.toml").fails_with(&["site.toml"]);
}

#[test]
fn check_shows_the_ghost_zones_and_what_is_unused() {
    let site = Site::new(
        "[[stage]]\ntype = 'resample'\nrate_hz = 20\n[[stage]]\ntype = 'select'\n[[sink]]\ntype = 'hdf5'\ninput = 'resample'",
    );
    site.archive("in", &data(10, &[]), RATE, 1000);
    let printed = site.run("check site.toml --data in").exits(0).stdout;
    let line = |stage: &str| printed.lines().find(|line| line.starts_with(stage)).unwrap();
    assert!(
        line("resample").contains("20 Hz")
            && line("resample").contains(" samples")
            && line("select").contains("unused"),
        "{printed}"
    );
}

#[test]
fn init_names_the_folder_that_it_watches_and_check_the_file_that_does_not_fit() {
    let site = Site::new("");
    site.record("in/fast.h5", &data(60, &[]), RATE, 0..6000, 0.0);
    let outcome = site.run("init in/fast.h5").exits(0);
    assert!(outcome.stderr.contains("watch the whole of") && !site.run("init in").stderr.contains("watch"));
    site.write("site.toml", outcome.stdout);
    site.record("in/slow.h5", &data(1, &[]), 1.0, 0..100, 100.0);
    site.run("check site.toml").fails_with(&["slow.h5", "--data"]);
}

#[test]
fn events_are_filtered_and_names_stay_text() {
    let site = site(&["[array]\nname = '=<b>&'\n", STAGES]);
    site.archive("in", &data(60, &[19, 45]), RATE, 6000);
    site.run("batch site.toml in").exits(0);
    assert_eq!(pulses(&site.events("out --start 2023-11-14T23:00:30")), [45]);
    assert_eq!(site.events("out --min-score 1000"), []);
    assert_eq!(site.run("events out --format csv").exits(0).stdout.matches(",'=<b>&,").count(), 2);
    assert!(!site.run("events out --format quakeml").exits(0).stdout.contains("<b>"));
    site.run("events in").fails_with(&["no catalogue"]);
}
