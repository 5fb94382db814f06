//! What compiled kernels, the compiler and the runtime agree on.
#![forbid(unsafe_code)]

mod check;
mod execution;
mod finding;
mod interface;
mod names;
mod offload;
mod precompiled;
mod protocol;
mod runtime_error;
mod service;
mod texture;

pub use check::*;
pub use execution::*;
pub use finding::*;
pub use interface::*;
pub use names::*;
pub use offload::*;
pub use precompiled::*;
pub use protocol::*;
pub use runtime_error::*;
pub use service::*;
pub use texture::*;
