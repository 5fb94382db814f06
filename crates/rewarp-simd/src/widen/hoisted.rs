//! Brings comparisons that the producer hoisted back to the branches that use them.
//!
//! Beside its branch, a comparison of an index with a bound is decided by scalars. Elsewhere it has to be kept as a mask.

use rewarp_ir::{Binary, Builder, Function, Op, Terminator, Value, Values};

use super::conditions::SEARCH_DEPTH;
use crate::flow::Flow;
use crate::shape::Group;

/// Says whether there were any.
pub(super) fn return_comparisons(func: &mut Function, flow: &Flow, group: Group) -> bool {
    let mut found = false;
    for &block in &flow.order {
        let Terminator::Branch(condition, ..) = func.blocks[block].terminator else { continue };
        if tests_bounds(func, flow, group, condition, &|_| true) {
            let location = func.blocks[block].location;
            let local = local_copy(&mut Builder { func, block, location }, flow, group, condition);
            if let Terminator::Branch(tested, ..) = &mut func.blocks[block].terminator {
                found |= std::mem::replace(tested, local) != local;
            }
        }
    }
    found
}

/// Whether scalars can decide a condition, since it compares indices, all of them `wanted`, with uniform bounds.
pub(super) fn tests_bounds(
    func: &Function,
    flow: &Flow,
    group: Group,
    condition: Value,
    wanted: &dyn Fn(Value) -> bool,
) -> bool {
    let mut pending = vec![(condition, SEARCH_DEPTH)];
    while let Some((value, depth)) = pending.pop() {
        match func.producer(value).map(|data| (data.op, &data.args[..])) {
            _ if flow.shape(value).is_uniform() || flow.shape(value).is_flat(group) && wanted(value) => {}
            Some((Op::Binary(Binary::And | Binary::Or | Binary::Xor), args)) if depth > 0 => {
                pending.extend(args.iter().map(|&arg| (arg, depth - 1)));
            }
            Some((Op::Compare(_), &[a, b])) => {
                let is_index =
                    |index: Value| flow.shape(index).affine().is_some_and(|it| !it.is_guarded) && wanted(index);
                if !(flow.shape(b).is_uniform() && is_index(a) || flow.shape(a).is_uniform() && is_index(b)) {
                    return false;
                }
            }
            _ => return false,
        }
    }
    true
}

/// Such a condition, with all its comparisons made in the builder's block.
fn local_copy(b: &mut Builder, flow: &Flow, group: Group, condition: Value) -> Value {
    let Some(data) = b.func.producer(condition).filter(|_| !flow.shape(condition).is_flat(group)).cloned() else {
        return condition;
    };
    let args: Values = match data.op {
        Op::Compare(_) => data.args.clone(),
        _ => data.args.iter().map(|&arg| local_copy(b, flow, group, arg)).collect(),
    };
    let is_local = args == data.args && flow.cfg.home(b.func, condition) == Some(b.block);
    if is_local { condition } else { b.inst(data.op, &args, &[b.ty(condition)])[0] }
}
