//! What all the devices of a process share while a shader is compared: the launcher's order, and what it has been told.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;
use shaderprof_base::{ModuleHash, ShaderHash, Stage};
use shaderprof_launch::swap::{Notice, RecordKind, SeenShader, Swap, Usage, UsedDevice};
use vulkanalia::prelude::v1_0::*;

use super::source::SourceShader;
use crate::device::Device;
use crate::session::Session;

/// Each shader runs for this many frames in a row. Only the first of them can meet the other's work in the caches.
const FRAMES_IN_TURN: u64 = 2;

pub struct Comparison {
    pub(super) session: &'static Session,
    selector: &'static str,
    order: Mutex<Option<Arc<Swap>>>,
    /// The first frame that is all under that order.
    first_frame_of_order: AtomicU64,
    told: Mutex<Announced>,
    kinds: Mutex<Vec<RecordKind>>,
}

#[derive(Default)]
struct Announced {
    shaders: FxHashSet<(ShaderHash, Stage, String)>,
    selected: FxHashSet<(ShaderHash, Stage)>,
    modules: FxHashSet<ModuleHash>,
    usages: FxHashSet<(u64, Vec<ShaderHash>)>,
    others: FxHashSet<String>,
}

/// Whether the edited shader runs in this frame. Each pair of turns has both shaders, in a random order.
pub fn is_turn_of_edit(seed: u64, frame: u64) -> bool {
    let turn = frame / FRAMES_IN_TURN;
    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(&(turn / 2).to_le_bytes(), seed);
    (hash ^ turn) & 1 == 1
}

impl Comparison {
    pub fn new(session: &'static Session, selector: &'static str) -> Self {
        let (order, first_frame_of_order, told, kinds) = Default::default();
        Self { session, selector, order, first_frame_of_order, told, kinds }
    }

    pub fn obey(&self, swap: Swap) {
        let mut order = self.order.lock();
        *order = Some(Arc::new(swap));
        self.first_frame_of_order.store(self.session.frames.next_whole(), Relaxed);
    }

    /// The order, unless the present frame began before it.
    pub(super) fn order_of_whole_frame(&self) -> Option<Arc<Swap>> {
        self.order().filter(|_| self.session.frames.current() >= self.first_frame_of_order.load(Relaxed))
    }

    pub(super) fn order(&self) -> Option<Arc<Swap>> {
        self.order.lock().clone()
    }

    pub(super) fn tell(&self, notice: Notice) {
        if let Some(status) = &self.session.status {
            status.send_notice(notice);
        }
    }

    /// For a notice that every frame would otherwise repeat.
    pub(super) fn tell_once(&self, notice: Notice) {
        if self.told.lock().others.insert(format!("{notice:?}")) {
            self.tell(notice);
        }
    }

    /// Describes a shader under its present name, and tells the launcher of it unless that has been done.
    pub(super) fn announce(&self, device: &Device, shader: &SourceShader) -> SeenShader {
        let (named, mut told) = (device.objects.shader_info(&shader.record), self.told.lock());
        if named.is_selected_by(self.selector) {
            told.selected.insert((named.hash, named.stage));
        }
        let seen = SeenShader {
            is_selected: told.selected.contains(&(named.hash, named.stage)),
            name: named.name,
            hash: named.hash,
            stage: named.stage,
            module: shader.info.module.hash.0,
            entry_point: shader.info.shader.entry_point.clone(),
            specialization: shader.info.shader.specialization.clone(),
        };
        if told.shaders.insert((seen.hash, seen.stage, seen.name.clone())) {
            self.tell(Notice::Shader(seen.clone()));
        }
        seen
    }

    pub(super) fn is_selected(&self, shader: &SourceShader) -> bool {
        self.told.lock().selected.contains(&shader.identity())
    }

    /// Tells the launcher that a selected shader runs with these `others`, unless it knows.
    pub(super) fn announce_usage(&self, device: &Device, key: u64, shader: &SourceShader, others: &[&SourceShader]) {
        if !self.told.lock().usages.insert((key, others.iter().map(|other| other.info.hash()).collect())) {
            return;
        }
        let with_module = |shader: &SourceShader| {
            let (module, mut told) = (&shader.info.module, self.told.lock());
            // The lock is held while this is sent, so that no other thread's usage can overtake it.
            if told.modules.insert(module.hash) {
                self.tell(Notice::Module { hash: module.hash.0, code: module.bytes.to_vec() });
            }
            drop(told);
            self.announce(device, shader)
        };
        let usage = Usage {
            key,
            shader: with_module(shader),
            others: others.iter().copied().map(with_module).collect(),
            layout: shader.layout(),
            device: describe(device),
        };
        self.tell(Notice::Usage(Box::new(usage)));
    }

    /// The number that records of this kind carry.
    pub(super) fn number_of(&self, kind: RecordKind) -> u32 {
        let mut kinds = self.kinds.lock();
        let known = kinds.iter().position(|known| *known == kind);
        known.unwrap_or_else(|| {
            kinds.push(kind);
            kinds.len() - 1
        }) as u32
    }

    pub(super) fn kinds(&self) -> Vec<RecordKind> {
        self.kinds.lock().clone()
    }
}

fn describe(device: &Device) -> UsedDevice {
    let instance = &device.instance;
    // SAFETY: the physical device is that of a live device of this instance.
    let properties = unsafe { (&instance.next, instance.handle).get_physical_device_properties(device.physical) };
    let minor = vk::version_minor(instance.usable_version.min(properties.api_version));
    let mut driver = format!("version {:#x}", properties.driver_version);
    if minor >= 2 {
        let mut named = vk::PhysicalDeviceDriverProperties::default();
        let mut chain = vk::PhysicalDeviceProperties2::builder().push_next(&mut named);
        // SAFETY: both the instance and the device have Vulkan 1.2, which has this command and this structure.
        unsafe { (instance.next.get_physical_device_properties2)(device.physical, &mut *chain) };
        driver = format!("{} {}", named.driver_name, named.driver_info).trim().into();
    }
    UsedDevice {
        name: device.origin.device.clone(),
        driver,
        minor,
        features: device.origin.features.clone(),
        extensions: device.origin.extensions.clone(),
        max_shared_bytes: properties.limits.max_compute_shared_memory_size,
        max_invocations: properties.limits.max_compute_work_group_invocations,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pair_of_turns_has_both_shaders_and_either_may_come_first() {
        let pairs = (0..64).map(|pair| [0, 1, 2, 3].map(|frame| is_turn_of_edit(7, 4 * pair + frame)));
        let orders = FxHashSet::from_iter(pairs);
        assert_eq!(orders, FxHashSet::from_iter([[true, true, false, false], [false, false, true, true]]));
    }
}
