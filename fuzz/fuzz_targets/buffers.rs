//! Fuzzes the reader of `.buffers` files. The input is a module and then its `.buffers` file, from its magic number on.
#![no_main]

use shaderprof_capture::vksp::{self, BuffersFile};
use shaderprof_spirv::Module;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some(split) = bytes.windows(8).position(|window| window == b"pskv\x01\0\0\0") else { return };
    let Ok(Ok(imported)) = Module::parse(&bytes[..split]).map(vksp::import) else { return };
    let file = shaderprof_fuzz::file(&bytes[split..]);
    if let Ok(contents) = BuffersFile::open(file.path(), &imported, &|_| Some((256, 4096))) {
        shaderprof_fuzz::use_dispatch(&imported.dispatch, &contents);
    }
});
