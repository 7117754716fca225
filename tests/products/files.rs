use std::sync::Arc;

use strainwatch::{
    engine::Mode,
    formats::{self, ArraySettings},
    signal::{Columns, Layout, Rate, SampleType, Samples},
    sinks::{Description, ProdmlFile},
};

use crate::{
    driver::{RATE_HZ, Run, variable},
    support::{T0, command::Site, gaussian, pipeline::Table, rng},
};

fn keeping(keys: &str) -> Site {
    Site::new(&format!("[[sink]]\nname = \"kept\"\ntype = \"hdf5\"\n{keys}"))
}

fn lengths(site: &Site) -> Vec<usize> {
    site.product_files("out", "kept")
        .iter()
        .map(|path| variable(path, "Acquisition/Raw[0]/RawDataTime").len())
        .collect()
}

/// Every row is there once and bit for bit, or is invalid.
#[track_caller]
fn assert_kept(site: &Site, data: &Table) {
    let got = site.product("out", "kept", RATE_HZ);
    for (row, column) in data.rows().flat_map(|row| (0..data.width).map(move |column| (row, column))) {
        let (got, want) = (got.at(row, column), data.at(row, column));
        assert!(got == want || (got.is_nan() && want.is_nan()), "row {row}: {got} against {want}");
    }
}

#[test]
fn files_end_at_their_period_and_at_long_gaps() {
    let mut data = Table::new(3, gaussian(&mut rng(0), 3 * 1200));
    for gap in [100..110, 600..700, 701..800] {
        data.fill(gap, 0..3, f32::NAN);
    }
    let site = keeping("file_s = 10");
    Run::feed(&site, Mode::Batch, &data, data.rows()).finish();
    assert_eq!(lengths(&site), [500, 100, 2, 200, 200]);
    assert_kept(&site, &data);
}

#[test]
fn tasks_cut_anywhere_share_no_row() {
    for case in 0..40 {
        let (mut rng, site) = (rng(case), keeping("file_s = 2"));
        let mut data = Table::new(2, gaussian(&mut rng, 2 * 400));
        let cuts = [0, rng.i64(97..104), rng.i64(197..204), 400];
        for cut in [cuts[1] as usize, cuts[2] as usize] {
            let first = [cut - 61, cut - 60, cut, cut + 1][rng.usize(..4)];
            data.fill(first..first + rng.usize(..2) * 60, 0..2, f32::NAN);
        }
        for owned in cuts.windows(2) {
            Run::feed(&site, Mode::Batch, &data, owned[0]..owned[1]).finish();
        }
        assert_kept(&site, &data);
    }
}

#[test]
fn a_checkpoint_saves_what_a_crash_would_lose() {
    let (data, site) = (Table::new(3, gaussian(&mut rng(0), 3 * 900)), keeping("file_s = 10"));
    let mut first = Run::feed(&site, Mode::Live, &data, 0..700);
    let origin = T0 * RATE_HZ as i64;
    assert_eq!((first.sink.saved_until() - origin, lengths(&site)), (500, vec![500]));
    first.sink.checkpoint().unwrap();
    assert_eq!(first.sink.saved_until() - origin, 700);
    drop((first, Run::feed(&site, Mode::Live, &data, 700..800)));
    Run::feed(&site, Mode::Live, &data, 700..900).finish();
    assert_eq!(lengths(&site), [500, 200, 200]);
    assert_kept(&site, &data);
}

#[test]
fn compression_loses_nothing_and_saves_room() {
    let mut data = Table::new(700, gaussian(&mut rng(0), 700 * 2000));
    data.fill(1000..1900, 0..300, 0.0);
    let [packed, plain] = ["compress = true", ""].map(|keys| {
        let site = keeping(keys);
        let products = Run::feed(&site, Mode::Batch, &data, data.rows()).finish();
        assert_kept(&site, &data);
        products[0].bytes
    });
    assert!((packed as f64) < 0.87 * plain as f64, "{packed} of {plain} bytes");
}

#[test]
fn a_file_that_is_synced_while_it_grows_is_whole() {
    let data = Table::new(3001, (0..3001 * 2500).map(|at| at as f32).collect());
    for keys in ["compress = true", ""] {
        let site = keeping(keys);
        Run::feed(&site, Mode::Batch, &data, data.rows()).finish();
        assert!(site.product("out", "kept", RATE_HZ).values == data.values);
    }
}

#[test]
fn every_sample_type_is_read_back_with_its_scale_unit_and_distances() {
    let types = [SampleType::Int16, SampleType::Int32, SampleType::Float32];
    for (case, sample_type) in (0..12).zip(types.into_iter().cycle()) {
        let (mut rng, site) = (rng(case), Site::new(""));
        let (width, rows) = (rng.usize(1..900), rng.usize(2..1500));
        let columns = Columns::Even { count: width, first_m: -3.7, spacing_m: 1.021 };
        let unit = Some(["strain/s", "furlongs per fortnight"][rng.usize(..2)].into());
        let layout = Arc::new(Layout { unit, ..Layout::new(Rate::from_hz(100.0).unwrap(), columns) });
        let mut samples = Samples::dirty(sample_type, rows * width);
        samples
            .bytes_mut()
            .iter_mut()
            .enumerate()
            .for_each(|(at, byte)| *byte = if at % 2 == 0 { rng.u8(..) } else { rng.u8(..4) });
        let (name, record, compress) = ("test".into(), "{}".into(), case % 2 == 0);
        let description = Description { name, layout: layout.clone(), sample_type, scale: 2.5e-11, record, compress };
        let (mut file, mut row) = (ProdmlFile::new(&site.path("a.h5"), description, rng.usize(2..3000)), 0);
        for bytes in samples.bytes().chunks(rng.usize(1..=rows) * width * sample_type.bytes()) {
            let end = row + (bytes.len() / width / sample_type.bytes()) as i64;
            file.append(bytes, (row..end).map(|row| T0 * 1_000_000 + row * 10_000)).unwrap();
            row = end;
        }
        file.complete().unwrap();
        let recording = formats::open(&site.path("a.h5"), &ArraySettings::default()).unwrap().unwrap();
        let block = recording.read(0..rows, 0..width).unwrap();
        assert!(recording.header().layout.same_acquisition(&layout), "{:?}", recording.header());
        assert!(block.scale == 2.5e-11 && block.samples.bytes() == samples.bytes(), "case {case}");
    }
}
