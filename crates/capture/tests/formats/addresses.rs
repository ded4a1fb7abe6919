use std::collections::BTreeSet;

use shaderprof_capture::Relocation;

use super::*;

const OLD: u64 = 0x7f12_3400_0000;
const NEW: u64 = 0x5566_0000_1000;

#[test]
fn a_pointer_is_found_and_moved_wherever_a_stream_is_split() {
    let table = Relocation::new([(OLD + 4096, 64, 0), (OLD, 4096, NEW)]);
    for at in (65_524..=65_540).step_by(4).chain([0, 131_068, 139_992]) {
        let with = |pointer: u64| [&vec![9; at][..], &pointer.to_le_bytes(), &vec![9; 139_992 - at]].concat();
        let mut moved = Vec::new();
        table.stream(&with(OLD + 20)[..]).read_to_end(&mut moved).unwrap();
        assert!(moved == with(NEW + 20), "at {at}");
        let mut found = BTreeSet::new();
        table.find_targets(&with(OLD + 20)[..], &mut found).unwrap();
        assert_eq!(found, [1].into(), "at {at}");
    }
}

#[test]
fn an_end_belongs_to_its_buffer_unless_another_starts_there() {
    let table = Relocation::new([(OLD, 256, 0), (OLD + 256, 256, 0), (OLD + 16, 16, 0)]);
    let target = |pointer: u64| table.targets(&pointer.to_le_bytes()).next();
    assert_eq!(
        [OLD - 1, OLD + 100, OLD + 256, OLD + 512, OLD + 513].map(target),
        [None, Some(0), Some(1), Some(1), None]
    );
}
