//! Finds the separator, the titles, the time and the sensors in the first lines of a table.

use std::io::Read;

use anyhow::{Result, bail};
use csv::{ByteRecord, Reader, ReaderBuilder};

use super::{
    calendar::{Calendar, starts_with_date},
    clock::{Clock, cell, is_date, is_time_title},
    numbers::{self, Mark, is_numeric},
};
use crate::formats::dates;

/// The comma comes late, since it is also a decimal mark.
pub const SEPARATORS: [u8; 5] = *b";\t|, ";
pub const PROBED_ROWS: usize = 300;
/// The titles of columns that count rows.
const COUNTERS: [&str; 7] = ["index", "record", "row", "id", "sample", "no", "#"];
/// How the titles of a second time column start.
const CLOCKS: [&str; 5] = ["time", "timestamp", "unix", "epoch", "elapsed"];
/// Titles that lists of events have.
const EVENT_TITLES: [&str; 10] =
    ["mag", "magnitude", "ml", "mw", "family", "template", "kind", "detector", "evid", "eventid"];

/// The rows of a table, as their cells.
pub struct Rows<R> {
    reader: Reader<R>,
    separator: u8,
}

impl<R: Read> Rows<R> {
    pub fn new(text: R, separator: u8) -> Self {
        let mut builder = ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).buffer_capacity(1 << 16);
        Self { reader: builder.from_reader(text), separator }
    }

    /// Reads the next row that is not empty, and returns its offset.
    pub fn next(&mut self, record: &mut ByteRecord) -> Result<Option<u64>> {
        loop {
            let offset = self.reader.position().byte();
            if !self.reader.read_byte_record(record)? {
                return Ok(None);
            }
            if self.separator == b' ' {
                // Columns are lined up with several spaces.
                let position = record.position().cloned();
                *record = record.iter().filter(|cell| !cell.is_empty()).collect();
                record.set_position(position);
            }
            if !record.as_slice().trim_ascii().is_empty() {
                return Ok(Some(offset));
            }
        }
    }
}

/// How a table is laid out.
pub struct Shape {
    pub separator: u8,
    pub clock: Clock,
    /// The offset of the first row of values.
    pub start: u64,
    /// Every column's title, or none.
    pub titles: Vec<String>,
    /// The columns that hold sensors; never empty.
    pub sensors: Vec<usize>,
    /// The number of columns.
    pub width: usize,
}

impl Shape {
    /// `None` if the text has no times with numbers beside them.
    pub fn of(head: &[u8]) -> Result<Option<Self>> {
        let mut complaint = None;
        for separator in SEPARATORS {
            let (mut reader, mut record, mut rows) = (Rows::new(head, separator), ByteRecord::new(), Vec::new());
            while let (true, Some(offset)) = (rows.len() < PROBED_ROWS, reader.next(&mut record)?) {
                rows.push((offset, record.clone()));
            }
            if let Some(shape) = Self::of_rows(&rows, separator) {
                return Ok(Some(shape));
            }
            complaint = complaint
                .or_else(|| unreadable_time(&rows).filter(|_| separator != b' '))
                .or_else(|| untitled_calendar(&rows));
        }
        complaint.map_or(Ok(None), |complaint| bail!(complaint))
    }

    /// Whether the titles are those of a catalogue of events or a list of places.
    pub fn is_catalogue(&self) -> bool {
        let has = |names: &[&str]| self.titles.iter().any(|title| names.contains(&first_word(title).as_str()));
        has(&["latitude", "lat"]) && has(&["longitude", "lon", "long", "lng"]) && self.sensors.len() > 1
    }

    /// Whether a title suggests a list of events. A sensor may have such a title too.
    pub fn names_events(&self) -> bool {
        self.titles.iter().any(|title| EVENT_TITLES.contains(&title.to_lowercase().replace([' ', '_'], "").as_str()))
    }

    fn of_rows(rows: &[(u64, ByteRecord)], separator: u8) -> Option<Self> {
        let (mut titled, mut calendar) = (None, None);
        let clocks: Vec<Option<Clock>> = rows
            .iter()
            .map(|(_, record)| {
                let clock = Clock::of(record, titled.as_ref(), calendar).filter(|_| !is_comment(record));
                if clock.is_none() {
                    titled = time_title(record).or(titled.take());
                    calendar = Calendar::of_row(record).or(calendar);
                }
                clock.filter(|clock| {
                    record.iter().enumerate().any(|(column, cell)| !clock.uses(column) && is_numeric(cell))
                })
            })
            .collect();
        // A line of the preamble may hold a date and a number too.
        let votes = |clock: &Clock| clocks.iter().filter(|other| **other == Some(*clock)).count();
        let clock = clocks.iter().flatten().copied().max_by_key(votes)?;
        let has_time = |row: usize| is_row(&rows[row].1, clock);
        let voted = clocks.iter().enumerate().filter(|(_, other)| **other == Some(clock)).map(|(row, _)| row);
        let mut first =
            voted.clone().find(|row| row + 1 == rows.len() || has_time(row + 1)).or(voted.clone().next())?;
        // The first rows may have a time and no values.
        while first > 0
            && has_time(first - 1)
            && rows[first - 1].1.len() == rows[first].1.len()
            && !has_words(&rows[first - 1].1, clock)
        {
            first -= 1;
        }
        let body: Vec<&ByteRecord> =
            rows[first..].iter().map(|(_, record)| record).filter(|record| is_row(record, clock)).collect();
        if 2 * body.len() < rows.len() - first {
            return None;
        }

        let filled = |record: &ByteRecord| record.iter().filter(|cell| !cell.trim_ascii().is_empty()).count();
        let least = filled(&rows[first].1).saturating_sub(1).max(2);
        let above = || {
            rows[first.saturating_sub(4)..first]
                .iter()
                .map(|(_, record)| record)
                .filter(|record| filled(record) >= least)
        };
        // Of titles and units, the titles come first.
        let header = above()
            .find(|record| is_time_title(&cell(record, clock.column)) || Calendar::of_row(record).is_some())
            .or_else(|| above().next());
        let mut titles: Vec<String> =
            header.map_or(Vec::new(), |header| (0..header.len()).map(|at| cell(header, at).into()).collect());
        let mut widths: Vec<usize> = body.iter().map(|record| record.len()).collect();
        widths.sort_unstable();
        let usual = widths[widths.len() / 2];
        if separator == b' ' && titles.len() + 1 == usual && clock.uses(clock.column + 1) {
            // One title stands over the date and the time of day.
            titles.insert(clock.column, "date".into());
        }
        let width = if titles.is_empty() { usual } else { titles.len() };

        let calendar = header.and_then(Calendar::of_row);
        let is_sensor = |&column: &usize| {
            let title = titles.get(column).map_or("", String::as_str);
            let cells = || body.iter().map(|record| cell(record, column)).filter(|cell| !cell.is_empty());
            let is_time = |cell: &str| is_date(cell) || dates::parse_time_of_day(cell).is_some();
            let has_numbers = cells().any(|cell| is_numeric(cell.as_bytes()) && !is_time(&cell));
            let is_silent =
                !title.is_empty() && cells().all(|cell| numbers::parse(cell.as_bytes(), Mark::Point).is_some());
            let is_counter = COUNTERS.contains(&title.to_lowercase().as_str())
                || CLOCKS.contains(&first_word(title).as_str())
                || calendar.is_some_and(|calendar| calendar.columns().any(|part| part == column))
                || (title.is_empty() && column < clock.column && !titles.is_empty());
            !clock.uses(column) && !is_counter && (has_numbers || is_silent)
        };
        let sensors: Vec<usize> = (0..width).filter(is_sensor).collect();
        // A log has words between its numbers.
        let is_prose = separator == b' ' && body.iter().any(|record| has_words(record, clock));
        (!sensors.is_empty() && !is_prose).then(|| Self {
            separator,
            clock,
            start: rows[first].0,
            titles,
            sensors,
            width,
        })
    }
}

/// Whether a row is meant as one of values, and is not a comment, a title or a total.
pub fn is_row(record: &ByteRecord, clock: Clock) -> bool {
    let time = record.get(clock.column).unwrap_or_default().trim_ascii();
    let is_label = |cell: &[u8]| {
        cell.trim_ascii().first().is_some_and(u8::is_ascii_alphabetic) && !cell.iter().any(u8::is_ascii_digit)
    };
    let is_unstamped = || time.is_empty() && !is_label(&record[0]) && record.iter().any(is_numeric);
    let is_stamped = || is_numeric(time) || (!time.is_empty() && is_date(&String::from_utf8_lossy(time)));
    !is_comment(record) && (is_stamped() || is_unstamped())
}

pub fn is_comment(record: &ByteRecord) -> bool {
    record.get(0).is_some_and(|cell| cell.starts_with(b"#") || cell.starts_with(b"%"))
}

fn has_words(record: &ByteRecord, clock: Clock) -> bool {
    let is_word = |cell: &[u8]| !is_numeric(cell) && numbers::parse(cell, Mark::Point).is_none();
    record.iter().enumerate().any(|(column, cell)| !clock.uses(column) && is_word(cell))
}

fn first_word(title: &str) -> String {
    title.to_lowercase().split(|letter: char| !letter.is_alphanumeric()).next().unwrap_or_default().into()
}

fn time_title(record: &ByteRecord) -> Option<(usize, String)> {
    let titles = (0..record.len()).map(|column| (column, cell(record, column).into_owned()));
    titles.into_iter().find(|(_, title)| is_time_title(title)).filter(|_| record.len() > 1)
}

/// The complaint about a cell that is meant as a time, in a table whose other cells are all numbers.
fn unreadable_time(rows: &[(u64, ByteRecord)]) -> Option<String> {
    let (_, record) = rows.get(rows.len() / 2)?;
    let time = cell(record, 0);
    let is_table = record.len() > 1 && record.iter().skip(1).all(|cell| numbers::parse(cell, Mark::Point).is_some());
    (is_table && time.contains(':') && time.contains(|letter: char| letter.is_ascii_digit()))
        .then(|| format!("`{time}` is not a date and time; write it like 2024-03-21 07:37:10.500, in UTC"))
}

/// Only titles tell where the time of day ends and the sensors begin.
fn untitled_calendar(rows: &[(u64, ByteRecord)]) -> Option<String> {
    let later = &rows[rows.len() / 2..];
    (later.len() > 1 && later.iter().all(|(_, record)| starts_with_date(record))).then(|| {
        "the rows start with a year, a month and a day; title the columns `year`, `month`, `day`, `hour`, `minute` and \
         `second`, as far as they go"
            .into()
    })
}
