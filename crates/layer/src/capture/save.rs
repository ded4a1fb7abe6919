//! Writes a finished capture, straight from the mapped copies.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read};
use std::path::Path;

use shaderprof_base::{Nanoseconds, Ticks, write_atomically};
use shaderprof_capture::vksp::{self, Entry, Imported};
use shaderprof_capture::{Contents, Dispatch, Error, Part, Side, Sources, Span, Stream, spcap};
use shaderprof_launch::{Event, Task};

use super::job::Job;
use super::needs::plane_span;
use super::staging::{Copies, Staging};
use super::target::{ADDRESSABLE_BYTES, NO_MEMORY, address_table};
use crate::device::{Device, Queue};

const DOUBTFUL: &str = "A resource was bound or created after the dispatch was recorded, so it was copied before and \
                        after the whole command buffer. Other work in that buffer may have changed it.";

const NO_ADDRESS: &str = "its shader works only through device addresses, and none of its constants holds the address \
                          of a buffer. An address that the shader computes cannot be relocated";

/// Below this, two neighbouring integers easily look like an address.
const SMALL_ADDRESS: u64 = 1 << 40;
const SMALL_ADDRESSES: &str = "This driver's addresses are small numbers. Ordinary data may be mistaken for one and \
                               changed at replay, even if the outputs then match.";

/// Copies that the device has finished. Where both hold a byte, the first one has it more exactly.
#[derive(Clone, Copy)]
struct FinishedCopies<'a>([&'a Copies; 2]);

impl<'a> FinishedCopies<'a> {
    /// The bytes of a span, in pieces. What the dispatch cannot write is the same on both sides.
    fn pieces(self, mut span: Span, side: Side) -> io::Result<Vec<&'a [u8]>> {
        let outputs = self.0.iter().filter(|_| side == Side::Output).map(|copies| &copies.outputs);
        let stagings: Vec<&Staging> = outputs.chain(self.0.iter().map(|copies| &copies.inputs)).collect();
        let mut pieces = Vec::new();
        while span.size > 0 {
            let mut wanted = span;
            // SAFETY: `save` makes this only after the fence, while the device lives.
            let find =
                |staging: &&'a Staging| unsafe { staging.bytes_at(wanted) }.map_err(|gap| wanted.size = gap).ok();
            let piece = stagings.iter().find_map(find).filter(|piece| !piece.is_empty());
            let piece = piece.ok_or_else(|| io::Error::other("a descriptor reaches past the end of its buffer"))?;
            span = Span { offset: span.offset + piece.len() as u64, size: span.size - piece.len() as u64, ..span };
            pieces.push(piece);
        }
        Ok(pieces)
    }

    fn stream(self, spans: impl IntoIterator<Item = Span>, side: Side) -> io::Result<Stream<'a>> {
        let mut pieces = VecDeque::new();
        for span in spans {
            pieces.extend(self.pieces(span, side)?);
        }
        Ok(Box::new(Concatenated(pieces)))
    }
}

/// Reads slices of bytes one after another.
struct Concatenated<'a>(VecDeque<&'a [u8]>);

impl Read for Concatenated<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.0.front().is_some_and(|piece| piece.is_empty()) {
            self.0.pop_front();
        }
        self.0.front_mut().map_or(Ok(0), |piece| piece.read(buffer))
    }
}

struct Captured<'a> {
    dispatch: &'a Dispatch,
    sources: Sources,
    writable: BTreeSet<Part>,
    copies: FinishedCopies<'a>,
}

impl Captured<'_> {
    fn spans(&self, part: Part) -> Vec<Span> {
        match part {
            Part::Buffer(index) => vec![self.sources.buffers[index]],
            Part::Image(index) => {
                let image = &self.dispatch.images[index];
                image.planes.iter().map(|plane| plane_span(self.sources.images[index], image, plane)).collect()
            }
        }
    }
}

impl Contents for Captured<'_> {
    fn open(&self, part: Part, side: Side) -> io::Result<Option<Stream<'_>>> {
        let is_stored = side == Side::Input || self.writable.contains(&part);
        is_stored.then(|| self.copies.stream(self.spans(part), side)).transpose()
    }
}

/// Writes the file of a job that has run. `timestamps` are those of its command buffer.
pub(super) fn save(job: &mut Job, queue: &Queue, timestamps: Option<&[Ticks]>) {
    let [start, end] = job.stamps.map(|index| timestamps?.get(index? as usize).copied());
    let gpu_ns = start.zip(end).map(|(start, end)| queue.timestamp_format().elapsed_ns(start, end));
    // With probes in, it is not the shader's own time.
    match job.write(&queue.device, gpu_ns.filter(|_| !job.recorded.program.is_altered)) {
        Ok(()) => job.request.tell(Event::Captured),
        Err(error) => job.request.fail(job.recorded.dispatch.id, &error.to_string()),
    }
    job.release_copies();
}

impl Job {
    fn write(&mut self, device: &Device, gpu_ns: Option<Nanoseconds>) -> Result<(), Error> {
        let exact = self.exact.clone().ok_or_else(|| Error::Unusable(NO_MEMORY.into()))?;
        let copies = FinishedCopies([&exact, &self.late]);
        let mut dispatch = self.recorded.dispatch.clone();
        let stage = self.recorded.program.stages.first();
        dispatch.shader.name = stage.map(|stage| device.objects.shader_info(stage).name).unwrap_or_default();
        dispatch.origin.gpu_ns = gpu_ns;
        if let Some(arguments) = &self.recorded.arguments {
            let mut groups = [[0; 4]; 3];
            copies.stream([arguments.span], Side::Input)?.read_exact(groups.as_flattened_mut())?;
            dispatch.grid.groups = groups.map(u32::from_ne_bytes);
        }
        let mut sources = self.state.describe(&mut dispatch)?;
        if self.recorded.addressing.is_some() {
            self.state.addressable = self.reached(&dispatch, &sources, copies)?;
            sources = self.state.describe(&mut dispatch)?;
            if dispatch.parts().next().is_none() {
                return Err(Error::Unusable(NO_ADDRESS.into()));
            }
        }
        let images: BTreeSet<usize> = sources.images.iter().copied().collect();
        let is_stored = |span: &Span| span.find_in(&sources.buffers).is_some() || images.contains(&span.memory);
        if self.doubtful.iter().any(is_stored) {
            dispatch.notes.push(DOUBTFUL.into());
        }
        if dispatch.addresses.iter().any(|range| range.address < SMALL_ADDRESS) {
            dispatch.notes.push(SMALL_ADDRESSES.into());
        }
        dispatch.check()?;

        let captured = Captured { writable: dispatch.writable_parts(), dispatch: &dispatch, sources, copies };
        let (path, written) = match (&self.request.task, &self.request.imported) {
            (Task::Capture { path, .. }, _) => {
                let mut told = 0;
                let mut progress = |done: u64, total: u64| {
                    if done - told >= (8 << 20).max(total / 200) {
                        told = done;
                        self.request.tell(Event::Progress { done, total });
                    }
                };
                (path, spcap::write(path, &dispatch, &captured, &mut progress))
            }
            (Task::ExtractBuffers { module, file_per_binding }, Some(imported)) => {
                (module, write_buffers(&self.pitches, module, imported, &captured, *file_per_binding))
            }
            _ => return Ok(()),
        };
        written.map_err(|error| Error::Unusable(format!("{}: {error}", path.display())))
    }

    /// The buffers that pointers lead to, from the dispatch's constants and bindings on.
    fn reached(
        &self,
        dispatch: &Dispatch,
        sources: &Sources,
        copies: FinishedCopies,
    ) -> Result<Vec<shaderprof_capture::Addressable>, Error> {
        let table = address_table(&self.addressable);
        let inline = dispatch.bindings.iter().map(|binding| &binding.inline_data[..]);
        let mut found = self.recorded.named_by_constants(&table, inline);
        let mut reached = BTreeSet::new();
        let mut unscanned = sources.buffers.clone();
        loop {
            for index in std::mem::take(&mut found).into_iter().filter(|&index| reached.insert(index)) {
                let buffer = &self.addressable[index];
                let span = buffer.span(0, buffer.size);
                if let Some(what) = buffer.refusal {
                    return Err(Error::Unusable(format!("an address leads to {what}, which cannot be captured yet")));
                }
                if copies.pieces(span, Side::Input).is_err() {
                    return Err(Error::Unusable(format!(
                        "an address leads to a buffer of {} bytes that was not copied: it is imported host memory, \
                         or past the first {} GiB of buffers with addresses",
                        buffer.size,
                        ADDRESSABLE_BYTES >> 30
                    )));
                }
                unscanned.push(span);
            }
            let Some(span) = unscanned.pop() else { break };
            // Outputs too: the shader may follow or store a pointer that it computed.
            for side in [Side::Input, Side::Output] {
                table.find_targets(copies.stream([span], side)?, &mut found)?;
            }
        }
        Ok(reached.into_iter().filter_map(|index| self.addressable[index].addressable()).collect())
    }
}

/// Writes the inputs in the layout that an extracted module gives for them.
fn write_buffers(
    pitches: &[Option<(u64, u64)>],
    module: &Path,
    imported: &Imported,
    captured: &Captured,
    file_per_binding: bool,
) -> Result<(), Error> {
    let write_entry = |entry: &Entry, output: &mut dyn io::Write| {
        // A module from vulkan-shader-profiler also lists bindings that its shader does not use.
        let binding = captured.dispatch.binding(entry.set, entry.binding);
        let descriptor =
            binding.and_then(|binding| binding.descriptors.iter().find(|descriptor| descriptor.part().is_some()));
        let spans = match descriptor.map(|descriptor| (descriptor.buffer, descriptor.image)) {
            Some((Some(range), _)) => {
                let whole = captured.sources.buffers[range.buffer];
                vec![Span { offset: whole.offset + range.offset, size: range.size, ..whole }]
            }
            Some((_, Some(view))) => {
                let (key, image) = (captured.sources.images[view.image], &captured.dispatch.images[view.image]);
                image.planes_of(&view).map(|plane| plane_span(key, image, &plane)).collect()
            }
            _ => Vec::new(),
        };
        let pitches = |_: &_| if let Part::Image(index) = entry.part() { pitches[index] } else { None };
        Ok(entry.write(captured.copies.stream(spans, Side::Input)?, &pitches, output)?)
    };
    if !file_per_binding {
        return vksp::write_buffers(module, imported, write_entry);
    }
    imported
        .entries
        .iter()
        .try_for_each(|entry| write_atomically(&entry.file_beside(module), |file| write_entry(entry, file)))
}
