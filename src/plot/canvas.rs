//! Pixels, text and the PNG file. A palette keeps the file small enough for a slow link.

use std::ops::Range;

use anyhow::Result;
use noto_sans_mono_bitmap::{FontWeight, RasterHeight, get_raster, get_raster_width};

use super::colours::{GAP, Map, blend};

pub const LETTER_WIDTH: usize = get_raster_width(FontWeight::Regular, RasterHeight::Size16);
pub const LINE_HEIGHT: usize = RasterHeight::Size16.val();

/// An index into the palette, which begins with the shades from paper to ink.
pub type Colour = u8;
pub const PAPER: Colour = 0;
pub const FAINT: Colour = 2;
pub const INK: Colour = 15;
pub const NO_DATA: Colour = 16;
pub const TRACE: Colour = 17;
pub const MARK: Colour = 18;
const FIRST_MAPPED: Colour = 19;

pub struct Canvas {
    width: usize,
    pixels: Vec<Colour>,
    map: Map,
    levels: usize,
}

impl Canvas {
    /// Blank paper, with `levels` colours of a map.
    pub fn new(width: usize, height: usize, map: Map, levels: usize) -> Self {
        Self { width, pixels: vec![PAPER; width * height], map, levels }
    }

    /// The colour for a share of the map's range.
    pub fn mapped(&self, share: f32) -> Colour {
        match share.is_nan() {
            true => NO_DATA,
            false => FIRST_MAPPED + (share.clamp(0.0, 1.0) * (self.levels - 1) as f32).round() as u8,
        }
    }

    /// What lies outside the canvas is dropped.
    pub fn set(&mut self, x: usize, y: usize, colour: Colour) {
        if let Some(pixel) = self.pixels.get_mut(y * self.width + x).filter(|_| x < self.width) {
            *pixel = colour;
        }
    }

    pub fn fill(&mut self, xs: Range<usize>, ys: Range<usize>, colour: Colour) {
        ys.for_each(|y| xs.clone().for_each(|x| self.set(x, y, colour)));
    }

    /// Draws a line around an area.
    pub fn frame(&mut self, xs: &Range<usize>, ys: &Range<usize>) {
        for (x, y) in [(xs.start - 1, ys.start - 1), (xs.end, ys.end)] {
            self.fill(x..x + 1, ys.start - 1..ys.end + 1, INK);
            self.fill(xs.clone(), y..y + 1, INK);
        }
    }

    /// Writes a line from its top left corner.
    pub fn text(&mut self, x: usize, y: usize, text: &str) {
        self.write(text, |along, down| (x + along, y + down));
    }

    /// Writes a line that reads upwards, centred on `middle`.
    pub fn upright_text(&mut self, x: usize, middle: usize, text: &str) {
        let bottom = middle + text_width(text) / 2;
        self.write(text, |along, down| (x + down, bottom.saturating_sub(along)));
    }

    fn write(&mut self, text: &str, place: impl Fn(usize, usize) -> (usize, usize)) {
        let raster = |letter| get_raster(letter, FontWeight::Regular, RasterHeight::Size16);
        for (index, letter) in text.chars().enumerate() {
            let Some(glyph) = raster(letter).or_else(|| raster(char::REPLACEMENT_CHARACTER)) else { continue };
            for (at, &cover) in glyph.pixels().iter().enumerate() {
                let (x, y) = place(index * LETTER_WIDTH + at % LETTER_WIDTH, at / LETTER_WIDTH);
                // The font is thin, so its edges are darkened.
                let shade = ((f32::from(cover) / 255.0).powf(0.75) * f32::from(INK)) as Colour;
                if shade > PAPER {
                    self.set(x, y, shade);
                }
            }
        }
    }

    /// The file, with `texts` as keywords and their values.
    pub fn png(&self, texts: &[(&str, String)]) -> Result<Vec<u8>> {
        let shades = (PAPER..=INK).map(|shade| blend([0xff; 3], [0x14, 0x18, 0x22], f32::from(shade) / f32::from(INK)));
        let palette = shades.chain([GAP, [0x1d, 0x4f, 0x9c], [0x2c, 0xf5, 0xc4]]).chain(self.map.colours(self.levels));
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, (self.pixels.len() / self.width) as u32);
        encoder.set_color(png::ColorType::Indexed);
        encoder.set_palette(palette.flatten().collect::<Vec<_>>());
        encoder.set_filter(png::Filter::NoFilter);
        texts.iter().try_for_each(|(keyword, text)| encoder.add_itxt_chunk((*keyword).into(), text.clone()))?;
        let mut writer = encoder.write_header()?;
        writer.write_image_data(&self.pixels)?;
        writer.finish()?;
        Ok(file)
    }
}

pub fn text_width(text: &str) -> usize {
    text.chars().count() * LETTER_WIDTH
}

/// The text, less its middle if it is wider than `width`. Names and paths often differ only at their ends.
pub fn fitted(text: &str, width: usize) -> String {
    let (mut letters, room): (Vec<char>, _) = (text.chars().collect(), (width / LETTER_WIDTH).max(3));
    if letters.len() > room {
        let head = (room - 3) / 2;
        letters.splice(head..letters.len() - (room - 3 - head), ['.'; 3]);
    }
    letters.into_iter().collect()
}

/// The text in lines of at most `width`.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut().filter(|line| text_width(line) + LETTER_WIDTH + text_width(word) <= width) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(fitted(word, width)),
        }
    }
    lines
}
