//! Reports a crash of the compiler as an error. LLVM trusts bitcode, and damaged bitcode can make it crash.

use std::sync::atomic::{AtomicBool, Ordering};

const OF_THE_INPUT: &str = "error: LLVM crashed on the bitcode, which must be damaged
  = help: write the file again, or give rewarp the IR as text
";
const OF_THE_COMPILER: &str = "error: the compiler crashed, or ran out of memory
  = help: unless memory is short, this is a bug in rewarp; please report it, with the input
";

static READS_BITCODE: AtomicBool = AtomicBool::new(false);

extern "C" fn report(_signal: libc::c_int) {
    let message = if READS_BITCODE.load(Ordering::Relaxed) { OF_THE_INPUT } else { OF_THE_COMPILER };
    let _ = rustix::io::write(rustix::stdio::stderr(), message.as_bytes());
    signal_hook::low_level::exit(1);
}

pub fn catch() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP, libc::SIGABRT] {
        // SAFETY: zeros are a valid `sigaction`, and the handler makes only two system calls.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            action.sa_sigaction = report as *const () as usize;
            // Each of Rust's threads has a second stack, so an overflow of the first is reported too.
            action.sa_flags = libc::SA_ONSTACK;
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}

/// Blames a crash during `read` on the input, if some of that is bitcode.
pub fn while_reading<T>(images: &[rewarp_compiler::Image], read: impl FnOnce() -> T) -> T {
    READS_BITCODE.store(images.iter().any(|image| image.is_bitcode()), Ordering::Relaxed);
    let result = read();
    READS_BITCODE.store(false, Ordering::Relaxed);
    result
}
