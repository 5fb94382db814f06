//! Describes a program to the host.

use std::collections::HashMap;

use rewarp_abi::{KernelInterface, ModuleInterface, Relocation, Service, VariableInterface, VariableKind};
use rewarp_ir::{Body, FunctionId, Kernel, Storage, Symbol, VariableData, VariableId};

use crate::Program;

impl Program {
    /// The kernels and variables. No kernel's body is read for this.
    pub fn interface(&self) -> ModuleInterface {
        let on_device = || {
            self.module.variables.iter().filter_map(|(id, data)| {
                if let Storage::Device(kind) = data.storage { Some((id, data, kind)) } else { None }
            })
        };
        let indices: HashMap<VariableId, u32> = on_device().map(|variable| variable.0).zip(0..).collect();
        ModuleInterface {
            target: self.module.target,
            kernels: self.module.kernels().map(|(id, kernel)| self.describe_kernel(id, kernel)).collect(),
            variables: on_device().map(|(_, data, kind)| describe_variable(data, kind, &indices)).collect(),
        }
    }

    fn describe_kernel(&self, id: FunctionId, kernel: &Kernel) -> KernelInterface {
        let reach = self.module.reach([Symbol::Function(id)]);
        let shared = self.module.shared_layout(&reach.variables);
        let mut services = reach.functions.iter().filter_map(|&id| Service::named(&self.module.functions[id].name));
        KernelInterface {
            name: self.module.functions[id].name.clone(),
            address: id.number(),
            parameters: kernel.parameters.clone(),
            bounds: kernel.bounds,
            has_output: services.any(|it| {
                matches!(it, Service::Printf | Service::AssertFail | Service::Launch | Service::LaunchBuffer)
            }),
            shared_bytes: shared.static_bytes.try_into().unwrap_or(u32::MAX),
            local_bytes: match &self.module.functions[id].body {
                Body::External => 0,
                Body::Unread { local_bytes, .. } => *local_bytes,
                Body::Read(body) => body.locals.values().fold(0, |sum, local| local.size.saturating_add(sum)),
            },
        }
    }
}

fn describe_variable(data: &VariableData, kind: VariableKind, indices: &HashMap<VariableId, u32>) -> VariableInterface {
    let (mut initial, mut relocations) = (data.initial.clone(), Vec::new());
    for address in &data.addresses {
        let (offset, bytes, shift, addend) = (address.offset, address.bytes, address.shift, address.addend);
        match address.target {
            Symbol::Function(id) => {
                let place = offset as usize..offset as usize + usize::from(bytes);
                initial.resize(initial.len().max(place.end), 0);
                initial[place]
                    .copy_from_slice(&(id.number().wrapping_add_signed(addend) >> shift).to_le_bytes()[..bytes.into()]);
            }
            Symbol::Variable(id) => relocations.extend(indices.get(&id).map(|&variable| Relocation {
                offset,
                bytes,
                shift,
                variable,
                addend,
            })),
            Symbol::Local(_) | Symbol::Parameter(_) => {
                unreachable!("an initialiser names only functions and variables")
            }
        }
    }
    VariableInterface { name: data.name.clone(), kind, size: data.size, align: data.align, initial, relocations }
}
