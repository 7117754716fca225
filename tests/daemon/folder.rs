//! The watched folder.

use std::{
    fs::{self, File},
    os::unix::fs::{FileExt, symlink},
    thread::sleep,
    time::{Duration, SystemTime},
};

use strainwatch::{
    archive::{Archive, PieceReader},
    config::Config,
    stages::Registry,
};

use crate::{
    rig::*,
    support::{command::wait_for, pipeline::start, rng},
};

const PULSES: [usize; 4] = [19, 45, 80, 101];

#[test]
fn files_arrive_in_every_way_and_only_new_ones_alert() {
    let hook = Webhook::start(true);
    let site = site(&[FOLDER, MONITOR, STAGES, &hook.table()]);
    let parts = site.archive("parts", &data(120, &PULSES), RATE, 1000);
    let target = |index: usize| site.path(&format!("in/{}.h5", 99 - index));
    (0..3).for_each(|index| _ = fs::copy(site.path(&parts[index]), target(index)).unwrap());
    let daemon = Daemon::start(&site);
    daemon.wait_until(30);
    for (index, part) in parts.iter().map(|part| site.path(part)).enumerate().skip(3) {
        match index % 5 {
            0 => _ = fs::copy(part, target(index)).unwrap(),
            1 => fs::hard_link(part, target(index)).unwrap(),
            2 => {
                // As `rsync -a` does it.
                fs::copy(part, site.path("in/.x.h5.Ab12")).unwrap();
                File::open(site.path("in/.x.h5.Ab12")).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
                fs::rename(site.path("in/.x.h5.Ab12"), target(index)).unwrap();
            }
            3 => site.write(&format!("in/day {index}/a/b.H5"), fs::read(part).unwrap()),
            _ => {
                // Preallocated, and half written for longer than it takes to settle.
                let (bytes, file) = (fs::read(part).unwrap(), File::create(target(index)).unwrap());
                let hole = bytes.len() / 3..bytes.len() / 2;
                file.write_all_at(&bytes[..hole.start], 0).unwrap();
                file.write_all_at(&bytes[hole.end..], hole.end as u64).unwrap();
                sleep(Duration::from_millis(1500));
                file.write_all_at(&bytes[hole.clone()], hole.start as u64).unwrap();
            }
        }
    }
    daemon.wait_until(120);
    assert_eq!(daemon.metric("unreadable_files_total") + daemon.metric("late_files_total"), 0.0);
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..12_000);
    assert_eq!(hook.heard(), PULSES[1..]);
}

#[test]
fn a_folder_without_notifications_is_scanned() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    let parts = site.archive("parts", &data(60, &[19, 45]), RATE, 2000);
    // Notifications come for the links, which lead nowhere yet, and none for what they lead to.
    (0..3).for_each(|index| {
        symlink(site.path(&format!("share/{index}.h5")), site.path(&format!("in/{index}.h5"))).unwrap()
    });
    let daemon = Daemon::start(&site);
    parts
        .iter()
        .enumerate()
        .for_each(|(index, part)| site.write(&format!("share/{index}.h5"), fs::read(site.path(part)).unwrap()));
    daemon.wait_until(60);
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..6000);
}

#[test]
fn bad_files_are_named_counted_and_taken_once_mended() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    let parts = site.archive("parts", &data(60, &[19, 45]), RATE, 2000);
    let bytes = |index: usize| fs::read(site.path(&parts[index])).unwrap();
    let daemon = Daemon::start(&site);
    site.write("in/README.txt", "Field log");
    site.write("in/a.h5", bytes(0));
    site.write("in/b.h5", &bytes(1)[..5000]);
    daemon.wait_for_log("b.h5");
    site.write("in/b.h5", bytes(1));
    site.write("in/c.h5", bytes(2));
    daemon.wait_until(60);
    assert_eq!(daemon.metric("unreadable_files_total"), 1.0);
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..6000);
}

#[test]
fn a_late_file_is_reported_and_catalogued_without_an_alert_and_a_copy_is_ignored() {
    let hook = Webhook::start(true);
    let (site, data) = (site(&[FOLDER, MONITOR, STAGES, &hook.table()]), data(120, &[19, 50, 101]));
    let daemon = Daemon::start(&site);
    site.record("in/a.h5", &data, RATE, 0..4000, 0.0);
    site.record("in/c.h5", &data, RATE, 5500..9000, 0.0);
    daemon.wait_until(90);
    site.record("in/b.h5", &data, RATE, 4000..5500, 0.0);
    daemon.wait_for_log("b.h5 is late");
    fs::copy(site.path("in/a.h5"), site.path("in/a copy.h5")).unwrap();
    daemon.wait_for_metric("duplicate_files_total", 1.0);
    site.record("in/d.h5", &data, RATE, 8900..12_000, 0.0);
    daemon.wait_until(120);
    daemon.wait_for_backfill();
    assert_eq!(daemon.metric("segments_total"), 1.0);
    daemon.stop();
    assert_eq!((pulses(&site.events("out")), hook.heard()), (vec![19, 50, 101], vec![19, 101]));
    let kept = site.product("out", "kept", RATE);
    assert!(kept.rows() == (0..12_000) && kept.values.iter().all(|value| value.is_finite()));
}

#[test]
fn a_rewritten_file_is_processed_again_and_overwrites_no_product() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    let daemon = Daemon::start(&site);
    site.archive("in", &data(60, &[]), RATE, 2000);
    daemon.wait_until(60);
    let mut other = data(60, &[30]);
    other.values.iter_mut().for_each(|value| *value = -*value);
    site.record("in/part_000002000.h5", &other, RATE, 2000..4000, 0.0);
    daemon.wait_for_log("was rewritten");
    daemon.wait_for_backfill();
    daemon.stop();
    assert_eq!((pulses(&site.events("out")), site.product_files("out", "kept").len()), (vec![30], 4));
}

#[test]
fn one_file_from_the_future_does_not_make_the_rest_late() {
    let hook = Webhook::start(true);
    let (site, data) = (site(&[FOLDER, MONITOR, STAGES, &hook.table()]), data(90, &[75]));
    let daemon = Daemon::start(&site);
    for (index, late_s) in [0.0, 3e7, 0.0].into_iter().enumerate() {
        site.record(&format!("in/{index}.h5"), &data, RATE, index * 3000..index * 3000 + 3000, late_s);
        daemon.wait_for_metric("files_total", index as f64 + 1.0);
    }
    wait_for("the alert", || hook.heard() == [75]);
}

#[test]
fn stops_and_crashes_lose_and_repeat_nothing() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    // Each pulse is still open where its file ends.
    let pulses: Vec<_> = (1..16).map(|index| 15 * index - 1).collect();
    let (parts, mut rng) = (site.archive("parts", &data(240, &pulses), RATE, 500), rng(1));
    let mut daemon = Daemon::start(&site);
    for (index, part) in parts.iter().enumerate() {
        fs::copy(site.path(part), site.path(&format!("in/{index}.h5"))).unwrap();
        sleep(Duration::from_millis(rng.u64(..15)));
        if index % 6 == 2 {
            daemon.wait_until(5 * index + 5);
        }
        if index % 3 == 2 {
            if rng.u8(..3) == 0 {
                daemon.stop()
            } else {
                drop(daemon)
            }
            daemon = Daemon::start(&site);
        }
    }
    daemon.wait_until(240);
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..24_000);
}

#[test]
fn a_file_that_grows_in_place_gives_its_new_rows() {
    let (site, data) = (site(&[FOLDER, MONITOR, STAGES]), data(90, &[19, 45, 80]));
    let daemon = Daemon::start(&site);
    for seconds in [30, 31, 60, 90] {
        site.record("parts/a.h5", &data, RATE, 0..seconds * 100, 0.0);
        site.write("in/a.h5", fs::read(site.path("parts/a.h5")).unwrap());
        daemon.wait_until(seconds);
    }
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..9000);
}

/// The daemon runs in this process, so that the test's reader stands for the painter's, or any other.
#[test]
fn rows_that_are_added_while_any_reader_has_the_file_open_are_not_lost() {
    let (site, data) = (site(&[FOLDER, STAGES]), data(90, &[19, 70]));
    let grow = |seconds: usize| {
        site.record("parts/a.h5", &data, RATE, 0..seconds * 100, 0.0);
        site.write("in/a.h5", fs::read(site.path("parts/a.h5")).unwrap());
    };
    grow(30);
    let config = Config::load(&site.path("site.toml"), &Registry::default()).unwrap();
    let (array, daemon) = (config.array.clone(), strainwatch::daemon::Daemon::start(config).unwrap());
    let has_reached = |seconds: f64| daemon.status().snapshot().data_time > Some(start().plus(seconds - 0.1));
    wait_for("the first rows", || has_reached(30.0));

    fs::hard_link(site.path("in/a.h5"), site.path("another name.h5")).unwrap();
    let (archive, mut reader) =
        (Archive::scan(&[site.path("another name.h5")], &array).unwrap(), PieceReader::new(&array));
    let segment = &archive.segments[0];
    segment.read(&mut reader, segment.pieces[0].rows.clone()).unwrap().unwrap();
    grow(90);
    sleep(Duration::from_secs(1));
    drop(reader);
    wait_for("the added rows", || has_reached(90.0));
    daemon.stop().unwrap();
    assert_eq!(pulses(&site.events("out")), [19, 70]);
}

#[test]
fn a_short_late_file_gets_its_lead_in_from_its_neighbours() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    let parts = site.archive("parts", &data(80, &[19, 49]), RATE, 400);
    let arrive = |part: &String| fs::hard_link(site.path(part), site.path(&part.replace("parts", "in"))).unwrap();
    let daemon = Daemon::start(&site);
    parts[..12].iter().chain(&parts[13..]).for_each(arrive);
    daemon.wait_until(80);
    arrive(&parts[12]);
    daemon.wait_for_log("is late");
    daemon.wait_for_backfill();
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..5200);
}

#[test]
fn jitter_is_jitter_when_older_files_are_deleted() {
    let (site, data) = (site(&[FOLDER, MONITOR, STAGES]), data(60, &[31, 52]));
    let daemon = Daemon::start(&site);
    for index in 0..6 {
        let name = format!("in/{index}.h5");
        site.record(&name, &data, RATE, index * 1000..index * 1000 + 1000, [0.0, -0.012, 0.004][index % 3]);
        daemon.wait_until(10 * index + 10);
        fs::remove_file(site.path(&name)).unwrap();
    }
    assert_eq!(daemon.metric("segments_total"), 1.0);
    daemon.stop();
    assert_eq!(pulses(&site.events("out")), [31, 52]);
}

#[test]
fn a_restart_finds_files_that_were_moved_or_are_away_for_a_while() {
    for returns_to in ["in/day", "in/done"] {
        let site = site(&[FOLDER, MONITOR, &STAGES.replace("file_s = 20", "file_s = 600")]);
        site.archive("in/day", &data(60, &[19, 45]), RATE, 2000);
        let daemon = Daemon::start(&site);
        daemon.wait_until(60);
        wait_for("the commit", || site.events("out").len() == 2);
        sleep(Duration::from_millis(300));
        drop(daemon);
        fs::rename(site.path("in/day"), site.path("away")).unwrap();
        let daemon = Daemon::start(&site);
        sleep(Duration::from_millis(500));
        fs::rename(site.path("away"), site.path(returns_to)).unwrap();
        daemon.wait_until(60);
        daemon.stop();
        assert_as_in_batch(&site, "in", 0..6000);
    }
}
