//! Undoes the producer's unrolling of loops whose lengths come from memory.
//!
//! nvcc writes a short loop for the turns left over, and then a main loop of several turns at a time. A thread that
//! runs alone guesses wrong at the end of each, which costs more than unrolling saves. Where the main loop provably
//! repeats the short one's body, the short one does all the turns and the main one goes.

mod counting;
mod repetition;

use rewarp_ir::analysis::Liveness;
use rewarp_ir::passes::{Substitution, simplify};
use rewarp_ir::{Binary, Block, Builder, Compare, Edge, Function, Op, Terminator, Type, Value};

use self::counting::Algebra;
use self::repetition::{Induction, repeats};
use crate::flow::{Flow, Level};
use crate::irregular::from_memory;

const MOST_COPIES: u64 = 8;

/// A block that only computes, and a loop of one block after it.
struct SimpleLoop {
    setup: Block,
    body: Block,
    entering: Edge,
    again: Edge,
    leaving: Edge,
    /// The loop goes round again if this is true.
    condition: Value,
}

/// `if turns % copies != 0 { short }; between; if ... { main }`.
struct Unrolled {
    guard: Block,
    turns: Value,
    remainder: Value,
    copies: u64,
    short: SimpleLoop,
    skipping_short: Edge,
    between: Block,
    /// Which of `between`'s edges leads to the main loop.
    way_in: usize,
    main: SimpleLoop,
    skipping_main: Edge,
}

pub fn reroll(func: &mut Function) {
    let flow = Flow::new(func, Level::Block, &[], 0);
    let loaded = from_memory(func, &flow);
    let found: Vec<Unrolled> =
        flow.order.iter().filter_map(|&block| recognise(func, &flow, block)).filter(|it| loaded[it.turns]).collect();
    if found.is_empty() {
        return;
    }
    let liveness = Liveness::new(func, &flow.cfg);
    let prove = |unrolled: &Unrolled| {
        // The values between the loops change, so they must not be seen afterwards.
        let mut later = liveness.live_in(unrolled.skipping_main.target).iter();
        let is_seen = later.any(|&value| flow.cfg.home(func, value) == Some(unrolled.between));
        let (counter, meetings) = (unrolled.counter(func)?, repeats(func, &flow, unrolled)?);
        let algebra = Algebra::new(func, &flow, unrolled);
        let is_sound = !is_seen && meetings.iter().all(|it| it.short != counter) && algebra.adds_up(&meetings);
        is_sound.then(|| algebra.span())
    };
    let proved: Vec<_> = found.iter().filter_map(|unrolled| Some((unrolled, prove(unrolled)?))).collect();
    proved.into_iter().for_each(|(unrolled, span)| unrolled.merge(func, span));
    simplify(func);
}

fn branch(func: &Function, block: Block) -> Option<(Value, &[Edge; 2])> {
    if let Terminator::Branch(condition, edges, _) = &func.blocks[block].terminator {
        Some((*condition, edges))
    } else {
        None
    }
}

fn only_computes(func: &Function, flow: &Flow, block: Block, entries: usize) -> bool {
    flow.cfg.predecessors[block].len() == entries
        && func.blocks[block].insts.iter().all(|&inst| func.insts[inst].op.is_pure())
}

fn simple_loop(func: &Function, flow: &Flow, setup: Block) -> Option<SimpleLoop> {
    let Terminator::Jump(entering) = func.blocks[setup].terminator.clone() else { return None };
    let body = entering.target;
    let (condition, [again, leaving]) = branch(func, body)?;
    let is_simple =
        only_computes(func, flow, setup, 1) && again.target == body && flow.cfg.predecessors[body].len() == 2;
    is_simple.then(|| SimpleLoop { setup, body, entering, again: again.clone(), leaving: leaving.clone(), condition })
}

fn recognise(func: &Function, flow: &Flow, guard: Block) -> Option<Unrolled> {
    let (is_even, [skipping_short, taking_short]) = branch(func, guard)?;
    let &[remainder, zero] = func.operands_of(is_even, Op::Compare(Compare::Eq))? else { return None };
    let &[turns, mask] = func.operands_of(remainder, Op::Binary(Binary::And))? else { return None };
    let copies = func.as_constant(mask).filter(|&mask| mask < MOST_COPIES && (mask + 1).is_power_of_two())? + 1;
    let (short, between) = (simple_loop(func, flow, taking_short.target)?, skipping_short.target);
    let (_, ways) = branch(func, between)?;
    let (way_in, main) = (0..2).find_map(|way| Some((way, simple_loop(func, flow, ways[way].target)?)))?;
    let (skipping_short, skipping_main) = (skipping_short.clone(), ways[1 - way_in].clone());
    let is_closed = short.leaving.target == between && main.leaving.target == skipping_main.target;
    (is_closed
        && func.as_constant(zero) == Some(0)
        && func.ty(turns) == Type::I32
        && only_computes(func, flow, between, 2))
    .then_some(Unrolled {
        guard,
        turns,
        remainder,
        copies,
        short,
        skipping_short,
        between,
        way_in,
        main,
        skipping_main,
    })
}

impl Unrolled {
    /// The short loop's parameter that counts down from the remainder to zero.
    fn counter(&self, func: &Function) -> Option<usize> {
        let &[next, zero] = func.operands_of(self.short.condition, Op::Compare(Compare::Ne))? else { return None };
        let Induction { index, step, offset } = self.short.induction(func, next)?;
        let counts_down = step == func.ty(next).ones() && offset == step && func.as_constant(zero) == Some(0);
        (counts_down && self.short.entering.args[index] == self.remainder).then_some(index)
    }

    /// Makes the short loop do all the turns, with one index for its count and its addresses.
    fn merge(&self, func: &mut Function, span: Option<(Value, Value)>) {
        let Unrolled { short, .. } = self;
        func.blocks[self.guard].terminator = Terminator::Jump(short.setup.into());
        func.blocks[self.between].terminator = Terminator::Jump(self.skipping_main.clone());
        let pointers: Vec<(Value, Induction)> = (func.blocks[short.body].params.iter())
            .filter_map(|&param| Some((param, short.induction(func, param).filter(|_| func.ty(param) == Type::I64)?)))
            .collect();
        let insts = std::mem::take(&mut func.blocks[short.body].insts);
        let b = &mut Builder { location: func.blocks[short.body].location, func, block: short.setup };
        // After a wrong guess at the end of one thread's loop, each step on the way to the next one's adds to the wait.
        let turns = match span.map(|(least, most)| [least, most].map(|value| b.resize(value, Type::I64, true))) {
            Some([least, most]) => b.sub(most, least),
            None => {
                // No turns at all would have meant 2^32.
                let fewer = b.sub(self.turns, 1);
                let fewer = b.resize(fewer, Type::I64, false);
                b.add(fewer, 1)
            }
        };
        let (index, mut replaced) = (b.func.add_param(short.body, Type::I64), Substitution::default());
        b.block = short.body;
        for (param, Induction { index: place, step, .. }) in pointers {
            let offset = b.mul(index, step);
            replaced.insert(param, b.add(short.entering.args[place], offset));
        }
        b.func.blocks[short.body].insts.extend(insts);
        let (next, mut again, mut entering) = (b.add(index, 1), short.again.clone(), short.entering.clone());
        let goes_on = b.ne(next, turns);
        again.args.push(next);
        b.branch(goes_on, again, short.leaving.clone());
        b.block = short.setup;
        entering.args.push(b.constant(Type::I64, 0));
        b.jump(entering);
        replaced.apply(b.func, &[short.body]);
    }

    /// The short loop's parameter whose latest value a parameter of `between` holds, whether or not that loop ran.
    fn carried_into(&self, func: &Function, param: Value) -> Option<usize> {
        let place = func.blocks[self.between].params.iter().position(|&other| other == param)?;
        let mut ends = self.short.entering.args.iter().zip(&self.short.again.args);
        ends.position(|ends| ends == (&self.skipping_short.args[place], &self.short.leaving.args[place]))
    }
}
