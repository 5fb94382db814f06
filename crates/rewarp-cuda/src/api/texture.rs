//! Texture and surface objects, and the references that older modules declare.

use parking_lot::Mutex;
use rewarp_abi::VariableKind;

use super::array::Shape2D;
use super::prelude::*;

const TEXTURE_ALIGN: usize = 512;

#[repr(C)]
#[derive(Clone, Copy)]
struct RawResource {
    kind: u32,
    /// An array's handle or an address; then for an address, the element and its sizes.
    words: [usize; 16],
    flags: u32,
}

/// A module's `.texref` or `.surfref`. Each change binds a new object to its variable.
struct Reference {
    id: u64,
    module: Arc<Module>,
    index: usize,
    state: Mutex<Binding>,
}

#[derive(Default)]
struct Binding {
    resource: Option<Resource>,
    element: Element,
    sampling: Sampling,
    bound: Option<Texture>,
}

objects!(Reference => InvalidHandle);

entry_points! {
    cuTexObjectCreate 5000 (object: Ptr<u64>, resource: Ptr<RawResource>, sampling: Ptr<Sampling>, view: Ptr<View>) {
        let texture = context().and_then(|_| Texture::new(resource.get()?.get()?, sampling.get()?, view.get().ok()));
        create(
            object,
            explain(texture, "a block-compressed view or a seamless cube map", "sample plain texels, face by face")?,
        )
    }
    cuSurfObjectCreate 5000 (object: Ptr<u64>, resource: Ptr<RawResource>) {
        let Resource::Array(array) = resource.get()?.get()? else { return Err(Error::InvalidValue) };
        create(object, Texture::surface(array)?)
    }
    cuTexObjectDestroy 5000, cuSurfObjectDestroy 5000 (object: u64) {
        let session = Session::usable()?;
        let texture = session.textures.lock().remove(&object);
        valid(object == 0 || texture.is_some()).map(|()| session.context.drop_when_idle(texture))
    }
    cuTexObjectGetResourceDesc 5000, cuSurfObjectGetResourceDesc 5000 (resource: Ptr<RawResource>, object: u64) {
        resource.set(inspect(object, |texture| Some(RawResource::of(&texture.resource)))?)
    }
    cuTexObjectGetTextureDesc 5000 (sampling: Ptr<Sampling>, object: u64) {
        sampling.set(inspect(object, |texture| Some(texture.sampling))?)
    }
    cuTexObjectGetResourceViewDesc 5000 (view: Ptr<View>, object: u64) {
        view.set(inspect(object, |texture| texture.view)?)
    }

    cuModuleGetTexRef 2000, cuModuleGetSurfRef 3000
    (reference: Ptr<Handle<Reference>>, module: Handle<Module>, name: Text) {
        let module = module.get()?;
        let index = module.program.variable_index(name.get()?)?;
        let kind = module.program.interface.variables[index].kind;
        ensure(matches!(kind, VariableKind::Texture | VariableKind::Surface), Error::NotFound)?;
        let (id, context) = (module.variable_id(index), module.context.id);
        let handle = Handle::<Reference>::from_id(id);
        let new = |_| Handle::own(Arc::new(Reference { id, module, index, state: Mutex::default() }), Some(context));
        reference.set(handle.get().map_or_else(new, |_| handle))
    }
    cuTexRefSetArray 2000 (reference: Handle<Reference>, array: Handle<Array>) { bind_array(reference, array.get()?) }
    cuSurfRefSetArray 3000 (reference: Handle<Reference>, array: Handle<Array>) {
        let array = array.get()?;
        valid(array.shape.flags & ArrayShape::SURFACE != 0).and_then(|()| bind_array(reference, array))
    }
    cuTexRefSetMipmappedArray 5000 (reference: Handle<Reference>, array: Handle<MipmappedArray>) {
        let array = array.get()?;
        change(reference, |state| {
            (state.element, state.resource) = (array.levels[0].shape.element, Some(Resource::Mipmapped(array)))
        })
    }
    cuTexRefSetAddress_v2 3020 (offset: Ptr<usize>, reference: Handle<Reference>, address: Address, size: usize) {
        offset.offer(0);
        change(reference, |state| {
            state.resource = Some(Resource::Linear { address: address.address(), element: state.element, size })
        })
    }
    cuTexRefSetAddress2D_v2 3020, cuTexRefSetAddress2D_v3 4010
    (reference: Handle<Reference>, shape: Ptr<Shape2D>, address: Address, pitch: usize) {
        let Shape2D { width, height, element } = shape.get()?;
        let resource = Resource::Pitched { address: address.address(), element, width, height, pitch };
        valid(address.address().is_multiple_of(TEXTURE_ALIGN)).and(resource.check())?;
        change(reference, |state| (state.element, state.resource) = (element, Some(resource)))
    }
    cuTexRefSetFormat 2000 (reference: Handle<Reference>, format: u32, channels: u32) {
        let element = Element { format, channels };
        element.size().and_then(|_| change(reference, |state| state.element = element))
    }
    cuTexRefSetAddressMode 2000 (reference: Handle<Reference>, axis: u32, mode: u32) {
        valid(axis < 3 && mode < 4)
            .and_then(|()| change(reference, |state| state.sampling.address_modes[axis as usize] = mode))
    }
    cuTexRefSetFilterMode 2000 (reference: Handle<Reference>, mode: u32) {
        valid(mode < 2).and_then(|()| change(reference, |state| state.sampling.filter = mode))
    }
    cuTexRefSetMipmapFilterMode 5000 (reference: Handle<Reference>, mode: u32) {
        valid(mode < 2).and_then(|()| change(reference, |state| state.sampling.mipmap_filter = mode))
    }
    cuTexRefSetMipmapLevelBias 5000 (reference: Handle<Reference>, bias: f32) {
        change(reference, |state| state.sampling.level_bias = bias)
    }
    cuTexRefSetMipmapLevelClamp 5000 (reference: Handle<Reference>, min: f32, max: f32) {
        change(reference, |state| (state.sampling.min_level, state.sampling.max_level) = (min, max))
    }
    cuTexRefSetMaxAnisotropy 5000 (reference: Handle<Reference>, ratio: u32) {
        change(reference, |state| state.sampling.max_anisotropy = ratio)
    }
    cuTexRefSetBorderColor 8000 (reference: Handle<Reference>, colour: Ptr<[f32; 4]>) {
        colour.get().and_then(|colour| change(reference, |state| state.sampling.border = colour))
    }
    cuTexRefSetFlags 2000 (reference: Handle<Reference>, flags: u32) {
        change(reference, |state| state.sampling.flags = flags)
    }
    cuParamSetTexRef 2000 (_function: u64, _unit: i32, reference: Handle<Reference>) { reference.get().map(drop) }

    cuTexRefGetAddress_v2 3020 (address: Ptr<usize>, reference: Handle<Reference>) {
        address.set(bound_to(reference, 2..=3)?)
    }
    cuTexRefGetArray 2000, cuSurfRefGetArray 3000 (array: Ptr<usize>, reference: Handle<Reference>) {
        array.set(bound_to(reference, 0..=0)?)
    }
    cuTexRefGetMipmappedArray 5000 (array: Ptr<usize>, reference: Handle<Reference>) {
        array.set(bound_to(reference, 1..=1)?)
    }
    cuTexRefGetFormat 2000 (format: Ptr<u32>, channels: Ptr<u32>, reference: Handle<Reference>) {
        let element = reference.get()?.state.lock().element;
        format.offer(element.format);
        channels.offer(element.channels);
        Ok(())
    }
    cuTexRefGetAddressMode 2000 (mode: Ptr<u32>, reference: Handle<Reference>, axis: u32) {
        mode.set(*sampling(reference)?.address_modes.get(axis as usize).ok_or(Error::InvalidValue)?)
    }
    cuTexRefGetFilterMode 2000 (mode: Ptr<u32>, reference: Handle<Reference>) { mode.set(sampling(reference)?.filter) }
    cuTexRefGetMipmapFilterMode 5000 (mode: Ptr<u32>, reference: Handle<Reference>) {
        mode.set(sampling(reference)?.mipmap_filter)
    }
    cuTexRefGetMipmapLevelBias 5000 (bias: Ptr<f32>, reference: Handle<Reference>) {
        bias.set(sampling(reference)?.level_bias)
    }
    cuTexRefGetMipmapLevelClamp 5000 (min: Ptr<f32>, max: Ptr<f32>, reference: Handle<Reference>) {
        sampling(reference).and_then(|sampling| min.set(sampling.min_level).and(max.set(sampling.max_level)))
    }
    cuTexRefGetMaxAnisotropy 5000 (ratio: Ptr<u32>, reference: Handle<Reference>) {
        ratio.set(sampling(reference)?.max_anisotropy)
    }
    cuTexRefGetBorderColor 8000 (colour: Ptr<[f32; 4]>, reference: Handle<Reference>) {
        colour.set(sampling(reference)?.border)
    }
    cuTexRefGetFlags 2000 (flags: Ptr<u32>, reference: Handle<Reference>) { flags.set(sampling(reference)?.flags) }
}

impl RawResource {
    fn get(self) -> Result<Resource> {
        let [address, element, width, height, pitch, ..] = self.words;
        let element = Element { format: element as u32, channels: (element >> 32) as u32 };
        valid(self.flags == 0)?;
        match self.kind {
            0 => Handle::from_bits(address as u64).get().map(Resource::Array),
            1 => Handle::from_bits(address as u64).get().map(Resource::Mipmapped),
            2 => Ok(Resource::Linear { address, element, size: width }),
            3 => Ok(Resource::Pitched { address, element, width, height, pitch }),
            _ => Err(Error::InvalidValue),
        }
    }

    fn of(resource: &Resource) -> RawResource {
        let word = |element: Element| element.format as usize | (element.channels as usize) << 32;
        let handle = |id| [Handle::<()>::from_id(id).bits() as usize, 0, 0, 0, 0];
        let (kind, used) = match *resource {
            Resource::Array(ref array) => (0, handle(array.id)),
            Resource::Mipmapped(ref array) => (1, handle(array.id)),
            Resource::Linear { address, element, size } => (2, [address, word(element), size, 0, 0]),
            Resource::Pitched { address, element, width, height, pitch } => {
                (3, [address, word(element), width, height, pitch])
            }
        };
        RawResource { kind, words: std::array::from_fn(|index| used.get(index).copied().unwrap_or(0)), flags: 0 }
    }
}

fn create(object: Ptr<u64>, texture: Texture) -> Result {
    let session = Session::usable()?;
    object.set(texture.object())?;
    session.textures.lock().insert(texture.object(), texture);
    Ok(())
}

fn inspect<T>(object: u64, get: impl FnOnce(&Texture) -> Option<T>) -> Result<T> {
    Session::usable()?.textures.lock().get(&object).and_then(get).ok_or(Error::InvalidValue)
}

fn bind_array(reference: Handle<Reference>, array: Arc<Array>) -> Result {
    change(reference, |state| (state.element, state.resource) = (array.shape.element, Some(Resource::Array(array))))
}

fn sampling(reference: Handle<Reference>) -> Result<Sampling> {
    Ok(reference.get()?.state.lock().sampling)
}

fn bound_to(reference: Handle<Reference>, kinds: std::ops::RangeInclusive<u32>) -> Result<usize> {
    let resource = reference.get()?.state.lock().resource.as_ref().map(RawResource::of);
    resource
        .filter(|resource| kinds.contains(&resource.kind))
        .map(|resource| resource.words[0])
        .ok_or(Error::InvalidValue)
}

/// Settings may pass through states that make no texture. A kernel that uses one of those faults.
fn change(reference: Handle<Reference>, edit: impl FnOnce(&mut Binding)) -> Result {
    let reference = reference.get()?;
    reference.module.context.synchronize()?;
    let state = &mut *reference.state.lock();
    edit(state);
    if let Some(Resource::Linear { element, .. }) = &mut state.resource {
        *element = state.element;
    }
    state.bound = state.resource.clone().and_then(|resource| Texture::new(resource, state.sampling, None).ok());
    reference.module.bind(reference.index, state.bound.as_ref().map_or(0, Texture::object));
    Ok(())
}
