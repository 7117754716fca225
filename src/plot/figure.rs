//! Lays out a picture: the title, the notes, the image or lines, the axes and the colour bar.

use std::ops::Range;

use anyhow::Result;

use super::{
    Options, Size,
    axis::{Axis, short},
    canvas::{Canvas, FAINT, INK, LINE_HEIGHT, MARK, NO_DATA, PAPER, TRACE, fitted, text_width, wrapped},
    colours::Map,
    grid::{Grid, Pool, share},
};

const EDGE: usize = 10;
/// The margins beside and below the data.
const LEFT: usize = 96;
const RIGHT: usize = 116;
const BOTTOM: usize = 52;
const TICK: usize = 5;
const WIDEST_NAME: usize = 170;
const MOST_NOTE_LINES: usize = 6;
/// Colours of the map. More cannot be told apart, and make the file larger.
const LEVELS: usize = 41;
/// The colours over a channel's noise reach at least this far, so that mere noise stays dark.
const LEAST_RISE_DB: f32 = 15.0;

/// How values become colours.
#[derive(Clone, Copy, PartialEq)]
pub enum Shading {
    /// Waves about 0.
    Signed,
    /// Powers over the noise, in decibels from 0.
    Rise,
    /// Powers, in decibels.
    Decibels,
    /// The values as they are. A pixel shows its greatest.
    Peaks,
}

/// Something drawn over the data, at shares of the width and height.
pub enum Mark {
    Moment(f64),
    Point(f64, f64),
}

/// A picture before it has pixels.
pub struct Figure {
    pub(super) title: String,
    /// What was done to the data, in sentences.
    pub(super) notes: Vec<String>,
    pub(super) x: Axis,
    pub(super) y: Axis,
    /// What the values are.
    pub(super) quantity: String,
    pub(super) shading: Shading,
    pub(super) grid: Grid,
    /// If each row is drawn as a line, the least values beside the greatest in `grid`.
    pub(super) lines: Option<Grid>,
    pub(super) marks: Vec<Mark>,
}

struct Area {
    xs: Range<usize>,
    ys: Range<usize>,
}

impl Size {
    /// The pixels across the data.
    pub(super) fn data_width(self) -> usize {
        self.width - LEFT - RIGHT
    }
}

/// The pixel at a share of the way along some.
fn along(pixels: &Range<usize>, share: f64) -> usize {
    pixels.start + ((share * pixels.len() as f64) as usize).min(pixels.len() - 1)
}

impl Figure {
    /// The PNG file. Its `Title` and `Description` repeat the words on it.
    pub fn png(&self, options: &Options) -> Result<Vec<u8>> {
        let (Size { width, height }, is_image) = (options.size, self.lines.is_none());
        let limits = options.limits.map(|limits| limits.0.map(|limit| limit as f32));
        let map = if self.shading == Shading::Signed { Map::Signed } else { Map::Glow };
        let mut canvas = Canvas::new(width, height, map, LEVELS);
        let has_gaps = self.grid.values.iter().any(|value| value.is_nan());
        let notes = self.notes.join(" ") + if has_gaps { " Grey: no data." } else { "" };

        let widest = self.y.ticks(height / 70).iter().map(|(_, label)| text_width(label)).max().filter(|_| is_image);
        let left = LEFT.max(widest.unwrap_or(0).min(WIDEST_NAME) + 2 * EDGE + LINE_HEIGHT + TICK);
        let title = fitted(&self.title, width - left - EDGE);
        let mut top = EDGE + LINE_HEIGHT + 4;
        canvas.text(left, EDGE, &title);
        for line in wrapped(&notes, width - left - EDGE).iter().take(MOST_NOTE_LINES) {
            canvas.text(left, top, line);
            top += LINE_HEIGHT;
        }
        let area = Area { xs: left..width - if is_image { RIGHT } else { 4 * EDGE }, ys: top + EDGE..height - BOTTOM };
        match &self.lines {
            Some(least) => self.draw_lines(&mut canvas, &area, least, limits),
            None => self.draw_image(&mut canvas, &area, limits),
        }
        self.draw_marks(&mut canvas, &area);
        canvas.frame(&area.xs, &area.ys);
        for (at, label) in self.x.ticks(area.xs.len() / 110) {
            let x = along(&area.xs, at);
            canvas.fill(x..x + 1, area.ys.end..area.ys.end + TICK, INK);
            canvas.text(x.saturating_sub(text_width(&label) / 2), area.ys.end + TICK + 2, &label);
        }
        let middle = along(&area.xs, 0.5).saturating_sub(text_width(&self.x.label) / 2);
        canvas.text(middle, height - EDGE - LINE_HEIGHT + 2, &self.x.label);
        let description = format!("{notes}\nx: {}\ny: {}\nvalues: {}", self.x.label, self.y.label, self.quantity);
        canvas.png(&[("Title", self.title.clone()), ("Description", description)])
    }

    fn shown(&self, value: f32) -> f32 {
        if matches!(self.shading, Shading::Rise | Shading::Decibels) { 10.0 * value.log10() } else { value }
    }

    fn draw_image(&self, canvas: &mut Canvas, Area { xs, ys }: &Area, limits: Option<[f32; 2]>) {
        let pool = match self.shading {
            Shading::Signed => Pool::First,
            Shading::Rise | Shading::Decibels => Pool::Mean,
            Shading::Peaks => Pool::Max,
        };
        let mut pixels = self.grid.resampled(xs.len(), ys.len(), pool);
        pixels.values.iter_mut().for_each(|value| *value = self.shown(*value));
        let [low, high] = apart(limits.unwrap_or_else(|| self.colour_limits(&pixels)));
        for (y, row) in ys.clone().zip(pixels.rows()) {
            xs.clone().zip(row).for_each(|(x, value)| canvas.set(x, y, canvas.mapped((value - low) / (high - low))));
        }
        for (at, label) in self.y.ticks((ys.len() / 55).max(2)) {
            left_tick(canvas, xs.start, along(ys, at), &fitted(&label, WIDEST_NAME));
        }
        canvas.upright_text(EDGE, along(ys, 0.5), &self.y.label);

        let bar = xs.end + 14..xs.end + 28;
        for y in ys.clone() {
            canvas.fill(bar.clone(), y..y + 1, canvas.mapped((ys.end - 1 - y) as f32 / (ys.len() - 1) as f32));
        }
        canvas.frame(&bar, ys);
        for (at, label) in Axis::linear("", low.into()..high.into()).ticks((ys.len() / 60).max(3)) {
            let y = along(ys, 1.0 - at);
            canvas.fill(bar.end..bar.end + TICK, y..y + 1, INK);
            canvas.text(bar.end + TICK + 2, y - LINE_HEIGHT / 2, &label);
        }
        let label = fitted(&self.quantity, ys.len() + BOTTOM);
        canvas.upright_text(xs.end + RIGHT - LINE_HEIGHT - 6, along(ys, 0.5), &label);
    }

    /// A few outliers are clipped, so that they do not leave the rest without contrast.
    fn colour_limits(&self, pixels: &Grid) -> [f32; 2] {
        match self.shading {
            Shading::Signed => {
                let size = |clipped: f32| pixels.quantile(1.0 - clipped).max(-pixels.quantile(clipped));
                let size = if size(0.01) > 0.0 { size(0.01) } else { size(1e-6) };
                [-size, size]
            }
            Shading::Rise => [0.0, pixels.quantile(0.999).max(LEAST_RISE_DB)],
            Shading::Decibels => [pixels.quantile(0.02), pixels.quantile(0.999)],
            Shading::Peaks => [pixels.quantile(0.01), pixels.quantile(0.998)],
        }
    }

    fn draw_lines(&self, canvas: &mut Canvas, Area { xs, ys }: &Area, least: &Grid, limits: Option<[f32; 2]>) {
        let extent = |least: &[f32], greatest: &[f32]| {
            let finite =
                |values: &[f32]| Vec::from_iter(values.iter().map(|&v| self.shown(v)).filter(|v| v.is_finite()));
            let [low, high] = apart([-Pool::Max.of(finite(least).iter().map(|v| -v)), Pool::Max.of(finite(greatest))]);
            [low - 0.06 * (high - low), high + 0.06 * (high - low)]
        };
        // Sensors' gains differ, while levels and scores are there to be compared.
        let common = limits.or((self.shading != Shading::Signed).then(|| extent(&least.values, &self.grid.values)));
        for (row, (least, greatest)) in least.rows().zip(self.grid.rows()).enumerate() {
            let panel = share(row, self.grid.height(), ys.len());
            let panel = ys.start + panel.start..ys.start + panel.end;
            let [low, high] = apart(common.unwrap_or_else(|| extent(least, greatest)));
            for (at, label) in Axis::linear("", low.into()..high.into()).ticks((panel.len() / 30).max(3)) {
                let y = along(&panel, 1.0 - at);
                if (panel.start + LINE_HEIGHT / 2 - 2..panel.end - LINE_HEIGHT / 2 + 2).contains(&y) {
                    canvas.fill(xs.clone(), y..y + 1, FAINT);
                    left_tick(canvas, xs.start, y, &label);
                }
            }
            let height = |value: f32| along(&panel, f64::from((high - self.shown(value)) / (high - low)));
            let mut before: Option<[usize; 2]> = None;
            for (pixel, x) in xs.clone().enumerate() {
                let Some([top, bottom]) = stroke(least, greatest, pixel, xs.len()).map(|ends| ends.map(height)) else {
                    canvas.fill(x..x + 1, panel.clone(), NO_DATA);
                    before = None;
                    continue;
                };
                let [last_top, last_bottom] = before.replace([top, bottom]).unwrap_or([top, bottom]);
                canvas.fill(x..x + 1, top.min(last_bottom)..bottom.max(last_top) + 1, TRACE);
            }
            let mut name = fitted(&self.y.row_name(row), xs.len() / 2);
            if common.is_none() {
                // A low panel may have room for no tick but 0.
                name += &format!("  (height {})", short((high - low).into()));
            }
            canvas.fill(xs.start..xs.start + text_width(&name) + 8, panel.start..panel.start + LINE_HEIGHT, PAPER);
            canvas.text(xs.start + 4, panel.start, &name);
            canvas.fill(xs.clone(), panel.start - 1..panel.start, INK);
        }
        canvas.upright_text(EDGE, along(ys, 0.5), &fitted(&self.quantity, ys.len() + BOTTOM));
    }

    fn draw_marks(&self, canvas: &mut Canvas, Area { xs, ys }: &Area) {
        for mark in &self.marks {
            match *mark {
                Mark::Moment(at) if (0.0..=1.0).contains(&at) => {
                    let x = along(xs, at);
                    for rise in 0..6 {
                        canvas.fill(x - rise..x + rise + 1, ys.start - 2 - rise..ys.start - 1 - rise, INK);
                    }
                    for (step, y) in ys.clone().enumerate().filter(|(step, _)| step % 12 < 8) {
                        canvas.set(x, y, if step % 12 < 4 { MARK } else { INK });
                    }
                }
                Mark::Point(x, y) if (0.0..=1.0).contains(&x) && (0.0..=1.0).contains(&y) => {
                    let (x, y) = (along(xs, x), along(ys, y));
                    for (radius, colour) in [(4, INK), (3, MARK)] {
                        for (down, reach) in (0..=2 * radius).map(|down| (down, radius - usize::abs_diff(down, radius)))
                        {
                            canvas.fill(x - reach..x + reach + 1, y + down - radius..y + down - radius + 1, colour);
                        }
                    }
                }
                _ => {}
            }
        }
    }
}

/// The greatest and the least value that a line has in one of `pixels`, if it has any.
fn stroke(least: &[f32], greatest: &[f32], pixel: usize, pixels: usize) -> Option<[f32; 2]> {
    let cells = share(pixel, pixels, least.len());
    let ends = [Pool::Max.of(greatest[cells.clone()].iter().copied()), -Pool::Max.of(least[cells].iter().map(|v| -v))];
    // Values that are further apart than pixels are joined by straight lines.
    let at = ((pixel as f32 + 0.5) * least.len() as f32 / pixels as f32 - 0.5).max(0.0);
    let between = |values: &[f32]| {
        let (from, to) = (values[at as usize], *values.get(at as usize + 1)?);
        Some(from + (to - from) * at.fract()).filter(|value| !value.is_nan() && least.len() < pixels)
    };
    (!ends[0].is_nan()).then(|| between(greatest).zip(between(least)).map_or(ends, Into::into))
}

fn left_tick(canvas: &mut Canvas, left: usize, y: usize, label: &str) {
    canvas.fill(left - TICK..left, y..y + 1, INK);
    canvas.text((left - TICK - 3).saturating_sub(text_width(label)), y - LINE_HEIGHT / 2, label);
}

/// Limits that are finite and differ, whatever the data were.
fn apart([low, high]: [f32; 2]) -> [f32; 2] {
    match high - low {
        span if span > 0.0 && span.is_finite() => [low, high],
        0.0 if low != 0.0 => [low - low.abs() / 2.0, low + low.abs() / 2.0],
        _ => [-1.0, 1.0],
    }
}
