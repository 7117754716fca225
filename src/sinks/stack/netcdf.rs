//! A stack as a netCDF-4 file: HDF5 whose axes are dimension scales. Each tile is a chunk, and one that is not in use
//! takes no room and reads as NaN.

use std::{ffi::CString, path::Path};

use anyhow::{Context, Result, ensure};
use hdf5::{
    Dataset, H5Type, ObjectReference1,
    types::{VarLenArray, VarLenUnicode},
};
use ndarray::{Ix2, s};
use rayon::prelude::*;

use super::Stacked;
use crate::{
    engine::{Shape, Stack, Tile},
    formats::{
        PRODUCT_VERSION,
        h5::{Attributes, open_unlocked},
    },
    kernels::lanes::{LANES, Lanes},
    signal::Buffer,
    sinks::{
        draft::Draft,
        h5::{self, long_text, scalar},
        write_behind::WriteBehind,
    },
};

/// The bytes that are made ready for writing at a time.
const BATCH_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, H5Type)]
#[repr(C)]
struct User {
    dataset: ObjectReference1,
    dimension: i32,
}

/// The names of the large variables. The last are the means of the stack's layers.
pub fn variables(shape: &Shape) -> Vec<&str> {
    let layers = shape.phase_power.map(|_| ["linear", "phase_cos", "phase_sin"]);
    [&*shape.quantity].into_iter().chain(layers.into_iter().flatten()).collect()
}

pub fn write(stacked: &Stacked, path: &Path) -> Result<u64> {
    let draft = Draft::new(path)?;
    let file = h5::create(&draft, &stacked.record)?;
    let mut behind = WriteBehind::open(draft.temporary())?;
    fill(&file, stacked, &mut behind)?;
    file.close()?;
    behind.finish()?;
    draft.publish()
}

fn fill(file: &hdf5::File, stacked: &Stacked, behind: &mut WriteBehind) -> Result<()> {
    let (Stacked { shape, stack, .. }, width) = (stacked, stacked.shape.input.width());
    long_text(file, "strainwatch_stack", &serde_json::to_string(shape)?)?;
    long_text(file, "time_coverage_start", &stacked.coverage.extent().start.to_string())?;
    long_text(file, "time_coverage_end", &stacked.coverage.extent().end.to_string())?;
    long_text(file, "strainwatch_coverage", &serde_json::to_string(&stacked.coverage)?)?;
    long_text(file, "strainwatch_time", &stacked.time.to_string())?;
    let time = h5::dataset::<i64>(file, false).create("time")?;
    time.write_scalar(&stacked.time.micros())?;
    long_text(&time, "units", "microseconds since 1970-01-01")?;

    let mut axes = Axes::write(file, shape)?;
    // Without sources, the first axis is left out.
    let first = usize::from(shape.sources.is_empty());
    let (sizes, chunk) = ([shape.sources.len(), width, shape.axis.count], [1, width.min(LANES), shape.axis.count]);
    let count = h5::dataset::<u32>(file, true).chunk(&[1, width][first..]).shape(&sizes[first..2]).create("count")?;
    let row = |source: usize| stack.strips.iter().flat_map(move |tiles| tiles[source].counts).take(width);
    count.write_raw(&(0..shape.sources.len().max(1)).flat_map(row).collect::<Vec<_>>())?;
    axes.attach(file, &count, first..2)?;

    let sources = 0..shape.sources.len().max(1);
    let tiles = sources
        .flat_map(|source| stack.strips.iter().enumerate().map(move |(strip, tiles)| (source, strip, &tiles[source])));
    let tiles: Vec<_> = tiles.filter(|(_, _, tile)| tile.counts != [0; LANES]).collect();
    for (variable, name) in variables(shape).into_iter().enumerate() {
        let builder = h5::dataset::<f32>(file, stacked.compress).fill_value(f32::NAN);
        let data = builder.chunk(&chunk[first..]).shape(&sizes[first..]).create(name)?;
        long_text(&data, "coordinates", &axes.coordinates)?;
        shape.unit.iter().try_for_each(|unit| long_text(&data, "units", unit))?;
        axes.attach(file, &data, first..3)?;
        let length = chunk[1] * chunk[2];
        for batch in tiles.chunks(BATCH_BYTES.div_ceil(length * size_of::<f32>()).max(rayon::current_num_threads())) {
            let mut values = Buffer::dirty(batch.len() * length);
            values.par_chunks_mut(length).zip(batch).for_each(|(out, (_, _, tile))| means(shape, tile, variable, out));
            let corners =
                batch.iter().map(|&(source, strip, _)| [source as u64, (strip * LANES) as u64, 0][first..].to_vec());
            let chunks: Vec<_> = corners.zip(values.chunks(length).map(bytemuck::cast_slice)).collect();
            h5::write_chunks(&data, &chunks, size_of::<f32>(), stacked.compress)?;
            behind.wrote(size_of_val(&values[..]))?;
        }
    }
    axes.finish()
}

/// One variable of a tile, column after column.
fn means(shape: &Shape, tile: &Tile, variable: usize, out: &mut [f32]) {
    let layers: Vec<_> = tile.sums.chunks(shape.axis.count).collect();
    for (lane, out) in out.chunks_mut(shape.axis.count).enumerate() {
        let share = if tile.counts[lane] == 0 { f32::NAN } else { 1.0 / tile.counts[lane] as f32 };
        out.iter_mut().zip(layers[variable.saturating_sub(1)]).for_each(|(out, sum)| *out = sum[lane] * share);
        if let (0, Some(power)) = (variable, shape.phase_power) {
            for ((out, cos), sin) in out.iter_mut().zip(layers[1]).zip(layers[2]) {
                *out *= ((cos[lane] * share).powi(2) + (sin[lane] * share).powi(2)).powf(power / 2.0);
            }
        }
    }
}

/// The scales of source, distance and the last axis, each with the variables that use it.
struct Axes {
    scales: [Option<(Dataset, Vec<User>)>; 3],
    /// The names of the further coordinates.
    coordinates: String,
}

impl Axes {
    fn write(file: &hdf5::File, shape: &Shape) -> Result<Self> {
        let (columns, axis) = (&shape.input.columns, &shape.axis);
        let at = |column: usize| columns.distance_m(column).unwrap_or(shape.channels[column] as f64);
        let in_metres = |dataset: Dataset| {
            columns.distance_m(0).map_or(Ok(()), |_| long_text(&dataset, "units", "m")).map(|()| dataset)
        };
        let distance = in_metres(h5::vector(file, "distance", &Vec::from_iter((0..columns.count()).map(at)))?)?;
        let points = Vec::from_iter((axis.first..).take(axis.count).map(|point| point as f64 / axis.step.recip()));
        let last = h5::vector(file, &axis.name, &points)?;
        long_text(&last, "units", &axis.unit)?;
        let sources = Vec::from_iter(shape.sources.iter().map(|&column| shape.channels[column] as i64));
        let source = (!sources.is_empty()).then(|| h5::vector(file, "source", &sources)).transpose()?;

        let scales = [source, Some(distance), Some(last)].map(|scale| scale.map(|scale| (scale, Vec::new())));
        let mut axes = Self { scales, coordinates: "time".into() };
        let mut further = vec![(
            1,
            h5::vector(file, "channel", &Vec::from_iter(shape.channels.iter().map(|&channel| channel as i64)))?,
        )];
        if let Some(names) = columns.names() {
            let names: Vec<VarLenUnicode> = names.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
            further.push((1, h5::vector(file, "name", &names)?));
        }
        if !sources.is_empty() {
            let distances = Vec::from_iter(shape.sources.iter().copied().map(at));
            further.push((0, in_metres(h5::vector(file, "source_distance", &distances)?)?));
        }
        for (axis, coordinate) in further {
            axes.coordinates += &coordinate.name().replace('/', " ");
            axes.attach(file, &coordinate, axis..axis + 1)?;
        }
        Ok(axes)
    }

    fn attach(&mut self, file: &hdf5::File, variable: &Dataset, axes: std::ops::Range<usize>) -> Result<()> {
        let mut list = Vec::new();
        for (dimension, (scale, users)) in (0..).zip(self.scales[axes].iter_mut().flatten()) {
            users.push(User { dataset: file.reference(&variable.name())?, dimension });
            list.push(VarLenArray::from_slice(&[file.reference::<ObjectReference1>(&scale.name())?]));
        }
        variable.new_attr_builder().with_data(&list).create("DIMENSION_LIST")?;
        Ok(())
    }

    fn finish(self) -> Result<()> {
        for (number, (scale, users)) in (0_i32..).zip(self.scales.into_iter().flatten()) {
            h5::terminated_text(&scale, c"CLASS", c"DIMENSION_SCALE")?;
            h5::terminated_text(&scale, c"NAME", &CString::new(scale.name().trim_start_matches('/'))?)?;
            scalar(&scale, "_Netcdf4Dimid", number)?;
            scale.new_attr_builder().with_data(&users).create("REFERENCE_LIST")?;
        }
        Ok(())
    }
}

pub fn read_header(path: &Path) -> Result<Stacked> {
    let file = open_unlocked(path)?;
    let text = |name| {
        file.text(name).context("it is not a stack; give the files of a sink that keeps `interferometry` or `spectrum`")
    };
    let shape = text("strainwatch_stack")?;
    let is_known = file.number("strainwatch_product_version").is_some_and(|version| version <= PRODUCT_VERSION.into());
    ensure!(is_known, "it was written by a newer strainwatch; update this one");
    let shape: Shape = serde_json::from_str(&shape)?;
    let (width, data) = (shape.input.width(), file.dataset(&shape.quantity)?);
    let sizes = [shape.sources.len(), width, shape.axis.count];
    let is_intact = data.shape() == sizes[usize::from(shape.sources.is_empty())..]
        && (width > 0 && shape.axis.count > 0 && shape.channels.len() == width)
        && shape.sources.iter().all(|&source| source < width);
    ensure!(is_intact, "its axes have been changed since it was written; give the original");
    Ok(Stacked {
        stack: Stack { strips: Vec::new() },
        time: text("strainwatch_time")?.parse()?,
        coverage: serde_json::from_str(&text("strainwatch_coverage")?)?,
        record: text("strainwatch_settings")?,
        compress: !data.filters().is_empty(),
        shape,
    })
}

/// Adds the means of a file of this shape, times their counts.
pub fn add_sums(path: &Path, shape: &Shape, stack: &mut Stack) -> Result<()> {
    let (file, names, width) = (open_unlocked(path)?, variables(shape), shape.input.width());
    let layers: Vec<_> =
        names[names.len() - shape.layers()..].iter().map(|name| file.dataset(name)).collect::<Result<_, _>>()?;
    let counts: Vec<u32> = file.dataset("count")?.read_raw()?;
    ensure!(counts.len() == width * shape.sources.len().max(1), "its `count` has been changed; give the original");
    for (source, counts) in counts.chunks(width).enumerate() {
        for (strip, counts) in
            counts.chunks(LANES).enumerate().filter(|(_, counts)| counts.iter().any(|&count| count > 0))
        {
            let (tile, columns) = (&mut stack.strips[strip][source], strip * LANES..strip * LANES + counts.len());
            tile.sums.resize(layers.len() * shape.axis.count, Lanes::ZERO);
            for (layer, sums) in layers.iter().zip(tile.sums.chunks_mut(shape.axis.count)) {
                let means = if shape.sources.is_empty() {
                    layer.read_slice::<f32, _, Ix2>(s![columns.clone(), ..])?
                } else {
                    layer.read_slice::<f32, _, Ix2>(s![source, columns.clone(), ..])?
                };
                for (lane, (means, &count)) in
                    means.rows().into_iter().zip(counts).enumerate().filter(|(_, (_, count))| **count > 0)
                {
                    sums.iter_mut().zip(means).for_each(|(sum, mean)| sum[lane] += mean * count as f32);
                }
            }
            tile.counts.iter_mut().zip(counts).for_each(|(sum, &count)| *sum = sum.saturating_add(count));
        }
    }
    Ok(())
}
