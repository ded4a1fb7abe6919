#version 450
#extension GL_GOOGLE_include_directive : require
#extension GL_KHR_shader_subgroup_ballot : require
#include "planted.glsl"
layout(local_size_x = 64) in;

uint step_a_few_times(uint x, uint lane) {
    for (uint i = 0u; i < THIRD; i++) {
        if (i == lane % 7u) return x;
        STEP(x);
    }
    return x;
}

// All lanes vote yes, but the compiler cannot know that, so it keeps each vote after the code that gives `x`.
#define LANES_HERE(x) subgroupBallotBitCount(subgroupBallot((x & zeros[0]) == 0u))

// The four bytes of a result are the lanes that were together at the start, and after a loop, a branch and a call.
void main() {
    uint x = invocation(), lane = gl_LocalInvocationIndex, together = LANES_HERE(x);
    for (uint i = 0u; i < FIRST; i++) {
        STEP(x);
        if (i == lane % 5u) break;
    }
    together |= LANES_HERE(x) << 8;
    if (lane % 3u == 1u) {
        for (uint i = 0u; i < SECOND; i++) STEP(x);
    }
    together |= LANES_HERE(x) << 16;
    x = step_a_few_times(x, lane);
    results[invocation()] = together | LANES_HERE(x) << 24;
}
