//! The options of `rewarp compile` for OpenCL's formats: SPIR-V, and LLVM IR in the SPIR flavour.

use clap::{Args, ValueEnum};
use rewarp_compiler::{Program, Specialisation};

#[derive(Args)]
#[command(next_help_heading = "For SPIR-V and OpenCL")]
pub struct OpenClOptions {
    /// Give a SPIR-V input's specialisation constant this value; may be repeated
    #[arg(long = "spec-constant", value_name = "ID=VALUE")]
    pub specialisations: Vec<Specialisation>,
    /// Write warps as sub-groups, for a device whose sub-groups are 32 consecutive work-items
    #[arg(long)]
    pub sub_groups: bool,
    /// Keep OpenCL input's imports, exports and kernel parameters as they are, for an OpenCL runtime to link
    #[arg(long)]
    pub linkable: bool,
    /// The flavour of `--target llvm` [default: spir for OpenCL input, and otherwise nvvm]
    #[arg(long, alias = "flavor")]
    pub flavour: Option<Flavour>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Flavour {
    /// With NVIDIA's intrinsics
    Nvvm,
    /// With OpenCL C's built-ins
    Spir,
}

impl OpenClOptions {
    pub fn wants_spir(&self, program: &Program) -> bool {
        self.flavour.map_or(program.is_opencl(), |flavour| flavour == Flavour::Spir)
    }
}
