//! Arrays, and the two APIs' descriptions of their elements.

use crate::context;
use crate::error::{Error, Result, complain};
use crate::types::{Extent, In, NULL, Out, Word, get, offer, put};

/// `cudaChannelFormatDesc`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ChannelFormat {
    bits: [i32; 4],
    kind: i32,
}

/// The driver's description of an element: a `CUarray_format` and a number of channels.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Element {
    pub format: u32,
    pub channels: u32,
}

const SIGNED: i32 = 0;
const UNSIGNED: i32 = 1;
const FLOAT: i32 = 2;
const PLANAR: i32 = 4;
const FIRST_COMPRESSED: i32 = 17;
const PACKED: i32 = 31;

/// The driver's format, the runtime's kind, the bits of a channel, and the numbers of channels allowed.
#[rustfmt::skip]
const FORMATS: &[(u32, i32, i32, &[u32])] = &[
    (0x01, UNSIGNED, 8, &[1, 2, 4]), (0x02, UNSIGNED, 16, &[1, 2, 4]), (0x03, UNSIGNED, 32, &[1, 2, 4]),
    (0x08, SIGNED, 8, &[1, 2, 4]), (0x09, SIGNED, 16, &[1, 2, 4]), (0x0a, SIGNED, 32, &[1, 2, 4]),
    (0x10, FLOAT, 16, &[1, 2, 4]), (0x20, FLOAT, 32, &[1, 2, 4]),
    // Normalised integers, unsigned and then signed.
    (0xc0, 5, 8, &[1]), (0xc1, 6, 8, &[2]), (0xc2, 7, 8, &[4]),
    (0xc3, 8, 16, &[1]), (0xc4, 9, 16, &[2]), (0xc5, 10, 16, &[4]),
    (0xc6, 11, 8, &[1]), (0xc7, 12, 8, &[2]), (0xc8, 13, 8, &[4]),
    (0xc9, 14, 16, &[1]), (0xca, 15, 16, &[2]), (0xcb, 16, 16, &[4]),
];

impl ChannelFormat {
    fn new(kind: i32, bits: i32, channels: u32) -> Self {
        Self { bits: [0, 1, 2, 3].map(|channel| if channel < channels { bits } else { 0 }), kind }
    }

    pub fn element(self) -> Result<Element> {
        if matches!(self.kind, PLANAR | FIRST_COMPRESSED..=PACKED) {
            complain(
                format_args!("planar, packed and block-compressed channel formats are not supported"),
                "use plain texels",
            );
            return Err(Error::NotSupported);
        }
        let matches = FORMATS.iter().find_map(|&(format, kind, bits, counts)| {
            let channels = *counts.iter().find(|&&channels| Self::new(kind, bits, channels) == self)?;
            Some(Element { format, channels })
        });
        matches.ok_or(Error::InvalidChannelDescriptor)
    }

    pub fn bytes(self) -> usize {
        self.bits.iter().sum::<i32>() as usize / 8
    }

    /// The bits of a channel, if it holds a plain integer.
    pub fn integer_bits(self) -> Option<i32> {
        matches!(self.kind, SIGNED | UNSIGNED).then_some(self.bits[0])
    }
}

impl Element {
    pub fn channel_format(self) -> Result<ChannelFormat> {
        let row = FORMATS.iter().find(|row| row.0 == self.format).ok_or(Error::InvalidChannelDescriptor)?;
        Ok(ChannelFormat::new(row.1, row.2, self.channels))
    }
}

/// `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Descriptor {
    pub extent: Extent,
    element: Element,
    flags: u32,
}

impl Descriptor {
    fn new(format: In<ChannelFormat>, extent: Extent, flags: u32) -> Result<Self> {
        Ok(Self { extent, element: get(format)?.element()?, flags })
    }

    pub fn of(array: Word) -> Result<Self> {
        ask!(|descriptor: Self| cuArray3DGetDescriptor_v2(descriptor, array))
    }

    pub fn format(self) -> Result<ChannelFormat> {
        self.element.channel_format()
    }
}

entry_points! {
    after context::enter {
        cudaMallocArray(array, format: In<ChannelFormat>, width, height, flags: u32)
            => cu!(cuArray3DCreate_v2(array, &Descriptor::new(format, Extent { width, height, depth: 0 }, flags)?));
        cudaMalloc3DArray(array, format: In<ChannelFormat>, extent: Extent, flags: u32)
            => cu!(cuArray3DCreate_v2(array, &Descriptor::new(format, extent, flags)?));
        cudaMallocMipmappedArray(mipmap, format: In<ChannelFormat>, extent: Extent, levels: u32, flags: u32)
            => cu!(cuMipmappedArrayCreate(mipmap, &Descriptor::new(format, extent, flags)?, levels));
        cudaFreeArray(array) => if array == NULL { Ok(()) } else { cu!(cuArrayDestroy(array)) };
        cudaFreeMipmappedArray(mipmap) => if mipmap == NULL { Ok(()) } else { cu!(cuMipmappedArrayDestroy(mipmap)) };
        cudaGetMipmappedArrayLevel(array, mipmap, level: u32) = cuMipmappedArrayGetLevel;
        cudaGetChannelDesc(format: Out<ChannelFormat>, array) => put(format, Descriptor::of(array)?.format()?);
        cudaArrayGetInfo(format: Out<ChannelFormat>, extent: Out<Extent>, flags: Out<u32>, array) => {
            let descriptor = Descriptor::of(array)?;
            offer(format, descriptor.format()?);
            offer(extent, descriptor.extent);
            offer(flags, descriptor.flags);
            Ok(())
        };
        cudaArrayGetPlane(plane, array, index: u32) = cuArrayGetPlane;
        cudaArrayGetMemoryRequirements(requirements, array, device: i32) = cuArrayGetMemoryRequirements;
        cudaMipmappedArrayGetMemoryRequirements(requirements, mipmap, device: i32)
            = cuMipmappedArrayGetMemoryRequirements;
        cudaArrayGetSparseProperties(properties, array) = cuArrayGetSparseProperties;
        cudaMipmappedArrayGetSparseProperties(properties, mipmap) = cuMipmappedArrayGetSparseProperties;
    }
}

#[unsafe(no_mangle)]
extern "C" fn cudaCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: i32) -> ChannelFormat {
    ChannelFormat { bits: [x, y, z, w], kind }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formats_survive_the_round_trip() {
        for &(_, kind, bits, counts) in FORMATS {
            for &channels in counts {
                let format = ChannelFormat::new(kind, bits, channels);
                assert_eq!(format.element().and_then(Element::channel_format), Ok(format));
            }
        }
    }

    #[test]
    fn odd_channels_are_refused() {
        for bits in [[8, 8, 8, 0], [8, 16, 0, 0], [0, 8, 0, 0], [64, 0, 0, 0], [0; 4]] {
            assert_eq!(ChannelFormat { bits, kind: UNSIGNED }.element().err(), Some(Error::InvalidChannelDescriptor));
        }
    }
}
