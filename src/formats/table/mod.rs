//! CSV sensor tables: a time column, and a column for each sensor.
//!
//! Opening reads the table once, to check every cell and note where its rows are. Values are parsed again when they
//! are asked for, so memory does not grow with the table.

mod calendar;
mod checked;
mod clock;
mod numbers;
mod shape;
mod sheet;

use std::{
    fs::File,
    io::{BufRead, BufReader, Read, Seek, SeekFrom},
    ops::Range,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use checked::Checked;
use clock::{Kind, ORDERS};
use csv::ByteRecord;
use ndarray::ArrayViewMut2;
use numbers::{Evidence, Mark};
use shape::{Rows, Shape, is_row};
pub use sheet::{Sheet, Titles};

use super::{
    ArraySettings, DateOrder,
    contents::Contents,
    matrix::{Element, Matrix, Number, Slab, Source, Store, lines},
    stamps::{MAX_ELAPSED_S, StampReader},
};
use crate::signal::{Buffer, Columns, Timestamp};

/// The shape is found in this many bytes, or in as many more as hold [`HEAD_LINES`] lines.
const HEAD_BYTES: usize = 64 << 10;
const HEAD_LINES: usize = 20;
const MAX_HEAD_BYTES: u64 = 64 << 20;
/// Rows that come faster than this are no events.
const MAX_EVENTS_HZ: f64 = 0.5;
const DAY_S: f64 = 86_400.0;
/// An offset is noted about every this many cells.
const STRETCH_CELLS: usize = 32 << 10;

/// `None` if the text is no sensor table.
pub fn read(file: File, array: &ArraySettings) -> Result<Option<Contents>> {
    let shape = Shape::of(&head(&file)?)?.filter(|shape| !shape.is_catalogue());
    let Some(shape) = shape else { return Ok(None) };
    let mut table = Table { file, shape, mark: Mark::Point, stretch_rows: 1, offsets: Vec::new() };
    table.stretch_rows = (STRETCH_CELLS / table.shape.width).max(1);
    let Some(checked) = Checked::of(&table.file.try_clone()?, array, || table.check_all(array))? else {
        return Ok(None);
    };
    let (rows, stamps) = (checked.rows, checked.stamps.clone());
    (table.mark, table.offsets) = (checked.mark, checked.offsets.clone());
    let first = stamps.spans.first().context("the table has no rows; export it again")?.first;
    let is_elapsed = matches!(table.shape.clock.kind, Kind::Elapsed(_) | Kind::TimeOfDay);
    ensure!(
        table.shape.clock.kind != Kind::Elapsed(1_000_000_000)
            || first.seconds() < MAX_ELAPSED_S
            || array.rate_hz.is_some(),
        "the times may be a spreadsheet's day numbers; save them as dates, or add `rate_hz` and `start` under [array]"
    );
    let names = table.names();
    let (channels, tile) = (names.len(), [table.stretch_rows, names.len()]);
    let slab = Slab {
        rows,
        channels,
        element: Element::native(Number::F32),
        channel_major: false,
        tile,
        store: Box::new(table),
    };
    Ok(Some(Contents {
        stamps: Some(stamps),
        stamps_are_elapsed: is_elapsed,
        columns: Columns::Named(names.into()),
        ..Contents::new("CSV", Matrix::new([slab])?)
    }))
}

/// The first lines of the file.
fn head(mut file: &File) -> Result<Vec<u8>> {
    file.rewind()?;
    let (mut text, mut head, mut lines) = (BufReader::new(file.take(MAX_HEAD_BYTES)), Vec::new(), 0);
    while (head.len() < HEAD_BYTES || lines < HEAD_LINES) && text.read_until(b'\n', &mut head)? > 0 {
        lines += 1;
    }
    Ok(head)
}

struct Table {
    file: File,
    shape: Shape,
    mark: Mark,
    stretch_rows: usize,
    /// Where each stretch of rows starts, and the last ends.
    offsets: Vec<u64>,
}

impl Table {
    /// Reads every row. `None` if the times show that this is a list of events.
    fn check_all(&mut self, array: &ArraySettings) -> Result<Option<Checked>> {
        let order = array.date_order.map_or_else(|| self.date_order(), Ok);
        let mark = self.decimal_mark();
        self.mark = *mark.as_ref().unwrap_or(&Mark::Point);

        // Faults wait until the times have shown that this is no list of events.
        let (mut stamps, mut rows, mut fault, mut offsets) = (StampReader::default(), 0, None, Vec::new());
        let mut before: Option<Timestamp> = None;
        self.each_row(|offset, record| {
            match self.time(record, *order.as_ref().unwrap_or(&DateOrder::Dmy)) {
                Ok(mut time) => {
                    if let Some(before) = before.filter(|_| self.shape.clock.kind == Kind::TimeOfDay) {
                        // Times of day start again at midnight.
                        time = time.plus(((before.since(time) / DAY_S).round() * DAY_S).max(0.0));
                    }
                    before = Some(time);
                    stamps.push(time)?;
                }
                Err(error) => fault = fault.take().or(Some((offset, error))),
            }
            if fault.is_none() {
                fault = self.check(record).err().map(|error| (offset, error));
            }
            if rows % self.stretch_rows == 0 {
                offsets.push(offset);
            }
            rows += 1;
            Ok(true)
        })?;
        let (is_steady, stamps) = (stamps.is_steady(), stamps.finish()?);
        let is_slow = stamps.rate().map(|(hz, _)| hz < MAX_EVENTS_HZ);
        let is_irregular =
            (stamps.spans.len() > 1 && 3 * stamps.spans.len() > rows) || (is_slow == Some(true) && !is_steady);
        if (is_irregular && array.rate_hz.is_none())
            || (self.shape.names_events() && (is_irregular || is_slow != Some(false)))
        {
            return Ok(None);
        }
        let (_, mark) = (order?, mark?);
        if let Some((offset, error)) = fault {
            bail!("line {}: {error}", self.line_at(offset)?);
        }

        offsets.push(self.file.size()?);
        Ok(Some(Checked { mark, rows, stamps, offsets }))
    }

    /// Visits each row of values with its offset, for as long as `visit` returns true.
    fn each_row(&self, mut visit: impl FnMut(u64, &ByteRecord) -> Result<bool>) -> Result<()> {
        let (size, mut last) = (self.file.size()?, [0]);
        self.file.read_into(size.saturating_sub(1), &mut last)?;
        (&self.file).seek(SeekFrom::Start(self.shape.start))?;
        let mut rows = Rows::new((&self.file).take(size.saturating_sub(self.shape.start)), self.shape.separator);
        let (mut record, mut following) = (ByteRecord::new(), ByteRecord::new());
        let mut next = rows.next(&mut following)?;
        while let Some(offset) = next {
            std::mem::swap(&mut record, &mut following);
            next = rows.next(&mut following)?;
            // A logger is still writing a last line that is short and has no end.
            let is_cut = next.is_none() && !b"\r\n".contains(&last[0]) && record.len() < self.shape.width;
            if !is_cut && is_row(&record, self.shape.clock) && !visit(self.shape.start + offset, &record)? {
                break;
            }
        }
        Ok(())
    }

    /// The only order that every date fits.
    fn date_order(&self) -> Result<DateOrder> {
        let (clock, mut orders, mut doubtful) = (self.shape.clock, ORDERS.to_vec(), None);
        self.each_row(|_, record| {
            let readings: Vec<_> =
                orders.iter().filter_map(|&order| Some((order, clock.time(record, order)?))).collect();
            if !readings.is_empty() {
                orders = readings.iter().map(|(order, _)| *order).collect();
            }
            let text = clock.text(record);
            if readings.iter().any(|(_, time)| *time != readings[0].1) {
                doubtful.get_or_insert_with(|| text.to_string());
            }
            // 01/01/2024 reads the same either way, but the next day will not.
            let is_settled = doubtful.is_none() && !text.get(..3).is_some_and(|start| start.contains(['/', '-']));
            Ok(orders.len() > 1 && !is_settled)
        })?;
        match doubtful.filter(|_| orders.len() > 1) {
            Some(date) => bail!(
                "the order of the date in `{date}` is ambiguous; under [array], add `date_order` = \"dmy\", \"mdy\" or \"ymd\""
            ),
            None => Ok(orders[0]),
        }
    }

    /// The mark that the first telling cell shows.
    fn decimal_mark(&self) -> Result<Mark> {
        let (mut shown, mut doubtful) = (None, None);
        self.each_row(|_, record| {
            for cell in self.cells(record).filter(|cell| cell.iter().any(u8::is_ascii_digit)) {
                match numbers::evidence(cell) {
                    Evidence::Is(mark) => shown = shown.or(Some(mark)),
                    Evidence::Doubtful(Mark::Comma) if doubtful.is_none() => doubtful = Some(cell.to_vec()),
                    _ => {}
                }
            }
            Ok(shown.is_none())
        })?;
        match (shown, doubtful) {
            (Some(mark), _) => Ok(mark),
            (None, None) => Ok(Mark::Point),
            (None, Some(_)) if self.shape.separator == b';' => Ok(Mark::Comma),
            (None, Some(cell)) => bail!(
                "the comma in `{}` may mark decimals or thousands; save the table with decimal points and no grouping",
                String::from_utf8_lossy(&cell)
            ),
        }
    }

    fn cells<'a>(&'a self, record: &'a ByteRecord) -> impl Iterator<Item = &'a [u8]> {
        self.shape.sensors.iter().map(|&column| record.get(column).unwrap_or_default())
    }

    fn time(&self, record: &ByteRecord, order: DateOrder) -> Result<Timestamp> {
        self.shape.clock.time(record, order).ok_or_else(|| {
            let text = self.shape.clock.text(record);
            match self.shape.clock.kind {
                Kind::Calendar(_) => {
                    anyhow!("`{text}` is not a time; give each part as a number, and the year in full")
                }
                _ => anyhow!("`{text}` is not a time like the others; correct it, or `date_order` under [array]"),
            }
        })
    }

    fn check(&self, record: &ByteRecord) -> Result<()> {
        ensure!(
            record.iter().skip(self.shape.width).all(|cell| cell.trim_ascii().is_empty()),
            "the row has {} cells and the table {} columns; if commas mark decimals, separate cells with semicolons",
            record.len(),
            self.shape.width
        );
        match self.cells(record).find(|cell| !numbers::is_readable(cell, self.mark)) {
            Some(cell) => bail!(
                "`{}` is not a number like the others; correct it, or leave the cell empty",
                String::from_utf8_lossy(cell).trim()
            ),
            None => Ok(()),
        }
    }

    /// The number of the first line from `offset` on that is not empty.
    fn line_at(&self, offset: u64) -> Result<usize> {
        (&self.file).rewind()?;
        let mut line = 1;
        for (at, byte) in (0..).zip(BufReader::new(&self.file).bytes()) {
            match byte? {
                b'\n' => line += 1,
                byte if at >= offset && byte != b'\r' => break,
                _ => {}
            }
        }
        Ok(line)
    }

    /// A sensor without a title is named by its number.
    fn names(&self) -> Vec<String> {
        let title = |column: usize| self.shape.titles.get(column).filter(|title| !title.is_empty()).cloned();
        self.shape
            .sensors
            .iter()
            .enumerate()
            .map(|(at, &column)| title(column).unwrap_or_else(|| at.to_string()))
            .collect()
    }
}

impl Store for Table {
    fn fill(&self, rows: Range<usize>, sensors: Range<usize>, mut out: ArrayViewMut2<u8>) -> Result<()> {
        let bytes = self.offsets[rows.start / self.stretch_rows]..self.offsets[rows.end.div_ceil(self.stretch_rows)];
        let mut text = Buffer::<u8>::dirty(bytes.end.saturating_sub(bytes.start) as usize);
        self.file.read_into(bytes.start, &mut text)?;
        let (mut reader, mut record) = (Rows::new(&text[..], self.shape.separator), ByteRecord::new());
        let changed = "the table changed while it was read; read it again";
        let mut advance = |record: &mut ByteRecord| loop {
            reader.next(record)?.context(changed)?;
            if is_row(record, self.shape.clock) {
                return anyhow::Ok(());
            }
        };
        (0..rows.start % self.stretch_rows).try_for_each(|_| advance(&mut record))?;
        for line in lines(&mut out) {
            advance(&mut record)?;
            for (value, cell) in line.as_chunks_mut().0.iter_mut().zip(self.cells(&record).skip(sensors.start)) {
                *value = numbers::parse(cell, self.mark).context(changed)?.to_ne_bytes();
            }
        }
        Ok(())
    }

    fn is_plain(&self) -> bool {
        false
    }
}
