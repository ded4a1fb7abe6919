//! The values that pass between the stages of a graphics pipeline, and stand-ins for the stages that a shader lacks.
//!
//! A compiler removes an output that nothing reads, and takes an input that nothing writes for a constant. So a shader
//! that is compiled alone needs neighbours that use all of them.

use std::collections::HashMap;

use spirv::{BuiltIn, Capability, Decoration, ExecutionMode, ExecutionModel, FunctionControl, Op, StorageClass};

use crate::reflect::interface_start;
use crate::{EntryPoint, Id, Instruction, Module, Scalar, Stage};

/// No device has more locations. The bound, like the next two, keeps a damaged module from taking long.
const MAX_LOCATIONS: u32 = 128;
const MAX_NESTING: u32 = 16;
const MAX_VISITS: u32 = 1 << 16;

/// A scalar or vector that a stage reads or writes. A matrix, array or structure has one for each of its locations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Varying {
    pub location: u32,
    pub component: u32,
    pub scalar: Scalar,
    pub components: u32,
}

/// Takes the types of a stage's variables apart.
struct Flattener<'a> {
    types: HashMap<Id, &'a Instruction>,
    scalars: HashMap<Id, Scalar>,
    lengths: HashMap<Id, u64>,
    /// The values of decorations, by structure, member and decoration.
    members: HashMap<[u32; 3], u32>,
    found: Vec<Varying>,
    visits_left: u32,
}

impl Flattener<'_> {
    /// Adds the varyings of a type, and returns the location after them.
    fn add(&mut self, of_type: Id, location: Option<u32>, component: u32, depth: u32) -> Option<u32> {
        self.visits_left = self.visits_left.checked_sub(1)?;
        let is_bounded = depth < MAX_NESTING && self.found.len() < 4 * MAX_LOCATIONS as usize;
        let declaration = self.types.get(&of_type).copied().filter(|_| is_bounded);
        let (scalar, components) = match declaration.map(|declared| (declared, declared.op())) {
            Some((vector, Some(Op::TypeVector))) => (vector.word(1), vector.word(2)),
            Some((structure, Some(Op::TypeStruct))) => {
                let add_member = |next: Option<u32>, (&member, index): (&Id, u32)| {
                    let own = |decoration| self.members.get(&[of_type, index, decoration as u32]).copied();
                    let (location, component) = (own(Decoration::Location), own(Decoration::Component));
                    self.add(member, location.or(next), component.unwrap_or(0), depth + 1)
                };
                return structure.words_from(1).iter().zip(0..).fold(location, add_member);
            }
            Some((repeated, op)) => {
                let length =
                    if op == Some(Op::TypeMatrix) { repeated.word(2).into() } else { *self.lengths.get(&of_type)? };
                let add = |next, _| self.add(repeated.word(1), Some(next), component, depth + 1);
                return (0..length).try_fold(location?, add);
            }
            None => (of_type, 1),
        };
        let (location, scalar) = (location.filter(|&location| location < MAX_LOCATIONS)?, *self.scalars.get(&scalar)?);
        self.found.push(Varying { location, component, scalar, components });
        Some(location + 1 + u32::from(scalar.bytes() == 8 && components > 2))
    }
}

impl Module {
    /// What a stage reads from the one before it, or from vertex buffers. The module should be specialized.
    pub fn inputs(&self, entry: &EntryPoint, stage: Stage) -> Vec<Varying> {
        use Stage::*;
        self.varyings(
            entry,
            StorageClass::Input,
            matches!(stage, TessellationControl | TessellationEvaluation | Geometry),
        )
    }

    /// What a stage writes for each vertex, or to its attachments.
    pub fn outputs(&self, entry: &EntryPoint, stage: Stage) -> Vec<Varying> {
        self.varyings(entry, StorageClass::Output, matches!(stage, Stage::TessellationControl | Stage::Mesh))
    }

    /// With `is_arrayed`, each variable is an array with an element for each vertex.
    fn varyings(&self, entry: &EntryPoint, class: StorageClass, is_arrayed: bool) -> Vec<Varying> {
        let composites = [Op::TypeVector, Op::TypeMatrix, Op::TypeArray, Op::TypeStruct];
        let members = self.globals_of(Op::MemberDecorate);
        let mut flattener = Flattener {
            types: composites.into_iter().flat_map(|op| self.by_result(op)).collect(),
            scalars: self.scalars(),
            lengths: self.array_lengths(),
            members: members.map(|member| ([0, 1, 2].map(|index| member.word(index)), member.word(3))).collect(),
            found: Vec::new(),
            visits_left: MAX_VISITS,
        };
        let (variables, types) = (self.variables(), self.types());
        let [locations, components, per_vertex, per_primitive] =
            [Decoration::Location, Decoration::Component, Decoration::PerVertexKHR, Decoration::PerPrimitiveEXT]
                .map(|decoration| self.decorated(decoration));
        let declared = self.globals_of(Op::EntryPoint).find(|declared| declared.word(1) == entry.function);
        for id in declared.into_iter().flat_map(|declared| declared.words_from(interface_start(declared))) {
            let variable = variables.get(id).filter(|variable| variable.word(2) == class as u32);
            let mut of_type = variable.and_then(|variable| types.pointee(variable.word(0)));
            if is_arrayed || per_vertex.contains_key(id) {
                of_type = of_type.and_then(|array| Some(flattener.types.get(&array)?.word(1)));
            }
            if let Some(of_type) = of_type.filter(|_| !per_primitive.contains_key(id)) {
                flattener.add(of_type, locations.get(id).copied(), components.get(id).copied().unwrap_or(0), 0);
            }
        }
        flattener.found
    }

    /// Whether a fragment shader gives blending a second colour.
    pub fn has_second_source(&self) -> bool {
        self.decorated(Decoration::Index).into_values().any(|index| index == 1)
    }

    /// How many input attachments a pass must have for the module.
    pub fn input_attachments(&self) -> u32 {
        let highest = self.decorated(Decoration::InputAttachmentIndex).into_values().max();
        highest.map_or(0, |index| index.min(MAX_LOCATIONS) + 1)
    }

    /// How many vertices a geometry shader takes at once.
    pub fn input_vertices(&self, entry: &EntryPoint) -> u32 {
        let mut modes = self.globals_of(Op::ExecutionMode).filter(|mode| mode.word(0) == entry.function);
        let vertices = |mode: &Instruction| match ExecutionMode::from_u32(mode.word(1))? {
            ExecutionMode::InputPoints => Some(1),
            ExecutionMode::InputLines => Some(2),
            ExecutionMode::InputLinesAdjacency => Some(4),
            ExecutionMode::InputTrianglesAdjacency => Some(6),
            _ => None,
        };
        modes.find_map(vertices).unwrap_or(3)
    }

    /// A vertex shader called `main` that gives every one of these varyings a value of its own.
    pub fn writing(varyings: &[Varying]) -> Self {
        let mut shader = StandIn::new();
        let (uint, position) = (shader.module.uint_type(), [(Decoration::BuiltIn, Some(BuiltIn::Position as u32))]);
        let index =
            shader.variable(uint, StorageClass::Input, &[(Decoration::BuiltIn, Some(BuiltIn::VertexIndex as u32))]);
        let mut number = shader.value(Op::Load, uint, &[index]);
        let outputs =
            varyings.iter().map(|varying| (varying.scalar, varying.components, varying.decorations().to_vec()));
        for (scalar, components, decorations) in outputs.chain([(Scalar::Float(32), 4, position.to_vec())]) {
            let (of_part, of_whole) = (shader.type_of(scalar, 1), shader.type_of(scalar, components));
            let conversion = match scalar {
                Scalar::Float(_) => Op::ConvertUToF,
                Scalar::Int(32) => Op::Bitcast,
                Scalar::Uint(32) => Op::CopyObject,
                _ => Op::SConvert,
            };
            let part = |_| {
                number = shader.value(Op::IMul, uint, &[number, number]);
                shader.value(conversion, of_part, &[number])
            };
            let parts: Vec<Id> = (0..components.min(4)).map(part).collect();
            let whole =
                if let [only] = parts[..] { only } else { shader.value(Op::CompositeConstruct, of_whole, &parts) };
            let output = shader.variable(of_whole, StorageClass::Output, &decorations);
            shader.module.code.push(Instruction::new(Op::Store, &[output, whole]));
        }
        shader.finish(ExecutionModel::Vertex)
    }

    /// A fragment shader called `main` whose colour depends on every one of these varyings.
    pub fn reading(varyings: &[Varying]) -> Self {
        let mut shader = StandIn::new();
        let float = shader.type_of(Scalar::Float(32), 1);
        let mut sum = shader.module.declare(Op::Constant, &[float, 0]);
        for varying @ &Varying { scalar, components, .. } in varyings {
            let (of_part, of_whole) = (shader.type_of(scalar, 1), shader.type_of(scalar, components));
            let decorations = [&varying.decorations()[..], &[(Decoration::Flat, None)]].concat();
            let input = shader.variable(of_whole, StorageClass::Input, &decorations);
            let whole = shader.value(Op::Load, of_whole, &[input]);
            let conversion = match scalar {
                Scalar::Float(32) => Op::CopyObject,
                Scalar::Float(_) => Op::FConvert,
                _ => Op::ConvertUToF,
            };
            for index in 0..components.min(4) {
                let part =
                    if components > 1 { shader.value(Op::CompositeExtract, of_part, &[whole, index]) } else { whole };
                let part = shader.value(conversion, float, &[part]);
                sum = shader.value(Op::FAdd, float, &[sum, part]);
            }
        }
        let colour = shader.variable(float, StorageClass::Output, &[(Decoration::Location, Some(0))]);
        shader.module.code.push(Instruction::new(Op::Store, &[colour, sum]));
        shader
            .module
            .push_global(Instruction::new(Op::ExecutionMode, &[shader.main, ExecutionMode::OriginUpperLeft as u32]));
        shader.finish(ExecutionModel::Fragment)
    }
}

impl Varying {
    fn decorations(&self) -> [(Decoration, Option<u32>); 2] {
        [(Decoration::Location, Some(self.location)), (Decoration::Component, Some(self.component))]
    }
}

/// A shader of one function that is being written.
struct StandIn {
    module: Module,
    main: Id,
    interface: Vec<Id>,
}

impl StandIn {
    fn new() -> Self {
        let (mut module, main) = Module::empty_compute();
        module.remove_if(|instruction| instruction.is(Op::EntryPoint) || instruction.is(Op::ExecutionMode));
        let void = module.void_type();
        let (signature, label) = (module.declare(Op::TypeFunction, &[void]), module.new_id());
        module.code.push(Instruction::with_result(
            Op::Function,
            void,
            main,
            &[FunctionControl::NONE.bits(), signature],
        ));
        module.code.push(Instruction::new(Op::Label, &[label]));
        Self { module, main, interface: Vec::new() }
    }

    fn type_of(&mut self, scalar: Scalar, components: u32) -> Id {
        let (module, bits) = (&mut self.module, 8 * scalar.bytes() as u32);
        match (scalar, bits) {
            (_, 16) => {
                module.require_capability(Capability::StorageInputOutput16);
                module.require_extension("SPV_KHR_16bit_storage");
                module.require_capability(if scalar == Scalar::Float(16) {
                    Capability::Float16
                } else {
                    Capability::Int16
                });
            }
            (Scalar::Float(_), 64) => module.require_capability(Capability::Float64),
            (_, 64) => module.require_capability(Capability::Int64),
            _ => {}
        }
        let of_part = match scalar {
            Scalar::Float(_) => module.declare(Op::TypeFloat, &[bits]),
            _ => module.declare(Op::TypeInt, &[bits, matches!(scalar, Scalar::Int(_)).into()]),
        };
        if components > 1 { module.declare(Op::TypeVector, &[of_part, components]) } else { of_part }
    }

    fn variable(&mut self, of_type: Id, class: StorageClass, decorations: &[(Decoration, Option<u32>)]) -> Id {
        let (pointer, id) = (self.module.declare(Op::TypePointer, &[class as u32, of_type]), self.module.new_id());
        self.module.push_global(Instruction::new(Op::Variable, &[pointer, id, class as u32]));
        for &(decoration, value) in decorations {
            let operands = [&[id, decoration as u32], value.as_slice()].concat();
            self.module.push_global(Instruction::new(Op::Decorate, &operands));
        }
        self.interface.push(id);
        id
    }

    fn value(&mut self, op: Op, result_type: Id, operands: &[Id]) -> Id {
        let id = self.module.new_id();
        self.module.code.push(Instruction::with_result(op, result_type, id, operands));
        id
    }

    fn finish(mut self, model: ExecutionModel) -> Module {
        self.module.code.extend([Op::Return, Op::FunctionEnd].map(|op| Instruction::new(op, &[])));
        let mut entry = Instruction::with_string(Op::EntryPoint, &[model as u32, self.main], "main");
        entry.operands.extend_from_slice(&self.interface);
        self.module.push_global(entry);
        self.module
    }
}
