use strainwatch::stages::template_match::Template;

use crate::{
    picture::Picture,
    support::{command::Site, gaussian, pipeline::Table, rng},
};

const PICK: [u8; 3] = [0x2c, 0xf5, 0xc4];

/// 60 s at 100 Hz of noise that moves on by a channel in each sample, and a tone of 10 Hz on the last 10 channels.
fn processed(stage: &str) -> Site {
    let (site, noise) =
        (Site::new(&format!("[[stage]]\n{stage}\n[[sink]]\ntype = 'hdf5'")), gaussian(&mut rng(0), 6040));
    let tone = |row: usize| 5.0 * (row as f32 * 0.1 * std::f32::consts::TAU).sin();
    let value = |at: usize| noise[40 + at / 40 - at % 40] + if at % 40 >= 30 { tone(at / 40) } else { 0.0 };
    site.archive("in", &Table::new(40, (0..40 * 6000).map(value).collect()), 100.0, 6000);
    site.run("batch site.toml in").exits(0);
    site
}

#[test]
fn a_gather_shows_the_moveout_from_the_chosen_source() {
    let site = processed("type = 'interferometry'\nsources = [0, 20]\nsegment_s = 10\nmax_lag_s = 0.5\nstack_s = 20");
    for (option, source) in [("", 0.0), ("--source 20", 20.0)] {
        let picture = Picture::of(&site, &format!("out/products/hdf5 {option}")).says(&["6 segments", "Lag (s)"]);
        for channel in [5.0, 12.0, 27.0] {
            let (x, y) = ((50.5 + channel - source) / 101.0, (channel + 0.5) / 40.0);
            assert!(picture.part(x..x + 0.002, y..y + 0.005).iter().all(|[red, _, blue]| *red > 100 && *blue < 50));
        }
    }
    site.run("plot out/products/hdf5 --source 18").fails_with(&["nearest", "20"]);
    site.run("plot out").fails_with(&["--event", "out/products/hdf5"]);
}

#[test]
fn spectra_show_a_tone_at_its_frequency() {
    let site = processed("type = 'spectrum'");
    let picture = Picture::of(&site, "out/products/hdf5 --band 2.5:40").says(&["Frequency (Hz)", "PSD"]);
    assert!(picture.brightness(0.497..0.503, 0.76..1.0) > 0.8);
    assert!(picture.brightness(0.497..0.503, 0.0..0.74) < 0.3 && picture.brightness(0.6..1.0, 0.76..1.0) < 0.3);
}

#[test]
fn a_product_of_levels_is_shown_over_each_channels_median_or_as_it_is() {
    let site = processed("type = 'reduce'\nstatistic = 'rms'\nwindow_s = 1");
    let picture = Picture::of(&site, "out/products/hdf5 --limits 0:1").says(&["Level over the channel's median"]);
    let top = Picture::of(&site, "out/products/hdf5 --limits 0:0.1").brightness(0.0..1.0, 0.0..1.0);
    assert!([0.0..0.74, 0.76..1.0].into_iter().all(|ys| picture.brightness(0.0..1.0, ys) > 0.9 * top));
    let picture = Picture::of(&site, "out/products/hdf5 --against unit").says(&["Level"]);
    assert!(picture.brightness(0.0..1.0, 0.76..1.0) > 0.8 && picture.brightness(0.0..1.0, 0.0..0.74) < 0.3);
}

#[test]
fn miniseed_is_named_as_what_cannot_be_drawn() {
    let site = processed("type = 'select'\n[[sink]]\ntype = 'miniseed'\ninput = 'select'\nchannels = [0]");
    site.run("plot out/products/miniseed").fails_with(&["holds miniSEED", "`hdf5` sink"]);
}

#[test]
fn a_template_shows_its_moveouts_and_the_channels_left_out() {
    let (site, mut template) = (Site::new(""), Template::new(gaussian(&mut rng(0), 20 * 50), 50, 100.0));
    template.moveouts[10..].fill(50);
    template.weights[0] = 0.0;
    template.write(&site.path("templates/one.h5")).unwrap();
    let picture = Picture::of(&site, "templates").says(&["Template one", "19 of 20"]);
    assert_eq!([(0.0..0.49, 0.06..0.49), (0.51..1.0, 0.51..1.0)].map(|(xs, ys)| picture.gap_share(xs, ys)), [0.0; 2]);
    let unused = [(0.51..1.0, 0.0..0.49), (0.0..0.49, 0.51..1.0), (0.0..1.0, 0.0..0.04)];
    assert_eq!(unused.map(|(xs, ys)| picture.gap_share(xs, ys)), [1.0; 3]);
    template.write(&site.path("templates/two.h5")).unwrap();
    site.run("plot templates").fails_with(&["2 templates", "one.h5"]);
}

#[test]
fn an_event_is_drawn_with_its_picks_from_its_cut_out_or_from_recordings() {
    let site = Site::new("[[stage]]\ntype = 'earthquake'\n[cutouts]\nmax_per_day = 1");
    site.run("simulate fibre --duration-s 80 --min-size 20 --traffic-per-hour 0 --channels 200").exits(0);
    site.run("batch site.toml fibre").exits(0);
    let events = site.events("out");
    let id = &events[0].id;
    let picture = Picture::of(&site, &format!("out --event {id}")).says(&[id, "earthquake scores", "picks"]);
    assert!(picture.brightness(0.0..0.05, 0.0..1.0) < 0.2 && picture.brightness(0.3..0.6, 0.0..1.0) > 0.3);
    assert!(picture.part(0.0..1.0, 0.0..1.0).iter().filter(|&&pixel| pixel == PICK).count() > 400);
    assert_eq!(picture.size, Picture::of(&site, &format!("out fibre --event {id}")).says(&[id]).size);
    site.run("plot out --event last").fails_with(&["no cut-out", "recordings"]);
    Picture::of(&site, "out fibre --event last").says(&[&events[events.len() - 1].id]);
    site.run("plot out --event nonsense").fails_with(&["no such event"]);
}
