//! Sets RADV up to compile for an AMD chip that the machine does not have.

use std::env;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

/// The chips that RADV 22.3 can stand in for, by generation.
const CHIPS: &str =
    "  GCN:    tahiti pitcairn verde oland hainan bonaire hawaii kaveri kabini tonga iceland carrizo fiji stoney
          polaris10 polaris11 polaris12 vegam vega10 vega12 vega20 raven raven2 renoir
  RDNA:   navi10 navi12 navi14
  RDNA 2: navi21 navi22 navi23 vangogh
  RDNA 3: gfx1100 gfx1101 gfx1102";
/// Chips that later versions of Mesa have renamed.
const RENAMED: [[&str; 2]; 4] =
    [["gfx1100", "navi31"], ["gfx1101", "navi32"], ["gfx1102", "navi33"], ["gfx1036", "raphael_mendocino"]];

pub const HOW_TO_INSTALL: &str = "Install one that honours RADV_FORCE_FAMILY, as Debian 12's does: \
                                  `sudo apt-get install mesa-vulkan-drivers`. VK_DRIVER_FILES can name its manifest";

/// The names under which some version of RADV may know the chip.
pub fn names_of(chip: &str) -> Vec<&str> {
    let pair = RENAMED.iter().find(|pair| pair.iter().any(|name| name.eq_ignore_ascii_case(chip)));
    pair.map_or(vec![chip], |pair| pair.to_vec())
}

pub fn is_known(chip: &str) -> bool {
    let is_listed = |name: &&str| CHIPS.split_whitespace().any(|known| known == name.to_lowercase());
    names_of(chip).iter().any(is_listed)
}

pub fn unknown_chip(chip: &str) -> String {
    format!(
        "RADV cannot compile for a chip called {chip:?}. Give --target one of these, or one that a later Mesa adds:\n{CHIPS}"
    )
}

/// RADV's manifests among the user's drivers, or else among the system's. There is one for each architecture.
fn manifests() -> Vec<PathBuf> {
    let paths = |variable, default: &str| {
        let value = env::var_os(variable).filter(|value| !value.is_empty()).unwrap_or(default.into());
        env::split_paths(&value).collect::<Vec<_>>()
    };
    let chosen =
        ["VK_DRIVER_FILES", "VK_ICD_FILENAMES", "VK_ADD_DRIVER_FILES"].into_iter().flat_map(|name| paths(name, ""));
    let roots = [
        dirs::data_dir().into_iter().collect(),
        paths("XDG_DATA_DIRS", "/usr/local/share:/usr/share"),
        vec!["/etc".into()],
    ];
    let installed = roots.into_iter().flatten().map(|root| root.join("vulkan/icd.d"));
    let is_radv = |file: &PathBuf| {
        let name = file.file_name().unwrap_or_default().to_string_lossy();
        name.starts_with("radeon_icd") && name.ends_with(".json") && file.is_file()
    };
    let within = |place: &Path| place.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let of_place = |place: PathBuf| Vec::from_iter(within(&place).chain([place]).filter(is_radv));
    chosen.chain(installed).map(of_place).find(|found| !found.is_empty()).unwrap_or_default()
}

/// The variables that make RADV the only driver, with a device that compiles for the chip and runs nothing.
pub fn environment(chip: &str) -> Result<Vec<(&'static str, OsString)>> {
    let manifests = env::join_paths(manifests())?;
    if manifests.is_empty() {
        bail!("--target needs RADV, Mesa's driver for AMD, and none was found. {HOW_TO_INSTALL}");
    }
    // Older versions hide ray tracing. The user's own switches, such as cswave32, stay.
    let switches = format!("rt,{}", env::var("RADV_PERFTEST").unwrap_or_default());
    Ok(vec![
        ("VK_DRIVER_FILES", manifests.clone()),
        ("VK_ICD_FILENAMES", manifests),
        ("VK_LOADER_DRIVERS_SELECT", "*".into()),
        ("RADV_FORCE_FAMILY", chip.into()),
        ("RADV_PERFTEST", switches.into()),
    ])
}
