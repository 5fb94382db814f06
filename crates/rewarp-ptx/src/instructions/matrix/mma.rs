//! `mma`, dense and sparse.

use rewarp_ir::Diagnostic;

use super::fragment::{Element, Shape, is_row_major, mismatch};
use super::product;
use super::quad_pairs;
use super::sparse::Sparsity;
use crate::Result;
use crate::lower::Lowering;
use crate::syntax::{Instruction, Ty};

pub fn multiply<'a>(l: &mut Lowering<'a>, inst: &Instruction<'a>) -> Result<()> {
    inst.needs(".sync")?;
    inst.needs(".aligned")?;
    let is_sparse = inst.has_any(&[".sp", ".sp::ordered_metadata"]);
    let (shape, layouts) = (Shape::take(inst)?, [is_row_major(inst)?, is_row_major(inst)?]);
    let [d, a, b, c] = [Element::take(inst)?, Element::take(inst)?, Element::take(inst)?, Element::take(inst)?];
    let ([result, left, right, addend], _) = inst.at_least(if is_sparse { 2 } else { 0 })?;
    if !d.accumulates(a, b) || !c.accumulates(a, b) {
        return Err(mismatch(inst));
    }
    if (shape, a, is_sparse) == (Shape { m: 8, n: 8, k: 4 }, Element::HALF, false) {
        let (left, right, addends) = (a.read(l, left, 4)?, b.read(l, right, 4)?, c.read(l, addend, 8)?);
        let sums = quad_pairs::multiply(&mut l.b, layouts, [d, c], [&left, &right, &addends]);
        return d.write(l, result, &sums);
    }

    // The stored part of a row fills one register in each lane of a group, or two.
    let stored = if is_sparse { shape.k / 2 } else { shape.k };
    let fits = match (shape.m, stored * a.bits(), a) {
        (8, 128, Element::Integer { .. }) | (8, 256, Element::DOUBLE) => !is_sparse,
        (16, 128 | 256, _) => a != Element::DOUBLE && !(is_sparse && (a.bits() == 1 || shape.k % 2 == 1)),
        _ => false,
    };
    if !fits || shape.n != 8 || layouts != [true, false] {
        return Err(mismatch(inst));
    }
    let (left, right) = (a.read(l, left, shape.m * stored / 32)?, b.read(l, right, shape.k / 4)?);
    let addends = c.read(l, addend, shape.m / 4)?;
    let mut sparsity = None;
    if is_sparse {
        let [.., metadata, selector] = inst.exactly::<6>()?;
        let metadata = l.read(metadata, Ty::B32)?;
        let found = Sparsity::new(&mut l.b, a, left.len() / a.depth(), metadata, selector.integer()?);
        sparsity = Some(found.ok_or_else(|| Diagnostic::invalid("the sparsity selector is too large for this shape"))?);
    }
    let sums = product::multiply(&mut l.b, inst, (shape, a), [&left, &right, &addends], sparsity)?;
    d.write(l, result, &sums)
}
