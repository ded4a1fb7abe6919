// The loops of flow.comp.
[[vk::binding(0)]]
RWStructuredBuffer<uint> words;

[shader("compute")]
[numthreads(64, 1, 1)]
void main(uint3 thread : SV_DispatchThreadID) {
    uint id = thread.x;
    uint x = words[id];
    for (uint i = 0; i < id % 4 + 1; i++) {
        x = x * x + i;
    }
    uint left = id % 8;
    while (left > 0) {
        x = x * x + left;
        left--;
    }
    uint done = 0;
    do {
        x = x * x + done;
        done++;
    } while (done < id % 2 + 4);
    for (uint j = 0; j < 100; j++) {
        if (j == id % 2 + 5) {
            break;
        }
        if (j % 2 == 1) {
            continue;
        }
        x = x * x + j;
    }
    for (uint a = 0; a < id % 2 + 1; a++) {
        for (uint b = 0; b < id % 4 + 7; b++) {
            x = x * x + a + b;
        }
    }
    words[id] = x;
}
