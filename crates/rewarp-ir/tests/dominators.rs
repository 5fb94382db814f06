//! The dominator tree agrees with the definition, on random graphs.

use rewarp_ir::analysis::{Cfg, Dominators};
use rewarp_ir::{Block, Builder, Function, Type};
use rewarp_testing::Random;

fn is_reached_without(func: &Function, wanted: Block, removed: Block) -> bool {
    let (mut seen, mut pending) = (vec![removed], vec![func.entry]);
    while let Some(block) = pending.pop() {
        if !seen.contains(&block) {
            seen.push(block);
            pending.extend(func.successors(block));
        }
    }
    seen[1..].contains(&wanted)
}

#[test]
fn a_block_dominates_those_that_cannot_be_reached_without_it() {
    let mut random = Random(1);
    for _ in 0..2000 {
        let mut func = Function::new(&[Type::I1]);
        let (entry, condition) = (func.entry, func.blocks[func.entry].params[0]);
        let blocks: Vec<Block> = (0..=random.below(24)).map(|_| func.add_block()).collect();
        for &block in blocks.iter().chain([&entry]) {
            let first = random.pick(&blocks);
            let second = if random.one_in(3) { first } else { random.pick(&blocks) };
            Builder::new(&mut func, block).branch(condition, first, second);
        }
        let cfg = Cfg::new(&func);
        let dominators = Dominators::new(&cfg);
        for (&above, &below) in cfg.order.iter().flat_map(|above| cfg.order.iter().map(move |below| (above, below))) {
            assert_eq!(dominators.dominates(above, below), !is_reached_without(&func, below, above), "{func}");
        }
    }
}
