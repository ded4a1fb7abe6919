//! Rewrites a fragment shader so that it appends what it would have drawn to a log, and draws nothing.
//!
//! Two such shaders that are given the same draw can be compared fragment by fragment, whatever the order of their
//! fragments and however fast the scene moves.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use spirv::{BuiltIn, Decoration, ExecutionMode, MemoryAccess, Op, StorageClass};

use super::builder::Builder;
use crate::reflect::interface_start;
use crate::{Error, Id, Instruction, Module, Scalar, Stage};

/// No device has this many outputs. The bound keeps a damaged module from taking long.
const MAX_CHANNELS: usize = 256;
const UNREADABLE: Error = Error::Malformed("it has an output that is no number, vector or array of them");

/// One number that a fragment shader gives. It takes one word of a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Channel {
    /// `index` is 1 for blending's second colour.
    Colour {
        location: u32,
        index: u32,
        component: u32,
        number: Number,
    },
    Depth,
    SampleMask,
    Stencil,
}

/// How a channel's word is read. Narrower numbers are widened to 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Number {
    Float,
    Signed,
    Unsigned,
}

/// Where and how a shader logs its fragments.
pub struct FragmentLog<'a> {
    /// The address of four words: how many words have been asked for, the log's capacity, and its address.
    pub control: u64,
    /// The first word of each record.
    pub tag: u32,
    pub channels: &'a [Channel],
    /// Whether depth and stencil are tested before the shader. The pipeline must then write neither.
    pub early_tests: bool,
}

impl FragmentLog<'_> {
    /// A record starts with the tag, the row and the column in 16 bits each, and the depth before the shader.
    pub const HEADER_WORDS: usize = 3;
    /// The bits of a 32-bit colour that the shader has not written. As a float it is so small that a shader which adds
    /// to its unwritten output, as if that were zero, still gives its results.
    pub const UNWRITTEN: u32 = 0x0080_dead;
}

/// A channel's place in an output variable.
struct Source {
    variable: Id,
    of_variable: Id,
    indices: Vec<u32>,
    of_scalar: Id,
    bytes: usize,
}

impl Module {
    /// Everything that a fragment shader can give to its attachments and to the tests after it.
    pub fn channels(&self, entry_point: &str) -> Result<Vec<Channel>, Error> {
        Ok(self.sources(self.entry_point(Stage::Fragment, entry_point)?.function)?.into_keys().collect())
    }

    fn sources(&self, function: Id) -> Result<BTreeMap<Channel, Source>, Error> {
        let (variables, types, scalars) = (self.variables(), self.types(), self.scalars());
        let (vectors, arrays, lengths) =
            (self.by_result(Op::TypeVector), self.by_result(Op::TypeArray), self.array_lengths());
        let [locations, components, indices, built_ins] =
            [Decoration::Location, Decoration::Component, Decoration::Index, Decoration::BuiltIn]
                .map(|decoration| self.decorated(decoration));
        let declared = self.globals_of(Op::EntryPoint).find(|declared| declared.word(1) == function);
        let mut sources = BTreeMap::new();
        for &variable in declared.into_iter().flat_map(|declared| declared.words_from(interface_start(declared))) {
            let Some(output) = variables.get(&variable).filter(|found| found.word(2) == StorageClass::Output as u32)
            else {
                continue;
            };
            let of_variable = types.pointee(output.word(0)).ok_or(UNREADABLE)?;
            let (of_element, elements) = match arrays.get(&of_variable) {
                Some(array) => (array.word(1), Some(*lengths.get(&of_variable).ok_or(UNREADABLE)?)),
                None => (of_variable, None),
            };
            let (of_scalar, width) =
                vectors.get(&of_element).map_or((of_element, None), |vector| (vector.word(1), Some(vector.word(2))));
            let scalar = *scalars.get(&of_scalar).filter(|scalar| scalar.bytes() <= 4).ok_or(UNREADABLE)?;
            let number = match scalar {
                Scalar::Float(_) => Number::Float,
                Scalar::Int(_) => Number::Signed,
                _ => Number::Unsigned,
            };
            let of = |decorated: &std::collections::HashMap<Id, u32>| decorated.get(&variable).copied().unwrap_or(0);
            for element in 0..elements.unwrap_or(1).min(MAX_CHANNELS as u64) as u32 {
                for part in 0..width.unwrap_or(1).min(4) {
                    let channel = match built_ins.get(&variable).copied().and_then(BuiltIn::from_u32) {
                        Some(BuiltIn::FragDepth) => Channel::Depth,
                        Some(BuiltIn::SampleMask) if element == 0 => Channel::SampleMask,
                        Some(BuiltIn::FragStencilRefEXT) => Channel::Stencil,
                        Some(_) => continue,
                        None => Channel::Colour {
                            location: of(&locations).saturating_add(element),
                            index: of(&indices),
                            component: of(&components).saturating_add(part),
                            number,
                        },
                    };
                    let indices = [elements.map(|_| element), width.map(|_| part)].into_iter().flatten().collect();
                    sources
                        .insert(channel, Source { variable, of_variable, indices, of_scalar, bytes: scalar.bytes() });
                }
            }
            if sources.len() > MAX_CHANNELS {
                return Err(Error::Limit { what: "components of outputs", limit: MAX_CHANNELS });
            }
        }
        Ok(sources)
    }

    /// Returns the fragment shader with the log in. A fragment that it discards has no record.
    pub fn with_fragment_log(mut self, entry_point: &str, log: &FragmentLog) -> Result<Self, Error> {
        self.strip_non_semantic();
        let entry = self.keep_entry_point(Stage::Fragment, entry_point)?.function;
        let sources = self.sources(entry)?;
        let unset = self.zero_outputs();
        // Early tests would write depth for a fragment that is discarded in the end.
        let early = [ExecutionMode::EarlyFragmentTests, ExecutionMode::PostDepthCoverage].map(|mode| mode as u32);
        self.globals.retain(|mode| !(mode.is(Op::ExecutionMode) && early.contains(&mode.word(1))));
        if log.early_tests {
            self.push_global(Instruction::new(Op::ExecutionMode, &[entry, early[0]]));
        }

        let (mut code, body) = (std::mem::take(&mut self.code), self.new_id());
        // The wrapper takes over the entry point's id, and so its execution modes.
        for function in code.iter_mut().filter(|function| function.is(Op::Function) && function.word(1) == entry) {
            function.operands[1] = body;
        }
        let mut b = Builder::new(self)?;
        b.code = code;
        b.define(entry, [], |b, []| {
            mark_unwritten(b, &sources, &unset);
            b.call(&[body]);
            let record = record(b, log, &sources);
            append(b, log.control, &record);
            b.statement(Op::Kill, &[]);
            let unreached = b.module.new_id();
            b.statement(Op::Label, &[unreached]);
        });
        b.finish()
    }

    /// An output that is never written would otherwise differ at random between two shaders. Returns those that had no
    /// initial value.
    fn zero_outputs(&mut self) -> Vec<Id> {
        let types = self.types();
        let is_unset = |global: &Instruction| {
            global.is(Op::Variable) && global.word(2) == StorageClass::Output as u32 && global.operands.len() == 3
        };
        let pointees: Vec<Option<Id>> =
            self.globals.iter().map(|global| types.pointee(global.word(0)).filter(|_| is_unset(global))).collect();
        let mut unset = Vec::new();
        for (mut global, pointee) in std::mem::take(&mut self.globals).into_iter().zip(pointees) {
            if let Some(pointee) = pointee {
                let zero = self.new_id();
                self.globals.push(Instruction::new(Op::ConstantNull, &[pointee, zero]));
                global.operands.push(zero);
                unset.push(global.word(1));
            }
            self.globals.push(global);
        }
        unset
    }
}

fn mark_unwritten(b: &mut Builder, sources: &BTreeMap<Channel, Source>, unset: &[Id]) {
    for (channel, Source { variable, of_variable, indices, of_scalar, bytes }) in sources {
        if matches!(channel, Channel::Colour { number: Number::Float, .. }) && *bytes == 4 && unset.contains(variable) {
            let bits = b.constant(FragmentLog::UNWRITTEN);
            let mut value = b.value(Op::Bitcast, *of_scalar, &[bits]);
            if !indices.is_empty() {
                let whole = b.value(Op::Load, *of_variable, &[*variable]);
                value = b.value(Op::CompositeInsert, *of_variable, &[&[value, whole], &indices[..]].concat());
            }
            b.statement(Op::Store, &[*variable, value]);
        }
    }
}

fn record(b: &mut Builder, log: &FragmentLog, sources: &BTreeMap<Channel, Source>) -> Vec<Id> {
    let float = b.module.declare(Op::TypeFloat, &[32]);
    let vec4 = b.module.declare(Op::TypeVector, &[float, 4]);
    let ([column, row], coordinates) = (b.pixel(), b.built_in(BuiltIn::FragCoord, vec4));
    let (row, depth) =
        (b.math_with(Op::ShiftLeftLogical, row, 16), b.value(Op::CompositeExtract, float, &[coordinates, 2]));
    let depth = b.math(Op::Bitcast, &[depth]);
    let mut words = vec![b.constant(log.tag), b.math(Op::BitwiseOr, &[row, column]), depth];
    for channel in log.channels {
        let Some(Source { variable, of_variable, indices, of_scalar, bytes }) = sources.get(channel) else {
            // This is what Vulkan uses for a shader that does not give it.
            words.push(match channel {
                Channel::Depth => depth,
                Channel::SampleMask => b.constant(u32::MAX),
                _ => b.constant(0),
            });
            continue;
        };
        let mut value = b.value(Op::Load, *of_variable, &[*variable]);
        if !indices.is_empty() {
            value = b.value(Op::CompositeExtract, *of_scalar, &[&[value], &indices[..]].concat());
        }
        words.push(match (channel, bytes) {
            (_, 4) if *of_scalar == b.uint => value,
            (_, 4) => b.math(Op::Bitcast, &[value]),
            (Channel::Colour { number: Number::Signed, .. }, _) => b.math(Op::SConvert, &[value]),
            (Channel::Colour { number: Number::Unsigned, .. }, _) => b.math(Op::UConvert, &[value]),
            _ => {
                let wide = b.value(Op::FConvert, float, &[value]);
                b.math(Op::Bitcast, &[wide])
            }
        });
    }
    words
}

/// Records that do not fit are still counted, which tells the host how large the log must be.
fn append(b: &mut Builder, control: u64, record: &[Id]) {
    let (control, zero) = (b.buffer(control), b.constant(0));
    let [asked, capacity, low, high] = [0, 1, 2, 3].map(|word| b.load_word(control, zero, word));
    let (is_open, is_far_from_wrapping) =
        (b.test_with(Op::INotEqual, capacity, 0), b.test_with(Op::ULessThan, asked, 1 << 31));
    let logs = b.both(is_open, is_far_from_wrapping);
    b.when(logs, |b| {
        let (count, length) = (b.word(control, zero, 0), b.constant(record.len() as u32));
        let first = b.atomic(Op::AtomicIAdd, count, &[length]);
        let end = b.math(Op::IAdd, &[first, length]);
        let fits = b.test(Op::ULessThanEqual, &[end, capacity]);
        b.when(fits, |b| {
            let log = b.words_at([low, high]);
            for (&value, offset) in record.iter().zip(0..) {
                let word = b.word(log, first, offset);
                b.statement(Op::Store, &[word, value, MemoryAccess::ALIGNED.bits(), 4]);
            }
        });
    });
}
