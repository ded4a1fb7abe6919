//! Edits and selectors that `compare` refuses in a running program.

use crate::support::*;

#[test]
fn an_edit_that_does_not_fit_is_refused_by_name_before_the_driver_sees_it() {
    let with = |declaration: &str, statement| {
        paint_with(statement).replace("void main()", &format!("{declaration}\nvoid main()"))
    };
    let misfits = [
        ("paint", with("layout(set = 0, binding = 3) uniform U { vec4 tint; };", "colour *= tint;"), "set 0 binding 3"),
        (
            "paint",
            with("layout(push_constant) uniform P { vec4 tint; };", "colour *= tint;"),
            "bytes 0 to 16 of the push",
        ),
        (
            "paint",
            with("layout(location = 1) in vec4 tint;", "colour *= tint;"),
            "location 1, component 0, and the vertex shader corners",
        ),
        ("paint", paint_with("").replace("location = 0) out", "location = 1) out"), "which the attachment there takes"),
        ("paint", paint_with("colour.r = float(double(pose) / 3);"), "shaderFloat64"),
        ("corners", posed_vertex().replace("location = 0", "location = 2"), "which the fragment shader paint reads"),
    ];
    // The validation layer would speak up if any of them reached the driver.
    plain().on_one_driver().run(game, |program| {
        for (selector, source, reason) in &misfits {
            let outcome = program.endless().compare(selector, "misfit.glsl", source, &[]).exited_with(1);
            assert_says(&outcome.stderr, &["misfit.glsl: ", reason]);
        }
    });
}

#[test]
fn a_selector_that_matches_several_shaders_or_none_gets_a_list() {
    plain().on_one_driver().run(
        |gpu| {
            let (canvas, [corners, paint]) = (canvas(gpu), shaders());
            pipeline_of(&canvas, &[corners.clone(), fragment("other", &posed_fragment(STEPS, 3))]);
            play_pipeline(&canvas, pipeline_of(&canvas, &[corners, paint]));
        },
        |program| {
            let refusal = |selector| program.compare(selector, "new.frag", &paint_with(""), &[]).exited_with(1).stderr;
            assert_says(&refusal("fragment"), &["several shaders match", "other (fragment)", "paint (fragment)"]);
            assert_says(&refusal("nothing"), &["no shader matched", "corners (vertex)", "paint (fragment)"]);
            assert_says(&refusal("other"), &["made other, but did not run it"]);
        },
    );
}
