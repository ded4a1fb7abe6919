const N = 256u;

@group(0) @binding(0) var<storage, read> A: array<f32>;
@group(0) @binding(1) var<storage, read> B: array<f32>;
@group(0) @binding(2) var<storage, read_write> C: array<f32>;

var<workgroup> tile_a: array<array<f32, 16>, 16>;
var<workgroup> tile_b: array<array<f32, 16>, 16>;

@compute @workgroup_size(16, 16)
fn matmul(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) here: vec3u) {
    let row = id.y;
    let column = id.x;
    var sum = 0.0;
    for (var start = 0u; start < N; start += 16u) {
        tile_a[here.y][here.x] = A[row * N + start + here.x];
        tile_b[here.x][here.y] = B[(start + here.y) * N + column];
        workgroupBarrier();
        for (var k = 0u; k < 16u; k++) {
            sum += tile_a[here.y][k] * tile_b[here.x][k];
        }
        workgroupBarrier();
    }
    C[row * N + column] = sum;
}
