// slangc -target spirv -g2 -I "$(shaderprof include)" -o zones.spv zones.slang
#include "shaderprof.slang"

[[vk::binding(0)]]
RWStructuredBuffer<uint> words;

uint stir(uint value, uint rounds) {
    for (uint i = 0; i < rounds; i++) {
        value = value * value + i;
    }
    return value;
}

[shader("compute")]
[numthreads(64, 1, 1)]
void main(uint3 id : SV_DispatchThreadID) {
    uint value = words[id.x];

    SP_BEGIN(light);
    value = stir(value, 1000);
    SP_END(light);

    SP_BEGIN(heavy);
    value = stir(value, 3000);
    SP_END(heavy);

    words[id.x] = value;
}
