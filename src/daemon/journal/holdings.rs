//! Where a segment's rows are held: in memory, in the spool or in the watched folder, and for how long.

use std::{ops::Range, path::Path, sync::Arc, time::Duration};

use super::{Held, Journal, State};
use crate::{
    archive::{Listed, Piece, Segment, SpoolFile},
    signal::{Block, Clock, Rows, Timestamp, overlap},
    store::Change,
};

/// Packets are kept in memory up to this while the live worker has yet to take them, or the spool does not work.
const MOST_RECENT_BYTES: usize = 256 << 20;
/// Packets that were taken are kept up to this, to recognise repeats.
const KEPT_RECENT_BYTES: usize = 8 << 20;
/// Packets that wait go to the stages together, up to this many rows and bytes, as each call has a fixed cost.
const JOINED_ROWS: usize = 1024;
const JOINED_BYTES: usize = 1 << 20;
/// Counted for each packet besides its samples.
const PACKET_BYTES: usize = 256;
/// Finished pieces are remembered up to this number, as a lead-in for reloaded stages.
const MOST_PIECES: usize = 10_000;
/// Segments that hold no data any more are remembered up to this number, to tell when a new one repeats their time.
const REMEMBERED_SEGMENTS: usize = 256;

/// What comes at a row of a segment.
pub enum Next {
    /// A block that starts there.
    Block(Arc<Block>),
    /// A piece that holds it.
    Stored(Piece),
    /// Nothing, up to this row.
    Gap(i64),
    /// The segment's end.
    End,
    /// Nothing yet.
    Wait,
}

impl Journal {
    pub fn next(&self, segment: i64, row: i64) -> Next {
        let state = self.lock();
        let Some(track) = state.tracks.get(&segment) else { return Next::End };
        let end = track.segment.timeline.rows.end;
        if row >= end {
            return if track.is_open { Next::Wait } else { Next::End };
        }
        let at = state.recent.partition_point(|held| held.end() <= (segment, row));
        let held = state.recent.get(at).filter(|held| held.segment == segment);
        match (held, Piece::touching(&track.segment.pieces, &(row..end)).first()) {
            (Some(held), _) if held.first_row == row => {
                let waiting = small_run(held, state.recent.range(at + 1..));
                drop(state);
                Next::Block(if let [only] = &waiting[..] { only.clone() } else { Block::joined(&waiting).into() })
            }
            (Some(Held { first_row, block, .. }), _) if *first_row < row => {
                Next::Block(block.slice((row - first_row) as usize..block.rows()).into())
            }
            (_, Some(piece)) if piece.rows.start <= row => Next::Stored(piece.clone()),
            (held, piece) => {
                Next::Gap(held.map_or(end, |held| held.first_row).min(piece.map_or(end, |piece| piece.rows.start)))
            }
        }
    }

    /// Waits until there is news of a segment at `row`.
    pub fn wait_for_rows(&self, segment: i64, row: i64, limit: Duration) {
        let is_waiting = |state: &mut State| {
            let track = state.tracks.get(&segment);
            !state.is_closed && track.is_some_and(|track| track.is_open && track.segment.timeline.rows.end <= row)
        };
        drop(self.changed.wait_timeout_while(self.lock(), limit, is_waiting));
    }

    /// A segment's clock from a row to where the next block may end.
    pub fn clock(&self, segment: i64, rows: &Rows) -> Option<Clock> {
        self.lock().tracks.get(&segment).map(|track| track.segment.timeline.clock.covering(rows))
    }

    /// Whether all that will come before `time` is in files.
    pub fn has_stored_until(&self, time: Timestamp) -> bool {
        let state = self.lock();
        state.head().is_none_or(|head| {
            let Segment { timeline, pieces } = &state.tracks[&head].segment;
            timeline.clock.time(pieces.last().map_or(timeline.rows.start, |piece| piece.rows.end)) >= time
        })
    }

    /// The segments that have some of `times` in files, with just those pieces.
    pub fn segments(&self, times: &Range<Timestamp>) -> Vec<Segment> {
        let state = self.lock();
        let held = state.tracks.values().filter_map(|track| {
            let Segment { timeline, pieces } = &track.segment;
            let pieces = Piece::touching(pieces, &(timeline.clock.index(times.start)..timeline.clock.index(times.end)));
            (!pieces.is_empty()).then(|| Segment { timeline: timeline.clone(), pieces: pieces.to_vec() })
        });
        held.collect()
    }

    /// The file with the newest rows of the open segment.
    pub fn newest_file(&self) -> Option<Arc<Path>> {
        let state = self.lock();
        Some(state.tracks[&state.head()?].segment.pieces.last()?.file.path.clone())
    }

    /// Notes that a file has been moved.
    pub fn moved(&self, from: &Path, to: &Listed) {
        let mut state = self.lock();
        let mut moved = Vec::new();
        for (&segment, track) in &mut state.tracks {
            for piece in track.segment.pieces.iter_mut().filter(|piece| *piece.file.path == *from) {
                piece.file = to.clone();
                moved.push((segment, piece.clone()));
            }
        }
        self.commit(moved.iter().map(|(segment, piece)| state.piece_change(*segment, piece)));
    }

    /// Notes a piece of the spool that is new or has grown. It is stored only if `commit` is set.
    pub fn spooled(&self, segment: i64, piece: &Piece, commit: bool) {
        let mut state = self.lock();
        let Some(track) = state.tracks.get_mut(&segment) else { return };
        track.segment.pieces.pop_if(|last| last.rows.start == piece.rows.start);
        track.segment.pieces.push(piece.clone());
        if commit {
            self.commit([state.piece_change(segment, piece), state.track_change(segment)]);
        }
    }

    /// Forgets the oldest pieces of the spool until it is within its size, and returns them for deletion.
    pub fn trim_spool(&self, most_bytes: u64) -> Vec<Piece> {
        let mut state = self.lock();
        let pieces =
            state.tracks.iter().flat_map(|(id, track)| track.segment.pieces.iter().map(move |piece| (*id, piece)));
        let (mut bytes, mut count) = (0, 0);
        let surplus =
            pieces.rev().filter(|(_, piece)| SpoolFile::has_its_name(&piece.file.path)).skip_while(|(_, piece)| {
                (bytes, count) = (bytes + piece.file.stamp.bytes, count + 1);
                bytes <= most_bytes && count < MOST_PIECES
            });
        let surplus: Vec<_> = surplus.map(|(id, piece)| (id, piece.clone())).collect();
        let mut changes = Vec::new();
        for (segment, piece) in surplus.iter().rev() {
            state.count_shed(*segment, &piece.rows);
            changes.push(state.forget_piece(*segment, piece.rows.start));
        }
        if !changes.is_empty() {
            self.commit(changes);
        }
        surplus.into_iter().map(|(_, piece)| piece).collect()
    }

    /// The bytes of the spool, and those of them that detection has yet to pass.
    pub fn spool_bytes(&self) -> (u64, u64) {
        let state = self.lock();
        let pieces =
            state.tracks.iter().flat_map(|(id, track)| track.segment.pieces.iter().map(move |piece| (*id, piece)));
        pieces.filter(|(_, piece)| SpoolFile::has_its_name(&piece.file.path)).fold(
            (0, 0),
            |(all, waiting), (id, piece)| {
                let is_waiting = state.undetected_rows(id, &piece.rows) > 0;
                (all + piece.file.stamp.bytes, waiting + if is_waiting { piece.file.stamp.bytes } else { 0 })
            },
        )
    }

    /// Forgets what no span needs any more, so that memory does not grow with the length of the run.
    pub fn prune(&self) {
        let mut state = self.lock();
        let mut surplus =
            state.tracks.values().map(|track| track.segment.pieces.len()).sum::<usize>().saturating_sub(MOST_PIECES);
        let mut changes = Vec::new();
        for id in state.tracks.keys().copied().collect::<Vec<_>>() {
            let (track, needed_from) = (&state.tracks[&id], state.needed_from(id));
            let done = track
                .segment
                .pieces
                .iter()
                .take(surplus)
                .take_while(|piece| needed_from.is_none_or(|row| piece.rows.end <= row));
            let done: Vec<_> =
                done.filter(|piece| !SpoolFile::has_its_name(&piece.file.path)).map(|piece| piece.rows.start).collect();
            surplus -= done.len();
            changes.extend(done.into_iter().map(|first_row| state.forget_piece(id, first_row)));

            let is_remembered = state.tracks.len() <= REMEMBERED_SEGMENTS;
            let Some(track) = state.tracks.get_mut(&id) else { continue };
            let first_held = track.segment.pieces.first().map(|piece| piece.rows.start);
            match first_held.into_iter().chain(needed_from).min() {
                Some(row) => track.segment.timeline.clock.forget_before(row),
                None if track.is_open => {}
                None if is_remembered => {}
                None => {
                    state.tracks.remove(&id);
                    changes.push(state.track_change(id));
                }
            }
        }
        if !changes.is_empty() {
            self.commit(changes);
        }
    }
}

impl State {
    pub(super) fn hold(&mut self, held: Held) {
        self.recent_bytes += held.block.samples.bytes().len() + PACKET_BYTES;
        self.recent.push_back(held);
        while self.recent.len() > 2 {
            let (oldest, (segment, end)) = (&self.recent[0], self.recent[0].end());
            let (rows, is_taken) = (oldest.first_row..end, (segment, end) <= self.live_position);
            if self.recent_bytes <= if is_taken { KEPT_RECENT_BYTES } else { MOST_RECENT_BYTES } {
                break;
            }
            self.recent_bytes -= oldest.block.samples.bytes().len() + PACKET_BYTES;
            self.recent.pop_front();
            let is_spooled = self
                .tracks
                .get(&segment)
                .is_some_and(|track| !Piece::touching(&track.segment.pieces, &rows).is_empty());
            if !is_taken && !is_spooled {
                self.count_shed(segment, &rows);
            }
        }
    }

    /// The first row that a span of the segment may read again, with an hour to spare for its lead-in.
    fn needed_from(&self, segment: i64) -> Option<i64> {
        let rate = self.tracks[&segment].segment.timeline.layout.rate;
        let spans = self.spans.values().filter(|span| span.segment == segment);
        spans.map(|span| span.resume_row(rate) - rate.rows(3600.0)).min()
    }

    /// How many of a segment's `rows` detection has yet to pass.
    fn undetected_rows(&self, segment: i64, rows: &Rows) -> i64 {
        let spans = self.spans.values().filter(|span| span.segment == segment);
        let undetected = spans.map(|span| {
            let is_being_fed = span.is_live && self.live_position.0 == segment;
            let from = if is_being_fed { span.detected_until.max(self.live_position.1) } else { span.detected_until };
            overlap(rows, &(from..span.owned.end))
        });
        undetected.map(|rows| rows.end - rows.start).sum()
    }

    fn count_shed(&mut self, segment: i64, rows: &Rows) {
        let count = self.undetected_rows(segment, rows);
        if count > 0 {
            metrics::counter!("strainwatch_shed_rows_total").increment(count as u64);
            self.last_shed = Some(std::time::Instant::now());
        }
    }

    fn forget_piece(&mut self, segment: i64, first_row: i64) -> Change {
        self.tracks
            .entry(segment)
            .and_modify(|track| track.segment.pieces.retain(|piece| piece.rows.start != first_row));
        Change::Piece(segment, first_row, None)
    }
}

/// The block of `first`, and those of the packets after it that can be joined to it.
fn small_run<'a>(first: &Held, later: impl Iterator<Item = &'a Held>) -> Vec<Arc<Block>> {
    let most_rows = JOINED_ROWS.min(JOINED_BYTES / first.block.row_bytes(0..1).len()) as i64;
    let mut end = first.end();
    let following = later.take_while(|held| {
        let follows = std::mem::replace(&mut end, held.end()) == (held.segment, held.first_row);
        follows && end.1 - first.first_row <= most_rows && held.block.is_stored_like(&first.block)
    });
    std::iter::once(first.block.clone()).chain(following.map(|held| held.block.clone())).collect()
}
