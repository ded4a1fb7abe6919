//! Unpacks the embedded layer, and names it to the Vulkan loader through environment variables.

use std::env;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use shaderprof_launch::LAYER_NAME;
use shaderprof_os::files::is_mounted_noexec;
use shaderprof_os::text;

use crate::cache::{self, EmbeddedFile};

pub const LIBRARY: &[u8] = include_bytes!(env!("SHADERPROF_LAYER"));
pub const LIBRARY_NAME: &str = "libshaderprof_layer.so";
const EXPLICIT_MANIFESTS: &str = "vulkan/explicit_layer.d";
const IMPLICIT_MANIFESTS: &str = "vulkan/implicit_layer.d";
/// The implicit manifest counts only where this is 1.
const ENABLE_IMPLICIT: &str = "SHADERPROF_IMPLICIT";
pub const DEFAULT_DATA_FOLDERS: &str = "/usr/local/share:/usr/share";

pub type Variables = Vec<(&'static str, OsString)>;

pub struct Layer {
    pub folder: PathBuf,
}

impl Layer {
    /// Unpacks the layer into the first of our folders that can hold it.
    pub fn cached() -> Result<Self> {
        cache::in_first_usable("the layer", Self::unpack)
    }

    pub fn unpack(place: &Path) -> io::Result<Self> {
        if place.as_os_str().as_encoded_bytes().contains(&b':') {
            return Err(io::Error::other("the Vulkan loader cannot take a path with a colon"));
        }
        if is_mounted_noexec(place)? {
            return Err(io::Error::other("it is mounted noexec, so no library can be loaded from it"));
        }
        let explicit = json!({
            "file_format_version": "1.1.2",
            "layer": {
                "name": LAYER_NAME,
                "type": "GLOBAL",
                "library_path": format!("../../{LIBRARY_NAME}"),
                "api_version": "1.4.0",
                "implementation_version": "1",
                "description": "shaderprof",
            },
        });
        let mut implicit = explicit.clone();
        implicit["layer"]["library_path"] = format!("../../../{LIBRARY_NAME}").into();
        implicit["layer"]["enable_environment"] = json!({ ENABLE_IMPLICIT: "1" });
        // The loader skips an implicit layer that has no such variable.
        implicit["layer"]["disable_environment"] = json!({ "SHADERPROF_NOT_IMPLICIT": "1" });
        let (explicit, implicit) = (explicit.to_string(), implicit.to_string());
        let explicit_path = format!("{EXPLICIT_MANIFESTS}/shaderprof.json");
        let implicit_path = format!("implicit/{IMPLICIT_MANIFESTS}/shaderprof.json");
        let files = [
            EmbeddedFile::with_hash(LIBRARY_NAME, LIBRARY, env!("SHADERPROF_LAYER_HASH")),
            EmbeddedFile::new(&explicit_path, explicit.as_bytes()),
            EmbeddedFile::new(&implicit_path, implicit.as_bytes()),
        ];
        Ok(Self { folder: cache::unpack(place, "layer", &files)? })
    }

    /// Puts our layer first, nearest the program, and keeps the user's own layers and paths.
    ///
    /// The loader is told in several ways, because the user or the program may undo any one of them.
    /// `also_implicit` adds ours as an implicit layer too. That is the hardest to undo, but the user can then no longer
    /// put a layer of theirs above ours.
    pub fn variables(&self, also_implicit: bool) -> Variables {
        let name = [OsStr::new(LAYER_NAME)];
        let mut variables = vec![
            in_front("VK_INSTANCE_LAYERS", &name, b':', ""),
            // These two outrank VK_LOADER_LAYERS_DISABLE. Which one does depends on the loader's version and settings.
            in_front("VK_LOADER_LAYERS_ENABLE", &name, b',', ""),
            in_front("VK_LOADER_LAYERS_ALLOW", &name, b',', ""),
        ];
        // Where the first of two variables is set, the loader looks nowhere else.
        let search_path = |only, added, manifests: PathBuf| {
            in_front(if env::var_os(only).is_some() { only } else { added }, &[manifests.as_os_str()], b':', "")
        };
        variables.push(search_path("VK_LAYER_PATH", "VK_ADD_LAYER_PATH", self.folder.join(EXPLICIT_MANIFESTS)));
        // These are for loaders older than the variables that add a path, such as Ubuntu 22.04's.
        let mut data_folders =
            Vec::from_iter(env::var_os("VK_LAYER_PATH").is_none().then_some(self.folder.as_os_str()));
        let implicit = self.folder.join("implicit");
        if also_implicit {
            let manifests = implicit.join(IMPLICIT_MANIFESTS);
            variables.push(search_path("VK_IMPLICIT_LAYER_PATH", "VK_ADD_IMPLICIT_LAYER_PATH", manifests));
            variables.push((ENABLE_IMPLICIT, "1".into()));
            data_folders.push(implicit.as_os_str());
        }
        if !data_folders.is_empty() {
            variables.push(in_front("XDG_DATA_DIRS", &data_folders, b':', DEFAULT_DATA_FOLDERS));
        }
        variables
    }
}

/// Gives the list in the variable `name`, or else the list `default`, with `ours` in front.
fn in_front(name: &'static str, ours: &[&OsStr], separator: u8, default: &str) -> (&'static str, OsString) {
    let current = env::var_os(name).filter(|value| !value.is_empty()).unwrap_or(default.into());
    let mut entries: Vec<&[u8]> = ours.iter().map(|entry| entry.as_encoded_bytes()).collect();
    let is_theirs = |entry: &&[u8]| !entry.is_empty() && !ours.contains(&text::from_bytes(entry));
    entries.extend(current.as_encoded_bytes().split(|&byte| byte == separator).filter(is_theirs));
    (name, text::from_bytes(&entries.join(&separator)).into())
}
