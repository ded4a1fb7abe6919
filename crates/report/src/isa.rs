//! What compilers made of shaders. The fields of these structures are the JSON of `isa`.

use std::fmt;

use serde::{Deserialize, Serialize};
use shaderprof_analysis::{Compiled, Limit, Occupancy};
use shaderprof_base::{ShaderHash, printable};

use crate::format::{counted, with_commas, write_notes};
use crate::table::Table;

/// The result of `isa`.
#[derive(Debug, Serialize)]
pub struct Isa {
    pub schema: u32,
    pub targets: Vec<Target>,
    pub notes: Vec<String>,
}

/// One chip and its compiler.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Target {
    /// The name that `--target` gave, or else the device's.
    pub name: String,
    pub compiler: String,
    pub stages: Vec<CompiledShader>,
    /// Why a shader is missing from `stages`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CompiledShader {
    pub name: String,
    pub hash: ShaderHash,
    #[serde(flatten)]
    pub compiled: Compiled,
}

/// The same targets for a captured shader and for an edited one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct OldAndNew {
    pub old: Vec<Target>,
    pub new: Vec<Target>,
}

type Figure = fn(&Compiled) -> Option<u64>;
const FIGURES: [(&str, Figure); 7] = [
    ("registers", |compiled| compiled.registers),
    ("scalar", |compiled| compiled.scalar_registers),
    ("spills", |compiled| compiled.spills),
    ("scratch bytes", |compiled| compiled.scratch_bytes),
    ("shared bytes", |compiled| compiled.shared_bytes),
    ("subgroups per SIMD", |compiled| compiled.subgroups_per_simd),
    ("instructions", |compiled| compiled.instructions),
];

fn cells(compiled: &Compiled) -> [String; FIGURES.len()] {
    FIGURES.map(|(_, figure)| figure(compiled).map_or("-".into(), with_commas))
}

fn table(text: &[&str]) -> Table {
    Table::new(text, &FIGURES.map(|(title, _)| title))
}

/// Says what limits a shader's occupancy, in whole sentences.
pub(crate) fn occupancy_in_words(compiled: &Compiled) -> String {
    let Some(subgroups) = compiled.subgroups_per_simd else { return "The driver does not give its occupancy.".into() };
    let Some(Occupancy { most, limited_by, registers_fewer, raised_to, .. }) = &compiled.occupancy else {
        return format!("What holds it at {subgroups} subgroups per SIMD is not known.");
    };
    let cause = |limit: &Limit| match limit {
        Limit::Hardware => None,
        Limit::Registers => Some("vector registers"),
        Limit::ScalarRegisters => Some("scalar registers"),
        Limit::SharedMemory => Some("shared memory"),
    };
    let causes = limited_by.iter().filter_map(cause).collect::<Vec<_>>().join(" and its ");
    let limit = format!("Its occupancy of {subgroups} in {most} subgroups per SIMD is limited by its {causes}");
    match registers_fewer.zip(*raised_to) {
        _ if causes.is_empty() => format!("It has the chip's full occupancy, {most} subgroups per SIMD."),
        Some((fewer, raised)) => format!("{limit}; {fewer} fewer would give {raised}."),
        None => format!("{limit}, so fewer vector registers alone would not raise it."),
    }
}

impl Target {
    /// The chip and the compiler, which every figure is shown with.
    pub fn source(&self) -> String {
        format!("{}, compiled by {}", self.name, self.compiler)
    }

    /// A sentence or two on each piece of code, for a headline.
    pub(crate) fn in_brief(&self) -> impl Iterator<Item = String> {
        self.stages.iter().filter_map(|CompiledShader { compiled, .. }| {
            let registers = counted(compiled.registers?, "register", "registers");
            let spills =
                compiled.spills.map_or(String::new(), |spills| format!(" and {}", counted(spills, "spill", "spills")));
            let occupancy = compiled.subgroups_per_simd.map(|_| format!(" {}", occupancy_in_words(compiled)));
            Some(format!("On {}, it has {registers}{spills}.{}", self.source(), occupancy.unwrap_or_default()))
        })
    }

    fn write(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        writeln!(formatter, "{}", printable(&self.source()))?;
        let mut figures = table(&["shader", "hash", "stage"]);
        for CompiledShader { name, hash, compiled } in &self.stages {
            figures.row(
                [name.clone(), format!("{hash:.8}"), compiled.stage.to_string()].into_iter().chain(cells(compiled)),
            );
        }
        write!(formatter, "{figures}")?;
        for CompiledShader { name, compiled, .. } in &self.stages {
            let Compiled { executable, subgroup_size, statistics, assembly, .. } = compiled;
            let (name, executable, occupancy) = (printable(name), printable(executable), occupancy_in_words(compiled));
            let counts_double = compiled.occupancy.as_ref().is_some_and(|occupancy| occupancy.counts_double);
            let unit = if counts_double { ", each of which the driver counts as two" } else { "" };
            writeln!(formatter, "\n{name} is a {executable} with subgroups of {subgroup_size}{unit}.\n{occupancy}")?;
            // Without the common figures, the driver's own are all that there is.
            if compiled.registers.is_none() || compiled.instructions.is_none() {
                let mut own = Table::new(&["driver statistic"], &["value"]);
                statistics.iter().for_each(|statistic| own.row([statistic.name.clone(), statistic.value.to_string()]));
                write!(formatter, "\n{own}")?;
            }
            if let Some(assembly) = assembly {
                writeln!(formatter)?;
                assembly
                    .lines()
                    .try_for_each(|line| writeln!(formatter, "{}", printable(&line.replace('\t', "    "))))?;
            }
        }
        Ok(())
    }
}

impl fmt::Display for Isa {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for (index, target) in self.targets.iter().filter(|target| !target.stages.is_empty()).enumerate() {
            write!(formatter, "{}", if index > 0 { "\n" } else { "" })?;
            target.write(formatter)?;
        }
        write_notes(formatter, &self.notes)
    }
}

impl OldAndNew {
    /// The two shaders' vector registers on each target that gives them, such as "48 to 40 on navi21".
    pub(crate) fn registers(&self) -> Option<String> {
        let of = |target: &Target| target.stages.first()?.compiled.registers;
        let pairs = self.old.iter().zip(&self.new);
        let known = Vec::from_iter(
            pairs.filter_map(|(old, new)| Some(format!("{} to {} on {}", of(old)?, of(new)?, old.name))),
        );
        (!known.is_empty()).then(|| known.join(", "))
    }

    /// `new_name` is what the table calls the new shader.
    pub(crate) fn write(&self, formatter: &mut fmt::Formatter, new_name: &str) -> fmt::Result {
        for (old, new) in self.old.iter().zip(&self.new) {
            let mut figures = table(&["shader"]);
            let sides = [("old", old), (new_name, new)];
            for (side, target) in sides {
                for shader in &target.stages {
                    figures.row([side.to_owned()].into_iter().chain(cells(&shader.compiled)));
                }
            }
            if !figures.is_empty() {
                let source = if old.stages.is_empty() { new.source() } else { old.source() };
                write!(formatter, "\n{}\n{figures}", printable(&source))?;
            }
            for shader in new.stages.iter().filter(|shader| shader.compiled.subgroups_per_simd.is_some()) {
                writeln!(formatter, "The {new_name} shader: {}", occupancy_in_words(&shader.compiled))?;
            }
        }
        Ok(())
    }
}
