// Lets the reader zoom and pan the timeline, and step through its slices, with the keys and with the pointer.

import { onHover, onKeys } from "./dom.js";
import { describeBar } from "./slices.js";

/** @import { TimelineView } from "./timeline-view.js" */

/** The pointer picks a bar that is within this many pixels of it. */
const REACH_PIXELS = 2;
/** A press that moves further than this is a drag, and not a click. */
const CLICK_PIXELS = 4;

/** @param {TimelineView} view */
export function listenToKeys(view) {
  const pan = (/** @type {number} */ direction) => view.show(view.from + (direction * view.span) / 5, view.span);
  const [zoomIn, zoomOut] = [() => view.zoom(2), () => view.zoom(0.5)];
  onKeys(view.canvas, {
    "+": zoomIn, "=": zoomIn, w: zoomIn, "-": zoomOut, s: zoomOut,
    a: () => pan(-1),
    d: () => pan(1),
    0: () => view.show(0, view.length),
    n: () => view.stepBySlowness(1),
    p: () => view.stepBySlowness(-1),
    ArrowLeft: (event) => (event.shiftKey ? pan(-1) : view.step(-1)),
    ArrowRight: (event) => (event.shiftKey ? pan(1) : view.step(1)),
    ArrowUp: () => view.changeTrack(-1),
    ArrowDown: () => view.changeTrack(1),
    Enter: () => view.pickAtCursor(),
    Escape: () => {
      view.moveCursor(undefined);
      view.shaders.pick(undefined, "timeline");
    },
  });
}

/** @param {TimelineView} view */
export function listenToPointer(view) {
  const { canvas } = view;
  const lasting = (/** @type {number} */ pixels) => (pixels * view.span) / canvas.clientWidth;
  const timeAt = (/** @type {MouseEvent} */ event) => view.from + lasting(event.offsetX);
  const placeAt = (/** @type {MouseEvent} */ event) => {
    const track = view.tracks.find(({ top, height }) => event.offsetY >= top && event.offsetY < top + height);
    const [at, reach] = [timeAt(event), lasting(REACH_PIXELS)];
    return track && view.placeWithin(track, at - reach, at + reach);
  };
  let press = { x: 0, from: 0, isDrag: false };
  canvas.onpointerdown = (event) => {
    press = { x: event.clientX, from: view.from, isDrag: false };
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    press.isDrag ||= Math.abs(event.clientX - press.x) > CLICK_PIXELS;
    if (press.isDrag) view.show(press.from - lasting(event.clientX - press.x), view.span);
  };
  canvas.onclick = (event) => {
    if (press.isDrag) return;
    view.moveCursor(placeAt(event));
    view.pickAtCursor();
  };
  canvas.ondblclick = (event) => view.zoom(4, timeAt(event));
  canvas.addEventListener("wheel", (event) => {
    const isSideways = Math.abs(event.deltaX) > Math.abs(event.deltaY);
    // Until the timeline is clicked, the wheel scrolls the page past it.
    if (!isSideways && !event.ctrlKey && !event.metaKey && document.activeElement !== canvas) return;
    event.preventDefault();
    if (isSideways) view.show(view.from + lasting(event.deltaX), view.span);
    else view.zoom(2 ** (-event.deltaY / 200), timeAt(event));
  }, { passive: false });
  onHover(canvas, (event) => {
    const place = placeAt(event);
    return place && describeBar(place, view.descriptionOf(place));
  });
}
