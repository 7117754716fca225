use crate::support::{
    gaussian,
    invariance::{assert_invariant, rough_data},
    pipeline::{Table, feed, plan, refusal, run, start},
    rng,
};

const RATE: f64 = 20.0;

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The level for a 30 s history, updated every 2.5 s.
fn level(data: &Table, row: i64, column: usize, sigmas: f64) -> f64 {
    let update = row - row % 50;
    let valid: Vec<f64> =
        (update - 600..update).map(|row| data.at(row, column).into()).filter(|v: &f64| v.is_finite()).collect();
    if valid.len() < if update >= 600 { 300 } else { 100 } {
        return f64::NAN;
    }
    let centre = median(valid.clone());
    centre + sigmas * 1.4826 * median(valid.iter().map(|value| (value - centre).abs()).collect())
}

fn reference(data: &Table, separation: i64, level: impl Fn(i64, usize) -> f64) -> Vec<(i64, usize)> {
    let cells = data.rows().flat_map(|row| (0..data.width).map(move |column| (row, column)));
    let value = |&(row, column): &(i64, usize)| data.at(row, column);
    let above: Vec<_> = cells
        .filter(|cell| value(cell).is_finite() && value(cell) > 2.0 && f64::from(value(cell)) > level(cell.0, cell.1))
        .collect();
    let beats = |other: &(i64, usize), cell: &(i64, usize)| {
        value(other) > value(cell) || (value(other) == value(cell) && other < cell)
    };
    above
        .iter()
        .filter(|cell| !above.iter().any(|other| (other.0 - cell.0).abs() <= separation && beats(other, cell)))
        .copied()
        .collect()
}

fn found(keys: &str, data: &Table) -> Vec<(i64, usize)> {
    let results = run(&format!("type = 'threshold'\n{keys}"), RATE, data);
    let cell = |d: &strainwatch::signal::Detection| {
        ((d.time.since(start()) * RATE).round() as i64, d.details["channel"].as_u64().unwrap() as usize)
    };
    results.detections().into_iter().map(cell).collect()
}

#[test]
fn a_fixed_level_follows_the_definition_ties_included() {
    for case in 0..20 {
        let mut rng = rng(case);
        let (width, separation) = (rng.usize(2..40), rng.i64(0..40));
        let data = Table::new(
            width,
            gaussian(&mut rng, width * 1500).iter().map(|value| (value * 4.0).round() / 4.0).collect(),
        );
        let keys = format!("level = 2.75\nseparation_s = {}", separation as f64 / RATE);
        assert_eq!(found(&keys, &data), reference(&data, separation, |_, _| 2.75));
    }
}

#[test]
fn an_adaptive_level_follows_the_definition() {
    for case in 0..4 {
        let mut rng = rng(case);
        let mut data = Table::new(19, gaussian(&mut rng, 19 * 2500));
        data.fill(900..1250, 2..9, f32::NAN);
        data.fill(1400..1500, 0..19, f32::NAN);
        let want = reference(&data, 10, |row, column| level(&data, row, column, 3.2));
        assert!(want.len() > 5);
        assert_eq!(found("sigmas = 3.2\nhistory_s = 30\nseparation_s = 0.5", &data), want);
    }
}

#[test]
fn what_is_shown_is_a_share_of_the_way_to_an_exact_level_whatever_the_offsets_and_hides_no_crossing() {
    let mut data = Table::new(19, gaussian(&mut rng(0), 19 * 1500));
    let offset = |column: usize| if column == 4 { 2000.0 } else { 0.0 };
    data.values.iter_mut().enumerate().for_each(|(at, value)| *value = *value * (1 + at % 19) as f32 + offset(at % 19));
    let keys = "type = 'threshold'\nsigmas = 3.2\nhistory_s = 30";
    let graph = plan(keys, RATE, 19, strainwatch::engine::Mode::Live).unwrap();
    let scores = feed(&graph, &data, 0, true, || 500).scores.unwrap();
    // There is no level in the first 100 rows.
    assert_eq!(scores.len(), 700);
    let scales =
        |update: i64| Vec::from_iter((0..19).map(|at| [0.0, 3.2].map(|sigmas| level(&data, 50 * update, at, sigmas))));
    let scales: Vec<_> = (0..30).map(scales).collect();
    let share = |(row, column): (i64, usize)| {
        let [median, level] = scales[row as usize / 50][column];
        (f64::from(data.at(row, column)) - median) / (level - median)
    };
    for (row, score) in (100..).step_by(2).zip(scores) {
        let shares: Vec<_> =
            (row..row + 2).flat_map(|row| (0..19).map(move |column| (row, column))).map(share).collect();
        let (shown, greatest) = (f64::from(score.value), shares.iter().copied().fold(f64::MIN, f64::max));
        assert!(score.level == 1.0 && shares.iter().any(|share| (share - shown).abs() < 1e-3), "row {row}");
        assert!((shown > 1.0) == (greatest > 1.0) && shown > greatest - 0.35, "row {row}: {shown} of {greatest}");
    }
}

#[test]
fn a_deviation_of_zero_detects_nothing() {
    let mut data = Table::new(2, (0..4000).map(|i| f32::from(i % 10 < 2)).collect());
    data.fill(1500..1501, 0..2, 50.0);
    assert_eq!(found("", &data), []);
}

#[test]
fn the_crossing_is_reported_before_the_peak_is_final() {
    let mut data = Table::new(2, gaussian(&mut rng(0), 2 * 400));
    (100..140).for_each(|row| data.fill(row..row + 1, 1..2, row as f32));
    let graph =
        crate::support::pipeline::plan("type = 'threshold'\nlevel = 50", RATE, 2, strainwatch::engine::Mode::Live)
            .unwrap();
    let reports = crate::support::pipeline::feed(&graph, &data, 0, true, || 1).reports;
    assert!(reports.iter().all(|report| report.crossed == start().plus(5.0)));
    assert_eq!((reports[0].score, reports[0].is_final), (100.0, false));
    assert_eq!(reports.last().map(|report| (report.score, report.is_final)), Some((139.0, true)));
}

#[test]
fn amplitude_does_not_matter() {
    let data = rough_data(&mut rng(0), RATE, 3000, 5);
    let want = found("sigmas = 6", &data);
    assert!(!want.is_empty());
    for gain in [2.0_f32.powi(-40), 2.0_f32.powi(30)] {
        assert_eq!(found("sigmas = 6", &Table::new(5, data.values.iter().map(|value| value * gain).collect())), want);
    }
}

#[test]
fn contradictory_keys_are_refused() {
    assert!(refusal("type = 'threshold'\nlevel = 1\nsigmas = 3", RATE, 1).contains("either `level` or `sigmas`"));
    assert!(refusal("type = 'threshold'\nhistory_s = 10", 1.0, 1).contains("history_s"));
}

#[test]
fn is_invariant() {
    assert_invariant("type = 'threshold'\nlevel = 4\nseparation_s = 1", 50.0, 21);
    assert_invariant("type = 'threshold'\nsigmas = 4.5\nhistory_s = 20\nseparation_s = 1", 33.3, 21);
}
