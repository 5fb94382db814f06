//! Accesses whose addresses are known only lane by lane: a test for consecutive lanes, then gathers and scatters.

use rewarp_abi::{Effort, Vectors};
use rewarp_ir::analysis::possible_bits;
use rewarp_ir::{Access, Binary, Convert, Function, InstData, Machine, Odds, Op, Space, Type, Unary, Value, Values};
use smallvec::smallvec;

use super::Widener;
use super::memory::{Transfer, starts_inside};
use super::patterns::Pattern;
use super::records::Place;

/// How many instructions of an address's arithmetic to look through.
const ADDRESS_DEPTH: usize = 8;

/// Each lane's address is its part's base plus `scale` times its index, extended.
pub(super) struct Indexed {
    bases: Values,
    indices: Values,
    is_signed: bool,
    scale: u64,
}

/// An access in which a lane that follows on from the one before has an index `step` higher, `size` bytes on.
struct Runs<'a> {
    space: Space,
    indexed: &'a Indexed,
    step: u64,
    size: u64,
}

/// In each part, the lanes whose addresses fit a consecutive pattern.
struct Run {
    patterns: Vec<Pattern>,
    lanes: Values,
    /// No index in the patterns wraps, or lies in front of shared memory.
    has_room: Value,
}

fn address_step(func: &Function, value: Value) -> Option<&InstData> {
    let is_step = |op| {
        matches!(
            op,
            Op::Binary(Binary::Add | Binary::Shl | Binary::Mul)
                | Op::Convert(Convert::SignExtend | Convert::ZeroExtend)
        )
    };
    func.producer(value).filter(|data| func.ty(value) == Type::I64 && is_step(data.op))
}

/// The values that an access may read in place of its address, and so keeps alive.
pub(super) fn address_terms(func: &Function, address: Value) -> Vec<Value> {
    let (mut terms, mut level) = (Vec::new(), vec![address]);
    for _ in 0..ADDRESS_DEPTH {
        level = level
            .iter()
            .filter_map(|&value| address_step(func, value))
            .flat_map(|data| data.args.iter().copied())
            .collect();
        level.sort_unstable();
        level.dedup();
        terms.extend(&level);
    }
    terms
}

impl Widener<'_, '_> {
    pub(super) fn varying(&mut self, space: Space, address: Value, transfer: &Transfer) -> Values {
        let indexed = self.indexed(space, address);
        // A stencil's loads were merged if it was not known that its lanes are neighbours.
        let element = u64::from(transfer.ty.bytes());
        if transfer.may_overlap && self.is_full() && !self.is_last_resort() && element.is_multiple_of(indexed.scale) {
            let runs = Runs { space, indexed: &indexed, step: element / indexed.scale, size: element };
            let (run, overlaps) = self.find_run(&runs, false, &self.mask.clone());
            return self.choose(overlaps, Odds::Unknown, |this, overlaps| match overlaps {
                true => this.one_by_one(&run.patterns, transfer),
                false => this.apart(space, address, &indexed, transfer),
            });
        }
        self.apart(space, address, &indexed, transfer)
    }

    fn one_by_one(&mut self, patterns: &[Pattern], transfer: &Transfer) -> Values {
        let single = Transfer { count: 1, stored: None, ..*transfer };
        let element = |index: usize| {
            let shift = |pattern: &Pattern| Pattern {
                base: self.b.add(pattern.base, index * single.ty.bytes() as usize),
                ..pattern.clone()
            };
            let shifted: Vec<Pattern> = patterns.iter().map(shift).collect();
            self.by_patterns(&shifted, &single)
        };
        (0..transfer.count).flat_map(element).collect()
    }

    fn apart(&mut self, space: Space, address: Value, indexed: &Indexed, transfer: &Transfer) -> Values {
        let size = u64::from(transfer.ty.bytes()) * transfer.count as u64;
        if self.context.effort == Effort::Quick || self.is_last_resort() || !size.is_multiple_of(indexed.scale) {
            return self.irregular(space, address, indexed, transfer);
        }
        let runs = Runs { space, indexed, step: size / indexed.scale, size };
        let (first, is_one_run) = self.find_run(&runs, false, &self.mask.clone());
        self.choose(is_one_run, Odds::Unknown, |this, is_one_run| {
            if is_one_run {
                return this.by_patterns(&first.patterns, transfer);
            }
            if this.masked.loops.innermost(this.block).is_none()
                && this.context.target.variant.block.is_none_or(|shape| shape[0] as usize >= this.group.lanes)
            {
                return this.irregular(space, address, indexed, transfer);
            }
            // Lanes that have done different numbers of turns, or that lie in two rows, make two runs.
            let missed: Values = first.lanes.iter().map(|&lanes| this.b.not(lanes)).collect();
            let rest: Values = this.parts().map(|part| this.b.and(missed[part], this.mask[part])).collect();
            let (last, covers_rest) = this.find_run(&runs, true, &rest);
            let are_two_runs = this.b.and(first.has_room, covers_rest);
            this.choose(are_two_runs, Odds::Unknown, |this, are_two_runs| {
                if !are_two_runs {
                    return this.irregular(space, address, indexed, transfer);
                }
                let own = this.mask.clone();
                this.mask = this.parts().map(|part| this.b.and(first.lanes[part], own[part])).collect();
                let early = this.by_patterns(&first.patterns, transfer);
                this.mask = rest.clone();
                let late = this.by_patterns(&last.patterns, transfer);
                this.mask = own;
                early
                    .iter()
                    .zip(late)
                    .zip(rest.iter().cycle())
                    .map(|((&early, late), &is_late)| this.b.select(is_late, late, early))
                    .collect()
            })
        })
    }

    /// The consecutive lanes that each part's first or last active lane belongs to, and whether they include `wanted`.
    fn find_run(&mut self, runs: &Runs, from_last: bool, wanted: &[Value]) -> (Run, Value) {
        let (lanes, indexed) = (self.group.lanes as u64, runs.indexed);
        let mut run = Run { patterns: Vec::new(), lanes: Values::new(), has_room: self.b.constant(Type::I1, 1) };
        let mut covered = Values::new();
        for (part, &indices) in indexed.indices.iter().enumerate() {
            let ramp = self.b.func.constant_lanes(self.b.ty(indices).lane(), (0..lanes).map(|lane| lane * runs.step));
            let (starts, bits) = (self.b.sub(indices, ramp), self.bits(self.mask[part]));
            let zeros = self.b.unary(if from_last { Unary::LeadingZeros } else { Unary::TrailingZeros }, bits);
            let lane = self.b.xor(zeros, if from_last { 31 } else { 0 });
            let (start, same) = self.lane_of(starts, lane);
            let (agrees, idle) = (self.b.eq(starts, same), self.b.not(wanted[part]));
            run.lanes.push(agrees);
            covered.push(self.b.or(agrees, idle));
            if runs.space == Space::Global && self.b.ty(start) == Type::I32 {
                let has_room = self.has_room(start, 0, (lanes * runs.step) as i64, indexed.is_signed);
                run.has_room = self.b.and(run.has_room, has_room);
            } else if runs.space == Space::Shared && !self.is_full() {
                let is_inside = starts_inside(&mut self.b, start);
                run.has_room = self.b.and(run.has_room, is_inside);
            }
            let start = self.b.resize(start, Type::I64, indexed.is_signed);
            let offset = self.b.mul(start, indexed.scale);
            let offsets = (0..lanes).map(|lane| (lane * runs.size) as i64).collect();
            run.patterns.push(Pattern { base: self.b.add(indexed.bases[part], offset), offsets });
        }
        let covers = self.all(&covered);
        let holds = self.b.and(covers, run.has_room);
        (run, holds)
    }

    /// The element in a lane, modulo their number, as a scalar and in every lane.
    fn lane_of(&mut self, vector: Value, lane: Value) -> (Value, Value) {
        let lane = self.b.and(lane, self.group.lanes - 1);
        if self.b.func.as_constant(lane).is_none() && self.b.ty(vector).lane() == Type::I32 && self.group.lanes >= 8 {
            let lanes = self.splat(lane);
            let same = self.permute(&[vector], lanes);
            return (self.extract(same, 0), same);
        }
        let element = self.extract(vector, lane);
        (element, self.splat(element))
    }

    /// Looks through the address arithmetic for a narrow index.
    pub(super) fn indexed(&mut self, space: Space, mut index: Value) -> Indexed {
        let start = if space == Space::Shared { self.context.shared } else { self.b.constant(Type::I64, 0) };
        let mut indexed =
            Indexed { bases: smallvec![start; self.group.parts], indices: Values::new(), is_signed: true, scale: 1 };
        for _ in 0..ADDRESS_DEPTH {
            let Some(data) = address_step(self.source, index) else { break };
            let factor = data.args.get(1).and_then(|&arg| self.source.as_constant(arg)).map(|number| match data.op {
                Op::Binary(Binary::Shl) => 1 << number.min(63),
                _ => number,
            });
            let flat = data.args.iter().position(|&arg| self.shape(arg).is_flat(self.group));
            index = match (data.op, factor, flat) {
                (Op::Binary(Binary::Add), _, Some(flat)) if indexed.scale == 1 => {
                    for part in self.parts() {
                        let term = self.first_lane(data.args[flat], part);
                        indexed.bases[part] = self.b.add(indexed.bases[part], term);
                    }
                    data.args[1 - flat]
                }
                (Op::Binary(Binary::Shl | Binary::Mul), Some(factor @ 1..=1024), _) if indexed.scale == 1 => {
                    indexed.scale = factor;
                    data.args[0]
                }
                (Op::Convert(op), ..) if self.source.ty(data.args[0]) != Type::I1 => {
                    indexed.is_signed = op == Convert::SignExtend;
                    data.args[0]
                }
                _ => break,
            };
        }
        let ty = self.source.ty(index);
        indexed.indices = self.vectors(index);
        if ty.bits() < 32 {
            indexed
                .indices
                .iter_mut()
                .for_each(|indices| *indices = self.b.resize(*indices, Type::I32, indexed.is_signed));
        }
        indexed.is_signed |= ty.bits() < 32 || ty.signed(possible_bits(self.source, index)) >= 0;
        indexed
    }

    /// Whether the processor has an instruction for it.
    pub(super) fn can_gather(&self, transfer: &Transfer) -> bool {
        transfer.ty.bytes() >= 4
            && match self.context.target.vectors {
                Vectors::Avx512 => true,
                Vectors::Avx2 => transfer.stored.is_none(),
                Vectors::Sse | Vectors::Neon => false,
            }
    }

    pub(super) fn irregular(&mut self, space: Space, address: Value, indexed: &Indexed, transfer: &Transfer) -> Values {
        let has_records = self.spends_on_records(transfer);
        if !self.can_gather(transfer) && !has_records {
            let addresses = self.vectors(address);
            return self.by_lanes(Access::plain(space, 1), addresses, transfer);
        }
        let (mut loaded, lanes) = (vec![Values::new(); transfer.count], self.group.lanes);
        for part in self.parts() {
            let (mut indices, mut scale) = (indexed.indices[part], indexed.scale);
            if !indexed.is_signed || ![1, 2, 4, 8].contains(&scale) {
                indices = self.b.resize(indices, Type::I64, indexed.is_signed);
                indices = self.b.mul(indices, std::mem::replace(&mut scale, 1));
            }
            let elements = if has_records {
                let place = |lane: usize| {
                    let index = self.extract(indices, lane);
                    let index = self.b.resize(index, Type::I64, true);
                    let offset = self.b.mul(index, scale);
                    (self.b.add(indexed.bases[part], offset), 0)
                };
                let places: Vec<Place> = (0..lanes).map(place).collect();
                self.by_records(&places, part, transfer)
            } else {
                self.gather(indexed.bases[part], indices, scale as u8, part, transfer)
            };
            loaded.iter_mut().zip(elements).for_each(|(vectors, vector)| vectors.push(vector));
        }
        loaded.into_iter().flatten().collect()
    }

    /// One part's gather or scatter of each element.
    pub(super) fn gather(
        &mut self,
        base: Value,
        indices: Value,
        scale: u8,
        part: usize,
        transfer: &Transfer,
    ) -> Values {
        let element = |element: usize| {
            let (base, mask) = (self.b.add(base, element * transfer.ty.bytes() as usize), self.mask[part]);
            match &transfer.stored {
                Some(stored) => self.b.inst(
                    Op::Machine(Machine::Scatter(scale)),
                    &[base, indices, stored[element][part], mask],
                    &[],
                ),
                None => {
                    self.b.inst(Op::Machine(Machine::Gather(scale)), &[base, indices, mask], &[self.wide(transfer.ty)])
                }
            }
        };
        (0..transfer.count).flat_map(element).collect()
    }
}
