//! Planted patterns get their exact figures, whatever the driver's own subgroups are.

use std::collections::BTreeSet;

use super::*;

const PLANTED: &str = "
    uint x = a[id]; // unit
    x += a[id * 32]; // wide
    x += a[id * 3]; // odd
    x += a[gl_WorkGroupID.x]; // broadcast
    x += a[id + 1]; // misaligned
    x += a[1023 - id]; // backwards
    x += wide_a[id].w + table.rows[here].x; // part
    uvec4 v = wide_a[id]; // vector
    tile[here][0] = x; padded[here][0] = x; // tiles
    barrier();
    x += tile[7][0] + padded[63 - here][0]; // read back
    for (uint i = 0; i < 4; i++) {
        if (i >= here % 4) x += b[i * 1024 + id]; // skipping
    }
    for (uint i = 0; i <= here % 32; i++) x += b[i * 1024 + id]; // ragged
    atomicAdd(c[2048 + here / 8], 1); // colliding
    atomicAdd(c[4096 + id], 1); // apart
    c[id] = x + v.x + v.y + v.z + v.w;";

#[test]
fn planted_kernels_get_their_exact_figures_at_32_and_64_lanes() {
    on_all_drivers(|bench| {
        let mut found = bench.why(source([64, 1], "shared uint tile[64][32], padded[64][33];", PLANTED), [16, 1]);
        // Everything is of one row of 32 lanes, or of two.
        for rows in [1.0, 2.0] {
            if rows == 2.0 {
                found.why = bench.why_of_capture(&["--lanes", "64"]);
            }
            let (lanes, row) = (32.0 * rows, 4.0 * rows);
            assert_eq!([number(&found.why["lanes"]), number(&found.why["sampled_share"])], [lanes, 1.0]);
            assert_eq!(found.sectors("// unit", "a"), [4.0, row, row]);
            assert_eq!(found.sectors("// wide", "a"), [128.0, lanes, row]);
            assert_eq!(found.sectors("// odd", "a"), [12.0, 3.0 * row, row]);
            assert_eq!(found.sectors("// broadcast", "a"), [0.0, 1.0, 1.0]);
            assert_eq!(found.sectors("// misaligned", "a"), [4.0, row + 1.0, row]);
            assert_eq!(found.sectors("// backwards", "a"), [-4.0, row, row]);
            assert_eq!(found.sectors("// part", "wide_a"), [16.0, 4.0 * row, row]);
            assert_eq!(found.sectors("// part", "table"), [16.0, 4.0 * row, row]);
            assert_eq!(found.sectors("// vector", "wide_a"), [16.0, 4.0 * row, 4.0 * row]);

            let banks = |mark, name| found.figures(mark, name, &["lane_stride", "bank_ways"]);
            assert_eq!([banks("// tiles", "tile"), banks("// tiles", "padded")], [[128.0, lanes], [132.0, rows]]);
            assert_eq!([banks("// read back", "tile"), banks("// read back", "padded")], [[0.0, 1.0], [-132.0, rows]]);

            // Pairing each lane's nth load would put these in four rows, and take 10 sectors.
            let in_loop = |mark| found.figures(mark, "b", &["count", "active_lanes", "lane_stride", "sectors"]);
            assert_eq!(in_loop("// skipping"), [2560.0, 20.0 * rows, 4.0, row]);
            assert_eq!(in_loop("// ragged"), [1024.0 * 16.5, 16.5 * rows, 4.0, 2.5 * rows]);

            let collisions = |mark| found.figures(mark, "c", &["collisions"]);
            assert_eq!([collisions("// colliding"), collisions("// apart")], [[8.0], [1.0]]);
        }
        let describe = |mark, name| ["space", "kind", "binding"].map(|field| found.access(mark, name)[field].clone());
        assert_eq!(json!(describe("// apart", "c")), json!(["buffer", "atomic", 2]));
        assert_eq!(json!(describe("// tiles", "tile")), json!(["shared", "store", null]));
        assert_eq!(found.why["not_covered"], json!([]));
    });
}

/// An index that is made from the local index, the workgroup and a loop's counter, and which lanes use it.
struct Expression {
    terms: [u32; 4],
    shift: u32,
    flipped: u32,
    /// Lanes whose index plus the counter is a multiple of this sit the iteration out.
    skipping: u32,
}

const INDEX_MASK: u32 = 2047;

impl Expression {
    fn random(random: &mut fastrand::Rng) -> Self {
        let terms = [
            random.choice([0, 1, 2, 3, 8, 16, 17, 32, 33, 64]).unwrap(),
            random.u32(..99),
            random.u32(..300),
            random.u32(..9),
        ];
        Self {
            terms,
            shift: random.u32(..3),
            flipped: random.u32(..8),
            skipping: random.choice([2, 3, 7, 1000]).unwrap(),
        }
    }

    fn glsl(&self, number: usize) -> String {
        let Self { terms: [lane, group, counter, constant], shift, flipped, skipping } = self;
        let index = format!(
            "((((here >> {shift}) * {lane} + gl_WorkGroupID.x * {group} + i * {counter} + {constant}) ^ {flipped}) & {INDEX_MASK})"
        );
        format!("if ((here + i + 1) % {skipping} != 0) x += a[{index}] + (tile[{index}] & 0); // case {number}.\n")
    }

    fn index(&self, here: u32, workgroup: u32, i: u32) -> Option<u32> {
        let [lane, group, counter, constant] = self.terms;
        let index =
            (((here >> self.shift) * lane + workgroup * group + i * counter + constant) ^ self.flipped) & INDEX_MASK;
        (!(here + i + 1).is_multiple_of(self.skipping)).then_some(index)
    }
}

#[test]
fn random_index_expressions_agree_with_a_plain_calculation() {
    const SIZE: u32 = 80;
    const GROUPS: u32 = 3;
    const ITERATIONS: u32 = 3;
    on_all_drivers(|bench| {
        let mut random = fastrand::Rng::with_seed(15);
        let expressions: Vec<Expression> = (0..12).map(|_| Expression::random(&mut random)).collect();
        let lines: String =
            expressions.iter().enumerate().map(|(number, expression)| expression.glsl(number)).collect();
        let body = format!("uint x = 0; for (uint i = 0; i < {ITERATIONS}; i++) {{\n{lines}}} c[id] = x;");
        let mut found = bench.why(source([SIZE, 1], "shared uint tile[2048];", &body), [GROUPS, 1]);
        for lanes in [32, 64] {
            if lanes == 64 {
                found.why = bench.why_of_capture(&["--lanes", "64"]);
            }
            let mut touched = BTreeSet::new();
            for (number, expression) in expressions.iter().enumerate() {
                let (mut sums, mut requests) = ([0; 3], 0.0);
                for (group, i) in (0..GROUPS).flat_map(|group| (0..ITERATIONS).map(move |i| (group, i))) {
                    for first in (0..SIZE).step_by(lanes as usize) {
                        let words = BTreeSet::from_iter(
                            (first..SIZE.min(first + lanes)).filter_map(|here| expression.index(here, group, i)),
                        );
                        let in_bank = |bank| words.iter().filter(|&word| word % 32 == bank).count();
                        sums[0] += BTreeSet::from_iter(words.iter().map(|word| word / 8)).len();
                        sums[1] += words.len().div_ceil(8);
                        sums[2] += (0..32).map(in_bank).max().unwrap();
                        requests += 1.0;
                        touched.extend(words);
                    }
                }
                let mark = format!("// case {number}.");
                let figures = [
                    found.figures(&mark, "a", &["sectors", "ideal_sectors"]),
                    found.figures(&mark, "tile", &["bank_ways"]),
                ];
                for (figure, sum) in figures.concat().into_iter().zip(sums) {
                    assert!(
                        (figure - sum as f64 / requests).abs() < 1e-9,
                        "{figures:?} for {sums:?}: {}",
                        expression.glsl(number)
                    );
                }
            }
            assert_eq!(found.why["footprint_bytes"], 4 * (touched.len() as u32 + SIZE * GROUPS));
        }
    });
}

#[test]
fn each_call_of_a_function_is_a_request_of_its_own() {
    on_all_drivers(|bench| {
        let function = "uint fetch(uint index) { return a[index]; } // inside";
        let body = "uint x = 0; if (here % 2 == 0) x = fetch(id); c[id] = x + fetch(8192 + id);";
        let found = bench.why(source([64, 1], function, body), [4, 1]);
        assert_eq!(
            found.figures("// inside", "a", &["count", "requests", "sectors", "ideal_sectors"]),
            [384.0, 16.0, 4.0, 3.0]
        );
    });
}

#[test]
fn a_large_grid_is_sampled_all_over_and_a_rare_access_is_still_seen() {
    on_any_driver(|bench| {
        // The stride is 4 bytes in the first half of the grid, and 32 in the second.
        let body = "uint stride = gl_WorkGroupID.x < 8192 ? 1 : 8, x = 0;
            for (uint i = 0; i < 2; i++) x += a[here * stride]; // everywhere
            if (gl_WorkGroupID.x == 12345) c[here * 16] = x; // once";
        let found = bench.why(source([64, 1], "", body), [16_384, 1]);
        let [count, requests, sectors] = found.figures("// everywhere", "a", &["count", "requests", "sectors"])[..]
        else {
            panic!()
        };
        assert!(count == 2_097_152.0 && requests < 10_000.0 && (sectors - 18.0).abs() < 0.7, "{}", found.why);
        assert!((number(&found.why["sampled_share"]) - requests * 32.0 / count).abs() < 1e-3);
        assert_eq!(found.sectors("// once", "c"), [64.0, 32.0, 4.0]);
        assert_eq!(found.why["footprint_bytes"], 4 * (64 + 56 + 64));
        assert!(bench.replay(&["--why"]).succeeded().stdout.contains("A random sample was logged"));
    });
}
