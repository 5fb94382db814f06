//! Texture and surface objects, whose descriptions the two APIs lay out differently.

use crate::array::{ChannelFormat, Descriptor, Element};
use crate::context;
use crate::error::{Error, Result, require};
use crate::types::{In, Out, Word, get, put};

const ARRAY: u32 = 0;
const MIPMAP: u32 = 1;
const LINEAR: u32 = 2;
const PITCHED: u32 = 3;

/// The start of either API's resource description: its largest variant, of which the others use a prefix.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Resource<Format> {
    kind: u32,
    /// An array's handle, or a device address.
    object: Word,
    format: Format,
    /// A linear resource has its size in bytes here.
    width: usize,
    height: usize,
    pitch: usize,
}

/// `cudaResourceDesc`, to which CUDA 13 adds `PADDING` words that end with the flags.
#[repr(C)]
struct RuntimeResource<const PADDING: usize> {
    start: Resource<ChannelFormat>,
    padding: [u64; PADDING],
}

/// `CUDA_RESOURCE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct DriverResource {
    start: Resource<Element>,
    reserved: [u64; 12],
}

impl<Format> Resource<Format> {
    fn convert<Other: Default>(self, convert: impl FnOnce(Format) -> Result<Other>) -> Result<Resource<Other>> {
        let Self { kind, object, format, width, height, pitch } = self;
        match kind {
            ARRAY | MIPMAP => Ok(Resource { kind, object, ..Resource::default() }),
            LINEAR => Ok(Resource { kind, object, format: convert(format)?, width, height: 0, pitch: 0 }),
            PITCHED => Ok(Resource { kind, object, format: convert(format)?, width, height, pitch }),
            _ => Err(Error::InvalidValue),
        }
    }
}

impl DriverResource {
    fn new(resource: In<Resource<ChannelFormat>>) -> Result<Self> {
        Ok(Self { start: get(resource)?.convert(ChannelFormat::element)?, ..Self::default() })
    }

    fn of_texture(texture: Word) -> Result<Self> {
        ask!(|resource: Self| cuTexObjectGetResourceDesc(resource, texture))
    }

    fn of_surface(surface: Word) -> Result<Self> {
        ask!(|resource: Self| cuSurfObjectGetResourceDesc(resource, surface))
    }

    fn for_runtime<const PADDING: usize>(self) -> Result<RuntimeResource<PADDING>> {
        Ok(RuntimeResource { start: self.start.convert(Element::channel_format)?, padding: [0; PADDING] })
    }

    fn format(self) -> Result<ChannelFormat> {
        match self.start.kind {
            ARRAY => Descriptor::of(self.start.object)?.format(),
            MIPMAP => {
                Descriptor::of(ask!(|level: Word| cuMipmappedArrayGetLevel(level, self.start.object, 0u32))?)?.format()
            }
            _ => self.start.format.channel_format(),
        }
    }
}

/// The fields from `maxAnisotropy` to `maxMipmapLevelClamp`, which both APIs have in this order.
type Mipmapping = [u32; 5];

/// `cudaTextureDesc`.
#[repr(C)]
#[derive(Clone, Copy)]
struct Sampler {
    address_modes: [u32; 3],
    filter: u32,
    reads_normalised: u32,
    srgb: u32,
    border: [f32; 4],
    normalised_coordinates: u32,
    mipmapping: Mipmapping,
    exact_trilinear: u32,
    seamless: u32,
}

/// `CUDA_TEXTURE_DESC`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct DriverSampler {
    address_modes: [u32; 3],
    filter: u32,
    flags: u32,
    mipmapping: Mipmapping,
    border: [f32; 4],
    reserved: [u32; 12],
}

const READ_AS_INTEGER: u32 = 0x01;
const NORMALISED_COORDINATES: u32 = 0x02;
const SRGB: u32 = 0x10;
const EXACT_TRILINEAR: u32 = 0x20;
const SEAMLESS: u32 = 0x40;

impl Sampler {
    fn for_driver(self, resource: DriverResource) -> Result<DriverSampler> {
        let integer_bits = resource.format()?.integer_bits();
        let reads_integers = integer_bits.is_some() && self.reads_normalised == 0;
        require(!reads_integers || self.filter == 0 || resource.start.kind == LINEAR, Error::InvalidFilterSetting)?;
        require(reads_integers || integer_bits != Some(32), Error::InvalidNormSetting)?;
        let settings = [
            (u32::from(reads_integers), READ_AS_INTEGER),
            (self.normalised_coordinates, NORMALISED_COORDINATES),
            (self.srgb, SRGB),
            (self.exact_trilinear, EXACT_TRILINEAR),
            (self.seamless, SEAMLESS),
        ];
        let flags = settings.iter().filter(|(setting, _)| *setting != 0).map(|(_, flag)| flag).sum();
        let Self { address_modes, filter, mipmapping, border, .. } = self;
        Ok(DriverSampler { address_modes, filter, flags, mipmapping, border, reserved: [0; 12] })
    }

    fn of_texture(texture: Word) -> Result<Self> {
        let DriverSampler { address_modes, filter, flags, mipmapping, border, .. } =
            ask!(|sampler: DriverSampler| cuTexObjectGetTextureDesc(sampler, texture))?;
        let holds_integers = DriverResource::of_texture(texture)?.format()?.integer_bits().is_some();
        let has = |flag: u32| u32::from(flags & flag != 0);
        Ok(Self {
            address_modes,
            filter,
            reads_normalised: u32::from(holds_integers && has(READ_AS_INTEGER) == 0),
            srgb: has(SRGB),
            border,
            normalised_coordinates: has(NORMALISED_COORDINATES),
            mipmapping,
            exact_trilinear: has(EXACT_TRILINEAR),
            seamless: has(SEAMLESS),
        })
    }
}

/// `cudaResourceViewDesc`, without the reserved words that CUDA 13 adds.
type View = [u64; 6];

/// `CUDA_RESOURCE_VIEW_DESC`.
#[repr(C)]
#[derive(Default)]
struct DriverView {
    start: View,
    reserved: [u32; 16],
}

entry_points! {
    after context::enter {
        cudaCreateTextureObject(
            texture, resource: In<Resource<ChannelFormat>>, sampler: In<Sampler>, view: In<View>
        ) => {
            let resource = DriverResource::new(resource)?;
            let view = view.map(|&start| DriverView { start, reserved: [0; 16] });
            cu!(cuTexObjectCreate(texture, &resource, &get(sampler)?.for_driver(resource)?, view.as_ref()))
        };
        cudaDestroyTextureObject(texture) => if texture == 0 { Ok(()) } else { cu!(cuTexObjectDestroy(texture)) };
        #[v12] cudaGetTextureObjectResourceDesc(out: Out<RuntimeResource<0>>, texture)
            => put(out, DriverResource::of_texture(texture)?.for_runtime()?);
        #[v13] cudaGetTextureObjectResourceDesc(out: Out<RuntimeResource<10>>, texture)
            => put(out, DriverResource::of_texture(texture)?.for_runtime()?);
        cudaGetTextureObjectTextureDesc(out: Out<Sampler>, texture) => put(out, Sampler::of_texture(texture)?);
        cudaGetTextureObjectResourceViewDesc(out: Out<View>, texture)
            => put(out, ask!(|view: DriverView| cuTexObjectGetResourceViewDesc(view, texture))?.start);

        cudaCreateSurfaceObject(surface, resource: In<Resource<ChannelFormat>>)
            => cu!(cuSurfObjectCreate(surface, &DriverResource::new(resource)?));
        cudaDestroySurfaceObject(surface) => if surface == 0 { Ok(()) } else { cu!(cuSurfObjectDestroy(surface)) };
        #[v12] cudaGetSurfaceObjectResourceDesc(out: Out<RuntimeResource<0>>, surface)
            => put(out, DriverResource::of_surface(surface)?.for_runtime()?);
        #[v13] cudaGetSurfaceObjectResourceDesc(out: Out<RuntimeResource<10>>, surface)
            => put(out, DriverResource::of_surface(surface)?.for_runtime()?);
    }
}
