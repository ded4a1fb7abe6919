// Builds the section that shows the inside of one shader.

import { address } from "./address.js";
import { element, factList, fill, keyHelp, noteList } from "./dom.js";
import { analysisFacts, isProbed } from "./facts.js";
import { FlameGraph, frameTitle, framesWithin, regionFrames, zoneFrames } from "./flame.js";
import { percent, shellQuoted, whole } from "./format.js";
import { heatmapView } from "./heatmap.js";
import { ListingView, lineView, linesOf, listingName } from "./listing.js";
import { swatch } from "./selection.js";
import { whyView } from "./why.js";

/** @import { Search } from "./search.js" */
/** @import { ShaderSelection } from "./selection.js" */

/** This many analyses start open. The others are built only when they are opened. */
const OPEN_ANALYSES = 3;
/** Scrolling to a listing waits this long, so that the page does not move between the two clicks of a double click. */
const DOUBLE_CLICK_MS = 400;
/** Scrolling leaves this much room above a graph, for the page's header and a heading. */
const TOP_PIXELS = 90;
/** @type {[keyof Compiled["figures"], string][]} */
const COMPILED_FIGURES = [["registers", "Vector registers"], ["scalar_registers", "Scalar registers"],
  ["spills", "Spills"], ["scratch_bytes", "Scratch bytes"], ["shared_bytes", "Shared bytes"],
  ["subgroups_per_simd", "Subgroups per SIMD"], ["instructions", "Instructions"]];
const FRAME_KEYS = { function: "function", loop: "loop", branch: "branch", estimate: "~ estimate" };

/** @param {string} id @param {string} title @param {FlameGraph} graph @param {string} help */
function flameView(id, title, graph, help) {
  const kinds = new Set(framesWithin(graph.root).flatMap(({ part, isEstimate }) =>
    [...("kind" in part ? [part.kind] : []), ...(isEstimate ? ["estimate"] : [])]));
  const keys = Object.entries(FRAME_KEYS).filter(([kind]) => kinds.has(kind));
  const legend = element("div", "legend",
    ...keys.map(([kind, name]) => element("span", {}, element("span", `swatch ${kind}`), name)));
  return element("div", { id },
    element("div", "heading", element("h4", {}, title), legend),
    graph.node,
    graph.status,
    keyHelp([["← → ↑ ↓", "select"], ["Enter", "or a double click zooms"], ["Esc", "clear"]], help));
}

/** The ids of a region and of all inside it, even those that never ran. @param {Region} region @returns {number[]} */
function regionIds(region) {
  return [region.id, ...region.children.flatMap(regionIds)];
}

/**
 * Scrolls down to a listing, but no further than keeps its graph in view.
 * @param {Element} graph
 * @param {Element} listing
 */
function showBoth(graph, listing) {
  const hidden = listing.getBoundingClientRect().bottom - innerHeight;
  const top = Math.min(hidden, graph.getBoundingClientRect().top - TOP_PIXELS);
  if (top > 0 && graph === document.activeElement) scrollBy({ top, behavior: "smooth" });
}

/** @param {Analysis} analysis */
function slowestLoop({ regions, slowest_loop }) {
  const frames = regions ? framesWithin(regionFrames(regions)) : [];
  return frames.find(({ part }) => "id" in part && part.id === slowest_loop);
}

/**
 * Makes the flame graph of regions, whose selection the listing and the address follow.
 * @param {Region} root
 * @param {ListingView | undefined} listing
 * @param {number} index The index of the analysis.
 */
function regionGraph(root, listing, index) {
  const graph = new FlameGraph("Flame graph of regions", regionFrames(root), root.active_lanes, (frame) => {
    const region = frame && "id" in frame.part ? frame.part : undefined;
    listing?.showRegions(region && new Set(regionIds(region)));
    address.record({ at: `regions-${index}`, [`region-${index}`]: region?.id, [`line-${index}`]: undefined });
    if (frame && listing) setTimeout(() => showBoth(graph.node, listing.scroller), DOUBLE_CLICK_MS);
  });
  address.watch([`region-${index}`], () => {
    const [id] = address.numbers(`region-${index}`);
    graph.select(framesWithin(graph.root).find(({ part }) => "id" in part && part.id === id));
    listing?.restore();
  });
  return graph;
}

/** @param {Compiled} compiled */
function compiledView({ source, figures, occupancy }) {
  const given = COMPILED_FIGURES.flatMap(([key, title]) => {
    const value = figures[key];
    return value == null ? [] : [/** @type {[string, string]} */ ([title, whole(value)])];
  });
  return [element("div", "heading", element("h4", {}, `On ${source}`)), factList(given), element("p", {}, occupancy)];
}

/** @param {Analysis} analysis @param {number} index */
function analysisBody(analysis, index) {
  const { zones, regions, listings, heatmap, capture, replay } = analysis;
  const lanes = regions?.active_lanes;
  const listing = listings.length > 0 ? new ListingView(listings, lanes, index) : undefined;
  const graph = regions && regionGraph(regions, listing, index);
  const statistics = replay?.statistics ?? [];
  return [
    ...analysisFacts(analysis),
    analysis.why && whyView(analysis, analysis.why, index),
    zones.length > 0 && flameView(`zones-${index}`, "Zones",
      new FlameGraph("Flame graph of zones", zoneFrames(analysis), lanes), "Width is the share of the shader's time."),
    graph && flameView(`regions-${index}`, "Regions", graph,
      `Width is the share of the shader's time.${listing ? " Select a region to see its lines." : ""}`),
    listing?.node,
    heatmap && heatmapView(heatmap),
    ...analysis.compiled.flatMap(compiledView),
    statistics.length > 0 && element("div", "heading", element("h4", {}, "The driver's statistics")),
    statistics.length > 0 && factList(statistics.map(({ name, value }) => [name, whole(value)])),
    noteList(analysis.notes),
    capture && element("p", "next", "To prove that an edit helps: ",
      element("code", {}, `shaderprof compare ${shellQuoted(capture)} --with EDITED_SHADER`)),
  ];
}

/**
 * Gives the share that the ranking blames on a shader, or else that of the draws of which it is a stage.
 * @param {Analysis} analysis
 * @param {ShaderSelection} shaders
 */
function shareOfGpuTime({ hash }, shaders) {
  const ranked = shaders.ranking.find((row) => row.is_blamed && row.hash === hash);
  const figures = (ranked ?? shaders.find(hash))?.figures;
  const whose = ranked ? "" : "its draws take ";
  return figures?.share != null && `${whose}${percent(figures.share, figures.estimated)} of GPU time`;
}

/** Says in a few words where the shader's time goes. @param {Analysis} analysis */
function costliestPart(analysis) {
  const loop = slowestLoop(analysis);
  if (loop) return `${percent(loop.share, loop.isEstimate)} of the shader is in the ${frameTitle(loop)}`;
  const [zone] = zoneFrames(analysis).children.sort((one, other) => other.share - one.share);
  if (zone?.share) return `${percent(zone.share, zone.isEstimate)} of the shader is in the zone ${zone.part.name}`;
  return isProbed(analysis) || analysis.replay ? "" : "not analysed";
}

/** Lists the lines of all of a shader's listings, for the search. @param {Analysis} analysis @param {number} index */
async function findableLines({ name, listings }, index) {
  const files = await Promise.all(listings.map(linesOf));
  return files.flatMap((lines, file) => lines.map(([number, text]) => ({
    text: text.trim(),
    place: `${name} › ${listingName(listings[file])}:${number}`,
    show: () => address.follow(lineView(index, file, number)),
  })));
}

/**
 * @param {Analysis} analysis
 * @param {number} index
 * @param {ShaderSelection} shaders
 * @param {Search} search
 */
export function analysisSection(analysis, index, shaders, search) {
  const { name, hash, stage } = analysis;
  const about = [stage, shareOfGpuTime(analysis, shaders), costliestPart(analysis)];
  const body = element("div", "body");
  const section = element("details", { class: "analysis", id: `inside-${index}` },
    element("summary", {},
      element("h3", {}, swatch(shaders.colour("", [hash])), name),
      !name.includes(hash.slice(0, 8)) && element("span", "hash", hash.slice(0, 8)),
      element("span", "about", about.filter(Boolean).join(" · "))),
    body);
  const build = () => section.open && !body.hasChildNodes() && fill(body, ...analysisBody(analysis, index));
  section.open = index < OPEN_ANALYSES || [`region-${index}`, `line-${index}`].some((key) => address.get(key));
  section.ontoggle = build;
  address.watch(["at"], () => {
    section.open ||= address.get("at")?.endsWith(`-${index}`) ?? false;
    build();
  });
  search.sources.push(() => findableLines(analysis, index));
  return section;
}
