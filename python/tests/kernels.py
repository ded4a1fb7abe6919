"""Named wgpu kernels for the tests' programs. Importing this starts Vulkan."""

import shaderprof
import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

SOURCE = """
@group(0) @binding(0) var<storage, read_write> values: array<u32>;
@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(workgroup_id) group: vec3u) {
    var x = values[id.x];
    let rounds = select(ROUNDSu, 20u * ROUNDSu, group.x == HOT_GROUPu);
    for (var k = 0u; k < rounds; k++) { x = (x ^ (x >> 7u)) * 1664525u + k; }
    values[id.x] = x;
}
"""
GROUPS = 16
HOT_GROUP = 5

PICTURE = """
@vertex fn corner(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    return vec4f(f32(index & 1u) * 4.0 - 1.0, f32(index & 2u) * 2.0 - 1.0, 0.0, 1.0);
}
@fragment fn paint(@builtin(position) at: vec4f) -> @location(0) vec4f {
    var x = at.x;
    for (var k = 0u; k < select(20u, 2000u, at.x < 32.0); k++) { x = sin(x) + at.y; }
    return vec4f(x);
}
"""

set_instance_extras(backends=["Vulkan"], flags=["Debug"])
device = wgpu.gpu.request_adapter_sync().request_device_sync()


def source(rounds: int) -> str:
    return SOURCE.replace("ROUNDS", str(rounds)).replace("HOT_GROUP", str(HOT_GROUP))


class Kernel:
    def __init__(self, name: str, rounds: int) -> None:
        module = device.create_shader_module(code=source(rounds), label=name)
        self.pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module}, label=name)
        self.buffer = device.create_buffer(size=GROUPS * 256, usage="STORAGE|COPY_SRC")
        entries = [{"binding": 0, "resource": {"buffer": self.buffer}}]
        self.group = device.create_bind_group(layout=self.pipeline.get_bind_group_layout(0), entries=entries)

    def encode(self, dispatches: int = 1) -> wgpu.GPUCommandBuffer:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(self.pipeline)
        compute.set_bind_group(0, self.group)
        for _ in range(dispatches):
            compute.dispatch_workgroups(GROUPS)
        compute.end()
        return encoder.finish()

    def submit(self, times: int = 1) -> None:
        for _ in range(times):
            device.queue.submit([self.encode()])


def draw(times: int) -> None:
    """Draws a picture of 128 by 64 pixels, whose left quarter is slow."""
    module = device.create_shader_module(code=PICTURE)
    fragment = {"module": module, "targets": [{"format": "rgba8unorm"}]}
    pipeline = device.create_render_pipeline(layout="auto", vertex={"module": module}, fragment=fragment)
    view = device.create_texture(size=(128, 64, 1), format="rgba8unorm", usage="RENDER_ATTACHMENT").create_view()
    for _ in range(times):
        encoder = device.create_command_encoder()
        render = encoder.begin_render_pass(color_attachments=[{"view": view, "load_op": "clear", "store_op": "store"}])
        render.set_pipeline(pipeline)
        render.draw(3)
        render.end()
        device.queue.submit([encoder.finish()])


def calls(result: shaderprof.Result) -> dict[str, int]:
    return {row["name"]: row["calls"] for row in result.shaders}
