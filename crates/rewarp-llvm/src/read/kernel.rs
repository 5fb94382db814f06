//! Finds the kernels, with their parameters and launch bounds, and reads the parameters on entry.

use llvm_sys::{LLVMCallConv, LLVMLinkage, LLVMOpcode};
use rewarp_abi::{FailureKind, LaunchBounds, Parameter, ParameterKind};
use rewarp_ir::{Access, Diagnostic, Kernel, Op, Opaque, Space, Storage, Symbol, Type, VariableData};

use rewarp_opencl::{involves_sub_groups, plain_name};

use super::function::{FunctionReader, one};
use super::handle::{Node, Shape, Unit};
use super::layout::{Flavour, Layout, Leaf};
use super::linkage::{opaque_parameter_of, parameter_text};
use super::memory::Pointer;
use super::{ReadOptions, Result, demangled, intrinsic};

const PTX_KERNEL: u32 = 71;

const SPIR_KERNEL: u32 = 76;
const KERNEL_MARK: &str = "rewarp-kernel";
const SPIR_MARK: &str = "rewarp-spir-kernel";
const MAX_PARAMETER_BYTES: u64 = 32764;

/// How a parameter of the function comes from the launch.
#[derive(Clone, Copy, PartialEq)]
enum Passing {
    Value,
    /// The launch passes what it points to.
    Pointee,
    /// OpenCL's `local` pointer: the start of dynamic shared memory, or an offset into it that the launch passes.
    SharedStart,
    SharedOffset,
}

pub struct Entry<'m> {
    pub function: Node<'m>,
    pub kernel: Kernel,
    pub sub_group: Option<u32>,
    passing: Vec<Passing>,
}

/// A number that `nvvm.annotations` gives a global. LLVM turns those of kernels into attributes as it reads.
pub fn annotation(unit: Unit, global: Node, key: &str) -> Option<u64> {
    let entries = unit.named_metadata(c"nvvm.annotations").into_iter().map(Node::operands);
    entries.filter(|entry| entry.first() == Some(&global)).find_map(|entry| {
        entry[1..].chunks_exact(2).find(|pair| pair[0].as_string().as_deref() == Some(key))?[1].as_integer()
    })
}

fn bounds(unit: Unit, function: Node) -> LaunchBounds {
    const LOCAL_SIZE: u64 = 17;
    let mode = execution_mode(unit, function, LOCAL_SIZE).and_then(|sizes| <[u64; 3]>::try_from(sizes).ok());
    let numbers = |name: &str| -> Option<Vec<u32>> {
        match function.string_attribute(name) {
            Some(list) => list.split(',').map(|number| number.trim().parse().ok()).collect(),
            None => {
                function.metadata(name)?.operands().iter().map(|number| Some(number.as_integer()? as u32)).collect()
            }
        }
    };
    let shape = |name| numbers(name).map(|numbers| [0, 1, 2].map(|axis| numbers.get(axis).copied().unwrap_or(1)));
    let number = |name| numbers(name)?.first().copied();
    LaunchBounds {
        required_threads: shape("nvvm.reqntid")
            .or(shape("reqd_work_group_size"))
            .or(mode.map(|sizes| sizes.map(|size| size as u32))),
        max_threads: shape("nvvm.maxntid").or(shape("max_work_group_size")),
        min_blocks: number("nvvm.minctasm"),
        max_registers: number("nvvm.maxnreg"),
    }
}

/// The numbers of a mode that the Khronos translator's `spirv.ExecutionMode` gives a kernel.
fn execution_mode(unit: Unit, function: Node, mode: u64) -> Option<Vec<u64>> {
    let entries = unit.named_metadata(c"spirv.ExecutionMode").into_iter().map(Node::operands);
    let mut own = entries.filter(|entry| entry.first() == Some(&function));
    let found = own.find(|entry| entry.get(1).and_then(|number| number.as_integer()) == Some(mode))?;
    found[2..].iter().map(|number| number.as_integer()).collect()
}

/// The size of sub-group that a kernel requires. Refuses the modes that would change its results.
fn required_sub_group(unit: Unit, function: Node) -> Result<Option<u32>> {
    const SUBGROUP_SIZE: u64 = 35;
    const REFUSED: [(u64, &str); 4] = [
        (4460, "DenormFlushToZero"),
        (4463, "RoundingModeRTZ"),
        (5620, "RoundingModeRTPINTEL"),
        (5621, "RoundingModeRTNINTEL"),
    ];
    let name = function.name();
    if let Some((_, mode)) = REFUSED.iter().find(|row| execution_mode(unit, function, row.0).is_some()) {
        return Err(Diagnostic::unsupported(format!(
            "the execution mode `{mode}` of the kernel `{name}` is not supported"
        ))
        .note("arithmetic is IEEE's default"));
    }
    let stated = function.metadata("intel_reqd_sub_group_size").and_then(|it| it.operands().first()?.as_integer());
    let size = stated.or_else(|| execution_mode(unit, function, SUBGROUP_SIZE)?.first().copied());
    let is_collective = |global: Node| {
        let symbol = global.name();
        let name = plain_name(&symbol);
        let is_sub_group_barrier = |call: Node| call.operands().first().and_then(|scope| scope.as_integer()) != Some(2);
        global.is_declaration()
            && (involves_sub_groups(name)
                || name == "ControlBarrier" && global.users().into_iter().any(is_sub_group_barrier))
    };
    match size {
        Some(size) if size != 32 && unit.functions().into_iter().chain(unit.variables()).any(is_collective) => {
            Err(Diagnostic::unsupported(format!("the kernel `{name}` requires sub-groups of {size} work-items"))
                .note("sub-groups have 32"))
        }
        size => Ok(size.map(|size| size as u32)),
    }
}

fn entry<'m>(layout: Layout<'m>, function: Node<'m>, options: &ReadOptions) -> Result<Entry<'m>> {
    let (name, parameters) = (function.name(), function.parameters());
    if !matches!(function.return_type().shape(), Shape::Void) || function.value_type().is_variadic() {
        return Err(Diagnostic::invalid(format!("the kernel `{name}` must return nothing and take fixed parameters"))
            .help("write results through a pointer parameter"));
    }
    let sub_group = required_sub_group(layout.unit, function)?;
    let applies =
        |(kernel, _): &&(Option<String>, usize)| kernel.as_ref().is_none_or(|kernel| is_named(function, kernel));
    let by_reference: Vec<usize> = options.by_reference.iter().filter(applies).map(|&(_, position)| position).collect();
    let is_sized = |position: usize| layout.pointee(function, position, function.by_value_type(position)).0 > 0;
    if let Some(position) = by_reference.iter().find(|&&position| position >= parameters.len() || !is_sized(position)) {
        return Err(Diagnostic::invalid(format!("parameter {position} of `{name}` cannot be passed by value"))
            .help("name a pointer parameter, counting from 0, whose `dereferenceable` attribute gives its size"));
    }
    let mut entry = Entry {
        function,
        kernel: Kernel { parameters: Vec::new(), bounds: bounds(layout.unit, function) },
        sub_group,
        passing: Vec::new(),
    };
    let mut end = 0u64;
    for (position, parameter) in parameters.iter().enumerate() {
        let (ty, pointee) = (parameter.ty(), function.by_value_type(position));
        let passing = match layout.leaf(ty) {
            _ if pointee.is_some() || by_reference.contains(&position) => Passing::Pointee,
            Ok(Leaf::Pointer(Space::Shared, _)) if layout.flavour == Flavour::Spir => {
                if position + 1 == parameters.len() { Passing::SharedStart } else { Passing::SharedOffset }
            }
            _ => Passing::Value,
        };
        entry.passing.push(passing);
        let (size, align) = match passing {
            Passing::SharedStart => continue,
            Passing::Pointee => layout.pointee(function, position, pointee),
            _ => (layout.unit.size_of(ty), layout.unit.align_of(ty)),
        };
        rewarp_ir::limits::ALIGNMENT.check(align.into())?;
        // PTX has no empty parameter.
        let size = size.max(1);
        let kind = match ty.shape() {
            _ if passing == Passing::Pointee => ParameterKind::Bytes,
            _ if passing == Passing::SharedOffset => ParameterKind::Integer,
            _ if let Some(opaque) = opaque_parameter_of(layout, function, *parameter, position) => match opaque {
                Opaque::Image(image) => ParameterKind::Image(image),
                Opaque::Sampler => ParameterKind::Sampler,
                _ => ParameterKind::Integer,
            },
            Shape::Int(..=64) | Shape::Handle => ParameterKind::Integer,
            Shape::Float | Shape::Double => ParameterKind::Float,
            Shape::Pointer(_) if size == layout.unit.pointer_bytes(0).into() => ParameterKind::Pointer,
            _ => ParameterKind::Bytes,
        };
        let offset = end.next_multiple_of(align.into());
        end = offset.saturating_add(size);
        if end > MAX_PARAMETER_BYTES {
            return Err(Diagnostic::unsupported(format!(
                "the parameters of `{name}` exceed {MAX_PARAMETER_BYTES} bytes"
            ))
            .help("put the large ones in device memory, and pass pointers"));
        }
        let name = parameter_text(function, "kernel_arg_name", position)
            .or(Some(parameter.name()))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| format!("parameter{position}"));
        entry.kernel.parameters.push(Parameter { name, offset: offset as u32, size: size as u32, align, kind });
    }
    Ok(entry)
}

pub fn is_named(function: Node, name: &str) -> bool {
    let symbol = function.name();
    symbol == name || demangled(&symbol).split('(').next() == Some(name)
}

pub fn entries<'m>(layout: Layout<'m>, options: &ReadOptions) -> Result<Vec<Entry<'m>>> {
    const MOST_LISTED: usize = 8;
    let defined: Vec<Node> =
        layout.unit.functions().into_iter().filter(|function| !function.is_declaration()).collect();
    let missing = |message: String| {
        let mut listed = defined.clone();
        listed.sort_by_key(|function| {
            function.linkage() != LLVMLinkage::LLVMExternalLinkage || demangled(&function.name()) != function.name()
        });
        let names: Vec<String> =
            listed.iter().take(MOST_LISTED).map(|function| format!("`{}`", demangled(&function.name()))).collect();
        let more = if defined.len() > MOST_LISTED { " and more" } else { "" };
        let listed = if names.is_empty() { "no function".to_owned() } else { names.join(", ") + more };
        Diagnostic::new(FailureKind::UndefinedSymbol, message).note(format!("the input defines {listed}"))
    };
    if let Some(name) = options.kernels.iter().find(|name| !defined.iter().any(|&function| is_named(function, name))) {
        return Err(missing(format!("there is no function `{name}` to make a kernel of")));
    }
    let is_chosen = |&function: &Node| match &options.kernels[..] {
        [] => function.string_attribute(KERNEL_MARK).is_some(),
        names => names.iter().any(|name| is_named(function, name)) || layout.is_flat && is_block(function),
    };
    let chosen: Vec<Node> = defined.iter().copied().filter(is_chosen).collect();
    if chosen.is_empty() && layout.flavour == Flavour::Host {
        return Err(missing("host IR marks no function as a kernel".to_owned())
            .help("name the kernel to `rewarp compile` with `--kernel NAME`"));
    }
    let mut named = options.by_reference.iter().filter_map(|(kernel, _)| kernel.as_ref());
    if let Some(name) = named.find(|name| !chosen.iter().any(|&function| is_named(function, name))) {
        return Err(missing(format!("there is no kernel `{name}` to pass a parameter to")));
    }
    chosen.into_iter().map(|function| entry(layout, function, options)).collect()
}

pub fn is_spir_kernel(function: Node) -> bool {
    function.string_attribute(SPIR_MARK).is_some()
}

/// Whether another kernel may enqueue this one.
fn is_block(function: Node) -> bool {
    is_spir_kernel(function) && function.users().into_iter().any(|user| user.callee() != Some(function))
}

/// Makes a kernel an ordinary function with a mark, which LLVM's verifier lets others call.
pub fn replace_convention(function: Node) {
    if !matches!(function.convention(), PTX_KERNEL | SPIR_KERNEL) {
        return;
    }
    function.add_string_attribute(KERNEL_MARK);
    if function.convention() == SPIR_KERNEL {
        function.add_string_attribute(SPIR_MARK);
    }
    let ordinary = LLVMCallConv::LLVMCCallConv as u32;
    function.set_convention(ordinary);
    function
        .users()
        .into_iter()
        .filter(|user| user.callee() == Some(function))
        .for_each(|call| call.set_convention(ordinary));
}

/// The pointers that derive from `parameter`, if all that happens through them is reading.
fn only_read(parameter: Node) -> Option<Vec<Node>> {
    let (mut derived, mut next) = (vec![parameter], 0);
    while let Some(&pointer) = derived.get(next) {
        next += 1;
        for user in pointer.users() {
            let callee = user.callee().map(Node::name).unwrap_or_default();
            match user.opcode()? {
                LLVMOpcode::LLVMGetElementPtr => derived.push(user),
                LLVMOpcode::LLVMLoad => {}
                LLVMOpcode::LLVMCall if intrinsic::is_hint(&callee) => {}
                LLVMOpcode::LLVMCall if callee.starts_with("llvm.memcpy") && user.arguments()[0] != pointer => {}
                _ => return None,
            }
        }
    }
    Some(derived)
}

impl<'m> FunctionReader<'_, '_, 'm> {
    pub fn kernel_parameters(&mut self, entry: &Entry<'m>) -> Result<()> {
        for (position, (parameter, &passing)) in self.function.parameters().into_iter().zip(&entry.passing).enumerate()
        {
            let Some(slot) = entry.kernel.parameters.get(position) else {
                let start = self.dynamic_shared_memory();
                self.values.insert(parameter, one(start));
                continue;
            };
            let address = self.b.op(Op::Address(Symbol::Parameter(position as u32)), &[], Type::I32);
            let pointer = Pointer { address, access: Access::plain(Space::Parameter, slot.align) };
            let values = match (passing, only_read(parameter).filter(|_| passing == Passing::Pointee)) {
                (_, Some(derived)) => {
                    self.in_parameters.extend(derived);
                    one(address)
                }
                (Passing::Pointee, None) => {
                    self.private_copy(parameter, (Space::Parameter, address), slot.size.into(), slot.align)?;
                    continue;
                }
                (Passing::Value, None) => self.load(pointer, parameter.ty())?,
                (Passing::SharedStart | Passing::SharedOffset, None) => {
                    let (start, offset) =
                        (self.dynamic_shared_memory(), self.b.load(pointer.access, address, Type::I32));
                    one(self.b.add(start, offset))
                }
            };
            self.values.insert(parameter, values);
        }
        Ok(())
    }

    fn dynamic_shared_memory(&mut self) -> rewarp_ir::Value {
        const NAME: &str = "$dynamic_shared";
        let symbol = self.reader.named_variable(NAME.to_owned(), |module| {
            let (name, storage) = (NAME.to_owned(), Storage::DynamicShared);
            module.variables.push(VariableData {
                name,
                storage,
                size: 0,
                align: 16,
                initial: Vec::new(),
                addresses: Vec::new(),
            })
        });
        self.address(symbol, Space::Shared, Space::Shared)
    }
}
