//! The context that a call works in: the thread's current one, or else its device's primary context.

use std::cell::Cell;
use std::sync::{PoisonError, RwLock};

use crate::error::{Error, Result, require};
use crate::types::{NULL, Word};

thread_local! {
    /// The device that the thread uses while it has no current context.
    static DEFAULT_DEVICE: Cell<i32> = const { Cell::new(0) };
}

/// The primary contexts that this library has retained, with their devices; the newest last.
static RETAINED: RwLock<Vec<(Word, i32)>> = RwLock::new(Vec::new());

/// Prepares a call that works without the driver's devices.
pub fn nothing() -> Result {
    Ok(())
}

/// Prepares a call that needs the devices, but no context.
pub fn initialise() -> Result {
    cu!(cuInit(0u32))
}

/// Prepares a call that needs a current context.
pub fn enter() -> Result {
    current().map(drop)
}

/// The current context, made or revived if need be.
pub fn current() -> Result<Word> {
    let context = bound()?;
    match retained_device(context) {
        Some(device) if !primary_state(device)?.1 || retained_context(device) != Some(context) => select(device),
        None if context == NULL => select(DEFAULT_DEVICE.get()),
        _ => Ok(context),
    }
}

pub fn current_device() -> Result<i32> {
    match bound()? {
        NULL => Ok(DEFAULT_DEVICE.get()),
        context => retained_device(context).map_or_else(|| ask!(|device: i32| cuCtxGetDevice(device)), Ok),
    }
}

/// Whether the thread's current context is one that the program made through the driver.
pub fn is_foreign() -> Result<bool> {
    let context = bound()?;
    if context == NULL || retained_device(context).is_some() {
        return Ok(false);
    }
    let device = current_device()?;
    Ok(!primary_state(device)?.1 || primary(device)? != context)
}

/// Makes a device's primary context the thread's current one.
pub fn select(device: i32) -> Result<Word> {
    let context = primary(device)?;
    cu!(cuCtxSetCurrent(context))?;
    prefer(device);
    Ok(context)
}

pub fn prefer(device: i32) {
    DEFAULT_DEVICE.set(device);
}

pub fn primary(device: i32) -> Result<Word> {
    check_device(device)?;
    let mut retained = RETAINED.write().unwrap_or_else(PoisonError::into_inner);
    if let Some(&(context, _)) = retained.iter().rfind(|entry| entry.1 == device)
        && primary_state(device)?.1
    {
        return Ok(context);
    }
    let context = ask!(|context: Word| cuDevicePrimaryCtxRetain(context, device))?;
    retained.retain(|entry| entry.0 != context);
    retained.push((context, device));
    Ok(context)
}

pub fn check_device(device: i32) -> Result {
    let count = ask!(|count: i32| cuDeviceGetCount(count))?;
    require((0..count).contains(&device), Error::InvalidDevice)
}

/// The flags of a device's primary context, and whether it is active.
pub fn primary_state(device: i32) -> Result<(u32, bool)> {
    let mut active = 0i32;
    let flags = ask!(|flags: u32| cuDevicePrimaryCtxGetState(device, flags, &raw mut active))?;
    Ok((flags, active != 0))
}

fn bound() -> Result<Word> {
    let bound = || ask!(|context: Word| cuCtxGetCurrent(context));
    bound().or_else(|_| initialise().and_then(|()| bound()))
}

fn retained_device(context: Word) -> Option<i32> {
    let retained = RETAINED.read().unwrap_or_else(PoisonError::into_inner);
    retained.iter().find(|entry| entry.0 == context).map(|entry| entry.1)
}

fn retained_context(device: i32) -> Option<Word> {
    let retained = RETAINED.read().unwrap_or_else(PoisonError::into_inner);
    retained.iter().rfind(|entry| entry.1 == device).map(|entry| entry.0)
}
