//! Spells addresses, loads, stores, atomics and fences.

use rewarp_ir::{Access, Atomic, Diagnostic, InstData, Ordering, Scope, Space, Storage, Symbol, Type, Value};
use rspirv::dr::{Instruction, Operand};
use rspirv::spirv::{self, Capability, Decoration, MemoryAccess, MemorySemantics, Op, StorageClass, Word};

use super::emit::Emitter;
use super::layout::Area;
use super::output::ids;
use crate::Outcome;

fn class_of(space: Space) -> StorageClass {
    match space {
        Space::Generic => StorageClass::Generic,
        Space::Global | Space::Constant => StorageClass::CrossWorkgroup,
        Space::Shared => StorageClass::Workgroup,
        Space::Local | Space::Parameter => StorageClass::Function,
    }
}

fn atomic_op(atomic: Atomic) -> Option<Op> {
    Some(match atomic {
        Atomic::Add => Op::AtomicIAdd,
        Atomic::And => Op::AtomicAnd,
        Atomic::Or => Op::AtomicOr,
        Atomic::Xor => Op::AtomicXor,
        Atomic::MinU => Op::AtomicUMin,
        Atomic::MinS => Op::AtomicSMin,
        Atomic::MaxU => Op::AtomicUMax,
        Atomic::MaxS => Op::AtomicSMax,
        Atomic::Exchange => Op::AtomicExchange,
        Atomic::CompareExchange => Op::AtomicCompareExchange,
        Atomic::Increment | Atomic::Decrement | Atomic::FAdd => return None,
    })
}

impl Emitter<'_> {
    /// `args` are the ids of the operands, and `ty` is the first result's type.
    pub fn memory(&mut self, data: &InstData, args: &[Word], ty: Type) -> Outcome<Vec<Word>> {
        use rewarp_ir::Op as Ir;
        Ok(vec![match data.op {
            Ir::Address(Symbol::Variable(id)) if self.module.variables[id].storage == Storage::DynamicShared => {
                let [dynamic, start] = [self.dynamic.unwrap_or_default(), self.start(Space::Shared)]
                    .map(|pointer| self.scalar(Op::ConvertPtrToU, Type::I64, &[pointer]));
                let distance = self.scalar(Op::ISub, Type::I64, &[dynamic, start]);
                self.scalar(Op::UConvert, ty, &[distance])
            }
            Ir::Address(Symbol::Variable(id)) => {
                let variable = self.out.global(self.module, id, 0)?;
                self.scalar(Op::ConvertPtrToU, ty, &[variable])
            }
            Ir::ToGeneric(space) => {
                let pointer = self.pointer(space, data.args[0], 0, Type::I8)?;
                let generic = self.out.pointer_to(StorageClass::Generic, Type::I8);
                let generic = self.emit(Op::PtrCastToGeneric, generic, ids(&[pointer]));
                self.scalar(Op::ConvertPtrToU, ty, &[generic])
            }
            Ir::InSpace(space) => {
                let generic = self.pointer(Space::Generic, data.args[0], 0, Type::I8)?;
                let specific = self.out.pointer_to(class_of(space), Type::I8);
                let cast = self.emit(
                    Op::GenericCastToPtrExplicit,
                    specific,
                    vec![Operand::IdRef(generic), class_of(space).into()],
                );
                let operands = [self.scalar(Op::ConvertPtrToU, Type::I64, &[cast]), self.out.constant(Type::I64, 0)];
                self.scalar(Op::INotEqual, ty, &operands)
            }
            Ir::Load(access) => {
                return (0..data.results.len()).map(|at| self.load(access, data.args[0], at as u32, ty)).collect();
            }
            Ir::Store(access) => {
                for (&value, at) in data.args[1..].iter().zip(0..) {
                    self.store(access, data.args[0], at, value)?;
                }
                return Ok(Vec::new());
            }
            Ir::Atomic(atomic, access) if let Some(op) = atomic_op(atomic) => {
                let mut operands = self.atomic_operands(access, data.args[0], ty)?;
                if atomic == Atomic::CompareExchange {
                    let failure = match access.ordering {
                        Ordering::Release => Ordering::Relaxed,
                        Ordering::AcquireRelease => Ordering::Acquire,
                        ordering => ordering,
                    };
                    operands.extend([self.ordering(failure, access.scope)[1], args[2]]);
                }
                operands.push(args[1]);
                self.scalar(op, ty, &operands)
            }
            Ir::Fence(ordering, scope) => {
                let operands = self.ordering(ordering, scope);
                self.statement(Op::MemoryBarrier, ids(&operands));
                return Ok(Vec::new());
            }
            op => return Err(Diagnostic::unsupported(format!("SPIR-V does not have `{op}`"))),
        }])
    }

    /// The scope, and the semantics for both local and global memory.
    pub fn ordering(&mut self, ordering: Ordering, scope: Scope) -> [Word; 2] {
        let scope = match scope {
            Scope::Block => spirv::Scope::Workgroup,
            Scope::Device => spirv::Scope::Device,
            Scope::System => spirv::Scope::CrossDevice,
        };
        let memories = MemorySemantics::WORKGROUP_MEMORY | MemorySemantics::CROSS_WORKGROUP_MEMORY;
        let semantics = match ordering {
            Ordering::Plain | Ordering::Invariant | Ordering::Volatile | Ordering::Relaxed => MemorySemantics::empty(),
            Ordering::Acquire => MemorySemantics::ACQUIRE | memories,
            Ordering::Release => MemorySemantics::RELEASE | memories,
            Ordering::AcquireRelease => MemorySemantics::ACQUIRE_RELEASE | memories,
            Ordering::Sequential => MemorySemantics::SEQUENTIALLY_CONSISTENT | memories,
        };
        [scope as u32, semantics.bits()].map(|number| self.out.constant(Type::I32, number.into()))
    }

    fn atomic_operands(&mut self, access: Access, address: Value, ty: Type) -> Outcome<Vec<Word>> {
        if ty.bits() == 64 {
            self.out.require(Capability::Int64Atomics);
        }
        let [scope, semantics] = self.ordering(access.ordering, access.scope);
        Ok(vec![self.pointer(access.space, address, 0, ty.as_int())?, scope, semantics])
    }

    /// Where shared or local addresses count from. Declares the array when it is first needed.
    fn start(&mut self, space: Space) -> Word {
        let layout = &self.kernel.layout;
        let (known, Area { size, align }) = match space {
            Space::Shared => (self.shared.or(self.dynamic.filter(|_| layout.shared.size == 0)), layout.shared),
            _ => (self.frame, layout.frame),
        };
        if let Some(known) = known {
            return known;
        }
        let array = self.out.array(Type::I8, size.into());
        if space == Space::Shared {
            let id = self.out.variable(StorageClass::Workgroup, array, align, None);
            // PoCL finds a kernel's local variables by this prefix.
            self.out.name(id, &format!("{}.shared", self.kernel.name));
            return *self.shared.insert(id);
        }
        let id = self.local_variable(array, align);
        *self.frame.insert(id)
    }

    pub fn local_variable(&mut self, ty: Word, align: u32) -> Word {
        let (id, pointer) = (self.out.id(), self.out.pointer(StorageClass::Function, ty));
        self.variables.push(Instruction::new(
            Op::Variable,
            Some(pointer),
            Some(id),
            vec![StorageClass::Function.into()],
        ));
        self.out.decorate(id, Decoration::Alignment, Some(align.into()));
        id
    }

    /// A pointer to the `ty` at `extra` bytes past an address.
    fn pointer(&mut self, space: Space, address: Value, extra: u32, ty: Type) -> Outcome<Word> {
        let (class, constant) = (class_of(space), self.func.as_constant(address));
        let pointer = self.out.pointer_to(class, ty);
        let (start, offset) = match space {
            Space::Generic | Space::Global | Space::Constant => {
                let address = self.value(address)?;
                let address = self.displace(address, extra);
                return Ok(self.emit(Op::ConvertUToPtr, pointer, ids(&[address])));
            }
            Space::Parameter => {
                let (offset, parameters) = (constant.unwrap_or(0) as u32, &self.kernel.kernel.parameters);
                let index = parameters.iter().rposition(|parameter| parameter.offset <= offset && parameter.size > 0);
                let index = index.ok_or_else(|| Diagnostic::invalid("a load is outside the kernel's parameters"))?;
                (
                    self.parameters[index],
                    self.out.constant(Type::I64, (offset - parameters[index].offset + extra).into()),
                )
            }
            Space::Shared | Space::Local => {
                let narrow = self.value(address)?;
                let offset = match constant {
                    Some(bits) => self.out.constant(Type::I64, Type::I32.signed(bits) as u64),
                    None => self.scalar(Op::SConvert, Type::I64, &[narrow]),
                };
                (self.start(space), self.displace(offset, extra))
            }
        };
        if space == Space::Shared && self.shared.is_some() && self.dynamic.is_some() {
            // The offset may lead from one object to the other, which only an integer may do.
            let start = self.scalar(Op::ConvertPtrToU, Type::I64, &[start]);
            let address = self.scalar(Op::IAdd, Type::I64, &[start, offset]);
            return Ok(self.emit(Op::ConvertUToPtr, pointer, ids(&[address])));
        }
        let bytes = self.out.pointer_to(class, Type::I8);
        let start = self.emit(Op::Bitcast, bytes, ids(&[start]));
        let byte = self.emit(Op::PtrAccessChain, bytes, ids(&[start, offset]));
        Ok(if ty == Type::I8 { byte } else { self.emit(Op::Bitcast, pointer, ids(&[byte])) })
    }

    fn displace(&mut self, address: Word, extra: u32) -> Word {
        if extra == 0 {
            return address;
        }
        let extra = self.out.constant(Type::I64, extra.into());
        self.scalar(Op::IAdd, Type::I64, &[address, extra])
    }

    /// The pointer to element `at`, and its memory operands.
    fn element(&mut self, access: Access, address: Value, at: u32, ty: Type) -> Outcome<(Operand, [Operand; 2])> {
        let offset = at * ty.bytes();
        let align = 1u32 << (offset | u32::from(access.align.max(1))).trailing_zeros();
        let flags =
            if access.is_ordered() { MemoryAccess::ALIGNED | MemoryAccess::VOLATILE } else { MemoryAccess::ALIGNED };
        Ok((Operand::IdRef(self.pointer(access.space, address, offset, ty)?), [flags.into(), align.into()]))
    }

    fn load(&mut self, access: Access, address: Value, at: u32, ty: Type) -> Outcome<Word> {
        if is_atomic(access) {
            let operands = self.atomic_operands(access, address, ty)?;
            let bits = self.scalar(Op::AtomicLoad, ty.as_int(), &operands);
            return Ok(if ty.is_float() { self.scalar(Op::Bitcast, ty, &[bits]) } else { bits });
        }
        let ((pointer, [flags, align]), ty) = (self.element(access, address, at, ty)?, self.out.ty(ty));
        Ok(self.emit(Op::Load, ty, vec![pointer, flags, align]))
    }

    fn store(&mut self, access: Access, address: Value, at: u32, value: Value) -> Outcome<()> {
        let (ty, value) = (self.func.ty(value), self.value(value)?);
        if is_atomic(access) {
            let mut operands = self.atomic_operands(access, address, ty)?;
            operands.push(if ty.is_float() { self.scalar(Op::Bitcast, ty.as_int(), &[value]) } else { value });
            self.statement(Op::AtomicStore, ids(&operands));
        } else {
            let (pointer, [flags, align]) = self.element(access, address, at, ty)?;
            self.statement(Op::Store, vec![pointer, Operand::IdRef(value), flags, align]);
        }
        Ok(())
    }
}

fn is_atomic(access: Access) -> bool {
    access.is_ordered() && access.ordering != Ordering::Volatile
}
