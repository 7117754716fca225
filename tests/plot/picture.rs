//! A PNG that `plot` has drawn, and the part of it that shows the data.

use std::{fs, io::Cursor, ops::Range};

use crate::support::command::Site;

const INK: [u8; 3] = [0x14, 0x18, 0x22];
const GAP: [u8; 3] = [0x8c, 0x92, 0x9b];

pub struct Picture {
    pub size: [usize; 2],
    /// The title, the notes and the axes' labels.
    pub words: String,
    /// The rows within the frame of the data.
    pub data: Vec<Vec<[u8; 3]>>,
}

impl Picture {
    #[track_caller]
    pub fn of(site: &Site, words: &str) -> Self {
        assert_eq!(site.run(&format!("plot {words}")).exits(0).stdout, "plot.png\n");
        let mut decoder = png::Decoder::new(Cursor::new(fs::read(site.path("plot.png")).unwrap()));
        decoder.set_transformations(png::Transformations::EXPAND);
        let mut reader = decoder.read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut bytes).unwrap();
        let words = reader.info().utf8_text.iter().map(|text| text.get_text().unwrap() + "\n").collect();
        let rows: Vec<&[[u8; 3]]> = bytes.as_chunks().0.chunks(frame.width as usize).collect();
        let is_edge = |row: &&[[u8; 3]]| row.iter().filter(|&&pixel| pixel == INK).count() > row.len() / 2;
        let (top, bottom) = (rows.iter().position(is_edge).unwrap(), rows.iter().rposition(is_edge).unwrap());
        let mut sides = (0..frame.width as usize).filter(|&x| rows[top..=bottom].iter().all(|row| row[x] == INK));
        let xs = sides.next().unwrap() + 1..sides.next().unwrap();
        let data = rows[top + 1..bottom].iter().map(|row| row[xs.clone()].to_vec()).collect();
        Self { size: [frame.width as usize, frame.height as usize], words, data }
    }

    /// The pixels between shares of the width and of the height.
    pub fn part(&self, xs: Range<f64>, ys: Range<f64>) -> Vec<[u8; 3]> {
        let span =
            |shares: &Range<f64>, of: usize| (shares.start * of as f64) as usize..(shares.end * of as f64) as usize;
        self.data[span(&ys, self.data.len())].iter().flat_map(|row| row[span(&xs, row.len())].to_vec()).collect()
    }

    /// The mean of red and green there, from 0 to 1.
    pub fn brightness(&self, xs: Range<f64>, ys: Range<f64>) -> f64 {
        let pixels = self.part(xs, ys);
        pixels.iter().map(|[red, green, _]| f64::from(*red) + f64::from(*green)).sum::<f64>()
            / 510.0
            / pixels.len() as f64
    }

    /// The share of the pixels there that say "no data".
    pub fn gap_share(&self, xs: Range<f64>, ys: Range<f64>) -> f64 {
        let pixels = self.part(xs, ys);
        pixels.iter().filter(|&&pixel| pixel == GAP).count() as f64 / pixels.len() as f64
    }

    #[track_caller]
    pub fn says(self, phrases: &[&str]) -> Self {
        assert!(phrases.iter().all(|phrase| self.words.contains(phrase)), "{}", self.words);
        self
    }
}
