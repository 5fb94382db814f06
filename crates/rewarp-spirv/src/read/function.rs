//! A function's values, blocks and calls.

use std::sync::Arc;

use rewarp_ir::{
    Block, Builder, Diagnostic, Edge, Function, FunctionData, FunctionId, Link, Position, Role, Signature, Terminator,
    Trap, Type, Value, Values, verify,
};
use rewarp_opencl::Class;
use rspirv::spirv::{Decoration, FunctionParameterAttribute, Op};
use rustc_hash::FxHashMap;

use super::binary::{Id, Instruction};
use super::constants::{Constant, Leaf};
use super::types::Kind;
use super::{DEBUG_LINE, DEBUG_NO_LINE, Reader};
use crate::Outcome;

/// A value of a SPIR-V type, as its leaves.
#[derive(Clone)]
pub(super) struct Typed {
    pub ty: Id,
    pub lanes: Values,
}

pub(super) struct Formal {
    pub id: Id,
    pub ty: Id,
    /// What the caller copies for a `ByVal` pointer.
    pub by_value: Option<Id>,
}

pub(super) struct Body<'r, 'a> {
    pub reader: &'r mut Reader<'a>,
    pub b: Builder<'r>,
    pub values: FxHashMap<Id, Typed>,
    /// Each label's block, and whether it has been defined.
    blocks: FxHashMap<Id, (Block, bool)>,
    /// The label of the block that is being read, until its terminator.
    label: Option<Id>,
    /// A block on each edge, by the labels of its ends, with the arguments for the target's `OpPhi`s.
    edges: FxHashMap<(Id, Id), Edge>,
}

impl<'a> Reader<'a> {
    fn body_of(&self, id: Id) -> Outcome<&'a [Instruction<'a>]> {
        let range =
            self.bodies.get(&id).ok_or_else(|| Diagnostic::invalid(format!("the function %{id} is not defined")))?;
        Ok(&self.instructions[range.clone()])
    }

    pub(super) fn formals(&self, id: Id) -> Outcome<Vec<Formal>> {
        let head = self.body_of(id)?.iter().take_while(|inst| inst.op != Op::Label);
        let formal = |inst: &Instruction| {
            let [ty, id] = { *inst }.take()?;
            let by_value = [FunctionParameterAttribute::ByVal as u32];
            let is_by_value = self.all_decorations(id, Decoration::FuncParamAttr).any(|inst| inst.words == by_value);
            Ok(Formal { id, ty, by_value: is_by_value.then(|| self.types.pointee(ty)).transpose()? })
        };
        head.filter(|inst| inst.op == Op::FunctionParameter).map(formal).collect()
    }

    /// The result and the parameters.
    pub(super) fn function_type(&self, id: Id) -> Outcome<(Id, &[Id])> {
        let [_, _, _, ty] = { self.body_of(id)?[0] }.take()?;
        match &self.types.get(ty)?.kind {
            Kind::Function { result, params } => Ok((*result, params)),
            _ => Err(Diagnostic::invalid(format!("%{ty} is not a function type"))),
        }
    }

    /// Declares the function when it is first needed.
    pub(super) fn function_id(&mut self, id: Id) -> Outcome<FunctionId> {
        if let Some(&known) = self.functions.get(&id) {
            return Ok(known);
        }
        let (result, params) = self.function_type(id)?;
        if !self.formals(id)?.iter().map(|formal| &formal.ty).eq(params) {
            return Err(Diagnostic::invalid(format!("the parameters of %{id} do not match its type")));
        }
        let params = params.iter().map(|&param| self.types.leaves(param)).collect::<Outcome<Vec<_>>>()?.concat();
        let signature = Signature { params, results: self.types.leaves(result)? };
        let mut name = self.name(id, "function");
        if self.has_body(id)? {
            // A kernel may have the same name.
            name.push_str(".body");
            self.unread.push(id);
        } else if self.is_linkable {
            let prototype = self.prototype(id, result)?;
            let function = rewarp_opencl::import(&mut self.module, &name, Role::Function(Link::Import), prototype);
            self.functions.insert(id, function);
            return Ok(function);
        }
        let function =
            self.module.functions.push(FunctionData { name, signature, kernel: None, body: rewarp_ir::Body::External });
        self.functions.insert(id, function);
        Ok(function)
    }

    fn has_body(&self, id: Id) -> Outcome<bool> {
        Ok(self.body_of(id)?.iter().any(|inst| inst.op == Op::Label))
    }

    pub(super) fn read_function(&mut self, id: Id) -> Outcome<()> {
        let (instructions, function) = (self.body_of(id)?, self.functions[&id]);
        let signature = self.module.functions[function].signature.clone();
        let mut func = Function::new(&signature.params);
        let mut params = func.blocks[func.entry].params.clone().into_iter();
        let mut body = Body::new(self, &mut func);
        for Formal { id, ty, .. } in body.reader.formals(id)? {
            let count = body.reader.types.get(ty)?.leaves as usize;
            body.values.insert(id, Typed { ty, lanes: params.by_ref().take(count).collect() });
        }
        body.read(instructions, &signature)?;
        verify(&func).map_err(|fault| {
            instructions[0]
                .blame(Diagnostic::invalid("a function misuses its values").note(format!("as read, {fault}")))
        })?;
        self.module.functions[function].body = rewarp_ir::Body::Read(Arc::new(func));
        Ok(())
    }
}

impl<'r, 'a> Body<'r, 'a> {
    pub fn new(reader: &'r mut Reader<'a>, func: &'r mut Function) -> Body<'r, 'a> {
        let entry = func.entry;
        let (values, blocks, edges) = Default::default();
        Body { reader, b: Builder::new(func, entry), values, blocks, label: None, edges }
    }

    pub fn value(&mut self, id: Id) -> Outcome<Typed> {
        let typed = if let Some(typed) = self.values.get(&id) {
            typed.clone()
        } else {
            let ty = self.reader.constant(id)?.0;
            Typed { ty, lanes: self.materialise(id, ty)? }
        };
        // Copying an aggregate takes time, though it adds no instruction.
        self.spend(typed.lanes.len().saturating_sub(1))?;
        Ok(typed)
    }

    fn spend(&mut self, operations: usize) -> Outcome<()> {
        rewarp_ir::limits::OPERATIONS.add(&mut self.reader.operations, operations as u64)
    }

    /// The next operand.
    pub fn operand(&mut self, inst: &mut Instruction) -> Outcome<Typed> {
        self.value(inst.word()?)
    }

    pub fn scalar(&mut self, inst: &mut Instruction) -> Outcome<Value> {
        match self.operand(inst)?.lanes[..] {
            [value] => Ok(value),
            _ => Err(Diagnostic::invalid("an operand is not a scalar")),
        }
    }

    fn materialise(&mut self, id: Id, ty: Id) -> Outcome<Values> {
        let leaves = self.reader.types.leaves(ty)?;
        let lanes = match self.reader.constant_of_type(id, ty)?.clone() {
            _ if leaves.is_empty() => Values::new(),
            Constant::Zero => leaves.iter().map(|&ty| self.b.constant(ty, 0)).collect(),
            Constant::Leaves(constants) => {
                let lane = |(leaf, &ty): (Leaf, &Type)| match leaf {
                    Leaf::Bits(bits) => self.b.constant(ty, bits),
                    Leaf::Address(variable, offset) => {
                        let address = self.variable_address(variable);
                        let address = self.b.add(address, offset);
                        self.b.resize(address, ty.as_int(), false)
                    }
                };
                constants.into_iter().zip(&leaves).map(lane).collect()
            }
            Constant::Composite(parts) => {
                let mut lanes = Values::new();
                for (part, index) in parts.into_iter().zip(0..) {
                    lanes.extend(self.materialise(part, self.reader.types.member(ty, index)?.ty)?);
                }
                lanes
            }
            Constant::BuiltIn(name) => self.builtin_variable(id, ty, &name)?,
            Constant::InBuiltIn(variable, offset) => {
                let start = self.value(variable)?.lanes;
                start.iter().map(|&start| self.b.add(start, offset)).collect()
            }
        };
        self.expect(&lanes, &leaves)?;
        Ok(lanes)
    }

    pub fn expect(&self, lanes: &[Value], types: &[Type]) -> Outcome<()> {
        let fits = lanes.iter().map(|&lane| self.b.ty(lane)).eq(types.iter().copied());
        if fits { Ok(()) } else { Err(Diagnostic::invalid("an operand or the result has the wrong type")) }
    }

    fn block(&mut self, label: Id) -> &mut (Block, bool) {
        self.blocks.entry(label).or_insert_with(|| (self.b.func.add_block(), false))
    }

    fn edge(&mut self, from: Id, to: Id) -> Block {
        self.edges.entry((from, to)).or_insert_with(|| self.b.func.add_block().into()).target
    }

    fn read(&mut self, instructions: &[Instruction], signature: &Signature) -> Outcome<()> {
        let (mut phis, mut first) = (Vec::new(), None);
        for &inst in &instructions[1..] {
            let size = |func: &Function| func.insts.len().max(func.values.len());
            let before = size(self.b.func);
            let stepped = self.step(inst, signature).and_then(|()| self.spend(size(self.b.func) - before));
            stepped.map_err(|error| inst.blame(error))?;
            first = first.or(self.label);
            phis.extend(self.label.filter(|_| inst.op == Op::Phi).map(|label| (label, inst)));
        }
        let undefined = self.blocks.iter().filter(|(_, (_, is_defined))| !is_defined).map(|(&label, _)| label);
        if let Some(label) = undefined.chain(self.label).min() {
            return Err(
                instructions[0].blame(Diagnostic::invalid(format!("the block %{label} is missing or has no end")))
            );
        }
        for (label, inst) in phis {
            self.pass_to_phi(label, inst).map_err(|error| inst.blame(error))?;
        }
        for ((_, to), Edge { target: middle, args }) in std::mem::take(&mut self.edges) {
            self.b.block = middle;
            self.b.jump(Edge { target: self.blocks[&to].0, args });
        }
        self.b.block = self.b.func.entry;
        if let Some(first) = first {
            self.b.jump(self.blocks[&first].0);
        }
        Ok(())
    }

    fn pass_to_phi(&mut self, label: Id, mut inst: Instruction) -> Outcome<()> {
        let [_, id] = inst.take()?;
        let (block, last) = (self.blocks[&label].0, self.value(id)?.lanes.last().copied());
        let end = self.b.func.blocks[block].params.iter().position(|&param| Some(param) == last).map_or(0, |at| at + 1);
        while !inst.words.is_empty() {
            let [value, from] = inst.take()?;
            // Some compilers list a block once for each of its edges.
            let Some(edge) = self.edges.get(&(from, label)).filter(|edge| edge.args.len() < end) else { continue };
            self.b.block = edge.target;
            let lanes = self.value(value)?.lanes;
            self.edges.entry((from, label)).and_modify(|edge| edge.args.extend(lanes));
        }
        Ok(())
    }

    fn locate(&mut self, [file, line, column]: [u32; 3]) {
        let position =
            self.reader.strings.get(&file).map(|file| Position { file: file.clone(), line, column, inlined: None });
        self.b.location.position = position.map(|position| self.reader.module.positions.push(position));
    }

    fn step(&mut self, mut inst: Instruction, signature: &Signature) -> Outcome<()> {
        let label = match (inst.op, self.label) {
            (Op::Line, _) => {
                self.locate(inst.take()?);
                return Ok(());
            }
            (Op::ExtInst, _)
                if let [_, _, set, number @ (DEBUG_LINE | DEBUG_NO_LINE), ref operands @ ..] = *inst.words
                    && self.reader.is_debug_set(set) =>
            {
                self.b.location.position = None;
                if let (DEBUG_LINE, &[file, line, _, column, ..]) = (number, operands) {
                    self.locate([file, self.reader.number(line)? as u32, self.reader.number(column)? as u32]);
                }
                return Ok(());
            }
            (Op::NoLine, _) => {
                self.b.location.position = None;
                return Ok(());
            }
            (Op::FunctionParameter | Op::ExtInst, None) => return Ok(()),
            (Op::Label, None) => {
                let label = inst.word()?;
                let (block, is_defined) = self.block(label);
                if std::mem::replace(is_defined, true) {
                    return Err(Diagnostic::invalid(format!("%{label} is defined twice")));
                }
                (self.b.block, self.label) = (*block, Some(label));
                return Ok(());
            }
            (Op::Label, Some(_)) | (_, None) => {
                return Err(Diagnostic::invalid("each block needs one label and one terminator"));
            }
            (_, Some(label)) => label,
        };
        let way_to = |body: &mut Self, to: Id| {
            body.block(to);
            body.edge(label, to)
        };
        match inst.op {
            Op::Phi => {
                let [ty, id] = inst.take()?;
                let block = self.blocks[&label].0;
                let lanes =
                    self.reader.types.leaves(ty)?.into_iter().map(|ty| self.b.func.add_param(block, ty)).collect();
                return self.define(id, Typed { ty, lanes });
            }
            Op::Branch => {
                let target = way_to(self, inst.word()?);
                self.b.jump(target);
            }
            Op::BranchConditional => {
                let condition = self.scalar(&mut inst)?;
                let [if_true, if_false] = inst.take()?.map(|to| way_to(self, to));
                self.b.branch(condition, if_true, if_false);
            }
            Op::Switch => {
                let (selector, default) = (self.scalar(&mut inst)?, way_to(self, inst.word()?));
                let (ty, mut cases) = (self.b.ty(selector), Vec::new());
                while !inst.words.is_empty() {
                    cases.push((inst.number(ty.bits())? & ty.ones(), way_to(self, inst.word()?)));
                }
                self.b.switch(selector, &cases, default);
            }
            Op::Return | Op::ReturnValue => {
                let lanes = if inst.op == Op::Return { Values::new() } else { self.operand(&mut inst)?.lanes };
                self.expect(&lanes, &signature.results)?;
                self.b.terminate(Terminator::Return(lanes));
            }
            Op::Unreachable => self.b.terminate(Terminator::Trap(Trap::Trap)),
            Op::Nop
            | Op::LoopMerge
            | Op::SelectionMerge
            | Op::LoopControlINTEL
            | Op::LifetimeStart
            | Op::LifetimeStop => {
                return Ok(());
            }
            _ => return self.compute(inst),
        }
        self.label = None;
        Ok(())
    }

    fn define(&mut self, id: Id, value: Typed) -> Outcome<()> {
        self.values.insert(id, value).map_or(Ok(()), |_| Err(Diagnostic::invalid(format!("%{id} is defined twice"))))
    }

    /// Reads an instruction that does not steer.
    pub fn compute(&mut self, mut inst: Instruction) -> Outcome<()> {
        match inst.op {
            Op::Store | Op::CopyMemory | Op::CopyMemorySized => return self.write_memory(inst),
            Op::ControlBarrier
            | Op::MemoryBarrier
            | Op::AtomicStore
            | Op::AtomicFlagClear
            | Op::GroupWaitEvents
            | Op::ImageWrite
            | Op::AssumeTrueKHR
            | Op::SubgroupBlockWriteINTEL
            | Op::CommitReadPipe
            | Op::CommitWritePipe
            | Op::GroupCommitReadPipe
            | Op::GroupCommitWritePipe
            | Op::RetainEvent
            | Op::ReleaseEvent
            | Op::SetUserEventStatus
            | Op::CaptureEventProfilingInfo => return self.library_instruction(inst, &[], Class::Signed).map(drop),
            _ => {}
        }
        let whole = inst;
        let (Some(ty), Some(id)) = (inst.optional(), inst.optional()) else { return Err(unsupported(inst.op)) };
        let is_typed = rspirv::grammar::OperandKind::IdResultType;
        let has_result = || {
            rspirv::grammar::INSTRUCTION_TABLE
                .get(whole.op)
                .operands
                .first()
                .is_some_and(|first| first.kind == is_typed)
        };
        let leaves =
            self.reader.types.leaves(ty).map_err(|error| if has_result() { error } else { unsupported(whole.op) })?;
        let lanes = match inst.op {
            Op::FunctionCall => self.call(inst, &leaves, self.reader.types.class(ty))?,
            Op::Variable | Op::UntypedVariableKHR => self.variable(whole, id)?,
            Op::Load => self.read_memory(inst, ty)?,
            Op::Transpose
            | Op::VectorTimesMatrix
            | Op::MatrixTimesVector
            | Op::MatrixTimesMatrix
            | Op::OuterProduct => self.matrix(inst)?,
            Op::AccessChain
            | Op::InBoundsAccessChain
            | Op::PtrAccessChain
            | Op::InBoundsPtrAccessChain
            | Op::UntypedAccessChainKHR
            | Op::UntypedInBoundsAccessChainKHR
            | Op::UntypedPtrAccessChainKHR
            | Op::UntypedInBoundsPtrAccessChainKHR => self.access_chain(inst)?,
            _ => match self.arithmetic(inst, [ty, id], &leaves)? {
                Some(lanes) => lanes,
                None => self.library_instruction(inst, &leaves, self.reader.types.class(ty))?,
            },
        };
        self.expect(&lanes, &leaves)?;
        self.define(id, Typed { ty, lanes })
    }

    fn call(&mut self, mut inst: Instruction, results: &[Type], class: Class) -> Outcome<Values> {
        let callee = inst.word()?;
        let name = self.reader.name(callee, "function");
        if !self.reader.has_body(callee)? && rewarp_opencl::is_builtin(&name) {
            return self.mangled_call(&name, inst.words, results, class);
        }
        let (function, mut args) = (self.reader.function_id(callee)?, Values::new());
        for formal in self.reader.formals(callee)? {
            match formal.by_value {
                Some(ty) => {
                    let (source, _) = self.place(&mut inst)?;
                    let align = self.reader.alignment(formal.id, 1)?;
                    args.push(self.private_copy(source.aligned(align), ty, align)?);
                }
                None => args.extend(self.operand(&mut inst)?.lanes),
            }
        }
        let signature = self.reader.module.functions[function].signature.clone();
        self.expect(&args, &signature.params)?;
        Ok(self.b.inst(rewarp_ir::Op::Call(function), &args, &signature.results))
    }
}

pub(super) fn unsupported(op: Op) -> Diagnostic {
    Diagnostic::unsupported(format!("`Op{op:?}` is not supported"))
}
