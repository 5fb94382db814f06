//! Proves that one turn of a main loop does what several turns of a short loop do.

use rewarp_ir::{Block, Function, InstData, Op, Value};
use rustc_hash::FxHashSet;

use super::{SimpleLoop, Unrolled};
use crate::flow::Flow;

/// Bounds the depth of the proof.
const LARGEST_BODY: usize = 400;

/// A loop's parameter that moves by `step` each turn, plus `offset`.
pub(super) struct Induction {
    pub index: usize,
    pub step: u64,
    pub offset: u64,
}

/// The proof needs the main loop's parameter to start `gap` past where the short loop's has got to.
#[derive(PartialEq)]
pub(super) struct Meeting {
    pub main: usize,
    pub short: usize,
    pub gap: u64,
}

impl SimpleLoop {
    fn index_of(&self, func: &Function, param: Value) -> Option<usize> {
        func.blocks[self.body].params.iter().position(|&other| other == param)
    }

    pub(super) fn induction(&self, func: &Function, value: Value) -> Option<Induction> {
        let (param, offset) = func.split_offset(value);
        let index = self.index_of(func, param)?;
        let (from, step) = func.split_offset(self.again.args[index]);
        (from == param && step != 0).then_some(Induction { index, step, offset })
    }
}

struct Proof<'a> {
    func: &'a Function,
    flow: &'a Flow,
    loops: &'a Unrolled,
    /// The instructions of the main and the short loop that do more than compute.
    effects: [Vec<&'a InstData>; 2],
    assumed: FxHashSet<(Value, Value, u64)>,
    meetings: Vec<Meeting>,
}

/// What else must hold for the main loop to be the short one repeated, if it can be.
pub(super) fn repeats(func: &Function, flow: &Flow, loops: &Unrolled) -> Option<Vec<Meeting>> {
    let insts = |block: Block| func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]);
    let effects = [loops.main.body, loops.short.body]
        .map(|body| insts(body).filter(|data| !data.op.is_pure()).collect::<Vec<_>>());
    let is_own = |data: &&InstData| matches!(data.op, Op::Load(access) | Op::Store(access) if !access.is_ordered());
    if insts(loops.main.body).count() > LARGEST_BODY
        || effects[0].len() != effects[1].len() * loops.copies as usize
        || !effects[1].iter().all(is_own)
    {
        return None;
    }
    let mut proof =
        Proof { func, flow, loops, effects: effects.clone(), assumed: FxHashSet::default(), meetings: Vec::new() };
    let turns = (0..loops.copies).flat_map(|turn| effects[1].iter().map(move |short| (short, turn)));
    let acts_alike =
        effects[0].iter().zip(turns).all(|(main, (short, turn))| proof.same_instruction(main, short, turn));
    // Afterwards the results come by the edge that skips the main loop.
    let ends_alike = loops.main.leaving.args.iter().zip(&loops.skipping_main.args).all(|(&main, &skipped)| {
        let place = func.blocks[loops.between].params.iter().position(|&param| param == skipped);
        proof.same(main, place.map_or(skipped, |place| loops.short.leaving.args[place]), loops.copies - 1)
    });
    (acts_alike && ends_alike).then_some(proof.meetings)
}

impl Proof<'_> {
    fn same_instruction(&mut self, main: &InstData, short: &InstData, turn: u64) -> bool {
        let types = |data: &InstData| data.results.iter().map(|&result| self.func.ty(result)).collect::<Vec<_>>();
        (main.op, main.args.len(), types(main)) == (short.op, short.args.len(), types(short))
            && main.args.iter().zip(&short.args).all(|(&main, &short)| self.same(main, short, turn))
    }

    /// Whether a value of the main loop equals one of the short loop's, `turn` turns after the main loop's began.
    /// A pair that comes up again is taken as equal: by induction over the main loop's turns, it is.
    fn same(&mut self, main: Value, short: Value, turn: u64) -> bool {
        let (func, loops) = (self.func, self.loops);
        if !self.assumed.insert((main, short, turn)) {
            return true;
        }
        if let (Some(wide), Some(narrow)) = (loops.main.induction(func, main), loops.short.induction(func, short)) {
            let gap = narrow.step.wrapping_mul(turn).wrapping_add(narrow.offset).wrapping_sub(wide.offset)
                & func.ty(main).ones();
            let meeting = Meeting { main: wide.index, short: narrow.index, gap };
            if !self.meetings.contains(&meeting) {
                self.meetings.push(meeting);
            }
            return func.ty(main) == func.ty(short)
                && wide.step == narrow.step.wrapping_mul(loops.copies) & func.ty(main).ones();
        }
        if let Some(index) = loops.short.index_of(func, short) {
            let next = loops.short.again.args[index];
            let Some(carrier) = loops.main.index_of(func, main).filter(|_| turn == 0) else {
                return turn > 0 && self.same(main, next, turn - 1);
            };
            let is_counter = loops.short.induction(func, short).is_some();
            return !is_counter
                && loops.carried_into(func, loops.main.entering.args[carrier]) == Some(index)
                && self.same(loops.main.again.args[carrier], next, loops.copies - 1);
        }
        let homes = [main, short].map(|value| self.flow.cfg.home(func, value));
        match (func.producer(main), func.producer(short)) {
            (Some(wide), Some(narrow)) if homes == [Some(loops.main.body), Some(loops.short.body)] => {
                let place = |side: usize, data: &InstData| {
                    self.effects[side].iter().position(|other| std::ptr::eq(*other, data))
                };
                let is_in_step =
                    place(0, wide) == place(1, narrow).map(|place| place + turn as usize * self.effects[1].len());
                let result = |data: &InstData, value: Value| data.results.iter().position(|&other| other == value);
                is_in_step && result(wide, main) == result(narrow, short) && self.same_instruction(wide, narrow, turn)
            }
            _ => main == short && homes[0] != Some(loops.between),
        }
    }
}
