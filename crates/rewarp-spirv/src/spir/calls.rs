//! The instructions that become calls of OpenCL C's built-ins.

use rewarp_opencl::{SamplerModes, query_function};
use rspirv::dr::{Instruction, Operand};
use rspirv::grammar::OPENCL_STD_100_INSTRUCTION_TABLE;
use rspirv::spirv::{Decoration, Dim, ImageOperands, Op, Scope, StorageClass, Word};

use super::{Writer, id, list, literal};

/// An operand: its type and its value in LLVM, and its type in a mangled name.
struct Passed {
    ty: String,
    value: String,
    code: String,
}

fn number(value: u32) -> Passed {
    Passed { ty: "i32".to_owned(), value: value.to_string(), code: "j".to_owned() }
}

fn named(name: &str) -> String {
    format!("{}{name}", name.len())
}

/// `image2d_array`, for instance.
pub(super) fn image_name(ty: &Instruction) -> String {
    let shape = match Dim::from_u32(literal(ty, 1)) {
        Some(Dim::DimBuffer) => "1d_buffer".to_owned(),
        _ => format!("{}d", literal(ty, 1) + 1),
    };
    let word = |(at, word)| if literal(ty, at) == 1 { word } else { "" };
    format!("image{shape}{}", [(3, "_array"), (4, "_msaa"), (2, "_depth")].map(word).concat())
}

impl Writer<'_> {
    /// Whether this is a vector of which OpenCL C asks for each component with a call.
    pub(super) fn is_query(&self, value: Word) -> bool {
        let inst = self.definition(value);
        match inst.class.opcode {
            Op::Load => self.decorations.contains_key(&(id(inst, 0), Decoration::BuiltIn)),
            op => matches!(op, Op::ImageQuerySize | Op::ImageQuerySizeLod),
        }
    }

    fn code(&self, ty: &Instruction, signed: bool) -> String {
        match ty.class.opcode {
            Op::TypeInt => [["h", "t", "j", "m"], ["c", "s", "i", "l"]][usize::from(signed)]
                [literal(ty, 0).ilog2() as usize - 3]
                .to_owned(),
            Op::TypeFloat => if literal(ty, 0) == 32 { "f" } else { "d" }.to_owned(),
            Op::TypeVector => format!("Dv{}_{}", literal(ty, 1), self.code(self.definition(id(ty, 0)), signed)),
            Op::TypeImage => named(&format!("ocl_{}_{}", image_name(ty), ["ro", "wo", "rw"][literal(ty, 7) as usize])),
            _ => named("ocl_sampler"),
        }
    }

    fn pass(&self, value: Word, signed: bool) -> Passed {
        Passed { ty: self.ty(value), value: self.value(value), code: self.code(self.type_of(value), signed) }
    }

    fn call(&mut self, symbol: &str, result: &str, operands: &[Passed]) -> String {
        let types = list(operands.iter().map(|operand| operand.ty.clone()));
        self.declarations.insert(format!("declare spir_func {result} @{symbol}({types}) #0\n"));
        format!(
            "call spir_func {result} @{symbol}({})",
            list(operands.iter().map(|operand| format!("{} {}", operand.ty, operand.value)))
        )
    }

    fn overloaded(&mut self, name: &str, result: &str, operands: &[Passed]) -> String {
        let mut symbol = format!("_Z{}{}", named(name), if operands.is_empty() { "v" } else { "" });
        let mut compounds = Vec::new();
        for Passed { code, .. } in operands {
            match compounds.iter().position(|&earlier| earlier == code) {
                Some(0) => symbol += "S_",
                Some(position) => symbol += &format!("S{}_", position - 1),
                None => {
                    symbol += code;
                    compounds.extend((code.len() > 1).then_some(code));
                }
            }
        }
        self.call(&symbol, result, operands)
    }

    pub(super) fn built_in(&mut self, inst: &Instruction) -> Vec<String> {
        let result = inst.result_id.unwrap_or(0);
        let ty = inst.result_id.map_or("void".to_owned(), |result| self.ty(result));
        let mut lines = Vec::new();
        let text = match inst.class.opcode {
            Op::Load | Op::ImageQuerySize | Op::ImageQuerySizeLod if self.is_vector(result) => return lines,
            Op::Load => self.overloaded(self.query(inst), &ty, &[]),
            Op::ImageQuerySize | Op::ImageQuerySizeLod => self.size(inst, 0, result, &mut lines),
            Op::ImageQueryLevels => self.overloaded("get_image_num_mip_levels", &ty, &[self.pass(id(inst, 0), true)]),
            Op::ImageQuerySamples => self.overloaded("get_image_num_samples", &ty, &[self.pass(id(inst, 0), true)]),
            Op::GroupNonUniformShuffle => {
                self.overloaded("sub_group_shuffle", &ty, &[1, 2].map(|at| self.pass(id(inst, at), false)))
            }
            Op::GroupNonUniformBallot => {
                lines.push(format!("%vote{result} = zext {} to i32", self.typed(id(inst, 1))));
                self.overloaded(
                    "sub_group_ballot",
                    &ty,
                    &[Passed { value: format!("%vote{result}"), code: "i".to_owned(), ..number(0) }],
                )
            }
            Op::ControlBarrier if self.bits(id(inst, 0)) == Scope::Subgroup as u64 => {
                self.overloaded("sub_group_barrier", &ty, &[number(3)])
            }
            Op::CompositeExtract => match self.definition(id(inst, 0)) {
                load if load.class.opcode == Op::Load => {
                    self.overloaded(self.query(load), &ty, &[number(literal(inst, 1))])
                }
                sizes => self.size(sizes, literal(inst, 1), result, &mut lines),
            },
            Op::ExtInst => self.library(inst, &ty),
            Op::ConvertFToS | Op::ConvertFToU => {
                let (sign, width) = (
                    if inst.class.opcode == Op::ConvertFToU { "u" } else { "" },
                    if ty == "i32" { "int" } else { "long" },
                );
                self.overloaded(&format!("convert_{sign}{width}_sat"), &ty, &[self.pass(id(inst, 0), true)])
            }
            Op::ControlBarrier => self.overloaded("barrier", &ty, &[number(3)]),
            Op::ReadClockKHR => self.overloaded("clock_read_sub_group", &ty, &[]),
            Op::GenericCastToPtrExplicit => {
                let name = match inst.operands[1].unwrap_storage_class() {
                    StorageClass::Workgroup => "__to_local",
                    StorageClass::Function => "__to_private",
                    _ => "__to_global",
                };
                self.call(name, &ty, &[self.pass(id(inst, 0), true)])
            }
            Op::ImageQueryFormat | Op::ImageQueryOrder => {
                let is_format = inst.class.opcode == Op::ImageQueryFormat;
                let (name, first) = if is_format {
                    ("get_image_channel_data_type", 0x10d0)
                } else {
                    ("get_image_channel_order", 0x10b0)
                };
                lines.push(format!("%code{result} = {}", self.overloaded(name, &ty, &[self.pass(id(inst, 0), true)])));
                format!("sub i32 %code{result}, {first}")
            }
            Op::ImageRead | Op::ImageWrite | Op::ImageSampleExplicitLod => self.texel(inst, &ty, &mut lines),
            op => unreachable!("the SPIR-V writer does not make `Op{op:?}`"),
        };
        lines.push(if inst.result_id.is_some() { format!("%v{result} = {text}") } else { text });
        lines
    }

    /// The function that stands for a load of a built-in variable.
    fn query(&self, load: &Instruction) -> &'static str {
        let builtin = self.decorations[&(id(load, 0), Decoration::BuiltIn)][0].unwrap_built_in();
        query_function(&format!("{builtin:?}")).expect("the writer reads only OpenCL's built-in variables")
    }

    /// A constant sampler is made by a call, at each `user`.
    fn sampler(&mut self, value: Word, user: &str, lines: &mut Vec<String>) -> Passed {
        let (mut sampler, constant) = (self.pass(value, true), self.definition(value));
        if constant.class.opcode == Op::ConstantSampler {
            let modes = SamplerModes {
                addressing: literal(constant, 0),
                normalised: literal(constant, 1) == 1,
                linear: literal(constant, 2) == 1,
            };
            sampler.value = format!("%sampler{user}");
            let call = self.call("__translate_sampler_initializer", &sampler.ty, &[number(modes.handle() as u32)]);
            lines.push(format!("{} = {call}", sampler.value));
        }
        sampler
    }

    pub(super) fn function_call(&mut self, inst: &Instruction) -> Vec<String> {
        let (result, callee, mut lines) = (inst.result_id.unwrap_or(0), id(inst, 0), Vec::new());
        let parameters = Vec::from_iter(self.parameters[&callee].iter().filter_map(|inst| inst.result_id));
        let argument = |(at, &parameter): (usize, &Word)| match id(inst, at + 1) {
            value if self.definition(value).class.opcode == Op::ConstantSampler => {
                let sampler = self.sampler(value, &format!("{result}.{at}"), &mut lines);
                format!("{} {}", sampler.ty, sampler.value)
            }
            value if self.definition(value).class.opcode == Op::Function => self.typed(value),
            value => format!("{}{} {}", self.ty(value), self.attributes(parameter), self.value(value)),
        };

        let arguments = list(parameters.iter().enumerate().map(argument));
        let (ty, symbol) = (self.ty(result), self.symbol(callee));
        let name = if ty == "void" { String::new() } else { format!("%v{result} = ") };
        lines.push(format!("{name}call spir_func {ty} {symbol}({arguments})"));
        lines
    }

    fn library(&mut self, inst: &Instruction, ty: &str) -> String {
        let function =
            OPENCL_STD_100_INSTRUCTION_TABLE.lookup_opcode(inst.operands[1].unwrap_literal_ext_inst_integer());
        let name = function.expect("the writer uses only `OpenCL.std`").opname;
        let operands = (2..inst.operands.len()).map(|index| id(inst, index));
        if name == "printf" {
            self.declarations.insert("declare spir_func i32 @printf(ptr addrspace(2), ...)\n".to_owned());
            return format!(
                "call spir_func i32 (ptr addrspace(2), ...) @printf({})",
                list(operands.map(|operand| self.typed(operand)))
            );
        }
        let operands: Vec<Passed> = operands.map(|operand| self.pass(operand, name.starts_with("s_"))).collect();
        self.overloaded(name.trim_start_matches("s_").trim_start_matches("u_"), ty, &operands)
    }

    fn size(&mut self, query: &Instruction, axis: u32, result: Word, lines: &mut Vec<String>) -> String {
        let operands = [self.pass(id(query, 0), true)];
        if axis <= literal(self.type_of(id(query, 0)), 1) {
            let size = self.overloaded(
                ["get_image_width", "get_image_height", "get_image_depth"][axis as usize],
                "i32",
                &operands,
            );
            let level = (query.operands.len() > 1).then(|| self.value(id(query, 1))).filter(|level| level != "0");
            let Some(level) = level else { return size };
            // OpenCL C measures only the first level. Each further one is half as large.
            lines.extend([
                format!("%first{result} = {size}"),
                format!("%halved{result} = lshr i32 %first{result}, {level}"),
            ]);
            return self.overloaded(
                "max",
                "i32",
                &[Passed { value: format!("%halved{result}"), ..number(0) }, number(1)],
            );
        }
        if self.size_bits == 32 {
            return self.overloaded("get_image_array_size", "i32", &operands);
        }
        lines.push(format!("%layers{result} = {}", self.overloaded("get_image_array_size", "i64", &operands)));
        format!("trunc i64 %layers{result} to i32")
    }

    fn texel(&mut self, inst: &Instruction, ty: &str, lines: &mut Vec<String>) -> String {
        let is_unsigned = |operand: &Operand| matches!(operand, Operand::ImageOperands(options) if options.contains(ImageOperands::ZERO_EXTEND));
        let (signed, source) = (!inst.operands.iter().any(is_unsigned), self.definition(id(inst, 0)));
        let mut operands =
            vec![self.pass(id(if source.class.opcode == Op::SampledImage { source } else { inst }, 0), true)];
        if source.class.opcode == Op::SampledImage {
            operands.push(self.sampler(id(source, 1), &id(inst, 0).to_string(), lines));
        }
        operands.push(self.pass(id(inst, 1), true));
        let details = inst.operands.iter().skip_while(|operand| !matches!(operand, Operand::ImageOperands(_))).skip(1);
        let is_first_level = |&detail: &Word| {
            inst.class.opcode == Op::ImageSampleExplicitLod
                && inst.operands.len() == 4
                && self.definition(detail).class.opcode == Op::Constant
                && self.bits(detail) == 0
        };
        operands.extend(
            details
                .map(Operand::unwrap_id_ref)
                .filter(|detail| !is_first_level(detail))
                .map(|detail| self.pass(detail, true)),
        );
        let texel = self.pass(inst.result_id.unwrap_or_else(|| id(inst, 2)), signed);
        let suffix = if texel.code.ends_with('f') { "f" } else { ["ui", "i"][usize::from(signed)] };
        let verb = if inst.result_id.is_some() { "read" } else { "write" };
        operands.extend(inst.result_id.is_none().then_some(texel));
        self.overloaded(&format!("{verb}_image{suffix}"), ty, &operands)
    }
}
