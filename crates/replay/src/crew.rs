//! Compiles several probed variants of a shader at once.
//!
//! Most drivers compile as a pipeline is created, which threads can do side by side. lavapipe compiles at a first
//! dispatch, on its device's one thread. There the variants are spread over copies of the replay, each on a device of
//! its own.

use std::thread;

use shaderprof_capture::Contents;
use shaderprof_gpu::Owned;
use shaderprof_spirv::Module;
use vulkanalia::vk;

use crate::activity::{self, Step};
use crate::pipeline::PipelineMaker;
use crate::{Options, Replayer, Result, Vulkan};

/// There are at most this many copies, and together they hold at most this many bytes.
const MAX_COPIES: usize = 3;
const MAX_COPIED_BYTES: u64 = 256 << 20;

/// A driver's compiler recurses, and is used to the stack of a main thread.
const COMPILER_STACK_BYTES: usize = 16 << 20;

/// A replay, and its copies.
pub(crate) struct Crew<'a> {
    first: &'a Replayer<'a>,
    copies: Vec<Replayer<'a>>,
    /// How many variants are compiled at once.
    pub at_once: usize,
}

/// A module with probes in, for one member of a crew.
pub(crate) struct Order {
    pub member: usize,
    pub module: Module,
    pub in_slices: bool,
}

impl<'a> Crew<'a> {
    /// Makes copies where they help, if there are `contents` to fill them with.
    pub fn new(first: &'a Replayer<'a>, contents: Option<&dyn Contents>) -> Result<Self> {
        let (adapter, dispatch, options) = (first.adapter(), first.dispatch(), first.options());
        let mut crew =
            Self { first, copies: Vec::new(), at_once: thread::available_parallelism().map_or(1, usize::from) };
        if !adapter.driver_traits().compiles_at_first_use {
            return Ok(crew);
        }
        // A copy would have other addresses than those in the module's constants, and a large buffer of its own to
        // evict with.
        // A shader that the driver does not support can crash a device that has not just run it.
        let can_copy =
            dispatch.addresses.is_empty() && !options.cold && !first.pipeline_maker().requirements.is_unsupported;
        if let Some(contents) = contents.filter(|_| can_copy) {
            let bytes = dispatch.resource_bytes().saturating_add(1);
            for _ in 0..(crew.at_once - 1).min(MAX_COPIES).min((MAX_COPIED_BYTES / bytes) as usize) {
                // The devices of one instance share a lock around lavapipe's compiler.
                let adapter = Vulkan::load()?.choose(Some(&adapter.index.to_string()), "")?;
                let mut copy = Replayer::new(&adapter, dispatch, Options { restore: true, ..options })?;
                copy.fill(contents, &|_| ())?;
                crew.copies.push(copy);
            }
        }
        crew.at_once = crew.members();
        Ok(crew)
    }

    pub fn members(&self) -> usize {
        1 + self.copies.len()
    }

    /// Member 0 is the replay itself.
    pub fn member(&self, index: usize) -> &Replayer<'a> {
        index.checked_sub(1).map_or(self.first, |copy| &self.copies[copy])
    }

    /// Gives a pipeline for each order. The orders should be few, because the driver's timeout is for them all.
    pub fn compile(&self, orders: &[Order]) -> Result<Vec<Owned<vk::Pipeline>>> {
        let _step = activity::step(Step::Compiling);
        let pipelines = side_by_side(
            orders.iter().map(|order| (self.member(order.member).pipeline_maker(), &order.module, order.in_slices)),
        )?;
        if !self.copies.is_empty() {
            self.use_first(0, orders, &pipelines)?;
        }
        Ok(pipelines)
    }

    /// Has this member and all later ones dispatch no workgroups with each of their pipelines, all at the same time.
    fn use_first(&self, member: usize, orders: &[Order], pipelines: &[Owned<vk::Pipeline>]) -> Result<()> {
        if member == self.members() {
            return Ok(());
        }
        let own =
            orders.iter().zip(pipelines).filter(|(order, _)| order.member == member).map(|(_, pipeline)| **pipeline);
        self.member(member).dispatch_nothing(own, || self.use_first(member + 1, orders, pipelines))?
    }
}

/// Calls [`PipelineMaker::create`] with each of these arguments, on a thread of its own. The caller reports the step.
pub(crate) fn side_by_side<'a>(
    jobs: impl Iterator<Item = (PipelineMaker<'a>, &'a Module, bool)>,
) -> Result<Vec<Owned<vk::Pipeline>>> {
    let shader = &activity::current().shader;
    thread::scope(|scope| {
        let start = |(maker, module, in_slices): (PipelineMaker<'a>, &'a Module, bool)| {
            thread::Builder::new().stack_size(COMPILER_STACK_BYTES).spawn_scoped(scope, move || {
                activity::adopt(Step::Compiling, shader);
                maker.create(module, in_slices)
            })
        };
        let threads = jobs.map(start).collect::<std::io::Result<Vec<_>>>()?;
        threads.into_iter().map(|thread| thread.join().unwrap_or(Err(vk::ErrorCode::UNKNOWN.into()))).collect()
    })
}
