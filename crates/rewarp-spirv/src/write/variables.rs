//! Variables in global memory, and their initialisers. Constant memory is global memory too, since it has generic
//! addresses and the host may write it.

use rewarp_abi::VariableKind;
use rewarp_ir::{AddressIn, Diagnostic, Module, Storage, Symbol, Type, VariableData, VariableId};
use rspirv::dr::Operand;
use rspirv::spirv::{Decoration, Op, StorageClass, Word};

use super::boundary::storage_class;
use super::output::{Output, ids};
use super::undefined;
use crate::Outcome;

/// An instruction has under 65,536 words.
const RUN_BYTES: usize = 60_000;
const MEMBER_LIMIT: usize = 16_383;
const CHAIN_LIMIT: u32 = 256;

impl Output {
    /// `depth` counts the initialisers that led here.
    pub fn global(&mut self, module: &Module, id: VariableId, depth: u32) -> Outcome<Word> {
        let data = &module.variables[id];
        match self.variables.get(&id) {
            Some(&Some(known)) => {
                self.interface.push((known, false));
                return Ok(known);
            }
            None if depth < CHAIN_LIMIT => self.variables.insert(id, None),
            _ => return Err(refusal(data, "its initialiser leads back to it, or through too many others")),
        };
        let linked = module.linkage.as_ref().and_then(|linkage| linkage.variables.get(&id));
        match data.storage {
            Storage::External(_) if linked.is_none() => return Err(undefined("variable", &data.name)),
            Storage::Device(VariableKind::Texture | VariableKind::Surface) => {
                return Err(refusal(data, "it is a texture or a surface"));
            }
            _ => {}
        }
        let (mut pieces, mut end) = (Vec::new(), 0);
        for address in whole_addresses(data, module.pointer_type().bytes() as u8)? {
            self.bytes(&data.initial, end, address.offset, &mut pieces);
            pieces.push((self.ty(module.pointer_type()), self.address(module, address, depth)?));
            end = address.offset + u64::from(address.bytes);
        }
        self.bytes(&data.initial, end, data.size.max(1), &mut pieces);
        let (ty, initial) = match pieces[..] {
            [only] => only,
            _ if pieces.len() > MEMBER_LIMIT => return Err(refusal(data, "its initialiser has too many addresses")),
            _ => {
                let (types, values): (Vec<Word>, Vec<Word>) = pieces.into_iter().unzip();
                let ty = self.unique(Op::TypeStruct, None, ids(&types));
                self.decorate(ty, Decoration::CPacked, None);
                let op = if data.addresses.is_empty() { Op::ConstantComposite } else { Op::SpecConstantComposite };
                (ty, self.unique(op, Some(ty), ids(&values)))
            }
        };
        let class = linked.map_or(StorageClass::CrossWorkgroup, |&(_, space)| storage_class(space));
        let variable =
            self.variable(class, ty, data.align, (!matches!(data.storage, Storage::External(_))).then_some(initial));
        match linked {
            Some(&(link, _)) => self.link(variable, &data.name, link)?,
            None => self.name(variable, &data.name),
        }
        self.variables.insert(id, Some(variable));
        Ok(variable)
    }

    /// The type and the value of an array of these bytes.
    pub fn byte_array(&mut self, bytes: &[u8]) -> (Word, Word) {
        let ty = self.array(Type::I8, bytes.len() as u64);
        let elements: Vec<Word> = bytes.iter().map(|&byte| self.constant(Type::I8, byte.into())).collect();
        (ty, self.declare(Op::ConstantComposite, Some(ty), ids(&elements)))
    }

    /// Appends arrays for `start..end` of a variable whose first bytes are `initial`.
    fn bytes(&mut self, initial: &[u8], start: u64, end: u64, pieces: &mut Vec<(Word, Word)>) {
        let given = initial.get(start as usize..initial.len().min(end as usize)).unwrap_or_default();
        let given = &given[..given.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)];
        pieces.extend(given.chunks(RUN_BYTES).map(|run| self.byte_array(run)));
        if let zeros @ 1.. = end.saturating_sub(start + given.len() as u64) {
            let ty = self.array(Type::I8, zeros);
            pieces.push((ty, self.declare(Op::ConstantNull, Some(ty), Vec::new())));
        }
    }

    fn address(&mut self, module: &Module, address: AddressIn, depth: u32) -> Outcome<Word> {
        let size = module.pointer_type();
        let target = match address.target {
            Symbol::Variable(id) => self.global(module, id, depth + 1)?,
            Symbol::Function(id) => {
                return Ok(self.constant(size, id.number().wrapping_add_signed(address.addend)));
            }
            Symbol::Local(_) | Symbol::Parameter(_) => unreachable!("initialisers name only functions and variables"),
        };
        let ty = Some(self.ty(size));
        let operation =
            |op, operands: &[Word]| [vec![Operand::LiteralSpecConstantOpInteger(op)], ids(operands)].concat();
        let start = self.declare(Op::SpecConstantOp, ty, operation(Op::ConvertPtrToU, &[target]));
        if address.addend == 0 {
            return Ok(start);
        }
        let addend = self.constant(size, address.addend as u64 & size.ones());
        Ok(self.declare(Op::SpecConstantOp, ty, operation(Op::IAdd, &[start, addend])))
    }
}

fn refusal(data: &VariableData, reason: &str) -> Diagnostic {
    Diagnostic::unsupported(format!("SPIR-V cannot hold the variable `{}`: {reason}", data.name))
}

/// The addresses in order, with those that were given byte by byte put together.
fn whole_addresses(data: &VariableData, bytes: u8) -> Outcome<Vec<AddressIn>> {
    let (mut parts, mut whole) = (data.addresses.clone(), Vec::<AddressIn>::new());
    parts.sort_by_key(|part| part.offset);
    for part in parts {
        let next_of = |last: &AddressIn| AddressIn {
            offset: last.offset + u64::from(last.bytes),
            bytes: part.bytes,
            shift: 8 * last.bytes,
            ..*last
        };
        match whole.last_mut() {
            Some(last) if last.bytes < bytes && part == next_of(last) => last.bytes += part.bytes,
            _ => whole.push(part),
        }
    }
    let is_whole = whole.iter().all(|address| address.bytes == bytes && address.shift == 0);
    if is_whole { Ok(whole) } else { Err(refusal(data, "its initialiser has only a part of an address")) }
}
