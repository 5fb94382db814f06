//! The block's program: a loop over the threads for each segment, and the ways from one segment to the next.

use std::mem::offset_of;

use rewarp_abi::{Effort, Launch, SegmentThreads, Status, ThreadBlock, WARP_SIZE};
use rewarp_ir::{Binary, Block, Builder, Function, Module, Odds, Terminator, Type, Unary, Value, Values, Variable};
use smallvec::smallvec;

use crate::Target;
use crate::bystanders::threads_needed;
use crate::extract::Body;
use crate::frame::{Frame, Input, Record, field_address, host_access};
use crate::order::{coordinates, ordered_thread};
use crate::segments::{Plan, Segment};
use crate::shape::{Group, low_mask};

use crate::widen::{Context, Threads, widen};
use crate::width::{Choice, choose};

/// A set of threads in memory: its record and offset.
type Set = (Record, usize);

const LIVE: Set = (Record::Block, offset_of!(ThreadBlock, live));
/// In place of a segment's number.
const NO_SEGMENT: u32 = u32::MAX;

fn ready(segment: usize) -> Set {
    (Record::Frame, segment * size_of::<SegmentThreads>() + offset_of!(SegmentThreads, ready))
}

fn waiting(segment: usize) -> Set {
    (Record::Frame, segment * size_of::<SegmentThreads>() + offset_of!(SegmentThreads, waiting))
}

struct Program<'a> {
    module: &'a Module,
    plan: &'a Plan,
    target: Target<'a>,
    starts: Vec<Block>,
    dispatcher: Block,
    done: Block,
    /// Where a direct segment's threads go on.
    next: Variable,
}

pub fn block_program(module: &Module, plan: &Plan, bodies: Vec<Body>, frame: &mut Frame, target: Target) -> Function {
    let mut func = Function::new(&[Type::I64, Type::I64]);
    let starts = bodies.iter().map(|_| func.add_block()).collect();
    let [dispatcher, done, begin] = [(); 3].map(|()| func.add_block());
    let program = Program { module, plan, target, starts, dispatcher, done, next: func.variables.push(Type::I32) };
    let entry = func.entry;
    let b = &mut Builder::new(&mut func, entry);
    if plan.waits().is_empty() {
        b.jump(begin);
    } else {
        let resume = Input::Field(Record::Block, offset_of!(ThreadBlock, resume), Type::I32).load(b);
        let is_new = b.eq(resume, 0);
        b.branch(is_new, begin, dispatcher);
        program.dispatch(b);
    }
    b.block = done;
    finish(b, Status::Done);
    let groups: Vec<Group> =
        bodies.into_iter().enumerate().map(|(index, body)| program.run_segment(b, index, body, frame)).collect();
    b.block = begin;
    if groups.iter().any(|&group| program.reads_live(group)) {
        program.fill_live(b, groups.iter().map(|group| group.width()).fold(WARP_SIZE, usize::max));
    }
    b.jump(program.starts[0]);
    func
}

pub fn finish(b: &mut Builder, status: Status) {
    let status = b.constant(Type::I32, status as u32);
    b.terminate(Terminator::Return(smallvec![status]));
}

fn block_size(b: &mut Builder) -> [Value; 3] {
    [0, 4, 8].map(|axis| Input::Field(Record::Launch, offset_of!(Launch, block) + axis, Type::I32).load(b))
}

/// The address of the word that holds `thread`'s bit.
fn word_address(b: &mut Builder, (record, offset): Set, thread: Value) -> Value {
    let (base, word) = (field_address(b, record, offset), b.shr_u(thread, WARP_SIZE.ilog2()));
    let word = b.resize(word, Type::I64, false);
    let step = b.shl(word, 2);
    b.add(base, step)
}

fn modify(b: &mut Builder, address: Value, op: Binary, operand: Value) {
    let old = b.load(host_access(1), address, b.ty(operand));
    let new = b.binary(op, old, operand);
    b.store(host_access(1), address, new);
}

/// Runs `body` for `0, step, ...` below `end`, which is not zero.
fn count(b: &mut Builder, end: Value, step: usize, mut body: impl FnMut(&mut Builder, Value)) {
    let zero = b.constant(Type::I32, 0);
    if b.func.as_constant(end).is_some_and(|end| end <= step as u64) {
        return body(b, zero);
    }
    b.repeat(&[zero], |b, state| {
        // The mask changes nothing, but shows the number's range and alignment.
        let index = b.and(state[0], 1023 & !(step - 1));
        body(b, index);
        let next = b.add(state[0], step);
        (smallvec![next], b.lt_u(next, end))
    });
}

impl Program<'_> {
    fn thread_count(&self, b: &mut Builder) -> Value {
        if let Some(threads) = self.target.threads() {
            return b.constant(Type::I32, threads);
        }
        let [x, y, z] = block_size(b);
        let plane = b.mul(x, y);
        b.mul(plane, z)
    }

    /// Tells a debugger which thread is about to run.
    fn show_thread(&self, b: &mut Builder, thread: Value) {
        let sizes = block_size(b);
        let thread = self.target.variant.warp_order.map_or(thread, |order| ordered_thread(b, order, thread, sizes));
        for (axis, index) in coordinates(b, thread, [sizes[0], sizes[1]]).into_iter().enumerate() {
            let address = field_address(b, Record::Block, offset_of!(ThreadBlock, debugged_thread) + 4 * axis);
            b.store(host_access(1), address, index);
        }
    }

    fn reads_live(&self, group: Group) -> bool {
        self.plan.tracks_exits || self.target.threads().is_none_or(|threads| !threads.is_multiple_of(group.width()))
    }

    /// The last group may reach past the block's end, and must find no threads there.
    fn fill_live(&self, b: &mut Builder, widest: usize) {
        let threads = self.thread_count(b);
        let padded = b.add(threads, widest - 1);
        let end = b.and(padded, !(widest - 1));
        count(b, end, WARP_SIZE, |b, first| {
            let (rest, ones) = (b.sub(threads, first), b.constant(Type::I32, -1));
            let rest = b.binary(Binary::MaxS, rest, 0);
            let absent = b.shl(ones, rest);
            let (word, address) = (b.not(absent), word_address(b, LIVE, first));
            b.store(host_access(1), address, word);
        });
    }

    fn flag_address(&self, b: &mut Builder, segment: usize) -> Value {
        field_address(b, Record::Block, offset_of!(ThreadBlock, ready_segments) + 8 * (segment / 64))
    }

    /// Goes to the earliest segment with ready threads, or back to the runtime.
    fn dispatch(&self, b: &mut Builder) {
        b.block = self.dispatcher;
        let threads = self.thread_count(b);
        for first in (0..self.starts.len()).step_by(64) {
            let address = self.flag_address(b, first);
            let flags = b.load(host_access(1), address, Type::I64);
            let [some, none] = [(); 2].map(|()| b.func.add_block());
            let has_some = b.ne(flags, 0);
            b.branch(has_some, some, none);
            let mut cases = Vec::new();
            for index in first..self.starts.len().min(first + 64) {
                b.block = b.func.add_block();
                cases.push(((index - first) as u64, b.block));
                if self.plan.segments[index].is_whole {
                    count(b, threads, WARP_SIZE, |b, thread| {
                        let (address, zero) = (word_address(b, ready(index), thread), b.constant(Type::I32, 0));
                        b.store(host_access(1), address, zero);
                    });
                }
                b.jump(self.starts[index]);
            }
            b.block = some;
            let (earliest, below) = (b.unary(Unary::TrailingZeros, flags), b.sub(flags, 1));
            let rest = b.and(flags, below);
            b.store(host_access(1), address, rest);
            // Nothing leads back to the kernel's start.
            let (_, last) = cases.pop().expect("each word has a segment");
            b.switch(earliest, &cases[usize::from(first == 0).min(cases.len())..], last);
            b.block = none;
        }
        count(b, threads, WARP_SIZE, |b, thread| {
            let address = word_address(b, LIVE, thread);
            let word = b.load(host_access(1), address, Type::I32);
            let [waits, goes_on] = [(); 2].map(|()| b.func.add_block());
            let has_some = b.ne(word, 0);
            b.branch(has_some, waits, goes_on);
            b.block = waits;
            finish(b, Status::Waiting);
            b.block = goes_on;
        });
        b.jump(self.done);
    }

    fn run_segment(&self, b: &mut Builder, index: usize, mut body: Body, frame: &mut Frame) -> Group {
        let segment = &self.plan.segments[index];
        b.block = self.starts[index];
        let none = b.constant(Type::I32, NO_SEGMENT);
        b.set(self.next, none);
        let Choice { group, effort, is_impersonal } = choose(self.plan, segment, &body, self.target);
        let inputs: Vec<Value> = body.inputs.0.iter().map(|input| input.load(b)).collect();
        let (shared, frame_base) = (Input::SHARED.load(b), Input::Address(Record::Frame).load(b));
        let threads = self.thread_count(b);
        let is_plain = segment.is_whole && !self.reads_live(group);
        let may_skip = is_plain && segment.is_direct && effort == Effort::Full && !self.target.variant.debug;
        let needed = may_skip.then(|| threads_needed(b, &body.func, &inputs, threads)).flatten();
        let mut successors = Vec::new();
        let mut run = |b: &mut Builder, threads: Threads| {
            if self.target.variant.debug {
                self.show_thread(b, threads.first);
            }
            let mut leave = |b: &mut Builder, next: Option<usize>, first: Value, words: &[Value]| {
                successors.extend(next.filter(|next| !successors.contains(next)));
                if next.is_some() || !is_impersonal {
                    self.leave(b, segment, next, first, words);
                }
            };
            let context = Context {
                module: self.module,
                target: self.target,
                group,
                effort,
                inputs: &inputs,
                shared,
                frame_base,
                frame,
            };
            widen(b, &mut body, context, threads, &mut leave);
        };
        if is_impersonal {
            let first = b.constant(Type::I32, 0);
            run(b, Threads { first, words: None });
        } else if is_plain {
            count(b, needed.unwrap_or(threads), group.width(), |b, first| run(b, Threads { first, words: None }));
        } else {
            self.for_each_group(b, if segment.is_whole { LIVE } else { ready(index) }, group, run);
        }
        if segment.is_direct {
            let cases: Vec<(u64, Block)> = successors.iter().map(|&next| (next as u64, self.starts[next])).collect();
            let next = b.get(self.next);
            b.switch(next, &cases, self.done);
        } else {
            b.jump(self.dispatcher);
        }
        group
    }

    /// Runs the groups that have threads in a set. A ready set is emptied.
    fn for_each_group(&self, b: &mut Builder, set: Set, group: Group, mut run: impl FnMut(&mut Builder, Threads)) {
        let (threads, width) = (self.thread_count(b), group.width());
        count(b, threads, width.max(WARP_SIZE), |b, first| {
            let (base, zero) = (word_address(b, set, first), b.constant(Type::I32, 0));
            let take = |word: usize| {
                let address = b.add(base, 4 * word);
                let bits = b.load(host_access(1), address, Type::I32);
                if set != LIVE {
                    b.store(host_access(1), address, zero);
                }
                bits
            };
            let words: Values = (0..width.div_ceil(WARP_SIZE)).map(take).collect();
            let any = words.iter().fold(zero, |any, &word| b.or(any, word));
            let has_some = b.ne(any, 0);
            let then = |b: &mut Builder| {
                if width >= WARP_SIZE {
                    run(b, Threads { first, words: Some(words) });
                    return Values::new();
                }
                b.repeat(&words, |b, state| {
                    let lowest = b.unary(Unary::TrailingZeros, state[0]);
                    let (shift, field) =
                        (b.and(lowest, (WARP_SIZE - 1) & !(width - 1)), b.constant(Type::I32, low_mask(width as u32)));
                    let (shifted, taken) = (b.shr_u(state[0], shift), b.shl(field, shift));
                    let (first, bits, kept) = (b.add(first, shift), b.and(shifted, field), b.not(taken));
                    let rest = b.and(state[0], kept);
                    run(b, Threads { first, words: (width > 1).then(|| smallvec![bits]) });
                    (smallvec![rest], b.ne(rest, 0))
                });
                Values::new()
            };
            b.if_else(has_some, Odds::Unknown, then, |_| Values::new());
        });
    }

    /// Sends the threads in `words`, counted from `first`, to segment `next`, or ends them.
    fn leave(&self, b: &mut Builder, from: &Segment, next: Option<usize>, first: Value, words: &[Value]) {
        let set = match next {
            None if self.plan.tracks_exits => LIVE,
            None => return,
            Some(next) if from.is_direct => {
                let next = b.constant(Type::I32, next);
                return b.set(self.next, next);
            }
            Some(next) if self.plan.segments[next].point.is_some() => waiting(next),
            Some(next) => {
                let (address, flag) = (self.flag_address(b, next), b.constant(Type::I64, 1u64 << (next % 64)));
                modify(b, address, Binary::Or, flag);
                ready(next)
            }
        };
        let (base, shift) = (word_address(b, set, first), b.and(first, WARP_SIZE - 1));
        for (index, &word) in words.iter().enumerate() {
            let (address, bits) = (b.add(base, 4 * index), b.shl(word, shift));
            let (op, operand) = if set == LIVE { (Binary::And, b.not(bits)) } else { (Binary::Or, bits) };
            modify(b, address, op, operand);
        }
    }
}
