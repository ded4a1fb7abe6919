//! Tests the totals on made-up traces, whose right answers are exact.

use serde_json::{Value, json};
use shaderprof_base::{DispatchId, Nanoseconds, ObjectId, Stage};
use shaderprof_trace::{Call, CallKind, LabelScope, Program, StageRecord, Submit, Timing, Work, WorkKind, Writer};

use super::{Diff, Gate, Recorded};

const QUEUE: ObjectId = ObjectId(1);

/// A trace that is being made up. A shader is a letter, and its name is the same letter in lower case.
struct Script {
    writer: Writer,
    now: Nanoseconds,
    frame: u64,
    /// The latest pipeline of each shader.
    pipelines: Vec<char>,
}

impl Script {
    fn create(&mut self, shader: char) {
        let id = 100 + self.pipelines.len() as u64;
        let (stage_name, hash) = (Stage::Compute.to_string(), u64::from(shader) << 56);
        let stage = StageRecord { stage_name, hash, named_by: vec![id], ..StageRecord::default() };
        self.writer.add_program(Program { id, stages: vec![stage], ..Program::default() });
        self.writer.set_name(ObjectId(id), &shader.to_lowercase().to_string());
        self.pipelines.push(shader);
    }

    fn work(&mut self, kind: WorkKind, object: ObjectId, microseconds: u64) {
        let timing = Timing::Span { start: self.now, end: self.now + Nanoseconds(microseconds * 1000) };
        self.writer.work(QUEUE, &Work { kind, object, dispatch_id: DispatchId(0), size: [1; 3], count: 1, timing });
        self.now += Nanoseconds(microseconds * 1000);
    }

    fn dispatch(&mut self, shader: char, microseconds: u64) {
        if !self.pipelines.contains(&shader) {
            self.create(shader);
        }
        let index = self.pipelines.iter().rposition(|&made| made == shader).unwrap();
        self.work(WorkKind::Dispatch, ObjectId(100 + index as u64), microseconds);
    }

    fn copy(&mut self, microseconds: u64) {
        let command = self.writer.text_id("vkCmdCopyBuffer");
        self.work(WorkKind::Copy, command, microseconds);
    }

    fn labelled(&mut self, name: &str, work: impl Fn(&mut Self)) {
        self.writer.label(QUEUE, LabelScope::Commands, Some(name.into()));
        work(self);
        self.writer.label(QUEUE, LabelScope::Commands, None);
    }

    fn call(&mut self, kind: CallKind) {
        self.writer.call(1, "call", Call { kind, frame: self.frame, start: self.now, end: self.now, created: 0 });
    }
}

/// Makes up a trace with one submit, and two barriers, in each frame.
fn recorded(frames: u64, presents: bool, frame: impl Fn(&mut Script)) -> Recorded {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::open(file.path(), "made up", None, true).unwrap();
    writer.add_queue(QUEUE, "queue".into());
    let mut script = Script { writer, now: Nanoseconds(1000), frame: 0, pipelines: Vec::new() };
    while script.frame < frames {
        script.call(CallKind::Submit);
        script.writer.begin_submit(Submit { frame: script.frame, at: script.now, barriers: 2 });
        frame(&mut script);
        if presents {
            script.call(CallKind::Present);
            script.writer.frame(script.frame, script.now);
        }
        script.frame += 1;
    }
    script.writer.flush(true).unwrap();
    Recorded::of_trace(file.path()).unwrap()
}

fn gated(old: &Recorded, new: &Recorded) -> Diff {
    Diff::of(old, new, Gate { fail_above: Some(10.0), gates_totals: true })
}

fn totals(diff: &Diff) -> Value {
    serde_json::to_value(diff).unwrap()["totals"].take()
}

fn repeating(calls: usize) -> impl Fn(&mut Script) {
    move |script| (0..calls).for_each(|_| script.dispatch('a', 100))
}

#[test]
fn eight_times_the_dispatches_fail_only_the_gate_on_totals() {
    let old = recorded(10, false, repeating(1));
    for (new, submits) in [(recorded(10, false, repeating(8)), 10), (recorded(80, false, repeating(1)), 80)] {
        let diff = gated(&old, &new);
        let totals = totals(&diff);
        assert_eq!(totals["ratio"], json!({ "estimate": 8.0, "low": 8.0, "high": 8.0 }));
        let figures = ["steady_ns", "dispatches", "submits", "barriers"].map(|field| &totals["new"][field]);
        assert_eq!(figures, [8_000_000, 80, submits, 2 * submits]);
        assert!(diff.regression && diff.text(false).to_string().ends_with("the total of all work\n"));
        assert!(!gated(&new, &old).regression);

        let ungated = Diff::of(&old, &new, Gate { fail_above: Some(10.0), gates_totals: false });
        assert!(!ungated.regression && ungated.text(false).to_string().contains("Only --total"));
    }
}

#[test]
fn a_fusion_undone_fails_if_the_parts_take_longer_together() {
    let fused = recorded(10, false, |script| script.dispatch('a', 1000));
    let parts = |each| recorded(10, false, move |script| "bc".chars().for_each(|shader| script.dispatch(shader, each)));
    let diff = gated(&fused, &parts(700));
    assert!(diff.regression && diff.shaders.iter().all(|pair| !pair.judgement.regression));
    assert_eq!(totals(&diff)["ratio"]["estimate"], 1.4);
    assert!(!gated(&fused, &parts(520)).regression && !gated(&parts(700), &fused).totals.judgement.regression);
}

#[test]
fn a_label_fails_alone_and_one_that_only_one_trace_has_does_not() {
    let trace = |calls, extra: &'static str| {
        recorded(10, false, move |script| {
            script.dispatch('b', 50_000);
            script.labelled("outer", |script| script.labelled("inner", repeating(calls)));
            script.labelled(extra, |script| script.dispatch('c', 100));
        })
    };
    let diff = gated(&trace(1, "gone"), &trace(2, "added"));
    assert!(diff.regression && !diff.totals.judgement.regression);
    let text = diff.text(false).to_string();
    assert!(text.ends_with("noise: the total of the label outer, the total of the label outer > inner\n"), "{text}");
    assert!(text.contains("only new") && text.contains("only old") && text.contains("10 -> 20"), "{text}");
}

#[test]
fn neither_compiling_nor_delays_fail_the_gate_or_hide_more_calls() {
    let disturbed = |calls| {
        recorded(12, false, move |script| {
            if script.frame == 0 {
                script.dispatch('b', 900_000);
            }
            for call in 0..calls {
                let delay = [300_000, 0, 0, 8000, 0, 0, 0, 4000, 0, 0, 9000, 0][script.frame as usize];
                script.labelled("step", |script| script.dispatch('a', 100 + if call == 0 { delay } else { 0 }));
            }
        })
    };
    let quiet = |calls| {
        recorded(12, false, move |script| {
            if script.frame == 0 {
                script.dispatch('b', 50);
            }
            script.labelled("step", repeating(calls));
        })
    };
    assert!(!gated(&quiet(1), &disturbed(1)).regression && !gated(&disturbed(1), &quiet(1)).regression);
    assert!(gated(&disturbed(1), &quiet(2)).totals.judgement.regression);
}

#[test]
fn programs_that_present_are_compared_for_each_frame_without_their_start_up() {
    let game = |frames, calls| {
        recorded(frames, true, move |script| {
            if script.frame == 0 {
                (0..50).for_each(|_| script.labelled("upload", |script| script.copy(2000)));
            }
            script.labelled("upload", |script| script.copy(10));
            if script.frame % 7 == 1 {
                script.labelled("now and then", |script| script.dispatch('b', 300));
            }
            repeating(calls)(script);
        })
    };
    let (short, long) = (game(10, 1), game(80, 1));
    assert!(!gated(&short, &long).regression && !gated(&long, &short).regression);
    let diff = gated(&long, &game(10, 8));
    assert!(diff.totals.by_frame && diff.totals.judgement.regression);
    let each = &totals(&diff)["new"]["per_frame"];
    assert_eq!([&each["frames"], &each["dispatches"], &each["barriers"]], [10.0, 8.2, 2.0]);
    assert!(diff.text(false).to_string().contains("median frame"));
}

#[test]
fn small_copies_do_not_count_as_large_ones() {
    let copying = |small| {
        recorded(10, false, move |script| {
            script.copy(5000);
            (0..small).for_each(|_| script.copy(5));
        })
    };
    assert!(!gated(&copying(0), &copying(20)).regression && !gated(&copying(20), &copying(0)).regression);
}

#[test]
fn a_pipeline_that_is_made_anew_in_each_frame_gets_a_verdict() {
    let recreating = |microseconds| {
        recorded(10, false, move |script| {
            script.create('a');
            script.dispatch('a', microseconds);
        })
    };
    let diff = gated(&recreating(1000), &recreating(2000));
    assert!(diff.shaders[0].judgement.regression && diff.totals.judgement.regression);
    assert_eq!(
        serde_json::to_value(gated(&recreating(1000), &recreating(1000))).unwrap()["shaders"][0]["verdict"],
        "same"
    );
}

#[test]
fn shaders_of_one_name_get_their_hashes() {
    let trace = |microseconds| {
        recorded(10, false, move |script| {
            script.dispatch('a', 100_000);
            script.dispatch('A', microseconds);
        })
    };
    let diff = gated(&trace(1000), &trace(2000));
    let text = diff.text(false).to_string();
    assert!(text.contains("\na [61000000]") && text.ends_with("noise: a [41000000]\n"), "{text}");
    assert_eq!(diff.shaders[0].name, "a");
}

#[test]
fn traces_without_work_have_totals_and_nothing_to_gate() {
    let diff = gated(&recorded(0, false, |_| ()), &recorded(3, true, |_| ()));
    assert!(!diff.regression && !diff.can_gate() && diff.text(false).to_string().contains("Neither trace"));
}
