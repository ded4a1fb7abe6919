// Draws the frames' times as columns, each divided by what its time went to, and marks the hitches.

import { element } from "./dom.js";
import { clamp, time } from "./format.js";
import { fromPlanes } from "./unpack.js";

/**
 * @typedef {object} FrameColumns The frames that the page has, in order.
 * @property {Float64Array} numbers
 * @property {Float64Array} starts
 * @property {Float64Array} durations
 * @property {Float64Array[]} parts What each frame's time went to, for each of `CAUSES`.
 */

/** @type {{ cause: Cause, words: string }[]} What a frame's time can go to, from the bottom of a column up. */
export const CAUSES = [
  { cause: "gpu", words: "the GPU's work" },
  { cause: "transfer", words: "copies" },
  { cause: "compile", words: "compiling" },
  { cause: "cpu", words: "CPU, with the GPU idle" },
];

const GRAPH_PIXELS = 170;
/** The bands above and below the columns hold the hitches' marks and the frames' numbers. */
const [MARKS_PIXELS, NUMBERS_PIXELS] = [30, 18];
/** The scale ends at this multiple of the median, so that one long frame does not flatten all the others. */
const MOST_MEDIANS = 6;
/** The pointer picks the longest frame within this many pixels, if frames are narrower than that. */
const FRAME_REACH_PIXELS = 3;
const NUMBER_PIXELS = 90;

/** @param {Frames} frames @returns {Promise<FrameColumns>} */
export async function unpackFrames(frames) {
  const packed = [frames.numbers, frames.starts, frames.durations, ...CAUSES.map(({ cause }) => frames.parts[cause])];
  const [numbers, starts, durations, ...parts] =
    await Promise.all(packed.map((column) => fromPlanes(column, new Float64Array(frames.length))));
  return { numbers, starts, durations, parts };
}

export class FrameGraph {
  /** The index of the selected frame, or -1. */
  selected = -1;
  canvas = element("canvas",
    { tabindex: 0, role: "application", "aria-label": "Frame graph", "data-main-control": "" });
  context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
  style = getComputedStyle(this.canvas);

  /** @param {Frames} frames @param {FrameColumns} columns */
  constructor(frames, columns) {
    this.frames = frames;
    this.columns = columns;
    const longestNs = columns.durations.reduce((most, duration) => Math.max(most, duration), 1);
    this.topNs = Math.min(longestNs, MOST_MEDIANS * frames.median_ns || longestNs);
    this.isClipped = longestNs > this.topNs;
    const indices = new Map(Array.from(columns.numbers, (number, index) => [number, index]));
    /** The hitches by their frames' indices, worst first. */
    this.hitches = new Map(frames.hitches.rows.map((hitch) => [indices.get(hitch.frame) ?? -1, hitch]));
    this.canvas.style.height = `${GRAPH_PIXELS}px`;
    new ResizeObserver(() => this.paint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.paint());
    document.addEventListener("themechange", () => this.paint());
  }

  get framePixels() {
    return this.canvas.clientWidth / this.frames.length;
  }

  /** Finds the index of the longest frame between two pixels. @param {number} left @param {number} right */
  longestBetween(left, right) {
    const { durations } = this.columns;
    const [first, last] = [left, right].map((x) => clamp(Math.floor(x / this.framePixels), 0, durations.length - 1));
    let longest = first;
    for (let index = first; index <= last; index++) if (durations[index] > durations[longest]) longest = index;
    return longest;
  }

  /** @param {number} x */
  indexAt(x) {
    const reach = this.framePixels < FRAME_REACH_PIXELS ? FRAME_REACH_PIXELS : 0;
    return this.longestBetween(x - reach, x + reach);
  }

  /** @param {string} name */
  useColour(name) {
    this.context.fillStyle = this.context.strokeStyle = this.style.getPropertyValue(`--${name}`);
  }

  /** @param {number} nanoseconds */
  heightOf(nanoseconds) {
    return Math.min(1, nanoseconds / this.topNs) * (GRAPH_PIXELS - MARKS_PIXELS - NUMBERS_PIXELS);
  }

  paint() {
    const { canvas, context, framePixels } = this;
    canvas.width = Math.round(canvas.clientWidth * devicePixelRatio);
    canvas.height = Math.round(GRAPH_PIXELS * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${this.style.fontFamily}`;
    context.textBaseline = "middle";
    if (framePixels === 0) return;
    // Where a pixel has several frames, it shows the longest, so that no hitch is hidden.
    const step = Math.max(1, framePixels);
    for (let column = 0; column < Math.min(this.frames.length, canvas.clientWidth); column++) {
      const [left, right] = [column * step, (column + 1) * step];
      const index = framePixels < 1 ? this.longestBetween(left, right) : column;
      this.paintColumn(index, Math.round(left), Math.round(right) - Math.round(left) - (step > 4 ? 1 : 0));
    }
    this.paintScales();
    this.paintHitches();
    if (this.selected < 0) return;
    this.useColour("text");
    context.lineWidth = 2;
    const height = GRAPH_PIXELS - MARKS_PIXELS - NUMBERS_PIXELS;
    context.strokeRect(this.selected * framePixels - 1, MARKS_PIXELS - 1, step + 1, height + 2);
  }

  /** @param {number} index @param {number} left @param {number} width */
  paintColumn(index, left, width) {
    const { durations, parts } = this.columns;
    const allNs = parts.reduce((sum, part) => sum + part[index], 0) || 1;
    let bottom = GRAPH_PIXELS - NUMBERS_PIXELS;
    CAUSES.forEach(({ cause }, part) => {
      const height = (this.heightOf(durations[index]) * parts[part][index]) / allNs;
      this.useColour(`cause-${cause}`);
      this.context.fillRect(left, (bottom -= height), width, height);
    });
  }

  paintScales() {
    const { canvas, context, framePixels } = this;
    const bottom = GRAPH_PIXELS - NUMBERS_PIXELS;
    this.useColour("dim");
    const every = Math.ceil(NUMBER_PIXELS / framePixels);
    for (let index = 0; index * framePixels < canvas.clientWidth - NUMBER_PIXELS / 2; index += every) {
      context.fillRect(Math.round(index * framePixels), bottom, 1, 5);
      context.fillText(String(this.columns.numbers[index]), index * framePixels + 4, bottom + NUMBERS_PIXELS / 2 + 1);
    }
    const y = Math.round(bottom - this.heightOf(this.frames.median_ns));
    this.useColour("text");
    for (let x = 0; x < canvas.clientWidth; x += 8) context.fillRect(x, y, 4, 1);
  }

  /** Marks each hitch, and writes its cause where those of worse ones leave room. */
  paintHitches() {
    const { canvas, context } = this;
    /** @type {[number, number][]} */
    const written = [];
    for (const [index, { cause }] of this.hitches) {
      const x = (index + 0.5) * this.framePixels;
      this.useColour("bad");
      context.fill(new Path2D(`M${x} ${MARKS_PIXELS - 3} l-4 -7 h8 z`));
      const { width } = context.measureText(cause);
      const left = clamp(x - width / 2, 2, canvas.clientWidth - width - 2);
      if (written.some(([from, to]) => left < to + 6 && left + width > from - 6)) continue;
      written.push([left, left + width]);
      this.useColour("text");
      context.fillText(cause, left, 11);
    }
  }

  /** Says what the scale is, which the picture has no room for. */
  get caption() {
    const top = this.isClipped ? `Columns are cut off at ${time(this.topNs)}` : `The top is ${time(this.topNs)}`;
    return `The dashes mark the median, ${time(this.frames.median_ns)}. ${top}.`;
  }
}
