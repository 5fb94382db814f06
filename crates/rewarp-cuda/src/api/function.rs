//! What can be asked of, and set on, a function or a library's kernel.

use parking_lot::Mutex;

use super::device::device;
use super::module::LibraryKernel;
use super::prelude::*;

pub struct FunctionObject {
    id: u64,
    function: Function,
    /// What the oldest launch calls take from the function itself.
    pub staged: Mutex<(Shape, Vec<u8>)>,
}

objects!(FunctionObject => InvalidHandle);

impl FunctionObject {
    pub fn handle(function: &Function) -> Handle<FunctionObject> {
        let (id, context) = (function.id(), function.module.context.id);
        let handle = Handle::<FunctionObject>::from_id(id);
        let new = || Arc::new(FunctionObject { id, function: function.clone(), staged: Mutex::default() });
        handle.get().map_or_else(|_| Handle::own(new(), Some(context)), |_| handle)
    }
}

impl Handle<FunctionObject> {
    /// A library's kernel may stand for its function in the context that `session` gives.
    pub fn function_in(self, session: impl FnOnce() -> Result<Arc<Session>>) -> Result<Function> {
        match self.get() {
            Ok(object) => Ok(object.function.clone()),
            Err(_) => self.cast::<LibraryKernel>().get()?.function(&*session()?),
        }
    }

    pub fn function(self) -> Result<Function> {
        self.function_in(Session::usable)
    }
}

type SharedForThreads = Option<extern "C" fn(threads: i32) -> usize>;

entry_points! {
    cuFuncGetAttribute 2020 (value: Ptr<i32>, attribute: u32, function: Handle<FunctionObject>) {
        value.set(function.function()?.attribute(attribute)?)
    }
    cuFuncSetAttribute 9000 (function: Handle<FunctionObject>, attribute: u32, value: i32) {
        function.function()?.set_attribute(attribute, value)
    }
    cuFuncSetCacheConfig 3000 (function: Handle<FunctionObject>, preference: u32) {
        function.function().and(valid(preference < 4))
    }
    cuFuncSetSharedMemConfig 4020 (function: Handle<FunctionObject>, banks: u32) {
        function.function().and(valid(banks < 3))
    }
    cuFuncGetModule 11000 (module: Ptr<Handle<Module>>, function: Handle<FunctionObject>) {
        module.set(Handle::lend(&function.function()?.module))
    }
    cuFuncGetName 12030 (name: Ptr<usize>, function: Handle<FunctionObject>) {
        valid(!function.is_null())?;
        let Function { module, index } = function.function()?;
        name.set(module.program.kernel_name(index).as_ptr() as usize)
    }
    cuFuncGetParamInfo 12040 (function: Handle<FunctionObject>, number: usize, offset: Ptr<usize>, size: Ptr<usize>) {
        let Function { module, index } = function.function()?;
        parameter(&module.program, index, number, offset, size)
    }
    // A function can be launched as soon as it has a handle. Its code waits for the launch, which decides its shape.
    cuFuncIsLoaded 12040 (state: Ptr<u32>, function: Handle<FunctionObject>) {
        function.function().and_then(|_| state.set(1))
    }
    cuFuncLoad 12040 (function: Handle<FunctionObject>) { function.function().map(drop) }

    cuKernelGetFunction 12000 (function: Ptr<Handle<FunctionObject>>, kernel: Handle<LibraryKernel>) {
        function.set(FunctionObject::handle(&kernel.get()?.function(&*Session::usable()?)?))
    }
    cuKernelGetAttribute 12000 (value: Ptr<i32>, attribute: u32, kernel: Handle<LibraryKernel>, ordinal: i32) {
        value.set(on_device(&*kernel.get()?, ordinal)?.attribute(attribute)?)
    }
    cuKernelSetAttribute 12000 (attribute: u32, value: i32, kernel: Handle<LibraryKernel>, ordinal: i32) {
        let (kernel, device) = (kernel.get()?, device(ordinal)?.ordinal);
        on_device(&kernel, ordinal)?;
        kernel.loaded_on(device).iter().try_for_each(|function| function.inherit_attribute(attribute, value))?;
        let mut attributes = kernel.library.attributes.lock();
        attributes.retain(|old| (old.0, old.1, old.2) != (device, kernel.index, attribute));
        attributes.push((device, kernel.index, attribute, value));
        Ok(())
    }
    cuKernelSetCacheConfig 12000 (kernel: Handle<LibraryKernel>, preference: u32, ordinal: i32) {
        kernel.get().and(device(ordinal)).and(valid(preference < 4))
    }
    cuKernelGetName 12030 (name: Ptr<usize>, kernel: Handle<LibraryKernel>) {
        valid(!kernel.is_null())?;
        let kernel = kernel.get()?;
        name.set(kernel.library.program.kernel_name(kernel.index).as_ptr() as usize)
    }
    cuKernelGetParamInfo 12040 (kernel: Handle<LibraryKernel>, number: usize, offset: Ptr<usize>, size: Ptr<usize>) {
        let kernel = kernel.get()?;
        parameter(&kernel.library.program, kernel.index, number, offset, size)
    }

    cuOccupancyMaxActiveBlocksPerMultiprocessor 6050, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags 7000
    (blocks: Ptr<u32>, function: Handle<FunctionObject>, threads: i32, shared: usize) {
        valid(threads > 0)?;
        blocks.set(function.function()?.resident_blocks(threads as u32, shared))
    }
    cuOccupancyMaxPotentialBlockSize 6050, cuOccupancyMaxPotentialBlockSizeWithFlags 7000 (
        grid: Ptr<u32>, block: Ptr<u32>, function: Handle<FunctionObject>, shared_for: SharedForThreads, shared: usize,
        limit: i32
    ) {
        let function = function.function()?;
        valid(limit >= 0)?;
        let limit = function.max_threads().min(if limit == 0 { u32::MAX } else { limit as u32 });
        let sizes = (1..=limit.div_ceil(32)).map(|warps| limit.min(32 * warps));
        let fit = |threads| {
            (function.resident_blocks(threads, shared_for.map_or(shared, |size| size(threads as i32))), threads)
        };
        let best = sizes.map(fit).filter(|&(blocks, _)| blocks > 0).max_by_key(|(blocks, threads)| blocks * threads);
        let (blocks, threads) = best.unwrap_or_default();
        grid.set(blocks * function.module.context.device.multiprocessors).and(block.set(threads))
    }
    cuOccupancyAvailableDynamicSMemPerBlock 10020
    (bytes: Ptr<usize>, function: Handle<FunctionObject>, blocks: i32, threads: i32) {
        let function = function.function()?;
        valid(blocks > 0 && threads > 0)?;
        let fits = |size| function.resident_blocks(threads as u32, size) >= blocks as u32;
        // Each bit of the answer in turn, from the highest.
        let most = (0..32).rev().fold(0, |size, bit| if fits(size | 1 << bit) { size | 1 << bit } else { size });
        valid(fits(most)).and_then(|()| bytes.set(most))
    }
}

fn on_device(kernel: &LibraryKernel, ordinal: i32) -> Result<Function> {
    kernel.function(&*Session::on_device(ordinal)?)
}

fn parameter(program: &Program, kernel: usize, number: usize, offset: Ptr<usize>, size: Ptr<usize>) -> Result {
    let parameter = program.interface.kernels[kernel].parameters.get(number).ok_or(Error::InvalidValue)?;
    size.offer(parameter.size as usize);
    offset.set(parameter.offset as usize)
}
