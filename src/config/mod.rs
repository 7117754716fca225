//! The configuration file: reading it, checking it, and planning its graph.

mod coordinates;
mod document;
mod monitor;
mod schema;
mod wiring;

use std::path::{Path, PathBuf};

use anyhow::Result;
use coordinates::Survey;
use document::{Document, Place, Table};
pub use monitor::MonitorSettings;
pub use schema::schema;
use serde_json::{Map, Value, json};
pub use wiring::machine_memory;

use crate::{
    alerts::AlertSettings,
    formats::ArraySettings,
    require,
    signal::Seconds,
    sinks::{Cutouts, Quota, SinkSettings},
    sources::{Delivery, SourceSettings},
    stages::{Parsed, Registry},
    store::StorageSettings,
};

/// The name under which stages and sinks read the array's own samples.
pub const SOURCE: &str = "source";
const OUTPUT_DIR: &str = "out";
const CATCH_UP: Seconds = Seconds(60.0);

/// A `[[stage]]` or `[[sink]]` table.
#[derive(Clone)]
pub struct Entry<T> {
    /// Its `name`, which defaults to its type.
    pub name: String,
    /// Its `type`.
    pub kind: String,
    /// The stage that it reads, or [`SOURCE`].
    pub input: String,
    /// Its other keys.
    pub settings: T,
    place: Place,
}

impl<T> Entry<T> {
    /// Puts the file, the line and this table in front of an error about it.
    pub fn blame(&self, error: anyhow::Error) -> anyhow::Error {
        self.place.blame(error)
    }

    /// Its name, and its other keys as one JSON object.
    fn record(&self, settings: &Value) -> (String, Value) {
        let mut keys = json!({"type": self.kind, "input": self.input});
        for (key, value) in settings.as_object().into_iter().flatten() {
            keys[key] = value.clone();
        }
        (self.name.clone(), keys)
    }
}

/// One array's configuration.
#[derive(Clone)]
pub struct Config {
    /// The file it was read from. Relative paths start at its folder.
    pub path: PathBuf,
    /// Where results go.
    pub output_dir: PathBuf,
    /// Where the daemon takes its data from.
    pub source: Option<SourceSettings>,
    /// What the data do not say.
    pub array: ArraySettings,
    /// Where the channels lie, from the file that `coordinates` names.
    pub survey: Option<Survey>,
    /// The daemon's HTTP port.
    pub monitor: MonitorSettings,
    /// Each comes after the one it reads.
    pub stages: Vec<Entry<Parsed>>,
    /// What is kept.
    pub sinks: Vec<Entry<SinkSettings>>,
    /// Who hears of events, by name.
    pub alerts: Vec<(String, AlertSettings)>,
    /// How much of the disk the daemon may use.
    pub storage: StorageSettings,
    /// When catching up would take longer than this, the daemon jumps to the newest data.
    pub catch_up_s: Seconds,
    /// The raw data that are kept around events.
    pub cutouts: Option<Cutouts>,
    /// When the daemon deletes products.
    pub quota: Option<Quota>,
    /// The bytes that a stage should stay within. It comes from the command line, and changes no result.
    pub memory_budget: Option<usize>,
}

impl Config {
    /// Reads and checks a file.
    pub fn load(path: &Path, registry: &Registry) -> Result<Self> {
        Self::parse(&document::read(path)?, path, registry)
    }

    /// Checks a text, as if it were the file at `path`.
    pub fn parse(text: &str, path: &Path, registry: &Registry) -> Result<Self> {
        let document = Document::new(text, path);
        let mut root = document.root()?;
        let output_dir: Option<PathBuf> = root.take("output_dir")?;
        let array: ArraySettings = root.take("array")?.unwrap_or_default();
        let coordinates: Option<PathBuf> = root.take("coordinates")?;
        let survey = coordinates.map(|file| Survey::read(&folder_of(path).join(file)));
        let read_source = |table: Table| {
            let (place, source) = (table.place().clone(), table.into_variant::<SourceSettings>()?);
            if let Delivery::Packets(network) = source.delivery() {
                network.validate(&array).map_err(|error| place.blame(error))?;
            }
            anyhow::Ok(source)
        };
        let mut config = Self {
            path: path.into(),
            output_dir: folder_of(path).join(output_dir.unwrap_or_else(|| OUTPUT_DIR.into())),
            catch_up_s: root.take("catch_up_s")?.unwrap_or(CATCH_UP),
            source: root.table("source")?.map(read_source).transpose()?,
            array,
            survey: survey.transpose().map_err(|error| root.place().blame(error))?,
            monitor: root.checked("monitor", MonitorSettings::validate)?,
            storage: root.checked("storage", StorageSettings::validate)?,
            stages: Vec::new(),
            sinks: Vec::new(),
            alerts: Vec::new(),
            cutouts: None,
            quota: None,
            memory_budget: None,
        };
        for table in root.tables("stage")? {
            let stage = config.entry(table, |table| table.into_stage(registry))?;
            stage.settings.settings.validate().map_err(|error| stage.blame(error))?;
            config.add_stage(stage)?;
        }
        for table in root.tables("sink")? {
            let sink: Entry<SinkSettings> = config.entry(table, Table::into_variant)?;
            sink.settings.validate().map_err(|error| sink.blame(error))?;
            config.add_sink(sink)?;
        }
        for mut table in root.tables("alert")? {
            let name = table.take_name(&table.kind()?)?;
            let (place, alert) = (table.place().clone(), table.into_variant()?);
            config.check_alert(&name, &alert).map_err(|error| place.blame(error))?;
            config.alerts.push((name, alert));
        }
        config.add_retention(&mut root)?;
        root.refuse_other_keys()?;
        Ok(config)
    }

    /// The folder that relative paths start at.
    pub fn folder(&self) -> &Path {
        folder_of(&self.path)
    }

    /// The settings that decide the results. Sources and alerts are left out: their URLs may hold secrets.
    pub fn record(&self) -> Value {
        let mut record = json!({
            "array": self.array,
            "cutouts": self.cutouts,
            "stage": self.stages.iter().map(|stage| stage.record(&stage.settings.canonical)).collect::<Map<_, _>>(),
            "sink": self.sinks.iter().map(|sink| sink.record(&json!(sink.settings)[&sink.kind])).collect::<Map<_, _>>(),
        });
        if let Some(survey) = &self.survey {
            record["coordinates"] = survey.digest().into();
        }
        record
    }

    fn check_alert(&self, name: &str, alert: &AlertSettings) -> Result<()> {
        require!(
            self.alerts.iter().all(|(other, _)| other != name),
            "name",
            "`{name}` is taken; give this table a `name` of its own"
        );
        let stages = || self.stages.iter().map(|stage| &*stage.name);
        for detector in alert.detectors().unwrap_or_default() {
            let is_known = stages().any(|stage| stage == detector);
            require!(
                is_known,
                "detectors",
                "no stage is named `{detector}`; {}",
                document::choices(detector, stages())
            );
        }
        alert.validate()
    }

    fn entry<'a, T>(&self, mut table: Table<'a>, read: impl FnOnce(Table<'a>) -> Result<T>) -> Result<Entry<T>> {
        let kind = table.kind()?;
        let name = table.take_name(&kind)?;
        let previous = self.stages.last().map_or(SOURCE, |stage| &stage.name);
        let input = table.take("input")?.unwrap_or_else(|| previous.into());
        let place = table.place().clone();
        Ok(Entry { name, kind, input, settings: read(table)?, place })
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}
