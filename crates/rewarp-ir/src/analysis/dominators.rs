//! The dominator tree, by Lengauer and Tarjan's method, whose time is nearly linear on any graph.

use cranelift_entity::SecondaryMap;

use super::Cfg;
use crate::Block;

#[derive(Clone, Default)]
struct Node {
    parent: Option<Block>,
    /// The place in reverse postorder.
    rank: u32,
    /// The subtree is `first..first + size` in preorder.
    first: u32,
    size: u32,
}

pub struct Dominators {
    nodes: SecondaryMap<Block, Node>,
}

impl Dominators {
    pub fn new(cfg: &Cfg) -> Dominators {
        let mut tree = Dominators { nodes: SecondaryMap::new() };
        for (rank, &block) in cfg.order.iter().enumerate() {
            tree.nodes[block] = Node { parent: None, rank: rank as u32, first: 0, size: 1 };
        }
        for (block, parent) in immediate_dominators(cfg) {
            tree.nodes[block].parent = Some(parent);
        }
        for &block in cfg.order.iter().rev() {
            if let Some(parent) = tree.nodes[block].parent {
                tree.nodes[parent].size += tree.nodes[block].size;
            }
        }
        let mut next_free: SecondaryMap<Block, u32> = SecondaryMap::new();
        for &block in &cfg.order {
            if let Some(parent) = tree.nodes[block].parent {
                tree.nodes[block].first = next_free[parent];
                next_free[parent] += tree.nodes[block].size;
            }
            next_free[block] = tree.nodes[block].first + 1;
        }
        tree
    }

    /// The immediate dominator.
    pub fn parent(&self, block: Block) -> Option<Block> {
        self.nodes[block].parent
    }

    /// A block dominates itself.
    pub fn dominates(&self, above: Block, below: Block) -> bool {
        let above = &self.nodes[above];
        (above.first..above.first + above.size).contains(&self.nodes[below].first)
    }

    /// The nearest block that dominates both.
    pub fn common(&self, mut a: Block, mut b: Block) -> Block {
        while a != b {
            let later = if self.nodes[a].rank > self.nodes[b].rank { &mut a } else { &mut b };
            *later = self.nodes[*later].parent.expect("only the entry has no dominator, and it comes first");
        }
        a
    }

    /// The blocks in an order in which each subtree is contiguous and starts with its root.
    pub fn preorder(&self, cfg: &Cfg) -> Vec<Block> {
        let mut order = cfg.order.clone();
        order.sort_by_key(|&block| self.nodes[block].first);
        order
    }
}

/// Numbers the blocks depth first. Gives them by number, the number of the block that found each, and their numbers.
fn search(cfg: &Cfg) -> (Vec<Block>, Vec<usize>, SecondaryMap<Block, usize>) {
    let mut successors: SecondaryMap<Block, smallvec::SmallVec<[Block; 2]>> = SecondaryMap::new();
    for &block in &cfg.order {
        cfg.predecessors[block].iter().for_each(|&from| successors[from].push(block));
    }
    let (mut blocks, mut finders, mut numbers) = (Vec::new(), Vec::new(), SecondaryMap::with_default(NONE));
    let mut pending = vec![(cfg.order[0], 0)];
    while let Some((block, finder)) = pending.pop() {
        if numbers[block] == NONE {
            numbers[block] = blocks.len();
            pending.extend(successors[block].iter().map(|&next| (next, blocks.len())));
            blocks.push(block);
            finders.push(finder);
        }
    }
    (blocks, finders, numbers)
}

const NONE: usize = usize::MAX;

/// The part of the search's tree that has been worked through, with its paths shortened. Blocks go by number.
struct Forest {
    ancestors: Vec<usize>,
    semidominators: Vec<usize>,
    /// The block with the earliest semidominator on the way up to the ancestor.
    best: Vec<usize>,
    path: Vec<usize>,
}

impl Forest {
    /// The block with the earliest semidominator on the way up from `start`, leaving out the root.
    fn best_above(&mut self, start: usize) -> usize {
        let mut at = start;
        while self.ancestors[at] != NONE && self.ancestors[self.ancestors[at]] != NONE {
            self.path.push(at);
            at = self.ancestors[at];
        }
        while let Some(at) = self.path.pop() {
            let above = self.ancestors[at];
            if self.semidominators[self.best[above]] < self.semidominators[self.best[at]] {
                self.best[at] = self.best[above];
            }
            self.ancestors[at] = self.ancestors[above];
        }
        self.best[start]
    }
}

/// Each block but the entry, with its immediate dominator.
fn immediate_dominators(cfg: &Cfg) -> impl Iterator<Item = (Block, Block)> {
    let (blocks, finders, numbers) = search(cfg);
    let (count, own) = (blocks.len(), Vec::from_iter(0..blocks.len()));
    let mut forest = Forest { ancestors: vec![NONE; count], semidominators: own.clone(), best: own, path: Vec::new() };
    // Linked lists of the blocks that each block semidominates.
    let (mut first, mut next, mut parents) = (vec![NONE; count], vec![NONE; count], vec![0; count]);
    for at in (1..count).rev() {
        for &from in &cfg.predecessors[blocks[at]] {
            let best = forest.best_above(numbers[from]);
            forest.semidominators[at] = forest.semidominators[at].min(forest.semidominators[best]);
        }
        next[at] = std::mem::replace(&mut first[forest.semidominators[at]], at);
        forest.ancestors[at] = finders[at];
        let mut waiting = std::mem::replace(&mut first[finders[at]], NONE);
        while waiting != NONE {
            let best = forest.best_above(waiting);
            let is_deferred = forest.semidominators[best] < forest.semidominators[waiting];
            parents[waiting] = if is_deferred { best } else { finders[at] };
            waiting = next[waiting];
        }
    }
    (1..count).map(move |at| {
        if parents[at] != forest.semidominators[at] {
            parents[at] = parents[parents[at]];
        }
        (blocks[at], blocks[parents[at]])
    })
}
