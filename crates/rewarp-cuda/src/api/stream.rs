//! Streams, events, and operations on words of memory.

use std::sync::atomic::Ordering::Relaxed;

use super::launch::{AttributeValue, LAST_ATTRIBUTE};
use super::prelude::*;
use crate::handles::Object;

pub const HIGHEST_PRIORITY: i32 = -5;
const SYNCHRONIZATION_POLICY: u32 = 3;
const AUTOMATIC_POLICY: u32 = 1;
const PRIORITY: u32 = 8;
/// The launch attributes that a stream can have.
const STREAM_ATTRIBUTES: [u32; 6] = [1, SYNCHRONIZATION_POLICY, PRIORITY, 9, 10, 16];
const DISABLE_TIMING: u32 = 2;
const INTERPROCESS: u32 = 4;
const WAIT_32: u32 = 1;
const WRITE_32: u32 = 2;
const WAIT_64: u32 = 4;
const WRITE_64: u32 = 5;
const WAITS: [WordAction; 4] =
    [WordAction::AwaitAtLeast, WordAction::AwaitEqual, WordAction::AwaitAnd, WordAction::AwaitNor];

objects!(Event => InvalidHandle);

type StreamCallback = Option<extern "C" fn(stream: Handle<Stream>, status: u32, data: usize)>;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct RawWordOperation {
    kind: u32,
    address: usize,
    value: u64,
    flags: u32,
    padding: [u64; 2],
}

entry_points! {
    cuStreamCreate 2000 (stream: Ptr<Handle<Stream>>, flags: u32) { create(stream, flags, 0) }
    cuStreamCreateWithPriority 5050 (stream: Ptr<Handle<Stream>>, flags: u32, priority: i32) {
        create(stream, flags, priority)
    }
    cuStreamDestroy 2000, cuStreamDestroy_v2 4000 (stream: Handle<Stream>) {
        let stream = stream.release()?;
        Capture::abandon(|other| other.id == stream.id);
        stream.context.check()
    }
    cuStreamQuery 2000 | cuStreamQuery_ptsz (stream: Handle<Stream>) { stream.stream()?.query() }
    cuStreamSynchronize 2000 | cuStreamSynchronize_ptsz (stream: Handle<Stream>) { stream.stream()?.synchronize() }
    cuStreamGetPriority 5050 | cuStreamGetPriority_ptsz (stream: Handle<Stream>, priority: Ptr<i32>) {
        priority.set(stream.stream()?.priority.load(Relaxed))
    }
    cuStreamGetFlags 5050 | cuStreamGetFlags_ptsz (stream: Handle<Stream>, flags: Ptr<u32>) {
        flags.set((stream.stream()?.kind == StreamKind::NonBlocking).into())
    }
    cuStreamGetId 12000 | cuStreamGetId_ptsz (stream: Handle<Stream>, id: Ptr<u64>) { id.set(stream.stream()?.id) }
    cuStreamGetDevice 12080 | cuStreamGetDevice_ptsz (stream: Handle<Stream>, ordinal: Ptr<i32>) {
        ordinal.set(stream.stream()?.context.device.ordinal as i32)
    }
    cuStreamGetCtx 9020 | cuStreamGetCtx_ptsz (stream: Handle<Stream>, context: Ptr<Handle<Session>>) {
        context.set(Handle::from_id(stream.stream()?.context.id))
    }
    cuStreamGetCtx_v2 12050 | cuStreamGetCtx_v2_ptsz
    (stream: Handle<Stream>, context: Ptr<Handle<Session>>, green: Ptr<usize>) {
        green.offer(0);
        stream.stream().map(|stream| context.offer(Handle::from_id(stream.context.id)))
    }
    cuStreamGetGreenCtx 12040 (stream: Handle<Stream>, green: Ptr<usize>) { stream.stream().and_then(|_| green.set(0)) }
    cuStreamGetAttribute 11000 | cuStreamGetAttribute_ptsz
    (stream: Handle<Stream>, id: u32, value: Ptr<AttributeValue>) {
        let stream = stream.stream()?;
        valid(STREAM_ATTRIBUTES.contains(&id))?;
        let initial = match id {
            PRIORITY => stream.priority.load(Relaxed) as u32,
            SYNCHRONIZATION_POLICY => AUTOMATIC_POLICY,
            _ => 0,
        };
        get_attribute(Handle::<Stream>::from_id(stream.id), id, value, initial.into())
    }
    cuStreamSetAttribute 11000 | cuStreamSetAttribute_ptsz
    (stream: Handle<Stream>, id: u32, value: Ptr<AttributeValue>) {
        let stream = stream.stream()?;
        valid(STREAM_ATTRIBUTES.contains(&id))?;
        match id {
            PRIORITY => value.cast().get().map(|priority| stream.priority.store(clamped(priority), Relaxed)),
            _ => set_attribute(Handle::<Stream>::from_id(stream.id), id, value),
        }
    }
    cuStreamCopyAttributes 11000 | cuStreamCopyAttributes_ptsz (to: Handle<Stream>, from: Handle<Stream>) {
        let (to, from) = (to.stream()?, from.stream()?);
        valid(to.context.id == from.context.id)?;
        to.priority.store(from.priority.load(Relaxed), Relaxed);
        copy_attributes(Handle::<Stream>::from_id(to.id), Handle::from_id(from.id))
    }
    cuStreamWaitEvent 3020 | cuStreamWaitEvent_ptsz (stream: Handle<Stream>, event: Handle<Event>, flags: u32) {
        valid(flags < 2).and(stream.stream())?.wait_for(&event.get()?, flags == 1)
    }
    cuStreamAddCallback 5000 | cuStreamAddCallback_ptsz
    (stream: Handle<Stream>, callback: StreamCallback, data: usize, flags: u32) {
        let (target, callback) = (stream.stream()?, callback.filter(|_| flags == 0).ok_or(Error::InvalidValue)?);
        if target.is_capturing()? {
            return Err(target.spoil_capture());
        }
        let call =
            Arc::new(move |status: Result| callback(stream, status.map_or_else(|error| error as u32, |()| 0), data));
        target.enqueue(Operation::Host(HostFunction { call, tag: [0; 2] }))
    }

    cuStreamWaitValue32 8000 | cuStreamWaitValue32_ptsz, cuStreamWaitValue32_v2 11070 | cuStreamWaitValue32_v2_ptsz
    (stream: Handle<Stream>, address: Address, value: u32, flags: u32) {
        word(stream, WAIT_32, address, value.into(), flags)
    }
    cuStreamWaitValue64 9000 | cuStreamWaitValue64_ptsz, cuStreamWaitValue64_v2 11070 | cuStreamWaitValue64_v2_ptsz
    (stream: Handle<Stream>, address: Address, value: u64, flags: u32) { word(stream, WAIT_64, address, value, flags) }
    cuStreamWriteValue32 8000 | cuStreamWriteValue32_ptsz, cuStreamWriteValue32_v2 11070 | cuStreamWriteValue32_v2_ptsz
    (stream: Handle<Stream>, address: Address, value: u32, flags: u32) {
        word(stream, WRITE_32, address, value.into(), flags)
    }
    cuStreamWriteValue64 9000 | cuStreamWriteValue64_ptsz, cuStreamWriteValue64_v2 11070 | cuStreamWriteValue64_v2_ptsz
    (stream: Handle<Stream>, address: Address, value: u64, flags: u32) { word(stream, WRITE_64, address, value, flags) }
    cuStreamBatchMemOp 8000 | cuStreamBatchMemOp_ptsz, cuStreamBatchMemOp_v2 11070 | cuStreamBatchMemOp_v2_ptsz
    (stream: Handle<Stream>, count: u32, operations: Ptr<RawWordOperation>, flags: u32) {
        valid(flags == 0 && count <= 256).and(stream.stream())?.enqueue(words(operations.slice(count as usize)?)?)
    }

    cuEventCreate 2000 (event: Ptr<Handle<Event>>, flags: u32) {
        let (context, timed, shared) = (context()?, flags & DISABLE_TIMING == 0, flags & INTERPROCESS != 0);
        valid(flags < 8 && !(timed && shared))?;
        event.create(|| Ok(Handle::own(Event::new(&context, timed, shared)?, Some(context.id))))
    }
    cuEventDestroy 2000, cuEventDestroy_v2 4000 (event: Handle<Event>) { event.release()?.context.check() }
    cuEventRecord 2000 | cuEventRecord_ptsz (event: Handle<Event>, stream: Handle<Stream>) {
        stream.stream()?.record(&event.get()?, false)
    }
    cuEventRecordWithFlags 11010 | cuEventRecordWithFlags_ptsz
    (event: Handle<Event>, stream: Handle<Stream>, flags: u32) {
        valid(flags < 2).and(stream.stream())?.record(&event.get()?, flags == 1)
    }
    cuEventQuery 2000 (event: Handle<Event>) { event.get()?.query() }
    cuEventSynchronize 2000 (event: Handle<Event>) { event.get()?.synchronize() }
    cuEventElapsedTime 2000, cuEventElapsedTime_v2 12080
    (milliseconds: Ptr<f32>, start: Handle<Event>, end: Handle<Event>) {
        milliseconds.set(end.get()?.since(&*start.get()?)?)
    }
    cuIpcGetEventHandle 4010 (handle: Ptr<IpcHandle>, event: Handle<Event>) { handle.set(event.get()?.ipc_handle()?) }
    cuIpcOpenEventHandle 4010 (event: Ptr<Handle<Event>>, handle: IpcHandle) {
        let context = context()?;
        event.create(|| Ok(Handle::own(Event::open(&context, &handle)?, Some(context.id))))
    }
}

fn create(stream: Ptr<Handle<Stream>>, flags: u32, priority: i32) -> Result {
    let context = context()?;
    let kind = *[StreamKind::Blocking, StreamKind::NonBlocking].get(flags as usize).ok_or(Error::InvalidValue)?;
    stream.create(|| Ok(Handle::own(Stream::new(&context, kind, clamped(priority)), Some(context.id))))
}

fn clamped(priority: i32) -> i32 {
    priority.clamp(HIGHEST_PRIORITY, 0)
}

// But for a stream's priority, attributes tune a GPU's caches and scheduler. They are kept, and change nothing.

pub fn get_attribute<T: Object>(owner: Handle<T>, id: u32, value: Ptr<AttributeValue>, initial: u64) -> Result {
    valid((1..=LAST_ATTRIBUTE).contains(&id))?;
    value.set(owner.note(id).and_then(|words| words.try_into().ok()).unwrap_or([initial, 0, 0, 0, 0, 0, 0, 0]))
}

pub fn set_attribute<T: Object>(owner: Handle<T>, id: u32, value: Ptr<AttributeValue>) -> Result {
    valid((1..=LAST_ATTRIBUTE).contains(&id))?;
    owner.set_note(id, value.get()?.to_vec()).map(drop)
}

pub fn copy_attributes<T: Object>(to: Handle<T>, from: Handle<T>) -> Result {
    (1..=LAST_ATTRIBUTE).try_for_each(|id| to.set_note(id, from.note(id).unwrap_or_default()).map(drop))
}

fn word(stream: Handle<Stream>, kind: u32, address: Address, value: u64, flags: u32) -> Result {
    stream.stream()?.enqueue(words(&[RawWordOperation {
        kind,
        address: address.address(),
        value,
        flags,
        padding: [0; 2],
    }])?)
}

pub fn words(operations: &[RawWordOperation]) -> Result<Operation> {
    // Flushes and barriers have nothing to do, as every write here is already ordered.
    let effective = operations.iter().filter(|operation| !matches!(operation.kind, 3 | 6));
    let convert = |&RawWordOperation { kind, address, value, flags, .. }| {
        let action = match kind {
            WAIT_32 | WAIT_64 => *WAITS.get(flags as usize & 0xffff).ok_or(Error::InvalidValue)?,
            WRITE_32 | WRITE_64 => WordAction::Write,
            _ => return Err(Error::InvalidValue),
        };
        WordOperation::new(action, address, value, kind >= WAIT_64)
    };
    effective.map(convert).collect::<Result<_>>().map(Operation::Words)
}

/// The words of the [`RawWordOperation`] that describes an operation.
pub fn describe_word(operation: &WordOperation) -> [u64; 6] {
    let wait = WAITS.iter().position(|&wait| wait == operation.action);
    let kind = [[WRITE_32, WRITE_64], [WAIT_32, WAIT_64]][usize::from(wait.is_some())][usize::from(operation.wide)];
    [kind.into(), operation.address() as u64, operation.value, wait.unwrap_or(0) as u64, 0, 0]
}
