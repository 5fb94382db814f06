//! Hints for launches whose data is larger than the cache.
//!
//! A worker runs neighbouring blocks one after another, so a load prefetches what a later block will read. A store to
//! an array that the kernel never reads goes past the cache.

use std::mem::offset_of;

use cranelift_entity::{EntityRef, SecondaryMap};
use rewarp_abi::ThreadBlock;
use rewarp_ir::analysis::{Cfg, Loops};
use rewarp_ir::passes::rewrite;
use rewarp_ir::{Binary, Builder, Convert, Function, Machine, Op, Space, Type, Value, Values};
use rustc_hash::FxHashSet;

use crate::flow::{Flow, Level};
use crate::frame::{Input, Inputs, Record};

const BLOCK_INDEX: Input = Input::Field(Record::Block, offset_of!(ThreadBlock, index), Type::I32);
/// How far ahead to fetch in one long row, to cover the latency of memory.
pub const LEAD: u32 = 2048;
/// Loads this close to each other share a prefetch.
const NEIGHBOURHOOD: i64 = 64;
/// How many instructions of an address to look through.
const DEPTH: usize = 10;

/// What a value is computed from, as sets of bits. Numbers beyond 63 share bits, which only costs hints.
#[derive(Clone, Copy, Default, PartialEq)]
struct Origin {
    /// The pointer parameters to which it adds an offset.
    arrays: u64,
    /// The loops with whose turns it changes.
    loops: u64,
    moves_with_block: bool,
    /// It comes from memory, so its neighbours are anyone's guess.
    is_loaded: bool,
}

fn bit(index: usize) -> u64 {
    1 << (index % 64)
}

pub fn add_hints(func: &mut Function, inputs: &Inputs, block: [u32; 3]) {
    let flow = Flow::new(func, Level::Block, &[], 0);
    let (cfg, loops) = (&flow.cfg, &flow.loops);
    let origins = origins(func, cfg, loops, inputs);
    let (mut read, mut fresh, mut synchronises) = (0, FxHashSet::default(), false);
    for &block in &cfg.order {
        for data in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]) {
            synchronises |= matches!(data.op, Op::Fence(..) | Op::Call(_));
            let (Op::Load(access) | Op::Store(access) | Op::Atomic(_, access)) = data.op else { continue };
            synchronises |= access.space == Space::Global && access.is_ordered();
            let origin = origins[data.args[0]];
            read |= if matches!(data.op, Op::Store(_)) { 0 } else { origin.arrays };
            let is_new_each_time = loops.around(block).all(|id| origin.loops & bit(id.index()) != 0);
            if access.space == Space::Global
                && origin.arrays != 0
                && origin.moves_with_block
                && !origin.is_loaded
                && is_new_each_time
            {
                fresh.insert(data.args[0]);
            }
        }
    }
    let mut fetched = FxHashSet::default();
    rewrite(func, |b, data| {
        let &address = data.args.first().filter(|address| fresh.contains(address))?;
        match data.op {
            Op::Load(_) => {
                let (root, offset) = b.func.split_offset(address);
                if fetched.insert((root, (offset as i64 + NEIGHBOURHOOD / 2).div_euclid(NEIGHBOURHOOD))) {
                    let row = block[0] * b.ty(data.results[0]).bytes() * data.results.len() as u32;

                    let exact = Distance { flow: &flow, origins: &origins }.between_blocks(b, address, DEPTH);
                    let ahead = match exact.filter(|&distance| b.func.as_constant(distance).is_none()) {
                        Some(distance) => b.add(address, distance),
                        None => b.add(address, if block[1] > 1 { row.max(64) } else { LEAD.next_multiple_of(row) }),
                    };
                    b.inst(Op::Machine(Machine::Prefetch), &[ahead], &[]);
                }
                None
            }
            // Other cores see such stores in no order.
            Op::Store(_) if origins[address].arrays & read == 0 && !synchronises => {
                b.inst(Op::Machine(Machine::StreamStore), &data.args, &[]);
                Some(Values::new())
            }
            _ => None,
        }
    });
}

struct Distance<'a> {
    flow: &'a Flow,
    origins: &'a SecondaryMap<Value, Origin>,
}

impl Distance<'_> {
    /// How much more a value is in the next block, if that is the same for all threads and turns.
    fn between_blocks(&self, b: &mut Builder, value: Value, depth: usize) -> Option<Value> {
        let (ty, depth) = (b.ty(value), depth.checked_sub(1)?);
        if !self.origins[value].moves_with_block {
            return Some(b.constant(ty, 0));
        }
        let Some(data) = b.func.producer(value).cloned() else {
            let home = self.flow.cfg.home(b.func, value)?;
            let index = b.func.blocks[home].params.iter().position(|&param| param == value)?;
            let is_older = |&start: &Value| {
                self.flow
                    .cfg
                    .home(b.func, start)
                    .is_some_and(|it| it != home && self.flow.dominators.dominates(it, home))
            };
            let start = self.flow.cfg.incoming(b.func, home, index).find(is_older);
            return if home == b.func.entry { Some(b.constant(ty, 1)) } else { self.between_blocks(b, start?, depth) };
        };
        let moving = data.args.iter().position(|&arg| self.origins[arg].moves_with_block)?;
        let mut args = data.args.clone();
        match data.op {
            Op::Binary(Binary::Add | Binary::Sub) => {
                args = args.iter().map(|&arg| self.between_blocks(b, arg, depth)).collect::<Option<_>>()?;
            }
            Op::Binary(Binary::Mul | Binary::Shl) if self.is_fixed(args[1 - moving]) => {
                args[moving] = self.between_blocks(b, args[moving], depth)?;
            }
            Op::Convert(Convert::SignExtend | Convert::ZeroExtend) => {
                args[0] = self.between_blocks(b, args[0], depth)?
            }
            _ => return None,
        }
        Some(b.op(data.op, &args, ty))
    }

    fn is_fixed(&self, value: Value) -> bool {
        self.flow.shape(value).is_uniform() && !self.origins[value].moves_with_block && self.origins[value].loops == 0
    }
}

fn origins(func: &Function, cfg: &Cfg, loops: &Loops, inputs: &Inputs) -> SecondaryMap<Value, Origin> {
    let mut origins: SecondaryMap<Value, Origin> = SecondaryMap::new();
    for (index, (&param, &input)) in func.blocks[func.entry].params.iter().zip(&inputs.0).enumerate() {
        let is_pointer = matches!(input, Input::Field(Record::Parameters | Record::Variables, _, Type::I64));
        origins[param] = Origin {
            arrays: if is_pointer { bit(index) } else { 0 },
            loops: 0,
            moves_with_block: input == BLOCK_INDEX,
            is_loaded: false,
        };
    }
    let union = |a: Origin, b: Origin| Origin {
        arrays: a.arrays | b.arrays,
        loops: a.loops | b.loops,
        moves_with_block: a.moves_with_block | b.moves_with_block,
        is_loaded: a.is_loaded | b.is_loaded,
    };
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &cfg.order[..] {
            let turns = Origin { loops: loops.headed_by(block).map_or(0, |id| bit(id.index())), ..Origin::default() };
            for (index, &param) in func.blocks[block].params.iter().enumerate().filter(|_| block != func.entry) {
                let origin = cfg.incoming(func, block, index).map(|value| origins[value]).fold(turns, union);
                changed |= std::mem::replace(&mut origins[param], origin) != origin;
            }
            for data in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]) {
                let mut origin = data.args.iter().map(|&arg| origins[arg]).fold(Origin::default(), union);
                origin.is_loaded |= !data.op.is_pure();
                origin.arrays *= u64::from(matches!(data.op, Op::Binary(Binary::Add) | Op::Select));
                data.results.iter().for_each(|&result| origins[result] = origin);
            }
        }
    }
    origins
}
