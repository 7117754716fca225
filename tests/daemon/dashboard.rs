//! The dashboard: what its page is sent, and what Chromium makes of that.

use std::{fs, thread, time::Duration};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    browser::Browser,
    rig::*,
    support::{T0, command::wait_for, pipeline::Table},
};

const MARKUP: &str = "<img src=x onerror=alert(1)>";

fn get(daemon: &Daemon, path: &str) -> Value {
    let (status, body) = daemon.get(path);
    assert_eq!(status, 200, "{body}");
    serde_json::from_str(&body).unwrap()
}

/// The answer once the waterfall has reached this many seconds after `T0`.
fn live_until(daemon: &Daemon, query: &str, seconds: i64) -> Value {
    let newest = || get(daemon, "/live")["columns"].as_array().unwrap().last().and_then(|column| column[0].as_i64());
    wait_for("the waterfall", || newest() >= Some(4 * (T0 + seconds) - 2));
    get(daemon, &format!("/live?{query}"))
}

fn letters(live: &Value, quarter_second: i64) -> Option<&[u8]> {
    let column = live["columns"].as_array().unwrap().iter().find(|column| column[0] == 4 * T0 + quarter_second)?;
    Some(column[1].as_str().unwrap().as_bytes())
}

fn picture(daemon: &Daemon, id: &str) -> Vec<u8> {
    let agent = ureq::Agent::config_builder().proxy(None).build().new_agent();
    let fetch = || agent.get(format!("http://{}/events/{id}/picture.png", daemon.monitor)).call().unwrap();
    wait_for("the picture", || fetch().status() == 200);
    fetch().body_mut().read_to_vec().unwrap()
}

/// Channel 3 is dead and 15 is noisy, and all have offsets and a tiny unit.
fn faulty(seconds: usize, pulses: &[usize]) -> Table {
    let mut data = data(seconds, pulses);
    for (at, value) in data.values.iter_mut().enumerate() {
        let gain = [(3, 0.0), (15, 10.0)]
            .into_iter()
            .find(|(channel, _)| *channel == at % WIDTH)
            .map_or(1.0, |(_, gain)| gain);
        *value = (*value * gain + 300.0 * (at % WIDTH) as f32) * 1e-9;
    }
    data
}

#[test]
fn the_page_is_sent_signals_gaps_faults_and_levels_and_then_only_what_is_new() {
    let (site, data) = (site(&[SOCKET, MONITOR, STAGES]), faulty(100, &[45]));
    let daemon = Daemon::start(&site);
    send(&site, packets(&data, 0..20).into_iter().chain(packets(&data, 22..90)).collect());
    let live = live_until(&daemon, "", 90);
    let (pulse, quiet) = (letters(&live, 4 * 45).unwrap(), letters(&live, 4 * 40).unwrap());
    for channel in 0..WIDTH {
        let is_right = if channel == 3 { pulse[3] == b'.' } else { pulse[channel] >= b'M' && quiet[channel] <= b'G' };
        assert!(is_right, "channel {channel} has {} and {}", pulse[channel] as char, quiet[channel] as char);
    }
    assert_eq!([79, 80, 87, 88].map(|column| letters(&live, column).is_some()), [true, false, false, true]);
    let faults = |kind: &str| Vec::from_iter((0..WIDTH).filter(|&channel| live["health"][kind][channel] == 1));
    assert_eq!((faults("dead"), faults("noisy")), (vec![3], vec![15]));
    assert!((-183..=-179).contains(&live["health"]["noise_db"][0].as_i64().unwrap()), "{}", live["health"]);

    let (event, function) = (&live["events"][0], &live["functions"][0]);
    let points = || function[1].as_array().unwrap().iter();
    let crossings: Vec<_> = points().filter(|point| point[1][0].as_f64() > Some(1.0)).map(|point| &point[0]).collect();
    assert!(function[0] == "threshold" && points().all(|point| point[1][1] == 1.0), "{function}");
    assert!(crossings.contains(&&json!(4 * (T0 + 45))) && crossings.len() <= 3, "{crossings:?} {event}");

    send(&site, packets(&data, 90..92));
    let cursor = format!("epoch={}&revision={}", live["epoch"], live["revision"]);
    let more = live_until(&daemon, &cursor, 92);
    assert!(more["start"].is_null() && more["events"] == json!([]) && more["columns"].as_array().unwrap().len() == 8);
    let slower = get(&daemon, "/live?scale=2");
    assert!(slower["start"]["column_s"][2] == 10.0 && slower["columns"].as_array().unwrap().len() == 10);
    assert_eq!([daemon.get("/live?scale=x").0, daemon.get("/events/..%2Fx/picture.png").0], [400, 404]);
}

#[test]
fn files_fill_the_waterfall_and_a_picture_outlasts_its_data_and_the_daemon() {
    let site = site(&[FOLDER, MONITOR, STAGES]);
    let daemon = Daemon::start(&site);
    let files = site.archive("in", &data(120, &[50]), RATE, 6000);
    let live = live_until(&daemon, "", 120);
    assert!((0..479).all(|column| letters(&live, column).is_some_and(|letters| !letters.contains(&b'.'))));
    let is_kept = |file: fs::DirEntry| file.path().extension().is_some_and(|extension| extension == "png");
    wait_for("a picture that nobody asked for", || {
        fs::read_dir(site.path("out/pictures")).into_iter().flatten().flatten().any(is_kept)
    });
    let id = live["events"][0]["id"].as_str().unwrap();
    let drawn = picture(&daemon, id);
    assert!(drawn.starts_with(b"\x89PNG"));
    site.run(&format!("plot out --event {id}")).exits(0);
    daemon.stop();

    fs::remove_file(site.path(&files[0])).unwrap();
    let daemon = Daemon::start(&site);
    assert_eq!(get(&daemon, "/live")["file_s"], 60.0);
    assert_eq!(get(&daemon, "/events")["events"][0]["id"], id);
    assert_eq!(picture(&daemon, id), drawn);
}

#[test]
fn an_event_that_has_not_ended_is_drawn_on_request_and_not_kept() {
    let (site, data) = (site(&[FOLDER, MONITOR, STAGES]), data(70, &[48]));
    let daemon = Daemon::start(&site);
    site.record("in/a.h5", &data, RATE, 0..5000, 0.0);
    let event = || get(&daemon, "/events")["events"][0].clone();
    wait_for("the event", || event()["status"] == "preliminary");
    let id = event()["id"].as_str().unwrap().to_owned();
    let is_cut_short = || picture(&daemon, &id).windows(9).any(|word| word == b"CUT SHORT");
    assert!(is_cut_short() && !site.path("out/pictures").exists());
    site.record("in/b.h5", &data, RATE, 5000..7000, 0.0);
    wait_for("the whole picture", || !is_cut_short());
}

#[test]
fn plot_prefers_held_data_to_a_shorter_cut_out_and_says_when_they_end_early() {
    let site = site(&[FOLDER, MONITOR, STAGES, "[cutouts]\nafter_s = 2\n"]);
    let daemon = Daemon::start(&site);
    let files = site.archive("in", &data(70, &[40]), RATE, 7000);
    wait_for("the cut-out", || !site.product_files("out", "cutouts").is_empty());
    daemon.stop();
    let is_cut_short = || {
        site.run("plot out --event last").exits(0);
        fs::read(site.path("plot.png")).unwrap().windows(9).any(|word| word == b"CUT SHORT")
    };
    assert!(!is_cut_short());
    fs::remove_file(site.path(&files[0])).unwrap();
    assert!(is_cut_short());
}

#[test]
fn the_oldest_pictures_make_room() {
    let site = site(&[SOCKET, MONITOR, STAGES]);
    let daemon = Daemon::start(&site);
    fs::create_dir(site.path("out/pictures")).unwrap();
    let old = ["2001", "2002"].map(|year| site.path(&format!("out/pictures/{year}0101T000000-0_1.png")));
    old.iter().for_each(|path| fs::File::create(path).unwrap().set_len(60_000_000).unwrap());
    send(&site, packets(&data(60, &[40]), 0..60));
    wait_for("the oldest to go", || !old[0].exists());
    assert!(old[1].exists());
    daemon.stop();
}

/// Counts a canvas's pixels for which a condition on `r`, `g`, `b` and `a` holds, short of its colour bar.
fn pixels(canvas: &str, condition: &str) -> String {
    format!(
        "((canvas) => {{
            if (!canvas) return 0;
            const all = canvas.getContext('2d').getImageData(0, 0, canvas.width - 50, canvas.height).data;
            let count = 0;
            for (let at = 0; at < all.length; at += 4) {{ const [r, g, b, a] = all.subarray(at, at + 4); count += {condition}; }}
            return count;
        }})(document.querySelector('{canvas}'))"
    )
}

#[test]
fn chromium_draws_it_keeps_names_as_text_and_says_when_it_is_stale_or_cut_off() {
    let stages = STAGES.replace("type = 'threshold'", "type = 'threshold'\nname = 'peaks'");
    let config = |listen: &str| {
        format!("{SOCKET}[array]\nname = '{MARKUP}'\n[monitor]\nlisten = '{listen}'\nstale_s = 4\n{stages}")
    };
    let (site, browser, data) = (site(&[&config("127.0.0.1:0")]), Browser::start(), faulty(200, &[100]));
    let daemon = Daemon::start(&site);
    browser.resize(1400, 900);
    browser.post("/url", json!({"url": format!("http://{}/", daemon.monitor)}));
    browser.wait_for_text("h1", MARKUP);

    let names: Vec<String> = (0..WIDTH).map(|sensor| format!("{MARKUP}{sensor}")).collect();
    let named = |seconds| {
        let mut packets = packets(&data, seconds);
        for packet in &mut packets {
            std::sync::Arc::make_mut(&mut packet.layout).columns =
                strainwatch::signal::Columns::Named(names.clone().into());
        }
        packets
    };
    send(&site, named(0..60).into_iter().chain(named(70..180)).collect());
    browser.wait_for_text("#events", "2023-11-14 23:01:40");
    browser.wait_for_text("#fault-places", &format!("Dead: {MARKUP}3."));
    let (dark, bright, gap) = ("a && r < 60 && b < 150", "r > 110 && b > g + 40", "r == 0x8c && g == 0x92");
    browser.wait_until(&format!("{} > 150000", pixels("#waterfall", dark)));
    browser.wait_until(&format!("{} > 100", pixels("#waterfall", &format!("({bright}) || (r > 230 && g > 100)"))));
    // Ten of 180 seconds, and one of 20 channels.
    browser.wait_until(&format!(
        "Math.abs({} / {} - 0.115) < 0.02",
        pixels("#waterfall", gap),
        pixels("#waterfall", dark)
    ));
    browser.wait_until(&format!("{} > 300", pixels("#functions canvas", "a > 100 && b > r + 100")));
    browser.wait_for_text("#functions", "peaks");

    browser.click("#events button");
    browser.wait_for_text("#reasons", "against a level of");
    browser.wait_until("document.querySelector('#event-picture').naturalWidth > 0");
    browser.resize(360, 740);
    browser.wait_until(
        "document.documentElement.scrollWidth <= 360 && document.querySelector('dialog').scrollWidth <= 360",
    );
    browser.click("dialog button");
    assert_eq!(browser.evaluate("document.querySelectorAll('img').length"), 1);

    browser.wait_for_text("#state", "Stale");
    browser.wait_for_text("#troubles", "No data have come for");

    let requests = "performance.getEntriesByType('resource').length";
    let hide = |is_hidden: bool| {
        browser.evaluate(&format!(
            "Object.defineProperty(document, 'hidden', {{value: {is_hidden}, configurable: true}}).dispatchEvent(new Event('visibilitychange'))"
        ))
    };
    hide(true);
    thread::sleep(Duration::from_millis(500));
    let before = browser.evaluate(requests);
    thread::sleep(Duration::from_millis(3000));
    assert_eq!(browser.evaluate(requests), before);
    hide(false);

    // A link that is down gives no answer at all, while a daemon that is down gives a refusal.
    daemon.signal(Signal::STOP);
    browser.wait_for_text("#state", "No connection");
    daemon.signal(Signal::CONT);
    browser.wait_for_text("#state", "Stale");
    site.write("site.toml", config(&daemon.monitor).replace("stale_s = 4", "stale_s = 60"));
    daemon.stop();
    browser.wait_for_text("#troubles", "The daemon does not answer");
    let _daemon = Daemon::start(&site);
    browser.wait_for_text("#tiles", "23:02:59");
    browser.wait_for_text("#state", "Waiting for data");
    send(&site, named(180..200));
    browser.wait_for_text("#tiles", "23:03:19");
    browser.wait_until("document.querySelector('#events').children.length == 1 && document.body.className != 'lost'");
    assert_eq!(browser.errors(), [] as [Value; 0]);
}
