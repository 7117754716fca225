//! `strainwatch templates`.

use std::{
    io::{self, Write},
    path::PathBuf,
    process::ExitCode,
};

use anyhow::{Result, ensure};

use super::{SKIPPED_FILES, columns};
use crate::{
    archive::Archive,
    config::Config,
    stages::{
        Registry,
        template_match::{Template, template_files},
    },
    templates::{Builder, Listing, Options, Outcome, matcher},
};

/// Builds and lists the templates of a `template_match` stage.
#[derive(clap::Subcommand)]
#[command(after_help = "Examples:
  strainwatch templates build site.toml /data/2024 --catalog usgs.csv
  strainwatch templates list site.toml")]
pub enum Templates {
    Build(Build),
    List(List),
}

/// Cuts a template for each event of a catalogue into the stage's folder. Run again, it adds only what is new.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch templates build site.toml /data/2024 --catalog usgs.csv")]
pub struct Build {
    /// The configuration. The data go through the same stages as they do before matching.
    config: PathBuf,
    /// Recordings, or folders of them.
    #[arg(required = true)]
    archive: Vec<PathBuf>,
    /// A table with a `time` column, QuakeML, an output folder, or what `events` prints.
    #[arg(long, alias = "catalogue", value_name = "FILE")]
    catalog: PathBuf,
    /// The `template_match` stage, if there are several.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
    #[command(flatten)]
    options: Options,
}

/// Prints a line for each template.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  strainwatch templates list site.toml")]
pub struct List {
    /// A configuration, or a folder of templates.
    path: PathBuf,
    /// The `template_match` stage, if there are several.
    #[arg(long, value_name = "NAME")]
    stage: Option<String>,
}

impl Templates {
    pub fn run(self, registry: &Registry) -> Result<ExitCode> {
        match self {
            Self::Build(build) => build.run(registry),
            Self::List(list) => list.run(registry),
        }
    }
}

impl Build {
    fn run(self, registry: &Registry) -> Result<ExitCode> {
        self.options.validate()?;
        let config = Config::load(&self.config, registry)?;
        let (_, folder) = matcher(&config, self.stage.as_deref())?;
        let Listing { quakes, faults } = Listing::read(&self.catalog, config.array.date_order)?;
        let mut out = io::stdout();
        faults.iter().try_for_each(|fault| writeln!(out, "{fault}"))?;
        ensure!(!quakes.is_empty(), "the catalogue {} has no event that can be read", self.catalog.display());

        let archive = Archive::scan(&self.archive, &config.array)?;
        archive.unreadable.iter().for_each(|file| eprintln!("skipped {file}"));
        archive.conflicts.iter().for_each(|conflict| eprintln!("skipped {conflict}"));
        let (Some(first), Some(last)) = (archive.segments.first(), archive.segments.last()) else {
            anyhow::bail!("found no readable recording in {}", self.archive[0].display());
        };
        let mut builder = Builder::new(&config, self.stage.as_deref(), &archive, self.options)?;
        let (mut built, mut covered) = (0, 0);
        builder.build(&quakes, |quake, outcome| {
            built += usize::from(matches!(outcome, Outcome::Built(_)));
            covered += usize::from(matches!(outcome, Outcome::Covered(_)));
            let magnitude = quake.magnitude.map_or(String::new(), |magnitude| format!(" M{magnitude:.1}"));
            Ok(writeln!(out, "{}{magnitude}: {outcome}", quake.time)?)
        })?;
        builder.unreadable.sort();
        builder.unreadable.dedup();
        builder.unreadable.iter().for_each(|file| eprintln!("skipped {file}"));

        let (start, end) = (first.timeline.times().start, last.timeline.times().end);
        ensure!(built + covered > 0, "no event gave a template; the archive covers {start} to {end}");
        let failed = quakes.len() + faults.len() - built - covered;
        eprintln!("{built} built, {covered} covered already, {failed} unusable; templates in {}", folder.display());
        let is_whole = archive.unreadable.is_empty() && archive.conflicts.is_empty() && builder.unreadable.is_empty();
        Ok(if is_whole { ExitCode::SUCCESS } else { SKIPPED_FILES.into() })
    }
}

impl List {
    fn run(self, registry: &Registry) -> Result<ExitCode> {
        let folder = match self.path.is_dir() {
            true => self.path,
            false => matcher(&Config::load(&self.path, registry)?, self.stage.as_deref())?.1,
        };
        let titles = "name magnitude channels rate_hz length_s moveout_s origin_offset_s event array stages";
        let (mut lines, mut code) = (vec![titles.split(' ').map(String::from).collect()], ExitCode::SUCCESS);
        for (name, path) in template_files(&folder)? {
            match Template::read(&path) {
                Ok(template) => lines.push(line(name, &template)),
                Err(error) => {
                    eprintln!("skipped {error:#}");
                    code = SKIPPED_FILES.into();
                }
            }
        }
        io::stdout().write_all(columns(&lines).as_bytes())?;
        Ok(code)
    }
}

fn line(name: String, template: &Template) -> Vec<String> {
    let used = || template.moveouts.iter().zip(&template.weights).filter(|(_, weight)| **weight > 0.0);
    let (number, provenance) = (|value: f64| format!("{value:.2}"), template.provenance.as_ref());
    let cells = [
        Some(name),
        template.magnitude.map(number),
        Some(format!("{}/{}", used().count(), template.channels())),
        Some((template.rate_hz as f32).to_string()),
        Some(number(template.length as f64 / template.rate_hz)),
        used().map(|(moveout, _)| *moveout).max().map(|rows| number(rows as f64 / template.rate_hz)),
        template.origin_offset_s.map(number),
        template.event.clone(),
        provenance.map(|provenance| provenance.array.clone()),
        provenance.map(|provenance| provenance.stage_types()),
    ];
    cells.map(|cell| cell.map_or("-".into(), |text| text.replace(char::is_control, " "))).into()
}
