// Draws a flame graph of zones or of regions, with the callers on top.

import { element, fill, onHover, onKeys } from "./dom.js";
import { counted, percent, time, whole } from "./format.js";

/**
 * @typedef {object} Frame
 * @property {Zone | Region} part
 * @property {Frame} [parent]
 * @property {Frame[]} children
 * @property {number} share
 * @property {boolean} isEstimate
 */

const FRAME_PIXELS = 24;
/** A frame that is narrower than this fraction of the graph is drawn only when it is selected. */
const LEAST_WIDTH = 0.003;

/** @param {Zone | Region} part @param {Frame} [parent] */
function frameOf(part, parent) {
  const isEstimate = part.estimated_share !== undefined || ("estimated" in part && part.estimated);
  /** @type {Frame} */
  const frame = { part, parent, children: [], share: part.share ?? part.estimated_share ?? 0, isEstimate };
  parent?.children.push(frame);
  return frame;
}

/** Makes the frames of a region and of those inside it that ran. @param {Region} region @param {Frame} [parent] */
export function regionFrames(region, parent) {
  const frame = frameOf(region, parent);
  region.children.filter((child) => child.count).forEach((child) => regionFrames(child, frame));
  return frame;
}

/** @param {Analysis} analysis */
export function zoneFrames({ zones, invocations }) {
  const unknown = { own_share: null, too_short: false, active_lanes: null, parent: null, mean_ns: null };
  const root = frameOf({ name: "whole shader", share: 1, count: invocations, ...unknown });
  const frames = zones.map((zone) => frameOf(zone));
  frames.forEach((frame, index) => {
    frame.parent = frames[zones[index].parent ?? -1] ?? root;
    frame.parent.children.push(frame);
  });
  return root;
}

/** Lists a frame and all the frames inside it. @param {Frame} frame @returns {Frame[]} */
export function framesWithin(frame) {
  return [frame, ...frame.children.flatMap(framesWithin)];
}

/** @param {Frame} frame */
export function frameTitle({ part }) {
  return "place" in part && part.place && part.kind !== "function" ? `${part.name} at ${part.place}` : part.name;
}

/** @param {Frame} frame @param {number | null | undefined} entryLanes */
function describeFrame(frame, entryLanes) {
  const { part, share, isEstimate } = frame;
  const own = part.own_share != null && frame.children.length > 0 ? `, ${percent(part.own_share)} its own` : "";
  const lanes = part.active_lanes?.toFixed(1);
  return [
    frameTitle(frame),
    part.share == null && !isEstimate ? "not measured" : `${percent(share, isEstimate)} of the shader${own}`,
    "description" in part && part.description != null && part.description,
    part.count != null && counted(part.count, "entry", "entries"),
    "iterations" in part && `${whole(part.iterations ?? 0)} iterations`,
    "mean_ns" in part && part.mean_ns != null && `${time(part.mean_ns)} each`,
    lanes !== undefined && (entryLanes ? `${lanes} of ${entryLanes.toFixed(1)} lanes active` : `${lanes} lanes active`),
    isEstimate && "an estimate from counts and instruction weights",
    part.too_short && "too short for the clock, so rough",
  ].filter((line) => line !== false);
}

export class FlameGraph {
  /** @type {Map<EventTarget | null, Frame>} */
  drawn = new Map();
  /** @type {Frame | undefined} */
  selected;
  status = element("p", { class: "status", role: "status" });

  /**
   * @param {string} label
   * @param {Frame} root
   * @param {number | null | undefined} entryLanes
   * @param {(frame: Frame | undefined) => void} [onSelect]
   */
  constructor(label, root, entryLanes, onSelect) {
    this.root = root;
    this.zoomed = root;
    this.entryLanes = entryLanes;
    this.onSelect = onSelect;
    this.node = element("div", { class: "flame", tabindex: 0, role: "application", "aria-label": label });
    this.node.dataset.mainControl = "";
    this.node.onclick = ({ target }) => this.drawn.has(target) && this.select(this.drawn.get(target));
    this.node.ondblclick = () => this.toggleZoom();
    onHover(this.node, ({ target }) => {
      const frame = this.drawn.get(target);
      return frame && describeFrame(frame, entryLanes);
    });
    const move = (/** @type {(frame: Frame) => Frame | undefined} */ next) => () =>
      this.select(this.selected ? (next(this.selected) ?? this.selected) : root);
    const sibling = (/** @type {number} */ step) =>
      move((frame) => frame.parent?.children[frame.parent.children.indexOf(frame) + step]);
    onKeys(this.node, {
      ArrowUp: move((frame) => frame.parent),
      ArrowDown: move((frame) => [...frame.children].sort((one, other) => other.share - one.share)[0]),
      ArrowLeft: sibling(-1),
      ArrowRight: sibling(1),
      Enter: () => this.toggleZoom(),
      Escape: () => this.select(undefined),
    });
    this.draw();
  }

  /** @param {Frame | undefined} frame */
  select(frame) {
    this.selected = frame;
    if (!frame || !framesWithin(this.zoomed).includes(frame)) this.zoomed = frame?.parent ?? this.root;
    this.draw();
    fill(this.status, frame && describeFrame(frame, this.entryLanes).join(" · "));
    this.onSelect?.(frame);
  }

  toggleZoom() {
    this.zoomed = this.selected === this.zoomed ? this.root : (this.selected ?? this.root);
    this.draw();
  }

  draw() {
    /** @type {Map<Frame, HTMLElement>} Elements are reused, because a double click needs both clicks on one. */
    const old = new Map([...this.drawn].map(([box, frame]) => [frame, /** @type {HTMLElement} */ (box)]));
    this.drawn.clear();
    const outer = [];
    for (let frame = this.zoomed.parent; frame; frame = frame.parent) outer.unshift(frame);
    let rows = 0;
    const place = (/** @type {Frame} */ frame, left = 0, width = 1, depth = 0) => {
      const box = old.get(frame) ?? this.node.appendChild(this.box(frame));
      old.delete(frame);
      box.style.cssText = `left: ${left * 100}%; width: ${width * 100}%; top: ${depth * FRAME_PIXELS}px`;
      box.classList.toggle("selected", frame === this.selected);
      box.classList.toggle("narrow", width < 0.025);
      this.drawn.set(box, frame);
      rows = Math.max(rows, depth + 1);
    };
    const placeWithin = (/** @type {Frame} */ frame, left = 0, width = 1, depth = outer.length) => {
      if (width >= LEAST_WIDTH || frame === this.selected) place(frame, left, width, depth);
      // Each share is measured alone, so those inside can add up to a little more than the one around them.
      const all = Math.max(frame.share, frame.children.reduce((sum, child) => sum + child.share, 0)) || 1;
      for (const child of frame.children) {
        placeWithin(child, left, (width * child.share) / all, depth + 1);
        left += (width * child.share) / all;
      }
    };
    outer.forEach((frame, depth) => place(frame, 0, 1, depth));
    placeWithin(this.zoomed);
    old.forEach((box) => box.remove());
    this.node.style.height = `${rows * FRAME_PIXELS}px`;
  }

  /** @param {Frame} frame */
  box(frame) {
    const kind = "kind" in frame.part ? frame.part.kind : frame.parent ? "zone" : "function";
    const text = `${percent(frame.share, frame.isEstimate)} ${frameTitle(frame)}`;
    return element("div", `frame ${kind}${frame.isEstimate ? " estimate" : ""}`, text);
  }
}
