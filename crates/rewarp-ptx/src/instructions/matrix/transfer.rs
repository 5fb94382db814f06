//! `ldmatrix` and `movmatrix`: eight by eight 16-bit elements, of which each lane has two.

use rewarp_ir::expand::Exchange;
use rewarp_ir::{Access, Builder, Space, Type, Value, Values};

use crate::Result;
use crate::instructions::arithmetic::merge;
use crate::instructions::memory::shared_address;
use crate::lower::Lowering;
use crate::syntax::{Instruction, Ty};

fn take_form(inst: &Instruction) -> Result<()> {
    [".sync", ".aligned", ".m8n8", ".b16"].into_iter().try_for_each(|modifier| inst.needs(modifier))
}

pub fn load<'a>(l: &mut Lowering<'a>, inst: &Instruction<'a>) -> Result<()> {
    take_form(inst)?;
    let (count, transposes) = (inst.one_of(&[(".x1", 1), (".x2", 2), (".x4", 4)])?, inst.has(".trans"));
    let [result, place] = inst.exactly()?;
    let offered = shared_address(l, inst, place)?;
    let b = &mut l.b;
    let mut exchange = Exchange::new(b);
    let offset = b.shl(exchange.member, 2);
    let load_matrix = |matrix: u32| {
        let holder = b.add(exchange.group, 8 * matrix);
        let row = exchange.fetch(b, offered, holder);
        let address = b.add(row, offset);
        let pair = b.load(Access::plain(Space::Shared, 4), address, Type::I32);
        if transposes { transposed(b, pair) } else { pair }
    };
    let values: Values = (0..count).map(load_matrix).collect();
    l.write_vector(result, Ty::B32, &values)
}

pub fn transpose<'a>(l: &mut Lowering<'a>, inst: &Instruction<'a>) -> Result<()> {
    take_form(inst)?;
    inst.needs(".trans")?;
    let [pair] = l.sources(inst, [Ty::B32])?;
    let value = transposed(&mut l.b, pair);
    l.result(inst, Ty::B32, value)
}

pub fn transposed(b: &mut Builder, pair: Value) -> Value {
    let mut exchange = Exchange::new(b);
    let (first_row, holder, is_odd) = (b.shl(exchange.member, 3), b.shr_u(exchange.group, 1), b.and(exchange.group, 1));
    let (upper_lane, start) = (b.or(first_row, holder), b.shl(is_odd, 4));
    let (lower_lane, rest) = (b.or(upper_lane, 4), b.xor(start, 16));
    let [upper, lower] = [upper_lane, lower_lane].map(|lane| exchange.fetch(b, pair, lane));
    let (low, high) = (b.shr_u(upper, start), b.shl(lower, rest));
    merge(b, high, low, 0xffff)
}
