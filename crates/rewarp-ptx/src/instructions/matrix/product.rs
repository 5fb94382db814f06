//! `D = A * B + C`, for fragments in the usual layout.

use rewarp_ir::{Binary, Builder, Op, Product, Step, Type, Value, Values, Warp};

use super::fragment::{Element, Shape};
use super::sparse::Sparsity;
use crate::Result;
use crate::instructions::arithmetic::saturating;
use crate::instructions::real::ROUNDINGS;
use crate::syntax::Instruction;

/// How one product is added to a sum.
fn step(inst: &Instruction, factor: Element) -> Result<Step> {
    Ok(match factor {
        Element::DOUBLE => inst.pick(ROUNDINGS).flatten().map_or(Step::Fma, Step::RoundedFma),
        Element::Real(_) => Step::Fma,
        Element::Integer { bits: 1, .. } => {
            inst.needs(".popc")?;
            Step::Count(inst.one_of(&[(".xor", Binary::Xor), (".and", Binary::And)])?)
        }
        Element::Integer { .. } => Step::Multiply,
    })
}

/// The operands are unpacked.
pub fn multiply(
    b: &mut Builder,
    inst: &Instruction,
    (shape, factor): (Shape, Element),
    [left, right, addends]: [&[Value]; 3],
    sparsity: Option<Sparsity>,
) -> Result<Values> {
    let (down, depth) = (shape.m / 8, factor.depth());
    let product = Product { down: down as u8, across: (shape.n / 8) as u8, step: step(inst, factor)? };
    let saturates = product.step == Step::Multiply && inst.has(".satfinite");
    let initial = if saturates { vec![b.constant(Type::I32, 0); addends.len()] } else { addends.to_vec() };
    // A's registers go down the matrix first.
    let left: Vec<Value> =
        (0..down).flat_map(|row| left.chunks(depth).skip(row).step_by(down).flatten().copied()).collect();
    let mut sums = match sparsity {
        Some(sparsity) => sparsity.multiply(b, product, [&left, right, &initial]),
        None => {
            let (everyone, types) = (b.constant(Type::I32, -1), vec![b.ty(addends[0]); addends.len()]);
            b.inst(Op::Warp(Warp::Product(product)), &[&[everyone][..], &left, right, &initial].concat(), &types)
        }
    };
    if saturates {
        sums.iter_mut().zip(addends).for_each(|(sum, &addend)| *sum = saturating(b, Binary::Add, *sum, addend));
    }
    Ok(sums)
}
