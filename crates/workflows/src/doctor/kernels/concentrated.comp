#version 450
#extension GL_GOOGLE_include_directive : require
#include "planted.glsl"
layout(local_size_x = 32) in;

// Only the workgroups in a rectangle do the second part.
void main() {
    uint x = invocation();
    uvec2 group = gl_WorkGroupID.xy;
    SP_BEGIN(first);
    for (uint i = 0u; i < FIRST; i++) STIR(x)
    SP_END(first);
    if (all(greaterThanEqual(group, uvec2(LEFT, TOP))) && all(lessThan(group, uvec2(RIGHT, BOTTOM)))) {
        SP_BEGIN(second);
        for (uint i = 0u; i < SECOND; i++) STIR(x)
        SP_END(second);
    }
    SP_BEGIN(third);
    for (uint i = 0u; i < THIRD; i++) STIR(x)
    SP_END(third);
    results[invocation()] = x;
}
