//! Spells each operation that is left after the lowering passes.

use rewarp_ir::{
    Binary, Compare, Convert, Declared, Diagnostic, FunctionId, InstData, Ordering, Scope, Special, Type, Unary, Warp,
};
use rewarp_opencl::{ImageCall, specifiers};
use rspirv::dr::Operand;
use rspirv::spirv::{self, BuiltIn, Capability, Decoration, Op, OpenclStd100Op as Cl, StorageClass, Word};

use super::emit::Emitter;
use super::output::ids;
use crate::Outcome;

const STRING_LIMIT: usize = 65_000;

enum Spelling {
    Core(Op),
    Library(Cl),
}

fn spelling(op: rewarp_ir::Op, ty: Type) -> Option<Spelling> {
    use Spelling::{Core, Library};
    use rewarp_ir::Op as Ir;
    let bitwise = |logical, integer| Core(if ty == Type::I1 { logical } else { integer });
    Some(match op {
        Ir::Select => Core(Op::Select),
        Ir::Fma => Library(Cl::fma),
        Ir::Unary(op) => match op {
            Unary::Popcount => Library(Cl::popcount),
            Unary::LeadingZeros => Library(Cl::clz),
            Unary::TrailingZeros => Library(Cl::ctz),
            Unary::FNeg => Core(Op::FNegate),
            Unary::FAbs => Library(Cl::fabs),
            Unary::Sqrt => Library(Cl::sqrt),
            Unary::Floor => Library(Cl::floor),
            Unary::Ceil => Library(Cl::ceil),
            Unary::Trunc => Library(Cl::trunc),
            Unary::RoundEven => Library(Cl::rint),
            Unary::BitReverse => return None,
        },
        Ir::Binary(op) => match op {
            Binary::Add => Core(Op::IAdd),
            Binary::Sub => Core(Op::ISub),
            Binary::Mul => Core(Op::IMul),
            Binary::MulHighU => Library(Cl::u_mul_hi),
            Binary::MulHighS => Library(Cl::s_mul_hi),
            Binary::DivU => Core(Op::UDiv),
            Binary::DivS => Core(Op::SDiv),
            Binary::RemU => Core(Op::UMod),
            Binary::RemS => Core(Op::SRem),
            Binary::And => bitwise(Op::LogicalAnd, Op::BitwiseAnd),
            Binary::Or => bitwise(Op::LogicalOr, Op::BitwiseOr),
            Binary::Xor => bitwise(Op::LogicalNotEqual, Op::BitwiseXor),
            Binary::Shl => Core(Op::ShiftLeftLogical),
            Binary::ShrU => Core(Op::ShiftRightLogical),
            Binary::ShrS => Core(Op::ShiftRightArithmetic),
            Binary::MinU => Library(Cl::u_min),
            Binary::MinS => Library(Cl::s_min),
            Binary::MaxU => Library(Cl::u_max),
            Binary::MaxS => Library(Cl::s_max),
            Binary::FAdd => Core(Op::FAdd),
            Binary::FSub => Core(Op::FSub),
            Binary::FMul => Core(Op::FMul),
            Binary::FDiv => Core(Op::FDiv),
            Binary::CopySign => Library(Cl::copysign),
            Binary::FMin | Binary::FMax => return None,
        },
        Ir::Compare(op) => Core(match op {
            Compare::Eq => Op::IEqual,
            Compare::Ne => Op::INotEqual,
            Compare::LtU => Op::ULessThan,
            Compare::LeU => Op::ULessThanEqual,
            Compare::LtS => Op::SLessThan,
            Compare::LeS => Op::SLessThanEqual,
            Compare::FEq => Op::FOrdEqual,
            Compare::FNe => Op::FOrdNotEqual,
            Compare::FLt => Op::FOrdLessThan,
            Compare::FLe => Op::FOrdLessThanEqual,
            Compare::FOrdered => Op::Ordered,
        }),
        Ir::Convert(op) => Core(match op {
            Convert::ZeroExtend | Convert::Truncate => Op::UConvert,
            Convert::SignExtend => Op::SConvert,
            Convert::Bitcast => Op::Bitcast,
            Convert::Float => Op::FConvert,
            Convert::FromSigned => Op::ConvertSToF,
            Convert::FromUnsigned => Op::ConvertUToF,
            Convert::ToSigned => Op::ConvertFToS,
            Convert::ToUnsigned => Op::ConvertFToU,
            Convert::FromHalf | Convert::ToHalf => return None,
        }),
        _ => return None,
    })
}

impl Emitter<'_> {
    /// Gives the ids of the results, unless it has noted them itself.
    pub fn instruction(&mut self, data: &InstData) -> Outcome<Vec<Word>> {
        use rewarp_ir::Op as Ir;
        if let Ir::Call(callee) = data.op {
            return self.call(callee, data);
        }
        // A 32-bit module's handles are widened.
        if let (Ir::Convert(_), Some(&handle)) = (data.op, data.args.first().and_then(|arg| self.handles.get(arg))) {
            self.handles.insert(data.results[0], handle);
            return Ok(Vec::new());
        }
        let args = self.operands(&data.args)?;
        let ty = data.results.first().map_or(Type::I32, |&result| self.func.ty(result));
        Ok(vec![match (data.op, spelling(data.op, ty)) {
            (_, Some(Spelling::Library(function))) => self.library(function, ty, &args),
            (_, Some(Spelling::Core(op))) => {
                let result = self.scalar(op, ty, &args);
                if matches!(op, Op::ConvertFToS | Op::ConvertFToU) {
                    self.out.decorate(result, Decoration::SaturatedConversion, None);
                }
                result
            }
            (Ir::Special(special), _) => self.special(special)?,
            (Ir::Barrier(_), _) => return Ok(self.barrier(spirv::Scope::Workgroup)),
            (Ir::Warp(Warp::Sync), _) => return Ok(self.barrier(spirv::Scope::Subgroup)),
            (Ir::Warp(Warp::Shuffle), _) => {
                let scope = self.sub_group(Capability::GroupNonUniformShuffle);
                self.scalar(Op::GroupNonUniformShuffle, ty, &[scope, args[1], args[2]])
            }
            (Ir::Warp(Warp::Ballot), _) => {
                let (scope, words) = (self.sub_group(Capability::GroupNonUniformBallot), self.out.vector(Type::I32, 4));
                let ballot = self.emit(Op::GroupNonUniformBallot, words, ids(&[scope, args[1]]));
                self.extract(ballot, ty, 0)
            }
            _ => return self.memory(data, &args, ty),
        }])
    }

    fn library(&mut self, function: Cl, ty: Type, args: &[Word]) -> Word {
        let (set, ty) = (self.out.declare(Op::ExtInstImport, None, vec!["OpenCL.std".into()]), self.out.ty(ty));
        self.emit(
            Op::ExtInst,
            ty,
            [vec![Operand::IdRef(set), Operand::LiteralExtInstInteger(function as u32)], ids(args)].concat(),
        )
    }

    pub fn extract(&mut self, vector: Word, ty: Type, lane: usize) -> Word {
        let ty = self.out.ty(ty);
        self.emit(Op::CompositeExtract, ty, vec![Operand::IdRef(vector), (lane as u32).into()])
    }

    fn special(&mut self, special: Special) -> Outcome<Word> {
        let (builtin, axis) = match special {
            Special::ThreadIndex(axis) => (BuiltIn::LocalInvocationId, axis),
            Special::BlockSize(axis) => (BuiltIn::WorkgroupSize, axis),
            Special::BlockIndex(axis) => (BuiltIn::WorkgroupId, axis),
            Special::GridSize(axis) => (BuiltIn::NumWorkgroups, axis),
            Special::Clock => {
                self.out.require_extension("SPV_KHR_shader_clock");
                self.out.require(Capability::ShaderClockKHR);
                let scope = self.out.constant(Type::I32, spirv::Scope::Subgroup as u64);
                return Ok(self.scalar(Op::ReadClockKHR, Type::I64, &[scope]));
            }
            _ => return Err(Diagnostic::unsupported(format!("SPIR-V does not have `{special:?}`"))),
        };
        let size = self.module.pointer_type();
        let sizes = Declared::Vector(Declared::Scalar(size).into(), 3);
        let (variable, ty) = (self.out.builtin(builtin, &sizes), self.out.declared(&sizes));
        let all = self.emit(Op::Load, ty, ids(&[variable]));
        let number = self.extract(all, size, axis as usize);
        Ok(if size == Type::I32 { number } else { self.scalar(Op::UConvert, Type::I32, &[number]) })
    }

    /// It orders global memory too.
    fn barrier(&mut self, execution: spirv::Scope) -> Vec<Word> {
        let [memory, semantics] = self.ordering(Ordering::Sequential, Scope::Block);
        let execution = self.out.constant(Type::I32, execution as u64);
        self.statement(Op::ControlBarrier, ids(&[execution, memory, semantics]));
        Vec::new()
    }

    fn sub_group(&mut self, capability: Capability) -> Word {
        self.out.require(capability);
        self.out.require_version(3);
        self.out.constant(Type::I32, spirv::Scope::Subgroup as u64)
    }

    fn call(&mut self, callee: FunctionId, data: &InstData) -> Outcome<Vec<Word>> {
        let name = &self.module.functions[callee].name;
        if let Some(declaration) = self.module.declaration(callee) {
            return self.declared_call(name, declaration, data).map(|()| Vec::new());
        }
        if let Some(call) = ImageCall::named(name) {
            return self.image_call(call, data);
        }
        let kernel = self.kernel;
        let text = |value| &kernel.strings[kernel.func.as_constant(value).unwrap_or(0) as usize];
        let mut args = vec![self.string(text(data.args[0]))?];
        for (specifier, &arg) in specifiers(text(data.args[0])).into_iter().zip(&data.args[1..]) {
            args.push(if specifier.letter == b's' { self.string(text(arg))? } else { self.value(arg)? });
        }
        Ok(vec![self.library(Cl::printf, Type::I32, &args)])
    }

    fn string(&mut self, text: &[u8]) -> Outcome<Word> {
        if text.len() > STRING_LIMIT {
            return Err(Diagnostic::unsupported(format!("a string for `printf` is over {STRING_LIMIT} bytes")));
        }
        let (ty, initial) = self.out.byte_array(&[text, b"\0"].concat());
        let variable = self.out.variable(StorageClass::UniformConstant, ty, 1, Some(initial));
        self.out.decorate(variable, Decoration::Constant, None);
        let (pointer, zero) =
            (self.out.pointer_to(StorageClass::UniformConstant, Type::I8), self.out.constant(Type::I64, 0));
        Ok(self.emit(Op::InBoundsPtrAccessChain, pointer, ids(&[variable, zero, zero])))
    }
}
