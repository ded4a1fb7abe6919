//! A folder of captures of one shader, with the list that says how much each counts.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use shaderprof_capture::spcap;
use shaderprof_report::SCHEMA;
use shaderprof_report::shapes::{SavedShape, ShapeList};

use crate::errors::InFile;
use crate::input;

pub const LIST: &str = "shapes.json";
/// A folder has at most this many captures, and its list this many bytes.
const MAX_CAPTURES: usize = 1024;
const MAX_LIST_BYTES: u64 = 64 << 20;
const ADVICE: &str = "make the folder with `shaderprof capture --all-shapes`";

/// Gives `None` if the folder has no list.
pub fn read_list(folder: &Path) -> Result<Option<ShapeList>> {
    let path = folder.join(LIST);
    let Ok(file) = fs::metadata(&path) else { return Ok(None) };
    let read = || {
        if file.len() > MAX_LIST_BYTES {
            bail!("it is larger than the limit of {MAX_LIST_BYTES} bytes; {ADVICE}");
        }
        let list: ShapeList = serde_json::from_str(fs::read_to_string(&path)?.trim_start_matches('\u{feff}'))
            .map_err(|error| anyhow::anyhow!("it is no list of shapes ({error}); {ADVICE}"))?;
        if list.schema > SCHEMA {
            bail!("a later shaderprof wrote it; use that release, or {ADVICE}");
        }
        match list.shapes.iter().find(|saved| Path::new(&saved.file).file_name() != Some(saved.file.as_ref())) {
            Some(saved) => bail!("{:?} is not the name of a file beside it; {ADVICE}", saved.file),
            None => Ok(list),
        }
    };
    read().in_file(&path).map(Some)
}

/// The folder's list, or if it has none, one in which each of its captures counts as one call.
pub fn read(folder: &Path) -> Result<ShapeList> {
    let list = read_list(folder)?.map_or_else(|| list_captures(folder), Ok)?;
    if !(1..=MAX_CAPTURES).contains(&list.shapes.len()) {
        bail!("{}: it has {} captures, and needs 1 to {MAX_CAPTURES}; {ADVICE}", folder.display(), list.shapes.len());
    }
    Ok(list)
}

fn list_captures(folder: &Path) -> Result<ShapeList> {
    let names =
        fs::read_dir(folder).in_file(folder)?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let mut names = Vec::from_iter(names.filter(|name| name.ends_with(".spcap")).take(MAX_CAPTURES + 1));
    names.sort();
    let note = format!("The folder has no {LIST}, so each capture counts as one call, with the time of its replay.");
    let mut list = ShapeList { schema: SCHEMA, notes: vec![note], ..ShapeList::default() };
    for (order, file) in names.into_iter().enumerate() {
        let path = folder.join(&file);
        let (dispatch, _) = spcap::open(&path).in_file(&path).context("a capture of the folder cannot be read")?;
        if order == 0 {
            list.shader = input::shader_id(&dispatch);
        }
        list.shapes.push(SavedShape { file, shape: dispatch.shape(), order, calls: 1, ..SavedShape::default() });
    }
    Ok(list)
}
