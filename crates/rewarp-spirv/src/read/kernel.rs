//! Entry points. Each becomes a kernel that loads its parameters and calls the function.

use std::sync::Arc;

use rewarp_abi::{LaunchBounds, Parameter, ParameterKind};
use rewarp_ir::{
    Access, Diagnostic, Function, FunctionData, Kernel, Op, Opaque, Role, Signature, Space, Storage, Symbol,
    Terminator, Type, Value, Values, VariableData,
};
use rewarp_opencl::{involves_sub_groups, plain_name};
use rspirv::spirv::{self, BuiltIn, Decoration, ExecutionMode};
use rustc_hash::FxHashSet;
use smallvec::smallvec;

use super::binary::{Id, Instruction};
use super::function::{Body, Formal};
use super::memory::Place;
use super::types::Kind;
use super::{EntryPoint, Reader};
use crate::Outcome;

const PARAMETER_BYTES_LIMIT: u64 = 32764;

impl Reader<'_> {
    pub(super) fn add_kernel(&mut self, entry: &EntryPoint) -> Outcome<()> {
        if self.kernels.contains_key(&entry.name) {
            return Err(Diagnostic::invalid(format!("two kernels are named `{}`", entry.name)));
        }
        let ((bounds, sub_group), formals) = (self.bounds(entry.function)?, self.formals(entry.function)?);
        let callee = self.function_id(entry.function)?;
        let mut func = Function::new(&[]);
        let mut body = Body::new(self, &mut func);
        let (mut parameters, mut args) = (Vec::new(), Values::new());
        for (index, formal) in formals.iter().enumerate() {
            args.extend(body.parameter(formal, index + 1 == formals.len(), &mut parameters)?);
        }
        let results = body.reader.module.functions[callee].signature.results.clone();
        body.b.inst(Op::Call(callee), &args, &results);
        body.b.terminate(Terminator::Return(Values::new()));
        let (name, kernel) = (entry.name.clone(), Kernel { parameters, bounds });
        let id = if self.module.linkage.is_some() {
            self.expose(entry.function, name, kernel, Role::Kernel(sub_group))?
        } else {
            let (signature, body) = (Signature::default(), rewarp_ir::Body::Read(Arc::new(func)));
            self.module.functions.push(FunctionData { name, signature, kernel: Some(kernel), body })
        };
        self.kernels.insert(entry.name.clone(), id);
        Ok(())
    }

    pub(super) fn mentions_sub_groups(&self) -> bool {
        let ops: FxHashSet<_> = self.instructions.iter().map(|inst| inst.op).collect();
        let decorated = |&id: &Id| {
            let builtin = self.decoration_word(id, Decoration::BuiltIn).and_then(BuiltIn::from_u32);
            builtin.map_or_else(|| plain_name(&self.name(id, "")).to_owned(), |builtin| format!("{builtin:?}"))
        };
        let is_sub_group_barrier = |inst: &Instruction| {
            inst.op == spirv::Op::ControlBarrier
                && inst.words.first().is_some_and(|&scope| self.number(scope) != Ok(spirv::Scope::Workgroup as u64))
        };
        ops.iter()
            .map(|op| format!("{op:?}"))
            .chain(self.decorations.keys().map(decorated))
            .any(|name| involves_sub_groups(&name))
            || self.instructions.iter().any(is_sub_group_barrier)
    }

    /// With the size of sub-group that the kernel requires.
    fn bounds(&self, function: Id) -> Outcome<(LaunchBounds, Option<u32>)> {
        let (mut bounds, mut sub_group) = (LaunchBounds::default(), None);
        for mut inst in self.modes.get(&function).into_iter().flatten().copied() {
            let Some(mode) = ExecutionMode::from_u32(inst.word()?) else { continue };
            let is_supported = match mode {
                ExecutionMode::LocalSize => bounds.required_threads.insert(inst.take()?) != &[0; 3],
                ExecutionMode::LocalSizeId => {
                    let [x, y, z] = inst.take()?.map(|id| self.number(id));
                    bounds.required_threads.insert([x? as u32, y? as u32, z? as u32]) != &[0; 3]
                }
                ExecutionMode::MaxWorkgroupSizeINTEL => bounds.max_threads.insert(inst.take()?) != &[0; 3],
                ExecutionMode::SubgroupSize => *sub_group.insert(inst.word()?) == 32 || !self.has_sub_groups,
                ExecutionMode::Initializer
                | ExecutionMode::Finalizer
                | ExecutionMode::DenormFlushToZero
                | ExecutionMode::RoundingModeRTZ
                | ExecutionMode::RoundingModeRTPINTEL
                | ExecutionMode::RoundingModeRTNINTEL => false,
                _ => true,
            };
            if !is_supported {
                let error =
                    Diagnostic::unsupported(format!("this use of the execution mode `{mode:?}` is not supported"));
                return Err(error.note("sub-groups have 32 work-items, and arithmetic is IEEE's default"));
            }
        }
        Ok((bounds, sub_group))
    }
}

impl Body<'_, '_> {
    /// Adds the kernel's parameter for `formal`, and gives what the function is passed.
    fn parameter(&mut self, formal: &Formal, is_last: bool, parameters: &mut Vec<Parameter>) -> Outcome<Values> {
        let ty = formal.by_value.unwrap_or(formal.ty);
        let layout = self.reader.types.get(ty)?;
        let space = self.reader.types.pointer(ty).ok().map(|pointer| pointer.0).filter(|_| formal.by_value.is_none());
        let kind = match layout.kind {
            _ if formal.by_value.is_some() => ParameterKind::Bytes,
            Kind::Scalar(ty, _) if ty.is_float() => ParameterKind::Float,
            Kind::Scalar(..) => ParameterKind::Integer,
            Kind::Pointer { .. } if space == Some(Space::Shared) => ParameterKind::Integer,
            Kind::Pointer { .. } => ParameterKind::Pointer,
            Kind::Opaque(Opaque::Image(image)) => ParameterKind::Image(image),
            Kind::Opaque(Opaque::Sampler) => ParameterKind::Sampler,
            _ => ParameterKind::Bytes,
        };
        let (size, mut align) = (layout.size, layout.align);
        if formal.by_value.is_some() {
            align = self.reader.alignment(formal.id, align)?;
        }
        let shared = match space {
            _ if self.reader.module.linkage.is_some() => None,
            Some(Space::Shared) => Some(self.dynamic_shared(formal.id)?),
            Some(Space::Local) => return Err(Diagnostic::invalid("a kernel's parameter points to private memory")),
            _ => None,
        };
        if let Some(start) = shared.filter(|_| is_last) {
            return Ok(smallvec![start]);
        }
        let offset = parameters.last().map_or(0, |last| last.offset + last.size).next_multiple_of(align);
        if u64::from(offset) + size > PARAMETER_BYTES_LIMIT {
            return Err(Diagnostic::unsupported(format!("the parameters take over {PARAMETER_BYTES_LIMIT} bytes")));
        }
        let address = self.b.op(Op::Address(Symbol::Parameter(parameters.len() as u32)), &[], Type::I32);
        let name = self.reader.name(formal.id, "parameter");
        parameters.push(Parameter { name, offset, size: size as u32, align, kind });
        let place = Place { address, access: Access::plain(Space::Parameter, align) };
        if formal.by_value.is_some() {
            return Ok(smallvec![self.private_copy(place, ty, align)?]);
        }
        let values = self.load(place, ty)?;
        Ok(shared.map_or(values.clone(), |start| smallvec![self.b.add(start, values[0])]))
    }

    fn dynamic_shared(&mut self, parameter: Id) -> Outcome<Value> {
        let align = self.reader.alignment(parameter, 16)?;
        let id = self.reader.module.variables.push(VariableData {
            name: format!("dynamic_shared{parameter}"),
            storage: Storage::DynamicShared,
            size: 0,
            align,
            initial: Vec::new(),
            addresses: Vec::new(),
        });
        Ok(self.variable_address(id))
    }
}
