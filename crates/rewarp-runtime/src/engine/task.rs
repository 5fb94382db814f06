//! A unit of work that starts when the tasks that it depends on are done.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};
use std::thread::Thread;

use parking_lot::Mutex;

use super::Turn;
use crate::check::{Trace, checker, within};
use crate::{now, runtime};

/// What a task does. Several threads may be in `run` at once.
pub(crate) trait Job: Send + Sync {
    /// Whether a thread that called `run` now would find something to do.
    fn has_work(&self) -> bool {
        false
    }

    /// Whether a second thread could help.
    fn is_divisible(&self) -> bool {
        false
    }

    /// Under the checker, comes before any other call.
    fn start_checked(&self, _trace: &Trace) {}

    fn run(&self, _turn: &mut Turn) -> Outcome {
        Outcome::Exhausted
    }

    /// A task that must also finish. Asked once the work is done, and again after each answer's task.
    fn sequel(&self) -> Option<Arc<Task>> {
        None
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outcome {
    /// Other threads hold what remains.
    Exhausted,
    /// This call did the last of the work.
    Finished,
    /// The job waits for memory to change, and gives others a turn.
    Yielded,
    /// Work remains, but a task of a higher priority is ready.
    Overtaken,
}

/// A job that is only a [`Job::sequel`]: quick, and run by whichever thread made it ready.
pub(crate) struct Then<F>(pub F);

impl<F: Fn() -> Option<Arc<Task>> + Send + Sync> Job for Then<F> {
    fn sequel(&self) -> Option<Arc<Task>> {
        self.0()
    }
}

/// A job that keeps `value` until it is ready.
pub(crate) fn dropping(value: impl Send + 'static) -> Box<dyn Job> {
    let held = Mutex::new(Some(value));
    Box::new(Then(move || held.lock().take().and(None)))
}

pub(crate) struct Task {
    /// The stream that it came from, and its place there.
    pub origin: (u64, u64),
    pub(super) job: Option<Box<dyn Job>>,
    /// Its place in the order that the checker keeps.
    pub trace: Option<Arc<Trace>>,
    /// Lower numbers go first, and zero is the last.
    priority: AtomicI32,
    pub(super) was_published: AtomicBool,
    blockers: AtomicUsize,
    done: AtomicBool,
    finish_time: AtomicU64,
    followers: Mutex<Followers>,
}

#[derive(Default)]
struct Followers {
    /// Most tasks have one follower, which then needs no allocation.
    first: Option<Arc<Task>>,
    others: Vec<Arc<Task>>,
    sleepers: Vec<Thread>,
}

impl Task {
    /// A task that waits for [`Task::release`]. Without a job it only marks a moment.
    pub fn held(origin: (u64, u64), job: Option<Box<dyn Job>>) -> Arc<Task> {
        Arc::new(Task {
            origin,
            job,
            trace: checker().map(|_| Trace::new()),
            priority: AtomicI32::new(0),
            was_published: AtomicBool::new(false),
            blockers: AtomicUsize::new(1),
            done: AtomicBool::new(false),
            finish_time: AtomicU64::new(0),
            followers: Mutex::default(),
        })
    }

    pub fn spawn<'a>(
        origin: (u64, u64),
        job: Option<Box<dyn Job>>,
        after: impl IntoIterator<Item = &'a Arc<Task>>,
    ) -> Arc<Task> {
        let task = Task::held(origin, job);
        after.into_iter().for_each(|earlier| task.follow(earlier));
        task.release();
        task
    }

    /// Makes a held task wait for another.
    pub fn follow(self: &Arc<Self>, earlier: &Task) {
        self.trace.iter().zip(&earlier.trace).for_each(|(trace, earlier)| trace.follow(earlier));
        if earlier.is_done() {
            return;
        }
        let mut followers = earlier.followers.lock();
        if !earlier.is_done() {
            self.blockers.fetch_add(1, Relaxed);
            match followers.first {
                None => followers.first = Some(self.clone()),
                Some(_) => followers.others.push(self.clone()),
            }
        }
    }

    pub fn release(self: &Arc<Self>) {
        if self.unblock() {
            self.clone().advance(false);
        }
    }

    pub fn priority(&self) -> i32 {
        self.priority.load(Relaxed)
    }

    /// For a task that is not on offer.
    pub fn set_priority(&self, priority: i32) {
        self.priority.store(priority, Relaxed);
    }

    pub(super) fn has_work(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.has_work())
    }

    pub(super) fn is_divisible(&self) -> bool {
        self.job.as_ref().is_some_and(|job| job.is_divisible())
    }

    pub fn is_done(&self) -> bool {
        self.done.load(Acquire)
    }

    /// When a task without a job was done.
    pub fn finish_time(&self) -> u64 {
        self.finish_time.load(Relaxed)
    }

    pub(super) fn sleep_until_done(&self) {
        self.followers.lock().sleepers.push(std::thread::current());
        while !self.is_done() {
            std::thread::park();
        }
    }

    fn unblock(&self) -> bool {
        self.blockers.fetch_sub(1, AcqRel) == 1
    }

    /// Moves on an unblocked task, and all that this unblocks in turn. A worker keeps one ready task for itself.
    pub(super) fn advance(self: Arc<Self>, keep_one: bool) -> Option<Arc<Task>> {
        let (mut next, mut unblocked, mut kept) = (Some(self), Vec::new(), None);
        while let Some(task) = next.take().or_else(|| unblocked.pop()) {
            task.trace.iter().for_each(|trace| trace.advance(task.job.as_deref()));
            if task.has_work() {
                if keep_one && kept.is_none() && !task.is_divisible() {
                    kept = Some(task);
                } else {
                    runtime().pool.publish(task);
                }
            } else if let Some(sequel) = task.job.as_ref().and_then(|job| within(&task.trace, || job.sequel())) {
                task.blockers.store(1, Relaxed);
                task.follow(&sequel);
                next = task.unblock().then_some(task);
            } else {
                let followers = task.finish();
                next = followers.first.filter(|follower| follower.unblock());
                unblocked.extend(followers.others.into_iter().filter(|follower| follower.unblock()));
                followers.sleepers.iter().for_each(Thread::unpark);
            }
        }
        kept
    }

    fn finish(&self) -> Followers {
        self.trace.iter().for_each(|trace| trace.finish());
        if self.job.is_none() {
            self.finish_time.store(now(), Relaxed);
        }
        let mut followers = self.followers.lock();
        self.done.store(true, Release);
        std::mem::take(&mut followers)
    }
}
