//! Merges a thread's accesses to neighbouring elements, such as a structure's fields or a stretch of its own row, where
//! the next thread's lie further off. Together they need whole vectors and a transposition, in place of gathers.

use std::collections::BTreeMap;

use rewarp_ir::{Access, Binary, Block, Definition, Function, Inst, Machine, Op, Ordering, Type, Value, Values};
use rustc_hash::FxHashMap;

use crate::flow::Flow;
use crate::shape::{Group, Shape};

const MOST_ELEMENTS: usize = 8;
const MOST_BYTES: usize = 32;
/// Keeps the time linear.
const MOST_OPEN: usize = 32;

/// Accesses of one kind at constant distances from one address, between which nothing forbids moving them.
struct Family {
    op: Op,
    root: Value,
    ty: Type,
    /// Places in the block, by offset.
    members: BTreeMap<i64, usize>,
}

impl Family {
    fn may_move_past(&self, op: Op) -> bool {
        let is_constant = |access: Access| access.ordering == Ordering::Invariant;
        match (self.op, op) {
            (_, Op::Machine(Machine::Prefetch | Machine::RequireAligned)) => true,
            (_, Op::Load(other) | Op::Store(other)) if other.is_ordered() => false,
            (Op::Load(_), Op::Load(_)) => true,
            // Even spaces may overlap, since a generic address counts as global.
            (Op::Load(own) | Op::Store(own), Op::Load(other) | Op::Store(other)) => {
                is_constant(own) || is_constant(other)
            }
            _ => op.is_pure(),
        }
    }
}

/// Says whether it changed anything.
pub(super) fn merge_neighbours(func: &mut Function, flow: &Flow, group: Group) -> bool {
    let mut changed = false;
    for &block in &flow.order {
        let mut replaced: FxHashMap<usize, Vec<Inst>> = FxHashMap::default();
        for family in families(func, flow, block) {
            let size = i64::from(family.ty.bytes());
            let most = (room(flow.shape(family.root), func.ty(family.root), group) / size as usize).min(group.lanes);
            let members = Vec::from_iter(family.members.iter().map(|(&offset, &place)| (offset, place)));
            for mut run in members.chunk_by(|low, high| low.0.checked_add(size) == Some(high.0)) {
                while let count @ 2.. = run.len().min(most).min(MOST_ELEMENTS) {
                    let merged = run.split_off(..if count == most { count } else { 1 << count.ilog2() });
                    merge(func, block, &family, merged.expect("it is no longer than the run"), &mut replaced);
                }
            }
        }
        changed |= !replaced.is_empty();
        let insts = std::mem::take(&mut func.blocks[block].insts).into_iter().enumerate();
        func.blocks[block].insts =
            insts.flat_map(|(place, inst)| replaced.remove(&place).unwrap_or(vec![inst])).collect();
    }
    changed
}

/// The most bytes that one lane may take at once.
fn room(address: &Shape, ty: Type, group: Group) -> usize {
    let Some(shape) = address.affine() else { return MOST_BYTES };
    let mut offsets: Vec<i64> = (0..group.lanes).map(|lane| ty.signed(shape.offset(lane))).collect();
    offsets.sort_unstable();
    let distances = offsets.windows(2).map(|pair| pair[1].abs_diff(pair[0]) as usize);
    distances.filter(|&distance| distance > 0).min().unwrap_or(0).min(MOST_BYTES)
}

fn families(func: &Function, flow: &Flow, block: Block) -> Vec<Family> {
    let (mut closed, mut open): (Vec<Family>, Vec<Family>) = Default::default();
    for (place, data) in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]).enumerate() {
        let single = match (data.op, &data.args[..], &data.results[..]) {
            (Op::Load(access), &[address], &[value]) | (Op::Store(access), &[address, value], &[])
                if !access.is_ordered() && !flow.shape(address).is_uniform() =>
            {
                let (root, offset) = func.split_offset(address);
                // This also tells a merged load from one that the program made, whose lanes cannot overlap.
                let access = Access { align: 1, ..access };
                let op = if data.results.is_empty() { Op::Store(access) } else { Op::Load(access) };
                Some((op, root, func.ty(address).signed(offset), func.ty(value)))
            }
            _ => None,
        };
        let takes = |family: &Family| {
            single.is_some_and(|(op, root, offset, ty)| {
                let last = offset.saturating_add(i64::from(ty.bytes()) - 1);
                let overlaps = family.members.range(offset.saturating_sub(last - offset)..=last).next().is_some();
                (family.op, family.root, family.ty) == (op, root, ty) && !overlaps
            })
        };
        closed.extend(open.extract_if(.., |family| !takes(family) && !family.may_move_past(data.op)));
        let Some((op, root, offset, ty)) = single else { continue };
        match open.iter_mut().find(|family| takes(family)) {
            Some(family) => drop(family.members.insert(offset, place)),
            None => open.push(Family { op, root, ty, members: BTreeMap::from([(offset, place)]) }),
        }
        closed.extend(open.drain(..open.len().saturating_sub(MOST_OPEN)));
    }
    closed.extend(open);
    closed
}

/// Loads go to the place of the first, and stores to that of the last.
fn merge(
    func: &mut Function,
    block: Block,
    family: &Family,
    run: &[(i64, usize)],
    replaced: &mut FxHashMap<usize, Vec<Inst>>,
) {
    let places = || run.iter().map(|member| member.1);
    let members: Vec<Inst> = places().map(|place| func.blocks[block].insts[place]).collect();
    let place = if let Op::Load(_) = family.op { places().min() } else { places().max() }.expect("a run has members");
    let (ty, location) = (func.ty(family.root), func.insts[members[0]].location);
    let offset = func.constant(ty, run[0].0 as u64);
    let address = func.add_inst(Op::Binary(Binary::Add), &[family.root, offset], &[ty], location);
    let stored = members.iter().flat_map(|&inst| &func.insts[inst].args[1..]);
    let args: Values = func.insts[address].results.iter().chain(stored).copied().collect();
    let results: Values = members.iter().flat_map(|&inst| &func.insts[inst].results).copied().collect();
    let merged = func.add_inst(family.op, &args, &[], location);
    results.iter().for_each(|&result| func.values[result].definition = Definition::Result(merged));
    func.insts[merged].results = results;
    replaced.extend(places().map(|place| (place, Vec::new())));
    replaced.insert(place, vec![address, merged]);
}
