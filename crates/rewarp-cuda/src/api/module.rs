//! Loading code: as a module of one context, as a library for all, or by linking.

use parking_lot::Mutex;
use rewarp_abi::VariableKind;

use super::function::FunctionObject;
use super::prelude::*;
use crate::handles::revoke;

const LAZY_LOADING: u32 = 2;
const NVVM_INPUT: u32 = 5;

/// A program that is loaded into each context at its first use there.
pub struct Library {
    /// The ids that follow it are those of its kernels.
    id: u64,
    pub program: Arc<Program>,
    /// The attributes that have been set, each as device, kernel, attribute and value.
    pub attributes: Mutex<Vec<(usize, usize, u32, i32)>>,
}

pub struct LibraryKernel {
    id: u64,
    pub library: Arc<Library>,
    pub index: usize,
}

struct Linker {
    id: u64,
    options: JitOptions,
    images: Mutex<Vec<Vec<u8>>>,
    output: Mutex<Vec<u8>>,
}

objects!(Module => InvalidHandle, Library => InvalidHandle, LibraryKernel => InvalidHandle, Linker => InvalidHandle);

/// The options of a compilation. Only those that ask for results matter here.
struct JitOptions {
    /// Each option, its value, and where the value came from.
    options: Vec<(u32, usize, usize)>,
}

entry_points! {
    cuModuleGetLoadingMode 11070 (mode: Ptr<u32>) { Runtime::get().and_then(|_| mode.set(LAZY_LOADING)) }
    cuModuleLoad 2000 (module: Ptr<Handle<Module>>, path: Text) {
        load_module(module, read_file(path)?, JitOptions::NONE)
    }
    cuModuleLoadData 2000, cuModuleLoadFatBinary 2000 (module: Ptr<Handle<Module>>, image: Address) {
        load_module(module, read_image(image)?, JitOptions::NONE)
    }
    cuModuleLoadDataEx 2010
    (module: Ptr<Handle<Module>>, image: Address, count: u32, options: Ptr<u32>, values: Ptr<usize>) {
        load_module(module, read_image(image)?, JitOptions::new(count, options, values)?)
    }
    cuModuleUnload 2000 (module: Handle<Module>) {
        let loaded = module.get()?;
        let is_library = Session::of(&loaded.context)?.libraries.lock().values().any(|other| other.id == loaded.id);
        ensure(!is_library, Error::NotPermitted).map(|()| unload(&loaded))
    }
    cuModuleGetFunction 2000 (function: Ptr<Handle<FunctionObject>>, module: Handle<Module>, name: Text) {
        let module = module.get()?;
        function.set(FunctionObject::handle(&module.function(module.program.kernel_index(name.get()?)?)))
    }
    cuModuleGetFunctionCount 12040 (count: Ptr<u32>, module: Handle<Module>) {
        count.set(module.get()?.program.interface.kernels.len() as u32)
    }
    cuModuleEnumerateFunctions 12040 (functions: Ptr<Handle<FunctionObject>>, room: u32, module: Handle<Module>) {
        let module = module.get()?;
        let count = module.program.interface.kernels.len().min(room as usize);
        (0..count).try_for_each(|index| functions.at(index).set(FunctionObject::handle(&module.function(index))))
    }
    cuModuleGetGlobal_v2 3020 (address: Ptr<usize>, size: Ptr<u64>, module: Handle<Module>, name: Text) {
        variable(&*module.get()?, name, address, size, false)
    }

    cuLibraryLoadData 12000
    (library: Ptr<Handle<Library>>, image: Address, options: Ptr<u32>, values: Ptr<usize>, count: u32) {
        load_library(library, read_image(image)?, JitOptions::new(count, options, values)?)
    }
    cuLibraryLoadFromFile 12000
    (library: Ptr<Handle<Library>>, path: Text, options: Ptr<u32>, values: Ptr<usize>, count: u32) {
        load_library(library, read_file(path)?, JitOptions::new(count, options, values)?)
    }
    cuLibraryUnload 12000 (library: Handle<Library>) {
        let library = library.release()?;
        revoke(library.id..library.id + 1 + library.program.interface.kernels.len() as u64);
        let modules = Session::all().into_iter().filter_map(|session| session.libraries.lock().remove(&library.id));
        modules.for_each(|module| unload(&module));
        Ok(())
    }
    cuLibraryGetKernel 12000 (kernel: Ptr<Handle<LibraryKernel>>, library: Handle<Library>, name: Text) {
        let library = library.get()?;
        kernel.set(library.kernel(library.program.kernel_index(name.get()?)?))
    }
    cuLibraryGetKernelCount 12040 (count: Ptr<u32>, library: Handle<Library>) {
        count.set(library.get()?.program.interface.kernels.len() as u32)
    }
    cuLibraryEnumerateKernels 12040 (kernels: Ptr<Handle<LibraryKernel>>, room: u32, library: Handle<Library>) {
        let library = library.get()?;
        let count = library.program.interface.kernels.len().min(room as usize);
        (0..count).try_for_each(|index| kernels.at(index).set(library.kernel(index)))
    }
    cuLibraryGetModule 12000 (module: Ptr<Handle<Module>>, library: Handle<Library>) {
        module.set(Handle::lend(&library.get()?.module(&*Session::usable()?)?))
    }
    cuLibraryGetGlobal 12000 (address: Ptr<usize>, size: Ptr<u64>, library: Handle<Library>, name: Text) {
        variable(&*library.get()?.module(&*Session::usable()?)?, name, address, size, false)
    }
    cuLibraryGetManaged 12000 (address: Ptr<usize>, size: Ptr<u64>, library: Handle<Library>, name: Text) {
        let session = Session::current().or_else(|_| Session::primary(0).cloned())?;
        variable(&*library.get()?.module(&session)?, name, address, size, true)
    }
    cuKernelGetLibrary 12050 (library: Ptr<Handle<Library>>, kernel: Handle<LibraryKernel>) {
        library.set(Handle::lend(&kernel.get()?.library))
    }

    cuLinkCreate 5050, cuLinkCreate_v2 6050
    (count: u32, options: Ptr<u32>, values: Ptr<usize>, linker: Ptr<Handle<Linker>>) {
        context()?;
        let (options, images, output) = (JitOptions::new(count, options, values)?, Mutex::default(), Mutex::default());
        linker.create(|| Ok(Handle::own(Arc::new(Linker { id: new_ids(1), options, images, output }), None)))
    }
    cuLinkAddData 5050, cuLinkAddData_v2 6050 (linker: Handle<Linker>, kind: u32, data: Ptr<u8>, size: usize) {
        valid(size > 0)?;
        linker.get()?.add(kind, images_in(data.slice(size)?)?)
    }
    cuLinkAddFile 5050, cuLinkAddFile_v2 6050 (linker: Handle<Linker>, kind: u32, path: Text) {
        linker.get()?.add(kind, read_file(path)?)
    }
    cuLinkComplete 5050 (linker: Handle<Linker>, image: Ptr<usize>, size: Ptr<usize>) {
        let linker = linker.get()?;
        let (images, mut output) = (linker.images.lock(), linker.output.lock());
        linker.options.load(images.clone())?;
        *output = bundle(&images);
        size.offer(output.len());
        image.set(output.as_ptr() as usize)
    }
    cuLinkDestroy 5050 (linker: Handle<Linker>) { linker.release().map(drop) }
}

impl JitOptions {
    const NONE: JitOptions = JitOptions { options: Vec::new() };
    const WALL_TIME: u32 = 2;
    const INFO_LOG: u32 = 3;
    const ERROR_LOG: u32 = 5;

    fn new(count: u32, options: Ptr<u32>, values: Ptr<usize>) -> Result<JitOptions> {
        let option = |(index, &option)| Ok((option, values.at(index).get()?, values.at(index).address()));
        Ok(JitOptions {
            options: options.slice(count as usize)?.iter().enumerate().map(option).collect::<Result<_>>()?,
        })
    }

    fn find(&self, wanted: u32) -> Option<(usize, Ptr<usize>)> {
        self.options.iter().find(|(option, ..)| *option == wanted).map(|&(_, value, place)| (value, Ptr::lend(place)))
    }

    /// A log's size is the option after it, and becomes the number of bytes written.
    fn log(&self, option: u32, text: &str) {
        if let (Some((buffer, _)), Some((room, written))) = (self.find(option), self.find(option + 1)) {
            written.offer(Ptr::<u8>::lend(buffer).set_text(room as u32 as usize, text).unwrap_or(0));
        }
    }

    fn load(&self, images: Vec<Vec<u8>>) -> Result<Arc<Program>> {
        let start = std::time::Instant::now();
        let program = Program::new(Runtime::get()?, images);
        self.log(JitOptions::INFO_LOG, "");
        self.log(JitOptions::ERROR_LOG, program.as_ref().err().map_or("", |failure| &failure.message));
        self.find(JitOptions::WALL_TIME).inspect(|(_, time)| time.cast().offer(start.elapsed().as_secs_f32() * 1e3));
        program.map_err(|failure| failure.report())
    }
}

impl Linker {
    fn add(&self, kind: u32, images: Vec<Vec<u8>>) -> Result {
        if kind == NVVM_INPUT {
            return Err(refuse("linking LTO IR", "only NVIDIA's tools can read it; link PTX instead"));
        }
        valid(kind < NVVM_INPUT).map(|()| self.images.lock().extend(images))
    }
}

impl Library {
    fn kernel(self: &Arc<Self>, index: usize) -> Handle<LibraryKernel> {
        let id = self.id + 1 + index as u64;
        let handle = Handle::<LibraryKernel>::from_id(id);
        handle.get().map_or_else(
            |_| Handle::own(Arc::new(LibraryKernel { id, library: self.clone(), index }), None),
            |_| handle,
        )
    }

    pub fn module(&self, session: &Session) -> Result<Arc<Module>> {
        let mut modules = session.libraries.lock();
        if let Some(module) = modules.get(&self.id) {
            return Ok(module.clone());
        }
        let module = Module::new(&session.context, &self.program)?;
        for &(device, index, attribute, value) in self.attributes.lock().iter() {
            if device == session.context.device.ordinal {
                module.function(index).inherit_attribute(attribute, value)?;
            }
        }
        modules.insert(self.id, module.clone());
        Ok(module)
    }
}

impl LibraryKernel {
    pub fn function(&self, session: &Session) -> Result<Function> {
        Ok(Function { module: self.library.module(session)?, index: self.index })
    }

    /// Its function in each context of a device that has loaded it.
    pub fn loaded_on(&self, device: usize) -> Vec<Function> {
        let sessions = Session::all().into_iter().filter(|session| session.context.device.ordinal == device);
        sessions
            .filter_map(|session| Some(session.libraries.lock().get(&self.library.id)?.function(self.index)))
            .collect()
    }
}

fn read_image(image: Address) -> Result<Vec<Vec<u8>>> {
    // SAFETY: CUDA's contract is that the program passes a whole image.
    valid(!image.is_null()).and_then(|()| unsafe { images_at(image.address() as *const u8) })
}

fn read_file(path: Text) -> Result<Vec<Vec<u8>>> {
    images_in(&std::fs::read(path.path()?).map_err(|_| Error::FileNotFound)?)
}

fn load_module(module: Ptr<Handle<Module>>, images: Vec<Vec<u8>>, options: JitOptions) -> Result {
    let context = context()?;
    module.create(|| Ok(Handle::own(Module::new(&context, &options.load(images)?)?, Some(context.id))))
}

fn load_library(library: Ptr<Handle<Library>>, images: Vec<Vec<u8>>, options: JitOptions) -> Result {
    library.create(|| {
        let program = options.load(images)?;
        let id = new_ids(1 + program.interface.kernels.len());
        Ok(Handle::own(Arc::new(Library { id, program, attributes: Mutex::default() }), None))
    })
}

/// Launches that are still queued keep the module until they have run.
fn unload(module: &Module) {
    revoke(module.ids());
}

fn variable(module: &Module, name: Text, address: Ptr<usize>, size: Ptr<u64>, only_managed: bool) -> Result {
    let (found, variable) = module.variable(name.get()?)?;
    ensure(!only_managed || variable.kind == VariableKind::Managed, Error::NotFound)?;
    address.offer(found);
    size.offer(variable.size);
    valid(!address.is_null() || !size.is_null())
}
