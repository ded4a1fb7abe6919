use std::fs;
use std::path::{Path, PathBuf};

use shaderprof_capture::{Error, NoContents, spcap};
use tempfile::TempDir;

use super::*;

fn written(dispatch: &Dispatch, contents: &dyn Contents) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("ü 1.spcap");
    spcap::write(&path, dispatch, contents, &mut |_, _| ()).unwrap();
    (folder, path)
}

/// Opens the capture and reads all its contents.
fn read_all(path: &Path) -> Result<Vec<Vec<u8>>, Error> {
    let (dispatch, archive) = spcap::open(path)?;
    let sides = dispatch.parts().flat_map(|part| [(part, Side::Input), (part, Side::Output)]);
    Ok(sides.map(|(part, side)| bytes_of(&archive, part, side, u64::MAX)).collect::<io::Result<_>>()?)
}

/// Rewrites the archive with each member passed through `edit`.
fn repack(path: &Path, edit: impl Fn(&str, Vec<u8>) -> Vec<u8>) {
    let mut packed = tar::Builder::new(Vec::new());
    for member in tar::Archive::new(fs::File::open(path).unwrap()).entries().unwrap() {
        let (mut member, mut bytes) = (member.unwrap(), Vec::new());
        member.read_to_end(&mut bytes).unwrap();
        let name = member.path().unwrap().display().to_string();
        let (bytes, mut header) = (edit(&name, bytes), member.header().clone());
        header.set_size(bytes.len() as u64);
        packed.append_data(&mut header, name, &bytes[..]).unwrap();
    }
    fs::write(path, packed.into_inner().unwrap()).unwrap();
}

fn error_after_editing(from: &str, to: &str) -> String {
    let dispatch = with_buffers(&[1000]);
    let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
    repack(&path, |name, bytes| match name {
        "manifest.json" => String::from_utf8(bytes).unwrap().replace(from, to).into(),
        _ => bytes,
    });
    read_all(&path).unwrap_err().to_string()
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_capture_reads_back_as_it_was_written(dispatch in dispatches()) {
        let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
        let (read, archive) = spcap::open(&path).unwrap();
        prop_assert_eq!(&read, &dispatch);
        for (part, side) in dispatch.parts().flat_map(|part| [(part, Side::Input), (part, Side::Output)]) {
            let expected = bytes_of(&Patterns(&dispatch), part, side, u64::MAX)?;
            prop_assert_eq!(bytes_of(&archive, part, side, u64::MAX)?, expected);
        }
    }

    #[test]
    fn a_changed_byte_never_gives_other_contents(at in any::<prop::sample::Index>(), flip in 1..=255u8) {
        let dispatch = with_buffers(&[3000]);
        let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
        let (expected, mut bytes) = (read_all(&path).unwrap(), fs::read(&path).unwrap());
        *at.get_mut(&mut bytes) ^= flip;
        fs::write(&path, bytes).unwrap();
        prop_assert!(read_all(&path).map_or(true, |contents| contents == expected));
    }
}

#[test]
fn every_cut_is_refused() {
    let dispatch = with_buffers(&[700]);
    let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
    let bytes = fs::read(&path).unwrap();
    for length in (0..bytes.len()).step_by(128) {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(matches!(spcap::open(&path), Err(Error::Cut(_))), "{length} bytes");
    }
}

#[test]
fn a_manifest_that_does_not_fit_is_refused_with_the_reason() {
    for (from, to, reason) in [
        ("\"size\": 1000", "\"size\": 2000", "holds 1000 bytes, and its resource has 2000"),
        ("\"size\": 1000", "\"size\": 9000000000000", "the limit is 1099511627776"),
        ("\"offset\": 0", "\"offset\": 18446744073709551615", "set 0 binding 0 does not fit"),
        ("\"count\": 1", "\"count\": 4000000000", "the number of its descriptors is 4000000000"),
        ("\"version\": 1", "\"version\": 3", "upgrade shaderprof"),
        ("\"main\"", "\"other\"", "does not have the hash"),
        ("buffer-0.in.zst", "../../escape", "belongs to no resource"),
    ] {
        let error = error_after_editing(from, to);
        assert!(error.contains(reason), "{to}: {error}");
    }
}

#[test]
fn a_failed_write_leaves_the_earlier_file() {
    let dispatch = with_buffers(&[100]);
    let (folder, path) = written(&dispatch, &NoContents);
    let before = fs::read(&path).unwrap();
    let too_short = with_buffers(&[10]);
    assert!(spcap::write(&path, &dispatch, &Patterns(&too_short), &mut |_, _| ()).is_err());
    assert_eq!(fs::read(&path).unwrap(), before);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
}

#[test]
fn sizes_and_offsets_pass_four_gibibytes() {
    const SIZE: u64 = (4 << 30) + 4096;
    static ZEROS: [u8; 1 << 20] = [0; 1 << 20];

    /// Zeros, and then four bytes that say so. `io::repeat` is slow without optimisation.
    struct Large;
    impl Read for Large {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            (&ZEROS[..]).read(buffer)
        }
    }
    impl Contents for Large {
        fn open(&self, _: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
            Ok((side == Side::Input).then(|| Box::new(Large.take(SIZE - 4).chain(&b"last"[..])) as Stream))
        }
    }

    let mut dispatch = with_buffers(&[SIZE]);
    dispatch.bindings[0].descriptors[0].buffer =
        Some(BufferRange { buffer: 0, offset: SIZE - 4, size: 4, format: None });
    let (_folder, path) = written(&dispatch, &Large);
    let (read, archive) = spcap::open(&path).unwrap();
    assert_eq!(read, dispatch);
    let (mut stream, mut chunk) = (archive.open(Part::Buffer(0), Side::Input).unwrap().unwrap(), vec![1; 1 << 20]);
    for _ in 0..4096 {
        stream.read_exact(&mut chunk).unwrap();
    }
    chunk.clear();
    assert_eq!(stream.read_to_end(&mut chunk).unwrap(), 4096);
    assert!(chunk.ends_with(b"\0last"));
}

/// Small contents for several packs, and some that are too large for one.
fn many_buffers() -> Dispatch {
    with_buffers(&Vec::from_iter((1..100).map(|index| index * 701)))
}

#[test]
fn a_capture_of_many_resources_reads_back_in_any_order() {
    let dispatch = many_buffers();
    let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
    let (read, archive) = spcap::open(&path).unwrap();
    assert_eq!(read, dispatch);
    for part in (0..99).map(|index| Part::Buffer(index * 40 % 99)) {
        for side in [Side::Output, Side::Input] {
            let [actual, expected] = [&archive as &dyn Contents, &Patterns(&dispatch)]
                .map(|contents| bytes_of(contents, part, side, u64::MAX));
            assert!(actual.unwrap() == expected.unwrap(), "{part}");
        }
    }
    assert!(tar::Archive::new(fs::File::open(&path).unwrap()).entries().unwrap().count() < 25);
}

#[test]
fn damage_to_a_pack_or_a_compressed_manifest_is_refused() {
    let dispatch = with_buffers(&[100; 70]);
    for damaged in ["pack-0.zst", "manifest.json.zst"] {
        let (_folder, path) = written(&dispatch, &Patterns(&dispatch));
        repack(&path, |name, mut bytes| {
            *bytes.last_mut().unwrap() ^= u8::from(name == damaged);
            bytes
        });
        let error = read_all(&path).unwrap_err().to_string();
        assert!(error.starts_with("it is damaged") && error.contains(damaged), "{error}");
    }
}
