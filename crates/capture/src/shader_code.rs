//! A shader of any stage, with the rest of its pipeline.

use serde::{Deserialize, Serialize};
use shaderprof_base::Stage;

use crate::{Origin, Shader};

/// All that is needed to compile one shader as its program did.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ShaderCode {
    pub stage: Stage,
    #[serde(with = "with_module")]
    pub shader: Shader,
    /// The other stages of its pipeline, or `None` if those are not known.
    pub others: Option<Vec<ShaderCode>>,
    pub origin: Origin,
}

impl ShaderCode {
    /// A shader whose pipeline is not known, or has no other stage.
    pub fn alone(stage: Stage, shader: Shader, origin: Origin) -> Self {
        Self { stage, shader, others: None, origin }
    }
}

/// A capture keeps its module in a part of its own, so [`Shader`] alone is serialized without it.
mod with_module {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    use super::Shader;

    pub fn serialize<S: Serializer>(shader: &Shader, serializer: S) -> Result<S::Ok, S::Error> {
        (shader, &shader.module).serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Shader, D::Error> {
        Deserialize::deserialize(deserializer).map(|(shader, module)| Shader { module, ..shader })
    }
}
