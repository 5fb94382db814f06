//! Accesses in which each lane has several consecutive elements: a short vector for each lane, and a transposition.
//!
//! That is quicker than a gather or scatter for each element.

use rewarp_ir::{Machine, Op, Type, Value, Values};

use super::Widener;
use super::memory::Transfer;
use crate::frame::host_access;

/// A lane's host address, as a value and a constant.
pub(super) type Place = (Value, i64);

pub(super) fn lie_end_to_end(places: &[Place], transfer: &Transfer) -> bool {
    let size = i64::from(transfer.ty.bytes()) * transfer.count as i64;
    places.windows(2).all(|pair| pair[1] == (pair[0].0, pair[0].1 + size))
}

impl Widener<'_, '_> {
    pub(super) fn has_records(&self, transfer: &Transfer) -> bool {
        transfer.count.is_power_of_two() && (2..=self.group.lanes).contains(&transfer.count) && self.is_full()
    }

    /// Whether to use [`Self::by_records`], which is many instructions to compile.
    pub(super) fn spends_on_records(&mut self, transfer: &Transfer) -> bool {
        let width = self.group.width();
        let spends = self.has_records(transfer) && !self.is_last_resort() && self.record_budget >= width;
        self.record_budget -= if spends { width } else { 0 };
        spends
    }

    /// For a load, gives each element's vector.
    pub(super) fn by_records(&mut self, places: &[Place], part: usize, transfer: &Transfer) -> Values {
        let (lanes, count) = (self.group.lanes, transfer.count);
        let places = places.chunks(lanes / count);
        let Some(stored) = &transfer.stored else {
            let chunks = places.map(|places| self.load_records(places, transfer)).collect();
            return self.transpose(chunks, true);
        };
        let elements = stored.iter().map(|vectors| vectors[part]).collect();
        let chunks = self.transpose(elements, false);
        places.zip(chunks).for_each(|(places, chunk)| self.store_records(places, chunk, transfer));
        Values::new()
    }

    /// Each round makes two vectors of each two. Either it `parts` even elements from odd, or it interleaves them.
    fn transpose(&mut self, mut vectors: Values, parts: bool) -> Values {
        let (lanes, pairs) = (self.group.lanes, vectors.len() / 2);
        let source = |half: usize, lane: usize| {
            if parts { 2 * lane + half } else { lane % 2 * lanes + (half * lanes + lane) / 2 }
        };
        let picks = [0, 1].map(|half| (0..lanes).map(|lane| Some(source(half, lane))).collect::<Vec<_>>());
        for _ in 0..vectors.len().ilog2() {
            let shuffle = |index: usize| {
                let (pair, half) = if parts { (index % pairs, index / pairs) } else { (index / 2, index % 2) };
                let sources = if parts { [2 * pair, 2 * pair + 1] } else { [pair, pair + pairs] };
                self.pick(&sources.map(|source| vectors[source]), &picks[half])
            };
            vectors = (0..2 * pairs).map(shuffle).collect();
        }
        vectors
    }

    fn load_records(&mut self, places: &[Place], transfer: &Transfer) -> Value {
        let length = places.len() * transfer.count;
        if lie_end_to_end(places, transfer) {
            let start = self.b.add(places[0].0, places[0].1);
            return self.b.load(host_access(1), start, transfer.ty.with_lanes(length as u8));
        }
        let (low, high) = places.split_at(places.len() / 2);
        let halves = [low, high].map(|places| self.load_records(places, transfer));
        self.slice(halves, 0..length)
    }

    fn store_records(&mut self, places: &[Place], vector: Value, transfer: &Transfer) {
        if lie_end_to_end(places, transfer) {
            let start = self.b.add(places[0].0, places[0].1);
            return self.b.store(host_access(1), start, vector);
        }
        let length = places.len() / 2 * transfer.count;
        for (index, places) in places.chunks(places.len() / 2).enumerate() {
            let half = self.slice([vector; 2], index * length..(index + 1) * length);
            self.store_records(places, half, transfer);
        }
    }

    /// Some lanes of two vectors, taken end to end.
    fn slice(&mut self, [first, second]: [Value; 2], lanes: std::ops::Range<usize>) -> Value {
        let ty = self.b.ty(first).with_lanes(lanes.len() as u8);
        let places = self.b.func.constant_lanes(Type::I32, lanes.map(|lane| lane as u64));
        self.b.op(Op::Machine(Machine::Shuffle), &[first, second, places], ty)
    }
}
