//! Finds code that is better run one thread at a time: loops of gathers, from which lanes leave at different turns.

use cranelift_entity::SecondaryMap;
use rewarp_ir::analysis::Loop;
use rewarp_ir::{Block, Builder, Function, Machine, Op, Space, Terminator, Value};

use crate::flow::{Flow, Level};
use crate::shape::Shape;
use crate::streaming::LEAD;

/// A gather takes about as long as this many scalar instructions for each of its lanes.
const GATHER_COST: usize = 6;

/// Values that differ between lanes because memory does, so that no test will find them consecutive.
pub fn from_memory(func: &Function, flow: &Flow) -> SecondaryMap<Value, bool> {
    let mut found: SecondaryMap<Value, bool> = SecondaryMap::new();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &block in &flow.order {
            for (index, &param) in func.blocks[block].params.iter().enumerate() {
                let is_loaded = flow.cfg.incoming(func, block, index).any(|value| found[value]);
                changed |= std::mem::replace(&mut found[param], is_loaded) != is_loaded;
            }
            for data in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]) {
                let is_loaded = matches!(data.op, Op::Load(_)) || data.args.iter().any(|&arg| found[arg]);
                data.results
                    .iter()
                    .for_each(|&result| found[result] = is_loaded && *flow.shape(result) == Shape::Varying);
            }
        }
    }
    found
}

fn irregular_headers(func: &Function, flow: &Flow, loaded: &SecondaryMap<Value, bool>) -> Vec<Block> {
    let mut balance: SecondaryMap<Loop, isize> = SecondaryMap::new();
    let mut is_ragged: SecondaryMap<Loop, bool> = SecondaryMap::new();
    for &block in &flow.order {
        let Some(id) = flow.loops.innermost(block) else { continue };
        let data = &func.blocks[block];
        let exits = func.successors(block).any(|target| !flow.loops.contains(id, target));
        is_ragged[id] |= exits && data.terminator.operands().iter().any(|&condition| loaded[condition]);
        for inst in data.insts.iter().map(|&inst| &func.insts[inst]) {
            let gathers = matches!(inst.op, Op::Load(access) | Op::Store(access) if access.space == Space::Global && loaded[inst.args[0]]);
            balance[id] += if gathers { GATHER_COST as isize } else { -1 };
        }
    }
    flow.loops.all().filter(|&id| is_ragged[id] && balance[id] > 0).map(|id| flow.loops.header(id)).collect()
}

/// Whether such loops are all the loops that there are.
pub fn is_irregular(func: &Function, flow: &Flow) -> bool {
    let headers = irregular_headers(func, flow, &from_memory(func, flow));
    !headers.is_empty()
        && flow.loops.all().all(|id| {
            flow.loops.around(flow.loops.header(id)).any(|it| headers.contains(&flow.loops.header(it)))
                || encloses(flow, id, &headers)
        })
}

fn encloses(flow: &Flow, id: Loop, headers: &[Block]) -> bool {
    headers.iter().any(|&header| flow.loops.contains(id, header))
}

/// Threads' rows usually lie end to end, and wrong guesses at their ends keep the processor from reading ahead.
fn prefetch_later_rows(func: &mut Function, before: Block, header: Block) {
    let Terminator::Jump(edge) = func.blocks[before].terminator.clone() else { return };
    let data = &func.blocks[header];
    let is_read = |param: Value| {
        let mut insts = data.insts.iter().map(|&inst| &func.insts[inst]);
        insts.any(|inst| matches!(inst.op, Op::Load(access) if access.space == Space::Global && inst.args[0] == param))
    };
    let rows: Vec<Value> =
        data.params.iter().zip(edge.args).filter(|&(&param, _)| is_read(param)).map(|(_, start)| start).collect();
    let b = &mut Builder { location: data.location, func, block: before };
    for start in rows {
        let ahead = b.add(start, LEAD);
        b.inst(Op::Machine(Machine::Prefetch), &[ahead], &[]);
    }
}

/// Starts a block at the last branch before such loops, for a cut. Vectors then do the work that leads up to them, and
/// a single thread's first branch need not wait for it.
pub fn separate_prelude(func: &mut Function, threads: usize) -> Option<Block> {
    let flow = Flow::new(func, Level::Warp, &[], threads);
    let (loaded, mut fork) = (from_memory(func, &flow), None);
    let headers = irregular_headers(func, &flow, &loaded);
    for &header in &headers {
        let before = flow.dominators.parent(header)?;
        prefetch_later_rows(func, before, header);
        fork = Some(fork.map_or(before, |fork| flow.dominators.common(fork, before)));
    }
    let fork = fork.filter(|&block| flow.loops.innermost(block).is_none())?;
    let collects = func.instructions().any(|data| matches!(data.op, Op::Warp(_) | Op::ActiveMask | Op::Fence(..)));
    // One loop with one test, of whether its row is empty, leaves vectors nothing to do.
    let tests = std::iter::successors(Some(fork), |&block| flow.dominators.parent(block))
        .filter(|&block| func.blocks[block].terminator.operands().iter().any(|&condition| loaded[condition]));
    let is_plain = headers.len() == 1 && tests.count() <= 1;
    (!collects && !is_plain).then(|| func.split_block(fork, func.blocks[fork].insts.len()))
}
