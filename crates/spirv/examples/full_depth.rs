//! `full_depth FILE.spv...`: rewrites every entry point with every probe, and has `spirv-val` check the result.

use std::error::Error;
use std::io::Write;

use shaderprof_spirv::{Module, Stage, Structure, tools};

fn check(path: &std::ffi::OsStr) -> Result<usize, Box<dyn Error>> {
    let module = Module::parse(&std::fs::read(path)?)?;
    for (stage, name) in module.entry_points() {
        let structure = Structure::new(module.clone(), stage, &name)?;
        tools::validate(&structure.with_probes(&structure.full_depth(), 1 << 32)?.to_bytes())?;
        if stage == Stage::Compute {
            tools::validate(&structure.with_probes(&structure.full_log(), 1 << 32)?.to_bytes())?;
        }
    }
    Ok(module.entry_points().count())
}

fn main() -> Result<(), Box<dyn Error>> {
    let checked =
        std::env::args_os().skip(1).map(|path| check(&path).map_err(|error| format!("{}: {error}", path.display())));
    Ok(writeln!(std::io::stdout(), "{} entry points are valid", checked.sum::<Result<usize, _>>()?)?)
}
