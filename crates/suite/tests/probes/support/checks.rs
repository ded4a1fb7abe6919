//! Runs with probes in, and what they must show.

use std::fs::{self, File};
use std::io::BufReader;

use shaderprof_suite::prelude::*;
use shaderprof_suite::{Report, ShaderRow};

use super::map::Map;
use super::{CELLS, HOT, Rect, SIZE, has_clock};

pub const PICTURE: &str = "map.png";
pub const VALUES: &str = "map.npy";

/// The arguments that record a heatmap with `flags`.
pub fn mapping<'a>(flags: &[&'a str]) -> Vec<&'a str> {
    [&["record", "-o", Recording::FILE, "--heatmap", PICTURE], flags].concat()
}

/// Records a heatmap, which must be of `shader`. Without a clock there is a refusal and no map.
#[track_caller]
pub fn heatmap(program: &Program, shader: &str, flags: &[&str]) -> Option<Map> {
    for earlier in [PICTURE, VALUES] {
        fs::remove_file(program.path(earlier)).ok();
    }
    let outcome = program.under(&mapping(flags));
    if !has_clock(program) {
        let outcome = outcome.exited_with(1);
        assert!(outcome.stderr.contains("clock") && !program.path(PICTURE).exists(), "{outcome}");
        return None;
    }
    let outcome = outcome.succeeded();
    let map = Map::read(program);
    for word in [shader, "hottest", "imbalance"] {
        assert!(outcome.stderr.to_lowercase().contains(word), "no {word:?}: {outcome}");
    }
    let picture = BufReader::new(File::open(program.path(PICTURE)).unwrap());
    let (width, height) = png::Decoder::new(picture).read_info().unwrap().info().size();
    assert!(width >= map.size[0] && height >= map.size[1], "the picture is {width} by {height}");
    Some(map)
}

pub fn zones(program: &Program) -> Report {
    program.record(&["--zones"]).report
}

/// The share and the count of the zone `name`.
#[track_caller]
pub fn zone(shader: &ShaderRow, name: &str) -> (Option<f64>, u64) {
    let found = shader.zones.iter().flatten().find(|zone| zone.name == name);
    let zone = found.unwrap_or_else(|| panic!("no zone {name:?}: {shader:#?}"));
    (zone.share, zone.count.unwrap())
}

/// `shader` was probed, and `work` was entered `whole` times, `hot` of them on its slow path.
#[track_caller]
pub fn assert_work(program: &Program, shader: &ShaderRow, [whole, hot]: [u64; 2]) {
    assert!(shader.probed && shader.not_probed.is_none(), "{shader:#?}");
    for (name, expected) in [("whole", whole), ("hot", hot)] {
        let (share, count) = zone(shader, name);
        assert_eq!(count, expected, "entries of {name}: {shader:#?}");
        if !has_clock(program) {
            assert_eq!(share, None, "{shader:#?}");
        } else if count > 0 {
            assert!(share.is_some_and(|share| (0.0..=1.0).contains(&share)), "{shader:#?}");
        }
    }
}

/// What a shader's map and zones must hold.
#[derive(Clone, Copy)]
pub struct Expected {
    pub shader: &'static str,
    pub size: [u32; 2],
    pub place: Rect,
    /// How often the zones `whole` and `hot` are entered.
    pub entries: [u64; 2],
}

impl Expected {
    /// The usual size and place, where each cell calls `work` `calls` times in all.
    pub fn of(shader: &'static str, calls: u64) -> Self {
        Self { shader, size: SIZE, place: HOT, entries: [CELLS * calls, HOT.area() * calls] }
    }

    /// Records a heatmap with `flags`, and checks it.
    #[track_caller]
    pub fn assert_map_with(self, program: &Program, flags: &[&str]) -> Option<Map> {
        let map = heatmap(program, self.shader, flags)?;
        assert_eq!(map.size, self.size, "\n{map}");
        map.assert_hot(self.place);
        Some(map)
    }

    #[track_caller]
    pub fn assert_map(self, program: &Program) -> Option<Map> {
        self.assert_map_with(program, &["--shader", self.shader])
    }

    #[track_caller]
    pub fn assert_zones(self, program: &Program, report: &Report) {
        assert_work(program, report.shader(self.shader), self.entries);
    }

    /// Records the zones and a heatmap, and checks both.
    #[track_caller]
    pub fn assert_found(self, program: &Program) -> Option<Map> {
        self.assert_zones(program, &zones(program));
        self.assert_map(program)
    }
}

/// The check for a program whose shaders are as `expected`.
pub fn finds<const N: usize>(expected: [Expected; N]) -> impl Fn(&Program) {
    move |program| {
        let report = zones(program);
        for shader in expected {
            shader.assert_zones(program, &report);
            // The refusal is the same for every program, and has tests of its own.
            if has_clock(program) {
                shader.assert_map(program);
            }
        }
    }
}
