//! Functions of corresponding samples of a few panels. NaN in an argument gives NaN.

use std::array::from_fn;

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;
use ndarray::ArrayViewMut2;

use super::math::{self, splat, unless_nan};
use crate::kernels::{
    lanes::{LANES, prefetch},
    lines::{distance_ahead, finite},
};

/// The terms that one pass adds up.
pub const MAX_TERMS: usize = 5;

/// A function of one argument.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Abs,
    Sign,
    Sqrt,
    Exp,
    Log,
    Log2,
    Sin,
    Cos,
    Tanh,
    Floor,
    /// To the nearest whole number; a tie goes to the even one.
    Round,
}

/// A function of two arguments. A comparison gives 1 or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Multiply,
    Divide,
    Power,
    Min,
    Max,
    Less,
    LessOrEqual,
    Equal,
    NotEqual,
    Atan2,
    Hypot,
    /// The first argument, where the second is valid.
    First,
}

/// Where a function's values go.
pub struct Target<'a> {
    /// Contiguous, and at least [`LANES`] long.
    pub lines: ArrayViewMut2<'a, f32>,
    /// From one line of an argument to the next.
    pub pitch: usize,
    /// Results get NaN for an infinity, and their memory is not in cache yet.
    pub is_result: bool,
    /// Memory to fetch into the cache meanwhile.
    pub upcoming: &'a [u8],
}

impl<'a> From<&'a mut [f32]> for Target<'a> {
    fn from(line: &'a mut [f32]) -> Self {
        Self {
            lines: ndarray::aview_mut1(line).insert_axis(ndarray::Axis(0)),
            pitch: 0,
            is_result: false,
            upcoming: &[],
        }
    }
}

#[inline(always)]
fn fill<S: Simd, const N: usize>(
    simd: S,
    arguments: [&[f32]; N],
    Target { mut lines, pitch, is_result, upcoming }: Target,
    function: impl Fn([f32x16<S>; N]) -> f32x16<S>,
) {
    let (length, ahead) = (lines.ncols(), distance_ahead(lines.ncols(), lines.strides()[0].unsigned_abs()));
    let last = length.checked_sub(LANES).expect("a line holds a vector");
    let (mut fetched, fetch_step) =
        (upcoming.as_ptr(), upcoming.len().div_ceil(lines.nrows() * length.div_ceil(LANES)));
    for (row, line) in lines.outer_iter_mut().enumerate() {
        let (line, mut own) = (&mut line.into_slice().expect("a line is contiguous")[..length], arguments);
        for values in &mut own {
            *values = &values[row * pitch..][..length];
        }
        let mut at = 0;
        loop {
            let mut values = [f32x16::splat(simd, 0.0); N];
            for (value, own) in values.iter_mut().zip(own) {
                *value = vector_at(simd, own, at, last);
            }
            let mut result = function(values);
            if fetch_step > 0 {
                prefetch(fetched);
                fetched = fetched.wrapping_add(fetch_step);
            }
            if is_result {
                prefetch(line.as_ptr().wrapping_add(at + ahead));
                result = finite(result);
            }
            result.store_slice(&mut line[at..][..LANES]);
            if at == last {
                break;
            }
            // The last vector overlaps the one before.
            at = (at + LANES).min(last);
        }
    }
}

#[inline(always)]
#[expect(unsafe_code, reason = "a check for each argument costs as much as the arithmetic")]
fn vector_at<S: Simd>(simd: S, line: &[f32], at: usize, last: usize) -> f32x16<S> {
    debug_assert!(at <= last && last + LANES == line.len());
    // SAFETY: `fill` cuts each line to `last + LANES` values, and never moves `at` beyond `last`.
    f32x16::from_slice(simd, unsafe { line.get_unchecked(at..at + LANES) })
}

/// Calls [`fill`] with an expression of the arguments' vectors, which take their names.
macro_rules! each {
    ($simd:ident, $out:ident, $($name:ident),* => $value:expr) => {
        fill($simd, [$($name),*], $out, #[inline(always)] |[$($name),*]| $value)
    };
}

pub fn unary(function: Unary, x: &[f32], out: Target) {
    dispatch!(Level::new(), simd => unary_on(simd, function, x, out));
}

#[simd]
fn unary_on<S: Simd>(simd: S, function: Unary, x: &[f32], out: Target) {
    match function {
        Unary::Abs => each!(simd, out, x => x.abs()),
        Unary::Sign => each!(simd, out, x => x.abs().simd_gt(0.0).select(splat(x, 1.0).copysign(x), x)),
        Unary::Sqrt => each!(simd, out, x => x.sqrt()),
        Unary::Exp => each!(simd, out, x => math::exp(x)),
        Unary::Log => each!(simd, out, x => math::log(x)),
        Unary::Log2 => each!(simd, out, x => math::log2(x)),
        Unary::Sin => each!(simd, out, x => math::sin(x)),
        Unary::Cos => each!(simd, out, x => math::cos(x)),
        Unary::Tanh => each!(simd, out, x => math::tanh(x)),
        Unary::Floor => each!(simd, out, x => x.floor()),
        Unary::Round => each!(simd, out, x => x.round_ties_even()),
    }
}

pub fn binary(function: Binary, x: &[f32], y: &[f32], out: Target) {
    dispatch!(Level::new(), simd => binary_on(simd, function, x, y, out));
}

#[simd]
fn binary_on<S: Simd>(simd: S, function: Binary, x: &[f32], y: &[f32], out: Target) {
    let (yes, no) = (f32x16::splat(simd, 1.0), f32x16::splat(simd, 0.0));
    match function {
        Binary::Multiply => each!(simd, out, x, y => x * y),
        Binary::Divide => each!(simd, out, x, y => x / y),
        Binary::Power => each!(simd, out, x, y => math::pow(x, y)),
        Binary::Min => each!(simd, out, x, y => unless_nan(x, y, x.min(y))),
        Binary::Max => each!(simd, out, x, y => unless_nan(x, y, x.max(y))),
        Binary::Less => each!(simd, out, x, y => unless_nan(x, y, x.simd_lt(y).select(yes, no))),
        Binary::LessOrEqual => each!(simd, out, x, y => unless_nan(x, y, x.simd_le(y).select(yes, no))),
        Binary::Equal => each!(simd, out, x, y => unless_nan(x, y, x.simd_eq(y).select(yes, no))),
        Binary::NotEqual => each!(simd, out, x, y => unless_nan(x, y, x.simd_eq(y).select(no, yes))),
        Binary::Atan2 => each!(simd, out, x, y => math::atan2(x, y)),
        Binary::Hypot => each!(simd, out, x, y => math::hypot(x, y)),
        Binary::First => each!(simd, out, x, y => unless_nan(y, y, x)),
    }
}

/// The larger of each value and `limit`, or the smaller.
pub fn limit(is_floor: bool, limit: f32, x: &[f32], out: Target) {
    dispatch!(Level::new(), simd => limit_on(simd, is_floor, limit, x, out));
}

#[simd]
fn limit_on<S: Simd>(simd: S, is_floor: bool, limit: f32, x: &[f32], out: Target) {
    if is_floor {
        each!(simd, out, x => x.simd_le(limit).select(splat(x, limit), x));
    } else {
        each!(simd, out, x => x.simd_ge(limit).select(splat(x, limit), x));
    }
}

/// `yes` where `condition` is not 0, and `no` where it is. NaN in the one that is not chosen has no effect.
pub fn choose(condition: &[f32], yes: &[f32], no: &[f32], out: Target) {
    dispatch!(Level::new(), simd => choose_on(simd, condition, yes, no, out));
}

#[simd]
fn choose_on<S: Simd>(simd: S, condition: &[f32], yes: &[f32], no: &[f32], out: Target) {
    each!(simd, out, condition, yes, no => unless_nan(condition, condition, condition.simd_eq(0.0).select(no, yes)));
}

/// `(Σ weight × term + bias) / divisor`, rounded after each operation as if they were separate passes.
pub fn combine(terms: &[&[f32]], weights: &[f32], bias: f32, divisor: f32, out: Target) {
    macro_rules! by_count {
        ($($count:literal)*) => {
            match terms.len() {
                $($count => dispatch!(Level::new(), simd => combine_on::<_, $count>(simd, terms, weights, bias, divisor, out)),)*
                _ => unreachable!("there are at most MAX_TERMS"),
            }
        };
    }
    by_count!(0 1 2 3 4 5);
}

#[simd]
fn combine_on<S: Simd, const N: usize>(
    simd: S,
    terms: &[&[f32]],
    weights: &[f32],
    bias: f32,
    divisor: f32,
    out: Target,
) {
    let (terms, weights): ([_; N], [_; N]) = (from_fn(|term| terms[term]), from_fn(|term| weights[term]));
    macro_rules! sum_of {
        ($value:ident, $weight:ident => $term:expr) => {
            fill(
                simd,
                terms,
                out,
                #[inline(always)]
                |values| {
                    // Adding to this zero changes no bit.
                    let mut sum = f32x16::splat(simd, -0.0);
                    for (&$value, &$weight) in values.iter().zip(&weights) {
                        sum += $term;
                    }
                    sum += bias;
                    if divisor == 1.0 { sum } else { sum / divisor }
                },
            )
        };
    }
    if weights == [1.0; N] {
        sum_of!(value, _weight => value);
    } else {
        // A fused multiply-add would leave a residue in `0.1*a - 0.1*a`.
        sum_of!(value, weight => value * weight);
    }
}
