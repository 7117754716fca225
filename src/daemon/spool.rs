//! The spool: a ring of files with the newest data that came over the network. It absorbs overload, and lets a
//! restart recompute.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    path::Path,
    sync::atomic::Ordering::Relaxed,
    time::{Duration, Instant},
};

use anyhow::Result;

use super::{Context, queue::Receiver};
use crate::{
    archive::{FileStamp, Listed, Piece, SPOOL, SpoolFile, SpoolFileWriter},
    engine::Arrival,
    formats::Recording,
    signal::Packet,
    store::Track,
};

const LARGEST_FILE_BYTES: u64 = 256 << 20;
/// A file's part of the clock is committed again as it grows, so it must stay small.
const LONGEST_FILE_S: f64 = 60.0;
/// The ring drops a file at a time, so a small spool needs small files.
const FILES_IN_A_FULL_SPOOL: u64 = 32;
/// How often the journal is committed while a file grows, and how often the disk is checked.
const INTERVAL: Duration = Duration::from_secs(1);

/// A packet with its place on the timeline.
pub struct Placed {
    pub segment: i64,
    pub first_row: i64,
    pub packet: Packet,
}

struct OpenFile {
    segment: i64,
    piece: Piece,
    writer: SpoolFileWriter,
}

/// Writes packets until their sender is gone.
pub fn run(context: &Context, packets: Receiver<Placed>) {
    let (mut open, mut is_stopped, mut next_check) = (None::<OpenFile>, false, Instant::now());
    for placed in packets {
        let is_check_due = Instant::now() >= next_check;
        if is_check_due {
            next_check = Instant::now() + INTERVAL;
            let room = context.plans.config().storage.spool_room(&context.folder, context.journal.spool_bytes().0);
            context.spool_room.store(room, Relaxed);
            is_stopped = room == 0;
            open.iter().for_each(|file| context.journal.spooled(file.segment, &file.piece, true));
        }
        let room = context.spool_room.load(Relaxed);
        let file_bytes = (room / FILES_IN_A_FULL_SPOOL).min(LARGEST_FILE_BYTES);
        let continues = |file: &OpenFile| {
            (file.segment, file.piece.rows.end) == (placed.segment, placed.first_row)
                && file.writer.suits(&placed.packet.block)
                && file.writer.bytes() < file_bytes
                && placed.packet.layout.rate.seconds(file.piece.rows.end - file.piece.rows.start) < LONGEST_FILE_S
        };
        if let Some(file) = open.take_if(|file| !continues(file)) {
            context.journal.spooled(file.segment, &file.piece, true);
        }
        if open.is_none() && (is_check_due || !is_stopped) {
            let surplus = context.journal.trim_spool(room - file_bytes);
            // One that cannot be deleted now goes at the next start.
            surplus.iter().for_each(|piece| drop(fs::remove_file(&piece.file.path)));
        }
        if !is_stopped {
            let failure = write(context, &mut open, &placed).err();
            is_stopped = failure.is_some();
            context.status.set_trouble("spool", failure.map(|error| format!("cannot write the spool: {error:#}")));
        }
        if is_stopped && context.plans.config().storage.spool_gb > 0.0 {
            count_unspooled(&placed.packet);
        }
    }
    open.iter().for_each(|file| context.journal.spooled(file.segment, &file.piece, true));
}

pub fn count_unspooled(packet: &Packet) {
    metrics::counter!("strainwatch_dropped_rows_total", "at" => "spool").increment(packet.block.rows() as u64);
}

fn write(context: &Context, open: &mut Option<OpenFile>, Placed { segment, first_row, packet }: &Placed) -> Result<()> {
    let is_new = open.is_none();
    let mut file = match open.take() {
        Some(file) => file,
        None => {
            let path = context.folder.join(SPOOL).join(SpoolFileWriter::name(*segment, *first_row));
            fs::create_dir_all(context.folder.join(SPOOL))?;
            let writer = SpoolFileWriter::create(&path, packet).inspect_err(|_| drop(fs::remove_file(&path)))?;
            let file = Listed { path: path.into(), stamp: FileStamp { bytes: 0, modified_ns: 0 } };
            OpenFile { segment: *segment, piece: Piece { rows: *first_row..*first_row, file, file_row: 0 }, writer }
        }
    };
    if let Err(error) = file.writer.append(&packet.block) {
        if is_new {
            drop(fs::remove_file(&file.piece.file.path))
        } else {
            context.journal.spooled(*segment, &file.piece, true)
        }
        return Err(error);
    }
    file.piece.rows.end += packet.block.rows() as i64;
    file.piece.file.stamp.bytes = file.writer.bytes();
    context.journal.spooled(*segment, &file.piece, is_new);
    *open = Some(file);
    Ok(())
}

/// Makes the journal agree with the files after a crash: the last one may hold more rows than were committed, or
/// after a power cut fewer. Files that the journal does not know are deleted.
pub fn recover(tracks: &mut BTreeMap<i64, Track>, folder: &Path) {
    for segment in tracks.values_mut().map(|track| &mut track.segment) {
        let is_spooled = |piece: &&mut Piece| SpoolFile::has_its_name(&piece.file.path);
        for piece in segment.pieces.iter_mut().rev().take(FILES_IN_A_FULL_SPOOL as usize).filter(is_spooled) {
            let rows = SpoolFile::open(&piece.file.path).map_or(0, |file| file.header().rows());
            piece.rows.end = piece.rows.start + rows as i64;
            piece.file.stamp.bytes = fs::metadata(&piece.file.path).map_or(0, |metadata| metadata.len());
        }
        let timeline = &mut segment.timeline;
        if let Some(rows @ 1..) = segment.pieces.last().map(|piece| piece.rows.end - timeline.rows.end) {
            let (layout, start) = (timeline.layout.clone(), timeline.end);
            timeline
                .append(&Arrival { start, end: start.plus(layout.rate.seconds(rows)), rows: rows as usize, layout }, 0);
        }
    }
    let known: HashSet<&Path> =
        tracks.values().flat_map(|track| &track.segment.pieces).map(|piece| &*piece.file.path).collect();
    for path in fs::read_dir(folder.join(SPOOL)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if SpoolFile::has_its_name(&path) && !known.contains(path.as_path()) {
            drop(fs::remove_file(path));
        }
    }
}
