"""Multiplies two square matrices ten times with the WGSL kernel that is named, and checks the product."""

import sys
from array import array
from pathlib import Path

import wgpu
from wgpu.backends.wgpu_native.extras import set_instance_extras

N = 256


def main() -> None:
    # The debug flag makes wgpu keep the source and its lines in the module.
    set_instance_extras(backends=["Vulkan"], flags=["Debug"])
    device = wgpu.gpu.request_adapter_sync().request_device_sync()
    kernel = Path(sys.argv[1])
    module = device.create_shader_module(label=kernel.name, code=kernel.read_text())
    pipeline = device.create_compute_pipeline(layout="auto", compute={"module": module, "entry_point": "matmul"})

    # Small whole numbers add up exactly in any order, so every kernel must give the same bits.
    a, b = (array("f", (index % modulus for index in range(N * N))) for modulus in (7, 11))
    usage = wgpu.BufferUsage.STORAGE | wgpu.BufferUsage.COPY_SRC
    buffers = [device.create_buffer_with_data(data=data, usage=usage) for data in (a, b, bytes(4 * N * N))]
    entries = [{"binding": index, "resource": {"buffer": buffer}} for index, buffer in enumerate(buffers)]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
    for _ in range(10):
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(N // 16, N // 16)
        compute.end()
        device.queue.submit([encoder.finish()])

    product = device.queue.read_buffer(buffers[2]).cast("f")
    for row in range(N):
        column = row * 5 % N
        if product[row * N + column] != sum(a[row * N + k] * b[k * N + column] for k in range(N)):
            sys.exit(f"The product is wrong in row {row}, column {column}.")


if __name__ == "__main__":
    main()
