//! Checks that an edited shader can take another's place in the running program. A driver may crash on one that cannot.
//!
//! Whatever the old shader already did is allowed, since the program ran with it.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, bail};
use shaderprof_base::{Stage, volume};
use shaderprof_capture::{DescriptorKind, Shader};
use shaderprof_launch::swap::{Layout, SeenShader, Usage, UsedDevice};
use shaderprof_spirv::{EntryPoint, Module, ResourceKind, Scalar, Varying, Version};
use vulkanalia::vk;

use crate::compare::replacement::check_constants;

/// The stages of a draw, in the order in which they pass values on.
const DRAW_ORDER: [Stage; 7] = {
    use Stage::*;
    [Vertex, TessellationControl, TessellationEvaluation, Geometry, Task, Mesh, Fragment]
};

/// The program's modules, by their hashes. A shader that was made from a driver's binary has none that can be read.
#[derive(Default)]
pub struct Modules(pub HashMap<[u8; 16], Option<Module>>);

impl Modules {
    pub fn get(&self, shader: &SeenShader) -> Result<&Module> {
        self.0.get(&shader.module).and_then(Option::as_ref).with_context(|| {
            format!(
                "the program made its {} shader {} from a driver's binary or an identifier, so there is no SPIR-V; \
                 clear its shader cache, and try again",
                shader.stage, shader.name
            )
        })
    }
}

/// A module under the specialization that the program gives a stage.
struct Specialized {
    module: Module,
    entry: EntryPoint,
    stage: Stage,
}

impl Specialized {
    fn new(module: &Module, place: &SeenShader) -> Result<Self> {
        let settings = Shader { specialization: place.specialization.clone(), ..Shader::default() };
        let module = module.specialized(|id| settings.constant(id));
        Ok(Self { entry: module.entry_point(place.stage, &place.entry_point)?, module, stage: place.stage })
    }

    fn inputs(&self) -> Components {
        components(self.module.inputs(&self.entry, self.stage))
    }

    fn outputs(&self) -> Components {
        components(self.module.outputs(&self.entry, self.stage))
    }
}

/// The type at each location and component.
type Components = BTreeMap<(u32, u32), Scalar>;

fn components(varyings: Vec<Varying>) -> Components {
    let each = |varying: Varying| {
        (0..varying.components.min(4)).map(move |part| ((varying.location, varying.component + part), varying.scalar))
    };
    varyings.into_iter().flat_map(each).collect()
}

/// Gives notes on what fits but may surprise.
pub fn check(usage: &Usage, edited: &Module, modules: &Modules) -> Result<Vec<String>> {
    let own = modules.get(&usage.shader)?;
    check_constants(&usage.shader.specialization, own, edited, "the program")?;
    let (old, new) = (Specialized::new(own, &usage.shader)?, Specialized::new(edited, &usage.shader)?);
    if new.module.has_empty_array() {
        bail!("an array in it has a length below 1 under the program's specialization");
    }
    check_device(&usage.device, &old, &new)?;
    check_push_constants(usage.layout.as_ref(), &old, &new)?;
    check_bindings(usage.layout.as_ref(), &old, &new)?;
    check_neighbours(usage, modules, &old, &new)?;
    check_payloads(&old, &new)?;

    let [old_size, new_size] = [&old, &new].map(|shader| shader.module.local_size(&shader.entry, |_| None));
    let resized = "The workgroup's size has changed, and the program still dispatches as many of them.";
    Ok(Vec::from_iter((old_size != new_size).then(|| resized.into())))
}

fn check_device(device: &UsedDevice, old: &Specialized, new: &Specialized) -> Result<()> {
    let by_extension = if device.extensions.iter().any(|name| name == "VK_KHR_spirv_1_4") { 4 } else { 0 };
    let newest = [0, 3, 5].get(device.minor as usize).copied().unwrap_or(6).max(by_extension);
    let newest = Version(1, newest).max(old.module.version);
    if new.module.version > newest {
        let (Version(_, minor), vulkan) = (new.module.version, device.minor.min(3));
        bail!("it is SPIR-V 1.{minor}, and the program uses Vulkan 1.{vulkan}; compile it for vulkan1.{vulkan}");
    }
    for capability in new.module.capabilities().filter(|new| old.module.capabilities().all(|old| old != *new)) {
        let features = shaderprof_replay::enabling_features(capability);
        if let Some(first) = features.first().filter(|_| !device.features.iter().any(|on| features.contains(&&**on))) {
            bail!(
                "it needs the feature {first} for {capability:?}, and the program has not turned that on; do without it"
            );
        }
    }
    if new.stage == Stage::Compute {
        let invocations = new.module.local_size(&new.entry, |_| None).map_or(1, volume);
        if !(1..=device.max_invocations.into()).contains(&invocations) {
            bail!("its workgroup has {invocations} invocations; give it 1 to {}", device.max_invocations);
        }
        let shared = new.module.shared_bytes(&new.entry);
        if shared > device.max_shared_bytes.into() {
            bail!("it has {shared} bytes of shared memory, and the device has {}", device.max_shared_bytes);
        }
    }
    Ok(())
}

fn check_push_constants(layout: Option<&Layout>, old: &Specialized, new: &Specialized) -> Result<()> {
    let range = |shader: &Specialized| {
        let start = shader.module.push_constant_start(&shader.entry)?;
        Some([start, shader.module.push_constant_extent(&shader.entry).unwrap_or(start)])
    };
    let Some([start, end]) = range(new) else { return Ok(()) };
    let offered = layout.and_then(|layout| layout.push_constants);
    if [offered, range(old)].into_iter().flatten().any(|[first, last]| first <= start && end <= last) {
        return Ok(());
    }
    let offered = offered.map_or("none".into(), |[start, end]| format!("bytes {start} to {end}"));
    bail!(
        "it declares bytes {start} to {end} of the push constants, and the pipeline's layout gives the {} stage \
         {offered}; declare no more than those",
        new.stage
    )
}

fn check_bindings(layout: Option<&Layout>, old: &Specialized, new: &Specialized) -> Result<()> {
    let offered = |set, number| layout?.bindings.iter().find(|own| (own.set, own.binding) == (set, number));
    let before = old.module.resources(&old.entry);
    for resource in new.module.resources(&new.entry) {
        let (set, binding, kind) = (resource.set, resource.binding, resource.kind);
        let serves = |raw: i32| match vk::DescriptorType::from_raw(raw) {
            vk::DescriptorType::MUTABLE_EXT => true,
            vk::DescriptorType::ACCELERATION_STRUCTURE_KHR => kind == ResourceKind::AccelerationStructure,
            _ => DescriptorKind::from_raw(raw).is_some_and(|held| held.serves(kind)),
        };
        match offered(set, binding) {
            _ if before.iter().any(|old| (old.set, old.binding, old.kind) == (set, binding, kind)) => {}
            Some(held) if serves(held.kind) => {}
            Some(held) => bail!(
                "it uses set {set} binding {binding} as a {kind:?}, and the pipeline's layout has a {:?} there; declare \
                 it as that",
                vk::DescriptorType::from_raw(held.kind)
            ),
            None => {
                const LISTED: usize = 32;
                let names = layout.iter().flat_map(|layout| &layout.bindings).take(LISTED);
                let names: Vec<_> = names.map(|own| format!("{}.{}", own.set, own.binding)).collect();
                bail!(
                    "it uses set {set} binding {binding}, which the pipeline's layout does not give the {} stage; that has {}",
                    new.stage,
                    if names.is_empty() { "none".into() } else { names.join(", ") }
                );
            }
        }
    }
    let before = old.module.descriptor_variables(&old.entry);
    for variable in new.module.descriptor_variables(&new.entry) {
        let (set, binding) = (variable.set, variable.binding);
        let before: Vec<_> = before.iter().filter(|old| (old.set, old.binding) == (set, binding)).collect();
        let held = offered(set, binding).map_or(0, |held| held.count.into());
        if let Some(count) =
            variable.count.filter(|&count| count > held && before.iter().all(|old| old.count < Some(count)))
        {
            bail!(
                "it declares set {set} binding {binding} as an array of {count}, and the pipeline's layout has {held}"
            );
        }
        let shapes: Vec<String> = before.iter().filter_map(|old| Some(old.image?.shape())).collect();
        if let Some((shape, held)) =
            variable.image.map(|image| image.shape()).filter(|shape| !shapes.contains(shape)).zip(shapes.first())
        {
            bail!(
                "it declares set {set} binding {binding} as {shape}, and the program binds {held}; declare it as that"
            );
        }
    }
    Ok(())
}

fn check_neighbours(usage: &Usage, modules: &Modules, old: &Specialized, new: &Specialized) -> Result<()> {
    let Some(place) = DRAW_ORDER.iter().position(|&stage| stage == new.stage) else { return Ok(()) };
    let nearest = |stages: &mut dyn Iterator<Item = &Stage>| {
        let other = stages.flat_map(|&stage| usage.others.iter().find(|other| other.stage == stage)).next();
        other.map(|other| Ok::<_, anyhow::Error>((other, Specialized::new(modules.get(other)?, other)?))).transpose()
    };
    let (previous, next) =
        (nearest(&mut DRAW_ORDER[..place].iter().rev())?, nearest(&mut DRAW_ORDER[place + 1..].iter())?);
    let title = |shader: &SeenShader| format!("the {} shader {}", shader.stage, shader.name);

    let (had, written) = (old.inputs(), previous.as_ref().map(|(_, previous)| previous.outputs()).unwrap_or_default());
    for (place @ (location, component), scalar) in new.inputs() {
        if had.get(&place) != Some(&scalar) && written.get(&place) != Some(&scalar) {
            let giver =
                previous.as_ref().map_or("the old shader reads".into(), |(shader, _)| title(shader) + " writes");
            let given = written.get(&place).or(had.get(&place)).map_or("nothing".into(), |given| format!("a {given}"));
            bail!(
                "it reads a {scalar} at location {location}, component {component}, and {giver} {given} there; make \
                 the input fit"
            );
        }
    }
    let (had, writes) = (old.outputs(), new.outputs());
    let read_by_next = next.as_ref().map(|(_, next)| next.inputs());
    let is_needed = |place: &(u32, u32)| {
        read_by_next.as_ref().map_or(new.stage == Stage::Fragment, |read| read.contains_key(place))
    };
    // An attachment takes a float of any width.
    let suits = |new: Scalar, old: Scalar| {
        new == old || (next.is_none() && std::mem::discriminant(&new) == std::mem::discriminant(&old))
    };
    for (place @ (location, component), scalar) in had {
        if !writes.get(&place).is_some_and(|&written| suits(written, scalar)) && is_needed(&place) {
            let taker =
                next.as_ref().map_or("the attachment there takes".into(), |(shader, _)| title(shader) + " reads");
            bail!(
                "it does not write the {scalar} at location {location}, component {component}, which {taker}; declare \
                 that output as the old shader does"
            );
        }
    }
    if new.stage == Stage::Geometry && new.module.input_vertices(&new.entry) != old.module.input_vertices(&old.entry) {
        bail!("it takes other primitives than the old shader, which the pipeline does not give it");
    }
    Ok(())
}

fn check_payloads(old: &Specialized, new: &Specialized) -> Result<()> {
    let before = old.module.payloads(&old.entry);
    for (name, bytes) in new.module.payloads(&new.entry).into_iter().filter(|payload| !before.contains(payload)) {
        if let Some((_, had)) = before.iter().find(|(had, _)| *had == name) {
            bail!("its {name} has {bytes} bytes, and the shaders that it is shared with have {had}; keep its type");
        }
    }
    Ok(())
}
