//! Fuzzes a capture's manifest alone, because the archive's checksums would reject most changes to it.
#![no_main]

use shaderprof_capture::{Dispatch, NoContents};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(mut manifest) = serde_json::from_slice::<serde_json::Value>(bytes) else { return };
    let Some(Ok(mut dispatch)) =
        manifest.get_mut("dispatch").map(|json| serde_json::from_value::<Dispatch>(json.take()))
    else {
        return;
    };
    dispatch.shader.module = include_bytes!("../../crates/demo/src/shade.comp.spv")[..].into();
    if dispatch.check().is_ok() {
        shaderprof_fuzz::use_dispatch(&dispatch, &NoContents);
    }
});
