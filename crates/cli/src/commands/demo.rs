use std::process::ExitCode;

use anyhow::Result;
use clap::{Args, ValueEnum};
use shaderprof_base::printable;
use shaderprof_demo::{self as demo, Picture};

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

pub fn run(Arguments { scene, frames, device, time_dispatches }: Arguments) -> Result<ExitCode> {
    if let Some(timing) = time_dispatches {
        let each = demo::time_empty_dispatches(device.as_deref(), timing == Timing::WithTimestamps)?;
        print(format_args!("{}\n", each.as_nanos()))?;
        return Ok(ExitCode::SUCCESS);
    }
    let (scene, description) = match scene {
        Scene::Mandelbrot => (demo::Scene::Mandelbrot, "a Mandelbrot zoom"),
        Scene::Raymarch => (demo::Scene::Raymarch, "a ray-marched scene"),
    };
    let Picture { device, checksum } = demo::draw(scene, frames, device.as_deref())?;
    let device = printable(&device);
    print(format_args!("Drew {frames} frames of {description} on {device}\nchecksum {checksum:016x}\n"))?;
    Ok(ExitCode::SUCCESS)
}
