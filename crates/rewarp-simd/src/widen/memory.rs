//! Loads and stores: scalar for one address, by patterns for affine ones, and else by gathers and scatters.

use rewarp_abi::MAPPED_SHARED_BYTES;
use rewarp_ir::analysis::possible_bits;
use rewarp_ir::{Access, Binary, Builder, Function, InstData, Machine, Odds, Op, Space, Type, Unary, Value, Values};
use smallvec::smallvec;

use super::Widener;
use super::patterns::Pattern;
use crate::frame::{OWN_SLOT, host_access};
use crate::shape::{Affine, Group};

/// Offsets further apart than this are left to gathers.
const FARTHEST: i64 = 1 << 30;
const SUBTRACTION_DEPTH: u32 = 4;

pub(super) fn is_compact(shape: &Affine, group: Group, ty: Type) -> bool {
    let (least, most) = shape.range(0..group.width(), ty);
    least > -FARTHEST && most < FARTHEST
}

/// The host address of a shared one. Valid ones are small, so a constant can be added after the extension.
pub(super) fn shared_address(b: &mut Builder, shared: Value, address: Value) -> Value {
    let split = b.func.with_constant(address, Binary::Add).map(|(rest, constant)| (rest, Type::I32.signed(constant)));
    let (rest, constant) = split.filter(|split| split.1.abs() < FARTHEST / 2).unwrap_or((address, 0));
    let offset = b.resize(rest, Type::I64, true);
    let sum = b.add(shared, offset);
    b.add(sum, constant)
}

/// Whether a shared address is not negative. A masked move is very slow if idle lanes lie on the absent page in front,
/// as those of `s[t - 1]` do, so gathers take over there.
pub(super) fn starts_inside(b: &mut Builder, address: Value) -> Value {
    b.le_u(address, i32::MAX)
}

/// Whether an address seems to lie behind a thread's own.
fn subtracts(func: &Function, value: Value, depth: u32) -> bool {
    match func.producer(value).filter(|_| depth > 0).map(|data| (data.op, &data.args)) {
        Some((Op::Binary(Binary::Sub), _)) => true,
        Some((Op::Binary(Binary::Add | Binary::Shl), args)) => args.iter().any(|&arg| subtracts(func, arg, depth - 1)),
        _ => func.as_constant(value).is_some_and(|number| func.ty(value).signed(number) < 0),
    }
}

/// An instruction's access to `count` consecutive elements in each lane.
pub(super) struct Transfer {
    pub ty: Type,
    pub count: usize,
    /// For a store, the vectors of each element.
    pub stored: Option<Vec<Values>>,
    /// The store may go past the cache.
    pub streams: bool,
    /// The elements were separate accesses, so a lane may start just one element after the last.
    pub may_overlap: bool,
    /// Whatever lies among the lanes is there, and is this core's alone, so it needs no mask.
    pub is_private: bool,
}

impl Widener<'_, '_> {
    fn host_address(&mut self, space: Space, address: Value) -> Value {
        if space == Space::Shared { shared_address(&mut self.b, self.context.shared, address) } else { address }
    }

    fn is_private(&self, access: Access, address: Value) -> bool {
        let is_within = access == OWN_SLOT
            || access.space == Space::Shared && possible_bits(self.source, address) < MAPPED_SHARED_BYTES.into();
        is_within && self.shape(address).affine().is_some()
    }

    /// Only other cores need more than program order.
    fn scalar_access(access: Access) -> Access {
        if access.space == Space::Global && access.is_ordered() { access } else { host_access(1) }
    }

    pub(super) fn load(&mut self, access: Access, data: &InstData) {
        let (address, ty, count) = (data.args[0], self.source.ty(data.results[0]), data.results.len());
        let Some(shape) = self.shape(data.results[0]).affine() else {
            let (may_overlap, is_private) =
                (count > 1 && u32::from(access.align) <= ty.bytes(), self.is_private(access, address));
            let loaded = self.transfer(
                access,
                address,
                &Transfer { ty, count, stored: None, streams: false, may_overlap, is_private },
            );
            return data
                .results
                .iter()
                .zip(loaded.chunks(self.group.parts))
                .for_each(|(&result, vectors)| self.define(result, vectors.into()));
        };
        let mut columns = vec![Values::new(); count];
        for part in 0..self.base_count(shape) {
            let first = self.first_lane(address, part);
            let mut first = self.host_address(access.space, first);
            if shape.is_split {
                // A part with no lane on reads the frame instead.
                let is_on = self.any(&[self.mask[part]]);
                first = self.b.select(is_on, first, self.context.frame_base);
            }
            let loaded = scalar_load(&mut self.b, Self::scalar_access(access), first, ty, count);
            columns.iter_mut().zip(loaded).for_each(|(column, value)| column.push(value));
        }
        data.results.iter().zip(columns).for_each(|(&result, bases)| self.define(result, bases));
    }

    pub(super) fn store(&mut self, access: Access, data: &InstData) {
        let (address, values) = (data.args[0], &data.args[1..]);
        if !self.shape(address).is_flat(self.group) {
            let stored = Some(values.iter().map(|&value| self.vectors(value)).collect());
            self.transfer(
                access,
                address,
                &Transfer {
                    ty: self.source.ty(values[0]),
                    count: values.len(),
                    stored,
                    streams: data.op == Op::Machine(Machine::StreamStore),
                    may_overlap: false,
                    is_private: self.is_private(access, address),
                },
            );
            return;
        }
        let is_one_store = data.args.iter().all(|&arg| self.shape(arg).is_uniform());
        for part in 0..if is_one_store { 1 } else { self.group.parts } {
            let bits = if is_one_store { self.b.constant(Type::I32, 1) } else { self.bits(self.mask[part]) };
            let is_on = self.b.ne(bits, 0);
            self.choose(is_on, Odds::Unknown, |this, is_on| {
                if is_on {
                    let (first, lane) = (this.first_lane(address, part), this.b.unary(Unary::TrailingZeros, bits));
                    let mut args: Values = smallvec![this.host_address(access.space, first)];
                    for &value in values {
                        let vector = this.vector(value, part);
                        args.push(this.extract(vector, lane));
                    }
                    this.b.inst(Op::Store(Self::scalar_access(access)), &args, &[]);
                }
                Values::new()
            });
        }
    }

    /// For a load, gives each element's vectors in turn.
    fn transfer(&mut self, access: Access, address: Value, transfer: &Transfer) -> Values {
        if Self::scalar_access(access).is_ordered() {
            let addresses = self.vectors(address);
            return self.by_lanes(access, addresses, transfer);
        }
        let Some(patterns) = self.patterns(access.space, address) else {
            return self.varying(access.space, address, transfer);
        };
        let mut guard = self.guard(address);
        if access.space == Space::Shared && !self.is_full() && subtracts(self.source, address, SUBTRACTION_DEPTH) {
            let shape = self.shape(address).affine().expect("it has patterns");
            for part in 0..self.base_count(shape) {
                let base = self.base(address, part);
                let lowest = self.b.add(base, shape.range(0..self.group.width(), Type::I32).0);
                let is_inside = starts_inside(&mut self.b, lowest);
                guard = self.b.and(guard, is_inside);
            }
        }
        self.choose(guard, Odds::AlmostCertain, |this, holds| {
            if holds {
                return this.by_patterns(&patterns, transfer);
            }
            let indexed = this.indexed(access.space, address);
            this.irregular(access.space, address, &indexed, transfer)
        })
    }

    pub(super) fn by_lanes(&mut self, access: Access, addresses: Values, transfer: &Transfer) -> Values {
        let columns: Vec<Values> = [addresses].into_iter().chain(transfer.stored.iter().flatten().cloned()).collect();
        let results = vec![transfer.ty; if transfer.stored.is_some() { 0 } else { transfer.count }];
        let (shared, scalar) = (self.context.shared, Self::scalar_access(access));
        let loaded = self.for_each_lane(&columns, &results, |b, args, _| {
            let address = if access.space == Space::Shared { shared_address(b, shared, args[0]) } else { args[0] };
            match transfer.stored {
                Some(_) => b.inst(Op::Store(scalar), &[&[address], &args[1..]].concat(), &[]),
                None => scalar_load(b, scalar, address, transfer.ty, transfer.count),
            }
        });
        loaded.into_iter().flatten().collect()
    }

    /// The host addresses of an affine address's lanes, if they are near each other.
    fn patterns(&mut self, space: Space, address: Value) -> Option<Vec<Pattern>> {
        let (ty, Group { lanes, parts }) = (self.source.ty(address), self.group);

        let shape = self.shape(address).affine().filter(|shape| is_compact(shape, self.group, ty))?;
        let pattern = |part: usize| {
            let base = self.base(address, part);
            let offsets = (0..lanes).map(|lane| ty.signed(shape.offset(part * lanes + lane))).collect();
            Pattern { base: self.host_address(space, base), offsets }
        };
        Some((0..parts).map(pattern).collect())
    }

    pub(super) fn prefetch(&mut self, address: Value) {
        if self.group.width() == 1 {
            let address = self.first_lane(address, 0);
            self.b.inst(Op::Machine(Machine::Prefetch), &[address], &[]);
        } else if !self.shape(address).is_flat(self.group)
            && let Some(patterns) = self.patterns(Space::Global, address)
        {
            self.prefetch_lines(&patterns);
        }
    }
}

/// Plain elements are loaded one by one, so that each can become a broadcast from memory.
fn scalar_load(b: &mut Builder, access: Access, address: Value, ty: Type, count: usize) -> Values {
    if access.is_ordered() {
        return b.inst(Op::Load(access), &[address], &vec![ty; count]);
    }
    let element = |element: usize| {
        let address = b.add(address, element * ty.bytes() as usize);
        b.load(access, address, ty)
    };
    (0..count).map(element).collect()
}
