//! Samples as an instrument delivers them: row after row, in its own number type.

use std::{ops::Range, sync::Arc};

use bytemuck::Pod;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Buffer, Layout, Timestamp};

/// The number types that samples are carried in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SampleType {
    /// Signed, 16 bits.
    Int16,
    /// Signed, 32 bits.
    Int32,
    /// IEEE single precision.
    Float32,
}

impl SampleType {
    /// The size of one sample.
    pub fn bytes(self) -> usize {
        if self == Self::Int16 { 2 } else { 4 }
    }
}

/// A number type of [`SampleType`].
pub trait Sample: Pod + PartialEq + Send + Sync {
    /// The nearest `f32`.
    fn to_f32(self) -> f32;
}

impl Sample for i16 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self.into()
    }
}

impl Sample for i32 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self as f32
    }
}

impl Sample for f32 {
    #[inline(always)]
    fn to_f32(self) -> f32 {
        self
    }
}

/// Stored values, channel varying fastest.
#[derive(Clone, Debug)]
pub enum Samples {
    /// See [`SampleType::Int16`].
    Int16(Buffer<i16>),
    /// See [`SampleType::Int32`].
    Int32(Buffer<i32>),
    /// A value that is not finite is invalid.
    Float32(Buffer<f32>),
}

/// Evaluates an expression that is generic over [`Sample`] on the buffer inside [`Samples`].
#[macro_export]
#[doc(hidden)]
macro_rules! with_samples {
    ($samples:expr, $values:ident => $body:expr) => {
        match $samples {
            $crate::signal::Samples::Int16($values) => $body,
            $crate::signal::Samples::Int32($values) => $body,
            $crate::signal::Samples::Float32($values) => $body,
        }
    };
}

impl Samples {
    /// Room for `len` samples, all to be written by the caller.
    pub fn dirty(sample_type: SampleType, len: usize) -> Self {
        match sample_type {
            SampleType::Int16 => Self::Int16(Buffer::dirty(len)),
            SampleType::Int32 => Self::Int32(Buffer::dirty(len)),
            SampleType::Float32 => Self::Float32(Buffer::dirty(len)),
        }
    }

    /// The number type.
    pub fn sample_type(&self) -> SampleType {
        match self {
            Self::Int16(_) => SampleType::Int16,
            Self::Int32(_) => SampleType::Int32,
            Self::Float32(_) => SampleType::Float32,
        }
    }

    /// The samples in this machine's byte order.
    pub fn bytes(&self) -> &[u8] {
        with_samples!(self, values => bytemuck::cast_slice(values))
    }

    /// The samples in this machine's byte order.
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        with_samples!(self, values => bytemuck::cast_slice_mut(values))
    }
}

/// Consecutive rows of some channels. The array's other channels are invalid during these rows.
#[derive(Clone, Debug)]
pub struct Block {
    /// `rows × channels.len()` stored values.
    pub samples: Samples,
    /// Which of the array's channels these are; never empty.
    pub channels: Range<usize>,
    /// Delivered value = stored value × scale.
    pub scale: f64,
}

impl Block {
    /// Rows of `width` delivered values.
    pub fn from_values(values: &[f32], width: usize) -> Self {
        Self { samples: Samples::Float32(values.into()), channels: 0..width, scale: 1.0 }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        with_samples!(&self.samples, values => values.len()) / self.channels.len()
    }

    /// The stored bytes of some rows.
    pub fn row_bytes(&self, rows: Range<usize>) -> &[u8] {
        let size = self.channels.len() * self.samples.sample_type().bytes();
        &self.samples.bytes()[rows.start * size..rows.end * size]
    }

    /// A copy of some rows.
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let mut samples = Samples::dirty(self.samples.sample_type(), rows.len() * self.channels.len());
        samples.bytes_mut().copy_from_slice(self.row_bytes(rows));
        Self { samples, channels: self.channels.clone(), scale: self.scale }
    }

    /// Whether it has the channels, number type and scale of another.
    pub fn is_stored_like(&self, other: &Self) -> bool {
        self.channels == other.channels
            && self.samples.sample_type() == other.samples.sample_type()
            && self.scale == other.scale
    }

    /// The rows of one or more blocks that are [stored alike](Self::is_stored_like), one after another.
    pub(crate) fn joined(blocks: &[Arc<Self>]) -> Self {
        let (Self { samples, channels, scale }, rows) =
            (&*blocks[0], blocks.iter().map(|block| block.rows()).sum::<usize>());
        let mut samples = Samples::dirty(samples.sample_type(), rows * channels.len());
        let mut room = samples.bytes_mut();
        for bytes in blocks.iter().map(|block| block.samples.bytes()) {
            let part;
            (part, room) = room.split_at_mut(bytes.len());
            part.copy_from_slice(bytes);
        }
        Self { samples, channels: channels.clone(), scale: *scale }
    }

    /// The delivered value at a row and one of the block's own channels.
    pub fn value(&self, row: usize, channel: usize) -> f32 {
        let at = row * self.channels.len() + channel - self.channels.start;
        with_samples!(&self.samples, values => values[at].to_f32()) * self.scale as f32
    }
}

/// A block with the instrument's own account of what and when it is.
#[derive(Clone, Debug)]
pub struct Packet {
    /// The acquisition.
    pub layout: Arc<Layout>,
    /// The stamp of the first row.
    pub start: Timestamp,
    /// The stamp of the last row plus one sample interval.
    pub end: Timestamp,
    /// The samples.
    pub block: Arc<Block>,
}
