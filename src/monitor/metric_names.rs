//! The help text of the daemon's own metrics. Counters start at 0, so that their first rise is seen as one.

use metrics::{counter, describe_counter, describe_gauge, describe_histogram};

const GAUGES: [(&str, &str); 12] = [
    ("data_time_seconds", "Unix time of the newest input sample that every stage has taken in."),
    ("data_age_seconds", "The computer's clock less the data time."),
    ("silence_seconds", "Time since data last arrived."),
    ("lag_seconds", "Data that have arrived and wait for the stages."),
    ("backfill_seconds", "Data that were skipped or came late, and wait to be filled in."),
    ("load_ratio", "The stages' time as a fraction of real time."),
    ("channels", "The array's channels."),
    ("live_channels", "The channels that are not dead."),
    ("disk_free_bytes", "Room on the output folder's disk."),
    ("spool_bytes", "The size of the spool."),
    ("outbox_depth", "Alerts that wait for an endpoint."),
    ("healthy", "1 while /healthz passes, else 0."),
];

const COUNTERS: [(&str, &str); 15] = [
    ("segments_total", "Segments begun: at the start, and after a long gap, a clock step or a changed acquisition."),
    ("gaps_total", "Gaps that were filled with invalid samples."),
    ("gap_rows_total", "Rows in those gaps."),
    ("wild_stamps_total", "Packets whose stamp or description the packets around them contradicted."),
    ("files_total", "Files taken in."),
    ("unreadable_files_total", "Files skipped as unreadable."),
    ("late_files_total", "Files that came late or were rewritten, and were processed apart."),
    ("duplicate_files_total", "Files that repeated data."),
    ("jumps_total", "Jumps over a backlog to the newest data."),
    ("shed_rows_total", "Rows that were lost before the stages reached them."),
    ("product_bytes_total", "Products written."),
    ("quota_deleted_bytes_total", "Products that the quota has deleted."),
    ("product_failures_total", "Product files that could not be written."),
    ("incomplete_cutouts_total", "Cut-outs whose data were no longer held, or could not all be read."),
    ("catalogue_dropped_changes_total", "Changes given up after the catalogue had long been unwritable."),
];

const LABELLED_COUNTERS: [(&str, &str); 4] = [
    ("events_total", "Events, by their first leading detector."),
    ("dropped_rows_total", "Rows not used: as duplicates, as late, or by the spool or the products."),
    ("reloads_total", "Reloads of the configuration, by result."),
    ("alerts_total", "Alerts that left an outbox, by outcome."),
];

const HISTOGRAMS: [(&str, &str); 2] = [
    ("stage_seconds", "The time of each call of a stage."),
    ("alert_latency_seconds", "From queueing an alert to its acknowledgement."),
];

pub fn describe() {
    let full = |name: &str| format!("strainwatch_{name}");
    GAUGES.into_iter().for_each(|(name, help)| describe_gauge!(full(name), help));
    COUNTERS.into_iter().chain(LABELLED_COUNTERS).for_each(|(name, help)| describe_counter!(full(name), help));
    HISTOGRAMS.into_iter().for_each(|(name, help)| describe_histogram!(full(name), help));
    COUNTERS.into_iter().for_each(|(name, _)| counter!(full(name)).increment(0));
}
