//! The machine's devices, and the choice of one.

use std::sync::Arc;
use std::time::Duration;

use shaderprof_analysis::{Abilities, ShaderClock, Simd};
use shaderprof_base::{DriverTraits, driver_nickname};
use shaderprof_gpu::features::Names;
use shaderprof_gpu::{CalibrationExtension, PhysicalDevice};
use vulkanalia::loader::{LIBRARY, LibloadingLoader};
use vulkanalia::prelude::v1_1::*;

use crate::activity::{self, Step};
use crate::requirements::PROBE_FEATURES;
use crate::{Context, Error, Result};

/// The newest minor version of Vulkan 1 whose rules we follow.
const MAX_MINOR: u32 = 4;

const CALIBRATION_TIME: Duration = Duration::from_millis(150);

pub struct Vulkan {
    pub(crate) instance: Instance,
    minor: u32,
    /// Keeps the loader's library open.
    entry: Entry,
}

/// A physical device.
#[derive(Clone)]
pub struct Adapter {
    pub(crate) vulkan: Arc<Vulkan>,
    pub(crate) physical: vk::PhysicalDevice,
    pub index: usize,
    pub name: String,
    pub driver: String,
    pub properties: vk::PhysicalDeviceProperties,
    /// The minor version of Vulkan 1 that both the loader and the device have.
    pub(crate) minor: u32,
    pub extensions: Names,
    pub features: Names,
    /// What probes can use on it.
    pub abilities: Abilities,
    pub subgroups: vk::PhysicalDeviceSubgroupProperties,
    pub(crate) subgroup_sizes: std::ops::RangeInclusive<u32>,
    /// These are all zeros if the device has no descriptor indexing.
    pub(crate) indexing: vk::PhysicalDeviceDescriptorIndexingProperties,
    /// The resources of one SIMD, which only AMD's drivers state.
    pub(crate) simd: Option<Simd>,
    pub families: Vec<vk::QueueFamilyProperties>,
    /// It reads its clock together with the one that traces use.
    pub calibrates: bool,
}

impl Vulkan {
    pub fn load() -> Result<Arc<Self>> {
        let _step = activity::step(Step::Preparing);
        // SAFETY: this is the system's loader, and the create info is complete.
        unsafe {
            let loader = LibloadingLoader::new(LIBRARY).map_err(|error| Error::NoLoader(error.to_string()))?;
            let entry = Entry::new(loader).map_err(|error| Error::NoLoader(error.to_string()))?;
            let minor = entry.version()?.minor.min(MAX_MINOR);
            let application = vk::ApplicationInfo::builder()
                .application_name(b"shaderprof\0")
                .api_version(vk::make_version(1, minor, 0));
            match entry.create_instance(&vk::InstanceCreateInfo::builder().application_info(&application), None) {
                Ok(instance) => Ok(Arc::new(Self { instance, minor, entry })),
                Err(vk::ErrorCode::INCOMPATIBLE_DRIVER) => Err(Error::NoDriver),
                Err(error) => Err(error.into()),
            }
        }
    }

    pub fn loader_version(&self) -> String {
        self.entry.version().unwrap_or_default().to_string()
    }

    /// Lists the machine's devices. It is an error if there is none.
    pub fn adapters(self: &Arc<Self>) -> Result<Vec<Adapter>> {
        let _step = activity::step(Step::Preparing);
        // SAFETY: the instance lives.
        let physicals = unsafe { self.instance.enumerate_physical_devices() }.unwrap_or_default();
        if physicals.is_empty() {
            return Err(Error::NoDriver);
        }
        physicals.into_iter().enumerate().map(|(index, physical)| self.describe(index, physical)).collect()
    }

    /// Chooses a device by its number or by part of its name. Without a selector it is the one named `preferred`, or
    /// else one of the most capable kind.
    pub fn choose(self: &Arc<Self>, selector: Option<&str>, preferred: &str) -> Result<Adapter> {
        type Kind = vk::PhysicalDeviceType;
        let adapters = self.adapters()?;
        let chosen = match selector.map(|selector| (selector.parse::<usize>(), selector.to_lowercase())) {
            Some((Ok(index), _)) => adapters.get(index),
            Some((_, part)) => adapters.iter().find(|adapter| {
                let nickname = driver_nickname(&adapter.name).unwrap_or_default();
                format!("{} {} {nickname}", adapter.name, adapter.driver).to_lowercase().contains(&part)
            }),
            None => adapters.iter().min_by_key(|adapter| {
                let kinds = [Kind::DISCRETE_GPU, Kind::INTEGRATED_GPU, Kind::VIRTUAL_GPU];
                (adapter.name != preferred, kinds.map(|kind| adapter.properties.device_type != kind))
            }),
        };
        chosen.cloned().ok_or_else(|| Error::NoSuchDevice {
            selector: selector.unwrap_or_default().to_owned(),
            devices: adapters.iter().map(|adapter| format!("{}, {}", adapter.index, adapter.name)).collect(),
        })
    }

    fn describe(self: &Arc<Self>, index: usize, physical: vk::PhysicalDevice) -> Result<Adapter> {
        let instance = &self.instance;
        let mut driver = vk::PhysicalDeviceDriverProperties::default();
        let mut sizes = vk::PhysicalDeviceSubgroupSizeControlProperties::default();
        let mut indexing = vk::PhysicalDeviceDescriptorIndexingProperties::default();
        let mut amd = vk::PhysicalDeviceShaderCorePropertiesAMD::default();
        // SAFETY: each structure is chained only if the device knows it.
        unsafe {
            let device = PhysicalDevice::query(instance, physical, self.minor)?;
            let abilities = device.abilities();
            let PhysicalDevice { properties, minor, extensions, features, subgroups } = device;
            if minor >= 1 {
                let mut chain = vk::PhysicalDeviceProperties2::builder();
                if minor >= 2 {
                    chain = chain.push_next(&mut driver);
                }
                if features.contains("subgroupSizeControl") {
                    chain = chain.push_next(&mut sizes);
                }
                if minor >= 2 || extensions.contains("VK_EXT_descriptor_indexing") {
                    chain = chain.push_next(&mut indexing);
                }
                if extensions.contains("VK_AMD_shader_core_properties") {
                    chain = chain.push_next(&mut amd);
                }
                instance.get_physical_device_properties2(physical, &mut chain);
            }
            let can_require = sizes.required_subgroup_size_stages.contains(vk::ShaderStageFlags::COMPUTE);
            Ok(Adapter {
                vulkan: self.clone(),
                physical,
                index,
                name: properties.device_name.to_string(),
                driver: format!("{} {}", driver.driver_name, driver.driver_info).trim().to_owned(),
                properties,
                minor,
                extensions,
                features,
                abilities,
                subgroups,
                indexing,
                simd: (amd.vgprs_per_simd > 0).then(|| Simd {
                    subgroups: amd.wavefronts_per_simd.into(),
                    registers: amd.vgprs_per_simd.into(),
                    scalar_registers: amd.sgprs_per_simd.into(),
                }),
                subgroup_sizes: sizes.min_subgroup_size.max(1)..=if can_require { sizes.max_subgroup_size } else { 0 },
                families: instance.get_physical_device_queue_family_properties(physical),
                calibrates: CalibrationExtension::of((instance.commands(), instance.handle()), physical, |_| false)
                    .is_some(),
            })
        }
    }
}

impl Drop for Vulkan {
    fn drop(&mut self) {
        let _step = activity::step(Step::Closing);
        // SAFETY: every device holds this through its adapter, so none is left.
        unsafe { self.instance.destroy_instance(None) }
    }
}

impl Adapter {
    pub(crate) fn lacks(&self, missing: impl Into<String>) -> Error {
        Error::Unsupported { device: self.name.clone(), missing: missing.into() }
    }

    pub(crate) fn check_shared_memory(&self, bytes: u64) -> Result<()> {
        let limit = self.properties.limits.max_compute_shared_memory_size;
        if bytes > limit.into() {
            return Err(
                self.lacks(format!("{bytes} bytes of shared memory (its maxComputeSharedMemorySize is {limit})"))
            );
        }
        Ok(())
    }

    /// The family that replays run on: compute with timestamps, and graphics too if there is one.
    pub fn compute_family(&self) -> Option<u32> {
        let usable = self.families.iter().zip(0..).filter(|(family, _)| {
            family.queue_flags.contains(vk::QueueFlags::COMPUTE) && family.timestamp_valid_bits > 0
        });
        usable.min_by_key(|(family, _)| !family.queue_flags.contains(vk::QueueFlags::GRAPHICS)).map(|(_, index)| index)
    }

    pub fn can_replay(&self) -> bool {
        self.minor >= 1 && self.compute_family().is_some()
    }

    /// Whether probes can write their sums, so that counts can be had even without a clock.
    pub fn can_count(&self) -> bool {
        self.can_replay() && self.abilities.has_addresses
    }

    /// What keeps clock probes from running here, if anything.
    pub fn missing_for_probes(&self) -> Option<&'static str> {
        if self.can_count() {
            self.abilities.clocks.is_empty().then_some("shaderSubgroupClock")
        } else {
            Some("bufferDeviceAddress")
        }
    }

    /// Calibrates the shader clocks. A clock of up to 32 bits is watched for as long as `wrap_wait` to see it wrap.
    pub fn shader_clocks(&self, wrap_wait: Duration) -> Result<Vec<ShaderClock>> {
        if self.missing_for_probes().is_some() {
            return Ok(Vec::new());
        }
        let features =
            PROBE_FEATURES.into_iter().filter(|&name| self.features.contains(name)).map(String::from).collect();
        let calibrate = |scope| Context::open(self, &features, &Names::new(), None)?.shader_clock(scope, wrap_wait);
        // The measuring takes turns, and the waiting, which is most of the time, overlaps.
        let clocks: Vec<Result<Option<ShaderClock>>> = std::thread::scope(|threads| {
            let start = |(scope, turn)| {
                threads.spawn(move || {
                    std::thread::sleep(CALIBRATION_TIME.min(wrap_wait) * turn);
                    calibrate(scope)
                })
            };
            let started: Vec<_> = self.abilities.clocks.iter().copied().zip(0..).map(start).collect();
            started.into_iter().map(|thread| thread.join().unwrap_or(Ok(None))).collect()
        });
        clocks.into_iter().filter_map(Result::transpose).collect()
    }

    pub fn driver_traits(&self) -> DriverTraits {
        self.abilities.driver
    }
}
