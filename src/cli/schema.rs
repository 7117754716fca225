//! `strainwatch schema`.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use anyhow::Result;

use crate::{config, stages::Registry};

/// Prints the JSON Schema of the configuration, with which an editor completes and checks keys.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch schema > strainwatch.schema.json")]
pub struct Schema {}

impl Schema {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        writeln!(io::stdout(), "{:#}", config::schema(registry).as_value())?;
        Ok(ExitCode::SUCCESS)
    }
}
