// Every shape of control flow, each with its own count. flow.slang and flow.wgsl have the same loops.
#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { uint words[]; };

uint square(uint x) {
    return x * x + 1;
}

void main() {
    uint id = gl_GlobalInvocationID.x;
    uint x = square(words[id]);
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
    switch (id % 16) {
    case 0:
        x += 11;
    case 1:
    case 2:
        x *= 13;
        break;
    default:
        x = square(x);
    }
    words[id] = x;
}
