//! The drivers that cases run on, and which of them a case insists on.

use std::path::{self, PathBuf};
use std::{env, fmt};

use serde::{Deserialize, Serialize};
use vulkanalia::Version;
use vulkanalia::vk::{self, VendorId};

use crate::config;

/// The first release of Mesa whose lavapipe can run every case.
const CURRENT_MESA: u32 = 26;
const GOOGLE_VENDOR_ID: u32 = 0x1ae0;

/// For [`Case::must_run_on`](crate::Case::must_run_on): the three software drivers, which is the default.
pub const SOFTWARE: &[DriverKind] = &[DriverKind::CurrentLavapipe, DriverKind::OldLavapipe, DriverKind::SwiftShader];
/// Both releases of lavapipe.
pub const LAVAPIPE: &[DriverKind] = &[DriverKind::CurrentLavapipe, DriverKind::OldLavapipe];
/// Only the current release of lavapipe.
pub const CURRENT_LAVAPIPE: &[DriverKind] = &[DriverKind::CurrentLavapipe];
/// The two software drivers that are not years old.
pub const RECENT_SOFTWARE: &[DriverKind] = &[DriverKind::CurrentLavapipe, DriverKind::SwiftShader];

/// A Vulkan driver.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Driver {
    /// Its ICD manifest.
    pub manifest: PathBuf,
}

/// What the suite knows a driver as, and so what it expects of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DriverKind {
    CurrentLavapipe,
    /// Any earlier lavapipe. It must be able to do what 22.3 can.
    OldLavapipe,
    SwiftShader,
    /// Such as a real GPU. Every case is tried on it, and none insists on it.
    Other,
}

impl DriverKind {
    pub fn of(properties: &vk::PhysicalDeviceProperties) -> Self {
        let is_software = properties.device_type == vk::PhysicalDeviceType::CPU;
        let is_lavapipe = is_software && properties.vendor_id == VendorId::MESA.as_raw() as u32;
        if is_lavapipe && Version::from(properties.driver_version).major >= CURRENT_MESA {
            Self::CurrentLavapipe
        } else if is_lavapipe {
            Self::OldLavapipe
        } else if is_software && properties.vendor_id == GOOGLE_VENDOR_ID {
            Self::SwiftShader
        } else {
            Self::Other
        }
    }

    pub fn is_lavapipe(self) -> bool {
        LAVAPIPE.contains(&self)
    }
}

impl fmt::Display for DriverKind {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::CurrentLavapipe => write!(f, "lavapipe {CURRENT_MESA} or later"),
            Self::OldLavapipe => write!(f, "lavapipe before {CURRENT_MESA}"),
            Self::SwiftShader => write!(f, "SwiftShader"),
            Self::Other => write!(f, "another driver"),
        }
    }
}

/// The drivers that every case is tried on.
pub fn drivers() -> Vec<Driver> {
    let manifests: Vec<PathBuf> = match env::var_os("SHADERPROF_TEST_DRIVERS") {
        Some(list) => env::split_paths(&list).collect(),
        None => system_lavapipe().into_iter().collect(),
    };
    let driver = |manifest: PathBuf| {
        assert!(manifest.is_file(), "SHADERPROF_TEST_DRIVERS names {manifest:?}, which is not a file");
        Driver { manifest: path::absolute(manifest).unwrap() }
    };
    manifests.into_iter().map(driver).collect()
}

fn system_lavapipe() -> Option<PathBuf> {
    let names = [format!("lvp_icd.{}.json", env::consts::ARCH), "lvp_icd.json".to_owned()];
    config::system_folders("icd.d")
        .flat_map(|folder| names.clone().map(|name| folder.join(name)))
        .find(|manifest| manifest.is_file())
}
