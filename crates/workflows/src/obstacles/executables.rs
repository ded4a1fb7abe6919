//! What an executable's file says about whether the layer can load into it.

use std::fs::File;
use std::io::{Cursor, Read, Seek};
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::abi::PT_INTERP;
use elf::endian::AnyEndian;
use elf::file::Class;
use shaderprof_os::files::gained_privileges;
use shaderprof_os::text;

use crate::layer::LIBRARY;

/// `scripts/release` builds for glibc 2.N with this N.
const GLIBC_OF_RELEASES: u32 = 28;

type Elf<R> = ElfStream<AnyEndian, R>;

fn open(path: &Path) -> Option<Elf<File>> {
    Elf::open_stream(path.is_file().then(|| File::open(path).ok())??).ok()
}

fn layer() -> Option<Elf<Cursor<&'static [u8]>>> {
    Elf::open_stream(Cursor::new(LIBRARY)).ok()
}

/// The N of the newest `GLIBC_2.N` that a library mentions: what glibc itself has, or what another needs.
fn newest_glibc(mut library: Elf<impl Read + Seek>) -> Option<u32> {
    let names = *library.section_header_by_name(".dynstr").ok()??;
    let minor = |name: &[u8]| str::from_utf8(name).ok()?.strip_prefix("GLIBC_2.")?.split('.').next()?.parse().ok();
    library.section_data(&names).ok()?.0.split(|&byte| byte == 0).filter_map(minor).max()
}

/// What a program must be for the layer to load into it.
pub fn layer_needs() -> String {
    let glibc = layer().and_then(newest_glibc).map(|minor| format!(" with glibc 2.{minor} or later"));
    format!("{}-bit {} programs{}", usize::BITS, std::env::consts::ARCH, glibc.unwrap_or_default())
}

/// Why the layer cannot load into the program at `path`.
pub fn of_executable(path: &Path) -> Option<String> {
    let name = path.display().to_string();
    of_architecture(&name, path).or_else(|| of_privileges(&name, path)).or_else(|| {
        let linker = dynamic_linker(path)?;
        let linker = linker.canonicalize().unwrap_or(linker);
        let is_musl = linker.as_os_str().as_encoded_bytes().windows(4).any(|part| part == b"musl");
        of_c_library(&name, &if is_musl { linker } else { linker.with_file_name("libc.so.6") })
    })
}

fn dynamic_linker(path: &Path) -> Option<PathBuf> {
    let mut program = open(path)?;
    let segment = *program.segments().iter().find(|segment| segment.p_type == PT_INTERP)?;
    let name = program.segment_data(&segment).ok()?.split(|&byte| byte == 0).next()?;
    Some(text::from_bytes(name).into())
}

pub fn of_architecture(name: &str, path: &Path) -> Option<String> {
    let (theirs, ours) = (open(path)?.ehdr, layer()?.ehdr);
    let kind = match theirs.class {
        _ if (theirs.class, theirs.e_machine) == (ours.class, ours.e_machine) => return None,
        Class::ELF32 if ours.class == Class::ELF64 => "a 32-bit program",
        _ => "a program for another processor",
    };
    Some(format!("{name} is {kind}, and the layer loads only into {}; use such a build of it", layer_needs()))
}

/// The loader ignores the variables that name a layer's place in a program that gains privileges.
pub fn of_privileges(name: &str, path: &Path) -> Option<String> {
    let how = gained_privileges(path)?;
    Some(format!(
        "{name} {how}, and with elevated privileges the Vulkan loader ignores the variables that add a layer; run a \
         plain copy of it, or run shaderprof itself with those privileges"
    ))
}

/// `library` is the C library that the program `name` runs on.
pub fn of_c_library(name: &str, library: &Path) -> Option<String> {
    let needed = layer().and_then(newest_glibc)?;
    if library.file_name()?.to_string_lossy().contains("musl") {
        return Some(format!("{name} uses the C library musl, and the layer needs glibc; use a glibc build of it"));
    }
    let present = open(library).and_then(newest_glibc).filter(|&present| present < needed)?;
    let advice = if present >= GLIBC_OF_RELEASES {
        format!("use shaderprof's release wheel or archive, which needs only glibc 2.{GLIBC_OF_RELEASES}")
    } else {
        "build shaderprof on a system as old as the program's".into()
    };
    Some(format!(
        "{name} runs on glibc 2.{present}, a C library that is too old for the layer, which needs glibc 2.{needed}; \
         {advice}"
    ))
}
