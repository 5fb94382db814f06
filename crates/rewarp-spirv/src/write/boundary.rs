//! Turns the values that cross a module's boundary from and into the types that they are declared with.

use std::slice::Iter;

use rewarp_ir::{AddressSpace, Declared, Diagnostic, Opaque, Type, Value};
use rspirv::dr::Operand;
use rspirv::spirv::{AccessQualifier, Capability, Decoration, MemoryAccess, Op, StorageClass, Word};

use super::emit::{Emitter, Handle};
use super::output::{Output, ids};
use crate::Outcome;

pub(super) fn storage_class(space: AddressSpace) -> StorageClass {
    match space {
        AddressSpace::Private => StorageClass::Function,
        AddressSpace::Global => StorageClass::CrossWorkgroup,
        AddressSpace::Constant => StorageClass::UniformConstant,
        AddressSpace::Local => StorageClass::Workgroup,
        AddressSpace::Generic => StorageClass::Generic,
    }
}

/// Whether the generic address of a pointer into this space may differ from the pointer.
fn has_window(space: AddressSpace) -> bool {
    matches!(space, AddressSpace::Private | AddressSpace::Local)
}

impl Output {
    fn opaque(&mut self, opaque: Opaque) -> Word {
        let (op, capability) = match opaque {
            Opaque::Image(image) => return self.image(image),
            Opaque::Sampler => (Op::TypeSampler, Capability::Kernel),
            Opaque::Event => (Op::TypeEvent, Capability::Kernel),
            Opaque::DeviceEvent => (Op::TypeDeviceEvent, Capability::DeviceEnqueue),
            Opaque::Queue => (Op::TypeQueue, Capability::DeviceEnqueue),
            Opaque::ReserveId => (Op::TypeReserveId, Capability::Pipes),
            Opaque::Pipe { .. } => (Op::TypePipe, Capability::Pipes),
        };
        self.require(capability);
        let writes = if let Opaque::Pipe { writes } = opaque { Some(writes) } else { None };
        let access = writes.map(|writes| if writes { AccessQualifier::WriteOnly } else { AccessQualifier::ReadOnly });
        self.declare(op, None, access.into_iter().map(Operand::from).collect())
    }

    pub fn declared(&mut self, declared: &Declared) -> Word {
        match declared {
            Declared::Void => self.void(),
            Declared::Scalar(ty) => self.ty(*ty),
            Declared::Half => {
                self.require(Capability::Float16);
                self.declare(Op::TypeFloat, None, vec![16u32.into()])
            }
            Declared::Opaque(opaque) => self.opaque(*opaque),
            Declared::Pointer(space, pointee) => {
                let pointee = self.declared(pointee);
                self.pointer(storage_class(*space), pointee)
            }
            &Declared::ByValue { space, size, align } => {
                let aggregate = self.aggregate(size, align);
                self.pointer(storage_class(space), aggregate)
            }
            Declared::Block => self.pointer_to(StorageClass::Generic, Type::I8),
            Declared::Vector(lane, count) => {
                if *count > 4 {
                    self.require(Capability::Vector16);
                }
                let lane = self.declared(lane);
                self.declare(Op::TypeVector, None, vec![Operand::IdRef(lane), (*count).into()])
            }
            Declared::Array(element, count) => {
                let operands = [self.declared(element), self.constant(Type::I64, *count)];
                self.declare(Op::TypeArray, None, ids(&operands))
            }
            Declared::Struct { fields, is_packed } => {
                let fields: Vec<Word> = fields.iter().map(|field| self.declared(field)).collect();
                if !is_packed {
                    return self.declare(Op::TypeStruct, None, ids(&fields));
                }
                if !self.packed.contains_key(&fields) {
                    let id = self.unique(Op::TypeStruct, None, ids(&fields));
                    self.decorate(id, Decoration::CPacked, None);
                    self.packed.insert(fields.clone(), id);
                }
                self.packed[&fields]
            }
        }
    }
}

impl Emitter<'_> {
    /// Gives the next of `values` the leaves of `id`.
    pub fn take_apart(&mut self, id: Word, declared: &Declared, values: &mut Iter<Value>) {
        if let Some(members) = declared.members() {
            for (member, index) in members.into_iter().zip(0u32..) {
                let ty = self.out.declared(member);
                let part = self.emit(Op::CompositeExtract, ty, vec![Operand::IdRef(id), index.into()]);
                self.take_apart(part, member, values);
            }
            return;
        }
        let Some(&value) = values.next() else { return };
        self.values[value] = match *declared {
            Declared::Opaque(Opaque::Image(image)) => {
                self.handles.insert(value, Handle::Image(id, image));
                return;
            }
            Declared::Opaque(Opaque::Sampler) => {
                self.handles.insert(value, Handle::Sampler(id));
                return;
            }
            Declared::Opaque(opaque) => {
                let size = self.module.pointer_type();
                let bits = self.reinterpret(id, declared, &Declared::Scalar(size));
                self.opaques.insert(value, (opaque, id));
                if size == Type::I64 { bits } else { self.scalar(Op::UConvert, Type::I64, &[bits]) }
            }
            Declared::Half => self.scalar(Op::Bitcast, Type::I16, &[id]),
            Declared::Pointer(space, _) | Declared::ByValue { space, .. } => {
                let pointer = if has_window(space) {
                    let bytes = self.cast(Op::Bitcast, id, &Declared::bytes_in(space));
                    self.cast(Op::PtrCastToGeneric, bytes, &Declared::bytes_in(AddressSpace::Generic))
                } else {
                    id
                };
                self.scalar(Op::ConvertPtrToU, Type::I64, &[pointer])
            }
            _ => id,
        };
    }

    /// Makes one value of the next of `values`.
    pub fn put_together(&mut self, declared: &Declared, values: &mut Iter<Value>) -> Outcome<Word> {
        if let Some(members) = declared.members() {
            let ty = self.out.declared(declared);
            let mut whole = self.out.declare(Op::Undef, Some(ty), Vec::new());
            for (member, index) in members.into_iter().zip(0u32..) {
                let part = self.put_together(member, values)?;
                whole = self.emit(Op::CompositeInsert, ty, [ids(&[part, whole]), vec![index.into()]].concat());
            }
            return Ok(whole);
        }
        let &value = values.next().expect("a declaration has the leaves of its signature");
        Ok(match *declared {
            Declared::Opaque(Opaque::Image(wanted)) => match self.image_of(value)? {
                (id, image) if image == wanted => id,
                _ => return Err(Diagnostic::invalid("an image is passed as one of another type")),
            },
            Declared::Opaque(Opaque::Sampler) => self.sampler(value)?,
            Declared::Opaque(wanted) => match self.opaques.get(&value) {
                Some(&(opaque, id)) if opaque == wanted => id,
                _ => {
                    let (size, bits) = (self.module.pointer_type(), self.value(value)?);
                    let bits = if size == Type::I64 { bits } else { self.scalar(Op::UConvert, size, &[bits]) };
                    self.reinterpret(bits, &Declared::Scalar(size), declared)
                }
            },
            Declared::Block => self.block(value)?,
            Declared::Half => {
                let bits = self.value(value)?;
                self.cast(Op::Bitcast, bits, declared)
            }
            Declared::Pointer(space, _) | Declared::ByValue { space, .. } => {
                let address = self.value(value)?;
                if self.func.as_constant(value) == Some(0) {
                    let ty = self.out.declared(declared);
                    return Ok(self.out.declare(Op::ConstantNull, Some(ty), Vec::new()));
                }
                if !has_window(space) {
                    return Ok(self.cast(Op::ConvertUToPtr, address, declared));
                }
                let generic = self.cast(Op::ConvertUToPtr, address, &Declared::bytes_in(AddressSpace::Generic));
                let bytes = self.cast(Op::GenericCastToPtr, generic, &Declared::bytes_in(space));
                self.cast(Op::Bitcast, bytes, declared)
            }
            _ => self.value(value)?,
        })
    }

    pub fn cast(&mut self, op: Op, value: Word, to: &Declared) -> Word {
        let ty = self.out.declared(to);
        self.emit(op, ty, ids(&[value]))
    }

    pub fn load_declared(&mut self, pointer: Word, declared: &Declared, align: u32) -> Word {
        let ty = self.out.declared(declared);
        self.emit(Op::Load, ty, vec![Operand::IdRef(pointer), MemoryAccess::ALIGNED.into(), align.into()])
    }

    pub fn store_declared(&mut self, pointer: Word, value: Word, align: u32) {
        self.statement(Op::Store, [ids(&[pointer, value]), vec![MemoryAccess::ALIGNED.into(), align.into()]].concat());
    }

    /// No instruction casts an opaque type, but OpenCL C gives each the size of a pointer, so memory does.
    fn reinterpret(&mut self, value: Word, from: &Declared, to: &Declared) -> Word {
        let (ty, align) = (self.out.declared(from), self.module.pointer_type().bytes());
        let slot = self.local_variable(ty, align);
        self.store_declared(slot, value, align);
        let pointer = self.cast(Op::Bitcast, slot, &Declared::Pointer(AddressSpace::Private, to.clone().into()));
        self.load_declared(pointer, to, align)
    }

    /// The kernel whose address `value` is.
    fn block(&mut self, value: Value) -> Outcome<Word> {
        let number = self.func.as_constant(value);
        let id = self.out.functions.iter().find(|(id, _)| Some(id.number()) == number).map(|(_, &word)| word);
        id.ok_or_else(|| {
            Diagnostic::unsupported("an enqueued block must be a kernel of the module, not a choice of them")
        })
    }
}
