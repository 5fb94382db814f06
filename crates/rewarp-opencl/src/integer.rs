//! Integer functions. `OpenCL.std` names the signedness with a prefix, and OpenCL C by overloading.

use rewarp_ir::{Access, Binary, Builder, Unary, Value, Values};

use crate::Class;
use crate::call::{Call, Expansion, Outcome};

pub(crate) fn lookup(name: &str) -> Option<Expansion> {
    Some(match name.strip_prefix("s_").or(name.strip_prefix("u_")).unwrap_or(name) {
        "abs" => |c| lanewise(c, |b, sign, [x]| if sign.0 { magnitude(b, x) } else { x }),
        "abs_diff" => |c| lanewise(c, abs_diff),
        "add_sat" => |c| lanewise(c, add_sat),
        "sub_sat" => |c| lanewise(c, sub_sat),
        "hadd" => |c| lanewise(c, |b, sign, operands| average(b, sign, operands, Binary::And, Binary::Add)),
        "rhadd" => |c| lanewise(c, |b, sign, operands| average(b, sign, operands, Binary::Or, Binary::Sub)),
        "min" | "fmin_common" => |c| lanewise(c, |b, sign, [x, y]| sign.min(b, x, y)),
        "max" | "fmax_common" => |c| lanewise(c, |b, sign, [x, y]| sign.max(b, x, y)),
        "clamp" | "fclamp" => |c| lanewise(c, clamp),
        "clz" => |c| c.map(|b, [x]| b.unary(Unary::LeadingZeros, x)),
        "ctz" => |c| c.map(|b, [x]| b.unary(Unary::TrailingZeros, x)),
        "popcount" | "BitCount" => popcount,
        "bit_reverse" | "BitReverse" => |c| c.map(|b, [x]| b.unary(Unary::BitReverse, x)),
        "bitfield_insert" | "BitFieldInsert" => |c| c.map(insert_field),
        "bitfield_extract_signed" | "BitFieldSExtract" => |c| c.map(|b, operands| field(b, Binary::ShrS, operands)),
        "bitfield_extract_unsigned" | "BitFieldUExtract" => |c| c.map(|b, operands| field(b, Binary::ShrU, operands)),
        "mul_hi" => |c| lanewise(c, |b, sign, [x, y]| sign.high_product(b, x, y)),
        "mad_hi" => |c| lanewise(c, mad_hi),
        "mad_sat" => |c| lanewise(c, mad_sat),
        "mul24" => |c| c.map(|b, [x, y]| b.mul(x, y)),
        "mad24" => |c| c.map(mad24),
        "rotate" => |c| c.map(rotate),
        "upsample" => upsample,
        "IAddCarry" | "ISubBorrow" | "UMulExtended" | "SMulExtended" => extended,
        _ => return None,
    })
}

/// The low halves, and then the carries or the high halves. In LLVM IR, a pointer to them may come first.
fn extended(c: &mut Call) -> Outcome {
    let first = usize::from(c.results.is_empty());
    let (x, y) = (&c.argument(first)?.lanes, &c.argument(first + 1)?.lanes);
    let ty = c.b.ty(x[0]);
    if x.len() != y.len() || ty.is_float() || ty.bits() < 8 || x.iter().chain(y).any(|&lane| c.b.ty(lane) != ty) {
        return Err(c.misused());
    }
    let carry = |b: &mut Builder, room, y| {
        let carries = b.lt_u(room, y);
        b.resize(carries, ty, false)
    };
    let halves = |(&x, &y): (&Value, &Value)| match c.name {
        "IAddCarry" => {
            let room = c.b.not(x);
            (c.b.add(x, y), carry(c.b, room, y))
        }
        "ISubBorrow" => (c.b.sub(x, y), carry(c.b, x, y)),
        name => (c.b.mul(x, y), Sign(name.starts_with('S')).high_product(c.b, x, y)),
    };
    let (low, high): (Values, Values) = x.iter().zip(y).map(halves).unzip();
    if first == 0 {
        return Ok([low, high].concat().into());
    }
    let (start, space) = c.pointer(0)?;
    for (index, value) in (0..).zip(low).chain((x.len().next_power_of_two()..).zip(high)) {
        let address = c.b.add(start, index * ty.bytes() as usize);
        c.b.store(Access::plain(space, ty.bytes()), address, value);
    }
    Ok(Values::new())
}

/// Whether the operands are signed.
#[derive(Clone, Copy)]
pub(crate) struct Sign(pub bool);

impl Sign {
    fn pick(self, signed: Binary, unsigned: Binary) -> Binary {
        if self.0 { signed } else { unsigned }
    }

    fn min(self, b: &mut Builder, x: Value, y: Value) -> Value {
        b.binary(if b.ty(x).is_float() { Binary::FMin } else { self.pick(Binary::MinS, Binary::MinU) }, x, y)
    }

    fn max(self, b: &mut Builder, x: Value, y: Value) -> Value {
        b.binary(if b.ty(x).is_float() { Binary::FMax } else { self.pick(Binary::MaxS, Binary::MaxU) }, x, y)
    }

    fn high_product(self, b: &mut Builder, x: Value, y: Value) -> Value {
        b.binary(self.pick(Binary::MulHighS, Binary::MulHighU), x, y)
    }
}

/// `min`, `max` and `clamp` also take real numbers.
fn lanewise<const N: usize>(c: &mut Call, each: impl Fn(&mut Builder, Sign, [Value; N]) -> Value) -> Outcome {
    let class = c.argument(0)?.class;
    let sign = Sign(c.name.starts_with("s_") || (class == Class::Signed && !c.name.starts_with("u_")));
    if class == Class::Half {
        c.map_reals(|b, operands| each(b, sign, operands))
    } else {
        c.map(|b, operands| each(b, sign, operands))
    }
}

fn magnitude(b: &mut Builder, x: Value) -> Value {
    let negated = b.neg(x);
    b.binary(Binary::MaxS, x, negated)
}

fn abs_diff(b: &mut Builder, sign: Sign, [x, y]: [Value; 2]) -> Value {
    let (larger, smaller) = (sign.max(b, x, y), sign.min(b, x, y));
    b.sub(larger, smaller)
}

fn clamp(b: &mut Builder, sign: Sign, [x, low, high]: [Value; 3]) -> Value {
    let raised = sign.max(b, x, low);
    sign.min(b, raised, high)
}

/// All ones for a negative number, and otherwise zero.
fn sign_mask(b: &mut Builder, x: Value) -> Value {
    b.shr_s(x, b.ty(x).bits() - 1)
}

/// The signed number farthest from zero on the side of `x`.
fn extreme(b: &mut Builder, x: Value) -> Value {
    let mask = sign_mask(b, x);
    b.xor(mask, b.ty(x).ones() >> 1)
}

pub(crate) fn add_sat(b: &mut Builder, sign: Sign, [x, y]: [Value; 2]) -> Value {
    if !sign.0 {
        let room = b.not(x);
        let added = b.binary(Binary::MinU, y, room);
        return b.add(x, added);
    }
    let sum = b.add(x, y);
    let (fell, should_fall) = (b.lt_s(sum, x), b.lt_s(y, 0));
    let (wrapped, limit) = (b.xor(fell, should_fall), extreme(b, x));
    b.select(wrapped, limit, sum)
}

fn sub_sat(b: &mut Builder, sign: Sign, [x, y]: [Value; 2]) -> Value {
    if !sign.0 {
        let taken = b.binary(Binary::MinU, x, y);
        return b.sub(x, taken);
    }
    let difference = b.sub(x, y);
    let (rose, should_rise) = (b.lt_s(x, difference), b.lt_s(y, 0));
    let (wrapped, limit) = (b.xor(rose, should_rise), extreme(b, x));
    b.select(wrapped, limit, difference)
}

/// `x + y` is `2 * (x & y) + (x ^ y)`, and also `2 * (x | y) - (x ^ y)`.
fn average(b: &mut Builder, sign: Sign, [x, y]: [Value; 2], common: Binary, adjust: Binary) -> Value {
    let (common, differing) = (b.binary(common, x, y), b.xor(x, y));
    let half = b.binary(sign.pick(Binary::ShrS, Binary::ShrU), differing, 1);
    b.binary(adjust, common, half)
}

fn mad_hi(b: &mut Builder, sign: Sign, [x, y, z]: [Value; 3]) -> Value {
    let high = sign.high_product(b, x, y);
    b.add(high, z)
}

fn mad24(b: &mut Builder, [x, y, z]: [Value; 3]) -> Value {
    let product = b.mul(x, y);
    b.add(product, z)
}

fn mad_sat(b: &mut Builder, sign: Sign, [x, y, z]: [Value; 3]) -> Value {
    let low = mad24(b, [x, y, z]);
    let carries = b.lt_u(low, z);
    let carry = b.resize(carries, b.ty(x), false);
    let high = mad_hi(b, sign, [x, y, carry]);
    if !sign.0 {
        let fits = b.eq(high, 0);
        return b.select(fits, low, -1);
    }
    let (extension, expected) = (sign_mask(b, z), sign_mask(b, low));
    let high = b.add(high, extension);
    let (fits, limit) = (b.eq(high, expected), extreme(b, high));
    b.select(fits, low, limit)
}

fn rotate(b: &mut Builder, [x, amount]: [Value; 2]) -> Value {
    let back = b.neg(amount);
    let [amount, back] = [amount, back].map(|amount| b.and(amount, b.ty(x).bits() - 1));
    let (high, low) = (b.shl(x, amount), b.shr_u(x, back));
    b.or(high, low)
}

fn popcount(c: &mut Call) -> Outcome {
    let ty = c.result()?;
    c.map(|b, [x]| {
        let count = b.unary(Unary::Popcount, x);
        b.resize(count, ty, false)
    })
}

fn upsample(c: &mut Call) -> Outcome {
    let ty = c.result()?;
    c.map(|b, halves: [Value; 2]| {
        let [high, low] = halves.map(|half| b.resize(half, ty, false));
        let high = b.shl(high, ty.bits() / 2);
        b.or(high, low)
    })
}

fn insert_field(b: &mut Builder, [base, insert, offset, count]: [Value; 4]) -> Value {
    let ty = b.ty(base);
    let [offset, count] = [offset, count].map(|value| b.resize(value, ty, false));
    let ones = b.constant(ty, -1);
    let above = b.shl(ones, count);
    let mask = b.not(above);
    let [mask, insert] = [mask, insert].map(|value| b.shl(value, offset));
    crate::relational::bitselect(b, [base, insert, mask])
}

fn field(b: &mut Builder, shift: Binary, [base, offset, count]: [Value; 3]) -> Value {
    let ty = b.ty(base);
    let [offset, count] = [offset, count].map(|value| b.resize(value, ty, false));
    let width = b.constant(ty, ty.bits());
    let spare = b.sub(width, count);
    let above = b.sub(spare, offset);
    let raised = b.shl(base, above);
    b.binary(shift, raised, spare)
}
