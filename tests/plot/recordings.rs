use std::fs;

use crate::{
    picture::Picture,
    support::{command::Site, gaussian, pipeline::Table, rng},
};

const RATE: f64 = 100.0;

/// 100 s of 40 channels with wild gains and offsets. Channels 10 to 19 shake at 20 Hz from 60 to 70 s.
fn shaken() -> Table {
    let mut data = Table::new(40, gaussian(&mut rng(0), 40 * 10_000));
    for (at, value) in data.values.iter_mut().enumerate() {
        let (row, channel) = (at / 40, at % 40);
        let wave = 30.0 * (row as f32 * 0.2 * std::f32::consts::TAU).sin();
        let signal = if (6000..7000).contains(&row) && (10..20).contains(&channel) { wave } else { 0.0 };
        *value = (*value + signal + 500.0 * channel as f32) * 10_f32.powi(channel as i32 % 7 - 12);
    }
    data
}

#[test]
fn shaking_stands_out_where_and_when_it_was_and_gaps_and_dead_channels_are_grey() {
    let (site, mut data) = (Site::new(""), shaken());
    data.fill(0..10_000, 30..32, 7.0);
    let files = site.archive("in", &data, RATE, 1000);
    fs::remove_file(site.path(&files[2])).unwrap();
    let picture = Picture::of(&site, "in").says(&["40 channels at 100 Hz", "2 to 45 Hz", "Distance (m)", "2023-11-14"]);
    assert_eq!(picture.size, [1200, 720]);
    assert!(picture.brightness(0.605..0.695, 0.26..0.49) > 0.8);
    for (xs, ys) in [(0.31..0.595, 0.0..0.74), (0.72..1.0, 0.0..0.74), (0.6..0.7, 0.0..0.245), (0.6..0.7, 0.505..0.74)]
    {
        assert!(picture.brightness(xs.clone(), ys.clone()) < 0.2 && picture.gap_share(xs, ys) == 0.0);
    }
    assert_eq!(picture.gap_share(0.202..0.298, 0.0..1.0), 1.0);
    assert_eq!(picture.gap_share(0.0..1.0, 0.755..0.795), 1.0);
}

#[test]
fn times_channels_and_a_band_narrow_it() {
    let site = Site::new("");
    site.archive("in", &shaken(), RATE, 10_000);
    let part = "in --start 2023-11-14T23:00:30 --end 2023-11-14T23:01:10 --style power --limits 0:30 --size 800x500";
    for channels in ["--channels 10:29", "--distance-m 9.5:29.5"] {
        let picture = Picture::of(&site, &format!("{part} {channels}")).says(&["Channels 10 to 29"]);
        assert_eq!(picture.size, [800, 500]);
        assert!(picture.brightness(0.76..1.0, 0.0..0.49) > 0.8 && picture.brightness(0.76..1.0, 0.51..1.0) < 0.2);
    }
    let elsewhere = Picture::of(&site, &format!("{part} --channels 10:29 --band 2:5")).says(&["2 to 5 Hz"]);
    assert!(elsewhere.brightness(0.8..1.0, 0.0..0.49) < 0.2);
}

#[test]
fn a_short_recording_shows_signs_whatever_its_offsets() {
    let (site, mut data) = (Site::new(""), Table::new(20, vec![1000.0; 20 * 100]));
    data.fill(10..20, 0..10, 1001.0);
    data.fill(50..60, 10..20, 999.0);
    site.archive("in", &data, RATE, 100);
    let picture = Picture::of(&site, "in");
    assert!(picture.part(0.105..0.195, 0.0..0.49).iter().all(|[red, _, blue]| *red > 100 && *blue < 50));
    assert!(picture.part(0.505..0.595, 0.51..1.0).iter().all(|[red, _, blue]| *red < 50 && *blue > 100));
    assert!(picture.brightness(0.61..1.0, 0.0..1.0) > 0.97);
}

#[test]
fn a_few_channels_are_lines_that_keep_a_single_sample() {
    let (site, mut data) = (Site::new(""), Table::new(2, vec![0.0; 2 * 50_000]));
    data.fill(12_500..12_501, 1..2, 1.0);
    site.archive("in", &data, RATE, 50_000);
    let picture = Picture::of(&site, "in").says(&["range of"]);
    let has_trace = |xs, ys| picture.part(xs, ys).contains(&[0x1d, 0x4f, 0x9c]);
    assert!(has_trace(0.245..0.255, 0.6..0.7) && !has_trace(0.26..1.0, 0.6..0.7) && !has_trace(0.2..0.3, 0.05..0.2));
}

#[test]
fn too_much_is_sampled_and_says_so() {
    // A day that takes no room, as its file is one hole.
    let site = Site::new("[array]\ndataset = '/d'\naxes = ['time', 'channel']\nrate_hz = 100\nstart = '2024-01-01'");
    let file = hdf5::File::with_options().with_fapl(|access| access.file_locking(false)).create(site.path("day.h5"));
    let file = file.unwrap();
    let builder = file.new_dataset::<i16>().alloc_time(Some(hdf5::dataset::AllocTime::Early));
    builder.fill_time(hdf5::dataset::FillTime::Never).shape((8_640_000, 1000)).create("d").unwrap();
    file.close().unwrap();
    Picture::of(&site, "day.h5 --config site.toml --style peak --size 480x360").says(&["SAMPLED", "--all"]);
    let minute = Picture::of(&site, "day.h5 --config site.toml --style peak --end 2024-01-01T00:01");
    assert!(!minute.words.contains("SAMPLED"));
}

#[test]
fn mistakes_are_named_and_a_broken_file_is_skipped() {
    let site = Site::new("");
    let files = site.archive("in", &shaken(), RATE, 5000);
    for (words, phrases) in [
        ("in --band 2:60", &["100 Hz", "below 50"][..]),
        ("in --band 9:2", &["rising"]),
        ("in --channels 40:50", &["0 to 39"]),
        ("in --distance-m 100:200", &["0 to 39 m"]),
        ("in --start 2030-01-01", &["no data", "2023-11-14T23:00:00"]),
        ("in --style lines", &["40 lines", "--channels"]),
        ("in --size 10x10", &["480x360"]),
        ("in --event last", &["no catalogue"]),
        ("site.toml", &["found no data"]),
        ("nowhere", &["nowhere"]),
        (&format!("in --out {}", files[0]), &[".png"]),
    ] {
        site.run(&format!("plot {words}")).fails_with(phrases);
    }
    assert!(!site.path("plot.png").exists());
    site.write("in/broken.h5", &fs::read(site.path(&files[0])).unwrap()[..3000]);
    assert!(site.run("plot in").exits(3).stderr.contains("broken.h5") && site.path("plot.png").exists());
}
