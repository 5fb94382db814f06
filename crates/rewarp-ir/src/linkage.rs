//! How OpenCL's formats declare a function to the outside. Inside, its values are scalars like any others.

use rewarp_abi::ImageType;
use rustc_hash::FxHashMap;

use crate::{FunctionId, Type, VariableId};

/// A type that only an OpenCL device can look into. Its value is an `I64`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Opaque {
    Image(ImageType),
    Sampler,
    Event,
    DeviceEvent,
    Queue,
    ReserveId,
    Pipe { writes: bool },
}

/// In the order of SPIR's numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressSpace {
    Private,
    Global,
    Constant,
    Local,
    Generic,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Declared {
    Void,
    Scalar(Type),
    Half,
    Opaque(Opaque),
    /// Its value is a generic address.
    Pointer(AddressSpace, Box<Declared>),
    /// A pointer whose pointee the call copies.
    ByValue {
        space: AddressSpace,
        size: u64,
        align: u32,
    },
    /// The address of a kernel that the device may enqueue.
    Block,
    Vector(Box<Declared>, u32),
    Array(Box<Declared>, u64),
    Struct {
        fields: Vec<Declared>,
        is_packed: bool,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Prototype {
    pub params: Vec<Declared>,
    pub result: Declared,
}

/// Who defines a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Export,
    /// Other modules may define it too, and the linker keeps one.
    Merged,
    Import,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// With the size of sub-group that it requires.
    Kernel(Option<u32>),
    Function(Link),
    /// A built-in that has its symbol in SPIR, and is this instruction in SPIR-V, with this execution scope.
    Instruction(&'static str, Option<u32>),
    /// Reads the built-in variable of its name.
    Query,
    /// Gives a kernel or an exported function its parameters.
    Arguments,
    /// Takes what an exported function returns.
    Result,
}

/// What a module that only OpenCL's formats can hold shows to the outside.
///
/// In such a module every pointer is a generic address. A kernel or an exported function is a kernel of the IR, which
/// calls for its [`Role::Arguments`].
#[derive(Clone, Debug, Default)]
pub struct Linkage {
    /// What other targets lack, such as "pipes".
    pub feature: &'static str,
    pub functions: FxHashMap<FunctionId, (Role, Prototype)>,
    pub variables: FxHashMap<VariableId, (Link, AddressSpace)>,
    /// For a kernel and one of [`PARAMETER_METADATA`], the source's text for each parameter.
    pub metadata: FxHashMap<(FunctionId, &'static str), Vec<String>>,
}

/// What `clGetKernelArgInfo` reports beside the parameters' names and spaces.
pub const PARAMETER_METADATA: [&str; 2] = ["kernel_arg_type", "kernel_arg_type_qual"];

impl Linkage {
    pub fn new(feature: &'static str) -> Linkage {
        Linkage { feature, ..Linkage::default() }
    }
}

impl Declared {
    pub fn bytes_in(space: AddressSpace) -> Declared {
        Declared::Pointer(space, Declared::Scalar(Type::I8).into())
    }

    /// Of a vector, an array or a structure.
    pub fn members(&self) -> Option<Vec<&Declared>> {
        match self {
            Declared::Vector(lane, count) => Some(vec![lane; *count as usize]),
            Declared::Array(element, count) => Some(vec![element; *count as usize]),
            Declared::Struct { fields, .. } => Some(fields.iter().collect()),
            _ => None,
        }
    }

    /// The types of the values that stand for it.
    pub fn leaves(&self) -> Vec<Type> {
        match self {
            _ if let Some(members) = self.members() => members.into_iter().flat_map(Declared::leaves).collect(),
            Declared::Void => Vec::new(),
            Declared::Scalar(ty) => vec![*ty],
            Declared::Half => vec![Type::I16],
            _ => vec![Type::I64],
        }
    }
}
