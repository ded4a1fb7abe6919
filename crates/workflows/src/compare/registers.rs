//! Adds the registers and the occupancy of the old and the new shader to a comparison.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use shaderprof_base::Stage;
use shaderprof_capture::{Shader, ShaderCode};
use shaderprof_report::isa::OldAndNew;

use super::measure::Session;
use super::options::Options;
use crate::isa::Compilers;
use crate::progress::Progress;
use crate::worker::{self, Job};

/// What a worker found, with the two shaders if there is a compiler to ask about them.
#[derive(Serialize, Deserialize)]
pub struct WithShaders<T> {
    result: T,
    old_and_new: Option<[ShaderCode; 2]>,
}

impl<T> WithShaders<T> {
    pub fn new(result: T, session: &Session, new: Option<Shader>) -> Self {
        let (captured, is_wanted) =
            (session.input.dispatch(), !session.options.targets.is_empty() || session.adapter.has_statistics());
        let code = |shader: Shader| {
            ShaderCode::alone(
                Stage::Compute,
                Shader { hash: shader.computed_hash(), ..shader },
                captured.origin.clone(),
            )
        };
        Self { result, old_and_new: new.filter(|_| is_wanted).map(|new| [captured.shader.clone(), new].map(code)) }
    }
}

/// Runs the job, and then has its shaders compiled in workers of their own, since another chip needs another driver.
pub fn run<T>(
    job: &impl Job<Output = WithShaders<T>>,
    options: &Options,
    progress: &dyn Progress,
) -> Result<(T, OldAndNew)> {
    let compilers = Compilers::new(&options.targets, options.device.as_deref(), options.timeout, progress)?;
    let WithShaders { result, old_and_new } = worker::run(job, &options.file, options.timeout, progress)?;
    let compile = |[old, new]: [ShaderCode; 2]| {
        [(old, "the old shader"), (new, "the new shader")]
            .map(|(code, name)| compilers.compile_or_warn(code, name, &options.file))
    };
    let [old, new] = old_and_new.map(compile).unwrap_or_default();
    Ok((result, OldAndNew { old, new }))
}
