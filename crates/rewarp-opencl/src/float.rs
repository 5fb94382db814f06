//! Mathematical, common and geometric functions.

use rewarp_ir::expand::to_half;
use rewarp_ir::math::{MathFunction, evaluate};
use rewarp_ir::{Access, Binary, Builder, Compare, Convert, Round, Type, Unary, Value, Values};
use smallvec::smallvec;

use crate::Class;
use crate::call::{Call, Expansion, Outcome};
use crate::convert::narrow;
use crate::dot::integer_dot;

/// The `half_`, `native_` and `fast_` forms allow more error than the plain ones have.
fn plain(name: &str) -> &str {
    ["half_", "native_", "fast_"].iter().find_map(|prefix| name.strip_prefix(prefix)).unwrap_or(name)
}

pub(crate) fn lookup(name: &str) -> Option<Expansion> {
    Some(match plain(name) {
        "divide" | "fdiv" => |c| c.map_reals(|b, [x, y]| b.fdiv(x, y)),
        "recip" => |c| c.map_reals(|b, [x]| reciprocal(b, x)),
        "mad" | "fma" | "FmaKHR" => fma,
        "degrees" => |c| c.map_reals(|b, [x]| b.fmul(x, 1f64.to_degrees())),
        "radians" => |c| c.map_reals(|b, [x]| b.fmul(x, 1f64.to_radians())),
        "mix" => |c| c.map_reals(mix),
        "step" => |c| c.map_reals(step),
        "smoothstep" => |c| c.map_reals(smoothstep),
        "sign" => |c| c.map_reals(sign),
        "nan" => nan,
        "dot" | "Dot" => |c| match c.argument(0)?.class {
            Class::Float | Class::Half => geometric(c, 2, |b, v| smallvec![dot(b, &v[0], &v[1])]),
            _ => integer_dot(c),
        },
        "cross" => |c| geometric(c, 2, |b, v| cross(b, &v[0], &v[1])),
        "length" => |c| geometric(c, 1, |b, v| smallvec![length(b, &v[0])]),
        "distance" => |c| geometric(c, 2, distance),
        "normalize" => |c| geometric(c, 1, |b, v| normalize(b, &v[0])),
        name if MathFunction::named(name).is_some() => mathematical,
        _ => return None,
    })
}

fn mathematical(c: &mut Call) -> Outcome {
    let function = MathFunction::named(plain(c.name)).ok_or_else(|| c.misused())?;
    let (ty, mut results) = (c.b.ty(c.scalar(0)?), Values::new());
    for lane in 0..c.results.len() {
        let mut operands: Values = smallvec![c.real(0, lane)?];
        if function.arity() > 1 {
            let second = if function.takes_integer() { c.lane(1, lane)? } else { c.real(1, lane)? };
            if c.b.ty(second) != if function.takes_integer() { Type::I32 } else { c.b.ty(operands[0]) } {
                return Err(c.misused());
            }
            operands.push(second);
        }
        let mut values = evaluate(c.b, function, &operands);
        if ty == Type::I16 {
            values[0] = for_half(c.b, function, &operands, values[0]);
        }
        let narrowed: Values = values.iter().map(|&value| narrow(c.b, value, ty)).collect();
        results.push(narrowed[0]);
        if let Some(&stored) = narrowed.get(1) {
            let ((address, space), bytes) = (c.pointer(function.arity())?, c.b.ty(stored).bytes());
            let address = c.b.add(address, lane * bytes as usize);
            c.b.store(Access::plain(space, bytes), address, stored);
        }
    }
    Ok(results)
}

/// Adjusts the results that depend on the format.
fn for_half(b: &mut Builder, function: MathFunction, operands: &[Value], result: Value) -> Value {
    match function {
        MathFunction::Nextafter => {
            let [up, down] = [Round::Up, Round::Down].map(|round| to_half(b, result, Some(round)));
            let rises = b.flt(operands[0], operands[1]);
            b.select(rises, up, down)
        }
        MathFunction::Fract => to_half(b, result, Some(Round::Zero)),
        _ => result,
    }
}

fn fma(c: &mut Call) -> Outcome {
    let is_half = c.result()? == Type::I16;
    c.map_reals(|b, operands: [Value; 3]| {
        // Through `F32`, a half would be rounded twice.
        let [x, y, z] = operands.map(|value| if is_half { b.convert(Convert::Float, value, Type::F64) } else { value });
        b.fma(x, y, z)
    })
}

fn reciprocal(b: &mut Builder, x: Value) -> Value {
    let one = b.constant(b.ty(x), 1.0);
    b.fdiv(one, x)
}

fn mix(b: &mut Builder, [x, y, weight]: [Value; 3]) -> Value {
    let span = b.fsub(y, x);
    b.fma(span, weight, x)
}

fn step(b: &mut Builder, [edge, x]: [Value; 2]) -> Value {
    let (is_below, zero) = (b.flt(x, edge), b.constant(b.ty(x), 0.0));
    b.select(is_below, zero, 1.0)
}

fn smoothstep(b: &mut Builder, [low, high, x]: [Value; 3]) -> Value {
    let (past, span) = (b.fsub(x, low), b.fsub(high, low));
    let t = b.fdiv(past, span);
    let t = b.binary(Binary::FMax, t, 0.0);
    let t = b.binary(Binary::FMin, t, 1.0);
    let (square, slope) = (b.fmul(t, t), b.fma(t, -2.0, 3.0));
    b.fmul(square, slope)
}

fn sign(b: &mut Builder, [x]: [Value; 1]) -> Value {
    let (is_not_zero, one) = (b.compare(Compare::FNe, x, 0.0), b.constant(b.ty(x), 1.0));
    let magnitude = b.select(is_not_zero, one, 0.0);
    let (signed, is_number) = (b.binary(Binary::CopySign, magnitude, x), b.compare(Compare::FOrdered, x, x));
    b.select(is_number, signed, 0.0)
}

fn nan(c: &mut Call) -> Outcome {
    let ty = c.result()?;
    let quiet: u64 = match ty.bits() {
        16 => 0x7e00,
        32 => 0x7fc0_0000,
        _ => 0x7ff8 << 48,
    };
    c.map(|b, [code]| {
        let code = b.resize(code, ty.as_int(), false);
        let bits = b.or(code, quiet);
        b.bitcast(bits, ty)
    })
}

/// Applies a function of `count` whole vectors of the same length.
fn geometric(c: &mut Call, count: usize, function: fn(&mut Builder, &[Values]) -> Values) -> Outcome {
    let (lanes, ty) = (c.argument(0)?.lanes.len(), c.result()?);
    let vectors: Outcome<Vec<Values>> =
        (0..count).map(|index| (0..lanes).map(|lane| c.real(index, lane)).collect()).collect();
    Ok(function(c.b, &vectors?).iter().map(|&value| narrow(c.b, value, ty)).collect())
}

fn dot(b: &mut Builder, u: &[Value], v: &[Value]) -> Value {
    let first = b.fmul(u[0], v[0]);
    u.iter().zip(v).skip(1).fold(first, |sum, (&x, &y)| b.fma(x, y, sum))
}

fn cross(b: &mut Builder, u: &[Value], v: &[Value]) -> Values {
    let component = |lane: usize| {
        if lane > 2 || u.len() < 3 {
            return b.constant(b.ty(u[0]), 0.0);
        }
        let (next, last) = ((lane + 1) % 3, (lane + 2) % 3);
        let (plus, minus) = (b.fmul(u[next], v[last]), b.fmul(u[last], v[next]));
        b.fsub(plus, minus)
    };
    (0..u.len()).map(component).collect()
}

/// The vector over a power of two that keeps its squares in range, and that power.
fn rescale(b: &mut Builder, v: &[Value]) -> (Values, Value) {
    let ty = b.ty(v[0]);
    let (limit, shift) =
        if ty == Type::F32 { (2f64.powi(42), 2f64.powi(95)) } else { (2f64.powi(341), 2f64.powi(767)) };
    let (square, one) = (dot(b, v, v), b.constant(ty, 1.0));
    let (is_tiny, is_not_huge) = (b.flt(square, 1.0 / (limit * limit)), b.flt(square, limit * limit));
    let is_not_tiny = b.not(is_tiny);
    let power = b.select(is_not_huge, one, shift);
    let power = b.select(is_not_tiny, power, 1.0 / shift);
    let factor = reciprocal(b, power);
    (v.iter().map(|&x| b.fmul(x, factor)).collect(), power)
}

fn plain_length(b: &mut Builder, v: &[Value]) -> Value {
    let square = dot(b, v, v);
    b.unary(Unary::Sqrt, square)
}

fn length(b: &mut Builder, v: &[Value]) -> Value {
    let (scaled, power) = rescale(b, v);
    let length = plain_length(b, &scaled);
    b.fmul(length, power)
}

fn distance(b: &mut Builder, points: &[Values]) -> Values {
    let difference: Values = points[0].iter().zip(&points[1]).map(|(&x, &y)| b.fsub(x, y)).collect();
    smallvec![length(b, &difference)]
}

fn normalize(b: &mut Builder, v: &[Value]) -> Values {
    let (scaled, _) = rescale(b, v);
    let length = plain_length(b, &scaled);
    // With an infinite element, the infinite ones count as one and the others as zero.
    let (has_infinity, one) = (b.compare(Compare::FEq, length, f64::INFINITY), b.constant(b.ty(length), 1.0));
    let finite = |x: Value| {
        let magnitude = b.unary(Unary::FAbs, x);
        let is_infinite = b.compare(Compare::FEq, magnitude, f64::INFINITY);
        let unit = b.select(is_infinite, one, 0.0);
        let unit = b.binary(Binary::CopySign, unit, x);
        b.select(has_infinity, unit, x)
    };
    let scaled: Values = scaled.into_iter().map(finite).collect();
    let length = plain_length(b, &scaled);
    let is_zero = b.compare(Compare::FEq, length, 0.0);
    let divisor = b.select(is_zero, one, length);
    scaled.iter().map(|&x| b.fdiv(x, divisor)).collect()
}
