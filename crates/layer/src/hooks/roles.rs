//! What the layer does about each command that may take time. A test fails on one that is not accounted for.

use crate::registry::Action;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Charged to the bound graphics shaders. An indirect or multi-draw command counts as one.
    Draw,
    /// A draw whose shaders make its geometry. Vulkan forbids counting vertices and primitives around it.
    MeshDraw,
    /// Timed under the command's name.
    Copy,
    /// Timed under the command's name.
    Build,
    /// Counted in `untimed` under the command's name. It runs code that the layer cannot see, or it runs
    /// where the layer cannot write timestamps.
    Untimed,
    /// Synchronisation and bookkeeping, or a part of a pass's own work. It has no row, and its time must not be
    /// charged to the next piece of work.
    Interruption,
}

/// `None` for a command whose arguments matter, which has a hook of its own.
#[inline]
pub const fn role(action: Action) -> Option<Role> {
    use Action::*;
    Some(match action {
        vkCmdDraw
        | vkCmdDrawIndexed
        | vkCmdDrawIndexedIndirect
        | vkCmdDrawIndexedIndirect2KHR
        | vkCmdDrawIndexedIndirectCount
        | vkCmdDrawIndexedIndirectCount2KHR
        | vkCmdDrawIndirect
        | vkCmdDrawIndirect2KHR
        | vkCmdDrawIndirectByteCount2EXT
        | vkCmdDrawIndirectByteCountEXT
        | vkCmdDrawIndirectCount
        | vkCmdDrawIndirectCount2KHR
        | vkCmdDrawMultiEXT
        | vkCmdDrawMultiIndexedEXT => Role::Draw,
        vkCmdDrawClusterHUAWEI
        | vkCmdDrawClusterIndirectHUAWEI
        | vkCmdDrawMeshTasksEXT
        | vkCmdDrawMeshTasksIndirect2EXT
        | vkCmdDrawMeshTasksIndirectCount2EXT
        | vkCmdDrawMeshTasksIndirectCountEXT
        | vkCmdDrawMeshTasksIndirectCountNV
        | vkCmdDrawMeshTasksIndirectEXT
        | vkCmdDrawMeshTasksIndirectNV
        | vkCmdDrawMeshTasksNV => Role::MeshDraw,
        vkCmdBlitImage
        | vkCmdBlitImage2
        | vkCmdClearColorImage
        | vkCmdClearDepthStencilImage
        | vkCmdConvertCooperativeVectorMatrixNV
        | vkCmdCopyAccelerationStructureKHR
        | vkCmdCopyAccelerationStructureNV
        | vkCmdCopyAccelerationStructureToMemoryKHR
        | vkCmdCopyBuffer
        | vkCmdCopyBuffer2
        | vkCmdCopyBufferToImage
        | vkCmdCopyBufferToImage2
        | vkCmdCopyImage
        | vkCmdCopyImage2
        | vkCmdCopyImageToBuffer
        | vkCmdCopyImageToBuffer2
        | vkCmdCopyImageToMemoryKHR
        | vkCmdCopyMemoryIndirectKHR
        | vkCmdCopyMemoryIndirectNV
        | vkCmdCopyMemoryKHR
        | vkCmdCopyMemoryToAccelerationStructureKHR
        | vkCmdCopyMemoryToImageIndirectKHR
        | vkCmdCopyMemoryToImageIndirectNV
        | vkCmdCopyMemoryToImageKHR
        | vkCmdCopyMemoryToMicromapEXT
        | vkCmdCopyMicromapEXT
        | vkCmdCopyMicromapToMemoryEXT
        | vkCmdCopyTensorARM
        | vkCmdDecompressMemoryEXT
        | vkCmdDecompressMemoryIndirectCountEXT
        | vkCmdDecompressMemoryIndirectCountNV
        | vkCmdDecompressMemoryNV
        | vkCmdFillBuffer
        | vkCmdFillMemoryKHR
        | vkCmdResolveImage
        | vkCmdResolveImage2
        | vkCmdUpdateBuffer
        | vkCmdUpdateMemoryKHR => Role::Copy,
        vkCmdBuildAccelerationStructureNV
        | vkCmdBuildAccelerationStructuresIndirectKHR
        | vkCmdBuildAccelerationStructuresKHR
        | vkCmdBuildClusterAccelerationStructureIndirectNV
        | vkCmdBuildMicromapsEXT
        | vkCmdBuildPartitionedAccelerationStructuresNV
        | vkCmdPreprocessGeneratedCommandsNV => Role::Build,
        vkCmdCuLaunchKernelNVX
        | vkCmdCudaLaunchKernelNV
        | vkCmdDecodeVideoKHR
        | vkCmdDispatchDataGraphARM
        | vkCmdDispatchGraphAMDX
        | vkCmdDispatchGraphIndirectAMDX
        | vkCmdDispatchGraphIndirectCountAMDX
        | vkCmdDispatchTileQCOM
        | vkCmdEncodeVideoKHR
        | vkCmdInitializeGraphScratchMemoryAMDX
        | vkCmdOpticalFlowExecuteNV
        | vkCmdSubpassShadingHUAWEI => Role::Untimed,
        vkCmdBeginConditionalRendering2EXT
        | vkCmdBeginConditionalRenderingEXT
        | vkCmdBeginCustomResolveEXT
        | vkCmdBeginGpaSampleAMD
        | vkCmdBeginGpaSessionAMD
        | vkCmdBeginShaderInstrumentationARM
        | vkCmdBeginVideoCodingKHR
        | vkCmdClearAttachments
        | vkCmdControlVideoCodingKHR
        | vkCmdCopyGpaSessionResultsAMD
        | vkCmdCopyQueryPoolResults
        | vkCmdCopyQueryPoolResultsToMemoryKHR
        | vkCmdEndConditionalRenderingEXT
        | vkCmdEndGpaSampleAMD
        | vkCmdEndGpaSessionAMD
        | vkCmdEndShaderInstrumentationARM
        | vkCmdEndVideoCodingKHR
        | vkCmdResetEvent
        | vkCmdResetEvent2
        | vkCmdResetQueryPool
        | vkCmdSetCheckpointNV
        | vkCmdSetEvent
        | vkCmdSetEvent2
        | vkCmdSetPerformanceMarkerINTEL
        | vkCmdSetPerformanceStreamMarkerINTEL
        | vkCmdUpdatePipelineIndirectBufferNV
        | vkCmdWriteAccelerationStructuresPropertiesKHR
        | vkCmdWriteAccelerationStructuresPropertiesNV
        | vkCmdWriteBufferMarker2AMD
        | vkCmdWriteBufferMarkerAMD
        | vkCmdWriteMarkerToMemoryAMD
        | vkCmdWriteMicromapsPropertiesEXT
        | vkCmdWriteTimestamp
        | vkCmdWriteTimestamp2 => Role::Interruption,
        _ => return None,
    })
}
