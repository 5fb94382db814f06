//! The workers, which run the tasks that are ready.
//!
//! There is one *seat* for each core, and only a thread in a seat runs tasks. Each seat has its own worker, but while
//! that sleeps a host thread that is waiting anyway may take the seat. The last seat is left to the host for as long as
//! that costs little, so a program that launches and synchronises never has more busy threads than cores.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::sync::{Arc, OnceLock};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::ready::Ready;
use super::{Outcome, Task, guard, interrupt};
use crate::kernel::Scratch;
use crate::{now, report, runtime};

/// How long an idle thread stays awake, in nanoseconds.
const SPIN: u64 = 300_000;
/// How long the last seat is kept for a host thread once work is waiting for it.
const GRACE: Duration = Duration::from_micros(50);

const FREE: u32 = 0;
/// The worker has been woken, but a host thread may still take the seat first.
const CALLED: u32 = 1;
const TAKEN: u32 = 2;

#[repr(align(128))]
#[derive(Default)]
struct Seat {
    state: AtomicU32,
    worker: OnceLock<Option<Thread>>,
    scratch: Mutex<Scratch>,
}

pub(crate) struct Pool {
    seats: Box<[Seat]>,
    cores: usize,
    ready: Ready,
    /// Host threads that sleep until a task is done, and so leave their cores to workers.
    sleeping_hosts: AtomicUsize,
}

/// A thread's stay in a seat.
pub(crate) struct Turn<'a> {
    pub seat: usize,
    pub scratch: &'a mut Scratch,
    priority: i32,
}

impl Turn<'_> {
    pub fn is_overtaken(&self) -> bool {
        runtime().pool.ready.has_one_before(self.priority)
    }

    /// Wakes every worker, for a job that is long enough to repay that.
    pub fn call_for_help(&self) {
        runtime().pool.seats.iter().enumerate().for_each(|(index, seat)| _ = seat.call(index));
    }
}

impl Seat {
    fn call(&self, index: usize) -> bool {
        let called = self.state.load(SeqCst) == FREE && self.change(FREE, CALLED);
        if called {
            let start = || super::spawn("rewarp-worker", move || runtime().pool.work(index));
            let failed = |error: &_| report(format_args!("rewarp: warning: cannot start a worker: {error}"));
            self.worker.get_or_init(|| start().inspect_err(failed).ok()).iter().for_each(Thread::unpark);
        }
        called
    }

    fn change(&self, from: u32, to: u32) -> bool {
        self.state.compare_exchange(from, to, SeqCst, SeqCst).is_ok()
    }
}

impl Pool {
    pub fn new(threads: usize, cores: usize) -> Pool {
        let seats = (0..threads).map(|_| Seat::default()).collect();
        Pool { seats, cores, ready: Ready::default(), sleeping_hosts: AtomicUsize::new(0) }
    }

    /// Offers a task to all threads, behind those of its priority that are already on offer.
    pub(super) fn publish(&self, task: Arc<Task>) {
        let priority = task.priority();
        self.call_workers(self.ready.push(task, priority));
    }

    /// Makes sure that a thread will come for each of `count` tasks, as far as seats allow.
    fn call_workers(&self, count: usize) {
        let mut missing = count;
        for (index, seat) in self.seats.iter().enumerate() {
            if missing == 0 {
                break;
            }
            if seat.call(index) || seat.state.load(Relaxed) == CALLED || !seat.scratch.is_locked() {
                missing -= 1;
            }
        }
    }

    /// Runs a task, and then the chain of tasks that only it was holding up. Returns whether the last one gave way.
    fn run(&self, seat: usize, task: Arc<Task>, wanted: &impl Fn(&Task) -> bool) -> bool {
        let mut next = Some(task);
        while let Some(task) = next.take() {
            let Some(job) = task.job.as_ref().filter(|_| wanted(&task)) else {
                self.publish(task);
                break;
            };
            // A seat's scratch is locked exactly while it is busy. Other tasks may have counted on this seat.
            let mut scratch = self.seats[seat].scratch.lock();
            self.call_workers(self.ready.count().saturating_sub(job.is_divisible().into()));
            let mut turn = Turn { seat, scratch: &mut scratch, priority: task.priority() };
            let outcome = crate::check::within(&task.trace, || job.run(&mut turn));
            drop(scratch);
            match outcome {
                Outcome::Exhausted => {}
                Outcome::Finished => next = task.advance(self.ready.count() == 0),
                // A divisible task stays on offer, in its place.
                Outcome::Overtaken => return true,
                Outcome::Yielded => {
                    // It goes last, or it could keep out the very task that it waits for.
                    self.call_workers(self.ready.push(task, 0));
                    std::thread::yield_now();
                    return true;
                }
            }
        }
        false
    }

    fn leave(&self, seat: &Seat) {
        seat.state.store(FREE, SeqCst);
        // A task published just now may have counted on this seat.
        if self.ready.count() > 0 {
            self.call_workers(self.ready.fresh_count());
        }
    }

    fn work(&self, index: usize) {
        guard::use_alternate_stack();
        let seat = &self.seats[index];
        let needs_host_core = || index + 1 >= self.cores && self.sleeping_hosts.load(Relaxed) == 0;
        loop {
            while seat.state.load(SeqCst) != CALLED {
                std::thread::park();
            }
            if index > 0 && needs_host_core() {
                std::thread::park_timeout(GRACE);
            }
            if seat.change(CALLED, TAKEN) {
                let mut spin = Spin::default();
                loop {
                    if let Some(task) = self.ready.pick(&|_| true) {
                        self.run(index, task, &|_| true);
                        spin = Spin::default();
                    } else if !spin.again(if needs_host_core() { SPIN / 16 } else { SPIN }) {
                        break;
                    }
                }
                self.leave(seat);
            }
        }
    }

    /// Blocks a host thread until `task` is done. Meanwhile it runs the ready tasks that it is `waiting_for`.
    pub fn wait(&self, task: &Task, waiting_for: impl Fn(&Task) -> bool) {
        if !task.is_done() {
            interrupt::during(|| self.help_until_done(task, waiting_for));
        }
    }

    fn help_until_done(&self, task: &Task, waiting_for: impl Fn(&Task) -> bool) {
        let take = |seat: &Seat| seat.change(FREE, TAKEN) || seat.change(CALLED, TAKEN);
        if let Some(index) = self.seats.iter().rposition(take) {
            // The seat goes back to its worker when tasks that this thread will not run need it.
            let mut spin = Spin::default();
            while !task.is_done() {
                if let Some(ready) = self.ready.pick(&waiting_for) {
                    if self.run(index, ready, &waiting_for) && self.ready.count() > 1 {
                        break;
                    }
                    spin = Spin::default();
                } else if !spin.again(if self.ready.count() == 0 { SPIN } else { SPIN / 16 }) {
                    break;
                }
            }
            self.leave(&self.seats[index]);
        } else if self.seats.len() < self.cores {
            let mut spin = Spin::default();
            while !task.is_done() && spin.again(SPIN) {}
        }
        if !task.is_done() {
            self.sleeping_hosts.fetch_add(1, Relaxed);
            task.sleep_until_done();
            self.sleeping_hosts.fetch_sub(1, Relaxed);
        }
    }
}

/// A busy wait that lets other threads have the core if any wants it.
#[derive(Default)]
struct Spin {
    turns: u32,
    start: u64,
}

impl Spin {
    fn again(&mut self, patience: u64) -> bool {
        self.turns += 1;
        std::hint::spin_loop();
        if !self.turns.is_multiple_of(256) {
            return true;
        }
        std::thread::yield_now();
        let time = now();
        if self.start == 0 {
            self.start = time;
        }
        time - self.start < patience
    }
}
