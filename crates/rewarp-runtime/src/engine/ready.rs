//! The tasks that are ready to run: by priority, and then in the order that they came.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicUsize};

use parking_lot::Mutex;

use super::Task;

/// Tasks run out of work near the front, so looking this far for them keeps a long list cheap.
const FRONT: usize = 8;

#[repr(align(128))]
#[derive(Default)]
pub(super) struct Ready {
    tasks: Mutex<VecDeque<Arc<Task>>>,
    /// The length of `tasks`, for threads to spin on.
    count: AtomicUsize,
    /// The priority of the first task, for running ones to give way to.
    best_priority: AtomicI32,
}

impl Ready {
    /// At least the number of tasks that have work.
    pub fn count(&self) -> usize {
        self.count.load(SeqCst)
    }

    pub fn fresh_count(&self) -> usize {
        self.settle(&mut self.tasks.lock())
    }

    pub fn has_one_before(&self, priority: i32) -> bool {
        self.best_priority.load(Relaxed) < priority
    }

    /// Puts a task behind the others of a priority, even if it is there already. Returns the new count.
    pub fn push(&self, task: Arc<Task>, priority: i32) -> usize {
        let mut tasks = self.tasks.lock();
        if task.was_published.swap(true, Relaxed) && task.is_divisible() {
            tasks.retain(|other| !Arc::ptr_eq(other, &task));
        }
        task.set_priority(priority);
        let place = tasks.partition_point(|other| other.priority() <= priority);
        tasks.insert(place, task);
        self.settle(&mut tasks)
    }

    /// The first task that is `wanted`. It stays on offer if others could help with it.
    pub fn pick(&self, wanted: &impl Fn(&Task) -> bool) -> Option<Arc<Task>> {
        if self.count.load(Acquire) == 0 {
            return None;
        }
        let mut tasks = self.tasks.try_lock()?;
        let index = tasks.iter().position(|task| task.has_work() && wanted(task));
        let task =
            index.and_then(
                |index| if tasks[index].is_divisible() { tasks.get(index).cloned() } else { tasks.remove(index) },
            );
        self.settle(&mut tasks);
        task
    }

    /// Drops the tasks that others have finished with, and tells what remains.
    fn settle(&self, tasks: &mut VecDeque<Arc<Task>>) -> usize {
        while let Some(index) = tasks.iter().take(FRONT).position(|task| !task.has_work()) {
            tasks.remove(index);
        }
        self.best_priority.store(tasks.front().map_or(0, |task| task.priority()), Relaxed);
        self.count.store(tasks.len(), SeqCst);
        tasks.len()
    }
}
