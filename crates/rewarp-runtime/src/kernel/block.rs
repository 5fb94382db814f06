//! The memory in which one thread block runs, kept from launch to launch.

use std::alloc::{Layout, alloc_zeroed};

use rewarp_abi::{
    MAPPED_SHARED_BYTES, MEMORY_ALIGN, MEMORY_SLACK, SHARED_WINDOW, STACK_BYTES, SegmentThreads, ThreadBlock,
};

use super::waits::Barriers;
use crate::check::{BlockCheck, checker};
use crate::memory::{Mapping, PAGE};
use crate::{Error, Result, ensure};

/// How many idle blocks a seat keeps.
const SPARE_BLOCKS: usize = 32;

/// What a seat needs to run kernels.
#[derive(Default)]
pub(crate) struct Scratch {
    stack: Option<Mapping>,
    spare: Vec<BlockState>,
}

/// The sizes of a block's private memory, in bytes.
#[derive(Clone, Copy)]
pub(super) struct Needs {
    pub frame: usize,
    pub local: usize,
    pub segments: usize,
}

pub(super) struct BlockState {
    pub record: Box<ThreadBlock>,
    pub barriers: Barriers,
    pub check: Option<Box<BlockCheck>>,
    segments: usize,
    shared: Mapping,
    private: Mapping,
}

// SAFETY: the record's pointers lead to the mappings beside it, or to a grid, which is `Sync`.
unsafe impl Send for BlockState {}

impl Scratch {
    /// Kernels never run on a thread's own stack, which may be small. Services get as much again.
    pub(super) fn stack(&mut self) -> Result<&Mapping> {
        match &mut self.stack {
            Some(stack) => Ok(stack),
            empty => Ok(empty.insert(Mapping::guarded(2 * STACK_BYTES, PAGE, STACK_BYTES)?)),
        }
    }

    pub(super) fn take(&mut self, needs: Needs) -> Result<BlockState> {
        let local_offset = (needs.frame + MEMORY_SLACK).next_multiple_of(MEMORY_ALIGN);
        let size = local_offset + needs.local + MEMORY_SLACK;
        let mut state = self.spare.pop().map_or_else(BlockState::new, Ok)?;
        if state.private.size() < size {
            state.private = Mapping::new(size.next_power_of_two())?;
        }
        state.record.frame = state.private.address() as *mut u8;
        state.record.local = state.record.frame.wrapping_add(local_offset);
        state.record.shared = state.shared.address() as *mut u8;
        state.segments = needs.segments;
        if needs.segments > 0 {
            state.record.ready_segments.fill(0);
            state.parts().1.fill_with(|| SegmentThreads { ready: [0; _], waiting: [0; _] });
        }
        Ok(state)
    }

    /// Keeps the state of a block that ran to its end.
    pub(super) fn give(&mut self, state: BlockState) {
        if self.spare.len() < SPARE_BLOCKS {
            self.spare.push(state);
        }
    }
}

impl BlockState {
    fn new() -> Result<BlockState> {
        // Any 32-bit offset lands in a guard, unless the process is short of addresses.
        let size = MAPPED_SHARED_BYTES as usize + MEMORY_SLACK;
        let shared =
            Mapping::guarded(size, PAGE, 1 << 31).or_else(|_| Mapping::guarded(size, PAGE, SHARED_WINDOW as usize))?;
        // A masked load is very slow if its idle lanes lie on a page that has not been touched.
        shared.advise(libc::MADV_POPULATE_READ);
        // SAFETY: the record is integers and raw pointers, for which zero is valid.
        let record = unsafe {
            let record = alloc_zeroed(Layout::new::<ThreadBlock>());
            ensure(!record.is_null(), Error::OutOfMemory)?;
            Box::from_raw(record.cast())
        };
        Ok(BlockState {
            record,
            barriers: Barriers::default(),
            check: checker().map(|_| BlockCheck::new()),
            segments: 0,
            shared,
            private: Mapping::new(64 << 10)?,
        })
    }

    /// The record, the table at the start of the frame, and the barriers.
    pub fn parts(&mut self) -> (&mut ThreadBlock, &mut [SegmentThreads], &mut Barriers) {
        // SAFETY: the frame starts with this many entries, and the kernel is not running.
        let table = unsafe { std::slice::from_raw_parts_mut(self.private.address() as *mut _, self.segments) };
        (&mut self.record, table, &mut self.barriers)
    }
}
