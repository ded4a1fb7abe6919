//! The instructions that the headers for DXC and rust-gpu are meant to emit. Neither compiler runs here.

use std::fs;

use crate::support::*;

/// Odd invocations triple their word between `BEGIN` and `END`. `IMPORT` defines `%set`.
const TEMPLATE: &str = include_str!("intended.spvasm");

#[track_caller]
fn check_filled(bench: &Bench, parts: &[(&str, String)], name: &str) {
    let text =
        parts.iter().fold(TEMPLATE.to_owned(), |text, (place, part)| text.replace(&format!("; {place}\n"), part));
    let module = bench.assembled(&text);
    assert!(bench.output_of(&module) == bench.output_of(&bench.assembled(TEMPLATE)));
    assert_counts(&bench.zones(&module), &[(name, N / 2)]);
}

/// The text between the first `before` and the next `after`.
#[track_caller]
fn between<'a>(text: &'a str, before: &str, after: &str) -> &'a str {
    let inside = text.split_once(before).and_then(|(_, rest)| rest.split_once(after));
    inside.unwrap_or_else(|| panic!("no {before}...{after} in {text}")).0
}

#[test]
fn hlsl_for_dxc() {
    on_each_driver(|bench| {
        bench.write("use.hlsl", "#include \"shaderprof.hlsl\"\nSP_BEGIN(triple); SP_END(triple);");
        let expand = |flags: &[&str]| {
            let fixed = ["-E", "-P", "-x", "c", "-I", &bench.headers(), "use.hlsl"];
            bench.tool("cc", &[&fixed, flags].concat()).succeeded().stdout
        };
        assert!(!expand(&[]).contains("sp_") && !expand(&["-D__spirv__", "-DSP_DISABLE"]).contains("sp_"));

        let text = expand(&["-D__spirv__"]);
        let attribute = |function: &str| {
            let before = text.split_once(&format!("void {function}([[vk::ext_reference]] uint")).unwrap().0;
            between(&before[before.rfind("[[vk::").unwrap()..], "ext_instruction(", ")").split_once(", ").unwrap()
        };
        let marker = |function: &str| {
            let number = attribute(function).0;
            format!(
                "%{function}_member = OpAccessChain %to_local %typed %zero
                %{function} = OpExtInst %void %set {number} %{function}_variable %{function}_member\n"
            )
        };
        let import = format!(
            "OpExtension {}\n%set = OpExtInstImport {}\n",
            between(&text, "ext_extension(", ")"),
            attribute("sp_marker_begin").1
        );
        let (variable, type_) = (between(&text, "sp_marker_begin(sp", ","), between(&text, "struct ", " "));
        let variable_names =
            ["begin", "end"].map(|side| format!("OpName %sp_marker_{side}_variable \"sp{variable}\"\n")).concat();
        // Once the optimiser has inlined the function, only the type has a name.
        for names in [variable_names, format!("OpName %Typed \"{type_}\"\n")] {
            let parts = [
                ("IMPORT", import.clone()),
                ("NAMES", names),
                ("BEGIN", marker("sp_marker_begin")),
                ("END", marker("sp_marker_end")),
            ];
            check_filled(bench, &parts, "triple");
        }
    });
}

#[test]
fn rust_for_rust_gpu() {
    on_each_driver(|bench| {
        let header = fs::read_to_string(format!("{}/shaderprof.rs", bench.headers())).unwrap();
        let user = "#[macro_use] mod shaderprof; pub fn main() { sp_begin!(triple); sp_end!(triple); }";
        bench.write("shaderprof.rs", &header);
        bench.write("library.rs", format!("#![no_std] #![deny(warnings)] {user}"));
        bench.tool("rustc", &["--edition=2021", "--crate-type=lib", "--emit=metadata", "library.rs"]).succeeded();

        // The same macros, printing the lines that they would give to the assembler.
        bench.write("shaderprof.rs", header.replace("target_arch = \"spirv\"", "unix").replace("::core::arch::", ""));
        let printer = "macro_rules! asm { ($($line:expr,)*) => { $(println!(\"{}\", $line);)* }; }";
        bench.write("printer.rs", format!("{printer} {user}"));
        bench.tool("rustc", &["--edition=2021", "printer.rs"]).succeeded();
        let printed = bench.tool(bench.program.path("printer"), &[]).succeeded().stdout;

        let lines: Vec<&str> = printed.lines().collect();
        let [_, import, string, begin, _, end_import, end_string, end] = lines[..] else { panic!("{printed}") };
        assert_eq!(import, end_import);
        let parts = [
            ("IMPORT", format!("OpExtension \"SPV_KHR_non_semantic_info\"\n{import}\n")),
            // Names are local to each `asm!`.
            ("NAMES", format!("{string}\n{}\n", end_string.replace("%name", "%end_name"))),
            ("BEGIN", format!("{begin}\n")),
            ("END", format!("{}\n", end.replace("%name", "%end_name").replace("%marker", "%end_marker"))),
        ];
        check_filled(bench, &parts, "triple");
    });
}
