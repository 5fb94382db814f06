//! What a stream or a node of a graph can be asked to do.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::engine::{Callback, Job, Outcome, Then, Turn};
use crate::kernel::flush_output;
use crate::memory::key::with_device_memory;
use crate::stream::IN_CALLBACK;
use crate::{
    Allocation, Conditional, Context, Error, Event, Fill, Graph, GraphMemory, KernelLaunch, Result, Transfer, valid,
};

#[derive(Clone)]
pub enum Operation {
    Empty,
    Kernel(KernelLaunch),
    Copy(Transfer),
    Fill(Fill),
    Host(HostFunction),
    Words(Vec<WordOperation>),
    WaitEvent(Arc<Event>),
    // Those that follow are only for graphs. Streams have methods for them.
    RecordEvent(Arc<Event>),
    Allocate(Arc<GraphMemory>),
    Free(usize),
    Graph(Arc<Graph>),
    Conditional(Conditional),
}

/// A function that runs on the host, and is told whether the context has faulted.
#[derive(Clone)]
pub struct HostFunction {
    pub call: Arc<dyn Fn(Result) + Send + Sync>,
    /// For the caller to recognise it by.
    pub tag: [usize; 2],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WordAction {
    Write,
    /// Waits until the word is not behind the value, counting cyclically.
    AwaitAtLeast,
    AwaitEqual,
    AwaitAnd,
    AwaitNor,
}

/// A write of, or a wait for, one word of memory.
#[derive(Clone)]
pub struct WordOperation {
    pub action: WordAction,
    pub value: u64,
    pub wide: bool,
    address: usize,
    _memory: Arc<Allocation>,
}

impl WordOperation {
    pub fn new(action: WordAction, address: usize, value: u64, wide: bool) -> Result<WordOperation> {
        let size = if wide { 8 } else { 4 };
        valid(address.is_multiple_of(size))?;
        Ok(WordOperation { action, value, wide, address, _memory: Allocation::holding(address, size)? })
    }

    pub fn address(&self) -> usize {
        self.address
    }

    /// Returns false if it has to wait.
    fn attempt(&self) -> bool {
        // SAFETY: the address is aligned, and its allocation is held. Only the word of the right width is touched.
        let (narrow, wide) = (
            || unsafe { AtomicU32::from_ptr(self.address as _) },
            || unsafe { AtomicU64::from_ptr(self.address as _) },
        );
        // Narrow words go in the upper half, so that one comparison serves both widths.
        let word = || if self.wide { wide().load(Acquire) } else { u64::from(narrow().load(Acquire)) << 32 };
        let (value, unused) = if self.wide { (self.value, 0) } else { (self.value << 32, u32::MAX.into()) };
        match self.action {
            WordAction::Write if self.wide => wide().store(self.value, SeqCst),
            WordAction::Write => narrow().store(self.value as u32, SeqCst),
            WordAction::AwaitAtLeast => return word().wrapping_sub(value) as i64 >= 0,
            WordAction::AwaitEqual => return word() == value,
            WordAction::AwaitAnd => return word() & value != 0,
            WordAction::AwaitNor => return !(word() | value | unused) != 0,
        }
        true
    }
}

impl Operation {
    /// New parameters for a node that does `old`, which keeps its type and whether it is cooperative.
    pub(crate) fn replacing(mut self, old: &Operation) -> Result<Operation> {
        if let (Operation::Kernel(new), Operation::Kernel(old)) = (&mut self, old) {
            new.set_cooperative(old.shape().cooperative)?;
        }
        valid(std::mem::discriminant(&self) == std::mem::discriminant(old)).map(|()| self)
    }

    /// The work of one run of an operation that needs no graph around it.
    pub(crate) fn job(&self, context: &Arc<Context>, stream: u64) -> Result<Option<Box<dyn Job>>> {
        Ok(Some(match self {
            Operation::Empty => return Ok(None),
            Operation::Kernel(launch) => launch.job(stream)?,
            Operation::Copy(transfer) => transfer.job(context, stream),
            Operation::Fill(fill) => fill.job(context, stream),
            Operation::Host(function) => {
                let (call, pending, context) = (function.call.clone(), context.host_work.clone(), context.clone());
                Box::new(Callback::new(move || {
                    flush_output();
                    IN_CALLBACK.set(true);
                    call(context.fault());
                    IN_CALLBACK.set(false);
                    drop(pending);
                }))
            }
            Operation::Words(operations) => {
                let remaining = parking_lot::Mutex::new(operations.clone().into_iter().peekable());
                Box::new(Poll::new(context, move || {
                    let mut remaining = remaining.lock();
                    with_device_memory(|| while remaining.next_if(WordOperation::attempt).is_some() {});
                    remaining.peek().is_none()
                }))
            }
            Operation::WaitEvent(event) => {
                let task = parking_lot::Mutex::new(event.task()?);
                Box::new(Then(move || task.lock().take()))
            }
            Operation::RecordEvent(_)
            | Operation::Allocate(_)
            | Operation::Free(_)
            | Operation::Graph(_)
            | Operation::Conditional(_) => {
                return Err(Error::IllegalState);
            }
        }))
    }
}

/// A job that ends when a condition holds, or its context faults.
pub(crate) struct Poll<F> {
    context: Arc<Context>,
    condition: F,
    done: AtomicBool,
}

impl<F: Fn() -> bool + Send + Sync> Poll<F> {
    pub fn new(context: &Arc<Context>, condition: F) -> Poll<F> {
        Poll { context: context.clone(), condition, done: false.into() }
    }
}

impl<F: Fn() -> bool + Send + Sync> Job for Poll<F> {
    fn has_work(&self) -> bool {
        !self.done.load(Relaxed)
    }

    fn run(&self, _turn: &mut Turn) -> Outcome {
        let done = self.context.has_failed() || (self.condition)();
        self.done.store(done, Relaxed);
        if done { Outcome::Finished } else { Outcome::Yielded }
    }
}
