//! Time and peak memory of capturing and replaying incompressible data.
//!
//!     cargo build --release -p shaderprof
//!     cargo run --release -p shaderprof-suite --example large_capture [MIB...]
//!
//! The default sizes are 100 and 1024 MiB. Memory is given in multiples of the size: for `capture`
//! beyond the program alone, and for `replay` beyond one copy on the device. That takes a software
//! driver, whose device memory is part of the process. The drivers are those of the tests.

#![allow(clippy::unwrap_used, clippy::print_stdout, reason = "a benchmark prints its figures, and stops on a failure")]

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{env, fs, io, mem};

use shaderprof_suite::prelude::*;
use shaderprof_suite::{Driver, drivers, shaderprof_binary};
use tempfile::TempDir;

const MIB: u64 = 1 << 20;
/// The data is split so that no buffer of a gibibyte's exceeds the least `maxStorageBufferRange`.
const BUFFERS: u64 = 8;
const GROUPS: u32 = 256;
const INVOCATIONS: u64 = GROUPS as u64 * 64;
/// The first argument of the child that does the Vulkan work.
const PROGRAM: &str = "--program";
const KERNELS: [&str; 2] = ["read-only", "in-place"];

fn main() {
    let arguments: Vec<String> = env::args().skip(1).collect();
    if let [flag, kernel, mebibytes] = &arguments[..]
        && flag == PROGRAM
    {
        return program(kernel == KERNELS[1], mebibytes.parse::<u64>().unwrap() * MIB);
    }
    let mut sizes: Vec<u64> = arguments.iter().map(|size| size.parse().unwrap()).collect();
    if sizes.is_empty() {
        sizes = vec![100, 1024];
    }
    for driver in drivers() {
        println!("{}", driver.manifest.display());
        println!("kernel       MiB  alone s  capture s  s/GiB  memory  replay s  s/GiB  memory    file");
        for kernel in KERNELS {
            for &mebibytes in &sizes {
                measure(&driver, kernel, mebibytes);
            }
        }
    }
}

fn measure(driver: &Driver, kernel: &str, mebibytes: u64) {
    let folder = TempDir::new().unwrap();
    let this = env::current_exe().unwrap();
    let program = [this.to_str().unwrap(), PROGRAM, kernel, &mebibytes.to_string()];
    let run =
        |executable: &Path, arguments: &[&str]| Cost::of(executable.as_os_str(), arguments, driver, folder.path());

    let alone = run(&this, &program[1..]);
    let capture =
        run(&shaderprof_binary(), &[&["capture", "-d", "0", "-o", "large.spcap", "--"][..], &program].concat());
    let replay = run(&shaderprof_binary(), &["replay", "large.spcap", "-m", "0", "-n", "2", "--json"]);
    let document: serde_json::Value = serde_json::from_str(&replay.stdout).unwrap();
    assert_eq!(document["verified"], true, "{document}");

    let size = (mebibytes * MIB) as f64;
    let columns = |cost: &Cost, own_bytes: f64| {
        let per_gibibyte = cost.seconds * 1024.0 / mebibytes as f64;
        format!("{:8.2} {per_gibibyte:6.2} {:6.2}x", cost.seconds, (cost.peak_bytes - own_bytes) / size)
    };
    println!(
        "{kernel:10} {mebibytes:5} {:8.2}   {}  {} {:6.2}x",
        alone.seconds,
        columns(&capture, alone.peak_bytes),
        columns(&replay, size),
        fs::metadata(folder.path().join("large.spcap")).unwrap().len() as f64 / size,
    );
}

struct Cost {
    seconds: f64,
    /// The largest resident size of the process or of any child of it.
    peak_bytes: f64,
    stdout: String,
}

impl Cost {
    #[expect(clippy::zombie_processes, reason = "`wait4` reaps the child")]
    fn of(executable: &OsStr, arguments: &[&str], driver: &Driver, folder: &Path) -> Self {
        let start = Instant::now();
        let mut child = Command::new(executable)
            .args(arguments)
            .current_dir(folder)
            .envs(["VK_DRIVER_FILES", "VK_ICD_FILENAMES"].map(|name| (name, &driver.manifest)))
            .stdout(Stdio::piped())
            .stderr(fs::File::create(folder.join("stderr")).unwrap())
            .spawn()
            .unwrap();
        let stdout = io::read_to_string(child.stdout.take().unwrap()).unwrap();
        let mut status = -1;
        // SAFETY: zeros are a valid `rusage`, and `wait4` writes only through the two pointers.
        let usage = unsafe {
            let mut usage = mem::zeroed();
            libc::wait4(child.id() as i32, &raw mut status, 0, &raw mut usage);
            usage
        };
        assert_eq!(status, 0, "{arguments:?}: {}", fs::read_to_string(folder.join("stderr")).unwrap());
        Self { seconds: start.elapsed().as_secs_f64(), peak_bytes: usage.ru_maxrss as f64 * 1024.0, stdout }
    }
}

/// Hashes `size` bytes into a small buffer, and if `in_place` replaces them too.
fn program(in_place: bool, size: u64) {
    let gpu = Gpu::new(&Setup::vulkan(1, 0));
    let usage = vk::BufferUsageFlags::STORAGE_BUFFER;
    let mut buffers = vec![gpu.buffer(INVOCATIONS * 4, usage).handle];
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..BUFFERS {
        let buffer = gpu.buffer(size / BUFFERS, usage);
        // In pieces, or the program's own peak would hide a part of the capture's.
        let mut piece = [0; 1024];
        for offset in (0..buffer.size as usize).step_by(size_of_val(&piece)) {
            piece.fill_with(|| random.u64(..));
            buffer.write(offset, &piece);
        }
        buffers.push(buffer.handle);
    }
    let (set_layout, set) = gpu.storage_set(&buffers);
    let layout = gpu.pipeline_layout(&[set_layout], 0);
    let pipeline = gpu.compute_pipeline(layout, &shader(in_place));
    gpu.run(|cmd| {
        gpu.bind_compute(cmd, pipeline);
        gpu.bind_sets(cmd, layout, &[set]);
        validated!(gpu.cmd_dispatch(cmd, GROUPS, 1, 1));
    });
}

fn shader(in_place: bool) -> Shader {
    let (mut declarations, mut body) = (String::new(), String::new());
    for n in 1..=BUFFERS {
        let (access, store) = if in_place { ("", format!("data{n}[k] = hash;")) } else { ("readonly", String::new()) };
        declarations += &format!("layout(binding = {n}) {access} buffer Data{n} {{ uvec4 data{n}[]; }};");
        body += &format!(
            "for (uint k = i; k < data{n}.length(); k += {INVOCATIONS}) {{ hash = hash * 31 + data{n}[k]; {store} }}"
        );
    }
    let source = format!(
        "layout(local_size_x = 64) in;
        layout(binding = 0) buffer Hashes {{ uint hashes[]; }};
        {declarations}
        void main() {{
            uint i = gl_GlobalInvocationID.x;
            uvec4 hash = uvec4(0);
            {body}
            hashes[i] = hash.x ^ hash.y ^ hash.z ^ hash.w;
        }}"
    );
    Shader::compute("hash", &source)
}
