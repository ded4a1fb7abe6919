//! Fuzzes one batch's records before compression, because zlib's checksum would reject most changes after it.
#![no_main]

use std::io::Write;

use prost::encoding::bytes::encode;

fn field(number: u32, payload: Vec<u8>) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode(number, &payload, &mut encoded);
    encoded
}

fn deflated(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

// The first two bytes give the length of the facts, and the states follow those.
libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Some((length, rest)) = bytes.split_first_chunk() else { return };
    let Some((facts, states)) = rest.split_at_checked(u16::from_le_bytes(*length).into()) else { return };
    let batch = [field(2, deflated(facts)), field(3, deflated(states))].concat();
    // It goes before a real trace's packets, whose modules it can then name.
    let real = include_bytes!("../../crates/cli/tests/formats/v1.pftrace");
    let (magic, packets) = real.split_at(shaderprof_capture::FileKind::TRACE_MAGIC.len());
    let trace = [magic, &field(1, field(1899, batch)), packets].concat();
    shaderprof_fuzz::use_trace(shaderprof_fuzz::file(&trace).path());
});
