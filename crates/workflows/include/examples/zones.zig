// For Zig 0.15, whose modules are valid only once their unused functions are gone:
//   zig build-obj -target spirv32-vulkan -mcpu vulkan_v1_2 -ofmt=spirv -fno-llvm -fno-strip -O ReleaseFast \
//       -femit-bin=raw.spv --dep shaderprof -Mroot=zones.zig -Mshaderprof="$(shaderprof include)/shaderprof.zig"
//   spirv-opt --skip-validation --eliminate-dead-functions --eliminate-dead-code-aggressive -o zones.spv raw.spv
const gpu = @import("std").gpu;
const sp = @import("shaderprof");

const Data = extern struct { words: [4096]u32 };
extern var data: Data addrspace(.storage_buffer);

fn sp_begin_light() void {}
fn sp_end_light() void {}
fn sp_begin_heavy() void {}
fn sp_end_heavy() void {}

fn stir(start: u32, rounds: u32) u32 {
    var value = start;
    var i: u32 = 0;
    while (i < rounds) : (i += 1) {
        value = value *% value +% i;
    }
    return value;
}

export fn main() callconv(.spirv_kernel) void {
    declareInterface();
    const word = &data.words[gpu.global_invocation_id[0]];
    var value = word.*;

    sp.mark(sp_begin_light);
    value = stir(value, 1000);
    sp.mark(sp_end_light);

    sp.mark(sp_begin_heavy);
    value = stir(value, 3000);
    sp.mark(sp_end_heavy);

    word.* = value;
}

/// What Vulkan needs and Zig 0.15 has no syntax for.
inline fn declareInterface() void {
    gpu.binding(&data, 0, 0);
    asm volatile (
        \\OpDecorate %data Block
        \\%width = OpConstant %uint 64
        \\%one = OpConstant %uint 1
        \\%size = OpConstantComposite %uvec3 %width %one %one
        \\OpDecorate %size BuiltIn WorkgroupSize
        :
        : [data] "t" (Data),
          [uint] "t" (u32),
          [uvec3] "t" (@Vector(3, u32)),
    );
}
