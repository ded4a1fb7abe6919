//! A binary module: reflection, every pass, and the import of its description.
#![no_main]

use shaderprof_capture::{NoContents, vksp};
use shaderprof_spirv::{ClockScope, Module, ProbeOptions, source_file};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    source_file(bytes);
    let Ok(mut module) = Module::parse(bytes) else { return };
    if let Ok(imported) = vksp::import(module.clone()) {
        shaderprof_fuzz::use_dispatch(&imported.dispatch, &NoContents);
    }
    if let Ok(entry) = module.compute_entry_point("main") {
        module.resources(&entry);
        module.local_size(&entry, Some);
        module.push_constant_extent(&entry);
        if let Ok(Some(layout)) = module.probe_layout(&entry, [3, 2, 1]) {
            let _ = module.with_probes(&entry, &layout, ProbeOptions { address: 64, scope: ClockScope::Device });
        }
    }
    module.allow_restamping();
    module.to_bytes();
});
