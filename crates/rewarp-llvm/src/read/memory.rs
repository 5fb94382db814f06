//! Addresses, loads, stores and copies.

use llvm_sys::LLVMOpcode;
use rewarp_ir::{Access, Builder, LocalData, Odds, Op, Ordering, Space, Symbol, Type, Value, Values};

use super::Result;
use super::function::{FunctionReader, one};
use super::handle::{Node, Place, Shape, Ty};
use super::integer::{Int, limb_type};
use super::layout::{Lanes, Layout, Leaf};

/// The widest access of a GPU.
const WIDEST_ACCESS: u32 = 16;
/// A copy or a fill of up to this many pieces is done without a loop.
const UNROLLED_PIECES: u64 = 64;

/// An address, and how it may be accessed.
#[derive(Clone, Copy)]
pub struct Pointer {
    pub address: Value,
    pub access: Access,
}

impl Pointer {
    pub fn offset(self, b: &mut Builder, offset: u64) -> Pointer {
        if offset == 0 {
            return self;
        }
        let align = self.access.align.min(1 << offset.trailing_zeros().min(7));
        Pointer { address: b.add(self.address, offset), access: Access { align, ..self.access } }
    }

    /// Moves on by an `I64` that is a multiple of `step`.
    pub fn advance(self, b: &mut Builder, offset: Value, step: u64) -> Pointer {
        let offset = b.resize(offset, b.ty(self.address), false);
        Pointer { address: b.add(self.address, offset), access: Access { align: step as u8, ..self.access } }
    }

    pub fn load(self, b: &mut Builder, lanes: Lanes) -> Values {
        let mut loaded = Values::new();
        for (offset, ty, count) in accesses(lanes) {
            let at = self.offset(b, offset);
            loaded.extend(b.inst(Op::Load(at.access), &[at.address], &vec![ty; count]));
        }
        if is_stored_as_is(lanes) {
            return loaded;
        }
        let pieces: Vec<Int> = loaded.iter().map(|&piece| Int::of(b, piece)).collect();
        let bits = Int::concat(b, &pieces);
        lanes.of_bits(b, &bits)
    }

    pub fn store(self, b: &mut Builder, lanes: Lanes, values: &[Value]) {
        let bits = (!is_stored_as_is(lanes)).then(|| {
            let bits = lanes.to_bits(b, values);
            bits.resize(b, bits.bits.next_multiple_of(8), false)
        });
        let mut values = values.iter().copied();
        for (offset, ty, count) in accesses(lanes) {
            let at = self.offset(b, offset);
            let mut args = one(at.address);
            args.extend((0..count as u32).filter_map(|index| match &bits {
                Some(bits) => Some(bits.field(b, 8 * offset as u32 + index * ty.bits(), ty.bits()).low()),
                None => values.next(),
            }));
            b.inst(Op::Store(at.access), &args, &[]);
        }
    }
}

fn is_stored_as_is(lanes: Lanes) -> bool {
    let ty = lanes.leaf.ty();
    ty != Type::I1 && ty.bits() * lanes.leaf.values() as u32 == lanes.leaf.bits()
}

/// The accesses that cover a value: each one's offset, and its type and number of values.
fn accesses(lanes: Lanes) -> Vec<(u64, Type, usize)> {
    let (size, mut offset, mut accesses) = ((lanes.leaf.bits() * lanes.count).div_ceil(8), 0, Vec::new());
    while offset < size {
        let left = size - offset;
        let ty = if is_stored_as_is(lanes) { lanes.leaf.ty() } else { limb_type(8 << left.min(8).ilog2()) };
        let count = 1 << (left.min(WIDEST_ACCESS) / ty.bytes()).min(4).ilog2();
        accesses.push((offset.into(), ty, count as usize));
        offset += count * ty.bytes();
    }
    accesses
}

/// An integer of up to four bytes, each of which is `byte`.
fn repeated(b: &mut Builder, byte: Value, size: u64) -> Value {
    let byte = b.resize(byte, limb_type(8 * size as u32), false);
    b.mul(byte, 0x0101_0101)
}

/// Where the bytes of a copy come from.
#[derive(Clone, Copy)]
pub enum Supply {
    Memory(Pointer),
    /// The two ranges may overlap.
    Overlapping(Pointer),
    Byte(Value),
}

fn follows_counter(node: Node, depth: u32) -> bool {
    use LLVMOpcode::{LLVMAdd, LLVMMul, LLVMOr, LLVMPHI, LLVMSExt, LLVMZExt};
    match node.opcode() {
        Some(LLVMPHI) => true,
        Some(LLVMAdd | LLVMMul | LLVMOr | LLVMSExt | LLVMZExt) if depth > 0 => {
            node.operands().into_iter().any(|operand| follows_counter(operand, depth - 1))
        }
        _ => false,
    }
}

/// Splits off the term that follows a loop's counter. Added first, it is shared by threads whose other terms differ.
fn index_terms(index: Node) -> Vec<Node> {
    fn unextended(node: Node) -> Node {
        if node.opcode() == Some(LLVMOpcode::LLVMSExt) || node.is_non_negative() { node.operands()[0] } else { node }
    }
    let sum = unextended(index);
    let is_wide = sum.opcode() == Some(LLVMOpcode::LLVMAdd) && matches!(sum.ty().shape(), Shape::Int(64));
    let mut terms = if is_wide || sum.is_exact_sum() { sum.operands() } else { Vec::new() };
    let is_counter = |&term: &Node| follows_counter(term, 3);
    if terms.iter().filter(|term| is_counter(term)).count() != 1 || terms.iter().any(|term| term.as_integer().is_some())
    {
        return vec![index];
    }
    terms.sort_by_key(|term| !is_counter(term));
    terms
}

impl<'m> Layout<'m> {
    /// What a `getelementptr` adds: a constant, and indices with their scales.
    pub fn offsets(self, node: Node<'m>) -> (i64, Vec<(Node<'m>, u64)>) {
        let (mut constant, mut scaled, mut ty) = (0u64, Vec::new(), node.indexed_type());
        for (depth, index) in node.operands().into_iter().skip(1).enumerate() {
            match ty.shape() {
                _ if depth == 0 => {}
                Shape::Struct(fields) => {
                    let field = index.as_integer().or_else(|| index.element(0)?.as_integer()).unwrap_or(0) as usize;
                    (constant, ty) = (constant.wrapping_add(self.unit.field_offset(ty, field)), fields[field]);
                    continue;
                }
                Shape::Array(element, _) | Shape::Vector(element, _) => ty = element,
                _ => {}
            }
            let scale = self.unit.size_of(ty);
            match (index.as_integer(), index.ty().shape()) {
                (Some(number), Shape::Int(bits)) => {
                    let signed = (number << (64 - bits)) as i64 >> (64 - bits);
                    constant = constant.wrapping_add(scale.wrapping_mul(signed as u64));
                }
                _ => scaled.push((index, scale)),
            }
        }
        (constant as i64, scaled)
    }

    /// The size and alignment of what a pointer parameter points to.
    pub fn pointee(self, function: Node<'m>, position: usize, ty: Option<Ty<'m>>) -> (u64, u32) {
        let stated = |name| function.attribute(Place::Parameter(position), name);
        let size = ty.map(|ty| self.unit.size_of(ty)).or(stated("dereferenceable")).unwrap_or(0);
        (
            size,
            stated("align").map(|align| align.min(1 << 31) as u32).or(ty.map(|ty| self.unit.align_of(ty))).unwrap_or(1),
        )
    }
}

impl<'m> FunctionReader<'_, '_, 'm> {
    pub fn local(&mut self, size: u64, align: u32) -> Result<Pointer> {
        rewarp_ir::limits::LOCAL_BYTES.check(size)?;
        let local = self.b.func.locals.push(LocalData { size: size.max(1) as u32, align });
        let address = self.b.op(Op::Address(Symbol::Local(local)), &[], Type::I32);
        Ok(Pointer { address, access: Access::plain(Space::Local, align) })
    }

    pub fn alloca(&mut self, node: Node<'m>) -> Result<Values> {
        let (count, size) = (node.operands()[0], self.layout.unit.size_of(node.allocated_type()));
        let address = match count.as_integer() {
            Some(count) => self.local(size.saturating_mul(count), node.alignment())?.address,
            None => {
                let count = self.int(count)?.resize(&mut self.b, 32, false).low();
                let size = self.b.mul(count, size);
                self.b.op(Op::Alloca(node.alignment()), &[size], Type::I32)
            }
        };
        Ok(one(self.move_address(address, Space::Local, self.space(node)?)))
    }

    /// Makes `parameter` point to this thread's own copy of `source`.
    pub fn private_copy(&mut self, parameter: Node<'m>, source: (Space, Value), size: u64, align: u32) -> Result<()> {
        let (copy, length) = (self.local(size, align)?, self.b.constant(Type::I64, size));
        self.copy(copy, Supply::Memory(Pointer { address: source.1, access: Access::plain(source.0, align) }), length);
        let address = self.move_address(copy.address, Space::Local, self.space(parameter)?);
        self.values.insert(parameter, one(address));
        Ok(())
    }

    pub fn element_address(&mut self, node: Node<'m>) -> Result<Values> {
        let (constant, scaled) = self.layout.offsets(node);
        let (bases, count) = (self.value(node.operands()[0])?, self.lanes(node)?.count as usize);
        // The constants go last, so that neighbouring addresses share all but them.
        let split = |&base: &Value| self.b.func.split_offset(base);
        let (mut addresses, constants): (Values, Vec<u64>) = bases.iter().cycle().take(count).map(split).unzip();
        let terms = |(index, scale)| index_terms(index).into_iter().map(move |term| (term, scale));
        for (index, scale) in scaled.into_iter().flat_map(terms) {
            let indices = self.ints(index)?;
            for (lane, address) in addresses.iter_mut().enumerate() {
                let bits = self.b.ty(*address).bits();
                let index = indices[lane % indices.len()].resize(&mut self.b, bits, true).low();
                let offset = self.b.mul(index, scale);
                *address = self.b.add(*address, offset);
            }
        }
        let sums = addresses.into_iter().zip(constants);
        Ok(sums.map(|(address, earlier)| self.b.add(address, earlier.wrapping_add_signed(constant))).collect())
    }

    pub fn pointer(&mut self, node: Node<'m>, align: u32) -> Result<Pointer> {
        Ok(Pointer { address: self.scalar(node)?, access: Access::plain(self.space(node)?, align.max(1)) })
    }

    pub fn load(&mut self, pointer: Pointer, ty: Ty<'m>) -> Result<Values> {
        let fields = self.layout.fields(ty)?.into_iter();
        Ok(fields.flat_map(|(offset, lanes)| pointer.offset(&mut self.b, offset).load(&mut self.b, lanes)).collect())
    }

    pub fn load_instruction(&mut self, node: Node<'m>) -> Result<Values> {
        let source = node.operands()[0];
        if let Some(values) = self.built_in_variable(source, node)? {
            return Ok(values);
        }
        let mut pointer = self.ordered_pointer(node, source)?;
        if node.is_volatile() && !pointer.access.is_ordered() {
            pointer.access.ordering = Ordering::Volatile;
        } else if pointer.access.space == Space::Global && node.metadata("invariant.load").is_some() {
            pointer.access.ordering = Ordering::Invariant;
        }
        self.load(pointer, node.ty())
    }

    pub fn store_instruction(&mut self, node: Node<'m>) -> Result<Values> {
        let operands = node.operands();
        let (values, mut pointer) = (self.value(operands[0])?, self.ordered_pointer(node, operands[1])?);
        if node.is_volatile() && !pointer.access.is_ordered() {
            pointer.access.ordering = Ordering::Volatile;
        }
        let mut rest = &values[..];
        for (offset, lanes) in self.layout.fields(operands[0].ty())? {
            pointer.offset(&mut self.b, offset).store(&mut self.b, lanes, &rest[..lanes.values()]);
            rest = &rest[lanes.values()..];
        }
        Ok(Values::new())
    }

    /// Copies or fills `length` (`I64`) bytes.
    pub fn copy(&mut self, target: Pointer, supply: Supply, length: Value) {
        let b = &mut self.b;
        let known = b.func.as_constant(length);
        let align = match supply {
            Supply::Memory(source) | Supply::Overlapping(source) => source.access.align.min(target.access.align),
            Supply::Byte(_) => target.access.align,
        };
        // Four bytes suit both the floats and the pointers that a local copy may later be read as.
        let widest = u64::from(align.min(4));
        if let Some(length) = known.filter(|length| length / widest <= UNROLLED_PIECES) {
            // All loads come first, so the ranges may overlap.
            let (mut offset, mut pieces) = (0, Vec::new());
            while offset < length {
                let size: u64 = 1 << (length - offset).min(align.into()).min(WIDEST_ACCESS.into()).ilog2();
                let word = size.min(widest);
                let lanes = Lanes { leaf: Leaf::Int(8 * word as u32), count: (size / word) as u32 };
                let values = match supply {
                    Supply::Memory(source) | Supply::Overlapping(source) => source.offset(b, offset).load(b, lanes),
                    Supply::Byte(byte) => Values::from_elem(repeated(b, byte, word), lanes.values()),
                };
                pieces.push((offset, lanes, values));
                offset += size;
            }
            return pieces
                .into_iter()
                .for_each(|(offset, lanes, values)| target.offset(b, offset).store(b, lanes, &values));
        }
        let step = known.map_or(1, |length| widest.min(1 << length.trailing_zeros()));
        let backward = match supply {
            Supply::Overlapping(source) => {
                let [from, to] = [source, target].map(|pointer| match pointer.access.space {
                    Space::Generic => pointer.address,
                    space => b.op(Op::ToGeneric(space), &[pointer.address], Type::I64),
                });
                b.lt_u(from, to)
            }
            _ => b.constant(Type::I1, 0),
        };
        let (any, zero, last) = (b.ne(length, 0), b.constant(Type::I64, 0), b.sub(length, step));
        b.when(any, |b| {
            b.repeat(&[zero], |b, done| {
                let from_end = b.sub(last, done[0]);
                let offset = b.select(backward, from_end, done[0]);
                let piece = match supply {
                    Supply::Memory(source) | Supply::Overlapping(source) => {
                        let source = source.advance(b, offset, step);
                        b.load(source.access, source.address, limb_type(8 * step as u32))
                    }
                    Supply::Byte(byte) => repeated(b, byte, step),
                };
                let at = target.advance(b, offset, step);
                b.store(at.access, at.address, piece);
                let next = b.add(done[0], step);
                (one(next), b.lt_u(next, length))
            });
        });
    }

    /// `memcmp`: the difference between the first bytes that differ, as an `I32`.
    pub fn compare_bytes(&mut self, first: Pointer, second: Pointer, length: Value) -> Value {
        let b = &mut self.b;
        let (any, start) = (b.ne(length, 0), [b.constant(Type::I64, 0), b.constant(Type::I32, 0)]);
        let scan = |b: &mut Builder| {
            let last = b.repeat(&start, |b, state| {
                let [x, y] = [first, second].map(|pointer| {
                    let at = pointer.advance(b, state[0], 1);
                    let byte = b.load(at.access, at.address, Type::I8);
                    b.resize(byte, Type::I32, false)
                });
                let (next, difference) = (b.add(state[0], 1), b.sub(x, y));
                let (more, same) = (b.lt_u(next, length), b.eq(difference, 0));
                ([next, difference].into_iter().collect(), b.and(more, same))
            });
            one(last[1])
        };
        b.if_else(any, Odds::Unknown, scan, |_| one(start[1]))[0]
    }
}
