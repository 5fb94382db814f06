//! Writes a module's kernels as kernel-flavour SPIR-V.
//!
//! Each kernel is first reduced, in the IR, to one function of operations that SPIR-V has; the emitter then
//! spells it. Shared and local addresses are offsets into one array each.

mod arithmetic;
mod atomics;
mod blocks;
mod boundary;
mod emit;
mod images;
mod instructions;
mod layout;
mod linkage;
mod memory;
mod offload;
mod output;
mod printf;
mod scheduler;
mod synchronise;
mod variables;

use rewarp_abi::{OFFLOAD_ENTRY, Service};
use rewarp_ir::expand::{expand, expand_products};
use rewarp_ir::passes::{infer_spaces, lower_calls, make_reducible, promote_locals, simplify};
use rewarp_ir::{
    Body, Builder, Diagnostic, Edge, Function, FunctionId, Kernel, Module, Op, Special, Symbol, Type, verify,
};
use rewarp_opencl::ImageCall;
use rspirv::binary::Assemble;

use self::layout::Layout;
use self::output::Output;
use crate::Outcome;

/// What recursion and `alloca` may use in each work-item.
const STACK_BYTES: u32 = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// Whether the device has sub-groups of 32 consecutive work-items, which can then serve as warps.
    pub sub_groups: bool,
    /// Writes the one kernel for rewarp's runtime to launch, with an [`Offload`](rewarp_abi::Offload) as its parameter.
    pub offloaded: bool,
}

/// A kernel, ready to be spelled. The entry block has a parameter for each of the kernel's that is a scalar.
struct Prepared {
    id: FunctionId,
    name: String,
    kernel: Kernel,
    func: Function,
    layout: Layout,
    /// What `printf`'s operands number.
    strings: Vec<Vec<u8>>,
}

/// The kernels to write, in a module to which `inline_calls` has been applied.
pub struct Source {
    pub module: Module,
    pub kernels: Vec<FunctionId>,
    /// The functions that an indirect call might reach.
    pub addressed: Vec<FunctionId>,
}

/// A binary module.
pub fn write(source: Source, options: Options) -> Outcome<Vec<u8>> {
    Ok(build(source, options, false)?.assemble().into_iter().flat_map(u32::to_le_bytes).collect())
}

pub(crate) fn build(
    Source { mut module, kernels, addressed }: Source,
    options: Options,
    is_spir: bool,
) -> Outcome<rspirv::dr::Module> {
    if kernels.is_empty() && module.linkage.is_none() {
        return Err(Diagnostic::invalid("there is no kernel to write").help("mark one with `--kernel NAME`"));
    }
    linkage::refuse_common_variables(&module, &kernels)?;
    let mut output = Output::new(module.is_32_bit, is_spir);
    output.functions = kernels.iter().map(|&id| (id, output.id())).collect();
    for id in kernels {
        let name = module.functions[id].name.clone();
        let written = prepare(&mut module, id, &addressed, options)
            .and_then(|kernel| emit::kernel(&mut output, &module, &kernel));
        written.map_err(|error| error.note(format!("while writing `{name}` as SPIR-V")))?;
    }
    if module.linkage.is_some() {
        output.claim_opencl_2();
    }
    let linked = |id: &_| module.linkage.as_ref().is_some_and(|linkage| linkage.variables.contains_key(id));
    for id in module.variables.keys().filter(linked) {
        output.global(&module, id, 0)?;
    }
    Ok(output.finish())
}

fn prepare(module: &mut Module, id: FunctionId, addressed: &[FunctionId], options: Options) -> Outcome<Prepared> {
    let (mut name, mut kernel) =
        (module.functions[id].name.clone(), module.functions[id].kernel.clone().unwrap_or_default());
    let role = module.declaration(id).map(|(role, _)| *role);
    if role.is_some() {
        kernel.parameters.clear();
    }
    let mut func = flatten(module, id, addressed)?;
    refuse_missing(module, &func, options)?;
    blocks::measure_literals(module, &mut func)?;
    if options.offloaded {
        offload::lower(module, &mut kernel, &mut func)?;
        tidy_memory(&mut func);
        name = OFFLOAD_ENTRY.to_owned();
    }
    let strings = printf::lower(module, &name, &mut func)?;
    expand(&mut func, |_, _| true);
    make_reducible(&mut func);
    simplify(&mut func);
    synchronise::lower(module, &kernel, role, &mut func, options)?;
    atomics::lower(&mut func);
    let layout = layout::lower(module, &kernel, &mut func, options.offloaded)?;
    if options.offloaded {
        let declared = module.shared_layout(&module.reach([Symbol::Function(id)]).variables);
        offload::read_launch(module, declared.static_bytes, &mut func);
    }
    make_reducible(&mut func);
    simplify(&mut func);
    arithmetic::lower(&mut func);
    split_double_edges(&mut func);
    verify(&func).map_err(|fault| Diagnostic::invalid(format!("rewarp made an invalid function: {fault}")))?;
    Ok(Prepared { id, name, kernel, func, layout, strings })
}

/// The kernel as one function: OpenCL has neither recursion nor pointers to functions.
fn flatten(module: &Module, id: FunctionId, addressed: &[FunctionId]) -> Outcome<Function> {
    let Body::Read(body) = &module.functions[id].body else {
        return Err(Diagnostic::invalid("the kernel is declared but not defined"));
    };
    let mut func = Function::clone(body);
    if module.linkage.is_some() && calls_indirectly(module, id) {
        return Err(Diagnostic::unsupported("a call through a pointer might lead to another module")
            .help("call each function by its name"));
    }
    if let Some(stack) = lower_calls(module, id, addressed, &mut func) {
        func.locals[stack.slot].size += STACK_BYTES;
        let (start, entry) = (func.entry, func.add_block());
        func.entry = entry;
        let mut b = Builder::new(&mut func, entry);
        let bottom = b.op(Op::Address(Symbol::Local(stack.slot)), &[], Type::I32);
        let end = b.add(bottom, b.func.locals[stack.slot].size);
        b.jump(Edge { target: start, args: [end][..].into() });
    }
    expand_products(&mut func, |_| true);
    tidy_memory(&mut func);
    Ok(func)
}

fn calls_indirectly(module: &Module, id: FunctionId) -> bool {
    module.reach([Symbol::Function(id)]).functions.iter().any(|&id| {
   matches!(&module.functions[id].body, Body::Read(body) if body.instructions().any(|data| data.op == Op::CallIndirect))
 })
}

fn tidy_memory(func: &mut Function) {
    simplify(func);
    infer_spaces(func);
    simplify(func);
    if promote_locals(func) {
        simplify(func);
    }
}

fn undefined(kind: &str, name: &str) -> Diagnostic {
    Diagnostic::invalid(format!("the {kind} `{name}` is not defined"))
        .help("add the file that defines it, or keep it as an import with `--linkable`")
}

fn refuse_missing(module: &Module, func: &Function, options: Options) -> Outcome<()> {
    for data in func.instructions() {
        let what = match data.op {
            Op::Special(Special::DynamicSharedBytes | Special::TotalSharedBytes | Special::GridId)
                if options.offloaded =>
            {
                continue;
            }
            Op::Special(Special::DynamicSharedBytes | Special::TotalSharedBytes) => "the size of dynamic shared memory",
            Op::Special(Special::GlobalTimer) => "a clock in nanoseconds (`%globaltimer`)",
            Op::Special(Special::GridId) => "a number for each launch (`%gridid`)",
            Op::Special(Special::Environment(_)) => "grid-wide synchronisation (`%envreg`)",
            Op::Call(callee) if module.declaration(callee).is_none() => {
                let name = &module.functions[callee].name;
                match Service::named(name) {
                    Some(Service::Printf | Service::AssertFail) => continue,
                    Some(_) => &format!("`{name}`"),
                    None if ImageCall::named(name).is_some() => continue,
                    None => return Err(undefined("function", name)),
                }
            }
            _ => continue,
        };
        let error = Diagnostic::unsupported(format!("SPIR-V does not have {what}"));
        return Err(error.help("pass what the kernel needs as a parameter, or choose another target"));
    }
    Ok(())
}

/// An `OpPhi` tells its edges apart by the blocks that they come from.
fn split_double_edges(func: &mut Function) {
    for block in func.reverse_postorder() {
        if matches!(func.blocks[block].terminator.edges(), [first, second] if first.target == second.target) {
            func.split_edge(block, 1);
        }
    }
}
