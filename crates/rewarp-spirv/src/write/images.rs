//! Spells image types, and the calls that stand for reading, writing and measuring images.

use rewarp_abi::ImageType;
use rewarp_ir::{Diagnostic, InstData, Type, Value};
use rewarp_opencl::{ImageCall, ImageOperation, SamplerModes};
use rspirv::dr::Operand;
use rspirv::spirv::{Capability, Dim, ImageOperands, Op, Word};

use super::emit::{Emitter, Handle};
use super::output::{Output, ids};
use crate::Outcome;

const READ_WRITE: u8 = 2;

impl Output {
    pub fn image(&mut self, image: ImageType) -> Word {
        self.require(Capability::ImageBasic);
        match Dim::from_u32(image.dim.into()) {
            Some(Dim::Dim1D) => self.require(Capability::Sampled1D),
            Some(Dim::DimBuffer) => self.require(Capability::SampledBuffer),
            _ => {}
        }
        if image.access == READ_WRITE {
            self.require(Capability::ImageReadWrite);
        }
        let numbers =
            [image.dim, image.depth.into(), image.arrayed.into(), image.multisampled.into(), 0, 0, image.access];
        let operands = [Operand::IdRef(self.void())].into_iter().chain(numbers.map(|number| u32::from(number).into()));
        self.declare(Op::TypeImage, None, operands.collect())
    }
}

fn not_a_parameter() -> Diagnostic {
    Diagnostic::unsupported("an image or a sampler must be a parameter, or a constant sampler")
}

impl Emitter<'_> {
    pub fn image_call(&mut self, call: ImageCall, data: &InstData) -> Outcome<Vec<Word>> {
        let (image, shape) = self.image_of(*data.args.first().ok_or_else(not_a_parameter)?)?;
        let first = if call.operation == ImageOperation::Sample { 2 } else { 1 };
        let too_few = || Diagnostic::invalid("an image operation has too few operands");
        let (place, rest) =
            data.args.get(first..).and_then(|rest| rest.split_at_checked(call.coordinates)).ok_or_else(too_few)?;
        let (details, written) = rest.split_at_checked(call.details).ok_or_else(too_few)?;
        let mut options = ImageOperands::from_bits_truncate(call.detail);
        let parts = details
            .chunks(if options == ImageOperands::GRAD { details.len().div_ceil(2) } else { details.len() }.max(1));
        let mut details: Vec<Word> = parts.map(|part| self.pack(part, part.len())).collect::<Outcome<_>>()?;
        if options.intersects(ImageOperands::LOD | ImageOperands::GRAD) || call.operation == ImageOperation::Levels {
            self.out.require(Capability::ImageMipmap);
        }
        let ty = data.results.iter().chain(written).next().map_or(Type::I32, |&channel| self.func.ty(channel));
        let (op, mut operands) = match call.operation {
            ImageOperation::Pair => return Ok(vec![self.out.constant(Type::I64, 0)]),
            ImageOperation::Format => return Ok(vec![self.scalar(Op::ImageQueryFormat, ty, &[image])]),
            ImageOperation::Order => return Ok(vec![self.scalar(Op::ImageQueryOrder, ty, &[image])]),
            ImageOperation::Levels => return Ok(vec![self.scalar(Op::ImageQueryLevels, ty, &[image])]),
            ImageOperation::Samples => return Ok(vec![self.scalar(Op::ImageQuerySamples, ty, &[image])]),
            ImageOperation::Size => return Ok(vec![self.size(image, shape, written)?]),
            ImageOperation::Read => (Op::ImageRead, ids(&[image, self.pack(place, place.len())?])),
            ImageOperation::Write => (
                Op::ImageWrite,
                ids(&[image, self.pack(place, place.len())?, self.pack(written, if shape.depth { 1 } else { 4 })?]),
            ),
            ImageOperation::Sample => {
                let (sampler, image_type) = (self.sampler(data.args[1])?, self.out.image(shape));
                let (sampled_type, place) =
                    (self.out.declare(Op::TypeSampledImage, None, ids(&[image_type])), self.pack(place, place.len())?);
                let sampled = self.emit(Op::SampledImage, sampled_type, ids(&[image, sampler]));
                if details.is_empty() {
                    (options, details) = (ImageOperands::LOD, vec![self.out.constant(Type::F32, 0)]);
                }
                (Op::ImageSampleExplicitLod, ids(&[sampled, place]))
            }
        };
        if call.unsigned {
            self.out.require_version(4);
            options |= ImageOperands::ZERO_EXTEND;
        }
        operands.extend((!options.is_empty()).then_some(options.into()));
        operands.extend(ids(&details));
        if op == Op::ImageWrite {
            self.statement(op, operands);
            return Ok(Vec::new());
        }
        // Only `OpImageRead` can give a depth as a scalar.
        let lanes = if op == Op::ImageRead && shape.depth { 1 } else { 4 };
        let texel_type = self.out.vector(ty, lanes);
        let texel = self.emit(op, texel_type, operands);
        Ok((0..data.results.len()).map(|lane| if lanes == 1 { texel } else { self.extract(texel, ty, lane) }).collect())
    }

    pub fn image_of(&self, handle: Value) -> Outcome<(Word, ImageType)> {
        if let Some(&Handle::Image(id, image)) = self.handles.get(&handle) {
            Ok((id, image))
        } else {
            Err(not_a_parameter())
        }
    }

    pub fn sampler(&mut self, handle: Value) -> Outcome<Word> {
        if let Some(&Handle::Sampler(parameter)) = self.handles.get(&handle) {
            return Ok(parameter);
        }
        let modes = SamplerModes::of_handle(self.func.as_constant(handle).ok_or_else(not_a_parameter)?);
        self.out.require(Capability::LiteralSampler);
        let ty = self.out.declare(Op::TypeSampler, None, Vec::new());
        let operands = [modes.addressing, modes.normalised.into(), modes.linear.into()].map(Operand::from);
        Ok(self.out.declare(Op::ConstantSampler, Some(ty), operands.into()))
    }

    /// A vector of `width` lanes, with zeros after those that are given.
    fn pack(&mut self, lanes: &[Value], width: usize) -> Outcome<Word> {
        let first = *lanes.first().ok_or_else(|| Diagnostic::invalid("an image operation has too few operands"))?;
        let (ty, lanes) = (self.out.vector(self.func.ty(first), width), self.operands(lanes)?);
        if width == 1 {
            return Ok(lanes[0]);
        }
        // Not every consumer takes `OpCompositeConstruct` of values that are not constants.
        let empty = self.out.declare(Op::ConstantNull, Some(ty), Vec::new());
        Ok(lanes.into_iter().zip(0u32..).fold(empty, |vector, (lane, at)| {
            self.emit(Op::CompositeInsert, ty, vec![Operand::IdRef(lane), Operand::IdRef(vector), at.into()])
        }))
    }

    fn size(&mut self, image: Word, shape: ImageType, operands: &[Value]) -> Outcome<Word> {
        let is_buffer = u32::from(shape.dim) == Dim::DimBuffer as u32;
        let axes = if is_buffer { 1 } else { usize::from(shape.dim) + 1 } + usize::from(shape.arrayed);
        let axis = operands.first().and_then(|&axis| self.func.as_constant(axis)).filter(|&axis| axis < axes as u64);
        let axis = axis.ok_or_else(|| Diagnostic::invalid("an image does not have the size that is asked for"))?;
        let (ty, level) = (self.out.vector(Type::I32, axes), self.value(operands[operands.len() - 1])?);
        let sizes = match is_buffer || shape.multisampled {
            true => self.emit(Op::ImageQuerySize, ty, ids(&[image])),
            false => self.emit(Op::ImageQuerySizeLod, ty, ids(&[image, level])),
        };
        Ok(if axes == 1 { sizes } else { self.extract(sizes, Type::I32, axis as usize) })
    }
}
