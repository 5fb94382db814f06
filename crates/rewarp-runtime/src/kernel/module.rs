//! A program loaded into a context, with its own copy of the variables.

use std::sync::Arc;
use std::sync::atomic::{AtomicI32, AtomicU32, Ordering::Relaxed};

use rewarp_abi::{KernelInterface, MAX_THREADS, VariableInterface, VariableKind};

use crate::{Allocation, Context, DEFAULT_SHARED_BYTES, Error, Kind, Program, Result, ensure, new_ids, valid};

/// What every kernel is said to use: few enough that registers never limit occupancy.
const REGISTERS: u32 = 32;
const MAX_DYNAMIC_SHARED: u32 = 8;
const CARVEOUT: u32 = 9;

pub struct Module {
    /// The ids that follow it are those of its functions and variables.
    pub id: u64,
    pub context: Arc<Context>,
    pub program: Arc<Program>,
    pub(super) addresses: Vec<u64>,
    variables: Vec<Arc<Allocation>>,
    settings: Vec<FunctionSettings>,
}

struct FunctionSettings {
    max_dynamic_shared: AtomicU32,
    /// The share of a GPU's cache that the program would like as shared memory. It is only kept.
    carveout: AtomicI32,
    /// A bit for each attribute that was set on the function itself.
    own_attributes: AtomicU32,
}

#[derive(Clone)]
pub struct Function {
    pub module: Arc<Module>,
    pub index: usize,
}

impl Module {
    pub fn new(context: &Arc<Context>, program: &Arc<Program>) -> Result<Arc<Module>> {
        let interface = &program.interface;
        let mut managed = program.managed.lock();
        let first_load = managed.is_empty();
        let allocate = |variable: &VariableInterface, kind| {
            // Blocks are aligned for every type, so only a variable that asks for more needs room to move.
            let slack = if variable.align > 512 { variable.align as usize } else { 0 };
            Allocation::zeroed(context, (variable.size as usize).max(1).saturating_add(slack), kind)
        };
        let mut variables = Vec::new();
        for (index, variable) in interface.variables.iter().enumerate() {
            variables.push(match variable.kind {
                VariableKind::Managed if !first_load => managed.get(&index).ok_or(Error::OutOfMemory)?.clone(),
                VariableKind::Managed => {
                    managed.entry(index).insert_entry(allocate(variable, Kind::Managed)?).get().clone()
                }
                _ => allocate(variable, Kind::Device)?,
            });
        }
        let pairs = || interface.variables.iter().zip(&variables);
        let addresses: Vec<u64> = pairs()
            .map(|(variable, memory)| (memory.address as u64).next_multiple_of(variable.align.max(1).into()))
            .collect();
        for ((variable, memory), address) in pairs().zip(&addresses) {
            if first_load || variable.kind != VariableKind::Managed {
                initialise(variable, memory, *address as usize - memory.address, &addresses)?;
            }
        }
        let settings = |kernel: &KernelInterface| FunctionSettings {
            max_dynamic_shared: DEFAULT_SHARED_BYTES.saturating_sub(kernel.shared_bytes).into(),
            carveout: (-1).into(),
            own_attributes: 0.into(),
        };
        Ok(Arc::new(Module {
            id: new_ids(1 + interface.kernels.len() + interface.variables.len()),
            context: context.clone(),
            program: program.clone(),
            settings: interface.kernels.iter().map(settings).collect(),
            addresses,
            variables,
        }))
    }

    pub fn function(self: &Arc<Self>, index: usize) -> Function {
        Function { module: self.clone(), index }
    }

    pub fn variable_id(&self, index: usize) -> u64 {
        self.id + (1 + self.settings.len() + index) as u64
    }

    /// The ids of the module and all that is in it.
    pub fn ids(&self) -> std::ops::Range<u64> {
        self.id..self.variable_id(self.variables.len())
    }

    /// The address and description of a variable.
    pub fn variable(&self, name: &str) -> Result<(usize, &VariableInterface)> {
        let index = self.program.variable_index(name)?;
        Ok((self.addresses[index] as usize, &self.program.interface.variables[index]))
    }

    /// Binds a texture or surface object to a reference.
    pub fn bind(&self, index: usize, object: u64) {
        self.variables[index].write(0, &object.to_le_bytes());
    }
}

fn initialise(variable: &VariableInterface, memory: &Allocation, start: usize, addresses: &[u64]) -> Result {
    let write = |offset: u64, bytes: &[u8]| {
        ensure(offset.saturating_add(bytes.len() as u64) <= variable.size, Error::InvalidImage)
            .map(|()| memory.write(start + offset as usize, bytes))
    };
    write(0, &variable.initial)?;
    variable.relocations.iter().try_for_each(|relocation| {
        let value = addresses[relocation.variable as usize].wrapping_add_signed(relocation.addend) >> relocation.shift;
        write(relocation.offset, &value.to_le_bytes()[..relocation.bytes.into()])
    })
}

impl Function {
    pub fn id(&self) -> u64 {
        self.module.id + 1 + self.index as u64
    }

    pub fn interface(&self) -> &KernelInterface {
        &self.module.program.interface.kernels[self.index]
    }

    pub fn max_threads(&self) -> u32 {
        let bounds = &self.interface().bounds;
        let limit = bounds
            .required_threads
            .or(bounds.max_threads)
            .map_or(u32::MAX, |shape| shape.into_iter().fold(1, u32::saturating_mul));
        limit.min(MAX_THREADS as u32)
    }

    pub fn max_dynamic_shared(&self) -> u32 {
        self.module.settings[self.index].max_dynamic_shared.load(Relaxed)
    }

    pub fn set_max_dynamic_shared(&self, bytes: u32) -> Result {
        self.set_attribute(MAX_DYNAMIC_SHARED, bytes as i32)
    }

    /// `number` is a `CUfunction_attribute`.
    pub fn attribute(&self, number: u32) -> Result<i32> {
        let (kernel, module) = (self.interface(), &self.module.program.interface);
        let constants = module.variables.iter().filter(|variable| variable.kind == VariableKind::Constant);
        let value = match number {
            0 => self.max_threads(),
            1 => kernel.shared_bytes,
            2 => constants.map(|variable| variable.size as u32).sum(),
            3 => kernel.local_bytes,
            4 => kernel.bounds.max_registers.map_or(REGISTERS, |limit| limit.min(REGISTERS)),
            // Libraries choose block sizes by the PTX's own target.
            5 => module.target,
            6 => self.module.context.device.architecture.number,
            MAX_DYNAMIC_SHARED => self.max_dynamic_shared(),
            CARVEOUT => return Ok(self.module.settings[self.index].carveout.load(Relaxed)),
            // The cache mode, and all that concerns clusters.
            7 | 10..=15 => 0,
            _ => return Err(Error::InvalidValue),
        };
        Ok(value as i32)
    }

    pub fn set_attribute(&self, number: u32, value: i32) -> Result {
        self.check_attribute(number, value)?;
        self.module.settings[self.index].own_attributes.fetch_or(1 << number, Relaxed);
        self.store_attribute(number, value);
        Ok(())
    }

    /// Takes a value from a library's kernel. One that was set on the function wins, whichever came first.
    pub fn inherit_attribute(&self, number: u32, value: i32) -> Result {
        self.check_attribute(number, value)?;
        if self.module.settings[self.index].own_attributes.load(Relaxed) & 1 << number == 0 {
            self.store_attribute(number, value);
        }
        Ok(())
    }

    fn check_attribute(&self, number: u32, value: i32) -> Result {
        let shared_limit = self.module.context.device.architecture.max_shared_per_block();
        valid(match number {
            MAX_DYNAMIC_SHARED => (value as u32).saturating_add(self.interface().shared_bytes) <= shared_limit,
            CARVEOUT => (-1..=100).contains(&value),
            // Asking for no clusters, or for a policy on them, does no harm.
            11..=13 => value == 0,
            _ => matches!(number, 14 | 15),
        })
    }

    fn store_attribute(&self, number: u32, value: i32) {
        let settings = &self.module.settings[self.index];
        match number {
            MAX_DYNAMIC_SHARED => settings.max_dynamic_shared.store(value as u32, Relaxed),
            CARVEOUT => settings.carveout.store(value, Relaxed),
            _ => {}
        }
    }

    /// How many blocks one multiprocessor holds at once, or zero if they cannot be launched.
    pub fn resident_blocks(&self, threads: u32, dynamic_shared: usize) -> u32 {
        if threads > self.max_threads() || dynamic_shared > self.max_dynamic_shared() as usize {
            return 0;
        }
        let shared = self.interface().shared_bytes as usize + dynamic_shared;
        self.module.context.device.architecture.resident_blocks(threads, shared)
    }
}
