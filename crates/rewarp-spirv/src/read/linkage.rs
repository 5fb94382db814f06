//! What a module shows to the outside, when it is to stay in OpenCL's formats.

use rewarp_ir::{
    AddressSpace, Declared, Diagnostic, FunctionData, FunctionId, Kernel, Link, PARAMETER_METADATA, Prototype, Role,
    Signature, Type,
};
use rewarp_opencl::{Class, export, feature_of};
use rspirv::spirv::{Decoration, LinkageType, Op, StorageClass};

use super::Reader;
use super::binary::{Id, Instruction};
use super::function::Formal;
use super::types::Kind;
use crate::Outcome;

/// What the instruction belongs to, if only an OpenCL device has that.
pub(super) fn feature(inst: &Instruction) -> Option<&'static str> {
    match inst.op {
        Op::TypePipe | Op::TypeReserveId => Some(rewarp_opencl::PIPES),
        Op::TypeQueue | Op::TypeDeviceEvent => Some(rewarp_opencl::ENQUEUE),
        op if (Op::EnqueueMarker as u32..Op::BuildNDRange as u32).contains(&(op as u32)) => {
            feature_of(&format!("{op:?}"))
        }
        _ => None,
    }
}

pub(super) fn address_space(class: StorageClass) -> AddressSpace {
    match class {
        StorageClass::Function | StorageClass::Input => AddressSpace::Private,
        StorageClass::UniformConstant => AddressSpace::Constant,
        StorageClass::Workgroup => AddressSpace::Local,
        StorageClass::Generic => AddressSpace::Generic,
        _ => AddressSpace::Global,
    }
}

impl Reader<'_> {
    pub(super) fn link(&self, id: Id) -> Option<Link> {
        Some(match LinkageType::from_u32(*self.decoration(id, Decoration::LinkageAttributes)?.words.last()?)? {
            LinkageType::Import => Link::Import,
            LinkageType::Export => Link::Export,
            _ => Link::Merged,
        })
    }

    /// The Khronos translator keeps metadata in strings: its kind, the kernel, and for each parameter a text and a comma.
    pub(super) fn note_metadata(&mut self, string: &str) {
        if let Some((key, texts)) = string.rsplit_once('.').filter(|_| string.starts_with("kernel_arg_")) {
            self.parameter_texts.insert(key.to_owned(), texts.split_terminator(',').map(str::to_owned).collect());
        }
    }

    fn declared(&self, ty: Id) -> Outcome<Declared> {
        let data = self.types.get(ty)?;
        Ok(match data.kind {
            Kind::Void => Declared::Void,
            Kind::Scalar(_, Class::Half) => Declared::Half,
            Kind::Scalar(ty, class) if class != Class::BFloat => Declared::Scalar(ty),
            Kind::Opaque(opaque) => Declared::Opaque(opaque),
            Kind::Pointer { class, pointee } => {
                let is_simple = |&ty: &Id| {
                    let kind = self.types.get(ty).map(|data| &data.kind);
                    matches!(kind, Ok(Kind::Scalar(_, Class::Signed | Class::Float) | Kind::Opaque(_)))
                };
                let pointee =
                    pointee.filter(is_simple).map_or(Ok(Declared::Scalar(Type::I8)), |ty| self.declared(ty))?;
                Declared::Pointer(address_space(class), pointee.into())
            }
            Kind::Sequence { element, count: count @ (2..=4 | 8 | 16), is_vector: true } => {
                Declared::Vector(self.declared(element)?.into(), count as u32)
            }
            Kind::Sequence { element, count, is_vector: false } if data.leaves > 0 => {
                Declared::Array(self.declared(element)?.into(), count)
            }
            Kind::Struct(ref members) => Declared::Struct {
                fields: members.iter().map(|member| self.declared_member(member.ty)).collect::<Outcome<_>>()?,
                is_packed: self.decoration(ty, Decoration::CPacked).is_some(),
            },
            _ => return Err(undeclarable(ty)),
        })
    }

    fn declared_member(&self, ty: Id) -> Outcome<Declared> {
        if self.types.get(ty)?.leaves == 0 { Err(undeclarable(ty)) } else { self.declared(ty) }
    }

    /// The types have been found small enough to pass.
    pub(super) fn prototype(&self, function: Id, result: Id) -> Outcome<Prototype> {
        let parameter = |formal: Formal| match (formal.by_value, self.declared_member(formal.ty)?) {
            (Some(pointee), Declared::Pointer(space, _)) => {
                let data = self.types.get(pointee)?;
                Ok(Declared::ByValue { space, size: data.size, align: self.alignment(formal.id, data.align)? })
            }
            (_, declared) => Ok(declared),
        };
        let params = self.formals(function)?.into_iter().map(parameter).collect::<Outcome<_>>()?;
        Ok(Prototype { params, result: self.declared(result)? })
    }

    /// Adds a kernel, or an exported function, that calls `function`.
    pub(super) fn expose(&mut self, function: Id, name: String, kernel: Kernel, role: Role) -> Outcome<FunctionId> {
        let callee = self.function_id(function)?;
        let prototype = self.prototype(function, self.function_type(function)?.0)?;
        if matches!(role, Role::Kernel(_)) && prototype.result != Declared::Void {
            return Err(Diagnostic::invalid(format!("the kernel `{name}` must return nothing")));
        }
        let (signature, body) = (Signature::default(), rewarp_ir::Body::External);
        let id = self.module.functions.push(FunctionData { name, signature, kernel: Some(kernel), body });
        for kind in PARAMETER_METADATA {
            let texts = self.parameter_texts.get(&format!("{kind}.{}", self.module.functions[id].name));
            if let (Some(linkage), Some(texts)) =
                (&mut self.module.linkage, texts.filter(|texts| texts.len() == prototype.params.len()))
            {
                linkage.metadata.insert((id, kind), texts.clone());
            }
        }
        export(&mut self.module, id, callee, role, prototype);
        Ok(id)
    }

    pub(super) fn add_exports(&mut self) -> Outcome<()> {
        for inst in self.instructions.iter().filter(|inst| inst.op == Op::Function) {
            let [_, id] = { *inst }.take().map_err(|error| inst.blame(error))?;
            let Some(link) = self.link(id).filter(|&link| link != Link::Import) else { continue };
            // The Khronos translator also exports what each entry point calls, under the kernel's name.
            let name = self.name(id, "function");
            if !self.kernels.contains_key(&name) {
                self.expose(id, name, Kernel::default(), Role::Function(link)).map_err(|error| inst.blame(error))?;
            }
        }
        Ok(())
    }

    /// The kernel that enqueueing `function` runs.
    pub(super) fn block_kernel(&mut self, function: Id) -> Outcome<FunctionId> {
        let entry = self.entry_points.iter().find(|entry| entry.function == function);
        let name = entry.map_or_else(|| self.name(function, "block"), |entry| entry.name.clone());
        if let Some(&known) = self.kernels.get(&name) {
            return Ok(known);
        }
        let id = self.expose(function, name.clone(), Kernel::default(), Role::Kernel(None))?;
        self.kernels.insert(name, id);
        Ok(id)
    }
}

fn undeclarable(ty: Id) -> Diagnostic {
    Diagnostic::unsupported(format!("a value of the type %{ty} cannot pass between modules"))
        .help("pass a pointer to it")
}
