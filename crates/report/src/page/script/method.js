// Builds the section that says on what and how the figures were measured, and how to open the whole trace.

import { element, factList, noteList } from "./dom.js";
import { isProbed } from "./facts.js";
import { counted } from "./format.js";

const TIMING = "A Vulkan layer wrote GPU timestamps around the program's own work. Work that overlaps on a queue is " +
  "charged from the end of the work before it, so no time is counted twice.";
const REPLAYING = "A replayed shader ran alone, on the inputs that were captured from one of its dispatches. It was " +
  "timed unmodified, and then run again with probes that count and read the shader clock.";
const IN_PLACE = "A shader that was profiled in the running program had probes that count and read the shader clock.";
const SOFTWARE = "This is a software driver, which runs shaders on the CPU. A GPU will divide its time differently.";

/** @param {Profile} profile */
export function hasEstimates({ shaders }) {
  return shaders.rows.some(({ figures }) => figures.estimated);
}

/** @param {Profile} profile */
function confidence(profile) {
  const { analyses, untimed } = profile;
  const replays = analyses.flatMap(({ replay }) => replay ?? []);
  const verified = replays.filter((replay) => replay.verified).length;
  return [
    "Calls and times in the tables and the timeline are measured, in one run of the program.",
    profile.ranking.rows.some(({ kind }) => kind === "geometry" || kind === "fragments") &&
      "Whether draws are due to their geometry or their fragments is modelled, from what the device counted in them.",
    hasEstimates(profile) && "Times marked ~ are estimates, and the timeline leaves their draws out.",
    untimed > 0 && `The times leave out ${counted(untimed, "execution")} that could not be timed.`,
    replays.length > 0 && `Replays whose outputs are bit for bit the program's: ${verified} of ${replays.length}.`,
    analyses.some(isProbed) && "Inside a shader, counts are exact, and a share is measured unless ~ marks it as an " +
      "estimate from counts and instruction weights.",
  ].filter(Boolean).join(" ");
}

/** @param {Profile} profile */
export function methodSection(profile) {
  const { analyses } = profile;
  const method = [
    TIMING,
    analyses.some(({ replay }) => replay) && REPLAYING,
    analyses.some((analysis) => !analysis.replay && isProbed(analysis)) && IN_PLACE,
  ];
  const perfetto = element("span", {}, "Go to ",
    element("a", { href: "https://ui.perfetto.dev", rel: "noreferrer" }, "ui.perfetto.dev"),
    ", choose “Open trace file”, and pick ", element("code", {}, profile.trace),
    ". Perfetto has every slice, and reads the file in your browser.");
  return element("section", { id: "method" },
    element("div", "heading", element("h2", {}, "How this was measured")),
    factList([
      ["Device", profile.devices.join(" and ") || "None was used.", profile.is_software && SOFTWARE],
      ["Method", method.filter(Boolean).join(" ")],
      ["Confidence", confidence(profile), noteList(profile.notes)],
      ["Full trace", perfetto],
    ], "prose"));
}
