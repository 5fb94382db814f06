//! What a SPIR module shows to the outside, when it is to stay in OpenCL's formats; and OpenCL's opaque types.

use llvm_sys::{LLVMLinkage, LLVMOpcode};
use rewarp_abi::ImageType;
use rewarp_ir::{
    AddressSpace, Body, Declared, Diagnostic, FunctionData, FunctionId, Kernel, Link, Opaque, PARAMETER_METADATA,
    Prototype, Role, Signature, VariableId,
};
use rewarp_opencl::{export, feature_of, feature_of_type, handle_named, import, opaque_parameter, plain_name};
use rustc_hash::FxHashSet;

use super::handle::{Node, Shape, Ty};
use super::kernel::is_spir_kernel;
use super::layout::{Flavour, Layout};
use super::{Reader, Result, Site, demangled};

/// Reads `target("spirv.Image", void, dim, depth, arrayed, multisampled, sampled, format, access)` and the like.
pub fn opaque_type(ty: Ty) -> Option<Opaque> {
    let text = matches!(ty.shape(), Shape::Handle).then(|| ty.text())?;
    let numbers: Vec<u8> = text.split([',', ')']).filter_map(|number| number.trim().parse().ok()).collect();
    Some(match (text.split('"').nth(1)?, &numbers[..]) {
        ("spirv.Image" | "spirv.SignedImage", &[dim @ (0..=2 | 5), depth, arrayed, samples, _, _, access @ 0..=2]) => {
            Opaque::Image(ImageType {
                dim,
                depth: depth == 1,
                arrayed: arrayed == 1,
                multisampled: samples == 1,
                access,
            })
        }
        ("spirv.Pipe", &[access]) => Opaque::Pipe { writes: access == 1 },
        ("spirv.Sampler", _) => Opaque::Sampler,
        ("spirv.Event", _) => Opaque::Event,
        ("spirv.DeviceEvent", _) => Opaque::DeviceEvent,
        ("spirv.Queue", _) => Opaque::Queue,
        ("spirv.ReserveId", _) => Opaque::ReserveId,
        _ => return None,
    })
}

/// What a kernel's metadata of this kind says about a parameter.
pub fn parameter_text(function: Node, kind: &str, position: usize) -> Option<String> {
    function.metadata(kind)?.operands().get(position)?.as_string()
}

/// Older compilers pass opaque types as pointers, and samplers as integers. A kernel's metadata may say what they are.
fn described(function: Node, position: usize) -> Option<Opaque> {
    let word = |kind| parameter_text(function, kind, position);
    let access = word("kernel_arg_access_qual").unwrap_or_default();
    if word("kernel_arg_type_qual").is_some_and(|qualifiers| qualifiers.contains("pipe")) {
        return Some(Opaque::Pipe { writes: access == "write_only" });
    }
    ["kernel_arg_base_type", "kernel_arg_type"].into_iter().find_map(|kind| handle_named(&word(kind)?, &access))
}

/// Otherwise the mangled name of a function that the value reaches does.
fn inferred(function: Node, parameter: Node, position: usize) -> Option<Opaque> {
    const STEPS: usize = 256;
    if let Some(opaque) = opaque_parameter(&function.name(), position) {
        return Some(opaque);
    }
    let (mut pending, mut seen) = (vec![parameter], FxHashSet::default());
    while let Some(value) = pending.pop().filter(|_| seen.len() < STEPS) {
        for user in value.users().into_iter().filter(|&user| seen.insert((value, user))) {
            let operands = user.operands();
            if let Some(callee) = user.callee().filter(|callee| callee.is_function()) {
                let Some(at) = operands.iter().position(|&operand| operand == value) else { continue };
                match opaque_parameter(&callee.name(), at) {
                    None => pending.extend(callee.parameters().get(at)),
                    found => return found,
                }
            } else if user.opcode() == Some(LLVMOpcode::LLVMStore)
                && operands[1].opcode() == Some(LLVMOpcode::LLVMAlloca)
            {
                pending.extend(operands[1].users().into_iter().filter(|it| it.opcode() == Some(LLVMOpcode::LLVMLoad)));
            }
        }
    }
    None
}

/// The opaque type of a function's parameter, however the module spells it.
pub fn opaque_parameter_of(layout: Layout, function: Node, parameter: Node, position: usize) -> Option<Opaque> {
    match parameter.ty().shape() {
        _ if layout.flavour != Flavour::Spir || function.by_value_type(position).is_some() => None,
        Shape::Pointer(_) => described(function, position).or_else(|| inferred(function, parameter, position)),
        Shape::Int(32) => described(function, position).filter(|&opaque| opaque == Opaque::Sampler),
        _ => opaque_type(parameter.ty()),
    }
}

/// What the module uses that only an OpenCL device has.
pub fn feature(layout: Layout) -> Option<&'static str> {
    let of = |function: Node| {
        if function.is_declaration() {
            return feature_of(plain_name(&function.name())).filter(|_| !function.users().is_empty());
        }
        let parameters = if is_spir_kernel(function) { function.parameters() } else { Vec::new() };
        (0..).zip(parameters).find_map(|(at, it)| feature_of_type(opaque_parameter_of(layout, function, it, at)?))
    };
    (layout.flavour == Flavour::Spir).then(|| layout.unit.functions().into_iter().find_map(of))?
}

/// `None` if no other module can name the global.
fn link(global: Node) -> Option<Link> {
    use LLVMLinkage::*;
    match global.linkage() {
        _ if global.is_declaration() => Some(Link::Import),
        LLVMExternalLinkage => Some(Link::Export),
        LLVMWeakAnyLinkage | LLVMWeakODRLinkage | LLVMCommonLinkage => Some(Link::Merged),
        // Whoever calls such a function has a copy, so only one that is there for its own sake is kept.
        LLVMLinkOnceAnyLinkage | LLVMLinkOnceODRLinkage if !global.is_function() || global.users().is_empty() => {
            Some(Link::Merged)
        }
        _ => None,
    }
}

fn address_space(number: u32) -> AddressSpace {
    use AddressSpace::*;
    [Private, Global, Constant, Local, Generic].get(number as usize).copied().unwrap_or(Global)
}

impl<'m> Layout<'m> {
    fn declared(self, ty: Ty<'m>) -> Result<Declared> {
        Ok(match ty.shape() {
            Shape::Void => Declared::Void,
            Shape::Half => Declared::Half,
            Shape::Int(1 | 8 | 16 | 32 | 64) | Shape::Float | Shape::Double => Declared::Scalar(self.leaf(ty)?.ty()),
            Shape::Pointer(number) => Declared::bytes_in(address_space(number)),
            Shape::Handle if let Some(opaque) = opaque_type(ty) => Declared::Opaque(opaque),
            Shape::Vector(lane, 1) => self.declared(lane)?,
            Shape::Vector(lane, count @ (2..=4 | 8 | 16)) if !matches!(lane.shape(), Shape::Pointer(_)) => {
                Declared::Vector(self.declared(lane)?.into(), count)
            }
            Shape::Array(element, count @ 1..) => Declared::Array(self.declared(element)?.into(), count),
            Shape::Struct(fields) => Declared::Struct {
                fields: fields.into_iter().map(|field| self.declared(field)).collect::<Result<_>>()?,
                is_packed: ty.is_packed(),
            },
            _ => {
                let message = format!("a value of the type `{}` cannot pass between OpenCL's modules", ty.text());
                return Err(
                    Diagnostic::unsupported(message).help("pass a pointer to it, or make the function `internal`")
                );
            }
        })
    }

    fn prototype(self, function: Node<'m>) -> Result<Prototype> {
        if function.value_type().is_variadic() {
            return Err(Diagnostic::unsupported("a function with variable arguments cannot be imported or exported"));
        }
        let checked = |ty| self.types(ty).and_then(|_| self.declared(ty));
        let parameter = |(position, parameter): (usize, Node<'m>)| {
            Ok(match (parameter.ty().shape(), function.by_value_type(position)) {
                (Shape::Pointer(number), pointee @ Some(_)) => {
                    let (size, align) = self.pointee(function, position, pointee);
                    Declared::ByValue { space: address_space(number), size, align }
                }
                _ if let Some(opaque) = opaque_parameter_of(self, function, parameter, position) => {
                    Declared::Opaque(opaque)
                }
                _ => checked(parameter.ty())?,
            })
        };
        let params = function.parameters().into_iter().enumerate().map(parameter).collect::<Result<_>>()?;
        Ok(Prototype { params, result: checked(function.return_type())? })
    }
}

impl<'m> Reader<'_, 'm> {
    /// Makes the kernel `id` call `function`.
    pub fn expose(&mut self, id: FunctionId, function: Node<'m>, role: Role) -> Result<()> {
        self.site = Some(Site { within: function, position: None });
        let prototype = self.layout.prototype(function)?;
        self.site = None;
        let callee = self.function(function)?;
        for kind in PARAMETER_METADATA {
            let texts: Option<Vec<String>> =
                (0..prototype.params.len()).map(|position| parameter_text(function, kind, position)).collect();
            if let (Some(linkage), Some(texts)) = (&mut self.module.linkage, texts) {
                linkage.metadata.insert((id, kind), texts);
            }
        }
        export(&mut self.module, id, callee, role, prototype);
        Ok(())
    }

    pub fn add_exports(&mut self) -> Result<()> {
        let is_exported = |global: &Node| {
            link(*global).is_some_and(|link| link != Link::Import) && !global.name().starts_with("llvm.")
        };
        for function in self.layout.unit.functions().into_iter().filter(is_exported) {
            if let Some(link) =
                link(function).filter(|_| !is_spir_kernel(function) && !self.kernels.contains_key(&function))
            {
                let (name, signature, kernel) = (function.name(), Signature::default(), Some(Kernel::default()));
                let id = self.module.functions.push(FunctionData { name, signature, kernel, body: Body::External });
                self.expose(id, function, Role::Function(link))?;
            }
        }
        let is_global = |variable: &Node| !matches!(variable.ty().shape(), Shape::Pointer(3));
        self.layout
            .unit
            .variables()
            .into_iter()
            .filter(is_exported)
            .filter(is_global)
            .try_for_each(|it| self.variable(it).map(drop))
    }

    pub fn import(&mut self, function: Node<'m>) -> Result<FunctionId> {
        let name = function.name();
        if name.contains("__spirv_") {
            return Err(Diagnostic::unsupported(format!("the built-in `{}` is not supported", demangled(&name))));
        }
        Ok(import(&mut self.module, &name, Role::Function(Link::Import), self.layout.prototype(function)?))
    }

    pub fn link_variable(&mut self, node: Node<'m>, id: VariableId) {
        let space = match node.ty().shape() {
            Shape::Pointer(3) => return,
            Shape::Pointer(2) => AddressSpace::Constant,
            _ => AddressSpace::Global,
        };
        if let (Some(linkage), Some(link)) = (&mut self.module.linkage, link(node).filter(|_| self.options.linkable)) {
            linkage.variables.insert(id, (link, space));
        }
    }
}
