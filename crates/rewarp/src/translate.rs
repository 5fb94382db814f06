//! The options of `rewarp compile` that turn functions into kernels.

use anyhow::Result;
use clap::{Args, value_parser};
use rewarp_compiler::{DebugLevel, Image, LaunchBounds, Program, ReadOptions};

use crate::compile::parse_block;

#[derive(Args)]
#[command(next_help_heading = "Launch bounds")]
pub struct Bounds {
    /// Require blocks of exactly this shape; a CPU's code is specialised to it
    #[arg(long, visible_alias = "required-threads", value_name = "X[,Y[,Z]]", value_parser = parse_block)]
    pub block: Option<[u32; 3]>,
    /// Refuse blocks with more threads than this shape has
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_block, conflicts_with = "block")]
    max_threads: Option<[u32; 3]>,
    /// Leave room for this many blocks on a multiprocessor
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(1..=32))]
    min_blocks: Option<u32>,
    /// Use at most this many registers for each thread
    #[arg(long, value_name = "COUNT", value_parser = value_parser!(u32).range(16..=255))]
    max_registers: Option<u32>,
}

impl Bounds {
    pub fn launch_bounds(&self) -> LaunchBounds {
        let &Bounds { block, max_threads, min_blocks, max_registers } = self;
        LaunchBounds { required_threads: block, max_threads, min_blocks, max_registers }
    }
}

#[derive(Args)]
#[command(next_help_heading = "For LLVM IR")]
pub struct LlvmOptions {
    /// The launch passes by value what this pointer parameter points to; counts from 0, and may be repeated
    #[arg(long, value_name = "[KERNEL:]POSITION", value_parser = parse_parameter)]
    by_reference: Vec<(Option<String>, usize)>,
    /// A panic or an exception only fails (0), is named (1), or prints its backtrace (2)
    /// [default: 1, or 0 for a target that cannot print]
    #[arg(long, value_name = "LEVEL", value_parser = value_parser!(u8).range(0..=2))]
    debug_level: Option<u8>,
}

fn parse_parameter(text: &str) -> Result<(Option<String>, usize), String> {
    let (kernel, position) = text.rsplit_once(':').map_or((None, text), |(kernel, position)| (Some(kernel), position));
    Ok((kernel.map(str::to_owned), position.parse().map_err(|_| "expected a position such as 2, or scale:2")?))
}

impl LlvmOptions {
    pub fn are_given(&self) -> bool {
        !self.by_reference.is_empty() || self.debug_level.is_some_and(|level| level > 0)
    }

    /// Reads LLVM IR for a target that may or may not be able to print.
    pub fn read(
        &self,
        images: &[Image],
        kernels: &[String],
        architecture: u32,
        prints: bool,
        linkable: bool,
    ) -> Result<Program> {
        let debug_level = match self.debug_level.unwrap_or(prints.into()) {
            0 => DebugLevel::Silent,
            _ if !prints => fail!("this target cannot print an exception"; help: "use --debug-level 0"),
            1 => DebugLevel::Name,
            _ => DebugLevel::Backtrace,
        };
        let (kernels, by_reference) = (kernels.to_vec(), self.by_reference.clone());
        Ok(Program::from_llvm(images, &ReadOptions { kernels, by_reference, debug_level, architecture, linkable })?)
    }
}
