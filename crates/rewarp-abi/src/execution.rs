//! The records that a compiled kernel reads and writes while it runs one thread block.
//!
//! A kernel is cut into *segments*. Compiled code runs ready segments, earliest first, until none is ready.
//! If threads are then still waiting it returns [`Status::Waiting`], and the runtime decides which may go on.
//! Most kernels never wait this way, since a barrier that all threads reach together is a plain jump.

use serde::{Deserialize, Serialize};

use crate::{CheckedBlock, ServiceFn};

pub const WARP_SIZE: usize = 32;
pub const MAX_THREADS: usize = 1024;
pub const MAX_WARPS: usize = MAX_THREADS / WARP_SIZE;
pub const MAX_SEGMENTS: usize = 16384;
/// The alignment of shared memory, local memory and the frame.
pub const MEMORY_ALIGN: usize = 1024;
/// Readable and writable bytes that must follow shared memory, local memory and the frame.
pub const MEMORY_SLACK: usize = 256;
/// Every block has this much shared memory behind it, and slack, whatever it asked for.
pub const MAPPED_SHARED_BYTES: u32 = 163 << 10;
/// The extent of the window that makes a generic address a shared one.
pub const SHARED_WINDOW: u64 = 1 << 24;

/// The name of the [`KernelFn`] in a compiled object is the kernel's name after this prefix.
pub const ENTRY_PREFIX: &str = "rewarp_kernel_";

/// Runs a thread block until it ends, waits or faults. Returns a [`Status`].
///
/// It needs the default floating-point modes and [`STACK_BYTES`] of stack, and holds nothing that needs
/// unwinding, so a signal handler may abandon it.
pub type KernelFn = unsafe extern "C" fn(launch: *const Launch, block: *mut ThreadBlock) -> u32;

pub const STACK_BYTES: usize = 16 << 20;

/// One bit for each thread of a block: bit `lane` of word `warp`.
pub type ThreadSet = [u32; MAX_WARPS];

/// What all blocks of a launch share. Compiled code only reads it.
#[repr(C)]
pub struct Launch {
    /// The parameter buffer, aligned to 64 bytes.
    pub parameters: *const u8,
    pub parameter_bytes: u64,
    /// The address of each of the module's variables.
    pub variables: *const u64,
    pub service: ServiceFn,
    pub grid: [u32; 3],
    pub block: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub multiprocessors: u32,
    /// Local memory of each thread, a multiple of 16: [`CompiledKernel::local_bytes`](crate::CompiledKernel),
    /// plus the stack limit if the kernel uses a stack.
    pub local_bytes: u32,
    pub grid_id: u64,
    /// `%envreg0` to `%envreg31`.
    pub environment: [u32; 32],
}

/// The state of one running thread block. It can be reused for another block once the kernel has returned
/// [`Status::Done`]; before its first use by a kernel, `ready_segments` and the frame's segment table must be zero.
#[repr(C, align(64))]
pub struct ThreadBlock {
    pub index: [u32; 3],
    /// Zero starts the block; anything else resumes it.
    pub resume: u32,
    /// Shared address 0. Compiled code adds a sign-extended 32-bit offset, unchecked.
    pub shared: *mut u8,
    /// [`Launch::local_bytes`] for each thread, with the number of threads rounded up to whole warps.
    pub local: *mut u8,
    /// Starts with one [`SegmentThreads`] for each of [`CompiledKernel::waits`](crate::CompiledKernel); the rest is
    /// the kernel's own.
    pub frame: *mut u8,
    /// For the runtime's own use in services.
    pub worker: *mut (),
    /// For instrumented code.
    pub checker: *mut CheckedBlock,
    pub multiprocessor: u32,
    /// The linear index of the thread that calls a service or traps.
    pub thread: u32,
    /// In code for a debugger, the index of the first of the threads that are running.
    pub debugged_thread: [u32; 3],
    /// The threads that exist and have not exited. Compiled code keeps it true whenever it returns `Waiting`.
    pub live: ThreadSet,
    /// The threads that the runtime last released from [`Wait::Warp`].
    pub met: ThreadSet,
    /// What each waiting thread waits for; see [`Wait`].
    pub awaited: [u32; MAX_THREADS],
    /// What each thread at [`Wait::Warp`] brings to the collective.
    pub offered: [[u32; MAX_THREADS]; 2],
    /// `offered`, as it was when each thread was released.
    pub exchanged: [[u32; MAX_THREADS]; 2],
    /// One bit for each segment that has ready threads.
    pub ready_segments: [u64; MAX_SEGMENTS / 64],
}

/// The threads at the start of one segment.
///
/// To release threads, the runtime moves them from `waiting` to `ready`, and sets the segment's bit in
/// [`ThreadBlock::ready_segments`].
#[repr(C)]
pub struct SegmentThreads {
    pub ready: ThreadSet,
    pub waiting: ThreadSet,
}

/// What threads wait for before they may run a segment.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Wait {
    /// Threads never wait here.
    Nothing,
    /// `awaited` is `barrier | thread_count << 8`, and a count of zero means the whole block. A warp has arrived,
    /// and counts as 32 threads, once all its live lanes wait for that barrier, in whichever segments.
    Barrier,
    /// The same, but a warp is released as soon as it has been counted.
    Arrive,
    /// `awaited` is a member mask. Released once all its live members wait for the same mask, in whichever
    /// segments. Releasing sets `met` and copies `offered` to `exchanged`.
    Warp,
    /// The threads poll memory, and give the others a turn. Every return to the runtime releases them.
    Poll,
}

/// A permutation of a block's whole warps: the one at `place` is `first + step * place`, modulo their number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct WarpOrder {
    pub first: u32,
    pub step: u32,
}

impl WarpOrder {
    pub fn new(seed: u64) -> WarpOrder {
        // Each is prime to every number of warps.
        const STEPS: [u32; 11] = [37, 41, 43, 47, 53, 59, 61, 67, 71, 73, 79];
        let mixed = (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) as u32;
        WarpOrder { first: mixed >> 8, step: STEPS[mixed as usize % STEPS.len()] }
    }

    /// The linear index that the program sees for the thread at `place`, in a block of `threads`.
    pub fn thread(self, place: u32, threads: u32) -> u32 {
        let (warp, whole_warps) = (place / 32, threads / 32);
        if warp < whole_warps { (self.first + self.step * warp) % whole_warps * 32 + place % 32 } else { place }
    }
}

/// How a call of a [`KernelFn`] ended.
#[repr(u32)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Every thread has exited.
    Done = 0,
    /// No thread is ready, and some are live.
    Waiting = 1,
    Trap = 2,
    Breakpoint = 3,
    StackOverflow = 4,
    /// An indirect call of something that is not a function of that signature.
    InvalidCall = 5,
    Misaligned = 6,
    /// A service asked to stop the block, and has recorded why.
    Stopped = 7,
    IllegalAddress = 8,
}
