const N = 256u;

@group(0) @binding(0) var<storage, read> A: array<f32>;
@group(0) @binding(1) var<storage, read> B: array<f32>;
@group(0) @binding(2) var<storage, read_write> C: array<f32>;

@compute @workgroup_size(16, 16)
fn matmul(@builtin(global_invocation_id) id: vec3u) {
    let row = id.x;
    let column = id.y;
    var sum = 0.0;
    for (var k = 0u; k < N; k++) {
        sum += A[row * N + k] * B[k * N + column];
    }
    C[row * N + column] = sum;
}
