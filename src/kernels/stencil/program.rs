//! A stencil as a list of operations on registers, each of which holds a tile of the array row after row.
//!
//! All registers have one pitch. A neighbour in either direction is then a fixed distance away, and an operation is
//! one flat loop over the tile, whose results between the lines are never used.

use std::ops::Range;

use ndarray::{ArrayViewMut2, Axis, ShapeBuilder};

use super::{
    elementwise::{self, Binary, MAX_TERMS, Target, Unary},
    ranges::{self, Fold},
};
use crate::{
    kernels::{
        lanes::{LANES, Lanes},
        lines,
    },
    signal::{Buffer, row_count},
};

/// The axis of channels, in pairs of offsets and sizes.
pub const CHANNELS: usize = 0;
/// The axis of time.
pub const TIME: usize = 1;

/// Some channels over some rows.
pub type Area = [Range<i64>; 2];

/// What one step computes.
#[derive(Clone, Debug, PartialEq)]
pub enum Operation {
    /// The input.
    Load,
    Unary(Unary),
    Binary(Binary),
    /// See [`elementwise::limit`].
    Limit {
        is_floor: bool,
        limit: f32,
    },
    Choose,
    /// See [`elementwise::combine`].
    Combine {
        weights: Vec<f32>,
        bias: f32,
        divisor: f32,
    },
    AlongTime {
        fold: Fold,
        length: usize,
    },
}

impl Operation {
    /// Computes an operation that works sample by sample.
    #[inline]
    pub fn apply(&self, arguments: &[&[f32]], out: Target) {
        match (self, arguments) {
            (&Self::Unary(function), [a]) => elementwise::unary(function, a, out),
            (&Self::Binary(function), [a, b]) => elementwise::binary(function, a, b, out),
            (&Self::Limit { is_floor, limit }, [a]) => elementwise::limit(is_floor, limit, a, out),
            (Self::Choose, [condition, yes, no]) => elementwise::choose(condition, yes, no, out),
            (Self::Combine { weights, bias, divisor }, _) => {
                elementwise::combine(arguments, weights, *bias, *divisor, out);
            }
            _ => unreachable!("{self:?} cannot take {} arguments", arguments.len()),
        }
    }
}

/// The result of an earlier step, from some channel and row on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Operand {
    pub step: usize,
    /// In the terms of that step's [`area`](Step::area).
    pub at: [i64; 2],
}

#[derive(Clone, Debug)]
pub struct Step {
    pub operation: Operation,
    pub operands: Vec<Operand>,
    /// What it makes for a tile of the one sample at 0, 0. A larger tile adds to both ends.
    pub area: Area,
}

/// Steps, the register that each writes, and where the result is.
#[derive(Debug)]
pub struct Program {
    steps: Vec<Step>,
    result: Operand,
    targets: Vec<usize>,
    /// For each register, the most rows that it holds besides a tile's.
    extra_rows: Vec<usize>,
    extra: [usize; 2],
    /// A range in time runs down whole vectors of channels.
    pitch_multiple: usize,
    /// The steps that are not loads.
    passes: usize,
}

impl Program {
    /// Gives each step the register that was freed last, which is the likeliest to be in cache.
    pub fn new(steps: Vec<Step>, result: Operand) -> Self {
        let mut last_use: Vec<usize> = (0..steps.len()).collect();
        for (index, step) in steps.iter().enumerate() {
            step.operands.iter().for_each(|operand| last_use[operand.step] = index);
        }
        last_use[result.step] = usize::MAX;
        let (mut targets, mut extra_rows, mut free) = (Vec::new(), Vec::new(), Vec::new());
        for (index, step) in steps.iter().enumerate() {
            let target = free.pop().unwrap_or(extra_rows.len());
            extra_rows.resize(extra_rows.len().max(target + 1), 0);
            extra_rows[target] = extra_rows[target].max(row_count(&step.area[TIME]) - 1);
            targets.push(target);
            for operand in &step.operands {
                if last_use[operand.step] == index {
                    last_use[operand.step] = usize::MAX;
                    free.push(targets[operand.step]);
                }
            }
        }
        let extra = [CHANNELS, TIME].map(|axis| steps.iter().map(|step| row_count(&step.area[axis]) - 1).max());
        let runs_down = steps.iter().any(|step| matches!(step.operation, Operation::AlongTime { .. }));
        let (extra, pitch_multiple) = (extra.map(Option::unwrap_or_default), if runs_down { LANES } else { 1 });
        let passes = steps.iter().filter(|step| step.operation != Operation::Load).count();
        Self { steps, result, targets, extra_rows, extra, pitch_multiple, passes }
    }

    /// The most channels and rows that any step makes besides a tile's.
    pub fn extra(&self) -> [usize; 2] {
        self.extra
    }

    /// How many tiles it holds at once.
    pub fn registers(&self) -> usize {
        self.extra_rows.len()
    }

    /// The memory of one [`Machine`].
    pub fn bytes(&self, tile: [usize; 2]) -> usize {
        self.register_lengths(tile).sum::<usize>() * size_of::<f32>()
    }

    /// Registers for tiles of up to this many channels and rows.
    pub fn machine(&self, tile: [usize; 2]) -> Machine<'_> {
        let mut length = 0;
        let starts = self.register_lengths(tile).map(|own| (length, length += own).0).collect();
        Machine { program: self, starts, memory: Buffer::dirty(length) }
    }

    fn pitch(&self, channels: usize) -> usize {
        (channels + self.extra[CHANNELS]).next_multiple_of(self.pitch_multiple)
    }

    /// A loop ends on a whole vector, and may start anywhere in its operand's first line.
    fn register_lengths(&self, tile: [usize; 2]) -> impl Iterator<Item = usize> {
        let pitch = self.pitch(tile[CHANNELS]);
        let spare = self.extra[CHANNELS] + LANES;
        self.extra_rows.iter().map(move |extra| ((tile[TIME] + extra) * pitch + spare).next_multiple_of(LANES))
    }
}

/// One thread's registers.
pub struct Machine<'a> {
    program: &'a Program,
    starts: Vec<usize>,
    memory: Buffer<f32>,
}

impl Machine<'_> {
    /// Fills `results` with every `stride`-th channel and row from `corner` on, and NaN for what is not finite. `load`
    /// copies an area of the input to lines of some pitch. The arithmetic hides the wait for `upcoming`, which a later
    /// tile will load.
    pub fn run(
        &mut self,
        corner: [i64; 2],
        stride: [usize; 2],
        load: impl Fn(Area, usize, &mut [f32]),
        upcoming: &[u8],
        mut results: ArrayViewMut2<f32>,
    ) {
        let tile = [(CHANNELS, results.ncols()), (TIME, results.nrows())]
            .map(|(axis, count)| corner[axis]..corner[axis] + ((count - 1) * stride[axis] + 1) as i64);
        let (Program { steps, result, targets, .. }, memory) = (self.program, &mut self.memory[..]);
        let pitch = self.program.pitch(row_count(&tile[CHANNELS]));
        let address = |&Operand { step, at }: &Operand| {
            let [channel, row] = [CHANNELS, TIME].map(|axis| (at[axis] - steps[step].area[axis].start) as usize);
            self.starts[targets[step]] + row * pitch + channel
        };
        let mut shares = upcoming.chunks(upcoming.len().div_ceil(self.program.passes.max(1)).max(1));
        let mut upcoming = || shares.next().unwrap_or_default();
        for (index, (step, &target)) in steps.iter().zip(targets).enumerate() {
            let mut area = [CHANNELS, TIME]
                .map(|axis| tile[axis].start + step.area[axis].start..tile[axis].end + step.area[axis].end - 1);
            let (channels, rows) = (row_count(&area[CHANNELS]), row_count(&area[TIME]));
            // Beside a long range of channels, other steps need only a small part of each line.
            let is_narrow = channels + 8 * LANES < pitch;
            let start = self.starts[target];
            let (before, rest) = memory.split_at_mut(start);
            let (out, after) = rest.split_at_mut((rows * pitch + LANES).next_multiple_of(LANES));
            let mut arguments: [&[f32]; MAX_TERMS] = [&[]; _];
            for (argument, at) in arguments.iter_mut().zip(step.operands.iter().map(address)) {
                *argument = if at < start { &before[at..] } else { &after[at - start - out.len()..] };
            }
            let arguments = &arguments[..step.operands.len()];
            match step.operation {
                Operation::Load => {
                    // What is left over from other work may be of a size that slows the arithmetic down.
                    area[CHANNELS].end += if is_narrow { 0 } else { (pitch - channels) as i64 };
                    load(area, pitch, &mut out[..rows * pitch]);
                }
                Operation::AlongTime { fold, length } => {
                    let out: &mut [Lanes] = bytemuck::cast_slice_mut(&mut out[..rows * pitch]);
                    ranges::along_time(fold, length, area[TIME].start, arguments[0], [channels, pitch], out);
                }
                _ if index == result.step && stride[CHANNELS] == 1 && channels >= LANES => {
                    let pitch = pitch * stride[TIME];
                    if pitch == channels && results.is_standard_layout() {
                        results.merge_axes(Axis(0), Axis(1));
                    }
                    return step.operation.apply(
                        arguments,
                        Target { lines: results.view_mut(), pitch, is_result: true, upcoming: upcoming() },
                    );
                }
                _ if is_narrow => {
                    let lines = ArrayViewMut2::from_shape((rows, channels.max(LANES)).strides((pitch, 1)), out);
                    let lines = lines.expect("a register holds its lines");
                    step.operation.apply(arguments, Target { lines, pitch, is_result: false, upcoming: upcoming() });
                }
                _ => {
                    let length = ((rows - 1) * pitch + channels).next_multiple_of(LANES);
                    step.operation.apply(arguments, Target { upcoming: upcoming(), ..(&mut out[..length]).into() });
                }
            }
        }
        store(&self.memory[address(result)..], stride[CHANNELS], pitch * stride[TIME], results);
    }
}

/// Keeps every `step`-th result of lines `pitch` apart, with NaN for what is not finite.
fn store(results: &[f32], step: usize, pitch: usize, mut out: ArrayViewMut2<f32>) {
    if let (true, Some(whole)) = (step == 1 && pitch == out.ncols(), out.as_slice_mut()) {
        return lines::convert(results, whole.len(), 1.0, [whole].into_iter());
    }
    let out = out.outer_iter_mut().map(|line| line.into_slice().expect("tiles are cut, never turned"));
    if step == 1 {
        return lines::convert(results, pitch, 1.0, out);
    }
    for (line, results) in out.zip(results.chunks(pitch)) {
        for (value, &result) in line.iter_mut().zip(results.iter().step_by(step)) {
            *value = if result.is_finite() { result } else { f32::NAN };
        }
    }
}
