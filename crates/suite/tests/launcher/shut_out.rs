//! The ways in which a layer can be shut out. Each is overcome, or named.

use std::ffi::CString;
use std::{env, fs};

use serde_json::{Value, json};
use shaderprof_suite::prelude::*;

use crate::support::{ROUND, assert_says, case, dispatches, linger, rounds, shell, with_program};

const OURS: &str = "VK_LAYER_SHADER_PROFILER";

/// Uses the loader that comes with the driver, if one does. Chromium's is more recent than a system's.
fn with_drivers_loader(program: &Program) -> Program {
    program.with_variable("LD_LIBRARY_PATH", program.driver.manifest.parent().unwrap())
}

/// The program with a home of its own, in which `file` is one of the loader's.
fn configured(program: &Program, file: &str, contents: Value) -> Program {
    let path = program.path("home/.local/share/vulkan").join(file);
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, contents.to_string()).unwrap();
    let program = with_drivers_loader(program).with_variable("HOME", program.path("home"));
    program.with_variable("XDG_DATA_HOME", program.path("home/.local/share"))
}

fn with_override_layer(program: &Program, key: &str, value: Value) -> Program {
    let layer = json!({
        "name": "VK_LAYER_LUNARG_override",
        "type": "GLOBAL",
        "api_version": "1.3.0",
        "implementation_version": "1",
        "description": "A test's override layer",
        "component_layers": [],
        "disable_environment": { "NO_OVERRIDE": "1" },
        key: value,
    });
    configured(program, "implicit_layer.d/override.json", json!({ "file_format_version": "1.2.0", "layer": layer }))
}

/// The program does not insist on the validation layer, which these cases shut out too.
fn unvalidated(check: impl Fn(&Program)) {
    case().run_without_gpu(|setup| rounds(&Gpu::new(setup)), check);
}

#[test]
fn filters_and_changed_variables_are_overcome() {
    unvalidated(|program| {
        let program = &with_drivers_loader(program);
        for line in [
            "VK_LOADER_LAYERS_DISABLE='~all~' shaderprof record -o t -- ./app",
            r#"export VK_LOADER_LAYERS_DISABLE='*SHADER*'; eval "$(shaderprof env -o t)"; ./app"#,
            "shaderprof record -o t -- env VK_LOADER_LAYERS_DISABLE='~explicit~,~implicit~' ./app",
            "shaderprof record -o t -- env VK_INSTANCE_LAYERS= VK_LAYER_PATH=/nowhere ./app",
            "VK_IMPLICIT_LAYER_PATH=/nowhere shaderprof record -o t -- env VK_LAYER_PATH=/nowhere ./app",
        ] {
            shell(program, &format!("rm -f t; {line}")).succeeded();
            assert_eq!(dispatches(program, "t"), ROUND, "{line}");
        }
    });
}

#[test]
fn an_override_layers_paths_are_overcome_and_its_blacklist_is_named() {
    unvalidated(|program| {
        let narrowed = with_override_layer(program, "override_paths", json!([program.path("")]));
        let script = r#"shaderprof record -o t -- ./app; eval "$(shaderprof env -o t)"; ./app"#;
        shell(&narrowed, script).succeeded();
        assert_eq!(dispatches(program, "t"), 2 * ROUND);

        let barred = with_override_layer(program, "blacklisted_layers", json!([OURS]));
        let cause =
            format!("override.json has {OURS} on its blacklist; close Vulkan Configurator, or set NO_OVERRIDE=1");
        assert_says(&shell(&barred, "watched shaderprof record -o t -- ./app").exited_with(1), &cause);
        assert_says(&shell(&barred, "shaderprof env").succeeded(), &cause);
        shell(&barred, "NO_OVERRIDE=1 shaderprof record -o t -- ./app").succeeded();
    });
}

#[test]
fn doctor_tries_the_layer_and_names_what_shuts_it_out() {
    with_program(|program| {
        let healthy = program.shaderprof(&["doctor", "--json"]).succeeded().json();
        assert_eq!((&healthy["layer_loads"], &healthy["obstacles"]), (&json!(true), &json!([])));
        assert!(healthy["layer_needs"].as_str().unwrap().contains("glibc 2."), "{healthy}");

        let barred = with_override_layer(program, "blacklisted_layers", json!([OURS]));
        let findings = barred.shaderprof(&["doctor", "--json"]).exited_with(1).json();
        assert_eq!(findings["layer_loads"], false);
        assert!(findings["obstacles"][0].as_str().unwrap().contains("blacklist"), "{findings}");
    });
}

#[test]
fn a_settings_file_is_named() {
    unvalidated(|program| {
        let others = json!({ "control": "unordered_layer_location" });
        let settings = |layers: Value| {
            let entries = json!([{ "app_keys": ["/another/program"], "layers": [others] }, { "layers": layers }]);
            let contents = json!({ "file_format_version": "1.0.0", "settings_array": entries });
            configured(program, "loader_settings.d/vk_loader_settings.json", contents)
        };
        let off = json!({ "name": OURS, "path": "/anywhere", "control": "off" });
        for (layers, cause) in [(json!([]), "allows only the layers that it lists"), (json!([off, others]), "off")] {
            let program = settings(layers);
            let warned = shell(&program, "shaderprof env").succeeded();
            let recorded = shell(&program, "watched shaderprof record -o t -- ./app");
            // An old loader does not read the file.
            for outcome in [&warned].into_iter().chain((!recorded.status.success()).then_some(&recorded)) {
                assert_says(outcome, "vk_loader_settings.json");
                assert_says(outcome, cause);
            }
        }
        let script = "shaderprof env; VK_LOADER_LAYERS_DISABLE='~all~' shaderprof record -o t -- ./app";
        let open = shell(&settings(json!([others])), script).succeeded();
        assert!(!open.stderr.contains("settings"), "{open}");
    });
}

#[test]
fn a_cleared_environment_is_named() {
    case().on_one_driver().run_without_gpu(
        |setup| {
            if let Ok(starts) = env::var("CLEAR") {
                let is_kept =
                    |name: &str| ["VK_DRIVER", "VK_ICD", "SHADERPROF_TEST"].iter().any(|kept| name.starts_with(kept));
                let is_ours = |name: &str| starts.split(',').any(|start| name.starts_with(start));
                for (name, _) in env::vars().filter(|(name, _)| is_ours(name) && !is_kept(name)) {
                    // SAFETY: the test runner's other thread only waits for this one.
                    unsafe { env::remove_var(name) };
                }
            }
            rounds(&Gpu::new(setup));
        },
        |program| {
            let script = r#"
                kept=$(env | grep -E '^(SHADERPROF_TEST_(CASE|OUTPUT)|VK_DRIVER|VK_ICD)')
                watched shaderprof record -- env -i $kept PATH="$PATH" LINGER=1 ./app"#;
            let outside = shell(program, script).exited_with(1);
            assert_says(&outside, "was started without shaderprof's environment variables");
            let inside = shell(program, "CLEAR=VK_,XDG_ watched shaderprof record -- ./app").exited_with(1);
            assert_says(&inside, "cleared or changed its own environment variables");
            let only_ours = shell(program, "CLEAR=SHADERPROF_ watched shaderprof record -- ./app").exited_with(1);
            assert_says(&only_ours, "the layer loaded, but saw no GPU work");
            assert_says(&only_ours, "removed or changed the SHADERPROF_* variables");
        },
    );
}

#[test]
fn a_process_that_sets_its_title_is_not_taken_for_one_without_the_variables() {
    with_program(|program| {
        // The launcher first sees the forked process after the title has been set.
        let script = r#"
            watched shaderprof record -- perl -e '
                $0 = "title";
                if (fork) { wait; exit }
                open my $file, ">lingering";
                select undef, undef, undef, 0.02 while -e "lingering" and not -e "seen"'"#;
        let outcome = shell(program, script).exited_with(1);
        assert_says(&outcome, "never loaded");
        assert!(!outcome.stderr.contains("started without"), "{outcome}");
    });
}

#[test]
fn a_driver_that_is_opened_directly_is_named() {
    case().run_without_gpu(
        |_| {
            let manifest = std::path::PathBuf::from(env::var_os("VK_DRIVER_FILES").unwrap());
            let description: Value = serde_json::from_slice(&fs::read(&manifest).unwrap()).unwrap();
            let library = description["ICD"]["library_path"].as_str().unwrap();
            let path = if library.contains('/') { manifest.with_file_name("").join(library) } else { library.into() };
            let path = CString::new(path.into_os_string().into_encoded_bytes()).unwrap();
            // SAFETY: the path is a C string, and a driver may be loaded by anyone.
            assert!(!unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY) }.is_null());
            output(b"opened");
            linger();
        },
        |program| {
            let outcome = shell(program, "watched shaderprof record -- ./app").exited_with(1);
            assert_says(&outcome, "directly, without the Vulkan loader");
        },
    );
}

#[test]
fn a_program_that_uses_another_api_is_named_but_not_its_display_server() {
    with_program(|program| {
        for (name, is_named) in [("game", true), ("Xvfb", false)] {
            let script = format!(
                r#"echo 'int nothing;' >empty.c; cc -shared empty.c -o libGL.so; cp "$BASH" {name}
                watched shaderprof record -- env LD_PRELOAD=./libGL.so \
                    ./{name} -c 'unset LD_PRELOAD; touch lingering; wait_for seen'"#
            );
            let outcome = shell(program, &script).exited_with(1);
            assert_says(&outcome, "never loaded");
            assert_eq!(outcome.stderr.contains(&format!("{name} uses OpenGL")), is_named, "{outcome}");
        }
    });
}

#[test]
fn an_instance_that_cannot_be_created_is_named() {
    case().on_one_driver().run_without_gpu(
        |_| {
            let loader = validated!(vulkanalia::loader::LibloadingLoader::new(vulkanalia::loader::LIBRARY)).unwrap();
            let entry = validated!(Entry::new(loader)).unwrap();
            let info = vk::InstanceCreateInfo::default();
            output(&[validated!(entry.create_instance(&info, None)).is_ok().into()]);
        },
        |program| {
            // A layer below ours answers every call with VK_ERROR_INITIALIZATION_FAILED.
            let script = r#"
                echo 'static int refuse(void) { return -3; }
                    void *lookup(void *instance, const char *name) { return refuse; }' >refusing.c
                cc -shared -fPIC refusing.c -o refusing.so
                VK_LAYER_PATH=$PWD/refusing.json VK_INSTANCE_LAYERS=VK_LAYER_TEST_refusing shaderprof record -- ./app"#;
            let layer = json!({
                "name": "VK_LAYER_TEST_refusing",
                "type": "GLOBAL",
                "library_path": "./refusing.so",
                "api_version": "1.3.0",
                "implementation_version": "1",
                "description": "Fails every call",
                "functions": { "vkGetInstanceProcAddr": "lookup" },
            });
            let manifest = json!({ "file_format_version": "1.0.0", "layer": layer });
            fs::write(program.path("refusing.json"), manifest.to_string()).unwrap();
            let outcome = shell(program, script).exited_with(1);
            assert_says(&outcome, "the layer loaded, but saw no GPU work: vkCreateInstance failed");
        },
    );
}

#[test]
fn an_executable_that_the_layer_does_not_fit_is_named() {
    with_program(|program| {
        // The header of an executable for the 386, which is all that is looked at.
        let mut header = b"\x7fELF\x01\x01\x01".to_vec();
        header.resize(16, 0);
        header.extend([2, 0, 3, 0, 1]);
        header.resize(64, 0);
        fs::write(program.path("game"), header).unwrap();
        let outcome = shell(program, "chmod +x game; fails shaderprof record -- sh -c './game --windowed'");
        assert_says(&outcome.succeeded(), "game is a 32-bit program");

        // A program whose dynamic linker lies beside a C library of 2012.
        let script = r#"
            mkdir old; touch old/ld.so
            echo 'GLIBC_2.17 { global: *; };' >versions
            echo 'int main(void) { return 0; }' >empty.c
            cc -shared -nostdlib empty.c -Wl,--version-script=versions -o old/libc.so.6
            cc empty.c -Wl,--dynamic-linker="$PWD/old/ld.so" -o aged
            fails shaderprof record -- env ./aged"#;
        assert_says(&shell(program, script).succeeded(), "aged runs on glibc 2.17, a C library that is too old");

        // Root may give a file to any group, and others only to one of their own.
        let script = r#"
            cc empty.c -o privileged
            group=$(id -G | tr ' ' '\n' | grep -vx "$(id -g)" | head -1)
            chgrp "${group:-1}" privileged || exit 77
            chmod g+s privileged
            shaderprof record -- ./privileged"#;
        match shell(program, script) {
            outcome if outcome.status.code() == Some(77) => shaderprof_suite::skip("no setgid file can be made"),
            outcome => assert_says(&outcome.exited_with(1), "privileged is setgid, and with elevated privileges"),
        }
    });
}
