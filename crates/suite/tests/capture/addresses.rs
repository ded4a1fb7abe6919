//! Device addresses, which a replay must relocate.

use crate::support::*;

fn case() -> Case {
    Case::new(address_setup())
}

fn pushed_pointer_kernel(gpu: &Gpu) -> Kernel<'_> {
    let declarations = "layout(push_constant) uniform Pushed { uvec2 plain; Data data; };";
    Kernel::new(gpu, &pointer_mixer(declarations, "take(plain.x); take(plain.y); take(data.words[i]);"), &[])
}

fn read_through_pushed_pointer(gpu: &Gpu) {
    let kernel = pushed_pointer_kernel(gpu);
    let pushed = [&noise(2)[..], &data_address(gpu)].concat();
    kernel.run_with(|cmd| kernel.push(cmd, 0, &pushed));
}

#[test]
fn in_push_constants() {
    case().run(read_through_pushed_pointer, round_trip);
}

#[test]
fn pushed_in_halves_before_the_pipeline_is_bound() {
    case().run(
        |gpu| {
            let (kernel, [low, high]) = (pushed_pointer_kernel(gpu), data_address(gpu));
            kernel.run_commands(|cmd| {
                kernel.push(cmd, 12, &[high]);
                kernel.push(cmd, 0, &[7, 11, low]);
                kernel.bind_and_dispatch(cmd);
            });
        },
        round_trip,
    );
}

#[test]
fn in_uniform_and_storage_buffers() {
    case().run(
        |gpu| {
            let table = |usage| whole(gpu.buffer_with(&[data_address(gpu), data_address(gpu)], usage).handle);
            let bindings = [
                Binding::buffers(0, Kind::UNIFORM_BUFFER, &[table(Usage::UNIFORM_BUFFER)]),
                Binding::storages(1, &[table(Usage::STORAGE_BUFFER)]),
            ];
            let shader = pointer_mixer(
                "layout(AT(0)) uniform Pair { Data a, b; }; layout(AT(1)) readonly buffer Table { Data table[]; };",
                "take(a.words[i]); take(b.words[i]); take(table[i % 2].words[i]);",
            );
            Kernel::new(gpu, &shader, &[Set::new(gpu, &bindings)]).run();
        },
        round_trip,
    );
}

/// One is a `uvec2` in push constants, and one is two words at an odd place in a buffer.
#[test]
fn as_pairs_of_words() {
    case().run(
        |gpu| {
            let table = gpu.buffer_with(&[&[5], &data_address(gpu)[..]].concat(), Usage::STORAGE_BUFFER);
            let shader = pointer_mixer(
                "layout(push_constant) uniform Pushed { uvec2 pushed; }; WORDS(0) s;",
                "take(Data(pushed).words[i]); take(Data(uvec2(s.words[1], s.words[2])).words[i]);",
            );
            let kernel = Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, table.handle)])]);
            let pushed = data_address(gpu);
            kernel.run_with(|cmd| kernel.push(cmd, 0, &pushed));
        },
        round_trip,
    );
}

#[test]
fn in_inline_uniform_blocks() {
    Case::new(inline_setup().feature::<Vulkan12>(|f| &mut f.buffer_device_address)).run(
        |gpu| {
            let shader = pointer_mixer("layout(AT(0)) uniform Block { Data data; };", "take(data.words[i]);");
            let block = [data_address(gpu), [0, 0]];
            Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::inline(0, block.as_flattened())])]).run();
        },
        round_trip,
    );
}

/// Walks a list whose four nodes and their data each have a buffer of their own.
fn follow_a_chain(gpu: &Gpu) {
    let node = |next, _| halves(gpu.address(device_local(gpu, [next, data_address(gpu)].as_flattened(), ADDRESSED)));
    let head = (0..4).fold([0, 0], node);
    let body = "uvec2 at = head;
                for (uint k = 0; k < 4; k++) { take(Data(Node(at).data).words[i]); at = Node(at).next; }";
    let kernel = Kernel::new(gpu, &pointer_mixer("layout(push_constant) uniform Pushed { uvec2 head; };", body), &[]);
    kernel.run_with(|cmd| kernel.push(cmd, 0, &head));
}

#[test]
fn in_chains() {
    case().run(follow_a_chain, round_trip);
}

#[test]
fn in_chains_through_memory_that_cannot_be_mapped() {
    case().quirk(Quirk::UnmappableMemory).run(follow_a_chain, round_trip);
}

#[test]
fn put_in_place_by_an_earlier_command() {
    case().run(
        |gpu| {
            let table = gpu.buffer_with(&data_address(gpu), Usage::STORAGE_BUFFER | Usage::TRANSFER_DST).handle;
            let newer = gpu.buffer_with(&data_address(gpu), Usage::TRANSFER_SRC).handle;
            let shader = pointer_mixer("layout(AT(0)) buffer Table { Data data; };", "take(data.words[i]);");
            let kernel = Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, table)])]);
            kernel.run_with(|cmd| copy(gpu, cmd, newer, table, 8));
        },
        round_trip,
    );
}

/// The binding is read-only, so only the write through the pointer can change what it shows.
#[test]
fn a_write_through_a_pointer_shows_in_the_binding_of_the_same_buffer() {
    case().run(
        |gpu| {
            let data = noisy(gpu, STEP + RESULT_BYTES, ADDRESSED);
            let shader = pointer_mixer(
                "layout(push_constant) uniform Pushed { Data data; };
                 layout(AT(0)) readonly buffer All { uint words[]; };",
                "take(words[i % 64]); take(data.words[i]); data.words[i] = state;",
            );
            let kernel = Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, data.handle)])]);
            kernel.run_with(|cmd| kernel.push(cmd, 0, &halves(gpu.address(data.handle) + STEP)));
            output(&data.bytes());
        },
        reproduces(0, &[RESULT, "1.0"]),
    );
}

/// The stored pointer differs between the program and the replay, and must still verify.
#[test]
fn a_kernel_that_stores_pointers() {
    case().run(
        |gpu| {
            let table = gpu.buffer_with(&[data_address(gpu), [0, 0]], Usage::STORAGE_BUFFER);
            let body = "take(from.words[i]); if (i == 0) to = from;";
            let shader = pointer_mixer("layout(AT(0)) buffer Table { Data from, to; };", body);
            Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, table.handle)])]).run();
            assert_eq!(table.words()[..2], table.words()[2..]);
        },
        round_trip,
    );
}

#[test]
fn buffers_that_no_pointer_reaches_are_not_stored() {
    case().run(
        |gpu| {
            let [unreached, destroyed] = [(); 2].map(|()| noisy(gpu, 1 << 20, ADDRESSED));
            assert_ne!(gpu.address(unreached.handle), gpu.address(destroyed.handle));
            gpu.destroy(destroyed.handle);
            gpu.destroy(destroyed.memory);
            read_through_pushed_pointer(gpu);
        },
        round_trip_within(64 << 10),
    );
}

#[test]
fn a_computed_address_is_refused_and_the_earlier_capture_stays() {
    case().run(follow_a_computed_address, |program| {
        refused(&["cannot be captured", "could not be relocated"])(program);
        std::fs::write(program.path(CAPTURE), "earlier").unwrap();
        program.under(&["capture", "-d", "0", "-o", CAPTURE]).exited_with(1);
        assert_eq!(read(program, CAPTURE), b"earlier");
    });
}

/// A buffer of noise in the program's own memory, and that memory.
fn imported(gpu: &Gpu) -> (vk::Buffer, *mut libc::c_void) {
    use libc::{MAP_ANONYMOUS, MAP_PRIVATE, PROT_READ, PROT_WRITE};
    let handle_type = vk::ExternalMemoryHandleTypeFlags::HOST_ALLOCATION_EXT;
    let query = vk::PhysicalDeviceExternalBufferInfo::builder().usage(ADDRESSED).handle_type(handle_type);
    let mut offer = vk::ExternalBufferProperties::default();
    validated!(gpu.instance.get_physical_device_external_buffer_properties(gpu.physical, &query, &mut offer));
    if !offer.external_memory_properties.compatible_handle_types.contains(handle_type) {
        shaderprof_suite::unsupported("buffers in imported host memory");
    }
    let words = noise(IMPORTED_BYTES / 4);
    // SAFETY: the mapping is new, and as long as the words.
    let pages = unsafe {
        let pages = libc::mmap(
            std::ptr::null_mut(),
            IMPORTED_BYTES,
            PROT_READ | PROT_WRITE,
            MAP_PRIVATE | MAP_ANONYMOUS,
            -1,
            0,
        );
        pages.cast::<u32>().copy_from(words.as_ptr(), words.len());
        pages
    };
    let mut external = vk::ExternalMemoryBufferCreateInfo::builder().handle_types(handle_type);
    let info = vk::BufferCreateInfo::builder().size(IMPORTED_BYTES as u64).usage(ADDRESSED).push_next(&mut external);
    let buffer = gpu.own(validated!(gpu.create_buffer(&info, None)));
    validated!(gpu.get_buffer_memory_requirements(buffer));
    let mut import = vk::ImportMemoryHostPointerInfoEXT { handle_type, host_pointer: pages, ..Default::default() };
    let mut flags = vk::MemoryAllocateFlagsInfo::builder().flags(vk::MemoryAllocateFlags::DEVICE_ADDRESS);
    let info = vk::MemoryAllocateInfo::builder().allocation_size(IMPORTED_BYTES as u64);
    let memory = gpu.own(validated!(gpu.allocate_memory(&info.push_next(&mut import).push_next(&mut flags), None)));
    validated!(gpu.bind_buffer_memory(buffer, memory, 0)).unwrap();
    (buffer, pages)
}

const IMPORTED_BYTES: usize = 1 << 16;

fn importing_case() -> Case {
    Case::new(address_setup().extension(vk::EXT_EXTERNAL_MEMORY_HOST_EXTENSION))
}

/// Copying the imported buffer, in case a pointer leads there, would crash the program.
#[test]
fn imported_host_memory_that_no_constant_names_is_not_touched() {
    importing_case().must_run_on(LAVAPIPE).run(
        |gpu| {
            let (buffer, pages) = imported(gpu);
            gpu.address(buffer);
            // SAFETY: nothing of ours uses the pages again.
            assert_eq!(unsafe { libc::mprotect(pages, IMPORTED_BYTES, libc::PROT_NONE) }, 0);
            read_through_pushed_pointer(gpu);
        },
        round_trip,
    );
}

/// Dispatch 0 has its pointer in a buffer, and dispatch 1 in a constant.
#[test]
fn imported_host_memory_is_captured_only_if_a_constant_names_it() {
    importing_case().must_run_on(LAVAPIPE).run(
        |gpu| {
            let address = halves(gpu.address(imported(gpu).0));
            let table = gpu.buffer_with(&address, Usage::STORAGE_BUFFER).handle;
            let shader = pointer_mixer("layout(AT(0)) buffer Table { Data data; };", "take(data.words[i]);");
            Kernel::new(gpu, &shader, &[Set::new(gpu, &[Binding::storage(0, table)])]).run();
            let kernel = pushed_pointer_kernel(gpu);
            kernel.run_with(|cmd| kernel.push(cmd, 0, &[[0, 0], address].concat()));
        },
        |program| {
            refused(&["imported host memory"])(program);
            capture(program, &["-d", "1"]);
            assert_replay_gives(program, &[RESULT], &program.output[RESULT_BYTES as usize..]);
        },
    );
}
