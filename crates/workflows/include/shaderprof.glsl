// Zones for shaderprof: SP_BEGIN(name); ... SP_END(name);
//
// A name is an identifier of your choice, and needs no declaration. Include this file before any declaration of your
// own, because it enables an extension. Define SP_DISABLE to compile the markers away.

#ifndef SHADERPROF_GLSL
#define SHADERPROF_GLSL

#ifdef SP_DISABLE

#define SP_BEGIN(name) {}
#define SP_END(name) {}

#else

#extension GL_EXT_spirv_intrinsics : require

spirv_instruction(extensions = ["SPV_KHR_non_semantic_info"], set = "NonSemantic.ShaderProf.1", id = 1)
void sp_marker_begin(spirv_by_reference uint named, spirv_by_reference uint in_named_type);

spirv_instruction(extensions = ["SPV_KHR_non_semantic_info"], set = "NonSemantic.ShaderProf.1", id = 2)
void sp_marker_end(spirv_by_reference uint named, spirv_by_reference uint in_named_type);

// GLSL has no strings, so a variable carries the name. A type carries it too: when spirv-opt inlines a function, the
// function's variables lose their names.
#define SP_MARK(marker, zone) { struct zone { uint unused; } sp_typed; { uint zone; marker(zone, sp_typed.unused); } }

#define SP_BEGIN(name) SP_MARK(sp_marker_begin, sp_zone_##name)
#define SP_END(name) SP_MARK(sp_marker_end, sp_zone_##name)

#endif
#endif
