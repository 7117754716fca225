//! The picture of an event: the raw data around it, with its time and picks.

use std::ops::Range;

use anyhow::Result;
use serde_json::Value;

use super::{
    Band, Figure, Options, Span, Style,
    axis::short,
    figure::Mark,
    series::{Drawn, Subject, draw},
    sweep::rows_within,
};
use crate::{
    archive::{Piece, PieceReader, Segment, Unreadable},
    formats::ArraySettings,
    signal::{Event, REJECTED, Timestamp, overlap, row_count},
};

const BEFORE_S: f64 = 5.0;
/// The picture goes on for this long after the shaking, within these limits after the onset.
const CODA_S: f64 = 3.0;
const AFTER_S: [f64; 2] = [10.0, 55.0];
/// The least number of channels that is shown to each side of those that saw the event.
const MARGIN_CHANNELS: f64 = 250.0;
/// Data that fall short of the time asked for by less than this share of it are as good as whole.
const SLACK: f64 = 0.02;

fn number(event: &Event, key: &str) -> Option<f64> {
    event.details.get(key)?.as_f64()
}

/// A template that leads an event may have matched a later wave than the first.
fn onset(event: &Event) -> Timestamp {
    event.detections.iter().map(|detection| detection.time).fold(event.time, Ord::min)
}

/// The time that an event's picture shows.
pub fn event_span(event: &Event) -> Range<Timestamp> {
    let after_s = (number(event, "duration_s").unwrap_or(0.0) + CODA_S).clamp(AFTER_S[0], AFTER_S[1]);
    onset(event).plus(-BEFORE_S)..onset(event).plus(after_s).max(event.time.plus(CODA_S))
}

/// The seconds of `times` that these segments hold in files that can still be read.
pub fn readable_s(segments: &[Segment], array: &ArraySettings, times: &Range<Timestamp>) -> f64 {
    let (mut reader, mut seconds) = (PieceReader::new(array), 0.0);
    for segment in segments {
        let wanted = rows_within(segment, times);
        for piece in Piece::touching(&segment.pieces, &wanted) {
            let rows = overlap(&piece.rows, &wanted);
            if !rows.is_empty() && reader.read(piece, rows.start..rows.start + 1, 0..1).is_ok() {
                seconds += segment.timeline.layout.rate.seconds(row_count(&rows) as i64);
            }
        }
    }
    seconds
}

/// The figure of an event in `times` of these segments, and the files among them that could not be read.
pub fn event(
    event: &Event,
    segments: &[Segment],
    array: &ArraySettings,
    times: Range<Timestamp>,
    options: &Options,
) -> Result<(Figure, Vec<Unreadable>)> {
    let mut options = Options { all: true, ..options.clone() };
    if let Some(segment) = segments.iter().find(|segment| !rows_within(segment, &times).is_empty()) {
        let layout = &segment.timeline.layout;
        let band = event_band(event).map_or(Band::of_ground(layout.rate), |band| band.within(layout.rate));
        options.band.get_or_insert(Span(band.0));
        if !options.picks_channels() {
            options.channels = surroundings(event).filter(|Span([first, _])| *first < layout.width() as f64);
        }
        if !options.draws_lines(options.columns(&layout.columns)?.len())? {
            options.style.get_or_insert(Style::Power);
        }
    }
    let asked_s = times.end.since(times.start);
    let subject = Subject { segments, array, times, is_of_levels: false, onset: Some(onset(event)) };
    let Drawn { mut figure, times, picks, unreadable } = draw(title(event), &subject, &options)?;
    let drawn_s = times.end.since(times.start);
    if drawn_s < (1.0 - SLACK) * asked_s {
        figure
            .notes
            .insert(0, format!("CUT SHORT: the data hold {} s of the {} s asked for.", short(drawn_s), short(asked_s)));
    }
    let across = |time: Timestamp| time.since(times.start) / drawn_s;
    let mark = |pick: &Value| {
        let (time, channel): (Timestamp, _) = (pick["time"].as_str()?.parse().ok()?, pick["channel"].as_f64()?);
        let row = (channel - picks.first as f64) / picks.every as f64 + 0.5;
        Some(Mark::Point(across(time), row / picks.count as f64))
    };
    let listed = event.details.get("picks").and_then(Value::as_array).map_or(&[][..], Vec::as_slice);
    figure.marks = [Mark::Moment(across(event.time))].into_iter().chain(listed.iter().filter_map(mark)).collect();
    figure.notes.push(format!("Dashes: the event's time.{}", if listed.is_empty() { "" } else { " Diamonds: picks." }));
    Ok((figure, unreadable))
}

/// The band that the event scored in, and an octave to each side.
fn event_band(event: &Event) -> Option<Band> {
    let [low, high]: [f64; 2] = serde_json::from_value(event.details.get("band_hz")?.clone()).ok()?;
    Some(Band([low / 2.0, high * 2.0]))
}

/// The channels around those that saw the event, if it was not the whole array's.
fn surroundings(event: &Event) -> Option<Span> {
    let source = number(event, "channel").filter(|_| event.details.contains_key(REJECTED));
    let (first, last) = number(event, "first_channel").zip(number(event, "last_channel")).or(source.zip(source))?;
    let margin = ((last - first) / 2.0).max(MARGIN_CHANNELS);
    Some(Span([(first - margin).max(0.0), last + margin]))
}

fn title(event: &Event) -> String {
    let kind = match event.details.get(REJECTED).and_then(Value::as_str) {
        Some(reason) => format!("Rejected ({reason})"),
        None => "Event".into(),
    };
    let detector = event.template.as_ref().map_or(event.detector.clone(), |name| format!("template {name}"));
    let [score, level] = [event.score, event.threshold].map(|value| short(value.into()));
    format!("{kind} {} on {}: {detector} scores {score}, level {level}", event.id, event.array)
}
