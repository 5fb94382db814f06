//! Control flow in both versions, and the ways between them.

use std::mem::offset_of;

use rewarp_abi::{Status, ThreadBlock, WARP_SIZE};
use rewarp_ir::{Binary, Block, Edge, Odds, Terminator, Trap, Type, Unary, Value, Values, Variable};

use super::hoisted::tests_bounds;
use super::{Label, Version, Widener};
use crate::flow::{Pending, add_pending};
use crate::frame::{Record, field_address, host_access};
use crate::schedule::finish;
use crate::shape::low_mask;

impl Widener<'_, '_> {
    pub(super) fn run(&mut self, words: Option<Values>) {
        let entry = self.source.entry;
        self.mask = match &words {
            Some(words) => self.masks_from(words),
            None => self.all_lanes(),
        };
        let full = low_mask(self.group.width().min(WARP_SIZE) as u32);
        let common = words.map(|words| self.combine(Binary::And, &words));
        let is_full = common.map(|common| self.b.eq(common, full)).unwrap_or_else(|| self.b.constant(Type::I1, 1));
        if self.full.is_none()
            || self.side_exit(is_full, Odds::Likely, |this| this.jump_to(Label::Body(Version::Full, entry)))
        {
            self.enter_masked(entry);
        }
        while let Some(label) = self.unwritten.pop() {
            self.b.block = self.labels[&label];
            self.at_hand.clear();
            match label {
                Label::Arrival(block) => self.arrival(block),
                Label::Body(version, block) => self.body(version, block),
            }
        }
    }

    fn all_lanes(&mut self) -> Values {
        let all = self.b.constant(self.wide(Type::I1), 1);
        self.parts().map(|_| all).collect()
    }

    fn jump_to(&mut self, label: Label) {
        let target = *self.labels.entry(label).or_insert_with(|| {
            self.unwritten.push(label);
            self.b.func.add_block()
        });
        self.b.jump(target);
    }

    /// If the condition holds, runs `taken`, which ends its block. Says whether the other case can happen at all.
    fn side_exit(&mut self, condition: Value, odds: Odds, taken: impl FnOnce(&mut Self)) -> bool {
        let known = self.b.func.as_constant(condition);
        if known != Some(0) {
            let [first, second] = [(); 2].map(|()| self.b.func.add_block());
            self.b.terminate(if known.is_some() {
                Terminator::Jump(first.into())
            } else {
                Terminator::Branch(condition, [first.into(), second.into()], odds)
            });
            self.b.block = first;
            taken(self);
            self.b.block = second;
        }
        known != Some(1)
    }

    fn arrivals_at(&mut self, block: Block) -> Vec<Variable> {
        let (ty, parts) = (self.wide(Type::I1), self.parts());
        self.arrivals.entry(block).or_insert_with(|| parts.map(|_| self.b.func.variables.push(ty)).collect()).clone()
    }

    fn read_mask(&mut self, block: Block) {
        self.mask = self.arrivals_at(block).into_iter().map(|variable| self.b.get(variable)).collect();
    }

    /// What a block needs from before it.
    fn needs(&self, block: Block) -> Vec<Value> {
        let is_input = |value: &Value| self.source.blocks[self.source.entry].params.contains(value);
        self.liveness
            .live_in(block)
            .iter()
            .chain(&self.source.blocks[block].params)
            .copied()
            .filter(|value| !is_input(value))
            .collect()
    }

    fn differs(&self, value: Value) -> bool {
        self.flow_of(Version::Full).shape(value) != self.masked.shape(value)
    }

    /// Hands values over to the other version.
    fn hand_over(&mut self, values: &[Value], to: Version) {
        for &value in values {
            let components = self.recast(value, self.flow_of(to).shape(value));
            if self.differs(value) || self.at_hand.contains_key(&value) {
                self.assign(value, to, &components);
            }
        }
    }

    fn arrival(&mut self, block: Block) {
        (self.version, self.block) = (Version::Masked, block);
        self.read_mask(block);
        let mask = self.mask.clone();
        let does_little = self.source.blocks[block].insts.is_empty() && self.source.successors(block).next().is_none();
        if let Some(full) = self.full.filter(|_| self.masked.gathers[block] && !does_little) {
            let differing: Vec<Value> = self.needs(block).into_iter().filter(|&value| self.differs(value)).collect();
            let mut tests: Values = [self.all(&mask)][..].into();
            for &value in &differing {
                tests.extend(full.shape(value).affine().map(|shape| self.fits(value, shape)));
            }
            let is_full = self.combine(Binary::And, &tests);
            self.side_exit(is_full, Odds::Unknown, |this| {
                this.hand_over(&differing, Version::Full);
                this.jump_to(Label::Body(Version::Full, block));
            });
        }
        let has_lanes = if self.masked.may_be_empty[block] { self.any(&mask) } else { self.b.constant(Type::I1, 1) };
        if self.side_exit(has_lanes, Odds::Unknown, |this| this.jump_to(Label::Body(Version::Masked, block))) {
            self.go_on(&self.masked.pending[block]);
        }
    }

    fn body(&mut self, version: Version, block: Block) {
        (self.version, self.block) = (version, block);
        match version {
            Version::Full => self.mask = self.all_lanes(),
            Version::Masked => self.read_mask(block),
        }
        let data = &self.source.blocks[block];
        data.insts.iter().for_each(|&inst| self.instruction(&self.source.insts[inst]));
        self.b.location = data.location;
        self.test_assumptions();
        let pending = if version == Version::Masked { self.masked.pending[block].clone() } else { Pending::new() };
        self.terminator(&data.terminator, pending);
    }

    /// Starts the block again in the masked version if an extension has wrapped.
    pub(super) fn test_assumptions(&mut self) {
        self.assumed.retain(|&holds| self.b.func.as_constant(holds) != Some(1));
        if self.assumed.is_empty() {
            return;
        }
        let failed = self.b.func.add_block();
        for holds in std::mem::take(&mut self.assumed) {
            let next = self.b.func.add_block();
            self.b.terminate(Terminator::Branch(holds, [next.into(), failed.into()], Odds::AlmostCertain));
            self.b.block = next;
        }
        let next = std::mem::replace(&mut self.b.block, failed);
        let differing: Vec<Value> = self.needs(self.block).into_iter().filter(|&value| self.differs(value)).collect();
        self.hand_over(&differing, Version::Masked);
        self.enter_masked(self.block);
        self.b.block = next;
    }

    /// Runs a block with the current lanes, and none waiting elsewhere.
    fn enter_masked(&mut self, block: Block) {
        if let Some(restart) = self.restart {
            return self.b.jump(restart);
        }
        for (variable, mask) in self.arrivals_at(block).into_iter().zip(self.mask.clone()) {
            self.b.set(variable, mask);
        }
        self.clear_absent(block, &[]);
        self.jump_to(Label::Body(Version::Masked, block));
    }

    /// Empties the blocks that `next` expects to be pending, other than those that are.
    fn clear_absent(&mut self, next: Block, present: &[u32]) {
        for absent in
            self.masked.pending_blocks(next).filter(|&block| present.binary_search(&self.masked.ranks[block]).is_err())
        {
            self.clear(absent);
        }
    }

    fn clear(&mut self, block: Block) {
        let none = self.b.constant(self.wide(Type::I1), 0);
        self.arrivals_at(block).into_iter().for_each(|variable| self.b.set(variable, none));
        for &param in &self.source.blocks[block].params {
            for variable in self.variables_of(param, Version::Masked) {
                let nothing = self.b.func.undefined(self.b.func.variables[variable]);
                self.b.set(variable, nothing);
            }
        }
    }

    /// Goes to the earliest block at which lanes may be waiting.
    fn go_on(&mut self, pending: &[u32]) {
        let Some(next) = pending.first().map(|&rank| self.masked.order[rank as usize]) else {
            return self.b.jump(self.end);
        };
        self.clear_absent(next, pending);
        self.jump_to(Label::Arrival(next));
    }

    fn terminator(&mut self, terminator: &Terminator, mut pending: Pending) {
        match terminator {
            Terminator::Jump(edge) => self.follow(edge, pending),
            &Terminator::Branch(condition, ref edges, odds) if self.shape(condition).is_uniform() => {
                let condition = self.base(condition, 0);
                if self.side_exit(condition, odds, |this| this.follow(&edges[0], pending.clone())) {
                    self.follow(&edges[1], pending);
                }
            }
            &Terminator::Branch(condition, ref edges, _) if self.version == Version::Full => {
                let is_bound = tests_bounds(self.source, self.flow_of(Version::Full), self.group, condition, &|_| true);
                for index in self.likelier_first(edges) {
                    let agrees = self.surely_all(condition, index == 0);
                    let is_last = index == self.likelier_first(edges)[1];
                    // Few groups straddle a bound, and registers should go to the others.
                    let odds = match is_last {
                        false => Odds::Likely,
                        true if is_bound => Odds::AlmostCertain,
                        true => Odds::Unknown,
                    };
                    if !self.side_exit(agrees, odds, |this| this.follow(&edges[index], Pending::new())) {
                        return;
                    }
                }
                if let Some(restart) = self.restart {
                    return self.b.jump(restart);
                }
                let mut needed: Vec<Value> = edges
                    .iter()
                    .flat_map(|edge| self.liveness.live_in(edge.target))
                    .copied()
                    .filter(|&value| self.differs(value))
                    .collect();
                needed.extend(terminator.uses().filter(|&value| !self.source.is_floating(value)));
                self.hand_over(&needed, Version::Masked);
                self.version = Version::Masked;
                self.at_hand.clear();
                self.terminator(terminator, pending);
            }
            Terminator::Branch(condition, edges, _) => {
                let conditions = self.vectors(*condition);
                for (index, edge) in edges.iter().enumerate() {
                    let lanes = |part: usize| {
                        let chosen = self.b.xor(conditions[part], index);
                        self.b.and(self.mask[part], chosen)
                    };
                    let lanes: Values = (0..conditions.len()).map(lanes).collect();
                    self.send(edge, &lanes, &mut pending);
                }
                self.go_on(&pending);
            }
            Terminator::Return(_) | Terminator::Exit => {
                let next = terminator.operands().first().and_then(|&next| self.source.as_constant(next));
                let words = self.words(&self.mask.clone());
                (self.leave)(&mut self.b, next.map(|next| next as usize), self.first_thread, &words);
                self.go_on(&pending);
            }
            Terminator::Trap(trap) => self.trap(*trap, &self.mask.clone()),
        }
    }

    /// Staying in a loop is likelier than leaving it, and working is likelier than skipping the work.
    fn likelier_first(&self, edges: &[Edge; 2]) -> [usize; 2] {
        let appeal = |edge: &Edge| {
            let target = &self.source.blocks[edge.target];
            let ends = matches!(target.terminator, Terminator::Trap(_))
                || target.terminator == Terminator::Exit && target.insts.is_empty();
            let stays =
                self.masked.loops.around(self.block).filter(|&id| self.masked.loops.contains(id, edge.target)).count();
            (!ends, stays, std::cmp::Reverse(self.masked.ranks[edge.target]))
        };
        if appeal(&edges[0]) >= appeal(&edges[1]) { [0, 1] } else { [1, 0] }
    }

    /// All the current lanes take an edge.
    fn follow(&mut self, edge: &Edge, mut pending: Pending) {
        if self.version == Version::Masked {
            self.send(edge, &self.mask.clone(), &mut pending);
            return self.go_on(&pending);
        }
        let params = &self.source.blocks[edge.target].params;
        let passed: Vec<Values> =
            params.iter().zip(&edge.args).map(|(&param, &arg)| self.recast(arg, self.shape(param))).collect();
        params.iter().zip(passed).for_each(|(&param, components)| self.assign(param, Version::Full, &components));
        self.jump_to(Label::Body(Version::Full, edge.target));
    }

    /// Adds lanes to those that wait at an edge's target.
    fn send(&mut self, edge: &Edge, lanes: &[Value], pending: &mut Pending) {
        let has_company = add_pending(pending, self.masked.ranks[edge.target]);
        let params = &self.source.blocks[edge.target].params;
        let passed: Vec<Values> =
            params.iter().zip(&edge.args).map(|(&param, &arg)| self.recast(arg, self.shape(param))).collect();
        for (&param, mut components) in params.iter().zip(passed) {
            if has_company && self.shape(param).affine().is_none() {
                for (part, variable) in self.variables_of(param, Version::Masked).into_iter().enumerate() {
                    let earlier = self.b.get(variable);
                    components[part] = self.b.select(lanes[part], components[part], earlier);
                }
            }
            self.assign(param, Version::Masked, &components);
        }
        for (variable, &lanes) in self.arrivals_at(edge.target).into_iter().zip(lanes) {
            let earlier = if has_company { self.b.get(variable) } else { lanes };
            let all = self.b.or(earlier, lanes);
            self.b.set(variable, all);
        }
    }

    pub(super) fn require_aligned(&mut self, is_aligned: Value) {
        let astray = |this: &mut Self| -> Values {
            let parts = this.parts();
            let astray = |part: usize| {
                let is_aligned = this.vector(is_aligned, part);
                let is_not = this.b.not(is_aligned);
                this.b.and(is_not, this.mask[part])
            };
            parts.map(astray).collect()
        };
        let holds = if self.shape(is_aligned).is_uniform() {
            self.base(is_aligned, 0)
        } else {
            let lanes = astray(self);
            let any = self.any(&lanes);
            self.b.not(any)
        };
        let [next, failed] = [(); 2].map(|()| self.b.func.add_block());
        self.b.terminate(Terminator::Branch(holds, [next.into(), failed.into()], Odds::AlmostCertain));
        self.b.block = failed;
        let lanes = astray(self);
        self.trap(Trap::Misaligned, &lanes);
        self.b.block = next;
    }

    fn trap(&mut self, trap: Trap, lanes: &[Value]) {
        let words = self.words(lanes);
        let mut lane = self.b.constant(Type::I32, 0);
        for (index, &word) in words.iter().enumerate().rev() {
            let (lowest, has_some) = (self.b.unary(Unary::TrailingZeros, word), self.b.ne(word, 0));
            let here = self.b.add(lowest, index * WARP_SIZE);
            lane = self.b.select(has_some, here, lane);
        }
        let (thread, address) = (
            self.b.add(self.first_thread, lane),
            field_address(&mut self.b, Record::Block, offset_of!(ThreadBlock, thread)),
        );
        self.b.store(host_access(1), address, thread);
        let status = match trap {
            Trap::Trap => Status::Trap,
            Trap::Breakpoint => Status::Breakpoint,
            Trap::StackOverflow => Status::StackOverflow,
            Trap::InvalidCall => Status::InvalidCall,
            Trap::Misaligned => Status::Misaligned,
        };
        finish(&mut self.b, status);
    }
}
