//! Makes a second pipeline or shader object, with probes in, beside one of the program's.

use std::sync::Arc;

use shaderprof_gpu::chain::Edited;
use vulkanalia::prelude::v1_0::*;

use super::pipeline_info::PipelineInfo;
use super::substitutes::Kept;
use crate::device::Device;
use crate::probing::{Prober, Probing, Subject, Twin, probed_shaders};
use crate::recording::ProfiledDevice;
use crate::tracking::{Program, StageInfo};

type Flags = vk::PipelineCreateFlags2;

const NOT_COPIED: &str = "its pipeline's description could not be copied";
const SHARED_HANDLES: &str =
    "it is in a ray-tracing library, and the program uses VK_EXT_pipeline_library_group_handles";
const GENERATED_RAYS: &str = "it traces rays, and the program uses VK_EXT_device_generated_commands";

fn refuse(prober: &Prober, subjects: &[Arc<Subject>], reason: &str) {
    subjects.iter().for_each(|subject| prober.refuse(subject, reason));
}

/// `stages` and `program` describe `info`.
pub unsafe fn of_pipeline<I: PipelineInfo>(
    device: &ProfiledDevice,
    info: &I,
    stages: &[StageInfo],
    program: &Program,
    create: impl Fn(I, &mut vk::Pipeline) -> vk::Result,
) -> Option<Twin> {
    let prober = device.tool().map(|Probing(prober)| prober).filter(|_| device.session.traces())?;
    // SAFETY: the hooks' contract holds.
    let (flags, refusal, libraries) = unsafe { (info.flags(), info.refusal(), info.libraries()) };
    let libraries: Vec<_> = libraries.iter().map(|&handle| (handle, device.objects.pipelines.get(handle))).collect();
    let library_twins = || libraries.iter().map(|(_, library)| Twin::of(library.as_ref()?));
    let own: Vec<_> = stages.iter().map(|stage| prober.candidate(stage, program)).collect();
    let inherited = library_twins().flatten().flat_map(|twin| probed_shaders(&twin.program));
    inherited
        .clone()
        .filter(|subject| subject.takes_pipeline_name())
        .for_each(|subject| prober.await_name(subject, program.id));

    // Beside a shader that is selected, those that only might be keep their full speed.
    let has_selected = own.iter().flatten().chain(inherited).any(|subject| subject.is_selected());
    let is_wanted = |subject: &Arc<Subject>| subject.is_selected() || !has_selected;
    // SAFETY: the hooks' contract holds.
    let early_tests = own.iter().any(Option::is_some) && unsafe { info.allows_early_tests() };
    let mut probed = Vec::new();
    let mut code_of = |subject: Option<Arc<Subject>>| {
        let subject = subject.filter(is_wanted)?;
        prober.probed_code(&subject, early_tests).inspect(|_| probed.push(subject))
    };
    let codes: Vec<_> = own.into_iter().map(&mut code_of).collect();
    let mut linked = Vec::new();
    for (twin, &(handle, _)) in library_twins().zip(&libraries) {
        let twin = twin.filter(|twin| probed_shaders(&twin.program).any(is_wanted));
        probed.extend(twin.iter().flat_map(|twin| probed_shaders(&twin.program).cloned()));
        linked.push(twin.map_or(handle, Twin::handle));
    }
    probed.sort_by_key(|subject| subject.id);
    probed.dedup_by_key(|subject| subject.id);
    probed.first()?;

    let enables = |extension| I::TRACES_RAYS && device.origin.extensions.iter().any(|name| name == extension);
    let shares_handles = flags.contains(Flags::LIBRARY_KHR) && enables("VK_EXT_pipeline_library_group_handles");
    let refusal = refusal.or(enables("VK_EXT_device_generated_commands").then_some(GENERATED_RAYS));
    let (mut kept, mut handle) = (Kept::default(), vk::Pipeline::null());
    let made = match refusal.or(shares_handles.then_some(SHARED_HANDLES)) {
        Some(reason) => Err(reason.to_owned()),
        // SAFETY: the hooks' contract holds.
        None => match unsafe { describe(device, &mut kept, info, codes, linked) }.map(|info| create(info, &mut handle))
        {
            Some(vk::Result::SUCCESS) => Ok(()),
            Some(error) => Err(format!("the driver refused its pipeline with probes in ({error:?})")),
            None => Err(NOT_COPIED.to_owned()),
        },
    };
    made.inspect_err(|reason| refuse(prober, &probed, reason)).ok()?;
    Some(Twin::new(handle.as_raw(), (device.session.new_id(), program), probed.clone(), probed, I::TRACES_RAYS))
}

/// The twin is always compiled afresh, and leaves nothing that the program can see.
unsafe fn describe<I: PipelineInfo>(
    device: &Device,
    kept: &mut Kept,
    own: &I,
    codes: Vec<Option<Vec<u32>>>,
    libraries: Vec<vk::Pipeline>,
) -> Option<I> {
    let unwanted = Flags::FAIL_ON_PIPELINE_COMPILE_REQUIRED
        | Flags::EARLY_RETURN_ON_FAILURE
        | Flags::DERIVATIVE
        | Flags::CAPTURE_DATA_KHR;
    // SAFETY: the hooks' contract holds.
    unsafe {
        let libraries = kept.keep(libraries).cast_const();
        let mut chain = Edited::new(own.next());
        chain.change(|info: &mut vk::PipelineCreateFlags2CreateInfo| info.flags &= !unwanted)?;
        chain.change(|info: &mut vk::PipelineBinaryInfoKHR| info.binary_count = 0)?;
        chain.change(|info: &mut vk::PipelineLibraryCreateInfoKHR| info.libraries = libraries)?;
        chain.change(|info: &mut vk::PipelineCreationFeedbackCreateInfo| {
            let for_stages = info.pipeline_stage_creation_feedback_count as usize;
            info.pipeline_creation_feedback = kept.keep(vec![Default::default()]);
            info.pipeline_stage_creation_feedbacks = kept.keep(vec![Default::default(); for_stages]);
        })?;
        let flags = own.old_flags() & !vk::PipelineCreateFlags::from_bits_truncate(unwanted.bits() as u32);
        let mut info = own.standing_alone(chain.head(), flags);
        kept.keep(vec![chain]);
        if let Some(&linked) = own.library_info() {
            info.set_library_info(&*kept.keep(vec![vk::PipelineLibraryCreateInfoKHR { libraries, ..linked }]));
        }
        kept.pipeline_with(device, info, codes)
    }
}

pub struct ShaderObject {
    pub info: vk::ShaderCreateInfoEXT,
    pub stage: StageInfo,
    pub program: Program,
}

/// Gives twins to the objects of one call.
pub unsafe fn of_shaders(device: &ProfiledDevice, objects: &mut [ShaderObject]) {
    let Some(prober) = device.tool().map(|Probing(prober)| prober).filter(|_| device.session.traces()) else { return };
    let is_linked = |object: &&mut ShaderObject| object.info.flags.contains(vk::ShaderCreateFlagsEXT::LINK_STAGE);
    let (linked, apart): (Vec<_>, Vec<_>) = objects.iter_mut().partition(is_linked);
    for group in apart.into_iter().map(|object| vec![object]).chain([linked]) {
        // SAFETY: the hooks' contract holds.
        unsafe { of_group(device, prober, group) };
    }
}

/// Linked shaders are bound together, so all have twins or none has.
unsafe fn of_group(device: &Device, prober: &Prober, group: Vec<&mut ShaderObject>) {
    let mut subjects: Vec<_> = group.iter().map(|object| prober.candidate(&object.stage, &object.program)).collect();
    let has_selected = subjects.iter().flatten().any(|subject| subject.is_selected());
    let (mut kept, mut infos) = (Kept::default(), Vec::new());
    for (object, subject) in group.iter().zip(&mut subjects) {
        let wanted = subject.as_ref().filter(|subject| subject.is_selected() || !has_selected);
        // Alpha to coverage is dynamic state here, so early tests cannot be forced.
        let code = wanted.and_then(|subject| prober.probed_code(subject, false));
        subject.take_if(|_| code.is_none());
        infos.push(code.map_or(object.info, |code| kept.shader_with(object.info, code)));
    }
    let probed: Vec<Arc<Subject>> = subjects.iter().flatten().cloned().collect();
    if probed.is_empty() {
        return;
    }
    if infos.iter().any(|info| info.flags.contains(vk::ShaderCreateFlagsEXT::INDIRECT_BINDABLE)) {
        return refuse(prober, &probed, "it can be bound by device-generated commands");
    }
    let (next, gpu, mut handles) = (device.next(), device.gpu.handle, vec![vk::ShaderEXT::null(); infos.len()]);
    // SAFETY: the descriptions are the program's, with other code.
    unsafe {
        let result =
            (next.create_shaders_ext)(gpu, infos.len() as u32, infos.as_ptr(), std::ptr::null(), handles.as_mut_ptr());
        if result != vk::Result::SUCCESS {
            handles.into_iter().for_each(|handle| (next.destroy_shader_ext)(gpu, handle, std::ptr::null()));
            return refuse(prober, &probed, &format!("the driver refused it with probes in ({result:?})"));
        }
    }
    for ((object, subject), handle) in group.into_iter().zip(subjects).zip(handles) {
        let own = (device.session.new_id(), &object.program);
        object.program.attachments.attach(Twin::new(
            handle.as_raw(),
            own,
            Vec::from_iter(subject),
            probed.clone(),
            false,
        ));
    }
}
