//! The programs that these tests record, and ways to run them.

use std::io::{self, Write};
use std::path::Path;
use std::{env, fs, iter};

use shaderprof_suite::parts::{Canvas, Game, Shape, draw_pose, posed_fragment, posed_vertex};
use shaderprof_suite::prelude::*;
use shaderprof_suite::{Running, wait_until};

use crate::perfetto::with_own_sockets;

/// How many dispatches each half of [`two_halves`] has, unless the variable gives another number.
pub const HALF: u64 = 3;
pub const HALF_VARIABLE: &str = "SHADERPROF_TEST_HALF";
/// How many kilobytes of random letters its module has.
pub const PADDING_VARIABLE: &str = "SHADERPROF_TEST_PADDING";
const PAUSE_VARIABLE: &str = "SHADERPROF_TEST_PAUSE";
const RESUME_FILE: &str = "resume";

pub const STARTED: &str = "a Perfetto session has started";
pub const SENT: &str = "sent the recording to a Perfetto session";

const KERNEL: &str = "layout(local_size_x = 1) in;
    layout(push_constant) uniform Pushed { uint value; };
    layout(binding = 0) buffer Data { uint values[]; };
    void main() { if (gl_WorkGroupID.x == 0) values[0] = value; }";

pub fn on_every_driver() -> Case {
    Case::new(Setup::vulkan(1, 2))
}

pub fn on_one_driver() -> Case {
    on_every_driver().on_one_driver()
}

fn variable(name: &str) -> Option<u64> {
    env::var(name).ok().map(|number| number.parse().unwrap())
}

/// Adds instructions that do nothing and hardly compress.
fn pad(shader: &mut Shader, kilobytes: u64) {
    const OP_SOURCE: u32 = 3;
    const OP_SOURCE_EXTENSION: u32 = 4;
    let mut starts = iter::successors(Some(5), |&start| Some(start + (shader.words[start] >> 16) as usize));
    let source = starts.find(|&start| shader.words[start] & 0xffff == OP_SOURCE).unwrap();
    let letters = || u32::from_ne_bytes([(); 4].map(|()| fastrand::alphanumeric() as u8));
    let instruction =
        |_| iter::once(256 << 16 | OP_SOURCE_EXTENSION).chain(iter::repeat_with(letters).take(254)).chain([0]);
    shader.words.splice(source..source, (0..kilobytes).flat_map(instruction));
}

/// Submits dispatches of one workgroup, and then as many of two.
pub fn two_halves(gpu: &Gpu) {
    let data = gpu.buffer(4, vk::BufferUsageFlags::STORAGE_BUFFER);
    let (set_layout, set) = gpu.storage_set(&[data.handle]);
    let layout = gpu.pipeline_layout(&[set_layout], 4);
    let mut shader = Shader::compute("store", KERNEL);
    pad(&mut shader, variable(PADDING_VARIABLE).unwrap_or(0));
    let pipeline = gpu.compute_pipeline(layout, &shader);
    let half = variable(HALF_VARIABLE).unwrap_or(HALF);
    for groups in [1, 2] {
        if groups == 2 && env::var_os(PAUSE_VARIABLE).is_some() {
            wait_for_trace("the first half is in the trace", |report| report.dispatches == half);
            io::stderr().write_all(b"paused\n").unwrap();
            wait_until("the test resumes the program", || Path::new(RESUME_FILE).exists());
        }
        let cmd = gpu.record(|cmd| {
            gpu.bind_compute(cmd, pipeline);
            gpu.bind_sets(cmd, layout, &[set]);
            gpu.push(cmd, layout, 0, &[groups]);
            for _ in 0..half.min(100) {
                validated!(gpu.cmd_dispatch(cmd, groups, 1, 1));
                gpu.barrier(cmd);
            }
        });
        for _ in 0..half.div_ceil(100) {
            gpu.execute(&[cmd]);
        }
        output(&data.bytes());
    }
}

/// Draws one pass in each frame, with the shaders `corners` and `paint`.
pub fn game(gpu: &Gpu) {
    let canvas = Canvas::shaped(gpu, Shape::plain([32, 24])).with_pass(1);
    let shaders = [
        Shader::compile(vk::ShaderStageFlags::VERTEX, "vulkan1.0", "corners", &posed_vertex()),
        Shader::compile(vk::ShaderStageFlags::FRAGMENT, "vulkan1.0", "paint", &posed_fragment(20, 2)),
    ];
    let pipeline = canvas.pipeline(&shaders.each_ref().map(|shader| shader.stage_info(gpu.module(shader))), |_| {});
    Game::from_variables().play_on(&canvas, output, |cmd, pose| {
        canvas.bind(cmd, pipeline);
        draw_pose(gpu, cmd, pose);
    });
}

/// Starts `record --traced` with these flags.
pub fn start_recording(program: &Program, flags: &[&str]) -> Running {
    let arguments = [&["record", "--traced", "-o", Recording::FILE], flags].concat();
    Running::start(with_own_sockets(program).command_under(&arguments))
}

/// Checks that the program and its own trace came to no harm.
#[track_caller]
pub fn finish_recording(program: &Program, running: Running) -> Recording {
    let recording = Recording::read(program, running.finish().succeeded());
    program.assert_same_output(&recording.outcome);
    assert!(recording.report.complete, "{}", recording.outcome);
    recording
}

#[track_caller]
pub fn record(program: &Program, flags: &[&str]) -> Recording {
    finish_recording(program, start_recording(program, flags))
}

/// Records [`two_halves`], and returns once it waits between them.
pub fn record_first_half(program: &Program) -> Running {
    let mut running = start_recording(&program.with_variable(PAUSE_VARIABLE, "1"), &[]);
    running.wait_for_text("paused", 1);
    running
}

pub fn resume(program: &Program) {
    fs::write(program.path(RESUME_FILE), "").unwrap();
}

#[track_caller]
pub fn record_second_half(program: &Program, running: Running) -> Recording {
    resume(program);
    let recording = finish_recording(program, running);
    assert_eq!(recording.report.dispatches, 2 * HALF);
    recording
}

/// Fails the test unless the messages about the service are exactly these, and the SDK has printed nothing.
#[track_caller]
pub fn assert_messages(outcome: &Outcome, expected: &[&str]) {
    let is_about_service = |line: &&str| line.contains("Perfetto") || line.contains(".cc:");
    let messages = Vec::from_iter(outcome.stderr.lines().filter(is_about_service));
    let is_expected = |(line, part): (&&str, &&str)| line.starts_with("shaderprof: ") && line.contains(part);
    assert!(messages.len() == expected.len() && messages.iter().zip(expected).all(is_expected), "{outcome}");
}
