//! The picture of a template: each channel's window, at its moveout.

use std::path::Path;

use anyhow::{Result, ensure};

use super::{
    Figure, Options, Picks, Reference,
    axis::{Axis, short},
    figure::Shading,
    grid::Grid,
};
use crate::{signal::Columns, stages::template_match::Template};

/// A longer template is thinned to this many samples.
const MOST_COLUMNS: usize = 8192;

/// The figure of a template's file.
pub fn template(path: &Path, options: &Options) -> Result<Figure> {
    ensure!(options.band.is_none(), "a template is drawn as it is stored; leave out --band");
    let template = Template::read(path)?;
    let Template { length, rate_hz, ref moveouts, ref weights, .. } = template;
    let columns = template.distance_m.as_deref().map_or(Columns::Numbered(weights.len()), Columns::at_distances);
    let picks = Picks::among(options.columns(&columns)?, options.size.height);
    let used = || (0..weights.len()).filter(|&channel| weights[channel] > 0.0);
    let rows = used().map(|channel| moveouts[channel]).max().unwrap_or(0) + length;
    let step = rows.div_ceil(MOST_COLUMNS);
    let value = |channel: usize, row: usize| {
        let sample = row.checked_sub(moveouts[channel]).filter(|&sample| sample < length && weights[channel] > 0.0);
        sample.map_or(f32::NAN, |sample| template.waveforms[channel * length + sample])
    };
    let values = picks.channels().flat_map(|channel| (0..rows).step_by(step).map(move |row| value(channel, row)));
    let mut grid = Grid { width: rows.div_ceil(step), values: values.collect() };
    let is_normalised = options.against != Some(Reference::Unit);
    if is_normalised {
        grid.normalise_peaks();
    }

    let (name, length_s) = (path.file_stem().unwrap_or_default().display(), short(length as f64 / rate_hz));
    let (count, hz) = (weights.len(), rate_hz as f32);
    let mut notes =
        vec![format!("{} of {count} channels have a weight. Windows of {length_s} s at {hz} Hz.", used().count())];
    notes.extend(template.magnitude.map(|magnitude| format!("Magnitude {}.", short(magnitude))));
    notes.extend(template.event.as_ref().map(|event| format!("Event {event}.")));
    notes.extend((picks.every > 1).then(|| format!("One channel in {} is shown.", picks.every)));
    notes.extend((step > 1).then(|| format!("One sample in {step} is shown.")));
    Ok(Figure {
        title: format!("Template {name}"),
        notes,
        x: Axis::linear("Time after the match (s)", -0.5 / rate_hz..(rows as f64 - 0.5) / rate_hz),
        y: Axis::of_channels(&columns, &picks.channels().map(|channel| (channel, channel)).collect::<Vec<_>>()),
        quantity: if is_normalised { "Amplitude over the channel's peak" } else { "Amplitude" }.into(),
        shading: Shading::Signed,
        lines: options.draws_lines(picks.count)?.then(|| grid.clone()),
        grid,
        marks: Vec::new(),
    })
}
