use std::fs;

use shaderprof_base::DispatchId;
use shaderprof_capture::vksp::{self, BuffersFile, Imported};
use shaderprof_spirv::Module;
use tempfile::TempDir;

use super::*;

/// Rows that are wider than their texels, as on a real driver.
fn padded(image: &Image) -> Option<(u64, u64)> {
    Some((u64::from(image.extent[0] * 4).next_multiple_of(64), 0))
}

fn through_a_module(dispatch: &Dispatch) -> Imported {
    let (module, _) = vksp::export(dispatch).unwrap();
    vksp::import(Module::parse(&module.to_bytes()).unwrap()).unwrap()
}

fn write_buffers(folder: &TempDir, dispatch: &Dispatch, imported: &Imported) -> std::path::PathBuf {
    let contents = Patterns(dispatch);
    vksp::write_buffers(&folder.path().join("m"), imported, |entry, output| {
        Ok(entry.write(contents.open(entry.part(), Side::Input)?.unwrap(), &padded, output)?)
    })
    .unwrap();
    folder.path().join("m.buffers")
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn an_export_imports_as_the_same_dispatch(dispatch in dispatches()) {
        let read = through_a_module(&dispatch).dispatch;
        prop_assert_eq!(&Shader { module: dispatch.shader.module.clone(), ..read.shader }, &dispatch.shader);
        prop_assert_eq!((read.id, read.grid), (dispatch.id, dispatch.grid));
        prop_assert_eq!(read.push_constants, dispatch.push_constants);
        prop_assert_eq!((read.bindings, read.images), (dispatch.bindings, dispatch.images));
    }

    #[test]
    fn contents_pass_through_a_buffers_file(dispatch in dispatches()) {
        let (folder, imported) = (TempDir::new()?, through_a_module(&dispatch));
        let file = BuffersFile::open(&write_buffers(&folder, &dispatch, &imported), &imported, &padded).unwrap();
        for part in dispatch.parts() {
            let size = dispatch.size_of(part);
            let expected = bytes_of(&Patterns(&dispatch), part, Side::Input, size)?;
            prop_assert_eq!(bytes_of(&file, part, Side::Input, size)?, expected);
        }
    }
}

#[test]
fn a_cut_or_mismatched_buffers_file_is_refused() {
    let (folder, dispatch) = (TempDir::new().unwrap(), with_buffers(&[256, 256]));
    let imported = through_a_module(&dispatch);
    let path = write_buffers(&folder, &dispatch, &imported);
    let error = |imported: &Imported| BuffersFile::open(&path, imported, &padded).err().unwrap().to_string();
    for (other, reason) in [
        (Dispatch { id: DispatchId(3), ..dispatch.clone() }, "it is for dispatch 0, and the module for 3"),
        (with_buffers(&[256, 512]), "set 0 binding 3 has 256 bytes, and the module's 512"),
        (with_buffers(&[256]), "no place for its set 0 binding 3"),
        (with_buffers(&[256, 256, 256]), "nothing for set 1 binding 0"),
    ] {
        assert!(error(&through_a_module(&other)).contains(reason), "{reason}");
    }
    let bytes = fs::read(&path).unwrap();
    for length in 0..bytes.len() {
        fs::write(&path, &bytes[..length]).unwrap();
        assert!(error(&imported).contains("cut short"), "{length} bytes");
    }
}

#[test]
fn a_binding_past_the_formats_sizes_is_refused() {
    let error = vksp::export(&with_buffers(&[4 << 30])).unwrap_err().to_string();
    assert!(error.starts_with("set 0 binding 0 has 4294967296 bytes"), "{error}");
}

#[test]
fn a_module_cannot_claim_more_push_constants_than_the_limits() {
    let with_pushed =
        |bytes| vksp::export(&Dispatch { push_constants: vec![0; bytes], ..with_buffers(&[]) }).unwrap().0;
    let error = |module| vksp::import(module).err().unwrap().to_string();
    assert_eq!(error(with_pushed(65_540)), "the end of its push constants is 65540, and the limit is 65536");

    // Each copy of the instruction takes 36 bytes of the file, and would take 64 KiB of memory.
    let mut module = with_pushed(65_536);
    let push = module.instructions().filter(|instruction| instruction.is(Op::ExtInst)).last().unwrap().clone();
    for _ in 0..256 {
        module.push_global(push.clone());
    }
    assert!(error(module).starts_with("the size of all its PushConstants together is 16842752"));
}
