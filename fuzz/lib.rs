//! What the fuzz targets share.

use std::io::{self, Read};
use std::path::Path;

use shaderprof_capture::{Contents, Dispatch, Side, vksp};
use shaderprof_report::{DispatchList, Summary};
use tempfile::NamedTempFile;

/// A temporary file with these bytes, for the readers that take a path.
pub fn file(bytes: &[u8]) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    file
}

/// Uses a dispatch that has passed its checks, as `replay` and `extract` would.
pub fn use_dispatch(dispatch: &Dispatch, contents: &dyn Contents) {
    for part in dispatch.parts() {
        for side in [Side::Input, Side::Output] {
            if let Ok(Some(stream)) = contents.open(part, side) {
                let _ = io::copy(&mut stream.take(dispatch.size_of(part).min(1 << 16)), &mut io::sink());
            }
        }
    }
    let _ = vksp::export(dispatch);
}

/// Reads a trace as `report` and `extract` would.
pub fn use_trace(path: &Path) {
    if let Ok(summary) = Summary::of_trace(path) {
        let _ = summary.full().to_string();
        let _ = DispatchList::of_trace(path).map(|list| list.write_table(&mut io::sink()));
    }
    if let Ok((dispatch, _)) = shaderprof_trace::extract(path, Default::default(), None) {
        let _ = vksp::export(&dispatch);
    }
}
