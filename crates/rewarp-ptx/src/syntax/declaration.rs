//! Declarations of registers, parameters and variables.

use rewarp_ir::Diagnostic;

use super::initialiser::Initialiser;
use super::{Parser, Token, Ty};
use crate::{Result, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StateSpace {
    Register,
    Parameter,
    Local,
    Shared,
    Global,
    Managed,
    Constant,
    Texture,
    Surface,
}

/// In rising order of who wins when several modules define a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Linkage {
    Private,
    External,
    Weak,
    Common,
    Visible,
}

#[derive(Clone, Debug)]
pub struct Declaration<'a> {
    pub name: Token<'a>,
    pub space: StateSpace,
    pub ty: Ty,
    /// The elements of a vector type, or one.
    pub vector: u32,
    pub align: u32,
    /// A parameter marked `.ptr`.
    pub is_pointer: bool,
    /// The `N` of `name<N>`.
    pub range: Option<u32>,
    /// Of an array. The first is zero if it was left open.
    pub dimensions: Vec<u64>,
    pub initialiser: Initialiser<'a>,
}

impl<'a> Declaration<'a> {
    fn scalar(name: Token<'a>, space: StateSpace, ty: Ty) -> Declaration<'a> {
        let (dimensions, initialiser) = (Vec::new(), Initialiser::default());
        Declaration {
            name,
            space,
            ty,
            vector: 1,
            align: ty.bytes(),
            is_pointer: false,
            range: None,
            dimensions,
            initialiser,
        }
    }

    pub(super) fn shared_bytes(name: Token<'a>, size: u64) -> Declaration<'a> {
        Declaration { align: 16, dimensions: vec![size], ..Declaration::scalar(name, StateSpace::Shared, Ty::B8) }
    }

    /// The size of one element of the array.
    pub fn stride(&self) -> u32 {
        self.ty.bytes() * self.vector
    }

    pub fn size(&self) -> u64 {
        self.dimensions.iter().fold(self.stride().into(), |size, &length| size.saturating_mul(length))
    }
}

fn state_space(directive: &str) -> Option<StateSpace> {
    Some(match directive {
        ".reg" => StateSpace::Register,
        ".param" => StateSpace::Parameter,
        ".local" => StateSpace::Local,
        ".shared" => StateSpace::Shared,
        ".global" => StateSpace::Global,
        ".const" => StateSpace::Constant,
        _ => return None,
    })
}

impl<'a> Parser<'a> {
    pub fn linkage(&mut self) -> Linkage {
        let linkage = match self.token.text {
            ".extern" => Linkage::External,
            ".weak" => Linkage::Weak,
            ".common" => Linkage::Common,
            ".visible" => Linkage::Visible,
            _ => return Linkage::Private,
        };
        self.advance();
        linkage
    }

    pub fn next_state_space(&self) -> Option<StateSpace> {
        state_space(self.token.text)
    }

    /// A statement that declares one or more names.
    pub fn declarations(&mut self) -> Result<Vec<Declaration<'a>>> {
        let common = self.qualifiers()?;
        self.list(";", |parser| parser.declarator(common.clone()))
    }

    /// One declaration in a parameter list.
    pub fn parameter(&mut self) -> Result<Declaration<'a>> {
        if !self.at(".param") && !self.at(".reg") {
            return Err(self.expected("`.param` or `.reg`"));
        }
        let common = self.qualifiers()?;
        self.declarator(common)
    }

    fn qualifiers(&mut self) -> Result<Declaration<'a>> {
        let mut space = self.next_state_space().ok_or_else(|| self.expected("a declaration"))?;
        let first = self.advance();
        let (mut ty, mut vector, mut align, mut is_pointer) = (None, 1, None, false);
        while self.token.text.starts_with('.') {
            let token = self.advance();
            match token.text {
                // After `.ptr`, the space and the alignment describe what is pointed at.
                ".align" if is_pointer => drop(self.alignment()?),
                ".global" | ".shared" | ".const" | ".local" if is_pointer => {}
                ".align" => align = Some(self.alignment()?),
                ".ptr" => is_pointer = true,
                ".v2" => vector = 2,
                ".v4" => vector = 4,
                ".attribute" if space == StateSpace::Global => {
                    ["(", ".managed", ")"].into_iter().try_for_each(|text| self.expect(text))?;
                    space = StateSpace::Managed;
                }
                ".texref" | ".surfref" => {
                    ty = Some(Ty::U64);
                    if space == StateSpace::Global {
                        space = if token.text == ".texref" { StateSpace::Texture } else { StateSpace::Surface };
                    }
                }
                ".samplerref" => {
                    let refusal = Diagnostic::unsupported("separate samplers are not supported")
                        .help("use `.texref` in the unified texture mode, or texture objects");
                    return Err(self.blame(token, refusal));
                }
                name => match Ty::named(name) {
                    Some(named) if ty.is_none() => ty = Some(named),
                    _ => return Err(self.invalid(token, format!("`{name}` does not belong in this declaration"))),
                },
            }
        }
        let ty = ty.ok_or_else(|| self.expected("a type"))?;
        if ty == Ty::Pred && space != StateSpace::Register {
            return Err(self.invalid(first, "only a register can be a `.pred`"));
        }
        let align = align.unwrap_or(1).max(ty.bytes() * vector);
        Ok(Declaration { vector, align, is_pointer, ..Declaration::scalar(first, space, ty) })
    }

    fn alignment(&mut self) -> Result<u32> {
        let token = self.token;
        let align = self.count()?;
        self.check(token, &limits::ALIGNMENT, align.into())?;
        if align.is_power_of_two() {
            Ok(align)
        } else {
            Err(self.invalid(token, "an alignment must be a power of two"))
        }
    }

    /// The `<N>` after a name, if it is there.
    pub(super) fn range(&mut self) -> Result<Option<u32>> {
        if !self.eat("<") {
            return Ok(None);
        }
        let count = self.count()?;
        self.expect(">").map(|_| Some(count))
    }

    fn declarator(&mut self, mut declaration: Declaration<'a>) -> Result<Declaration<'a>> {
        let name = self.name()?;
        declaration.name = name;
        declaration.range = self.range()?;
        if declaration.space == StateSpace::Register {
            return Ok(declaration);
        }
        if declaration.range.is_some() {
            let refusal = Diagnostic::unsupported("a range of names is supported only for registers")
                .help("declare an array, or each variable by itself");
            return Err(self.blame(name, refusal));
        }
        while self.eat("[") {
            let is_open = declaration.dimensions.is_empty() && self.at("]");
            declaration.dimensions.push(if is_open { 0 } else { self.integer()? });
            self.check(name, &limits::NESTING, declaration.dimensions.len() as u64)?;
            self.expect("]")?;
        }
        if self.at("=") {
            if matches!(declaration.space, StateSpace::Texture | StateSpace::Surface) {
                let refusal = Diagnostic::unsupported("a texture or surface reference cannot have an initial value")
                    .help("set its properties from the host");
                return Err(self.blame(name, refusal));
            }
            if !matches!(declaration.space, StateSpace::Global | StateSpace::Managed | StateSpace::Constant) {
                return Err(self.invalid(name, "only `.global` and `.const` data can have an initial value"));
            }
            self.advance();
            self.initialiser(&mut declaration)?;
        }
        let limit = match declaration.space {
            StateSpace::Parameter => &limits::PARAMETER_BYTES,
            StateSpace::Local => &limits::LOCAL_BYTES,
            StateSpace::Shared => &limits::SHARED_BYTES,
            _ => &limits::VARIABLE_BYTES,
        };
        self.check(name, limit, declaration.size())?;
        Ok(declaration)
    }
}
