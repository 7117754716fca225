//! Catalogues as tables: USGS's CSV, FDSN's text, `events --format csv`, and whatever has a time column.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Listing, Quake};
use crate::{
    formats::{DateOrder, Sheet, Titles},
    signal::Timestamp,
    stages::template_match::Hypocentre,
};

const TIME: Titles = &[
    "origintime",
    "origindatetime",
    "time",
    "datetime",
    "dateandtime",
    "eventtime",
    "timestamp",
    "otime",
    "ot",
    "origin",
    "utc",
    "zeit",
    "uhrzeit",
    "timeut",
    "hhmmss",
    "hhmmssss",
];
const DATE: Titles = &["origindate", "date", "eventdate", "datum", "yyyymmdd", "yyymmdd"];
const MAGNITUDE: Titles = &[
    "mag",
    "magnitude",
    "mw",
    "magmw",
    "magnitudemw",
    "ml",
    "magml",
    "magnitudeml",
    "mb",
    "magnitudemb",
    "md",
    "magnitudemd",
    "m",
];
/// Small events often have only this one, beside an empty column for the moment magnitude.
const LOCAL_MAGNITUDE: Titles = &["ml", "magml", "magnitudeml"];
const DEPTH_KM: Titles = &["depthkm", "depth", "dep", "templatedepthkm"];
const DEPTH_M: Titles = &["depthm"];
const ID: Titles = &["eventid", "id", "evid", "publicid"];
const REMEDY: &str = "it has no time column; head one `time`, with times in UTC such as 2024-03-21T07:37:10.5Z";

pub fn read(path: &Path, order: Option<DateOrder>, listing: &mut Listing) -> Result<()> {
    let known =
        [&[TIME, DATE, MAGNITUDE, DEPTH_KM, ID, Sheet::LATITUDE, Sheet::LONGITUDE], &Sheet::CALENDAR[..]].concat();
    let mut sheet = Sheet::read(path, &known)?.context(REMEDY)?;
    let origins = origins(&mut sheet, order)?;
    // In strainwatch's own table `time` is the arrival, and few events have an origin time.
    let is_own = sheet.column(&["detector"]).and(sheet.column(&["revision"])).is_some();
    let arrivals = sheet.column(&["time"]).filter(|_| is_own).map(|column| sheet.times(column, None, order));
    let mut arrivals = arrivals.transpose()?.into_iter().flatten();
    let (latitude, longitude): (Titles, Titles) =
        if is_own { (&["templatelatitude"], &["templatelongitude"]) } else { (Sheet::LATITUDE, Sheet::LONGITUDE) };
    let numbers = sheet.numbers(
        [MAGNITUDE, LOCAL_MAGNITUDE, latitude, longitude, DEPTH_KM, DEPTH_M].map(|names| sheet.column(names)),
    )?;

    let (id, status) = (sheet.column(ID), sheet.column(&["status"]));
    for (row, ((line, origin), numbers)) in sheet.lines().into_iter().zip(origins).zip(numbers).enumerate() {
        let known_origin = origin.as_ref().ok().copied();
        let quake = arrivals.next().unwrap_or(origin).and_then(|time| {
            let [magnitude, local, latitude, longitude, depth_km, depth_m] = numbers?;
            let hypocentre = Hypocentre::new([latitude, longitude, depth_km.or(depth_m.map(|m| m / 1000.0))]);
            Ok(Quake {
                time,
                origin: known_origin,
                id: sheet.text(row, id),
                magnitude: magnitude.or(local),
                hypocentre,
            })
        });
        if sheet.text(row, status).is_none_or(|status| status != "retracted" && status != "deleted") {
            listing.add(format_args!("line {line}"), quake);
        }
    }
    Ok(())
}

fn origins(sheet: &mut Sheet, order: Option<DateOrder>) -> Result<Vec<Result<Timestamp>>> {
    if let Some(times) = sheet.calendar_times() {
        return Ok(times);
    }
    let (date, time) = (sheet.column(DATE), sheet.column(TIME));
    // A date alone would be read as its midnight, and the template cut from another earthquake.
    let has_hours = |row| sheet.text(row, date).is_some_and(|text| text.contains([':', 'T']));
    ensure!(time.is_some() || (0..sheet.lines().len()).any(has_hours), REMEDY);
    sheet.times(time.or(date).context(REMEDY)?, date, order)
}
