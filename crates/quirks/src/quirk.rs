//! The quirks, and the variable that chooses them.

/// The name to enable the layer by.
pub const LAYER_NAME: &str = "VK_LAYER_SHADERPROF_quirks";

/// Holds the chosen quirks' [names](Quirk::name), separated by commas.
pub const VARIABLE: &str = "SHADERPROF_QUIRKS";

/// One way in which the device differs from the real one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Quirk {
    /// Memory type 0 is device-local and cannot be mapped; the driver's own types follow it.
    UnmappableMemory,
}

impl Quirk {
    /// The word for this quirk in [`VARIABLE`].
    pub fn name(self) -> String {
        format!("{self:?}")
    }
}
