//! Moves the bytes of a copy or fill, on as many cores as its size repays.

use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_set1_epi32, _mm_stream_si128};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::Block;
use crate::check::{HostStack, Run, Trace, Work, checker};
use crate::engine::{Job, Outcome, Ranges, Task, Turn, guard};
use crate::profile::Span;
use crate::{Context, Error, Result, runtime, valid};

/// Work is shared out in items of this many bytes, each of which takes roughly this many nanoseconds.
const ITEM: usize = 64 << 10;
const ITEM_COST: u64 = 4000;

#[derive(Clone, Copy, Default)]
pub(super) struct Strided {
    pub address: usize,
    pub pitch: usize,
    pub slice: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Source {
    Bytes(Strided),
    /// Repeats from each multiple of four.
    Pattern(u32),
}

/// Only made from ranges that were checked, or that the caller of an `unsafe` function vouched for.
#[derive(Clone, Copy)]
pub(super) struct Move {
    to: Strided,
    from: Source,
    extent: [usize; 3],
}

impl Move {
    pub fn new(to: Strided, from: Source, extent: [usize; 3]) -> Move {
        let [width, height, depth] = extent;
        let dense =
            |side: Strided| (height == 1 || side.pitch == width) && (depth == 1 || side.slice == width * height);
        let one_row =
            !extent.contains(&0) && dense(to) && if let Source::Bytes(from) = from { dense(from) } else { true };
        Move { to, from, extent: if one_row { [width * height * depth, 1, 1] } else { extent } }
    }

    pub fn bytes(&self) -> usize {
        self.extent.iter().fold(1, |total, &size| total.saturating_mul(size))
    }

    /// The same move from a private copy of its source, which must be kept until it has run.
    pub fn staged(self) -> Result<(Move, Block)> {
        let [width, height, _] = self.extent;
        let bytes = Block::unchecked(self.bytes(), false, None)?;
        let stage = Strided { address: bytes.address, pitch: width, slice: width * height };
        valid(Move { to: stage, ..self }.run_whole()).map(|()| (Move { from: Source::Bytes(stage), ..self }, bytes))
    }

    /// Returns false if an address was bad.
    pub fn run_whole(&self) -> bool {
        guard::install_handlers();
        self.run(0..self.bytes(), false, None)
    }

    /// Moves some of the bytes, counted along rows.
    fn run(&self, bytes: Range<usize>, streaming: bool, checked: Option<&Run>) -> bool {
        let [width, height, _] = self.extent.map(|size| size.max(1));
        let checked = checked.map(|run| (run, run.stamp()));
        let body = || {
            let (mut next, first_row) = (bytes.start, bytes.start / width);
            let (mut column, mut row, mut slice) = (next % width, first_row % height, first_row / height);
            while next < bytes.end {
                let size = (width - column).min(bytes.end - next);
                let at = |side: Strided| side.address + slice * side.slice + row * side.pitch + column;
                if let Some((run, stamp)) = checked {
                    let from = if let Source::Bytes(from) = self.from { Some(at(from)) } else { None };
                    run.moves(stamp, at(self.to), from, size);
                }
                // SAFETY: see the type.
                unsafe {
                    match self.from {
                        Source::Bytes(from) => copy(at(self.to) as *mut u8, at(from) as *const u8, size, streaming),
                        Source::Pattern(pattern) => fill(at(self.to) as *mut u8, pattern, size, streaming),
                    }
                }
                (next, column) = (next + size, 0);
                (row, slice) = if row + 1 == height { (0, slice + 1) } else { (row + 1, slice) };
            }
        };
        // SAFETY: the body holds nothing that needs dropping.
        guard::with_device_modes(|| unsafe { guard::catch(None, body) }).is_ok()
    }
}

/// The whole cache lines of a range, as offsets. Stores that bypass the cache go only there.
fn whole_lines(to: *mut u8, size: usize) -> Range<usize> {
    let head = to.align_offset(64).min(size);
    head..head + (size - head) / 64 * 64
}

unsafe fn copy(to: *mut u8, from: *const u8, size: usize, streaming: bool) {
    // SAFETY: the caller gives valid ranges, and `whole_lines` aligned parts of them.
    unsafe {
        if !streaming {
            return std::ptr::copy(from, to, size);
        }
        let lines = whole_lines(to, size);
        std::ptr::copy(from, to, lines.start);
        for line in lines.clone().step_by(64) {
            let (to, from) = (to.add(line).cast::<__m128i>(), from.add(line).cast::<__m128i>());
            let parts = [0, 1, 2, 3].map(|part| _mm_loadu_si128(from.add(part)));
            (0..4).for_each(|part| _mm_stream_si128(to.add(part), parts[part]));
        }
        std::ptr::copy(from.add(lines.end), to.add(lines.end), size - lines.end);
    }
}

unsafe fn fill(to: *mut u8, pattern: u32, size: usize, streaming: bool) {
    let (bytes, lines) = (pattern.to_le_bytes(), whole_lines(to, size));
    // SAFETY: the caller gives a valid range, and `whole_lines` an aligned part of it.
    unsafe {
        if !streaming && bytes == [bytes[0]; 4] {
            return to.write_bytes(bytes[0], size);
        }
        for offset in (0..lines.start).chain(lines.end..size) {
            *to.add(offset) = bytes[to.add(offset) as usize % 4];
        }
        if streaming {
            for line in lines.step_by(64) {
                (0..4).for_each(|part| {
                    _mm_stream_si128(to.add(line).cast::<__m128i>().add(part), _mm_set1_epi32(pattern as i32))
                });
            }
        } else {
            std::slice::from_raw_parts_mut(to.add(lines.start).cast::<[u8; 4]>(), lines.len() / 4).fill(bytes);
        }
    }
}

/// Under the checker: a job's stream and the call that made it, and then its run.
type Checked = (u64, HostStack, OnceLock<Arc<Run>>);

pub(super) struct TransferJob {
    movement: Move,
    ranges: Ranges,
    context: Arc<Context>,
    span: Span,
    checked: Option<Box<Checked>>,
    _kept: Box<dyn Send + Sync>,
}

impl TransferJob {
    /// `kept` owns memory that the move touches.
    pub fn new(movement: Move, context: &Arc<Context>, stream: u64, kept: Box<dyn Send + Sync>) -> TransferJob {
        guard::install_handlers();
        let ranges = Ranges::new(movement.bytes().div_ceil(ITEM) as u64);
        let checked = checker().map(|_| Box::new((stream, HostStack::capture(), OnceLock::new())));
        TransferJob { movement, ranges, checked, context: context.clone(), span: Span::new(stream), _kept: kept }
    }
}

impl Job for TransferJob {
    fn has_work(&self) -> bool {
        self.ranges.has_work()
    }

    fn start_checked(&self, trace: &Trace) {
        let what = if matches!(self.movement.from, Source::Bytes(_)) { "a copy" } else { "a fill" };
        if let Some((stream, stack, run)) = self.checked.as_deref() {
            run.get_or_init(|| trace.start_run(*stream, Work::Transfer(what, stack.clone())));
        }
    }

    fn is_divisible(&self) -> bool {
        self.ranges.is_divisible()
    }

    fn run(&self, turn: &mut Turn) -> Outcome {
        self.span.begin();
        let total = self.movement.bytes();
        let checked = self.checked.as_ref().and_then(|checked| checked.2.get()).map(|run| &**run);
        let streaming = total > runtime().settings.last_level_cache;
        self.ranges.run(turn, &mut { ITEM_COST }, |_, items| {
            let bytes = items.start as usize * ITEM..total.min(items.end as usize * ITEM);
            if !self.context.has_failed() && !self.movement.run(bytes, streaming, checked) {
                self.context
                    .fail(Error::IllegalAddress, "a copy or fill touched memory that is freed or not accessible");
            }
            !self.context.has_failed()
        })
    }

    fn sequel(&self) -> Option<Arc<Task>> {
        self.span.end(|| if matches!(self.movement.from, Source::Bytes(_)) { "[copy]" } else { "[fill]" }.into());
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bypassing_the_cache_moves_the_same_bytes() {
        let source: Vec<u8> = (0..=255).cycle().take(1000).collect();
        let from = Strided { address: source.as_ptr() as usize + 1, pitch: 300, slice: 0 };
        for (start, from) in [(3, Source::Bytes(from)), (2, Source::Pattern(0x0201_0201))] {
            let results = [false, true].map(|streaming| {
                let mut target = vec![0u8; 1000];
                let to = Strided { address: target.as_mut_ptr() as usize + start, pitch: 310, slice: 0 };
                assert!(Move::new(to, from, [298, 3, 1]).run(0..894, streaming, None));
                target
            });
            assert_eq!(results[0], results[1]);
            assert_eq!(results[0][start - 1..start + 2], [0, 1, 2]);
            assert_eq!(results[0][start + 298], 0);
        }
    }
}
