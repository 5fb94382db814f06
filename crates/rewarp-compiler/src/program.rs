//! A program: images read and linked into one module.

use std::sync::Arc;

use rewarp_abi::FailureKind;
use rewarp_ir::passes::inline_calls;
use rewarp_ir::{Body, BodyReader, Diagnostic, FunctionId, Module, Op, Symbol};

/// The bytes of a file, and the name that messages call it by.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    pub name: &'a str,
    pub bytes: &'a [u8],
}

impl Image<'_> {
    /// Whether this is a fatbin or an ELF file.
    pub(crate) fn is_container(&self) -> bool {
        [b"\x7fELF", b"\x50\xed\x55\xba"].iter().any(|magic| self.bytes.starts_with(*magic))
    }
}

pub struct Program {
    pub(crate) module: Module,
    /// For a format whose bodies are read on demand.
    pub(crate) reader: Option<Box<dyn BodyReader>>,
    pub(crate) is_opencl: bool,
}

/// A copy of the module in which all that some kernels need has been read and inlined.
pub(crate) struct Resolved {
    pub module: Module,
    /// The functions that an indirect call might reach.
    pub addressed: Vec<FunctionId>,
}

impl Program {
    /// Reads and links PTX, LLVM IR, SPIR-V, fatbins, cubins and executables. Of several versions of the same code it takes the best for
    /// `architecture`, where 86 is `sm_86`. An image without usable code is skipped if another has some.
    pub fn load(images: &[Image], architecture: u32) -> Result<Program, Diagnostic> {
        if images.iter().any(Image::is_spirv) {
            return Program::from_spirv(images, Default::default());
        }
        if images.iter().any(Image::is_llvm) {
            return Program::from_llvm(images, &crate::ReadOptions { architecture, ..Default::default() });
        }
        let (mut sources, mut skipped) = (Vec::new(), None);
        for image in images {
            match rewarp_ptx::extract(image.bytes, architecture) {
                Ok(found) => sources.extend(found.into_iter().map(|source| named(source, image))),
                Err(error) if error.kind == FailureKind::NoUsableCode => skipped = skipped.or(Some(error)),
                Err(error) => return Err(error),
            }
        }
        if let Some(error) = skipped.filter(|_| sources.is_empty()) {
            return Err(error);
        }
        let (module, reader) = rewarp_ptx::read(sources)?;
        Ok(Program { module, reader: Some(Box::new(reader)), is_opencl: false })
    }

    pub(crate) fn kernel(&self, name: &str) -> Result<FunctionId, Diagnostic> {
        self.module.kernel_named(name).ok_or_else(|| {
            Diagnostic::new(FailureKind::UndefinedSymbol, format!("there is no kernel called `{name}`"))
                .help("`rewarp inspect` lists the kernels")
        })
    }

    pub(crate) fn read_body(&self, module: &mut Module, id: FunctionId) -> Result<(), Diagnostic> {
        if let (Body::Unread { .. }, Some(reader)) = (&module.functions[id].body, &self.reader) {
            module.functions[id].body = Body::Read(Arc::new(reader.read(&self.module, id, &mut module.positions)?));
        }
        Ok(())
    }

    /// Fails if any body is malformed. What is well formed but not supported fails only the kernels that reach it.
    pub(crate) fn check_syntax(&self) -> Result<(), Diagnostic> {
        let mut module = self.module.clone();
        let mut errors = self.module.functions.keys().filter_map(|id| self.read_body(&mut module, id).err());
        errors.find(|error| error.kind == FailureKind::InvalidSource).map_or(Ok(()), Err)
    }

    fn read_reached(&self, module: &mut Module, roots: &[FunctionId]) -> Result<Vec<FunctionId>, Diagnostic> {
        let reached = self.module.reach(roots.iter().map(|&id| Symbol::Function(id))).functions;
        reached.iter().try_for_each(|&id| self.read_body(module, id))?;
        Ok(reached)
    }

    pub(crate) fn resolve(&self, kernels: &[FunctionId]) -> Result<Resolved, Diagnostic> {
        let mut module = self.module.clone();
        let reached = self.read_reached(&mut module, kernels)?;
        let calls_indirectly = reached.iter().any(|&id| operations(&module, id).any(|op| op == Op::CallIndirect));
        let addressed = if calls_indirectly { self.addressed_functions(&mut module) } else { Vec::new() };
        self.read_reached(&mut module, &addressed)?;
        inline_calls(&mut module, &[kernels, &addressed].concat());
        Ok(Resolved { module, addressed })
    }

    /// A function's address may arrive through memory, even from another kernel, so the whole module counts.
    fn addressed_functions(&self, module: &mut Module) -> Vec<FunctionId> {
        let is_function = |symbol: &Symbol| matches!(symbol, Symbol::Function(_));
        let mut symbols: Vec<Symbol> =
            module.variables.values().flat_map(|it| &it.addresses).map(|it| it.target).collect();
        for id in self.module.functions.keys().filter(|&id| self.module.references(id).iter().any(is_function)) {
            // A body that cannot be read cannot run either, so it hands out no address.
            if self.read_body(module, id).is_ok() {
                symbols.extend(
                    operations(module, id)
                        .filter_map(|op| if let Op::Address(symbol) = op { Some(symbol) } else { None }),
                );
            }
        }
        let is_callable = |id: FunctionId| {
            module.functions[id].kernel.is_none() && !matches!(module.functions[id].body, Body::External)
        };
        let callable = |symbol| if let Symbol::Function(id) = symbol { is_callable(id).then_some(id) } else { None };
        let mut addressed: Vec<FunctionId> = symbols.into_iter().filter_map(callable).collect();
        addressed.sort();
        addressed.dedup();
        addressed
    }
}

fn operations(module: &Module, id: FunctionId) -> impl Iterator<Item = Op> + '_ {
    let body = if let Body::Read(body) = &module.functions[id].body { Some(body) } else { None };
    body.into_iter().flat_map(|body| body.instructions()).map(|data| data.op)
}

/// Plain text goes by its file's name; what a container holds keeps its own.
fn named(source: rewarp_ptx::Source, image: &Image) -> rewarp_ptx::Source {
    if image.is_container() || image.name.is_empty() {
        source
    } else {
        rewarp_ptx::Source { name: image.name.to_owned(), ..source }
    }
}
