//! Errors in the input: what, where, and what to do about it.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use rewarp_abi::FailureKind;

/// The most of a line to show on each side of the place.
const CONTEXT_BYTES: usize = 200;

#[derive(Clone, Debug, PartialEq)]
pub struct Diagnostic {
    pub kind: FailureKind,
    pub message: String,
    excerpt: Option<Box<Excerpt>>,
    footers: Vec<Footer>,
}

#[derive(Clone, Debug, PartialEq)]
struct Excerpt {
    file: String,
    line: usize,
    text: String,
    span: Range<usize>,
}

#[derive(Clone, Debug, PartialEq)]
enum Footer {
    Note(String),
    Help(String),
}

impl Diagnostic {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Diagnostic {
        let diagnostic = Diagnostic { kind, message: message.into(), excerpt: None, footers: Vec::new() };
        match kind {
            FailureKind::Internal => diagnostic.help("this is a bug in rewarp; please report it, with the input"),
            _ => diagnostic,
        }
    }

    pub fn invalid(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(FailureKind::InvalidSource, message)
    }

    pub fn unsupported(message: impl Into<String>) -> Diagnostic {
        Diagnostic::new(FailureKind::Unsupported, message)
    }

    /// Points at the bytes `span` of `text`, the contents of `file`. This scans the text.
    pub fn at(mut self, file: &str, text: &str, span: Range<usize>) -> Diagnostic {
        let at = text.floor_char_boundary(span.start);
        let line_start = text[..at].rfind('\n').map_or(0, |newline| newline + 1);
        let line_end = text[at..].find(['\r', '\n']).map_or(text.len(), |length| at + length);
        let start = line_start.max(text.floor_char_boundary(at.saturating_sub(CONTEXT_BYTES)));
        let end = line_end.min(text.floor_char_boundary(at + CONTEXT_BYTES));
        self.excerpt = Some(Box::new(Excerpt {
            file: file.to_owned(),
            line: text[..at].matches('\n').count() + 1,
            text: text[start..end].to_owned(),
            span: at - start..text.floor_char_boundary(span.end).clamp(at, end) - start,
        }));
        self
    }

    pub fn note(mut self, note: impl Into<String>) -> Diagnostic {
        self.footers.push(Footer::Note(note.into()));
        self
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.footers.push(Footer::Help(help.into()));
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let excerpt = self.excerpt.iter().map(|excerpt| {
            Snippet::source(&excerpt.text)
                .path(&excerpt.file)
                .line_start(excerpt.line)
                .annotation(AnnotationKind::Primary.span(excerpt.span.clone()))
        });
        let footers = self.footers.iter().map(|footer| match footer {
            Footer::Note(text) => Level::NOTE.message(text),
            Footer::Help(text) => Level::HELP.message(text),
        });
        let group = Group::with_title(Level::ERROR.primary_title(&self.message)).elements(excerpt).elements(footers);
        f.write_str(&Renderer::plain().render(&[group]))
    }
}

impl std::error::Error for Diagnostic {}
