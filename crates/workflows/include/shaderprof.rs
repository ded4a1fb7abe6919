//! Zones for shaderprof in a `no_std` rust-gpu shader: `sp_begin!(name); ... sp_end!(name);`
//!
//! Copy this file into the shader crate and declare it with `#[macro_use] mod shaderprof;`. The crate needs
//! `#![feature(asm_experimental_arch)]`, and its build the extension `SPV_KHR_non_semantic_info`. The markers are
//! compiled away on other targets, and under the crate's feature `sp_disable`.

/// Begins the zone `name`, an identifier of your choice.
macro_rules! sp_begin {
    ($name:ident) => {
        sp_marker!(1, $name)
    };
}

/// Ends the zone `name`.
macro_rules! sp_end {
    ($name:ident) => {
        sp_marker!(2, $name)
    };
}

macro_rules! sp_marker {
    ($instruction:literal, $name:ident) => {{
        #[cfg(all(target_arch = "spirv", not(feature = "sp_disable")))]
        // SAFETY: a non-semantic instruction has no effect.
        unsafe {
            ::core::arch::asm!(
                "%void = OpTypeVoid",
                "%set = OpExtInstImport \"NonSemantic.ShaderProf.1\"",
                concat!("%name = OpString \"", stringify!($name), "\""),
                concat!("%marker = OpExtInst %void %set ", $instruction, " %name"),
            );
        }
    }};
}
