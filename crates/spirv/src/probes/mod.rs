//! Turns markers into clock probes.
//!
//! Each lane keeps private sums. At a zone's end one lane that is active there adds the elapsed
//! ticks, so a zone is charged once for each subgroup, also inside a divergent branch. A wrapper
//! around the entry point times the whole shader and adds every lane's sums to a buffer, which it
//! reaches through a device address so that no descriptor or layout changes.

mod emit;
mod layout;

use spirv::{AddressingModel, Capability, Op};

pub use layout::{ProbeLayout, ProbeSums, ZoneSums};

use crate::markers::Marker;
use crate::{EntryPoint, Error, Module, Version};
use emit::Emitter;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClockScope {
    Subgroup,
    Device,
}

#[derive(Clone, Copy, Debug)]
pub struct ProbeOptions {
    /// The device address of [`ProbeLayout::words`] zeroed words.
    pub address: u64,
    pub scope: ClockScope,
}

impl Module {
    /// Where the probes of a dispatch of `groups` will write. `None` if `entry` reaches no marker.
    pub fn probe_layout(&self, entry: &EntryPoint, groups: [u32; 3]) -> Result<Option<ProbeLayout>, Error> {
        let names = self.markers(entry)?.names;
        Ok((!names.is_empty()).then(|| ProbeLayout::new(names, groups)))
    }

    /// A copy with probes in place of the markers, and without non-semantic instructions.
    pub fn with_probes(&self, entry: &EntryPoint, layout: &ProbeLayout, options: ProbeOptions) -> Result<Self, Error> {
        let markers = self.markers(entry)?;
        let mut module = self.clone();
        module.raise_version(Version(1, 3));
        module.require_probe_features()?;

        let original = std::mem::take(&mut module.code);
        let body = module.new_id();
        let mut emitter = Emitter::new(&mut module, markers.names.len(), options.scope);
        for (position, mut instruction) in original.into_iter().enumerate() {
            match markers.sites.get(&position) {
                Some(&Marker::Begin(zone)) => emitter.begin(zone),
                Some(&Marker::End(zone)) => emitter.end(zone),
                None => {
                    // The wrapper takes over the entry point's id, and so its execution modes.
                    if instruction.is(Op::Function) && instruction.operands.get(1) == Some(&entry.function) {
                        instruction.operands[1] = body;
                    }
                    emitter.keep(instruction);
                }
            }
        }
        emitter.wrapper(entry.function, body, layout, options.address);

        module.strip_non_semantic();
        if module.version >= Version(1, 4) {
            module.complete_interfaces();
        }
        Ok(module)
    }

    fn require_probe_features(&mut self) -> Result<(), Error> {
        self.require_capability(Capability::ShaderClockKHR);
        self.require_capability(Capability::GroupNonUniform);
        self.require_capability(Capability::PhysicalStorageBufferAddresses);
        self.require_extension("SPV_KHR_shader_clock");
        self.require_extension("SPV_KHR_physical_storage_buffer");
        let model = self.globals.iter_mut().find(|instruction| instruction.is(Op::MemoryModel));
        let addressing = model.and_then(|model| model.operands.first_mut());
        *addressing.ok_or(Error::Malformed("it has no OpMemoryModel"))? =
            AddressingModel::PhysicalStorageBuffer64 as u32;
        Ok(())
    }
}
