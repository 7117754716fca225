//! The whole `strainwatch` command with one more stage: `type = "running_median"`, with a `window_s`.
//!
//!     cargo run --release --example custom_stage -- run site.toml

use anyhow::Result;
use rayon::prelude::*;
use strainwatch::stage::{
    Edge, Ghost, Input, LANES, Output, Plan, Planner, Registry, Seconds, Series, Settings, Stage,
};

/// The median of a window around each sample.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
#[serde(deny_unknown_fields)]
struct RunningMedian {
    window_s: Seconds,
}

impl Settings for RunningMedian {
    fn plan(&self, planner: &mut Planner, input: &Series) -> Result<Edge> {
        let half = input.rows("window_s", self.window_s)? / 2;
        let ghost = Ghost { before: half, after: half, channels: 0 };
        Ok(planner.add(Plan::series(input, ghost, (*input.layout).clone(), move || Filter { half })))
    }
}

struct Filter {
    half: usize,
}

impl Stage for Filter {
    fn process(&mut self, inputs: &[Input], output: &mut Output) -> Result<()> {
        let (rows, half) = (output.rows(), self.half);
        // A strip is 16 neighbouring channels, and strips go to different threads.
        output.strips().enumerate().for_each(|(strip, out)| {
            let values = inputs[0].values((strip * LANES) as isize, rows.start - half as i64..rows.end + half as i64);
            let mut sorted = Vec::new();
            for (window, out) in values.windows(2 * half + 1).zip(out) {
                for lane in 0..LANES {
                    sorted.clear();
                    sorted.extend(window.iter().map(|row| row[lane]));
                    let median = *sorted.select_nth_unstable_by(half, f32::total_cmp).1;
                    out[lane] = if sorted.iter().any(|value| value.is_nan()) { f32::NAN } else { median };
                }
            }
        });
        Ok(())
    }
}

fn main() -> std::process::ExitCode {
    strainwatch::cli::main(&Registry::default().with::<RunningMedian>("running_median"))
}
