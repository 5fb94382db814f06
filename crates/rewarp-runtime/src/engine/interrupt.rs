//! Lets a second Ctrl-C end a program whose main thread is in a long wait for the device.
//!
//! The wait itself cannot be cut short, or a program that carries on would use unfinished results. But a handler that
//! only sets a flag, as an interpreter's does, would leave the user stuck. So ours stands in front of it, for the
//! length of such a wait and no longer.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread::Thread;
use std::time::Duration;

use parking_lot::Mutex;

use super::guard::{Displaced, action_of};
use crate::Runtime;

/// A wait is long once it has lasted from one of these to the next.
const TICK: Duration = Duration::from_millis(100);

/// Counts the starts and ends of the main thread's waits, so it is odd during one.
static WAIT: AtomicU64 = AtomicU64::new(0);
/// The wait in which the program's handler last returned from a Ctrl-C.
static INTERRUPTED: AtomicU64 = AtomicU64::new(0);
static WATCHER_SLEEPS: AtomicBool = AtomicBool::new(true);
static WATCHER: LazyLock<Option<Thread>> = LazyLock::new(|| super::spawn("rewarp-watcher", watch).ok());
static MAY_BE_INSTALLED: AtomicBool = AtomicBool::new(false);
static SAVED: Mutex<Option<libc::sigaction>> = Mutex::new(None);
static DISPLACED: Displaced = Displaced::new();

pub(super) fn during<T>(wait: impl FnOnce() -> T) -> T {
    thread_local! {
        // SAFETY: neither call has preconditions.
        static IS_MAIN: bool = unsafe { libc::gettid() == libc::getpid() };
    }
    if !IS_MAIN.with(|is_main| *is_main) {
        return wait();
    }
    let number = next_wait(WAIT.load(Relaxed));
    WAIT.store(number, SeqCst);
    if WATCHER_SLEEPS.load(SeqCst) && WATCHER_SLEEPS.swap(false, SeqCst) {
        WATCHER.iter().for_each(Thread::unpark);
    }
    let result = wait();
    WAIT.store(number + 1, SeqCst);
    if MAY_BE_INSTALLED.load(SeqCst) {
        restore();
    }
    result
}

fn next_wait(count: u64) -> u64 {
    (count + 1) | 1
}

fn watch() {
    loop {
        let seen = WAIT.load(SeqCst);
        std::thread::sleep(TICK);
        if WAIT.load(SeqCst) == seen {
            if seen % 2 == 1 {
                install(seen);
            }
            loop {
                WATCHER_SLEEPS.store(true, SeqCst);
                if WAIT.load(SeqCst) >= next_wait(seen) {
                    break;
                }
                std::thread::park();
            }
        }
    }
}

fn install(wait: u64) {
    let mut saved = SAVED.lock();
    MAY_BE_INSTALLED.store(true, SeqCst);
    let theirs = action_of(libc::SIGINT);
    let is_lasting =
        ![libc::SIG_DFL, libc::SIG_IGN].contains(&theirs.sa_sigaction) && theirs.sa_flags & libc::SA_RESETHAND == 0;
    if is_lasting && saved.is_none() && WAIT.load(SeqCst) == wait {
        DISPLACED.remember(&theirs);
        *saved = Some(theirs);
        let flags = theirs.sa_flags | libc::SA_SIGINFO;
        set_action(&libc::sigaction { sa_sigaction: handle as *const () as usize, sa_flags: flags, ..theirs });
    }
}

fn restore() {
    let mut saved = SAVED.lock();
    MAY_BE_INSTALLED.store(false, SeqCst);
    let is_ours = action_of(libc::SIGINT).sa_sigaction == handle as *const () as usize;
    saved.take().filter(|_| is_ours).iter().for_each(set_action);
}

fn set_action(action: &libc::sigaction) {
    // SAFETY: the record is the program's own, or that with a handler that fits its flags.
    unsafe { libc::sigaction(libc::SIGINT, action, null_mut()) };
}

extern "C" fn handle(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    const NOTE: &str = "\nrewarp: the program is waiting for the device; press Ctrl-C again to end it\n";
    // SAFETY: these are the system's own arguments, and the calls are all allowed in a handler.
    unsafe {
        // Another process that sends the signal, as a notebook does, never means to kill.
        let from_keyboard = info.as_ref().is_some_and(|info| info.si_code == libc::SI_KERNEL);
        DISPLACED.call(signal, info, context);
        let wait = WAIT.load(SeqCst);
        if !from_keyboard || wait.is_multiple_of(2) || Runtime::get().is_err() {
            return;
        }
        if INTERRUPTED.swap(wait, SeqCst) == wait {
            libc::signal(signal, libc::SIG_DFL);
            libc::raise(signal);
        } else {
            libc::write(2, NOTE.as_ptr().cast(), NOTE.len());
        }
    }
}
