//! Makes loops again of very long straight code that repeats itself, as `#pragma unroll` leaves it.
//!
//! Such code takes LLVM many seconds, overflows the instruction cache, and gives every turn's values slots of their own.

use std::cell::Cell;
use std::ops::Range;

use cranelift_entity::SecondaryMap;
use rewarp_ir::{Binary, Block, Builder, Edge, Function, Inst, InstData, Op, Type, Value, Values};
use rustc_hash::FxHashMap;

/// Shorter code stays as it is.
const SHORTEST_RUN: usize = 2000;
/// A loop's own work is lost in a body of this length.
const SHORTEST_BODY: usize = 200;
const FEWEST_TURNS: usize = 3;
/// The comparisons that the search may make for each instruction, which keeps its time linear.
const PATIENCE: usize = 32;

/// `turns` copies of `period` instructions, from `start` in a block.
#[derive(Clone, Copy)]
struct Run {
    start: usize,
    period: usize,
    turns: usize,
}

impl Run {
    fn end(self) -> usize {
        self.start + self.turns * self.period
    }
}

#[derive(Clone, Copy, Default)]
struct Life {
    /// The block, the place in it, and which of the instruction's results.
    birth: Option<(Block, usize, usize)>,
    /// A use in another block is later than any place.
    last_use: usize,
}

struct Straight<'a> {
    block: Block,
    insts: Vec<Inst>,
    lives: &'a SecondaryMap<Value, Life>,
    comparisons_left: Cell<usize>,
}

/// Needs a function without variables.
pub fn roll_up(func: &mut Function) {
    let order = func.reverse_postorder();
    let long: Vec<Block> =
        order.iter().copied().filter(|&block| func.blocks[block].insts.len() >= SHORTEST_RUN).collect();
    if long.is_empty() {
        return;
    }
    let lives = lives(func, &order);
    let find = |block: Block| {
        let insts = func.blocks[block].insts.clone();
        let comparisons_left = Cell::new(PATIENCE * insts.len());
        let (code, mut runs) = (Straight { block, insts, lives: &lives, comparisons_left }, Vec::new());
        code.find_runs(func, 0..code.insts.len(), &mut runs);
        (code, runs)
    };
    for (code, runs) in long.into_iter().map(find).collect::<Vec<_>>() {
        runs.into_iter().rev().for_each(|run| code.roll(func, run));
    }
}

fn lives(func: &Function, order: &[Block]) -> SecondaryMap<Value, Life> {
    let mut lives: SecondaryMap<Value, Life> = SecondaryMap::new();
    for &block in order {
        for (place, data) in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]).enumerate() {
            for &arg in &data.args {
                let is_own = lives[arg].birth.is_some_and(|birth| birth.0 == block);
                lives[arg].last_use = if is_own { place } else { usize::MAX };
            }
            data.results.iter().enumerate().for_each(|(index, &it)| lives[it].birth = Some((block, place, index)));
        }
        func.blocks[block].terminator.uses().for_each(|value| lives[value].last_use = usize::MAX);
    }
    lives
}

impl Straight<'_> {
    fn at<'f>(&self, func: &'f Function, place: usize) -> &'f InstData {
        &func.insts[self.insts[place]]
    }

    /// What the same instruction gives, `distance` places after the one that gave `value`.
    fn later(&self, func: &Function, value: Value, distance: usize) -> Option<Value> {
        let (_, place, index) = self.lives[value].birth.filter(|birth| birth.0 == self.block)?;
        func.insts[*self.insts.get(place + distance)?].results.get(index).copied()
    }

    fn is_born_from(&self, value: Value, place: usize) -> bool {
        self.lives[value].birth.is_some_and(|birth| birth.0 == self.block && birth.1 >= place)
    }

    /// Appends the runs in a range, in order.
    fn find_runs(&self, func: &Function, range: Range<usize>, runs: &mut Vec<Run>) {
        if range.len() < SHORTEST_RUN {
            return;
        }
        // Threads meet at a loop's header, which costs nothing just after a barrier.
        let middle = range.start + range.len() / 3;
        let barrier = (middle..middle + range.len() / 8).find(|&it| matches!(self.at(func, it - 1).op, Op::Barrier(_)));
        let start = barrier.unwrap_or(middle);
        let mut candidates =
            (SHORTEST_BODY..=(range.end - start) / FEWEST_TURNS).map(|period| self.run(func, start, period, range.end));
        let Some(mut run) = candidates.find(|it| it.turns >= FEWEST_TURNS && it.end() - start >= range.len() / 8)
        else {
            return;
        };
        let reaches_back =
            |&start: &usize| self.run(func, start, run.period, start + FEWEST_TURNS * run.period).turns == FEWEST_TURNS;
        let earliest = (range.start..=start).rev().step_by(run.period).take_while(reaches_back).last();
        let longer = earliest.map(|start| self.run(func, start, run.period, range.end));
        run = longer.filter(|longer| longer.turns > run.turns).unwrap_or(run);
        self.find_runs(func, range.start..run.start, runs);
        runs.push(run);
        self.find_runs(func, run.end()..range.end, runs);
    }

    /// As many turns as there are before `limit`.
    fn run(&self, func: &Function, start: usize, period: usize, limit: usize) -> Run {
        let mut run = Run { start, period, turns: 1 };
        while run.end() + period <= limit && (0..period).all(|offset| self.repeats(func, run, offset)) {
            run.turns += 1;
        }
        run
    }

    /// Whether an instruction of the turn after `run` does as the first turn's does, and alone needs the one before.
    fn repeats<'f>(&self, func: &'f Function, run: Run, offset: usize) -> bool {
        let [first, second, before, next] =
            [0, 1, run.turns - 1, run.turns].map(|turn| self.at(func, run.start + turn * run.period + offset));
        let types = |data: &'f InstData| data.args.iter().chain(&data.results).map(|&it| func.ty(it));
        let follows = |((&first, &second), &next): ((&Value, &Value), &Value)| match [first, second, next]
            .map(|value| func.as_constant(value))
        {
            _ if first == second => next == first,
            [Some(first), Some(second), Some(third)] if before.op == Op::Binary(Binary::Add) => {
                first.wrapping_add(second.wrapping_sub(first).wrapping_mul(run.turns as u64)) & func.ty(next).ones()
                    == third
            }
            _ => self.is_born_from(second, run.start) && self.later(func, first, run.turns * run.period) == Some(next),
        };
        self.comparisons_left.replace(self.comparisons_left.get().saturating_sub(1)) > 0
            && first.op == next.op
            && types(first).eq(types(next))
            && first.args.iter().zip(&second.args).zip(&next.args).all(follows)
            && before.results.iter().all(|&result| self.lives[result].last_use < run.end() + run.period)
    }

    /// The last turn becomes the body, so that what follows finds its values as they were.
    fn roll(&self, func: &mut Function, run: Run) {
        let last = run.end() - run.period;
        let after = func.split_block(self.block, run.end());
        let body = func.split_block(self.block, last);
        func.blocks[self.block].insts.truncate(run.start);
        func.blocks[body].insts.clear();
        let b = &mut Builder { location: self.at(func, last).location, func, block: body };
        let turn = b.func.add_param(body, Type::I32);
        let next_turn = b.add(turn, 1);
        let (mut entering, mut again) =
            (Values::from_elem(b.constant(Type::I32, 0), 1), Values::from_elem(next_turn, 1));
        let mut carried = FxHashMap::default();
        for offset in 0..run.period {
            let [firsts, seconds, mut args] =
                [run.start, run.start + run.period, last].map(|turn| self.at(b.func, turn + offset).args.clone());
            for ((first, second), arg) in firsts.into_iter().zip(seconds).zip(&mut args).filter(|it| it.0.0 != it.0.1) {
                if let (Some(from), Some(to)) = (b.func.as_constant(first), b.func.as_constant(second)) {
                    let count = b.resize(turn, b.ty(first), false);
                    let distance = b.mul(count, to.wrapping_sub(from));
                    *arg = b.add(distance, from);
                } else if !self.is_born_from(*arg, last) {
                    *arg = *carried.entry(*arg).or_insert_with(|| {
                        entering.push(first);
                        again.push(self.later(b.func, *arg, run.period).expect("each turn has the same results"));
                        b.func.add_param(body, b.func.ty(first))
                    });
                }
            }
            b.func.insts[self.insts[last + offset]].args = args;
            b.func.blocks[body].insts.push(self.insts[last + offset]);
        }
        let goes_on = b.lt_u(next_turn, run.turns);
        b.branch(goes_on, Edge { target: body, args: again }, after);
        b.block = self.block;
        b.jump(Edge { target: body, args: entering });
    }
}
