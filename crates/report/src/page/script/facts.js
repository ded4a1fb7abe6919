// Says how an analysed shader was measured, and how far its figures can be trusted.

import { element, factList } from "./dom.js";
import { clockTime, counted, extent, time, times, whole } from "./format.js";

/** @import { Fact } from "./dom.js" */

/** Probes that slow a shader by more than this factor make its shares rough. */
const HEAVY_PROBES = 1.5;

/** @param {Replay} replay @returns {Fact} */
function outputsFact({ verified, varies, difference }) {
  const verdict = (/** @type {string} */ tone, /** @type {string} */ text) => element("span", tone, text);
  if (difference) {
    const { bytes, first_offset, binding } = difference;
    const where = `in ${counted(bytes, "byte")}, from byte ${first_offset} of ${binding}`;
    if (varies) return ["Outputs", verdict("doubt", "Vary between runs"), where];
    return ["Outputs", verdict("bad", "Differ from the program's"), where];
  }
  if (verified) return ["Outputs", verdict("good", "Verified"), "bit for bit the program's"];
  return ["Outputs", verdict("doubt", "Not verified"), "there were none to check against"];
}

/** @param {Replay} replay @returns {(Fact | false | null)[]} */
function replayFacts(replay) {
  const { gpu_ns, probe_slowdown, share_spread } = replay;
  return [
    gpu_ns && ["Replayed time", time(gpu_ns.median),
      `median of ${replay.runs}: ${time(gpu_ns.min)} to ${time(gpu_ns.max)}`],
    outputsFact(replay),
    probe_slowdown != null && ["Probe slowdown",
      element("span", probe_slowdown > HEAVY_PROBES ? "doubt" : {}, times(probe_slowdown)),
      probe_slowdown < 1 ? "lost in the noise" : `at most, in ${counted(replay.probe_runs, "separate run")}`],
    share_spread != null &&
      ["Spread between repeats", `±${(share_spread * 100).toFixed(1)} points`, "largest standard deviation"],
  ];
}

/** @param {Analysis} analysis @returns {Fact} */
function slowdownInProgramFact({ probe_slowdown }) {
  if (probe_slowdown == null) return ["Probe slowdown", "Not measured", "the probes' own cost can shift the shares"];
  return ["Probe slowdown", element("span", probe_slowdown > HEAVY_PROBES ? "doubt" : {}, times(probe_slowdown)),
    probe_slowdown < 1 ? "lost in the noise" : "against the run without probes"];
}

/** @param {Analysis} analysis @returns {Fact} */
function clockFact({ clock, per_lane }) {
  if (!clock) return ["Shader clock", element("span", "doubt", "None"), "counts are exact, shares are estimates"];
  const ticks = (/** @type {number} */ count) => clockTime(count, clock.ns_per_tick);
  const detail = `${clock.scope} scope, ${ticks(clock.read_ticks)} a reading${per_lane ? "; shares are per lane" : ""}`;
  return ["Shader clock", `Steps of ${ticks(clock.step_ticks)}`, detail];
}

/** @param {Analysis} analysis */
export function isProbed({ zones, regions, heatmap }) {
  return zones.length > 0 || regions != null || heatmap != null;
}

/** @param {Analysis} analysis */
export function analysisFacts(analysis) {
  const { replay, invocations } = analysis;
  if (!replay && !isProbed(analysis)) return [];
  const ran = invocations != null ? `, ${whole(invocations)} invocations` : "";
  const method = replay
    ? `Dispatch ${replay.dispatch_id} of ${extent(replay.groups)} workgroups${ran}, replayed alone on ${replay.device}.`
    : `Profiled in the running program, with probes in${ran}.`;
  /** @type {(Fact | false | null)[]} */
  const facts = replay
    ? replayFacts(replay)
    : [["Outputs", element("span", "doubt", "Not verified"), "only a replay is checked"],
      slowdownInProgramFact(analysis)];
  // A shader with only a heatmap had a clock, but the trace does not describe it, so nothing is said of it.
  const knowsClock = isProbed(analysis) && (analysis.clock != null || !analysis.heatmap);
  return [element("p", "method", method), factList([...facts, knowsClock && clockFact(analysis)])];
}
