//! Builds the layer for the binary to embed, because `cargo install` delivers executables only.

use std::env;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;

use xxhash_rust::xxh3::xxh3_64;

fn main() -> Result<(), Box<dyn Error>> {
    let out = PathBuf::from(env::var("OUT_DIR")?);
    let workspace = PathBuf::from(env::var("CARGO_MANIFEST_DIR")?).join("../..");
    let (target, profile) = (env::var("TARGET")?, env::var("PROFILE")?);
    println!("cargo::rerun-if-changed=build.rs");

    // A linter only needs a file to exist.
    if env::var_os("CLIPPY_ARGS").is_some() {
        std::fs::write(out.join("empty"), "")?;
        println!("cargo::rerun-if-env-changed=CLIPPY_ARGS");
        return embed(&out.join("empty"));
    }

    // The layer gets a target folder of its own, because the outer build holds the lock on the usual one.
    let mut cargo = Command::new(env::var("CARGO")?);
    cargo.args(["build", "--locked", "--package", "shaderprof-layer", "--target", &target, "--target-dir"]).arg(&out);
    cargo.args((profile == "release").then_some("--release")).current_dir(&workspace);
    // The layer must unwind, whatever the user builds their own programs with.
    cargo.env("CARGO_PROFILE_RELEASE_PANIC", "unwind").env("CARGO_BUILD_BUILD_DIR", &out);
    if !cargo.status()?.success() {
        return Err("the layer did not build".into());
    }

    let library = out.join(target).join(profile).join("libshaderprof_layer.so");
    let rule = std::fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|source| PathBuf::from(source.replace('\0', " ")));
    let manifests = ["Cargo.toml", "Cargo.lock", "crates/layer/Cargo.toml"].map(|name| workspace.join(name));
    for source in sources.chain(manifests) {
        println!("cargo::rerun-if-changed={}", source.display());
    }
    embed(&library)
}

/// Tells the crate where the library is. It is hashed here, so that no run of shaderprof has to.
fn embed(library: &Path) -> Result<(), Box<dyn Error>> {
    println!("cargo::rustc-env=SHADERPROF_LAYER={}", library.display());
    println!("cargo::rustc-env=SHADERPROF_LAYER_HASH={:016x}", xxh3_64(&std::fs::read(library)?));
    Ok(())
}
