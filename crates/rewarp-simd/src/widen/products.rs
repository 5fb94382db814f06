//! Matrix products as short loops along K, with the sums in registers and the factors in the frame.

use rewarp_abi::WARP_SIZE;
use rewarp_ir::{Builder, InstData, Machine, Op, Product, Type, Value, Values};

use super::Widener;
use crate::frame::host_access;
use crate::width::vector_registers;

/// A tile has this many rows, or columns.
const LINES: usize = 8;
const MEMBERS: usize = 4;

/// Each tile's elements by their place along K, and then by row or column.
#[derive(Clone, Copy)]
struct Factors {
    base: Value,
    ty: Type,
    /// The bytes of one tile.
    size: usize,
}

impl Factors {
    /// A vector of `lanes` from `count` neighbours at `first`, in the line at `self.base`.
    fn spread(self, b: &mut Builder, tile: usize, first: usize, count: usize, lanes: &[usize]) -> Value {
        let address = b.add(self.base, tile * self.size + first * self.ty.bytes() as usize);
        let (loaded, ty) =
            (b.load(host_access(1), address, self.ty.with_lanes(count as u8)), self.ty.with_lanes(lanes.len() as u8));
        if count == 1 {
            return b.op(Op::Machine(Machine::Splat), &[loaded], ty);
        }
        let places = b.func.constant_lanes(Type::I32, lanes.iter().map(|&lane| lane as u64));
        b.op(Op::Machine(Machine::Shuffle), &[loaded, loaded, places], ty)
    }
}

impl Widener<'_, '_> {
    pub(super) fn product(&mut self, product: Product, data: &InstData) {
        let (left, right, addends) = product.operands(&data.args[1..]);
        let (ty, parts_in_warp) = (self.source.ty(addends[0]), WARP_SIZE / self.group.lanes);
        let size = left[0].len() * WARP_SIZE * ty.bytes() as usize;
        let offset = self.context.frame.scratch(((left.len() + right.len()) * size) as u32);
        let factors = Factors { base: self.b.add(self.context.frame_base, offset), ty, size };
        // Half of the registers hold sums.
        let (_, registers) = vector_registers(self.context.target.vectors);
        let together = (registers / 2 / (addends.len() * ty.bytes() as usize / 4)).clamp(1, parts_in_warp);
        let mut results = vec![Values::new(); addends.len()];
        for warp in self.parts().step_by(parts_in_warp) {
            for (tile, values) in left.iter().chain(&right).enumerate() {
                self.lay_out(factors, tile, tile >= left.len(), values, warp);
            }
            for first in (warp..warp + parts_in_warp).step_by(together) {
                let parts = (first..first + together).flat_map(|part| addends.iter().map(move |&it| (it, part)));
                let initial: Values = parts.map(|(addend, part)| self.vector(addend, part)).collect();
                let sums = self.add_terms(product, factors, first - warp, &initial);
                sums.iter().enumerate().for_each(|(index, &sum)| results[index % addends.len()].push(sum));
            }
        }
        data.results.iter().zip(results).for_each(|(&result, vectors)| self.define(result, vectors));
    }

    /// Stores a tile. B's even columns come first, since a vector of sums needs all of those or all of the others.
    fn lay_out(&mut self, factors: Factors, tile: usize, is_right: bool, values: &[Value], warp: usize) {
        let lanes = self.group.lanes;
        let line = |place: usize| if is_right { 2 * (place % MEMBERS) + place / MEMBERS } else { place };
        let sources: Vec<Option<usize>> =
            (0..WARP_SIZE).map(|place| Some(MEMBERS * line(place % LINES) + place / LINES)).collect();
        for (index, &value) in values.iter().enumerate() {
            let vectors = self.vectors(value);
            for (part, sources) in sources.chunks(lanes).enumerate() {
                let vector = self.pick(&vectors[warp..][..WARP_SIZE / lanes], sources);
                let place = (index * WARP_SIZE + part * lanes) * factors.ty.bytes() as usize;
                let address = self.b.add(factors.base, tile * factors.size + place);
                self.b.store(host_access(1), address, vector);
            }
        }
    }

    /// `initial` has the sums of one or more parts, starting with part `first` of the warp.
    fn add_terms(&mut self, product: Product, factors: Factors, first: usize, initial: &[Value]) -> Values {
        let (lanes, down) = (self.group.lanes, usize::from(product.down));
        let groups: Vec<usize> = (0..lanes).map(|lane| lane / MEMBERS).collect();
        let members: Vec<usize> = (0..lanes).map(|lane| lane % MEMBERS).collect();
        let end = self.b.add(factors.base, factors.size);
        let mut last = self.b.repeat(&[initial, &[factors.base]].concat(), |b, state| {
            let (line, mut sums) = (Factors { base: state[initial.len()], ..factors }, Values::from(state));
            let columns: Values = (0..2 * usize::from(product.across))
                .map(|index| line.spread(b, down + index / 2, MEMBERS * (index % 2), MEMBERS, &members))
                .collect();
            for (part, sums) in (first..).zip(sums.chunks_exact_mut(product.sums())) {
                let count = lanes / MEMBERS;
                let rows: Values = (0..down).map(|row| line.spread(b, row, part * count, count, &groups)).collect();
                product.accumulate(b, sums, |_, row, tile, column| [rows[row], columns[2 * tile + column]]);
            }
            let next = b.add(line.base, LINES * factors.ty.bytes() as usize);
            sums[initial.len()] = next;
            (sums, b.ne(next, end))
        });
        last.pop();
        last
    }
}
