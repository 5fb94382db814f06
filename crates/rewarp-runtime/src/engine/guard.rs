//! Turns a hardware fault in kernel code into a value, and leaves every other fault to the program's own handler.

use std::arch::{asm, naked_asm};
use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::{transmute, zeroed};
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64, AtomicUsize};

use parking_lot::Mutex;

use crate::memory::{Mapping, key};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub signal: c_int,
    pub address: usize,
}

#[repr(C)]
struct Landing {
    stack_pointer: usize,
    instruction: usize,
    fault: Option<Fault>,
}

thread_local!(static LANDING: Cell<*mut Landing> = const { Cell::new(null_mut()) });

/// Calls `function(argument)` on the stack that ends at `top`, or on this one if that is null.
#[unsafe(naked)]
unsafe extern "C" fn enter(argument: *mut c_void, function: extern "C" fn(*mut c_void), top: usize, to: *mut Landing) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rbx",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "push rax",
        "mov [rcx], rsp",
        "lea rax, [rip + 2f]",
        "mov [rcx + 8], rax",
        "test rdx, rdx",
        "cmovnz rsp, rdx",
        "call rsi",
        "lea rsp, [rbp - 48]",
        "2:",
        "pop rax",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbx",
        "pop rbp",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Runs `body`, on `stack` if there is one, and abandons it if it faults.
///
/// # Safety
/// `body` must hold nothing that needs dropping wherever it can fault, and nothing else may be using `stack`.
pub(crate) unsafe fn catch<F: FnMut()>(stack: Option<&Mapping>, mut body: F) -> Result<(), Fault> {
    extern "C" fn call<F: FnMut()>(body: *mut c_void) {
        // SAFETY: `catch` passes its own `body`, which outlives the call.
        unsafe { (*body.cast::<F>())() }
    }
    let mut landing = Landing { stack_pointer: 0, instruction: 0, fault: None };
    let outer = LANDING.replace(&raw mut landing);
    // SAFETY: `enter` restores the callee-saved registers on either way out.
    unsafe { enter((&raw mut body).cast(), call::<F>, stack.map_or(0, Mapping::end), &raw mut landing) };
    LANDING.set(outer);
    landing.fault.map_or(Ok(()), Err)
}

/// Whether this thread is inside [`catch`]. The program's own code can be there only in a signal handler.
pub(crate) fn is_catching() -> bool {
    !LANDING.get().is_null()
}

/// Reads from an address that a kernel gave.
pub(crate) fn read<const N: usize>(address: u64) -> Result<[u8; N], Fault> {
    let mut bytes = [0; N];
    // SAFETY: the body only copies bytes, and a bad address is caught.
    unsafe { catch(None, || bytes = (address as *const [u8; N]).read_volatile()) }.map(|()| bytes)
}

/// Writes to an address that a kernel gave, which could as well have stored there itself.
pub(crate) fn write<const N: usize>(address: u64, bytes: [u8; N]) -> Result<(), Fault> {
    // SAFETY: the body only copies bytes, and a bad address is caught.
    unsafe { catch(None, || (address as *mut [u8; N]).write_volatile(bytes)) }
}

/// Runs `body` with default floating-point modes and device memory open, then fences its non-temporal stores.
pub(crate) fn with_device_modes<T>(body: impl FnOnce() -> T) -> T {
    let (mut saved, default) = (0u32, 0x1f80u32);
    // SAFETY: Rust assumes the default modes, so only the host's own code sees anything else.
    unsafe { asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut saved, in(reg) &default, options(nostack)) };
    let result = key::with_device_memory(body);
    // SAFETY: this puts back what the thread had.
    unsafe { asm!("sfence", "ldmxcsr [{}]", in(reg) &saved, options(nostack)) };
    result
}

const SIGNALS: [c_int; 3] = [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL];

type Handler = extern "C" fn(c_int, *mut libc::siginfo_t, *mut c_void);

/// A handler that displaces ours may chain to it. So each installation has its own entry point, which remembers what
/// it displaced, and the chain never loops.
const HANDLERS: [Handler; 6] = [handle::<0>, handle::<1>, handle::<2>, handle::<3>, handle::<4>, handle::<5>];

/// A handler of the program's that one of ours stands in front of.
pub(super) struct Displaced {
    function: AtomicUsize,
    flags: AtomicI32,
}

impl Displaced {
    pub const fn new() -> Displaced {
        Displaced { function: AtomicUsize::new(0), flags: AtomicI32::new(0) }
    }

    pub fn remember(&self, action: &libc::sigaction) {
        self.function.store(action.sa_sigaction, Relaxed);
        self.flags.store(action.sa_flags, Relaxed);
    }

    /// # Safety
    /// The handler must be a function, and the arguments those of a signal.
    pub unsafe fn call(&self, signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
        let (function, flags) = (self.function.load(Relaxed), self.flags.load(Relaxed));
        if flags & libc::SA_RESETHAND != 0 {
            self.function.store(libc::SIG_DFL, Relaxed);
        }
        // SAFETY: the handler has the signature that its flags declare.
        unsafe {
            match flags & libc::SA_SIGINFO {
                0 => transmute::<usize, extern "C" fn(c_int)>(function)(signal),
                _ => transmute::<usize, Handler>(function)(signal, info, context),
            }
        }
    }
}

pub(super) fn action_of(signal: c_int) -> libc::sigaction {
    // SAFETY: zero is valid for the record, which the call only fills.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, null_mut(), &mut action);
        action
    }
}

static DISPLACED: [[Displaced; HANDLERS.len()]; SIGNALS.len()] = [const { [const { Displaced::new() }; _] }; _];

extern "C" fn handle<const GENERATION: usize>(signal: c_int, info: *mut libc::siginfo_t, context: *mut c_void) {
    let displaced = &DISPLACED[SIGNALS.iter().position(|&other| other == signal).unwrap_or(0)][GENERATION];
    let function = displaced.function.load(Relaxed);
    // SAFETY: the system passes valid records, a landing is set only while its `catch` runs on this thread, and the
    // displaced handler is called only if it is a function.
    unsafe {
        let from_hardware = info.as_ref().is_some_and(|info| info.si_code > 0);
        info.as_ref().into_iter().for_each(key::explain_fault);
        if let Some(landing) = LANDING.get().as_mut().filter(|_| from_hardware) {
            landing.fault = Some(Fault { signal, address: (*info).si_addr() as usize });
            let registers = &mut (*context.cast::<libc::ucontext_t>()).uc_mcontext.gregs;
            registers[libc::REG_RSP as usize] = landing.stack_pointer as i64;
            registers[libc::REG_RIP as usize] = landing.instruction as i64;
        } else if from_hardware && signal == libc::SIGSEGV && is_for_checker(&*info, &*context.cast()) {
            // The instruction runs again.
        } else if function == libc::SIG_DFL || function == libc::SIG_IGN {
            if from_hardware || function == libc::SIG_DFL {
                libc::signal(signal, libc::SIG_DFL);
                if !from_hardware {
                    libc::raise(signal);
                }
            }
        } else {
            displaced.call(signal, info, context);
        }
    }
}

fn is_for_checker(info: &libc::siginfo_t, context: &libc::ucontext_t) -> bool {
    const WRITING: i64 = 2;
    let [instruction, cause] =
        [libc::REG_RIP, libc::REG_ERR].map(|register| context.uc_mcontext.gregs[register as usize]);
    // SAFETY: the record is that of a fault, which has an address.
    let address = unsafe { info.si_addr() } as usize;
    crate::check::checker()
        .is_some_and(|checker| checker.host_faulted(address, instruction as usize, cause & WRITING != 0))
}

/// Puts our handlers in front of the program's. Looks at most once a millisecond, as looking costs system calls.
pub(crate) fn install_handlers() {
    static NEXT_LOOK: AtomicU64 = AtomicU64::new(0);
    static GENERATIONS: Mutex<[usize; SIGNALS.len()]> = Mutex::new([0; _]);
    let time = crate::now();
    if time < NEXT_LOOK.load(Relaxed) {
        return;
    }
    let mut generations = GENERATIONS.lock();
    for ((signal, displaced), used) in SIGNALS.into_iter().zip(&DISPLACED).zip(generations.iter_mut()) {
        // SAFETY: both records are valid, and `handle` has the signature that `SA_SIGINFO` asks for.
        unsafe {
            let mut action = action_of(signal);
            if HANDLERS.iter().any(|&handler| handler as usize == action.sa_sigaction) {
                continue;
            }
            let known = displaced[..*used].iter().position(|old| old.function.load(Relaxed) == action.sa_sigaction);
            let generation = known.unwrap_or((*used).min(HANDLERS.len() - 1));
            *used = (*used).max(generation + 1);
            displaced[generation].remember(&action);
            action.sa_sigaction = HANDLERS[generation] as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | action.sa_flags & libc::SA_NODEFER;
            libc::sigaction(signal, &action, null_mut());
        }
    }
    NEXT_LOOK.store(time + 1_000_000, Relaxed);
}

/// Lets a thread that never ends survive the overflow of a stack.
pub(super) fn use_alternate_stack() {
    let memory = Vec::<u8>::with_capacity(64 << 10).leak();
    let stack = libc::stack_t { ss_sp: memory.as_mut_ptr().cast(), ss_flags: 0, ss_size: 64 << 10 };
    // SAFETY: the memory is never freed.
    unsafe { libc::sigaltstack(&stack, null_mut()) };
}

/// Runs `body` with all signals blocked but those of faults. What it starts inherits that.
pub(crate) fn with_signals_blocked<T>(body: impl FnOnce() -> T) -> T {
    // SAFETY: the sets are valid, and the thread's mask is put back.
    unsafe {
        let (mut blocked, mut saved) = (zeroed(), zeroed());
        libc::sigfillset(&mut blocked);
        for signal in SIGNALS {
            libc::sigdelset(&mut blocked, signal);
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &blocked, &mut saved);
        let result = body();
        libc::pthread_sigmask(libc::SIG_SETMASK, &saved, null_mut());
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_becomes_a_value() {
        install_handlers();
        let word = 7u32;
        assert_eq!(read::<1>(64), Err(Fault { signal: libc::SIGSEGV, address: 64 }));
        assert_eq!(read(&raw const word as u64), Ok(word.to_le_bytes()));
    }
}
