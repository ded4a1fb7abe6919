//! Keeps a fragment shader's early depth tests, which a probe's store would turn off.

use spirv::{BuiltIn, Capability, Decoration, ExecutionMode, Op, StorageClass};

use crate::{Instruction, Module, Stage, Structure};

impl Structure {
    pub fn declares_early_tests(&self) -> bool {
        self.module.globals_of(Op::ExecutionMode).any(|mode| mode.word(1) == ExecutionMode::EarlyFragmentTests as u32)
    }

    /// Whether it can discard a fragment, or gives its depth, stencil value or coverage.
    pub fn decides_tests(&self) -> bool {
        let (variables, built_ins) = (self.module.variables(), self.module.decorated(Decoration::BuiltIn));
        let exports = self.entry.variables.iter().any(|id| {
            let decides_tests = [BuiltIn::FragDepth, BuiltIn::SampleMask, BuiltIn::FragStencilRefEXT];
            variables.get(id).is_some_and(|variable| variable.word(2) == StorageClass::Output as u32)
                && decides_tests.iter().any(|&built_in| built_ins.get(id) == Some(&(built_in as u32)))
        });
        exports || self.lanes_end_early()
    }

    /// Whether it chooses a layer to draw to, or knows which layer or view it is in.
    pub fn tells_layers_apart(&self) -> bool {
        let wanted = [BuiltIn::Layer, BuiltIn::ViewIndex].map(|built_in| [Decoration::BuiltIn as u32, built_in as u32]);
        let of_variables = self.module.globals_of(Op::Decorate).map(|decoration| decoration.words_from(1));
        let of_members = self.module.globals_of(Op::MemberDecorate).map(|decoration| decoration.words_from(2));
        of_variables.chain(of_members).any(|decoration| wanted.iter().any(|wanted| decoration == wanted))
    }

    /// Whether the shader's results are the same if depth and stencil are tested and written before it.
    pub fn allows_early_tests(&self) -> bool {
        let (module, built_ins) = (&self.module, self.module.decorated(Decoration::BuiltIn));
        // It would see the depth that its own fragment has written, or the coverage that the tests have left.
        let reads_results = built_ins.values().any(|&built_in| built_in == BuiltIn::SampleMask as u32)
            || module.capabilities().any(|capability| {
                use Capability::*;
                matches!(capability, InputAttachment | TileImageDepthReadAccessEXT | TileImageStencilReadAccessEXT)
            });
        self.stage == Stage::Fragment
            && (self.declares_early_tests() || !(self.decides_tests() || reads_results || self.stores()))
    }

    /// Whether running the shader leaves more behind than its outputs, so that it must not run twice.
    pub fn has_side_effects(&self) -> bool {
        self.stores() || self.module.globals_of(Op::ExecutionMode).any(|mode| mode.word(1) == ExecutionMode::Xfb as u32)
    }

    fn stores(&self) -> bool {
        let module = &self.module;
        let classes = module.pointer_classes();
        let own = {
            use StorageClass::*;
            [Function, Private, Output, Workgroup, TaskPayloadWorkgroupEXT].map(|class| class as u32)
        };
        let is_own = |value: &&Instruction| classes.get(&value.word(0)).is_some_and(|class| own.contains(class));
        let own_pointers: rustc_hash::FxHashSet<u32> = module
            .instructions()
            .filter(|value| value.has_result_type())
            .filter(is_own)
            .map(|value| value.word(1))
            .collect();
        self.steps().map(|step| &module.code[step.position]).any(|instruction| match instruction.op() {
            Some(Op::Store | Op::CopyMemory) => !own_pointers.contains(&instruction.word(0)),
            Some(Op::ImageWrite | Op::AtomicFAddEXT | Op::AtomicFMinEXT | Op::AtomicFMaxEXT) | None => true,
            Some(_) => instruction.is_atomic(),
        })
    }

    pub(super) fn force_early_tests(&self, module: &mut Module) {
        if self.allows_early_tests() && !self.declares_early_tests() {
            let operands = [self.entry.function, ExecutionMode::EarlyFragmentTests as u32];
            module.push_global(Instruction::new(Op::ExecutionMode, &operands));
        }
    }
}
