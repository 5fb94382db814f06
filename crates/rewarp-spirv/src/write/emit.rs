//! Spells a prepared kernel: its signature, its blocks and its line information.

use cranelift_entity::SecondaryMap;
use rewarp_abi::{ImageType, Parameter, ParameterKind};
use rewarp_ir::analysis::Cfg;
use rewarp_ir::{
    Block, Declared, Diagnostic, Function, Location, Module, Opaque, PositionId, Prototype, Role, Terminator, Type,
    Value,
};
use rspirv::dr::{self, Instruction, Operand};
use rspirv::spirv::{Capability, Decoration, ExecutionMode, ExecutionModel, Op, Scope, StorageClass, Word};
use rustc_hash::FxHashMap;

use super::Prepared;
use super::layout::scalar_type;
use super::linkage::RESULT_ALIGN;
use super::output::{Output, ids, plain};
use super::synchronise::declared_calls;
use crate::Outcome;

const PARAMETER_LIMIT: usize = 254;
pub(super) const NAME_LIMIT: usize = 1 << 17;

/// An image's or a sampler's parameter, which is no number in SPIR-V.
#[derive(Clone, Copy)]
pub(super) enum Handle {
    Image(Word, ImageType),
    Sampler(Word),
}

pub(super) struct Emitter<'a> {
    pub out: &'a mut Output,
    pub module: &'a Module,
    pub kernel: &'a Prepared,
    pub func: &'a Function,
    pub values: SecondaryMap<Value, Word>,
    pub handles: FxHashMap<Value, Handle>,
    /// The values of other opaque types, beside the numbers that they have become.
    pub opaques: FxHashMap<Value, (Opaque, Word)>,
    /// The variable for what an exported function returns.
    pub result: Option<Word>,
    /// The id of each of the kernel's parameters.
    pub parameters: Vec<Word>,
    /// The dynamic shared memory's parameter, and the variables for the static shared memory and the frame.
    pub dynamic: Option<Word>,
    pub shared: Option<Word>,
    pub frame: Option<Word>,
    /// The function's variables, which stand first in it.
    pub variables: Vec<Instruction>,
    code: Vec<Instruction>,
    position: Option<PositionId>,
}

pub(super) fn check_limits(name: &str, parameters: usize) -> Outcome<()> {
    if parameters > PARAMETER_LIMIT || name.len() > NAME_LIMIT || name.contains('\0') {
        let message = format!("a function may have {PARAMETER_LIMIT} parameters, and {NAME_LIMIT} bytes in its name");
        return Err(Diagnostic::unsupported(message));
    }
    Ok(())
}

pub(super) fn kernel(out: &mut Output, module: &Module, kernel: &Prepared) -> Outcome<()> {
    let (values, handles, opaques, result, parameters, variables, code) = Default::default();
    let (func, dynamic, shared, frame, position) = (&kernel.func, None, None, None, None);
    Emitter {
        out,
        module,
        kernel,
        func,
        values,
        handles,
        opaques,
        result,
        parameters,
        dynamic,
        shared,
        frame,
        variables,
        code,
        position,
    }
    .function()
}

impl<'a> Emitter<'a> {
    /// Appends an instruction with a result of the type `ty`.
    pub fn emit(&mut self, op: Op, ty: Word, operands: Vec<Operand>) -> Word {
        let id = self.out.id();
        self.code.push(Instruction::new(op, Some(ty), Some(id), operands));
        id
    }

    pub fn scalar(&mut self, op: Op, ty: Type, operands: &[Word]) -> Word {
        let ty = self.out.ty(ty);
        self.emit(op, ty, ids(operands))
    }

    pub fn statement(&mut self, op: Op, operands: Vec<Operand>) {
        self.code.push(plain(op, operands));
    }

    pub fn value(&mut self, value: Value) -> Outcome<Word> {
        if self.handles.contains_key(&value) {
            return Err(Diagnostic::unsupported("an image or a sampler is stored, or chosen at run time"));
        }
        if self.func.is_floating(value) {
            return Ok(self.out.constant(self.func.ty(value), self.func.as_constant(value).unwrap_or(0)));
        }
        Ok(self.values[value])
    }

    pub fn operands(&mut self, values: &[Value]) -> Outcome<Vec<Word>> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    fn declaration(&self) -> Option<&'a (Role, Prototype)> {
        self.module.declaration(self.kernel.id)
    }

    fn function(mut self) -> Outcome<()> {
        let (id, declaration) = (self.out.functions[&self.kernel.id], self.declaration());
        let (parameters, result) = match declaration {
            Some((_, prototype)) => (self.out.parameters(prototype), &prototype.result),
            None => (self.signature(), &Declared::Void),
        };
        check_limits(&self.kernel.name, parameters.len())?;
        self.parameters = parameters.iter().filter_map(|inst| inst.result_id).collect();
        if *result != Declared::Void {
            let ty = self.out.declared(result);
            self.result = Some(self.local_variable(ty, RESULT_ALIGN));
        }
        let mut function = self.out.function(id, result, parameters);
        function.blocks = self.blocks()?;
        function.blocks[0].instructions.splice(0..0, std::mem::take(&mut self.variables));
        self.out.module.functions.push(function);
        match declaration.map(|(role, _)| *role) {
            Some(Role::Function(link)) => self.out.link(id, &self.kernel.name, link)?,
            Some(Role::Kernel(sub_group)) => {
                self.entry_point(id, sub_group);
                self.describe_parameters();
            }
            _ => self.entry_point(id, None),
        }
        Ok(())
    }

    fn entry_point(&mut self, id: Word, required_sub_group: Option<u32>) {
        let operands = vec![ExecutionModel::Kernel.into(), Operand::IdRef(id), self.kernel.name.as_str().into()];
        self.out.module.entry_points.push(plain(Op::EntryPoint, operands));
        self.out.end_kernel();
        let mut modes = vec![(ExecutionMode::ContractionOff, Vec::new())];
        modes
            .extend(self.kernel.kernel.bounds.required_threads.map(|sizes| (ExecutionMode::LocalSize, sizes.to_vec())));
        let has_warps = self.func.instructions().any(|data| matches!(data.op, rewarp_ir::Op::Warp(_)))
            || declared_calls(self.module, self.func)
                .any(|role| matches!(role, Role::Instruction(_, Some(scope)) if scope == Scope::Subgroup as u32));
        if let Some(size) = required_sub_group.or(has_warps.then_some(32)) {
            self.out.require(Capability::SubgroupDispatch);
            self.out.require_version(1);
            modes.push((ExecutionMode::SubgroupSize, vec![size]));
        }
        for (mode, numbers) in modes {
            let operands = [Operand::IdRef(id), mode.into()].into_iter().chain(numbers.into_iter().map(Operand::from));
            self.out.module.execution_modes.push(plain(Op::ExecutionMode, operands.collect()));
        }
    }

    /// Declares the parameters, and gives the entry block's their values.
    fn signature(&mut self) -> Vec<Instruction> {
        let (mut declarations, mut scalars) = (Vec::new(), self.func.blocks[self.func.entry].params.iter());
        let mut declare =
            |ty, id| declarations.push(Instruction::new(Op::FunctionParameter, Some(ty), Some(id), Vec::new()));
        for parameter in &self.kernel.kernel.parameters {
            let id = self.out.id();
            declare(self.parameter_type(parameter, id), id);

            self.out.name(id, &parameter.name);
            let Some(&value) = scalar_type(parameter).and_then(|_| scalars.next()) else { continue };
            match parameter.kind {
                ParameterKind::Image(image) => drop(self.handles.insert(value, Handle::Image(id, image))),
                ParameterKind::Sampler => drop(self.handles.insert(value, Handle::Sampler(id))),
                ParameterKind::Pointer => {
                    self.values[value] = self.scalar(Op::ConvertPtrToU, self.func.ty(value), &[id])
                }
                _ => self.values[value] = id,
            }
        }
        if let Some(align) = self.kernel.layout.dynamic {
            let (id, widest) = (self.out.id(), self.out.vector(Type::I32, 4));
            declare(self.out.pointer(StorageClass::Workgroup, widest), id);
            self.out.decorate(id, Decoration::Alignment, Some(align.into()));
            self.dynamic = Some(id);
        }
        declarations
    }

    fn parameter_type(&mut self, parameter: &Parameter, id: Word) -> Word {
        match (parameter.kind, scalar_type(parameter)) {
            (ParameterKind::Image(image), _) => self.out.image(image),
            (ParameterKind::Sampler, _) => self.out.declare(Op::TypeSampler, None, Vec::new()),
            (ParameterKind::Pointer, Some(_)) => self.out.pointer_to(StorageClass::CrossWorkgroup, Type::I8),
            (_, Some(ty)) => self.out.ty(ty),
            (_, None) => {
                let aggregate = self.out.aggregate(parameter.size.into(), parameter.align);
                self.out.pass_by_value(id, parameter.align);
                self.out.pointer(StorageClass::Function, aggregate)
            }
        }
    }

    fn blocks(&mut self) -> Outcome<Vec<dr::Block>> {
        let (func, cfg) = (self.func, Cfg::new(self.func));
        let mut labels: SecondaryMap<Block, Word> = SecondaryMap::new();
        cfg.order.iter().for_each(|&block| labels[block] = self.out.id());
        for &param in cfg.order[1..].iter().flat_map(|&block| &func.blocks[block].params) {
            self.values[param] = self.out.id();
        }
        let mut blocks = Vec::new();
        for &block in &cfg.order {
            self.position = None;
            for data in func.blocks[block].insts.iter().map(|&inst| &func.insts[inst]) {
                self.locate(data.location);
                let results = self.instruction(data)?;
                data.results.iter().zip(results).for_each(|(&result, id)| self.values[result] = id);
            }
            let terminator = &func.blocks[block].terminator;
            let mut op = [Op::Return, Op::Branch, Op::BranchConditional][terminator.edges().len()];
            let mut operands = if let Terminator::Branch(condition, ..) = terminator {
                vec![self.value(*condition)?]
            } else {
                Vec::new()
            };
            operands.extend(terminator.edges().iter().map(|edge| labels[edge.target]));
            if let (Op::Return, Some(variable), Some((_, prototype))) = (op, self.result, self.declaration()) {
                op = Op::ReturnValue;
                operands.push(self.load_declared(variable, &prototype.result, RESULT_ALIGN));
            }
            self.statement(op, ids(&operands));
            let label = Some(Instruction::new(Op::Label, None, Some(labels[block]), Vec::new()));
            blocks.push(dr::Block { label, instructions: std::mem::take(&mut self.code) });
        }
        for (&block, written) in cfg.order.iter().zip(&mut blocks).skip(1) {
            for (index, &param) in func.blocks[block].params.iter().enumerate() {
                let mut operands = Vec::new();
                for (arg, &from) in cfg.incoming(func, block, index).zip(&cfg.predecessors[block]) {
                    operands.extend([self.value(arg)?, labels[from]]);
                }
                self.code.push(Instruction::new(
                    Op::Phi,
                    Some(self.out.ty(func.ty(param))),
                    Some(self.values[param]),
                    ids(&operands),
                ));
            }
            written.instructions.splice(0..0, std::mem::take(&mut self.code));
        }
        Ok(blocks)
    }

    fn locate(&mut self, location: Location) {
        if std::mem::replace(&mut self.position, location.position) == location.position {
            return;
        }
        let Some(position) = location.position.map(|id| &self.module.positions[id]) else {
            return self.statement(Op::NoLine, Vec::new());
        };
        let file: String = position.file.chars().filter(|&c| c != '\0').take(4096).collect();
        let file = self.out.declare(Op::String, None, vec![file.into()]);
        self.statement(Op::Line, vec![Operand::IdRef(file), position.line.into(), position.column.into()]);
    }
}
