//! The time column of a sensor table.

use std::borrow::Cow;

use csv::ByteRecord;

use super::calendar::Calendar;
use crate::{
    formats::{DateOrder, dates, stamps::unix_unit_ns},
    signal::Timestamp,
};

pub const ORDERS: [DateOrder; 3] = [DateOrder::Dmy, DateOrder::Mdy, DateOrder::Ymd];

/// How the time is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Date,
    /// The date, with the time of day in this other column.
    DateAndTime(usize),
    /// The year, with the other parts in columns of their own.
    Calendar(Calendar),
    /// A number of units of this many nanoseconds since 1970.
    Unix(i64),
    /// A number of units of this many nanoseconds since an unknown start.
    Elapsed(i64),
    TimeOfDay,
}

/// Where and how a table gives the time.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Clock {
    pub column: usize,
    pub kind: Kind,
}

pub fn cell(record: &ByteRecord, column: usize) -> Cow<'_, str> {
    String::from_utf8_lossy(record.get(column).unwrap_or_default().trim_ascii())
}

/// Whether a column's title says that it is the time.
pub fn is_time_title(title: &str) -> bool {
    let title = title.to_lowercase();
    let is_time = |word: &str| {
        ["t", "ts", "utc", "unix", "epoch", "seconds", "elapsed", "zeit", "temps", "date", "datum"].contains(&word)
            || word.starts_with("time")
            || word.ends_with("time")
    };
    title.split(|letter: char| !letter.is_alphanumeric()).any(is_time)
}

/// Whether a cell holds a date. A number of eight digits could be one, but is far more likely a value.
pub fn is_date(text: &str) -> bool {
    let is_compact = text.len() >= 14 && (text.starts_with("19") || text.starts_with("20"));
    let is_number = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.,".contains(&byte))
        && text.matches(['-', '.']).count() < 2;
    let is_number = is_number || text.parse::<f64>().is_ok();
    (!is_number || (is_compact && !text[..14].contains(['.', ','])))
        && ORDERS.iter().any(|&order| dates::parse(text, order).is_some())
}

impl Clock {
    /// The clock that a row seems to have. `titled` is a column whose title says that it is the time, and that title.
    /// `calendar` is what the titles give for one.
    pub fn of(record: &ByteRecord, titled: Option<&(usize, String)>, calendar: Option<Calendar>) -> Option<Self> {
        let is_time_of_day = |column: &usize| dates::parse_time_of_day(&cell(record, *column)).is_some();
        if let Some(column) = (0..record.len()).find(|&column| is_date(&cell(record, column))) {
            let beside = [column + 1, column.wrapping_sub(1)].into_iter().find(is_time_of_day);
            let beside = beside.filter(|_| !cell(record, column).contains(':'));
            return Some(Self { column, kind: beside.map_or(Kind::Date, Kind::DateAndTime) });
        }
        let column = titled.map_or(0, |(column, _)| *column);
        let number = |column: usize| cell(record, column).replace(',', ".").parse::<f64>().ok();
        let calendar = calendar.and_then(|calendar| match titled {
            Some(_) if number(column).and_then(unix_unit_ns).is_some() => None,
            Some(_) if !calendar.has_hours() => is_time_of_day(&column).then(|| calendar.with_time_of_day(column)),
            _ => Some(calendar),
        });
        if let Some(calendar) = calendar {
            let column = calendar.columns().next()?;
            return number(column).map(|_| Self { column, kind: Kind::Calendar(calendar) });
        }
        if is_time_of_day(&column) {
            return Some(Self { column, kind: Kind::TimeOfDay });
        }
        let number = number(column)?;
        let kind =
            unix_unit_ns(number).map(Kind::Unix).or_else(|| titled.map(|(_, title)| Kind::Elapsed(unit_ns(title))))?;
        Some(Self { column, kind })
    }

    /// Whether this column is part of the time.
    pub fn uses(self, column: usize) -> bool {
        match self.kind {
            Kind::Calendar(calendar) => calendar.columns().any(|part| part == column),
            kind => column == self.column || kind == Kind::DateAndTime(column),
        }
    }

    /// The time of a row as it is written.
    pub fn text(self, record: &ByteRecord) -> Cow<'_, str> {
        match self.kind {
            Kind::DateAndTime(other) => format!("{} {}", cell(record, self.column), cell(record, other)).into(),
            Kind::Calendar(calendar) => calendar.text(record).into(),
            _ => cell(record, self.column),
        }
    }

    pub fn time(self, record: &ByteRecord, order: DateOrder) -> Option<Timestamp> {
        let text = || self.text(record);
        match self.kind {
            Kind::Date | Kind::DateAndTime(_) => dates::parse(&text(), order),
            Kind::Calendar(calendar) => calendar.time(record),
            Kind::Unix(unit_ns) | Kind::Elapsed(unit_ns) => nanos(&text(), unit_ns).map(Timestamp::from_nanos),
            Kind::TimeOfDay => dates::parse_time_of_day(&text()).map(Timestamp::from_nanos),
        }
    }
}

/// The unit that a title such as "time_ms" or "Time (min)" names; seconds if it names none.
fn unit_ns(title: &str) -> i64 {
    let unit = |word: &str| match word {
        "ns" => Some(1),
        "us" | "µs" | "micros" | "microseconds" => Some(1000),
        "ms" | "msec" | "millis" | "milliseconds" => Some(1_000_000),
        "min" | "minutes" => Some(60_000_000_000),
        "h" | "hours" => Some(3_600_000_000_000),
        _ => None,
    };
    title.to_lowercase().split(|letter: char| !letter.is_alphabetic()).find_map(unit).unwrap_or(1_000_000_000)
}

/// The whole part is read apart, since an `f64` cannot hold a Unix time to the nanosecond.
pub fn nanos(text: &str, unit_ns: i64) -> Option<i64> {
    let text = text.replace(',', ".");
    let value = text.parse::<f64>().ok().filter(|value| value.abs() < 9e18)?;
    let (whole, fraction) = match text.split_at(text.find('.').unwrap_or(text.len())) {
        (whole, fraction) if value > 1.0 && !text.contains(['e', 'E']) => {
            (whole.parse().ok()?, fraction.parse().unwrap_or(0.0))
        }
        _ => (value as i64, value.fract()),
    };
    whole.checked_mul(unit_ns)?.checked_add((fraction * unit_ns as f64).round() as i64)
}
