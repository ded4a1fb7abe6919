#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Frame { uint side; uint number; } frame;
layout(binding = 0) readonly buffer Field { float field[]; };
layout(binding = 1) writeonly buffer Blurred { float blurred[]; };

// Memory-bound: 25 reads for each pixel.
void main() {
    ivec2 at = ivec2(gl_GlobalInvocationID.xy);
    int side = int(frame.side);
    float sum = 0.0;
    for (int y = -2; y <= 2; y++) {
        for (int x = -2; x <= 2; x++) {
            ivec2 tap = clamp(at + ivec2(x, y), 0, side - 1);
            sum += field[tap.y * side + tap.x];
        }
    }
    blurred[at.y * side + at.x] = sum / 25.0;
}
