#version 450
#extension GL_GOOGLE_include_directive : require
#include "planted.glsl"
layout(local_size_x = 32) in;

// The lane that leads a subgroup takes neither the second part nor the third.
void main() {
    uint x = invocation(), lane = gl_LocalInvocationIndex;
    SP_BEGIN(first);
    for (uint i = 0u; i < FIRST; i++) STIR(x)
    SP_END(first);
    if (lane % 2u == 1u) {
        SP_BEGIN(second);
        for (uint i = 0u; i < SECOND; i++) STIR(x)
        SP_END(second);
    } else if (lane % 4u == 2u) {
        SP_BEGIN(third);
        for (uint i = 0u; i < THIRD; i++) STIR(x)
        SP_END(third);
    }
    results[invocation()] = x;
}
