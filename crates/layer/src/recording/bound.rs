//! The programs that are bound in a command buffer: the program's own, or those that a tool puts in their place.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use shaderprof_gpu::Commands;
use vulkanalia::prelude::v1_0::*;

use super::profiled::ProfiledDevice;
use super::small_map::SmallMap;
use super::tool::{HeldTurns, Substitute, Work};
use crate::device::Device;
use crate::tracking::Program;

type Key = (vk::ObjectType, u64);

#[derive(Clone, Copy, Default)]
pub struct Bound {
    pub id: ObjectId,
    pub is_altered: bool,
    /// The object that the driver gets.
    handle: u64,
}

#[derive(Default)]
pub struct BoundPrograms {
    pub compute: Bound,
    pub rays: Bound,
    /// This is `None` from a change of shader objects until the next draw.
    graphics: Option<Bound>,
    graphics_shaders: FxHashMap<vk::ShaderStageFlags, ObjectId>,
    /// A bound object cannot be destroyed during the recording, so its handle keeps its meaning.
    by_handle: SmallMap<Key, Bound>,
    /// The last bind, if that was of a pipeline, with what the driver got. Programs often repeat it.
    pub last_pipeline: Option<(vk::PipelineBindPoint, vk::Pipeline, vk::Pipeline)>,
    programs: SmallMap<ObjectId, Arc<Program>>,
    may_substitute: bool,
    turns: HeldTurns,
    /// The program's own objects, wherever others are bound in their place.
    replaced_pipelines: Vec<(vk::PipelineBindPoint, vk::Pipeline)>,
    replaced_shaders: Vec<(vk::ShaderStageFlags, vk::ShaderEXT)>,
}

impl BoundPrograms {
    pub fn new(may_substitute: bool) -> Self {
        Self { may_substitute, ..Self::default() }
    }

    pub fn may_substitute(&self) -> bool {
        self.may_substitute
    }

    pub fn bind_pipeline(
        &mut self,
        device: &ProfiledDevice,
        point: vk::PipelineBindPoint,
        own: vk::Pipeline,
    ) -> vk::Pipeline {
        let bound = self.resolve(device, own, || device.objects.pipelines.get(own));
        match point {
            vk::PipelineBindPoint::COMPUTE => self.compute = bound,
            vk::PipelineBindPoint::RAY_TRACING_KHR => self.rays = bound,
            vk::PipelineBindPoint::GRAPHICS => {
                self.graphics = Some(bound);
                self.graphics_shaders.clear();
            }
            _ => {}
        }
        let is_replaced = bound.handle != own.as_raw();
        let any_is_replaced = is_replaced || !self.replaced_pipelines.is_empty() || !self.replaced_shaders.is_empty();
        // A binding table holds the handles of one ray-tracing pipeline, so its substitute is never taken back.
        if any_is_replaced && point != vk::PipelineBindPoint::RAY_TRACING_KHR {
            self.replaced_shaders.retain(|&(stage, _)| point_of(stage) != point);
            self.replaced_pipelines.retain(|&(other, _)| other != point);
            self.replaced_pipelines.extend(is_replaced.then_some((point, own)));
        }
        self.last_pipeline.insert((point, own, Handle::from_raw(bound.handle))).2
    }

    pub fn bind_shader(
        &mut self,
        device: &ProfiledDevice,
        stage: vk::ShaderStageFlags,
        own: vk::ShaderEXT,
    ) -> vk::ShaderEXT {
        let bound = self.resolve(device, own, || device.objects.shaders.get(own));
        self.last_pipeline = None;
        if stage == vk::ShaderStageFlags::COMPUTE {
            self.compute = bound;
        } else {
            self.graphics = None;
            self.graphics_shaders.insert(stage, bound.id);
        }
        self.replaced_pipelines.retain(|&(point, _)| point != point_of(stage));
        self.replaced_shaders.retain(|&(other, _)| other != stage);
        self.replaced_shaders.extend((bound.handle != own.as_raw()).then_some((stage, own)));
        Handle::from_raw(bound.handle)
    }

    /// Binds the program's own objects, for the rest of the recording.
    pub fn stop_substituting(&mut self, device: &ProfiledDevice, commands: Commands) {
        if std::mem::take(&mut self.may_substitute) {
            self.bind_again(device, commands, |_| true);
        }
    }

    /// Lets the substitutes that take turns change. It must not be called inside a pass.
    pub fn next_turn(&mut self, device: &ProfiledDevice, commands: Commands) {
        if !self.turns.is_empty() {
            // Binding a graphics pipeline would overwrite dynamic state that the program has set for its next one.
            self.bind_again(device, commands, |point| point == vk::PipelineBindPoint::COMPUTE);
        }
    }

    /// Forgets what the tools have answered, and binds what they answer now in the place of replaced shader objects, and
    /// of replaced pipelines at the chosen points.
    fn bind_again(
        &mut self,
        device: &ProfiledDevice,
        commands: Commands,
        is_chosen: fn(vk::PipelineBindPoint) -> bool,
    ) {
        (self.by_handle, self.last_pipeline, self.turns) = Default::default();
        for (point, own) in self.replaced_pipelines.clone().into_iter().filter(|&(point, _)| is_chosen(point)) {
            // SAFETY: the program has bound this pipeline at this point of this command buffer itself.
            unsafe { device.gpu.cmd_bind_pipeline(commands.handle(), point, self.bind_pipeline(device, point, own)) }
        }
        for (stage, own) in std::mem::take(&mut self.replaced_shaders) {
            let shader = self.bind_shader(device, stage, own);
            // SAFETY: the program has bound this shader for this stage of this command buffer itself.
            unsafe { (device.next().cmd_bind_shaders_ext)(commands.handle(), 1, &stage, &shader) }
        }
    }

    fn resolve<H: Handle<Repr = u64>>(
        &mut self,
        device: &ProfiledDevice,
        own: H,
        find: impl Fn() -> Option<Arc<Program>>,
    ) -> Bound {
        let key = (H::TYPE, own.as_raw());
        if let Some(&known) = self.by_handle.get(&key) {
            return known;
        }
        let bound = find().map_or(Bound { handle: key.1, ..Bound::default() }, |own| {
            let substitute =
                device.tools().find_map(|tool| tool.substitute(device, &own, self.may_substitute, &mut self.turns));
            let Substitute { handle, program } = substitute.unwrap_or(Substitute { handle: key.1, program: own });
            let bound = Bound { id: program.id, is_altered: program.is_altered, handle };
            self.programs.insert(bound.id, program);
            bound
        });
        self.by_handle.insert(key, bound);
        bound
    }

    #[inline]
    pub fn graphics(&mut self, device: &Device) -> Bound {
        match self.graphics {
            Some(bound) => bound,
            None => self.combine_shaders(device),
        }
    }

    /// The bound graphics shader objects, in the order of their ids.
    fn bound_shaders(&self) -> Vec<Arc<Program>> {
        let mut shaders: Vec<_> =
            self.graphics_shaders.values().filter_map(|id| self.programs.get(id).cloned()).collect();
        shaders.sort_by_key(|shader| shader.id);
        shaders
    }

    /// The trace charges a draw to one program, so each combination of shader objects becomes one.
    fn combine_shaders(&mut self, device: &Device) -> Bound {
        let shaders = self.bound_shaders();
        let ids: Vec<ObjectId> = shaders.iter().map(|shader| shader.id).collect();
        let known = device.objects.combinations.read().get(&ids).copied();
        let id = known.unwrap_or_else(|| {
            *device.objects.combinations.write().entry(ids).or_insert_with(|| {
                let program = Program::combined(device.session.new_id(), shaders.clone());
                device.trace_program(&program, None);
                program.id
            })
        });
        *self.graphics.insert(Bound { id, is_altered: shaders.iter().any(|shader| shader.is_altered), handle: 0 })
    }

    /// The program that a piece of work runs, if it runs one that the layer knows.
    pub fn run_by(&mut self, device: &Device, work: &Work) -> Option<&Arc<Program>> {
        let id = match work {
            Work::Dispatch { .. } => self.compute.id,
            Work::Rays { .. } => self.rays.id,
            Work::Draw { .. } => self.graphics(device).id,
            Work::Command { .. } | Work::Pass { .. } => return None,
        };
        if matches!(work, Work::Draw { .. }) && !self.graphics_shaders.is_empty() && self.programs.get(&id).is_none() {
            self.programs.insert(id, Arc::new(Program::combined(id, self.bound_shaders())));
        }
        self.programs.get(&id)
    }
}

fn point_of(stage: vk::ShaderStageFlags) -> vk::PipelineBindPoint {
    if stage == vk::ShaderStageFlags::COMPUTE {
        vk::PipelineBindPoint::COMPUTE
    } else {
        vk::PipelineBindPoint::GRAPHICS
    }
}
