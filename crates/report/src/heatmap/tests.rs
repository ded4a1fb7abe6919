//! Tests summaries and pictures of made-up heatmaps.

use std::io::Cursor;

use shaderprof_base::{TickPeriod, Ticks};

use super::canvas::fitted;
use super::levels::Levels;
use super::picture::{Picture, clipping_sentence};
use super::scale::{OUTLINE, Rgb, Scale, UNTOUCHED, amount};
use super::*;

/// A map with about 1000 ticks in each cell, give or take 10%.
fn noisy(width: u32, height: u32) -> Heatmap {
    let mut random = fastrand::Rng::with_seed(1);
    let ticks = (0..width * height).map(|_| 900.0 + 200.0 * random.f32()).collect();
    let (shader, hash) = ("blur.comp".into(), shaderprof_base::ShaderHash(0x0123_4567_89ab_cdef_u64.to_be_bytes()));
    Heatmap {
        shader,
        hash,
        cell: Cell::Workgroup,
        width,
        height,
        ticks,
        shortest_ticks: Ticks(0.0),
        ns_per_tick: Some(TickPeriod(0.5)),
        executions: 3,
    }
}

fn plant(map: &mut Heatmap, [x, y, width, height]: [u32; 4], factor: f32) {
    for row in y..y + height {
        for ticks in &mut map.ticks[(row * map.width + x) as usize..][..width as usize] {
            *ticks *= factor;
        }
    }
}

/// Makes a share of the map's subgroups or workgroups 30 to 130 times slower than usual, as a busy machine does.
fn pre_empt(map: &mut Heatmap, share: f32, seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let [width, height] = map.cell.speck().map(|side| side as u32);
    for y in (0..map.height).step_by(height as usize) {
        for x in (0..map.width).step_by(width as usize) {
            if random.f32() < share {
                plant(map, [x, y, width, height], 30.0 + 100.0 * random.f32());
            }
        }
    }
}

fn scale(map: &Heatmap, top: &str) -> Scale {
    Scale::new(&Levels::of(map).unwrap(), top.parse().unwrap(), map.ns_per_tick)
}

fn hottest(map: &Heatmap) -> Option<[u32; 4]> {
    map.summary().hottest.map(|area| [area.x, area.y, area.width, area.height])
}

struct Decoded {
    picture: Picture,
    size: [usize; 2],
    bytes: Vec<u8>,
}

impl Decoded {
    fn new(map: &Heatmap) -> Self {
        Self::with_top(map, ScaleTop::Automatic)
    }

    fn with_top(map: &Heatmap, top: ScaleTop) -> Self {
        let mut file = Vec::new();
        map.write_png(&mut file, top).unwrap();
        let mut reader = png::Decoder::new(Cursor::new(file)).read_info().unwrap();
        let mut bytes = vec![0; reader.output_buffer_size().unwrap()];
        let frame = reader.next_frame(&mut bytes).unwrap();
        Self { picture: Picture::new(map), size: [frame.width as usize, frame.height as usize], bytes }
    }

    /// The colour at these fractions of the map's width and height, from its top left.
    fn colour(&self, across: f64, down: f64) -> Rgb {
        let x = self.picture.origin[0] + (across * self.picture.layout.x.pixels() as f64) as usize;
        let y = self.picture.origin[1] + (down * self.picture.layout.y.pixels() as f64) as usize;
        self.bytes[(y * self.size[0] + x) * 3..][..3].try_into().unwrap()
    }

    /// The left, top, right and bottom of the outline's inside, in dots.
    fn outlined(&self) -> Option<[usize; 4]> {
        let Picture { origin: [left, top], layout, .. } = self.picture;
        let above_legend = self.bytes.chunks(3).take((top + layout.y.pixels() + 4) * self.size[0]).enumerate();
        let drawn: Vec<usize> = above_legend.filter(|(_, pixel)| *pixel == OUTLINE).map(|(index, _)| index).collect();
        let (columns, rows) =
            (drawn.iter().map(|index| index % self.size[0]), drawn.iter().map(|index| index / self.size[0]));
        let (across, down) = (layout.x.pixels_per_dot, layout.y.pixels_per_dot);
        Some([
            (columns.clone().min()? + 2 - left) / across,
            (rows.clone().min()? + 2 - top) / down,
            (columns.max()? - 1 - left) / across,
            (rows.max()? - 1 - top) / down,
        ])
    }

    fn lightness(&self, across: f64, down: f64) -> f64 {
        self.colour(across, down).into_iter().zip([0.3, 0.6, 0.1]).map(|(part, weight)| f64::from(part) * weight).sum()
    }
}

#[test]
fn a_planted_rectangle_is_found_among_huge_outliers() {
    for (width, height, planted, factor) in [
        (320, 180, [201, 23, 37, 15], 2.0),
        (320, 180, [3, 41, 290, 130], 3.0),
        (320, 180, [77, 10, 1, 150], 5.0),
        (320, 180, [301, 99, 9, 9], 30.0),
        (16, 12, [9, 2, 4, 3], 3.0),
        (50_000, 1, [31_234, 0, 777, 1], 2.0),
        (1, 3000, [0, 1200, 1, 45], 8.0),
    ] {
        let mut map = noisy(width, height);
        plant(&mut map, planted, factor);
        for index in [0, 7, map.ticks.len() - 2] {
            map.ticks[index] = 1e9;
        }
        assert_eq!(hottest(&map), Some(planted));
    }
}

#[test]
fn a_cheap_sky_does_not_make_all_the_rest_the_hottest_area() {
    let mut map = noisy(100, 100);
    plant(&mut map, [0, 0, 100, 25], 0.1);
    plant(&mut map, [60, 70, 30, 20], 3.0);
    assert_eq!(hottest(&map), Some([60, 70, 30, 20]));
}

#[test]
fn the_summary_gives_the_figures_of_the_touched_cells() {
    let mut map = Heatmap { ticks: vec![1000.0; 80], shader: "a\x1b[2J".into(), ..noisy(10, 8) };
    plant(&mut map, [0, 0, 2, 8], 0.0);
    plant(&mut map, [2, 5, 1, 1], 21.0);
    let text = "\
Heatmap of a\\u{1b}[2J: 10x8 workgroups, mean of 3 executions
  Touched       64 workgroups (80.0%)
  Median        500 ns
  Slowest       10.5 us at x 2, y 5
  Imbalance     21.00x slowest over median, 21.00x at the 99th percentile
  Hottest area  x 2, y 5: 25.0% of the time in 1.6% of the touched workgroups
";
    assert_eq!(map.summary().to_string(), text);
    let json = serde_json::to_value(map.summary()).unwrap();
    assert_eq!((&json["cell"], &json["hottest"]["share"]), (&"workgroup".into(), &0.25.into()));
}

#[test]
fn noise_under_the_least_measurable_time_makes_no_figure_and_no_pattern() {
    let mut map = Heatmap { shortest_ticks: Ticks(2000.0), ..noisy(40, 40) };
    plant(&mut map, [0, 0, 40, 30], 0.001);
    let heading = "\
Heatmap of blur.comp: 40x40 workgroups, mean of 3 executions
  Touched       1600 workgroups (100.0%)
  Median        too short to map: under 1.00 us, the least that the clock can measure here
";
    let unknown = "  Imbalance     unknown\n  Hottest area  none that the clock can show\n";
    assert_eq!(map.summary().to_string(), format!("{heading}{unknown}"));
    let picture = Decoded::new(&map);
    assert_eq!(picture.colour(0.5, 0.1), picture.colour(0.5, 0.9));

    map.ticks[0] = 1e5;
    assert_eq!((map.summary().imbalance, map.summary().slowest_ticks), (None, Some(Ticks(1e5))), "one cold cell");

    map.ticks[0] = 1.0;
    map.ticks[400..480].fill(1e5);
    let rest = "  Slowest       50.0 us at x 0, y 10
  Imbalance     at least 50.00x slowest over median, at least 50.00x at the 99th percentile
  Hottest area  x 0 to 39, y 10 to 11: roughly 95.2% of the time in 5.0% of the touched workgroups
";
    assert_eq!(map.summary().to_string(), format!("{heading}{rest}"));
}

#[test]
fn an_even_map_is_called_even_and_looks_it() {
    for (width, height) in [(1, 1), (2, 1), (8, 8), (1000, 1), (200, 100)] {
        assert!(noisy(width, height).summary().to_string().ends_with("the map is even\n"), "{width}x{height}");
    }
    let mut map = noisy(200, 100);
    plant(&mut map, [40, 40, 4, 2], 1000.0);
    let summary = map.summary();
    assert!(summary.even && summary.imbalance.unwrap() > 900.0 && summary.p99_imbalance.unwrap() < 1.2);
    let picture = Decoded::new(&map);
    assert!(
        (0..100).all(|x| (picture.lightness(f64::from(x) / 100.0, 0.9) - picture.lightness(0.5, 0.5)).abs() < 25.0)
    );
    assert_eq!(picture.outlined(), None);

    for ticks in map.ticks.iter_mut().step_by(7) {
        *ticks *= 5.0;
    }
    assert!(map.summary().to_string().ends_with("are scattered\n"));
}

#[test]
fn cold_caches_at_the_start_make_no_area() {
    for (width, height, cold, factor) in [(128, 1, [0, 0, 1, 1], 2.0), (64, 64, [0, 0, 1, 64], 1.3)] {
        let mut map = noisy(width, height);
        plant(&mut map, cold, factor);
        assert!(map.summary().even);
    }
}

#[test]
fn specks_neither_set_the_scale_nor_make_an_area() {
    for (cell, width, height) in
        [(Cell::Pixel, 160, 96), (Cell::Ray, 160, 96), (Cell::Workgroup, 64, 64), (Cell::Workgroup, 512, 1)]
    {
        for (share, seed) in [0.02, 0.05, 0.2].into_iter().flat_map(|share| (0..3).map(move |seed| (share, seed))) {
            let mut map = Heatmap { cell, ..noisy(width, height) };
            pre_empt(&mut map, share, seed);
            assert!((1900.0..2200.0).contains(&scale(&map, "auto").top), "{cell:?} {share} {seed}");
            assert_eq!(hottest(&map), None, "{cell:?} {share} {seed}");
        }
    }
}

#[test]
fn among_specks_the_scale_reaches_the_slow_part_of_the_map() {
    let mut map = Heatmap { cell: Cell::Pixel, ..noisy(320, 180) };
    plant(&mut map, [0, 40, 320, 30], 6.0);
    pre_empt(&mut map, 0.05, 1);
    assert!((6000.0..9000.0).contains(&scale(&map, "auto").top));
    assert_eq!(Decoded::new(&map).outlined(), Some([0, 40, 320, 70]));
}

#[test]
fn a_small_hot_area_stands_out_among_specks_and_is_outlined() {
    for (cell, size, [x, y, width, height], factor) in [
        (Cell::Pixel, [320, 180], [200, 20, 16, 12], 4.0),
        (Cell::Pixel, [320, 180], [0, 0, 24, 20], 200.0),
        (Cell::Workgroup, [64, 64], [59, 30, 5, 5], 4.0),
    ] {
        let mut map = Heatmap { cell, ..noisy(size[0], size[1]) };
        pre_empt(&mut map, 0.03, 1);
        plant(&mut map, [x, y, width, height], factor);
        let picture = Decoded::new(&map);
        assert_eq!(picture.outlined(), Some([x, y, x + width, y + height].map(|edge| edge as usize)));
        let (across, down) = (f64::from(x + 2) / f64::from(size[0]), f64::from(y + 2) / f64::from(size[1]));
        assert!(picture.lightness(across, down) > picture.lightness(0.5, 0.9) + 80.0);
    }
}

#[test]
fn an_area_of_a_wrapped_line_is_outlined_row_by_row() {
    let rectangles = |x, width| {
        let area = HotArea { x, y: 0, width, height: 1, share: 0.0, cell_share: 0.0 };
        layout::Layout::new(1000, 1).rectangles(&area)
    };
    assert_eq!(rectangles(35, 4), [[3..7, 1..2]]);
    assert_eq!(rectangles(64, 64), [[0..32, 2..4]]);
    assert_eq!(rectangles(30, 70), [[30..32, 0..1], [0..32, 1..3], [0..4, 3..4]]);
}

#[test]
fn the_top_of_the_scale_can_be_chosen_and_the_legend_says_what_it_clips() {
    let mut map = Heatmap { ticks: vec![1000.0; 400], ..noisy(20, 20) };
    map.ticks[0] = 50_000.0;
    let tops = ["auto", "max", "4x", "2.5us", "300 ns"].map(|top| scale(&map, top).top);
    assert_eq!(tops, [2000.0, 50_000.0, 4000.0, 5000.0, 600.0]);
    let sentence = clipping_sentence(&map, scale(&map, "auto"));
    assert_eq!(sentence.unwrap(), "Values above the top are clipped (1 workgroup); see --heatmap-top");
    assert_eq!(clipping_sentence(&map, scale(&map, "max")), None);
    assert!(Decoded::with_top(&map, ScaleTop::Slowest).lightness(0.5, 0.5) < 10.0);

    assert!(["", "x", "4", "0x", "-1us", "nanx", "infs"].iter().all(|text| text.parse::<ScaleTop>().is_err()));
    let error = Heatmap { ns_per_tick: None, ..map }.write_png(io::sink(), "2us".parse().unwrap()).unwrap_err();
    assert!(error.to_string().contains("a multiple of the median"), "{error}");
}

#[test]
fn the_picture_keeps_place_and_orientation_at_every_size() {
    for (width, height) in [(8, 8), (400, 200), (16_000, 8), (8, 16_000)] {
        let mut map = noisy(width, height);
        plant(&mut map, [width * 6 / 8, height / 8, width / 8, height / 8], 3.0);
        plant(&mut map, [0, height * 7 / 8, width / 8, height / 8], 0.0);
        map.ticks[0] = 1e9;
        let picture = Decoded::new(&map);
        for (across, down) in [(0.19, 0.19), (0.19, 0.81), (0.81, 0.81), (0.73, 0.19), (0.81, 0.27)] {
            assert!(picture.lightness(0.81, 0.19) > picture.lightness(across, down) + 80.0, "{width}x{height}");
        }
        assert_eq!(picture.colour(0.06, 0.94), UNTOUCHED);
        assert!(picture.size.iter().all(|side| (300..2400).contains(side)), "{:?}", picture.size);
    }
}

#[test]
fn a_line_is_wrapped_along_either_axis() {
    for (width, height) in [(1000, 1), (1, 1000)] {
        let mut map = noisy(width, height);
        map.ticks[5 * 32 + 20] = 9000.0;
        let picture = Decoded::new(&map);
        assert!(picture.lightness(20.5 / 32.0, 5.5 / 32.0) > picture.lightness(5.5 / 32.0, 20.5 / 32.0) + 80.0);
        assert_ne!(picture.colour(0.99, 0.99), UNTOUCHED, "there are no cells past the end");
    }
}

#[test]
fn every_layout_is_readable_and_bounded() {
    let sides = [1, 2, 33, 127, 255, 2049, 65_535, 16_000_000, u32::MAX];
    for layout in sides.into_iter().flat_map(|width| sides.map(|height| layout::Layout::new(width, height))) {
        assert!([layout.x, layout.y].iter().all(|axis| (128..=2048).contains(&axis.pixels())), "{layout:?}");
    }
}

#[test]
fn maps_without_times_are_untouched() {
    let odd = vec![f32::NAN, f32::INFINITY, -1.0, 0.0];
    for map in [noisy(0, 0), noisy(0, 50), Heatmap { ticks: odd, ..noisy(2, 2) }] {
        assert!(map.summary().to_string().ends_with("No workgroup was touched.\n"));
        assert_eq!(Decoded::new(&map).colour(0.5, 0.5) == UNTOUCHED, !map.ticks.is_empty());
    }
    let extreme = Heatmap { ticks: vec![f32::MAX, 1e-40], ns_per_tick: Some(TickPeriod(f64::NAN)), ..noisy(2, 1) };
    assert!(Decoded::new(&extreme).lightness(0.75, 0.5) < 10.0);
    let short = Heatmap { width: 9, ..noisy(2, 2) };
    assert_eq!(short.write_png(io::sink(), ScaleTop::Automatic).unwrap_err().to_string(), "a 9x2 heatmap has 4 values");
    assert_eq!(hottest(&short), None);
}

#[test]
fn names_and_amounts_become_short_text() {
    assert_eq!(fitted("é\n影", 40), "é\\n\\u{5f71}");
    assert_eq!(fitted(&format!("head{}tail", "-".repeat(9999)), 11), "head...tail");
    assert_eq!([amount(Ticks(12_345.0), None), amount(Ticks(7.0), None)], ["12.3k ticks", "7.00 ticks"]);
    assert_eq!(
        [amount(Ticks(3.0), Some(TickPeriod(0.25))), amount(Ticks(4e6), Some(TickPeriod(0.5)))],
        ["0.75 ns", "2.00 ms"]
    );
}

#[test]
fn the_raw_file_holds_rows_of_little_endian_floats() {
    let mut file = Vec::new();
    Heatmap { ticks: vec![0.0, 1.0, 2.0, 3.0, 4.0, 5.5], ..noisy(3, 2) }.write_npy(&mut file).unwrap();
    assert!(file.starts_with(b"\x93NUMPY\x01\x00\x76\x00{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }"));
    assert_eq!((file[127], &file[128 + 20..]), (b'\n', &5.5_f32.to_le_bytes()[..]));
}

#[test]
fn saving_writes_both_files_or_neither() {
    let temporary = tempfile::Builder::new().prefix("heatmap é").tempdir().unwrap();
    let folder = temporary.path();
    std::fs::create_dir(folder.join("blocked.npy")).unwrap();
    noisy(2, 2).save(&folder.join("a.b.png"), ScaleTop::Automatic).unwrap();
    let error = noisy(2, 2).save(&folder.join("blocked.png"), ScaleTop::Automatic).unwrap_err().to_string();
    let mut names: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    names.sort();
    assert_eq!(names, ["a.b.npy", "a.b.png", "blocked.npy"]);
    assert!(error.contains("blocked.npy"), "{error}");
    assert_eq!(Heatmap::npy_path(Path::new("map.npy")), Path::new("map.npy.npy"));
}
