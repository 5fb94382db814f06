//! The runtime API's error codes, which kernels meet as well as the host. The driver's codes have the same numbers.

/// A `cudaError_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuntimeError(pub i32);

/// Codes that the driver also has take their description from it.
macro_rules! errors {
    ($($name:ident = $code:literal $(: $description:literal)?,)*) => {
        #[allow(non_upper_case_globals, reason = "these are CUDA's names")]
        impl RuntimeError {
            $(pub const $name: Self = Self($code);)*

            /// The name of the C constant, ending in a NUL.
            pub fn c_name(self) -> &'static str {
                match self {
                    Self(0) => "cudaSuccess\0",
                    $(Self::$name => concat!("cudaError", stringify!($name), "\0"),)*
                    _ => "unrecognized error code\0",
                }
            }

            /// Ends in a NUL.
            pub fn c_description(self) -> Option<&'static str> {
                match self {
                    $($(Self::$name => Some(concat!($description, "\0")),)?)*
                    _ => None,
                }
            }
        }
    };
}

errors! {
    InvalidValue = 1, MemoryAllocation = 2, InitializationError = 3, CudartUnloading = 4, ProfilerDisabled = 5,
    ProfilerNotInitialized = 6, ProfilerAlreadyStarted = 7, ProfilerAlreadyStopped = 8,
    InvalidConfiguration = 9: "invalid configuration argument",
    InvalidPitchValue = 12: "invalid pitch argument",
    InvalidSymbol = 13: "invalid device symbol",
    InvalidHostPointer = 16, InvalidDevicePointer = 17, InvalidTexture = 18, InvalidTextureBinding = 19,
    InvalidChannelDescriptor = 20: "invalid channel descriptor",
    InvalidMemcpyDirection = 21: "invalid copy direction for memcpy",
    AddressOfConstant = 22, TextureFetchFailed = 23, TextureNotBound = 24, SynchronizationError = 25,
    InvalidFilterSetting = 26: "linear filtering needs a texture that reads as floats",
    InvalidNormSetting = 27: "only 8-bit and 16-bit integers can be read as normalised floats",
    MixedDeviceExecution = 28, NotYetImplemented = 31, MemoryValueTooLarge = 32, StubLibrary = 34,
    InsufficientDriver = 35: "the CUDA driver is missing or too old",
    CallRequiresNewerDriver = 36, InvalidSurface = 37, DuplicateVariableName = 43, DuplicateTextureName = 44,
    DuplicateSurfaceName = 45, DevicesUnavailable = 46, IncompatibleDriverContext = 49,
    MissingConfiguration = 52: "the kernel launch has no configuration",
    PriorLaunchFailure = 53,
    LaunchMaxDepthExceeded = 65: "kernels are nested too deeply",
    LaunchFileScopedTex = 66, LaunchFileScopedSurf = 67, SyncDepthExceeded = 68,
    LaunchPendingCountExceeded = 69: "too many device-side launches are pending",
    InvalidDeviceFunction = 98: "invalid device function",
    NoDevice = 100, InvalidDevice = 101, DeviceNotLicensed = 102, SoftwareValidityNotEstablished = 103,
    StartupFailure = 127, InvalidKernelImage = 200, DeviceUninitialized = 201, MapBufferObjectFailed = 205,
    UnmapBufferObjectFailed = 206, ArrayIsMapped = 207, AlreadyMapped = 208, NoKernelImageForDevice = 209,
    AlreadyAcquired = 210, NotMapped = 211, NotMappedAsArray = 212, NotMappedAsPointer = 213, ECCUncorrectable = 214,
    UnsupportedLimit = 215, DeviceAlreadyInUse = 216, PeerAccessUnsupported = 217, InvalidPtx = 218,
    InvalidGraphicsContext = 219, NvlinkUncorrectable = 220, JitCompilerNotFound = 221, UnsupportedPtxVersion = 222,
    JitCompilationDisabled = 223, UnsupportedExecAffinity = 224, UnsupportedDevSideSync = 225, Contained = 226,
    InvalidSource = 300, FileNotFound = 301, SharedObjectSymbolNotFound = 302, SharedObjectInitFailed = 303,
    OperatingSystem = 304, InvalidResourceHandle = 400, IllegalState = 401, LossyQuery = 402, SymbolNotFound = 500,
    NotReady = 600, IllegalAddress = 700, LaunchOutOfResources = 701, LaunchTimeout = 702,
    LaunchIncompatibleTexturing = 703, PeerAccessAlreadyEnabled = 704, PeerAccessNotEnabled = 705,
    SetOnActiveProcess = 708, ContextIsDestroyed = 709, Assert = 710, TooManyPeers = 711,
    HostMemoryAlreadyRegistered = 712, HostMemoryNotRegistered = 713, HardwareStackError = 714,
    IllegalInstruction = 715, MisalignedAddress = 716, InvalidAddressSpace = 717, InvalidPc = 718,
    LaunchFailure = 719, CooperativeLaunchTooLarge = 720, TensorMemoryLeak = 721, NotPermitted = 800,
    NotSupported = 801, SystemNotReady = 802, SystemDriverMismatch = 803, CompatNotSupportedOnDevice = 804,
    MpsConnectionFailed = 805, MpsRpcFailure = 806, MpsServerNotReady = 807, MpsMaxClientsReached = 808,
    MpsMaxConnectionsReached = 809, MpsClientTerminated = 810, CdpNotSupported = 811, CdpVersionMismatch = 812,
    StreamCaptureUnsupported = 900, StreamCaptureInvalidated = 901, StreamCaptureMerge = 902,
    StreamCaptureUnmatched = 903, StreamCaptureUnjoined = 904, StreamCaptureIsolation = 905,
    StreamCaptureImplicit = 906, CapturedEvent = 907, StreamCaptureWrongThread = 908, Timeout = 909,
    GraphExecUpdateFailure = 910, ExternalDevice = 911, InvalidClusterSize = 912, FunctionNotLoaded = 913,
    InvalidResourceType = 914, InvalidResourceConfiguration = 915, Unknown = 999, ApiFailureBase = 10000,
}

impl RuntimeError {
    pub fn check(code: i32) -> Result<(), Self> {
        if code == 0 { Ok(()) } else { Err(Self(code)) }
    }

    /// Renames one of the driver's errors to the runtime's name for the same fault.
    pub fn replace(from: Self, to: Self) -> impl Fn(Self) -> Self {
        move |error| if error == from { to } else { error }
    }
}
