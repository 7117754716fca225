//! Packets on the timeline, the spool, and alerts.

use strainwatch::signal::Status;

use crate::{
    rig::*,
    support::{
        command::wait_for,
        pipeline::{Table, assert_close},
        rng,
    },
};

const RAW: &str = "[[sink]]\nname = 'raw'\ntype = 'hdf5'\ninput = 'source'\n";

#[test]
fn jitter_repeats_and_wild_stamps_change_no_sample_and_a_lost_packet_is_a_gap() {
    let (site, mut data, mut rng) = (site(&[SOCKET, MONITOR, STAGES, RAW]), data(120, &[45, 63, 101]), rng(1));
    let mut sent = Vec::new();
    for half in (0..240).filter(|&half| half != 120) {
        let jitter_s = if half == 0 { 0.0 } else { (rng.f64() - 0.5) * 0.004 };
        let wild_s = [(50, 1e8), (70, -1e8), (150, 20.0), (170, -3.0)]
            .iter()
            .find(|wild| wild.0 == half)
            .map_or(0.0, |wild| wild.1);
        let first = half * 50 - if half == 30 { 20 } else { 0 };
        sent.extend(vec![packet(&data, first..half * 50 + 50, jitter_s + wild_s); if half == 90 { 2 } else { 1 }]);
    }
    let daemon = Daemon::start(&site);
    send(&site, sent);
    daemon.wait_until(120);
    assert_eq!(["segments_total", "gaps_total", "wild_stamps_total"].map(|name| daemon.metric(name)), [1.0, 1.0, 4.0]);
    daemon.stop();
    data.fill(6000..6050, 0..WIDTH, f32::NAN);
    assert_close(&site.product("out", "raw", RATE), 0..12_000, |row, column| data.at(row, column).into());
    // The one at 63 s shows that the noise statistics outlived the gap.
    assert_eq!(pulses(&site.events("out")), [45, 63, 101]);
}

#[test]
fn a_clock_step_starts_a_segment_and_overwrites_no_product() {
    let (site, data) = (site(&[SOCKET, MONITOR, STAGES]), data(80, &[15, 70]));
    let stepped = (80..160).map(|half| packet(&data, half * 50..half * 50 + 50, -40.0));
    let daemon = Daemon::start(&site);
    send(&site, packets(&data, 0..40).into_iter().chain(stepped).collect());
    daemon.wait_for_log("a step back in time");
    daemon.stop();
    assert_eq!((pulses(&site.events("out")), site.product_files("out", "kept").len()), (vec![15, 30], 4));
}

#[test]
fn a_stage_that_no_longer_fits_is_switched_off_and_the_rest_runs_on() {
    let narrowing =
        "[[stage]]\ntype = 'select'\ninput = 'source'\nlast_channel = 15\n[[sink]]\ntype = 'hdf5'\ninput = 'select'\n";
    let (site, wide) = (site(&[SOCKET, MONITOR, STAGES, narrowing]), data(60, &[15, 45]));
    let narrow = Table::new(10, wide.values.chunks(WIDTH).flat_map(|row| &row[..10]).copied().collect());
    let daemon = Daemon::start(&site);
    send(&site, [packets(&wide, 0..30), packets(&narrow, 30..60)].concat());
    daemon.wait_until(60);
    assert!(matches!(daemon.get("/healthz"), (503, text) if text.contains("last_channel")));
    daemon.stop();
    assert_eq!(pulses(&site.events("out")), [15, 45]);
}

#[test]
fn a_crash_is_recomputed_from_the_spool_and_alerts_outlive_it_and_an_outage() {
    let hook = Webhook::start(false);
    let (site, data) = (site(&[SOCKET, MONITOR, STAGES, &hook.table()]), data(120, &[19, 49, 101]));
    site.archive("parts", &data, RATE, 6000);
    for seconds in [0..50, 50..77] {
        let daemon = Daemon::start(&site);
        send(&site, packets(&data, seconds.clone()));
        daemon.wait_until(seconds.end);
        wait_for("the spool", || daemon.metric("spool_bytes") >= (seconds.end * 100 * WIDTH * 4) as f64);
        assert!(!daemon.log().contains("hush") && !daemon.get("/metrics").1.contains("hush"));
    }
    let daemon = Daemon::start(&site);
    hook.come_up();
    send(&site, packets(&data, 77..120));
    daemon.wait_until(120);
    wait_for("the final alerts", || hook.revisions().iter().filter(|event| event.status == Status::Final).count() == 3);
    daemon.stop();
    assert_as_in_batch(&site, "parts", 0..12_000);
    assert_eq!(hook.heard(), [19, 49, 101]);
    for pair in hook.revisions().windows(2) {
        assert!(pair[0].time < pair[1].time || pair[0].revision < pair[1].revision, "{pair:#?}");
    }
    assert!(
        site.product_files("out", "kept")
            .iter()
            .all(|path| !std::fs::read(path).unwrap().windows(4).any(|bytes| bytes == b"hush"))
    );
}

#[test]
fn the_spool_keeps_to_its_size_and_holds_a_replay_back_rather_than_shed_it() {
    let site = site(&[SOCKET, MONITOR, "[storage]\nspool_gb = 0.002\n", STAGES]);
    let data = data(1200, &[600, 1190]);
    let daemon = Daemon::start(&site);
    send(&site, packets(&data, 0..1200));
    daemon.wait_until(1200);
    assert_eq!(daemon.metric("shed_rows_total"), 0.0);
    daemon.stop();
    let sizes =
        std::fs::read_dir(site.path("out/spool")).unwrap().map(|entry| entry.unwrap().metadata().unwrap().len());
    assert!((1_500_000..2_100_000).contains(&sizes.sum::<u64>()));
    assert_eq!(pulses(&site.events("out")), [600, 1190]);
}

#[test]
fn data_from_before_1970_and_a_step_with_no_spool_are_taken() {
    let (site, data) = (site(&[SOCKET, MONITOR, "[storage]\nspool_gb = 0\n", STAGES]), data(80, &[15, 70]));
    let shifted = |halves: std::ops::Range<usize>, late_s| {
        halves.map(|half| packet(&data, half * 50..half * 50 + 50, late_s)).collect()
    };
    let daemon = Daemon::start(&site);
    send(&site, shifted(0..80, -1.8e9));
    daemon.wait_for_metric("events_total{detector=\"threshold\"}", 1.0);
    daemon.stop();
    let daemon = Daemon::start(&site);
    send(&site, shifted(80..160, -1.8e9 - 35.0));
    daemon.wait_for_log("a step back in time");
    daemon.stop();
    assert_eq!(site.events("out").len(), 2);
}

#[test]
fn single_rows_that_come_in_a_rush_keep_their_values_whatever_their_scales() {
    let (site, data) = (site(&[SOCKET, MONITOR, RAW]), data(30, &[]));
    let scale = |row: usize| if row % 700 < 400 { 1.0 } else { 4.0 };
    let scaled = |row: usize| {
        let mut packet = packet(&data, row..row + 1, 0.0);
        std::sync::Arc::make_mut(&mut packet.block).scale = scale(row);
        packet
    };
    let daemon = Daemon::start(&site);
    send(&site, (0..3000).map(scaled).collect());
    daemon.wait_until(30);
    daemon.stop();
    assert_close(&site.product("out", "raw", RATE), 0..2990, |row, column| {
        f64::from(data.at(row, column)) * scale(row as usize)
    });
}
