// Lets the reader zoom and pan the timeline, and step through its slices.

import { button, element, fill, keyHelp, noteList, onHover, onKeys } from "./dom.js";
import { clamp, counted, extent, time, whole } from "./format.js";
import { endOf, firstFrom, largestWithin, unpackTracks } from "./tracks.js";
import { OWN_COLOURS, swatch } from "./selection.js";
import { ACCENT_INK, FADED_INK, LABEL_INK, TimelinePainter } from "./timeline-paint.js";

/** @import { Track } from "./tracks.js" */
/** @import { ShaderSelection } from "./selection.js" */
/** @typedef {{ track: Track, bar: number }} Place */

const LEAST_SPAN_NS = 200;
/** The pointer picks a bar that is within this many pixels of it. */
const REACH_PIXELS = 2;
/** A press that moves further than this is a drag, and not a click. */
const CLICK_PIXELS = 4;

class TimelineView {
  from = 0;
  /** @type {Place | undefined} */
  cursor;
  isPaintDue = false;
  canvas = element("canvas", { tabindex: 0, role: "application", "aria-label": "Timeline" });
  status = element("p", { class: "status", role: "status" });
  range = element("span", "range");
  legend = element("div", "legend");

  /** @param {Track[]} tracks @param {BarDescription[]} descriptions @param {ShaderSelection} shaders */
  constructor(tracks, descriptions, shaders) {
    this.tracks = tracks;
    this.descriptions = descriptions;
    this.shaders = shaders;
    this.length = Math.max(LEAST_SPAN_NS, ...tracks.map((track) => endOf(track, track.starts.length - 1)));
    this.span = this.length;
    this.painter = new TimelinePainter(this.canvas, tracks, descriptions);
    this.listenToKeys();
    this.listenToPointer();
    shaders.listeners.push(() => this.recolour());
    new ResizeObserver(() => this.repaint()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.repaint());
    document.addEventListener("themechange", () => this.repaint());
    this.recolour();
    this.show(0, this.length);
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
    const { shaders } = this;
    const ink = (/** @type {BarDescription} */ { kind, name, hashes }) => {
      if (kind === "label") return LABEL_INK;
      if (!shaders.selected) return kind === "pass" ? shaders.passColour(name) : shaders.colour(hashes);
      if (!hashes.includes(shaders.selected)) return FADED_INK;
      return shaders.colour(hashes) < OWN_COLOURS ? shaders.colour(hashes) : ACCENT_INK;
    };
    this.painter.inks = Uint8Array.from(this.descriptions, ink);
    const selected = shaders.find(shaders.selected);
    const names = [...shaders.coloured.map((shader) => shaders.title(shader)), ...shaders.colouredPasses];
    const showAll = () => {
      shaders.toggle(undefined);
      this.canvas.focus();
    };
    fill(this.legend, ...(selected
      ? [element("span", {}, `Picked out: ${shaders.title(selected)}, ${counted(selected.figures.calls, "call")}`),
        button("Show all", showAll, { class: "link" })]
      : [...names.map((name, colour) => element("span", {}, swatch(colour), name)),
        this.painter.inks.includes(OWN_COLOURS) && element("span", {}, swatch(OWN_COLOURS), "other work")]));
    this.repaint();
  }

  /** @param {number} from @param {number} span */
  show(from, span) {
    this.span = clamp(span, LEAST_SPAN_NS, this.length);
    this.from = clamp(from, 0, this.length - this.span);
    fill(this.range, this.span < this.length && `${time(this.span)} of `, time(this.length));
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
  describe({ track, bar }) {
    const { name, kind, size } = this.descriptions[track.descriptions[bar]];
    const [count, start, duration] = [track.counts[bar], track.starts[bar], time(track.durations[bar])];
    const what = size ? `${kind} of ${extent(size)}` : kind;
    const at = `${(start / 1e6).toFixed(3)} ms`;
    const when = count > 1 ? `${whole(count)} merged: ${duration} in all, near ${at}` : `${duration}, from ${at}`;
    return [name, what, when];
  }

  /** @param {Place | undefined} place */
  moveCursor(place) {
    this.cursor = place;
    fill(this.status, place && this.describe(place).join(" · "));
    const start = place ? place.track.starts[place.bar] : this.from;
    const end = place ? endOf(place.track, place.bar) : this.from;
    const isInView = end >= this.from && start <= this.from + this.span;
    this.show(isInView ? this.from : start - this.span / 2, this.span);
  }

  /** Moves the cursor to the next bar, or to the next bar of the selected shader. @param {number} direction */
  step(direction) {
    const isWanted = (/** @type {number} */ description) => this.painter.inks[description] !== FADED_INK;
    const track = this.cursor?.track ??
      this.tracks.find((each) => each.row !== "labels" && each.descriptions.some(isWanted));
    if (!track) return;
    let bar = this.cursor ? this.cursor.bar + direction : firstFrom(track, this.from);
    while (bar in track.descriptions && !isWanted(track.descriptions[bar])) bar += direction;
    if (bar in track.descriptions) this.moveCursor({ track, bar });
  }

  /** @param {number} direction */
  changeTrack(direction) {
    if (!this.cursor) return this.step(1);
    const track = this.tracks[this.tracks.indexOf(this.cursor.track) + direction];
    const at = this.cursor.track.starts[this.cursor.bar] + 1;
    if (track) this.moveCursor({ track, bar: Math.min(firstFrom(track, at), track.starts.length - 1) });
  }

  /** @param {Place | undefined} place */
  selectShader(place) {
    const hashes = place ? this.descriptions[place.track.descriptions[place.bar]].hashes : [];
    this.shaders.toggle(this.shaders.coloured[this.shaders.colour(hashes)]?.hash ?? hashes.at(-1));
  }

  listenToKeys() {
    const pan = (/** @type {number} */ direction) => this.show(this.from + (direction * this.span) / 5, this.span);
    const [zoomIn, zoomOut] = [() => this.zoom(2), () => this.zoom(0.5)];
    onKeys(this.canvas, {
      "+": zoomIn, "=": zoomIn, w: zoomIn, "-": zoomOut, s: zoomOut,
      a: () => pan(-1),
      d: () => pan(1),
      0: () => this.show(0, this.length),
      ArrowLeft: (event) => (event.shiftKey ? pan(-1) : this.step(-1)),
      ArrowRight: (event) => (event.shiftKey ? pan(1) : this.step(1)),
      ArrowUp: () => this.changeTrack(-1),
      ArrowDown: () => this.changeTrack(1),
      Enter: () => this.selectShader(this.cursor),
      Escape: () => {
        this.moveCursor(undefined);
        this.selectShader(undefined);
      },
    });
  }

  /** @param {MouseEvent} event */
  timeAt(event) {
    return this.from + (event.offsetX / this.canvas.clientWidth) * this.span;
  }

  /** @param {MouseEvent} event @returns {Place | undefined} */
  placeAt(event) {
    const track = this.tracks.find(({ top, height }) => event.offsetY >= top && event.offsetY < top + height);
    const [at, reach] = [this.timeAt(event), (REACH_PIXELS * this.span) / this.canvas.clientWidth];
    const bar = track && largestWithin(track, at - reach, at + reach);
    return track && bar !== undefined ? { track, bar } : undefined;
  }

  listenToPointer() {
    const { canvas } = this;
    let press = { x: 0, from: 0, isDrag: false };
    canvas.onpointerdown = (event) => {
      press = { x: event.clientX, from: this.from, isDrag: false };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      if (!canvas.hasPointerCapture(event.pointerId)) return;
      press.isDrag ||= Math.abs(event.clientX - press.x) > CLICK_PIXELS;
      if (press.isDrag) this.show(press.from - ((event.clientX - press.x) * this.span) / canvas.clientWidth, this.span);
    };
    canvas.onclick = (event) => {
      if (press.isDrag) return;
      this.moveCursor(this.placeAt(event));
      this.selectShader(this.cursor);
    };
    canvas.ondblclick = (event) => this.zoom(4, this.timeAt(event));
    canvas.addEventListener("wheel", (event) => {
      const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
      // Until the timeline is clicked, the wheel scrolls the page past it.
      if (!isSideways && !event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return;
      event.preventDefault();
      if (isSideways) this.show(this.from + (event.deltaX * this.span) / canvas.clientWidth, this.span);
      else this.zoom(2 ** (-event.deltaY / 200), this.timeAt(event));
    }, { passive: false });
    onHover(canvas, (event) => {
      const place = this.placeAt(event);
      return place && this.describe(place);
    });
  }
}

/** @param {Timeline} timeline */
function timelineNotes({ bucket_ns, label_bucket_ns, deeper_labels, omitted_queues }) {
  const merged = (/** @type {string} */ what, /** @type {number} */ bucket) =>
    `There are too many ${what} to keep each, so those of one name are merged into buckets of ${time(bucket)}. ` +
    "Their total times are exact. Perfetto shows every one.";
  return [
    bucket_ns > 0 && merged("slices", bucket_ns),
    label_bucket_ns > 0 && merged("labels", label_bucket_ns),
    deeper_labels && "Only the outer labels are drawn. The table has the deeper ones.",
    omitted_queues > 0 && `The busiest queues are drawn. Perfetto has ${whole(omitted_queues)} more.`,
  ].filter((note) => note !== false);
}

/** @param {Timeline} timeline @param {ShaderSelection} shaders */
export function timelineSection(timeline, shaders) {
  if (timeline.tracks.length === 0) return undefined;
  const heading = element("div", "heading", element("h2", {}, "Timeline"));
  const section = element("section", { id: "timeline", "aria-busy": true }, heading);
  void unpackTracks(timeline).then((tracks) => {
    const view = new TimelineView(tracks, timeline.descriptions, shaders);
    heading.append(view.range, element("div", "switcher",
      button("+", () => view.zoom(2), { "aria-label": "Zoom in" }),
      button("−", () => view.zoom(0.5), { "aria-label": "Zoom out" }),
      button("All", () => view.show(0, view.length))));
    const help = keyHelp(
      [["W S", "zoom"], ["A D", "pan"], ["← → ↑ ↓", "slices"], ["Enter", "pick out"], ["0", "all"]],
      "Drag to pan, Ctrl and the wheel to zoom. Where slices are too thin to see, height is how busy the queue was.");
    fill(section, heading, view.canvas, view.legend, view.status, help, noteList(timelineNotes(timeline)));
    section.removeAttribute("aria-busy");
  });
  return section;
}
