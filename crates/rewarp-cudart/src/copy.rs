//! Copies. Those of more than one dimension, and those in graphs, all become the driver's 3D copy.

use crate::array::Descriptor;
use crate::error::{Error, Result, require};
use crate::types::{Extent, In, NULL, PitchedPointer, Word, get};
use crate::{context, registry};

/// `CUmemorytype`.
const HOST: u32 = 1;
const DEVICE: u32 = 2;
const ARRAY: u32 = 3;
const UNIFIED: u32 = 4;

/// The kinds of memory at the source and at the destination, for each `cudaMemcpyKind`.
const DIRECTIONS: [(u32, u32); 5] =
    [(HOST, HOST), (HOST, DEVICE), (DEVICE, HOST), (DEVICE, DEVICE), (UNIFIED, UNIFIED)];
const ANY_DIRECTION: u32 = 4;
/// `cudaDeviceProp::memPitch`.
const MAX_PITCH: usize = i32::MAX as usize;

fn sides(direction: u32) -> Result<(u32, u32)> {
    DIRECTIONS.get(direction as usize).copied().ok_or(Error::InvalidMemcpyDirection)
}

/// A copy between two ranges of linear memory.
#[derive(Clone, Copy)]
pub struct Linear {
    to: Word,
    from: Word,
    bytes: usize,
    direction: u32,
}

impl Linear {
    pub fn new(to: Word, from: Word, bytes: usize, direction: u32) -> Self {
        Self { to, from, bytes, direction }
    }

    pub fn to_symbol(symbol: Word, from: Word, bytes: usize, offset: usize, direction: u32) -> Result<Self> {
        Ok(Self::new(within_symbol(symbol, offset, bytes, sides(direction)?.1)?, from, bytes, direction))
    }

    pub fn from_symbol(to: Word, symbol: Word, bytes: usize, offset: usize, direction: u32) -> Result<Self> {
        Ok(Self::new(to, within_symbol(symbol, offset, bytes, sides(direction)?.0)?, bytes, direction))
    }

    pub fn for_driver(self) -> Result<Copy3d> {
        let Self { to, from, bytes, direction } = self;
        Copy3d::rows(Place::Rows(to, bytes), Place::Rows(from, bytes), bytes, 1, direction)
    }

    fn run(self, stream: Option<Word>) -> Result {
        let Self { to, from, bytes, direction } = self;
        match (sides(direction)?, stream) {
            _ if bytes == 0 => Ok(()),
            ((HOST, DEVICE), None) => cu!(cuMemcpyHtoD_v2(to, from, bytes)),
            ((DEVICE, HOST), None) => cu!(cuMemcpyDtoH_v2(to, from, bytes)),
            ((DEVICE, DEVICE), None) => cu!(cuMemcpyDtoD_v2(to, from, bytes)),
            (_, None) => cu!(cuMemcpy(to, from, bytes)),
            ((HOST, DEVICE), Some(stream)) => cu!(cuMemcpyHtoDAsync_v2(to, from, bytes, stream)),
            ((DEVICE, HOST), Some(stream)) => cu!(cuMemcpyDtoHAsync_v2(to, from, bytes, stream)),
            ((DEVICE, DEVICE), Some(stream)) => cu!(cuMemcpyDtoDAsync_v2(to, from, bytes, stream)),
            (_, Some(stream)) => cu!(cuMemcpyAsync(to, from, bytes, stream)),
        }
    }
}

fn within_symbol(symbol: Word, offset: usize, bytes: usize, side: u32) -> Result<Word> {
    let (address, size) = registry::variable(symbol)?;
    require(side != HOST, Error::InvalidMemcpyDirection)?;
    require(offset <= size && bytes <= size - offset, Error::InvalidValue).map(|()| address + offset)
}

/// One side of a 2D copy.
#[derive(Clone, Copy)]
enum Place {
    /// An address and a pitch.
    Rows(Word, usize),
    /// An array, an offset in bytes, and a row.
    Array(Word, usize, usize),
}
use Place::{Array, Rows};

/// One side of `cudaMemcpy3DParms`. The position is in elements, which are bytes unless there is an array.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Side {
    array: Word,
    position: [usize; 3],
    memory: PitchedPointer,
}

/// `cudaMemcpy3DParms`.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Parameters {
    from: Side,
    to: Side,
    extent: Extent,
    direction: u32,
}

/// `cudaMemcpy3DPeerParms`.
#[repr(C)]
#[derive(Clone, Copy)]
struct PeerParameters {
    from: Side,
    from_device: i32,
    to: Side,
    to_device: i32,
    extent: Extent,
}

/// One side of `CUDA_MEMCPY3D`. The position's first coordinate is in bytes.
#[repr(C)]
#[derive(Clone, Copy, Default)]
struct DriverSide {
    position: [usize; 3],
    level: usize,
    kind: u32,
    host: Word,
    device: Word,
    array: Word,
    /// Only a copy between peers has one.
    context: Word,
    pitch: usize,
    height: usize,
}

/// `CUDA_MEMCPY3D` and `CUDA_MEMCPY3D_PEER`.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct Copy3d {
    from: DriverSide,
    to: DriverSide,
    extent: Extent,
}

/// The size of an array's elements, or one byte for no array.
fn element_bytes(array: Word) -> Result<usize> {
    if array == NULL { Ok(1) } else { Ok(Descriptor::of(array)?.format()?.bytes()) }
}

impl DriverSide {
    fn new(side: Side, kind: u32, extent: Extent) -> Result<Self> {
        let Side { array, position, memory: PitchedPointer { pointer, pitch, height, .. } } = side;
        if array != NULL {
            require(pointer == NULL, Error::InvalidValue)?;
            return Ok(Self { position, kind: ARRAY, array, ..Self::default() });
        }
        let one_row = extent.height <= 1 && extent.depth <= 1;
        require(one_row || (extent.width..=MAX_PITCH).contains(&pitch), Error::InvalidPitchValue)?;
        let pitch = if one_row { pitch.max(extent.width) } else { pitch };
        let (host, device) = if kind == HOST { (pointer, NULL) } else { (NULL, pointer) };
        Ok(Self { position, kind, host, device, pitch, height, ..Self::default() })
    }

    fn for_runtime(self, width: usize) -> Result<Side> {
        let ([x, y, z], Self { pitch, height, .. }) = (self.position, self);
        Ok(match self.kind {
            ARRAY => Side { array: self.array, position: [x / element_bytes(self.array)?, y, z], ..Side::default() },
            kind => {
                let pointer = if kind == HOST { self.host } else { self.device };
                Side { array: NULL, position: self.position, memory: PitchedPointer { pointer, pitch, width, height } }
            }
        })
    }
}

impl Copy3d {
    /// From sides and an extent that are already in bytes.
    fn new(to: Side, from: Side, extent: Extent, direction: u32) -> Result<Self> {
        let (from_kind, to_kind) = sides(direction)?;
        Ok(Self { from: DriverSide::new(from, from_kind, extent)?, to: DriverSide::new(to, to_kind, extent)?, extent })
    }

    fn rows(to: Place, from: Place, width: usize, height: usize, direction: u32) -> Result<Self> {
        let side = |place, kind| match place {
            Rows(pointer, pitch) => {
                Ok(Side { memory: PitchedPointer { pointer, pitch, width, height }, ..Side::default() })
            }
            Array(NULL, ..) => Err(Error::InvalidResourceHandle),
            // Only the 3D calls correct a direction that puts an array on the host.
            Array(..) if kind == HOST => Err(Error::InvalidMemcpyDirection),
            Array(array, x, y) => Ok(Side { array, position: [x, y, 0], ..Side::default() }),
        };
        let (from_kind, to_kind) = sides(direction)?;
        Self::new(side(to, to_kind)?, side(from, from_kind)?, Extent { width, height, depth: 1 }, direction)
    }

    pub fn for_runtime(self) -> Result<Parameters> {
        let (from, to) = (self.from.for_runtime(self.extent.width)?, self.to.for_runtime(self.extent.width)?);
        let width = self.extent.width / element_bytes(from.array)?.max(element_bytes(to.array)?);
        let [from_kind, to_kind] = [self.from.kind, self.to.kind].map(|kind| if kind == ARRAY { DEVICE } else { kind });
        let direction = DIRECTIONS.iter().position(|&sides| sides == (from_kind, to_kind));
        let direction = direction.map_or(ANY_DIRECTION, |index| index as u32);
        Ok(Parameters { from, to, extent: Extent { width, ..self.extent }, direction })
    }

    fn run(self, stream: Option<Word>) -> Result {
        match stream {
            _ if self.extent.is_empty() => Ok(()),
            None => cu!(cuMemcpy3D_v2(&self)),
            Some(stream) => cu!(cuMemcpy3DAsync_v2(&self, stream)),
        }
    }
}

impl Parameters {
    pub fn for_driver(self) -> Result<Copy3d> {
        let Self { mut from, mut to, mut extent, direction } = self;
        let (from_bytes, to_bytes) = (element_bytes(from.array)?, element_bytes(to.array)?);
        require(from.array == NULL || to.array == NULL || from_bytes == to_bytes, Error::InvalidValue)?;
        from.position[0] = from.position[0].saturating_mul(from_bytes);
        to.position[0] = to.position[0].saturating_mul(to_bytes);
        extent.width = extent.width.saturating_mul(from_bytes.max(to_bytes));
        Copy3d::new(to, from, extent, direction)
    }
}

impl PeerParameters {
    fn run(self, stream: Option<Word>) -> Result {
        let Self { from, from_device, to, to_device, extent } = self;
        let mut copy = Parameters { from, to, extent, direction: ANY_DIRECTION }.for_driver()?;
        (copy.from.context, copy.to.context) = (context::primary(from_device)?, context::primary(to_device)?);
        match stream {
            _ if extent.is_empty() => Ok(()),
            None => cu!(cuMemcpy3DPeer(&copy)),
            Some(stream) => cu!(cuMemcpy3DPeerAsync(&copy, stream)),
        }
    }
}

impl Place {
    /// The place `offset` bytes on, when an array's rows are read as one run; and the bytes left in its row.
    fn advance(self, offset: usize) -> Result<(Self, usize)> {
        Ok(match self {
            Rows(pointer, _) => (Rows(pointer.saturating_add(offset), 0), usize::MAX),
            Array(array, x, y) => {
                let descriptor = Descriptor::of(array)?;
                let row = descriptor.extent.width * descriptor.format()?.bytes();
                require(x < row, Error::InvalidValue)?;
                let x = x + offset;
                (Array(array, x % row, y.saturating_add(x / row)), row - x % row)
            }
        })
    }
}

/// The older array copies, which take a count of bytes and wrap from row to row.
fn copy_run(to: Place, from: Place, bytes: usize, direction: u32, stream: Option<Word>) -> Result {
    let mut done = 0;
    while done < bytes {
        let ((to, room), (from, available)) = (to.advance(done)?, from.advance(done)?);
        let width = (bytes - done).min(room).min(available);
        Copy3d::rows(to, from, width, 1, direction)?.run(stream)?;
        done += width;
    }
    Ok(())
}

entry_points! {
    after context::enter {
        cudaMemcpy + ptds (to, from, bytes, kind: u32) => Linear::new(to, from, bytes, kind).run(None);
        cudaMemcpyAsync + ptsz (to, from, bytes, kind: u32, stream)
            => Linear::new(to, from, bytes, kind).run(Some(stream));
        cudaMemcpyToSymbol + ptds (symbol, from, bytes, offset, kind: u32)
            => Linear::to_symbol(symbol, from, bytes, offset, kind)?.run(None);
        cudaMemcpyToSymbolAsync + ptsz (symbol, from, bytes, offset, kind: u32, stream)
            => Linear::to_symbol(symbol, from, bytes, offset, kind)?.run(Some(stream));
        cudaMemcpyFromSymbol + ptds (to, symbol, bytes, offset, kind: u32)
            => Linear::from_symbol(to, symbol, bytes, offset, kind)?.run(None);
        cudaMemcpyFromSymbolAsync + ptsz (to, symbol, bytes, offset, kind: u32, stream)
            => Linear::from_symbol(to, symbol, bytes, offset, kind)?.run(Some(stream));
        cudaMemcpyPeer(to, to_device: i32, from, from_device: i32, bytes)
            => cu!(cuMemcpyPeer(to, context::primary(to_device)?, from, context::primary(from_device)?, bytes));
        cudaMemcpyPeerAsync(to, to_device: i32, from, from_device: i32, bytes, stream) => {
            let (to_context, from_context) = (context::primary(to_device)?, context::primary(from_device)?);
            cu!(cuMemcpyPeerAsync(to, to_context, from, from_context, bytes, stream))
        };

        cudaMemcpy2D + ptds (to, to_pitch, from, from_pitch, width, height, kind: u32)
            => Copy3d::rows(Rows(to, to_pitch), Rows(from, from_pitch), width, height, kind)?.run(None);
        cudaMemcpy2DAsync + ptsz (to, to_pitch, from, from_pitch, width, height, kind: u32, stream)
            => Copy3d::rows(Rows(to, to_pitch), Rows(from, from_pitch), width, height, kind)?.run(Some(stream));
        cudaMemcpy2DToArray + ptds (to, x, y, from, pitch, width, height, kind: u32)
            => Copy3d::rows(Array(to, x, y), Rows(from, pitch), width, height, kind)?.run(None);
        cudaMemcpy2DToArrayAsync + ptsz (to, x, y, from, pitch, width, height, kind: u32, stream)
            => Copy3d::rows(Array(to, x, y), Rows(from, pitch), width, height, kind)?.run(Some(stream));
        cudaMemcpy2DFromArray + ptds (to, pitch, from, x, y, width, height, kind: u32)
            => Copy3d::rows(Rows(to, pitch), Array(from, x, y), width, height, kind)?.run(None);
        cudaMemcpy2DFromArrayAsync + ptsz (to, pitch, from, x, y, width, height, kind: u32, stream)
            => Copy3d::rows(Rows(to, pitch), Array(from, x, y), width, height, kind)?.run(Some(stream));
        cudaMemcpy2DArrayToArray + ptds (to, to_x, to_y, from, x, y, width, height, kind: u32)
            => Copy3d::rows(Array(to, to_x, to_y), Array(from, x, y), width, height, kind)?.run(None);
        cudaMemcpyToArray + ptds (to, x, y, from, bytes, kind: u32)
            => copy_run(Array(to, x, y), Rows(from, 0), bytes, kind, None);
        cudaMemcpyToArrayAsync + ptsz (to, x, y, from, bytes, kind: u32, stream)
            => copy_run(Array(to, x, y), Rows(from, 0), bytes, kind, Some(stream));
        cudaMemcpyFromArray + ptds (to, from, x, y, bytes, kind: u32)
            => copy_run(Rows(to, 0), Array(from, x, y), bytes, kind, None);
        cudaMemcpyFromArrayAsync + ptsz (to, from, x, y, bytes, kind: u32, stream)
            => copy_run(Rows(to, 0), Array(from, x, y), bytes, kind, Some(stream));
        cudaMemcpyArrayToArray + ptds (to, to_x, to_y, from, x, y, bytes, kind: u32)
            => copy_run(Array(to, to_x, to_y), Array(from, x, y), bytes, kind, None);

        cudaMemcpy3D + ptds (copy: In<Parameters>) => get(copy)?.for_driver()?.run(None);
        cudaMemcpy3DAsync + ptsz (copy: In<Parameters>, stream) => get(copy)?.for_driver()?.run(Some(stream));
        cudaMemcpy3DPeer + ptds (copy: In<PeerParameters>) => get(copy)?.run(None);
        cudaMemcpy3DPeerAsync + ptsz (copy: In<PeerParameters>, stream) => get(copy)?.run(Some(stream));

        #[v12] cudaMemcpyBatchAsync + ptsz (to, from, sizes, count, hints, starts, hint_count, failed, stream)
            = cuMemcpyBatchAsync;
        #[v13] cudaMemcpyBatchAsync + ptsz (to, from, sizes, count, hints, starts, hint_count, stream)
            = cuMemcpyBatchAsync_v2;
        #[v12] cudaMemcpy3DBatchAsync + ptsz (count, copies, failed, flags: u64, stream) = cuMemcpy3DBatchAsync;
        #[v13] cudaMemcpy3DBatchAsync + ptsz (count, copies, flags: u64, stream) = cuMemcpy3DBatchAsync_v2;
    }
}
