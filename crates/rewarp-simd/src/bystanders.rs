//! Finds segments in which only the block's first threads work, as under `if (threadIdx.x < half)`.
//!
//! The others all do the same few things, so one of them can stand for the rest.

use rewarp_ir::{Binary, Block, Builder, Compare, Function, Op, Special, Terminator, Value, Values};
use rustc_hash::FxHashSet;

use crate::flow::{Flow, Level};

/// How many instructions deep to work out a bound.
const DEPTH: usize = 4;

/// No thread above `bound` takes the branch's edge number `working`.
struct Guard {
    bound: Value,
    working: usize,
    is_signed: bool,
}

/// How many of the block's `threads` have to run a segment, if that may be fewer. `inputs` are its parameters.
pub fn threads_needed(b: &mut Builder, func: &Function, inputs: &[Value], threads: Value) -> Option<Value> {
    let flow = Flow::new(func, Level::Block, &[], 0);
    let is_uniform = |values: &[Value]| values.iter().all(|&value| flow.shape(value).is_uniform());
    let (mut pending, mut seen, mut found) = (vec![func.entry], FxHashSet::default(), None);
    while let Some(block) = pending.pop() {
        let data = &func.blocks[block];
        let is_idle = data
            .insts
            .iter()
            .map(|&inst| &func.insts[inst])
            .all(|inst| inst.op.is_removable() || matches!(inst.op, Op::Store(_)) && is_uniform(&inst.args));
        is_idle.then_some(())?;
        let mut next = Vec::from_iter(func.successors(block));
        if !is_uniform(data.terminator.operands()) {
            let guard = guard(func, block).filter(|_| found.is_none())?;
            next.remove(found.insert(guard).working);
        }
        pending.extend(next.into_iter().filter(|&block| seen.insert(block)));
    }
    let Guard { bound, is_signed, .. } = found?;
    let mut bound = copy(b, func, inputs, bound, DEPTH)?;
    if is_signed {
        bound = b.binary(Binary::MaxS, bound, 0);
    }
    // Thread `bound + 1` is surely idle.
    let last = b.binary(Binary::MinU, bound, threads);
    let count = b.add(last, 2);
    Some(b.binary(Binary::MinU, count, threads))
}

fn guard(func: &Function, block: Block) -> Option<Guard> {
    let Terminator::Branch(condition, ..) = func.blocks[block].terminator else { return None };
    let test = func.producer(condition)?;
    let Op::Compare(compare) = test.op else { return None };
    let side = test.args.iter().position(|&arg| func.operands_of(arg, Op::Special(Special::Thread)).is_some())?;
    let working = match compare {
        Compare::Eq => 0,
        Compare::Ne => 1,
        _ => side,
    };
    Some(Guard { bound: test.args[1 - side], working, is_signed: matches!(compare, Compare::LtS | Compare::LeS) })
}

/// Works out a value that depends on the inputs alone.
fn copy(b: &mut Builder, func: &Function, inputs: &[Value], value: Value, depth: usize) -> Option<Value> {
    let ty = func.ty(value);
    if let Some(bits) = func.as_constant(value) {
        return Some(b.constant(ty, bits));
    }
    let Some(data) = func.producer(value) else {
        return func.blocks[func.entry].params.iter().position(|&param| param == value).map(|index| inputs[index]);
    };
    let depth = depth.checked_sub(1).filter(|_| data.op.is_pure() && !data.args.is_empty())?;
    let args: Option<Values> = data.args.iter().map(|&arg| copy(b, func, inputs, arg, depth)).collect();
    Some(b.op(data.op, &args?, ty))
}
