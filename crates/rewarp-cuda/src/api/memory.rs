//! Allocating device, pinned and managed memory, and sharing it between processes.

use std::collections::BTreeMap;

use parking_lot::Mutex;

use super::prelude::*;

const PITCH_ALIGN: usize = 512;
const DEVICE_MAP: u32 = 2;

/// The address of each handle that a context has opened, and how many times it has.
static OPENED: Mutex<BTreeMap<(u64, IpcHandle), (usize, u32)>> = Mutex::new(BTreeMap::new());

entry_points! {
    cuMemGetInfo_v2 3020 (free: Ptr<usize>, total: Ptr<usize>) {
        let device = &context()?.device;
        free.offer(device.free_memory());
        total.offer(device.total_memory);
        Ok(())
    }
    cuMemAlloc_v2 3020 (address: Ptr<usize>, size: usize) { allocate(address, size, Kind::Device) }
    cuMemAllocPitch_v2 3020 (address: Ptr<usize>, pitch: Ptr<usize>, width: usize, height: usize, element: u32) {
        valid(matches!(element, 4 | 8 | 16))?;
        let row = width.checked_next_multiple_of(PITCH_ALIGN).ok_or(Error::OutOfMemory)?;
        pitch.set(row).and_then(|()| allocate(address, row.saturating_mul(height), Kind::Device))
    }
    cuMemAllocManaged 6000 (address: Ptr<usize>, size: usize, flags: u32) {
        valid(matches!(flags, 1 | 2)).and_then(|()| allocate(address, size, Kind::Managed))
    }
    cuMemFree_v2 3020 (address: Address) {
        free(address, |found| !matches!(found.kind, Kind::Pinned { .. } | Kind::Registered { .. }))
    }
    cuMemGetAddressRange_v2 3020 (base: Ptr<usize>, size: Ptr<usize>, address: Address) {
        context()?;
        let allocation = Allocation::at(address.address()).ok_or(Error::NotFound)?;
        base.offer(allocation.address);
        size.offer(allocation.size);
        Ok(())
    }

    cuMemAllocHost_v2 3020 (address: Ptr<usize>, size: usize) { allocate_pinned(address, size, 0) }
    cuMemHostAlloc 2020 (address: Ptr<usize>, size: usize, flags: u32) { allocate_pinned(address, size, flags) }
    cuMemFreeHost 2000 (address: Address) { free(address, |found| matches!(found.kind, Kind::Pinned { .. })) }
    cuMemHostGetDevicePointer_v2 3020 (device: Ptr<Address>, host: Address, flags: u32) {
        context()?;
        let allocation = Allocation::holding(host.address(), 1)?;
        valid(flags == 0 && (allocation.is_host() || allocation.is_managed())).and_then(|()| device.set(host))
    }
    cuMemHostGetFlags 2030 (flags: Ptr<u32>, host: Address) {
        match context().and(Allocation::holding(host.address(), 1))?.kind {
            Kind::Pinned { flags: given } | Kind::Registered { flags: given } => flags.set(given | DEVICE_MAP),
            _ => Err(Error::InvalidValue),
        }
    }
    cuMemHostRegister 4000, cuMemHostRegister_v2 6050 (host: Address, size: usize, flags: u32) {
        valid(flags < 16)?;
        // SAFETY: CUDA's contract is that the memory stays until it is unregistered.
        unsafe { uncaptured_context()?.register(host.address(), size, flags) }
    }
    cuMemHostUnregister 4000 (host: Address) {
        let is_registered = |found: &Allocation| matches!(found.kind, Kind::Registered { .. });
        valid(!host.is_null()).and(context())?;
        ensure(
            Allocation::at(host.address()).is_some_and(|found| is_registered(&found)),
            Error::HostMemoryNotRegistered,
        )?;
        free(host, is_registered)
    }

    cuIpcGetMemHandle 4010 (handle: Ptr<IpcHandle>, address: Address) {
        valid(matches!(context().and(Allocation::holding(address.address(), 1))?.kind, Kind::Device))?;
        handle.set(IpcHandle::of(address.address())?)
    }
    cuIpcOpenMemHandle 4010, cuIpcOpenMemHandle_v2 11000 (address: Ptr<usize>, handle: IpcHandle, flags: u32) {
        let (context, mut opened) = (context()?, OPENED.lock());
        valid(flags <= 1)?;
        address.create(|| {
            let is_mapped = |(address, _): &(usize, u32)| {
                Allocation::at(*address).is_some_and(|found| matches!(found.kind, Kind::Imported))
            };
            let earlier = opened.remove(&(context.id, handle)).filter(is_mapped);
            let (address, count) = earlier.map_or_else(|| handle.open(&context).map(|address| (address, 0)), Ok)?;
            opened.insert((context.id, handle), (address, count + 1));
            Ok(address)
        })
    }
    cuIpcCloseMemHandle 4010 (address: Address) {
        let mut opened = context().map(|_| OPENED.lock())?;
        let (_, count) = opened.values_mut().find(|(open, _)| *open == address.address()).ok_or(Error::InvalidValue)?;
        *count -= 1;
        if *count > 0 {
            return Ok(());
        }
        opened.retain(|_, (_, count)| *count > 0);
        free(address, |found| matches!(found.kind, Kind::Imported))
    }
}

fn allocate(address: Ptr<usize>, size: usize, kind: Kind) -> Result {
    let context = uncaptured_context()?;
    valid(size > 0).and_then(|()| address.create(|| context.allocate(size, kind)))
}

fn allocate_pinned(address: Ptr<usize>, size: usize, flags: u32) -> Result {
    valid(flags < 8)?;
    if size == 0 { context().and_then(|_| address.set(0)) } else { allocate(address, size, Kind::Pinned { flags }) }
}

/// Memory can be freed with no context current, since its own is known.
fn free(address: Address, expected: impl Fn(&Allocation) -> bool) -> Result {
    Runtime::get()?;
    Session::current().map_or(Ok(()), |session| session.context.check())?;
    if address.is_null() {
        Ok(())
    } else {
        Capture::refuse_unsafe_call().and_then(|()| Context::free(address.address(), expected))
    }
}
