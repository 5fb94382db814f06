//! Shares the numbers `0..count` among the seats.
//!
//! Each seat starts on its own contiguous range, the same one each time, so that its data is still in its core's cache.
//! It claims pieces that take a few tens of microseconds, and goes on to the others' ranges when its own is empty.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::{Outcome, Turn};
use crate::{now, runtime};

/// The aim for one piece, in nanoseconds.
const PIECE: u64 = 30_000;
/// Below this, claiming a piece would cost as much as doing it.
const SHORTEST_PIECE: u64 = 1000;
/// The remaining time above which waking more workers pays.
const WORTH_WAKING: u64 = 60_000;

/// Padded to a cache line, but not aligned to one, which would make it slow to allocate.
#[repr(C, align(16))]
struct Share {
    next: AtomicU64,
    end: u64,
    _padding: [u64; 6],
}

pub(crate) struct Ranges {
    /// Empty if there is only one item.
    shares: Box<[Share]>,
    count: u64,
    unfinished: AtomicU64,
}

impl Ranges {
    pub fn new(count: u64) -> Ranges {
        let parts = if count == 1 { 0 } else { count.min(runtime().settings.threads as u64) };
        let bound = |part: u64| (u128::from(count) * u128::from(part) / u128::from(parts)) as u64;
        let shares =
            (0..parts).map(|part| Share { next: AtomicU64::new(bound(part)), end: bound(part + 1), _padding: [0; 6] });
        Ranges { shares: shares.collect(), count, unfinished: AtomicU64::new(count) }
    }

    pub fn has_work(&self) -> bool {
        match self.count {
            1 => self.unfinished.load(Relaxed) == 1,
            _ => self.shares.iter().any(|share| share.next.load(Relaxed) < share.end),
        }
    }

    pub fn is_divisible(&self) -> bool {
        self.count > 1
    }

    /// Does pieces until none is left, or the turn is overtaken.
    /// `cost` is the nanoseconds of one item, or zero if unknown, and is kept up to
    /// date. Once `work` returns false, what remains is skipped.
    pub fn run(&self, turn: &mut Turn, cost: &mut u64, mut work: impl FnMut(&mut Turn, Range<u64>) -> bool) -> Outcome {
        let mut time = now();
        if self.count == 1 {
            work(turn, 0..1);
            *cost = (now() - time).max(1);
            self.unfinished.store(0, Relaxed);
            return Outcome::Finished;
        }
        let (mut finished, mut called, mut wanted, mut outcome) = (0, false, true, Outcome::Exhausted);
        let own = turn.seat % self.shares.len();
        'shares: for share in self.shares[own..].iter().chain(&self.shares[..own]) {
            while let left @ 1.. = share.end.saturating_sub(share.next.load(Relaxed)) {
                if finished > 0 && turn.is_overtaken() {
                    outcome = Outcome::Overtaken;
                    break 'shares;
                }
                if !called && (*cost == 0 || cost.saturating_mul(self.count - finished) > WORTH_WAKING) {
                    called = true;
                    turn.call_for_help();
                }
                let items_in = |time: u64| time.checked_div(*cost).unwrap_or(1).max(1);
                // Pieces shrink towards the end of a range, in case its items turn out to be slow.
                let size = if wanted { (left / 2).clamp(items_in(SHORTEST_PIECE), items_in(PIECE)) } else { left };
                let start = share.next.fetch_add(size, Relaxed).min(share.end);
                let end = share.end.min(start + size);
                finished += end - start;
                if wanted && start < end {
                    wanted = work(turn, start..end);
                    let before = std::mem::replace(&mut time, now());
                    *cost = ((time - before) / (end - start)).max(*cost / 2).max(1);
                }
            }
        }
        let last = finished > 0 && self.unfinished.fetch_sub(finished, AcqRel) == finished;
        if last { Outcome::Finished } else { outcome }
    }
}
