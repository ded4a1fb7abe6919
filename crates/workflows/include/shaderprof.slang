// Zones for shaderprof: SP_BEGIN(name); ... SP_END(name);
//
// A name is an identifier of your choice, and needs no declaration. Use #include, because `import` does not pass macros
// on. Define SP_DISABLE to compile the markers away, as a target other than SPIR-V needs.

#ifndef SHADERPROF_SLANG
#define SHADERPROF_SLANG

#ifdef SP_DISABLE

#define SP_BEGIN(name) {}
#define SP_END(name) {}

#else

[[vk::spirv_instruction(1, "NonSemantic.ShaderProf.1")]]
void sp_marker_begin(String name);

[[vk::spirv_instruction(2, "NonSemantic.ShaderProf.1")]]
void sp_marker_end(String name);

#define SP_BEGIN(name) sp_marker_begin(#name)
#define SP_END(name) sp_marker_end(#name)

#endif
#endif
