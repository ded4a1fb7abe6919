//! For `#[serde(with = "any_path")]` on the paths of a job. Serde itself refuses a path that is not valid UTF-8.

use std::ffi::OsString;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A path, or a collection of paths.
pub trait Paths {
    /// The same with `OsString`s, which serde takes whatever their bytes are.
    type Raw: Serialize + DeserializeOwned;

    fn to_raw(&self) -> Self::Raw;
    fn from_raw(raw: Self::Raw) -> Self;
}

impl Paths for PathBuf {
    type Raw = OsString;

    fn to_raw(&self) -> OsString {
        self.into()
    }

    fn from_raw(raw: OsString) -> Self {
        raw.into()
    }
}

impl Paths for Option<PathBuf> {
    type Raw = Option<OsString>;

    fn to_raw(&self) -> Self::Raw {
        self.as_ref().map(Into::into)
    }

    fn from_raw(raw: Self::Raw) -> Self {
        raw.map(Into::into)
    }
}

impl Paths for Vec<PathBuf> {
    type Raw = Vec<OsString>;

    fn to_raw(&self) -> Self::Raw {
        self.iter().map(Into::into).collect()
    }

    fn from_raw(raw: Self::Raw) -> Self {
        raw.into_iter().map(Into::into).collect()
    }
}

pub fn serialize<S: Serializer>(paths: &impl Paths, serializer: S) -> Result<S::Ok, S::Error> {
    paths.to_raw().serialize(serializer)
}

pub fn deserialize<'de, P: Paths, D: Deserializer<'de>>(deserializer: D) -> Result<P, D::Error> {
    P::Raw::deserialize(deserializer).map(P::from_raw)
}
