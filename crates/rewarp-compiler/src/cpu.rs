//! Compiles kernels for a CPU.

use std::collections::HashSet;

use rewarp_abi::{CompiledKernel, ENTRY_PREFIX, Effort, FailureKind, Variant};
use rewarp_ir::{Body, Diagnostic, Function, FunctionId, Location, Positions};
use rewarp_llvm::cpu::{Output, Processor};
use rewarp_simd::{Segmented, Target, Vectorised, segment};

use crate::Program;
use crate::program::Resolved;

/// How far to take kernels on their way to a CPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// One thread's IR, after inlining.
    Ir,
    /// A whole block's vector IR.
    VectorIr,
    Llvm,
    Assembly,
    Object,
}

impl Resolved {
    fn body(&self, kernel: FunctionId) -> Result<Function, Diagnostic> {
        let data = &self.module.functions[kernel];
        match &data.body {
            Body::Read(body) => Ok(Function::clone(body)),
            _ => Err(Diagnostic::new(
                FailureKind::UndefinedSymbol,
                format!("the kernel `{}` is only declared", data.name),
            )
            .help("link the module that defines it; it must contain PTX")),
        }
    }
}

impl Program {
    /// Gives what `finish` makes of a kernel's segments, and the places in the source that it refers to.
    fn with_segments<T>(
        &self,
        kernel: &str,
        target: Target,
        finish: impl FnOnce(Segmented) -> Result<T, Diagnostic>,
    ) -> Result<(T, Positions), Diagnostic> {
        self.require_portable()?;
        let id = self.kernel(kernel)?;
        let resolved = self.resolve(&[id])?;
        let finished = finish(segment(&resolved.module, id, &resolved.addressed, resolved.body(id)?, target)?)?;
        Ok((finished, resolved.module.positions))
    }

    fn vectorised(
        &self,
        kernel: &str,
        variant: &Variant,
        processor: &Processor,
    ) -> Result<(Vectorised, Positions), Diagnostic> {
        self.with_segments(kernel, Target { variant, vectors: processor.vectors }, |segments| segments.vectorise())
    }

    /// Lists, by source line, how many threads run together, and what becomes a gather, a scatter or a masked region.
    pub fn explain(&self, kernel: &str, variant: &Variant) -> Result<String, Diagnostic> {
        let target = Target { variant, vectors: Processor::new(variant.cpu.as_deref())?.vectors };
        let (remarks, positions) = self.with_segments(kernel, target, |segments| Ok(segments.explain()))?;
        let place = |location: Location| match location.position.map(|id| &positions[id]) {
            Some(position) => format!("{}:{}", position.file, position.line),
            None => format!("line {}", location.line),
        };
        let mut seen = HashSet::new();
        let lines = remarks.iter().map(|remark| {
            let why = remark.why.map(|(location, why)| format!("    because at {} {why}\n", place(location)));
            format!("  {}: {}\n{}", place(remark.location), remark.what, why.unwrap_or_default())
        });
        Ok(format!("kernel {kernel}\n{}", lines.filter(|line| seen.insert(line.clone())).collect::<String>()))
    }

    /// Says why a kernel cannot run, if it cannot. Quicker than compiling it.
    pub fn check(&self, kernel: &str) -> Result<(), Diagnostic> {
        let variant = Variant { effort: Effort::Quick, ..Variant::default() };
        self.with_segments(kernel, Target { variant: &variant, vectors: Processor::new(None)?.vectors }, |_| Ok(()))
            .map(drop)
    }

    /// Makes the machine code that the runtime loads.
    pub fn compile(&self, kernel: &str, variant: &Variant) -> Result<CompiledKernel, Diagnostic> {
        if variant.offload {
            self.require_portable()?;
            let object = self.to_spirv(&[kernel], crate::SpirvOptions { sub_groups: false, offloaded: true })?;
            return Ok(CompiledKernel { object, ..CompiledKernel::default() });
        }
        let processor = Processor::new(variant.cpu.as_deref())?;
        let (Vectorised { function, frame_bytes, local_bytes, uses_stack, waits, sites }, positions) =
            self.vectorised(kernel, variant, &processor)?;
        let object = processor.compile(
            &[(&format!("{ENTRY_PREFIX}{kernel}"), &function)],
            variant.debug.then_some(&positions),
            variant.effort,
            Output::Object,
        )?;
        Ok(CompiledKernel { object, frame_bytes, local_bytes, uses_stack, waits, sites })
    }

    /// One file with these kernels at a stage of compilation for a CPU.
    pub fn emit(&self, kernels: &[&str], variant: &Variant, stage: Stage) -> Result<Vec<u8>, Diagnostic> {
        let processor = Processor::new(variant.cpu.as_deref())?;
        let function = |kernel: &&str| match (stage, self.kernel(kernel)?) {
            (Stage::Ir, id) => self.resolve(&[id])?.body(id),
            _ => Ok(self.vectorised(kernel, variant, &processor)?.0.function),
        };
        let functions: Vec<Function> = kernels.iter().map(function).collect::<Result<_, _>>()?;
        let output = match stage {
            Stage::Ir | Stage::VectorIr => {
                let texts =
                    kernels.iter().zip(&functions).map(|(kernel, function)| format!("; {kernel}\n{function}\n"));
                return Ok(texts.collect::<String>().into_bytes());
            }
            Stage::Llvm => Output::Llvm,
            Stage::Assembly => Output::Assembly,
            Stage::Object => Output::Object,
        };
        let names: Vec<String> = kernels.iter().map(|kernel| format!("{ENTRY_PREFIX}{kernel}")).collect();
        processor.compile(
            &names.iter().map(String::as_str).zip(&functions).collect::<Vec<_>>(),
            None,
            variant.effort,
            output,
        )
    }
}
