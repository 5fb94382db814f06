//! Questions about all the lanes of a group, answered with scalars where the shapes allow.

use rewarp_abi::WARP_SIZE;
use rewarp_ir::{Binary, Compare, Machine, Op, Type, Value, Values};

use super::Widener;
use crate::shape::low_mask;

/// How far to look into a condition for comparisons of affine values.
pub(super) const SEARCH_DEPTH: u32 = 8;

impl Widener<'_, '_> {
    pub(super) fn bits(&mut self, mask: Value) -> Value {
        if self.group.lanes == 1 {
            self.b.resize(mask, Type::I32, false)
        } else {
            self.machine(Machine::MaskBits, &[mask], Type::I32)
        }
    }

    pub(super) fn any(&mut self, masks: &[Value]) -> Value {
        let either = self.combine(Binary::Or, masks);
        let bits = self.bits(either);
        self.b.ne(bits, 0)
    }

    pub(super) fn all(&mut self, masks: &[Value]) -> Value {
        let both = self.combine(Binary::And, masks);
        let bits = self.bits(both);
        self.b.eq(bits, low_mask(self.group.lanes as u32))
    }

    /// Masks as words of 32 lanes.
    pub(super) fn words(&mut self, masks: &[Value]) -> Values {
        let lanes = self.group.lanes;
        let word = |masks: &[Value]| {
            let field = |(index, &mask): (usize, &Value)| {
                let bits = self.bits(mask);
                self.b.shl(bits, index * lanes)
            };
            let fields: Values = masks.iter().enumerate().map(field).collect();
            self.combine(Binary::Or, &fields)
        };
        masks.chunks(WARP_SIZE / lanes).map(word).collect()
    }

    pub(super) fn masks_from(&mut self, words: &[Value]) -> Values {
        let parts = self.parts();
        let mask = |part: usize| {
            let first = part * self.group.lanes;
            let bits = self.b.shr_u(words[first / WARP_SIZE], first % WARP_SIZE);
            self.machine(Machine::BitsMask, &[bits], self.wide(Type::I1))
        };
        parts.map(mask).collect()
    }

    /// The lanes that each base of an affine value serves, with the least and greatest offset among them.
    fn extents(&self, value: Value) -> Vec<(usize, i64, i64)> {
        let shape = self.shape(value).affine().expect("only affine values have bases");
        let span = self.group.width() / self.base_count(shape);
        let extent = |part: usize| {
            let (least, most) = shape.range(part * span..(part + 1) * span, self.source.ty(value));
            (part, least, most)
        };
        (0..self.base_count(shape)).map(extent).collect()
    }

    /// Whether adding offsets from `least` to `most` to `base` does not wrap.
    pub(super) fn has_room(&mut self, base: Value, least: i64, most: i64, is_signed: bool) -> Value {
        let ty = self.b.ty(base);
        let (bottom, at_most) = if is_signed { (1u64 << (ty.bits() - 1), Compare::LeS) } else { (0, Compare::LeU) };
        let (lowest, highest) =
            (self.b.constant(ty, bottom.wrapping_sub(least as u64)), bottom.wrapping_sub(1).wrapping_sub(most as u64));
        let mut room = self.b.constant(Type::I1, 1);
        if most > 0 {
            room = self.b.compare(at_most, base, highest);
        }
        if least < 0 {
            let above = self.b.compare(at_most, lowest, base);
            room = self.b.and(room, above);
        }
        room
    }

    /// For each base of an affine value, whether no lane wraps.
    pub(super) fn stays_in_range(&mut self, value: Value, is_signed: bool) -> Values {
        let extents = self.extents(value);
        let test = |(part, least, most)| {
            let base = self.base(value, part);
            self.has_room(base, least, most, is_signed)
        };
        extents.into_iter().map(test).collect()
    }

    /// True only if `condition` is `wanted` in every lane; it may be false even then.
    pub(super) fn surely_all(&mut self, condition: Value, wanted: bool) -> Value {
        self.by_scalars(condition, wanted, SEARCH_DEPTH).unwrap_or_else(|| {
            // A uniform half, such as a loop's limit, need not be spread over the lanes.
            let op = if wanted { Binary::And } else { Binary::Or };
            let halves =
                self.source.operands_of(condition, Op::Binary(op)).filter(|_| self.at_hand.contains_key(&condition));
            if let Some(&[a, b]) = halves.filter(|halves| halves.iter().any(|&half| self.shape(half).is_uniform())) {
                let [a, b] = [a, b].map(|half| self.surely_all(half, wanted));
                return self.b.and(a, b);
            }
            let masks = self.vectors(condition);
            if wanted {
                return self.all(&masks);
            }
            let any = self.any(&masks);
            self.b.not(any)
        })
    }

    fn by_scalars(&mut self, condition: Value, wanted: bool, depth: u32) -> Option<Value> {
        if self.shape(condition).is_uniform() {
            let bit = self.base(condition, 0);
            return Some(self.b.xor(bit, u32::from(!wanted)));
        }
        let known = self.shape(condition).affine().is_some_and(|shape| shape.constant(0, Type::I1).is_some());
        // The operands of an instruction in another block may no longer be held.
        let data =
            self.source.producer(condition).filter(|_| !known && depth > 0 && self.at_hand.contains_key(&condition));
        let found = data.and_then(|data| match (data.op, &data.args[..]) {
            (Op::Binary(Binary::Xor), &[a, b]) if self.source.as_constant(b) == Some(1) => {
                self.by_scalars(a, !wanted, depth - 1)
            }
            (Op::Binary(op @ (Binary::And | Binary::Or)), &[a, b]) => {
                let (a, b) = (self.by_scalars(a, wanted, depth - 1)?, self.by_scalars(b, wanted, depth - 1)?);
                Some(self.b.binary(if (op == Binary::And) == wanted { Binary::And } else { Binary::Or }, a, b))
            }
            (Op::Compare(op), &[a, b]) => self.compare_extremes(op, a, b, wanted),
            _ => None,
        });
        found.or_else(|| {
            self.shape(condition).is_flat(self.group).then(|| {
                let bits: Values = self.parts().map(|part| self.first_lane(condition, part)).collect();
                let bit = self.combine(if wanted { Binary::And } else { Binary::Or }, &bits);
                self.b.xor(bit, u32::from(!wanted))
            })
        })
    }

    /// Compares an affine value with a uniform one through its least or greatest lane.
    fn compare_extremes(&mut self, op: Compare, a: Value, b: Value, wanted: bool) -> Option<Value> {
        let is_signed = match op {
            Compare::LtS | Compare::LeS => true,
            Compare::LtU | Compare::LeU | Compare::Eq | Compare::Ne => false,
            _ => return None,
        };
        let (moving, fixed) = [(a, b), (b, a)].into_iter().find(|pair| self.shape(pair.1).is_uniform())?;
        let ty = self.source.ty(moving);
        self.shape(moving).affine().filter(|shape| !shape.is_guarded && ty.bits() >= 32)?;
        let extents = self.extents(moving);
        if extents.iter().any(|extent| extent.1 < -(1 << 30) || extent.2 > 1 << 30) {
            return None;
        }
        if matches!(op, Compare::Eq | Compare::Ne) {
            let misses = |(part, least, most): (usize, i64, i64)| {
                let (base, fixed) = (self.base(moving, part), self.base(fixed, 0));
                let (distance, span) = (self.b.sub(fixed, base), self.b.constant(ty, most - least));
                let place = self.b.sub(distance, least);
                self.b.lt_u(span, place)
            };
            if wanted == (op == Compare::Eq) {
                return None;
            }
            let tests: Values = extents.into_iter().map(misses).collect();
            return Some(self.combine(Binary::And, &tests));
        }
        let mut tests = self.stays_in_range(moving, is_signed);
        for (part, least, most) in extents {
            let (base, fixed) = (self.base(moving, part), self.base(fixed, 0));
            let extreme = self.b.add(base, if (moving == a) == wanted { most } else { least });
            let holds =
                if moving == a { self.b.compare(op, extreme, fixed) } else { self.b.compare(op, fixed, extreme) };
            tests.push(self.b.xor(holds, u32::from(!wanted)));
        }
        Some(self.combine(Binary::And, &tests))
    }
}
