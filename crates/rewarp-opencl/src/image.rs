//! Images and samplers. They stay calls of external functions, which only the writers for OpenCL provide.

use rewarp_abi::ImageType;
use rewarp_ir::{Diagnostic, Op, Opaque, Type, Value, Values};
use smallvec::smallvec;

use crate::call::{Call, Expansion, Outcome};
use crate::convert::{narrow, widen};
use crate::{Argument, Class};

const PREFIX: &str = "__opencl_image_";

// SPIR-V's image operands.
const LOD: u64 = 0x2;
const GRAD: u64 = 0x4;
const SAMPLE: u64 = 0x40;
const SIGN_EXTEND: u64 = 0x1000;
const ZERO_EXTEND: u64 = 0x2000;
const NONTEMPORAL: u64 = 0x4000;

/// The first operand is the image's handle. Texels are up to four `F32` or `I32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageOperation {
    /// `image, coordinates..., details...`.
    Read,
    /// `image, sampler, coordinates..., details...`.
    Sample,
    /// `image, sampler`. Does nothing; a `Sample` of its result takes these operands instead.
    Pair,
    /// `image, coordinates..., details..., texel...`.
    Write,
    /// `image, axis, level`. The number of layers follows the last dimension.
    Size,
    /// In SPIR-V's numbers.
    Format,
    Order,
    Levels,
    Samples,
}

const OPERATIONS: [(&str, ImageOperation); 9] = [
    ("read", ImageOperation::Read),
    ("sample", ImageOperation::Sample),
    ("pair", ImageOperation::Pair),
    ("write", ImageOperation::Write),
    ("size", ImageOperation::Size),
    ("format", ImageOperation::Format),
    ("order", ImageOperation::Order),
    ("levels", ImageOperation::Levels),
    ("samples", ImageOperation::Samples),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageCall {
    pub operation: ImageOperation,
    /// The number of coordinates.
    pub coordinates: usize,
    /// Whether integer texels are unsigned.
    pub unsigned: bool,
    /// The one of SPIR-V's image operands `Lod`, `Grad` and `Sample` that the details are, or zero.
    pub detail: u32,
    /// Their number. Two gradients have half each.
    pub details: usize,
}

impl ImageCall {
    /// What the external function `name` does, if it is one of these.
    pub fn named(name: &str) -> Option<ImageCall> {
        let mut parts = name.strip_prefix(PREFIX)?.split('.');
        let word = parts.next()?;
        let operation = OPERATIONS.iter().find(|row| row.0 == word)?.1;
        let mut number = || parts.next()?.parse::<usize>().ok();
        Some(ImageCall {
            operation,
            coordinates: number()?,
            unsigned: number()? == 1,
            detail: number()? as u32,
            details: number()?,
        })
    }

    fn plain(operation: ImageOperation) -> ImageCall {
        ImageCall { operation, coordinates: 0, unsigned: false, detail: 0, details: 0 }
    }

    fn emit(self, c: &mut Call, operands: &[Value], results: &[Type]) -> Values {
        let word = OPERATIONS.iter().find(|row| row.1 == self.operation).map_or("", |row| row.0);
        let (ImageCall { coordinates, detail, details, .. }, unsigned) = (self, u8::from(self.unsigned));
        // The types keep the names of different signatures apart.
        let types = operands.iter().map(|&value| c.b.ty(value)).chain(results.iter().copied());
        let types: String = types.map(|ty| if ty.is_float() { 'f' } else { 'i' }).collect();
        c.external(&format!("{PREFIX}{word}.{coordinates}.{unsigned}.{detail}.{details}.{types}"), operands, results)
    }
}

/// A constant sampler, in the numbers of SPIR-V's `OpConstantSampler`. Its handle is OpenCL C's initialiser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SamplerModes {
    pub addressing: u32,
    pub normalised: bool,
    pub linear: bool,
}

impl SamplerModes {
    pub fn handle(self) -> u64 {
        u64::from(self.normalised) | u64::from(self.addressing & 7) << 1 | 0x10 << u32::from(self.linear)
    }

    pub fn of_handle(handle: u64) -> SamplerModes {
        SamplerModes { addressing: (handle as u32 >> 1) & 7, normalised: handle & 1 != 0, linear: handle & 0x20 != 0 }
    }
}

/// The opaque type that OpenCL C gives this name, such as `image2d_array_t`. Qualifiers may come first.
pub fn handle_named(name: &str, access: &str) -> Option<Opaque> {
    let mut words = match name.rsplit(' ').next()? {
        "sampler_t" => return Some(Opaque::Sampler),
        "queue_t" => return Some(Opaque::Queue),
        "clk_event_t" | "clkevent_t" => return Some(Opaque::DeviceEvent),
        "reserve_id_t" | "reserveid_t" => return Some(Opaque::ReserveId),
        name => name.strip_prefix("image")?.strip_suffix("_t")?.split('_'),
    };
    let dim = words.next().and_then(|first| ["1d", "2d", "3d"].iter().position(|&shape| shape == first))?;
    let access = ["read_only", "write_only", "read_write"].iter().position(|&known| known == access).unwrap_or(0);
    let mut image = ImageType { dim: dim as u8, access: access as u8, ..ImageType::default() };
    for word in words {
        match word {
            "array" => image.arrayed = true,
            "depth" => image.depth = true,
            "msaa" => image.multisampled = true,
            "buffer" => image.dim = 5,
            _ => return None,
        }
    }
    Some(Opaque::Image(image))
}

pub(crate) fn lookup(name: &str) -> Option<Expansion> {
    Some(match name {
        "read_imagef" | "read_imageh" | "read_imagei" | "read_imageui" | "ImageRead" | "ImageSampleExplicitLod" => read,
        "SampledImage" => pair,
        "write_imagef" | "write_imageh" | "write_imagei" | "write_imageui" | "ImageWrite" => write,
        "get_image_width" => |c| sizes(c, 0),
        "get_image_height" => |c| sizes(c, 1),
        "get_image_depth" => |c| sizes(c, 2),
        "get_image_array_size" => |c| sizes(c, usize::from(image_type(c).ok_or_else(|| c.misused())?.dim) + 1),
        "ImageQuerySize" | "ImageQuerySizeLod" => |c| sizes(c, 0),
        "get_image_num_mip_levels" | "ImageQueryLevels" => |c| describe(c, ImageOperation::Levels, 0),
        "get_image_num_samples" | "ImageQuerySamples" => |c| describe(c, ImageOperation::Samples, 0),
        "get_image_dim" => dim,
        "get_image_channel_data_type" => |c| describe(c, ImageOperation::Format, 0x10d0),
        "get_image_channel_order" => |c| describe(c, ImageOperation::Order, 0x10b0),
        "ImageQueryFormat" => |c| describe(c, ImageOperation::Format, 0),
        "ImageQueryOrder" => |c| describe(c, ImageOperation::Order, 0),
        "__translate_sampler_initializer" => |c| Ok(smallvec![c.integer(0, Type::I64)?]),
        _ => return None,
    })
}

fn image_type(c: &Call) -> Option<ImageType> {
    if let Class::Opaque(Opaque::Image(image)) = c.arguments.first()?.class { Some(image) } else { None }
}

fn is_multisampled(c: &Call) -> bool {
    image_type(c).is_some_and(|image| image.multisampled)
}

/// Appends the coordinates, which are argument `place`, and the details among `rest`. `class` is the texel's.
fn locate(
    c: &Call,
    operation: ImageOperation,
    place: usize,
    mut rest: &[Argument],
    class: Class,
    operands: &mut Values,
) -> Outcome<ImageCall> {
    let constant = |argument: &Argument| c.b.func.as_constant(argument.lanes[0]);
    let mask = match rest.len() {
        0 => 0,
        _ if c.name.starts_with("Image") => rest.split_off_first().and_then(constant).ok_or_else(|| c.misused())?,
        1 if is_multisampled(c) => SAMPLE,
        1 => LOD,
        _ => GRAD,
    };
    let mut detail = mask & !(SIGN_EXTEND | ZERO_EXTEND | NONTEMPORAL);
    match (detail, rest) {
        (LOD, [level]) if constant(level) == Some(0) => (detail, rest) = (0, &[]),
        (0, []) | (LOD | SAMPLE, [_]) | (GRAD, [_, _]) => {}
        _ => return Err(Diagnostic::unsupported(format!("the image operands {mask:#x} are not supported"))),
    }
    let (coordinates, details) =
        (&c.argument(place)?.lanes, Values::from_iter(rest.iter().flat_map(|it| it.lanes.clone())));
    operands.extend(coordinates.iter().chain(&details).copied());
    let unsigned =
        c.name.ends_with("ui") || mask & ZERO_EXTEND != 0 || (class == Class::Unsigned && mask & SIGN_EXTEND == 0);
    Ok(ImageCall { operation, coordinates: coordinates.len(), unsigned, detail: detail as u32, details: details.len() })
}

fn pair(c: &mut Call) -> Outcome {
    let operands = [c.scalar(0)?, c.integer(1, Type::I64)?];
    Ok(ImageCall::plain(ImageOperation::Pair).emit(c, &operands, &[Type::I64]))
}

/// The image, the sampler if there is one, and the position of the coordinates among the arguments.
fn handles(c: &mut Call) -> Outcome<(Values, usize)> {
    let first = &c.argument(0)?.lanes;
    if c.name == "ImageSampleExplicitLod" && first.len() == 1 {
        let is_pair = |op| matches!(op, Op::Call(id) if ImageCall::named(&c.module.functions[id].name).is_some());
        let pair = c.b.func.producer(first[0]).filter(|data| is_pair(data.op));
        let pair = pair.ok_or_else(|| Diagnostic::unsupported("a sampled image must be used where it is made"))?;
        return Ok((pair.args.clone(), 1));
    }
    // Older compilers pass a sampler as its initialiser, an `I32`.
    let has_sampler =
        c.name.starts_with("read") && c.arguments.len() > 2 && c.argument(1)?.lanes.len() == 1 && !is_multisampled(c);
    Ok(if has_sampler { (smallvec![first[0], c.integer(1, Type::I64)?], 2) } else { (first.clone(), 1) })
}

fn read(c: &mut Call) -> Outcome {
    let (mut operands, place) = handles(c)?;
    let operation = if operands.len() > 1 { ImageOperation::Sample } else { ImageOperation::Read };
    let call =
        locate(c, operation, place, &c.arguments[(place + 1).min(c.arguments.len())..], c.result_class, &mut operands)?;
    let ty = c.result()?;
    let is_real = ty.is_float() || c.result_class == Class::Half || c.name == "read_imageh";
    let channels = vec![if is_real { Type::F32 } else { Type::I32 }; c.results.len().min(4)];
    let texel = call.emit(c, &operands, &channels);
    Ok(texel
        .iter()
        .map(|&channel| if is_real { narrow(c.b, channel, ty) } else { c.b.resize(channel, ty, false) })
        .collect())
}

fn write(c: &mut Call) -> Outcome {
    // In OpenCL C, a level comes before the texel.
    let has_level = c.arguments.len() > 3 && !c.name.starts_with("Image");
    let texel = c.argument(2 + usize::from(has_level))?;
    let rest = if has_level { &c.arguments[2..3] } else { &c.arguments[3..] };
    let mut operands: Values = smallvec![c.scalar(0)?];
    let call = locate(c, ImageOperation::Write, 1, rest, texel.class, &mut operands)?;
    for &channel in texel.lanes.iter().take(4) {
        let is_real = matches!(texel.class, Class::Float | Class::Half);
        operands.push(if is_real { widen(c.b, channel) } else { c.b.resize(channel, Type::I32, !call.unsigned) });
    }
    Ok(call.emit(c, &operands, &[]))
}

fn query(c: &mut Call, operation: ImageOperation, axis: Option<usize>) -> Outcome<Value> {
    let mut operands: Values = smallvec![c.scalar(0)?];
    if let Some(axis) = axis {
        let level = if c.arguments.len() > 1 { c.integer(1, Type::I32)? } else { c.b.constant(Type::I32, 0) };
        operands.extend([c.b.constant(Type::I32, axis), level]);
    }
    let answer = ImageCall::plain(operation).emit(c, &operands, &[Type::I32])[0];
    Ok(c.b.resize(answer, c.result()?, false))
}

fn sizes(c: &mut Call, first: usize) -> Outcome {
    (first..first + c.results.len()).map(|axis| query(c, ImageOperation::Size, Some(axis))).collect()
}

fn dim(c: &mut Call) -> Outcome {
    let lanes = c.results.len();
    let size =
        |axis| if axis < 3 { query(c, ImageOperation::Size, Some(axis)) } else { Ok(c.b.constant(Type::I32, 0)) };
    (0..lanes).map(size).collect()
}

fn describe(c: &mut Call, operation: ImageOperation, first_code: u32) -> Outcome {
    let answer = query(c, operation, None)?;
    Ok(smallvec![c.b.add(answer, first_code)])
}
