//! Finds the frames in which a spike struck the whole array, whether or not despiking mended it.

use super::{Design, glance::spread};
use crate::{
    engine::Input,
    kernels::{
        detection::despike::REACH,
        lanes::{LANES, Lanes},
        median,
    },
    signal::{Rows, row_count},
    stages::detection::{Despike, quantile},
};

/// The steps to each side that may belong to the same spike.
const NEAR: usize = 2;
/// This quantile of the other steps on a side leaves out the two that a second spike makes.
const USUAL: f32 = 0.7;
/// The square of a usual step holds the noise of two rows, and that of the quietest band may be half the average.
const STEP_ROWS: f32 = 4.0;

/// If this frame has a spike: the energy that despiking has left of it, in rows of noise. `raw` must reach [`REACH`]
/// rows ahead.
pub fn energy(design: &Design, clean: &Input, raw: &Input, frame: i64) -> Option<f32> {
    let rows = design.rows_per_frame.input_row(frame - 1) + 1..design.rows_per_frame.input_row(frame) + 1;
    let hidden = if design.geometry.is_fibre { energy_between_neighbours(clean, raw, rows.clone()) } else { None };
    hidden.or_else(|| is_mended(clean, raw, rows).then_some(0.0))
}

/// Whether despiking has changed a third of the channels.
fn is_mended(clean: &Input, raw: &Input, rows: Rows) -> bool {
    let (mut changed, mut seen) = (0, 0);
    for column in spread(0..raw.width()) {
        let (clean, raw) = (clean.values(column, rows.clone()), raw.values(column, rows.clone()));
        seen += raw[0].iter().filter(|value| !value.is_nan()).count();
        if bytemuck::cast_slice::<_, u8>(&clean) != bytemuck::cast_slice::<_, u8>(&raw) {
            let differs = |&lane: &usize| clean.iter().zip(&*raw).any(|(a, b)| (a[lane] - b[lane]).abs() > 0.0);
            changed += (0..LANES).filter(differs).count();
        }
    }
    changed >= (seen / 3).max(2)
}

/// Despiking misses a spike while the interrogator shakes, as each channel is rough already. Neighbours share the
/// shaking but not the spike, so their difference still leaps and is calm again at once, which no wave's does.
fn energy_between_neighbours(clean: &Input, raw: &Input, rows: Rows) -> Option<f32> {
    let steps = roughness(raw, rows.start - REACH as i64..rows.end + REACH as i64);
    let energies = steps.windows(2 * REACH + 1).zip(rows).filter_map(|(steps, row)| {
        let sides = [&steps[..REACH - NEAR], &steps[REACH + NEAR + 1..]];
        let leaps = |usual: f32| steps[REACH] > Despike::default().factor * usual;
        // That spares the quantiles for nearly every row.
        if !sides[0].iter().any(|&step| leaps(step)) {
            return None;
        }
        let [before, after] = sides.map(|side| quantile(side.iter().copied(), USUAL));
        let usual = before.max(after);
        (usual > 0.0 && leaps(usual)).then(|| STEP_ROWS * (roughness(clean, row..row + 1)[0] / usual).powi(2))
    });
    energies.reduce(f32::max)
}

/// For each row, the median step into it of the difference between neighbouring channels.
fn roughness(input: &Input, rows: Rows) -> Vec<f32> {
    let strips: Vec<_> =
        spread(0..input.width()).map(|column| input.evidence(column, rows.start - 1..rows.end)).collect();
    let mut steps = vec![Lanes::INVALID; strips.len()];
    let of_row = |row: usize| {
        for (steps, strip) in steps.iter_mut().zip(&strips) {
            let own: [f32; LANES] = std::array::from_fn(|lane| strip[row + 1][lane] - strip[row][lane]);
            *steps = Lanes(std::array::from_fn(|lane| (own[lane] - own[(lane + 1) % LANES]).abs()));
        }
        median::of_all(&mut steps)
    };
    (0..row_count(&rows)).map(of_row).collect()
}
