//! `libcuda.so.1`: the C ABI of CUDA's driver API, its handles, and nothing that the runtime could do instead.
//!
//! Each entry point is declared once, in `api`, and its export, per-thread twin, `cuGetProcAddress` entry, trace line
//! and row in the manual all come from there.

#[macro_use]
mod table;
mod api;
mod contexts;
mod handles;
mod pointers;
