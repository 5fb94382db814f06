//! Spells imports, exports, and the calls that stay OpenCL's own instructions.

use rewarp_ir::{
    Declared, Diagnostic, FunctionId, InstData, Link, Module, PARAMETER_METADATA, Prototype, Role, Space, Symbol, Type,
};
use rspirv::dr::{self, Instruction, Operand};
use rspirv::grammar::INSTRUCTION_TABLE;
use rspirv::spirv::{BuiltIn, Capability, Decoration, FunctionControl, LinkageType, Op, Word};
use rustc_hash::FxHashMap;

use super::emit::{Emitter, NAME_LIMIT, check_limits};
use super::output::{Output, ids, plain};
use crate::Outcome;

/// Where a return value waits for its function's end.
pub(super) const RESULT_ALIGN: u32 = 8;

/// Each function gets a copy of the local variables that it uses, so no two that may run together may use the same.
pub(super) fn refuse_common_variables(module: &Module, functions: &[FunctionId]) -> Outcome<()> {
    let Some(linkage) = &module.linkage else { return Ok(()) };
    let has_imports = linkage.functions.values().any(|(role, _)| *role == Role::Function(Link::Import));
    let mut users = FxHashMap::default();
    for &id in functions.iter().filter(|id| has_imports || matches!(linkage.functions[id].0, Role::Function(_))) {
        // clang repeats each kernel as a function, which is an alternative to it.
        let user = module.functions[id].name.trim_start_matches("__clang_ocl_kern_imp_");
        for variable in module.reach([Symbol::Function(id)]).variables {
            let data = &module.variables[variable];
            let is_users = data.storage.space() == Space::Shared && !data.name.starts_with("__opencl_");
            if let Some(other) = users.insert(variable, user).filter(|&other| is_users && other != user) {
                let message = format!("both `{other}` and `{user}` use `{}`, which is in local memory", data.name);
                return Err(Diagnostic::unsupported(message).help("declare it in the kernel, and pass its address"));
            }
        }
    }
    Ok(())
}

impl Output {
    pub fn link(&mut self, target: Word, name: &str, link: Link) -> Outcome<()> {
        check_limits(name, 0)?;
        self.require(Capability::Linkage);
        let kind = match link {
            Link::Export => LinkageType::Export,
            Link::Import => LinkageType::Import,
            Link::Merged => {
                self.require_extension("SPV_KHR_linkonce_odr");
                LinkageType::LinkOnceODR
            }
        };
        let operands = vec![Operand::IdRef(target), Decoration::LinkageAttributes.into(), name.into(), kind.into()];
        self.module.annotations.push(plain(Op::Decorate, operands));
        self.name(target, name);
        Ok(())
    }

    pub fn parameters(&mut self, prototype: &Prototype) -> Vec<Instruction> {
        let declare = |param: &Declared| {
            let id = self.id();
            if let Declared::ByValue { align, .. } = *param {
                self.pass_by_value(id, align);
            }
            Instruction::new(Op::FunctionParameter, Some(self.declared(param)), Some(id), Vec::new())
        };
        prototype.params.iter().map(declare).collect()
    }

    /// A function without its blocks.
    pub fn function(&mut self, id: Word, result: &Declared, parameters: Vec<Instruction>) -> dr::Function {
        let result = self.declared(result);
        let types: Vec<Word> =
            [result].into_iter().chain(parameters.iter().filter_map(|inst| inst.result_type)).collect();
        let operands =
            vec![FunctionControl::NONE.into(), Operand::IdRef(self.declare(Op::TypeFunction, None, ids(&types)))];
        let (def, end) =
            (Instruction::new(Op::Function, Some(result), Some(id), operands), plain(Op::FunctionEnd, Vec::new()));
        dr::Function { def: Some(def), end: Some(end), parameters, blocks: Vec::new() }
    }

    fn import(&mut self, name: &str, prototype: &Prototype) -> Outcome<Word> {
        if let Some(&known) = self.imports.get(name) {
            return Ok(known);
        }
        check_limits(name, prototype.params.len())?;
        let (id, parameters) = (self.id(), self.parameters(prototype));
        let function = self.function(id, &prototype.result, parameters);
        self.module.functions.push(function);
        self.link(id, name, Link::Import)?;
        self.imports.insert(name.to_owned(), id);
        Ok(id)
    }
}

impl Emitter<'_> {
    /// Keeps what the source said about a kernel's parameters, in the Khronos translator's strings.
    pub fn describe_parameters(&mut self) {
        let data = &self.module.functions[self.kernel.id];
        for (parameter, &id) in data.kernel.iter().flat_map(|kernel| &kernel.parameters).zip(&self.parameters) {
            self.out.name(id, &parameter.name);
        }
        for kind in PARAMETER_METADATA {
            let Some(texts) =
                self.module.linkage.as_ref().and_then(|linkage| linkage.metadata.get(&(self.kernel.id, kind)))
            else {
                continue;
            };
            let string = texts.iter().fold(format!("{kind}.{}.", data.name), |string, text| string + text + ",");
            if !texts.is_empty() && string.len() < NAME_LIMIT && !string.contains('\0') {
                self.out.declare(Op::String, None, vec![string.into()]);
            }
        }
    }

    /// Gives the results their values.
    pub fn declared_call(&mut self, name: &str, (role, prototype): &(Role, Prototype), data: &InstData) -> Outcome<()> {
        let (mut args, mut results) = (data.args.iter(), data.results.iter());
        let operands = prototype.params.iter().map(|param| self.put_together(param, &mut args));
        let mut operands: Vec<Word> = operands.collect::<Outcome<_>>()?;
        self.describe_block(prototype, data, &mut operands)?;
        let op = match *role {
            Role::Arguments => {
                for (index, param) in prototype.result.members().into_iter().flatten().enumerate() {
                    self.take_apart(self.parameters[index], param, &mut results);
                }
                return Ok(());
            }
            Role::Result => {
                self.store_declared(self.result.unwrap_or_default(), operands[0], RESULT_ALIGN);
                return Ok(());
            }
            Role::Query => {
                let builtin: BuiltIn = name.parse().expect("queries have the names of SPIR-V's built-in variables");
                operands.push(self.out.builtin(builtin, &prototype.result));
                Op::Load
            }
            Role::Instruction(instruction, scope) if !self.out.is_spir => {
                operands.splice(0..0, scope.map(|scope| self.out.constant(Type::I32, scope.into())));
                let grammar = INSTRUCTION_TABLE.iter().find(|grammar| grammar.opname == instruction);
                let grammar = grammar.expect("built-ins have the names of SPIR-V's instructions");
                self.out.require(grammar.capabilities[0]);
                if prototype.result == Declared::Void {
                    self.statement(grammar.opcode, ids(&operands));
                    return Ok(());
                }
                grammar.opcode
            }
            _ => {
                operands.insert(0, self.out.import(name, prototype)?);
                Op::FunctionCall
            }
        };
        let ty = self.out.declared(&prototype.result);
        let result = self.emit(op, ty, ids(&operands));
        self.take_apart(result, &prototype.result, &mut results);
        Ok(())
    }
}
