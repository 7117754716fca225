//! Lists whose columns are known by their titles, such as catalogues and surveys.

use std::{fs::File, path::Path};

use anyhow::{Context, Result, ensure};
use csv::ByteRecord;

use super::{
    Table,
    calendar::{self, Calendar},
    clock::{Clock, Kind, cell},
    head,
    numbers::{self, Mark, is_numeric},
    shape::{PROBED_ROWS, Rows, SEPARATORS, Shape, is_comment},
};
use crate::{
    formats::{DateOrder, dates},
    signal::Timestamp,
};

/// Words of a title that only say how its values are written.
const NOTATION: [&str; 14] =
    ["utc", "gmt", "iso", "unix", "yyyy", "mm", "dd", "hh", "ss", "sss", "deg", "degrees", "decimal", "wgs84"];

/// The titles that a column may have, in lower case with letters and digits only. The first that is there counts.
pub type Titles = &'static [&'static str];

/// A list in memory. Separators, decimal marks and dates are told apart as in a sensor table.
pub struct Sheet {
    table: Table,
    /// Each with its line.
    rows: Vec<(usize, ByteRecord)>,
}

impl Sheet {
    /// The titles of a latitude in degrees.
    pub const LATITUDE: Titles = &["latitude", "lat", "latituden", "latn", "evla"];
    /// The titles of a longitude in degrees.
    pub const LONGITUDE: Titles = &["longitude", "lon", "long", "lng", "longitudee", "lone", "evlo"];
    /// The titles of a year, a month and so on.
    pub const CALENDAR: [Titles; 7] = calendar::PARTS;

    /// Reads the rows below the one that has the most of the `known` titles; `None` if no row has any.
    pub fn read(path: &Path, known: &[Titles]) -> Result<Option<Self>> {
        let file = File::open(path)?;
        let head = head(&file)?;
        ensure!(!head.contains(&0), "it is not UTF-8 text; save it as \"CSV UTF-8\"");
        let (mut best, mut record) = (None::<(usize, u8, u64, Vec<String>)>, ByteRecord::new());
        for separator in SEPARATORS {
            let mut reader = Rows::new(&head[..], separator);
            for _ in 0..PROBED_ROWS {
                let Some(offset) = reader.next(&mut record)? else { break };
                let titles = titles(&record);
                let count = known.iter().filter(|names| find(&titles, names).is_some()).count();
                if count > best.as_ref().map_or(0, |(most, ..)| *most) && !record.iter().any(is_numeric) {
                    best = Some((count, separator, offset, titles));
                }
            }
        }
        let Some((_, separator, start, titles)) = best else { return Ok(None) };

        let text = std::fs::read(path)?;
        let (mut reader, mut rows, mut line, mut counted) = (Rows::new(&text[..], separator), Vec::new(), 1, 0);
        while let Some(offset) = reader.next(&mut record)? {
            let blank = text[offset as usize..].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            line += text[counted..offset as usize + blank].iter().filter(|&&byte| byte == b'\n').count();
            counted = offset as usize + blank;
            // Notes and units have no digits.
            let has_values = record.as_slice().iter().any(u8::is_ascii_digit) && self::titles(&record) != titles;
            if offset > start && has_values && !is_comment(&record) {
                rows.push((line, record.clone()));
            }
        }
        let clock = Clock { column: 0, kind: Kind::Date };
        let shape = Shape { separator, clock, start, width: titles.len(), titles, sensors: Vec::new() };
        Ok(Some(Self { table: Table { file, shape, mark: Mark::Point, stretch_rows: 1, offsets: Vec::new() }, rows }))
    }

    /// The column with one of these titles.
    pub fn column(&self, names: Titles) -> Option<usize> {
        find(&self.table.shape.titles, names)
    }

    /// The line of each row.
    pub fn lines(&self) -> Vec<usize> {
        self.rows.iter().map(|(line, _)| *line).collect()
    }

    /// A row's text in a column, unless it is empty.
    pub fn text(&self, row: usize, column: Option<usize>) -> Option<String> {
        Some(cell(&self.rows[row].1, column?).into_owned()).filter(|text| !text.is_empty())
    }

    /// The finite numbers of each row in some columns, or what is wrong with the row.
    pub fn numbers<const N: usize>(&mut self, columns: [Option<usize>; N]) -> Result<Vec<Result<[Option<f64>; N]>>> {
        let table = &mut self.table;
        table.shape.sensors = columns.into_iter().flatten().collect();
        table.shape.clock = Clock { column: table.shape.sensors.first().copied().unwrap_or(0), kind: Kind::Date };
        table.mark = table.decimal_mark()?;
        let read = |(_, record): &(usize, ByteRecord)| {
            table.check(record)?;
            let number = |column: Option<usize>| numbers::parse_as::<f64>(record.get(column?)?, table.mark);
            Ok(columns.map(|column| number(column).filter(|value| value.is_finite())))
        };
        Ok(self.rows.iter().map(read).collect())
    }

    /// The time of each row, if the year, the month and so on down to the second each have a column.
    pub fn calendar_times(&self) -> Option<Vec<Result<Timestamp>>> {
        let calendar = Calendar::of_titles(&self.table.shape.titles).filter(|calendar| calendar.has_seconds())?;
        let read = |(_, record): &(usize, ByteRecord)| {
            let remedy =
                || format!("`{}` is not a time; fill in every part, and the year in full", calendar.text(record));
            calendar.time(record).with_context(remedy)
        };
        Some(self.rows.iter().map(read).collect())
    }

    /// The time of each row. If `column` holds only the time of day, `date` holds the rest.
    pub fn times(
        &mut self,
        column: usize,
        date: Option<usize>,
        order: Option<DateOrder>,
    ) -> Result<Vec<Result<Timestamp>>> {
        let clock_of = |(_, record): &(usize, ByteRecord)| match date {
            Some(date) if dates::parse_time_of_day(&cell(record, column)).is_some() => {
                Some(Clock { column: date, kind: Kind::DateAndTime(column) })
            }
            _ => Clock::of(&ByteRecord::from(vec![record.get(column)?]), None, None)
                .filter(|clock| clock.kind != Kind::TimeOfDay)
                .map(|clock| Clock { column, ..clock }),
        };
        let clock = self.rows.iter().find_map(clock_of).unwrap_or(Clock { column, kind: Kind::Date });
        self.table.shape.clock = clock;
        let order = order.map_or_else(|| self.table.date_order(), Ok)?;
        let read = |(_, record): &(usize, ByteRecord)| {
            let remedy = || format!("`{}` is not a time; write it like 2024-03-21T07:37:10.5Z", clock.text(record));
            clock.time(record, order).with_context(remedy)
        };
        Ok(self.rows.iter().map(read).collect())
    }
}

pub(super) fn titles(record: &ByteRecord) -> Vec<String> {
    let plain = |column| {
        let title = cell(record, column).to_lowercase();
        let words = || title.split(|letter: char| !letter.is_alphanumeric());
        let meant: String = words().filter(|word| !NOTATION.contains(word)).collect();
        if meant.is_empty() { words().collect() } else { meant }
    };
    (0..record.len()).map(plain).collect()
}

pub(super) fn find(titles: &[String], names: Titles) -> Option<usize> {
    names.iter().find_map(|name| titles.iter().position(|title| title == name))
}
