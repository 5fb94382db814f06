//! Kernels: launching them, their attributes and occupancy, and libraries of them.

use std::cell::Cell;

use crate::context;
use crate::error::{Error, Result, require};
use crate::registry::{self, function};
use crate::types::{Dim3, In, NULL, Out, Word, get, offer, put};

/// `cudaLaunchConfig_t`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Config {
    grid: Dim3,
    block: Dim3,
    shared_bytes: usize,
    stream: Word,
    attributes: Word,
    attribute_count: u32,
}

impl Config {
    fn new(grid: Dim3, block: Dim3, shared_bytes: usize, stream: Word) -> Self {
        Self { grid, block, shared_bytes, stream, attributes: NULL, attribute_count: 0 }
    }

    /// `CUlaunchConfig` has the same layout, with a 32-bit size of shared memory and then padding.
    fn for_driver(&self) -> Result<&Self> {
        require(u32::try_from(self.shared_bytes).is_ok(), Error::InvalidValue).map(|()| self)
    }

    fn fits_the_device(&self) -> Result<bool> {
        let device = context::current_device()?;
        let (grid, block) = (self.grid, self.block);
        let threads = block.x.saturating_mul(block.y).saturating_mul(block.z);
        // Attributes 1 to 7 are the limits on these, in this order.
        for (size, attribute) in [threads, block.x, block.y, block.z, grid.x, grid.y, grid.z].into_iter().zip(1i32..) {
            if size == 0 || size > ask!(|limit: u32| cuDeviceGetAttribute(limit, attribute, device))? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// `cudaFuncAttributes`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    sizes: [usize; 3],
    values: [i32; 13],
    reserved: [i32; 16],
}

/// The launches whose `<<<...>>>` has been evaluated but whose arguments have not; they nest.
struct Pending {
    config: Config,
    outer: *mut Pending,
}

thread_local! {
    // Without a destructor, so that static destructors can still launch kernels.
    static PENDING: Cell<*mut Pending> = const { Cell::new(std::ptr::null_mut()) };
}

entry_points! {
    after context::nothing {
        __cudaPushCallConfiguration(grid: Dim3, block: Dim3, shared, stream)
            => push(Config::new(grid, block, shared, stream));
        __cudaPopCallConfiguration(grid: Out<Dim3>, block: Out<Dim3>, shared: Out<usize>, stream: Out<Word>) => {
            let config = pop()?;
            offer(grid, config.grid);
            offer(block, config.block);
            offer(shared, config.shared_bytes);
            put(stream, config.stream)
        };
        // The stub asks once and keeps the answer, so loading, which may fail, is left to each launch.
        __cudaGetKernel(kernel: Out<Word>, stub) => put(kernel, stub);
    }
    after context::enter {
        #[v12] __cudaLaunchKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => in_12(launch, kernel, Config::new(grid, block, shared, stream), arguments);
        #[v13] __cudaLaunchKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => launch(kernel, Config::new(grid, block, shared, stream), arguments);
        #[v12] cudaLaunchKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => in_12(launch, kernel, Config::new(grid, block, shared, stream), arguments);
        #[v13] cudaLaunchKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => launch(kernel, Config::new(grid, block, shared, stream), arguments);
        #[v12] cudaLaunchKernelExC + ptsz (config: In<Config>, kernel, arguments)
            => in_12(launch, kernel, get(config)?, arguments);
        #[v13] cudaLaunchKernelExC + ptsz (config: In<Config>, kernel, arguments)
            => launch(kernel, get(config)?, arguments);
        #[v12] cudaLaunchCooperativeKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => in_12(launch_cooperative, kernel, Config::new(grid, block, shared, stream), arguments);
        #[v13] cudaLaunchCooperativeKernel + ptsz (kernel, grid: Dim3, block: Dim3, arguments, shared, stream)
            => launch_cooperative(kernel, Config::new(grid, block, shared, stream), arguments);

        cudaGetKernel(kernel: Out<Word>, stub) => put(kernel, registry::kernel(registered(stub)?)?);
        cudaGetFuncBySymbol(out: Out<Word>, stub) => put(out, function(registered(stub)?)?);
        cudaFuncGetAttributes(out: Out<Attributes>, kernel) => put(out, attributes(function(kernel)?)?);
        cudaFuncSetAttribute(kernel, attribute: i32, value: i32)
            => cu!(cuFuncSetAttribute(function(kernel)?, attribute, value));
        cudaFuncSetCacheConfig(kernel, config: i32) => cu!(cuFuncSetCacheConfig(function(kernel)?, config));
        cudaFuncSetSharedMemConfig(kernel, config: i32) => cu!(cuFuncSetSharedMemConfig(function(kernel)?, config));
        cudaFuncGetName(name, kernel) => cu!(cuFuncGetName(name, function(kernel)?));
        cudaFuncGetParamInfo(kernel, index, offset, size)
            => cu!(cuFuncGetParamInfo(function(kernel)?, index, offset, size));
        cudaKernelSetAttributeForDevice(kernel, attribute: i32, value: i32, device: i32)
            => cu!(cuKernelSetAttribute(attribute, value, kernel, device));

        cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, threads: i32, shared)
            => cu!(cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, function(kernel)?, threads, shared));
        cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads: i32, shared, flags: u32) => {
            let kernel = function(kernel)?;
            cu!(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared, flags))
        };
        cudaOccupancyAvailableDynamicSMemPerBlock(shared, kernel, blocks: i32, threads: i32)
            => cu!(cuOccupancyAvailableDynamicSMemPerBlock(shared, function(kernel)?, blocks, threads));

        cudaLibraryLoadData(library, image, options, values, count: u32, own_options, own_values, own_count: u32)
            = cuLibraryLoadData;
        cudaLibraryLoadFromFile(library, path, options, values, count: u32, own_options, own_values, own_count: u32)
            = cuLibraryLoadFromFile;
        cudaLibraryUnload(library) = cuLibraryUnload;
        cudaLibraryGetKernel(kernel, library, name) = cuLibraryGetKernel;
        cudaLibraryGetKernelCount(count, library) = cuLibraryGetKernelCount;
        cudaLibraryEnumerateKernels(kernels, count: u32, library) = cuLibraryEnumerateKernels;
        cudaLibraryGetGlobal(address, size, library, name) = cuLibraryGetGlobal;
        cudaLibraryGetManaged(address, size, library, name) = cuLibraryGetManaged;
        cudaLibraryGetUnifiedFunction(address, library, name) = cuLibraryGetUnifiedFunction;
    }
}

fn push(config: Config) -> Result {
    PENDING.set(Box::into_raw(Box::new(Pending { config, outer: PENDING.get() })));
    Ok(())
}

fn pop() -> Result<Config> {
    require(!PENDING.get().is_null(), Error::MissingConfiguration)?;
    // SAFETY: `push` made the box, and the next line unlinks it.
    let pending = unsafe { Box::from_raw(PENDING.get()) };
    PENDING.set(pending.outer);
    Ok(pending.config)
}

fn launch(kernel: Word, config: Config, arguments: Word) -> Result {
    cu!(cuLaunchKernelEx(config.for_driver()?, function(kernel)?, arguments, NULL))
}

fn launch_cooperative(kernel: Word, config: Config, arguments: Word) -> Result {
    let &Config { grid: Dim3 { x, y, z }, block, shared_bytes, stream, .. } = config.for_driver()?;
    let (kernel, shared) = (function(kernel)?, shared_bytes as u32);
    cu!(cuLaunchCooperativeKernel(kernel, x, y, z, block.x, block.y, block.z, shared, stream, arguments))
}

/// CUDA 12 has an error of its own for a bad shape.
fn in_12(launch: fn(Word, Config, Word) -> Result, kernel: Word, config: Config, arguments: Word) -> Result {
    match launch(kernel, config, arguments) {
        Err(Error::InvalidValue) if !config.fits_the_device()? => Err(Error::InvalidConfiguration),
        result => result,
    }
}

fn registered(stub: Word) -> Result<Word> {
    require(registry::kernel(stub)? != stub, Error::InvalidDeviceFunction).map(|()| stub)
}

fn attributes(function: Word) -> Result<Attributes> {
    let attribute = |number: i32| ask!(|value: i32| cuFuncGetAttribute(value, number, function));
    let mut attributes = Attributes::default();
    for (size, number) in attributes.sizes.iter_mut().zip([1, 2, 3]) {
        *size = attribute(number)? as usize;
    }
    // The fields after these describe clusters, which came after sm_86.
    for (value, number) in attributes.values.iter_mut().zip([0, 4, 5, 6, 7, 8, 9]) {
        *value = attribute(number)?;
    }
    Ok(attributes)
}
