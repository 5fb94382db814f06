//! Matrices spread over a warp.

mod fragment;
mod mma;
mod product;
mod quad_pairs;
mod sparse;
mod transfer;
mod wmma;

use super::{Family, skipped};

pub const FAMILY: Family = Family {
    title: "Matrices",
    notes: "Every shape and type, dense and sparse. Products are added one by one, in `.f32` at least.",
    instructions: &[
        skipped("mma", mma::multiply),
        skipped("wmma", wmma::instruction),
        skipped("ldmatrix", transfer::load),
        skipped("movmatrix", transfer::transpose),
    ],
};
