//! CUDA arrays. Their layout is private to the driver, and here it is plain rows, slices and levels.

use std::sync::Arc;

use super::{Allocation, Kind};
use crate::{Context, Error, Result, new_ids, valid};

/// The type of a texel, with the format numbered as CUDA's driver does.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Element {
    pub format: u32,
    pub channels: u32,
}

impl Element {
    /// Bytes in one channel.
    pub fn channel_size(self) -> Result<usize> {
        match self.format {
            0x01 | 0x08 | 0xc0..=0xc2 | 0xc6..=0xc8 => Ok(1),
            0x02 | 0x09 | 0x10 | 0xc3..=0xc5 | 0xc9..=0xcb => Ok(2),
            0x03 | 0x0a | 0x20 => Ok(4),
            0x50 | 0x91..=0xb5 => Err(Error::NotSupported),
            _ => Err(Error::InvalidValue),
        }
    }

    pub fn size(self) -> Result<usize> {
        valid(matches!(self.channels, 1 | 2 | 4))?;
        Ok(self.channel_size()? * self.channels as usize)
    }
}

/// The layout is that of CUDA's `CUDA_ARRAY3D_DESCRIPTOR`.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ArrayShape {
    /// Width, height and depth or layers. Unused dimensions are zero.
    pub extent: [usize; 3],
    pub element: Element,
    pub flags: u32,
}

impl ArrayShape {
    pub const LAYERED: u32 = 1;
    pub const SURFACE: u32 = 2;
    pub const CUBEMAP: u32 = 4;
    pub const GATHER: u32 = 8;

    /// Whether the third dimension counts separate images, which levels do not shrink.
    pub fn is_stack(&self) -> bool {
        self.flags & (Self::LAYERED | Self::CUBEMAP) != 0
    }

    fn check(&self) -> Result {
        let [width, height, depth] = self.extent;
        let (layered, cubemap) = (self.flags & Self::LAYERED != 0, self.flags & Self::CUBEMAP != 0);
        valid(self.flags < 0x100)?;
        // Sparse arrays and deferred mapping.
        crate::ensure(self.flags & 0xc0 == 0, Error::NotSupported)?;
        let (gather, surface) = (self.flags & Self::GATHER != 0, self.flags & Self::SURFACE != 0);
        valid(width > 0 && (!gather || height > 0 && depth == 0))?;
        valid(!cubemap || width == height && depth.is_multiple_of(6) && (layered || depth == 6))?;
        valid(match depth {
            _ if self.is_stack() => {
                width <= 32768 && height <= 32768 && (1..=2048 * if cubemap { 6 } else { 1 }).contains(&depth)
            }
            0 if gather || surface && height == 0 => width.max(height) <= 32768,
            0 => width <= 131072 && height <= 65536,
            1..=16384 => height > 0 && width.max(height) <= 16384,
            _ => height > 0 && width.max(height) <= 8192 && depth <= 32768 && !surface,
        })
    }

    fn halved(mut self) -> ArrayShape {
        let dimensions = if self.is_stack() { 2 } else { 3 };
        self.extent[..dimensions].iter_mut().filter(|size| **size > 1).for_each(|size| *size /= 2);
        self
    }

    /// Bytes in a row, rows in a slice, and slices.
    pub fn byte_extent(&self) -> Result<[usize; 3]> {
        Ok([self.extent[0] * self.element.size()?, self.extent[1].max(1), self.extent[2].max(1)])
    }
}

pub struct Array {
    pub id: u64,
    pub shape: ArrayShape,
    pub(crate) memory: Arc<Allocation>,
}

impl Array {
    pub fn new(context: &Arc<Context>, shape: ArrayShape) -> Result<Arc<Array>> {
        shape.check()?;
        let memory = Allocation::new(context, shape.byte_extent()?.iter().product(), Kind::Device)?;
        Ok(Arc::new(Array { id: new_ids(1), shape, memory }))
    }
}

pub struct MipmappedArray {
    pub id: u64,
    pub levels: Vec<Arc<Array>>,
}

impl MipmappedArray {
    /// `levels` is clamped to what the size allows.
    pub fn new(context: &Arc<Context>, shape: ArrayShape, levels: u32) -> Result<Arc<MipmappedArray>> {
        valid(shape.extent[0].max(shape.extent[1]) <= 32768)?;
        let shapes =
            std::iter::successors(Some(shape), |shape| Some(shape.halved()).filter(|smaller| smaller != shape));
        let levels =
            shapes.take(levels.max(1) as usize).map(|shape| Array::new(context, shape)).collect::<Result<_>>()?;
        Ok(Arc::new(MipmappedArray { id: new_ids(1), levels }))
    }
}
