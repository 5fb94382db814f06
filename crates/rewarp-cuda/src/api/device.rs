//! What the devices are, and what they can do together.

use super::prelude::*;

const PCI_BUS: u32 = 33;
/// Every operation, signed or unsigned and as a reduction, on 32 and 64 bits.
const ATOMIC_CAPABILITIES: u32 = 0x1f;

pub fn device(ordinal: i32) -> Result<&'static Arc<Device>> {
    Runtime::get()?.device(ordinal)
}

entry_points! {
    cuDeviceGet 2000 (handle: Ptr<i32>, ordinal: i32) { device(ordinal).and_then(|_| handle.set(ordinal)) }
    cuDeviceGetCount 2000 (count: Ptr<i32>) { count.set(Runtime::get()?.devices.len() as i32) }
    cuDeviceGetName 2000 (name: Ptr<u8>, room: i32, ordinal: i32) {
        let text = format!("rewarp CPU (sm_{})", device(ordinal)?.architecture.number);
        name.set_text(room.max(0) as usize, &text).map(drop)
    }
    cuDeviceGetUuid 9020, cuDeviceGetUuid_v2 11040 (uuid: Ptr<[u8; 16]>, ordinal: i32) {
        uuid.set((u128::from_be_bytes(*b"rewarp-device\0\0\0") | u128::from(device(ordinal)?.slot)).to_be_bytes())
    }
    cuDeviceTotalMem_v2 3020 (bytes: Ptr<usize>, ordinal: i32) { bytes.set(device(ordinal)?.total_memory) }
    cuDeviceGetAttribute 2000 (value: Ptr<i32>, attribute: u32, ordinal: i32) {
        value.set(device(ordinal)?.attribute(attribute)?)
    }
    cuDeviceComputeCapability 2000 (major: Ptr<u32>, minor: Ptr<u32>, ordinal: i32) {
        let number = device(ordinal)?.architecture.number;
        major.set(number / 10).and(minor.set(number % 10))
    }
    cuDeviceGetProperties 2000 (properties: Ptr<i32>, ordinal: i32) {
        // Its fields are the first attributes, in order.
        (1..=14).try_for_each(|number| properties.at(number as usize - 1).set(device(ordinal)?.attribute(number)?))
    }
    cuDeviceGetTexture1DLinearMaxWidth 11010 (width: Ptr<usize>, format: u32, channels: u32, ordinal: i32) {
        Element { format, channels }.size()?;
        width.set(device(ordinal)?.attribute(69)? as usize)
    }
    cuDeviceGetExecAffinitySupport 11040 (supported: Ptr<i32>, _kind: u32, ordinal: i32) {
        device(ordinal).and_then(|_| supported.set(0))
    }
    cuDeviceGetPCIBusId 4010 (text: Ptr<u8>, room: i32, ordinal: i32) {
        let bus = device(ordinal)?.attribute(PCI_BUS)?;
        text.set_text(room.max(0) as usize, &format!("0000:{bus:02X}:00.0")).map(drop)
    }
    cuDeviceGetByPCIBusId 4010 (ordinal: Ptr<i32>, text: Text) {
        let (domain, bus, number, function) = pci_address(text.get()?).ok_or(Error::InvalidValue)?;
        ensure((domain, number, function) == (0, 0, 0), Error::InvalidDevice)?;
        let found = Runtime::get()?.devices.iter().position(|device| device.attribute(PCI_BUS) == Ok(bus));
        ordinal.set(found.ok_or(Error::InvalidDevice)? as i32)
    }
    cuDeviceCanAccessPeer 4000 (can: Ptr<i32>, ordinal: i32, peer: i32) {
        can.set((device(ordinal)?.ordinal != device(peer)?.ordinal).into())
    }
    cuDeviceGetP2PAttribute 8000 (value: Ptr<i32>, attribute: u32, ordinal: i32, peer: i32) {
        ensure(device(ordinal)?.ordinal != device(peer)?.ordinal, Error::InvalidDevice)?;
        valid((1..=5).contains(&attribute))?;
        value.set((2..=4).contains(&attribute).into())
    }
    cuDeviceGetHostAtomicCapabilities 13000 (capabilities: Ptr<u32>, operations: Ptr<u32>, count: u32, ordinal: i32) {
        device(ordinal).and_then(|_| atomics(capabilities, operations, count))
    }
    cuDeviceGetP2PAtomicCapabilities 13000
    (capabilities: Ptr<u32>, operations: Ptr<u32>, count: u32, ordinal: i32, peer: i32) {
        ensure(device(ordinal)?.ordinal != device(peer)?.ordinal, Error::InvalidDevice)?;
        atomics(capabilities, operations, count)
    }
}

/// Reads `domain:bus:device.function`, where the domain and the function may be left out.
fn pci_address(text: &str) -> Option<(i32, i32, i32, i32)> {
    let hex = |part| i32::from_str_radix(part, 16).ok();
    let (rest, function) = text.split_once('.').unwrap_or((text, "0"));
    let (rest, number) = rest.rsplit_once(':')?;
    let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
    Some((hex(domain)?, hex(bus)?, hex(number)?, hex(function)?))
}

fn atomics(capabilities: Ptr<u32>, operations: Ptr<u32>, count: u32) -> Result {
    valid(count > 0 && operations.slice(count as usize)?.iter().all(|&operation| operation <= 12))?;
    (0..count as usize).try_for_each(|index| capabilities.at(index).set(ATOMIC_CAPABILITIES))
}
