//! The shapes and element types of matrices, and the lanes that hold them.
//!
//! A warp is eight groups of four lanes. A register of A holds eight rows, one for each group, and along each row
//! the elements of the group's four lanes. Its successors go down the matrix first. B is the same with columns for
//! rows, but its registers go along K first. C and D are tiles of eight by eight, down first, in which each lane has
//! two neighbours of its group's row.

use rewarp_ir::{Builder, Diagnostic, Type, Value, Values};

use crate::Result;
use crate::instructions::arithmetic::{field, split};
use crate::instructions::convert::TF32_UNIT;
use crate::instructions::real;
use crate::lower::Lowering;
use crate::syntax::{Instruction, Operand, Ty};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
}

impl Shape {
    pub fn take(inst: &Instruction) -> Result<Shape> {
        let shape = inst.take(|modifier| {
            let (m, rest) = modifier.strip_prefix(".m")?.split_once('n')?;
            let (n, k) = rest.split_once('k')?;
            let [m, n, k] = [m, n, k].map(|length| length.parse::<u16>().ok().map(usize::from));
            Some(Shape { m: m?, n: n?, k: k? })
        });
        shape.ok_or_else(|| Diagnostic::invalid(format!("`{}` needs a shape, such as `.m16n8k16`", inst.spelling())))
    }
}

pub fn mismatch(inst: &Instruction) -> Diagnostic {
    Diagnostic::invalid(format!("the shape, layouts and types of `{}` do not go together", inst.spelling()))
}

pub fn is_row_major(inst: &Instruction) -> Result<bool> {
    inst.one_of(&[(".row", true), (".col", false)])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Real(Ty),
    Integer { bits: u32, signed: bool },
}

impl Element {
    pub const HALF: Element = Element::Real(Ty::F16);
    pub const SINGLE: Element = Element::Real(Ty::F32);
    pub const DOUBLE: Element = Element::Real(Ty::F64);
    pub const WORD: Element = Element::Integer { bits: 32, signed: true };

    pub fn take(inst: &Instruction) -> Result<Element> {
        let integer = |bits, signed| Element::Integer { bits, signed };
        inst.one_of(&[
            (".f16", Element::HALF),
            (".bf16", Element::Real(Ty::Bf16)),
            (".tf32", Element::Real(Ty::Tf32)),
            (".f32", Element::SINGLE),
            (".f64", Element::DOUBLE),
            (".s32", Element::WORD),
            (".u8", integer(8, false)),
            (".s8", integer(8, true)),
            (".u4", integer(4, false)),
            (".s4", integer(4, true)),
            (".b1", integer(1, false)),
        ])
    }

    pub fn bits(self) -> usize {
        match self {
            Element::Real(ty) => ty.bits() as usize,
            Element::Integer { bits, .. } => bits as usize,
        }
    }

    pub fn register(self) -> Ty {
        match self {
            Element::Real(ty @ (Ty::F32 | Ty::F64)) => ty,
            _ => Ty::B32,
        }
    }

    pub fn per_register(self) -> usize {
        (32 / self.bits()).max(1)
    }

    /// How many values [`Element::unpack`] makes of one register.
    pub fn depth(self) -> usize {
        if self.bits() == 1 { 1 } else { self.per_register() }
    }

    /// Whether products of `a` and `b` can be added to this.
    pub fn accumulates(self, a: Element, b: Element) -> bool {
        match (a, b) {
            (Element::Integer { bits: ..32, .. }, Element::Integer { .. }) => {
                a.bits() == b.bits() && self == Element::WORD
            }
            _ if a != b => false,
            (Element::HALF, _) => self == Element::HALF || self == Element::SINGLE,
            (Element::Real(Ty::Bf16 | Ty::Tf32), _) => self == Element::SINGLE,
            _ => a == Element::DOUBLE && self == a,
        }
    }

    /// The elements in some registers, as `F32`s, `F64`s or `I32`s. Single bits stay together in their word.
    pub fn unpack(self, b: &mut Builder, registers: &[Value]) -> Vec<Value> {
        let unpack = |&register: &Value| -> Values {
            match self {
                Element::Real(Ty::Tf32) => {
                    let bits = b.and(register, !(TF32_UNIT - 1));
                    Values::from_elem(b.bitcast(bits, Type::F32), 1)
                }
                Element::Real(ty @ (Ty::F16 | Ty::Bf16)) => {
                    split(b, register, Type::I16).into_iter().map(|half| real::widen(b, half, ty)).collect()
                }
                Element::Integer { bits: bits @ (4 | 8), signed } => {
                    (0..32 / bits).map(|index| field(b, register, index * bits, bits, signed)).collect()
                }
                _ => Values::from_elem(register, 1),
            }
        };
        registers.iter().flat_map(unpack).collect()
    }

    /// Reads and unpacks the registers that hold `count` elements.
    pub fn read<'a>(self, l: &mut Lowering<'a>, operand: &Operand<'a>, count: usize) -> Result<Vec<Value>> {
        let registers = l.read_vector(operand, self.register(), count / self.per_register())?;
        Ok(self.unpack(&mut l.b, &registers))
    }

    /// Packs and writes the elements of an accumulator.
    pub fn write<'a>(self, l: &mut Lowering<'a>, operand: &Operand<'a>, elements: &[Value]) -> Result<()> {
        let pack = |elements: &[Value]| match *elements {
            [only] => only,
            _ => {
                let halves: Values = elements.iter().map(|&x| real::narrow(&mut l.b, x, Ty::F16, None)).collect();
                real::pack(&mut l.b, &halves)
            }
        };
        let registers: Values = elements.chunks(self.per_register()).map(pack).collect();
        l.write_vector(operand, self.register(), &registers)
    }
}

/// `options[index]`. The number of options is a power of two.
pub fn choose(b: &mut Builder, options: &[Value], index: Value) -> Value {
    if let [only] = *options {
        return only;
    }
    let (low, high) = options.split_at(options.len() / 2);
    let bit = b.and(index, low.len());
    let (is_high, low, high) = (b.ne(bit, 0), choose(b, low, index), choose(b, high, index));
    b.select(is_high, high, low)
}
