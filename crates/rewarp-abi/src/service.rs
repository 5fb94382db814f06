//! Functions that the runtime provides to kernels.

use crate::{Launch, ThreadBlock};

/// Performs a service for the thread in [`ThreadBlock::thread`].
///
/// `words` holds one zero-extended word for each scalar argument; an aggregate counts as pieces of the size of
/// its alignment, eight bytes at most. The result replaces `words[0]`. Returning anything but zero stops the block.
/// Pointers are generic addresses, which are the host's.
pub type ServiceFn =
    unsafe extern "C" fn(launch: *const Launch, block: *mut ThreadBlock, service: u32, words: *mut u64) -> u32;

/// The room behind a service's `words`.
pub const SERVICE_WORDS: usize = 32;

macro_rules! services {
    ($($variant:ident = $name:literal,)*) => {
        /// A service, numbered by its place in [`Service::ALL`].
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum Service { $($variant,)* }

        impl Service {
            pub const ALL: &[Service] = &[$(Service::$variant,)*];

            /// The name of the external function that calls it.
            pub fn name(self) -> &'static str {
                match self { $(Service::$variant => $name,)* }
            }
        }
    };
}

services! {
    Printf = "vprintf",
    Malloc = "malloc",
    Free = "free",
    AssertFail = "__assertfail",
    Nanoseconds = "__rewarp_nanoseconds",
    Check = "__rewarp_check",
    SetConditional = "cudaGraphSetConditional",
    ParameterBuffer = "__cudaCDP2GetParameterBuffer",
    ParameterBufferFor = "__cudaCDP2GetParameterBufferV2",
    Launch = "__cudaCDP2LaunchDevice",
    LaunchBuffer = "__cudaCDP2LaunchDeviceV2",
    LastError = "__cudaCDP2GetLastError",
    PeekAtLastError = "__cudaCDP2PeekAtLastError",
    ErrorString = "__cudaCDP2GetErrorString",
    DeviceMalloc = "__cudaCDP2Malloc",
    DeviceFree = "__cudaCDP2Free",
    Copy = "__cudaCDP2MemcpyAsync",
    Copy2D = "__cudaCDP2Memcpy2DAsync",
    Fill = "__cudaCDP2MemsetAsync",
    Fill2D = "__cudaCDP2Memset2DAsync",
    CreateStream = "__cudaCDP2StreamCreateWithFlags",
    DestroyStream = "__cudaCDP2StreamDestroy",
    WaitEvent = "__cudaCDP2StreamWaitEvent",
    CreateEvent = "__cudaCDP2EventCreateWithFlags",
    DestroyEvent = "__cudaCDP2EventDestroy",
    RecordEvent = "__cudaCDP2EventRecord",
    RecordEventWithFlags = "__cudaCDP2EventRecordWithFlags",
    CurrentDevice = "__cudaCDP2GetDevice",
    DeviceCount = "__cudaCDP2GetDeviceCount",
    DeviceAttribute = "__cudaCDP2DeviceGetAttribute",
    DeviceLimit = "__cudaCDP2DeviceGetLimit",
    Occupancy = "__cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessor",
    OccupancyWithFlags = "__cudaCDP2OccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
    ErrorName = "__cudaCDP2GetErrorName",
    Copy3D = "__cudaCDP2Memcpy3DAsync",
    Fill3D = "__cudaCDP2Memset3DAsync",
    CacheConfig = "__cudaCDP2DeviceGetCacheConfig",
    SharedConfig = "__cudaCDP2DeviceGetSharedMemConfig",
    FunctionAttributes = "__cudaCDP2FuncGetAttributes",
    RuntimeVersion = "__cudaCDP2RuntimeGetVersion",
    LaunchPerThread = "__cudaCDP2LaunchDevice_ptsz",
    LaunchBufferPerThread = "__cudaCDP2LaunchDeviceV2_ptsz",
    CopyPerThread = "__cudaCDP2MemcpyAsync_ptsz",
    Copy2DPerThread = "__cudaCDP2Memcpy2DAsync_ptsz",
    Copy3DPerThread = "__cudaCDP2Memcpy3DAsync_ptsz",
    FillPerThread = "__cudaCDP2MemsetAsync_ptsz",
    Fill2DPerThread = "__cudaCDP2Memset2DAsync_ptsz",
    Fill3DPerThread = "__cudaCDP2Memset3DAsync_ptsz",
    WaitEventPerThread = "__cudaCDP2StreamWaitEvent_ptsz",
    RecordEventPerThread = "__cudaCDP2EventRecord_ptsz",
    RecordEventWithFlagsPerThread = "__cudaCDP2EventRecordWithFlags_ptsz",
}

impl Service {
    /// The service that this one is the twin of, if it takes the null stream to be its thread's own.
    pub fn per_thread_twin_of(self) -> Option<Service> {
        Service::named(self.name().strip_suffix("_ptsz")?)
    }

    pub fn named(name: &str) -> Option<Service> {
        Service::ALL.iter().copied().find(|service| service.name() == name)
    }
}
