// Draws a heatmap, which shows where in the grid, or on the screen, a shader's time goes.

import { element, factList, fill, keyHelp, onHover, onKeys, switcher } from "./dom.js";
import { clamp, clockTime, counted, percent, times, whole } from "./format.js";
import { fromPlanes } from "./unpack.js";

const CELL_NAMES = { pixel: "pixel", ray: "ray launch", workgroup: "workgroup" };
const MAP_HEIGHTS = { pixel: 480, ray: 480, workgroup: 280 };
const MAP_WIDTH = 840;
const LEAST_LEGEND_WIDTH = 300;
/** Dots of at least this size have lines between them, without which an even map would look blank. */
const RULED_PIXELS = 12;
const SLIDER_STEPS = 100;

/** @param {number[]} colour */
function cssColour(colour) {
  return `rgb(${colour.join(" ")})`;
}

/** @param {string} axis @param {number} first @param {number} length */
function stretch(axis, first, length) {
  return length > 1 ? `${axis} ${first} to ${first + length - 1}` : `${axis} ${first}`;
}

/** @param {Heatmap["summary"]} summary */
function mapFacts(summary) {
  const { median_ticks, slowest_ticks, slowest_at, imbalance, p99_imbalance, hottest, ns_per_tick } = summary;
  const cell = CELL_NAMES[summary.cell];
  if (summary.touched === 0) return element("p", {}, `No ${cell} was touched.`);
  /** @type {import("./dom.js").Fact[]} */
  const facts = [median_ticks == null
    ? [`Median ${cell}`, "Too short to map",
      `under ${clockTime(summary.shortest_ticks, ns_per_tick)}, the least that the clock can measure here`]
    : [`Median ${cell}`, clockTime(median_ticks, ns_per_tick), `of ${whole(summary.touched)} touched`]];
  if (slowest_ticks != null) {
    facts.push(["Slowest", clockTime(slowest_ticks, ns_per_tick), `at x ${slowest_at?.[0]}, y ${slowest_at?.[1]}`]);
  }
  if (imbalance != null) {
    const [first, second] = summary.too_short ? ["At least ", "at least "] : ["", ""];
    facts.push(["Imbalance", first + times(imbalance),
      `slowest over median; ${second}${times(p99_imbalance)} at the 99th percentile`]);
  }
  if (hottest) {
    facts.push(["Hottest area", `${summary.too_short ? "Roughly " : ""}${percent(hottest.share)} of the time`,
      `in ${percent(hottest.cell_share)} of those touched: ` +
      `${stretch("x", hottest.x, hottest.width)}, ${stretch("y", hottest.y, hottest.height)}`]);
  } else if (!summary.too_short) {
    facts.push(["Hottest area", "None", summary.even ? "the map is even, or nearly" : "the slow ones are scattered"]);
  }
  return factList(facts);
}

/** @param {Heatmap} map @param {number} top The ticks of the brightest colour. */
function legendParts({ scale, summary, untouched }, top) {
  const isClipped = scale != null && scale.slowest > top;
  const mark = (/** @type {number} */ part) => {
    const more = part === 1 && isClipped ? " or more" : "";
    return element("span", {}, part ? clockTime(top * part, summary.ns_per_tick) + more : "0");
  };
  const ramp = scale && element("div", "ramp",
    element("div", { style: `background: linear-gradient(to right, ${scale.colours.map(cssColour).join()})` }),
    element("div", {}, ...[0, 0.5, 1].map(mark)));
  const swatch = element("span", { class: "swatch", style: `background: ${cssColour(untouched)}` });
  return [
    ramp,
    summary.touched < summary.width * summary.height && element("span", {}, swatch, "untouched"),
    summary.hottest && element("span", {}, element("span", "swatch outlined"), "hottest area"),
    isClipped && element("span", {}, "Values above the top are clipped."),
  ];
}

/**
 * A slider for the top of the scale, and buttons for its two usual places.
 * @param {Heatmap} map
 * @param {(top: number) => void} choose
 */
function scaleControl({ scale, summary }, choose) {
  if (!scale) return null;
  const [least, most] = [scale.median / 2, Math.max(scale.slowest, scale.top)];
  const presets = [scale.top, scale.slowest];
  const slider = element("input", { type: "range", min: 0, max: SLIDER_STEPS });
  const buttons = switcher("Usual tops of the scale", ["Automatic", "Slowest"], (index) => set(presets[index]));
  // The slider is logarithmic, because the slowest cell can take thousands of times the median.
  const show = (/** @type {number} */ top) => {
    slider.valueAsNumber = Math.round((SLIDER_STEPS * Math.log(top / least)) / Math.log(most / least));
    slider.setAttribute("aria-valuetext", clockTime(top, summary.ns_per_tick));
    buttons.mark(presets.indexOf(top));
  };
  const set = (/** @type {number} */ top) => {
    show(top);
    choose(top);
  };
  slider.oninput = () => {
    const step = slider.valueAsNumber;
    set(step === SLIDER_STEPS ? most : least * (most / least) ** (step / SLIDER_STEPS));
  };
  show(scale.top);
  return element("div", "scale-top", element("label", "scale-top", "Top of the scale", slider), buttons.node);
}

/** @param {Heatmap} map */
function outlineElements({ outlines, x, y }) {
  return outlines.map(([column, row, columns, rows]) => element("div", {
    class: "outlined",
    style: `left: ${(column * 100) / x.dots}%; top: ${(row * 100) / y.dots}%; ` +
      `width: ${(columns * 100) / x.dots}%; height: ${(rows * 100) / y.dots}%`,
  }));
}

/** @param {Heatmap} map */
function mapCaption({ summary, x, y, wrapped, rounded }) {
  const { width, height, executions } = summary;
  const isMerged = x.cells_per_dot * y.cells_per_dot > 1;
  return [
    `Time per ${CELL_NAMES[summary.cell]}, ${width} × ${height}, ` +
      `${executions > 1 ? "the mean of " : ""}${counted(executions, "execution")}.`,
    wrapped && `Wrapped into rows of ${x.cells}.`,
    !wrapped && Math.abs(Math.log((x.pixels * y.cells) / (y.pixels * x.cells))) > 0.05 && "Stretched to be seen.",
    isMerged && `Each dot is the mean of ${x.cells_per_dot} × ${y.cells_per_dot}.`,
    rounded && "Values are rounded by up to 0.4%.",
  ].filter(Boolean).join(" ");
}

/** @param {Heatmap} map @param {Float32Array} dots @param {number[]} dot Its column and row. */
function describeDot({ summary, x, y, wrapped }, dots, [column, row]) {
  const ticks = dots[row * x.dots + column];
  if (ticks < 0) return undefined;
  const cells = (/** @type {string} */ name, /** @type {Axis} */ axis, /** @type {number} */ dot) =>
    stretch(name, dot * axis.cells_per_dot, Math.min(axis.cells_per_dot, axis.cells - dot * axis.cells_per_dot));
  const index = row * y.cells_per_dot * x.cells + column * x.cells_per_dot;
  const place = wrapped
    ? `${x.cells_per_dot * y.cells_per_dot > 1 ? "from " : ""}${summary.height === 1 ? "x" : "y"} ${index}`
    : `${cells("x", x, column)}, ${cells("y", y, row)}`;
  if (ticks === 0) return ["untouched", place];
  const { shortest_ticks, median_ticks, ns_per_tick } = summary;
  if (ticks <= shortest_ticks) return [`under ${clockTime(shortest_ticks, ns_per_tick)}`, place, "too short to time"];
  return [clockTime(ticks, ns_per_tick), place, ...(median_ticks ? [`${times(ticks / median_ticks)} the median`] : [])];
}

/** @param {HTMLCanvasElement} canvas @param {Heatmap} map @param {Float32Array} dots @param {number} top */
function paintDots(canvas, { scale, summary, untouched }, dots, top) {
  const image = new ImageData(canvas.width, canvas.height);
  dots.forEach((ticks, index) => {
    const fraction = Math.min(1, Math.max(ticks, summary.shortest_ticks) / top);
    const colour = scale && ticks > 0 ? scale.colours[Math.round(fraction * (scale.colours.length - 1))] : untouched;
    image.data.set(colour, index * 4);
    image.data[index * 4 + 3] = ticks < 0 ? 0 : 255;
  });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
}

/** @param {Heatmap} map @param {HTMLElement} picture */
function withAxes({ summary, x, y, wrapped }, picture) {
  const axis = (/** @type {string} */ first, /** @type {string | false} */ last) =>
    element("div", "axis", element("span", {}, first), last && element("span", {}, last));
  const [columns, rows] = wrapped
    ? [axis("+0", `+${x.cells - 1}`), axis(`${summary.height === 1 ? "x" : "y"} 0`, `${(y.cells - 1) * x.cells}`)]
    : [axis("x 0", x.cells > 1 && `${x.cells - 1}`), axis("y 0", y.cells > 1 && `${y.cells - 1}`)];
  return element("div", "axes", element("span"), columns, rows, picture);
}

/** Finds the column and row of the dot that holds the slowest cell. @param {Heatmap} map */
function slowestDot({ summary, x, y, wrapped }) {
  const [left, top] = summary.slowest_at ?? [0, 0];
  const [column, row] = wrapped ? [(left + top) % x.cells, Math.floor((left + top) / x.cells)] : [left, top];
  return [Math.floor(column / x.cells_per_dot), Math.floor(row / y.cells_per_dot)];
}

/** @param {Heatmap} map */
export function heatmapView(map) {
  const { x, y } = map;
  const canvas = element("canvas", { width: x.dots, height: y.dots, style: `aspect-ratio: ${x.pixels} / ${y.pixels}` });
  const cursor = element("div", { class: "cursor", hidden: true });
  const picture = element("div", { class: "map", tabindex: 0, role: "application", "aria-label": "Heatmap" },
    canvas, ...outlineElements(map), cursor);
  const width = Math.min(MAP_WIDTH, x.pixels, (MAP_HEIGHTS[map.summary.cell] * x.pixels) / y.pixels);
  picture.style.cssText = `width: ${width}px; --columns: ${x.dots}; --rows: ${y.dots}`;
  picture.classList.toggle("ruled", width / x.dots >= RULED_PIXELS && y.pixels / y.dots >= RULED_PIXELS);
  canvas.style.imageRendering = width >= x.dots ? "pixelated" : "auto";
  const status = element("p", { class: "status", role: "status" });
  const heading = element("div", "heading", element("h4", {}, "Heatmap"));
  const legend = element("div", { class: "legend", style: `max-width: ${Math.max(width, LEAST_LEGEND_WIDTH)}px` });
  const node = element("div", { "aria-busy": true, style: `--outline: ${cssColour(map.outline_colour)}` },
    heading,
    element("div", "heatmap", element("div", {}, withAxes(map, picture), legend), mapFacts(map.summary)),
    status,
    keyHelp([["← → ↑ ↓", "read values, from the slowest"], ["Shift", "further"]], mapCaption(map)));

  void fromPlanes(map.dots, new Uint32Array(x.dots * y.dots)).then((bits) => {
    const dots = new Float32Array(bits.buffer);
    const paint = (/** @type {number} */ top) => {
      paintDots(canvas, map, dots, top);
      fill(legend, ...legendParts(map, top));
    };
    paint(map.scale?.top ?? 0);
    fill(heading, ...heading.children, scaleControl(map, paint));
    let at = slowestDot(map);
    const moveTo = (/** @type {number[]} */ dot) => {
      const lines = describeDot(map, dots, dot);
      if (!lines) return;
      at = dot;
      cursor.hidden = false;
      cursor.style.cssText = `left: ${((at[0] + 0.5) * 100) / x.dots}%; top: ${((at[1] + 0.5) * 100) / y.dots}%;` +
        `width: ${100 / x.dots}%; height: ${100 / y.dots}%`;
      fill(status, lines.join(" · "));
    };
    const within = (/** @type {number} */ column, /** @type {number} */ row) =>
      [clamp(Math.floor(column), 0, x.dots - 1), clamp(Math.floor(row), 0, y.dots - 1)];
    const under = (/** @type {MouseEvent} */ { offsetX, offsetY }) =>
      within((offsetX / canvas.clientWidth) * x.dots, (offsetY / canvas.clientHeight) * y.dots);
    const move = (right = 0, down = 0) => (/** @type {KeyboardEvent} */ { shiftKey }) => {
      const far = (/** @type {Axis} */ axis) => (shiftKey ? Math.ceil(axis.dots / 16) : 1);
      moveTo(within(at[0] + right * far(x), at[1] + down * far(y)));
    };
    onKeys(picture, { ArrowLeft: move(-1), ArrowRight: move(1), ArrowUp: move(0, -1), ArrowDown: move(0, 1) });
    picture.onfocus = () => moveTo(at);
    canvas.onclick = (event) => moveTo(under(event));
    onHover(canvas, (event) => describeDot(map, dots, under(event)));
    node.removeAttribute("aria-busy");
  });
  return node;
}
