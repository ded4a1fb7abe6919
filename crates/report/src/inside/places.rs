//! Says where a reader finds an instruction, and how to get lines for a module that has none.

use serde::{Deserialize, Serialize};
use shaderprof_spirv::{Generator, Structure};

use super::regions::file_name;
use super::{Inside, ListingKind};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// The source's file and line, if the module has them.
    pub file: Option<String>,
    pub line: Option<u32>,
    /// Words such as `blur.comp:13`, or else a line of the first listing.
    pub place: Option<String>,
    /// The file of the listing that shows it, and the number of its line there.
    pub listed: Option<(String, u32)>,
    /// The text of that line.
    pub code: Option<String>,
}

impl Place {
    pub(crate) fn in_words(&self) -> &str {
        self.place.as_deref().unwrap_or("an unknown line")
    }
}

impl Inside {
    /// The place of the instruction at a position, once the listings have been made.
    pub(crate) fn place(&self, structure: &Structure, position: usize) -> Place {
        // A compiler's own code has no line, and counts with the code before it.
        let is_in_block = |&earlier: &usize| structure.block_of(earlier) == structure.block_of(position);
        let location = (0..=position).rev().take_while(is_in_block).find_map(|earlier| structure.location(earlier));
        let source = location.map(|location| (structure.files()[location.file].path.clone(), location.line));
        let listed = match self.listings.first() {
            Some(first) if first.kind != ListingKind::Source => {
                self.decompiled_lines.get(&position).map(|&line| (first, line))
            }
            _ => source
                .as_ref()
                .and_then(|(file, line)| Some((self.listings.iter().find(|found| found.file == *file)?, *line))),
        };
        let code = listed.and_then(|(listing, number)| {
            let index = listing.lines.binary_search_by_key(&number, |line| line.number).ok()?;
            Some(listing.lines[index].text.trim().to_owned())
        });
        let in_source = source.as_ref().map(|(file, line)| format!("{}:{line}", file_name(file)));
        let (file, line) = source.unzip();
        Place {
            file,
            line,
            place: in_source.or(listed.map(|(listing, line)| listing.place(line))),
            listed: listed.map(|(listing, line)| (listing.file.clone(), line)),
            code,
        }
    }
}

pub(super) fn how_to_get_lines(generator: Generator) -> String {
    let how = match generator {
        Generator::Naga => {
            "turn on wgpu's debug flag, `InstanceFlags::DEBUG`. `WGPU_DEBUG=1` does that in most Rust programs, and \
             `set_instance_extras(flags=[\"Debug\"])` in wgpu-py"
        }
        Generator::Glslang => "compile it with `glslangValidator -g` or `glslc -g`, and do not strip it",
        Generator::Slang => "compile it with `slangc -g2`, or raise SlangPy's `debug_info` option",
        Generator::Dxc => "compile it with `dxc -Zi`, and do not strip it",
        Generator::Clspv => "compile it with `clspv -g`",
        Generator::RustGpu => "build it with rust-gpu's `SpirvMetadata::Full`",
        Generator::Other => "turn on your compiler's debug information, and do not strip it",
    };
    format!("The module has no line information. To see your source, {how}.")
}
