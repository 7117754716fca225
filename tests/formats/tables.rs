//! CSV sensor tables, as loggers and spreadsheets save them.

use ndarray::{Array2, Axis, s};
use strainwatch::signal::Columns;

use crate::{conformance::Expected, files::*, support::rng};

fn values(rows: usize) -> Array2<f32> {
    (samples(rows, 3) - 60.0) / 4.0
}

/// Rows at 100 Hz, with the time in a `strftime` pattern.
fn table(x: &Array2<f32>, time: &str) -> String {
    let line = |(row, values): (usize, ndarray::ArrayView1<f32>)| {
        let instant = jiff::Timestamp::from_nanosecond(at(row as f64 / 100.0).nanos().into()).unwrap();
        let cells = values.iter().map(|value| format!(",{value}"));
        instant.strftime(time).to_string() + &cells.collect::<String>() + "\n"
    };
    x.rows().into_iter().enumerate().map(line).collect()
}

fn expected(x: &Array2<f32>, names: [&str; 3]) -> Expected {
    Expected { columns: Columns::Named(names.map(String::from).into()), ..Expected::bare("CSV", x) }
}

fn csv(text: impl AsRef<[u8]>) -> Scratch {
    scratch("bridge.CSV").holding(text)
}

const ISO: &str = "%F %T%.3f";

#[test]
fn as_spreadsheets_save_them() {
    let x = values(40);
    let clean = format!("time,a,b,c\n{}", table(&x, ISO));
    let each_line = |change: &dyn Fn(usize, &str) -> String| {
        clean.lines().enumerate().map(|(at, line)| change(at, line) + "\n").collect()
    };
    let variants: [String; 17] = [
        clean.clone(),
        clean.replace(',', ";"),
        clean.replace(',', "\t"),
        clean.replace(',', "|"),
        clean.replace(',', ", "),
        clean.replace(',', "   "),
        clean.replace(',', ";").replace('.', ","),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")),
        clean.replace('\n', "\r"),
        clean.replace('\n', ",\n"),
        clean.replace('\n', "\n\n,,,\n").trim_end().into(),
        format!("Bridge 7,,,\nExported,2024-01-05 10:00,40\n\n{clean}# end\nTotal,1,2,3\n"),
        clean.replacen('\n', "\nUTC,mm,mm,mm\n", 1),
        each_line(&|_, line| format!("\"{}\"", line.replace(',', "\",\"").replace('.', ","))),
        each_line(&|at, line| format!("{},{line}", if at == 0 { String::new() } else { at.to_string() })),
        each_line(&|at, line| format!("{line},{}", if at == 0 { "status" } else { "OK" })),
        each_line(&|_, line| line.split_once(',').map(|(time, rest)| format!("{rest},{time}")).unwrap()),
    ];
    for text in variants {
        println!("{}", &text[..150]);
        expected(&x, ["a", "b", "c"]).check(&csv(text));
    }
}

#[test]
fn spellings_of_the_time() {
    let x = values(40);
    for time in [
        ISO,
        "%FT%T%.6fZ",
        "%Y/%m/%d %T%.2f UTC",
        "2023-11-15T04:30:%S%.3f+05:30",
        "%d/%m/%Y %T%.3f",
        "%m/%d/%y %I:%M:%S%.3f %p",
        "%d.%m.%y %T%.3f",
        "%d-%b-%Y %T%.3f",
        "\"%a, %B %d, %Y %T%.3f\"",
        "%F,%T%.3f",
        "%Y%m%d%H%M%S%.3f",
        "%s%.3f",
        "%s%3f",
        "%s%9f",
    ] {
        println!("{time}");
        expected(&x, ["0", "1", "2"]).check(&csv(table(&x, time)));
    }
    let elapsed = csv(format!("t (ms),a,b,c\n{}", table(&x, "%3f")));
    elapsed.is_refused("", &["no start time"]);
    expected(&x, ["a", "b", "c"]).check_with(&elapsed, &format!("start = '{}'", at(0.0)));
}

#[test]
fn a_column_for_each_part_of_the_time() {
    let x = values(40);
    for (titles, time) in [
        ("year,month,day,hour,minute,second", "%Y,%m,%d,%H,%M,%S%.3f"),
        ("Day,Month,Year,Hour (UTC),Min,Seconds", "%-d,%-m,%Y.0,%-H,%-M,%-S%.3f"),
        ("YYYY,MM,DD,hh,mm,ss,msec", "%Y,%m,%d,%H,%M,%S,%3f"),
        ("year,month,day,time", "%Y,%m,%d,%T%.3f"),
        ("year,month,day,hour,time", "%Y,%m,%d,%H,%s%.3f"),
    ] {
        let text = format!("{titles},a,b,c\n{}", table(&x, time));
        println!("{titles}");
        expected(&x, ["a", "b", "c"]).check(&csv(&text));
        expected(&x, ["a", "b", "c"]).check(&csv(text.replace(',', ";").replace('.', ",")));
    }
    let hourly = csv("year month day hour min max\n2024 2 29 22 1 5\n2024 2 29 23 2 6\n2024 3 1 0 3 7\n").open("");
    assert_eq!(hourly.header().layout.columns, Columns::Named(["min", "max"].map(String::from).into()));
    assert_eq!(hourly.header().runs[0].end.to_string(), "2024-03-01T01:00:00.000000Z");

    let (titles, rows) = ("year,month,day,hour,minute,second,a,b,c\n", table(&x, "%Y,%m,%d,%H,%M,%S%.3f"));
    csv(&rows).is_refused("", &["title the columns", "`year`"]);
    csv(titles.to_owned() + &rows.replace("14,23,00,00.100", "31,23,00,00.100")).is_refused("", &["line 12", "11 31"]);
    csv(titles.to_owned() + &rows.replace("2023,", "23,")).is_refused("", &["line 2", "year in full"]);
    assert!(csv(titles.replace("a,b,c", "lat,lon,mag") + &rows).try_open("").unwrap().is_none());
}

#[test]
fn what_is_ambiguous_is_not_guessed() {
    let file = csv(table(&values(40), "01/02/2024 %T%.3f"));
    file.is_refused("", &["01/02/2024", "`date_order`"]);
    for (order, date) in [("dmy", "2024-02-01"), ("mdy", "2024-01-02")] {
        assert!(file.open(&format!("date_order = '{order}'")).header().runs[0].start.to_string().starts_with(date));
    }
    let grouped = "2024-01-01 00:00:00\t1,234\n2024-01-01 00:00:01\t2,500\n";
    csv(grouped).is_refused("", &["1,234", "thousands"]);
    for (last, first) in [("1,000.5", 1234.0), ("0,5", 1.234)] {
        let recording = csv(format!("{grouped}2024-01-01 00:00:02\t{last}\n")).open("");
        assert_eq!(recording.read(0..1, 0..1).unwrap().value(0, 0), first);
    }
}

#[test]
fn empty_cells_are_invalid_and_missing_rows_are_gaps() {
    let mut x = values(40);
    [[0, 0], [7, 2], [8, 0], [8, 1], [8, 2]].into_iter().for_each(|cell| x[cell] = f32::NAN);
    let kept: Vec<usize> = (0..20).chain(21..40).collect();
    for missing in ["", "NaN", "NA", "#N/A"] {
        let text = table(&x, ISO).replace("NaN", missing);
        let lines: Vec<&str> = text.split_inclusive('\n').collect();
        let file = csv(kept.iter().map(|&row| lines[row]).collect::<String>());
        Expected { runs: vec![(0..20, 0.0), (20..39, 0.21)], ..expected(&x.select(Axis(0), &kept), ["0", "1", "2"]) }
            .check(&file);
    }
}

#[test]
fn a_long_table_and_its_unfinished_line() {
    let x = values(30_000);
    let text = table(&x, ISO).replace('\n', "\r\n");
    let cut = text.rfind(',').unwrap() - 1;
    expected(&x.slice(s![..29_999, ..]).to_owned(), ["0", "1", "2"]).check_with(&csv(&text[..cut]), "");
}

#[test]
fn faults_name_their_line_and_cause() {
    let x = values(40);
    let clean = table(&x, ISO);
    csv(clean.replace("00.100,", "00.100,12 mm")).is_refused("", &["line 11", "12 mm"]);
    csv(clean.replace("23:00:00.100", "25:61")).is_refused("", &["line 11", "25:61"]);
    csv(clean.replace("00.100,", "00.100,1,")).is_refused("", &["line 11", "5 cells"]);
    csv(table(&x, "%F %T%.3f CST")).is_refused("", &["CST", "UTC"]);
    csv(table(&values(400), "%F %T")).is_refused("", &["times repeat"]);
    csv(clean.split_inclusive('\n').rev().collect::<String>()).is_refused("", &["oldest first"]);
    csv(clean.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>()).is_refused("", &["UTF-16"]);
}

#[test]
fn a_list_of_events_is_no_recording() {
    let (mut rng, mut seconds, mut text) = (rng(0), 0.0, String::from("time,id,score\n"));
    for id in 0..300 {
        seconds -= 100.0 * rng.f64().ln();
        text += &format!("{},{id}f,0.5\n", at(seconds));
    }
    assert!(csv(text).try_open("").unwrap().is_none());
}

#[test]
fn short_catalogues_of_numbers_are_no_recordings() {
    let list = |titles: &str, times: &[f64]| {
        let rows = times.iter().map(|&seconds| format!("{},1,4.5\n", at(seconds)));
        csv(titles.to_owned() + &rows.collect::<String>())
    };
    let times = [3.1, 40.7, 66.2, 113.9, 145.0, 199.4];
    for count in 1..=times.len() {
        for titles in ["time,family,size\n", "Time,Depth,Mag\n"] {
            for array in ["", "rate_hz = 100"] {
                assert!(list(titles, &times[..count]).try_open(array).unwrap().is_none(), "{count} of {titles}");
            }
        }
    }
    assert!(list("", &times).try_open("").unwrap().is_none());
    assert_eq!(list("", &[0.0, 60.2, 119.9, 180.0, 300.1, 360.0]).open("").header().runs.len(), 2);
    let x = values(40);
    expected(&x, ["x", "y", "magnitude"]).check(&csv(format!("time,x,y,magnitude\n{}", table(&x, ISO))));
}

#[test]
fn times_of_day_run_on_past_midnight() {
    let file = csv("time,a\n23:59:58,1\n23:59:59,2\n00:00:00,3\n00:00:01,4\n");
    let recording = file.open(&format!("start = '{}'", at(0.0)));
    assert_eq!((recording.header().runs.len(), recording.header().runs[0].end), (1, at(4.0)));
}

#[test]
fn a_second_clock_is_no_sensor() {
    let x = values(40);
    expected(&x, ["a", "b", "c"]).check(&csv(format!("time,Unix (s),a,b,c\n{}", table(&x, "%F %T%.3f,%s%.3f"))));
}

#[test]
fn a_large_table_reads_alike_each_time_until_it_is_rewritten() {
    let x = values(30_000);
    let file = csv(format!("time,a,b,c\n{}", table(&x, ISO)));
    (0..2).for_each(|_| expected(&x, ["a", "b", "c"]).check(&file));
    // As long as before, so that only the file's times tell.
    let reversed = x.slice(s![..;-1, ..]).to_owned();
    let file = file.holding(format!("time,a,b,c\n{}", table(&reversed, ISO)));
    expected(&reversed, ["a", "b", "c"]).check(&file);
}
