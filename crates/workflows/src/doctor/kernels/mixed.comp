#version 450
#extension GL_GOOGLE_include_directive : require
#include "planted.glsl"
layout(local_size_x = 32) in;

// Integer arithmetic, reads that miss the caches, and floating point in a function.
const uint WORDS = 1u << 25;

float settle(float y) {
    for (uint i = 0u; i < THIRD; i++) y = sqrt(y * y + 0.5) * 0.75;
    return y;
}

void main() {
    uint x = invocation();
    SP_BEGIN(first);
    for (uint i = 0u; i < FIRST; i++) STIR(x)
    SP_END(first);
    // Each run starts from the last one's result, and so reads other places.
    uint at = (results[invocation()] + invocation()) * 2654435761u;
    SP_BEGIN(second);
    for (uint i = 0u; i < SECOND; i++) STEP(at) + zeros[(at >> 7) % WORDS];
    SP_END(second);
    SP_BEGIN(third);
    float y = settle(float(invocation()));
    SP_END(third);
    results[invocation()] = x ^ at ^ floatBitsToUint(y);
}
