//! Extends a panel beyond the ends of the array.

use std::ops::Range;

/// Gives the first `columns` of each line, where they are outside `present`, the value of the nearest one inside.
pub fn clamp(present: Range<usize>, columns: usize, pitch: usize, panel: &mut [f32]) {
    let mut repeat = |from: usize, to: Range<usize>| match to.len() {
        0 => {}
        // The usual case is not worth a loop for each line.
        1 => panel.chunks_exact_mut(pitch).for_each(|line| line[to.start] = line[from]),
        _ => panel.chunks_exact_mut(pitch).for_each(|line| {
            let value = line[from];
            line[to.clone()].fill(value);
        }),
    };
    repeat(present.start, 0..present.start);
    repeat(present.end - 1, present.end..columns);
}
