//! Local rewrites: an instruction becomes a constant, an existing value, or simpler instructions.

use smallvec::SmallVec;

use crate::analysis::possible_bits;
use crate::{Binary, Builder, Compare, Convert, Machine, Op, Scalar, Type, Value, evaluate};

impl Builder<'_> {
    /// A simpler equivalent of an instruction with one result, if there is one.
    pub fn fold(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        if let Some(constant) = self.fold_constants(op, args, ty) {
            return Some(constant);
        }
        match (op, args) {
            (Op::Binary(op), &[a, b]) => self.fold_binary(op, a, b, ty),
            (Op::Compare(op), &[a, b]) => self.fold_compare(op, a, b, ty),
            (Op::Convert(op), &[a]) => self.fold_convert(op, a, ty),
            (Op::Select, &[condition, a, b]) => self.fold_select(condition, a, b, ty),
            (Op::FromGeneric(space), &[a]) => Some(self.func.operands_of(a, Op::ToGeneric(space))?[0]),
            (Op::Machine(op), _) => self.fold_machine(op, args, ty),
            _ => None,
        }
    }

    fn fold_constants(&mut self, op: Op, args: &[Value], ty: Type) -> Option<Value> {
        let operand = self.ty(*args.first()?);
        let lane = |lane: usize| {
            let bits: Option<SmallVec<[u64; 3]>> = args.iter().map(|&arg| self.func.constant_lane(arg, lane)).collect();
            evaluate(op, &bits?, operand, ty)
        };
        let lanes: SmallVec<[u64; 16]> = (0..ty.lanes.into()).map(lane).collect::<Option<_>>()?;
        Some(self.func.constant_lanes(ty.lane(), lanes))
    }

    fn is_positive(&self, value: Value) -> bool {
        self.ty(value).signed(possible_bits(self.func, value)) >= 0
    }

    fn fold_binary(&mut self, op: Binary, a: Value, b: Value, ty: Type) -> Option<Value> {
        use Binary::*;
        let commutes = matches!(op, Add | Mul | And | Or | Xor | MinU | MinS | MaxU | MaxS);
        if commutes && self.func.as_constant(a).is_some() && self.func.as_constant(b).is_none() {
            return Some(self.binary(op, b, a));
        }
        let unsigned = [(ShrS, ShrU), (DivS, DivU), (RemS, RemU)].into_iter().find(|pair| pair.0 == op);
        if let Some((_, unsigned)) = unsigned.filter(|_| self.is_positive(a) && (op == ShrS || self.is_positive(b))) {
            return Some(self.binary(unsigned, a, b));
        }
        if let Some(folded) = self.func.as_constant(b).and_then(|c| self.fold_with_constant(op, a, c, ty)) {
            return Some(folded);
        }
        match op {
            And | Or | MinU | MinS | MaxU | MaxS if a == b => Some(a),
            Sub | Xor if a == b => Some(self.constant(ty, 0)),
            Sub => match *self.func.operands_of(a, Op::Binary(Add))? {
                [x, y] | [y, x] if y == b => Some(x),
                _ => None,
            },
            // Address analysis understands sums.
            Or if ty.scalar != Scalar::I1 && possible_bits(self.func, a) & possible_bits(self.func, b) == 0 => {
                Some(self.add(a, b))
            }
            _ => None,
        }
    }

    fn fold_with_constant(&mut self, op: Binary, a: Value, c: u64, ty: Type) -> Option<Value> {
        use Binary::*;
        let width = u64::from(ty.bits());
        if let Some((x, inner)) = self.func.with_constant(a, op) {
            match op {
                Add | Mul | And | Or | Xor => {
                    return Some(self.binary(op, x, evaluate(Op::Binary(op), &[inner, c], ty, ty)?));
                }
                Shl | ShrU | ShrS => return Some(self.binary(op, x, inner.saturating_add(c).min(width))),
                _ => {}
            }
        }
        Some(match (op, c) {
            (Add | Sub | Or | Xor | Shl | ShrU | ShrS | MaxU, 0) | (Mul | DivU | DivS, 1) => a,
            (Mul | And | MinU, 0) | (RemS, 1) => self.constant(ty, 0),
            (Shl | ShrU, _) if c >= width => self.constant(ty, 0),
            (ShrS, _) if c >= width => self.shr_s(a, width - 1),
            (Or, _) if c == ty.ones() => self.constant(ty, c),
            (Sub, _) => self.add(a, c.wrapping_neg()),
            (Mul, _) if c.is_power_of_two() => self.shl(a, c.ilog2()),
            (DivU, _) if c.is_power_of_two() => self.shr_u(a, c.ilog2()),
            (RemU, _) if c.is_power_of_two() => self.and(a, c - 1),
            (Xor, 1) if ty.scalar == Scalar::I1 => return self.inverse_comparison(a),
            (And | ShrU | MinU, _) => {
                let bits = possible_bits(self.func, a);
                match op {
                    And if bits & !c == 0 => a,
                    MinU if bits <= c => a,
                    And if bits & c == 0 => self.constant(ty, 0),
                    ShrU if bits >> c == 0 => self.constant(ty, 0),
                    ShrU => return self.high_field(a, c),
                    _ => return None,
                }
            }
            _ => return None,
        })
    }

    /// `(low + (high << shift)) >> shift`, which is how a pair of registers is taken apart.
    fn high_field(&mut self, packed: Value, shift: u64) -> Option<Value> {
        let &[a, b] = self.func.operands_of(packed, Op::Binary(Binary::Add))? else { return None };
        let (high, _) = [(a, b), (b, a)].into_iter().find_map(|(low, high)| {
            self.func
                .with_constant(high, Binary::Shl)
                .filter(|field| field.1 == shift && possible_bits(self.func, low) >> shift == 0)
        })?;
        Some(self.and(high, self.ty(high).ones() >> shift))
    }

    fn inverse_comparison(&mut self, value: Value) -> Option<Value> {
        use Compare::*;
        let data = self.func.producer(value)?;
        let (Op::Compare(op), &[a, b]) = (data.op, &data.args[..]) else { return None };
        let pairs = [(Eq, Ne), (Ne, Eq), (LtU, LeU), (LeU, LtU), (LtS, LeS), (LeS, LtS)];
        let (_, inverse) = pairs.into_iter().find(|pair| pair.0 == op)?;
        Some(self.compare(inverse, b, a))
    }

    fn fold_compare(&mut self, op: Compare, a: Value, b: Value, ty: Type) -> Option<Value> {
        use Compare::*;
        let (left, right) = (self.func.as_constant(a), self.func.as_constant(b));
        let answer = match op {
            Eq | LeU | LeS if a == b => true,
            Ne | LtU | LtS if a == b => false,
            Eq | Ne if left.is_some() => return Some(self.compare(op, b, a)),
            Eq | Ne => return self.fold_equality(op, a, right?, ty),
            LtU | LeU | LtS | LeS if left.or(right).is_some() => {
                if matches!(op, LtS | LeS) && !(self.is_positive(a) && self.is_positive(b)) {
                    return None;
                }
                let holds = |a: u64, b: u64| if matches!(op, LtU | LtS) { a < b } else { a <= b };
                let always = holds(possible_bits(self.func, a), right.unwrap_or(0));
                let ever = holds(left.unwrap_or(0), possible_bits(self.func, b));
                (always == ever).then_some(always)?
            }
            _ => return None,
        };
        Some(self.constant(ty, u64::from(answer)))
    }

    fn fold_equality(&mut self, op: Compare, a: Value, c: u64, ty: Type) -> Option<Value> {
        let answer = |bits: u64| u64::from((bits == c) == (op == Compare::Eq));
        if c & !possible_bits(self.func, a) != 0 {
            return Some(self.constant(ty, u64::from(op == Compare::Ne)));
        }
        // A predicate that went through an integer comes back.
        let data = self.func.producer(a)?;
        let (condition, if_true, if_false) = match (data.op, &data.args[..]) {
            (Op::Select, &[condition, x, y]) => (condition, self.func.as_constant(x)?, self.func.as_constant(y)?),
            (Op::Convert(Convert::ZeroExtend), &[condition]) => (condition, 1, 0),
            _ => return None,
        };
        (self.ty(condition) == ty).then(|| {
            let if_true = self.constant(ty, answer(if_true));
            self.select(condition, if_true, answer(if_false))
        })
    }

    fn fold_convert(&mut self, op: Convert, a: Value, ty: Type) -> Option<Value> {
        use Convert::*;
        if self.func.is_undefined(a) {
            return (op == Bitcast).then(|| self.func.undefined(ty));
        }
        if op == SignExtend && self.is_positive(a) {
            return Some(self.convert(ZeroExtend, a, ty));
        }
        let data = self.func.producer(a)?;
        match (op, data.op, &data.args[..]) {
            (Bitcast, Op::Convert(Bitcast), &[x]) => Some(self.bitcast(x, ty)),
            (ZeroExtend | SignExtend | Truncate, Op::Convert(inner), &[x]) if inner == op => {
                Some(self.convert(op, x, ty))
            }
            (Truncate, Op::Convert(inner @ (ZeroExtend | SignExtend)), &[x]) => {
                Some(self.resize(x, ty, inner == SignExtend))
            }
            (ZeroExtend, Op::Convert(Truncate), &[x]) if possible_bits(self.func, x) <= self.ty(a).ones() => {
                Some(self.resize(x, ty, false))
            }
            (Truncate, Op::Binary(op), &[x, y]) if ty == Type::I32 && self.is_widened(a, 4) => {
                let (x, y) = (self.convert(Truncate, x, ty), self.convert(Truncate, y, ty));
                Some(self.binary(op, x, y))
            }
            (Truncate, Op::Binary(Binary::Add), &[x, y]) => {
                let (kept, _) =
                    [(x, y), (y, x)].into_iter().find(|pair| possible_bits(self.func, pair.1) & ty.ones() == 0)?;
                Some(self.convert(Truncate, kept, ty))
            }
            _ => None,
        }
    }

    /// Whether a value is a sum of extended numbers, as the 64-bit form of a shared address is.
    fn is_widened(&self, value: Value, depth: u32) -> bool {
        let Some(data) = self.func.producer(value) else { return self.func.as_constant(value).is_some() };
        match data.op {
            Op::Convert(op) => matches!(op, Convert::ZeroExtend | Convert::SignExtend),
            Op::Binary(Binary::Shl) if self.func.as_constant(data.args[1]).is_none() => false,
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul | Binary::Shl) => {
                depth > 0 && data.args.iter().all(|&arg| self.is_widened(arg, depth - 1))
            }
            _ => false,
        }
    }

    fn fold_select(&mut self, condition: Value, a: Value, b: Value, ty: Type) -> Option<Value> {
        if let Some(bit) = self.func.as_constant(condition) {
            return Some(if bit == 1 { a } else { b });
        }
        if a == b || self.func.is_undefined(b) {
            return Some(a);
        }
        if self.func.is_undefined(a) {
            return Some(b);
        }
        if let Some((inverse, 1)) = self.func.with_constant(condition, Binary::Xor) {
            return Some(self.select(inverse, b, a));
        }
        match (self.func.as_constant(a), self.func.as_constant(b)) {
            _ if self.ty(condition) != ty => None,
            (Some(1), _) => Some(self.or(condition, b)),
            (_, Some(0)) => Some(self.and(condition, a)),
            (Some(_), _) | (_, Some(_)) => {
                let inverse = self.not(condition);
                Some(if self.func.as_constant(a).is_some() { self.and(inverse, b) } else { self.or(inverse, a) })
            }
            _ => None,
        }
    }

    fn fold_machine(&mut self, op: Machine, args: &[Value], ty: Type) -> Option<Value> {
        let count = usize::from(ty.lanes);
        let func = &*self.func;
        let lanes: Vec<u64> = match (op, args) {
            (Machine::Splat, &[a]) if func.is_undefined(a) => return Some(self.func.undefined(ty)),
            (Machine::Splat, &[a]) => vec![func.as_constant(a)?; count],
            (Machine::Extract, &[vector, lane]) => match func.operands_of(vector, Op::Machine(Machine::Splat)) {
                Some(scalar) => return Some(scalar[0]),
                None => vec![
                    func.as_constant(vector)
                        .or_else(|| func.constant_lane(vector, func.as_constant(lane)? as usize))?,
                ],
            },
            (Machine::MaskBits, &[mask]) => {
                if let Some(&[bits]) = func.operands_of(mask, Op::Machine(Machine::BitsMask)) {
                    return Some(self.and(bits, (1u64 << self.ty(mask).lanes) - 1));
                }
                let bit = |lane: u8| Some(func.constant_lane(mask, lane.into())? << lane);
                vec![(0..func.ty(mask).lanes).map(bit).sum::<Option<u64>>()?]
            }
            (Machine::BitsMask, &[bits]) => {
                let bits = func.as_constant(bits)?;
                (0..count).map(|lane| bits >> lane & 1).collect()
            }
            (Machine::Shuffle, &[a, b, picks]) => {
                let width = usize::from(func.ty(a).lanes);
                let pick = |lane: usize| func.constant_lane(picks, lane).map(|pick| pick as usize);
                for (source, first) in [(a, 0), (b, width)] {
                    if count == width && (0..count).all(|lane| pick(lane) == Some(first + lane)) {
                        return Some(source);
                    }
                }
                let picked = |lane| func.constant_lane([a, b][pick(lane)? / width], pick(lane)? % width);
                (0..count).map(picked).collect::<Option<_>>()?
            }
            _ => return None,
        };
        Some(self.func.constant_lanes(ty.lane(), lanes))
    }
}
