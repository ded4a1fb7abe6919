//! A variant of the shader with counters or timers in, and the buffer of their sums.

use shaderprof_base::Nanoseconds;
use shaderprof_gpu::{Buffer, Owned};
use shaderprof_spirv::{ProbeLayout, ProbeSums, Probes, Structure};
use vulkanalia::vk;

use crate::crew::{Crew, Order};
use crate::resources::{DEVICE_LOCAL, allocate};
use crate::transfer::Transfer;
use crate::{Replayer, Result};

/// A pipeline with probes, and their buffer.
pub(crate) struct Probed {
    /// The member of the crew on whose device they are.
    pub member: usize,
    pub probes: Probes,
    pub pipeline: Owned<vk::Pipeline>,
    layout: ProbeLayout,
    pub sums: Buffer,
    transfer: Transfer,
    /// Each run's time over that of an unmodified run just before it.
    pub slowdowns: Vec<f64>,
}

impl Order {
    /// The probes write to `address`.
    pub fn new(structure: &Structure, member: usize, probes: &Probes, address: u64) -> Result<Self> {
        let mut module = structure.with_probes(probes, address)?;
        module.strip_non_semantic();
        Ok(Self { member, module, in_slices: probes.whole_grid.is_some() })
    }
}

impl Crew<'_> {
    /// Compiles a variant for each of `wanted` on the first `members` of the crew. It also gives the pipeline of
    /// `other`.
    pub fn build(
        &self,
        structure: &Structure,
        wanted: Vec<Probes>,
        members: usize,
        other: Option<Order>,
    ) -> Result<(Vec<Probed>, Option<Owned<vk::Pipeline>>)> {
        let (mut orders, mut buffers) = (Vec::new(), Vec::new());
        for (probes, member) in wanted.into_iter().zip((0..members).cycle()) {
            let (context, layout) = (self.member(member).context(), structure.probe_layout(&probes));
            let sums = allocate(context, layout.bytes(), vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS, DEVICE_LOCAL)?;
            orders.push(Order::new(structure, member, &probes, sums.address)?);
            buffers.push((member, probes, Transfer::new(context, layout.sums_bytes())?, layout, sums));
        }
        orders.extend(other);
        let mut pipelines = self.compile(&orders)?.into_iter();
        let probed = |((member, probes, transfer, layout, sums), pipeline)| Probed {
            member,
            probes,
            pipeline,
            layout,
            sums,
            transfer,
            slowdowns: Vec::new(),
        };
        Ok((buffers.into_iter().zip(&mut pipelines).map(probed).collect(), pipelines.next()))
    }
}

impl Probed {
    /// Runs the dispatch once, and returns the sums and the time on the GPU.
    pub fn run(&self, crew: &Crew) -> Result<(Vec<ProbeSums>, Nanoseconds)> {
        let replayer = crew.member(self.member);
        let gpu_ns = replayer.run_once(*self.pipeline, |commands| commands.clear(self.sums.handle()))?;
        Ok((self.read(replayer)?, gpu_ns))
    }

    pub fn read(&self, replayer: &Replayer) -> Result<Vec<ProbeSums>> {
        let bytes = self.transfer.read(replayer.context(), self.sums.handle(), (0, self.layout.sums_bytes()))?;
        Ok(self.layout.read(&bytes))
    }
}
