"""Runs a kernel that Python writes, through wgpu, at two sizes, and prints its WGSL.

The argument is a number of rounds. Only the first shows in the result.
"""

import sys

import numpy as np
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

KERNEL = """
@group(0) @binding(2) var<storage, read> table: array<u32>;
@group(0) @binding(5) var<storage, read_write> results: array<u32>;
var<workgroup> tile: array<u32, 64>;

fn churn(seed: u32) -> u32 {
    var x = seed;
    for (var k = 0u; k < 40u; k++) { x = (x ^ (x >> 7u)) * 1664525u + table[x % 1024u] + tile[k] / (k + 1u); }
    return x;
}

@compute @workgroup_size(64)
fn mix(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) lane: u32) {
    tile[lane] = table[id.x];
    workgroupBarrier();
    let shown = churn(id.x);
    var wasted = shown;
    for (var round = 1u; round < ROUNDSu; round++) { wasted = churn(wasted); }
    results[id.x] = shown + u32(wasted == 0x12345678u);
}
"""


def main() -> None:
    set_instance_extras(backends=["Vulkan"])
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    source = KERNEL.replace("ROUNDS", sys.argv[1])
    module = device.create_shader_module(code=source)
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "mix"})
    for count in (4096, 1024):
        data = np.arange(count, dtype=np.uint32)
        buffers = {slot: device.create_buffer_with_data(data=data, usage=wgpu.BufferUsage.STORAGE) for slot in (2, 5)}
        entries = [{"binding": slot, "resource": {"buffer": buffer}} for slot, buffer in buffers.items()]
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries))
        for _ in range(3):
            compute.dispatch_workgroups(count // 64)
        compute.end()
        device.queue.submit([encoder.finish()])
    sys.stdout.write(source)


if __name__ == "__main__":
    main()
