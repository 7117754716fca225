//! Times whose year, month, day and so on each have a column.

use csv::ByteRecord;
use jiff::civil::DateTime;

use super::{
    clock::{cell, nanos},
    sheet::{Titles, find, titles},
};
use crate::{formats::dates, signal::Timestamp};

/// The titles of the parts, from the year to the millisecond.
pub const PARTS: [Titles; 7] = [
    &["year", "yr", "yyyy", "yy"],
    &["month", "mon", "mo", "mm"],
    &["day", "dy", "dd"],
    &["hour", "hours", "hr", "hh"],
    &["minute", "minutes", "mi", "mn", "min"],
    &["second", "seconds", "sec", "sc", "ss"],
    &["millisecond", "milliseconds", "msec"],
];
const HOUR: usize = 3;
const MINUTE: usize = 4;
const SECOND: usize = 5;
/// The nanoseconds and the values of each part from the hour on. Locators print seconds that overrun their minute.
const UNITS: [(i64, std::ops::RangeInclusive<f64>); 4] = [
    (3_600_000_000_000, 0.0..=24.0),
    (60_000_000_000, 0.0..=60.0),
    (1_000_000_000, -60.0..=120.0),
    (1_000_000, 0.0..=1000.0),
];

/// The column of each part. The date is whole, and no part is there without the larger ones.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Calendar([Option<usize>; 7]);

impl Calendar {
    /// The calendar that a row of titles names.
    pub fn of_row(record: &ByteRecord) -> Option<Self> {
        Self::of_titles(&titles(record))
    }

    pub fn of_titles(titles: &[String]) -> Option<Self> {
        let mut columns = PARTS.map(|names| find(titles, names));
        // Beside a maximum, `min` is a minimum; and `mm` is a minute only after `hh`.
        columns[MINUTE] = columns[MINUTE]
            .filter(|&at| titles[at] != "min" || columns[SECOND].is_some() || find(titles, &["max"]).is_none())
            .or_else(|| Some(find(titles, &["hh"])? + 1).filter(|&at| titles.get(at).is_some_and(|next| next == "mm")));
        let count = columns.iter().take_while(|column| column.is_some()).count();
        columns[count..].fill(None);
        (count >= HOUR).then_some(Self(columns))
    }

    pub fn has_hours(self) -> bool {
        self.0[HOUR].is_some()
    }

    pub fn has_seconds(self) -> bool {
        self.0[SECOND].is_some()
    }

    /// With the whole time of day in one column.
    pub fn with_time_of_day(mut self, column: usize) -> Self {
        self.0[HOUR] = Some(column);
        self
    }

    /// From the year down.
    pub fn columns(self) -> impl Iterator<Item = usize> {
        self.0.into_iter().flatten()
    }

    pub fn text(self, record: &ByteRecord) -> String {
        self.columns().map(|column| cell(record, column)).collect::<Vec<_>>().join(" ")
    }

    pub fn time(self, record: &ByteRecord) -> Option<Timestamp> {
        let mut time = date(record, self.columns())?.nanos();
        for (column, (unit_ns, range)) in self.columns().skip(HOUR).zip(UNITS) {
            let text = cell(record, column);
            time = time.checked_add(match number(&text) {
                None if Some(column) == self.0[HOUR] => dates::parse_time_of_day(&text)?,
                value => value.filter(|value| range.contains(value)).and_then(|_| nanos(&text, unit_ns))?,
            })?;
        }
        Some(Timestamp::from_nanos(time))
    }
}

/// Whether a row starts like `2024,3,21` and goes on with numbers.
pub fn starts_with_date(record: &ByteRecord) -> bool {
    record.len() > HOUR
        && date(record, 0..HOUR).is_some()
        && (HOUR..record.len()).all(|at| number(&cell(record, at)).is_some())
}

/// The midnight that the first three of `columns` give.
fn date(record: &ByteRecord, mut columns: impl Iterator<Item = usize>) -> Option<Timestamp> {
    let mut whole = || number(&cell(record, columns.next()?)).filter(|value| value.fract() == 0.0);
    let (year, month, day) = (whole().filter(|year| (1900.0..2200.0).contains(year))?, whole()?, whole()?);
    Timestamp::from_civil(DateTime::new(year as i16, month as i8, day as i8, 0, 0, 0, 0).ok()?).ok()
}

fn number(text: &str) -> Option<f64> {
    text.replace(',', ".").parse().ok()
}
