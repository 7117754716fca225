//! Fetches the samples that will be gathered next while a kernel is busy with arithmetic.
//!
//! A strip's rows lie a whole array row apart in the source, which the CPU cannot foresee, and asking for many at once
//! stalls it.

use super::lanes::prefetch;

/// The bytes that have not been asked for yet.
#[derive(Default)]
pub struct Ahead<'a> {
    bytes: &'a [u8],
    pitch: usize,
}

impl<'a> Ahead<'a> {
    /// One in every `pitch` of `bytes`, from the first.
    pub fn new(bytes: &'a [u8], pitch: usize) -> Self {
        Self { bytes, pitch }
    }

    /// Asks for the next `rows`.
    #[inline(always)]
    pub fn fetch(&mut self, rows: usize) {
        for _ in 0..rows {
            let Some(byte) = self.bytes.first() else { return };
            prefetch(byte);
            self.bytes = self.bytes.get(self.pitch..).unwrap_or_default();
        }
    }
}
