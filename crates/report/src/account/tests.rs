//! Tests the account on made-up traces, whose right answers are exact. Times are in milliseconds.

use serde_json::{Value, json};
use shaderprof_analysis::{Scope, ShaderClock};
use shaderprof_base::{DriverTraits, ObjectId, ShaderHash, Stage, TickPeriod, Ticks};
use shaderprof_trace::{CallKind, LabelScope, WorkKind};

use super::FrameTree;
use super::made_up::{LAVAPIPE, Run, ms};
use crate::page::Analysis;
use crate::{Durations, Inside, ReplayReport, Share, Summary, Zone};

/// Each row of the ranking as its kind, title and milliseconds.
fn ranking(summary: &Summary) -> Vec<String> {
    let rows = summary.account.ranking.iter();
    assert!((rows.clone().filter_map(|row| row.share).sum::<f64>() - 1.0).abs() < 1e-9);
    rows.map(|row| format!("{} {} {}", row.kind.name(), row.title, row.steady_ns.0 as f64 / 1e6)).collect()
}

fn headline(summary: &Summary, analyses: &[Analysis]) -> String {
    summary.headline(analyses).iter().map(ToString::to_string).collect::<Vec<_>>().join("\n")
}

fn column(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}

#[test]
fn every_kind_of_work_is_in_one_ranking_that_adds_up() {
    let mut run = Run::new();
    let (kernel, painter) = (run.kernel("sum", 2), run.painter(3));
    let tracer = run.pipeline(&[(Stage::RayGeneration, "trace", 4)]);
    run.submit(|run| {
        run.command(WorkKind::Build, "vkCmdBuildAccelerationStructuresKHR", 70.0);
        run.pass(0, 3.0, &[(painter, 100_000, 50, 20.0), (painter, 2, 10_000, 10.0)]);
        run.dispatch(kernel, 8.0);
        run.work(WorkKind::Rays, tracer, [8; 3], 5.0);
        run.command(WorkKind::Copy, "vkCmdFillBuffer", 4.0);
    });
    let summary = run.summary();
    let expected = [
        "build vkCmdBuildAccelerationStructuresKHR 70",
        "geometry place 20",
        "fragments paint 10",
        "compute sum 8",
        "rays trace 5",
        "copy vkCmdFillBuffer 4",
        "pass pass 100x100 3",
    ];
    assert_eq!(ranking(&summary), expected);
    let document = json!(summary);
    assert_eq!((&document["answer"], &document["answer"]["hash"]), (&document["ranking"][0], &Value::Null));
    let pipeline = &document["pipelines"][0];
    assert_eq!([&pipeline["calls"], &pipeline["primitives"], &pipeline["fragments"]], [2, 100_002, 10_050]);
    assert!(headline(&summary, &[]).starts_with("The costliest work is building acceleration structures"));
    let analysed = summary.costliest(&run.path, 2).unwrap();
    assert_eq!(Vec::from_iter(analysed.iter().map(|shader| &shader.name)), ["place", "paint"]);
}

#[test]
fn a_first_use_is_left_out_only_if_it_is_an_outlier() {
    let mut run = Run::on(LAVAPIPE);
    let names = ["compiled", "by_turns", "larger_first", "compiled_larger", "once"];
    let [compiled, by_turns, larger_first, compiled_larger, once] =
        [0, 1, 2, 3, 4].map(|index| run.kernel(names[index], index as u8));
    run.submit(|run| {
        run.work(WorkKind::Dispatch, larger_first, [40, 1, 1], 40.0);
        run.work(WorkKind::Dispatch, compiled_larger, [2, 1, 1], 300.0);
        run.dispatch(once, 30.0);
        for round in 0..10 {
            run.dispatch(compiled, if round == 0 { 501.0 } else { 1.0 });
            run.dispatch(by_turns, if round % 3 == 0 { 20.0 } else { 1.0 });
            run.dispatch(larger_first, 1.0);
            run.dispatch(compiled_larger, 1.0);
        }
    });
    let summary = run.summary();
    let expected = ["by_turns 86", "larger_first 50", "once 30", "compiled_larger 12", "compiled 10"];
    assert_eq!(ranking(&summary), expected.map(|row| format!("compute {row}")));
    let document = json!(summary);
    assert_eq!(column(&document["shaders"], "gpu_ns"), json!([510.0, 310.0, 86.0, 50.0, 30.0].map(ms)));
    assert_eq!(column(&document["shaders"], "first_use_ns"), json!([500.0, 298.0, 0.0, 0.0, 0.0].map(ms)));
    assert_eq!(column(&document["ranking"], "may_include_compiling"), json!([false, false, true, false, false]));
}

#[test]
fn a_draws_first_use_leaves_its_pass_and_its_label_too() {
    let mut run = Run::on(LAVAPIPE);
    let painter = run.painter(2);
    run.writer.label(run.queue, LabelScope::Queue, Some("scene".into()));
    for frame in 0..5 {
        run.submit(|run| run.pass(0, 1.0, &[(painter, 1, 10_000, if frame == 0 { 104.0 } else { 4.0 })]));
    }
    let summary = run.summary();
    assert_eq!(ranking(&summary), ["fragments paint 20", "pass scene 5"]);
    let document = json!(summary);
    let rows = [&document["passes"][0], &document["labels"][0], &document["pipelines"][0], &document["overview"]];
    assert_eq!(rows.map(|row| &row["first_use_ns"]), [ms(100.0).0; 4]);
}

/// The summary of ten rounds, each of which is a dispatch of 1 ms and then what `between` does.
fn rounds(between: impl Fn(&mut Run, usize)) -> Summary {
    let mut run = Run::new();
    let kernel = run.kernel("step", 1);
    for round in 0..10 {
        run.submit(|run| run.dispatch(kernel, 1.0));
        between(&mut run, round);
    }
    run.summary()
}

#[test]
fn a_gpu_that_mostly_waits_is_idle_and_its_costliest_work_is_still_named() {
    let summary = rounds(|run, _| run.pause(10.0));
    let document = json!(summary);
    let overview = ["wall_ns", "busy_ns", "submits", "barriers"].map(|field| &document["overview"][field]);
    assert_eq!(overview, [ms(100.0).0, ms(10.0).0, 10, 20]);
    assert_eq!((&document["overview"]["idle_share"], &document["answer"]["kind"]), (&json!(0.9), &json!("idle")));
    let headline = headline(&summary, &[]);
    assert!(headline.starts_with("The GPU is idle for 90% of the steady run"), "{headline}");
    assert!(
        headline.contains("100% follows a wait for a fence") && headline.contains("slowest shader is step"),
        "{headline}"
    );
}

#[test]
fn a_gap_gets_the_call_that_it_follows_or_is_spent_in() {
    let cause =
        |between: fn(&mut Run)| json!(rounds(|run, _| between(run)))["overview"]["longest_gaps"][0]["cause"].clone();
    assert_eq!(cause(|run| run.call(CallKind::CreatePipelines, 5.0)), "pipeline_creation");
    assert_eq!(cause(|run| run.call(CallKind::Acquire, 5.0)), "swapchain");
    let after_a_present = |run: &mut Run| {
        run.call(CallKind::Present, 0.1);
        run.pause(5.0);
        run.call(CallKind::Wait, 0.1);
    };
    assert_eq!(cause(after_a_present), "present");
    let after_a_download = |run: &mut Run| {
        run.submit(|run| run.command(WorkKind::Copy, "vkCmdCopyBuffer", 0.1));
        run.pause(5.0);
    };
    assert_eq!(cause(after_a_download), "readback");
    let around_an_upload = |run: &mut Run| {
        run.pause(5.0);
        run.submit(|run| run.command(WorkKind::Copy, "vkCmdCopyBuffer", 0.1));
        run.pause(1.0);
    };
    assert_eq!(column(&json!(rounds(|run, _| around_an_upload(run)))["overview"]["idle"], "cause"), json!(["wait"]));
}

#[test]
fn starting_up_and_one_long_pause_do_not_make_a_program_idle() {
    let one_pause = rounds(|run, round| run.pause(if round == 3 { 500.0 } else { 0.1 }));
    let mut loading = Run::new();
    let kernel = loading.kernel("step", 1);
    for _ in 0..3 {
        loading.submit(|run| run.command(WorkKind::Copy, "vkCmdCopyBuffer", 0.1));
        loading.pause(200.0);
    }
    loading.submit(|run| run.dispatch(kernel, 5.0));
    for document in [json!(one_pause), json!(loading.summary())] {
        assert!(document["overview"]["idle_share"].as_f64() > Some(0.95), "{document}");
        assert_eq!(document["answer"]["kind"], "compute");
    }
}

#[test]
fn waiting_for_work_that_could_not_be_timed_is_not_idleness() {
    let document = json!(rounds(|run, _| {
        run.writer.count_untimed(1, "it ran on a video queue");
        run.call(CallKind::Wait, 20.0);
    }));
    assert_eq!([&document["answer"]["kind"], &document["overview"]["idle"][0]["cause"]], ["compute", "untimed"]);
}

#[test]
fn a_pipeline_from_a_skipped_frame_is_not_starting_up() {
    let mut run = Run::on(LAVAPIPE);
    let kernels = [1, 2].map(|hash| run.kernel("step", hash));
    run.frame = 60;
    for kernel in kernels {
        run.submit(|run| run.dispatch(kernel, 1.0));
        run.pause(10.0);
    }
    let document = json!(run.summary());
    assert_eq!(
        (&document["answer"]["kind"], &document["ranking"][0]["may_include_compiling"]),
        (&json!("idle"), &json!(false))
    );
}

#[test]
fn the_long_submit_of_each_round_is_no_hitch_but_building_a_new_shader_is() {
    let mut run = Run::on(LAVAPIPE);
    let kernel = run.kernel("step", 1);
    for round in 0..20 {
        run.submit(|run| run.command(WorkKind::Copy, "vkCmdCopyBuffer", 0.1));
        run.submit(|run| run.command(WorkKind::Copy, "vkCmdCopyBuffer", 0.1));
        run.pause(if round == 10 { 100.0 } else { 0.0 });
        let kernel = if round == 10 { run.kernel("new", 2) } else { kernel };
        run.submit(|run| run.dispatch(kernel, 10.0));
    }
    let hitches = &json!(run.summary())["frame_times"]["hitches"];
    assert_eq!((column(hitches, "frame"), column(hitches, "cause")), (json!([32]), json!(["compile"])));
}

#[test]
fn waits_for_a_core_do_not_lead_the_ranking_but_one_shaders_long_calls_do() {
    let ranked = |driver, are_others_delayed: bool| {
        let mut run = Run::on(driver);
        let [delayed, real, other] =
            [("delayed", 1), ("real", 2), ("other", 3)].map(|(name, hash)| run.kernel(name, hash));
        run.submit(|run| {
            for round in 0..11 {
                let wait_ms = if are_others_delayed && round == 5 { 4.0 } else { 0.0 };
                run.dispatch(delayed, if round < 3 { 0.1 } else { 4.1 });
                run.dispatch(real, 1.0 + wait_ms);
                run.dispatch(other, 0.5 + wait_ms);
            }
        });
        let summary = run.summary();
        (ranking(&summary).remove(0), summary.brief().to_string().contains("delayed took 32.0 ms more"))
    };
    assert_eq!(ranked(LAVAPIPE, true), ("compute real 15".into(), true));
    assert_eq!(
        [ranked(LAVAPIPE, false), ranked(DriverTraits::default(), true)],
        [(); 2].map(|()| ("compute delayed 33.1".into(), false))
    );
}

#[test]
fn on_a_busy_machine_one_delayed_call_does_not_hide_a_compile() {
    let first_use_ms = |are_others_delayed: bool| {
        let mut run = Run::on(LAVAPIPE);
        let [rare, one, other] = [("rare", 1), ("one", 2), ("other", 3)].map(|(name, hash)| run.kernel(name, hash));
        run.submit(|run| {
            for (round, rare_ms) in [7.0, 6.0, 1.0, 1.0].into_iter().enumerate() {
                let wait_ms = if are_others_delayed && round == 2 { 4.0 } else { 0.0 };
                run.dispatch(rare, rare_ms);
                run.dispatch(one, 0.5 + wait_ms);
                run.dispatch(other, 0.5 + wait_ms);
            }
        });
        run.summary().account.overview.first_use_ns
    };
    assert_eq!([true, false].map(first_use_ms), [6.0, 0.0].map(ms));
}

#[test]
fn queues_that_overlap_are_busy_once() {
    let mut run = Run::new();
    let (kernel, start) = (run.kernel("step", 1), run.now);
    run.submit(|run| run.dispatch(kernel, 10.0));
    (run.queue, run.now) = (ObjectId(3), start + ms(4.0));
    run.submit(|run| run.dispatch(kernel, 10.0));
    let overview = run.summary().account.overview;
    assert_eq!((overview.wall_ns, overview.busy_ns), (Some(ms(14.0)), Some(ms(14.0))));
}

#[test]
fn vertical_sync_is_named_only_when_it_sets_the_pace() {
    let told = |present, frame_ms: f64| {
        let mut run = Run { presents: true, ..Run::new() };
        let kernel = run.kernel("step", 1);
        for _ in 0..10 {
            run.submit(|run| run.dispatch(kernel, 1.0));
            run.call(present, frame_ms - 1.0);
        }
        headline(&run.summary(), &[])
    };
    let synced = told(CallKind::SyncedPresent, 16.667);
    assert!(
        synced.starts_with("Vertical sync holds the program at 60 frames") && synced.contains("not a fault"),
        "{synced}"
    );
    for other in
        [told(CallKind::Present, 16.667), told(CallKind::SyncedPresent, 29.0), told(CallKind::SyncedPresent, 4.16)]
    {
        assert!(other.starts_with("The GPU is idle") && other.contains("spent in a present"), "{other}");
    }
}

#[test]
fn each_hitch_gets_its_cause_and_its_frame_can_be_listed() {
    let mut run = Run { presents: true, ..Run::on(LAVAPIPE) };
    let (kernel, painter) = (run.kernel("step", 2), run.painter(3));
    for frame in 0..20 {
        run.pause([(5, 100.0), (10, 40.0)].iter().find(|(slow, _)| *slow == frame).map_or(1.0, |(_, ms)| *ms));
        let material = (frame == 15).then(|| run.painter(4));
        run.submit(|run| {
            run.writer.label(run.queue, LabelScope::Commands, Some("world".into()));
            run.command(WorkKind::Copy, "vkCmdCopyBuffer", if frame == 10 { 31.0 } else { 1.0 });
            run.dispatch(kernel, if frame == 12 { 51.0 } else { 1.0 });
            let draws =
                [Some((painter, 12, 900, 2.0)); 2].into_iter().chain([material.map(|new| (new, 12, 900, 30.0))]);
            run.pass(0, 1.0, &Vec::from_iter(draws.flatten()));
            run.writer.label(run.queue, LabelScope::Commands, None);
        });
        run.call(CallKind::Present, 2.0);
    }
    let summary = run.summary();
    let times = &json!(summary)["frame_times"];
    assert_eq!([&times["count"], &times["median_ns"], &times["p99_ns"]], [20, ms(10.0).0, ms(109.0).0]);
    assert_eq!(column(&times["hitches"], "frame"), json!([5, 10, 12, 15]));
    assert_eq!(column(&times["hitches"], "cause"), json!(["cpu", "transfer", "gpu", "compile"]));

    let trees = FrameTree::read(&run.path, &summary, &[15, 99], 100).unwrap();
    let text = trees[0].text(false).to_string();
    let cells = |line: &str| Vec::from_iter(line.split("  ").map(str::trim).filter(|cell| !cell.is_empty())).join("|");
    let rows: Vec<String> = text.lines().skip(4).map(cells).collect();
    let expected = [
        "world|37.0 ms",
        "vkCmdCopyBuffer|1 call|1.00 ms",
        "step|1 dispatch of 1x1x1, id 7|1.00 ms",
        "world|100x100 to R8_UNORM|35.0 ms",
        "place + paint [03030303]|2 draws, 24 primitives, 1,800 fragments|4.00 ms",
        "place + paint [04040404]|1 draw, 12 primitives, 900 fragments|30.0 ms",
    ];
    assert_eq!((trees.len(), rows), (1, expected.map(String::from).to_vec()), "{text}");
    assert!(text.contains("It is a hitch: compile") && text.contains("\n    place + paint"), "{text}");
}

#[test]
fn passes_that_only_share_a_size_are_rows_of_their_own() {
    let mut run = Run::new();
    let [sky, walls, doors] = [2, 3, 4].map(|hash| run.painter(hash));
    for frame in 0..2 {
        run.submit(|run| {
            let [sky, walls, doors] = [sky, walls, doors].map(|pipeline| (pipeline, 1, 10_000, 1.0));
            run.pass(0, 0.4, &[sky]);
            run.pass(1, 0.3, &[sky]);
            run.pass(5, 0.2, &[sky]);
            run.pass(0, 0.1, &[doors, walls][frame..]);
        });
    }
    let mut passes = Vec::from_iter(run.summary().passes.into_iter().map(|row| (row.name, row.figures.calls)));
    passes.sort();
    let names = ["D32_SFLOAT", "R8_UNORM #1", "R8_UNORM #2", "R8_UNORM #3"];
    assert_eq!(passes, names.map(|target| (format!("pass 100x100 to {target}"), 2)));
}

#[test]
fn a_pass_that_mostly_clears_is_not_blamed_on_its_few_pixels() {
    let mut run = Run::new();
    let painter = run.painter(2);
    run.submit(|run| run.pass(0, 10.0, &[(painter, 1, 30, 0.01)]));
    assert_eq!(ranking(&run.summary()), ["pass pass 100x100 10.01"]);
}

#[test]
fn a_pipeline_that_is_made_in_every_frame_is_noted_and_its_calls_are_not_first_uses() {
    let mut run = Run::on(LAVAPIPE);
    for frame in 0..10 {
        let kernel = run.kernel("main", 9);
        run.call(CallKind::CreatePipelines, 0.5);
        run.submit(|run| run.dispatch(kernel, if frame == 0 { 50.0 } else { 3.0 }));
    }
    let summary = run.summary();
    assert_eq!(
        (ranking(&summary), summary.account.overview.pipeline_creations),
        (vec!["compute main_09090909 30".into()], Some(10))
    );
    let text = summary.brief().to_string();
    assert!(text.contains("creates the same pipeline in every frame: 10 times with main_09090909"), "{text}");
    assert!(text.contains("No shader has a name") && text.contains("vkSetDebugUtilsObjectNameEXT"), "{text}");
    assert!(!rounds(|_, _| ()).brief().to_string().contains("Note"));
}

/// A shader in which one zone has half of the time.
fn analysis(stage: Stage, hash: u8) -> Analysis {
    let zone =
        Zone { name: "half".into(), share: Share { share: Some(0.5), estimated_share: None }, ..Zone::default() };
    let inside = Inside { zones: vec![zone], invocations: Some(1), ..Inside::default() };
    Analysis { hash: ShaderHash([hash; 8]), stage, inside, ..Analysis::default() }
}

#[test]
fn a_share_of_all_gpu_time_allows_for_the_launch_and_is_withheld_if_the_replay_is_far() {
    let summary = rounds(|_, _| ());
    let told = |replay_ms, launch_ms| {
        let probed = analysis(Stage::Compute, 1);
        let gpu_ns = Durations::from_iter([ms(replay_ms)]).spread();
        let replay = ReplayReport {
            gpu_ns,
            launch_ns: Some(ms(launch_ms)),
            inside: probed.inside.clone(),
            ..Default::default()
        };
        headline(&summary, &[Analysis { replay: Some(replay), ..probed }])
    };
    let (near, far) = (told(1.0, 0.4), told(0.05, 0.02));
    assert!(
        near.contains("50.0% of the shader, about 30% of all GPU time") && near.contains("only 60% of a call"),
        "{near}"
    );
    assert!(far.contains("50.0% of the shader.") && far.contains("50.0 us, far from the 1.00 ms of a call"), "{far}");
}

#[test]
fn a_replay_shows_waits_for_a_core_that_delayed_every_call() {
    let mut run = Run::on(LAVAPIPE);
    let [delayed, real] = [("delayed", 1), ("real", 2)].map(|(name, hash)| run.kernel(name, hash));
    run.submit(|run| {
        for _ in 0..10 {
            run.dispatch(delayed, 4.0);
            run.dispatch(real, 1.0);
        }
    });
    let replay =
        ReplayReport { groups: [1; 3], gpu_ns: Durations::from_iter([ms(0.05)]).spread(), ..Default::default() };
    let mut summary = run.summary();
    assert!(summary.weigh_evidence(&[Analysis { replay: Some(replay), ..analysis(Stage::Compute, 1) }]));
    assert_eq!(ranking(&summary), ["compute real 10", "compute delayed 0.5"]);
    assert!(summary.brief().to_string().contains("delayed took 39.5 ms more in all than its replay explains"));
}

#[test]
fn probes_limit_a_stages_share_and_can_overturn_the_blame() {
    let told = |vertex_ms: f64, fragment_ms: f64| {
        let mut run = Run::new();
        let painter = run.painter(2);
        run.submit(|run| run.pass(0, 0.0, &[(painter, 1, 1_000_000, 100.0)]));
        let probed = |stage, hash, milliseconds: f64| {
            let mut probed =
                Analysis { probed_executions: 1, probed_call_ns: Some(ms(125.0)), ..analysis(stage, hash) };
            probed.inside.clock = Some(ShaderClock {
                scope: Scope::Subgroup,
                bits: 32,
                wraps: false,
                ns_per_tick: Some(TickPeriod(1e6)),
                step_ticks: Ticks(1),
                read_ticks: Ticks(0.0),
                ..ShaderClock::uncalibrated(Scope::Subgroup)
            });
            probed.inside.shader_ticks = Some(Ticks(milliseconds));
            probed
        };
        let (mut summary, mut analyses) =
            (run.summary(), [probed(Stage::Fragment, 2, fragment_ms), probed(Stage::Vertex, 1, vertex_ms)]);
        summary.weigh_evidence(&analyses);
        summary.add_analyses(&mut analyses);
        (summary.account.answer.as_ref().unwrap().kind.name(), headline(&summary, &analyses))
    };
    let (kind, headline) = told(1.0, 40.0);
    assert!(kind == "fragments" && headline.contains("about 20% of all GPU time"), "{headline}");
    assert!(headline.contains("With probes in, it took 1.25 times as long"), "{headline}");
    let (kind, headline) = told(90.0, 2.0);
    assert!(kind == "geometry" && headline.contains("about 45% of all GPU time"), "{headline}");
}

#[test]
fn waiting_behind_work_from_before_the_recording_is_not_idle_time() {
    let times_from_frame = |frame| {
        let mut run = Run { frame, ..Run::new() };
        let kernel = run.kernel("kernel", 1);
        run.submit(|run| {
            run.pause(800.0);
            run.dispatch(kernel, 2.0);
        });
        let account = run.summary().account;
        [account.overview.wall_ns, account.frame_times.p99_ns]
    };
    assert_eq!([times_from_frame(0), times_from_frame(5)], [[Some(ms(802.0)); 2], [Some(ms(2.0)); 2]]);
}
