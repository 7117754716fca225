use crate::{
    assert_refused, evidence, hard_data,
    support::{
        T0,
        invariance::assert_invariant,
        pipeline::{Table, assert_close, run, start},
        rng,
    },
};

fn keys(rate_hz: f64, [window, max_lag, step]: [i64; 3], offset: usize) -> String {
    let [window, max_lag, step] = [window, max_lag, step].map(|rows| rows as f64 / rate_hz);
    format!(
        "type = 'similarity'\nwindow_s = {window}\nmax_lag_s = {max_lag}\nstep_s = {step}\nneighbour_channels = {offset}"
    )
}

fn reference(data: &Table, [window, max_lag, _]: [i64; 3], offset: usize, centre: i64, column: usize) -> f64 {
    let samples =
        |column, lag: i64| (0..window).map(move |at| f64::from(data.at(centre - window / 2 + at + lag, column)));
    let norm = |column, lag| samples(column, lag).map(|value| value * value).sum::<f64>().sqrt();
    let lags = || -max_lag..=max_lag;
    let neighbours = [column.wrapping_sub(offset), column + offset].into_iter().filter(|&other| other < data.width);
    let present = neighbours.filter(|&other| lags().map(|lag| norm(other, lag)).sum::<f64>() > 0.0);
    let cosine = |other, lag| {
        let product: f64 = samples(column, 0).zip(samples(other, lag)).map(|(a, b)| a * b).sum();
        product.abs() / (norm(column, 0) * norm(other, lag)).max(1e-300)
    };
    let scores: Vec<f64> = present.map(|other| lags().map(|lag| cosine(other, lag)).fold(0.0, f64::max)).collect();
    if norm(column, 0).is_nan() { f64::NAN } else { scores.iter().sum::<f64>() / scores.len() as f64 }
}

#[test]
fn is_the_mean_of_the_best_cosines() {
    for case in 0..72 {
        let mut rng = rng(case);
        let step =
            [1, rng.i64(2..5), rng.i64(5..12), rng.i64(12..70), rng.i64(6..16), rng.i64(16..40)][case as usize % 6];
        let (longest, furthest) = ([8, 70, 70][rng.usize(..3)], [4, 16][rng.usize(..2)]);
        let shape = match case % 6 {
            0..4 => [rng.i64(1..longest), rng.i64(0..furthest), step],
            // The two strips of a pair share their products, with each kind of remainder.
            _ => [step * rng.i64(1..4) + [0, 1, rng.i64(2..step)][case as usize / 6 % 3], rng.i64(6..=step), step],
        };
        let (width, rows) = (rng.usize(3..(6 + 4 * step as usize).min(60)), 1300);
        let (offset, data) = (rng.usize(1..width), hard_data(&mut rng, 100.0, rows, width));
        let (got, live) = (run(&keys(1.0, shape, offset), 1.0, &data).table, evidence(&data));
        // Outputs lie on multiples of the step since 1970.
        let origin = strainwatch::signal::Rate::from_hz(1.0).unwrap().thinned(step as usize).nearest_index(start());
        assert_close(&got, -1..rows as i64 / step + 1, |row, column| {
            reference(&live, shape, offset, (origin + row) * step - T0, column)
        });
    }
}

#[test]
fn a_delayed_copy_scores_1_across_strips() {
    let wave = crate::support::gaussian(&mut rng(0), 3000);
    let data = Table::new(70, (0..2500 * 70).map(|at| wave[at / 70 + at % 70] * (1 + at % 70) as f32).collect());
    for (step, offset) in [(1, 16), (1, 21), (50, 16), (50, 25)] {
        let got = run(&keys(100.0, [501, 25, step], offset), 100.0, &data).table;
        assert_close(&got, got.rows(), |_, _| 1.0);
    }
}

#[test]
fn is_invariant() {
    for shape in [[101, 10, 20], [40, 3, 1], [33, 20, 3], [20, 2, 50], [77, 5, 8]] {
        assert_invariant(&keys(100.0, shape, 7), 100.0, 35);
    }
}

#[test]
fn bad_shapes_are_refused() {
    assert_refused(
        "similarity",
        &[
            ("window_s = 1, max_lag_s = 0.1, step_s = 0.2, neighbour_channels = 500", "neighbour_channels"),
            ("window_s = 1, max_lag_s = 0.1, step_s = 0.2, neighbour_channels = 0", "neighbour_channels"),
            ("window_s = 1e12, max_lag_s = 0.1, step_s = 0.2, neighbour_channels = 5", "window_s"),
            ("window_s = 1e5, max_lag_s = 50, step_s = 0.2, neighbour_channels = 5", "window_s"),
            ("window_s = 1, max_lag_s = 1e6, step_s = 0.2, neighbour_channels = 5", "max_lag_s"),
            ("window_s = 1, max_lag_s = 0.1, step_s = 0, neighbour_channels = 5", "step_s"),
        ],
    );
}
