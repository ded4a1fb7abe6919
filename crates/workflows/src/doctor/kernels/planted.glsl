// What the planted kernels share. Each part is a zone around a loop of one line, and 0 iterations remove it.
#include "shaderprof.glsl"

layout(constant_id = 0) const uint FIRST_COUNT = 0;
layout(constant_id = 1) const uint SECOND_COUNT = 0;
layout(constant_id = 2) const uint THIRD_COUNT = 0;
// The workgroups that do the second part of `concentrated.comp`.
layout(constant_id = 3) const uint LEFT = 0;
layout(constant_id = 4) const uint TOP = 0;
layout(constant_id = 5) const uint RIGHT = 0;
layout(constant_id = 6) const uint BOTTOM = 0;

layout(binding = 0) readonly buffer Zeros { uint zeros[]; };
layout(binding = 1) buffer Results { uint results[]; };

// Not constants, so that removing one part does not change how the others are compiled.
uint FIRST = FIRST_COUNT + zeros[0], SECOND = SECOND_COUNT + zeros[0], THIRD = THIRD_COUNT + zeros[0];

// Each step needs the one before, so that no compiler shortens a loop of them. Several outweigh the loop's own cost.
#define STEP(x) x = x * 1664525u + (x >> 7) + 1013904223u
#define STIR(x) { STEP(x); STEP(x); STEP(x); STEP(x); STEP(x); STEP(x); }

uint invocation() {
    uint group = gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
    return group * 64u + gl_LocalInvocationIndex;
}
