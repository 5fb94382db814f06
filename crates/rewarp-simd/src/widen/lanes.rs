//! What has to be done one lane at a time, and calls of the runtime's services.

use std::mem::offset_of;

use rewarp_abi::{Effort, Launch, SERVICE_WORDS, Service, Status, ThreadBlock, WARP_SIZE};
use rewarp_ir::{Builder, FunctionId, InstData, Machine, Op, Type, Unary, Value, Values};
use smallvec::smallvec;

use super::Widener;
use crate::frame::{Input, Record, field_address, host_access};
use crate::schedule::finish;
use crate::shape::{Group, low_mask};

/// A loop over lanes whose body has at most so many instructions is unrolled, by the least width of a group.
const SHORT_VISIT: usize = 16;
const COPIES: usize = 4;

/// An array in the frame, with an element for each lane of the group.
#[derive(Clone, Copy)]
struct Row {
    base: Value,
    ty: Type,
}

impl Row {
    fn at(self, b: &mut Builder, lane: Value) -> Value {
        let step = b.mul(lane, self.ty.bytes());
        b.add(self.base, step)
    }
}

impl Widener<'_, '_> {
    /// Room for `count` rows.
    fn rows(&mut self, count: usize) -> impl Iterator<Item = Value> + use<> {
        let size = 8 * self.group.width();
        let offset = self.context.frame.scratch((count * size) as u32) as usize;
        (0..count).map(|row| self.b.add(self.context.frame_base, offset + row * size)).collect::<Values>().into_iter()
    }

    fn part_of(&mut self, row: Row, part: usize) -> Value {
        self.b.add(row.base, part * self.group.lanes * row.ty.bytes() as usize)
    }

    fn fill(&mut self, base: Value, vectors: &[Value]) -> Row {
        let row = Row { base, ty: self.b.ty(vectors[0]).lane() };
        for (part, &vector) in vectors.iter().enumerate() {
            let address = self.part_of(row, part);
            self.b.store(host_access(1), address, vector);
        }
        row
    }

    /// Puts a value's lanes side by side in memory, and gives their address.
    pub(super) fn spill(&mut self, value: Value) -> Value {
        let (base, vectors) = (self.rows(1).next().expect("one row was asked for"), self.vectors(value));
        self.fill(base, &vectors).base
    }

    /// One scalar if a value is uniform, and else its vectors.
    pub(super) fn column(&mut self, value: Value) -> Values {
        if self.shape(value).is_uniform() { smallvec![self.base(value, 0)] } else { self.vectors(value) }
    }

    /// Runs `body` for each lane that is on, in order, with that lane's element of each column and its thread's index.
    /// Gives the vectors of each result.
    pub(super) fn for_each_lane(
        &mut self,
        columns: &[Values],
        results: &[Type],
        mut body: impl FnMut(&mut Builder, &[Value], Value) -> Values,
    ) -> Vec<Values> {
        if self.group == Group::SINGLE {
            let args: Values = columns.iter().map(|column| column[0]).collect();
            return body(&mut self.b, &args, self.first_thread).into_iter().map(|result| smallvec![result]).collect();
        }
        let mut bases = self.rows(columns.len() + results.len());
        let fill = |(column, base): (&Values, Value)| self.b.ty(column[0]).is_vector().then(|| self.fill(base, column));
        let inputs: Vec<Option<Row>> = columns.iter().zip(&mut bases).map(fill).collect();
        let outputs: Vec<Row> = results.iter().zip(bases).map(|(&ty, base)| Row { base, ty }).collect();
        let first_thread = self.first_thread;
        let mut visit = |b: &mut Builder, lane: Value| {
            let element = |(row, column): (&Option<Row>, &Values)| {
                row.map_or(column[0], |row| {
                    let address = row.at(b, lane);
                    b.load(host_access(1), address, row.ty)
                })
            };
            let args: Values = inputs.iter().zip(columns).map(element).collect();
            let index = b.resize(lane, Type::I32, false);
            let thread = b.add(first_thread, index);
            for (row, result) in outputs.iter().zip(body(b, &args, thread)) {
                let address = row.at(b, lane);
                b.store(host_access(1), address, result);
            }
        };
        let (words, width) = (self.words(&self.mask.clone()), self.group.width());
        let full = self.b.constant(Type::I32, low_mask(width.min(WARP_SIZE) as u32));
        if words.iter().all(|&word| word == full) {
            let (zero, is_thorough) = (self.b.constant(Type::I64, 0), self.context.effort == Effort::Full);
            self.b.repeat(&[zero], |b, state| {
                let before = b.func.insts.len();
                visit(b, state[0]);
                let copies = if is_thorough && b.func.insts.len() - before <= SHORT_VISIT { COPIES } else { 1 };
                for copy in 1..copies {
                    let lane = b.add(state[0], copy);
                    visit(b, lane);
                }
                let next = b.add(state[0], copies);
                (smallvec![next], b.ne(next, width))
            });
        } else {
            for (index, pair) in words.chunks(2).enumerate() {
                let (low, high) =
                    (self.b.resize(pair[0], Type::I64, false), self.b.resize(pair[pair.len() - 1], Type::I64, false));
                let high = self.b.shl(high, WARP_SIZE * (pair.len() - 1));
                let bits = self.b.or(low, high);
                for_each_bit(&mut self.b, bits, |b, bit| {
                    let lane = b.add(bit, 64 * index);
                    visit(b, lane);
                });
            }
        }
        let parts = self.parts();
        let read = |&row: &Row| {
            let part = |part: usize| {
                let address = self.part_of(row, part);
                self.b.load(host_access(1), address, self.wide(row.ty))
            };
            parts.clone().map(part).collect()
        };
        outputs.iter().map(read).collect()
    }

    pub(super) fn call_service(&mut self, id: FunctionId, data: &InstData) {
        let service = Service::named(&self.context.module.functions[id].name).expect("other calls are refused earlier");
        let columns: Vec<Values> = data.args.iter().take(SERVICE_WORDS).map(|&arg| self.column(arg)).collect();
        let types: Vec<Type> = data.results.iter().map(|&result| self.source.ty(result)).collect();
        let words = self.service_words();
        let results =
            self.for_each_lane(&columns, &types, |b, args, thread| invoke(b, service, words, args, thread, &types));
        data.results.iter().zip(results).for_each(|(&result, vectors)| self.define(result, vectors));
    }

    pub(super) fn first_active(&mut self, data: &InstData) {
        let mut found = self.b.func.undefined(self.source.ty(data.results[0]));
        for part in self.parts().rev() {
            let (vector, bits) = (self.vector(data.args[0], part), self.bits(self.mask[part]));
            let (lane, has_some) = (self.b.unary(Unary::TrailingZeros, bits), self.b.ne(bits, 0));
            let lane = self.b.and(lane, self.group.lanes - 1);
            let here = self.extract(vector, lane);
            found = self.b.select(has_some, here, found);
        }
        self.define(data.results[0], smallvec![found]);
    }

    pub(super) fn clock(&mut self, result: Value) {
        let words = self.service_words();
        let now = invoke(&mut self.b, Service::Nanoseconds, words, &[], self.first_thread, &[Type::I64]);
        self.define(result, now);
    }

    fn service_words(&mut self) -> Value {
        let offset = self.context.frame.service_words();
        self.b.add(self.context.frame_base, offset)
    }
}

fn for_each_bit(b: &mut Builder, bits: Value, mut body: impl FnMut(&mut Builder, Value)) {
    let has_some = b.ne(bits, 0);
    b.when(has_some, |b| {
        b.repeat(&[bits], |b, state| {
            let (bit, below) = (b.unary(Unary::TrailingZeros, state[0]), b.sub(state[0], 1));
            let rest = b.and(state[0], below);
            body(b, bit);
            (smallvec![rest], b.ne(rest, 0))
        });
    });
}

fn invoke(b: &mut Builder, service: Service, words: Value, args: &[Value], thread: Value, results: &[Type]) -> Values {
    for (index, &arg) in args.iter().enumerate() {
        let (bits, address) = (b.bitcast(arg, b.ty(arg).as_int()), b.add(words, 8 * index));
        let word = b.resize(bits, Type::I64, false);
        b.store(host_access(8), address, word);
    }
    let address = field_address(b, Record::Block, offset_of!(ThreadBlock, thread));
    b.store(host_access(4), address, thread);
    let function = Input::Field(Record::Launch, offset_of!(Launch, service), Type::I64);
    let [function, launch, block] =
        [function, Input::Address(Record::Launch), Input::Address(Record::Block)].map(|input| input.load(b));
    let number = b.constant(Type::I32, service as u32);
    let status = b.op(Op::Machine(Machine::CallHost), &[function, launch, block, number, words], Type::I32);
    let [next, stopped] = [(); 2].map(|()| b.func.add_block());
    let succeeded = b.eq(status, 0);
    b.branch(succeeded, next, stopped);
    b.block = stopped;
    finish(b, Status::Stopped);
    b.block = next;
    results.iter().map(|&ty| b.load(host_access(8), words, ty)).collect()
}
