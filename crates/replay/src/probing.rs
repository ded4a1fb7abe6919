//! Runs of a dispatch with probes in its shader.

use std::time::{Duration, Instant};

use shaderprof_analysis::{
    Abilities, Compiled, Evidence, MapPlan, Measurement, ShaderClock, TimerSet, Traffic, fit_timer_sets,
    warning_of_harm,
};
use shaderprof_base::{Nanoseconds, Stage, Ticks, statistics, volume};
use shaderprof_capture::Contents;
use shaderprof_spirv::{ProbeClock, Probes, Structure, Work};

use crate::activity;
use crate::crew::{Crew, Order};
use crate::probed::Probed;
use crate::slices::Slices;
use crate::{Replayer, Result};

/// These words end the name of each shader that only `--why` gives to the driver.
pub const FOR_WHY: &str = "for --why";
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
pub struct Questions<'a> {
    pub regions: bool,
    pub map: bool,
    /// Repeat each timer set at least this often.
    pub repeats: usize,
    /// Log the addresses of this work's requests, which are of this many lanes. The measurement then has the counts of
    /// all regions, even if they were not timed.
    pub traffic: Option<(&'a Work, u32)>,
    /// The dispatch's inputs and outputs. Without them, lavapipe compiles one variant at a time, and no output is
    /// checked.
    pub contents: Option<&'a dyn Contents>,
}

#[derive(Default)]
pub struct Answers {
    pub measurement: Measurement,
    pub map: Option<WorkgroupMap>,
    pub traffic: Option<Traffic>,
    /// Whether the run that logged it gave the stored outputs, if there are any.
    pub logged_same_outputs: Option<bool>,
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

/// The runs that answer one set of questions, and what they have shown so far.
struct Inquiry<'a> {
    replayer: &'a Replayer<'a>,
    crew: &'a Crew<'a>,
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
        let has_zones = !structure.zones.is_empty();
        let timing = clock.filter(|_| questions.regions || has_zones);
        let crew = Crew::new(self, questions.contents.filter(|_| questions.regions && timing.is_some()))?;
        let mut inquiry = Inquiry::new(self, &crew, structure, progress)?;
        let (mut answers, counts_all) = (Answers::default(), questions.regions || questions.traffic.is_some());
        if counts_all || has_zones || clock.is_some_and(|(_, reading)| reading.read_in_loops) {
            inquiry.count(counts_all || clock.is_none(), gpu_ns)?;
        }
        // These variants need only the counts, so they are compiled together.
        let map_plan = MapPlan::new(abilities, Stage::Compute, clock, false).ok().filter(|_| questions.map);
        let first_timers = timing.map(|(_, reading)| inquiry.timers(reading, Vec::new(), true));
        let wanted = first_timers.into_iter().chain(map_plan.map(|plan| inquiry.map_probes(plan))).collect();
        let mut built = inquiry.build_and_log(wanted, questions, gpu_ns, &mut answers)?.into_iter();
        if let Some(clock) = timing
            && let Some(first) = built.next()
        {
            inquiry.time(clock, first, questions)?;
        }
        if let Some((plan, probed)) = map_plan.zip(built.next()) {
            answers.map = Some(inquiry.map(plan, probed)?);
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
        answers.measurement = inquiry.evidence.measurement(clock, true, counts_all);
        answers.measurement.per_lane = abilities.measures_lanes(Stage::Compute);
        answers.spread = inquiry.evidence.timer_sets.iter().filter_map(TimerSet::spread).max_by(f64::total_cmp);
        answers.slowdowns = inquiry.slowdowns();
        (answers.runs, answers.harm) = (inquiry.runs, inquiry.harm);
        Ok(answers)
    }

    /// Only counts how often each block and region runs. The device must be able to count.
    pub fn count_regions(&self, structure: &Structure, gpu_ns: Nanoseconds) -> Result<Measurement> {
        let crew = Crew::new(self, None)?;
        let mut inquiry = Inquiry::new(self, &crew, structure, &|_| ())?;
        inquiry.count(true, gpu_ns)?;
        Ok(inquiry.evidence.measurement(None, false, true))
    }

    /// The parts in which to submit a run whose probes are slow, and the grid to show the shader if there are several.
    /// `plain_ns` is the dispatch's time without probes.
    pub(crate) fn slices(&self, structure: &Structure, plain_ns: Nanoseconds) -> (Slices, Option<[u32; 3]>) {
        let (grid, has_atomics) = (self.dispatch().grid, structure.code().flatten().any(|code| code.is_atomic()));
        let slices = Slices::new(grid, plain_ns, has_atomics);
        let whole_grid = (!slices.is_whole()).then_some(grid.groups);
        (slices, whole_grid)
    }
}

impl<'a> Inquiry<'a> {
    fn new(
        replayer: &'a Replayer<'a>,
        crew: &'a Crew<'a>,
        structure: &'a Structure,
        progress: &'a dyn Fn(u32),
    ) -> Result<Self> {
        Ok(Self {
            replayer,
            crew,
            abilities: &replayer.adapter().abilities,
            structure,
            evidence: Evidence::new(structure),
            probed: Vec::new(),
            plain: replayer.compiled_plain()?,
            harm: None,
            runs: 0,
            progress,
        })
    }

    fn probes(&self, max_slots: u64) -> Probes {
        let workgroups = volume(self.replayer.dispatch().grid.groups);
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

    fn build(&self, wanted: Vec<Probes>) -> Result<Vec<Probed>> {
        Ok(self.crew.build(self.structure, wanted, self.crew.members(), None)?.0)
    }

    /// As [`Self::build`]. If the questions ask for traffic, its log is compiled too, and run.
    fn build_and_log(
        &mut self,
        wanted: Vec<Probes>,
        questions: Questions,
        gpu_ns: Nanoseconds,
        answers: &mut Answers,
    ) -> Result<Vec<Probed>> {
        let Some((work, lanes)) = questions.traffic else { return self.build(wanted) };
        let _shader = activity::about(format!("{} {FOR_WHY}", activity::current().shader));
        // The log takes as long to compile as the others together, so it has the last member to itself.
        let (member, counted) = (self.crew.members() - 1, self.evidence.measurement(None, false, true));
        let replayer = self.crew.member(member);
        let log = replayer.plan_log(self.structure, work, &counted, lanes, gpu_ns)?;
        let (built, pipeline) = self.crew.build(
            self.structure,
            wanted,
            member.max(1),
            Some(Order::new(self.structure, member, &log.probes, log.buffer.address)?),
        )?;
        answers.traffic = pipeline.map(|pipeline| replayer.run_log(&log, *pipeline, work)).transpose()?;
        answers.logged_same_outputs =
            questions.contents.map(|contents| replayer.has_stored_outputs(contents)).transpose()?.flatten();
        self.count_run();
        Ok(built)
    }

    fn count_run(&mut self) {
        self.runs += 1;
        (self.progress)(self.runs);
    }

    /// `plain_ns` is the dispatch's time without probes.
    fn count(&mut self, all: bool, plain_ns: Nanoseconds) -> Result<()> {
        while let counters @ [_, ..] = &self.evidence.next_counters(all)[..] {
            let (slices, whole_grid) = self.replayer.slices(self.structure, plain_ns);
            for probed in
                self.build(vec![Probes { counters: counters.into(), whole_grid, ..self.probes(COUNTING_SLOTS) }])?
            {
                self.replayer
                    .run_in_slices(*probed.pipeline, slices.clone(), |commands| commands.clear(probed.sums.handle()))?;
                self.evidence.add_counts(&probed.probes, &probed.read(self.replayer)?);
                self.count_run();
            }
        }
        Ok(())
    }

    fn timers(&self, reading: ProbeClock, mut regions: Vec<usize>, zones: bool) -> Probes {
        // A `TimerSet` reads the sums in this order.
        regions.sort_unstable();
        Probes { regions, zones, clock: Some(reading), ..self.probes(MAX_SLOTS) }
    }

    fn keep(&mut self, probed: Probed, clock: ShaderClock) {
        self.evidence.timer_sets.push(self.timer_set(probed.probes.clone(), clock));
        self.probed.push(probed);
    }

    fn compiled(&self, probed: &Probed) -> Result<Option<Compiled>> {
        self.crew.member(probed.member).compiled(*probed.pipeline)
    }

    fn note_harm(&mut self, probed: &Probed) -> Result<()> {
        let compiled = self.compiled(probed)?;
        self.harm = warning_of_harm(compiled.as_ref(), self.plain.as_ref()).or(self.harm.take());
        Ok(())
    }

    /// Adds the planned sets, and runs each once.
    fn add_region_timers(&mut self, (clock, reading): (ShaderClock, ProbeClock)) -> Result<()> {
        let (planned, mut ready) = (self.evidence.plan_timer_sets(&clock), Vec::new());
        let timers = |regions: &[usize]| self.timers(reading, regions.to_vec(), false);
        for together in planned.chunks(self.crew.at_once) {
            ready.extend(self.build(together.iter().map(|regions| timers(regions)).collect())?);
        }
        let build = |regions: &[usize]| -> Result<_> {
            let wanted = timers(regions);
            let probed = match ready.iter().position(|probed: &Probed| probed.probes.regions == wanted.regions) {
                Some(index) => ready.remove(index),
                None => self.build(vec![wanted])?.remove(0),
            };
            let compiled = self.compiled(&probed)?;
            Ok((probed, compiled))
        };
        let fitted = fit_timer_sets(planned, MAX_SETS, self.plain.as_ref(), build)?;
        self.harm = fitted.warning.or(self.harm.take());
        for probed in fitted.sets {
            self.keep(probed, clock);
            self.repeat(self.probed.len() - 1, None)?;
        }
        Ok(())
    }

    fn repeat(&mut self, set: usize, plain_ns: Option<Nanoseconds>) -> Result<()> {
        let (slots, gpu_ns) = self.probed[set].run(self.crew)?;
        self.probed[set].slowdowns.extend(plain_ns.filter(|&plain| plain.0 > 0).map(|plain| gpu_ns.ratio_to(plain)));
        self.evidence.timer_sets[set].add_run(&slots);
        self.count_run();
        Ok(())
    }

    /// `first` times the whole shader and its zones.
    fn time(
        &mut self,
        clock: (ShaderClock, ProbeClock),
        first: Probed,
        Questions { regions, repeats, .. }: Questions,
    ) -> Result<()> {
        let has_zones = !self.structure.zones.is_empty();
        self.note_harm(&first)?;
        self.keep(first, clock.0);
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

    fn map_probes(&self, plan: MapPlan) -> Probes {
        let [width, height, _] = self.replayer.dispatch().grid.groups.map(u64::from);
        plan.apply_to(self.probes((width * height).min(MAX_MAP_CELLS)))
    }

    fn map(&mut self, plan: MapPlan, probed: Probed) -> Result<WorkgroupMap> {
        let ([width, height, depth], [left, top, _]) =
            (self.replayer.dispatch().grid.groups, self.replayer.dispatch().grid.base);
        let cells = u64::from(width) * u64::from(height);
        let mut set = self.timer_set(probed.probes.clone(), plan.clock);
        self.note_harm(&probed)?;
        for _ in 0..MIN_REPEATS {
            set.add_run(&probed.run(self.crew)?.0);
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
