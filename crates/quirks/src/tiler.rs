//! Timestamps inside a render pass object, as a driver that defers rasterising takes them.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use vulkanalia::vk::{self, Handle};

use crate::loader::{device_of, hooks};
use crate::{Quirk, counting_clock};

/// For each command buffer that is inside a pass, the timestamps that wait for the pass's end.
static POSTPONED: Mutex<BTreeMap<usize, Vec<(vk::QueryPool, u32)>>> = Mutex::new(BTreeMap::new());

pub fn hook(name: &str) -> Option<*const ()> {
    let hook = hooks! { name;
        "CmdBeginRenderPass" => begin_pass,
        "CmdWriteTimestamp" => write_timestamp,
        "CmdEndRenderPass" => end_pass,
    };
    hook.filter(|_| Quirk::DeferredDraws.is_on())
}

unsafe extern "system" fn begin_pass(
    cmd: vk::CommandBuffer,
    info: *const vk::RenderPassBeginInfo,
    contents: vk::SubpassContents,
) {
    POSTPONED.lock().insert(cmd.as_raw(), Vec::new());
    (device_of(cmd).next.cmd_begin_render_pass)(cmd, info, contents);
}

unsafe extern "system" fn write_timestamp(
    cmd: vk::CommandBuffer,
    stage: vk::PipelineStageFlags,
    pool: vk::QueryPool,
    query: u32,
) {
    match POSTPONED.lock().get_mut(&cmd.as_raw()) {
        Some(postponed) => postponed.push((pool, query)),
        None => counting_clock::write_timestamp(cmd, stage, pool, query),
    }
}

unsafe extern "system" fn end_pass(cmd: vk::CommandBuffer) {
    (device_of(cmd).next.cmd_end_render_pass)(cmd);
    for (pool, query) in POSTPONED.lock().remove(&cmd.as_raw()).unwrap_or_default() {
        counting_clock::write_timestamp(cmd, vk::PipelineStageFlags::BOTTOM_OF_PIPE, pool, query);
    }
}
