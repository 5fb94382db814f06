//! Runs tasks on the CPU's cores, in the order that their dependencies allow. Knows nothing of CUDA.

mod callback;
pub(crate) mod guard;
mod interrupt;
mod pool;
mod ranges;
mod ready;
mod task;

pub(crate) use callback::Callback;
pub(crate) use pool::{Pool, Turn};
pub(crate) use ranges::Ranges;
pub(crate) use task::{Job, Outcome, Task, Then, dropping};

/// Starts a thread that leaves asynchronous signals to the program's own threads.
fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> std::io::Result<std::thread::Thread> {
    let builder = std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20);
    guard::with_signals_blocked(|| builder.spawn(body)).map(|handle| handle.thread().clone())
}
