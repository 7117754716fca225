//! Operations on a sample and its neighbours: users' own, and the conversion to strain rate.

mod builder;
mod compile;
mod expression;
mod functions;
mod parse;
mod strain_rate;

pub use expression::Expression;
pub use strain_rate::{Measurand, StrainRate};
