//! The run of a dispatch that logs its addresses and marks the bytes that it touches.

use shaderprof_analysis::{Measurement, Traffic, patterns, plan_access_log};
use shaderprof_base::Nanoseconds;
use shaderprof_capture::Binding;
use shaderprof_gpu::Buffer;
use shaderprof_spirv::{Access, AccessProbes, Extent, FootprintProbe, Probes, Space, Structure, Watched, Work};
use vulkanalia::vk;

use crate::resources::{DEVICE_LOCAL, allocate};
use crate::slices::Slices;
use crate::transfer::Transfer;
use crate::{Replayer, Result};

/// The bitmap has at most this many bits, which take 64 MiB. Each is a word of 1 GiB of buffers.
const MAX_BITS: u64 = 1 << 28;
/// A shader's numbers are aligned to their size, so a granule of up to this many bytes is touched whole or not at all.
const WIDEST_GRANULE: u64 = 4;
/// Every access through a device address is compared with each window, so there may be only this many.
const MAX_WINDOWS: usize = 16;
const WINDOW_BYTES: u64 = 1 << 31;

/// Marking adds an atomic to every access, and is taken to be this many times as slow as counting.
const SLOWER_THAN_COUNTERS: u64 = 5;
/// A longer dispatch that must be submitted whole is not marked, or it could reach the GPU's watchdog.
const LONGEST_MARKED_AT_ONCE: Nanoseconds = Nanoseconds(10_000_000);

/// The probes of an access log, and their buffers on one device.
pub(crate) struct AccessLog {
    pub probes: Probes,
    pub buffer: Buffer,
    log: AccessProbes,
    slices: Slices,
    coarse_granule: Option<u64>,
    transfer: Transfer,
    _table: Buffer,
}

impl Replayer<'_> {
    /// Plans a log of requests of `lanes`. `counted` has the count of every block, and `gpu_ns` is the usual time.
    pub(crate) fn plan_log(
        &self,
        structure: &Structure,
        work: &Work,
        counted: &Measurement,
        lanes: u32,
        gpu_ns: Nanoseconds,
    ) -> Result<AccessLog> {
        let (context, mut log) = (self.context(), plan_access_log(structure, work, counted, lanes));
        let coarse_granule;
        (log.footprint, coarse_granule) = self.plan_footprint(work, counted);
        let (slices, whole_grid) = self.slices(structure, gpu_ns * SLOWER_THAN_COUNTERS);
        if slices.is_whole() && gpu_ns > LONGEST_MARKED_AT_ONCE && !self.adapter().driver_traits().is_software {
            log.footprint.accesses.clear();
        }
        let create =
            |bytes: u64| allocate(context, bytes.max(4), vk::BufferUsageFlags::SHADER_DEVICE_ADDRESS, DEVICE_LOCAL);
        let (extents, transfer) = (log.footprint.table(), Transfer::new(context, log.bytes())?);
        let (buffer, table) = (create(log.bytes())?, create(extents.len() as u64)?);
        let mut upload = transfer.upload(context, vec![table.handle()], &|_| ());
        upload.add((0, extents.len() as u64), &mut &extents[..])?;
        upload.finish()?;
        log.footprint.table_address = table.address;
        let probes = Probes { accesses: Some(log.clone()), per_lane: true, whole_grid, ..Probes::default() };
        Ok(AccessLog { probes, buffer, log, slices, coarse_granule, transfer, _table: table })
    }

    /// Runs the dispatch once with the log's `pipeline`. The outputs are left to be checked.
    pub(crate) fn run_log(&self, planned: &AccessLog, pipeline: vk::Pipeline, work: &Work) -> Result<Traffic> {
        let (context, AccessLog { buffer, log, transfer, .. }) = (self.context(), planned);
        self.run_in_slices(pipeline, planned.slices.clone(), |commands| commands.clear(buffer.handle()))?;
        let read = |segment| transfer.read(context, buffer.handle(), segment);
        let marked_bytes = log.footprint.marked_bytes(&read((log.bitmap_offset(), log.footprint.bitmap_bytes()))?);
        let mut records = log.read(&read((0, log.bitmap_offset()))?);
        for record in records.iter_mut().flatten() {
            let watched = log.sites.get(usize::from(record.site)).map(|site| site.watched);
            if matches!(watched, Some(Watched::Access(access)) if work.accesses[access].is_addressed) {
                let found = self.resources().inverse_relocation.locate(record.address);
                record.address = found.map_or(0, |(range, offset)| ((range as u64 + 1) << 32).wrapping_add(offset));
            }
        }
        Ok(Traffic {
            lanes: log.lanes,
            has_overflowed: records.is_none(),
            patterns: patterns(log, work, records.unwrap_or_default()),
            marked: log.footprint.accesses.clone(),
            marked_bytes,
            coarse_granule: planned.coarse_granule,
        })
    }

    /// Lays the blocks of buffers end to end in the bitmap, so that bindings which overlap share their bits. It also
    /// gives the granule, if that had to be wider than the shader's narrowest number.
    fn plan_footprint(&self, work: &Work, counted: &Measurement) -> (FootprintProbe, Option<u64>) {
        let (dispatch, blocks) = (self.dispatch(), self.resources().blocks());
        let binding_of =
            |memory: usize| work.memories[memory].binding.and_then(|(set, number)| dispatch.binding(set, number));
        let windows =
            |block: &Buffer| (0..if block.address == 0 { 0 } else { block.size }).step_by(WINDOW_BYTES as usize);
        let follows_addresses = blocks.iter().flat_map(windows).count() <= MAX_WINDOWS;
        let is_in_buffers = |&memory: &usize| binding_of(memory).is_some_and(|binding| binding.kind.has_buffer());
        let is_marked = |access: &Access| {
            let is_placed =
                if access.is_addressed { follows_addresses } else { access.memories.iter().all(is_in_buffers) };
            let has_run = counted.blocks[access.block].entries.lanes > 0;
            access.space == Space::Buffer && access.pieces.is_ok() && is_placed && has_run
        };
        let accesses: Vec<usize> = (0..work.accesses.len()).filter(|&index| is_marked(&work.accesses[index])).collect();

        let ranges = dispatch.descriptors().filter_map(|(_, descriptor)| descriptor.buffer);
        let starts = ranges.map(|range| self.resources().place(range.buffer).start + range.offset);
        let sizes = accesses.iter().map(|&index| work.accesses[index].narrowest);
        let exact_shift = sizes.chain(starts).fold(WIDEST_GRANULE, |all, next| all | next).trailing_zeros();
        let bits = |shift: u32| blocks.iter().map(move |block| block.size.div_ceil(1 << shift));
        let granule_shift = (exact_shift..32).find(|&shift| bits(shift).sum::<u64>() <= MAX_BITS).unwrap_or(31);
        let first_bits: Vec<u64> =
            bits(granule_shift).scan(0, |next, bits| Some(std::mem::replace(next, *next + bits))).collect();
        let extent = |block: usize, start: u64, bytes: u64| Extent {
            first_bit: (first_bits[block] + (start >> granule_shift)) as u32,
            bytes: bytes.try_into().unwrap_or(u32::MAX),
        };

        let of_binding = |binding: &Binding| {
            let mut extents = Vec::new();
            for (element, range) in binding.descriptors.iter().filter_map(|found| Some((found.element, found.buffer?)))
            {
                let place = self.resources().place(range.buffer);
                extents.resize(element as usize, Extent::default());
                extents.push(extent(place.block, place.start + range.offset, range.size));
            }
            extents
        };
        let mut addressed = Vec::new();
        for (index, block) in blocks.iter().enumerate().filter(|_| follows_addresses) {
            let window = |start| (block.address + start, extent(index, start, (block.size - start).min(WINDOW_BYTES)));
            addressed.extend(windows(block).map(window));
        }
        let probe = FootprintProbe {
            accesses,
            granule_shift,
            bits: bits(granule_shift).sum::<u64>() as u32,
            descriptors: (0..work.memories.len())
                .map(|memory| binding_of(memory).map(of_binding).unwrap_or_default())
                .collect(),
            table_address: 0,
            addressed,
        };
        (probe, (granule_shift > exact_shift).then_some(1 << granule_shift))
    }
}
