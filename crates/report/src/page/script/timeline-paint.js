// Draws the timeline. Bars that are too thin to see become columns of pixels, which each colour fills by its part of
// that pixel's time.

import { TIME_UNITS, printable } from "./format.js";
import { AXIS_PIXELS, CAPTION_PIXELS, endOf, firstFrom } from "./tracks.js";
import { OWN_COLOURS } from "./selection.js";
import { barName } from "./slices.js";

/** @import { Place, Track } from "./tracks.js" */

/** An ink is a CSS variable that holds a colour. They are listed in the order in which a column stacks them. */
const INKS = [
  ...Array.from({ length: OWN_COLOURS + 1 }, (_, index) => `series-${index}`),
  ...["accent", "hitch", "compile", "call", "wait", "label", "faded"],
];
export const [ACCENT_INK, FADED_INK] = [INKS.indexOf("accent"), INKS.indexOf("faded")];
/** @type {Record<string, number>} The inks of the kinds of bar that are not the GPU's work. */
export const KIND_INKS = {
  "label": INKS.indexOf("label"),
  "frame": INKS.indexOf("label"),
  "hitch": INKS.indexOf("hitch"),
  "CPU call": INKS.indexOf("call"),
  "CPU wait": INKS.indexOf("wait"),
  "CPU compile": INKS.indexOf("compile"),
};

const THIN_PIXELS = 3;
const NAMED_PIXELS = 52;
const MARK_PIXELS = 110;
/** The ends of frames are marked across all tracks if those in view have this many pixels each. */
const MARKED_FRAME_PIXELS = 30;
const LONGEST_NAME = 200;
/** A column is at least this tall, so that no work is too little to see. */
const LEAST_COLUMN_PIXELS = 3;

export class TimelinePainter {
  from = 0;
  pixelsPerNs = 1;
  width = 0;
  /** @type {Uint8Array} For each description, an index into the inks. */
  inks = new Uint8Array();

  /** @param {HTMLCanvasElement} canvas @param {Track[]} tracks @param {BarDescription[]} descriptions */
  constructor(canvas, tracks, descriptions) {
    this.canvas = canvas;
    this.tracks = tracks;
    this.descriptions = descriptions;
    this.context = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    this.style = getComputedStyle(canvas);
    this.height = Math.max(...tracks.map((track) => track.top + track.height)) + 4;
    canvas.style.height = `${this.height}px`;
  }

  /** @param {string} name */
  colour(name) {
    return this.style.getPropertyValue(`--${name}`);
  }

  /** @param {number} from @param {number} span @param {Place} [cursor] */
  paint(from, span, cursor) {
    const { canvas, context } = this;
    this.width = canvas.clientWidth;
    this.from = from;
    this.pixelsPerNs = this.width / span;
    canvas.width = Math.round(this.width * devicePixelRatio);
    canvas.height = Math.round(this.height * devicePixelRatio);
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `12px ${this.style.fontFamily}`;
    context.textBaseline = "middle";
    if (this.width === 0) return;
    this.paintAxis();
    this.tracks.filter((track) => track.row === "frames").forEach((track) => this.paintFrameEnds(track));
    this.tracks.forEach((track) => this.paintTrack(track));
    if (!cursor) return;
    const { track, bar } = cursor;
    const left = Math.max(-4, this.pixel(track.starts[bar]));
    const right = Math.min(this.width + 4, this.pixel(track.starts[bar] + track.durations[bar]));
    context.strokeStyle = this.colour("text");
    context.lineWidth = 2;
    if (right >= left) context.strokeRect(left - 1, track.top - 1, right - left + 2, track.height + 2);
  }

  /** @param {number} at */
  pixel(at) {
    return (at - this.from) * this.pixelsPerNs;
  }

  paintAxis() {
    const { context } = this;
    const least = Math.max(1, MARK_PIXELS / this.pixelsPerNs);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
    const to = this.from + this.width / this.pixelsPerNs;
    const [scale, unit] = TIME_UNITS.find(([scale]) => to >= scale) ?? [1, "ns"];
    const decimals = Math.max(0, Math.ceil(Math.log10(scale / step) - 1e-9));
    for (let mark = Math.ceil(this.from / step); this.pixel(mark * step) < this.width; mark++) {
      const x = Math.round(this.pixel(mark * step));
      context.fillStyle = this.colour("rule");
      context.fillRect(x, 0, 1, AXIS_PIXELS);
      context.fillStyle = this.colour("dim");
      const text = `${((mark * step) / scale).toFixed(decimals)} ${unit}`;
      if (x + 5 + context.measureText(text).width < this.width) context.fillText(text, x + 5, AXIS_PIXELS / 2);
    }
    context.fillStyle = this.colour("rule");
    context.fillRect(0, AXIS_PIXELS - 1, this.width, 1);
  }

  /** @param {Track} track */
  paintFrameEnds(track) {
    const { context } = this;
    const [first, end] = [this.from, this.from + this.width / this.pixelsPerNs].map((at) => firstFrom(track, at));
    const frames = track.counts.subarray(first, end).reduce((sum, count) => sum + count, 0);
    if (frames * MARKED_FRAME_PIXELS > this.width) return;
    context.fillStyle = this.colour("frame-end");
    for (let bar = first; bar < end; bar++) {
      context.fillRect(Math.round(this.pixel(endOf(track, bar))) - 1, track.top, 1, this.height - track.top);
    }
  }

  /** @param {Track} track */
  paintTrack(track) {
    const { context, from, inks, pixelsPerNs, width } = this;
    const { starts, durations, descriptions, top, height } = track;
    const colours = INKS.map((name) => this.colour(name));
    if (track.caption) {
      context.fillStyle = this.colour("dim");
      context.fillText(printable(track.caption), 6, top - CAPTION_PIXELS / 2 + 1);
    }
    const covered = new Float32Array(width * INKS.length);
    for (let bar = firstFrom(track, from); bar < starts.length; bar++) {
      const start = (starts[bar] - from) * pixelsPerNs;
      if (start >= width) break;
      const left = Math.max(0, start);
      const right = Math.min(width, start + Math.max(durations[bar] * pixelsPerNs, 1e-6));
      const ink = inks[descriptions[bar]];
      if (right - left < THIN_PIXELS) {
        for (let x = Math.floor(left); x < right; x++) {
          covered[x * INKS.length + ink] += Math.min(right, x + 1) - Math.max(left, x);
        }
        continue;
      }
      context.fillStyle = colours[ink];
      context.fillRect(left, top, right - left - 0.5, height);
      if (right - left >= NAMED_PIXELS) this.paintName(track, bar, left, right);
    }
    this.paintColumns(track, covered, colours);
  }

  /** @param {Track} track @param {Float32Array} covered @param {string[]} colours */
  paintColumns({ top, height }, covered, colours) {
    const { context, width } = this;
    const filled = new Float32Array(width);
    colours.forEach((colour, ink) => {
      context.fillStyle = colour;
      for (let x = 0; x < width; x++) {
        const part = covered[x * INKS.length + ink];
        if (part === 0) continue;
        const below = Math.round(filled[x]);
        filled[x] = Math.min(height, Math.max(LEAST_COLUMN_PIXELS, filled[x] + part * height));
        const above = Math.round(filled[x]);
        if (above > below) context.fillRect(x, top + height - above, 1, above - below);
      }
    });
  }

  /** @param {Track} track @param {number} bar @param {number} left @param {number} right */
  paintName(track, bar, left, right) {
    const { context } = this;
    const description = track.descriptions[bar];
    const name = printable(barName({ track, bar }, this.descriptions[description]).slice(0, LONGEST_NAME));
    const [ink, room] = [this.inks[description], right - left - 8];
    const fitting = Math.floor((name.length * room) / context.measureText(name).width);
    context.fillStyle = this.colour(ink === ACCENT_INK ? "page" : ink > ACCENT_INK ? "text" : "on-series");
    const text = fitting < name.length ? `${name.slice(0, Math.max(1, fitting - 2))}…` : name;
    context.fillText(text, left + 4, track.top + track.height / 2 + 1, room);
  }
}
