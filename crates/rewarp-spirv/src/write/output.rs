//! The module that is being written: its types, constants and requirements, each declared once.

use rewarp_ir::{Declared, FunctionId, Scalar, Type, VariableId};
use rspirv::dr::{Instruction, Module, ModuleHeader, Operand};
use rspirv::spirv::{
    AddressingModel, BuiltIn, Capability, Decoration, FunctionParameterAttribute, MemoryModel, Op, SourceLanguage,
    StorageClass, Word,
};
use rustc_hash::FxHashMap;

use super::layout::piece_type;

#[derive(Default)]
pub(super) struct Output {
    is_32_bit: bool,
    /// Whether the module will be respelled as LLVM IR, in which pipes and enqueueing are calls.
    pub is_spir: bool,
    pub module: Module,
    /// The kernels and exported functions.
    pub functions: FxHashMap<FunctionId, Word>,
    pub imports: FxHashMap<String, Word>,
    /// The packed structures, by their fields.
    pub packed: FxHashMap<Vec<Word>, Word>,
    last_id: Word,
    minor_version: u8,
    declared: FxHashMap<(Op, Option<Word>, Vec<Operand>), Word>,
    builtins: FxHashMap<BuiltIn, Word>,
    /// `None` while the initialiser is being written.
    pub variables: FxHashMap<VariableId, Option<Word>>,
    /// The variables that the current kernel mentions, and whether each is an input.
    pub interface: Vec<(Word, bool)>,
    interfaces: Vec<Vec<(Word, bool)>>,
}

pub(super) fn ids(ids: &[Word]) -> Vec<Operand> {
    ids.iter().copied().map(Operand::IdRef).collect()
}

pub(super) fn plain(op: Op, operands: Vec<Operand>) -> Instruction {
    Instruction::new(op, None, None, operands)
}

impl Output {
    pub fn new(is_32_bit: bool, is_spir: bool) -> Output {
        Output { is_32_bit, is_spir, ..Output::default() }
    }

    pub fn id(&mut self) -> Word {
        self.last_id += 1;
        self.last_id
    }

    pub fn require(&mut self, capability: Capability) {
        if !self.module.capabilities.iter().any(|known| known.operands[0] == capability.into()) {
            self.module.capabilities.push(plain(Op::Capability, vec![capability.into()]));
        }
    }

    pub fn require_extension(&mut self, name: &str) {
        if !self.module.extensions.iter().any(|known| known.operands[0] == name.into()) {
            self.module.extensions.push(plain(Op::Extension, vec![name.into()]));
        }
    }

    /// At least version 1.`minor`.
    pub fn require_version(&mut self, minor: u8) {
        self.minor_version = self.minor_version.max(minor);
    }

    pub fn decorate(&mut self, target: Word, decoration: Decoration, operand: Option<Operand>) {
        let operands = [Operand::IdRef(target), decoration.into()].into_iter().chain(operand);
        self.module.annotations.push(plain(Op::Decorate, operands.collect()));
    }

    /// Names are only for people, so a very long one is cut.
    pub fn name(&mut self, target: Word, name: &str) {
        let name: String = name.chars().filter(|&c| c != '\0').take(1000).collect();
        self.module.debug_names.push(plain(Op::Name, vec![Operand::IdRef(target), name.into()]));
    }

    /// A new declaration, even if an equal one exists.
    pub fn unique(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let id = self.id();
        let section = match op {
            Op::ExtInstImport => &mut self.module.ext_inst_imports,
            Op::String => &mut self.module.debug_string_source,
            _ => &mut self.module.types_global_values,
        };
        section.push(Instruction::new(op, ty, Some(id), operands));
        id
    }

    pub fn declare(&mut self, op: Op, ty: Option<Word>, operands: Vec<Operand>) -> Word {
        let key = (op, ty, operands);
        if let Some(&id) = self.declared.get(&key) {
            return id;
        }
        let id = self.unique(op, ty, key.2.clone());
        self.declared.insert(key, id);
        id
    }

    pub fn void(&mut self) -> Word {
        self.declare(Op::TypeVoid, None, Vec::new())
    }

    pub fn ty(&mut self, ty: Type) -> Word {
        match ty.scalar {
            Scalar::I1 => return self.declare(Op::TypeBool, None, Vec::new()),
            Scalar::I8 => self.require(Capability::Int8),
            Scalar::I16 => self.require(Capability::Int16),
            Scalar::I64 => self.require(Capability::Int64),
            Scalar::F64 => self.require(Capability::Float64),
            Scalar::I32 | Scalar::F32 => {}
        }
        let width = Operand::LiteralBit32(ty.bits());
        if ty.is_float() {
            self.declare(Op::TypeFloat, None, vec![width])
        } else {
            self.declare(Op::TypeInt, None, vec![width, Operand::LiteralBit32(0)])
        }
    }

    /// The scalar type itself, for one lane.
    pub fn vector(&mut self, lane: Type, lanes: usize) -> Word {
        let lane = self.ty(lane);
        if lanes == 1 {
            lane
        } else {
            self.declare(Op::TypeVector, None, vec![Operand::IdRef(lane), (lanes as u32).into()])
        }
    }

    pub fn array(&mut self, element: Type, count: u64) -> Word {
        let operands = [self.ty(element), self.constant(Type::I64, count.max(1))];
        self.declare(Op::TypeArray, None, ids(&operands))
    }

    /// A structure that stands for any of this size and alignment.
    pub fn aggregate(&mut self, size: u64, align: u32) -> Word {
        let piece = piece_type(size as u32, align);
        let array = self.array(piece, size / u64::from(piece.bytes()));
        self.declare(Op::TypeStruct, None, ids(&[array]))
    }

    pub fn pass_by_value(&mut self, parameter: Word, align: u32) {
        self.decorate(parameter, Decoration::FuncParamAttr, Some(FunctionParameterAttribute::ByVal.into()));
        self.decorate(parameter, Decoration::Alignment, Some(align.max(1).into()));
    }

    pub fn pointer(&mut self, class: StorageClass, pointee: Word) -> Word {
        if class == StorageClass::Generic {
            self.require(Capability::GenericPointer);
        }
        self.declare(Op::TypePointer, None, vec![class.into(), Operand::IdRef(pointee)])
    }

    pub fn pointer_to(&mut self, class: StorageClass, pointee: Type) -> Word {
        let pointee = self.ty(pointee);
        self.pointer(class, pointee)
    }

    pub fn constant(&mut self, ty: Type, bits: u64) -> Word {
        let id = Some(self.ty(ty));
        match ty.bits() {
            1 => self.declare(if bits == 0 { Op::ConstantFalse } else { Op::ConstantTrue }, id, Vec::new()),
            64 => self.declare(Op::Constant, id, vec![Operand::LiteralBit64(bits)]),
            _ => self.declare(Op::Constant, id, vec![Operand::LiteralBit32(bits as u32)]),
        }
    }

    pub fn variable(&mut self, class: StorageClass, ty: Word, align: u32, initial: Option<Word>) -> Word {
        let pointer = self.pointer(class, ty);
        let id = self.unique(
            Op::Variable,
            Some(pointer),
            [class.into()].into_iter().chain(initial.map(Operand::IdRef)).collect(),
        );
        self.decorate(id, Decoration::Alignment, Some(align.max(1).into()));
        self.interface.push((id, false));
        id
    }

    pub fn builtin(&mut self, builtin: BuiltIn, declared: &Declared) -> Word {
        if !self.builtins.contains_key(&builtin) {
            let ty = self.declared(declared);
            let pointer = self.pointer(StorageClass::Input, ty);
            let id = self.unique(Op::Variable, Some(pointer), vec![StorageClass::Input.into()]);
            self.name(id, &format!("__spirv_BuiltIn{builtin:?}"));
            self.decorate(id, Decoration::BuiltIn, Some(builtin.into()));
            self.decorate(id, Decoration::Constant, None);
            self.builtins.insert(builtin, id);
        }
        self.interface.push((self.builtins[&builtin], true));
        self.builtins[&builtin]
    }

    /// Intel's runtime gives the built-ins of OpenCL C 2.0 their meaning only in a module that says so.
    pub fn claim_opencl_2(&mut self) {
        self.module
            .debug_string_source
            .push(plain(Op::Source, vec![SourceLanguage::OpenCL_C.into(), 200_000u32.into()]));
    }

    /// Follows the push of an entry point.
    pub fn end_kernel(&mut self) {
        self.interface.sort_unstable();
        self.interface.dedup();
        self.interfaces.push(std::mem::take(&mut self.interface));
    }

    pub fn finish(mut self) -> Module {
        self.require(Capability::Addresses);
        self.require(Capability::Kernel);
        if self.module.entry_points.is_empty() {
            self.require(Capability::Linkage);
        }
        // Declarations come before definitions.
        self.module.functions.sort_by_key(|function| !function.blocks.is_empty());
        for (entry, interface) in self.module.entry_points.iter_mut().zip(self.interfaces) {
            let listed = interface.into_iter().filter(|&(_, is_input)| is_input || self.minor_version >= 4);
            entry.operands.extend(listed.map(|(id, _)| Operand::IdRef(id)));
        }
        let mut header = ModuleHeader::new(self.last_id + 1);
        header.set_version(1, self.minor_version);
        let addressing = if self.is_32_bit { AddressingModel::Physical32 } else { AddressingModel::Physical64 };
        let model = plain(Op::MemoryModel, vec![addressing.into(), MemoryModel::OpenCL.into()]);
        Module { header: Some(header), memory_model: Some(model), ..self.module }
    }
}
