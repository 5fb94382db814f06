//! Modules, launches, and the running of thread blocks.

mod block;
mod children;
mod device_runtime;
mod grid;
mod launch;
mod module;
mod offload;
mod printf;
mod services;
mod shuffle;
mod waits;

pub(crate) use block::Scratch;
pub use launch::*;
pub use module::*;
pub(crate) use printf::flush_output;
pub(crate) use services::DeviceHeap;
pub(crate) use shuffle::seen_thread;
