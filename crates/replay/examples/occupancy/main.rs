//! Checks with a GPU's compiler that timers leave shaders as they were. It needs no GPU:
//!
//!     VK_DRIVER_FILES=/usr/share/vulkan/icd.d/radeon_icd.x86_64.json RADV_FORCE_FAMILY=navi21 \
//!         cargo run -p shaderprof-replay --example occupancy -- FILE...
//!
//! Of a trace, it compiles each compute and fragment shader with every set of timers and maps, and compares the
//! registers. A `.spv` file must be one of `doctor`'s planted kernels, whose assembly it checks instead.

#![allow(clippy::unwrap_used, clippy::panic, clippy::print_stdout, reason = "a check prints its figures or fails")]

mod readings;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shaderprof_analysis::{Compiled, fit_timer_sets, sampled_probes};
use shaderprof_base::{ShaderHash, Stage, statistics};
use shaderprof_capture::{Shader, ShaderCode};
use shaderprof_replay::{Adapter, Error, Vulkan};
use shaderprof_spirv::{ClockScope, MapProbe, Module, ProbeClock, Probes, Structure};

/// This fraction of the variants must keep three quarters of their subgroups.
const LEAST_KEEPING: f64 = 0.95;
const MOST_MEDIAN_GAIN: f64 = 8.0;
const ADDRESS: u64 = 1 << 40;

/// The clock that a running program gets on an AMD GPU, the one that a short replay gets there, and the costlier way in
/// which lavapipe's is read.
const ON_AMD: ProbeClock = ProbeClock {
    scope: ClockScope::Device,
    mask: Some(u32::MAX),
    read_ticks: 4,
    read_in_loops: false,
    stops_at_barriers: false,
};
const IN_AMD_REPLAY: ProbeClock = ProbeClock { scope: ClockScope::Subgroup, mask: Some((1 << 20) - 1), ..ON_AMD };
const ON_LAVAPIPE: ProbeClock =
    ProbeClock { scope: ClockScope::Subgroup, mask: None, stops_at_barriers: true, ..ON_AMD };

fn compile(adapter: &Adapter, code: &ShaderCode, probes: &Probes, with_assembly: bool) -> Compiled {
    let module = structure(code).with_probes(probes, ADDRESS).unwrap().to_bytes().into();
    let probed = ShaderCode { shader: Shader { module, ..code.shader.clone() }, ..code.clone() };
    adapter.compile(&probed, with_assembly).unwrap().remove(0)
}

fn structure(code: &ShaderCode) -> Structure {
    Structure::new(Module::parse(&code.shader.module).unwrap(), code.stage, &code.shader.entry_point).unwrap()
}

/// The timed and the mapped variants, with each of the `clocks`. A replay's sets of timers have the same limit as a
/// sample's, and no map. With the `plain` shader's figures, the sets are fitted as on a device that has statistics.
fn variants(adapter: &Adapter, code: &ShaderCode, clocks: [ProbeClock; 2], plain: Option<&Compiled>) -> Vec<Compiled> {
    let (structure, map) = (structure(code), Some(MapProbe { directory: 2 * ADDRESS, pass_extent: 3 * ADDRESS }));
    let (zones, mut all) = (!structure.zones.is_empty(), Vec::new());
    for clock in clocks {
        let clocked = Probes { clock: Some(clock), early_tests: true, ..Probes::default() };
        for map in [None, map] {
            let build = |regions: &[usize]| {
                let probes = Probes { regions: regions.to_vec(), zones, slots: 16, map, ..clocked.clone() };
                let compiled = compile(adapter, code, &probes, false);
                Ok::<_, ()>((compiled.clone(), Some(compiled)))
            };
            all.extend(fit_timer_sets(sampled_probes(&structure, !zones).1, usize::MAX, plain, build).unwrap().sets);
        }
        all.push(compile(adapter, code, &Probes { map, per_lane: code.stage == Stage::Fragment, ..clocked }, false));
    }
    all
}

/// What probes did to each variant.
#[derive(Default)]
struct Tally {
    gained_registers: Vec<f64>,
    /// The fraction of its subgroups per SIMD that each kept.
    kept: Vec<f64>,
    newly_spilling: usize,
}

impl Tally {
    fn add(&mut self, name: &str, plain: &Compiled, variants: &[Compiled]) {
        let figures = |compiled: &Compiled| {
            [compiled.registers, compiled.subgroups_per_simd, compiled.spills].map(Option::unwrap)
        };
        let (old, all) = (figures(plain), Vec::from_iter(variants.iter().map(figures)));
        for new in &all {
            self.gained_registers.push(new[0] as f64 - old[0] as f64);
            self.kept.push(new[1] as f64 / old[1] as f64);
            self.newly_spilling += usize::from(old[2] == 0 && new[2] > 0);
        }
        println!("{name}: registers, subgroups and spills are {old:?}, and with probes {all:?}");
    }

    /// Prints the figures, and says whether the occupancy and the registers are good enough.
    fn report(&self, title: &str) -> bool {
        let keeping = |least| self.kept.iter().filter(|&&kept| kept >= least).count() as f64 / self.kept.len() as f64;
        let gain = statistics::median(self.gained_registers.iter().copied()).unwrap();
        println!(
            "{title}: of {} variants, {} newly spill, {:.1}% keep three quarters of their subgroups and {:.1}% all; the \
             median gains {gain} registers",
            self.kept.len(),
            self.newly_spilling,
            100.0 * keeping(0.75),
            100.0 * keeping(1.0)
        );
        keeping(0.75) >= LEAST_KEEPING && gain <= MOST_MEDIAN_GAIN
    }
}

fn shaders_of(trace: &Path) -> impl Iterator<Item = (ShaderHash, ShaderCode)> {
    let processes = shaderprof_trace::read(trace, |_| ()).unwrap();
    let records = processes.iter().flat_map(|process| process.catalog.programs()).flat_map(|program| &program.stages);
    let wanted: Vec<_> = records.map(|record| (record.shader_hash(), record.stage())).collect();
    wanted.into_iter().filter(|(_, stage)| matches!(stage, Stage::Compute | Stage::Fragment)).map(
        move |(hash, stage)| (hash, shaderprof_trace::shader_code(trace, &processes, hash, stage).unwrap().unwrap()),
    )
}

fn main() {
    let adapter = Vulkan::load().unwrap().choose(None, "").unwrap();
    let files = std::env::args_os().skip(1).map(PathBuf::from);
    let (kernels, traces): (Vec<_>, Vec<_>) = files.partition(|file| file.extension().is_some_and(|end| end == "spv"));
    kernels.iter().for_each(|kernel| readings::check(&adapter, kernel));

    let shaders: BTreeMap<_, _> = traces.iter().flat_map(|trace| shaders_of(trace)).collect();
    let (mut fitted, mut blind) = (Tally::default(), Tally::default());
    for (hash, code) in &shaders {
        let plain = match adapter.compile(code, false) {
            Err(Error::Unsupported { missing, .. }) => {
                println!("{hash:.8} {}: the chip lacks {missing}", code.shader.name);
                continue;
            }
            other => other.unwrap().remove(0),
        };
        let name = format!("{hash:.8} {}", code.shader.name);
        fitted.add(&name, &plain, &variants(&adapter, code, [ON_AMD, IN_AMD_REPLAY], Some(&plain)));
        blind.add(&format!("{name}, blind"), &plain, &variants(&adapter, code, [ON_AMD, ON_LAVAPIPE], None));
    }
    let are_good = [fitted.report(&adapter.name), blind.report("Blind, without its statistics")];
    assert!(are_good == [true; 2] && fitted.newly_spilling == 0);
}
