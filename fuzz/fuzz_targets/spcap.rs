//! Fuzzes the reader of whole captures.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok((dispatch, archive)) = shaderprof_capture::spcap::open(shaderprof_fuzz::file(bytes).path()) {
        shaderprof_fuzz::use_dispatch(&dispatch, &archive);
    }
});
