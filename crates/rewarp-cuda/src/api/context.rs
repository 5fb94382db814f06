//! Creating contexts, making them current, and their settings.

use std::sync::atomic::Ordering::Relaxed;

use super::device::device;
use super::prelude::*;
use super::stream::HIGHEST_PRIORITY;
use crate::contexts::{current_handle, pop, push, replace_current};

/// Mapping host memory is always on, and so always reported.
const MAP_HOST: u32 = 8;
const SHARED_MEMORY_SIZE_LIMIT: u32 = 7;

#[repr(C)]
#[derive(Clone, Copy)]
struct CreateParameters {
    affinities: usize,
    affinity_count: i32,
    graphics: usize,
}

entry_points! {
    cuDevicePrimaryCtxRetain 7000 (handle: Ptr<Handle<Session>>, ordinal: i32) {
        let session = Session::primary(ordinal)?;
        handle.set(session.handle())?;
        Session::finish_retiring()?;
        session.references.fetch_add(1, Relaxed);
        session.active.store(true, Relaxed);
        Ok(())
    }
    cuDevicePrimaryCtxRelease 7000, cuDevicePrimaryCtxRelease_v2 11000 (ordinal: i32) {
        let session = Session::primary(ordinal)?;
        if release(session)? { session.retire() } else { Ok(()) }
    }
    cuDevicePrimaryCtxReset 7000, cuDevicePrimaryCtxReset_v2 11000 (ordinal: i32) {
        let session = Session::primary(ordinal)?;
        session.reset().map(|()| session.active.store(false, Relaxed))
    }
    cuDevicePrimaryCtxSetFlags 7000, cuDevicePrimaryCtxSetFlags_v2 11000 (ordinal: i32, flags: u32) {
        set_flags(Session::primary(ordinal)?, flags)
    }
    cuDevicePrimaryCtxGetState 7000 (ordinal: i32, flags: Ptr<u32>, active: Ptr<i32>) {
        let session = Session::primary(ordinal)?;
        flags.set(session.context.flags.load(Relaxed)).and(active.set(session.active.load(Relaxed).into()))
    }

    cuCtxCreate 2000, cuCtxCreate_v2 3020 (handle: Ptr<Handle<Session>>, flags: u32, ordinal: i32) {
        create(handle, flags, ordinal)
    }
    cuCtxCreate_v3 11040 (handle: Ptr<Handle<Session>>, _affinities: Address, count: i32, flags: u32, ordinal: i32) {
        ensure(count == 0, Error::UnsupportedExecAffinity).and_then(|()| create(handle, flags, ordinal))
    }
    cuCtxCreate_v4 12050 (handle: Ptr<Handle<Session>>, parameters: Ptr<CreateParameters>, flags: u32, ordinal: i32) {
        if let Ok(parameters) = parameters.get() {
            ensure(parameters.affinities == 0 || parameters.affinity_count == 0, Error::UnsupportedExecAffinity)?;
            if parameters.graphics != 0 {
                return Err(refuse("a context shared with graphics", "the device has no graphics"));
            }
        }
        create(handle, flags, ordinal)
    }
    cuCtxDestroy 2000, cuCtxDestroy_v2 4000 (handle: Handle<Session>) {
        valid(!handle.is_null()).and_then(|()| destroy(handle))
    }
    cuCtxAttach 2000 (handle: Ptr<Handle<Session>>, flags: u32) {
        let session = Session::current()?;
        valid(flags == 0).and_then(|()| handle.set(session.handle()))?;
        session.references.fetch_add(1, Relaxed);
        Ok(())
    }
    cuCtxDetach 2000 (handle: Handle<Session>) {
        let session = handle.get()?;
        if release(&session)? && !session.is_primary { destroy(handle) } else { Ok(()) }
    }

    cuCtxPushCurrent 2000, cuCtxPushCurrent_v2 4000 (handle: Handle<Session>) { handle.get().map(|_| push(handle)) }
    cuCtxPopCurrent 2000, cuCtxPopCurrent_v2 4000 (handle: Ptr<Handle<Session>>) {
        Runtime::get()?;
        ensure(!current_handle().is_null(), Error::InvalidContext).map(|()| handle.offer(pop()))
    }
    cuCtxSetCurrent 4000 (handle: Handle<Session>) {
        if handle.is_null() { Runtime::get().map(|_| _ = pop()) } else { handle.get().map(|_| replace_current(handle)) }
    }
    cuCtxGetCurrent 4000 (handle: Ptr<Handle<Session>>) { Runtime::get().and_then(|_| handle.set(current_handle())) }

    cuCtxGetDevice 2000 (ordinal: Ptr<i32>) { ordinal.set(Session::current()?.context.device.ordinal as i32) }
    cuCtxGetDevice_v2 13000 (ordinal: Ptr<i32>, handle: Handle<Session>) {
        ordinal.set(Session::given(handle)?.context.device.ordinal as i32)
    }
    cuCtxGetId 12000 (handle: Handle<Session>, id: Ptr<u64>) { id.set(Session::given(handle)?.context.id) }
    cuCtxGetApiVersion 3020 (handle: Handle<Session>, version: Ptr<u32>) {
        Session::given(handle).and_then(|_| version.set(3020))
    }
    cuCtxGetFlags 7000 (flags: Ptr<u32>) {
        let session = Session::usable()?;
        flags.set(session.context.flags.load(Relaxed) | if session.is_primary { MAP_HOST } else { 0 })
    }
    cuCtxSetFlags 12010 (flags: u32) { set_flags(&*Session::usable()?, flags) }
    cuCtxSynchronize 2000 () { synchronize(Handle::default()) }
    cuCtxSynchronize_v2 13000 (handle: Handle<Session>) { synchronize(handle) }
    cuCtxGetLimit 3010 (value: Ptr<u64>, limit: u32) {
        let context = context()?;
        match limit {
            SHARED_MEMORY_SIZE_LIMIT => value.set(context.device.architecture.max_shared_per_block().into()),
            _ => value.set(context.limit(Limit::numbered(limit)?)),
        }
    }
    cuCtxSetLimit 3010 (limit: u32, value: u64) { context()?.set_limit(Limit::numbered(limit)?, value) }
    cuCtxGetCacheConfig 3020 (preference: Ptr<u32>) { preference.set(context()?.cache_preference.load(Relaxed)) }
    cuCtxSetCacheConfig 3020 (preference: u32) {
        valid(preference < 4)?;
        context().map(|context| context.cache_preference.store(preference, Relaxed))
    }
    cuCtxGetSharedMemConfig 4020 (banks: Ptr<u32>) { context().and_then(|_| banks.set(FOUR_BYTE_BANKS)) }
    cuCtxSetSharedMemConfig 4020 (banks: u32) { context().and_then(|_| valid(banks < 3)) }
    cuCtxGetStreamPriorityRange 5050 (least: Ptr<i32>, greatest: Ptr<i32>) {
        least.offer(0);
        context().map(|_| greatest.offer(HIGHEST_PRIORITY))
    }
    cuCtxResetPersistingL2Cache 11000 () { context().map(drop) }
    cuCtxGetExecAffinity 11040 (affinity: Ptr<[u32; 2]>, kind: u32) {
        ensure(kind == 0, Error::UnsupportedExecAffinity)?;
        affinity.set([kind, context()?.device.multiprocessors])
    }
    cuCtxRecordEvent 12050 (handle: Handle<Session>, event: Handle<Event>) {
        let context = &Session::given(handle)?.context;
        Capture::refuse_synchronize(context)?;
        event.get()?.record_context(context)
    }
    cuCtxWaitEvent 12050 (handle: Handle<Session>, event: Handle<Event>) {
        let context = &Session::given(handle)?.context;
        Capture::refuse_synchronize(context).and_then(|()| event.get()?.hold_up(context))
    }

    cuCtxEnablePeerAccess 4000 (peer: Handle<Session>, flags: u32) {
        let (context, peer) = (context()?, peer.get()?);
        valid(flags == 0)?;
        ensure(context.id != peer.context.id, Error::InvalidContext)?;
        ensure(context.device.ordinal != peer.context.device.ordinal, Error::PeerAccessUnsupported)?;
        let is_new = context.peers.lock().insert(peer.context.id);
        ensure(is_new, Error::PeerAccessAlreadyEnabled)
    }
    cuCtxDisablePeerAccess 4000 (peer: Handle<Session>) {
        let was_enabled = context()?.peers.lock().remove(&peer.get()?.context.id);
        ensure(was_enabled, Error::PeerAccessNotEnabled)
    }
}

fn check_flags(flags: u32) -> Result {
    valid(flags <= 0xff && matches!(flags & 7, 0 | 1 | 2 | 4))
}

fn set_flags(session: &Session, flags: u32) -> Result {
    check_flags(flags).map(|()| session.context.flags.store(flags, Relaxed))
}

fn create(handle: Ptr<Handle<Session>>, flags: u32, ordinal: i32) -> Result {
    let device = device(ordinal)?;
    check_flags(flags)?;
    Session::finish_retiring()?;
    handle.create(|| {
        push(Session::create(device, flags, false).handle());
        Ok(current_handle())
    })
}

/// Returns whether that was the last reference.
fn release(session: &Session) -> Result<bool> {
    let before = session.references.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
    before.map(|count| count == 1).map_err(|_| Error::InvalidContext)
}

fn destroy(handle: Handle<Session>) -> Result {
    ensure(!handle.get()?.is_primary, Error::InvalidContext)?;
    handle.release()?.retire()?;
    if current_handle().bits() == handle.bits() {
        pop();
    }
    Ok(())
}

fn synchronize(handle: Handle<Session>) -> Result {
    let context = &Session::given(handle)?.context;
    Capture::refuse_synchronize(context).and_then(|()| context.synchronize())
}
