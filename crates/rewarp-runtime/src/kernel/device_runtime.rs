//! CUDA's runtime API as kernels call it.

use rewarp_abi::{RuntimeError, SERVICE_WORDS, Service, ThreadBlock};

use super::children::{FIRE_AND_FORGET, StreamKey, TOO_MANY_PENDING, Target};
use super::grid::Grid;
use super::{Function, Shape};
use crate::engine::guard::{self, Fault};
use crate::{
    API_VERSION, Error, FOUR_BYTE_BANKS, Fill, Limit, Operation, Place, Result, Space, Storage, Transfer, new_ids,
    valid,
};

const PER_THREAD: u64 = 2;

/// A `cudaPitchedPtr`: the address, the pitch, the width and the height.
type Pitched = [usize; 4];

fn target(kernel: u64, shape: &[u64]) -> Target {
    let three = |first: usize| [0, 1, 2].map(|axis| shape[first + axis] as u32);
    (kernel, Shape { grid: three(0), block: three(3), dynamic_shared: shape[6] as u32, cooperative: false })
}

fn place([address, pitch, _, height]: Pitched, origin: [usize; 3]) -> Place {
    Place { storage: Storage::Linear { address, pitch, height, space: Space::Device }, origin }
}

fn run<const N: usize>(words: &[u64], first: usize) -> [usize; N] {
    std::array::from_fn(|index| words[first + index] as usize)
}

/// Stores an answer, if there is one.
fn answer<const N: usize>(address: u64, bytes: Result<[u8; N]>) -> Result<Result, Fault> {
    bytes.map_or_else(|error| Ok(Err(error)), |bytes| guard::write(address, bytes).map(Ok))
}

impl Grid {
    pub(super) fn serve_device_runtime(
        &self,
        block: &ThreadBlock,
        service: Service,
        words: &[u64; SERVICE_WORDS],
    ) -> Result<u64, Fault> {
        let (service, per_thread) = service.per_thread_twin_of().map_or((service, false), |plain| (plain, true));
        let thread = (self.number_of(block), block.thread);
        let stream = |index: usize| match words[index] {
            0 if per_thread => (PER_THREAD, thread.0, thread.1),
            PER_THREAD => (PER_THREAD, thread.0, thread.1),
            0 | 1 => (0, thread.0, 0),
            handle => (handle, 0, 0),
        };
        let size = |index: usize| words[index] as usize;
        let rows = |index: usize, pitch: usize| place([size(index), pitch, 0, 0], [0; 3]);
        let store_int = |value: Result<u32>| answer(words[0], value.map(u32::to_le_bytes));
        let store_word = |value: Result<u64>| answer(words[0], value.map(u64::to_le_bytes));
        let (context, code) = (self.context(), RuntimeError(words[0] as i32));
        let result = match service {
            Service::ParameterBuffer => return Ok(self.family().new_buffer(None)),
            Service::ParameterBufferFor => return Ok(self.family().new_buffer(Some(target(words[0], &words[1..])))),
            Service::LastError => return Ok(self.family().last_errors.remove(&thread).unwrap_or(0).into()),
            Service::PeekAtLastError => return Ok(self.family().last_errors.get(&thread).copied().unwrap_or(0).into()),
            Service::ErrorString => return Ok(describe(code).as_ptr() as u64),
            Service::ErrorName => return Ok(code.c_name().as_ptr() as u64),
            Service::Launch => self.launch_child(words[1], Some(target(words[0], &words[2..])), stream(9)),
            Service::LaunchBuffer => self.launch_child(words[0], None, stream(1)),
            Service::DeviceMalloc => {
                store_word(self.allocate(size(1)).map(|address| address as u64).ok_or(Error::OutOfMemory))?
            }
            Service::DeviceFree => valid(self.free(size(0))),
            Service::Copy => self.copy(rows(0, 0), rows(1, 0), [size(2), 1, 1], stream(4)),
            Service::Copy2D => self.copy(rows(0, size(1)), rows(2, size(3)), [size(4), size(5), 1], stream(7)),
            Service::Copy3D => self.copy_box(&guard::read(words[0])?, stream(1)),
            Service::Fill => self.fill([size(0), 0, 0, 1], words[1], [size(2), 1, 1], stream(3)),
            Service::Fill2D => self.fill([size(0), size(1), 0, size(4)], words[2], [size(3), size(4), 1], stream(5)),
            Service::Fill3D => self.fill(run(words, 0), words[4], run(words, 5), stream(8)),
            Service::CreateStream | Service::CreateEvent => store_word(Ok(new_ids(1) + FIRE_AND_FORGET))?,
            Service::DestroyStream | Service::DestroyEvent => valid(words[0] > FIRE_AND_FORGET),
            Service::RecordEvent | Service::RecordEventWithFlags => {
                self.family().record(words[0], stream(1));
                Ok(())
            }
            Service::WaitEvent => {
                self.family().wait_for(words[1], stream(0), self.stream);
                Ok(())
            }
            Service::CurrentDevice => store_int(Ok(context.device.ordinal as u32))?,
            Service::DeviceCount => store_int(Ok(crate::runtime().devices.len() as u32))?,
            Service::DeviceAttribute => store_int(context.device.attribute(words[1] as u32).map(|value| value as u32))?,
            Service::DeviceLimit => store_word(Limit::numbered(words[1] as u32).map(|limit| context.limit(limit)))?,
            Service::CacheConfig => store_int(Ok(context.cache_preference.load(std::sync::atomic::Ordering::Relaxed)))?,
            Service::SharedConfig => store_int(Ok(FOUR_BYTE_BANKS))?,
            Service::RuntimeVersion => store_int(Ok(API_VERSION as u32))?,
            Service::FunctionAttributes => answer(words[0], self.kernel_at(words[1]).and_then(attributes))?,
            Service::Occupancy | Service::OccupancyWithFlags => {
                store_int(self.kernel_at(words[1]).map(|function| function.resident_blocks(words[2] as u32, size(3))))?
            }
            _ => unreachable!("`serve` handles the rest"),
        };
        let code = match result {
            Ok(()) => return Ok(0),
            Err(Error::InvalidValue) if matches!(service, Service::Launch | Service::LaunchBuffer) => {
                RuntimeError::InvalidConfiguration.0 as u32
            }
            Err(TOO_MANY_PENDING) => RuntimeError::LaunchPendingCountExceeded.0 as u32,
            Err(error) => error as u32,
        };
        self.family().last_errors.insert(thread, code);
        Ok(code.into())
    }

    /// Whether an address is in a parameter buffer, or in the text of an error.
    pub(super) fn lends_to_device_runtime(&self, address: usize) -> bool {
        self.family.lock().iter().any(|family| family.has_buffer_at(address))
            || crate::file_containing(address) == crate::file_containing(describe(RuntimeError(0)).as_ptr() as usize)
    }

    fn copy(&self, to: Place, from: Place, extent: [usize; 3], stream: StreamKey) -> Result {
        // SAFETY: both sides must be known allocations.
        self.start(Operation::Copy(unsafe { Transfer::new(to, from, extent) }?), stream)
    }

    /// Each side of a `cudaMemcpy3DParms` is an array, which kernels cannot copy, an origin and a pointer.
    fn copy_box(&self, parameters: &[u8; 152], stream: StreamKey) -> Result {
        let words: Vec<u64> = parameters.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
        let side =
            |first: usize| valid(words[first] == 0).map(|()| place(run(&words, first + 4), run(&words, first + 1)));
        self.copy(side(8)?, side(0)?, run(&words, 16), stream)
    }

    fn fill(&self, target: Pitched, value: u64, [width, height, depth]: [usize; 3], stream: StreamKey) -> Result {
        let [address, pitch, _, rows] = target;
        valid(depth <= 1 || height <= rows)?;
        (0..if width == 0 || height == 0 { 0 } else { depth }).try_for_each(|slice| {
            let address = address.saturating_add(slice.saturating_mul(pitch).saturating_mul(rows));
            self.start(Operation::Fill(Fill::new(address, pitch, value as u32, 1, width, height)?), stream)
        })
    }
}

/// The fields that every version of `cudaFuncAttributes` has: three sizes, then seven numbers.
fn attributes(function: Function) -> Result<[u8; 52]> {
    let mut bytes = Vec::new();
    for number in [1, 2, 3] {
        bytes.extend(i64::from(function.attribute(number)?).to_le_bytes());
    }
    for number in [0, 4, 5, 6, 7, 8, 9] {
        bytes.extend(function.attribute(number)?.to_le_bytes());
    }
    Ok(std::array::from_fn(|index| bytes[index]))
}

/// Ends in a NUL.
fn describe(code: RuntimeError) -> &'static str {
    let driver = || Error::from_code(code.0 as u32).map(Error::c_description);
    if code.0 == 0 { "no error\0" } else { code.c_description().or_else(driver).unwrap_or(code.c_name()) }
}
