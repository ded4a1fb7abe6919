//! Compiles WGSL with naga, as the module that it replaces was compiled.
//!
//! wgpu asks naga for checks that depend on the device and on the program. They can be a third of a kernel's time, so an
//! edit that lacked them would look faster than it is.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow, bail};
use naga::back::{PipelineConstants, pipeline_constants, spv};
use naga::proc::{BoundsCheckPolicies, BoundsCheckPolicy};
use naga::valid::{Capabilities, ModuleInfo, ValidationFlags, Validator};
use naga::{GlobalVariable, Handle, ResourceBinding, ShaderStage};
use shaderprof_base::Stage;
use shaderprof_spirv::{Generator, Module, SafetyChecks, Zeroing};

use super::options::{EditedShader, Purpose, Replaced};

fn does_not_compile(messages: String) -> anyhow::Error {
    anyhow!("it does not compile. naga says:\n{}", messages.trim())
}

/// `minor` is that of the newest SPIR-V version that the target takes.
pub fn compile(
    shader: &EditedShader,
    text: &str,
    old: &Replaced,
    purpose: Purpose,
    minor: u8,
    notes: &mut Vec<String>,
) -> Result<Module> {
    let file_name = &*shader.path.to_string_lossy();
    let module = naga::front::wgsl::parse_str(text)
        .map_err(|error| does_not_compile(error.emit_to_string_with_path(text, file_name)))?;
    let info = Validator::new(ValidationFlags::all(), Capabilities::all()).validate(&module);
    let info = info.map_err(|error| does_not_compile(error.emit_to_string_with_path(text, file_name)))?;

    let pipeline = entry_point(&module, shader, old)?;
    let (declared, used) = (bindings(&module, |_| true), used_bindings(&module, &info, &pipeline));
    let (constants, entry) =
        (overrides(&module, &shader.defines, notes)?, (pipeline.shader_stage, &*pipeline.entry_point));
    let (module, info) = pipeline_constants::process_overrides(&module, &info, Some(entry), &constants)
        .map_err(|error| anyhow!("{}; give each override that has no default its value with -D", error))?;

    let mut options = options_like(old, minor);
    options.binding_map = binding_map(&declared, &used, old)?;
    if purpose == Purpose::Lines {
        options.flags |= spv::WriterFlags::DEBUG;
        options.debug_info =
            Some(spv::DebugInfo { source_code: text, file_name, language: spv::SourceLanguage::Unknown });
    }
    let words = spv::write_vec(&module, &info, &options, Some(&pipeline))
        .map_err(|error| does_not_compile(error.to_string()))?;
    Ok(Module::parse(&Vec::from_iter(words.into_iter().flat_map(u32::to_le_bytes)))?)
}

fn entry_point(module: &naga::Module, shader: &EditedShader, old: &Replaced) -> Result<spv::PipelineOptions> {
    let shader_stage = match old.stage {
        Stage::Compute => ShaderStage::Compute,
        Stage::Vertex => ShaderStage::Vertex,
        Stage::Fragment => ShaderStage::Fragment,
        Stage::Task => ShaderStage::Task,
        Stage::Mesh => ShaderStage::Mesh,
        other => bail!("it is WGSL, which cannot replace a {other} shader; give GLSL, Slang or a .spv file"),
    };
    let names = module.entry_points.iter().filter(|entry| entry.stage == shader_stage).map(|entry| entry.name.clone());
    Ok(spv::PipelineOptions { shader_stage, entry_point: old.choose_entry_point(shader, names.collect())? })
}

/// WGSL has no macros, so `-D` sets overrides. wgpu builds their values into the module, where they cannot be read back.
fn overrides(module: &naga::Module, defines: &[String], notes: &mut Vec<String>) -> Result<PipelineConstants> {
    let (mut constants, mut unset) = (PipelineConstants::default(), BTreeMap::new());
    for (_, own) in module.overrides.iter() {
        unset.extend(own.name.as_deref().map(|name| (name, own.id.map_or(name.into(), |id| id.to_string()))));
    }
    let all = unset.clone();
    for define in defines {
        let (name, text) = define.split_once('=').unwrap_or((define, "1"));
        let key = all.get(name).with_context(|| {
            format!("it is WGSL, which has no macros, and it has no override {name}; declare one, or leave that out")
        })?;
        let value = text.parse::<bool>().map(f64::from).or(text.trim_end_matches(['u', 'i', 'f', 'h']).parse());
        constants.insert(
            key.clone(),
            value.with_context(|| format!("its override {name} cannot be {text:?}; give a number"))?,
        );
        unset.remove(name);
    }
    if !unset.is_empty() {
        let names = Vec::from_iter(unset.into_keys()).join(", ");
        notes.push(format!(
            "These overrides have their defaults: {names}. If the program sets one, give its value with -D."
        ));
    }
    Ok(constants)
}

/// Where the old module does not show a setting, it is what wgpu chooses on such a device.
fn options_like(old: &Replaced, minor: u8) -> spv::Options<'static> {
    let is_naga = old.module.generator() == Generator::Naga;
    let checks = if is_naga { old.module.safety_checks() } else { SafetyChecks::default() };
    let has = |feature: &str| old.features.iter().any(|enabled| enabled == feature);
    // A program that trusts its shaders turns all the checks off together.
    let is_checked = [checks.clamps_others, checks.bounds_loops].into_iter().flatten().next().unwrap_or(true);
    let policy = |shown: Option<bool>, usual: bool| match shown.unwrap_or(usual && is_checked) {
        true => BoundsCheckPolicy::Restrict,
        false => BoundsCheckPolicy::Unchecked,
    };
    // wgpu leaves these to a driver that has the feature, and what then looks like its clamp is the author's own.
    let unless_robust = |shown, features: &[&str]| if features.iter().copied().any(has) { Some(false) } else { shown };
    let by_driver = has("shaderZeroInitializeWorkgroupMemory");
    let mut flags = spv::WriterFlags::LABEL_VARYINGS;
    flags.set(spv::WriterFlags::FORCE_POINT_SIZE, checks.gives_point_size);
    spv::Options {
        lang_version: (1, if is_naga { old.module.version.1.min(minor) } else { minor }),
        flags,
        bounds_check_policies: BoundsCheckPolicies {
            index: policy(checks.clamps_others, true),
            buffer: policy(unless_robust(checks.clamps_buffers, &["robustBufferAccess2"]), is_naga),
            image_load: policy(
                unless_robust(checks.clamps_texels, &["robustImageAccess", "robustImageAccess2"]),
                is_naga,
            ),
            binding_array: BoundsCheckPolicy::Unchecked,
        },
        zero_initialize_workgroup_memory: match checks.shared_memory {
            Some(Zeroing::Nothing) => spv::ZeroInitializeWorkgroupMemoryMode::None,
            Some(Zeroing::Driver) => spv::ZeroInitializeWorkgroupMemoryMode::Native,
            None if by_driver => spv::ZeroInitializeWorkgroupMemoryMode::Native,
            Some(Zeroing::Shader) | None => spv::ZeroInitializeWorkgroupMemoryMode::Polyfill,
        },
        force_loop_bounding: checks.bounds_loops.unwrap_or(is_checked),
        emit_int_div_checks: checks.guards_divisions.unwrap_or(true),
        ..spv::Options::default()
    }
}

fn bindings(module: &naga::Module, is_wanted: impl Fn(Handle<GlobalVariable>) -> bool) -> BTreeSet<ResourceBinding> {
    let wanted = module.global_variables.iter().filter(|&(handle, _)| is_wanted(handle));
    wanted.filter_map(|(_, variable)| variable.binding).collect()
}

fn used_bindings(
    module: &naga::Module,
    info: &ModuleInfo,
    pipeline: &spv::PipelineOptions,
) -> BTreeSet<ResourceBinding> {
    let is_chosen =
        |entry: &naga::EntryPoint| (entry.stage, &entry.name) == (pipeline.shader_stage, &pipeline.entry_point);
    let entry = module.entry_points.iter().position(is_chosen).map(|index| info.get_entry_point(index));
    bindings(module, |handle| entry.is_some_and(|entry| !entry[handle].is_empty()))
}

/// wgpu numbers the bindings of each layout from 0, whatever the source says. The layout is not known, so the source's
/// bindings are matched with those that the old module uses.
fn binding_map(
    declared: &BTreeSet<ResourceBinding>,
    used: &BTreeSet<ResourceBinding>,
    old: &Replaced,
) -> Result<spv::BindingMap> {
    let resources = old.module.resources(&old.module.entry_point(old.stage, old.entry_point)?);
    let mut map = spv::BindingMap::default();
    for group in BTreeSet::from_iter(used.iter().map(|own| own.group))
        .into_iter()
        .filter(|_| old.module.generator() == Generator::Naga)
    {
        let numbers = |all: &BTreeSet<ResourceBinding>| {
            Vec::from_iter(all.iter().filter(|own| own.group == group).map(|own| own.binding))
        };
        let held = BTreeSet::from_iter(resources.iter().filter(|own| own.set == group).map(|own| own.binding));
        for (binding, number) in renumber(&numbers(declared), &numbers(used), &Vec::from_iter(held)) {
            let info = spv::BindingInfo { descriptor_set: group, binding: number, ..Default::default() };
            map.insert(ResourceBinding { group, binding }, info);
        }
    }
    Ok(map)
}

/// Pairs bindings of the source with those that are `held`. All three lists are sorted.
fn renumber(declared: &[u32], used: &[u32], held: &[u32]) -> Vec<(u32, u32)> {
    let in_order = |own: &[u32]| Vec::from_iter(own.iter().copied().zip(held.iter().copied()));
    let ranks = Vec::from_iter(declared.iter().copied().zip(0..).filter(|(binding, _)| used.contains(binding)));
    if used.len() == held.len() {
        in_order(used)
    } else if declared.len() == held.len() {
        in_order(declared)
    } else if ranks.iter().all(|(_, rank)| held.contains(rank)) {
        ranks
    } else {
        Vec::new()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bindings_follow_the_old_modules_numbers_also_when_the_edit_drops_one() {
        assert_eq!(renumber(&[2, 5, 9], &[2, 9], &[0, 1]), [(2, 0), (9, 1)]);
        assert_eq!(renumber(&[2, 5, 9], &[2, 9], &[0, 1, 2]), [(2, 0), (5, 1), (9, 2)]);
        assert_eq!(renumber(&[1, 2, 5, 9], &[9], &[0, 3]), [(9, 3)]);
        assert_eq!(renumber(&[0, 1, 7], &[0, 1, 7], &[0, 1]), []);
    }
}
