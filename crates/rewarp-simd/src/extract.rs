//! Makes each segment a function of its own.
//!
//! A value that crosses a cut is computed again if that is cheap. Otherwise it has a slot in the frame: one for the
//! block if all threads surely hold the same value at the same time, and else one for each thread.

use std::mem::offset_of;

use cranelift_entity::SecondaryMap;
use rewarp_abi::{ThreadBlock, WARP_SIZE, Wait};
use rewarp_ir::analysis::Liveness;
use rewarp_ir::passes::{normalise_loops, simplify};
use rewarp_ir::{Binary, Block, Builder, Definition, Edge, Function, Op, Terminator, Type, Unary, Value, Values};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Target;
use crate::frame::{Frame, Input, Inputs, OWN_SLOT, Record, host_access};
use crate::segments::{Plan, Segment};
use crate::shape::Affine;
use crate::suspend::REMINDER;

/// The most instructions to spend on computing a value again, for a varying and for a uniform one.
const RECOMPUTED_VARYING: u32 = 40;
const RECOMPUTED_UNIFORM: u32 = 8;

/// A segment's code for one thread. It returns the number of the next segment; `Exit` ends the thread.
pub struct Body {
    pub func: Function,
    pub inputs: Inputs,
    /// What is known about each input.
    pub input_shapes: Vec<Affine>,
    /// The kernel makes generic addresses of shared ones, and those count as global.
    pub spaces_overlap: bool,
}

#[derive(Clone, Copy)]
enum Slot {
    Shared(usize),
    PerThread(usize),
}

struct Crossings<'a> {
    func: &'a Function,
    plan: &'a Plan,
    inputs: &'a Inputs,
    /// The instructions that computing a value again takes, where that is the better way.
    costs: SecondaryMap<Value, Option<u32>>,
    slots: FxHashMap<Value, Slot>,
    liveness: Liveness,
}

pub fn extract_segments(func: &Function, plan: &Plan, inputs: &Inputs, frame: &mut Frame, target: Target) -> Vec<Body> {
    let cfg = &plan.flow.cfg;
    let liveness = Liveness::of_uses(func, cfg, Vec::new());
    let mut crossings =
        Crossings { func, plan, inputs, costs: SecondaryMap::new(), slots: FxHashMap::default(), liveness };
    crossings.price();
    let mut needs = Vec::new();
    for &block in &plan.flow.order {
        let mut pending: Vec<Value> = uses(func, block).filter(|&value| crossings.is_foreign(value, block)).collect();
        let mut seen = FxHashSet::default();
        while let Some(value) = pending.pop() {
            match crossings.costs[value] {
                _ if func.is_floating(value) || !seen.insert(value) => {}
                Some(_) => pending.extend(func.producer(value).iter().flat_map(|data| &data.args)),
                None => needs.push((value, block)),
            }
        }
    }
    for &(value, _) in &needs {
        let (is_shared, bytes) = (crossings.is_shared(value), stored_type(func.ty(value)).bytes());
        crossings.slots.entry(value).or_insert_with(|| match is_shared {
            true => Slot::Shared(frame.allocate(bytes) as usize),
            false => Slot::PerThread(
                frame.allocate(bytes * target.most_threads().next_multiple_of(WARP_SIZE) as u32) as usize
            ),
        });
    }
    crossings.liveness = Liveness::of_uses(func, cfg, needs);
    plan.segments.iter().map(|segment| Extraction::run(&crossings, segment)).collect()
}

fn uses(func: &Function, block: Block) -> impl Iterator<Item = Value> + '_ {
    let data = &func.blocks[block];
    data.insts.iter().flat_map(|&inst| func.insts[inst].args.iter().copied()).chain(data.terminator.uses())
}

fn stored_type(ty: Type) -> Type {
    if ty == Type::I1 { Type::I32 } else { ty }
}

impl Crossings<'_> {
    fn home(&self, value: Value) -> Option<Block> {
        self.plan.flow.cfg.home(self.func, value)
    }

    /// The parameters of a segment's entry are written by the segments before it.
    fn is_passed(&self, value: Value) -> bool {
        matches!(self.func.values[value].definition, Definition::Parameter(block) if self.plan.is_entry(block))
    }

    fn is_foreign(&self, value: Value, user: Block) -> bool {
        self.home(value).is_some_and(|home| self.plan.owners[home] != self.plan.owners[user] || self.is_passed(value))
    }

    fn is_shared(&self, value: Value) -> bool {
        let home = self.home(value).expect("constants have no slots");
        let is_settled = !self.is_passed(value) || self.plan.is_entered_directly(home);
        self.plan.flow.shape(value).is_uniform() && self.plan.segments[self.plan.owners[home]].is_whole && is_settled
    }

    fn price(&mut self) {
        use Binary::*;
        let func = self.func;
        func.blocks[func.entry].params.iter().for_each(|&input| self.costs[input] = Some(0));
        for data in func.instructions().filter(|data| data.op.is_pure()) {
            let own = match data.op {
                Op::Binary(DivU | DivS | RemU | RemS) if func.as_constant(data.args[1]).is_some() => 4,
                Op::Binary(DivU | DivS | RemU | RemS | FDiv) | Op::Unary(Unary::Sqrt) => 24,
                _ => 1,
            };
            let cost_of =
                |&arg: &Value| self.costs[arg].or_else(|| (func.is_floating(arg) || self.is_shared(arg)).then_some(0));
            let limit = if self.is_shared(data.results[0]) { RECOMPUTED_UNIFORM } else { RECOMPUTED_VARYING };
            self.costs[data.results[0]] =
                data.args.iter().map(cost_of).sum::<Option<u32>>().map(|sum| sum + own).filter(|&cost| cost <= limit);
        }
    }
}

struct Extraction<'a, 'f> {
    source: &'a Crossings<'a>,
    segment: &'a Segment,
    b: Builder<'f>,
    inputs: Inputs,
    input_shapes: FxHashMap<Value, Affine>,
    blocks: FxHashMap<Block, Block>,
    values: FxHashMap<Value, Value>,
}

impl<'a> Extraction<'a, '_> {
    fn run(source: &'a Crossings, segment: &'a Segment) -> Body {
        let mut func = Function::new(&[]);
        let blocks: FxHashMap<Block, Block> = segment.blocks.iter().map(|&block| (block, func.add_block())).collect();
        let entry = func.entry;
        let mut b = Builder::new(&mut func, entry);
        b.jump(blocks[&segment.blocks[0]]);
        let (inputs, input_shapes, values) = Default::default();
        let mut extraction = Extraction { source, segment, b, inputs, input_shapes, blocks, values };
        let mut placed = extraction.place_foreign_values();
        for &block in &segment.blocks {
            extraction.copy_block(block, placed.remove(&block).unwrap_or_default());
        }
        let Extraction { inputs, input_shapes, .. } = extraction;
        simplify(&mut func);
        normalise_loops(&mut func);
        let shape_of = |param| input_shapes.get(param).cloned().unwrap_or_else(|| Affine::uniform(0, 0));
        let spaces_overlap = source.inputs.0.contains(&Input::SHARED);
        Body { input_shapes: func.blocks[entry].params.iter().map(shape_of).collect(), func, inputs, spaces_overlap }
    }

    /// Each is fetched as late as it can be, outside the segment's loops.
    fn place_foreign_values(&self) -> FxHashMap<Block, Vec<Value>> {
        let (flow, entry) = (&self.source.plan.flow, self.segment.blocks[0]);
        let mut latest: FxHashMap<Value, Block> = FxHashMap::default();
        for &block in &self.segment.blocks {
            for value in uses(self.source.func, block).filter(|&value| self.source.is_foreign(value, block)) {
                latest.entry(value).and_modify(|place| *place = flow.dominators.common(*place, block)).or_insert(block);
            }
        }
        let mut placed: FxHashMap<Block, Vec<Value>> = FxHashMap::default();
        for (value, block) in latest {
            let headers = flow.loops.around(block).map(|id| flow.loops.header(id));
            let outermost = headers.take_while(|header| *header != entry && self.blocks.contains_key(header)).last();
            placed
                .entry(outermost.and_then(|header| flow.dominators.parent(header)).unwrap_or(block))
                .or_default()
                .push(value);
        }
        placed
    }

    fn copy_block(&mut self, block: Block, mut placed: Vec<Value>) {
        let func = self.source.func;
        let data = &func.blocks[block];
        self.b.block = self.blocks[&block];
        for &param in data.params.iter().filter(|_| block != self.segment.blocks[0]) {
            self.values.insert(param, self.b.func.add_param(self.b.block, func.ty(param)));
        }
        for inst in data.insts.iter().map(|&inst| &func.insts[inst]).filter(|inst| inst.op != REMINDER) {
            self.b.location = inst.location;
            let args: Values = inst.args.iter().map(|&arg| self.value(arg)).collect();
            let types: Vec<Type> = inst.results.iter().map(|&result| func.ty(result)).collect();
            self.values.extend(inst.results.iter().copied().zip(self.b.inst(inst.op, &args, &types)));
        }
        self.b.location = data.location;
        placed.sort();
        for value in placed {
            self.value(value);
        }
        let mut terminator = data.terminator.clone();
        terminator.map_uses(|value| self.value(value));
        for (edge, original) in terminator.edges_mut().iter_mut().zip(data.terminator.edges()) {
            *edge = match self.source.plan.is_entry(edge.target) {
                true => self.leave(original, &edge.args).into(),
                false => Edge { target: self.blocks[&edge.target], args: edge.args.clone() },
            };
        }
        self.b.block = self.blocks[&block];
        self.b.terminate(if let Terminator::Return(_) = terminator { Terminator::Exit } else { terminator });
    }

    fn value(&mut self, value: Value) -> Value {
        self.values.get(&value).copied().unwrap_or_else(|| {
            let fetched = self.fetch(value);
            *self.values.entry(value).or_insert(fetched)
        })
    }

    fn fetch(&mut self, value: Value) -> Value {
        let (func, ty) = (self.source.func, self.source.func.ty(value));
        if func.is_floating(value) {
            return self.b.func.intern(func.values[value].clone());
        }
        let stored = match (self.source.slots.get(&value), func.producer(value)) {
            (Some(&Slot::Shared(offset)), _) => {
                let input = self.inputs.get(self.b.func, Input::Field(Record::Frame, offset, stored_type(ty)));
                self.input_shapes
                    .extend(self.source.plan.flow.shape(value).affine().map(|shape| (input, shape.clone())));
                input
            }
            (Some(&Slot::PerThread(offset)), _) => {
                let address = self.inputs.own_element(&mut self.b, Record::Frame, offset, stored_type(ty));
                self.b.load(OWN_SLOT, address, stored_type(ty))
            }
            (None, Some(data)) => {
                let args: Values = data.args.iter().map(|&arg| self.fetch(arg)).collect();
                return self.b.op(data.op, &args, ty);
            }
            (None, None) => {
                let index = func.blocks[func.entry].params.iter().position(|&param| param == value);
                return self.inputs.get(self.b.func, self.source.inputs.0[index.expect("only inputs lack both")]);
            }
        };
        if ty == Type::I1 { self.b.ne(stored, 0) } else { stored }
    }

    /// A block that saves what the next segment and those after it need, and returns.
    fn leave(&mut self, edge: &Edge, args: &[Value]) -> Block {
        let (source, block) = (self.source, self.b.func.add_block());
        self.b.block = block;
        let params = source.func.blocks[edge.target].params.iter().zip(&edge.args).zip(args);
        let passed = params.filter(|((param, arg), _)| param != arg).map(|((&param, _), &arg)| (param, arg));
        let own = source
            .liveness
            .live_in(edge.target)
            .iter()
            .filter(|&&value| !source.is_foreign(value, self.segment.blocks[0]));
        let saved: Vec<(Value, Value)> = passed.chain(own.map(|value| (*value, self.values[value]))).collect();
        for (slot, value) in saved.into_iter().filter_map(|(name, value)| Some((*source.slots.get(&name)?, value))) {
            let ty = stored_type(self.b.ty(value));
            let address = match slot {
                Slot::PerThread(offset) => self.inputs.own_element(&mut self.b, Record::Frame, offset, ty),
                Slot::Shared(offset) => {
                    let frame = self.inputs.get(self.b.func, Input::Address(Record::Frame));
                    self.b.add(frame, offset)
                }
            };
            let value = self.b.resize(value, ty, false);
            self.b.store(OWN_SLOT, address, value);
        }
        let next = source.plan.owners[edge.target];
        let point =
            source.plan.segments[next].point.filter(|point| !self.segment.is_direct && point.wait != Wait::Poll);
        if let Some(awaited) = point.and_then(|point| point.awaited) {
            let address =
                self.inputs.own_element(&mut self.b, Record::Block, offset_of!(ThreadBlock, awaited), Type::I32);
            let awaited = self.b.constant(Type::I32, awaited);
            self.b.store(host_access(1), address, awaited);
        }
        let next = self.b.constant(Type::I32, next);
        self.b.terminate(Terminator::Return([next][..].into()));
        block
    }
}
