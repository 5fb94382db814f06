//! `mma.sp`, whose metadata says where along K each stored element of A belongs.

use rewarp_ir::expand::Exchange;
use rewarp_ir::{Builder, Product, Value, Values};

use super::fragment::{Element, choose};
use crate::instructions::arithmetic::field;

pub struct Sparsity {
    factor: Element,
    /// The words of the lanes in this group that the selector names.
    words: Vec<Value>,
}

impl Sparsity {
    /// `registers` is the number of A's. None if the selector names no lanes.
    pub fn new(b: &mut Builder, factor: Element, registers: usize, metadata: Value, selector: u64) -> Option<Sparsity> {
        let holders = if factor.bits() >= 16 { registers / 2 } else { registers };
        let mut exchange = Exchange::new(b);
        let lanes = exchange.row_lanes;
        let lanes = lanes.chunks(holders).nth(selector as usize)?;
        Some(Sparsity { factor, words: lanes.iter().map(|&lane| exchange.fetch(b, metadata, lane)).collect() })
    }

    /// The operands are those of a dense product, with half of A. B is one tile.
    pub fn multiply(&self, b: &mut Builder, product: Product, [left, right, addends]: [&[Value]; 3]) -> Values {
        let (mut sums, mut exchange) = (Values::from(addends), Exchange::new(b));
        let (depth, length) = (self.factor.depth(), left.len() / usize::from(product.down));
        // Which value, of which member of the group.
        let locate = |k: usize| (k / (4 * depth) * depth + k % depth, k / depth % 4);
        for stored in 0..4 * length {
            product.accumulate(b, &mut sums, |b, row, _, column| {
                let ((index, member), (places, chosen)) = (locate(stored), self.positions(b, row, stored));
                let x = exchange.fetch(b, left[row * length + index], exchange.row_lanes[member]);
                let fetch = |(index, member): (usize, usize)| {
                    exchange.fetch(b, right[index], exchange.column_lanes[column][member])
                };
                let options: Values = places.into_iter().map(locate).map(fetch).collect();
                [x, choose(b, &options, chosen)]
            });
        }
        sums
    }

    /// For a tile's row and a place along it as it is stored: the places along K that the element may have, and which
    /// of them it has.
    fn positions(&self, b: &mut Builder, row: usize, stored: usize) -> (Vec<usize>, Value) {
        // A chunk is four units, of which two are stored, each with a two-bit index. A `.tf32` is two units, and
        // a unit is two four-bit elements.
        let (index, places): (usize, Vec<usize>) = match self.factor.bits() {
            32 => (2 * stored, [0, 0, 1, 1].iter().map(|place| 2 * stored + place).collect()),
            4 => (stored / 2, (0..4).map(|unit| stored / 4 * 8 + 2 * unit + stored % 2).collect()),
            _ => (stored, (0..4).map(|unit| stored / 2 * 4 + unit).collect()),
        };
        let (word, start) = match self.factor.bits() {
            16.. => (index / 8, 16 * row + 2 * (index % 8)),
            _ => (index / 16 * 2 + row, 2 * (index % 16)),
        };
        (places, field(b, self.words[word], start as u32, 2, false))
    }
}
