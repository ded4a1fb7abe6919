//! Shaders that must not reach a driver.

use std::fs;

use crate::support::*;

#[test]
fn a_shader_that_does_not_fit_is_refused_with_the_cause() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let refused =
                |edits: &[_], phrases: &[_]| assert_fails(try_source(program, &edited(KERNEL, edits), &[]), phrases);
            refused(&[("binding = 1", "binding = 7")], &["new.comp", "set 0 binding 7", "0.0, 0.1, 0.2"]);
            refused(
                &[("readonly buffer Source { float source[]", "uniform Source { float source[4]")],
                &["set 0 binding 0", "UniformBuffer"],
            );
            refused(
                &[("source[]; }", "source[]; } all[2]"), ("= source[i]", "= all[1].source[i]")],
                &["set 0 binding 0", "array of 2"],
            );
            refused(&[("result[];", "result[1000];")], &["set 0 binding 1", "4000 bytes"]);
            refused(&[("uint count;", "uint count; uint more;")], &["8 bytes of push constants", "has 4"]);
            refused(&[("float SCALE = 1.0", "int SCALE = 1")], &["constant 1", "int32", "float32"]);
            refused(&[("TILE = 1", "TILE = 100000")], &["shared memory"]);
            refused(&[("uint x = i;", "uint x = nonsense;")], &["new.comp:16", "nonsense"]);
            assert_fails(
                try_source(program, &edited(KERNEL, &[]), &["--groups", "1,4000000000"]),
                &["maxComputeWorkGroupCount"],
            );
        }),
    );
}

#[test]
fn a_file_that_is_no_usable_module_is_refused() {
    plain().on_one_driver().run(
        twice,
        captured("0", |program| {
            let with = |name| compare(program, &["--with", name]);
            let mut shader = Shader::compute("other", KERNEL);
            write_module(program, "other.spv", &shader);
            assert_fails(with("other.spv"), &["\"scale\"", "\"other\"", "--entry"]);
            compare(program, &["--with", "other.spv", "--entry", "other"]).succeeded();

            // The last block loses its OpReturn.
            shader.words.remove(shader.words.len() - 2);
            write_module(program, "invalid.spv", &shader);
            assert_fails(with("invalid.spv"), &["invalid.spv", "not valid"]);
            fs::write(program.path("empty.comp"), "").unwrap();
            assert_fails(with("empty.comp"), &["empty.comp", "empty"]);
            assert_fails(with("absent.comp"), &["absent.comp", "check the path"]);
            fs::write(program.path("noise"), [0, 1, 2, 255]).unwrap();
            assert_fails(with("noise"), &["neither SPIR-V nor source"]);
            for flags in
                [&[][..], &["--sweep-define", "A=1"], &["--sweep", "0"], &["--with", "a", "--tolerance", "nan"]]
            {
                compare(program, flags).exited_with(2);
            }
        }),
    );
}
