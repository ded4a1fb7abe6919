//! Fuzzes the reader of whole traces.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| shaderprof_fuzz::use_trace(shaderprof_fuzz::file(bytes).path()));
