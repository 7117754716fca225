//! A folder of templates, checked against the data and made ready to correlate.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Provenance, Template,
    appraisal::Known,
    waveforms::{Shelf, Waveforms},
};
use crate::{
    kernels::correlation::norms::standardise,
    require,
    signal::{Columns, Layout, RATE_TOLERANCE},
};

const FOLDER_REMEDY: &str = "name a folder of `.h5` templates, or fill it with `strainwatch templates build`";
const MAX_TEMPLATES: usize = 100_000;

/// A template whose dot product with a window of norm 1 is that channel's part of the score.
pub struct Pattern {
    pub name: String,
    pub length: usize,
    /// Each has a mean of 0, and its weight as its norm.
    waveforms: Waveforms,
    pub moveouts: Vec<usize>,
    /// They add up to 1.
    pub weights: Vec<f64>,
    /// The rows that the weighted channels' windows cover, counted from the match, in order and apart.
    pub footprint: Vec<Range<usize>>,
    pub(super) known: Known,
}

impl Pattern {
    /// Fails if the template was not cut from such data.
    pub fn new(name: String, template: Template, data: &Layout, provenance: &Provenance) -> Result<Self> {
        template.provenance.as_ref().map_or(Ok(()), |own| own.check(provenance))?;
        check_fit(&template, data)?;
        let known = Known::of(&template);
        let Template { mut waveforms, length, moveouts, weights, .. } = template;
        let varies = waveforms.chunks(length).map(|waveform| waveform.iter().any(|&value| value != waveform[0]));
        let mut weights: Vec<f64> =
            weights.iter().zip(varies).map(|(&weight, varies)| if varies { weight.into() } else { 0.0 }).collect();
        let total: f64 = weights.iter().sum();
        ensure!(total > 0.0, "every weighted waveform is flat; cut the template from live channels");
        for (weight, waveform) in weights.iter_mut().zip(waveforms.chunks_mut(length)) {
            *weight /= total;
            if *weight > 0.0 {
                standardise(waveform, *weight);
            }
        }
        let mut starts: Vec<usize> = (0..weights.len()).filter(|&c| weights[c] > 0.0).map(|c| moveouts[c]).collect();
        starts.sort_unstable();
        let runs = starts.chunk_by(|a, b| *b <= a + length);
        let footprint = runs.map(|run| run[0]..run[run.len() - 1] + length).collect();
        Ok(Self { name, length, waveforms: Waveforms::Held(waveforms), moveouts, weights, footprint, known })
    }

    /// A channel's waveform, which is empty if the channel is left out.
    pub fn waveform(&self, channel: usize) -> Cow<'_, [f32]> {
        let length = if self.weights[channel] > 0.0 { self.length } else { 0 };
        self.waveforms.get(channel * self.length..channel * self.length + length)
    }

    /// The rows from a match to the end of its last window.
    pub fn span(&self) -> usize {
        self.length + self.moveouts.iter().max().unwrap_or(&0)
    }

    /// The memory that it holds.
    pub fn bytes(&self) -> usize {
        self.waveforms.held_bytes() + size_of_val(&self.moveouts[..]) + size_of_val(&self.weights[..])
    }
}

fn check_fit(template: &Template, data: &Layout) -> Result<()> {
    const REMEDY: &str = "cut it from the data that reach this stage";
    ensure!(
        (template.rate_hz / data.rate.hz() - 1.0).abs() <= RATE_TOLERANCE,
        "its `rate_hz` is {}, but the data come at {}; resample first, or {REMEDY}",
        template.rate_hz,
        data.rate
    );
    ensure!(
        template.channels() == data.width(),
        "it has {} channels, but the data have {}; `select` its channels first, or {REMEDY}",
        template.channels(),
        data.width()
    );
    let slack_m = data.columns.spacing_m().map_or(0.01, |spacing| 0.1 * spacing.abs());
    for (channel, &own) in template.distance_m.iter().flatten().enumerate() {
        let theirs = data.columns.distance_m(channel).unwrap_or(own);
        ensure!(
            (own - theirs).abs() <= slack_m + 1e-6 * own.abs(),
            "its `distance_m` puts channel {channel} at {own} m, but the data have it at {theirs} m; {REMEDY}"
        );
    }
    Ok(())
}

/// The templates in these files, in name order. Waveforms beyond `room` bytes are kept on the disk.
pub fn load_files(
    files: BTreeMap<String, PathBuf>,
    data: &Layout,
    provenance: &Provenance,
    room: usize,
) -> Result<Vec<Pattern>> {
    let shelf = Shelf::new(room);
    let load = |(name, path): (String, PathBuf)| {
        let pattern = Pattern::new(name, Template::read(&path)?, data, provenance);
        let mut pattern = pattern.with_context(|| format!("template {}", path.display()))?;
        shelf.admit(&mut pattern.waveforms).map(|()| pattern)
    };
    // Collected first, so that the error is always that of the first bad file.
    let loaded: Vec<_> = files.into_par_iter().map(load).collect();
    loaded.into_iter().collect()
}

/// The output columns of a bank.
pub fn columns(patterns: &[Pattern]) -> Columns {
    Columns::Templates(patterns.iter().map(|pattern| pattern.name.clone()).collect())
}

/// A digest of each template's file, by name.
pub fn digests(folder: &Path) -> Result<BTreeMap<String, String>> {
    let digest = |(name, path): (String, PathBuf)| {
        let bytes = fs::read(&path).with_context(|| format!("cannot read the template {}", path.display()))?;
        Ok((name, format!("{:032x}", xxh3_128(&bytes))))
    };
    some_files(folder)?.into_par_iter().map(digest).collect()
}

/// As [`files`], but there must be some.
pub fn some_files(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let files = files(folder)?;
    require!(!files.is_empty(), "templates", "{} holds no template; {FOLDER_REMEDY}", folder.display());
    Ok(files)
}

/// A folder's templates by name. Hidden files are passed over: copying from macOS leaves one beside each template.
pub fn files(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = folder.read_dir().and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let paths: Vec<PathBuf> = entries.map_err(|error: io::Error| crate::engine::KeyError {
        key: "templates",
        message: format!("cannot list {}: {error}; {FOLDER_REMEDY}", folder.display()),
    })?;
    let mut files = BTreeMap::new();
    for path in paths {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_hdf5 = path.extension().is_some_and(|end| ["h5", "hdf5"].iter().any(|e| end.eq_ignore_ascii_case(e)));
        if is_hdf5
            && !name.starts_with('.')
            && let Some(other) = files.insert(name, path.clone())
        {
            return Err(anyhow!("{} and {} give one template name; rename one", other.display(), path.display()));
        }
    }
    require!(files.len() <= MAX_TEMPLATES, "templates", "{} holds over {MAX_TEMPLATES}; split it", folder.display());
    Ok(files)
}
