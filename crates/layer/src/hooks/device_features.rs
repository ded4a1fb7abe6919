//! Creates the program's device with the features that the tools need, or without them if the driver refuses.

use shaderprof_analysis::Abilities;
use shaderprof_gpu::{EditedDeviceInfo, features};
use vulkanalia::prelude::v1_0::*;

use crate::device::Instance;
use crate::probing::DeviceRequest;
use crate::process::guard;
use crate::stack::on_own_stack;

/// What a new device can do for the tools.
pub struct Granted {
    /// Draws are to be counted, and `pipelineStatisticsQuery` is on.
    pub has_statistics: bool,
    /// What probes may use, if the run has any. The error says why the device cannot run them.
    pub abilities: Option<Result<Abilities, String>>,
}

/// Calls `create` until it succeeds, each time with fewer features added to `own`.
pub unsafe fn create_with_features(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    own: &vk::DeviceCreateInfo,
    create: impl Fn(&vk::DeviceCreateInfo) -> vk::Result,
) -> Result<Granted, vk::Result> {
    // SAFETY: the hooks' contract holds, and each create info outlives the attempt that is made with it.
    unsafe {
        let attempt = |info: &vk::DeviceCreateInfo, has_statistics| {
            create_for_probes(instance, physical, info, &create).map(|abilities| Granted { has_statistics, abilities })
        };
        // A comparison needs no counts, and their queries would add to both sides' times.
        if !instance.session.settings.tracing.as_ref().is_some_and(|tracing| tracing.draws && tracing.swapped.is_none())
        {
            return attempt(own, false);
        }
        let is_on =
            || on_own_stack(|| features::enabled(own.enabled_features, own.next).contains("pipelineStatisticsQuery"));
        if guard(is_on) == Some(true) {
            return attempt(own, true);
        }
        let edited = guard(|| on_own_stack(|| with_statistics(instance, physical, own))).flatten();
        edited.and_then(|edited| attempt(&edited.info(), true).ok()).map_or_else(|| attempt(own, false), Ok)
    }
}

/// Returns `None` if the device lacks the feature, or if the program's list of features cannot be copied.
unsafe fn with_statistics(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    own: &vk::DeviceCreateInfo,
) -> Option<Box<EditedDeviceInfo>> {
    // SAFETY: the hooks' contract holds.
    let (offered, mut edited) = unsafe {
        ((&instance.next, instance.handle).get_physical_device_features(physical), Box::new(EditedDeviceInfo::new(own)))
    };
    (offered.pipeline_statistics_query != vk::FALSE).then_some(())?;
    edited.change_core(|core| core.pipeline_statistics_query = vk::TRUE)?;
    Some(edited)
}

unsafe fn create_for_probes(
    instance: &Instance,
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    create: impl Fn(&vk::DeviceCreateInfo) -> vk::Result,
) -> Result<Option<Result<Abilities, String>>, vk::Result> {
    // SAFETY: the hooks' contract holds.
    let request = || unsafe { DeviceRequest::new(instance, physical, info) }.map(Box::new);
    let request = guard(|| instance.session.settings.rewrites_shaders().then(|| on_own_stack(request)));
    let abilities = request.flatten().map(|request| {
        let request = request?;
        match create(&request.info()) {
            vk::Result::SUCCESS => Ok(request.abilities),
            error => Err(format!("the driver refused a device with the features that probes need ({error:?})")),
        }
    });
    let result = if matches!(abilities, Some(Ok(_))) { vk::Result::SUCCESS } else { create(info) };
    if result == vk::Result::SUCCESS { Ok(abilities) } else { Err(result) }
}
