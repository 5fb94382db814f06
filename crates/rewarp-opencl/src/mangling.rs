//! The part of the Itanium C++ mangling that built-ins use.

use rewarp_ir::Opaque;

use crate::Class;
use crate::image::handle_named;

/// How Intel's compiler names the mathematics that it may bound the error of.
const ACCURATE: &str = "llvm.fpbuiltin.";
/// Declarations nest a few levels at most.
const DEPTH_LIMIT: u32 = 16;

/// A parameter's type; for a pointer, what it points to.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Declared {
    pub class: Class,
    pub bytes: u32,
    pub is_pointer: bool,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Demangled<'a> {
    pub name: &'a str,
    /// Where the name or a template says; otherwise `Signed`.
    pub result: Class,
    /// As far as they could be read.
    pub parameters: Vec<Declared>,
}

pub(crate) fn demangle(symbol: &str) -> Option<Demangled<'_>> {
    let Some(rest) = symbol.strip_prefix("_Z") else {
        let is_builtin = symbol == "printf" || symbol.starts_with("__") || symbol.starts_with(ACCURATE);
        return is_builtin.then(|| Demangled {
            name: plain_name(symbol),
            result: Class::Signed,
            parameters: Vec::new(),
        });
    };
    let mut parser = Parser { rest, substitutions: Vec::new(), template: Vec::new() };
    let whole = parser.name()?;
    let suffixes = [("_Ru", Class::Unsigned), ("_Rhalf", Class::Half), ("_RDF16b", Class::BFloat)];
    let mut result = suffixes.iter().find(|suffix| whole.contains(suffix.0)).map_or(Class::Signed, |suffix| suffix.1);
    if parser.eat("I") {
        parser.substitutions.push(Declared::default());
        parser.template = parser.list(0).unwrap_or_default();
        // A template's result comes before its parameters.
        result = parser.declared(0).unwrap_or_default().class;
    }
    Some(Demangled { name: plain_name(whole), result, parameters: std::iter::from_fn(|| parser.declared(0)).collect() })
}

/// Drops the prefixes of SPIR-V's spelling in LLVM IR, and the result type that it appends to some names.
fn plain_name(name: &str) -> &str {
    if let Some(rest) = name.strip_prefix(ACCURATE) {
        return rest.split('.').next().unwrap_or(rest);
    }
    let Some(name) = name.strip_prefix("__spirv_") else { return name };
    let name = name.strip_prefix("ocl_").unwrap_or(name);
    if name.contains("Convert") { name } else { name.split("_R").next().unwrap_or(name).trim_end_matches('_') }
}

struct Parser<'a> {
    rest: &'a str,
    substitutions: Vec<Declared>,
    template: Vec<Declared>,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Option<usize> {
        let (digits, rest) = self.rest.split_at(self.rest.bytes().take_while(u8::is_ascii_digit).count());
        self.rest = rest;
        digits.parse().ok()
    }

    fn name(&mut self) -> Option<&'a str> {
        let length = self.number()?;
        let (name, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(name)
    }

    /// The number in `S_`, `S0_`, `T_` and so on, after the letter.
    fn position(&mut self) -> Option<usize> {
        let (digits, rest) = self.rest.split_once('_')?;
        self.rest = rest;
        if digits.is_empty() { Some(0) } else { usize::from_str_radix(digits, 36).ok()?.checked_add(1) }
    }

    /// Types up to an `E`.
    fn list(&mut self, depth: u32) -> Option<Vec<Declared>> {
        let mut list = Vec::new();
        while !self.eat("E") {
            list.push(self.declared(depth + 1)?);
        }
        Some(list)
    }

    fn declared(&mut self, depth: u32) -> Option<Declared> {
        use Class::{BFloat, Float, Half, Signed, Unsigned};
        #[rustfmt::skip]
        const BASIC: [(&str, Class, u32); 20] = [
            ("v", Signed, 0), ("z", Signed, 0), ("b", Unsigned, 1), ("c", Signed, 1), ("a", Signed, 1),
            ("h", Unsigned, 1), ("s", Signed, 2), ("t", Unsigned, 2), ("i", Signed, 4), ("j", Unsigned, 4),
            ("l", Signed, 8), ("m", Unsigned, 8), ("x", Signed, 8), ("y", Unsigned, 8), ("f", Float, 4),
            ("d", Float, 8), ("Dh", Half, 2), ("DF16_", Half, 2),
            ("DF16b", BFloat, 2), ("u6__bf16", BFloat, 2),
        ];
        if depth > DEPTH_LIMIT {
            return None;
        }
        if let Some(&(_, class, bytes)) = BASIC.iter().find(|(code, ..)| self.eat(code)) {
            return Some(Declared { class, bytes, is_pointer: false });
        }
        if self.eat("S") {
            let position = self.position()?;
            return self.substitutions.get(position).copied();
        }
        let declared = self.compound(depth + 1)?;
        self.substitutions.push(declared);
        Some(declared)
    }

    fn compound(&mut self, depth: u32) -> Option<Declared> {
        if self.eat("P") || self.eat("R") {
            Some(Declared { is_pointer: true, ..self.declared(depth)? })
        } else if self.eat("U7_Atomic") {
            self.declared(depth)
        } else if self.eat("Dv") {
            let lanes = u8::try_from(self.number()?).ok()?;
            self.eat("_");
            let lane = self.declared(depth)?;
            Some(Declared { bytes: lane.bytes.checked_mul(u32::from(lanes).next_power_of_two())?, ..lane })
        } else if self.eat("T") {
            let position = self.position()?;
            self.template.get(position).copied()
        } else if self.eat("N") {
            while !self.eat("E") {
                if self.eat("S") {
                    self.position()?;
                } else {
                    self.name()?;
                    self.substitutions.push(Declared::default());
                }
            }
            self.substitutions.pop()
        } else if self.rest.starts_with(['U', 'r', 'V', 'K']) {
            if self.eat("U") {
                self.name()?;
            }
            self.rest = self.rest.trim_start_matches(['r', 'V', 'K']);
            self.declared(depth)
        } else {
            Some(Declared {
                class: opaque_named(self.name()?).map_or(Class::Signed, Class::Opaque),
                ..Declared::default()
            })
        }
    }
}

/// Reads `ocl_image2d_ro`, for instance.
fn opaque_named(name: &str) -> Option<Opaque> {
    let name = name.strip_prefix("ocl_")?;
    let accesses = [("_ro", "read_only"), ("_wo", "write_only"), ("_rw", "read_write")];
    let stated = accesses.iter().find_map(|(suffix, access)| Some((name.strip_suffix(suffix)?, *access)));
    let (name, access) = stated.unwrap_or((name, ""));
    handle_named(&format!("{name}_t"), access)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(symbol: &str) -> (&str, Vec<(Class, u32)>) {
        let function = demangle(symbol).unwrap();
        (function.name, function.parameters.iter().map(|declared| (declared.class, declared.bytes)).collect())
    }

    #[test]
    fn reads_classes_through_pointers_vectors_and_substitutions() {
        use Class::{Float, Signed, Unsigned};
        assert_eq!(read("_Z3maxDv3_jS_"), ("max", vec![(Unsigned, 16); 2]));
        assert_eq!(read("_Z10atomic_minPU3AS1Vjj"), ("atomic_min", vec![(Unsigned, 4); 2]));
        assert_eq!(read("_Z11atomic_loadPU3AS4VU7_Atomicm"), ("atomic_load", vec![(Unsigned, 8)]));
        assert_eq!(read("_Z17__spirv_ocl_frexpDv2_fPU3AS4Dv2_i"), ("frexp", vec![(Float, 8), (Signed, 8)]));
        assert_eq!(
            read("_Z17__spirv_GroupIAddIjET_N5__spv5Scope4FlagEjS0_"),
            ("GroupIAdd", vec![(Signed, 0), (Unsigned, 4), (Unsigned, 4)])
        );
    }

    #[test]
    fn rejects_what_is_not_mangled() {
        for symbol in ["sin", "_Z", "_Z9sin", "_Z1é"] {
            assert_eq!(demangle(symbol), None, "{symbol}");
        }
    }
}
