// Puts the page together, with the main finding first.

import { address } from "./address.js";
import { analysisSection } from "./analysis.js";
import { costsSection } from "./costs.js";
import { element, factList, fill, tooltip } from "./dom.js";
import { counted, percent, printable, time } from "./format.js";
import { methodSection } from "./method.js";
import { Search } from "./search.js";
import { ShaderSelection } from "./selection.js";
import { themeButton } from "./theme.js";
import { timelineSection } from "./timeline.js";

/** @param {string} id */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "");
}

/** Names the costliest work, for a page that was given no headline. @param {Profile} profile */
function plainAnswer({ shaders, passes, commands, gpu_ns }) {
  const rows = [...shaders.rows.map(({ name, figures }) => ({ name, ...figures })), ...passes.rows, ...commands.rows];
  const [first] = rows.sort((one, other) => (other.gpu_ns ?? 0) - (one.gpu_ns ?? 0));
  if (!first) return "The trace holds no GPU work.";
  if (!first.gpu_ns || !gpu_ns) return "None of the trace's work could be timed.";
  const share = (first.estimated ? "an estimated " : "") + percent(first.gpu_ns / gpu_ns);
  return `${first.name} takes ${share} of the GPU time: ${time(first.gpu_ns)} in ${counted(first.calls, "call")}.`;
}

/** @param {Profile} profile */
function answer(profile) {
  const [first = plainAnswer(profile), ...rest] = profile.headline;
  /** @type {[number, string][]} */
  const counts = [
    [profile.dispatches, "dispatch"],
    [profile.draws, "draw"],
    [profile.trace_rays, "ray launch"],
    [profile.frames, "frame"],
  ];
  const work = counts.filter(([count]) => count > 0).map(([count, one]) => counted(count, one));
  const shaders = counted(profile.shaders.rows.length + profile.shaders.omitted, "shader");
  return element("section", { id: "answer" },
    profile.command && element("p", "command", element("code", {}, profile.command)),
    element("h1", {}, first),
    ...rest.map((line) => element("p", "lead", line)),
    factList([
      ["GPU time", time(profile.gpu_ns), profile.untimed > 0 && `${counted(profile.untimed, "execution")} not timed`],
      work.length > 0 && ["Work", work.join(", "), `with ${shaders}`],
      profile.devices.length > 0 &&
        ["Device", profile.devices.join(" and "), profile.is_software && "a software driver, on the CPU"],
      !profile.complete &&
        ["Trace", element("span", "doubt", "Incomplete"), "a process did not end cleanly, or still runs"],
    ], "facts totals"));
}

function showPage() {
  /** @type {Profile} */
  const profile = embedded("profile-data");
  const [shaders, search] = [new ShaderSelection(profile), new Search()];
  const inside = profile.analyses.length > 0 && element("section", { id: "inside" },
    element("div", "heading", element("h2", {}, "Inside the shaders")),
    ...profile.analyses.map((analysis, index) => analysisSection(analysis, index, profile, shaders, search)));
  const sections = Object.entries({
    Table: costsSection(profile, shaders, search),
    Timeline: timelineSection(embedded("timeline-data"), profile, shaders),
    Inside: inside,
    Method: methodSection(profile),
  });
  const links = sections.map(([name, section]) => section && address.link({ at: section.id }, name));
  const title = profile.programs.join(", ") || profile.trace;
  document.title = printable(`${title} · shaderprof`);
  fill(document.body,
    element("header", {},
      element("strong", {}, "shaderprof"),
      element("span", "name", title),
      element("nav", {}, ...links),
      search.node,
      themeButton()),
    element("main", {}, answer(profile), ...sections.map(([, section]) => section)),
    element("footer", {}, `Made by shaderprof ${profile.version}. This page is one file, and works offline.`),
    tooltip);
  // After a reload the browser scrolls back to where the reader was, which is better than where the view last changed.
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (navigation?.type !== "reload") void address.reveal();
}

showPage();
