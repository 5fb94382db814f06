//! Writes kernels for GPUs: NVVM-flavour LLVM IR, PTX, and linked AMDGPU code objects.
//!
//! Each writer needs a module whose bodies have all been read.

mod amdgpu;
mod amdgpu_lower;
mod collectives;
mod elf;
mod global;
mod lines;
mod lockstep;
mod nvvm;
mod nvvm_dialect;
mod symbols;

use llvm_sys::target_machine::LLVMCodeGenFileType::{LLVMAssemblyFile, LLVMObjectFile};
use llvm_sys::target_machine::LLVMCodeGenOptLevel::{
    self, LLVMCodeGenLevelDefault, LLVMCodeGenLevelLess, LLVMCodeGenLevelNone,
};
use rewarp_abi::FailureKind;
use rewarp_ir::{Diagnostic, Module, Reach};

use crate::guard::guarded;
use crate::native::{self, Context, Generator};

type Result<T> = std::result::Result<T, Diagnostic>;

const NVIDIA_TRIPLE: &str = "nvptx64-nvidia-cuda";
const AMD_TRIPLE: &str = "amdgcn-amd-amdhsa";

/// Each architecture, and the version of PTX that is written for it.
const NVIDIA: &[(u32, u32)] = &[
    (70, 78),
    (72, 78),
    (75, 78),
    (80, 78),
    (86, 78),
    (87, 78),
    (89, 78),
    (90, 78),
    (100, 86),
    (103, 88),
    (110, 90),
    (120, 87),
    (121, 88),
];

const AMD: &[AmdGpu] = &[
    AmdGpu { name: "gfx1100", lanes: 32, tick_nanoseconds: 10 },
    AmdGpu { name: "gfx1100-wave64", lanes: 64, tick_nanoseconds: 10 },
    AmdGpu { name: "gfx1030", lanes: 32, tick_nanoseconds: 10 },
    AmdGpu { name: "gfx1201", lanes: 32, tick_nanoseconds: 10 },
    AmdGpu { name: "gfx90a", lanes: 64, tick_nanoseconds: 40 },
];

/// An architecture of NVIDIA's, such as `sm_86`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NvidiaGpu {
    /// 86 for `sm_86`.
    pub number: u32,
    ptx_version: u32,
}

/// A processor of AMD's, such as `gfx1100`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AmdGpu {
    name: &'static str,
    /// In a wave. A warp is always 32 of them.
    lanes: u32,
    /// Of the steady clock.
    tick_nanoseconds: u32,
}

fn unknown(name: &str, known: impl Iterator<Item = String>) -> Diagnostic {
    Diagnostic::unsupported(format!("this target has no architecture `{name}`"))
        .help(format!("use one of {}", known.collect::<Vec<_>>().join(", ")))
}

impl NvidiaGpu {
    pub fn named(name: &str) -> Result<NvidiaGpu> {
        let all = || NVIDIA.iter().map(|&(number, ptx_version)| NvidiaGpu { number, ptx_version });
        all().find(|gpu| gpu.name() == name).ok_or_else(|| unknown(name, all().map(NvidiaGpu::name)))
    }

    fn name(self) -> String {
        format!("sm_{}", self.number)
    }

    pub(crate) fn generator(self, level: LLVMCodeGenOptLevel) -> Result<Generator> {
        Generator::new(NVIDIA_TRIPLE, &self.name(), &format!("+ptx{}", self.ptx_version), level).map_err(internal)
    }
}

impl AmdGpu {
    pub fn named(name: &str) -> Result<AmdGpu> {
        let found = AMD.iter().copied().find(|gpu| gpu.name == name);
        found.ok_or_else(|| unknown(name, AMD.iter().map(|gpu| gpu.name.to_owned())))
    }
}

/// Inlines, and gives what is left to write.
fn prepare(module: &mut Module) -> Result<Reach> {
    rewarp_ir::passes::inline_calls(module, &symbols::needed(module).functions);
    global::infer(module);
    let reach = symbols::needed(module);
    symbols::check(module, &reach).map(|()| reach)
}

fn internal(error: String) -> Diagnostic {
    Diagnostic::new(FailureKind::Internal, format!("LLVM refused the kernel's code: {error}"))
}

fn parse<'c>(
    context: &'c Context,
    text: &str,
    generator: &Generator,
) -> std::result::Result<native::Module<'c>, String> {
    let mut module = context.parse("rewarp", text.as_bytes())?;
    generator.adopt(&mut module);
    module.verify()?;
    Ok(module)
}

fn assembly(module: native::Module, generator: &Generator) -> Result<String> {
    let ptx = generator.emit(module, LLVMAssemblyFile).map_err(internal)?;
    Ok(String::from_utf8_lossy(&ptx).into_owned())
}

/// LLVM IR as text, in the NVVM flavour.
pub fn write_nvvm(module: Module, gpu: NvidiaGpu) -> Result<String> {
    let text = nvvm::write(module, gpu)?;
    guarded(move |context| {
        Ok(parse(context, &text, &gpu.generator(LLVMCodeGenLevelDefault)?).map_err(internal)?.text())
    })
}

/// `ptxas` optimises PTX anyway, but an AMD GPU runs what it is given.
const OPTIMISED_PTX_LINES: usize = 12_000;
const OPTIMISED_AMD_LINES: usize = 30_000;

/// LLVM takes quadratic time to optimise a function, so it leaves one of more than `most_lines` as it is.
fn level_for(text: &str, most_lines: usize) -> LLVMCodeGenOptLevel {
    let is_huge = text.split("\ndefine ").any(|function| function.lines().count() > most_lines);
    if is_huge { LLVMCodeGenLevelNone } else { LLVMCodeGenLevelDefault }
}

pub fn write_ptx(module: Module, gpu: NvidiaGpu) -> Result<String> {
    let text = nvvm::write(module, gpu)?;
    guarded(move |context| {
        let generator = gpu.generator(level_for(&text, OPTIMISED_PTX_LINES))?;
        assembly(parse(context, &text, &generator).map_err(internal)?, &generator)
    })
}

/// A code object that ROCm can load: a shared ELF object of version 6.
pub fn write_amdgpu(module: Module, gpu: AmdGpu) -> Result<Vec<u8>> {
    let text = amdgpu::write(module, gpu)?;
    guarded(move |context| {
        // LLVM 22 miscompiles some operations on the halves of registers.
        let features = format!("+wavefrontsize{},-real-true16", gpu.lanes);
        let generator = Generator::new(
            AMD_TRIPLE,
            gpu.name.trim_end_matches("-wave64"),
            &features,
            level_for(&text, OPTIMISED_AMD_LINES),
        )
        .map_err(internal)?;
        let mut module = parse(context, &text, &generator).map_err(internal)?;
        // The attributor drops the hidden inputs that a kernel does not read.
        module.run_passes("amdgpu-attributor", Some(&generator)).map_err(internal)?;
        elf::link(&generator.emit(module, LLVMObjectFile).map_err(internal)?).map_err(internal)
    })
}

/// The PTX that LLVM makes of a little NVVM-flavour text, for the architecture of this number.
pub(crate) fn select_instructions(text: String, number: u32) -> Result<String> {
    guarded(move |context| {
        let gpu = NvidiaGpu { number, ptx_version: if number < 70 { 63 } else { 78 } };
        let generator = gpu.generator(LLVMCodeGenLevelLess)?;
        let reason = |report: String| {
            let first = report.lines().next().unwrap_or_default();
            Diagnostic::invalid(first.split_once("error: ").map_or(first, |(_, reason)| reason))
        };
        assembly(parse(context, &text, &generator).map_err(reason)?, &generator)
    })
}
