//! Records a draw twice more before the program's own, once with each shader, to log what they would have drawn.
//!
//! Both see the very same inputs, since neither changes anything that the other reads.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::{ObjectId, Stage};
use shaderprof_gpu::Commands;
use shaderprof_launch::swap::{Notice, RecordKind, Swap};
use shaderprof_spirv::{Channel, Structure};
use vulkanalia::prelude::v1_0::*;

use super::comparison::Comparison;
use super::logs::FragmentLogs;
use super::source::{Part, Source, SourceShader};
use super::variants::{Change, Logging};
use crate::device::Device;
use crate::tracking::Program;

/// What to bind for the old shader's draw, for the new one's, and for the program's own.
pub struct Rehearsal {
    /// The stage of each shader object. For a pipeline there is none.
    stages: Vec<vk::ShaderStageFlags>,
    handles: [Vec<u64>; 3],
}

/// What a draw's rehearsal depends on, besides its shaders.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct DrawState {
    /// The formats of its pass.
    pub formats: Vec<vk::Format>,
    /// An occlusion query is active. It would count a fragment that passes early tests, even one that is then discarded.
    pub counts_samples: bool,
}

/// The number of an edit, and a draw's program and state.
type Key = (u32, ObjectId, DrawState);

/// The rehearsals of the draws that have a source's shader.
#[derive(Default)]
struct Rehearsals(Mutex<FxHashMap<Key, Option<Arc<Rehearsal>>>>);

type Parts = [(Arc<Source>, usize)];

impl Rehearsal {
    /// Returns `None` if the draw lacks the compared shader, or cannot be rehearsed. The launcher is then told why.
    pub fn of(
        device: &Device,
        comparison: &Comparison,
        logs: &FragmentLogs,
        swap: &Swap,
        program: &Program,
        state: &DrawState,
    ) -> Option<Arc<Self>> {
        let parts = Part::all_of(program);
        let (source, _) = parts.iter().find(|(source, _)| source.has_target(swap))?;
        let Rehearsals(rehearsals) = source.attachments.get_or_attach(Rehearsals::default);
        let key = (swap.edit, program.id, state.clone());
        if let Some(known) = rehearsals.lock().get(&key) {
            return known.clone();
        }
        if !source.is_approved(swap) {
            return None;
        }
        let made = Self::new(device, comparison, logs, swap, &parts, state);
        let made = made.map_err(|reason| comparison.tell_once(Notice::Unchecked { edit: swap.edit, reason }));
        rehearsals.lock().entry(key).or_insert(made.ok().map(Arc::new)).clone()
    }

    fn new(
        device: &Device,
        comparison: &Comparison,
        logs: &FragmentLogs,
        swap: &Swap,
        parts: &Parts,
        state: &DrawState,
    ) -> Result<Self, String> {
        let shaders: Vec<&SourceShader> = parts.iter().flat_map(|(source, index)| source.shaders_of(*index)).collect();
        let sides = [false, true].map(|has_edit| Change { swap, has_edit, log: None });
        expect_no_side_effects(&shaders, sides)?;
        let channels = channels(&shaders, sides)?;
        for shader in shaders.iter().filter(|shader| shader.is_replaced_by(swap)) {
            if let Some(reason) = blind_spot([structure(shader, sides[0])?, structure(shader, sides[1])?]) {
                comparison.tell_once(Notice::Unchecked { edit: swap.edit, reason: reason.into() });
            }
        }

        // An edit to another stage may move a fragment by less than the depth buffer shows, and so fail an equal test.
        let tests_depth = swap.stage == Stage::Fragment
            && !state.counts_samples
            && !channels.iter().any(|channel| matches!(channel, Channel::Depth | Channel::Stencil))
            && parts.iter().all(|(source, _)| source.can_test_depth_alone());
        let formats = state.formats.iter().map(|format| format!("{format:?}")).collect();
        let kind =
            comparison.number_of(RecordKind { channels: channels.clone(), formats, is_depth_tested: tests_depth });
        let log = Some(Logging { control: logs.control(device)?.address, kind, channels: &channels, tests_depth });

        let variants = |side: Change| {
            let handle = |(source, index): &(Arc<Source>, usize)| {
                let objects = source.variant(device, Change { log, ..side }, None)?;
                Ok(objects.get(*index).map_or(0, |object| object.handle))
            };
            parts.iter().map(handle).collect::<Result<Vec<u64>, String>>()
        };
        let own = parts.iter().filter_map(|(source, index)| Some(source.objects.get(*index)?.0)).collect();
        let has_objects = parts.iter().any(|(source, _)| source.is_shader_object);
        let stages = shaders.iter().filter(|_| has_objects).map(|shader| shader.info.stage).collect();
        Ok(Self { stages, handles: [variants(sides[0])?, variants(sides[1])?, own] })
    }

    pub fn record(&self, commands: Commands, draw: impl Fn()) {
        let [old, new, own] = &self.handles;
        for rehearsed in [old, new] {
            self.bind(commands, rehearsed);
            draw();
        }
        self.bind(commands, own);
    }

    fn bind(&self, commands: Commands, handles: &[u64]) {
        let (device, buffer) = (commands.device(), commands.handle());
        let shaders: Vec<vk::ShaderEXT> = handles.iter().copied().map(Handle::from_raw).collect();
        // SAFETY: each object is the program's own, or a variant with the same layout and the same dynamic state. So
        // all that the program has bound and set for its draw holds for ours, and afterwards for its own.
        unsafe {
            match (handles, self.stages.len()) {
                (&[pipeline], 0) => {
                    device.cmd_bind_pipeline(buffer, vk::PipelineBindPoint::GRAPHICS, Handle::from_raw(pipeline))
                }
                (_, count) => {
                    let count = count.min(shaders.len()) as u32;
                    (device.commands.cmd_bind_shaders_ext)(buffer, count, self.stages.as_ptr(), shaders.as_ptr())
                }
            }
        }
    }
}

fn structure(shader: &SourceShader, side: Change) -> Result<Structure, String> {
    let stage = shader.record.stage();
    Structure::new(side.module_of(shader)?, stage, &shader.record.entry_point)
        .map_err(|error| format!("the {stage} shader cannot be analysed: {error}"))
}

/// A way in which the old and the new shader could draw different pictures, and still log the same fragments.
fn blind_spot([old, new]: [Structure; 2]) -> Option<&'static str> {
    if old.declares_early_tests() != new.declares_early_tests() && (old.decides_tests() || new.decides_tests()) {
        Some(
            "only one of the shaders has early fragment tests, under which a discard or a depth output no longer \
             decides what is written to the depth buffer",
        )
    } else {
        (old.tells_layers_apart() || new.tells_layers_apart())
            .then_some("the shader tells layers or views apart, and the check cannot see which one a fragment is in")
    }
}

fn expect_no_side_effects(shaders: &[&SourceShader], [old, new]: [Change; 2]) -> Result<(), String> {
    let edited = shaders.iter().filter(|shader| shader.is_replaced_by(new.swap)).map(|shader| (shader, new));
    for (shader, side) in shaders.iter().map(|shader| (shader, old)).chain(edited) {
        if structure(shader, side)?.has_side_effects() {
            let (which, stage) = (if side.has_edit { "new " } else { "" }, shader.record.stage());
            return Err(format!("the {which}{stage} shader has stores of its own, so a draw cannot run twice"));
        }
    }
    Ok(())
}

/// The outputs of the fragment shader, with or without the edit.
fn channels(shaders: &[&SourceShader], [old, new]: [Change; 2]) -> Result<Vec<Channel>, String> {
    let fragment = shaders.iter().find(|shader| shader.record.stage() == Stage::Fragment);
    let fragment = fragment.ok_or("the draws have no fragment shader, which could log what they cover")?;
    let of = |side: Change| {
        let channels = side.module_of(fragment)?.channels(&fragment.record.entry_point);
        channels.map_err(|error| format!("the fragment shader's outputs cannot be logged: {error}"))
    };
    Ok(Vec::from_iter(BTreeSet::from_iter(of(old)?.into_iter().chain(of(new)?))))
}
