//! The statements of a function's body.

use super::lexer::Kind;
use super::{Declaration, Instruction, LineDirective, Linkage, Parser, Prototype, Token};
use crate::{Result, limits};

#[derive(Debug)]
pub enum Statement<'a> {
    /// `{`. The body's own braces count.
    Open,
    Close(Token<'a>),
    Label(Token<'a>),
    Declarations(Vec<Declaration<'a>>),
    Prototype(Token<'a>, Prototype),
    /// `.branchtargets` or `.calltargets`.
    Targets(Token<'a>, Vec<String>),
    Line(LineDirective<'a>),
    Instruction(Instruction<'a>),
}

impl<'a> Parser<'a> {
    /// From a body's `{` to its `}`.
    pub fn body(&mut self) -> Result<Vec<Statement<'a>>> {
        self.expect("{")?;
        let mut statements = vec![Statement::Open];
        let (mut depth, mut targets) = (1, 0);
        while depth > 0 {
            match self.token.text {
                "{" => {
                    depth += 1;
                    let brace = self.advance();
                    self.check(brace, &limits::NESTING, depth)?;
                    statements.push(Statement::Open);
                }
                "}" => {
                    depth -= 1;
                    statements.push(Statement::Close(self.advance()));
                }
                ";" => drop(self.advance()),
                ".pragma" => {
                    self.advance();
                    self.pragma()?;
                }
                _ => statements.push(self.statement(&mut targets)?),
            }
        }
        Ok(statements)
    }

    /// `targets` measures the names that ranges have stood for so far.
    fn statement(&mut self, targets: &mut u64) -> Result<Statement<'a>> {
        if self.eat(".loc") {
            return self.line_directive().map(Statement::Line);
        }
        if self.linkage() != Linkage::Private || self.next_state_space().is_some() {
            return self.declarations().map(Statement::Declarations);
        }
        if self.token.kind != Kind::Name || self.second().text != ":" {
            return self.instruction().map(Statement::Instruction);
        }
        let label = self.advance();
        self.advance();
        if self.at(".callprototype") {
            let prototype = self.header()?.prototype();
            self.expect(";")?;
            Ok(Statement::Prototype(label, prototype))
        } else if self.eat(".branchtargets") || self.eat(".calltargets") {
            Ok(Statement::Targets(label, self.list(";", |parser| parser.targets(targets))?.concat()))
        } else {
            Ok(Statement::Label(label))
        }
    }

    /// A name, or a range of them such as `L<3>`.
    fn targets(&mut self, total: &mut u64) -> Result<Vec<String>> {
        let name = self.name()?;
        let Some(count) = self.range()? else { return Ok(vec![name.text.to_owned()]) };
        *total += u64::from(count) * name.text.len() as u64;
        self.check(name, &limits::OPERATIONS, *total)?;
        Ok((0..count).map(|number| format!("{}{number}", name.text)).collect())
    }
}
