// The loops of flow.comp.
@group(0) @binding(0) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) thread: vec3<u32>) {
    let id = thread.x;
    var x = words[id];
    for (var i = 0u; i < id % 4 + 1; i++) {
        x = x * x + i;
    }
    var left = id % 8;
    while (left > 0) {
        x = x * x + left;
        left--;
    }
    var done = 0u;
    loop {
        x = x * x + done;
        done++;
        continuing {
            break if done >= id % 2 + 4;
        }
    }
    for (var j = 0u; j < 100; j++) {
        if (j == id % 2 + 5) {
            break;
        }
        if (j % 2 == 1) {
            continue;
        }
        x = x * x + j;
    }
    for (var a = 0u; a < id % 2 + 1; a++) {
        for (var b = 0u; b < id % 4 + 7; b++) {
            x = x * x + a + b;
        }
    }
    words[id] = x;
}
