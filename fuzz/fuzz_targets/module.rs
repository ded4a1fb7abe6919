//! Fuzzes everything that reads a binary module: reflection, rewriting, and the import of its description.
#![no_main]

use shaderprof_capture::{NoContents, vksp};
use shaderprof_spirv::{Module, Structure, source_file};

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
    }
    for (stage, name) in module.entry_points().take(2) {
        if let Ok(structure) = Structure::new(module.clone(), stage, &name) {
            let _ = structure.with_probes(&structure.full_depth(), 64);
            let _ = structure.with_probes(&structure.full_log(), 64);
            structure.bare_module(true);
        }
    }
    module.allow_restamping();
    module.to_bytes();
});
