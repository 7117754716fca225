//! The picture of anything shaped (time, column): recordings, cut-outs and most products.

use std::ops::Range;

use anyhow::{Context, Result};

use super::{
    Band, Figure, Options, Picks, Reference, Style,
    axis::{Axis, short},
    figure::Shading,
    grid::{Grid, power_over_noise},
    sweep::{Burst, Sweep, rows_within},
};
use crate::{
    archive::{Piece, PieceReader, Segment, Unreadable},
    formats::{self, ArraySettings, h5},
    kernels::moments::Moment,
    signal::{Columns, Layout, Timestamp, row_count},
    sinks::CUTOUTS,
    stages::detection::quantile,
};

/// More samples than this are not all read, unless that is asked for.
const MOST_SAMPLES: f64 = 5e8;
/// Reading this many samples of channels that are not used costs about as much as filtering one.
const PASSED_OVER_PER_SAMPLE: usize = 3;
/// A recording that is sampled has fewer columns if each would otherwise have under this long.
const BURST_S: f64 = 2.0;
const LEAST_BURST_ROWS: f64 = 96.0;
const LEAST_SAMPLED_COLUMNS: f64 = 120.0;
/// With more samples than this in a pixel, their mean no longer shows the waves.
const MOST_WAVE_ROWS: f64 = 6.0;
/// A series this slow is strain or temperature, whose sign matters more than its power.
const SLOW_HZ: f64 = 2.0;
/// The channels that are read for each pixel of the height.
const PICKS_PER_PIXEL: usize = 4;
/// A column of powers holds at least this many independent values.
const POWER_VALUES: f64 = 2.0;
const MAD_TO_SIGMA: f32 = 1.4826;

/// What is to be drawn.
pub(super) struct Subject<'a> {
    pub segments: &'a [Segment],
    pub array: &'a ArraySettings,
    pub times: Range<Timestamp>,
    /// Whether the values are scores or amplitudes, and not waves.
    pub is_of_levels: bool,
    /// What comes before this is noise.
    pub onset: Option<Timestamp>,
}

/// A figure, with what is needed to mark places on it.
pub(super) struct Drawn {
    pub figure: Figure,
    pub times: Range<Timestamp>,
    pub picks: Picks,
    pub unreadable: Vec<Unreadable>,
}

/// The figure of some segments, and the files among them that could not be read.
pub fn series(
    title: String,
    segments: &[Segment],
    array: &ArraySettings,
    times: Range<Timestamp>,
    options: &Options,
) -> Result<(Figure, Vec<Unreadable>)> {
    let is_of_levels = segments.first().is_some_and(|segment| is_of_levels(segment, array));
    let Drawn { figure, unreadable, .. } =
        draw(title, &Subject { segments, array, times, is_of_levels, onset: None }, options)?;
    Ok((figure, unreadable))
}

/// Whether a segment is a stage's product that holds no waves: scores of templates, or values that are never negative.
fn is_of_levels(segment: &Segment, array: &ArraySettings) -> bool {
    let look = |piece: &Piece| {
        h5::open_unlocked(&piece.file.path).ok()?.attr("strainwatch_product_version").ok()?;
        let is_raw = piece.file.path.file_name()?.to_string_lossy().starts_with(CUTOUTS);
        let block = segment.read(&mut PieceReader::new(array), piece.rows.clone()).ok()??;
        let is_negative = |row: usize| block.channels.clone().any(|channel| block.value(row, channel) < 0.0);
        Some(!is_raw && !(0..block.rows()).any(is_negative))
    };
    matches!(segment.timeline.layout.columns, Columns::Templates(_))
        || segment.pieces.get(segment.pieces.len() / 2).and_then(look) == Some(true)
}

pub(super) fn draw(title: String, subject: &Subject, options: &Options) -> Result<Drawn> {
    let mut notes = Vec::new();
    let (segments, times) = one_acquisition(subject, &mut notes)?;
    let layout = &*segments[0].timeline.layout;
    let (channels, pixels) = (options.columns(&layout.columns)?, options.size.data_width());
    let (span_s, rate) = (times.end.since(times.start), layout.rate);
    let span_rows = span_s * rate.hz();
    let style = match options.style {
        _ if options.draws_lines(channels.len())? => Style::Lines,
        Some(style) => style,
        None if subject.is_of_levels => Style::Peak,
        None if span_rows <= MOST_WAVE_ROWS * pixels as f64 || rate.hz() <= SLOW_HZ => Style::Waveform,
        None => Style::Power,
    };
    let most_picks = match style {
        Style::Waveform => options.size.height,
        _ => (PICKS_PER_PIXEL * options.size.height).min(4096),
    };
    let mut sweep = Sweep {
        segments: &segments,
        array: subject.array,
        rate,
        times: times.clone(),
        columns: columns_for(span_rows, pixels),
        picks: Picks::among(channels.clone(), most_picks),
        band: options.band.map(|band| Band(band.0).check(rate)).transpose()?,
        moments: match style {
            Style::Waveform => &[Moment::Mean],
            Style::Power => &[Moment::Rms],
            Style::Peak => &[Moment::Max],
            Style::Lines => &[Moment::Max, Moment::Min],
        },
        burst: None,
    };
    if style == Style::Power {
        let Band([low, high]) = *sweep.band.get_or_insert(Band::of_ground(rate));
        sweep.columns = sweep.columns.min((span_s * 2.0 * (high - low) / POWER_VALUES).ceil() as usize);
    }
    if !options.all {
        ration(&mut sweep, options.band.is_some());
    }
    let (mut grids, unreadable) = sweep.run();

    let onset = subject.onset.map(|onset| onset.since(times.start) / span_s);
    let quiet = onset.filter(|&at| at > 0.1).map_or(sweep.columns, |at| (at.min(1.0) * sweep.columns as f64) as usize);
    let (mut grid, mut lines) = (grids.swap_remove(0), grids.pop());
    // Levels span orders of magnitude along a fibre, but scores of templates do not, and a median of 0 is no measure.
    let has_gains = style == Style::Power
        || (style == Style::Peak
            && subject.is_of_levels
            && !matches!(layout.columns, Columns::Templates(_))
            && grid.quantile(0.25) > 0.0);
    let reference = options.against.unwrap_or(if has_gains { Reference::Channel } else { Reference::Unit });
    let (shading, quantity) = match style {
        Style::Power => to_powers(&mut grid, reference, quiet.max(1), layout),
        Style::Peak | Style::Lines if subject.is_of_levels => {
            (Shading::Peaks, to_levels(&mut grid, lines.as_mut(), reference, layout))
        }
        _ => {
            let is_centred = sweep.band.is_none() && style == Style::Waveform;
            notes.extend(is_centred.then(|| "Each channel's median is taken off.".into()));
            let quantity = to_waves(&mut grid, lines.as_mut(), is_centred, reference, quiet.max(1), layout);
            (if style == Style::Peak { Shading::Peaks } else { Shading::Signed }, quantity)
        }
    };
    let is_flat = grid.quantile(0.0) == grid.values.iter().copied().fold(f32::NAN, f32::max);
    notes.extend((is_flat && lines.is_none()).then(|| "Every channel is constant.".into()));
    notes.splice(..0, describe(&sweep, layout, &channels, style));
    let shown: Vec<_> = sweep.picks.channels().map(|channel| (channel, channel)).collect();
    let (x, y) = (Axis::time(times.clone(), rate.seconds(1)), Axis::of_channels(&layout.columns, &shown));
    let figure = Figure { title, notes, x, y, quantity, shading, grid, lines, marks: Vec::new() };
    Ok(Drawn { figure, times, picks: sweep.picks, unreadable })
}

/// The segments of the acquisition that lasts longest within the subject's times, and the time that they cover.
fn one_acquisition<'a>(subject: &Subject<'a>, notes: &mut Vec<String>) -> Result<(Vec<&'a Segment>, Range<Timestamp>)> {
    let rows = |segment: &Segment| rows_within(segment, &subject.times);
    let mut acquisitions: Vec<Vec<&Segment>> = Vec::new();
    for segment in subject.segments.iter().filter(|segment| !rows(segment).is_empty()) {
        match acquisitions.iter_mut().find(|same| same[0].timeline.layout.same_acquisition(&segment.timeline.layout)) {
            Some(same) => same.push(segment),
            None => acquisitions.push(vec![segment]),
        }
    }
    if acquisitions.len() > 1 {
        notes.push(format!("Of {} acquisitions, only the longest is shown.", acquisitions.len()));
    }
    let seconds = |segment: &&Segment| segment.timeline.layout.rate.seconds(row_count(&rows(segment)) as i64);
    let length = |segments: &Vec<&Segment>| segments.iter().map(seconds).sum::<f64>();
    let longest = acquisitions.into_iter().max_by(|a, b| length(a).total_cmp(&length(b))).with_context(|| {
        let times = || subject.segments.iter().map(|segment| segment.timeline.times());
        match times().map(|times| times.start).min().zip(times().map(|times| times.end).max()) {
            Some((first, last)) => format!("no data lie in that time; those given run from {first} to {last}"),
            None => "found no data; give a recording, a product, a template, or a folder of them".into(),
        }
    })?;
    // Each sample lies in the middle of its column.
    let ends = |segment: &&Segment| {
        let rows = rows(segment);
        [rows.start, rows.end].map(|row| segment.timeline.clock.time_between(row, -0.5))
    };
    let ends: Vec<_> = longest.iter().flat_map(ends).collect();
    let times =
        ends.iter().copied().fold(Timestamp::MAX, Ord::min)..ends.iter().copied().fold(Timestamp::MIN, Ord::max);
    Ok((longest, times))
}

/// As many columns as pixels, or as samples. A rate that is a little off its nominal value must leave none empty.
fn columns_for(span_rows: f64, pixels: usize) -> usize {
    let is_whole = (span_rows - span_rows.round()).abs() < 0.01;
    (if is_whole { span_rows.round() } else { span_rows.floor() } as usize).clamp(1, pixels)
}

/// Makes a sweep read only the start of each column, if all would be too much.
fn ration(sweep: &mut Sweep, is_band_given: bool) {
    let row_samples = sweep.picks.count.max(sweep.picks.extent().len() / PASSED_OVER_PER_SAMPLE);
    let (rate, affordable) = (sweep.rate, MOST_SAMPLES / row_samples as f64);
    let stored = |segment: &&Segment| {
        let rows = rows_within(segment, &sweep.times);
        let pieces = Piece::touching(&segment.pieces, &rows).iter();
        pieces.map(|piece| row_count(&crate::signal::overlap(&piece.rows, &rows))).sum::<usize>()
    };
    let rows = sweep.segments.iter().map(stored).sum::<usize>() as f64;
    if rows <= affordable {
        return;
    }
    // Columns in gaps cost nothing, and a compressed chunk costs as much as all of its rows.
    let span_rows = rate.hz() * sweep.times.end.since(sweep.times.start);
    let affordable = affordable * (span_rows / rows).min(4.0);
    let first = sweep.segments[0].pieces.first().and_then(|piece| formats::open(&piece.file.path, sweep.array).ok()?);
    let chunk_rows = first.map_or(1, |recording| recording.chunk_rows()) as f64;
    let least = sweep.band.filter(|_| is_band_given).map_or(0.0, |band| 2.0 * band.settling_rows(rate) as f64);
    let wanted = (BURST_S * rate.hz()).max(least).max(chunk_rows).max(LEAST_BURST_ROWS);
    let columns = (affordable / wanted).max(LEAST_SAMPLED_COLUMNS).min(sweep.columns as f64).floor();
    let burst = (affordable / columns).max(least).max(LEAST_BURST_ROWS);
    if burst >= span_rows / columns {
        return;
    }
    if let Some(band) = sweep.band.as_mut().filter(|_| !is_band_given) {
        let low = band.0[0].max(4.0 * rate.hz() / burst);
        *band = Band([low, band.0[1].max(3.0 * low)]).within(rate);
    }
    let settling = sweep.band.map_or(0, |band| band.settling_rows(rate)).min(burst as i64 / 2);
    (sweep.columns, sweep.burst) = (columns as usize, Some(Burst { settling, measured: burst as i64 - settling }));
}

fn stated_unit(layout: &Layout) -> Option<&str> {
    layout.unit.as_deref().filter(|&unit| unit != "1")
}

fn unit(layout: &Layout) -> &str {
    match layout.columns {
        Columns::Templates(_) => "Correlation",
        _ => stated_unit(layout).unwrap_or("Value"),
    }
}

/// Turns each RMS into a power. A channel's noise is its median, or that of its first `quiet` columns if that is less.
fn to_powers(grid: &mut Grid, reference: Reference, quiet: usize, layout: &Layout) -> (Shading, String) {
    for row in grid.rows_mut() {
        let median = |part: &[f32]| quantile(part.iter().copied().filter(|&rms| rms > 0.0), 0.5);
        let noise = median(&row[..quiet]).min(median(row));
        let noise = if reference == Reference::Channel { noise } else { 1.0 };
        row.iter_mut().for_each(|value| *value = power_over_noise(*value, noise));
    }
    match reference {
        Reference::Channel => (Shading::Rise, "Power over the channel's noise (dB)".into()),
        Reference::Unit => (Shading::Decibels, format!("RMS (dB re 1 {})", layout.unit.as_deref().unwrap_or("unit"))),
    }
}

/// Divides levels by their channel's median, if that is wanted, and says what the values then are.
fn to_levels(grid: &mut Grid, least: Option<&mut Grid>, reference: Reference, layout: &Layout) -> String {
    if reference == Reference::Channel {
        rescale(grid, least, |row| (0.0, quantile(row.iter().map(|value| value.abs()), 0.5)));
        return "Level over the channel's median".into();
    }
    match (&layout.columns, stated_unit(layout)) {
        (Columns::Templates(_), _) => unit(layout).into(),
        (_, Some(unit)) => format!("Level ({unit})"),
        (_, None) => "Level".into(),
    }
}

/// Takes off offsets and divides by the noise, as far as either is wanted, and says what the values then are.
fn to_waves(
    grid: &mut Grid,
    least: Option<&mut Grid>,
    is_centred: bool,
    reference: Reference,
    quiet: usize,
    layout: &Layout,
) -> String {
    rescale(grid, least, |row| {
        let offset = if is_centred { quantile(row.iter().copied(), 0.5) } else { 0.0 };
        let noise = || MAD_TO_SIGMA * quantile(row[..quiet].iter().map(|value| (value - offset).abs()), 0.5);
        (offset, if reference == Reference::Channel { noise() } else { 1.0 })
    });
    if reference == Reference::Channel { "Amplitude over the channel's noise" } else { unit(layout) }.into()
}

/// Takes an offset off each row of both grids and divides it by a scale, which `measure` finds from that of `grid`.
fn rescale(grid: &mut Grid, least: Option<&mut Grid>, measure: impl Fn(&[f32]) -> (f32, f32)) {
    let measures: Vec<_> = grid.rows().map(measure).collect();
    for grid in least.into_iter().chain([grid]) {
        for (row, &(offset, scale)) in grid.rows_mut().zip(&measures) {
            row.iter_mut().for_each(|value| *value = if scale > 0.0 { (*value - offset) / scale } else { f32::NAN });
        }
    }
}

fn describe(sweep: &Sweep, layout: &Layout, channels: &Range<usize>, style: Style) -> Vec<String> {
    let column_s = sweep.times.end.since(sweep.times.start) / sweep.columns as f64;
    let mut notes = vec![match layout.columns {
        Columns::Templates(_) => format!("{} templates at {}.", layout.width(), layout.rate),
        _ => format!("{layout}."),
    }];
    if channels.len() < layout.width() {
        notes.push(format!("Channels {} to {}.", channels.start, channels.end - 1));
    }
    notes.extend((sweep.picks.every > 1).then(|| format!("One channel in {} is used.", sweep.picks.every)));
    notes.extend(sweep.band.map(|band| format!("Filtered to {band}.")));
    let statistic = match style {
        Style::Waveform | Style::Power => "mean",
        Style::Peak => "greatest value",
        Style::Lines => "range",
    };
    match sweep.burst {
        Some(Burst { measured, .. }) => notes.push(format!(
            "SAMPLED: a column shows {} s of its {} s, so a short signal may be missed; --all reads everything.",
            short(sweep.rate.seconds(measured)),
            short(column_s)
        )),
        None if column_s * sweep.rate.hz() > 1.5 => {
            notes.push(format!("A column is the {statistic} of {} s.", short(column_s)))
        }
        None => {}
    }
    notes
}
