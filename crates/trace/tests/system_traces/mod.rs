//! What a [`Feed`] gives reads back from among other packets, and no loss or damage passes for a whole trace.

use std::fs::File;
use std::io::Write;

use flate2::Compression;
use flate2::write::ZlibEncoder;
use prost::encoding::bytes::encode;
use shaderprof_trace::{Ending, Feed};

use super::*;

const DISPATCHES: u64 = 4;
/// The numbers of the fields of Perfetto's `TracePacket` that hold other packets, and that of our pieces.
const DEFLATED: u32 = 50;
const ZSTD: u32 = 133;
const PIECE: u32 = 1894;

fn field(number: u32, payload: &[u8]) -> Vec<u8> {
    let mut encoded = Vec::new();
    encode(number, &payload.to_vec(), &mut encoded);
    encoded
}

/// The packets as a service writes them, after one with only a timestamp from another producer.
fn system_trace<'a>(packets: impl IntoIterator<Item = &'a Vec<u8>>) -> Vec<u8> {
    let mut trace = field(1, &[8 << 3, 1]);
    trace.extend(packets.into_iter().flat_map(|packet| field(1, packet)));
    trace
}

fn deflated(trace: &[u8]) -> Vec<u8> {
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(trace).unwrap();
    system_trace([&field(DEFLATED, &encoder.finish().unwrap())])
}

fn drain(feed: &mut Feed, path: &Path) -> Vec<Vec<u8>> {
    let file = File::open(path).unwrap();
    let groups = std::iter::repeat_with(|| feed.next_packets(&file).unwrap());
    groups.take_while(|packets| !packets.is_empty()).flatten().collect()
}

/// Writes a trace with a batch for each dispatch, and gives all that a session gets of it.
fn fed(path: &Path, module_bytes: usize) -> Vec<Vec<u8>> {
    let (mut writer, module) = (writer(path), noise(module_bytes));
    writer.add_module(ModuleHash::of(&module), &module);
    for id in 0..DISPATCHES {
        writer.work(QUEUE, &dispatch(id, id * 100, id * 101));
        writer.flush(id + 1 == DISPATCHES).unwrap();
    }
    let mut feed = Feed::new(7, Nanoseconds(0));
    let mut packets = drain(&mut feed, path);
    packets.extend(feed.last_packet(Ending::RecordingEnded));
    packets
}

fn read_bytes(path: &Path, bytes: &[u8]) -> Result<(Vec<Execution>, Vec<Process>), Error> {
    fs::write(path, bytes).unwrap();
    read(path)
}

#[test]
fn a_system_trace_reads_as_ours_plain_or_compressed() {
    let (_folder, path) = scratch();
    let plain = system_trace(&fed(&path, 100_000));
    let (own, _) = read(&path).unwrap();
    let zstd = system_trace([&field(ZSTD, &zstd::encode_all(&plain[..], 1).unwrap())]);
    for bytes in [deflated(&plain), zstd, plain] {
        let (executions, processes) = read_bytes(&path, &bytes).unwrap();
        assert!(executions == own && processes[0].complete && processes[0].notes.is_empty());
    }
}

#[test]
fn a_feed_waits_for_the_rest_of_a_packet_and_of_a_batch() {
    let (_folder, path) = scratch();
    let mut whole = fed(&path, 10);
    whole.pop();
    let (bytes, mut feed, mut packets) = (fs::read(&path).unwrap(), Feed::new(7, Nanoseconds(0)), Vec::new());
    for length in 0..=bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        packets.extend(drain(&mut feed, &path));
    }
    assert!(packets == whole);
}

#[test]
fn the_loss_of_any_piece_is_refused_or_leaves_a_start_that_is_marked() {
    let (_folder, path) = scratch();
    let packets = fed(&path, 100_000);
    let (own, _) = read(&path).unwrap();
    let piece_key = &field(PIECE, &[])[..2];
    let mut lengths_read = std::collections::BTreeSet::new();
    for lost in (0..packets.len()).filter(|&index| packets[index].starts_with(piece_key)) {
        match read_bytes(&path, &system_trace(packets[..lost].iter().chain(&packets[lost + 1..]))) {
            Ok((executions, processes)) => {
                assert!(own.starts_with(&executions) && !processes[0].complete, "packet {lost}");
                assert!(processes[0].notes.iter().any(|note| note.contains("lacks the end")), "packet {lost}");
                lengths_read.insert(executions.len() as u64);
            }
            Err(error) => assert!(matches!(error, Error::StartIsLost), "packet {lost}: {error}"),
        }
    }
    assert!(lengths_read.into_iter().eq(0..=DISPATCHES));
}

#[test]
fn a_cut_system_trace_is_never_complete_and_no_changed_byte_panics() {
    let (_folder, path) = scratch();
    let plain = system_trace(&fed(&path, 10));
    for bytes in [deflated(&plain), plain] {
        for at in 0..bytes.len() {
            assert!(!read_bytes(&path, &bytes[..at]).is_ok_and(|(_, processes)| processes[0].complete), "{at} bytes");
            let mut changed = bytes.clone();
            changed[at] ^= 0x81;
            let _ = read_bytes(&path, &changed);
        }
    }
}

#[test]
fn a_small_system_trace_cannot_claim_much_memory_or_time() {
    let (_folder, path) = scratch();
    let error_of = |bytes: &[u8]| read_bytes(&path, bytes).unwrap_err().to_string();
    let large_piece = field(PIECE, &field(3, &vec![0; 1 << 20]));
    assert!(error_of(&deflated(&system_trace([&large_piece; 80]))).contains("over 4 times its size"));

    let piece_of_run = |run: u64| field(PIECE, &[&[1 << 3 | 1][..], &run.to_le_bytes()].concat());
    assert!(error_of(&system_trace(&Vec::from_iter((0..70_000).map(piece_of_run)))).contains("limit of 65536 runs"));

    let (_other_folder, own) = scratch();
    let twice_deflated = deflated(&deflated(&system_trace(&fed(&own, 10))));
    assert!(error_of(&twice_deflated).contains("without shaderprof's records"));
    assert!(error_of(b"\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01\x00").contains("cut short"));
}
