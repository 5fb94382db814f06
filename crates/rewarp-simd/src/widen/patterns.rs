//! Accesses whose lanes lie at known distances from a base: whole vectors and shuffles if they are dense, and else
//! one element at a time.

use rewarp_abi::Vectors;
use rewarp_ir::{Binary, Machine, Odds, Op, Type, Value, Values};

use super::Widener;
use super::memory::Transfer;
use super::records::{Place, lie_end_to_end};
use crate::frame::host_access;

/// How many times more elements a vector access may cover than it needs.
pub const SPARSEST: usize = 4;
const MOST_RUNS: usize = 4;
const LINE: i64 = 64;

/// The host addresses of one part's lanes.
#[derive(Clone, PartialEq)]
pub(super) struct Pattern {
    pub base: Value,
    pub offsets: Vec<i64>,
}

impl Widener<'_, '_> {
    /// For a load, gives each element's vectors in turn.
    pub(super) fn by_patterns(&mut self, patterns: &[Pattern], transfer: &Transfer) -> Values {
        let Some(is_aligned) = self.fills_lines(patterns, transfer) else {
            return self.by_parts(patterns, transfer, false);
        };
        self.choose(is_aligned, Odds::Likely, |this, streams| this.by_parts(patterns, transfer, streams))
    }

    /// If a store may stream and covers runs of whole cache lines, whether each starts on a line.
    fn fills_lines(&mut self, patterns: &[Pattern], transfer: &Transfer) -> Option<Value> {
        let size = i64::from(transfer.ty.bytes()) * transfer.count as i64;

        let (lanes, vector_bytes) = (self.group.lanes as i64, self.group.lanes as u32 * transfer.ty.bytes());
        if !transfer.streams || !self.is_full() || vector_bytes < 16 {
            return None;
        }
        let mut starts = Values::new();
        for line in patterns.chunks((LINE as u64).div_ceil((lanes * size) as u64) as usize) {
            let (base, first) = (line[0].base, line[0].offsets[0]);
            let offsets = || line.iter().flat_map(|pattern| pattern.offsets.iter().copied());
            let is_run = line.iter().all(|pattern| pattern.base == base)
                && offsets().zip(0..).all(|(offset, lane)| offset == first + lane * size);
            if !is_run || offsets().count() as i64 * size % LINE != 0 {
                return None;
            }
            starts.push(self.b.add(base, first % LINE));
        }
        starts.dedup();
        let bits = self.combine(Binary::Or, &starts);
        let low = self.b.and(bits, LINE - 1);
        Some(self.b.eq(low, 0))
    }

    pub(super) fn prefetch_lines(&mut self, patterns: &[Pattern]) {
        let mut lines: Vec<(Value, i64)> =
            patterns.iter().flat_map(|it| it.offsets.iter().map(|offset| (it.base, offset.div_euclid(LINE)))).collect();
        lines.sort_unstable();
        lines.dedup();
        if lines.len() <= SPARSEST * patterns.len() {
            for (base, line) in lines {
                let address = self.b.add(base, line * LINE);
                self.b.inst(Op::Machine(Machine::Prefetch), &[address], &[]);
            }
        }
    }

    fn by_parts(&mut self, patterns: &[Pattern], transfer: &Transfer, streams: bool) -> Values {
        let is_loose = |part: usize| {
            self.span(&patterns[part], part, transfer).is_none() && self.runs(&patterns[part], transfer).is_none()
        };
        let is_costly =
            |part: usize| !self.candidates(part).1 || self.group.width() * transfer.count > self.scalar_budget;
        let needs_lanes = !self.can_gather(transfer) && self.parts().any(|part| is_loose(part) && is_costly(part));
        let has_records = self.parts().any(is_loose) && self.spends_on_records(transfer);
        if needs_lanes && !has_records {
            let addresses = |pattern: &Pattern| {
                let offsets =
                    self.b.func.constant_lanes(Type::I64, pattern.offsets.iter().map(|&offset| offset as u64));
                let bases = self.splat(pattern.base);
                self.b.add(bases, offsets)
            };
            let addresses = patterns.iter().map(addresses).collect();
            return self.by_lanes(host_access(1), addresses, transfer);
        }
        let mut parts: Vec<Values> = Vec::new();
        for (part, pattern) in patterns.iter().enumerate() {
            // Rows of a two-dimensional block often read the same elements.
            let twin = (0..part).find(|&other| {
                transfer.stored.is_none() && patterns[other] == *pattern && self.mask[other] == self.mask[part]
            });
            let places: Vec<Place> = pattern.offsets.iter().map(|&offset| (pattern.base, offset)).collect();
            let is_solid = !streams && self.has_records(transfer) && lie_end_to_end(&places, transfer);
            let vectors = twin
                .map(|twin| parts[twin].clone())
                .or_else(|| is_solid.then(|| self.by_records(&places, part, transfer)))
                .or_else(|| self.dense(pattern, part, transfer, streams))
                .or_else(|| self.by_runs(pattern, part, transfer))
                .or_else(|| has_records.then(|| self.by_records(&places, part, transfer)));
            parts.push(vectors.unwrap_or_else(|| self.sparse(pattern, part, transfer)));
        }
        (0..parts[0].len()).flat_map(|element| parts.iter().map(move |vectors| vectors[element])).collect()
    }

    /// The lanes that may be on, and whether they surely are.
    fn candidates(&self, part: usize) -> (Vec<usize>, bool) {
        let bit = |lane: usize| self.b.func.constant_lane(self.mask[part], lane);
        ((0..self.group.lanes).filter(|&lane| bit(lane) != Some(0)).collect(), bit(0).is_some())
    }

    /// The least offset, and the number of elements from there to the last, if most of them are wanted.
    fn span(&self, pattern: &Pattern, part: usize, transfer: &Transfer) -> Option<(i64, usize)> {
        let (active, size) = (self.candidates(part).0, i64::from(transfer.ty.bytes()));
        let offsets = || active.iter().map(|&lane| pattern.offsets[lane]);
        let (least, most) = (offsets().min()?, offsets().max()?);
        let span = ((most - least) / size) as usize + transfer.count;
        (span <= SPARSEST * transfer.count * self.group.lanes && offsets().all(|offset| (offset - least) % size == 0))
            .then_some((least, span))
    }

    /// If the lanes make a few runs of consecutive elements, as rows of a tile do: for each lane, where lane zero of
    /// its run would be.
    fn runs(&self, pattern: &Pattern, transfer: &Transfer) -> Option<Vec<i64>> {
        let starts: Vec<i64> = pattern
            .offsets
            .iter()
            .zip(0..)
            .map(|(offset, lane)| offset - lane * i64::from(transfer.ty.bytes()))
            .collect();
        let has_masked_moves = match self.context.target.vectors {
            Vectors::Avx512 => true,
            Vectors::Avx2 => transfer.ty.bytes() >= 4,
            Vectors::Sse | Vectors::Neon => false,
        };
        (has_masked_moves && transfer.count == 1 && starts.chunk_by(i64::eq).count() <= MOST_RUNS.min(starts.len() / 2))
            .then_some(starts)
    }

    fn by_runs(&mut self, pattern: &Pattern, part: usize, transfer: &Transfer) -> Option<Values> {
        let (starts, ty) = (self.runs(pattern, transfer)?, self.wide(transfer.ty));
        let (mut loaded, mut first) = (self.b.func.undefined(ty), 0);
        for run in starts.chunk_by(i64::eq) {
            let lanes = (0..starts.len()).map(|lane| u64::from((first..first + run.len()).contains(&lane)));
            let (lanes, address) = (self.b.func.constant_lanes(Type::I1, lanes), self.b.add(pattern.base, run[0]));
            let mask = self.b.and(lanes, self.mask[part]);
            match &transfer.stored {
                Some(stored) => {
                    drop(self.b.inst(Op::Machine(Machine::MaskedStore), &[address, stored[0][part], mask], &[]))
                }
                None => {
                    let vector = self.machine(Machine::MaskedLoad, &[address, mask], ty);
                    loaded = self.b.select(mask, vector, loaded);
                }
            }
            first += run.len();
        }
        Some(transfer.stored.is_none().then_some(loaded).into_iter().collect())
    }

    fn dense(&mut self, pattern: &Pattern, part: usize, transfer: &Transfer, streams: bool) -> Option<Values> {
        let (lanes, size, ty) = (self.group.lanes, i64::from(transfer.ty.bytes()), self.wide(transfer.ty));
        let (active, is_certain) = self.candidates(part);
        let (least, span) = self.span(pattern, part, transfer)?;
        let place = |lane: usize, element: usize| ((pattern.offsets[lane] - least) / size) as usize + element;
        // For each place in memory, the element and lane that use it.
        let mut users: Vec<Option<(usize, usize)>> = vec![None; span.next_multiple_of(lanes)];
        for (&lane, element) in active.iter().flat_map(|lane| (0..transfer.count).map(move |element| (lane, element))) {
            if users[place(lane, element)].replace((element, lane)).is_some() && !is_certain {
                return None;
            }
        }
        let mut chunks = Values::new();
        for (index, users) in users.chunks(lanes).enumerate() {
            let address = self.b.add(pattern.base, least + (index * lanes) as i64 * size);
            let mask = if is_certain && transfer.stored.is_none() {
                // What lies between two valid addresses this close together can be read.
                self.b.func.constant_lanes(Type::I1, (0..lanes).map(|lane| u64::from(index * lanes + lane < span)))
            } else {
                let sources = [self.mask[part], self.b.constant(self.wide(Type::I1), 0)];
                self.pick(
                    &sources,
                    &users.iter().map(|user| Some(user.map_or(lanes, |(_, lane)| lane))).collect::<Vec<_>>(),
                )
            };
            let known = self.b.func.as_constant(mask);
            match &transfer.stored {
                None if known == Some(1) || transfer.is_private => {
                    chunks.push(self.b.load(host_access(1), address, ty))
                }
                None => chunks.push(self.machine(Machine::MaskedLoad, &[address, mask], ty)),
                Some(_) if known == Some(0) => {}
                Some(stored) => {
                    let elements: Values = stored.iter().map(|vectors| vectors[part]).collect();
                    let vector = self.pick(
                        &elements,
                        &users
                            .iter()
                            .map(|user| user.map(|(element, lane)| element * lanes + lane))
                            .collect::<Vec<_>>(),
                    );
                    match known {
                        Some(_) if streams => {
                            drop(self.b.inst(Op::Machine(Machine::StreamStore), &[address, vector], &[]))
                        }
                        Some(_) => self.b.store(host_access(1), address, vector),
                        // Before AVX-512, a masked store can take ten times as long.
                        None if transfer.is_private && self.context.target.vectors != Vectors::Avx512 => {
                            let old = self.b.load(host_access(1), address, ty);
                            let blended = self.b.select(mask, vector, old);
                            self.b.store(host_access(1), address, blended);
                        }
                        None => drop(self.b.inst(Op::Machine(Machine::MaskedStore), &[address, vector, mask], &[])),
                    }
                }
            }
        }
        let element = |element: usize| {
            let picks: Vec<Option<usize>> =
                (0..lanes).map(|lane| active.contains(&lane).then(|| place(lane, element))).collect();
            self.pick(&chunks, &picks)
        };
        Some((0..if chunks.is_empty() { 0 } else { transfer.count }).map(element).collect())
    }

    fn sparse(&mut self, pattern: &Pattern, part: usize, transfer: &Transfer) -> Values {
        let (active, is_certain) = self.candidates(part);
        // Scalar accesses are quicker than a gather, but are many instructions to compile.
        let cost = active.len() * transfer.count;
        let is_affordable = is_certain && cost <= self.scalar_budget;
        self.scalar_budget -= if is_affordable { cost } else { 0 };
        if !is_certain || !is_affordable && self.can_gather(transfer) {
            let offsets = self.b.func.constant_lanes(Type::I32, pattern.offsets.iter().map(|&offset| offset as u64));
            return self.gather(pattern.base, offsets, 1, part, transfer);
        }
        let nothing = self.b.func.undefined(transfer.ty);
        let mut scalars = vec![vec![nothing; self.group.lanes]; transfer.count];
        for lane in active {
            for (element, scalars) in scalars.iter_mut().enumerate() {
                let address =
                    self.b.add(pattern.base, pattern.offsets[lane] + element as i64 * i64::from(transfer.ty.bytes()));
                match &transfer.stored {
                    Some(stored) => {
                        let value = self.extract(stored[element][part], lane);
                        self.b.store(host_access(1), address, value);
                    }
                    None => scalars[lane] = self.b.load(host_access(1), address, transfer.ty),
                }
            }
        }
        let loaded = scalars.iter().filter(|_| transfer.stored.is_none());
        loaded.map(|scalars| self.machine(Machine::Build, scalars, self.wide(transfer.ty))).collect()
    }
}
