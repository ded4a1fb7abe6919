//! Where a buffer's bytes lie, who writes them, and when.

use vk::MemoryPropertyFlags as Memory;

use crate::support::*;

const MIB: u64 = 1 << 20;

/// Storage buffers at the given offsets and sizes in one allocation of `size` bytes of noise.
fn placed<const N: usize>(gpu: &Gpu, size: u64, places: [(u64, u64); N]) -> (Buffer, [vk::Buffer; N]) {
    let allocation = noisy(gpu, size, Usage::STORAGE_BUFFER);
    let place = |(offset, size)| {
        let buffer = gpu.unbound_buffer(size, Usage::STORAGE_BUFFER);
        validated!(gpu.get_buffer_memory_requirements(buffer));
        validated!(gpu.bind_buffer_memory(buffer, allocation.memory, offset)).unwrap();
        buffer
    };
    (allocation, places.map(place))
}

/// Two small ranges lie far apart in one allocation, beside a large binding that is never used.
#[test]
fn only_the_reachable_bytes_of_a_large_allocation_are_stored() {
    plain().run(
        |gpu| {
            let (allocation, [small, large]) = placed(gpu, 4 * MIB, [(3 * STEP, RESULT_BYTES), (MIB, 3 * MIB)]);
            let bindings = [
                Binding::storage(0, small),
                Binding::storages(1, &[range(large, 2 * MIB + STEP, RESULT_BYTES)]),
                Binding::storage(2, allocation.handle),
            ];
            Kernel::new(gpu, &buffer_mixer(2), &[Set::new(gpu, &bindings)]).run();
        },
        round_trip_within(64 << 10),
    );
}

#[test]
fn whole_size_ends_with_the_buffer_and_not_its_memory() {
    plain().run(
        |gpu| {
            let (allocation, [buffer]) = placed(gpu, 16 * STEP, [(2 * STEP, STEP + 404)]);
            let tail = Binding::storages(0, &[range(buffer, STEP, vk::WHOLE_SIZE)]);
            Kernel::new(gpu, &buffer_mixer(1), &[Set::new(gpu, &[tail])]).run();
            output(&allocation.bytes()[3 * STEP as usize..][..404]);
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

#[test]
fn sizes_that_are_no_multiple_of_four() {
    plain().run(
        |gpu| {
            let data = gpu.buffer_with(&bytes_of(&noise(200))[..STEP as usize + 203], Usage::UNIFORM_TEXEL_BUFFER);
            let view = texel_view(gpu, vk::Format::R8_UINT, range(data.handle, STEP, vk::WHOLE_SIZE));
            let bindings = [Binding::texels(0, Kind::UNIFORM_TEXEL_BUFFER, &[view])];
            let body = "take(texelFetch(t, int(i) % textureSize(t)).x);";
            Kernel::of(gpu, &bindings, "layout(AT(0)) uniform usamplerBuffer t;", body).run();
            output(&data.bytes()[STEP as usize..]);
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

/// Three dispatches in one command buffer write, change and read a device-local buffer that has
/// no transfer usage. The captured one is the second, whose work only the third lets the host see.
fn through_device_memory(gpu: &Gpu) {
    let (local, _) = gpu.buffer_in(RESULT_BYTES, Usage::STORAGE_BUFFER, Memory::DEVICE_LOCAL);
    let bodies = ["s.words[i] = state;", "take(s.words[i]); s.words[i] = ~state;", "state = s.words[i];"];
    let kernels = bodies.map(|body| Kernel::of(gpu, &[Binding::storage(0, local)], "WORDS(0) s;", body));
    gpu.run(|cmd| kernels.iter().for_each(|kernel| kernel.bind_and_dispatch(cmd)));
    for kernel in &kernels[1..] {
        output(&kernel.result.bytes());
    }
}

#[test]
fn buffers_with_no_transfer_usage() {
    plain().run(through_device_memory, reproduces(1, &[RESULT, "1.0"]));
}

#[test]
fn memory_that_cannot_be_mapped() {
    plain().quirk(Quirk::UnmappableMemory).run(through_device_memory, reproduces(1, &[RESULT, "1.0"]));
}

/// Writes through binding 0 and reads the same word back through binding 1, which starts a
/// [`STEP`] later. Separate copies at replay would give the old word.
fn write_through_one_and_read_the_other(gpu: &Gpu, ranges: [vk::DescriptorBufferInfo; 2], memory: Buffer) {
    let declarations = "layout(AT(0)) coherent buffer A { uint a[]; }; layout(AT(1)) coherent buffer B { uint b[]; };";
    let body = "take(b[i]); a[i + 64] = state; memoryBarrierBuffer(); barrier(); take(b[i]);";
    let bindings = [Binding::storages(0, &ranges[..1]), Binding::storages(1, &ranges[1..])];
    Kernel::of(gpu, &bindings, declarations, body).run();
    output(&memory.bytes()[STEP as usize..]);
}

#[test]
fn overlapping_ranges_of_one_buffer() {
    plain().run(
        |gpu| {
            let data = noisy(gpu, RESULT_BYTES + 2 * STEP, Usage::STORAGE_BUFFER);
            let ranges = [0, STEP].map(|offset| range(data.handle, offset, RESULT_BYTES + STEP));
            write_through_one_and_read_the_other(gpu, ranges, data);
        },
        reproduces(0, &[RESULT, "1.1"]),
    );
}

#[test]
fn two_buffers_that_overlap_in_memory() {
    plain().run(
        |gpu| {
            let (data, buffers) = placed(gpu, RESULT_BYTES + 2 * STEP, [0, STEP].map(|at| (at, RESULT_BYTES + STEP)));
            write_through_one_and_read_the_other(gpu, buffers.map(whole), data);
        },
        reproduces(0, &[RESULT, "1.1"]),
    );
}

/// Several mebibytes, so that the contents pass through any staging buffer in pieces.
#[test]
fn a_large_buffer_changed_in_place() {
    plain().quirk(Quirk::UnmappableMemory).on_one_driver().run(
        |gpu| {
            let size = 9 * MIB + 12;
            let local = device_local(gpu, &noise(size as usize / 4), Usage::STORAGE_BUFFER | Usage::TRANSFER_SRC);
            let body = "for (uint k = i; k < s.words.length(); k += 1024) { take(s.words[k]); s.words[k] = state; }";
            Kernel::of(gpu, &[Binding::storage(0, local)], "WORDS(0) s;", body).run();
            let changed = gpu.buffer(size, Usage::TRANSFER_DST);
            gpu.run(|cmd| copy(gpu, cmd, local, changed.handle, size));
            output(&changed.bytes());
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

fn overwrite(buffer: Buffer) {
    buffer.write(0, &noise(buffer.size as usize / 4));
}

#[test]
fn the_host_writes_between_recording_and_submitting() {
    plain().run(
        |gpu| {
            let data = input(gpu);
            let kernel = Kernel::reading(gpu, data.handle);
            let cmd = kernel.record();
            overwrite(data);
            kernel.submit(cmd);
            [data, kernel.result].into_iter().for_each(overwrite);
        },
        round_trip,
    );
}

/// A layer that waited for the dispatch inside the submit would hang here.
#[test]
fn the_host_writes_after_submitting_and_then_signals() {
    Case::new(Setup::vulkan(1, 2).feature::<Vulkan12>(|f| &mut f.timeline_semaphore)).run(
        |gpu| {
            let data = input(gpu);
            let kernel = Kernel::reading(gpu, data.handle);
            let mut timeline = vk::SemaphoreTypeCreateInfo::builder().semaphore_type(vk::SemaphoreType::TIMELINE);
            let info = vk::SemaphoreCreateInfo::builder().push_next(&mut timeline);
            let (gates, buffers) = ([gpu.own(validated!(gpu.create_semaphore(&info, None)))], [kernel.record()]);
            let mut values = vk::TimelineSemaphoreSubmitInfo::builder().wait_semaphore_values(&[1]);
            let batch = vk::SubmitInfo::builder()
                .wait_semaphores(&gates)
                .wait_dst_stage_mask(&[vk::PipelineStageFlags::ALL_COMMANDS])
                .command_buffers(&buffers)
                .push_next(&mut values);
            let fence = gpu.fence();
            validated!(gpu.queue_submit(gpu.queue, &[batch], fence)).unwrap();
            overwrite(data);
            validated!(gpu.signal_semaphore(&vk::SemaphoreSignalInfo::builder().semaphore(gates[0]).value(1))).unwrap();
            gpu.wait(fence);
            output(&kernel.result.bytes());
        },
        round_trip,
    );
}

#[test]
fn copies_just_before_and_after_the_dispatch() {
    plain().run(
        |gpu| {
            let data = noisy(gpu, RESULT_BYTES, Usage::STORAGE_BUFFER | Usage::TRANSFER_DST).handle;
            let [before, after] = [(); 2].map(|()| noisy(gpu, RESULT_BYTES, Usage::TRANSFER_SRC).handle);
            let kernel = Kernel::reading(gpu, data);
            kernel.run_commands(|cmd| {
                copy(gpu, cmd, before, data, RESULT_BYTES);
                kernel.bind_and_dispatch(cmd);
                copy(gpu, cmd, after, data, RESULT_BYTES);
            });
        },
        round_trip,
    );
}

#[test]
fn resources_destroyed_as_soon_as_the_fence_signals() {
    plain().run(
        |gpu| {
            let data = input(gpu);
            let kernel = Kernel::reading(gpu, data.handle);
            kernel.run();
            gpu.destroy(kernel.pipeline);
            for buffer in [data, kernel.result] {
                gpu.destroy(buffer.handle);
                gpu.destroy(buffer.memory);
            }
        },
        round_trip,
    );
}

#[test]
fn robust_access_beyond_a_range() {
    let setup = Setup::vulkan(1, 1)
        .core_feature(|f| &mut f.robust_buffer_access)
        .extension(vk::EXT_ROBUSTNESS2_EXTENSION)
        .feature::<vk::PhysicalDeviceRobustness2FeaturesKHR>(|f| &mut f.robust_buffer_access2);
    Case::new(setup).must_run_on(LAVAPIPE).run(
        |gpu| {
            // The second binding brings the bytes beyond the first into the capture.
            let data = input(gpu).handle;
            let bindings = [Binding::storages(0, &[range(data, 0, STEP)]), Binding::storage(1, data)];
            Kernel::of(gpu, &bindings, "WORDS(0) head; WORDS(1) s;", "take(head.words[i]); take(s.words[i]);").run();
        },
        round_trip,
    );
}
