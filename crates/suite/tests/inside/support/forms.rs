//! One GLSL source with `SP_BEGIN` and `SP_END`, compiled to each form of marker.

use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use super::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    /// `NonSemantic.ShaderProf.1`, from the header.
    Instructions,
    /// Calls to empty functions.
    Calls,
    /// vulkan-shader-profiler's. A stop names the result of a start, so both are in one function.
    Counters,
}

pub const FORMS: [Form; 3] = [Form::Instructions, Form::Calls, Form::Counters];

impl Bench<'_> {
    #[track_caller]
    pub fn marked(&self, form: Form, source: &str, flags: &[&str]) -> Vec<u8> {
        eprintln!("-- {form:?}");
        let compile = |source: &str| self.glsl_by(Path::new(""), source, flags);
        match form {
            Form::Instructions => compile(source),
            Form::Calls => compile(&with_calls(source)),
            Form::Counters => self.assembled(&with_counters(&self.disassembled(&compile(&with_calls(source))))),
        }
    }
}

fn with_calls(source: &str) -> String {
    let after_markers = ["SP_BEGIN(", "SP_END("].into_iter().flat_map(|marker| source.split(marker).skip(1));
    let names: BTreeSet<&str> = after_markers.map(|rest| rest.split_once(')').unwrap().0).collect();
    let functions: String =
        names.iter().map(|name| format!("void sp_begin_{name}() {{}} void sp_end_{name}() {{}}\n")).collect();
    format!(
        "#undef SP_BEGIN
        #undef SP_END
        #define SP_BEGIN(name) sp_begin_##name()
        #define SP_END(name) sp_end_##name()
        {functions}{source}"
    )
}

/// Turns the marker calls in a disassembly into counters. A stop takes the latest start of its name.
fn with_counters(disassembly: &str) -> String {
    let (mut text, mut strings) = (String::new(), BTreeSet::new());
    let mut starts = HashMap::new();
    for line in disassembly.lines() {
        let call = line.trim().split_once(" = OpFunctionCall %void %sp_");
        let marker = call.and_then(|(result, callee)| Some((result, callee.strip_suffix('_')?.split_once('_')?)));
        text += &match marker {
            Some((result, ("begin", name))) => {
                starts.insert(name, result);
                strings.insert(format!("%name_{name} = OpString \"{name}\"\n"));
                format!("{result} = OpExtInst %void %vksp 2 %name_{name}\n")
            }
            Some((result, (_, name))) => format!("{result} = OpExtInst %void %vksp 3 {}\n", starts[name]),
            None => format!("{line}\n"),
        };
    }
    let import = "OpExtension \"SPV_KHR_non_semantic_info\"\n%vksp = OpExtInstImport \"NonSemantic.VkspReflection.3\"";
    let first_import = text.lines().find(|line| line.contains("OpExtInstImport")).unwrap();
    text.replacen(first_import, &format!("{import}\n{first_import}"), 1).replacen(
        "OpSource ",
        &format!("{}OpSource ", String::from_iter(strings)),
        1,
    )
}
