//! Runs of a dispatch with probes in its shader.

use std::io::Read;
use std::time::{Duration, Instant};

use shaderprof_analysis::{
    Abilities, Compiled, Evidence, MapPlan, Measurement, ShaderClock, TimerSet, fit_timer_sets, warning_of_harm,
};
use shaderprof_base::{Nanoseconds, Stage, Ticks, statistics};
use shaderprof_gpu::{Buffer, Owned};
use shaderprof_spirv::{ProbeClock, ProbeLayout, ProbeSums, Probes, Structure};
use vulkanalia::vk;

use crate::resources::{DEVICE_LOCAL, allocate};
use crate::slices::Slices;
use crate::transfer::Transfer;
use crate::{Replayer, Result};

/// A slot is one set of sums. Each workgroup has its own up to this many, and past that they share.
const MAX_SLOTS: u64 = 4096;
/// Counting keeps slots apart only to spread its atomics.
const COUNTING_SLOTS: u64 = 64;
pub const MAX_MAP_CELLS: u64 = 1 << 24;
/// A timer set is repeated `MIN_REPEATS` times, and then up to `MAX_REPEATS` while there is time and its shares are
/// not steady to within `STEADY`.
const MIN_REPEATS: usize = 5;
const MAX_REPEATS: usize = 12;
const STEADY: f64 = 0.003;
const MAX_RUNS: u32 = 72;
/// Sets are split to keep the shader's occupancy until there are this many. The least of the regions are then estimated.
const MAX_SETS: usize = 16;
const TIME_BUDGET: Duration = Duration::from_secs(10);
/// A dispatch's time varies, and no subgroup may outlast the clock in any run.
const TIME_MARGIN: u64 = 2;

/// What to measure inside a shader, besides its zones.
#[derive(Clone, Copy, Default)]
pub struct Questions {
    pub regions: bool,
    pub map: bool,
    /// Repeat each timer set at least this often.
    pub repeats: usize,
}

#[derive(Default)]
pub struct Answers {
    pub measurement: Measurement,
    pub map: Option<WorkgroupMap>,
    /// For each timer set, the first being the zones': its time over the unmodified shader's.
    pub slowdowns: Vec<f64>,
    /// The largest standard deviation of a share between repeats.
    pub spread: Option<f64>,
    /// How often the dispatch was run for all this.
    pub runs: u32,
    /// The dispatch runs for longer than probes can count. If a subgroup clearly does too, the clock is not used.
    pub outlasts_clock: bool,
    /// A sentence on what timers do to the compiled shader, although they are as few as they can be.
    pub harm: Option<String>,
}

pub struct WorkgroupMap {
    /// Each workgroup's ticks, row by row, summed over z.
    pub ticks: Vec<f32>,
    /// A cell with fewer ticks than this is too short for the clock.
    pub shortest_ticks: Ticks<f64>,
}

/// A pipeline with probes, and their buffer.
struct Probed {
    pipeline: Owned<vk::Pipeline>,
    layout: ProbeLayout,
    sums: Buffer,
    transfer: Transfer,
    /// Each run's time over that of an unmodified run just before it.
    slowdowns: Vec<f64>,
}

/// The runs that answer one set of questions, and what they have shown so far.
struct Inquiry<'a> {
    replayer: &'a Replayer<'a>,
    abilities: &'a Abilities,
    structure: &'a Structure,
    evidence: Evidence<'a>,
    /// One for each of the evidence's timer sets.
    probed: Vec<Probed>,
    /// The shader without probes, if the driver says what it compiles.
    plain: Option<Compiled>,
    harm: Option<String>,
    runs: u32,
    progress: &'a dyn Fn(u32),
}

impl Replayer<'_> {
    /// Measures the zones, and what else is asked. `gpu_ns` is the dispatch's usual time, and
    /// `progress` is told the number of runs so far. The device must be able to count.
    pub fn look_inside(
        &self,
        structure: &Structure,
        questions: Questions,
        gpu_ns: Nanoseconds,
        progress: &dyn Fn(u32),
    ) -> Result<Answers> {
        let abilities = &self.context().adapter().abilities;
        let calibrate = |&scope| self.context().shader_clock(scope, Duration::ZERO).transpose();
        let clocks: Vec<ShaderClock> = abilities.clocks.iter().filter_map(calibrate).collect::<Result<_>>()?;
        let clock = abilities.choose_clock(&clocks, Stage::Compute, gpu_ns * TIME_MARGIN);
        let evidence = Evidence::new(structure);
        let mut inquiry = Inquiry {
            replayer: self,
            abilities,
            structure,
            evidence,
            probed: Vec::new(),
            plain: self.compiled_plain()?,
            harm: None,
            runs: 0,
            progress,
        };
        let (mut answers, has_zones) = (Answers::default(), !structure.zones.is_empty());
        if questions.regions || has_zones || clock.is_some_and(|(_, reading)| reading.read_in_loops) {
            inquiry.count(questions.regions || clock.is_none(), gpu_ns)?;
        }
        if let Some(clock) = clock.filter(|_| questions.regions || has_zones) {
            inquiry.time(clock, questions)?;
        }
        if questions.map
            && let Ok(plan) = MapPlan::new(abilities, Stage::Compute, clock, false)
        {
            answers.map = Some(inquiry.map(plan)?);
        }

        answers.outlasts_clock =
            clock.is_some_and(|(clock, reading)| !reading.read_in_loops && clock.may_wrap_within(gpu_ns));
        // At every moment of a dispatch some subgroup is running, so their times cannot add up to much less.
        let in_map = answers.map.as_ref().map(|map| map.ticks.iter().copied().map(f64::from).map(Ticks).sum());
        let measured = in_map.unwrap_or_else(|| inquiry.evidence.whole_ticks());
        let has_overflowed = |(clock, _): (ShaderClock, ProbeClock)| {
            let is_too_little = clock.ns_per_tick.is_some_and(|period| measured * 2.0 * period < gpu_ns.fractional());
            answers.outlasts_clock && is_too_little
        };
        let has_overflowed = clock.is_some_and(has_overflowed);
        if has_overflowed {
            inquiry.evidence.timer_sets.clear();
            answers.map = None;
        }
        let clock = clock.map(|(clock, _)| clock).filter(|_| !has_overflowed);
        answers.measurement = inquiry.evidence.measurement(clock, true, questions.regions);
        answers.measurement.per_lane = abilities.measures_lanes(Stage::Compute);
        answers.spread = inquiry.evidence.timer_sets.iter().filter_map(TimerSet::spread).max_by(f64::total_cmp);
        answers.slowdowns = inquiry.slowdowns();
        (answers.runs, answers.harm) = (inquiry.runs, inquiry.harm);
        Ok(answers)
    }
}

impl Inquiry<'_> {
    fn probes(&self, max_slots: u64) -> Probes {
        let groups = self.replayer.dispatch().grid.groups;
        let workgroups = groups.iter().fold(1u64, |product, &count| product.saturating_mul(count.into()));
        Probes {
            slots: workgroups.min(max_slots).max(1) as u32,
            subgroups: self.evidence.subgroups(),
            per_lane: self.abilities.measures_lanes(Stage::Compute),
            ..Probes::default()
        }
    }

    fn timer_set(&self, probes: Probes, clock: ShaderClock) -> TimerSet {
        TimerSet::new(self.structure, probes, clock, self.abilities.driver)
    }

    fn build(&self, probes: &Probes) -> Result<Probed> {
        let (context, layout) = (self.replayer.context(), self.structure.probe_layout(probes));
        let sums = allocate(context, layout.bytes(), vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS, DEVICE_LOCAL)?;
        let mut module = self.structure.with_probes(probes, sums.address)?;
        module.strip_non_semantic();
        let (pipeline, transfer) = (
            self.replayer.pipeline_for(&module, probes.whole_grid.is_some())?,
            Transfer::new(context, layout.sums_bytes())?,
        );
        Ok(Probed { pipeline, layout, sums, transfer, slowdowns: Vec::new() })
    }

    fn count_run(&mut self) {
        self.runs += 1;
        (self.progress)(self.runs);
    }

    /// `plain_ns` is the dispatch's time without probes.
    fn count(&mut self, all: bool, plain_ns: Nanoseconds) -> Result<()> {
        let (grid, has_atomics) =
            (self.replayer.dispatch().grid, self.structure.code().flatten().any(|code| code.is_atomic()));
        while let counters @ [_, ..] = &self.evidence.next_counters(all)[..] {
            let slices = Slices::new(grid, plain_ns, has_atomics);
            let whole_grid = (!slices.is_whole()).then_some(grid.groups);
            let probes = Probes { counters: counters.into(), whole_grid, ..self.probes(COUNTING_SLOTS) };
            let probed = self.build(&probes)?;
            self.replayer.run_in_slices(*probed.pipeline, slices, |commands| commands.clear(probed.sums.handle()))?;
            self.evidence.add_counts(&probes, &probed.read(self.replayer)?);
            self.count_run();
        }
        Ok(())
    }

    fn timers(
        &self,
        (clock, reading): (ShaderClock, ProbeClock),
        regions: Vec<usize>,
        zones: bool,
    ) -> Result<(TimerSet, Probed)> {
        let set = self.timer_set(Probes { regions, zones, clock: Some(reading), ..self.probes(MAX_SLOTS) }, clock);
        let probed = self.build(&set.probes)?;
        Ok((set, probed))
    }

    fn keep(&mut self, set: TimerSet, probed: Probed) {
        self.evidence.timer_sets.push(set);
        self.probed.push(probed);
    }

    fn note_harm(&mut self, probed: &Probed) -> Result<()> {
        let compiled = self.replayer.compiled(*probed.pipeline)?;
        self.harm = warning_of_harm(compiled.as_ref(), self.plain.as_ref()).or(self.harm.take());
        Ok(())
    }

    /// Adds the planned sets, and runs each once.
    fn add_region_timers(&mut self, clock: (ShaderClock, ProbeClock)) -> Result<()> {
        let build = |regions: &[usize]| -> Result<_> {
            let (set, probed) = self.timers(clock, regions.to_vec(), false)?;
            let compiled = self.replayer.compiled(*probed.pipeline)?;
            Ok(((set, probed), compiled))
        };
        let fitted = fit_timer_sets(self.evidence.plan_timer_sets(&clock.0), MAX_SETS, self.plain.as_ref(), build)?;
        self.harm = fitted.warning.or(self.harm.take());
        for (set, probed) in fitted.sets {
            self.keep(set, probed);
            self.repeat(self.probed.len() - 1, None)?;
        }
        Ok(())
    }

    fn repeat(&mut self, set: usize, plain_ns: Option<Nanoseconds>) -> Result<()> {
        let (slots, gpu_ns) = self.probed[set].run(self.replayer)?;
        self.probed[set].slowdowns.extend(plain_ns.filter(|&plain| plain.0 > 0).map(|plain| gpu_ns.ratio_to(plain)));
        self.evidence.timer_sets[set].add_run(&slots);
        self.count_run();
        Ok(())
    }

    fn time(&mut self, clock: (ShaderClock, ProbeClock), Questions { regions, repeats, .. }: Questions) -> Result<()> {
        let has_zones = !self.structure.zones.is_empty();
        let (set, probed) = self.timers(clock, Vec::new(), true)?;
        self.note_harm(&probed)?;
        self.keep(set, probed);
        // The plan needs the whole shader's time, from a run that was not pre-empted.
        (0..2).try_for_each(|_| self.repeat(0, None))?;
        if regions {
            self.add_region_timers(clock)?;
        }

        let started = Instant::now();
        loop {
            let has_time = started.elapsed() < TIME_BUDGET && self.runs + (self.probed.len() as u32) < MAX_RUNS;
            let wants_more = |set: &TimerSet| {
                let error = set.spread().unwrap_or(0.0) / (set.repeats() as f64).sqrt();
                set.repeats() < MIN_REPEATS.max(repeats) || (has_time && set.repeats() < MAX_REPEATS && error > STEADY)
            };
            let sets =
                self.evidence.timer_sets.iter().enumerate().skip(usize::from(!has_zones && self.probed.len() > 1));
            let due: Vec<usize> = sets.filter(|(_, set)| wants_more(set)).map(|(index, _)| index).collect();
            if due.is_empty() {
                return Ok(());
            }
            let plain_ns = self.replayer.time(1)?.pop();
            self.count_run();
            due.into_iter().try_for_each(|set| self.repeat(set, plain_ns))?;
        }
    }

    fn slowdowns(&self) -> Vec<f64> {
        self.probed.iter().filter_map(|probed| statistics::lower_median(probed.slowdowns.iter().copied())).collect()
    }

    fn map(&mut self, plan: MapPlan) -> Result<WorkgroupMap> {
        let ([width, height, depth], [left, top, _]) =
            (self.replayer.dispatch().grid.groups, self.replayer.dispatch().grid.base);
        let cells = u64::from(width) * u64::from(height);
        let probes = plan.apply_to(self.probes(cells.min(MAX_MAP_CELLS)));
        let (probed, mut set) = (self.build(&probes)?, self.timer_set(probes, plan.clock));
        self.note_harm(&probed)?;
        for _ in 0..MIN_REPEATS {
            set.add_run(&probed.run(self.replayer)?.0);
            self.count_run();
        }
        // A dispatch with a base starts in another slot.
        let (slots, first) = (set.ticks_by_slot(), u64::from(top) * u64::from(width) + u64::from(left));
        let ticks =
            |cell: u64| slots.get(((first + cell) % cells) as usize).map_or(0.0, |&ticks| ticks.0.max(1.0) as f32);
        Ok(WorkgroupMap {
            ticks: (0..cells).map(|cell| if depth > 0 { ticks(cell) } else { 0.0 }).collect(),
            shortest_ticks: plan.clock.shortest_measurable(set.spans() / cells as f64),
        })
    }
}

impl Probed {
    /// Runs the dispatch once, and returns the sums and the time on the GPU.
    fn run(&self, replayer: &Replayer) -> Result<(Vec<ProbeSums>, Nanoseconds)> {
        let gpu_ns = replayer.run_once(*self.pipeline, |commands| commands.clear(self.sums.handle()))?;
        Ok((self.read(replayer)?, gpu_ns))
    }

    fn read(&self, replayer: &Replayer) -> Result<Vec<ProbeSums>> {
        let (mut bytes, all) = (Vec::new(), [(0, self.layout.sums_bytes())]);
        self.transfer.download(replayer.context(), self.sums.handle(), &all).read_to_end(&mut bytes)?;
        Ok(self.layout.read(&bytes))
    }
}
