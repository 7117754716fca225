//! The picture of stacks: one source's correlation gather, or spectra.

use std::{ops::Range, path::Path};

use anyhow::{Context, Result, bail, ensure};
use ndarray::{Ix1, Ix2, s};

use super::{
    Figure, Options, Picks, Pool, Reference,
    axis::Axis,
    figure::{Mark, Shading},
    grid::Grid,
};
use crate::{
    engine::Shape, formats::h5::open_unlocked, signal::Timestamp, sinks::Stacked, stages::detection::quantile,
};

/// Of stacks with more values than this, only some are read, unless all are asked for.
const MOST_VALUES: usize = 200_000_000;

/// The figure of the mean of those of these stacks that begin in `times`, weighted by their counts.
pub fn stacks(title: String, paths: &[&Path], times: &Range<Timestamp>, options: &Options) -> Result<Figure> {
    let mut stacks = paths.iter().map(|&path| Ok((path, Stacked::open(path)?))).collect::<Result<Vec<_>>>()?;
    stacks.retain(|(_, stacked)| times.contains(&stacked.time));
    stacks.sort_by_key(|(_, stacked)| stacked.time);
    let shape = &stacks.first().context("no stack begins between --start and --end; widen them")?.1.shape;
    for (path, other) in &stacks {
        if let Some(what) = shape.difference(&other.shape) {
            bail!(
                "{} differs from the first stack in its {what}; give one sink's folder, or --start and --end",
                path.display()
            );
        }
    }
    let (source, columns) = (source(shape, options)?, options.columns(&shape.input.columns)?);
    let every = if options.all { 1 } else { (stacks.len() * columns.len() * shape.axis.count).div_ceil(MOST_VALUES) };
    let read: Vec<&Path> = stacks.iter().step_by(every).map(|(path, _)| *path).collect();
    let (mut grid, counts) = mean(&read, shape, source, columns.clone())?;

    // Channels beyond `max_offset_m` would leave most of the picture empty.
    let filled = counts.iter().position(|&count| count > 0).zip(counts.iter().rposition(|&count| count > 0));
    let (first, last) = filled.context("these channels have no segment in the stack; give others")?;
    let picks = Picks::among(first..last + 1, 4 * options.size.height);
    grid.values = grid.rows().skip(first).step_by(picks.every).take(picks.count).flatten().copied().collect();
    let shown: Vec<_> =
        picks.channels().map(|row| (columns.start + row, shape.channels[columns.start + row])).collect();

    let clock = |time: Timestamp| time.plus(0.5).civil().strftime("%Y-%m-%d %H:%M:%S").to_string();
    let (start, end) = (stacks[0].1.coverage.extent().start, stacks[stacks.len() - 1].1.coverage.extent().end);
    let most = counts.iter().max().unwrap_or(&0);
    let mut notes = vec![format!("The mean of up to {most} segments, from {} to {} UTC.", clock(start), clock(end))];
    notes.extend(
        (every > 1).then(|| format!("SAMPLED: {} of {} stacks are read; --all reads all.", read.len(), stacks.len())),
    );
    notes.extend(
        (shape.phase_power.is_some() && read.len() > 1).then(|| "Each stack has its own phase weights.".into()),
    );
    let figure = Figure {
        title,
        notes,
        x: Axis::linear("", 0.0..1.0),
        y: Axis::of_channels(&shape.input.columns, &shown),
        quantity: String::new(),
        shading: Shading::Signed,
        grid,
        lines: None,
        marks: Vec::new(),
    };
    let mut figure = match source {
        Some(source) => gather(figure, shape, shape.sources[source], &shown, options)?,
        None => spectra(figure, shape, options)?,
    };
    figure.lines = options.draws_lines(picks.count)?.then(|| figure.grid.clone());
    Ok(figure)
}

/// The place among the sources of the one that is asked for. Spectra have none.
fn source(shape: &Shape, options: &Options) -> Result<Option<usize>> {
    let Some(wanted) = options.source else { return Ok((!shape.sources.is_empty()).then_some(0)) };
    let channels: Vec<_> = shape.sources.iter().map(|&column| shape.channels[column]).collect();
    let nearest = channels.iter().min_by_key(|channel| channel.abs_diff(wanted));
    let nearest = *nearest.context("spectra have no virtual source; leave out --source")?;
    ensure!(
        nearest == wanted,
        "channel {wanted} is no virtual source; the nearest of the {} is {nearest}",
        channels.len()
    );
    Ok(channels.iter().position(|&channel| channel == wanted))
}

/// The mean of some columns, and the segments in each.
fn mean(paths: &[&Path], shape: &Shape, source: Option<usize>, columns: Range<usize>) -> Result<(Grid, Vec<u64>)> {
    let mut grid = Grid { width: shape.axis.count, values: vec![0.0; columns.len() * shape.axis.count] };
    let mut totals = vec![0; columns.len()];
    let mut add = |path: &Path| -> Result<()> {
        let file = open_unlocked(path)?;
        let (means, counts, columns) = (file.dataset(&shape.quantity)?, file.dataset("count")?, columns.clone());
        let (means, counts) = match source {
            Some(source) => (
                means.read_slice::<f32, _, Ix2>(s![source, columns.clone(), ..])?,
                counts.read_slice::<u32, _, Ix1>(s![source, columns])?,
            ),
            None => (means.read_slice(s![columns.clone(), ..])?, counts.read_slice(s![columns])?),
        };
        for ((sums, total), (means, count)) in
            grid.rows_mut().zip(&mut totals).zip(means.rows().into_iter().zip(counts))
        {
            if count > 0 {
                sums.iter_mut().zip(means).for_each(|(sum, mean)| *sum += mean * count as f32);
                *total += u64::from(count);
            }
        }
        Ok(())
    };
    paths.iter().try_for_each(|path| add(path).with_context(|| format!("cannot read {}", path.display())))?;
    grid.rows_mut().zip(&totals).for_each(|(sums, &total)| sums.iter_mut().for_each(|sum| *sum /= total as f32));
    Ok((grid, totals))
}

fn gather(
    mut figure: Figure,
    shape: &Shape,
    source: usize,
    shown: &[(usize, usize)],
    options: &Options,
) -> Result<Figure> {
    ensure!(options.band.is_none(), "a gather is drawn as it is stored; leave out --band");
    let lag = |point: usize| (shape.axis.first as f64 + point as f64 - 0.5) * shape.axis.step;
    let (start, end) = (lag(0), lag(shape.axis.count));
    figure.x = Axis::linear("Lag (s)", start..end);
    figure.quantity = "Correlation".into();
    if options.against != Some(Reference::Unit) {
        figure.grid.normalise_peaks();
        figure.quantity += " over the channel's peak";
    }
    let place =
        shape.input.columns.distance_m(source).map_or(String::new(), |metres| format!(" at {} m", metres as f32));
    figure.notes.push(format!("Diamond: the virtual source, channel {}{place}.", shape.channels[source]));
    figure.notes.extend((shape.sources.len() > 1).then(|| format!("--source chooses among {}.", shape.sources.len())));
    if (shown[0].0..=shown[shown.len() - 1].0).contains(&source) {
        let row = shown.partition_point(|&(column, _)| column < source) as f64 + 0.5;
        figure.marks.push(Mark::Point(start / (start - end), row / shown.len() as f64));
    }
    Ok(figure)
}

fn spectra(mut figure: Figure, shape: &Shape, options: &Options) -> Result<Figure> {
    let (first, step, count) = (shape.axis.first as f64, shape.axis.step, shape.axis.count);
    // A logarithmic axis has no place for 0 Hz.
    let (least, most) = ((first.max(1.0) - 0.5) * step, (first + count as f64 - 0.5) * step);
    let [low, high] = options.band.map_or([least, most], |band| [band.0[0].max(least), band.0[1].min(most)]);
    ensure!(low < high, "the spectra run from {} to {} Hz; give a --band within that", least as f32, most as f32);
    let width = options.size.data_width();
    let point = |pixel: usize| (low * (high / low).powf(pixel as f64 / width as f64) / step - first + 0.5) as usize;
    let points = |pixel: usize| {
        let start = point(pixel).clamp(usize::from(first == 0.0), count).min(count - 1);
        start..point(pixel + 1).clamp(start + 1, count)
    };
    let pixels =
        |row: &[f32]| Vec::from_iter((0..width).map(|pixel| Pool::Mean.of(row[points(pixel)].iter().copied())));
    figure.grid = Grid { width, values: figure.grid.rows().flat_map(pixels).collect() };
    figure.quantity = format!("PSD (dB re 1 {})", shape.unit.as_deref().unwrap_or("unit^2/Hz"));
    if options.against == Some(Reference::Channel) {
        for row in figure.grid.rows_mut() {
            let median = quantile(row.iter().copied(), 0.5);
            row.iter_mut().for_each(|value| *value /= median);
        }
        figure.quantity = "PSD over the channel's median (dB)".into();
    }
    Ok(Figure { x: Axis::logarithmic("Frequency (Hz)", low..high), shading: Shading::Decibels, ..figure })
}
