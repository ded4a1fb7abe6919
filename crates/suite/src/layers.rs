//! The layers that a program runs above: validation, then the quirks layer if it is wanted.

use std::env;
use std::ffi::OsString;
use std::fs;
use std::path::{self, Path, PathBuf};
use std::sync::LazyLock;

use serde_json::{Value, json};
use shaderprof_quirks::Quirk;

use crate::config;

const VALIDATION_NAME: &str = "VK_LAYER_KHRONOS_validation";

/// From this release on each feature has a setting of its own, and the old lists draw a warning.
const NAMED_SETTINGS_RELEASE: u32 = 268;

/// The installed Khronos validation layer.
pub(crate) struct Validation {
    manifest: PathBuf,
    /// A C++ runtime that was installed with it. A system driver loads the system's first, and if
    /// that is older the loader drops the layer without a word; so this one is preloaded.
    runtime: Option<PathBuf>,
    /// The last part of its version number, which keeps rising across minor versions.
    pub release: u32,
}

pub(crate) static VALIDATION: LazyLock<Option<Validation>> = LazyLock::new(|| {
    let places: Vec<PathBuf> = match env::var_os("VK_LAYER_PATH") {
        Some(list) => env::split_paths(&list).collect(),
        None => config::system_folders("explicit_layer.d").collect(),
    };
    let files = |place: PathBuf| match fs::read_dir(&place) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![place],
    };
    places.into_iter().flat_map(files).find_map(Validation::read)
});

impl Validation {
    fn read(manifest: PathBuf) -> Option<Self> {
        let json: Value = serde_json::from_slice(&fs::read(&manifest).ok()?).ok()?;
        let layer = &json["layer"];
        let release = layer["api_version"].as_str()?.rsplit('.').next()?;
        let library = manifest.with_file_name(layer["library_path"].as_str()?);
        let runtime = library.with_file_name("libstdc++.so.6");
        (layer["name"] == VALIDATION_NAME).then_some(Self {
            manifest: path::absolute(manifest).ok()?,
            runtime: runtime.is_file().then_some(runtime),
            release: release.parse().ok()?,
        })
    }

    fn settings(&self, options: &Layers) -> String {
        let mut settings = vec![
            "debug_action = VK_DBG_LAYER_ACTION_LOG_MSG".to_owned(),
            "report_flags = error,warn".to_owned(),
            "log_filename = stdout".to_owned(),
            "check_shaders_caching = false".to_owned(),
            if self.release >= NAMED_SETTINGS_RELEASE {
                "validate_sync = true".to_owned()
            } else {
                "enables = VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT".to_owned()
            },
        ];
        if !options.wraps_handles {
            settings.push(if self.release >= NAMED_SETTINGS_RELEASE {
                "unique_handles = false".to_owned()
            } else {
                "disables = VK_VALIDATION_FEATURE_DISABLE_UNIQUE_HANDLES_EXT".to_owned()
            });
        }
        if !options.tolerated.is_empty() {
            let ids = options.tolerated.join(",");
            settings.push(format!("message_id_filter = {ids}"));
        }
        let line = |setting| format!("khronos_validation.{setting}\n");
        settings.into_iter().map(line).collect()
    }
}

/// In a program that has an instance: fails if the loader left the validation layer out.
pub(crate) fn assert_validation_loaded() {
    let mapped = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(
        mapped.contains("VkLayer_khronos_validation"),
        "the validation layer did not load; VK_LOADER_DEBUG=error says why"
    );
}

/// Whether `text` holds a message from the validation layer.
pub(crate) fn has_validation_message(text: &str) -> bool {
    ["Validation Error", "Validation Warning", "VUID-", "SYNC-"].iter().any(|mark| text.contains(mark))
}

/// What a case has chosen about the validation and quirks layers.
#[derive(Clone)]
pub(crate) struct Layers {
    pub wraps_handles: bool,
    pub tolerated: Vec<&'static str>,
    pub quirks: Vec<Quirk>,
}

impl Layers {
    pub fn has_counting_clock(&self) -> bool {
        self.quirks.contains(&Quirk::CountingClock)
    }

    /// Writes the layers' files into `folder` and returns the variables that enable them.
    pub fn install(&self, folder: &Path) -> Vec<(String, OsString)> {
        let validation = VALIDATION.as_ref().expect("no case runs without the validation layer");
        let settings = folder.join("vk_layer_settings.txt");
        fs::write(&settings, validation.settings(self)).unwrap();

        // Some loaders order layers by path and some by name, so the two lists agree. Validation
        // comes first so that it judges calls against the altered device.
        let mut names = vec![VALIDATION_NAME];
        let mut manifests = vec![validation.manifest.clone()];
        if !self.quirks.is_empty() {
            names.push(shaderprof_quirks::LAYER_NAME);
            manifests.push(write_quirks_manifest(folder, &self.quirks));
        }
        let quirks: Vec<String> = self.quirks.iter().map(|quirk| quirk.name()).collect();
        let preload = validation.runtime.clone();
        [
            ("VK_LAYER_SETTINGS_PATH", settings.into()),
            ("VK_LAYER_PATH", env::join_paths(manifests).unwrap()),
            ("VK_INSTANCE_LAYERS", names.join(":").into()),
            (shaderprof_quirks::VARIABLE, quirks.join(",").into()),
        ]
        .into_iter()
        .chain(preload.map(|runtime| ("LD_PRELOAD", runtime.into())))
        // The counting clock needs lavapipe to run one subgroup at a time.
        .chain(self.has_counting_clock().then(|| ("LP_NUM_THREADS", "0".into())))
        .map(|(name, value)| (name.to_owned(), value))
        .collect()
    }
}

pub(crate) fn write_quirks_manifest(folder: &Path, quirks: &[Quirk]) -> PathBuf {
    let library = config::deps_folder().join("libshaderprof_quirks.so");
    assert!(library.is_file(), "Cargo did not build {library:?}");
    let extensions =
        shaderprof_quirks::COMPILER_EXTENSIONS.into_iter().filter(|_| quirks.contains(&Quirk::GpuCompiler));
    let listed = |name: &std::ffi::CStr| json!({ "name": name.to_str().unwrap(), "spec_version": "1" });
    let json = json!({
        "file_format_version": "1.2.0",
        "layer": {
            "name": shaderprof_quirks::LAYER_NAME,
            "type": "GLOBAL",
            "library_path": library,
            "api_version": "1.4.0",
            "implementation_version": "1",
            "description": "Alters what the driver reports",
            "device_extensions": Vec::from_iter(extensions.chain([shaderprof_quirks::UNKNOWN_EXTENSION]).map(listed)),
        },
    });
    let manifest = folder.join("quirks.json");
    fs::write(&manifest, json.to_string()).unwrap();
    manifest
}
