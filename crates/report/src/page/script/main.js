// Puts the page together, with the main finding first.

import { address } from "./address.js";
import { analysisSection } from "./analysis.js";
import { answerSection } from "./answer.js";
import { costsSection } from "./costs.js";
import { element, fill, tooltip } from "./dom.js";
import { printable } from "./format.js";
import { unpackFrames } from "./frame-graph.js";
import { framesSection } from "./frames.js";
import { methodSection } from "./method.js";
import { rooflineView } from "./roofline.js";
import { Search } from "./search.js";
import { ShaderSelection } from "./selection.js";
import { themeButton } from "./theme.js";
import { timelineSection } from "./timeline.js";

/** @param {string} id */
function embedded(id) {
  return JSON.parse(document.getElementById(id)?.textContent ?? "");
}

function showPage() {
  /** @type {Profile} */
  const profile = embedded("profile-data");
  const [shaders, search] = [new ShaderSelection(profile), new Search()];
  const frames = profile.frames ? unpackFrames(profile.frames) : undefined;
  const sections = Object.entries({
    Table: costsSection(profile, shaders, search),
    Frames: profile.frames && frames && framesSection(profile.frames, frames, profile.trace),
    Timeline: timelineSection(embedded("timeline-data"), profile, shaders, frames),
    Inside: profile.analyses.length > 0 && element("section", { id: "inside" },
      element("div", "heading", element("h2", {}, "Inside the shaders")),
      rooflineView(profile.analyses, shaders),
      ...profile.analyses.map((analysis, index) => analysisSection(analysis, index, shaders, search))),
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
    element("main", {}, answerSection(profile), ...sections.map(([, section]) => section)),
    element("footer", {}, `Made by shaderprof ${profile.version}. This page is one file, and works offline.`),
    tooltip);
  // After a reload the browser scrolls back to where the reader was, which is better than where the view last changed.
  const [navigation] = /** @type {PerformanceNavigationTiming[]} */ (performance.getEntriesByType("navigation"));
  if (navigation?.type !== "reload") void address.reveal();
}

showPage();
