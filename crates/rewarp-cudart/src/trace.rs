//! `REWARP_TRACE`: logs each call when it returns, after the driver's lines for the calls that it made.

use std::io::Write;
use std::sync::LazyLock;

use crate::error::Error;
use crate::types::{Dim3, Extent, IpcHandle, Location, PitchedPointer, Word};

static IS_ON: LazyLock<bool> =
    LazyLock::new(|| std::env::var_os("REWARP_TRACE").is_some_and(|value| !value.is_empty() && value != "0"));

/// The text of a call, if calls are traced. `arguments` holds each one's name and value.
pub fn describe(symbol: &str, arguments: &[(&str, &dyn Argument)]) -> Option<String> {
    IS_ON.then(|| {
        let arguments: Vec<_> = arguments.iter().map(|(name, value)| format!("{name}={}", value.text())).collect();
        format!("{}({})", symbol.trim_start_matches("v12_").trim_start_matches("v13_"), arguments.join(", "))
    })
}

pub fn log(call: Option<String>, code: i32) -> i32 {
    if let Some(call) = call {
        let line = format!("rewarp: {call} = {}\n", Error(code).c_name().trim_end_matches('\0'));
        let _ = std::io::stderr().write_all(line.as_bytes());
    }
    code
}

pub trait Argument {
    fn text(&self) -> String;
}

macro_rules! arguments {
    ($($type:ty: |$value:pat_param| $text:expr;)*) => {
        $(impl Argument for $type {
            fn text(&self) -> String {
                let $value = *self;
                $text
            }
        })*
    };
}

arguments! {
    // A word is a size or an address, and addresses are large.
    Word: |word| if word >> 32 == 0 { word.to_string() } else { format!("{word:#x}") };
    i32: |number| number.to_string();
    u32: |number| number.to_string();
    u64: |number| number.to_string();
    *const i32: |pointer| format!("{pointer:p}");
    Dim3: |Dim3 { x, y, z }| format!("({x}, {y}, {z})");
    Extent: |Extent { width, height, depth }| format!("({width}, {height}, {depth})");
    PitchedPointer: |PitchedPointer { pointer, pitch, .. }| format!("({pointer:#x}, pitch {pitch})");
    Location: |Location { kind, id }| format!("(type {kind}, id {id})");
    IpcHandle: |_| "(opaque)".to_owned();
}

impl<Reference: std::fmt::Pointer> Argument for Option<Reference> {
    fn text(&self) -> String {
        self.as_ref().map_or_else(|| "0".to_owned(), |reference| format!("{:p}", *reference))
    }
}
