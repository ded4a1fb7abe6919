//! Shaders with planted work. Every one can call `work`, which holds the zones `whole` and `hot`.

use shaderprof_suite::parts::churn;
use shaderprof_suite::prelude::*;

use super::{HOT, OTHER, Rect};

/// The iterations of the planted loop, each with one multiplication. A cold cell takes under a tenth of their time.
pub const STEPS: u32 = 500;

#[derive(Clone, Copy)]
pub enum Markers {
    None,
    /// Calls to empty functions, which need no extension.
    Calls,
    /// `NonSemantic.ShaderProf.1`, which needs Vulkan 1.3 or an extension.
    Instructions,
}

impl Markers {
    fn glsl(self) -> &'static str {
        match self {
            Self::None => "#define ZONE(name)\n#define BEGIN(name)\n#define END(name)\n",
            Self::Calls => {
                "#define ZONE(name) void sp_begin_##name() {} void sp_end_##name() {}
                #define BEGIN(name) sp_begin_##name()
                #define END(name) sp_end_##name()\n"
            }
            Self::Instructions => {
                r#"#extension GL_EXT_spirv_intrinsics : require
                spirv_instruction(extensions = ["SPV_KHR_non_semantic_info"], set = "NonSemantic.ShaderProf.1", id = 1)
                void begin_zone(spirv_by_reference uint name);
                spirv_instruction(extensions = ["SPV_KHR_non_semantic_info"], set = "NonSemantic.ShaderProf.1", id = 2)
                void end_zone(spirv_by_reference uint name);
                #define ZONE(name)
                #define BEGIN(name) uint name; begin_zone(name)
                #define END(name) end_zone(name)
                "#
            }
        }
    }
}

#[derive(Clone, Copy)]
pub struct Dialect {
    pub target: &'static str,
    pub markers: Markers,
    /// Directives, which go first.
    pub header: &'static str,
}

pub const MARKED: Dialect = Dialect { target: "vulkan1.1", markers: Markers::Calls, header: "" };
pub const UNMARKED: Dialect = Dialect { markers: Markers::None, ..MARKED };

impl Dialect {
    pub fn compile(self, stage: vk::ShaderStageFlags, name: &str, body: &str) -> Shader {
        let (header, markers, churn) = (self.header, self.markers.glsl(), churn(STEPS));
        let [hot, other] = [HOT, OTHER].map(|Rect { x, y }| format!("uvec4({}, {}, {}, {})", x[0], y[0], x[1], y[1]));
        let source = format!(
            "{header}
            {markers}
            {churn}
            const uvec4 HOT = {hot}, OTHER = {other};
            bool inside(uvec2 cell, uvec4 rect) {{
                return all(greaterThanEqual(cell, rect.xy)) && all(lessThan(cell, rect.zw));
            }}
            ZONE(whole) ZONE(hot)
            uint work(uvec2 cell, bool is_hot) {{
                BEGIN(whole);
                uint x = (cell.x + 4096 * cell.y + 1) * 2654435761u;
                if (is_hot) {{
                    BEGIN(hot);
                    x = churn(x);
                    END(hot);
                }}
                END(whole);
                return x;
            }}
            {body}"
        );
        Shader::compile(stage, self.target, name, &source)
    }
}

/// glslang 12 also declares the markers' instruction set as an extension, which validation rejects.
pub fn without_stray_extension(mut shader: Shader) -> Shader {
    const OP_EXTENSION_OF_8_WORDS: u32 = 8 << 16 | 10;
    let is_stray = |words: &[u32]| words[0] == OP_EXTENSION_OF_8_WORDS && words[1].to_le_bytes() == *b"NonS";
    if let Some(start) = shader.words.windows(2).position(is_stray) {
        shader.words.drain(start..start + 8);
    }
    shader
}

/// Conditions on `cell`, for the shaders that take one.
pub const IN_HOT: &str = "inside(cell, HOT)";
pub const IN_OTHER: &str = "inside(cell, OTHER)";
