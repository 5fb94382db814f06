//! `mma.m8n8k4` on halves, where each pair of groups (four lanes, and those 16 later) has a product of its own.

use rewarp_ir::expand::Exchange;
use rewarp_ir::{Builder, Type, Value};

use super::fragment::{Element, choose};
use crate::instructions::arithmetic::merge;

/// The operands are unpacked. `results` are the types of D and C.
pub fn multiply(
    b: &mut Builder,
    [is_a_by_rows, is_b_by_rows]: [bool; 2],
    results: [Element; 2],
    [left, right, addends]: [&[Value]; 3],
) -> Vec<Value> {
    let mut exchange = Exchange::new(b);
    let (lane, member) = (exchange.lane, exchange.member);
    let (pair, half) = (b.and(lane, 12), b.and(exchange.group, 4));
    // Element `index` of the lane that is `member` in the half of the pair that bit 2 of `side` names.
    let mut fetch = |b: &mut Builder, elements: &[Value], side: Value, member: Value, index: Value| {
        let (side, member) = (b.and(side, 4), b.and(member, 3));
        let (side, within) = (b.shl(side, 2), b.or(pair, member));
        let source = b.or(side, within);
        if let Some(index) = b.func.as_constant(index) {
            return exchange.fetch(b, elements[index as usize % elements.len()], source);
        }
        let options: Vec<Value> = elements.iter().map(|&element| exchange.fetch(b, element, source)).collect();
        choose(b, &options, index)
    };
    let result = |index: usize| {
        let own = b.constant(Type::I32, index);
        // Halves lie a row to a lane. For singles, bit 1 of the row and of the column change places.
        let (row, column) = match results[0] {
            Element::HALF => (member, own),
            _ => (merge(b, member, own, 2), merge(b, own, member, 2)),
        };
        let row = b.or(row, half);
        let mut sum = if results[0] == results[1] {
            addends[index]
        } else {
            let (holder, index) = (merge(b, member, own, 2), merge(b, own, member, 2));
            fetch(b, addends, row, holder, index)
        };
        for k in 0..4 {
            let k = b.constant(Type::I32, k);
            let x = if is_a_by_rows { fetch(b, left, row, row, k) } else { fetch(b, left, row, k, row) };
            let y = if is_b_by_rows { fetch(b, right, column, k, column) } else { fetch(b, right, column, column, k) };
            sum = b.fma(x, y, sum);
        }
        sum
    };
    (0..8).map(result).collect()
}
