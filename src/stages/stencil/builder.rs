//! Collects a program's steps. It folds constants, computes nothing twice, and fuses weighted sums.

use std::collections::HashMap;

use crate::{
    kernels::{
        lanes::LANES,
        stencil::{
            elementwise::{Binary, MAX_TERMS, Unary},
            program::{Area, CHANNELS, Operand, Operation, Program, Step, TIME},
            ranges::Fold,
        },
    },
    signal::row_count,
};

/// One load serves two offsets if that adds no more rows than this.
const SHARED_LOAD_ROWS: usize = 96;
/// It grows to no more channels than this, besides those of a range.
const SHARED_LOAD_CHANNELS: usize = 12;
/// The latest loads, which are tried for sharing.
const RECENT_LOADS: usize = 16;

/// `(Σ weight × term + bias) / divisor`, not yet computed, so that further arithmetic can join the same pass.
#[derive(Clone, Copy)]
pub struct Value {
    terms: [(Operand, f32); MAX_TERMS],
    count: usize,
    bias: f32,
    divisor: f32,
}

impl From<f32> for Value {
    fn from(bias: f32) -> Self {
        Self { terms: [(Operand { step: 0, at: [0; 2] }, 0.0); _], count: 0, bias, divisor: 1.0 }
    }
}

impl From<Operand> for Value {
    fn from(operand: Operand) -> Self {
        Self { terms: [(operand, 1.0); _], count: 1, ..0.0.into() }
    }
}

impl Value {
    pub fn constant(self) -> Option<f32> {
        (self.count == 0).then_some(self.bias)
    }

    pub fn negated(self) -> Self {
        Self { terms: self.terms.map(|(operand, weight)| (operand, -weight)), bias: -self.bias, ..self }
    }

    /// Whether it is a sum of at most this many terms and nothing else.
    fn is_plain(self, most_terms: usize) -> bool {
        self.count <= most_terms && self.bias == 0.0 && self.divisor == 1.0
    }
}

#[derive(Default)]
pub struct Builder {
    steps: Vec<Step>,
    /// Steps by their description.
    known: HashMap<String, usize>,
    loads: Vec<usize>,
    /// The channels and rows that values need beyond a tile's, as they feed a range.
    extra: [usize; 2],
}

impl Builder {
    /// The input at these offsets.
    pub fn load(&mut self, at: [i64; 2]) -> Value {
        let area = self.area(at);
        for &step in self.loads.iter().rev().take(RECENT_LOADS) {
            let held = &mut self.steps[step].area;
            let joined =
                [CHANNELS, TIME].map(|axis| held[axis].start.min(area[axis].start)..held[axis].end.max(area[axis].end));
            let [own, old, new] = [&area, held, &joined].map(|area| area.each_ref().map(row_count));
            if new[CHANNELS] <= old[CHANNELS].max(own[CHANNELS] + SHARED_LOAD_CHANNELS)
                && new[TIME] <= old[TIME] + own[TIME] + SHARED_LOAD_ROWS
            {
                *held = joined;
                return Operand { step, at }.into();
            }
        }
        self.loads.push(self.steps.len());
        self.steps.push(Step { operation: Operation::Load, operands: Vec::new(), area });
        Operand { step: self.steps.len() - 1, at }.into()
    }

    /// The order of operations stays the user's, so fusing changes no rounding.
    pub fn add(&mut self, a: Value, b: Value) -> Value {
        match (a.constant(), b.constant()) {
            (Some(a), Some(b)) => (a + b).into(),
            (Some(_), None) => self.add(b, a),
            (None, Some(bias)) => Value { bias, ..self.plain(a, MAX_TERMS) },
            (None, None) => {
                let (mut sum, term) = (self.plain(a, MAX_TERMS - 1), self.plain(b, 1));
                sum.terms[sum.count] = term.terms[0];
                Value { count: sum.count + 1, ..sum }
            }
        }
    }

    pub fn multiply(&mut self, a: Value, b: Value) -> Value {
        match (a.constant(), b.constant()) {
            (Some(_), None) => self.multiply(b, a),
            (None, Some(factor)) => {
                let (operand, sign) = match a.terms[0] {
                    (operand, sign) if a.is_plain(1) && sign.abs() == 1.0 => (operand, sign),
                    _ => (self.compute(a), 1.0),
                };
                Value { terms: [(operand, sign * factor); _], ..operand.into() }
            }
            _ => self.binary(Binary::Multiply, a, b),
        }
    }

    pub fn divide(&mut self, a: Value, b: Value) -> Value {
        match (a.constant(), b.constant()) {
            (None, Some(divisor)) => Value { divisor, ..if a.divisor == 1.0 { a } else { self.compute(a).into() } },
            _ => self.binary(Binary::Divide, a, b),
        }
    }

    pub fn unary(&mut self, function: Unary, a: Value) -> Value {
        self.apply(Operation::Unary(function), &[a])
    }

    pub fn binary(&mut self, function: Binary, a: Value, b: Value) -> Value {
        match (function, a.constant(), b.constant()) {
            (Binary::Min | Binary::Max, Some(_), None) => self.binary(function, b, a),
            (Binary::Min | Binary::Max, None, Some(limit)) if !limit.is_nan() => {
                self.apply(Operation::Limit { is_floor: function == Binary::Max, limit }, &[a])
            }
            _ => self.apply(Operation::Binary(function), &[a, b]),
        }
    }

    pub fn fold(&mut self, fold: Fold, a: Value, b: Value) -> Value {
        match fold {
            Fold::Sum => self.add(a, b),
            Fold::Min => self.binary(Binary::Min, a, b),
            Fold::Max => self.binary(Binary::Max, a, b),
        }
    }

    /// An operation that works sample by sample.
    pub fn apply(&mut self, operation: Operation, arguments: &[Value]) -> Value {
        let constants = arguments.iter().map(|value| value.constant().map(|value| [value; LANES]));
        if let Some(constants) = constants.collect::<Option<Vec<_>>>() {
            let mut result = [0.0; LANES];
            operation.apply(&Vec::from_iter(constants.iter().map(|row| &row[..])), (&mut result[..]).into());
            return result[0].into();
        }
        let operands = arguments.iter().map(|&value| self.compute(value)).collect();
        self.emit(operation, operands).into()
    }

    /// Values built from now on are terms of a range of `length` along an axis, until [`end_range`](Self::end_range).
    pub fn begin_range(&mut self, axis: usize, length: usize) {
        self.extra[axis] = length - 1;
    }

    /// Folds a few neighbouring terms into runs, those into longer runs, and so on. The range is a few of each length.
    pub fn end_range(&mut self, axis: usize, fold: Fold, terms: Value) -> Value {
        let (mut runs, length) = (self.compute(terms), self.extra[axis] + 1);
        let few = if fold == Fold::Sum { MAX_TERMS } else { 2 };
        if axis == TIME && length > few * few {
            self.extra[axis] = 0;
            return self.emit(Operation::AlongTime { fold, length }, vec![runs]).into();
        }
        let (mut parts, mut covered, mut run) = (Vec::new(), 0, 1);
        loop {
            let nth = |first: usize, index: usize| {
                let mut at = runs.at;
                at[axis] += (first + index * run) as i64;
                Operand { at, ..runs }
            };
            let left = length / run;
            let taken = if left <= few { left } else { left % few };
            parts.extend((0..taken).map(|index| nth(covered, index)));
            covered += taken * run;
            if covered == length {
                self.extra[axis] = 0;
                return self.fold_all(fold, parts);
            }
            self.extra[axis] = length - few * run;
            let longer = self.fold_all(fold, (0..few).map(|index| nth(0, index)).collect());
            (runs, run) = (self.compute(longer), few * run);
        }
    }

    /// The program that gives `result`.
    pub fn finish(mut self, result: Value) -> Program {
        let result = self.compute(result);
        Program::new(self.steps, result)
    }

    fn fold_all(&mut self, fold: Fold, terms: Vec<Operand>) -> Value {
        terms[1..].iter().fold(terms[0].into(), |total, &term| self.fold(fold, total, term.into()))
    }

    fn area(&self, at: [i64; 2]) -> Area {
        [CHANNELS, TIME].map(|axis| at[axis]..at[axis] + self.extra[axis] as i64 + 1)
    }

    fn plain(&mut self, value: Value, most_terms: usize) -> Value {
        if value.is_plain(most_terms) { value } else { self.compute(value).into() }
    }

    fn compute(&mut self, value: Value) -> Operand {
        let (operands, weights): (Vec<_>, Vec<_>) = value.terms[..value.count].iter().copied().unzip();
        if value.is_plain(1) && weights == [1.0] {
            return operands[0];
        }
        self.emit(Operation::Combine { weights, bias: value.bias, divisor: value.divisor }, operands)
    }

    fn emit(&mut self, operation: Operation, operands: Vec<Operand>) -> Operand {
        let step = Step { operation, operands, area: self.area([0; 2]) };
        let step = *self.known.entry(format!("{step:?}")).or_insert_with(|| {
            self.steps.push(step);
            self.steps.len() - 1
        });
        Operand { step, at: [0; 2] }
    }
}
