//! A function's body: blocks, instructions and values in arenas.

use std::sync::Arc;

use cranelift_entity::{PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::{Binary, Op, PositionId, Type};

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Deserialize)]
        pub struct $name(u32);
        entity_impl!($name, $prefix);
    )*};
}
pub(crate) use entities;

entities! {
    Value "v";
    Inst "inst";
    Block "block";
    /// A mutable register; see [`Op::Get`].
    Variable "var";
    /// A slot of local memory.
    Local "local";
}

pub type Values = SmallVec<[Value; 4]>;

/// Where an instruction came from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Location {
    /// The line of the text that the reader read, or zero.
    pub line: u32,
    /// The place in the user's source, if the input has line information.
    pub position: Option<PositionId>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Definition {
    Result(Inst),
    Parameter(Block),
    /// Zero-extended bits, the same in every lane. Constants belong to no block.
    Constant(u64),
    /// A vector constant whose lanes differ.
    Lanes(Arc<[u64]>),
    /// Any value will do. Unlike LLVM's `undef`, using it is harmless.
    Undefined,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ValueData {
    pub ty: Type,
    pub definition: Definition,
}

#[derive(Clone, Debug)]
pub struct InstData {
    pub op: Op,
    pub args: Values,
    pub results: Values,
    pub location: Location,
}

/// A way into `target`, with a value for each of its parameters.
#[derive(Clone, Debug, PartialEq)]
pub struct Edge {
    pub target: Block,
    pub args: Values,
}

impl From<Block> for Edge {
    fn from(target: Block) -> Edge {
        Edge { target, args: Values::new() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum Trap {
    Trap,
    Breakpoint,
    StackOverflow,
    InvalidCall,
    Misaligned,
}

/// A hint on the first edge of a branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
pub enum Odds {
    #[default]
    Unknown,
    Likely,
    AlmostCertain,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Terminator {
    Jump(Edge),
    /// Takes the first edge if the condition is true.
    Branch(Value, [Edge; 2], Odds),
    /// In a kernel, the same as `Exit`.
    Return(Values),
    /// Ends the thread.
    Exit,
    /// Ends the launch with an error.
    Trap(Trap),
}

impl Terminator {
    pub fn edges(&self) -> &[Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_ref(edge),
            Terminator::Branch(_, edges, _) => edges,
            Terminator::Return(_) | Terminator::Exit | Terminator::Trap(_) => &[],
        }
    }

    pub fn edges_mut(&mut self) -> &mut [Edge] {
        match self {
            Terminator::Jump(edge) => std::slice::from_mut(edge),
            Terminator::Branch(_, edges, _) => edges,
            Terminator::Return(_) | Terminator::Exit | Terminator::Trap(_) => &mut [],
        }
    }

    /// The values that it reads itself, as opposed to those that it passes along edges.
    pub fn operands(&self) -> &[Value] {
        match self {
            Terminator::Branch(condition, ..) => std::slice::from_ref(condition),
            Terminator::Return(values) => values,
            Terminator::Jump(_) | Terminator::Exit | Terminator::Trap(_) => &[],
        }
    }

    /// Its operands and its edges' arguments.
    pub fn uses(&self) -> impl Iterator<Item = Value> + '_ {
        self.operands().iter().chain(self.edges().iter().flat_map(|edge| &edge.args)).copied()
    }

    pub fn map_uses(&mut self, mut map: impl FnMut(Value) -> Value) {
        match self {
            Terminator::Branch(condition, ..) => *condition = map(*condition),
            Terminator::Return(values) => values.iter_mut().for_each(|value| *value = map(*value)),
            Terminator::Jump(_) | Terminator::Exit | Terminator::Trap(_) => {}
        }
        for edge in self.edges_mut() {
            edge.args.iter_mut().for_each(|value| *value = map(*value));
        }
    }
}

#[derive(Clone, Debug)]
pub struct BlockData {
    pub params: Vec<Value>,
    pub insts: Vec<Inst>,
    /// A new block traps until it is given another terminator.
    pub terminator: Terminator,
    /// Of the terminator.
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalData {
    pub size: u32,
    pub align: u32,
}

/// Only the blocks that `entry` reaches count; passes leave the others behind, in any state.
#[derive(Clone, Debug)]
pub struct Function {
    /// No edge leads to it. Its parameters are the function's; a kernel's has none.
    pub entry: Block,
    pub blocks: PrimaryMap<Block, BlockData>,
    pub insts: PrimaryMap<Inst, InstData>,
    pub values: PrimaryMap<Value, ValueData>,
    pub variables: PrimaryMap<Variable, Type>,
    pub locals: PrimaryMap<Local, LocalData>,
    constants: FxHashMap<ValueData, Value>,
}

impl Function {
    pub fn new(params: &[Type]) -> Function {
        let mut function = Function {
            entry: Block(0),
            blocks: PrimaryMap::new(),
            insts: PrimaryMap::new(),
            values: PrimaryMap::new(),
            variables: PrimaryMap::new(),
            locals: PrimaryMap::new(),
            constants: FxHashMap::default(),
        };
        let entry = function.add_block();
        for &ty in params {
            function.add_param(entry, ty);
        }
        function
    }

    pub fn add_block(&mut self) -> Block {
        let terminator = Terminator::Trap(Trap::Trap);
        self.blocks.push(BlockData { params: Vec::new(), insts: Vec::new(), terminator, location: Location::default() })
    }

    pub fn add_param(&mut self, block: Block, ty: Type) -> Value {
        let value = self.values.push(ValueData { ty, definition: Definition::Parameter(block) });
        self.blocks[block].params.push(value);
        value
    }

    /// Makes an instruction that is in no block yet.
    pub fn add_inst(&mut self, op: Op, args: &[Value], results: &[Type], location: Location) -> Inst {
        let definition = Definition::Result(self.insts.next_key());
        let results = results.iter().map(|&ty| self.values.push(ValueData { ty, definition: definition.clone() }));
        let data = InstData { op, args: args.into(), results: results.collect(), location };
        self.insts.push(data)
    }

    /// Equal constants are the same value.
    pub fn intern(&mut self, data: ValueData) -> Value {
        *self.constants.entry(data).or_insert_with_key(|data| self.values.push(data.clone()))
    }

    /// Bits beyond the type's width are dropped.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.intern(ValueData { ty, definition: Definition::Constant(bits & ty.ones()) })
    }

    /// A constant with these lanes, each of type `lane`.
    pub fn constant_lanes(&mut self, lane: Type, lanes: impl IntoIterator<Item = u64>) -> Value {
        let lanes: Arc<[u64]> = lanes.into_iter().map(|bits| bits & lane.ones()).collect();
        let ty = lane.with_lanes(lanes.len() as u8);
        if lanes.iter().all(|&bits| bits == lanes[0]) {
            return self.constant(ty, lanes[0]);
        }
        self.intern(ValueData { ty, definition: Definition::Lanes(lanes) })
    }

    pub fn undefined(&mut self, ty: Type) -> Value {
        self.intern(ValueData { ty, definition: Definition::Undefined })
    }

    pub fn ty(&self, value: Value) -> Type {
        self.values[value].ty
    }

    /// The bits of a constant that is the same in every lane.
    pub fn as_constant(&self, value: Value) -> Option<u64> {
        match self.values[value].definition {
            Definition::Constant(bits) => Some(bits),
            _ => None,
        }
    }

    /// One lane of any constant.
    pub fn constant_lane(&self, value: Value, lane: usize) -> Option<u64> {
        match &self.values[value].definition {
            Definition::Constant(bits) => Some(*bits),
            Definition::Lanes(lanes) => lanes.get(lane).copied(),
            _ => None,
        }
    }

    pub fn is_undefined(&self, value: Value) -> bool {
        self.values[value].definition == Definition::Undefined
    }

    /// A constant or an undefined value: available everywhere.
    pub fn is_floating(&self, value: Value) -> bool {
        !matches!(self.values[value].definition, Definition::Result(_) | Definition::Parameter(_))
    }

    /// The instruction that computes a value.
    pub fn producer(&self, value: Value) -> Option<&InstData> {
        match self.values[value].definition {
            Definition::Result(inst) => Some(&self.insts[inst]),
            _ => None,
        }
    }

    /// The operands of `value`'s instruction, if that is `op`.
    pub fn operands_of(&self, value: Value, op: Op) -> Option<&[Value]> {
        self.producer(value).filter(|data| data.op == op).map(|data| &data.args[..])
    }

    /// `x` and `c`, if `value` is `op x, c` for a constant `c`.
    pub fn with_constant(&self, value: Value, op: Binary) -> Option<(Value, u64)> {
        let args = self.operands_of(value, Op::Binary(op))?;
        Some((args[0], self.as_constant(args[1])?))
    }

    /// Any value as another plus a constant, which may be zero.
    pub fn split_offset(&self, value: Value) -> (Value, u64) {
        self.with_constant(value, Binary::Add).unwrap_or((value, 0))
    }

    pub fn successors(&self, block: Block) -> impl Iterator<Item = Block> + '_ {
        self.blocks[block].terminator.edges().iter().map(|edge| edge.target)
    }

    /// The reachable blocks, each before its successors except along back edges.
    pub fn reverse_postorder(&self) -> Vec<Block> {
        let mut seen = vec![false; self.blocks.len()];
        seen[self.entry.0 as usize] = true;
        let mut order = Vec::new();
        let mut stack = vec![(self.entry, 0)];
        while let Some((block, visited)) = stack.pop() {
            // Visiting the last edge first puts the first edge's target first in the order.
            let Some(edge) = self.blocks[block].terminator.edges().iter().rev().nth(visited) else {
                order.push(block);
                continue;
            };
            stack.push((block, visited + 1));
            if !std::mem::replace(&mut seen[edge.target.0 as usize], true) {
                stack.push((edge.target, 0));
            }
        }
        order.reverse();
        order
    }

    /// The instructions of the reachable blocks.
    pub fn instructions(&self) -> impl Iterator<Item = &InstData> + '_ {
        self.reverse_postorder().into_iter().flat_map(|block| &self.blocks[block].insts).map(|&inst| &self.insts[inst])
    }

    /// Rewrites every operand and edge argument in a block.
    pub fn map_uses(&mut self, block: Block, mut map: impl FnMut(Value) -> Value) {
        let data = &mut self.blocks[block];
        for &inst in &data.insts {
            self.insts[inst].args.iter_mut().for_each(|value| *value = map(*value));
        }
        data.terminator.map_uses(map);
    }

    /// Moves the instructions from `index` on, and the terminator, to a new block, and jumps there.
    pub fn split_block(&mut self, block: Block, index: usize) -> Block {
        let tail = self.add_block();
        let head = &mut self.blocks[block];
        let insts = head.insts.split_off(index);
        let terminator = std::mem::replace(&mut head.terminator, Terminator::Jump(tail.into()));
        self.blocks[tail] = BlockData { params: Vec::new(), insts, terminator, location: self.blocks[block].location };
        tail
    }

    /// Puts a new, empty block on one of `block`'s edges.
    pub fn split_edge(&mut self, block: Block, edge: usize) -> Block {
        let middle = self.add_block();
        let onward = std::mem::replace(&mut self.blocks[block].terminator.edges_mut()[edge], middle.into());
        self.blocks[middle].terminator = Terminator::Jump(onward);
        self.blocks[middle].location = self.blocks[block].location;
        middle
    }
}
