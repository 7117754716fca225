//! Aligned memory that is recycled, so the steady state neither faults pages in nor clears them.

use std::{
    cell::RefCell,
    fmt,
    marker::PhantomData,
    ops::{Deref, DerefMut},
    sync::Mutex,
};

use bytemuck::{Pod, Zeroable};

use super::pages;

const SPARE_COUNT: usize = 32;
/// The most that the process keeps in spare blocks, unless it is [told less](limit_spare_blocks).
const SPARE_BLOCK_BYTES: usize = 128 << 20;
/// A buffer of this many lines (1 MiB) is a block, which one thread fills and another drops. Smaller ones are scratch.
const BLOCK_LINES: usize = 1 << 14;

/// The most that one thread keeps in spare scratch.
pub const SPARE_SCRATCH_BYTES: usize = SPARE_COUNT * BLOCK_LINES * size_of::<CacheLine>();

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

/// Memory that waits to be used again, oldest first.
struct Spares {
    waiting: Vec<Vec<CacheLine>>,
    most_bytes: usize,
}

thread_local! {
    static SCRATCH: RefCell<Spares> = const { RefCell::new(Spares::of(SPARE_SCRATCH_BYTES)) };
}
static BLOCKS: Mutex<Spares> = Mutex::new(Spares::of(SPARE_BLOCK_BYTES));

/// From now on keeps no more than `bytes` in spare blocks. Returns the limit in force.
pub fn limit_spare_blocks(bytes: usize) -> usize {
    let bytes = bytes.min(SPARE_BLOCK_BYTES);
    Spares::with(BLOCK_LINES, |spares| spares.most_bytes = bytes);
    bytes
}

impl Spares {
    const fn of(most_bytes: usize) -> Self {
        Self { waiting: Vec::new(), most_bytes }
    }

    /// Those for this size. `None` while the thread ends, when its own are gone.
    fn with<R>(lines: usize, act: impl FnOnce(&mut Self) -> R) -> Option<R> {
        if lines >= BLOCK_LINES {
            return BLOCKS.lock().ok().map(|mut spares| act(&mut spares));
        }
        SCRATCH.try_with(|spares| act(&mut spares.borrow_mut())).ok()
    }

    /// The newest that fits, which is the likeliest to be in cache.
    fn take(&mut self, needed: usize) -> Option<Vec<CacheLine>> {
        self.waiting
            .iter()
            .rposition(|lines| (needed..=2 * needed).contains(&lines.len()))
            .map(|at| self.waiting.remove(at))
    }

    fn keep(&mut self, lines: Vec<CacheLine>) {
        self.waiting.push(lines);
        while self.waiting.len() > SPARE_COUNT
            || self.waiting.iter().map(|lines| size_of_val(&lines[..])).sum::<usize>() > self.most_bytes
        {
            self.waiting.remove(0);
        }
    }
}

/// A slice on a cache-line boundary. When dropped, its memory waits for the next request.
pub struct Buffer<T> {
    lines: Vec<CacheLine>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Buffer<T> {
    /// `len` elements left over from earlier use: write each before reading it.
    pub fn dirty(len: usize) -> Self {
        let needed = (len * size_of::<T>()).div_ceil(size_of::<CacheLine>());
        let spare = Spares::with(needed, |spares| spares.take(needed)).flatten();
        let lines = spare.unwrap_or_else(|| pages::filled(needed, CacheLine::zeroed()));
        Self { lines, len, element: PhantomData }
    }

    /// `len` copies of `value`.
    pub fn filled(len: usize, value: T) -> Self {
        let mut buffer = Self::dirty(len);
        buffer.fill(value);
        buffer
    }
}

impl<T: Pod> From<&[T]> for Buffer<T> {
    fn from(values: &[T]) -> Self {
        let mut buffer = Self::dirty(values.len());
        buffer.copy_from_slice(values);
        buffer
    }
}

impl<T: Pod> Clone for Buffer<T> {
    fn clone(&self) -> Self {
        Self::from(&self[..])
    }
}

impl<T: Pod> Deref for Buffer<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&bytemuck::cast_slice::<_, u8>(&self.lines)[..self.len * size_of::<T>()])
    }
}

impl<T: Pod> DerefMut for Buffer<T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut bytemuck::cast_slice_mut::<_, u8>(&mut self.lines)[..self.len * size_of::<T>()])
    }
}

impl<T> Drop for Buffer<T> {
    fn drop(&mut self) {
        let lines = std::mem::take(&mut self.lines);
        Spares::with(lines.len(), |spares| spares.keep(lines));
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "[{} × {}]", self.len, std::any::type_name::<T>())
    }
}
