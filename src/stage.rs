//! What a stage of your own is written with.
//!
//! A stage is two types. Its [`Settings`] are its table in the configuration, and declare a [`Plan`]: the ghost zone,
//! and the output's rate and columns. Its [`Stage`] fills an [`Output`] from an [`Input`] that covers that zone. A
//! [`Registry`] gives it a `type`, and [`cli::main`](crate::cli::main) the whole command line.
//!
//! ```no_run
//! use rayon::prelude::*;
//! use strainwatch::stage::*;
//!
//! /// Multiplies every sample.
//! #[derive(Clone, Copy, serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
//! #[serde(deny_unknown_fields)]
//! struct Gain {
//!     factor: f32,
//! }
//!
//! impl Settings for Gain {
//!     fn plan(&self, planner: &mut Planner, input: &Series) -> anyhow::Result<Edge> {
//!         strainwatch::require!(self.factor.is_finite(), "factor", "give a finite number");
//!         let gain = *self;
//!         Ok(planner.add(Plan::series(input, Ghost::default(), (*input.layout).clone(), move || gain)))
//!     }
//! }
//!
//! impl Stage for Gain {
//!     fn process(&mut self, inputs: &[Input], output: &mut Output) -> anyhow::Result<()> {
//!         let rows = output.rows();
//!         output.strips().enumerate().for_each(|(strip, out)| {
//!             let values = inputs[0].values((strip * LANES) as isize, rows.clone());
//!             for (out, row) in out.iter_mut().zip(values.iter()) {
//!                 **out = row.map(|value| value * self.factor);
//!             }
//!         });
//!         Ok(())
//!     }
//! }
//!
//! fn main() -> std::process::ExitCode {
//!     strainwatch::cli::main(&Registry::default().with::<Gain>("gain"))
//! }
//! ```

#[doc(inline)]
pub use crate::{
    engine::{
        Edge, Ghost, Input, KeyError, LANES, Lanes, Output, Plan, Planner, RowMajor, Series, Settings, Stage, Strip,
    },
    signal::{Columns, Detection, Hertz, Layout, Rate, Rows, Seconds, Timestamp},
    stages::Registry,
};
