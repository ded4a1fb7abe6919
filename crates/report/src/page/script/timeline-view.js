// Keeps what the timeline shows: its span of time, the slice under its cursor, and the shader that is picked out.

import { address } from "./address.js";
import { button, element, fill } from "./dom.js";
import { clamp, counted, time } from "./format.js";
import { OWN_COLOURS, swatch } from "./selection.js";
import { captureHint, describeBar } from "./slices.js";
import { ACCENT_INK, FADED_INK, KIND_INKS, TimelinePainter } from "./timeline-paint.js";
import { endOf, firstFrom, largestWithin, longestBars } from "./tracks.js";

/** @import { FrameColumns } from "./frame-graph.js" */
/** @import { Place, Track } from "./tracks.js" */
/** @import { ShaderSelection } from "./selection.js" */

const LEAST_SPAN_NS = 200;
/** This many of the slowest calls can be stepped through. */
const SLOWEST_CALLS = 100;
/** Going to a slow call shows a span that is this many times as long as its bar. */
const SURROUNDINGS = 8;
/** Going to a frame also shows this fraction of its length on either side. */
const FRAME_MARGIN = 0.1;

export class TimelineView {
  from = 0;
  /** @type {Place | undefined} */
  cursor;
  isPaintDue = false;
  /** @type {boolean[]} For each description, whether it is of the picked shader, or without one of any shader. */
  isPicked = [];
  canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline", "data-main-control": "" });
  status = element("p", { class: "status", role: "status" });
  capture = element("p", "capture");
  range = element("span", "range");
  legend = element("div", "legend");

  /**
   * @param {Track[]} tracks
   * @param {BarDescription[]} descriptions
   * @param {ShaderSelection} shaders
   * @param {string | null} program The program's command line.
   * @param {FrameColumns | undefined} frames
   */
  constructor(tracks, descriptions, shaders, program, frames) {
    this.frames = frames;
    this.tracks = tracks;
    this.descriptions = descriptions;
    this.shaders = shaders;
    this.program = program;
    this.length = Math.max(LEAST_SPAN_NS, ...tracks.map((track) => endOf(track, track.starts.length - 1)));
    this.span = this.length;
    this.painter = new TimelinePainter(this.canvas, tracks, descriptions);
    shaders.listeners.push(() => this.recolour());
    new ResizeObserver(() => this.repaint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.repaint());
    document.addEventListener("themechange", () => this.repaint());
    this.recolour();
    address.watch(["zoom", "slice", "frame"], () => this.restore());
  }

  restore() {
    const [index, bar] = address.numbers("slice");
    const track = this.tracks[index];
    this.moveCursor(track && bar in track.starts ? { track, bar } : undefined);
    this.show(0, this.length);
    if (address.get("slice") === "slowest") this.stepBySlowness(1);
    if (address.get("zoom") === "frame") this.showFrame(address.numbers("frame")[0]);
    const [from, to] = address.numbers("zoom");
    if (to > from) this.show(from, to - from);
  }

  repaint() {
    if (this.isPaintDue) return;
    this.isPaintDue = true;
    requestAnimationFrame(() => {
      this.isPaintDue = false;
      this.painter.paint(this.from, this.span, this.cursor);
    });
  }

  recolour() {
    const { descriptions, shaders } = this;
    const { selected } = shaders;
    this.isPicked = descriptions.map(({ hashes }) => (selected ? hashes.includes(selected) : hashes.length > 0));
    this.painter.inks = Uint8Array.from(descriptions, ({ kind, name, hashes }, index) => {
      if (kind in KIND_INKS) return KIND_INKS[kind];
      if (!selected) return shaders.colour(name, hashes);
      if (!this.isPicked[index]) return FADED_INK;
      return shaders.colour("", [selected]) < OWN_COLOURS ? shaders.colour("", [selected]) : ACCENT_INK;
    });
    const shader = shaders.find(selected);
    fill(this.legend, ...(shader ? this.pickedLegend(shader) : this.colourLegend()));
    this.repaint();
  }

  /** @param {Shader} shader */
  pickedLegend(shader) {
    const showAll = () => {
      this.shaders.pick(undefined, "timeline");
      this.canvas.focus();
    };
    return [
      element("span", {}, `Picked out: ${shader.name}, ${counted(shader.figures.calls ?? 0, "call")}`),
      this.isPicked.includes(true) ? this.shaders.slowestCallLink(shader.hash) : "None of them has a time of its own.",
      button("Show all", showAll, { class: "link" }),
    ];
  }

  colourLegend() {
    const names = Array.from({ length: OWN_COLOURS + 1 }, (_, at) => this.shaders.coloured[at]?.name ?? "other work");
    const others = Object.entries({ "CPU call": "call", "CPU wait": "wait", "CPU compile": "compile", hitch: "hitch" })
      .filter(([kind]) => this.descriptions.some((description) => description.kind === kind));
    return [
      ...names.map((name, colour) => this.painter.inks.includes(colour) && element("span", {}, swatch(colour), name)),
      ...others.map(([kind, ink]) => element("span", {}, element("span", `swatch ${ink}`), kind)),
    ];
  }

  /** Zooms to a frame, with a margin in which its ends show. @param {number} number */
  showFrame(number) {
    const index = this.frames?.numbers.indexOf(number) ?? -1;
    if (!this.frames || index < 0) return;
    const [start, duration] = [this.frames.starts[index], this.frames.durations[index]];
    this.show(start - duration * FRAME_MARGIN, duration * (1 + 2 * FRAME_MARGIN));
  }

  /** @param {number} from @param {number} span */
  show(from, span) {
    this.span = Math.round(clamp(span, LEAST_SPAN_NS, this.length));
    this.from = Math.round(clamp(from, 0, this.length - this.span));
    const isZoomed = this.span < this.length;
    fill(this.range, isZoomed && `${time(this.span)} of `, time(this.length));
    const zoom = isZoomed ? `${this.from}-${this.from + this.span}` : undefined;
    const slice = this.cursor && `${this.tracks.indexOf(this.cursor.track)}-${this.cursor.bar}`;
    address.record({ at: "timeline", zoom, slice });
    this.repaint();
  }

  /**
   * Zooms so that the time `around` stays where it is. By default that is the cursor, if it is in view.
   * @param {number} factor
   * @param {number} [around]
   */
  zoom(factor, around) {
    const { cursor, from, span } = this;
    const middle = cursor && cursor.track.starts[cursor.bar] + cursor.track.durations[cursor.bar] / 2;
    around ??= middle !== undefined && middle >= from && middle <= from + span ? middle : from + span / 2;
    const zoomed = clamp(span / factor, LEAST_SPAN_NS, this.length);
    this.show(around - ((around - from) * zoomed) / span, zoomed);
  }

  /** @param {Place} place */
  descriptionOf({ track, bar }) {
    return this.descriptions[track.descriptions[bar]];
  }

  /**
   * Finds a bar in a span of time. The picked shader's comes first, because the others are faded to show it.
   * @param {Track} track
   * @param {number} from
   * @param {number} to
   * @returns {Place | undefined}
   */
  placeWithin(track, from, to) {
    const picked = this.shaders.selected ? largestWithin(track, from, to, (index) => this.isPicked[index]) : undefined;
    const bar = picked ?? largestWithin(track, from, to);
    return bar === undefined ? undefined : { track, bar };
  }

  /** @param {Place | undefined} place */
  moveCursor(place) {
    this.cursor = place;
    fill(this.status, place && describeBar(place, this.descriptionOf(place)).join(" · "));
    fill(this.capture, place && captureHint(place, this.descriptionOf(place), this.program));
    const start = place ? place.track.starts[place.bar] : this.from;
    const end = place ? endOf(place.track, place.bar) : this.from;
    const isInView = end >= this.from && start <= this.from + this.span;
    this.show(isInView ? this.from : start - this.span / 2, this.span);
  }

  /** Moves the cursor to the next bar, or to the next bar of the picked shader. @param {number} direction */
  step(direction) {
    const isWanted = (/** @type {number} */ description) => this.painter.inks[description] !== FADED_INK;
    const track = this.cursor?.track ??
      this.tracks.find(({ row, descriptions }) => ["work", "draws"].includes(row) && descriptions.some(isWanted));
    if (!track) return;
    let bar = this.cursor ? this.cursor.bar + direction : firstFrom(track, this.from);
    while (bar in track.descriptions && !isWanted(track.descriptions[bar])) bar += direction;
    if (bar in track.descriptions) this.moveCursor({ track, bar });
  }

  /** Goes to the picked shader's slowest call, or on from one slow call to the next. @param {number} direction */
  stepBySlowness(direction) {
    const slowest = longestBars(this.tracks, (index) => this.isPicked[index], SLOWEST_CALLS);
    const rank = slowest.findIndex(({ track, bar }) => track === this.cursor?.track && bar === this.cursor.bar);
    const place = slowest[clamp(rank + direction, 0, slowest.length - 1)];
    if (!place) return;
    const duration = place.track.durations[place.bar];
    this.show(place.track.starts[place.bar] - (duration * (SURROUNDINGS - 1)) / 2, duration * SURROUNDINGS);
    this.moveCursor(place);
  }

  /** @param {number} direction */
  changeTrack(direction) {
    if (!this.cursor) return this.step(1);
    const track = this.tracks[this.tracks.indexOf(this.cursor.track) + direction];
    const at = this.cursor.track.starts[this.cursor.bar] + 1;
    if (track) this.moveCursor({ track, bar: Math.min(firstFrom(track, at), track.starts.length - 1) });
  }

  /** Picks out the shader under the cursor. A bar of the picked shader, or of none, leaves the pick as it is. */
  pickAtCursor() {
    const { cursor, shaders } = this;
    const hashes = cursor ? this.descriptionOf(cursor).hashes : [];
    if (hashes.length === 0 || hashes.includes(shaders.selected ?? "")) return;
    shaders.pick(shaders.coloured[shaders.colour("", hashes)]?.hash ?? hashes.at(-1), "timeline");
  }
}
