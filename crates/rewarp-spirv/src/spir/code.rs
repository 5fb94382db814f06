//! The instructions that LLVM has itself.

use rspirv::dr::Instruction;
use rspirv::spirv::{MemoryAccess, MemorySemantics, Op, Scope, Word};

use super::{Writer, id, list, literal};

#[rustfmt::skip]
const BINARY: &[(Op, &str)] = &[
    (Op::IAdd, "add"), (Op::ISub, "sub"), (Op::IMul, "mul"), (Op::UDiv, "udiv"), (Op::SDiv, "sdiv"),
    (Op::UMod, "urem"), (Op::SRem, "srem"), (Op::BitwiseAnd, "and"), (Op::BitwiseOr, "or"), (Op::BitwiseXor, "xor"),
    (Op::LogicalAnd, "and"), (Op::LogicalOr, "or"), (Op::LogicalNotEqual, "xor"), (Op::ShiftLeftLogical, "shl"),
    (Op::ShiftRightLogical, "lshr"), (Op::ShiftRightArithmetic, "ashr"), (Op::FAdd, "fadd"), (Op::FSub, "fsub"),
    (Op::FMul, "fmul"), (Op::FDiv, "fdiv"), (Op::IEqual, "icmp eq"), (Op::INotEqual, "icmp ne"),
    (Op::ULessThan, "icmp ult"), (Op::ULessThanEqual, "icmp ule"), (Op::SLessThan, "icmp slt"),
    (Op::SLessThanEqual, "icmp sle"), (Op::FOrdEqual, "fcmp oeq"), (Op::FOrdNotEqual, "fcmp one"),
    (Op::FOrdLessThan, "fcmp olt"), (Op::FOrdLessThanEqual, "fcmp ole"), (Op::Ordered, "fcmp ord"),
];

/// To a type that is no narrower, and to a narrower one.
#[rustfmt::skip]
const CASTS: &[(Op, [&str; 2])] = &[
    (Op::UConvert, ["zext", "trunc"]), (Op::SConvert, ["sext", "trunc"]), (Op::FConvert, ["fpext", "fptrunc"]),
    (Op::Bitcast, ["bitcast"; 2]), (Op::ConvertSToF, ["sitofp"; 2]), (Op::ConvertUToF, ["uitofp"; 2]),
    (Op::ConvertPtrToU, ["ptrtoint"; 2]), (Op::ConvertUToPtr, ["inttoptr"; 2]),
    (Op::PtrCastToGeneric, ["addrspacecast"; 2]),
    (Op::GenericCastToPtr, ["addrspacecast"; 2]),
];

#[rustfmt::skip]
const ATOMICS: &[(Op, &str)] = &[
    (Op::AtomicIAdd, "add"), (Op::AtomicAnd, "and"), (Op::AtomicOr, "or"), (Op::AtomicXor, "xor"),
    (Op::AtomicUMin, "umin"), (Op::AtomicSMin, "min"), (Op::AtomicUMax, "umax"), (Op::AtomicSMax, "max"),
    (Op::AtomicExchange, "xchg"),
];

fn find<T: Copy>(table: &[(Op, T)], op: Op) -> Option<T> {
    table.iter().find(|row| row.0 == op).map(|row| row.1)
}

impl Writer<'_> {
    fn width(&self, value: Word) -> u32 {
        let ty = self.type_of(value);
        if ty.class.opcode == Op::TypePointer { 64 } else { literal(ty, 0) }
    }

    pub(super) fn is_vector(&self, value: Word) -> bool {
        self.type_of(value).class.opcode == Op::TypeVector
    }

    fn order(&self, semantics: Word) -> &'static str {
        let orders = [
            (MemorySemantics::ACQUIRE, "acquire"),
            (MemorySemantics::RELEASE, "release"),
            (MemorySemantics::ACQUIRE_RELEASE, "acq_rel"),
            (MemorySemantics::SEQUENTIALLY_CONSISTENT, "seq_cst"),
        ];
        orders
            .iter()
            .find(|order| self.bits(semantics) as u32 & order.0.bits() != 0)
            .map_or("monotonic", |order| order.1)
    }

    /// The scope and the order that are operands `first` and `first + 1`.
    fn ordering(&self, inst: &Instruction, first: usize) -> String {
        let scope = match Scope::from_u32(self.bits(id(inst, first)) as u32) {
            Some(Scope::Workgroup) => "syncscope(\"workgroup\") ",
            Some(Scope::Device) => "syncscope(\"device\") ",
            _ => "",
        };
        format!("{scope}{}", self.order(id(inst, first + 1)))
    }

    /// No line, one, or a few.
    pub(super) fn instruction(&mut self, inst: &Instruction) -> Vec<String> {
        let (op, result) = (inst.class.opcode, inst.result_id.unwrap_or(0));
        let (typed, value) = (|index| self.typed(id(inst, index)), |index| self.value(id(inst, index)));
        let volatile = |index: usize| {
            if inst.operands[index].unwrap_memory_access().contains(MemoryAccess::VOLATILE) { "volatile " } else { "" }
        };
        let text = match op {
            Op::Line | Op::NoLine | Op::InBoundsPtrAccessChain | Op::SampledImage => return Vec::new(),
            Op::Bitcast if self.type_of(result).class.opcode == Op::TypePointer => return Vec::new(),
            _ if let Some(word) = find(BINARY, op) => format!("{word} {}, {}", typed(0), value(1)),
            _ if let Some(words) = find(CASTS, op) => {
                format!(
                    "{} {} to {}",
                    words[usize::from(self.width(result) < self.width(id(inst, 0)))],
                    typed(0),
                    self.ty(result)
                )
            }
            _ if let Some(word) = find(ATOMICS, op) => {
                format!("atomicrmw {word} {}, {} {}", typed(0), typed(3), self.ordering(inst, 1))
            }
            Op::FNegate => format!("fneg {}", typed(0)),
            Op::Select => format!("select {}", list((0..3).map(typed))),
            Op::Phi => {
                let edges =
                    (0..inst.operands.len()).step_by(2).map(|at| format!("[ {}, %v{} ]", value(at), id(inst, at + 1)));
                format!("phi {} {}", self.ty(result), list(edges))
            }
            Op::Branch => format!("br label %v{}", id(inst, 0)),
            Op::BranchConditional => format!("br {}, label %v{}, label %v{}", typed(0), id(inst, 1), id(inst, 2)),
            Op::Return => "ret void".to_owned(),
            Op::ReturnValue => format!("ret {}", typed(0)),
            Op::FunctionCall => return self.function_call(inst),
            Op::CompositeInsert if !self.is_vector(result) => {
                format!("insertvalue {}, {}, {}", typed(1), typed(0), literal(inst, 2))
            }
            Op::CompositeExtract if !self.is_vector(id(inst, 0)) => {
                format!("extractvalue {}, {}", typed(0), literal(inst, 1))
            }
            Op::Variable => format!("alloca {}, align {}", self.pointee(result), self.alignment(result)),
            Op::PtrAccessChain => format!("getelementptr i8, {}, {}", typed(0), typed(1)),
            Op::CompositeInsert => format!("insertelement {}, {}, i32 {}", typed(1), typed(0), literal(inst, 2)),
            Op::CompositeExtract if !self.is_query(id(inst, 0)) => {
                format!("extractelement {}, i32 {}", typed(0), literal(inst, 1))
            }
            Op::Load if !self.is_query(result) => {
                format!("load {}{}, {}, align {}", volatile(1), self.ty(result), typed(0), literal(inst, 2))
            }
            Op::Store => format!("store {}{}, {}, align {}", volatile(2), typed(1), typed(0), literal(inst, 3)),
            Op::AtomicLoad => format!(
                "load atomic {}, {} {}, align {}",
                self.ty(result),
                typed(0),
                self.ordering(inst, 1),
                self.width(result) / 8
            ),
            Op::AtomicStore => format!(
                "store atomic {}, {} {}, align {}",
                typed(3),
                typed(0),
                self.ordering(inst, 1),
                self.width(id(inst, 3)) / 8
            ),
            Op::MemoryBarrier => format!("fence {}", self.ordering(inst, 0)),
            Op::AtomicCompareExchange => {
                let (operands, orders) = (
                    list([0, 5, 4].map(typed)),
                    [self.ordering(inst, 1), self.order(id(inst, 3)).to_owned()].join(" "),
                );
                return vec![
                    format!("%pair{result} = cmpxchg {operands} {orders}"),
                    format!("%v{result} = extractvalue {{ {}, i1 }} %pair{result}, 0", self.ty(result)),
                ];
            }
            _ => return self.built_in(inst),
        };
        vec![if inst.result_id.is_some() { format!("%v{result} = {text}") } else { text }]
    }
}
