// naga -g zones.wgsl zones.spv

@group(0) @binding(0) var<storage, read_write> words: array<u32>;

fn sp_begin_light() {}
fn sp_end_light() {}
fn sp_begin_heavy() {}
fn sp_end_heavy() {}

fn stir(start: u32, rounds: u32) -> u32 {
    var value = start;
    for (var i = 0u; i < rounds; i++) {
        value = value * value + i;
    }
    return value;
}

@compute @workgroup_size(64)
fn main(@builtin(global_invocation_id) id: vec3<u32>) {
    var value = words[id.x];

    sp_begin_light();
    value = stir(value, 1000u);
    sp_end_light();

    sp_begin_heavy();
    value = stir(value, 3000u);
    sp_end_heavy();

    words[id.x] = value;
}
