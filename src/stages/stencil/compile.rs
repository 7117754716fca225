//! Turns an expression into a program, and finds its ghost zone.

use super::{
    builder::{Builder, Value},
    functions::{Aggregate, Function},
    parse::{Tree, parse},
};
use crate::{
    engine::Ghost,
    kernels::stencil::{
        elementwise::{Binary, Unary},
        program::{CHANNELS, Program, TIME},
        ranges::Fold,
    },
};

/// The parts of an expression, counting each as often as a range repeats it.
const MAX_PARTS: usize = 50_000;

type Result<T> = std::result::Result<T, String>;

pub fn compile(text: &str) -> Result<(Program, Ghost)> {
    let tree = parse(text)?;
    let ghost = ghost(&tree).ok_or("it does not use the input; write `x` or `x[channel offset, time offset]`")?;
    let mut compiler = Compiler { builder: Builder::default(), parts: 0 };
    let result = compiler.value(&tree, Context::default())?;
    Ok((compiler.builder.finish(result), ghost))
}

fn ghost(tree: &Tree) -> Option<Ghost> {
    if let Tree::Samples([channels, rows]) = tree {
        let [before, after] = [-rows.start(), *rows.end()].map(|rows| rows.max(0) as usize);
        return Some(Ghost { before, after, channels: channels.start().abs().max(channels.end().abs()) as usize });
    }
    tree.parts().into_iter().filter_map(ghost).reduce(|a, b| Ghost {
        before: a.before.max(b.before),
        after: a.after.max(b.after),
        channels: a.channels.max(b.channels),
    })
}

/// Whether every sample in the body of an aggregate moves with its range along an axis. The terms of one output are
/// then those of its neighbours, and can be shared.
fn slides(tree: &Tree, axis: usize) -> bool {
    match tree {
        Tree::Samples(offsets) => offsets[axis].start() < offsets[axis].end(),
        Tree::Aggregate { .. } => false,
        _ => tree.parts().into_iter().all(|part| slides(part, axis)),
    }
}

#[derive(Clone, Copy, Default)]
struct Context {
    /// How far the enclosing aggregate has come along its ranges of channels and of samples.
    term: [usize; 2],
    /// Any value will do that is NaN just where one of the samples is.
    validity_only: bool,
}

struct Compiler {
    builder: Builder,
    parts: usize,
}

impl Compiler {
    fn value(&mut self, tree: &Tree, context: Context) -> Result<Value> {
        self.parts += 1;
        if self.parts > MAX_PARTS {
            return Err(format!(
                "it takes over {MAX_PARTS} operations for each sample; shorten the ranges that stand beside a single \
                 sample or another aggregate, or split it into several stages"
            ));
        }
        match tree {
            Tree::Number(number) => Ok((*number).into()),
            Tree::Samples(offsets) => {
                let at = [CHANNELS, TIME].map(|axis| {
                    let (first, last) = offsets[axis].clone().into_inner();
                    if first < last { first + context.term[axis] as i64 } else { first }
                });
                Ok(self.builder.load(at))
            }
            Tree::Call(function, arguments) => {
                let values = arguments.iter().map(|tree| self.value(tree, context)).collect::<Result<Vec<_>>>()?;
                let result = self.call(function, &values, context);
                if function.name != "where" || context.validity_only {
                    return Ok(result);
                }
                // An invalid sample counts in the branch not taken too, but the root of a negative number does not.
                let validity = self.value(tree, Context { validity_only: true, ..context })?;
                Ok(self.builder.binary(Binary::First, result, validity))
            }
            Tree::Chain(first, rest) => {
                rest.iter().try_fold(self.value(first, context)?, |so_far, (function, next)| {
                    let next = self.value(next, context)?;
                    Ok(self.call(function, &[so_far, next], context))
                })
            }
            Tree::Aggregate { kind, lengths, body } => self.aggregate(*kind, *lengths, body, context.validity_only),
        }
    }

    fn call(&mut self, function: &Function, arguments: &[Value], context: Context) -> Value {
        if !context.validity_only {
            return (function.build)(&mut self.builder, arguments);
        }
        let varying = arguments.iter().copied().filter(|value| value.constant().is_none());
        varying.reduce(|a, b| self.builder.binary(Binary::First, a, b)).unwrap_or(0.0.into())
    }

    fn aggregate(&mut self, kind: Aggregate, lengths: [usize; 2], body: &Tree, validity_only: bool) -> Result<Value> {
        let kind = if validity_only { Aggregate::Max } else { kind };
        let fold = match kind {
            Aggregate::Sum | Aggregate::Mean | Aggregate::Rms => Fold::Sum,
            Aggregate::Min => Fold::Min,
            Aggregate::Max => Fold::Max,
        };
        let [channels, rows] = lengths;
        let total = self.range(TIME, rows, fold, body, |compiler, row| {
            compiler.range(CHANNELS, channels, fold, body, |compiler, channel| {
                let term = compiler.value(body, Context { term: [channel, row], validity_only })?;
                Ok(if kind == Aggregate::Rms { compiler.builder.multiply(term, term) } else { term })
            })
        })?;
        if !matches!(kind, Aggregate::Mean | Aggregate::Rms) {
            return Ok(total);
        }
        let mean = self.builder.divide(total, ((channels * rows) as f32).into());
        Ok(if kind == Aggregate::Rms { self.builder.unary(Unary::Sqrt, mean) } else { mean })
    }

    /// Folds `length` terms along one axis.
    fn range(
        &mut self,
        axis: usize,
        length: usize,
        fold: Fold,
        body: &Tree,
        term: impl Fn(&mut Self, usize) -> Result<Value>,
    ) -> Result<Value> {
        if length > 1 && slides(body, axis) {
            self.builder.begin_range(axis, length);
            let terms = term(self, 0)?;
            return Ok(self.builder.end_range(axis, fold, terms));
        }
        (1..length).try_fold(term(self, 0)?, |total, index| {
            let term = term(self, index)?;
            Ok(self.builder.fold(fold, total, term))
        })
    }
}
