"""Draws 128x96 pixels through wgpu. The fragment shader `shade` is slow for x in 72..120 and y in 16..48."""

import hashlib
import os

import wgpu

WIDTH, HEIGHT = 128, 96
FRAMES = 3
SHADERS = """
@vertex fn corners(@builtin(vertex_index) i: u32) -> @builtin(position) vec4f {
    return vec4f(f32(i & 1u) * 4 - 1, f32(i & 2u) * 2 - 1, 0, 1);
}

@fragment fn shade(@builtin(position) position: vec4f) -> @location(0) vec4f {
    let cell = vec2u(position.xy);
    let is_hot = all(cell >= vec2u(72, 16)) && all(cell < vec2u(120, 48));
    var x = cell.x + 4096u * cell.y;
    for (var k = 0u; k < select(4u, 20000u, is_hot); k++) {
        x = (x ^ (x >> 7u)) * 1664525u + k;
    }
    return unpack4x8unorm(x);
}
"""


def main() -> None:
    os.environ["WGPU_BACKEND_TYPE"] = "Vulkan"
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    module = device.create_shader_module(code=SHADERS)
    pipeline = device.create_render_pipeline(
        layout="auto",
        vertex={"module": module, "entry_point": "corners"},
        fragment={"module": module, "entry_point": "shade", "targets": [{"format": "rgba8unorm"}]},
    )
    size = (WIDTH, HEIGHT, 1)
    usage = wgpu.TextureUsage.RENDER_ATTACHMENT | wgpu.TextureUsage.COPY_SRC
    target = device.create_texture(size=size, format="rgba8unorm", usage=usage)
    attachment = {"view": target.create_view(), "load_op": "clear", "store_op": "store"}
    for _ in range(FRAMES):
        encoder = device.create_command_encoder()
        drawing = encoder.begin_render_pass(color_attachments=[attachment])
        drawing.set_pipeline(pipeline)
        drawing.draw(3)
        drawing.end()
        device.queue.submit([encoder.finish()])
    pixels = bytes(device.queue.read_texture({"texture": target}, {"bytes_per_row": WIDTH * 4}, size))
    if not any(pixels):
        raise SystemExit("nothing was drawn")
    print("checksum", hashlib.sha256(pixels).hexdigest()[:16])


if __name__ == "__main__":
    main()
