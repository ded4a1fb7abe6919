// Zones for shaderprof: SP_BEGIN(name); ... SP_END(name);
//
// A name is an identifier of your choice, and needs no declaration. The markers are compiled away under SP_DISABLE, and
// by a compiler that cannot write them: anything but DXC with -spirv, and slangc.

#ifndef SHADERPROF_HLSL
#define SHADERPROF_HLSL

#if defined(__SLANG__)

#include "shaderprof.slang"

#elif defined(__spirv__) && !defined(SP_DISABLE)

[[vk::ext_extension("SPV_KHR_non_semantic_info")]]
[[vk::ext_instruction(1, "NonSemantic.ShaderProf.1")]]
void sp_marker_begin([[vk::ext_reference]] uint named, [[vk::ext_reference]] uint in_named_type);

[[vk::ext_extension("SPV_KHR_non_semantic_info")]]
[[vk::ext_instruction(2, "NonSemantic.ShaderProf.1")]]
void sp_marker_end([[vk::ext_reference]] uint named, [[vk::ext_reference]] uint in_named_type);

// A string cannot be a parameter, so a variable carries the name. A type carries it too: when the optimiser inlines a
// function, the function's variables lose their names.
#define SP_MARK(marker, zone) \
    { struct zone { uint unused; }; zone sp_typed; { uint zone; marker(zone, sp_typed.unused); } }

#define SP_BEGIN(name) SP_MARK(sp_marker_begin, sp_zone_##name)
#define SP_END(name) SP_MARK(sp_marker_end, sp_zone_##name)

#else

#define SP_BEGIN(name) {}
#define SP_END(name) {}

#endif
#endif
