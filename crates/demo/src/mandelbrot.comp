#version 450
layout(local_size_x = 8, local_size_y = 8) in;
layout(push_constant) uniform Frame { uint side; uint number; } frame;
layout(binding = 0) writeonly buffer Field { float field[]; };

// Arithmetic-bound, and uneven: points inside the set run every step.
void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    float zoom = 3.0 / (1.0 + 0.1 * float(frame.number));
    vec2 c = (vec2(at) / float(frame.side) - 0.5) * zoom - vec2(0.6, 0.0);
    vec2 z = vec2(0.0);
    uint steps = 0;
    while (steps < 400 && dot(z, z) < 4.0) {
        z = vec2(z.x * z.x - z.y * z.y, 2.0 * z.x * z.y) + c;
        steps++;
    }
    field[at.y * frame.side + at.x] = float(steps) / 400.0;
}
