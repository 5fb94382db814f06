//! Kernel-flavour SPIR-V, to and from the IR.
#![forbid(unsafe_code)]

mod read;
mod spir;
mod write;

pub use read::{ReadOptions, Specialisation, is_spirv, read};
pub use spir::write_spir;
pub use write::{Options, Source, write};

type Outcome<T> = Result<T, rewarp_ir::Diagnostic>;
