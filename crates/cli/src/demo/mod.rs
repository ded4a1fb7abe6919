//! Small Vulkan programs to try the profiler on.
//!
//! The compiled shaders are committed, so that building needs no shader compiler. After editing
//! one, run `glslangValidator -V -g FILE -o FILE.spv` in this folder.

mod dispatches;
mod mandelbrot;
mod raymarch;

use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use shaderprof_base::printable;
use shaderprof_replay::{Context, Vulkan};
use xxhash_rust::xxh3::xxh3_64;

use crate::terminal::print;

#[derive(Args)]
pub struct Arguments {
    /// What to draw
    #[arg(long, value_enum, default_value_t = Scene::Mandelbrot)]
    scene: Scene,
    /// How many frames to draw
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..))]
    frames: u32,
    /// A number from `doctor`, or part of a device's name
    #[arg(long, value_name = "SEL")]
    device: Option<String>,
    /// For `doctor --verify`: print the nanoseconds that each of many tiny dispatches takes
    #[arg(long, hide = true)]
    time_dispatches: Option<Timing>,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Timing {
    Plain,
    WithTimestamps,
}

#[derive(Clone, Copy, ValueEnum)]
enum Scene {
    /// Three compute shaders of different cost
    Mandelbrot,
    /// One fragment shader whose cost varies across the screen
    Raymarch,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    if arguments.time_dispatches.is_some() {
        dispatches::keep_to_one_core()?;
    }
    let context = Context::plain(&Vulkan::load()?.choose(arguments.device.as_deref(), "")?)?;
    if let Some(timing) = arguments.time_dispatches {
        print(format_args!("{}\n", dispatches::time(&context, timing == Timing::WithTimestamps)?))?;
        return Ok(ExitCode::SUCCESS);
    }
    let frames = arguments.frames;
    let (subject, picture) = match arguments.scene {
        Scene::Mandelbrot => ("a Mandelbrot zoom", mandelbrot::render(&context, frames)?),
        Scene::Raymarch => ("a ray-marched scene", raymarch::render(&context, frames)?),
    };
    // SAFETY: `Context::run` has waited for the copy.
    let checksum = xxh3_64(unsafe { picture.bytes(0, picture.size) });
    let device = printable(&context.adapter().name);
    print(format_args!("Drew {frames} frames of {subject} on {device}\nchecksum {checksum:016x}\n"))?;
    Ok(ExitCode::SUCCESS)
}

#[cfg(test)]
mod tests {
    use super::{dispatches, mandelbrot, raymarch};

    #[test]
    fn each_compiled_shader_embeds_its_current_source() {
        let sources = [
            include_str!("mandelbrot.comp"),
            include_str!("blur.comp"),
            include_str!("shade.comp"),
            include_str!("fullscreen.vert"),
            include_str!("raymarch.frag"),
            include_str!("idle.comp"),
        ];
        for (compiled, source) in
            mandelbrot::SHADERS.into_iter().chain(raymarch::SHADERS).chain([dispatches::SHADER]).zip(sources)
        {
            assert!(String::from_utf8_lossy(compiled).contains(source));
        }
    }
}
