//! `templates build` and `templates list`.

use std::fs;

use strainwatch::stages::template_match::Template;

use crate::scene::{BAND, MATCH, RATE, add, at, bank, build, detect, noise, origin_time, site, site_of, waveform};

#[test]
fn a_template_finds_itself_at_its_catalogue_time_and_sizes_its_repeats() {
    let site = site("", 180, &[(1, 50.0, 8.0), (1, 90.37, 0.5), (1, 130.0, 80.0)]);
    build(&site, &format!("time,mag\n{},2.0\n", at(38.0))).exits(0);
    let events = detect(&site);
    assert_eq!(Vec::from_iter(events.iter().map(origin_time)), [38.0, 78.37, 118.0].map(at));
    for (event, want) in events.iter().zip([2.0, 0.8, 3.0]) {
        let got = event.details["magnitude"].as_f64().unwrap();
        assert!((got - want).abs() < 0.08, "{got} for {want}");
    }
}

#[test]
fn the_noise_of_a_weak_template_does_not_shrink_magnitudes() {
    let site = site("", 150, &[(1, 50.0, 2.0), (1, 110.0, 20.0)]);
    site.write("catalogue.csv", format!("time,mag\n{},1\n{},\n", at(48.0), at(70.0)));
    site.run("templates build site.toml in --catalog catalogue.csv --min-snr 1.3 --search-s 20").exits(0);
    let got = Vec::from_iter(detect(&site).iter().map(|event| event.details["magnitude"].as_f64().unwrap()));
    assert!(got.len() == 2 && (got[0] - 1.0).abs() < 0.011 && (got[1] - 2.0).abs() < 0.06, "{got:?}");
}

#[test]
fn picks_follow_a_long_fibre_past_traffic_and_weights_follow_the_signal() {
    let (mut data, spacing_m) = (noise(200, 120), 200.0);
    let arrival_s = |channel: usize| 55.0 + (channel as f64 * spacing_m - 12e3).hypot(8e3) / 3300.0;
    let size = |channel: usize| {
        if channel >= 180 {
            0.0
        } else if channel.is_multiple_of(4) {
            3.0
        } else {
            9.0
        }
    };
    add(&mut data, 1, arrival_s, size);
    add(&mut data, 2, |_| 44.0, |channel| if (100..103).contains(&channel) { 300.0 } else { 0.0 });
    data.fill(0..12_000, 7..8, 0.0);
    let site = site_of(&format!("[array]\nspacing_m = {spacing_m}"), &data);
    build(&site, &format!("time\n{}\n", at(40.0))).exits(0);

    let [template] = &bank(&site)[..] else { panic!("one template") };
    for channel in (0..178).filter(|&channel| channel != 7) {
        let start_s = 40.0 + template.origin_offset_s.unwrap() + template.moveouts[channel] as f64 / RATE;
        let lead_s = arrival_s(channel) - start_s;
        assert!((0.0..0.9).contains(&lead_s), "channel {channel} starts {lead_s} s before its arrival");
    }
    assert!(template.weights[7] == 0.0 && template.weights[180..].iter().all(|&weight| weight == 0.0));
    assert!(template.weights[20] > 0.0 && template.weights[21] > 2.0 * template.weights[20]);
    assert_eq!(Vec::from_iter(detect(&site).iter().map(origin_time)), [at(40.0)]);
}

#[test]
fn each_event_without_a_template_gets_its_reason() {
    let site = site("", 300, &[(1, 50.0, 6.0), (1, 100.0, 12.0), (2, 150.0, 8.0)]);
    let rows = [(48.0, 1.7), (98.0, 2.0), (148.0, 1.5), (200.0, 1.0), (9000.0, 3.0)];
    let rows: String = rows.map(|(time, magnitude)| format!("{},{magnitude}\n", at(time))).concat();
    let lines = build(&site, &format!("time,mag\n{rows}31st of never,1\n")).exits(0).stdout;
    let line = |start: String| lines.lines().find(|line| line.starts_with(&start)).unwrap();
    for (time, words) in [(48.0, "near-duplicate"), (98.0, "built"), (200.0, "--min-snr"), (9000.0, "no data")] {
        assert!(line(at(time).to_string()).contains(words), "{lines}");
    }
    assert!(line("line 7".into()).contains("31st of never"), "{lines}");
    assert_eq!(Vec::from_iter(bank(&site).iter().map(|template| template.magnitude)), [Some(2.0), Some(1.5)]);

    let listed = site.run("templates list site.toml").exits(0).stdout;
    assert!(listed.lines().count() == 3 && listed.contains("32/32") && listed.contains("bandpass"), "{listed}");
    assert_eq!(site.run("templates list bank").stdout, listed);
    build(&site, &format!("time\n{}\n", at(200.0))).fails_with(&["no event gave a template", "covers"]);
}

#[test]
fn an_arrival_is_not_given_to_the_wrong_event() {
    let site = site("", 120, &[(1, 60.0, 8.0)]);
    let catalogue = |first: f64, second: f64| format!("time,mag\n{},{first}\n{},{second}\n", at(40.0), at(55.0));
    let outcome = build(&site, &catalogue(4.0, 1.0));
    assert!(outcome.stdout.contains("may be that of the event at"), "{}", outcome.stdout);
    outcome.exits(1);
    build(&site, &catalogue(0.5, 2.0)).exits(0);
    assert_eq!(Vec::from_iter(bank(&site).iter().map(|template| template.magnitude)), [Some(2.0)]);
}

#[test]
fn a_template_that_could_not_pass_the_threshold_is_not_kept() {
    let site = site("", 90, &[(1, 50.0, 8.0)]);
    site.write("site.toml", format!("{BAND}{MATCH}sigmas = 500"));
    let outcome = build(&site, &format!("time\n{}\n", at(48.0))).exits(1);
    assert!(outcome.stdout.contains("does not find itself") && !site.path("bank").exists(), "{}", outcome.stdout);
}

#[test]
fn our_own_catalogue_grows_the_bank_by_what_is_new() {
    let site = site("", 200, &[(1, 50.0, 10.0), (1, 100.0, 6.0), (2, 150.0, 8.0)]);
    let stages = "[[stage]]\ntype = 'sta_lta'\nsta_s = 0.3\nlta_s = 20\n\
        [[stage]]\ntype = 'reduce'\nstatistic = 'median'\nchannels = 'all'\n[[stage]]\ntype = 'threshold'\nlevel = 5";
    site.write("first.toml", format!("{BAND}{stages}"));
    site.run("batch first.toml in --out first").exits(0);
    for format in ["jsonl", "csv", "quakeml"] {
        site.write(format, site.run(&format!("events first --format {format}")).exits(0).stdout);
    }
    for catalogue in ["first", "jsonl", "csv", "quakeml"] {
        let _ = fs::remove_dir_all(site.path("bank"));
        site.run(&format!("templates build site.toml in --catalog {catalogue}")).exits(0);
        // An arrival is no origin time.
        assert_eq!(Vec::from_iter(bank(&site).iter().map(|template| template.origin_offset_s)), [None, None]);
    }
    assert_eq!(detect(&site).len(), 3);
    let again = site.run("templates build site.toml in --catalog out").exits(0);
    assert!(again.stderr.contains("0 built, 3 covered"), "{}{}", again.stdout, again.stderr);
}

#[test]
fn other_preprocessing_or_another_array_is_refused_by_name() {
    let site = site("[array]\nname = 'north'\ngauge_length_m = 10", 90, &[(1, 50.0, 8.0)]);
    build(&site, &format!("time\n{}\n", at(48.0))).exits(0);
    let config = fs::read_to_string(site.path("site.toml")).unwrap();
    let changes = [
        ("high_hz = 20", "high_hz = 15", ["high_hz", "20", "15"]),
        (BAND, "", ["bandpass", "no stage", "template"]),
        ("north", "south", ["array", "north", "south"]),
        ("gauge_length_m = 10", "gauge_length_m = 20", ["gauge length", "10", "20"]),
    ];
    for (old, new, words) in changes {
        site.write("site.toml", config.replace(old, new));
        site.run("batch site.toml in --out out").fails_with(&words);
        site.run("templates build site.toml in --catalog catalogue.csv").fails_with(&words);
    }

    // Neither a stage's name nor a default that is spelled out changes the data.
    site.write("site.toml", config.replace("low_hz = 2", "name = 'clean'\nlow_hz = 2.0\norder = 4"));
    assert_eq!(detect(&site).len(), 1);
    let unmarked = Template { provenance: None, ..bank(&site).remove(0) };
    fs::remove_dir_all(site.path("bank")).unwrap();
    unmarked.write(&site.path("bank/mine.h5")).unwrap();
    site.write("site.toml", config.replace("north", "south"));
    site.run("batch site.toml in --out other").exits(0);
}

#[test]
fn a_spike_on_all_channels_is_not_taken_for_the_event() {
    let mut data = noise(64, 180);
    add(&mut data, 1, |_| 55.0, |_| 4.0);
    for row in [4500, 6100, 13_000] {
        let sizes = waveform(3, row);
        (0..64).for_each(|channel| data.values[row * 64 + channel] += 3000.0 * sizes[channel]);
    }
    let site = site_of("[array]\nspacing_m = 10", &data);
    build(&site, &format!("time\n{}\n{}\n", at(40.0), at(125.0))).exits(0);
    assert_eq!(bank(&site).len(), 1);
    assert_eq!(Vec::from_iter(detect(&site).iter().map(origin_time)), [at(40.0)]);
}

#[test]
fn shaking_of_the_interrogator_is_not_taken_for_an_unheard_event() {
    let mut data = noise(64, 180);
    add(&mut data, 1, |_| 55.0, |_| 4.0);
    for (row, shaking) in data.values.chunks_mut(64).skip(13_000).zip(&waveform(3, 0)[..200]) {
        row.iter_mut().for_each(|value| *value += 30.0 * shaking);
    }
    let site = site_of("[array]\nspacing_m = 10", &data);
    let printed = build(&site, &format!("time\n{}\n{}\n", at(40.0), at(125.0))).exits(0).stdout;
    let is_skipped = |line: &str| line.contains("no template") && line.contains("shaking of the interrogator");
    assert!(bank(&site).len() == 1 && printed.lines().any(is_skipped), "{printed}");
}
