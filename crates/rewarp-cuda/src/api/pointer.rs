//! What a pointer points to, and advice on managed memory.

use std::sync::atomic::Ordering::Relaxed;

use super::copy::check_runs;
use super::device::device;
use super::prelude::*;

const HOST: Location = -1;
const NOWHERE: Location = -2;
/// In advice, this is the host's first NUMA node, and the others count down from it.
const FIRST_NODE: Location = -3;
const SYNC_MEMOPS: u32 = 6;
const ATTACH_SINGLE: u32 = 4;

#[repr(C)]
#[derive(Clone, Copy, Debug)]
pub struct RawLocation {
    pub kind: u32,
    id: i32,
}

impl RawLocation {
    const DEVICE: u32 = 1;
    pub const HOST: u32 = 2;
    const NODE: u32 = 3;
    pub const NEAREST_NODE: u32 = 4;

    pub fn of(location: Location) -> RawLocation {
        if location == HOST {
            RawLocation { kind: Self::HOST, id: 0 }
        } else {
            RawLocation { kind: Self::DEVICE, id: location }
        }
    }

    /// The host is one place, whichever of its nodes is named.
    pub fn get(self) -> Result<Location> {
        match self.kind {
            Self::DEVICE => device(self.id).map(|_| self.id),
            Self::HOST | Self::NODE | Self::NEAREST_NODE => Ok(HOST),
            _ => Err(Error::InvalidValue),
        }
    }

    /// The same, but keeping the host's nodes apart, for advice that is read back.
    fn get_with_node(self) -> Result<Location> {
        match self.kind {
            Self::NODE => u16::try_from(self.id).map(|id| FIRST_NODE - i32::from(id)).map_err(|_| Error::InvalidValue),
            Self::NEAREST_NODE => Ok(FIRST_NODE),
            _ => self.get(),
        }
    }

    /// Like [`RawLocation::get`], where no place at all also means the host.
    pub fn get_or_host(self) -> Result<Location> {
        if self.kind == 0 { Ok(HOST) } else { self.get() }
    }
}

entry_points! {
    cuPointerGetAttribute 4000 (value: Address, attribute: u32, address: Address) {
        let allocation = Runtime::get().and(Allocation::holding(address.address(), 1))?;
        // Memory that only devices can reach has no host pointer.
        valid(attribute != 4 || allocation.is_host() || allocation.is_managed())?;
        pointer_attribute(value, attribute, address, Some(&allocation))
    }
    cuPointerGetAttributes 7000 (count: u32, attributes: Ptr<u32>, values: Ptr<Address>, address: Address) {
        let allocation = Runtime::get().map(|_| Allocation::at(address.address()))?;
        let mut pairs = attributes.slice(count as usize)?.iter().zip(values.slice(count as usize)?);
        pairs.try_for_each(|(&attribute, &value)| pointer_attribute(value, attribute, address, allocation.as_deref()))
    }
    cuPointerSetAttribute 6000 (value: Ptr<u32>, attribute: u32, address: Address) {
        Runtime::get().and(valid(attribute == SYNC_MEMOPS))?;
        Allocation::holding(address.address(), 1)?.synchronous_copies.store(value.get()? != 0, Relaxed);
        Ok(())
    }

    cuMemAdvise 8000 (address: Address, size: usize, advice: u32, ordinal: i32) {
        advise(address, size, advice, RawLocation::of(ordinal))
    }
    cuMemAdvise_v2 12020 (address: Address, size: usize, advice: u32, location: RawLocation) {
        advise(address, size, advice, location)
    }
    cuMemPrefetchAsync 8000 | cuMemPrefetchAsync_ptsz
    (address: Address, size: usize, ordinal: i32, stream: Handle<Stream>) {
        prefetch(address, size, RawLocation::of(ordinal), stream)
    }
    cuMemPrefetchAsync_v2 12020 | cuMemPrefetchAsync_v2_ptsz
    (address: Address, size: usize, location: RawLocation, flags: u32, stream: Handle<Stream>) {
        valid(flags == 0).and_then(|()| prefetch(address, size, location, stream))
    }
    // Discarding leaves the contents unspecified, so keeping them is right.
    cuMemPrefetchBatchAsync 13000 | cuMemPrefetchBatchAsync_ptsz,
    cuMemDiscardAndPrefetchBatchAsync 13000 | cuMemDiscardAndPrefetchBatchAsync_ptsz (
        addresses: Ptr<Address>, sizes: Ptr<usize>, count: usize, locations: Ptr<RawLocation>, starts: Ptr<usize>,
        location_count: usize, flags: u64, stream: Handle<Stream>
    ) {
        let starts = starts.slice(location_count)?;
        valid(flags == 0).and(check_runs(starts, count))?;
        (0..count).try_for_each(|index| {
            let location = locations.at(starts.partition_point(|&start| start <= index).saturating_sub(1)).get()?;
            prefetch(addresses.at(index).get()?, sizes.at(index).get()?, location, stream)
        })
    }
    cuMemDiscardBatchAsync 13000 | cuMemDiscardBatchAsync_ptsz
    (addresses: Ptr<usize>, sizes: Ptr<usize>, count: usize, flags: u64, stream: Handle<Stream>) {
        stream.stream().and(valid(flags == 0 && count > 0))?;
        (0..count).try_for_each(|index| Allocation::advice(addresses.at(index).get()?, sizes.at(index).get()?, |_| ()))
    }
    cuStreamAttachMemAsync 6000 | cuStreamAttachMemAsync_ptsz
    (stream: Handle<Stream>, address: Address, size: usize, flags: u32) {
        let (stream, allocation) = (stream.stream()?, Allocation::holding(address.address(), size)?);
        valid(allocation.is_managed() && (size == 0 || size == allocation.size))?;
        valid(matches!(flags, 1 | 2) || flags == ATTACH_SINGLE && stream.kind != StreamKind::Legacy)
    }
    cuMemRangeGetAttribute 8000 (value: Ptr<i32>, room: usize, attribute: u32, address: Address, size: usize) {
        range_attribute(value, room, attribute, address, size)
    }
    cuMemRangeGetAttributes 8000
    (values: Ptr<Ptr<i32>>, rooms: Ptr<usize>, attributes: Ptr<u32>, count: usize, address: Address, size: usize) {
        Runtime::get().and(valid(count > 0))?;
        (0..count).try_for_each(|index| {
            range_attribute(values.at(index).get()?, rooms.at(index).get()?, attributes.at(index).get()?, address, size)
        })
    }
}

/// A pointer that CUDA does not know has zero for nearly everything.
fn pointer_attribute(value: Address, attribute: u32, pointer: Address, allocation: Option<&Allocation>) -> Result {
    let word = |get: &dyn Fn(&Allocation) -> usize| value.cast().set(allocation.map_or(0, get));
    let int = |get: &dyn Fn(&Allocation) -> u32| value.cast().set(allocation.map_or(0, get));
    match attribute {
        1 => word(&|found| match (&found.kind, found.context.upgrade()) {
            (Kind::Pooled(_) | Kind::Graph, _) | (_, None) => 0,
            (_, Some(context)) => Handle::<Session>::from_id(context.id).bits() as usize,
        }),
        2 => int(&|found| if found.is_host() { 1 } else { 2 }),
        3 => word(&|_| pointer.address()),
        4 => value.cast().set(if allocation.is_none_or(|found| found.is_host() || found.is_managed()) {
            pointer
        } else {
            Ptr::NULL
        }),
        SYNC_MEMOPS => int(&|found| found.synchronous_copies.load(Relaxed).into()),
        7 => word(&|found| found.id as usize),
        20 => word(&|found| match &found.kind {
            Kind::Mapped(memory) => memory.id as usize,
            _ => found.id as usize,
        }),
        8 => int(&|found| found.is_managed().into()),
        9 => value.cast().set(allocation.map_or(NOWHERE, |found| found.device as i32)),
        10 => int(&|found| matches!(found.kind, Kind::Device).into()),
        11 | 19 => word(&|found| found.address),
        12 | 18 => word(&|found| found.size),
        13 => int(&|_| 1),
        14 => word(&|found| match &found.kind {
            Kind::Mapped(memory) => memory.properties.handle_types as usize,
            Kind::Pooled(pool) => pool.properties.handle_types as usize,
            _ => 0,
        }),
        15 | 21 => int(&|_| 0),
        16 => int(&|found| {
            let device = Session::current().map_or(found.device, |session| session.context.device.ordinal);
            access(pointer.address(), device as i32).unwrap_or(3)
        }),
        17 => word(&|found| match &found.kind {
            Kind::Pooled(pool) => Handle::<MemoryPool>::from_id(pool.id).bits() as usize,
            _ => 0,
        }),
        _ => Err(Error::InvalidValue),
    }
}

fn advise(address: Address, size: usize, advice: u32, location: RawLocation) -> Result {
    context().and(valid((1..=6).contains(&advice)))?;
    let location = match advice {
        3 => location.get_with_node()?,
        5 | 6 => valid(location.kind <= RawLocation::HOST).and(location.get())?,
        _ => HOST,
    };
    Allocation::advice(address.address(), size, |pages| match advice {
        1 | 2 => pages.read_mostly = advice == 1,
        3 | 4 => pages.preferred = (advice == 3).then_some(location),
        5 => pages.accessed_by |= 1 << (location + 1),
        _ => pages.accessed_by &= !(1 << (location + 1)),
    })
}

fn prefetch(address: Address, size: usize, location: RawLocation, stream: Handle<Stream>) -> Result {
    let location = stream.stream().and(location.get_with_node())?;
    Allocation::advice(address.address(), size, |pages| pages.prefetched = Some(location))
}

/// Reports only what holds for the whole range.
fn range_attribute(value: Ptr<i32>, room: usize, attribute: u32, address: Address, size: usize) -> Result {
    let mut common = None;
    Runtime::get().and(valid(room == 4 || attribute == 3 && room > 0 && room.is_multiple_of(4)))?;
    Allocation::advice(address.address(), size, |pages| {
        let common: &mut Advice = common.get_or_insert(*pages);
        common.read_mostly &= pages.read_mostly;
        common.accessed_by &= pages.accessed_by;
        common.preferred.take_if(|&mut location| pages.preferred != Some(location));
        common.prefetched.take_if(|&mut location| pages.prefetched != Some(location));
    })?;
    let Advice { read_mostly, preferred, prefetched, accessed_by } = common.unwrap_or_default();
    let kind = |location: Option<Location>| {
        location.map_or(0, |location| match location {
            ..=FIRST_NODE => RawLocation::NODE,
            _ => RawLocation::of(location).kind,
        }) as i32
    };
    let ordinal = |location: Option<Location>| location.map_or(NOWHERE, |location| location.max(HOST));
    let id = |location: Option<Location>| match location {
        Some(node @ ..=FIRST_NODE) => FIRST_NODE - node,
        _ => ordinal(location),
    };
    match attribute {
        1 => value.set(read_mostly.into()),
        2 => value.set(ordinal(preferred)),
        4 => value.set(ordinal(prefetched)),
        6 => value.set(id(preferred)),
        8 => value.set(id(prefetched)),
        5 => value.set(kind(preferred)),
        7 => value.set(kind(prefetched)),
        3 => {
            let mut locations = (HOST..127).filter(|location| accessed_by >> (location + 1) & 1 != 0);
            (0..room / 4).try_for_each(|index| value.at(index).set(locations.next().unwrap_or(NOWHERE)))
        }
        _ => Err(Error::InvalidValue),
    }
}
