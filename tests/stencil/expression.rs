use std::ops::RangeInclusive;

use fastrand::Rng;
use strainwatch::engine::{Ghost, Mode};

use crate::support::{
    gaussian,
    invariance::{assert_invariant, rough_data},
    pipeline::{Table, assert_close, feed, plan, refusal, run},
    rng,
};

/// Gives `x[channel offset, time offset]` around one cell.
type Around<'a> = &'a dyn Fn(i64, i64) -> f64;

fn stage(expression: &str) -> String {
    format!("type = 'stencil'\nexpression = '''{expression}'''")
}

fn sample(data: &Table, row: i64, column: i64) -> f64 {
    let value = f64::from(data.at(row, column.clamp(0, data.width as i64 - 1) as usize));
    if value.is_finite() { value } else { f64::NAN }
}

/// On the source's rows and on a stage's strips.
#[track_caller]
fn assert_computes(expression: &str, data: &Table, want: impl Fn(Around) -> f64) {
    for before in ["", "[[stage]]\ntype = 'select'\n[[stage]]\n"] {
        eprintln!("{before}{expression}");
        let got = run(&format!("{before}{}", stage(expression)), 100.0, data).table;
        assert_close(&got, data.rows(), |row, column| want(&|c, t| sample(data, row + t, column as i64 + c)));
    }
}

fn cells(channels: RangeInclusive<i64>, rows: RangeInclusive<i64>) -> impl Iterator<Item = (i64, i64)> {
    channels.flat_map(move |channel| rows.clone().map(move |row| (channel, row)))
}

/// The largest value, or NaN if there is one.
fn max(values: impl IntoIterator<Item = f64>) -> f64 {
    values.into_iter().fold(f64::NEG_INFINITY, |a, b| if a.is_nan() || a > b { a } else { b })
}

/// Noise with a few invalid samples.
fn spotted(rng: &mut Rng, rows: usize, width: usize) -> Table {
    let mut data = Table::new(width, gaussian(rng, rows * width));
    for value in [f32::NAN, f32::INFINITY] {
        data.values[rng.usize(..rows / 4 * width)] = value;
    }
    data
}

#[test]
fn arithmetic_follows_the_usual_precedence() {
    let data = rough_data(&mut rng(0), 100.0, 700, 37);
    let truth = |holds: bool, of: f64| f64::from(u8::from(holds)) + 0.0 * of;
    assert_computes("x", &data, |x| x(0, 0));
    assert_computes("(x[0,-1] + x[0,0] + x[0,1]) / 3", &data, |x| (x(0, -1) + x(0, 0) + x(0, 1)) / 3.0);
    assert_computes("x[5,0] - 2*x + x[-50, 0]", &data, |x| x(5, 0) - 2.0 * x(0, 0) + x(-50, 0));
    assert_computes("1 - x/2/4 - -x[+1,300] * 3*2 + 1", &data, |x| 2.0 - x(0, 0) / 8.0 + 6.0 * x(1, 300));
    assert_computes("-x^2 + 2**-1 * 2^3^2 * x[1,0]^5", &data, |x| -x(0, 0).powi(2) + 256.0 * x(1, 0).powi(5));
    assert_computes("X[0,1] *\n\tABS(x) / (1.5e+1 + SQRT(pi))", &data, |x| x(0, 1) * x(0, 0).abs() / 16.772_454);
    assert_computes("max(x, x[1,0], x[0,-2], 0)", &data, |x| max([x(0, 0), x(1, 0), x(0, -2), 0.0]));
    assert_computes("x > 1 or not x <= x[1,1] and x != 0", &data, |x| {
        truth(x(0, 0) > 1.0 || x(0, 0) > x(1, 1) && x(0, 0) != 0.0, x(0, 0) + x(1, 1))
    });
    assert_computes("(x >= 2.5) + (x == 0) - (x < -1)", &data, |x| {
        truth(x(0, 0) >= 2.5 || x(0, 0) == 0.0, x(0, 0)) - truth(x(0, 0) < -1.0, 0.0)
    });
    assert_computes("0 * x[0,1] + x[1,0]^0", &data, |x| 1.0 + 0.0 * (x(0, 1) + x(1, 0)));
    assert_computes("1 / x", &data, |x| if x(0, 0) == 0.0 { f64::NAN } else { x(0, 0).recip() });
}

#[test]
fn where_minds_invalid_samples_in_both_branches_and_only_the_chosen_value() {
    let data = rough_data(&mut rng(1), 100.0, 500, 20);
    assert_computes("where(x > 0, log(x), sum(x[1,1..5]))", &data, |x| {
        let other: f64 = (1..=5).map(|t| x(1, t)).sum();
        0.0 * (other + x(0, 0)) + if x(0, 0) > 0.0 { x(0, 0).ln() } else { other }
    });
}

#[test]
fn functions_are_accurate_at_every_magnitude() {
    let mut rng = rng(2);
    let mut values = gaussian(&mut rng, 6000);
    values[..3000].iter_mut().for_each(|value| *value *= 10f32.powf(rng.f32() * 60.0 - 30.0));
    values[3000..4000].iter_mut().for_each(|value| *value *= 30.0);
    values.extend([0.0, 0.0, 1.0, -1.0, 2.0, -3.0, 0.5, 2.5, 1e-40, f32::NAN, 1.0, 3e38]);
    let data = Table::new(1, values);
    type Reference = fn(f64, f64) -> f64;
    let cases: [(&str, Reference); 22] = [
        ("sign(x)", |x, _| if x == 0.0 { 0.0 } else { x.signum() }),
        ("sqrt(x)", |x, _| x.sqrt()),
        ("exp(x)", |x, _| x.exp()),
        ("log(x)", |x, _| x.ln()),
        ("log2(x)", |x, _| x.log2()),
        ("log10(x)", |x, _| x.log10()),
        ("sin(x)", |x, _| x.sin()),
        ("cos(x)", |x, _| x.cos()),
        ("tan(x)", |x, _| x.tan()),
        ("asin(x)", |x, _| x.asin()),
        ("acos(x)", |x, _| x.acos()),
        ("atan(x)", |x, _| x.atan()),
        ("tanh(x)", |x, _| x.tanh()),
        ("floor(x)", |x, _| x.floor()),
        ("ceil(x)", |x, _| x.ceil()),
        ("round(x)", |x, _| x.round_ties_even()),
        ("x % 2", |x, _| x - 2.0 * (x / 2.0).floor()),
        ("clip(x, -1, 2)", |x, _| x.clamp(-1.0, 2.0)),
        ("atan2(x, x[0,-1])", f64::atan2),
        ("hypot(x, x[0,-1])", f64::hypot),
        ("pow(x, x[0,-1])", |x, y| x.powf(y) + 0.0 * (x + y)),
        ("x^-3", |x, _| x.powi(-3)),
    ];
    for (expression, reference) in cases {
        let got = run(&stage(expression), 100.0, &data).table;
        // A power's error grows with its logarithm.
        let tolerance = if expression.contains(['^', 'w']) { 3e-5 } else { 1e-6 };
        for row in got.rows() {
            let (x, y) = (sample(&data, row, 0), sample(&data, row - 1, 0));
            let (got, want) = (f64::from(got.at(row, 0)), reference(x, y));
            let agrees = match (want as f32).is_finite() {
                true => (got - want).abs() <= tolerance * want.abs() + 1e-38,
                false => got.is_nan(),
            };
            assert!(agrees, "{expression} of {x:e} and {y:e}: got {got:e}, want {want:e}");
        }
    }
}

#[test]
fn aggregates_match_their_terms_taken_one_by_one() {
    let mut rng = rng(3);
    for case in 0..60 {
        let width = rng.usize(1..50);
        let data = spotted(&mut rng, 400, width);
        let mut range = |longest: [i64; 3]| {
            let (first, longest) = (rng.i64(-30..10), longest[rng.usize(..3)]);
            first..=first + rng.i64(..longest).rem_euclid(longest)
        };
        let (channels, rows) = if case % 2 == 0 {
            (range([1, 3, 6]), range([4, 20, 200]))
        } else {
            (range([17, 34, 70]), range([1, 3, 6]))
        };
        let name = ["sum", "mean", "rms", "min", "max"][case % 5];
        assert_computes(&format!("{name}(x[{channels:?}, {rows:?}] + 1)"), &data, |x| {
            let terms = || cells(channels.clone(), rows.clone()).map(|(c, t)| x(c, t) + 1.0);
            match name {
                "sum" => terms().sum(),
                "mean" => terms().sum::<f64>() / terms().count() as f64,
                "rms" => (terms().map(|term| term * term).sum::<f64>() / terms().count() as f64).sqrt(),
                "min" => -max(terms().map(|term| -term)),
                _ => max(terms()),
            }
        });
    }
}

#[test]
fn ranges_run_together_while_single_samples_and_inner_aggregates_stay() {
    let data = spotted(&mut rng(4), 300, 21);
    assert_computes("sum(x[0,-9..9] * x[2,-7..11]) - x", &data, |x| {
        (-9..=9).map(|t| x(0, t) * x(2, t + 2)).sum::<f64>() - x(0, 0)
    });
    assert_computes("max(x[-4..4, -9..0] - x[0, -9..0])", &data, |x| {
        max(cells(-4..=4, -9..=0).map(|(c, t)| x(c, t) - x(0, t)))
    });
    assert_computes("sum(x[-9..9, 0] * x[0, 1..5])", &data, |x| {
        cells(-9..=9, 1..=5).map(|(c, t)| x(c, 0) * x(0, t)).sum()
    });
    assert_computes("sum(abs(x[0,-5..5] - mean(x[0,-20..19])))", &data, |x| {
        let mean = (-20..20).map(|t| x(0, t)).sum::<f64>() / 40.0;
        (-5..=5).map(|t| (x(0, t) - mean).abs()).sum()
    });
}

#[test]
fn wide_arrays_have_no_seams_between_tiles() {
    let data = spotted(&mut rng(10), 90, 1301);
    assert_computes("x[-1,0] + x[13,-2] * x[-40,1] + x[1500,0]", &data, |x| {
        x(-1, 0) + x(13, -2) * x(-40, 1) + x(1500, 0)
    });
    assert_computes("x - mean(x[-80..85, 0])", &data, |x| x(0, 0) - (-80..=85).map(|c| x(c, 0)).sum::<f64>() / 166.0);
    assert_computes("max(x[-1..1, -29..0])", &data, |x| max(cells(-1..=1, -29..=0).map(|(c, t)| x(c, t))));
    let narrow = spotted(&mut rng(11), 90, 23);
    assert_computes("x + max(x[-80..85, -5..0])", &narrow, |x| {
        x(0, 0) + max(cells(-80..=85, -5..=0).map(|(c, t)| x(c, t)))
    });
}

#[test]
fn other_stages_read_its_rows() {
    let data = spotted(&mut rng(12), 3000, 37);
    let stages = [stage("x[1,-1]") + "\nname = 'first'", stage("x[0,200] + x[-1,0]"), "type = 'select'".into()]
        .join("\n[[stage]]\n");
    let (graph, mut rng) = (plan(&format!("[[stage]]\n{stages}"), 100.0, 37, Mode::Live).unwrap(), rng(13));
    assert_close(&feed(&graph, &data, 0, true, || rng.usize(1..300)).table, 1..2800, |row, column| {
        sample(&data, row + 199, column as i64 + 1) + sample(&data, row - 1, (column as i64).max(1))
    });
}

#[test]
fn a_spike_leaves_no_trace_and_long_sums_stay_accurate() {
    let mut data = Table::new(1, gaussian(&mut rng(5), 3000).iter().map(|value| value * 1e-12).collect());
    data.values[700] = 1e9;
    assert_computes("mean(x[0,-99..0]^2)", &data, |x| (-99..=0).map(|t| x(0, t).powi(2)).sum::<f64>() / 100.0);
    let level = Table::new(1, vec![0.1; 150_000]);
    assert_close(&run(&stage("mean(x[0,-100000..0])"), 100.0, &level).table, 100_000..150_000, |_, _| 0.1);
}

#[test]
fn no_bit_depends_on_the_cuts() {
    let mut rng = rng(6);
    let data = Table::new(18, gaussian(&mut rng, 18 * 3000));
    let graph = plan(&stage("sum(x[-3..3, -300..10]) + sin(x)"), 100.0, 18, Mode::Live).unwrap();
    let whole = feed(&graph, &data, 0, false, || usize::MAX).table;
    assert_eq!(whole.values, feed(&graph, &data, 0, true, || rng.usize(1..200)).table.values);
}

#[test]
fn a_stride_keeps_every_nth_channel_and_sample() {
    let data = spotted(&mut rng(7), 1500, 70);
    for [channels, rows] in [[1, 5], [2, 1], [3, 4], [5, 50], [17, 2], [100, 100]] {
        let keys = format!("{}\nstride = [{channels}, {rows}]", stage("max(x[-1..1, -4..20])"));
        let got = run(&keys, 100.0, &data).table;
        assert_eq!(got.width, 70usize.div_ceil(channels as usize));
        assert_close(&got, 0..1500 / rows, |row, column| {
            max(cells(-1..=1, -4..=20).map(|(c, t)| sample(&data, row * rows + t, column as i64 * channels + c)))
        });
    }
}

#[test]
fn the_ghost_zone_is_derived() {
    let graph = plan(&stage("x[-7,2] + mean(x[0..3, -400..-1])"), 100.0, 20, Mode::Live).unwrap();
    assert_eq!(graph.nodes[0].plan.inputs[0].1, Ghost { before: 400, after: 2, channels: 7 });
}

#[test]
fn long_ranges_on_a_wide_array_take_little_memory() {
    for (expression, megabytes) in [("rms(x[0, -100000..0])", 50), ("mean(x[-50..50, -30000..0])", 200)] {
        let bytes = plan(&stage(expression), 100.0, 2000, Mode::Batch).unwrap().nodes[0].plan.state_bytes;
        assert!(bytes < megabytes << 20, "{expression}: {bytes}");
    }
}

#[test]
fn errors_point_at_the_place() {
    for (expression, place, words) in [
        ("x[0,1] + sqr(x)", "sqr", "did you mean `sqrt`"),
        ("x + y", "y", "the input is `x`"),
        ("2x", "x", "expected an operator"),
        ("x + × 2", "×", "expected a number"),
        ("x[1] + 2", "]", "expected `,`"),
        ("x[0, 0.5]", "0.5", "a whole number"),
        ("sum(x[0, -2:2])", ":", "`first..last`"),
        ("x[0, -2..2]", "-2", "inside `sum`"),
        ("sum(x[0, 2..-2])", "2..", "write `-2..2`"),
        ("sum(x[0,0..3] * x[0,1..5])", "1..5", "give 4"),
        ("1 + mean(x)", "mean", "needs a range"),
        ("1 + hypot(x)", "hypot", "takes 2 arguments, not 1"),
        ("0 < x <= 1", "<=", "join them with `and`"),
        ("x * 1e99", "1e99", "single precision"),
        ("x * 1.2.3", "1.2", "no number"),
        ("x[0, 100001]", "100001", "at most 100000 samples"),
        ("x[-99999999999999999999, 0]", "-", "at most 2000 channels"),
        ("x)", ")", "closes nothing"),
    ] {
        let message = refusal(&stage(expression), 100.0, 20);
        let marked = format!("\n    {expression}\n    {}^", " ".repeat(expression.find(place).unwrap()));
        assert!(message.contains("site.toml:3") && message.contains(words) && message.ends_with(&marked), "{message}");
    }
}

#[test]
fn limits_refuse_what_is_beyond_them_and_nothing_within() {
    let nested = |depth| format!("{}x{}", "abs(".repeat(depth), ")".repeat(depth));
    for (expression, words) in [
        (nested(65), "nested over 64 deep"),
        (format!("{}x", "-".repeat(19_000)), "nested over 64 deep"),
        (format!("{}x", "x+".repeat(10_000)), "the limit is 20000"),
        ("sum(x[0,0..999] * sum(x[0,0..999] * sum(x[0,0..999] * x)))".into(), "over 50000 operations"),
        ("1 + 2".into(), "does not use the input"),
        (String::new(), "expected a number"),
    ] {
        let message = refusal(&stage(&expression), 100.0, 20);
        assert!(message.contains(words) && message.len() < 400, "{message}");
    }
    let data = spotted(&mut rng(8), 40, 3);
    assert_computes(&nested(64), &data, |x| x(0, 0).abs());
    assert_computes(&format!("{}x", "x-x+".repeat(4_999)), &data, |x| x(0, 0));
    assert_computes("max(x[-2000..2000, 0])", &data, |x| max((-2..=2).map(|c| x(c, 0))));
}

#[test]
fn no_text_causes_a_panic() {
    let pieces = "x x[ x[0, x[1,-1] x[0..4,-5..2] ] ( ) , .. - + * / ^ < 0 1 2.5 e sum( max( where( é not".split(' ');
    let (pieces, mut rng) = (Vec::from_iter(pieces), rng(9));
    let (data, mut accepted) = (spotted(&mut rng, 40, 5), 0);
    for _ in 0..5000 {
        let text: String = (0..rng.usize(1..7)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
        if let Ok(graph) = plan(&stage(&text), 100.0, 5, Mode::Batch) {
            assert!(feed(&graph, &data, 0, false, || 7).table.values.iter().all(|value| !value.is_infinite()));
            accepted += 1;
        }
    }
    assert!(accepted > 20);
}

#[test]
fn is_invariant() {
    assert_invariant(&stage("tanh(x[-3,2]) * rms(x[-2..2, -150..0]) - min(x[0, 0..30])"), 100.0, 35);
    assert_invariant(&format!("{}\nstride = [2, 5]", stage("mean(x[0..1, 0..4])")), 100.0, 35);
}
