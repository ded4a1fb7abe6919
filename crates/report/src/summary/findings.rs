//! The notes on what a trace shows beside its times: wasted creations, a disturbed machine, and missing names.

use shaderprof_base::Nanoseconds;

use super::Summary;
use crate::account::Ledger;
use crate::format::{counted, percent, time};

const NAMED_PIPELINES: usize = 3;
const NO_OVERVIEW: &str =
    "An earlier shaderprof made this trace, so it has no overview and no frames. Record it again to get them.";
const STALLING_TIMESTAMPS: &str = "This GPU draws tile by tile, and every timestamp stalls it until all earlier work has \
    finished. Work that would overlap runs in turn, so the times add up to more than without the profiler, short work seems \
    longest, and a draw's own time is not to be trusted. Compare passes, and compare traces only with each other.";

impl Summary {
    pub(super) fn note_findings(&mut self, ledger: &Ledger) {
        let mut notes = self.notes_on_recreated_pipelines();
        notes.extend(self.notes_on_stalls());
        notes.extend(self.note_on_a_busy_machine().filter(|_| ledger.is_machine_busy));
        notes.extend(self.note_on_missing_names(ledger));
        notes.extend(self.driver.stalls_at_timestamps.then(|| STALLING_TIMESTAMPS.into()));
        let is_old = self.gpu_ns.0 > 0 && self.account.overview.wall_ns.is_none();
        notes.extend(is_old.then(|| NO_OVERVIEW.into()));
        self.findings = notes;
    }

    fn notes_on_recreated_pipelines(&self) -> Vec<String> {
        let (recreated, all_frames) = (&self.account.overview.recreated_pipelines, self.account.frame_times.count);
        let named = recreated.iter().take(NAMED_PIPELINES).map(|pipeline| {
            // The first or the last frame of a recording often differs from the rest.
            let when = match pipeline.frames + 2 >= all_frames {
                true => "in every frame".into(),
                false => format!("again and again, in {} of {all_frames} frames", pipeline.frames),
            };
            format!(
                "The program creates the same pipeline {when}: {} times with {}. Create it once, and keep it.",
                pipeline.creations, pipeline.name
            )
        });
        let others = recreated.len().saturating_sub(NAMED_PIPELINES) as u64;
        let more = (others > 0)
            .then(|| format!("The same holds for {}.", counted(others, "other pipeline", "other pipelines")));
        named.chain(more).collect()
    }

    fn notes_on_stalls(&self) -> impl Iterator<Item = String> {
        self.shaders.iter().filter_map(|shader| {
            Some(format!(
                "Some calls of {} took {} more in all than its fastest. They seem to have waited for a core, so its time \
                 leaves that out. Record again with more cores free to be sure.",
                shader.title,
                time(shader.figures.stalled_ns?)
            ))
        })
    }

    /// Warns if so much time is in slow calls that could not be left out that the ranking may be wrong.
    fn note_on_a_busy_machine(&self) -> Option<String> {
        const LEAST_CALLS: u64 = 10;
        const STALLED_FACTOR: u64 = 2;
        const LEAST_SHARE: f64 = 0.25;
        let stalled_ns = |shader: &super::ShaderRow| {
            let sizes = shader.sizes.iter().map(|size| &size.figures).filter(|figures| figures.calls >= LEAST_CALLS);
            let stalled = sizes.filter_map(|figures| {
                let (steady_ns, usual_ns) = (figures.steady_ns()?, figures.steady_median_ns? * figures.calls);
                (steady_ns > usual_ns * STALLED_FACTOR).then(|| steady_ns - usual_ns)
            });
            stalled.reduce(std::ops::Add::add)
        };
        let stalled: Vec<Nanoseconds> = self.shaders.iter().filter_map(stalled_ns).collect();
        let share = self.account.share_of(Some(stalled.iter().copied().sum()));
        (share >= Some(LEAST_SHARE)).then(|| {
            format!(
                "The machine seems to have been busy: {} of the time is in a few calls of {} that took far longer than \
                 the others. That can change the ranking, so compare the medians, or record again when it is idle.",
                percent(share),
                counted(stalled.len() as u64, "shader", "shaders")
            )
        })
    }

    fn note_on_missing_names(&self, ledger: &Ledger) -> Option<String> {
        let is_unnamed = |shader: &super::ShaderRow| shader.name == format!("main_{:.8}", shader.hash);
        if self.shaders.is_empty() || !self.shaders.iter().all(is_unnamed) {
            return None;
        }
        let makers = ledger.processes.iter().flat_map(|process| {
            let origins = process.devices.values().flat_map(|origin| &origin.application);
            origins.chain([&process.name])
        });
        let how = makers.filter_map(|maker| how_to_turn_names_on(&maker.to_lowercase())).next().unwrap_or(
            "Name the modules or the pipelines with vkSetDebugUtilsObjectNameEXT, or compile the shaders with -g, which \
             keeps their files' names",
        );
        Some(format!("No shader has a name, so each is called main_ and its hash. {how}."))
    }
}

/// Advice for the kind of program whose engine, application or process has this name, in lower case.
fn how_to_turn_names_on(maker: &str) -> Option<&'static str> {
    const ADVICE: [(&[&str], &str); 4] = [
        (&["ggml", "llama", "whisper"], "For llama.cpp and other ggml programs, set GGML_VK_DEBUG_MARKERS=1"),
        (
            &["wgpu"],
            "For wgpu, give the shader modules labels, and turn on InstanceFlags::DEBUG, as WGPU_DEBUG=1 does in most \
             Rust programs, and set_instance_extras(flags=[\"Debug\"]) in wgpu-py",
        ),
        (&["dxvk"], "DXVK passes on the game's markers if you set DXVK_DEBUG=markers"),
        (&["vkd3d"], "vkd3d-proton passes on the game's names and markers if you set VKD3D_CONFIG=debug_utils"),
    ];
    ADVICE.iter().find(|(words, _)| words.iter().any(|word| maker.contains(word))).map(|&(_, advice)| advice)
}
