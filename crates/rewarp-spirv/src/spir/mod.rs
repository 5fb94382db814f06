//! Writes LLVM IR in the SPIR flavour, by respelling the SPIR-V that our own writer makes.

mod calls;
mod code;

use std::collections::BTreeSet;

use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{AccessQualifier, Decoration, ExecutionMode, LinkageType, Op, StorageClass, Word};
use rustc_hash::FxHashMap;

use crate::write::build;
use crate::{Options, Outcome, Source};

const VECTOR_LAYOUT: &str = "v16:16-v24:32-v32:32-v48:64-v96:128-v192:256-v256:256-v512:512-v1024:1024";
const FOOTER: &str = "\nattributes #0 = { convergent nounwind }\n\n!opencl.ocl.version = !{!0}\n!opencl.spir.version = !{!0}\n\
    !0 = !{i32 2, i32 0}\n";

/// LLVM IR as text, which calls OpenCL C's built-ins by their mangled names.
pub fn write_spir(source: Source, options: Options) -> Outcome<String> {
    let size = source.module.pointer_type().bits();
    let given = source.module.linkage.iter().flat_map(|linkage| &linkage.metadata);
    let given =
        given.map(|(&(id, kind), texts)| ((source.module.functions[id].name.clone(), kind), texts.clone())).collect();
    let module = build(source, options, true)?;
    let mut writer = Writer::new(&module, size, given);
    let mut text = format!("target datalayout = \"e-p:{size}:{size}-i64:64-{VECTOR_LAYOUT}-G1\"\n");
    text += &format!("target triple = \"{}-unknown-unknown\"\n\n", if size == 32 { "spir" } else { "spir64" });
    text.extend(module.types_global_values.iter().filter_map(|inst| writer.variable(inst)));
    text.extend(module.functions.iter().map(|function| writer.function(function, &module.execution_modes)));
    Ok(format!("{text}\n{}{FOOTER}", String::from_iter(writer.declarations)))
}

/// What the source said about each parameter, by the kernel and the kind of metadata.
type Metadata = FxHashMap<(String, &'static str), Vec<String>>;

struct Writer<'m> {
    /// The width of `size_t`.
    size_bits: u32,
    given: Metadata,
    names: FxHashMap<Word, &'m str>,
    definitions: FxHashMap<Word, &'m Instruction>,
    decorations: FxHashMap<(Word, Decoration), &'m [Operand]>,
    kernels: FxHashMap<Word, &'m str>,
    parameters: FxHashMap<Word, &'m [Instruction]>,
    declarations: BTreeSet<String>,
}

/// The id that is operand `index`.
fn id(inst: &Instruction, index: usize) -> Word {
    inst.operands[index].unwrap_id_ref()
}

fn literal(inst: &Instruction, index: usize) -> u32 {
    inst.operands[index].unwrap_literal_bit32()
}

fn address_space(class: StorageClass) -> u32 {
    match class {
        StorageClass::CrossWorkgroup => 1,
        StorageClass::UniformConstant => 2,
        StorageClass::Workgroup => 3,
        StorageClass::Generic => 4,
        _ => 0,
    }
}

fn quoted(bytes: impl IntoIterator<Item = u8>) -> String {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && !b"\"\\".contains(&byte);
    let spell = |byte: u8| if is_plain(byte) { char::from(byte).to_string() } else { format!("\\{byte:02X}") };
    format!("\"{}\"", String::from_iter(bytes.into_iter().map(spell)))
}

/// A string in metadata.
fn string(text: &str) -> String {
    format!("!{}", quoted(text.bytes()))
}

fn list(items: impl IntoIterator<Item = String>) -> String {
    Vec::from_iter(items).join(", ")
}

impl<'m> Writer<'m> {
    fn new(module: &'m dr::Module, size_bits: u32, given: Metadata) -> Writer<'m> {
        let decoration =
            |inst: &'m Instruction| ((id(inst, 0), inst.operands[1].unwrap_decoration()), &inst.operands[2..]);
        Writer {
            size_bits,
            given,
            names: module
                .debug_names
                .iter()
                .map(|inst| (id(inst, 0), inst.operands[1].unwrap_literal_string()))
                .collect(),
            definitions: module.all_inst_iter().filter_map(|inst| Some((inst.result_id?, inst))).collect(),
            decorations: module.annotations.iter().map(decoration).collect(),
            kernels: module
                .entry_points
                .iter()
                .map(|entry| (id(entry, 1), entry.operands[2].unwrap_literal_string()))
                .collect(),
            parameters: module.functions.iter().filter_map(|it| Some((it.def_id()?, &it.parameters[..]))).collect(),
            declarations: BTreeSet::new(),
        }
    }

    fn definition(&self, id: Word) -> &'m Instruction {
        self.definitions[&id]
    }

    fn type_of(&self, value: Word) -> &'m Instruction {
        self.definition(self.definition(value).result_type.unwrap_or(value))
    }

    fn linkage(&self, id: Word) -> Option<(&'m str, LinkageType)> {
        let operands = self.decorations.get(&(id, Decoration::LinkageAttributes))?;
        Some((operands[0].unwrap_literal_string(), operands[1].unwrap_linkage_type()))
    }

    /// The name of a function or a variable, with its `@`.
    fn symbol(&self, id: Word) -> String {
        let name = self.kernels.get(&id).copied().or(self.linkage(id).map(|(name, _)| name));
        name.map_or(format!("@variable.{id}"), |name| format!("@{}", quoted(name.bytes())))
    }

    fn alignment(&self, id: Word) -> u32 {
        self.decorations.get(&(id, Decoration::Alignment)).map_or(1, |operands| operands[0].unwrap_literal_bit32())
    }

    fn bits(&self, constant: Word) -> u64 {
        match self.definition(constant).operands[0] {
            Operand::LiteralBit64(bits) => bits,
            ref narrow => narrow.unwrap_literal_bit32().into(),
        }
    }

    fn spell_type(&self, ty: &Instruction) -> String {
        let inner = |index| self.spell_type(self.definition(id(ty, index)));
        match ty.class.opcode {
            Op::TypeBool => "i1".to_owned(),
            Op::TypeInt => format!("i{}", literal(ty, 0)),
            Op::TypeFloat => ["half", "float", "double"][literal(ty, 0).ilog2() as usize - 4].to_owned(),
            Op::TypeVector => format!("<{} x {}>", literal(ty, 1), inner(0)),
            Op::TypeArray => format!("[{} x {}]", self.bits(id(ty, 1)), inner(0)),
            Op::TypeStruct => self.braces(ty, list((0..ty.operands.len()).map(inner))),
            Op::TypePointer => format!("ptr addrspace({})", address_space(ty.operands[0].unwrap_storage_class())),
            Op::TypeImage => {
                format!("target(\"spirv.Image\", void, {})", list((1..8).map(|at| literal(ty, at).to_string())))
            }
            Op::TypePipe => format!("target(\"spirv.Pipe\", {})", ty.operands[0].unwrap_access_qualifier() as u32),
            Op::TypeSampler | Op::TypeEvent | Op::TypeDeviceEvent | Op::TypeQueue | Op::TypeReserveId => {
                format!("target(\"spirv.{}\")", &ty.class.opname["Type".len()..])
            }
            _ => "void".to_owned(),
        }
    }

    fn braces(&self, structure: &Instruction, fields: String) -> String {
        let is_packed = self.decorations.contains_key(&(structure.result_id.unwrap_or(0), Decoration::CPacked));
        if is_packed { format!("<{{ {fields} }}>") } else { format!("{{ {fields} }}") }
    }

    fn ty(&self, value: Word) -> String {
        self.spell_type(self.type_of(value))
    }

    fn pointee(&self, pointer: Word) -> String {
        self.spell_type(self.definition(id(self.type_of(pointer), 1)))
    }

    fn value(&self, value: Word) -> String {
        let (inst, ty) = (self.definition(value), self.type_of(value));
        let parts = || (0..inst.operands.len()).map(|index| id(inst, index));
        match (inst.class.opcode, ty.class.opcode) {
            (Op::ConstantTrue, _) => "true".to_owned(),
            (Op::ConstantFalse, _) => "false".to_owned(),
            (Op::Undef, _) => "undef".to_owned(),
            (Op::ConstantNull, _) => "zeroinitializer".to_owned(),
            (Op::Constant, Op::TypeFloat) if literal(ty, 0) == 32 => {
                format!("bitcast (i32 {} to float)", self.bits(value))
            }
            (Op::Constant, Op::TypeFloat) => format!("0x{:016X}", self.bits(value)),
            (Op::Constant, _) => self.bits(value).to_string(),
            (Op::ConstantComposite, Op::TypeArray) => format!("c{}", quoted(parts().map(|byte| self.bits(byte) as u8))),
            (Op::ConstantComposite | Op::SpecConstantComposite, _) => {
                self.braces(ty, list(parts().map(|part| self.typed(part))))
            }
            (Op::SpecConstantOp, _) if inst.operands.len() == 2 => {
                format!("ptrtoint ({} to {})", self.typed(id(inst, 1)), self.ty(value))
            }
            (Op::SpecConstantOp, _) => format!("add ({}, {})", self.typed(id(inst, 1)), self.typed(id(inst, 2))),
            (Op::Variable, _) if inst.operands[0] != StorageClass::Function.into() => self.symbol(value),
            (Op::Bitcast, Op::TypePointer) | (Op::InBoundsPtrAccessChain, _) => self.value(id(inst, 0)),
            _ => format!("%v{value}"),
        }
    }

    fn typed(&self, value: Word) -> String {
        if self.definition(value).class.opcode == Op::Function {
            return format!("ptr addrspace(4) addrspacecast (ptr {} to ptr addrspace(4))", self.symbol(value));
        }
        format!("{} {}", self.ty(value), self.value(value))
    }

    fn variable(&self, inst: &Instruction) -> Option<String> {
        let variable = inst.result_id.filter(|_| inst.class.opcode == Op::Variable)?;
        let class = Some(inst.operands[0].unwrap_storage_class()).filter(|&class| class != StorageClass::Input)?;
        let kind = if class == StorageClass::UniformConstant { "constant" } else { "global" };
        let mut initial = if inst.operands.len() > 1 { self.value(id(inst, 1)) } else { "undef".to_owned() };
        let linkage = match self.linkage(variable).map(|(_, kind)| kind) {
            None => "internal ",
            Some(LinkageType::Export) => "",
            Some(LinkageType::Import) => {
                initial.clear();
                "external "
            }
            Some(_) => "weak_odr ",
        };
        let (name, space, ty, align) =
            (self.value(variable), address_space(class), self.pointee(variable), self.alignment(variable));
        Some(format!("{name} = {linkage}addrspace({space}) {kind} {ty} {initial}, align {align}\n"))
    }

    /// What follows a parameter's type.
    fn attributes(&self, parameter: Word) -> String {
        let is_by_value = self.decorations.contains_key(&(parameter, Decoration::FuncParamAttr));
        if is_by_value {
            format!(" byval({}) align {}", self.pointee(parameter), self.alignment(parameter))
        } else {
            String::new()
        }
    }

    fn function(&mut self, function: &dr::Function, modes: &[Instruction]) -> String {
        let own = function.def_id().unwrap_or(0);
        let parameters: Vec<Word> = function.parameters.iter().filter_map(|inst| inst.result_id).collect();
        let declare = |&parameter: &Word| format!("{}{} %v{parameter}", self.ty(parameter), self.attributes(parameter));
        let head = format!("{} {}({}) #0", self.ty(own), self.symbol(own), list(parameters.iter().map(declare)));
        let mut text = match self.linkage(own).map(|(_, kind)| kind) {
            None => format!("\ndefine spir_kernel {head}{}", self.metadata(own, &parameters, modes)),
            Some(LinkageType::Import) => return format!("\ndeclare spir_func {head}\n"),
            Some(LinkageType::Export) => format!("\ndefine spir_func {head}"),
            Some(_) => format!("\ndefine weak_odr spir_func {head}"),
        };
        text += " {\n";
        for block in &function.blocks {
            text += &format!("v{}:\n", block.label_id().unwrap_or(0));
            for inst in &block.instructions {
                text.extend(self.instruction(inst).into_iter().map(|line| format!("  {line}\n")));
            }
        }
        text + "}\n"
    }

    fn metadata(&self, kernel: Word, parameters: &[Word], modes: &[Instruction]) -> String {
        let descriptions: Vec<_> = parameters.iter().map(|&parameter| self.describe(self.type_of(parameter))).collect();
        let mut text = String::new();
        for (kind, column) in [
            ("kernel_arg_addr_space", 0),
            ("kernel_arg_access_qual", 1),
            ("kernel_arg_type", 2),
            ("kernel_arg_base_type", 2),
            ("kernel_arg_type_qual", 3),
        ] {
            let given = self.given.get(&(self.kernels[&kernel].to_owned(), kind));
            let entry =
                |(at, row): (usize, &[String; 4])| given.map_or(row[column].clone(), |texts| string(&texts[at]));
            text += &format!(" !{kind} !{{{}}}", list(descriptions.iter().enumerate().map(entry)));
        }
        text += &format!(
            " !kernel_arg_name !{{{}}}",
            list(parameters.iter().map(|id| string(self.names.get(id).unwrap_or(&""))))
        );
        for mode in modes.iter().filter(|mode| id(mode, 0) == kernel) {
            let name = match mode.operands[1].unwrap_execution_mode() {
                ExecutionMode::LocalSize => "reqd_work_group_size",
                ExecutionMode::SubgroupSize => "intel_reqd_sub_group_size",
                _ => continue,
            };
            text += &format!(
                " !{name} !{{{}}}",
                list((2..mode.operands.len()).map(|at| format!("i32 {}", literal(mode, at))))
            );
        }
        text
    }

    /// A parameter's address space, access, type in OpenCL C and qualifiers, as metadata.
    fn describe(&self, ty: &Instruction) -> [String; 4] {
        let (space, access, name) = match ty.class.opcode {
            Op::TypeImage => {
                (1, ["read_only", "write_only", "read_write"][literal(ty, 7) as usize], calls::image_name(ty) + "_t")
            }
            Op::TypeSampler => (0, "none", "sampler_t".to_owned()),
            Op::TypeQueue => (0, "none", "queue_t".to_owned()),
            Op::TypePipe if ty.operands[0] == AccessQualifier::WriteOnly.into() => {
                (1, "write_only", "uchar".to_owned())
            }
            Op::TypePipe => (1, "read_only", "uchar".to_owned()),
            Op::TypeVector => (0, "none", format!("{}{}", self.type_name(self.definition(id(ty, 0))), literal(ty, 1))),
            Op::TypePointer => match address_space(ty.operands[0].unwrap_storage_class()) {
                0 => (0, "none", "struct bytes".to_owned()),
                space => (space, "none", "uchar*".to_owned()),
            },
            _ => (0, "none", self.type_name(ty)),
        };
        let qualifiers = if ty.class.opcode == Op::TypePipe { "pipe" } else { "" };
        [format!("i32 {space}"), string(access), string(&name), string(qualifiers)]
    }

    fn type_name(&self, ty: &Instruction) -> String {
        match ty.class.opcode {
            Op::TypeInt => ["uchar", "ushort", "uint", "ulong"][literal(ty, 0).ilog2() as usize - 3].to_owned(),
            _ => self.spell_type(ty),
        }
    }
}
