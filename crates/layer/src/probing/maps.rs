//! A shader's maps, one for each extent that it runs at, and the directory through which it finds them.

use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use shaderprof_base::{Stage, Ticks};
use shaderprof_spirv::MapEntry;
use shaderprof_trace::MAX_MAP_CELLS;
use vulkanalia::vk;

use super::arena::{Arena, ArenaRange};

const CELL_BYTES: u64 = 8;
const ENTRY_BYTES: u64 = MapEntry::WORDS as u64 * 4;
/// The capacities that are kept free for an indirect dispatch or launch to claim.
const SPARE_WORKGROUPS: [u32; 3] = [1 << 12, 1 << 16, 1 << 20];
const SPARE_RAYS: [u32; 2] = [1 << 21, 1 << 23];
/// A map is copied out after each submission until that has moved this many bytes. From then on it is copied whenever
/// its uses have grown by the given fraction, so that a game does not pay for a copy in every frame.
const ALWAYS_COPIED_BYTES: u64 = 256 << 20;
const GROWTH_BETWEEN_COPIES: u64 = 8;
/// Larger maps are ranked by some of their rows, which keeps the collector's rounds short.
const SAMPLED_CELLS: u64 = 1 << 18;

#[derive(Clone)]
struct Entry {
    cells: ArenaRange,
    /// Where the cells are in memory that the host cannot read well, the copy that it reads instead. The entry's words
    /// of the directory follow the cells there, so that they are of the same moment.
    copy: Option<ArenaRange>,
    /// How many submissions have used it, and how many had when it was last copied.
    uses: u64,
    uses_copied: u64,
    capacity: u32,
    /// It is `None` for a spare, until a shader is seen to have claimed it.
    extent: Option<[u32; 3]>,
    /// For a fragment shader, this counts the finished render passes that drew with it.
    passes: u64,
    /// How many of those are in what the host reads.
    readable_passes: u64,
    /// Its cells are in the device's own memory, and still hold an earlier window's ticks.
    is_stale: bool,
}

/// A map in the device's own memory. The device must clear it, and then make it known in the directory.
pub struct NewMap {
    pub cells: ArenaRange,
    pub bytes: u64,
    pub capacity_place: (vk::Buffer, u64),
    pub capacity: u32,
}

#[derive(Clone, Copy)]
pub struct MapCopy {
    pub from: (vk::Buffer, u64),
    pub to: (vk::Buffer, u64),
    pub bytes: u64,
}

pub struct Directory {
    words: ArenaRange,
    stage: Stage,
    entries: Mutex<Vec<Entry>>,
    /// A shader takes workgroup ids modulo the extent, so a dispatch with a base starts at this cell.
    first_cells: Mutex<FxHashMap<[u32; 3], [u32; 2]>>,
}

/// A map that has been drawn in.
#[derive(Clone, Copy)]
pub struct FilledMap {
    /// The cells as the host reads them.
    cells: ArenaRange,
    /// Whether the probes wrote to the device's own memory.
    pub is_on_device: bool,
    pub size: [u32; 2],
    pub executions: u64,
    /// The clock readings whose cost was taken out of an average cell in one execution. Only dispatches count them.
    pub readings_per_cell: f64,
    first_cell: [u32; 2],
}

fn read_entry(arena: &Arena, range: &ArenaRange, offset: u64) -> [u32; MapEntry::WORDS as usize] {
    let bytes = arena.read(range, offset, ENTRY_BYTES);
    std::array::from_fn(|index| bytes.as_chunks().0.get(index).copied().map_or(0, u32::from_le_bytes))
}

impl Entry {
    fn bytes(&self) -> u64 {
        u64::from(self.capacity) * CELL_BYTES
    }
}

impl Directory {
    pub fn new(arena: &Arena, stage: Stage) -> Result<Self, String> {
        Ok(Self {
            words: arena.allocate(MapEntry::DIRECTORY_BYTES)?,
            stage,
            entries: Mutex::default(),
            first_cells: Mutex::default(),
        })
    }

    pub fn address(&self) -> u64 {
        self.words.address
    }

    fn read(&self, arena: &Arena, first_word: u32) -> [u32; MapEntry::WORDS as usize] {
        read_entry(arena, &self.words, u64::from(first_word) * 4)
    }

    /// The extent of the entry with this index, if it has one or a shader has claimed it for one.
    fn extent_of(&self, arena: &Arena, entry: &Entry, index: u32) -> Option<[u32; 3]> {
        entry.extent.or_else(|| {
            let words = self.read(arena, index * MapEntry::WORDS);
            let extent = [0, 1, 2].map(|axis| words[(MapEntry::EXTENT + axis) as usize]);
            let fits = u64::from(extent[0]) * u64::from(extent[1]) <= entry.capacity.into();
            (fits && !extent.contains(&0)).then_some(extent)
        })
    }

    /// Makes sure of a map for work that is about to be submitted. It has no `extent` if only the device knows it.
    pub fn provide(&self, arena: &Arena, extent: Option<[u32; 3]>, new_maps: &mut Vec<NewMap>) -> Result<(), String> {
        let mut entries = self.entries.lock();
        for (entry, index) in entries.iter_mut().zip(0..).filter(|(entry, _)| entry.is_stale) {
            let capacity_place = self.words.place(index * MapEntry::WORDS + MapEntry::CAPACITY);
            new_maps.push(NewMap {
                cells: entry.cells,
                bytes: entry.bytes(),
                capacity_place,
                capacity: entry.capacity,
            });
            entry.is_stale = false;
        }
        let Some(extent @ [width, height, _]) = extent else {
            for (entry, index) in entries.iter_mut().zip(0..) {
                entry.extent = self.extent_of(arena, entry, index);
            }
            let spares = if self.stage == Stage::Compute { &SPARE_WORKGROUPS[..] } else { &SPARE_RAYS };
            for &capacity in spares {
                if !entries.iter().any(|entry| entry.extent.is_none() && entry.capacity == capacity) {
                    new_maps.extend(self.add(arena, &mut entries, None, capacity)?);
                }
            }
            return Ok(());
        };
        match u64::from(width) * u64::from(height) {
            _ if extent.contains(&0) || entries.iter().any(|entry| entry.extent == Some(extent)) => Ok(()),
            cells @ ..=MAX_MAP_CELLS => {
                self.add(arena, &mut entries, Some(extent), cells as u32).map(|new| new_maps.extend(new))
            }
            _ => Err(format!("a map has at most {MAX_MAP_CELLS} cells")),
        }
    }

    fn add(
        &self,
        arena: &Arena,
        entries: &mut Vec<Entry>,
        extent: Option<[u32; 3]>,
        capacity: u32,
    ) -> Result<Option<NewMap>, String> {
        if entries.len() as u32 == MapEntry::MAX_ENTRIES {
            return Err(format!("a shader has maps for at most {} sizes", MapEntry::MAX_ENTRIES));
        }
        let bytes = u64::from(capacity) * CELL_BYTES;
        let (cells, copy) = arena.allocate_large(bytes + ENTRY_BYTES)?;
        let words = [
            (MapEntry::KEY, extent.map_or(0, MapEntry::key)),
            (MapEntry::ADDRESS, cells.address as u32),
            (MapEntry::ADDRESS + 1, (cells.address >> 32) as u32),
            (MapEntry::CAPACITY, if copy.is_some() { 0 } else { capacity }),
        ];
        let first = entries.len() as u32 * MapEntry::WORDS;
        arena.write(&self.words, words.map(|(index, word)| (first + index, word)));
        entries.push(Entry {
            cells,
            copy,
            uses: 0,
            uses_copied: 0,
            capacity,
            extent,
            passes: 0,
            readable_passes: 0,
            is_stale: false,
        });
        Ok(copy.map(|_| NewMap {
            cells,
            bytes,
            capacity_place: self.words.place(first + MapEntry::CAPACITY),
            capacity,
        }))
    }

    /// Empties the maps for a new window. No twin may be running.
    pub fn clear(&self, arena: &Arena) {
        arena.write(&self.words, [(MapEntry::MISSED, 0)]);
        for (entry, first) in self.entries.lock().iter_mut().zip((0..).step_by(MapEntry::WORDS as usize)) {
            arena.write(&self.words, (MapEntry::EXECUTIONS..MapEntry::WORDS).map(|word| (first + word, 0)));
            arena.clear(&entry.copy.unwrap_or(entry.cells), entry.bytes() + ENTRY_BYTES);
            (entry.uses, entry.uses_copied, entry.passes, entry.readable_passes) = (0, 0, 0, 0);
            entry.is_stale = entry.copy.is_some();
        }
    }

    /// Notes that a submission uses the map of this extent, or without one any map. Returns the copies that must follow it.
    pub fn copies_due(&self, extent: Option<[u32; 3]>) -> Vec<MapCopy> {
        let mut copies = Vec::new();
        for (entry, index) in self.entries.lock().iter_mut().zip(0..) {
            let Some(copy) = entry.copy.filter(|_| extent.is_none() || entry.extent == extent) else { continue };
            entry.uses += 1;
            let (bytes, growth) = (entry.bytes(), entry.uses - entry.uses_copied);
            if entry.uses * bytes <= ALWAYS_COPIED_BYTES || growth >= entry.uses / GROWTH_BETWEEN_COPIES {
                entry.uses_copied = entry.uses;
                let (from, to) = (self.words.place(index * MapEntry::WORDS), copy.place((bytes / 4) as u32));
                copies.push(MapCopy { from: entry.cells.place(0), to: copy.place(0), bytes });
                copies.push(MapCopy { from, to, bytes: ENTRY_BYTES });
            }
        }
        copies
    }

    /// Returns false if the dispatch's cells do not line up with those of earlier ones of its extent.
    pub fn start_at(&self, extent: [u32; 3], base: [u32; 2]) -> bool {
        let first = [0, 1].map(|axis| base[axis] % extent[axis].max(1));
        let is_mapped = || self.entries.lock().iter().any(|entry| entry.extent == Some(extent));
        !is_mapped() || *self.first_cells.lock().entry(extent).or_insert(first) == first
    }

    pub fn count_passes(&self, extent: [u32; 3], passes: u64, is_copied: bool) {
        for entry in self.entries.lock().iter_mut().filter(|entry| entry.extent == Some(extent)) {
            entry.passes += passes;
            if is_copied || entry.copy.is_none() {
                entry.readable_passes = entry.passes;
            }
        }
    }

    /// Counts the dispatches and launches that found no map.
    pub fn missed(&self, arena: &Arena) -> u32 {
        self.read(arena, MapEntry::MISSED)[0]
    }

    pub fn filled(&self, arena: &Arena) -> Vec<FilledMap> {
        // A submit takes this lock, so it is not held while the results are read.
        let entries = self.entries.lock().clone();
        let filled = |(entry, index): (&Entry, u32)| {
            let extent @ [width, height, _] = self.extent_of(arena, entry, index)?;
            let first_cell = self.first_cells.lock().get(&extent).copied().unwrap_or_default();
            let words = match &entry.copy {
                Some(copy) => read_entry(arena, copy, entry.bytes()),
                None => self.read(arena, index * MapEntry::WORDS),
            };
            let word = |index: u32| u64::from(words[index as usize]);
            let executions = entry.readable_passes.max(word(MapEntry::EXECUTIONS));
            let readings = word(MapEntry::READINGS) | word(MapEntry::READINGS + 1) << 32;
            let readings_per_cell = readings as f64 / (executions as f64 * f64::from(width) * f64::from(height));
            let (cells, is_on_device, size) =
                (entry.copy.unwrap_or(entry.cells), entry.cells.is_on_device, [width, height]);
            (executions > 0).then_some(FilledMap {
                cells,
                is_on_device,
                size,
                executions,
                readings_per_cell,
                first_cell,
            })
        };
        entries.iter().zip(0..).filter_map(filled).collect()
    }
}

impl FilledMap {
    fn row(&self, arena: &Arena, y: u32) -> impl Iterator<Item = u64> + use<> {
        let row_bytes = u64::from(self.size[0]) * CELL_BYTES;
        let [left, top] = self.first_cell;
        let mut bytes = arena.read(&self.cells, u64::from((top + y) % self.size[1]) * row_bytes, row_bytes);
        let turn = (u64::from(left) * CELL_BYTES) as usize;
        bytes.resize(row_bytes as usize, 0);
        bytes.rotate_left(turn);
        (0..self.size[0] as usize).map(move |x| bytes.as_chunks().0.get(x).copied().map_or(0, u64::from_le_bytes))
    }

    /// The ticks of all cells in all executions. For a large map this is an estimate.
    pub fn total(&self, arena: &Arena) -> Ticks<f64> {
        let [width, height] = self.size;
        let step = ((u64::from(width) * u64::from(height) / SAMPLED_CELLS) | 1) as usize;
        let rows = (0..height).step_by(step);
        let sum: f64 = rows.clone().flat_map(|y| self.row(arena, y)).map(|ticks| ticks as f64).sum();
        Ticks(sum * f64::from(height) / rows.len() as f64)
    }

    /// Each cell's ticks, row by row, averaged over the executions.
    pub fn ticks(&self, arena: &Arena) -> Vec<f32> {
        let sums = (0..self.size[1]).flat_map(|y| self.row(arena, y));
        sums.map(|sum| (sum as f64 / self.executions as f64) as f32).collect()
    }
}
