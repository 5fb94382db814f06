//! Finds each value's shape, and the order in which a group of threads goes through divergent control flow.
//!
//! Blocks are taken in an order with contiguous loops. At a divergent branch the group goes to the earlier target,
//! and the other is *pending*: lanes wait there until the group arrives. Uniform branches stay branches. This is
//! partial linearisation (Moll and Hack, PLDI 2018). Needs `normalise_loops`.

use cranelift_entity::SecondaryMap;
use rewarp_abi::WARP_SIZE;
use rewarp_ir::analysis::{Cfg, Dominators, Loops};
use rewarp_ir::{
    Block, Convert, Definition, Function, InstData, Machine, Op, Ordering, Scope, Special, Terminator, Value, Warp,
};
use smallvec::SmallVec;

use crate::shape::{Affine, Group, Shape, transfer};

/// In sweeps.
const PATIENCE: usize = 100;

/// Which threads are compared.
#[derive(Clone, Copy, PartialEq)]
pub enum Level {
    /// All of a block, though they do not run at the same moment.
    Block,
    /// A warp, likewise.
    Warp,
    /// A group, under masks. If it speculates, an extension that might wrap gives a guarded value.
    Masked { group: Group, speculates: bool },
    /// A group, for as long as all its lanes take the same way and no extension wraps.
    Full(Group),
}

/// The ranks of blocks at which lanes may be waiting, in order.
pub type Pending = SmallVec<[u32; 4]>;

pub struct Flow {
    pub cfg: Cfg,
    pub dominators: Dominators,
    pub loops: Loops,
    pub order: Vec<Block>,
    pub ranks: SecondaryMap<Block, u32>,
    /// While each block runs.
    pub pending: SecondaryMap<Block, Pending>,
    /// The group may come to the block without any of its lanes being there.
    pub may_be_empty: SecondaryMap<Block, bool>,
    /// Lanes may gather at the block from different edges or different turns of a loop.
    pub gathers: SecondaryMap<Block, bool>,
    /// Extensions whose shapes rest on a guard of their own.
    pub speculative: SecondaryMap<Value, bool>,
    /// On entry, threads may have waited for each other in turn, so that one address can give each another value.
    takes_turns: SecondaryMap<Block, bool>,
    shapes: SecondaryMap<Value, Shape>,
    level: Level,
    group: Group,
}

/// Says whether it was there already.
pub fn add_pending(pending: &mut Pending, rank: u32) -> bool {
    pending.binary_search(&rank).map_err(|place| pending.insert(place, rank)).is_ok()
}

/// Whether an instruction can put threads in an order, or `false` if it brings them all level again.
fn orders_threads(func: &Function, data: &InstData) -> Option<bool> {
    match data.op {
        Op::Barrier(_) => Some(func.as_constant(data.args[1]) != Some(0)),
        Op::Load(access) if access.is_ordered() => Some(true),
        Op::Atomic(..) | Op::Sleep => Some(true),
        Op::Fence(_, scope) if scope != Scope::Block => Some(true),
        _ => None,
    }
}

impl Flow {
    /// `inputs` are the shapes of the function's parameters, or empty for plain uniform ones. A group's first thread
    /// is a multiple of its width; `threads` bounds the block's size.
    pub fn new(func: &Function, level: Level, inputs: &[Affine], threads: usize) -> Flow {
        let cfg = Cfg::new(func);
        let dominators = Dominators::new(&cfg);
        let loops = Loops::new(&cfg, &dominators);
        let order = loops.contiguous_order(func, &cfg);
        let mut ranks = SecondaryMap::new();
        order.iter().enumerate().for_each(|(rank, &block)| ranks[block] = rank as u32);
        let mut shapes = SecondaryMap::with_capacity(func.values.len());
        for (value, data) in &func.values {
            match data.definition {
                Definition::Constant(bits) => shapes[value] = Shape::Affine(Affine::uniform(data.ty.bits(), bits)),
                Definition::Undefined => shapes[value] = Shape::Affine(Affine::uniform(data.ty.bits(), 0)),
                _ => {}
            }
        }
        for (index, &param) in func.blocks[func.entry].params.iter().enumerate() {
            shapes[param] = Shape::Affine(inputs.get(index).cloned().unwrap_or_else(|| Affine::uniform(0, 0)));
        }
        let group = match level {
            Level::Block => Group::SINGLE,
            Level::Warp => Group { lanes: WARP_SIZE, parts: 1 },
            Level::Masked { group, .. } | Level::Full(group) => group,
        };
        let (pending, may_be_empty, gathers, speculative, takes_turns) = Default::default();
        let mut flow = Flow {
            cfg,
            dominators,
            loops,
            order,
            ranks,
            pending,
            may_be_empty,
            gathers,
            speculative,
            takes_turns,
            shapes,
            level,
            group,
        };
        let mut sweeps = 0;
        while flow.sweep(func, threads, sweeps) {
            sweeps += 1;
        }
        flow
    }

    pub fn shape(&self, value: Value) -> &Shape {
        &self.shapes[value]
    }

    pub fn pending_blocks(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        self.pending[block].iter().map(|&rank| self.order[rank as usize])
    }

    /// Says whether anything changed that an earlier block depends on.
    fn sweep(&mut self, func: &Function, threads: usize, earlier_sweeps: usize) -> bool {
        let mut changed = false;
        for rank in 0..self.order.len() {
            let block = self.order[rank];
            if rank > 0 && self.merge_params(func, block) {
                changed = true;
                self.hasten(func, block, earlier_sweeps);
            }
            let mut takes_turns = self.takes_turns[block];
            for data in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]) {
                takes_turns = orders_threads(func, data).unwrap_or(takes_turns);
                if data.results.is_empty() {
                    continue;
                }
                let mut shape = self.result_shape(func, data, threads, takes_turns);
                if let Shape::Affine(affine) = &mut shape {
                    let extends = matches!(data.op, Op::Convert(Convert::ZeroExtend | Convert::SignExtend));
                    self.speculative[data.results[0]] = affine.is_guarded && extends;
                    affine.is_guarded &= !matches!(self.level, Level::Full(_));
                    if affine.is_guarded && matches!(self.level, Level::Masked { speculates: false, .. }) {
                        shape = Shape::Varying;
                    }
                }
                data.results.iter().for_each(|&result| self.shapes[result] = shape.clone());
            }
            for next in func.successors(block).filter(|_| takes_turns) {
                changed |= !std::mem::replace(&mut self.takes_turns[next], true);
            }
            if !matches!(self.level, Level::Full(_)) {
                changed |= self.follow_terminator(func, block);
            }
        }
        changed
    }

    /// A fact can need a sweep for each register that a loop rotates. To keep the time linear, the parameters of a
    /// loop that will not settle first lose their known bits, and later all that is known of them.
    /// So the full version may know less than the masked one.
    fn hasten(&mut self, func: &Function, block: Block, earlier_sweeps: usize) {
        if earlier_sweeps < PATIENCE || self.loops.headed_by(block).is_none() {
            return;
        }
        for &param in &func.blocks[block].params {
            match &mut self.shapes[param] {
                Shape::Affine(affine)
                    if earlier_sweeps < 2 * PATIENCE || self.group == Group::SINGLE && self.level != Level::Block =>
                {
                    (affine.known, affine.low) = (0, 0)
                }
                shape => *shape = Shape::Varying,
            }
        }
    }

    fn merge_params(&mut self, func: &Function, block: Block) -> bool {
        let mut changed = false;
        let is_funnel = func.successors(block).any(|target| self.loops.headed_by(target).is_some());
        for (index, &param) in func.blocks[block].params.iter().enumerate() {
            let incoming = || self.cfg.incoming(func, block, index);
            // In front of a loop's header, a parameter may be one value, of this very turn, by every edge.
            let is_one_value = || {
                is_funnel
                    && incoming()
                        .all(|value| Some(value) == incoming().next() && self.is_of_this_turn(func, value, block))
            };
            let shape = if self.gathers[block] && !is_one_value() {
                Shape::Varying
            } else {
                let defined = incoming().filter(|&value| !func.is_undefined(value));
                match defined.fold(self.shapes[param].clone(), |shape, value| {
                    shape.meet(&self.shapes[value], self.group, func.ty(param))
                }) {
                    Shape::Unknown => Shape::Affine(Affine::uniform(func.ty(param).bits(), 0)),
                    shape => shape,
                }
            };
            changed |= std::mem::replace(&mut self.shapes[param], shape) != self.shapes[param];
        }
        changed
    }

    fn is_of_this_turn(&self, func: &Function, value: Value, block: Block) -> bool {
        self.cfg
            .home(func, value)
            .and_then(|home| self.loops.innermost(home))
            .is_none_or(|id| self.loops.contains(id, block))
    }

    fn follow_terminator(&mut self, func: &Function, block: Block) -> bool {
        let waiting = self.pending[block].clone();
        let mut changed = self.may_be_empty[block] && self.go_on(waiting.clone(), None);
        let terminator = &func.blocks[block].terminator;
        let diverges = matches!(terminator, Terminator::Branch(condition, ..) if !self.shapes[*condition].is_uniform());
        let mut targets = waiting.clone();
        for edge in terminator.edges() {
            if add_pending(&mut targets, self.ranks[edge.target]) {
                changed |= !std::mem::replace(&mut self.gathers[edge.target], true);
            }
            if !diverges {
                changed |= self.go_on(std::mem::replace(&mut targets, waiting.clone()), Some(edge.target));
            }
        }
        if diverges || terminator.edges().is_empty() {
            changed |= self.go_on(targets, None);
        }
        changed
    }

    /// The group goes to the first of `targets`. `occupied` is one at which there surely are lanes.
    fn go_on(&mut self, targets: Pending, occupied: Option<Block>) -> bool {
        let Some((&first, rest)) = targets.split_first() else { return false };
        let next = self.order[first as usize];
        let changed = occupied != Some(next) && !std::mem::replace(&mut self.may_be_empty[next], true);
        let pending = &mut self.pending[next];
        let before = pending.len();
        if pending[..] != *rest {
            pending.extend_from_slice(rest);
            // This sort merges the two runs in linear time.
            pending.sort();
            pending.dedup();
        }
        changed || pending.len() != before
    }

    fn result_shape(&self, func: &Function, data: &InstData, threads: usize, takes_turns: bool) -> Shape {
        let (group, ty) = (self.group, func.ty(data.results[0]));
        let is_simultaneous = matches!(self.level, Level::Masked { .. } | Level::Full(_));
        let arg = |index: usize| &self.shapes[data.args[index]];
        let uniform = Shape::Affine(Affine::uniform(0, 0));
        let flat = Shape::Affine(Affine::flat(group));
        let shuffled = || arg(1).affine()?.shuffled(arg(2).affine()?, group);
        let per_warp = if group.width() == WARP_SIZE { uniform.clone() } else { flat.clone() };
        match data.op {
            Op::Load(access) if access.ordering != Ordering::Invariant && takes_turns && !is_simultaneous => {
                Shape::Varying
            }
            Op::Load(_) if arg(0).is_uniform() => uniform,
            Op::Load(_) if arg(0).is_flat(group) => flat,
            Op::Select if arg(0).is_uniform() => arg(1).meet(arg(2), group, ty),
            op if op.is_pure() && !data.args.is_empty() => {
                let args: Option<SmallVec<[&Affine; 3]>> =
                    (0..data.args.len()).map(|index| arg(index).affine()).collect();
                args.map_or(Shape::Varying, |args| transfer(op, &args, func.ty(data.args[0]), ty, group))
            }
            _ if self.level == Level::Block => Shape::Varying,
            Op::Special(Special::Thread) => {
                let known = if threads <= group.width() { ty.bits() } else { group.width().ilog2() };
                Shape::Affine(Affine::uniform(known, 0).with_offsets(0..group.width() as u64, ty))
            }
            Op::Special(_) if is_simultaneous => uniform,
            Op::Machine(Machine::FirstActive) => uniform,
            _ if group == Group::SINGLE => uniform,
            Op::Warp(Warp::Shuffle) if arg(1).is_uniform() => uniform,
            Op::Warp(Warp::Shuffle) if let Some(moved) = shuffled() => Shape::Affine(moved),
            Op::Warp(Warp::Shuffle) if arg(2).is_uniform() => per_warp,
            Op::Warp(Warp::Shuffle) if arg(2).is_flat(group) => flat,
            Op::Warp(Warp::Ballot | Warp::Reduce(_)) if arg(0).is_uniform() => per_warp,
            Op::ActiveMask => per_warp,
            _ => Shape::Varying,
        }
    }
}
