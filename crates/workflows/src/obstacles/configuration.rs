//! The files in which the Vulkan loader can be told to leave layers out: its settings file, and the
//! override layer. Vulkan Configurator writes both. They say what the user wants, so we name them
//! and do not work around them.

use std::env;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;
use shaderprof_launch::LAYER_NAME;

use crate::layer::DEFAULT_DATA_FOLDERS;

const SETTINGS_FILE: &str = "vulkan/loader_settings.d/vk_loader_settings.json";
const OVERRIDE_LAYER: &str = "VK_LAYER_LUNARG_override";
/// The entry of a settings file that stands for every layer that it does not list.
const OTHER_LAYERS: &str = "unordered_layer_location";

/// Says what shuts the layer out of one of the `programs`. With `None`, it considers every program.
pub fn obstacles(programs: Option<&[PathBuf]>) -> Vec<String> {
    let in_settings = settings_files().into_iter().flat_map(|file| in_settings(&file, programs));
    let in_manifests = implicit_layers().into_iter().filter_map(|(file, layer)| in_manifest(&file, &layer, programs));
    in_settings.chain(in_manifests).collect()
}

/// Whether an override layer makes the loader look for explicit layers in its own folders only.
pub fn overrides_layer_paths() -> bool {
    implicit_layers().iter().any(|(_, layer)| is_active_override(layer) && !items(&layer["override_paths"]).is_empty())
}

fn paths_in(variable: &str) -> Option<Vec<PathBuf>> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(|value| env::split_paths(&value).collect())
}

/// The folders that hold a `vulkan` folder, in the order in which a recent loader looks for its settings.
fn search_folders() -> Vec<PathBuf> {
    let configuration = paths_in("XDG_CONFIG_DIRS").unwrap_or(vec!["/etc/xdg".into()]);
    let data = paths_in("XDG_DATA_DIRS").unwrap_or(env::split_paths(DEFAULT_DATA_FOLDERS).collect());
    let own = dirs::config_dir().into_iter().chain(dirs::data_dir());
    own.chain(configuration).chain(["/etc".into()]).chain(data).collect()
}

/// A loader reads only the first file that it finds, and older ones look in other places.
fn settings_files() -> Vec<PathBuf> {
    let older = dirs::home_dir().map(|home| home.join(".local/share")).into_iter().chain(dirs::data_dir());
    let first =
        |folders: Vec<PathBuf>| folders.iter().map(|folder| folder.join(SETTINGS_FILE)).find(|file| file.exists());
    let mut files: Vec<PathBuf> =
        [search_folders(), older.chain(["/etc".into()]).collect()].into_iter().filter_map(first).collect();
    files.dedup();
    files
}

fn read_json(file: &Path) -> Option<Value> {
    let bytes = file.is_file().then(|| fs::read(file).ok())??;
    serde_json::from_str(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}')).ok()
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// A file has either a list of things or a single one, under different keys.
fn one_or_many<'a>(document: &'a Value, one: &str, many: &str) -> &'a [Value] {
    if document[many].is_array() { items(&document[many]) } else { std::slice::from_ref(&document[one]) }
}

/// The programs that an entry is for. An entry that has none is for all.
fn app_keys(entry: &Value) -> Vec<&str> {
    items(&entry["app_keys"]).iter().filter_map(Value::as_str).collect()
}

fn is_for(entry: &Value, program: &Path) -> bool {
    app_keys(entry).iter().any(|&key| Path::new(key) == program)
}

/// The words that say which programs an entry is for.
fn scope(entry: &Value) -> String {
    let keys = app_keys(entry);
    if keys.is_empty() { String::new() } else { format!(" for {}", keys.join(", ")) }
}

fn in_settings(file: &Path, programs: Option<&[PathBuf]>) -> Vec<String> {
    let document = read_json(file).unwrap_or_default();
    let all = one_or_many(&document, "settings", "settings_array");
    let general = all.iter().find(|entry| entry["app_keys"].is_null());
    let of_program = |program: &PathBuf| all.iter().find(|entry| is_for(entry, program)).or(general);
    let applying: Vec<&Value> = match programs {
        Some(programs) => programs.iter().filter_map(of_program).collect(),
        None => general.into_iter().chain(all.iter().filter(|entry| !app_keys(entry).is_empty())).collect(),
    };
    let obstacle = |entry: &Value| {
        let layers = entry["layers"].as_array()?;
        let (fault, remedy) = match layers.iter().find(|layer| layer["name"] == LAYER_NAME) {
            Some(ours) if ours["control"] == "off" => (format!("turns {LAYER_NAME} off"), "remove that entry".into()),
            Some(ours) if !ours["path"].as_str()?.ends_with("/shaderprof.json") => {
                (format!("names another layer {LAYER_NAME}"), "remove that entry".into())
            }
            None if layers.iter().all(|layer| layer["control"] != OTHER_LAYERS) => (
                "allows only the layers that it lists".into(),
                format!(r#"add {{"control": "{OTHER_LAYERS}"}} to its "layers""#),
            ),
            _ => return None,
        };
        Some(format!(
            "the Vulkan loader's settings file {} {fault}{}, and recent loaders obey it; close Vulkan Configurator, or \
             {remedy}",
            file.display(),
            scope(entry)
        ))
    };
    applying.into_iter().filter_map(obstacle).collect()
}

/// Each implicit layer's description, with its manifest.
fn implicit_layers() -> Vec<(PathBuf, Value)> {
    let places = paths_in("VK_IMPLICIT_LAYER_PATH").unwrap_or_else(|| {
        let usual = search_folders().into_iter().map(|folder| folder.join("vulkan/implicit_layer.d"));
        paths_in("VK_ADD_IMPLICIT_LAYER_PATH").into_iter().flatten().chain(usual).collect()
    });
    let files_of = |place: PathBuf| match fs::read_dir(&place) {
        Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
        Err(_) => vec![place],
    };
    let layers_of = |file: PathBuf| {
        let document = read_json(&file).unwrap_or_default();
        one_or_many(&document, "layer", "layers").iter().map(|layer| (file.clone(), layer.clone())).collect::<Vec<_>>()
    };
    let is_manifest = |file: &PathBuf| file.extension().is_some_and(|extension| extension == "json");
    places.into_iter().flat_map(files_of).filter(is_manifest).flat_map(layers_of).collect()
}

fn disabling_variable(layer: &Value) -> Option<&String> {
    layer["disable_environment"].as_object()?.keys().next()
}

fn is_active_override(layer: &Value) -> bool {
    layer["name"] == OVERRIDE_LAYER && disabling_variable(layer).is_some_and(|name| env::var_os(name).is_none())
}

fn in_manifest(file: &Path, layer: &Value, programs: Option<&[PathBuf]>) -> Option<String> {
    if layer["name"] == LAYER_NAME && !file.ends_with("shaderprof.json") {
        return Some(format!("{} installs another layer that is called {LAYER_NAME}; move it away", file.display()));
    }
    let applies =
        app_keys(layer).is_empty() || programs.is_none_or(|all| all.iter().any(|program| is_for(layer, program)));
    let is_blacklisted = items(&layer["blacklisted_layers"]).iter().any(|name| name == LAYER_NAME);
    (is_active_override(layer) && applies && is_blacklisted).then_some(format!(
        "the override layer {} has {LAYER_NAME} on its blacklist{}; close Vulkan Configurator, or set {}=1",
        file.display(),
        scope(layer),
        disabling_variable(layer)?
    ))
}
