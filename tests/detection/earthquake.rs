use std::{path::Path, sync::Arc};

use strainwatch::{
    config::Config,
    engine::{Graph, Merger, Mode, Report},
    signal::{Columns, Detection, Layout, Rate, Status, Timestamp},
    simulate::{Fibre, Kind, Scenario},
    stages::Registry,
};

use crate::support::{
    gaussian,
    invariance::assert_invariant_on,
    pipeline::{Results, Table, feed, refusal, start},
    rng,
};

const STAGE: &str = "type = 'earthquake'";

/// 500 m at 100 Hz, with nothing but noise.
fn quiet(case: u64) -> Scenario {
    let (seed, start) = (rng(case).u64(..), start());
    let calm = Scenario { quakes_per_hour: 0.0, traffic_per_hour: 0.0, ..Scenario::default() };
    Scenario { channels: 250, spacing_m: 2.0, rate_hz: 100.0, duration_s: 60.0, seed, start, ..calm }
}

/// One quake, about 30 s in.
fn one_quake(case: u64, size: f64) -> Scenario {
    Scenario { quakes_per_hour: 60.0, min_size: size, max_size: size, ..quiet(case) }
}

fn table(fibre: &Fibre) -> Table {
    let (block, width) = (fibre.block(0..fibre.row_count()), fibre.layout().width());
    Table::new(width, (0..block.rows() * width).map(|at| block.value(at / width, at % width)).collect())
}

fn graph(layout: Layout) -> Arc<Graph> {
    let config = Config::parse(&format!("[[stage]]\n{STAGE}"), Path::new("site.toml"), &Registry::default()).unwrap();
    config.plan(&layout.into(), Mode::Live).unwrap().into()
}

/// The results on a scenario's data, after `change`.
fn detect(scenario: Scenario, change: impl FnOnce(&mut Table)) -> (Results, Fibre) {
    let fibre = Fibre::new(scenario).unwrap();
    let mut data = table(&fibre);
    change(&mut data);
    (feed(&graph((**fibre.layout()).clone()), &data, 0, true, || 500), fibre)
}

fn quakes(results: &Results) -> Vec<&Detection> {
    results.detections().into_iter().filter(|detection| !detection.is_rejected()).collect()
}

fn reasons(results: &Results) -> Vec<&str> {
    results.reports.iter().filter_map(|report| report.details.get("rejected")?.as_str()).collect()
}

fn onsets(fibre: &Fibre) -> Vec<Timestamp> {
    fibre.truth(0..fibre.row_count()).iter().filter(|truth| truth.kind == Kind::Quake).map(|quake| quake.time).collect()
}

#[test]
fn a_clear_quake_is_one_event_within_two_seconds_on_every_shape() {
    let shapes = [(250, 2.0, 100.0), (48, 20.0, 2000.0), (300, 100.0, 50.0), (600, 0.5, 333.0), (5, 500.0, 100.0)];
    for (case, (channels, spacing_m, rate_hz)) in (0..).zip(shapes) {
        let (results, fibre) = detect(Scenario { channels, spacing_m, rate_hz, ..one_quake(case, 40.0) }, |_| {});
        let [quake] = quakes(&results)[..] else { panic!("{channels} channels: {:#?}", results.detections()) };
        let alert = quake.crossed.plus(graph((**fibre.layout()).clone()).latency_s());
        let [late_s, alert_s] = [quake.time, alert].map(|time| time.since(onsets(&fibre)[0]));
        assert!((-0.3..0.8).contains(&late_s) && alert_s < 2.0, "{channels} channels: {late_s} s, {alert_s} s");
        assert_eq!(quake.details["saturated"], false);
    }
}

#[test]
fn neither_the_unit_nor_an_offset_nor_an_unknown_spacing_matters() {
    let fibre = Fibre::new(one_quake(10, 20.0)).unwrap();
    let graph = graph(Layout::new(Rate::from_hz(100.0).unwrap(), Columns::Numbered(250)));
    let found = [(1e-4, 0.0), (1e15, 1e9)].map(|(scale, offset)| {
        let mut data = table(&fibre);
        data.values.iter_mut().enumerate().for_each(|(at, value)| *value = *value * scale + offset * (at % 5) as f32);
        Vec::from_iter(quakes(&feed(&graph, &data, 0, false, || usize::MAX)).iter().map(|quake| quake.time))
    });
    assert!(found[0].len() == 1 && found[0] == found[1], "{found:?}");
}

/// Adds a wave of 8 Hz that starts at 30 s and moves along the fibre.
fn add_plane_wave(data: &mut Table, spacing_m: f64, m_per_s: f64) {
    for (at, value) in data.values.iter_mut().enumerate() {
        let t = (at / data.width) as f64 / 100.0 - 30.0 - (at % data.width) as f64 * spacing_m / m_per_s;
        *value += if t > 0.0 { (1e-6 * (50.0 * t).sin() * (-t / 2.0).exp()) as f32 } else { 0.0 };
    }
}

#[test]
fn an_event_tells_its_velocity_stretch_picks_and_amplitude() {
    let (results, _) = detect(Scenario { spacing_m: 8.0, ..quiet(11) }, |data| add_plane_wave(data, 8.0, 2500.0));
    let details = &quakes(&results)[0].details;
    let number = |key: &str| details[key].as_f64().unwrap();
    assert!((number("apparent_velocity_m_per_s") / 2500.0 - 1.0).abs() < 0.2, "{details:?}");
    assert!((number("peak_amplitude") / 1e-6 - 1.0).abs() < 0.2, "{details:?}");
    assert!(number("first_distance_m") < 50.0 && number("last_distance_m") > 1950.0 && number("duration_s") > 4.0);
    let late_s = details["picks"].as_array().unwrap().iter().map(|pick| {
        let time_s = pick["time"].as_str().unwrap().parse::<Timestamp>().unwrap().since(start());
        (time_s - 30.0 - pick["distance_m"].as_f64().unwrap() / 2500.0).abs()
    });
    // A cell with a noisy channel passes the level later than its neighbours.
    assert!(late_s.clone().filter(|&late_s| late_s < 0.3).count() > 24 && late_s.clone().all(|late_s| late_s < 1.0));
}

#[test]
fn an_air_wave_is_too_slow() {
    let (results, _) = detect(quiet(12), |data| add_plane_wave(data, 2.0, 340.0));
    assert!(quakes(&results).is_empty() && !reasons(&results).is_empty(), "{:#?}", results.detections());
}

#[test]
fn traffic_raises_nothing_and_is_kept_with_its_reasons() {
    let busy = Scenario { channels: 400, spacing_m: 10.0, duration_s: 600.0, traffic_per_hour: 150.0, ..quiet(13) };
    let (results, _) = detect(busy, |_| {});
    assert!(quakes(&results).is_empty(), "{:#?}", quakes(&results));
    for reason in ["vehicle", "too local", "common mode", "spike"] {
        assert!(reasons(&results).contains(&reason), "no {reason} in {:?}", reasons(&results));
    }
}

#[test]
fn faults_raise_no_event_and_hide_none() {
    let noise = gaussian(&mut rng(14), 250 * 6000);
    let add = |data: &mut Table, rows: std::ops::Range<usize>, repeat: bool| {
        for at in rows.start * 250..rows.end * 250 {
            data.values[at] += 1e-6 * noise[if repeat { at % 250 } else { at }];
        }
    };
    type Fault<'a> = &'a dyn Fn(&mut Table);
    let faults: [(&str, Fault); 8] = [
        ("a lost row", &|data| data.fill(1200..1201, 0..250, f32::NAN)),
        ("a gap", &|data| data.fill(1200..1500, 0..250, f32::INFINITY)),
        ("a short dropout", &|data| data.fill(1200..1230, 0..250, 3e-6)),
        ("a long dropout", &|data| data.fill(1200..1400, 0..250, 0.0)),
        ("a dead tail", &|data| data.fill(1200..6000, 100..250, 1e-6)),
        ("spikes", &|data| add(data, 1200..1201, false)),
        ("a burst of optical noise", &|data| add(data, 1200..1300, false)),
        ("a phase jump", &|data| add(data, 1200..6000, true)),
    ];
    for (name, fault) in faults {
        let (results, fibre) = detect(one_quake(15, 40.0), fault);
        let late_s: Vec<_> = quakes(&results).iter().map(|quake| quake.time.since(onsets(&fibre)[0])).collect();
        assert!(late_s.len() == 1 && late_s[0].abs() < 1.0, "{name}: {late_s:?}");
    }
}

#[test]
fn a_spike_that_shaking_hides_from_despiking_is_no_earthquake() {
    for (case, size) in (20..).zip([4e-7, 6e-7, 8e-7, 12e-7]) {
        let (shaking, spikes) = (gaussian(&mut rng(case), 200), gaussian(&mut rng(case + 10), 1000));
        let line = Scenario { channels: 1000, spacing_m: 100.0, duration_s: 30.0, ..quiet(case) };
        let (results, _) = detect(line, |data| {
            for (row, shaking) in data.values.chunks_mut(1000).skip(2000).zip(shaking) {
                row.iter_mut().for_each(|value| *value += 1.5e-7 * shaking);
            }
            data.values[2050 * 1000..].iter_mut().zip(spikes).for_each(|(value, spike)| *value += size * spike);
        });
        assert!(quakes(&results).is_empty() && reasons(&results).contains(&"spike"), "{:#?}", results.detections());
    }
}

#[test]
fn a_spike_amid_long_and_strong_shaking_is_no_earthquake() {
    for (case, size) in (40..).zip([1e-6, 1.5e-6, 2e-6]) {
        let (shaking, mut rng) = (gaussian(&mut rng(case), 800), rng(case + 10));
        let line = Scenario { channels: 1000, spacing_m: 100.0, duration_s: 22.0, ..quiet(case) };
        let (results, _) = detect(line, |data| {
            for (row, shaking) in data.values.chunks_mut(1000).skip(1400).zip(shaking) {
                row.iter_mut().for_each(|value| *value += 5e-7 * shaking);
            }
            data.values[1900 * 1000..][..1000].iter_mut().for_each(|value| *value += size * (2.0 * rng.f32() - 1.0));
        });
        assert!(quakes(&results).is_empty() && reasons(&results).contains(&"spike"), "{:#?}", results.detections());
    }
}

/// Something beside the fibre, with its amplitude in times the noise. It starts about 30 s in.
#[derive(Clone, Copy, Debug)]
enum Local {
    /// It pulls away over 3 s.
    Vehicle {
        place_m: f32,
        start_s: f32,
        size: f32,
    },
    Blow {
        place_m: f32,
        start_s: f32,
        size: f32,
    },
}

/// Their waves travel at 300 m/s and fade by e over 45 m.
fn assert_too_local(case: u64, sources: &[Local]) {
    let (results, _) = detect(Scenario { duration_s: 36.0, ..quiet(case) }, |data| {
        for (at, value) in data.values.iter_mut().enumerate().skip(25 * 100 * 250) {
            for (&source, turn) in sources.iter().zip([44.0, 57.0, 35.0]) {
                let (Local::Vehicle { place_m, start_s, size } | Local::Blow { place_m, start_s, size }) = source;
                let away_m = ((at % 250) as f32 * 2.0 - place_m).abs();
                let t = ((at / 250) as f32 / 100.0 - start_s - away_m / 300.0).max(0.0);
                let envelope = match source {
                    Local::Vehicle { .. } => (t / 3.0).min(1.0),
                    Local::Blow { .. } => (-t / 0.15).exp(),
                };
                *value += 1e-8 * size * envelope * (turn * t).sin() * (-away_m / 45.0).exp();
            }
        }
    });
    let is_listed = reasons(&results).iter().any(|reason| ["too local", "vehicle"].contains(reason));
    assert!(quakes(&results).is_empty() && is_listed, "{sources:?}: {:#?}", results.detections());
}

#[test]
fn two_vehicles_that_start_together_are_too_local() {
    for (case, places_m) in (60..).zip([[110.0, 390.0], [160.0, 340.0], [180.0, 320.0]]) {
        assert_too_local(case, &places_m.map(|place_m| Local::Vehicle { place_m, start_s: 30.0, size: 35.0 }));
    }
}

#[test]
fn a_blow_beside_a_vehicle_that_pulls_away_is_too_local() {
    let blows = [290.0, 320.0, 350.0, 470.0].map(|place_m| [31.0, 31.5, 32.0].map(|start_s| (place_m, start_s)));
    for (case, &(place_m, start_s)) in (100..).zip(blows.as_flattened()) {
        let vehicle = Local::Vehicle { place_m: 150.0, start_s: 30.0, size: 25.0 };
        assert_too_local(case, &[vehicle, Local::Blow { place_m, start_s, size: 50.0 }]);
    }
}

/// This is at the limit of the gate: at other delays, such a blow is sometimes reported.
#[test]
fn three_local_sources_at_once_are_too_local() {
    for start_s in [31.0, 32.0] {
        let [near, far] = [80.0, 420.0].map(|place_m| Local::Vehicle { place_m, start_s: 30.0, size: 20.0 });
        assert_too_local(80, &[near, far, Local::Blow { place_m: 250.0, start_s, size: 40.0 }]);
    }
}

#[test]
fn a_quake_is_found_on_a_fibre_with_slack_coils() {
    let noise = table(&Fibre::new(quiet(90)).unwrap());
    let (results, fibre) = detect(one_quake(90, 40.0), |data| {
        // Of every 120 m, 24 m feel a tenth of the quake, and are as noisy as the rest.
        let coiled = data.values.iter_mut().zip(noise.values).enumerate().filter(|(at, _)| at % 250 % 60 < 12);
        coiled.for_each(|(_, (value, noise))| *value = noise + 0.1 * (*value - noise));
    });
    let [quake] = quakes(&results)[..] else { panic!("{:#?}", results.detections()) };
    assert!(quake.crossed.since(onsets(&fibre)[0]) < 1.5, "{quake:?}");
}

#[test]
fn a_break_that_turns_the_tail_to_noise_is_no_earthquake() {
    let mut rng = rng(16);
    let (results, _) = detect(Scenario { spacing_m: 20.0, ..quiet(16) }, |data| {
        data.values.chunks_mut(250).skip(3000).for_each(|row| row[90..].fill_with(|| 1e-5 * (rng.f32() - 0.5)));
    });
    assert!(quakes(&results).is_empty() && reasons(&results).contains(&"fibre break"), "{:#?}", results.detections());
}

#[test]
fn a_quake_that_clips_or_wraps_is_flagged() {
    let limits: [fn(f32) -> f32; 2] =
        [|value| value.clamp(-1e-6, 1e-6), |value| (value + 1e-6).rem_euclid(2e-6) - 1e-6];
    // From several directions, as one that reaches the far end first looks like a break.
    for (case, limit) in (200..216).zip(limits.into_iter().cycle()) {
        let (results, fibre) =
            detect(one_quake(case, 1e5), |data| data.values.iter_mut().for_each(|value| *value = limit(*value)));
        let [quake] = quakes(&results)[..] else { panic!("{:#?}", results.detections()) };
        assert!(quake.details["saturated"] == true && quake.crossed.since(onsets(&fibre)[0]) < 2.0, "{quake:?}");
    }
}

#[test]
fn results_depend_on_neither_cuts_nor_start() {
    let busy = Scenario { quakes_per_hour: 100.0, traffic_per_hour: 100.0, ..quiet(18) };
    let mut data = table(&Fibre::new(Scenario { channels: 70, spacing_m: 10.0, duration_s: 320.0, ..busy }).unwrap());
    data.fill(20_000..20_130, 0..70, f32::NAN);
    assert_invariant_on(STAGE, 100.0, &data, &mut rng(18));
}

#[test]
fn live_a_rejection_is_one_retracted_revision_and_a_quake_is_revised_to_final() {
    let (results, fibre) = detect(one_quake(19, 40.0), |data| data.fill(1200..1201, 0..250, 1e-5));
    let graph = graph((**fibre.layout()).clone());
    let (mut merger, mut revisions) = (Merger::new("array", &graph, Vec::new()), Vec::new());
    for (second, report) in (0..).zip(results.reports) {
        merger.take(Report::new(&graph, report));
        revisions.extend(merger.revise(start().plus(second.into()), Timestamp::MIN));
    }
    revisions.extend(merger.revise(Timestamp::MAX, Timestamp::MAX));
    let [spike, first, .., last] = &revisions[..] else { panic!("{revisions:#?}") };
    assert_eq!((spike.status, spike.revision, &spike.details["rejected"]), (Status::Retracted, 1, &"spike".into()));
    assert_eq!((first.status, last.status, &first.id), (Status::Preliminary, Status::Final, &last.id));
    assert!(last.revision as usize == revisions.len() - 1 && last.score > first.score);
}

#[test]
fn impossible_settings_name_their_key() {
    for (key, value) in [("high_hz", 50), ("low_hz", 40), ("level", 1), ("aperture_m", 0), ("separation_s", 0)] {
        assert!(refusal(&format!("{STAGE}\n{key} = {value}"), 100.0, 50).contains(key));
    }
}

#[test]
fn the_function_that_is_shown_passes_its_level_with_the_quake_and_peaks_at_its_score() {
    let fibre = Fibre::new(one_quake(0, 20.0)).unwrap();
    let results = feed(&graph((**fibre.layout()).clone()), &table(&fibre), 0, true, || 100);
    let (scores, quake) = (results.scores.as_ref().unwrap(), results.detections()[0]);
    assert!(scores.iter().filter(|score| score.time < quake.crossed && score.value < score.level).count() > 200);
    assert!(scores.iter().any(|score| score.time == quake.crossed && score.value > score.level));
    assert!(scores.iter().any(|score| score.value >= quake.score));
}

#[test]
fn a_strong_quake_is_found_between_well_coupled_spots() {
    let noise = table(&Fibre::new(quiet(91)).unwrap());
    let (results, fibre) = detect(one_quake(91, 40.0), |data| {
        // Three spots of 24 m feel it six times as well, and are no noisier than the rest.
        let spots =
            data.values.iter_mut().zip(noise.values).enumerate().filter(|(at, _)| (36..48).contains(&(at % 250 % 80)));
        spots.for_each(|(_, (value, noise))| *value = noise + 6.0 * (*value - noise));
    });
    let [quake] = quakes(&results)[..] else { panic!("{:#?}", results.detections()) };
    assert!(quake.crossed.since(onsets(&fibre)[0]) < 1.5, "{quake:?}");
}
