//! What the launcher and the layer tell each other while an edited shader is compared in the running program.
//!
//! The layer reports each [`Usage`] of the selected shader. The launcher checks that the edit fits it, and only then
//! approves it, so that a driver never sees a shader that does not fit.

use serde::{Deserialize, Serialize};
use shaderprof_base::{ShaderHash, SpecConstant, Stage};

use crate::routes::Route;

/// An edited shader, and what is to be done with it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Swap {
    /// Each edit of a run has a number of its own.
    pub edit: u32,
    /// The edited module, whose entry point has the name of the one that it replaces.
    #[serde(with = "hex")]
    pub module: Vec<u8>,
    pub stage: Stage,
    /// The shaders that it replaces, which differ only in their specialization.
    pub hashes: Vec<ShaderHash>,
    /// The keys of the usages that it is known to fit. Any other keeps the program's own shader.
    pub approved: Vec<u64>,
    pub showing: Showing,
}

/// Which of the two shaders runs.
#[derive(Clone, Serialize, Deserialize)]
pub enum Showing {
    Old,
    New,
    /// They take turns, in an order that follows from the seed.
    Turns {
        seed: u64,
    },
    /// The old one draws the picture, and both log their fragments of one frame.
    Check(Check),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Check {
    /// Each check of a run has a number of its own.
    pub number: u32,
    /// The log has room for this many words.
    pub capacity: u32,
    pub log: Route,
}

/// What the layer tells the launcher.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Notice {
    /// The program has created or named a shader.
    Shader(SeenShader),
    /// The code of a module that a later usage names.
    Module {
        hash: [u8; 16],
        #[serde(with = "hex")]
        code: Vec<u8>,
    },
    Usage(Box<Usage>),
    /// This edit could not be put in some pipeline, for this reason.
    Refused {
        edit: u32,
        reason: String,
    },
    /// Some draws of this edit cannot have their fragments logged, for this reason.
    Unchecked {
        edit: u32,
        reason: String,
    },
    Logged(Logged),
    /// The program submits the selected shader in commands that it does not record afresh, so turns cannot reach it.
    Resubmitted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SeenShader {
    pub name: String,
    pub hash: ShaderHash,
    pub stage: Stage,
    pub module: [u8; 16],
    pub entry_point: String,
    pub specialization: Vec<SpecConstant>,
    /// Whether the user's selector chooses it.
    pub is_selected: bool,
}

/// One setting in which the program has recorded work with a selected shader.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Usage {
    /// It is the same in every run. Shader objects that are drawn with different others share one.
    pub key: u64,
    pub shader: SeenShader,
    /// The other stages that it is drawn with.
    pub others: Vec<SeenShader>,
    /// A shader that uses descriptor heaps has no layout.
    pub layout: Option<Layout>,
    pub device: UsedDevice,
}

/// What a pipeline's layout offers to one stage.
#[derive(Clone, Debug, Default, Hash, Serialize, Deserialize)]
pub struct Layout {
    pub bindings: Vec<LayoutBinding>,
    /// The start and the end of the stage's push constants, in bytes.
    pub push_constants: Option<[u32; 2]>,
}

#[derive(Clone, Copy, Debug, Hash, Serialize, Deserialize)]
pub struct LayoutBinding {
    pub set: u32,
    pub binding: u32,
    /// Its `VkDescriptorType`.
    pub kind: i32,
    pub count: u32,
}

/// What the program's device lets a shader do.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct UsedDevice {
    pub name: String,
    pub driver: String,
    /// The minor number of the Vulkan version that may be used.
    pub minor: u32,
    /// The features and the extensions that the program has turned on.
    pub features: Vec<String>,
    pub extensions: Vec<String>,
    pub max_shared_bytes: u32,
    pub max_invocations: u32,
}

/// The end of a [`Check`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Logged {
    pub check: u32,
    pub frame: u64,
    /// How many words the frame's fragments took. If that is over the capacity, no log was written.
    /// The error says why there is no log.
    pub words: Result<u64, String>,
    /// The kinds of record in the log, in the order of the numbers that records carry.
    pub kinds: Vec<RecordKind>,
    /// The width and the height that the frame's draws could reach.
    pub extent: [u32; 2],
}

/// The fragments of one fragment shader, in passes with the same formats.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordKind {
    /// What each word of a record holds, after its header.
    pub channels: Vec<shaderprof_spirv::Channel>,
    /// Vulkan's name for the format at each location, without `VK_FORMAT_`. It is `UNDEFINED` where nothing is attached.
    pub formats: Vec<String>,
    /// Whether fragments that earlier draws had hidden were left out.
    pub is_depth_tested: bool,
}
