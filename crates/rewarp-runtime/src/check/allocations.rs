//! What was allocated where, and when it was freed: for the states of bytes, for reports, and for leaks.

use std::collections::BTreeMap;
use std::ops::Range;

use rewarp_abi::{DEFINED, Finding, FindingKind, FindingPlace, UNALLOCATED, UNDEFINED};

use super::arena::{Zone, shadows};
use super::findings::{bytes, finding};
use super::{Checker, HostStack};
use crate::Allocation;

#[derive(Default)]
pub(super) struct Allocations(BTreeMap<usize, Record>);

#[derive(Clone)]
struct Record {
    size: usize,
    made: HostStack,
    freed: Option<HostStack>,
}

/// An allocation that an address is in or near.
pub(super) struct Nearby {
    /// Of the address, from the allocation's start.
    offset: isize,
    record: Record,
}

impl Allocations {
    pub fn mark_freed(&mut self, address: usize) {
        self.0.get_mut(&address).map(|record| record.freed.get_or_insert_with(HostStack::capture));
    }

    pub fn has_any(&self, zone: Zone) -> bool {
        self.0.range(zone.addresses()).next().is_some()
    }

    pub fn forget(&mut self, addresses: &Range<usize>) {
        self.0.extract_if(addresses.clone(), |_, _| true).for_each(drop);
    }

    pub fn nearest(&self, address: usize) -> Option<Nearby> {
        let neighbours = self.0.range(..=address).next_back().into_iter().chain(self.0.range(address..).next());
        let distance =
            |start: usize, size: usize| start.saturating_sub(address).max(address.saturating_sub(start + size));
        let (&start, record) = neighbours.min_by_key(|&(&start, record)| distance(start, record.size))?;
        (Zone::of(start) == Zone::of(address))
            .then(|| Nearby { offset: address as isize - start as isize, record: record.clone() })
    }
}

impl Nearby {
    pub fn was_freed(&self) -> bool {
        self.record.freed.is_some() && (0..self.record.size as isize).contains(&self.offset)
    }

    pub fn describe(&self, finding: &mut Finding) {
        let whole = format!("an allocation of {}", bytes(self.record.size));
        finding.notes.push(format!("the address is {}", place_within(self.offset, self.record.size, &whole)));
        let stacks = [
            ("the allocation was made here", Some(&self.record.made)),
            ("it was freed here", self.record.freed.as_ref()),
        ];
        finding.places.extend(stacks.into_iter().filter_map(|(label, stack)| stack?.place(label)));
    }
}

/// Where an offset lies in or beside `whole`, which has `size` bytes.
pub(super) fn place_within(offset: isize, size: usize, whole: &str) -> String {
    match offset.unsigned_abs() {
        distance if offset < 0 => format!("{} before {whole}", bytes(distance)),
        distance if distance == size => format!("just past the end of {whole}"),
        distance if distance > size => format!("{} past the end of {whole}", bytes(distance - size)),
        _ => format!("at offset {offset} in {whole}"),
    }
}

impl Checker {
    /// Memory that the host can write counts as defined, since the checker does not see it do so.
    pub fn allocated(&self, address: usize, size: usize, made: HostStack) {
        if let Some(shadows) = shadows(address, size) {
            shadows.set_states(if Zone::of(address) == Some(Zone::Device) { UNDEFINED } else { DEFINED });
            let mut allocations = self.allocations.lock();
            if allocations.0.range(address..address + size).next().is_some() {
                shadows.forget_accesses();
                allocations.forget(&(address..address + size));
            }
            allocations.0.insert(address, Record { size, made, freed: None });
        }
    }

    /// For memory that stays in its pool or heap.
    pub fn freed(&self, address: usize, by: HostStack) {
        if let Some(record) = self.allocations.lock().0.get_mut(&address) {
            record.freed = Some(by);
            shadows(address, record.size).iter().for_each(|shadows| shadows.set_states(UNALLOCATED));
        }
    }

    /// The allocation is a heap, of which kernels allocate parts.
    pub fn subdivide(&self, heap: &Allocation) {
        self.freed(heap.address, HostStack::default());
        self.allocations.lock().0.remove(&heap.address);
    }

    /// For bytes that are written out of the checker's sight.
    pub fn define(&self, address: usize, size: usize) {
        shadows(address, size).iter().for_each(|shadows| shadows.set_states(DEFINED));
    }

    /// Adds what is known about the allocation at or near an address.
    pub(super) fn with_allocation(&self, mut finding: Finding, address: usize) -> Finding {
        let nearby = self.allocations.lock().nearest(address);
        nearby.iter().for_each(|nearby| nearby.describe(&mut finding));
        finding
    }

    /// A program that ends on a fault has had no chance to tidy up.
    pub(super) fn report_leaks(&self) {
        let mut leaks: BTreeMap<HostStack, (u64, usize)> = BTreeMap::new();
        for context in crate::Context::all().iter().filter(|context| !context.has_failed()) {
            let addresses = context.unfreed_addresses();
            let allocations = self.allocations.lock();
            for record in addresses.iter().filter_map(|address| allocations.0.get(address)) {
                let (count, total) = leaks.entry(record.made.clone()).or_default();
                (*count, *total) = (*count + 1, *total + record.size);
            }
        }
        for (made, (count, total)) in leaks {
            let places: Vec<FindingPlace> = made.place("allocated here").into_iter().collect();
            let message = match count {
                1 => format!("an allocation of {} is never freed", bytes(total)),
                _ => format!("{count} allocations, of {} in all, are never freed", bytes(total)),
            };
            let help = "free it before the program ends, or leave `leak` out with `--check=memory,race,sync`";
            self.findings.send(&Finding { count, ..finding(FindingKind::Leak, message, places, help) });
        }
    }
}
