// glslangValidator -V -g -I"$(shaderprof include)" -o zones.spv zones.comp
#version 450
#extension GL_GOOGLE_include_directive : require
#include "shaderprof.glsl"

layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };

uint stir(uint value, uint rounds) {
    for (uint i = 0; i < rounds; i++) {
        value = value * value + i;
    }
    return value;
}

void main() {
    uint value = words[gl_GlobalInvocationID.x];

    SP_BEGIN(light);
    value = stir(value, 1000);
    SP_END(light);

    SP_BEGIN(heavy);
    value = stir(value, 3000);
    SP_END(heavy);

    words[gl_GlobalInvocationID.x] = value;
}
