// Builds the section of frames. Selecting one in the graph shows its contents, and zooms the timeline to it.

import { address } from "./address.js";
import { button, element, fill, keyHelp, onHover, onKeys } from "./dom.js";
import { clamp, counted, shellQuoted, time, whole } from "./format.js";
import { CAUSES, FrameGraph } from "./frame-graph.js";

/** @import { FrameColumns } from "./frame-graph.js" */

/** This many of the worst hitches have a button each. */
const HITCH_BUTTONS = 5;

/** Gives a frame's time and cause, and then its parts. @param {FrameGraph} graph @param {number} index */
function describeFrameTime({ columns, hitches }, index) {
  const parts = CAUSES.map(({ words }, part) => ({ words, ns: columns.parts[part][index] })).filter(({ ns }) => ns > 0);
  const hitch = hitches.get(index);
  const cause = hitch ? ` It is a hitch: ${hitch.explanation}.` : "";
  return [
    `Frame ${columns.numbers[index]} took ${time(columns.durations[index])}.${cause}`,
    ...parts.map(({ words, ns }) => `${words}: ${time(ns)}`),
  ];
}

/** @param {FrameRow[]} rows */
function frameTable(rows) {
  const longestNs = Math.max(1, ...rows.map((row) => row[3] ?? 0));
  const titles = ["Submitted in this frame", "Details", "GPU time"]
    .map((title) => element("th", { scope: "col" }, title));
  const row = (/** @type {FrameRow} */ [depth, name, detail, gpu_ns, estimated]) => {
    const bar = element("span", "bar", element("span", { style: `width: ${(100 * (gpu_ns ?? 0)) / longestNs}%` }));
    return element("tr", {},
      element("th", { scope: "row", style: `--depth: ${depth}` }, name),
      element("td", "detail", detail),
      element("td", {}, element("div", "share", (estimated ? "~" : "") + time(gpu_ns), bar)));
  };
  return element("div", { class: "tree", tabindex: 0, role: "region", "aria-label": "Contents of the frame" },
    element("table", {}, element("thead", {}, element("tr", {}, ...titles)), element("tbody", {}, ...rows.map(row))));
}

/** @param {Frames} frames @param {number} number @param {string} trace */
function frameContents({ trees }, number, trace) {
  const tree = trees[number];
  const command = (options = "") =>
    element("code", "typed", `shaderprof report ${shellQuoted(trace)} --frame ${number}${options}`);
  if (!tree) return [element("p", "next", "The page does not hold this frame's contents. To see them: ", command())];
  if (tree.rows.length === 0) return [element("p", "next", "It submitted no work.")];
  const rest = `It has ${counted(tree.omitted, "more row")}. To see them: `;
  return [frameTable(tree.rows), tree.omitted > 0 && element("p", "next", rest, command(" --full"))];
}

/** @param {FrameGraph} graph @param {(index: number) => void} choose */
function listenToFrameGraph(graph, choose) {
  const [worstFirst, last] = [[...graph.hitches.keys()], graph.frames.length - 1];
  const toHitch = (/** @type {number} */ by) => () =>
    choose(worstFirst[clamp(worstFirst.indexOf(graph.selected) + by, 0, worstFirst.length - 1)] ?? graph.selected);
  onKeys(graph.canvas, {
    ArrowLeft: () => choose(Math.max(0, graph.selected - 1)),
    ArrowRight: () => choose(Math.min(last, graph.selected + 1)),
    Home: () => choose(0),
    End: () => choose(last),
    n: toHitch(1),
    p: toHitch(-1),
    Escape: () => choose(-1),
  });
  graph.canvas.onclick = ({ offsetX }) => choose(graph.indexAt(offsetX));
  onHover(graph.canvas, ({ offsetX }) => describeFrameTime(graph, graph.indexAt(offsetX)));
}

/** @param {FrameGraph} graph @param {(index: number) => void} choose */
function frameButtons({ frames, columns, hitches }, choose) {
  const worst = [...hitches].slice(0, HITCH_BUTTONS).map(([index, { frame, cause }]) =>
    button(`frame ${frame}, ${time(columns.durations[index])}, ${cause}`, () => choose(index)));
  const count = hitches.size + frames.hitches.omitted;
  const title = count > worst.length ? `Worst of ${whole(count)} hitches` : counted(count, "hitch");
  return element("div", "chips", count > 0 ? title : "No hitches", ...worst,
    button("a typical frame", () => choose(columns.numbers.indexOf(frames.typical))));
}

/** @param {Frames} frames @param {FrameColumns} columns @param {string} trace */
function framesBody(frames, columns, trace) {
  const graph = new FrameGraph(frames, columns);
  const [status, contents] = [element("div", { class: "status", role: "status" }), element("div")];
  const choose = (/** @type {number} */ index) => {
    const zoom = index < 0 ? undefined : "frame";
    address.apply({ at: "frames", frame: columns.numbers[index], zoom, slice: undefined });
  };
  address.watch(["frame"], () => {
    const [number] = address.numbers("frame");
    graph.selected = columns.numbers.indexOf(number);
    graph.paint();
    const [title, ...parts] = graph.selected >= 0 ? describeFrameTime(graph, graph.selected) : [];
    fill(status, title && element("strong", {}, title), title && element("div", "detail", parts.join(" · ")));
    fill(contents, ...(graph.selected >= 0 ? frameContents(frames, number, trace) : []));
  });
  listenToFrameGraph(graph, choose);
  const help = [
    "Select a frame to see its contents, and to zoom the timeline to it.",
    graph.caption,
    !frames.presented && "The program presents nothing, so each submit is a frame.",
    frames.length < frames.count && `Of the ${whole(frames.count)} frames, the graph has the longest of each few.`,
  ].filter(Boolean).join(" ");
  const keys = keyHelp([["← →", "frames"], ["N P", "hitches, worst first"], ["Esc", "clear"]], help);
  return [frameButtons(graph, choose), graph.canvas, keys, status, contents];
}

/** @param {Frames} frames @param {Promise<FrameColumns>} unpacking @param {string} trace */
export function framesSection(frames, unpacking, trace) {
  const keys = CAUSES.map(({ cause, words }) =>
    element("span", {}, element("span", { class: "swatch", style: `background: var(--cause-${cause})` }), words));
  const heading = element("div", "heading", element("h2", {}, "Frames"), element("div", "legend", ...keys));
  const section = element("section", { id: "frames", "aria-busy": true }, heading);
  void unpacking.then((columns) => {
    fill(section, heading, ...framesBody(frames, columns, trace));
    section.removeAttribute("aria-busy");
  });
  return section;
}
