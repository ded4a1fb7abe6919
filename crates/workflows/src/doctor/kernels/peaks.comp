#version 450
// Does only one of three things, as fast as the device can: multiply-adds, integer operations, or reading.
layout(local_size_x = 64) in;

layout(constant_id = 0) const uint FLOAT_ROUNDS = 0;
layout(constant_id = 1) const uint INTEGER_ROUNDS = 0;
layout(constant_id = 2) const uint READ_ROUNDS = 0;

// Its length is a power of two. No compiler knows that it holds zeros, so none can shorten the work.
layout(binding = 0) readonly buffer Zeros { uvec4 zeros[]; };
layout(binding = 1) writeonly buffer Results { uint results[]; };

// Twelve chains that do not wait for each other keep a device's pipelines full, and still fit a CPU's registers.
#define EACH(step) a = step(a); b = step(b); c = step(c);
#define FOUR_TIMES(step) EACH(step) EACH(step) EACH(step) EACH(step)
#define MULTIPLY_ADD(x) fma(x, vec4(factor), vec4(term))
#define ADD_XOR(x) ((x + term) ^ mask)
#define READ(index) zeros[(first + 8u * (index)) & last]

void main() {
    uvec4 result = uvec4(0, 1, 2, 3) + gl_GlobalInvocationID.x;
    if (FLOAT_ROUNDS > 0) {
        float factor = float(zeros[0].x) + 0.5, term = float(zeros[0].y) + 1.0;
        vec4 a = vec4(result), b = a + 4.0, c = a + 8.0;
        for (uint i = 0; i < FLOAT_ROUNDS; i++) { FOUR_TIMES(MULTIPLY_ADD) }
        result = floatBitsToUint(a + b + c);
    }
    if (INTEGER_ROUNDS > 0) {
        uint mask = zeros[0].x + 0x5555u, term = zeros[0].y + 3u;
        uvec4 a = result, b = a + 4u, c = a + 8u;
        for (uint i = 0; i < INTEGER_ROUNDS; i++) { FOUR_TIMES(ADD_XOR) }
        result = a + b + c;
    }
    // Eight lanes read one stream, a whole cache line at a time. That suits a CPU's prefetcher as well as a GPU.
    uint stream = gl_GlobalInvocationID.x / 8u, last = uint(zeros.length()) - 1u;
    uint first = stream * READ_ROUNDS * 32u + gl_GlobalInvocationID.x % 8u;
    for (uint i = 0; i < READ_ROUNDS; i++) {
        result ^= READ(0u) ^ READ(1u) ^ READ(2u) ^ READ(3u);
        first += 32u;
    }
    results[gl_GlobalInvocationID.x] = result.x ^ result.y ^ result.z ^ result.w;
}
