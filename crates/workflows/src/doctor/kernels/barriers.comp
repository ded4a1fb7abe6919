#version 450
#extension GL_GOOGLE_include_directive : require
#include "planted.glsl"
layout(local_size_x = 64) in;

// Phases that pass their results on through shared memory. Two of the zones hold a barrier.
const uint ROUNDS = 2u;
shared uint passed[64];

void main() {
    uint x = invocation(), lane = gl_LocalInvocationIndex;
    for (uint round = 0u; round < ROUNDS; round++) {
        SP_BEGIN(first);
        for (uint i = 0u; i < FIRST; i++) STIR(x)
        passed[lane] = x;
        barrier();
        SP_END(first);
        SP_BEGIN(second);
        x += passed[63u - lane];
        for (uint i = 0u; i < SECOND; i++) STIR(x)
        barrier();
        SP_END(second);
    }
    SP_BEGIN(third);
    for (uint i = 0u; i < THIRD; i++) STIR(x)
    SP_END(third);
    results[invocation()] = x;
}
