//! Runs of a dispatch with probes in its shader.

use std::io::Read;

use shaderprof_spirv::{ClockScope, Module, ProbeOptions, ProbeSums};
use vulkanalia::vk;

use crate::resources::{DEVICE_LOCAL, allocate};
use crate::transfer::Transfer;
use crate::{Replayer, Result};

pub struct Probed {
    pub names: Vec<String>,
    pub runs: Vec<Vec<ProbeSums>>,
    pub gpu_ns: Vec<u64>,
}

impl Replayer<'_> {
    pub fn probe(&self) -> Result<Probed> {
        let (context, dispatch) = (self.context(), self.dispatch());
        let module = Module::parse(&dispatch.shader.module)?;
        let entry = module.compute_entry_point(&dispatch.shader.entry_point)?;
        let mut probed = Probed { names: Vec::new(), runs: Vec::new(), gpu_ns: Vec::new() };
        let Some(layout) = module.probe_layout(&entry, dispatch.grid.groups)? else { return Ok(probed) };
        probed.names = layout.zone_names.clone();
        if context.adapter().missing_for_probes().is_some() {
            return Ok(probed);
        }
        let size = layout.words() as u64 * 4;
        let sums = allocate(context, size, vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS, DEVICE_LOCAL)?;
        let options = ProbeOptions { address: sums.address, scope: ClockScope::Subgroup };
        let pipeline = self.pipeline_for(&module.with_probes(&entry, &layout, options)?)?;
        let transfer = Transfer::new(context, size)?;
        for _ in 0..7 {
            probed.gpu_ns.push(self.run_once(*pipeline, |commands| commands.clear(sums.handle()))?);
            let mut bytes = Vec::new();
            transfer.download(context, sums.handle(), &[(0, size)]).read_to_end(&mut bytes)?;
            probed.runs.push(layout.read(&bytes));
        }
        Ok(probed)
    }
}
