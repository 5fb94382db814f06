//! Calls: decides what each callee is, and reads those of functions in the module.

use std::mem::{replace, swap};

use llvm_sys::LLVMValueKind;
use rewarp_abi::Service;
use rewarp_ir::{
    Body, Diagnostic, Function, FunctionData, Op, Signature, TEXTURE_INSTRUCTIONS, Terminator, Type, Values,
};

use super::function::{FunctionReader, one};
use super::handle::Node;
use super::layout::Flavour;
use super::{Result, intrinsic, library};
use crate::write::quoted;

pub enum Callee<'m> {
    Defined(Node<'m>),
    Indirect(Node<'m>),
    Assembly(Node<'m>),
    /// Has no effect.
    Hint,
    /// With what follows `llvm.`.
    Intrinsic(String),
    /// With what follows `llvm.nvvm.`.
    Nvvm(String),
    OpenCl(String),
    /// A function of C's library, or of NVIDIA's device library.
    Library(String),
    Service(String),
    Undefined(Node<'m>),
}

impl<'m> Callee<'m> {
    pub fn of(call: Node<'m>, flavour: Flavour) -> Option<Callee<'m>> {
        let mut callee = call.callee()?;
        while callee.kind() == LLVMValueKind::LLVMGlobalAliasValueKind {
            callee = callee.operands()[0];
        }
        if callee.kind() == LLVMValueKind::LLVMInlineAsmValueKind {
            return Some(Callee::Assembly(callee));
        }
        if !callee.is_function() {
            return Some(Callee::Indirect(callee));
        }
        if !callee.is_declaration() {
            return Some(Callee::Defined(callee));
        }
        let name = callee.name();
        let is_allocation = matches!(Service::named(&name), Some(Service::Malloc | Service::Free));
        Some(if intrinsic::is_hint(&name) {
            Callee::Hint
        } else if flavour == Flavour::Spir && rewarp_opencl::is_builtin(&name) {
            Callee::OpenCl(name)
        } else if library::provides(&name) {
            Callee::Library(name)
        } else if let Some(rest) = name.strip_prefix("llvm.nvvm.") {
            Callee::Nvvm(rest.to_owned())
        } else if let Some(rest) = name.strip_prefix("__nvvm_") {
            // clang's names, for languages that may not spell an intrinsic's.
            Callee::Nvvm(rest.replace('_', "."))
        } else if name == "__syncthreads" {
            Callee::Nvvm("barrier0".to_owned())
        } else if let Some(rest) = name.strip_prefix("llvm.") {
            Callee::Intrinsic(rest.to_owned())
        } else if Service::named(&name).is_some() && !(is_allocation && flavour == Flavour::Host) {
            Callee::Service(name)
        } else {
            Callee::Undefined(callee)
        })
    }
}

impl<'m> FunctionReader<'_, '_, 'm> {
    pub fn call(&mut self, call: Node<'m>) -> Result<Values> {
        let results = self.layout.types(call.ty())?;
        let values = match Callee::of(call, self.layout.flavour) {
            Some(Callee::Hint) | None => results.iter().map(|&ty| self.b.func.undefined(ty)).collect(),
            Some(Callee::Intrinsic(name)) => self.intrinsic(&name, call, &call.arguments())?,
            Some(Callee::Nvvm(name)) if is_texture_instruction(&name) => {
                self.outlined(call, format!("@llvm.nvvm.{name}"), |this| this.nvvm_intrinsic(&name, call))?
            }
            Some(Callee::Assembly(assembly))
                if assembly.assembly().split([' ', '\t', '\n', ';', '{']).any(is_texture_instruction) =>
            {
                let [text, constraints] =
                    [assembly.assembly(), assembly.constraints()].map(|text| quoted(text.as_bytes()));
                self.outlined(call, format!("asm sideeffect {text}, {constraints}"), |this| {
                    this.assembly(assembly, call)
                })?
            }
            Some(Callee::Nvvm(name)) => self.nvvm_intrinsic(&name, call)?,
            Some(Callee::Assembly(assembly)) => self.assembly(assembly, call)?,
            Some(Callee::OpenCl(name)) => self.opencl(&name, call, &results)?,
            Some(Callee::Library(name)) => self.library(&name, call)?,
            Some(Callee::Service(name)) => {
                let args = self.all_values(&call.arguments())?;
                self.call_service(&name, &args, &results)?
            }
            Some(Callee::Defined(function) | Callee::Undefined(function)) => {
                let id = self.reader.function(function)?;
                if function.value_type() != call.called_type() {
                    return Err(mismatch(call));
                }
                let args = self.fixed_arguments(call)?;
                self.b.inst(Op::Call(id), &args, &results)
            }
            Some(Callee::Indirect(pointer)) => {
                let mut args = self.int(pointer)?.resize(&mut self.b, 64, false).limbs;
                args.extend(self.fixed_arguments(call)?);
                self.b.inst(Op::CallIndirect, &args, &results)
            }
        };
        // Only its name says what a declared function is, and the declaration may be wrong.
        if !values.iter().map(|&value| self.b.ty(value)).eq(results) {
            return Err(mismatch(call));
        }
        Ok(values)
    }

    /// Reads a call into a function of its own, so that NVIDIA's GPUs can call `callee` instead.
    fn outlined(
        &mut self,
        call: Node<'m>,
        callee: String,
        read: impl FnOnce(&mut Self) -> Result<Values>,
    ) -> Result<Values> {
        let (arguments, results) = (call.arguments(), self.layout.types(call.ty())?);
        let args: Values = arguments.iter().map(|&argument| self.scalar(argument)).collect::<Result<_>>()?;
        let signature = Signature { params: args.iter().map(|&arg| self.b.ty(arg)).collect(), results };
        let mut body = Function::new(&signature.params);
        let passed =
            arguments.into_iter().zip(body.blocks[body.entry].params.iter().map(|&param| one(param))).collect();
        let outer = (replace(&mut self.values, passed), replace(&mut self.b.block, body.entry), self.carry.take());
        swap(self.b.func, &mut body);
        let values = read(self)?;
        let fits = values.iter().map(|&value| self.b.ty(value)).eq(signature.results.iter().copied());
        self.b.terminate(Terminator::Return(values));
        swap(self.b.func, &mut body);
        (self.values, self.b.block, self.carry) = outer;
        if !fits {
            return Err(mismatch(call));
        }
        let module = &mut self.reader.module;
        let id = module.functions.push(FunctionData {
            name: "$texture".to_owned(),
            signature,
            kernel: None,
            body: Body::Read(body.into()),
        });
        module.verbatim.push((id, callee));
        Ok(self.b.inst(Op::Call(id), &args, &module.functions[id].signature.results))
    }

    fn fixed_arguments(&mut self, call: Node<'m>) -> Result<Values> {
        if call.called_type().is_variadic() {
            return Err(Diagnostic::unsupported(
                "of the functions with variable arguments, only `printf` is supported",
            )
            .help("pass the arguments in an array"));
        }
        self.all_values(&call.arguments())
    }

    pub fn call_service(&mut self, name: &str, args: &[rewarp_ir::Value], results: &[Type]) -> Result<Values> {
        let params = args.iter().map(|&arg| self.b.ty(arg)).collect();
        let id = self.reader.external(name, Signature { params, results: results.to_vec() })?;
        Ok(self.b.inst(Op::Call(id), args, results))
    }
}

fn is_texture_instruction(word: &str) -> bool {
    word.split_once('.').is_some_and(|(opcode, _)| TEXTURE_INSTRUCTIONS.contains(&opcode))
}

pub fn mismatch(call: Node) -> Diagnostic {
    let name = call.callee().map(Node::name).unwrap_or_default();
    Diagnostic::invalid(format!("`{name}` is called as `{}`, which is not its type", call.called_type().text()))
}
