//! Inlines calls from the leaves up, simplifying on the way.

use std::sync::Arc;

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{infer_spaces, promote_locals, promote_variables, rewrite, simplify};
use crate::{
    Block, Body, Builder, Edge, Function, FunctionId, Local, Module, Op, Symbol, Terminator, Type, Value, ValueData,
    Values,
};

/// A function of at most this many instructions is inlined everywhere.
const SMALL: usize = 100;
/// The most instructions that further copies of larger functions may add to one caller.
const GROWTH: usize = 30_000;
/// Nothing is inlined into a caller that has reached this size.
const LARGEST: usize = 1_000_000;
/// The most instructions to copy for each root. A long chain of calls would otherwise take quadratic time.
const COPIED: usize = 2_000_000;
/// Each round can expose the slots whose addresses the one before kept in memory.
const PROMOTION_ROUNDS: usize = 4;

/// Inlines into `roots` and all that they reach. The bodies must have been read, and are left without variables.
/// Calls remain where they are recursive, indirect or external, or would add too much code.
pub fn inline_calls(module: &mut Module, roots: &[FunctionId]) {
    let reached = module.reach(roots.iter().map(|&id| Symbol::Function(id))).functions;
    let mut done: FxHashMap<FunctionId, (Arc<Function>, usize)> = FxHashMap::default();
    let mut copies_left = COPIED * roots.len();
    for id in callees_first(module, &reached) {
        let Body::Read(body) = &module.functions[id].body else { continue };
        let mut func = Function::clone(body);
        tidy(&mut func);
        let (mut size, mut growth, mut inlined) = (func.instructions().count(), 0, FxHashSet::default());
        rewrite(&mut func, |builder, data| {
            let Op::Call(callee) = data.op else { return None };
            let (body, callee_size) = done.get(&callee)?;
            let added = if *callee_size > SMALL && inlined.contains(&callee) { *callee_size } else { 0 };
            if growth + added > GROWTH || size + callee_size > LARGEST {
                return None;
            }
            copies_left = copies_left.checked_sub(*callee_size)?;
            (growth, size) = (growth + added, size + callee_size);
            inlined.insert(callee);
            let results: Vec<Type> = data.results.iter().map(|&result| builder.ty(result)).collect();
            Some(inline(builder, body, &data.args, &results))
        });
        if !inlined.is_empty() {
            tidy(&mut func);
        }
        let is_recursive = func.instructions().any(|data| data.op == Op::Call(id));
        let body = Arc::new(func);
        if !is_recursive && module.functions[id].kernel.is_none() {
            done.insert(id, (body.clone(), body.instructions().count()));
        }
        module.functions[id].body = Body::Read(body);
    }
}

fn tidy(func: &mut Function) {
    promote_variables(func);
    simplify(func);
    for _ in 0..PROMOTION_ROUNDS {
        if !promote_locals(func) {
            break;
        }
        simplify(func);
    }
    infer_spaces(func);
}

fn callees_first(module: &Module, functions: &[FunctionId]) -> Vec<FunctionId> {
    let mut unvisited: FxHashSet<FunctionId> = functions.iter().copied().collect();
    let mut order = Vec::new();
    for root in functions {
        let mut stack = Vec::from_iter(unvisited.take(root).map(|id| (id, module.references(id))));
        while let Some((id, references)) = stack.last_mut() {
            match references.pop() {
                Some(Symbol::Function(callee)) if unvisited.remove(&callee) => {
                    stack.push((callee, module.references(callee)))
                }
                Some(_) => {}
                None => {
                    order.push(*id);
                    stack.pop();
                }
            }
        }
    }
    order
}

/// Appends a copy of `callee`, which has no variables, and gives its results.
pub fn inline(builder: &mut Builder, callee: &Function, args: &[Value], results: &[Type]) -> Values {
    let allocates = callee.instructions().any(|data| matches!(data.op, Op::Alloca(_)));
    let mark = allocates.then(|| builder.op(Op::StackSave, &[], Type::I32));
    let after = builder.func.add_block();
    let results = results.iter().map(|&ty| builder.func.add_param(after, ty)).collect();
    let entry = copy_body(builder.func, callee, after);
    builder.jump(Edge { target: entry, args: args.into() });
    builder.block = after;
    if let Some(mark) = mark {
        builder.inst(Op::StackRestore, &[mark], &[]);
    }
    results
}

/// Copies a body without variables into `func`, with its returns as jumps to `after`. Gives the copy's entry.
pub(super) fn copy_body(func: &mut Function, body: &Function, after: Block) -> Block {
    let order = body.reverse_postorder();
    let mut blocks: SecondaryMap<Block, Option<Block>> = SecondaryMap::new();
    let mut values: SecondaryMap<Value, Option<Value>> = SecondaryMap::new();
    let mut locals: SecondaryMap<Local, Option<Local>> = SecondaryMap::new();
    let copies: Vec<Block> = order.iter().map(|&block| *blocks[block].insert(func.add_block())).collect();
    for (&block, &copy) in order.iter().zip(&copies) {
        let data = &body.blocks[block];
        data.params.iter().for_each(|&param| values[param] = Some(func.add_param(copy, body.ty(param))));
        let map = |func: &mut Function, values: &SecondaryMap<Value, Option<Value>>, value: Value| {
            values[value].unwrap_or_else(|| func.intern(ValueData::clone(&body.values[value])))
        };
        for inst in data.insts.iter().map(|&inst| &body.insts[inst]) {
            let op = match inst.op {
                Op::Address(Symbol::Local(local)) => Op::Address(Symbol::Local(
                    *locals[local].get_or_insert_with(|| func.locals.push(body.locals[local])),
                )),
                op => op,
            };
            let args: Values = inst.args.iter().map(|&arg| map(func, &values, arg)).collect();
            let types: Vec<Type> = inst.results.iter().map(|&result| body.ty(result)).collect();
            let results = Builder { func, block: copy, location: inst.location }.inst(op, &args, &types);
            inst.results.iter().zip(results).for_each(|(&old, new)| values[old] = Some(new));
        }
        let mut terminator = data.terminator.clone();
        terminator.map_uses(|value| map(func, &values, value));
        terminator.edges_mut().iter_mut().for_each(|edge| edge.target = blocks[edge.target].expect("it is reachable"));
        if let Terminator::Return(args) = terminator {
            terminator = Terminator::Jump(Edge { target: after, args });
        }
        Builder { func, block: copy, location: data.location }.terminate(terminator);
    }
    copies[0]
}
