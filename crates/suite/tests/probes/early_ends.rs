//! Counts of the code that follows a call which may not return.

use shaderprof_suite::prelude::*;

use crate::support::checks::{zone, zones};
use crate::support::glsl::{Dialect, MARKED};
use crate::support::painting::paint_once;
use crate::support::{CELLS, HOT, OTHER, Probing, plain_case};

type Vulkan13 = vk::PhysicalDeviceVulkan13Features;

/// In one block of `main`, `OTHER` leaves in a call, `whole` begins, `HOT` leaves two calls deep, and `hot` begins.
fn leaving_by(dialect: Dialect, statement: &str) -> Shader {
    let body = format!(
        "layout(location = 0) out vec4 colour;
        void leave(uvec4 rect) {{ if (inside(uvec2(gl_FragCoord.xy), rect)) {statement}; }}
        void leave_hot() {{ leave(HOT); }}
        void main() {{
            colour = vec4(0.25);
            leave(OTHER);
            BEGIN(whole);
            leave_hot();
            BEGIN(hot);
            colour = gl_FragCoord / 64;
            END(hot);
            END(whole);
        }}"
    );
    dialect.compile(vk::ShaderStageFlags::FRAGMENT, "painter", &body)
}

#[test]
fn code_after_a_call_counts_only_the_fragments_that_came_back() {
    let with = |feature| Case::new(Setup::vulkan(1, 3).feature::<Vulkan13>(feature));
    let demoting = Dialect { header: "#extension GL_EXT_demote_to_helper_invocation : require", ..MARKED };
    let terminating = Dialect { header: "#extension GL_EXT_terminate_invocation : require", ..MARKED };
    for (case, dialect, statement) in [
        (plain_case(), MARKED, "discard"),
        (with(|f| &mut f.shader_terminate_invocation), terminating, "terminateInvocation"),
        (with(|f| &mut f.shader_demote_to_helper_invocation), demoting, "demote"),
    ] {
        case.probe(
            |gpu| paint_once(gpu, leaving_by(dialect, statement)),
            |program| {
                let report = zones(program);
                let counts = ["whole", "hot"].map(|name| zone(report.shader("painter"), name).1);
                assert_eq!(counts, [CELLS - OTHER.area(), CELLS - OTHER.area() - HOT.area()], "{statement}");
            },
        );
    }
}
