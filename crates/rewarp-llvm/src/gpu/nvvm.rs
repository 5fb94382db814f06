//! A module as LLVM text in the NVVM flavour: its variables, and its functions' headers and parameters.

use rewarp_abi::{ParameterKind, VariableKind};
use rewarp_ir::expand::{expand, expand_products};
use rewarp_ir::passes::{promote_locals, rewrite, simplify};
use rewarp_ir::{
    Access, Approximate, Body, Builder, Function, FunctionId, Kernel, Local, LocalData, Module, Op, Space, Storage,
    Symbol, Type, Value, VariableId, Warp,
};
use rustc_hash::FxHashMap;

use super::lines::Lines;
use super::nvvm_dialect::{Nvvm, result_type};
use super::symbols::{self, Names, pointer_type, scalar_type};
use super::{NvidiaGpu, Result, collectives};
use crate::write::{Writer, type_name};

/// The first architecture that has `redux.sync`.
const REDUCES: u32 = 80;
const HAS_TANH: u32 = 75;

pub fn write(mut module: Module, gpu: NvidiaGpu) -> Result<String> {
    let verbatim: FxHashMap<FunctionId, String> = module.verbatim.iter().cloned().collect();
    verbatim.keys().for_each(|&id| module.functions[id].body = Body::External);
    let mut reach = super::prepare(&mut module)?;
    reach.functions.retain(|id| !verbatim.contains_key(id));
    let names = Names::new(&module);
    let (mut text, mut annotations) = (String::new(), Vec::new());
    for &id in &reach.variables {
        text += &variable(&module, &names, id)?;
        if module.variables[id].storage == Storage::Device(VariableKind::Managed) {
            annotations.push(format!("!{{ptr addrspace(1) @{}, !\"managed\", i32 1}}", names.variable(id)));
        }
    }
    let mut dialect =
        Nvvm { module: &module, names: &names, verbatim, lines: Lines::new(&module.positions), in_kernel: false };
    for &id in &reach.functions {
        text += &function(&mut dialect, id, gpu)?;
    }
    text += &format!(
        "attributes #0 = {{ convergent nounwind \"no-builtins\" \"target-cpu\"=\"{}\" \"target-features\"=\"+ptx{}\" }}\n",
        gpu.name(),
        gpu.ptx_version
    );
    Ok(text + &dialect.lines.finish(annotations))
}

fn variable(module: &Module, names: &Names, id: VariableId) -> Result<String> {
    let (data, name) = (&module.variables[id], names.variable(id));
    let address = |symbol, generic| match symbol {
        Symbol::Variable(target) => {
            let (ty, name) = (pointer_type(module.variables[target].storage.space()), names.variable(target));
            if generic { ("ptr", format!("addrspacecast ({ty} @{name} to ptr)")) } else { (ty, format!("@{name}")) }
        }
        Symbol::Function(target) => ("ptr", format!("@{}", names.function(target))),
        Symbol::Local(_) | Symbol::Parameter(_) => unreachable!("an initialiser names only a module's symbols"),
    };
    let (size, align) = (data.size.max(1), data.align.max(1));
    Ok(match data.storage {
        Storage::Shared => format!("@{name} = internal addrspace(3) global [{size} x i8] undef, align {align}\n"),
        Storage::DynamicShared => format!("@{name} = external addrspace(3) global [0 x i8], align {align}\n"),
        storage => {
            let space = if storage.space() == Space::Constant { 4 } else { 1 };
            format!(
                "@{name} = addrspace({space}) externally_initialized global {}\n",
                symbols::contents(module, id, address)?
            )
        }
    })
}

fn function(dialect: &mut Nvvm, id: FunctionId, gpu: NvidiaGpu) -> Result<String> {
    let (data, name) = (&dialect.module.functions[id], dialect.names.function(id));
    let result = result_type(&data.signature.results);
    let Body::Read(body) = &data.body else {
        let params: Vec<String> = data.signature.params.iter().map(|&ty| type_name(ty)).collect();
        return Ok(format!("declare {result} @{name}({})\n", params.join(", ")));
    };
    let mut func = Function::clone(body);
    expand_products(&mut func, |_| true);
    expand(&mut func, |op, _| op == Op::Approximate(Approximate::Tanh) && gpu.number < HAS_TANH);
    if gpu.number < REDUCES {
        rewrite(&mut func, |b, inst| match inst.op {
            Op::Warp(Warp::Reduce(op)) => Some([collectives::reduce(b, op, inst.args[0], inst.args[1])][..].into()),
            _ => None,
        });
    }
    let (header, mut prologue) = match &data.kernel {
        Some(kernel) => {
            pass_parameters(&mut func, kernel);
            kernel_header(&func, kernel, name)
        }
        None => {
            rewrite(&mut func, |b, inst| {
                let types: Vec<Type> = inst.results.iter().map(|&result| b.ty(result)).collect();
                Some(b.inst(in_local_memory(inst.op)?, &inst.args, &types))
            });
            let params =
                func.blocks[func.entry].params.iter().map(|&param| format!("{} %{param}", type_name(func.ty(param))));
            (format!("internal {result} @{name}({}) #0", params.collect::<Vec<_>>().join(", ")), String::new())
        }
    };
    for (local, LocalData { size, align }) in used_locals(&func) {
        prologue += &format!("  %{local} = alloca [{size} x i8], align {align}\n");
    }
    dialect.in_kernel = data.kernel.is_some();
    let lines = dialect.lines.function(name);
    Ok(format!("define {header} {lines}{{\n{}", Writer::new(&func).body(dialect, &prologue)?))
}

pub fn used_locals(func: &Function) -> std::collections::BTreeMap<Local, LocalData> {
    let local = |op| if let Op::Address(Symbol::Local(local)) = op { Some(local) } else { None };
    let data =
        |local: Local| LocalData { size: func.locals[local].size.max(1), align: func.locals[local].align.max(1) };
    func.instructions().filter_map(|inst| local(inst.op)).map(|local| (local, data(local))).collect()
}

/// Removes the parameter space. A scalar parameter becomes a parameter of the entry, in a local slot that is then
/// promoted. An aggregate stays [`Symbol::Parameter`], and is read in place where the offset is a constant.
fn pass_parameters(func: &mut Function, kernel: &Kernel) {
    let entry = func.entry;
    let slots: Vec<Local> = (kernel.parameters.iter())
        .map(|parameter| func.locals.push(LocalData { size: parameter.size, align: parameter.align }))
        .collect();
    let is_aggregate = |position: u32| scalar_type(&kernel.parameters[position as usize]).is_none();
    let loads = func.instructions().filter(|inst| matches!(inst.op, Op::Load(Access { space: Space::Parameter, .. })));
    let places = loads.filter_map(|inst| Some((inst.results[0], parameter_place(func, inst.args[0])?)));
    let in_place: FxHashMap<Value, (u32, u64)> = places.filter(|(_, (position, _))| is_aggregate(*position)).collect();
    rewrite(func, |b, inst| {
        let types: Vec<Type> = inst.results.iter().map(|&result| b.ty(result)).collect();
        if let Some(&(position, offset)) = inst.results.first().and_then(|first| in_place.get(first)) {
            let address = parameter_address(b, position, offset);
            return Some(b.inst(inst.op, &[address], &types));
        }
        let op = match inst.op {
            Op::Address(Symbol::Parameter(position)) => Op::Address(Symbol::Local(slots[position as usize])),
            op => in_local_memory(op)?,
        };
        Some(b.inst(op, &inst.args, &types))
    });
    rewarp_ir::passes::remove_dead_code(func);

    let (used, start) = (used_locals(func), func.split_block(entry, 0));
    let b = &mut Builder::new(func, entry);
    for ((position, parameter), slot) in (0..).zip(&kernel.parameters).zip(slots) {
        let base = b.op(Op::Address(Symbol::Local(slot)), &[], Type::I32);
        if let Some(ty) = scalar_type(parameter) {
            let value = b.func.add_param(entry, ty);
            b.store(Access::plain(Space::Local, parameter.align), base, value);
        } else if used.contains_key(&slot) {
            let step = parameter.align.min(8).min(1 << parameter.size.trailing_zeros().min(3));
            let ty = Type::int(8 * step).unwrap_or(Type::I8);
            for offset in (0..u64::from(parameter.size)).step_by(step as usize) {
                let (source, target) = (parameter_address(b, position, offset), b.add(base, offset));
                let piece = b.load(Access::plain(Space::Parameter, step), source, ty);
                b.store(Access::plain(Space::Local, step), target, piece);
            }
        }
    }
    b.jump(start);
    simplify(func);
    if promote_locals(func) {
        simplify(func);
    }
}

/// What an operation on the parameter space becomes once the parameters have been copied.
fn in_local_memory(op: Op) -> Option<Op> {
    Some(match op {
        Op::Load(access) if access.space == Space::Parameter => Op::Load(Access { space: Space::Local, ..access }),
        Op::ToGeneric(Space::Parameter) => Op::ToGeneric(Space::Local),
        Op::FromGeneric(Space::Parameter) => Op::FromGeneric(Space::Local),
        Op::InSpace(Space::Parameter) => Op::InSpace(Space::Local),
        _ => return None,
    })
}

fn parameter_address(b: &mut Builder, position: u32, offset: u64) -> Value {
    let base = b.op(Op::Address(Symbol::Parameter(position)), &[], Type::I32);
    b.add(base, offset)
}

/// The parameter that an address lies in, and the offset, if both are constants.
pub fn parameter_place(func: &Function, address: Value) -> Option<(u32, u64)> {
    let (base, offset) = match func.operands_of(address, Op::Binary(rewarp_ir::Binary::Add)) {
        Some(&[base, offset]) => (base, func.as_constant(offset)?),
        _ => (address, 0),
    };
    if let Op::Address(Symbol::Parameter(position)) = func.producer(base)?.op { Some((position, offset)) } else { None }
}

/// The header, and the lines that give the entry's parameters their values.
fn kernel_header(func: &Function, kernel: &Kernel, name: &str) -> (String, String) {
    let (mut values, mut params, mut prologue) = (func.blocks[func.entry].params.iter(), Vec::new(), String::new());
    for (position, parameter) in kernel.parameters.iter().enumerate() {
        params.push(match scalar_type(parameter).and_then(|_| values.next()) {
            Some(value) if parameter.kind == ParameterKind::Pointer && parameter.size == 8 => {
                prologue += &format!("  %{value} = ptrtoint ptr %parameter{position} to i64\n");
                format!("ptr %parameter{position}")
            }
            Some(&value) => format!("{} %{value}", type_name(func.ty(value))),
            None => format!("ptr byval([{} x i8]) align {} %parameter{position}", parameter.size, parameter.align),
        });
    }
    let shape = |shape: Option<[u32; 3]>| shape.map(|[x, y, z]| format!("{x},{y},{z}"));
    let number = |number: Option<u32>| number.map(|number| number.to_string());
    let bounds = [
        ("reqntid", shape(kernel.bounds.required_threads)),
        // ptxas refuses the two together.
        ("maxntid", shape(kernel.bounds.max_threads.filter(|_| kernel.bounds.required_threads.is_none()))),
        ("minctasm", number(kernel.bounds.min_blocks)),
        ("maxnreg", number(kernel.bounds.max_registers)),
    ];
    let bounds: String =
        bounds.into_iter().filter_map(|(key, value)| Some(format!(" \"nvvm.{key}\"=\"{}\"", value?))).collect();
    (format!("ptx_kernel void @{name}({}) #0{bounds}", params.join(", ")), prologue)
}
