// Plots every shader that has an answer of `--why` under its device's peaks, on logarithmic axes.

import { address } from "./address.js";
import { element, fill } from "./dom.js";
import { clamp } from "./format.js";
import { swatch } from "./selection.js";

/** @import { ShaderSelection } from "./selection.js" */

const PLOT = { width: 640, height: 300, left: 64, right: 630, top: 10, bottom: 258 };
/** Each axis covers at most this many powers of ten. A shader beyond them is drawn at the edge. */
const MOST_DECADES = 8;
const PREFIXED = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });

/** @param {string} tag @param {Record<string, string | number>} attributes @param {(Node | string)[]} children */
function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, String(value));
  fill(made, ...children);
  return made;
}

/** Writes a number such as `1.5 G`, to which a unit can be joined. @param {number} value */
function withPrefix(value) {
  const power = clamp(Math.floor(Math.log10(value) / 3 + 1e-9), 0, 5);
  return `${PREFIXED.format(value / 1000 ** power)} ${["", "k", "M", "G", "T", "P"][power]}`;
}

/**
 * Makes an axis of whole powers of ten that holds the values, and reaches `anchor` in any case.
 * @param {number[]} values @param {number} anchor @param {number} from @param {number} to
 */
function logarithmicAxis(values, anchor, from, to) {
  const middle = Math.log10(anchor);
  const powers = values.map((value) => clamp(Math.log10(value), middle - MOST_DECADES / 2, middle + MOST_DECADES / 2));
  const [low, high] = [Math.floor(Math.min(middle, ...powers) - 0.1), Math.ceil(Math.max(middle, ...powers) + 0.1)];
  return {
    least: 10 ** low,
    ticks: Array.from({ length: high - low + 1 }, (_, step) => 10 ** (low + step)),
    place: (/** @type {number} */ value) => from + (to - from) * clamp((Math.log10(value) - low) / (high - low), 0, 1),
  };
}

/** @param {Analysis[]} analyses @param {ShaderSelection} shaders */
export function rooflineView(analyses, shaders) {
  const points = analyses.flatMap(({ name, hash, why }, index) => {
    if (!why?.peak) return [];
    const intensity = why.operations / Math.max(why.bytes, 1);
    return [{ name, index, why, peak: why.peak, colour: shaders.colour("", [hash]), intensity }];
  });
  if (points.length === 0) return undefined;
  const { operations_per_s: top, bytes_per_s: memory, cache_bytes_per_s: cache } = points[0].peak;
  const intensities = points.map(({ intensity }) => intensity);
  const rates = points.map(({ why }) => why.operations_per_s);
  const x = logarithmicAxis([top / cache / 4, ...intensities], top / memory, PLOT.left, PLOT.right);
  const y = logarithmicAxis([x.least * memory, ...rates], top, PLOT.bottom, PLOT.top);
  const roof = (/** @type {number} */ rate, /** @type {string} */ kind) => {
    const start = Math.max(x.least, y.least / rate);
    const corners = [[start, start * rate], [top / rate, top], [Infinity, top]];
    const placed = corners.map(([across, up]) => `${x.place(across)},${y.place(up)}`);
    return shape("polyline", { class: kind, points: placed.join(" ") });
  };
  const described = (/** @type {typeof points[0]} */ { why, intensity }) =>
    `${withPrefix(why.operations_per_s)}${why.is_integer ? "OP/s on integers" : "FLOP/s"} ` +
    `at ${PREFIXED.format(intensity)} a byte, bound by ${why.bound}`;
  const plot = shape("svg", { viewBox: `0 0 ${PLOT.width} ${PLOT.height}`, role: "img", "aria-label": "Roofline" },
    ...x.ticks.flatMap((tick) => [
      shape("line", { x1: x.place(tick), x2: x.place(tick), y1: PLOT.top, y2: PLOT.bottom }),
      shape("text", { x: x.place(tick), y: PLOT.bottom + 16, "text-anchor": "middle" }, PREFIXED.format(tick))]),
    ...y.ticks.flatMap((tick) => [
      shape("line", { x1: PLOT.left, x2: PLOT.right, y1: y.place(tick), y2: y.place(tick) }),
      shape("text", { x: PLOT.left - 6, y: y.place(tick) + 4, "text-anchor": "end" }, withPrefix(tick))]),
    shape("text", { x: (PLOT.left + PLOT.right) / 2, y: PLOT.height - 6, "text-anchor": "middle" },
      "operations for each byte asked for"),
    shape("text", { transform: `translate(12 ${(PLOT.top + PLOT.bottom) / 2}) rotate(-90)`, "text-anchor": "middle" },
      "operations a second"),
    roof(cache, "cache"),
    roof(memory, "memory"),
    ...points.map((point) => shape("circle",
      { cx: x.place(point.intensity), cy: y.place(point.why.operations_per_s), r: 6,
        fill: `var(--series-${point.colour})` },
      shape("title", {}, `${point.name}: ${described(point)}`))));
  const missing = analyses.filter(({ why }) => !why?.peak).map(({ name }) => name);
  return element("div", { id: "roofline" },
    element("div", "heading", element("h3", {}, "Roofline")),
    element("div", "roofline", plot, element("div", {},
      ...points.map((point) =>
        element("p", {}, swatch(point.colour), address.link({ at: `why-${point.index}` }, point.name),
          `: ${described(point)}`)),
      element("p", "method",
        `The flat roof is this device's peak, ${withPrefix(top)}OP/s. `,
        `The solid slope is its memory, ${withPrefix(memory)}B/s. `,
        cache > memory && `The dashed one is its fastest cache, ${withPrefix(cache)}B/s. `,
        "A shader is plotted by its floats or by its integers, whichever it has more of."),
      missing.length > 0 && element("p", "method",
        `Only a replayed compute shader can be plotted, which leaves out ${missing.join(", ")}.`))));
}
