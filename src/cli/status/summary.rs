//! A daemon's state as text for a terminal.

use bytesize::ByteSize;

use crate::{
    cli::columns,
    daemon::Snapshot,
    signal::{Event, Timestamp},
};

pub fn summary(address: &str, snapshot: &Snapshot, events: Option<&[Event]>) -> String {
    let health = if snapshot.troubles.is_empty() { "healthy" } else { "UNHEALTHY" };
    let mut text = format!("{} at {address}: {health}\n", plain(&snapshot.array));
    for (subject, trouble) in &snapshot.troubles {
        text += &format!("  ! {}\n    {}\n", plain(trouble), remedy(subject));
    }
    let title = match events {
        None => "The daemon gave no list of events. `strainwatch events` reads them from its output folder.",
        Some([]) => "No events yet.",
        Some(_) => "Latest events",
    };
    let events: Vec<_> = events.unwrap_or_default().iter().map(event_line).collect();
    format!("{text}\n{}\n{title}\n{}", columns(&state_lines(snapshot)), columns(&events))
}

fn state_lines(snapshot: &Snapshot) -> Vec<Vec<String>> {
    let Snapshot { live_channels, channels, .. } = snapshot;
    let silent = duration(snapshot.silent_s);
    let processed = snapshot.data_time.map(|time| format!("up to {} ({})", clock(time), age(time)));
    let data = match (snapshot.has_data_arrived, processed) {
        (true, Some(processed)) => format!("{processed}; the last came {silent} ago"),
        (true, None) => format!("none processed yet; the last came {silent} ago"),
        (false, Some(processed)) => {
            format!("waiting for data since the start, {silent} ago; earlier ones go {processed}")
        }
        (false, None) => format!("waiting for data since the start, {silent} ago"),
    };
    let mut lines = vec![("data", data)];
    lines.extend(snapshot.data_time.map(|_| ("channels", format!("{live_channels} of {channels} live"))));
    lines.extend(snapshot.load.map(|load| ("load", format!("{:.1}% of real time", 100.0 * load))));
    lines.push((
        "backlog",
        format!("{} waiting, {} to fill in", duration(snapshot.lag_s), duration(snapshot.backfill_s)),
    ));
    let size = |bytes: u64| ByteSize(bytes).display().si().to_string();
    let free = snapshot.free_bytes.map_or("an unknown amount".into(), size);
    lines.push(("disk", format!("{free} free, {} in the spool", size(snapshot.spool_bytes))));
    let outboxes: Vec<_> =
        snapshot.outbox.iter().map(|(name, depth)| format!("{depth} waiting for `{name}`")).collect();
    lines.push(("alerts", if outboxes.is_empty() { "none configured".into() } else { outboxes.join(", ") }));
    lines.into_iter().map(|(label, text)| vec![format!("  {label}"), plain(&text)]).collect()
}

fn event_line(event: &Event) -> Vec<String> {
    let magnitude = event.details.get("magnitude").and_then(|magnitude| magnitude.as_f64());
    let cells = [
        format!("  {}", clock(event.time)),
        age(event.time),
        event.detector.clone(),
        format!("score {:.2} over {:.2}", event.score, event.threshold),
        format!("{:?}", event.status).to_lowercase(),
        event.template.clone().unwrap_or_default(),
        magnitude.map_or(String::new(), |magnitude| format!("M{magnitude:.1}")),
    ];
    cells.iter().map(|cell| plain(cell)).collect()
}

fn remedy(subject: &str) -> &'static str {
    match subject {
        "data" => "Check the interrogator and its link, and [source]. If such pauses are usual, raise `stale_s`.",
        "channels" => "Check the interrogator's laser and the fibre's connection, and what `select` keeps.",
        "alerts" => "Try the endpoint with `strainwatch test-alert`. This clears with the daemon's next delivery.",
        "load" | "shed" => {
            "Put `select` or `resample` in front of the costly stages, or use fewer templates or more cores."
        }
        "disk" => "Make room on the output folder's disk. A [quota] keeps room by deleting old products.",
        "catalogue" | "spool" | "products" => {
            "Make the output folder writable and give it room. Writing resumes by itself."
        }
        "stages" => "Fit the stages to the new acquisition with `strainwatch check`, and reload with SIGHUP.",
        "quota" => "Raise the limits under [quota], or name more sinks in its `order`.",
        _ => "The daemon's log says more: `journalctl -u 'strainwatch@*'`.",
    }
}

/// Names come from files and from the network, and must not steer the terminal.
fn plain(text: &str) -> String {
    text.replace(char::is_control, " ")
}

fn clock(time: Timestamp) -> String {
    time.civil().strftime("%F %T%.1f UTC").to_string()
}

fn age(time: Timestamp) -> String {
    let seconds = Timestamp::now().since(time);
    format!("{} {}", duration(seconds.abs()), if seconds < 0.0 { "ahead" } else { "ago" })
}

fn duration(seconds: f64) -> String {
    match [(86_400.0, "days"), (3600.0, "h"), (60.0, "min")].into_iter().find(|(unit, _)| seconds >= 2.0 * unit) {
        Some((unit, name)) => format!("{:.0} {name}", seconds / unit),
        None => format!("{seconds:.1} s"),
    }
}
