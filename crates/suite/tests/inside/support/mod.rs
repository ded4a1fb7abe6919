//! One program that runs whichever module a check has compiled, and ways to read its profile.

mod compilers;
mod forms;
mod rows;

use std::process::Command;
use std::{env, fs};

pub use compilers::*;
pub use forms::*;
pub use rows::*;
pub use serde_json::{Value, json};
pub use shaderprof_suite::prelude::*;
pub use shaderprof_suite::skip;

const MODULE_VARIABLE: &str = "SHADERPROF_TEST_MODULE";
const MODULE: &str = "module.spv";
pub const CAPTURE: &str = "one.spcap";

/// Invocations in a dispatch. Each has one word of binding 0, which starts as its index.
pub const N: u64 = 1024;
const GROUP_SIZE: u64 = 64;
const BUFFER_WORDS: u32 = 4096;

/// A compute shader whose `main` has the invocation's `id` and its word `x`. `stir(x, rounds)` takes time.
pub fn kernel(declarations: &str, body: &str) -> String {
    format!(
        "layout(local_size_x = {GROUP_SIZE}) in;
        layout(binding = 0) buffer Data {{ uint words[]; }};
        uint stir(uint x, uint rounds) {{ for (uint i = 0; i < rounds; i++) x = x * x + i; return x; }}
        {declarations}
        void main() {{
            uint id = gl_GlobalInvocationID.x, x = words[id];
            {body}
            words[id] = x;
        }}"
    )
}

/// Vulkan 1.3, where non-semantic instructions need no extension.
pub fn setup() -> Setup {
    Setup::vulkan(1, 3)
}

pub fn with_subgroup_clock(setup: Setup) -> Setup {
    setup
        .extension(vk::KHR_SHADER_CLOCK_EXTENSION)
        .feature::<vk::PhysicalDeviceShaderClockFeaturesKHR>(|f| &mut f.shader_subgroup_clock)
}

/// For a test that needs a shader clock, and judges what it measures.
pub fn counting_case() -> Case {
    Case::new(with_subgroup_clock(setup())).with_counting_clock()
}

pub fn on_each_driver(check: impl Fn(&Bench)) {
    in_case(Case::new(setup()), check);
}

pub fn on_one_driver(check: impl Fn(&Bench)) {
    in_case(Case::new(setup()).on_one_driver(), check);
}

/// Runs `check` on a device whose clocks count, wherever the driver allows that.
pub fn in_case(case: Case, check: impl Fn(&Bench)) {
    with_real_clock(case, |bench| check(&Bench { program: &bench.program.with_counting_clock(), ..*bench }));
}

pub fn with_real_clock(case: Case, check: impl Fn(&Bench)) {
    with_dispatch(case, dispatch, check);
}

/// The program calls `dispatch` with whichever module `check` has compiled.
pub fn with_dispatch(case: Case, dispatch: fn(&Gpu, &Shader), check: impl Fn(&Bench)) {
    let program = |gpu: &Gpu| match env::var_os(MODULE_VARIABLE) {
        Some(path) => {
            let words = words_of(&fs::read(path).unwrap());
            dispatch(gpu, &Shader { stage: vk::ShaderStageFlags::COMPUTE, name: c"main".into(), words });
        }
        None => describe(gpu),
    };
    case.run(program, |program| {
        let [has_clock, lanes] = program.output[..] else { panic!("the program described no device") };
        check(&Bench { program, has_clock: has_clock == 1, lanes: lanes.into() });
    });
}

fn describe(gpu: &Gpu) {
    let offered = validated!(gpu.instance.enumerate_device_extension_properties(gpu.physical, None)).unwrap();
    let has_clock = offered.iter().any(|offer| offer.extension_name == vk::KHR_SHADER_CLOCK_EXTENSION.name);
    output(&[has_clock.into(), gpu.subgroup_size() as u8]);
}

fn dispatch(gpu: &Gpu, shader: &Shader) {
    let data = gpu.buffer_with(&Vec::from_iter(0..BUFFER_WORDS), vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipeline = gpu.compute_pipeline(layout, shader);
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        validated!(gpu.cmd_dispatch(cmd, (N / GROUP_SIZE) as u32, 1, 1));
    });
    output(&data.bytes());
}

pub fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().copied().map(u32::from_ne_bytes).collect()
}

pub fn bytes_of(words: &[u32]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_ne_bytes()).collect()
}

/// One driver, and a folder to compile and profile in.
pub struct Bench<'a> {
    pub program: &'a Program,
    pub has_clock: bool,
    /// The subgroup size.
    pub lanes: f64,
}

impl Bench<'_> {
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        let path = self.program.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, contents).unwrap();
    }

    /// The program that dispatches `module`.
    pub fn running(&self, module: &[u8]) -> Program {
        self.write(MODULE, module);
        self.program.with_variable(MODULE_VARIABLE, self.program.path(MODULE))
    }

    /// What `module` computes without the profiler.
    #[track_caller]
    pub fn output_of(&self, module: &[u8]) -> Vec<u8> {
        self.program.run(self.running(module).command()).succeeded().output
    }

    pub fn capture_command(&self, module: &[u8]) -> Command {
        self.running(module).command_under(&["capture", "-d", "0", "-o", CAPTURE])
    }

    #[track_caller]
    pub fn capture(&self, module: &[u8]) {
        self.program.run(self.capture_command(module)).succeeded();
    }

    /// Replays the last capture once.
    pub fn replay(&self, flags: &[&str]) -> Outcome {
        self.program.shaderprof(&[&["replay", CAPTURE, "-n", "1", "-m", "0"], flags].concat())
    }

    /// The JSON of a replay of a shader without markers.
    pub fn replayed_plainly(&self) -> Value {
        self.replay(&["--json"]).succeeded().json()
    }

    /// What AMD's compiler makes of a module for one chip.
    #[track_caller]
    pub fn compiled(&self, module: &[u8], chip: &str) -> Value {
        self.write("compiled.spv", module);
        let found = self.program.shaderprof(&["isa", "compiled.spv", "--target", chip, "--json"]);
        found.succeeded().json()["targets"][0]["stages"][0].take()
    }

    /// The JSON of a replay, after the checks that hold for every profile.
    #[track_caller]
    pub fn replayed(&self, flags: &[&str]) -> Value {
        let replay = self.replay(&[flags, &["--json"]].concat()).succeeded().json();
        assert_eq!(replay["verified"], true, "{replay}");
        assert!((1.0..=100.0).contains(&number(&replay["probe_runs"])), "{replay}");
        if self.has_clock {
            assert!(number(&replay["probe_slowdown"]) > 0.0, "{replay}");
            assert!(replay["share_spread"].is_number(), "{replay}");
        } else {
            assert!(replay["notes"].to_string().contains("clock"), "{replay}");
        }
        let has_figure = |zone: &&Value| self.has_clock || zone["share"] != zone["estimated_share"];
        for zone in rows(&replay["zones"]).iter().filter(has_figure) {
            self.check_shares(zone);
        }
        replay
    }

    /// The `zones` of a captured `module`.
    #[track_caller]
    pub fn zones(&self, module: &[u8]) -> Value {
        self.capture(module);
        self.replayed(&[])["zones"].take()
    }

    /// The whole document of `--lines` for a captured `module`.
    #[track_caller]
    pub fn lines(&self, module: &[u8]) -> Value {
        self.capture(module);
        let replay = self.replayed(&["--lines"]);
        for region in descendants(&replay["regions"]) {
            self.check_shares(region);
        }
        let lines = rows(&replay["lines"]);
        assert!(lines.iter().all(|line| line["share"].is_null() != self.has_clock), "{replay}");
        if self.has_clock && !lines.is_empty() {
            let total: f64 = lines.iter().map(|line| number(&line["share"])).sum();
            assert!((total - 1.0).abs() < 0.01, "the lines' shares add up to {total}: {lines:?}");
        }
        replay
    }

    #[track_caller]
    fn check_shares(&self, row: &Value) {
        if self.has_clock {
            assert!(row["share"].is_number(), "{row}");
            let (own, whole) = (number(&row["own_share"]), number(&row["share"]));
            assert!(0.0 <= own && own <= whole + 1e-6 && whole <= 1.0 + 1e-6, "{row}");
        } else {
            assert!(row["share"].is_null() && row["own_share"].is_null(), "{row}");
            assert!(row["estimated_share"].as_f64().is_some_and(|share| (0.0..1.001).contains(&share)), "{row}");
        }
    }

    /// Checks a zone's or region's share, or its estimate where there is no clock. Shares of real time are left to the
    /// accuracy benchmark.
    #[track_caller]
    pub fn assert_share(&self, row: &Value, planted: f64) {
        if self.program.has_counting_clock() && self.has_clock {
            assert_near(row, "share", planted, COUNTED_TOLERANCE);
        } else if !self.has_clock {
            assert_near(row, "estimated_share", planted, ESTIMATED_TOLERANCE);
        } else if self.program.driver_kind() == shaderprof_suite::DriverKind::Other {
            skip(
                "a share was not checked, since this driver's clock is real; `shaderprof doctor --verify` checks shares",
            );
        }
    }
}
