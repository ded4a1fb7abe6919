//! The programs that are bound in a command buffer: the program's own, or their twins with probes.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use shaderprof_base::ObjectId;
use shaderprof_gpu::Commands;
use vulkanalia::prelude::v1_0::*;

use super::Event;
use crate::device::Device;
use crate::tracking::Program;

type Key = (vk::ObjectType, u64);

#[derive(Clone, Copy, Default)]
pub struct Bound {
    pub id: ObjectId,
    /// The object that the driver gets.
    handle: u64,
    has_probes: bool,
}

#[derive(Default)]
pub struct BoundPrograms {
    pub compute: Bound,
    pub rays: Bound,
    /// `None` after shader objects changed, until the next draw.
    graphics: Option<Bound>,
    graphics_shaders: FxHashMap<vk::ShaderStageFlags, ObjectId>,
    /// A bound object cannot be destroyed during the recording, so its handle keeps its meaning.
    handles: FxHashMap<Key, Bound>,
    last: Option<(Key, Bound)>,
    programs: FxHashMap<ObjectId, Arc<Program>>,
    may_probe: bool,
    /// The program's own objects, where twins are bound in their place.
    own_pipelines: Vec<(vk::PipelineBindPoint, vk::Pipeline)>,
    own_shaders: Vec<(vk::ShaderStageFlags, vk::ShaderEXT)>,
}

impl BoundPrograms {
    pub fn reset(&mut self, may_probe: bool) {
        let (mut handles, mut programs) = (std::mem::take(&mut self.handles), std::mem::take(&mut self.programs));
        handles.clear();
        programs.clear();
        *self = Self { handles, programs, may_probe, ..Self::default() };
    }

    #[inline]
    pub fn bind_pipeline(&mut self, device: &Device, point: vk::PipelineBindPoint, own: vk::Pipeline) -> vk::Pipeline {
        let bound = self.resolve(own, || device.objects.pipelines.get(own));
        match point {
            vk::PipelineBindPoint::COMPUTE => self.compute = bound,
            vk::PipelineBindPoint::RAY_TRACING_KHR => self.rays = bound,
            vk::PipelineBindPoint::GRAPHICS => {
                self.graphics = Some(bound);
                self.graphics_shaders.clear();
            }
            _ => {}
        }
        // A binding table holds the handles of one ray-tracing pipeline, so that twin always stays.
        if device.prober.is_some() && point != vk::PipelineBindPoint::RAY_TRACING_KHR {
            self.own_shaders.retain(|&(stage, _)| point_of(stage) != point);
            self.own_pipelines.retain(|&(other, _)| other != point);
            self.own_pipelines.extend((bound.handle != own.as_raw()).then_some((point, own)));
        }
        Handle::from_raw(bound.handle)
    }

    pub fn bind_shader(&mut self, device: &Device, stage: vk::ShaderStageFlags, own: vk::ShaderEXT) -> vk::ShaderEXT {
        let bound = self.resolve(own, || device.objects.shaders.get(own));
        if stage == vk::ShaderStageFlags::COMPUTE {
            self.compute = bound;
        } else {
            self.graphics = None;
            self.graphics_shaders.insert(stage, bound.id);
        }
        self.own_pipelines.retain(|&(point, _)| point != point_of(stage));
        self.own_shaders.retain(|&(other, _)| other != stage);
        self.own_shaders.extend((bound.handle != own.as_raw()).then_some((stage, own)));
        Handle::from_raw(bound.handle)
    }

    /// Binds the program's own objects, for the rest of the recording.
    pub fn unbind_twins(&mut self, device: &Device, commands: Commands) {
        if std::mem::take(&mut self.may_probe) {
            self.handles.clear();
            self.last = None;
        }
        for (point, own) in std::mem::take(&mut self.own_pipelines) {
            // SAFETY: the program has bound it there itself.
            unsafe {
                commands.device().cmd_bind_pipeline(commands.handle(), point, self.bind_pipeline(device, point, own))
            }
        }
        for (stage, own) in std::mem::take(&mut self.own_shaders) {
            // SAFETY: the program has bound it there itself.
            unsafe {
                (device.next().cmd_bind_shaders_ext)(
                    commands.handle(),
                    1,
                    &stage,
                    &self.bind_shader(device, stage, own),
                )
            }
        }
    }

    #[inline]
    fn resolve<H: Handle<Repr = u64>>(&mut self, own: H, find: impl FnOnce() -> Option<Arc<Program>>) -> Bound {
        let key = (H::TYPE, own.as_raw());
        if let Some((_, bound)) = self.last.filter(|&(last, _)| last == key) {
            return bound;
        }
        let bound = *self.handles.entry(key).or_insert_with(|| {
            let Some(program) = find() else { return Bound { handle: own.as_raw(), ..Bound::default() } };
            let (handle, program) = match program.twin.as_ref().filter(|twin| twin.stands_in(self.may_probe)) {
                Some(twin) => (twin.handle(), twin.program.clone()),
                None => (own, program),
            };
            let bound = Bound { id: program.id, handle: handle.as_raw(), has_probes: !program.probed.is_empty() };
            self.programs.insert(bound.id, program);
            bound
        });
        self.last.insert((key, bound)).1
    }

    #[inline]
    pub fn graphics(&mut self, device: &Device) -> Bound {
        *self.graphics.get_or_insert_with(|| {
            let mut shaders: Vec<Arc<Program>> =
                self.graphics_shaders.values().filter_map(|id| self.programs.get(id).cloned()).collect();
            shaders.sort_by_key(|shader| shader.id);
            let ids = shaders.iter().map(|shader| shader.id).collect();
            let id = *device.objects.combinations.lock().entry(ids).or_insert_with(|| {
                let program = Program::linked(device.session.new_id(), &[], &shaders);
                device.session.trace(|| Event::Program(program.record(device.id)));
                program.id
            });
            let has_probes = shaders.iter().any(|shader| !shader.probed.is_empty());
            if has_probes {
                self.programs.entry(id).or_insert_with(|| Arc::new(Program::linked(id, &[], &shaders)));
            }
            Bound { id, handle: 0, has_probes }
        })
    }

    pub fn compute_program(&self) -> Option<&Arc<Program>> {
        self.programs.get(&self.compute.id)
    }

    /// The program, if it has probes.
    #[inline]
    pub fn probed(&self, bound: Bound) -> Option<&Arc<Program>> {
        bound.has_probes.then(|| self.programs.get(&bound.id)).flatten()
    }
}

fn point_of(stage: vk::ShaderStageFlags) -> vk::PipelineBindPoint {
    if stage == vk::ShaderStageFlags::COMPUTE {
        vk::PipelineBindPoint::COMPUTE
    } else {
        vk::PipelineBindPoint::GRAPHICS
    }
}
