//! The embedded layer: unpacked, and named to the Vulkan loader through variables.

use std::env;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use shaderprof_capture::write_atomically;
use shaderprof_launch::LAYER_NAME;
use xxhash_rust::xxh3::xxh3_64;

const LIBRARY: &[u8] = include_bytes!(env!("SHADERPROF_LAYER"));
const LIBRARY_NAME: &str = "libshaderprof_layer.so";
const MANIFESTS: &str = "vulkan/explicit_layer.d";

pub struct Layer {
    pub folder: PathBuf,
}

impl Layer {
    /// In the user's cache, named by its contents, so that versions never mix.
    pub fn cached() -> Result<Self> {
        let advice = "the layer cannot be unpacked; set XDG_CACHE_HOME to a folder that you can write";
        let folder = dirs::cache_dir().context(advice)?.join(format!("shaderprof/layer-{:016x}", xxh3_64(LIBRARY)));
        Self::unpack(&folder).with_context(|| format!("{}: {advice}", folder.display()))
    }

    pub fn unpack(folder: &Path) -> io::Result<Self> {
        if folder.as_os_str().as_encoded_bytes().contains(&b':') {
            return Err(io::Error::other("the Vulkan loader cannot take a path with a colon"));
        }
        let manifest = serde_json::json!({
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
        fs::create_dir_all(folder.join(MANIFESTS))?;
        let manifest = manifest.to_string();
        for (path, bytes) in [
            (folder.join(LIBRARY_NAME), LIBRARY),
            (folder.join(MANIFESTS).join("shaderprof.json"), manifest.as_bytes()),
        ] {
            if path.metadata().map(|file| file.len()).ok() != Some(bytes.len() as u64) {
                write_atomically(&path, |file| {
                    file.write_all(bytes).and_then(|()| file.flush()).and_then(|()| file.get_ref().sync_all())
                })?;
            }
        }
        Ok(Self { folder: folder.to_owned() })
    }

    /// Puts our layer first, nearest the program, and keeps the user's own layers and paths.
    pub fn variables(&self) -> Vec<(&'static str, OsString)> {
        let current = |name| env::var_os(name).filter(|value| !value.is_empty());
        let in_front = |name: &'static str, first: &OsStr, default: &str| {
            let mut value = first.to_owned();
            for other in env::split_paths(&current(name).unwrap_or(default.into())) {
                if other != first && !other.as_os_str().is_empty() {
                    value.extend([OsStr::new(":"), other.as_os_str()]);
                }
            }
            (name, value)
        };
        let manifests = self.folder.join(MANIFESTS);
        let mut variables = vec![in_front("VK_INSTANCE_LAYERS", LAYER_NAME.as_ref(), "")];
        // With VK_LAYER_PATH set, the loader looks nowhere else.
        if env::var_os("VK_LAYER_PATH").is_some() {
            variables.push(in_front("VK_LAYER_PATH", manifests.as_os_str(), ""));
        } else {
            variables.push(in_front("VK_ADD_LAYER_PATH", manifests.as_os_str(), ""));
            // For loaders older than that variable, such as Ubuntu 22.04's.
            variables.push(in_front("XDG_DATA_DIRS", self.folder.as_os_str(), "/usr/local/share:/usr/share"));
        }
        variables
    }
}
