//! Sets a dispatch up on a device, and runs, times and verifies it.

use std::cell::Cell;
use std::collections::HashMap;
use std::io::{self, Read};

use shaderprof_analysis::{Compiled, Statistic};
use shaderprof_base::{Nanoseconds, Stage, Ticks};
use shaderprof_capture::{Contents, Descriptor, Dispatch, Grid, Image, Part, Shader, Side};
use shaderprof_gpu::{Access, Buffer, Commands, Owned, linear_pitches, read_compiled};
use shaderprof_spirv::Module;
use vulkanalia::prelude::v1_1::*;

use crate::activity::{self, Step};
use crate::descriptors::Descriptors;
use crate::pipeline::PipelineMaker;
use crate::requirements::{Requirements, STATISTICS};
use crate::resources::{DEVICE_LOCAL, Resources, allocate};
use crate::slices::Slices;
use crate::verify::Comparison;
use crate::{Adapter, Context, HostTimes, Result, Verification, WarmUp, variants};

/// Runs share a submit so that the GPU stays clocked up, but only for about this long, so as not to trip a watchdog.
const BATCH_NS: Nanoseconds = Nanoseconds(50_000_000);
const MAX_BATCH: u32 = 64;
/// A cold run first copies a buffer of this size, which is several times the largest GPU cache.
const EVICTION_BYTES: u64 = 256 << 20;
/// After a mismatch the dispatch is run this many more times, to see whether the shader's own output varies.
const VARIATION_RUNS: usize = 8;

/// A pipeline, and the workgroups to dispatch with it.
type Launch = (vk::Pipeline, Grid);

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Put the inputs back before each run.
    pub restore: bool,
    /// Push the resources out of the caches before each run.
    pub cold: bool,
    /// Enable the device's features that probes can use.
    pub probes: bool,
    /// A global queue priority from 0, low, to 3, realtime.
    pub priority: Option<u8>,
}

/// A dispatch on a device of its own, ready to run.
pub struct Replayer<'a> {
    dispatch: &'a Dispatch,
    options: Options,
    requirements: Requirements,
    push_constants: Vec<u8>,
    /// The pipelines that get other push constants than those.
    other_push_constants: HashMap<vk::Pipeline, Vec<u8>>,
    /// The host's time for each submit of timed runs, summed.
    host: Cell<HostTimes>,
    /// How long a run took in the last submit, which decides how many share the next.
    last_ns: Cell<Nanoseconds>,
    // Fields are dropped in order, so each object goes before those that it uses, and the device goes last.
    pipeline: Owned<vk::Pipeline>,
    descriptors: Descriptors,
    resources: Resources,
    queries: Owned<vk::QueryPool>,
    results: Buffer,
    eviction: Option<Buffer>,
    context: Context,
}

impl<'a> Replayer<'a> {
    /// Creates everything that the dispatch needs, but loads no contents. It must have passed [`Dispatch::check`].
    pub fn new(adapter: &Adapter, dispatch: &'a Dispatch, options: Options) -> Result<Self> {
        Self::with_requirements(adapter, dispatch, options, Requirements::default())
    }

    /// As [`Self::new`], but the device also gets the features and extensions of `others`, so that it can run other
    /// shaders than the dispatch's own.
    pub(crate) fn with_requirements(
        adapter: &Adapter,
        dispatch: &'a Dispatch,
        options: Options,
        others: Requirements,
    ) -> Result<Self> {
        let module = Module::parse(&dispatch.shader.module)?;
        let entry = module.compute_entry_point(&dispatch.shader.entry_point)?;
        let mut plain = module.clone();
        plain.strip_non_semantic();
        let mut requirements = Requirements::of(adapter, [dispatch; 2], &plain, &entry, options.probes)?;
        if options.priority.is_some() && adapter.priority_extension().is_none() {
            requirements.notes.push("This device has no global queue priorities, so -p has no effect.".into());
        }

        requirements.notes.extend(others.notes);

        let (features, extensions) =
            (&requirements.features | &others.features, &requirements.extensions | &others.extensions);
        let _step = activity::step(Step::Preparing);
        let context = Context::open(adapter, &features, &extensions, options.priority)?;
        let resources = Resources::new(&context, dispatch)?;
        let mut push_constants =
            if module.push_constant_extent(&entry) != Some(0) { dispatch.push_constants.clone() } else { Vec::new() };
        resources.relocation.apply(&mut push_constants);
        let descriptors =
            Descriptors::new(&context, dispatch, &resources, push_constants.len() as u32, requirements.after_bind)?;
        let relocated = resources.relocation.apply_to_module(&plain, &dispatch.shader)?.unwrap_or(plain);
        let maker = PipelineMaker {
            device: context.device(),
            dispatch,
            layout: *descriptors.layout,
            requirements: &requirements,
        };
        let pipeline = maker.compile(&relocated)?;
        let queries = Owned::timestamps(context.device(), 2 * MAX_BATCH)?;
        let results = Buffer::staging(context.device(), 16 * u64::from(MAX_BATCH))?;
        let eviction =
            options.cold.then(|| allocate(&context, EVICTION_BYTES, Default::default(), DEVICE_LOCAL)).transpose()?;
        if let Some(eviction) = &eviction {
            context.run(|commands| commands.clear(eviction.handle()))?;
        }
        Ok(Self {
            dispatch,
            options,
            requirements,
            push_constants,
            other_push_constants: HashMap::new(),
            host: Cell::default(),
            last_ns: Cell::new(BATCH_NS),
            pipeline,
            descriptors,
            resources,
            queries,
            results,
            eviction,
            context,
        })
    }

    /// Sentences that say where this replay differs from the program's run.
    pub fn notes(&self) -> &[String] {
        &self.requirements.notes
    }

    pub fn host_times(&self) -> HostTimes {
        self.host.get()
    }

    /// The driver's statistics of the compiled shader. The list is empty if the driver offers none.
    pub fn statistics(&self) -> Result<Vec<Statistic>> {
        Ok(self.compiled_plain()?.map(|compiled| compiled.statistics).unwrap_or_default())
    }

    pub(crate) fn compiled_plain(&self) -> Result<Option<Compiled>> {
        self.compiled(*self.pipeline)
    }

    /// What the driver made of one of this replayer's pipelines, if it says.
    pub(crate) fn compiled(&self, pipeline: vk::Pipeline) -> Result<Option<Compiled>> {
        if !self.requirements.features.contains(STATISTICS) {
            return Ok(None);
        }
        let _step = activity::step(Step::Compiling);
        // SAFETY: with that feature, the replayer creates each of its pipelines to capture statistics.
        Ok(unsafe { read_compiled(self.context.device(), pipeline, Stage::Compute, false) }?.into_iter().next())
    }

    pub fn linear_pitches(&self, image: &Image) -> Option<(u64, u64)> {
        let adapter = self.context.adapter();
        linear_pitches(&adapter.vulkan.instance, adapter.physical, self.context.device(), image)
    }

    /// Loads the inputs. `progress` is told the size of each piece that has been loaded.
    pub fn fill(&mut self, contents: &dyn Contents, progress: &dyn Fn(u64)) -> Result<()> {
        self.resources.fill(&self.context, self.dispatch, contents, self.options.restore, progress)
    }

    /// Loads the inputs again, and from now on puts them back before each run.
    pub fn fill_and_keep(&mut self, contents: &dyn Contents) -> Result<()> {
        self.options.restore = true;
        self.fill(contents, &|_| ())
    }

    /// Runs the unmodified shader, and gives each run's time on the GPU.
    pub fn time(&self, runs: u32) -> Result<Vec<Nanoseconds>> {
        self.time_batches(runs as usize, |_| (*self.pipeline, self.dispatch.grid))
    }

    /// Runs the unmodified shader until its times have settled. `is_rough` says that only a rough time is needed after.
    pub fn warm_up(&self, is_rough: bool) -> Result<WarmUp> {
        WarmUp::run(self.context.adapter().driver_traits(), is_rough, |runs| self.time(runs))
    }

    /// Runs a shader that does nothing on the same workgroups, and gives each run's time on the GPU. The list is empty
    /// if the size of a workgroup is not known. The runs put the inputs back, so check the outputs first.
    pub fn time_empty_launches(&self, runs: u32) -> Result<Vec<Nanoseconds>> {
        let shader = &self.dispatch.shader;
        let Some(local_size) = variants::local_size(shader)? else { return Ok(Vec::new()) };
        let empty = self.pipeline_maker().compile(&Module::doing_nothing(&shader.entry_point, local_size))?;
        // Some drivers compile a shader when it first runs.
        self.run_once(*empty, |_| ())?;
        // The next batch of the real shader must not be sized by these runs, or it could trip a watchdog.
        let real_ns = self.last_ns.get();
        let times = self.time_batches(runs as usize, |_| (*empty, self.dispatch.grid));
        self.last_ns.set(real_ns);
        times
    }

    /// It has no effect unless there are as many `bytes` as the layout has.
    pub(crate) fn set_push_constants_of(&mut self, pipeline: vk::Pipeline, bytes: &[u8]) {
        if bytes.len() == self.push_constants.len() {
            self.other_push_constants.insert(pipeline, bytes.into());
        }
    }

    pub(crate) fn time_each(&self, launches: &[Launch]) -> Result<Vec<Nanoseconds>> {
        self.time_batches(launches.len(), |run| launches[run])
    }

    fn time_batches(&self, runs: usize, launch: impl Fn(usize) -> Launch) -> Result<Vec<Nanoseconds>> {
        let mut times = Vec::new();
        while times.len() < runs {
            let size = (BATCH_NS.0 / self.last_ns.get().0.max(1)).clamp(1, MAX_BATCH.into()) as usize;
            let batch: Vec<Launch> = (times.len()..runs).take(size).map(&launch).collect();
            let (measured, host) = self.run_each(&batch, |_| (), |_| ())?;
            times.extend(measured);
            self.last_ns.set(Nanoseconds::from(host.wait) / batch.len() as u64);
            self.host.update(|sum| HostTimes { submit: sum.submit + host.submit, wait: sum.wait + host.wait });
        }
        Ok(times)
    }

    /// Runs the launches in one submit, and gives each one's time on the GPU.
    ///
    /// `prepare` records commands before each run's inputs are restored, and `amend` records commands after that.
    pub(crate) fn run_each(
        &self,
        launches: &[Launch],
        prepare: impl Fn(Commands),
        amend: impl Fn(Commands),
    ) -> Result<(Vec<Nanoseconds>, HostTimes)> {
        self.launch_each(launches, |commands| {
            prepare(commands);
            self.resources.restore(commands);
            amend(commands);
            if let Some(eviction) = &self.eviction {
                evict(commands, eviction);
            }
        })
    }

    /// Runs the dispatch once, in a submit for each slice. `prepare` records what must precede the first.
    pub(crate) fn run_in_slices(
        &self,
        pipeline: vk::Pipeline,
        slices: Slices,
        prepare: impl Fn(Commands),
    ) -> Result<()> {
        slices.run(|grid, is_first| {
            let launches = [(pipeline, grid)];
            let ran =
                if is_first { self.run_each(&launches, &prepare, |_| ()) } else { self.launch_each(&launches, |_| ()) };
            Ok(ran?.0.into_iter().sum())
        })
    }

    /// As [`Self::run_each`], with nothing before a run but what `before` records.
    fn launch_each(&self, launches: &[Launch], before: impl Fn(Commands)) -> Result<(Vec<Nanoseconds>, HostTimes)> {
        let _step = activity::step(Step::Running);
        let runs = launches.len() as u32;
        let host = self.context.run(|commands| {
            commands.reset_queries(*self.queries, 0, 2 * runs);
            for (&(pipeline, grid), run) in launches.iter().zip(0..) {
                // The pipeline is bound even if it is bound already, so that a run costs the same whichever came before
                // it.
                self.bind(commands, pipeline);
                before(commands);
                commands.barrier(Access::ALL, Access::ALL);
                commands.timestamp(*self.queries, 2 * run);
                let ([x, y, z], [base_x, base_y, base_z]) = (grid.groups, grid.base);
                // SAFETY: the command buffer is recording, `bind` has bound all that the pipeline uses, and
                // `Requirements::of` checked the grid against the device's limits.
                unsafe { commands.device().cmd_dispatch_base(commands.handle(), base_x, base_y, base_z, x, y, z) };
                commands.timestamp(*self.queries, 2 * run + 1);
                commands.barrier(Access::ALL, Access::ALL);
            }
            commands.copy_queries(*self.queries, 0, 2 * runs, (self.results.handle(), 0));
        })?;
        // SAFETY: `Context::run` has waited for the copy, so the device no longer writes to the buffer.
        let ticks = unsafe { self.results.bytes(0, 16 * u64::from(runs)) }.as_chunks().0.as_chunks::<2>().0;
        let elapsed = |&[start, end]: &[[u8; 8]; 2]| {
            self.context.timestamps.elapsed_ns(Ticks(u64::from_ne_bytes(start)), Ticks(u64::from_ne_bytes(end)))
        };
        Ok((ticks.iter().map(elapsed).collect(), host))
    }

    fn bind(&self, commands: Commands, pipeline: vk::Pipeline) {
        const COMPUTE: vk::PipelineBindPoint = vk::PipelineBindPoint::COMPUTE;
        let (device, handle, layout) = (commands.device(), commands.handle(), *self.descriptors.layout);
        // SAFETY: the command buffer is recording, and the pipeline, the sets and the constants were all made for this
        // layout.
        unsafe {
            device.cmd_bind_pipeline(handle, COMPUTE, pipeline);
            if !self.descriptors.sets.is_empty() {
                device.cmd_bind_descriptor_sets(handle, COMPUTE, layout, 0, &self.descriptors.sets, &[]);
            }
            if !self.push_constants.is_empty() {
                let bytes = self.other_push_constants.get(&pipeline).unwrap_or(&self.push_constants);
                device.cmd_push_constants(handle, layout, vk::ShaderStageFlags::COMPUTE, 0, bytes);
            }
        }
    }

    /// Compares what the last run left with the stored outputs. After a mismatch it runs the dispatch again, to tell a
    /// wrong replay from a shader whose output varies.
    pub fn verify(&self, contents: &dyn Contents, progress: &dyn Fn(u64)) -> Result<Verification> {
        let Some(first) = self.compare(contents, progress)? else { return Ok(Verification::NothingStored) };
        let Some(difference) = first.difference else { return Ok(Verification::Identical) };
        for _ in 0..VARIATION_RUNS {
            self.run_once(*self.pipeline, |_| ())?;
            if self.compare(contents, &|_| ())?.is_some_and(|again| again.digest.digest() != first.digest.digest()) {
                return Ok(Verification::Varies(difference));
            }
        }
        Ok(Verification::Differs(difference))
    }

    /// Whether the last run left exactly the stored outputs, if there are any.
    pub(crate) fn has_stored_outputs(&self, contents: &dyn Contents) -> Result<Option<bool>> {
        Ok(self.compare(contents, &|_| ())?.map(|comparison| comparison.difference.is_none()))
    }

    fn compare(&self, contents: &dyn Contents, progress: &dyn Fn(u64)) -> Result<Option<Comparison>> {
        let mut comparison = None;
        for part in self.dispatch.parts() {
            if let Some(mut expected) = contents.open(part, Side::Output)? {
                let comparison: &mut Comparison = comparison.get_or_insert_default();
                self.read_part(part, |actual| comparison.add(self.dispatch, part, &mut expected, actual, progress))?;
            }
        }
        Ok(comparison)
    }

    /// Calls `read` with a stream of a part's present contents.
    pub fn read_part<T>(&self, part: Part, read: impl FnOnce(&mut dyn Read) -> io::Result<T>) -> Result<T> {
        self.resources.read(&self.context, part, &[(0, self.dispatch.size_of(part))], read)
    }

    /// Calls `read` with a stream of exactly the bytes that a descriptor covers.
    pub fn read_descriptor<T>(
        &self,
        descriptor: &Descriptor,
        read: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> Result<T> {
        let texels = descriptor.image.and_then(|view| self.dispatch.images[view.image].ranges_of(&view));
        let ranges = descriptor.buffer.map(|range| vec![(range.offset, range.size)]).or(texels);
        match descriptor.part().zip(ranges) {
            Some((part, ranges)) => self.resources.read(&self.context, part, &ranges, read),
            None => Ok(read(&mut io::empty())?),
        }
    }

    /// The dispatch with this device's addresses in its module's constants, if those hold any.
    ///
    /// Probes must go into this module. Relocating after them could take their own address for one of the program's.
    pub fn relocated(&self) -> Result<Option<Dispatch>> {
        let shader = &self.dispatch.shader;
        let module = self.resources.relocation.apply_to_module(&Module::parse(&shader.module)?, shader)?;
        let with = |module: Module| Shader { module: module.to_bytes().into(), ..shader.clone() };
        Ok(module.map(|module| Dispatch { shader: with(module), ..self.dispatch.clone() }))
    }

    pub(crate) fn pipeline_maker(&self) -> PipelineMaker<'_> {
        let Self { context, dispatch, descriptors, requirements, .. } = self;
        PipelineMaker { device: context.device(), dispatch, layout: *descriptors.layout, requirements }
    }

    /// Dispatches no workgroups with each pipeline, and calls `meanwhile` as the device works on that.
    pub(crate) fn dispatch_nothing<T>(
        &self,
        pipelines: impl Iterator<Item = vk::Pipeline>,
        meanwhile: impl FnOnce() -> T,
    ) -> Result<T> {
        let record = |commands: Commands| {
            for pipeline in pipelines {
                self.bind(commands, pipeline);
                // SAFETY: the command buffer is recording, and `bind` has bound all that the pipeline uses.
                unsafe { commands.device().cmd_dispatch(commands.handle(), 0, 0, 0) };
                commands.barrier(Access::ALL, Access::ALL);
            }
        };
        Ok(self.context.run_while(record, meanwhile)?.1)
    }

    /// Runs a pipeline once, and gives its time on the GPU. `prepare` records what must precede it.
    pub(crate) fn run_once(&self, pipeline: vk::Pipeline, prepare: impl Fn(Commands)) -> Result<Nanoseconds> {
        Ok(self.run_each(&[(pipeline, self.dispatch.grid)], prepare, |_| ())?.0.into_iter().sum())
    }

    pub(crate) fn options(&self) -> Options {
        self.options
    }

    pub(crate) fn resources(&self) -> &Resources {
        &self.resources
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub fn adapter(&self) -> &Adapter {
        self.context.adapter()
    }

    pub fn dispatch(&self) -> &Dispatch {
        self.dispatch
    }
}

/// Pushes everything else out of the caches, by copying one half of a large buffer onto the other. The copies are
/// small, because a large one may bypass the caches.
fn evict(commands: Commands, buffer: &Buffer) {
    const COPY_BYTES: u64 = 256 << 10;
    let half = buffer.size / 2;
    commands.barrier(Access::ALL, Access::ALL);
    for offset in (0..half).step_by(COPY_BYTES as usize) {
        commands.copy((buffer.handle(), offset), (buffer.handle(), half + offset), COPY_BYTES);
    }
}
