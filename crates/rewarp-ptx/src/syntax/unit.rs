//! Scans one module for what it declares. Bodies are only skimmed, for the names and variables in them.

use rewarp_ir::{Diagnostic, Kernel};
use rustc_hash::FxHashMap;

use super::lexer::Kind;
use super::{DebugNames, Declaration, Linkage, Parser, Prototype, StateSpace, Token};
use crate::{Result, Source, limits};

/// The special registers that start with this locate the shared memory that a device sets aside in each block, where
/// cooperative groups keep their scratch space. Here it is a variable, which only its users pay for.
pub const RESERVED_REGISTERS: &str = "%reserved_smem_offset_";
pub const RESERVED_SHARED: &str = "__rewarp_reserved_shared";
pub const RESERVED_BYTES: u64 = 288;

/// One module, before linking. Items are named by their places in `items`.
#[derive(Default)]
pub struct Unit<'a> {
    pub target: u32,
    pub items: Vec<Item<'a>>,
    /// The names at module scope.
    pub names: FxHashMap<&'a str, usize>,
    /// The variables that functions declare, by where their names are in the text.
    pub inner_variables: FxHashMap<usize, usize>,
    pub debug: DebugNames,
}

pub struct Item<'a> {
    pub name: Token<'a>,
    pub linkage: Linkage,
    pub definition: Definition<'a>,
}

pub enum Definition<'a> {
    /// With the item that each address in its initialiser names.
    Variable(Declaration<'a>, Vec<usize>),
    Function {
        prototype: Prototype,
        kernel: Option<Kernel>,
        body: Option<Skimmed<'a>>,
    },
    Alias(usize),
}

pub struct Skimmed<'a> {
    /// The `.entry` or `.func`.
    pub start: Token<'a>,
    pub references: Vec<usize>,
    pub local_bytes: u32,
}

impl Item<'_> {
    pub fn is_defined(&self) -> bool {
        match &self.definition {
            Definition::Variable(..) => self.linkage != Linkage::External,
            Definition::Function { body, .. } => body.is_some(),
            Definition::Alias(_) => true,
        }
    }

    pub fn is_variable(&self) -> bool {
        matches!(self.definition, Definition::Variable(..))
    }
}

impl<'a> Unit<'a> {
    pub fn scan(source: &'a Source) -> Result<Unit<'a>> {
        limits::IMAGE_BYTES.check(source.text.len() as u64)?;
        let mut scan = Scan {
            parser: Parser::new(source, 0, 1),
            unit: Unit::default(),
            has_percent_names: false,
            has_no_doubles: false,
        };
        scan.version()?;
        while scan.parser.token.kind != Kind::End {
            scan.directive()?;
        }
        for item in scan.unit.items.iter_mut().filter(|item| source.is_standalone && item.is_defined()) {
            item.linkage = Linkage::Private;
        }
        Ok(scan.unit)
    }
}

struct Scan<'a> {
    parser: Parser<'a>,
    unit: Unit<'a>,
    /// Unless some item's name starts with `%`, skimming need not look up registers.
    has_percent_names: bool,
    has_no_doubles: bool,
}

impl<'a> Scan<'a> {
    fn version(&mut self) -> Result<()> {
        if self.parser.eat(".version") {
            return self.parser.eat_kind(Kind::Number).map(drop).ok_or_else(|| self.parser.expected("a version"));
        }
        Err(self.parser.expected("`.version`").note("every PTX module starts with it"))
    }

    fn directive(&mut self) -> Result<()> {
        let parser = &mut self.parser;
        if parser.eat(".target") {
            self.target()
        } else if parser.eat(".address_size") {
            let size = parser.token;
            if parser.count()? == 64 {
                return Ok(());
            }
            Err(parser.blame(size, Diagnostic::unsupported("addresses must have 64 bits").help("build with `-m64`")))
        } else if parser.eat(".file") {
            parser.file_directive(&mut self.unit.debug)
        } else if parser.eat(".section") {
            parser.section(&mut self.unit.debug)
        } else if parser.eat(".pragma") {
            parser.pragma()
        } else if parser.eat(".alias") {
            self.alias()
        } else {
            let linkage = parser.linkage();
            if parser.at(".entry") || parser.at(".func") {
                return self.function(linkage);
            }
            if matches!(
                parser.next_state_space(),
                Some(StateSpace::Register | StateSpace::Parameter | StateSpace::Local)
            ) {
                let message = format!("`{}` variables belong inside a function", parser.token.text);
                return Err(parser.invalid(parser.token, message));
            }
            for declaration in parser.declarations()? {
                let item = self.variable(linkage, declaration, &FxHashMap::default())?;
                self.declare(item)?;
            }
            Ok(())
        }
    }

    fn target(&mut self) -> Result<()> {
        loop {
            let token = self.parser.name()?;
            let number = token.text.strip_prefix("sm_").or(token.text.strip_prefix("compute_"));
            match number.and_then(|number| number.trim_end_matches(['a', 'f']).parse().ok()) {
                Some(architecture) => self.unit.target = architecture,
                None if matches!(token.text, "debug" | "texmode_unified" | "texmode_independent") => {}
                None if token.text == "map_f64_to_f32" => self.refuse_doubles(token)?,
                None => return Err(self.parser.invalid(token, format!("unknown target `{}`", token.text))),
            }
            if !self.parser.eat(",") {
                return Ok(());
            }
        }
    }

    /// The first GPUs computed doubles as floats, which changes nothing in a module that has none.
    fn refuse_doubles(&mut self, option: Token) -> Result<()> {
        let mut rest = self.parser;
        while !self.has_no_doubles && rest.token.kind != Kind::End {
            if rest.advance().text == ".f64" {
                let refusal = Diagnostic::unsupported("`map_f64_to_f32` is not supported in a module that uses `.f64`");
                return Err(self.parser.blame(option, refusal.help("compile for sm_13 or later")));
            }
        }
        self.has_no_doubles = true;
        Ok(())
    }

    fn alias(&mut self) -> Result<()> {
        let alias = self.parser.name()?;
        self.parser.expect(",")?;
        let original = self.parser.name()?;
        self.parser.expect(";")?;
        let (alias_item, original_item) = (self.lookup(alias)?, self.lookup(original)?);
        if !matches!(self.unit.items[original_item].definition, Definition::Function { body: Some(_), .. }) {
            return Err(self.parser.invalid(original, "an alias must stand for a function that is defined above it"));
        }
        let linkage = self.unit.items[alias_item].linkage;
        self.declare(Item { name: alias, linkage, definition: Definition::Alias(original_item) }).map(drop)
    }

    fn lookup(&self, name: Token) -> Result<usize> {
        let item = self.unit.names.get(name.text).copied();
        item.ok_or_else(|| self.parser.invalid(name, format!("`{}` is not declared", name.text)))
    }

    fn declare(&mut self, item: Item<'a>) -> Result<usize> {
        self.has_percent_names |= item.name.text.starts_with('%');
        let index = *self.unit.names.entry(item.name.text).or_insert(self.unit.items.len());
        match self.unit.items.get_mut(index) {
            None => self.unit.items.push(item),
            Some(old) if old.is_variable() != item.is_variable() || old.is_defined() && item.is_defined() => {
                return Err(self.parser.invalid(item.name, format!("`{}` is defined twice", item.name.text)));
            }
            Some(old) if item.is_defined() => *old = item,
            Some(_) => {}
        }
        Ok(index)
    }

    fn variable(
        &mut self,
        linkage: Linkage,
        declaration: Declaration<'a>,
        inner: &FxHashMap<&str, usize>,
    ) -> Result<Item<'a>> {
        let name = declaration.name;
        let itself = self.unit.names.get(name.text).copied().unwrap_or(self.unit.items.len());
        let targets = declaration.initialiser.addresses.iter().map(|address| match inner.get(address.target.text) {
            Some(&item) => Ok(item),
            None if address.target.text == name.text => Ok(itself),
            None => self.lookup(address.target),
        });
        let targets = targets.collect::<Result<_>>()?;
        Ok(Item { name, linkage, definition: Definition::Variable(declaration, targets) })
    }

    fn function(&mut self, linkage: Linkage) -> Result<()> {
        let start = self.parser.token;
        let header = self.parser.header()?;
        let item = |body| {
            let definition = Definition::Function { prototype: header.prototype(), kernel: header.kernel(), body };
            Item { name: header.name, linkage, definition }
        };
        self.declare(item(None))?;
        if !self.parser.eat(";") {
            let body = self.skim(start)?;
            self.declare(item(Some(body)))?;
        }
        Ok(())
    }

    fn skim(&mut self, start: Token<'a>) -> Result<Skimmed<'a>> {
        let open = self.parser.token;
        self.parser.expect("{")?;
        let mut body = Skimmed { start, references: Vec::new(), local_bytes: 0 };
        let mut inner = FxHashMap::default();
        let (mut depth, mut previous) = (1usize, Kind::Sign);
        while depth > 0 {
            if self.parser.token.kind == Kind::Dotted
                && !matches!(previous, Kind::Dotted | Kind::Name)
                && matches!(self.parser.token.text, ".local" | ".shared" | ".const" | ".global" | ".extern")
            {
                self.inner_declarations(&mut body, &mut inner)?;
                continue;
            }
            let token = self.parser.advance();
            previous = token.kind;
            match (token.kind, token.text.as_bytes()) {
                (Kind::End, _) => return Err(self.parser.invalid(open, "this `{` is never closed")),
                (Kind::Sign, b"{") => depth += 1,
                (Kind::Sign, b"}") => depth -= 1,
                (Kind::Name, _) if token.text.starts_with(RESERVED_REGISTERS) => {
                    body.references.push(self.reserved_shared(token)?);
                }
                (Kind::Name, [b'%', ..]) if !self.has_percent_names => {}
                (Kind::Name, _) if self.parser.token.kind != Kind::Dotted => {
                    body.references.extend(self.unit.names.get(token.text));
                }
                _ => {}
            }
        }
        body.references.sort_unstable();
        body.references.dedup();
        Ok(body)
    }

    fn reserved_shared(&mut self, register: Token<'a>) -> Result<usize> {
        if let Some(&item) = self.unit.names.get(RESERVED_SHARED) {
            return Ok(item);
        }
        let name = Token { text: RESERVED_SHARED, ..register };
        let declaration = Declaration::shared_bytes(name, RESERVED_BYTES);
        self.declare(Item { name, linkage: Linkage::Weak, definition: Definition::Variable(declaration, Vec::new()) })
    }

    fn inner_declarations(&mut self, body: &mut Skimmed, inner: &mut FxHashMap<&'a str, usize>) -> Result<()> {
        let linkage = self.parser.linkage();
        for declaration in self.parser.declarations()? {
            let name = declaration.name;
            if declaration.space == StateSpace::Local {
                let end = u64::from(body.local_bytes.next_multiple_of(declaration.align)) + declaration.size();
                self.parser.check(name, &limits::LOCAL_BYTES, end)?;
                body.local_bytes = end as u32;
            } else if !matches!(declaration.space, StateSpace::Register | StateSpace::Parameter) {
                let index = self.unit.items.len();
                inner.insert(name.text, index);
                let item = self.variable(linkage, declaration, inner)?;
                self.unit.items.push(item);
                self.unit.inner_variables.insert(name.start, index);
                body.references.push(index);
            }
        }
        Ok(())
    }
}
