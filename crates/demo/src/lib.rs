//! Small Vulkan programs to try the profiler on.
//!
//! The compiled shaders are committed, so that building needs no shader compiler. After editing
//! one, run `glslangValidator -V -g FILE -o FILE.spv` in this folder.

mod dispatches;
mod mandelbrot;
mod raymarch;

use std::time::Duration;

use anyhow::Result;
use shaderprof_replay::{Context, Vulkan};
use xxhash_rust::xxh3::xxh3_64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scene {
    /// A zoom that three compute shaders of different cost draw.
    Mandelbrot,
    /// One fragment shader whose cost varies across the screen.
    Raymarch,
}

/// The last frame of a scene.
pub struct Picture {
    /// The name of the device that drew it.
    pub device: String,
    pub checksum: u64,
}

/// Draws a scene offscreen. `device` is a device's number or part of its name, and by default the most capable.
pub fn draw(scene: Scene, frames: u32, device: Option<&str>) -> Result<Picture> {
    let context = open_device(device)?;
    let pixels = match scene {
        Scene::Mandelbrot => mandelbrot::render(&context, frames)?,
        Scene::Raymarch => raymarch::render(&context, frames)?,
    };
    // SAFETY: `Context::run` has waited for the copy, so the device no longer writes the buffer.
    let checksum = xxh3_64(unsafe { pixels.bytes(0, pixels.size) });
    Ok(Picture { device: context.adapter().name.clone(), checksum })
}

/// Gives the mean wall time of a dispatch that does nothing. It pins the calling thread to one core for good.
///
/// With timestamps, the program writes two around each dispatch and copies them out, as a profiler would.
pub fn time_empty_dispatches(device: Option<&str>, with_timestamps: bool) -> Result<Duration> {
    dispatches::keep_to_one_core()?;
    dispatches::time(&open_device(device)?, with_timestamps)
}

fn open_device(selector: Option<&str>) -> Result<Context> {
    Ok(Context::plain(&Vulkan::load()?.choose(selector, "")?)?)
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
