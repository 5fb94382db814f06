//! Proves that a main loop starts where the short one ends, and does the rest of the turns.

use std::collections::BTreeMap;

use rewarp_ir::{Binary, Compare, Convert, Function, Op, Type, Value};

use super::repetition::{Induction, Meeting};
use super::{Unrolled, branch};
use crate::flow::Flow;

/// How many instructions deep to look into a value, and how many branches back for what is known.
const DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Term {
    One,
    /// The number of the short loop's turns, which is the same in any width.
    Remainder,
    Value(Value),
    SignExtended(Value),
}

/// Multiples of terms, wrapping.
#[derive(Clone, Default)]
struct Sum(BTreeMap<Term, u64>);

impl From<Term> for Sum {
    fn from(term: Term) -> Sum {
        Sum(BTreeMap::from([(term, 1)]))
    }
}

impl Sum {
    fn plus(mut self, factor: u64, other: impl Into<Sum>) -> Sum {
        for (term, multiple) in other.into().0 {
            let own = self.0.entry(term).or_default();
            *own = own.wrapping_add(multiple.wrapping_mul(factor));
        }
        self
    }

    fn minus(self, other: impl Into<Sum>) -> Sum {
        self.plus(u64::MAX, other)
    }

    fn equals(self, other: impl Into<Sum>, ty: Type) -> bool {
        self.minus(other).0.values().all(|multiple| multiple & ty.ones() == 0)
    }
}

pub(super) struct Algebra<'a> {
    func: &'a Function,
    loops: &'a Unrolled,
    /// Pairs of `I32` of which the first is less, as signed numbers.
    ordered: Vec<(Value, Value)>,
}

impl<'a> Algebra<'a> {
    pub(super) fn new(func: &'a Function, flow: &Flow, loops: &'a Unrolled) -> Algebra<'a> {
        let order_on_entry = |block| {
            let &[before] = &flow.cfg.predecessors[block][..] else { return None };
            let (condition, [taken, _]) = branch(func, before)?;
            let is_taken = taken.target == block;
            let args = func.operands_of(condition, Op::Compare(if is_taken { Compare::LtS } else { Compare::LeS }))?;
            (func.ty(args[0]) == Type::I32).then(|| (args[usize::from(!is_taken)], args[usize::from(is_taken)]))
        };
        let dominators = std::iter::successors(Some(loops.guard), |&block| flow.dominators.parent(block));
        Algebra { func, loops, ordered: dominators.take(DEPTH).filter_map(order_on_entry).collect() }
    }

    pub(super) fn adds_up(&self, meetings: &[Meeting]) -> bool {
        let meets = |meeting: &Meeting| {
            let start = self.loops.main.entering.args[meeting.main];
            let reached = self.after_short(meeting.short, DEPTH).map(|it| it.plus(meeting.gap, Term::One));
            reached.is_some_and(|it| it.equals(self.sum(start, DEPTH), self.func.ty(start)))
        };
        self.skips_main_only_for_few_turns() && self.main_does_the_rest() == Some(true) && meetings.iter().all(meets)
    }

    /// Two signed numbers in order, whose difference is the number of turns.
    pub(super) fn span(&self) -> Option<(Value, Value)> {
        self.span_within(DEPTH)
    }

    fn span_within(&self, depth: usize) -> Option<(Value, Value)> {
        self.ordered.iter().copied().find(|&(least, most)| {
            let [least, most, turns] = [least, most, self.loops.turns].map(|value| self.sum(value, depth));
            most.minus(least).equals(turns, Type::I32)
        })
    }

    fn turns(&self) -> Sum {
        self.sum(self.loops.turns, DEPTH)
    }

    fn skips_main_only_for_few_turns(&self) -> bool {
        let (func, loops) = (self.func, self.loops);
        let test = branch(func, loops.between).and_then(|it| func.operands_of(it.0, Op::Compare(Compare::LtU)));
        test.is_some_and(|args| {
            let is_turns_less_one = self.sum(args[0], DEPTH).equals(self.turns().minus(Term::One), Type::I32);
            is_turns_less_one && func.as_constant(args[1]) == Some(loops.copies - 1) && loops.way_in == 1
        })
    }

    fn main_does_the_rest(&self) -> Option<bool> {
        let (main, copies) = (&self.loops.main, self.loops.copies);
        let test = self.func.producer(main.condition)?;
        let (Op::Compare(compare), &[next, bound]) = (test.op, &test.args[..]) else { return None };
        let Induction { index, step, offset } = main.induction(self.func, next)?;
        let (start, end) = (self.sum(main.entering.args[index], DEPTH), self.sum(bound, DEPTH));
        let rest = self.turns().minus(Term::Remainder);
        let arrives = |direction: u64| {
            step == copies.wrapping_mul(direction) & Type::I32.ones()
                && start.clone().plus(direction, rest.clone()).equals(end.clone(), Type::I32)
        };
        let ends_there = match compare {
            Compare::Ne => arrives(1) || arrives(u64::MAX),
            Compare::LtS => arrives(1) && self.counted_from(&start, DEPTH).is_some(),
            _ => false,
        };
        Some(ends_there && offset == step && self.func.ty(next) == Type::I32)
    }

    /// If `sum` is the remainder past a value from which all the turns can be counted without overflow, that value.
    fn counted_from(&self, sum: &Sum, depth: usize) -> Option<Value> {
        let (least, _) = self.span_within(depth)?;
        sum.clone().minus(Term::Remainder).equals(self.sum(least, depth), Type::I32).then_some(least)
    }

    /// What one of the short loop's induction variables is once that loop has run for the remainder.
    fn after_short(&self, index: usize, depth: usize) -> Option<Sum> {
        let short = &self.loops.short;
        let step = short.induction(self.func, self.func.blocks[short.body].params[index])?.step;
        Some(self.sum(short.entering.args[index], depth).plus(step, Term::Remainder))
    }

    fn sum(&self, value: Value, depth: usize) -> Sum {
        match self.func.as_constant(value) {
            Some(number) => Sum::default().plus(number, Term::One),
            None if value == self.loops.remainder => Term::Remainder.into(),
            None => {
                depth.checked_sub(1).and_then(|depth| self.expand(value, depth)).unwrap_or(Term::Value(value).into())
            }
        }
    }

    fn expand(&self, value: Value, depth: usize) -> Option<Sum> {
        let Some(data) = self.func.producer(value) else {
            return self.after_short(self.loops.carried_into(self.func, value)?, depth);
        };
        let (arg, ty) = (|index: usize| self.sum(data.args[index], depth), self.func.ty(value));
        let number = data.args.get(1).and_then(|&arg| self.func.as_constant(arg));
        match data.op {
            Op::Binary(Binary::Add) => Some(arg(0).plus(1, arg(1))),
            Op::Binary(Binary::Sub) => Some(arg(0).minus(arg(1))),
            Op::Binary(Binary::Mul) => Some(Sum::default().plus(number?, arg(0))),
            Op::Binary(Binary::Shl) => Some(Sum::default().plus(1 << number.filter(|&it| it < 64)?, arg(0))),
            Op::Binary(Binary::Xor) if number == Some(ty.ones()) => Some(Sum::default().minus(arg(0)).minus(Term::One)),
            Op::Binary(Binary::MaxS) => self.ordered.iter().find_map(|&(least, most)| {
                let other = data.args.iter().position(|&arg| arg == most)? ^ 1;
                arg(other).minus(Term::One).equals(self.sum(least, depth), ty).then(|| self.sum(most, depth))
            }),
            Op::Convert(Convert::SignExtend) if self.func.ty(data.args[0]) == Type::I32 => {
                let extended = |value: Value| match self.func.as_constant(value) {
                    Some(number) => Sum::default().plus(Type::I32.signed(number) as u64, Term::One),
                    None => Term::SignExtended(value).into(),
                };
                let start = self.counted_from(&arg(0), depth);
                Some(start.map_or_else(|| extended(data.args[0]), |start| extended(start).plus(1, Term::Remainder)))
            }
            _ => None,
        }
    }
}
