//! A shader's identity and name.

use std::fmt;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3, xxh3_128};

/// A hash of a SPIR-V module's bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct ModuleHash(pub [u8; 16]);

impl ModuleHash {
    pub fn of(module: &[u8]) -> Self {
        Self(xxh3_128(module).to_le_bytes())
    }
}

/// A hash of a shader's module, entry point and specialization. It is the same in every run of the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ShaderHash(#[serde(with = "hex")] pub [u8; 8]);

impl ShaderHash {
    pub fn of(module: ModuleHash, entry_point: &str, specialization: &[SpecConstant]) -> Self {
        let mut sorted: Vec<&SpecConstant> = specialization.iter().collect();
        sorted.sort_by_key(|constant| constant.id);
        let mut hasher = Xxh3::new();
        hasher.update(&module.0);
        hasher.update(entry_point.as_bytes());
        hasher.update(&[0]);
        for constant in sorted {
            hasher.update(&constant.id.to_le_bytes());
            hasher.update(&(constant.value.len() as u32).to_le_bytes());
            hasher.update(&constant.value);
        }
        Self(hasher.digest().to_be_bytes())
    }
}

impl fmt::Display for ShaderHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&hex::encode(self.0))
    }
}

/// The bytes that a pipeline gives the specialization constant `id`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SpecConstant {
    pub id: u32,
    #[serde(with = "hex")]
    pub value: Vec<u8>,
}

/// Names a shader by the first of these that it has: a debug name, an entry point other than `main`, and a source file.
/// Without any, the name is `main` and the start of the hash.
pub fn shader_name(debug_name: Option<&str>, entry_point: &str, source_file: Option<&str>, hash: ShaderHash) -> String {
    let file_name = source_file.and_then(|path| path.rsplit(['/', '\\']).next());
    let candidates = [debug_name, Some(entry_point).filter(|&name| name != "main"), file_name];
    match candidates.into_iter().flatten().find(|name| !name.is_empty()) {
        Some(name) => name.to_owned(),
        None => format!("main_{}", hex::encode(&hash.0[..4])),
    }
}
