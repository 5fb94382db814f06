//! Reporting errors, and each thread's last one.

use std::cell::Cell;
use std::ffi::c_char;
use std::fmt::Arguments;
use std::io::Write;
use std::panic::{AssertUnwindSafe, catch_unwind};

pub use rewarp_abi::RuntimeError as Error;

pub type Result<T = ()> = std::result::Result<T, Error>;

pub fn require(condition: bool, error: Error) -> Result {
    if condition { Ok(()) } else { Err(error) }
}

/// Tells the user about a fault that an error code cannot explain.
pub fn complain(message: Arguments, help: &str) {
    let _ = std::io::stderr().write_all(format!("rewarp: error: {message}\n  = help: {help}\n").as_bytes());
}

thread_local! {
    static LAST_ERROR: Cell<i32> = const { Cell::new(0) };
}

/// Runs an entry point's body, and records its failure as the thread's last error.
pub fn answer(body: impl FnOnce() -> Result) -> i32 {
    let Err(error) = catch_unwind(AssertUnwindSafe(body)).unwrap_or(Err(Error::Unknown)) else { return 0 };
    if error != Error::NotReady {
        LAST_ERROR.set(error.0);
    }
    error.0
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetLastError() -> i32 {
    LAST_ERROR.take()
}

#[unsafe(no_mangle)]
extern "C" fn cudaPeekAtLastError() -> i32 {
    LAST_ERROR.get()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorName(code: i32) -> *const c_char {
    Error(code).c_name().as_ptr().cast()
}

#[unsafe(no_mangle)]
extern "C" fn cudaGetErrorString(code: i32) -> *const c_char {
    let from_driver = || ask!(|text: *const c_char| cuGetErrorString(code, text));
    match Error(code).c_description() {
        Some(description) => description.as_ptr().cast(),
        None => from_driver().unwrap_or_else(|_| cudaGetErrorName(code)),
    }
}
