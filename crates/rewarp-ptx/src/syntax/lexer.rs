//! Cuts text into tokens, on demand.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Name,
    /// A directive, modifier or selector, with its dot.
    Dotted,
    Number,
    /// With its quotes.
    String,
    /// Punctuation, an operator, or a character that PTX does not have.
    Sign,
    End,
}

#[derive(Clone, Copy, Debug)]
pub struct Token<'a> {
    pub kind: Kind,
    pub text: &'a str,
    pub start: usize,
    pub line: u32,
}

impl Token<'_> {
    pub fn span(&self) -> Range<usize> {
        self.start..self.start + self.text.len()
    }
}

#[derive(Clone, Copy)]
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
    line: u32,
}

const IN_NAME: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || byte == b'_' || byte == b'$';
        byte += 1;
    }
    table
};

const BYTE_ORDER_MARK: &str = "\u{feff}";

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str, at: usize, line: u32) -> Lexer<'a> {
        let skipped = if text[at..].starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        Lexer { text, at: at + skipped, line }
    }

    /// Zero past the end.
    fn byte(&self, at: usize) -> u8 {
        self.text.as_bytes().get(at).copied().unwrap_or(0)
    }

    fn in_name(&self, at: usize) -> bool {
        IN_NAME[usize::from(self.byte(at))]
    }

    fn end_of_name(&self, mut at: usize) -> usize {
        while self.in_name(at) {
            at += 1;
        }
        at
    }

    pub fn token(&mut self) -> Token<'a> {
        self.skip_blanks();
        let start = self.at;
        let (kind, end) = match (self.byte(start), self.byte(start + 1)) {
            _ if start == self.text.len() => (Kind::End, start),
            (b'0'..=b'9', _) => (Kind::Number, self.end_of_number(start)),
            (b'.', b'0'..=b'9') if !self.in_name(start.wrapping_sub(1)) => (Kind::Number, self.end_of_number(start)),
            (b'.', _) if self.in_name(start + 1) => (Kind::Dotted, self.end_of_dotted(start)),
            (b'%', _) if self.in_name(start + 1) => (Kind::Name, self.end_of_name(start + 1)),
            _ if self.in_name(start) => (Kind::Name, self.end_of_name(start)),
            (b'"', _) => self.end_of_string(start).map_or((Kind::Sign, start + 1), |end| (Kind::String, end)),
            (b'<' | b'>' | b'=' | b'!', b'=') | (b'<', b'<') | (b'>', b'>') | (b'&', b'&') | (b'|', b'|') => {
                (Kind::Sign, start + 2)
            }
            // A comment that is never closed.
            (b'/', b'*') => {
                self.at = self.text.len();
                return Token { kind: Kind::Sign, text: &self.text[start..start + 2], start, line: self.line };
            }
            _ => (Kind::Sign, self.text.ceil_char_boundary(start + 1)),
        };
        self.at = end;
        Token { kind, text: &self.text[start..end], start, line: self.line }
    }

    fn skip_blanks(&mut self) {
        loop {
            match self.byte(self.at) {
                b' ' | b'\t' | b'\r' | 0x0b | 0x0c => self.at += 1,
                b'\n' => (self.at, self.line) = (self.at + 1, self.line + 1),
                b'/' if self.byte(self.at + 1) == b'/' => self.skip_line(),
                b'#' if self.is_line_marker() => self.skip_line(),
                b'/' if self.byte(self.at + 1) == b'*' => {
                    let Some((comment, _)) = self.text[self.at + 2..].split_once("*/") else { return };
                    self.line += comment.matches('\n').count() as u32;
                    self.at += comment.len() + 4;
                }
                _ => return,
            }
        }
    }

    fn skip_line(&mut self) {
        let rest = &self.text.as_bytes()[self.at..];
        self.at += rest.iter().position(|byte| matches!(byte, b'\n' | b'\r')).unwrap_or(rest.len());
    }

    /// What C's preprocessor leaves behind: `#line 5 "a.ptx"`, or the same without the word.
    fn is_line_marker(&self) -> bool {
        let rest = self.text[self.at + 1..].trim_start_matches([' ', '\t']);
        rest.starts_with("line") || rest.starts_with(|first: char| first.is_ascii_digit())
    }

    fn end_of_dotted(&self, start: usize) -> usize {
        let mut end = self.end_of_name(start + 1);
        while self.byte(end) == b':' && self.byte(end + 1) == b':' {
            end = self.end_of_name(end + 2);
        }
        end
    }

    fn end_of_number(&self, start: usize) -> usize {
        let mut end = self.end_of_name(start);
        if self.byte(start) == b'0' && matches!(self.byte(start + 1) | 0x20, b'x' | b'f' | b'd' | b'b') {
            return end;
        }
        if self.byte(end) == b'.' {
            end = self.end_of_name(end + 1);
        }
        if self.byte(end - 1) | 0x20 == b'e' && matches!(self.byte(end), b'+' | b'-') {
            end = self.end_of_name(end + 1);
        }
        end
    }

    fn end_of_string(&self, start: usize) -> Option<usize> {
        let mut at = start + 1;
        loop {
            match self.byte(at) {
                b'"' => return Some(at + 1),
                b'\n' | 0 => return None,
                b'\\' if matches!(self.byte(at + 1), b'"' | b'\\') => at += 2,
                _ => at += 1,
            }
        }
    }
}
