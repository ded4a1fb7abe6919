"""Traces 128x96 rays through SlangPy. Those with x in 16..64 and y in 48..80 hit a surface that is slow to shade."""

import hashlib

import numpy as np
import slangpy as spy

WIDTH, HEIGHT = 128, 96
LEFT, TOP, RIGHT, BOTTOM = 16, 48, 64, 80
SHADERS = """
struct Payload { uint value; };
RaytracingAccelerationStructure scene;
RWStructuredBuffer<uint> results;

[shader("raygeneration")] void launch() {
    uint2 cell = DispatchRaysIndex().xy;
    // Off the cell's centre, so that no ray meets the edge between the two triangles.
    RayDesc ray = { float3(float2(cell) + float2(0.4, 0.7), 0), 0, float3(0, 0, 1), 2 };
    Payload payload = { cell.x + 4096 * cell.y };
    TraceRay(scene, RAY_FLAG_FORCE_OPAQUE, 0xff, 0, 0, 0, ray, payload);
    results[cell.y * DispatchRaysDimensions().x + cell.x] = payload.value;
}

[shader("miss")] void sky(inout Payload payload) { payload.value = 0; }

[shader("closesthit")] void surface(inout Payload payload, BuiltInTriangleIntersectionAttributes attributes) {
    uint x = payload.value;
    for (uint k = 0; k < 50000; k++) x = (x ^ (x >> 7)) * 1664525u + k;
    payload.value = x | 1;
}
"""


def build(device: spy.Device, kind: spy.AccelerationStructureKind, content: object) -> spy.AccelerationStructure:
    description = spy.AccelerationStructureBuildDesc({"inputs": [content]})
    sizes = device.get_acceleration_structure_sizes(description)
    structure = device.create_acceleration_structure(kind=kind, size=sizes.acceleration_structure_size)
    scratch = device.create_buffer(size=sizes.scratch_size, usage=spy.BufferUsage.unordered_access)
    encoder = device.create_command_encoder()
    encoder.build_acceleration_structure(desc=description, dst=structure, src=None, scratch_buffer=scratch)
    device.submit_command_buffer(encoder.finish())
    device.wait()
    return structure


def build_rectangle(device: spy.Device) -> spy.AccelerationStructure:
    corners = np.array([[x, y, 1] for y in (TOP, BOTTOM) for x in (LEFT, RIGHT)], np.float32)
    usage = spy.BufferUsage.shader_resource | spy.BufferUsage.acceleration_structure_build_input
    vertices = device.create_buffer(usage=usage, data=corners[[0, 1, 2, 2, 1, 3]].ravel())
    triangles = spy.AccelerationStructureBuildInputTriangles(
        {"vertex_buffers": [vertices], "vertex_format": spy.Format.rgb32_float, "vertex_count": 6, "vertex_stride": 12}
    )
    return build(device, spy.AccelerationStructureKind.bottom_level, triangles)


def build_scene(device: spy.Device, shape: spy.AccelerationStructure) -> spy.AccelerationStructure:
    instances = device.create_acceleration_structure_instance_list(1)
    instances.write(
        0, {"transform": spy.float3x4.identity(), "instance_mask": 0xFF, "acceleration_structure": shape.handle}
    )
    return build(device, spy.AccelerationStructureKind.top_level, instances.build_input_instances())


def main() -> None:
    device = spy.Device(type=spy.DeviceType.vulkan)
    rectangle = build_rectangle(device)
    scene = build_scene(device, rectangle)
    module = device.load_module_from_source("hot_rays", SHADERS)
    program = device.link_program([module], [module.entry_point(name) for name in ("launch", "sky", "surface")])
    group = spy.HitGroupDesc(hit_group_name="hit", closest_hit_entry_point="surface")
    pipeline = device.create_ray_tracing_pipeline(
        program=program, hit_groups=[group], max_recursion=1, max_ray_payload_size=4
    )
    table = device.create_shader_table(
        program=program, ray_gen_entry_points=["launch"], miss_entry_points=["sky"], hit_group_names=["hit"]
    )
    results = device.create_buffer(size=WIDTH * HEIGHT * 4, usage=spy.BufferUsage.unordered_access)
    encoder = device.create_command_encoder()
    with encoder.begin_ray_tracing_pass() as tracing:
        cursor = spy.ShaderCursor(tracing.bind_pipeline(pipeline, table))
        cursor.scene = scene
        cursor.results = results
        tracing.dispatch_rays(0, [WIDTH, HEIGHT, 1])
    device.submit_command_buffer(encoder.finish())

    values = results.to_numpy().view(np.uint32).reshape(HEIGHT, WIDTH)
    planted = values[TOP:BOTTOM, LEFT:RIGHT]
    if not np.count_nonzero(values) == np.count_nonzero(planted) == planted.size:
        raise SystemExit("the rays that hit are not the planted rectangle")
    print("checksum", hashlib.sha256(values.tobytes()).hexdigest()[:16])


if __name__ == "__main__":
    main()
