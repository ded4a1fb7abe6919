#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Frame { uint side; uint number; } frame;
layout(binding = 1) readonly buffer Blurred { float blurred[]; };
layout(binding = 2) writeonly buffer Picture { uint picture[]; };

// Cheap: one read and one write.
void main() {
    uint index = gl_GlobalInvocationID.y * frame.side + gl_GlobalInvocationID.x;
    float value = blurred[index];
    picture[index] = packUnorm4x8(vec4(value, value * value, 1.0 - value, 1.0));
}
