// The timeline's bars, and finding them.

import { fromPlanes } from "./unpack.js";

/**
 * @typedef {object} Lane Its bars are in order of time, without overlap.
 * @property {string} queue
 * @property {Timeline["lanes"][number]["row"]} row
 * @property {Float64Array} starts
 * @property {Float64Array} durations
 * @property {Uint32Array} counts
 * @property {Uint32Array} subjects
 * @property {boolean} startsQueue
 * @property {number} top In pixels.
 * @property {number} height
 */

export const AXIS_PIXELS = 24;
export const CAPTION_PIXELS = 24;
const LANE_PIXELS = { labels: 18, work: 64, draws: 32 };
const LANE_GAP = 3;

/** @param {Timeline} timeline @returns {Promise<Lane[]>} */
export function unpackLanes({ lanes }) {
  let bottom = AXIS_PIXELS;
  return Promise.all(lanes.map(async ({ queue, row, bars }, index) => {
    const startsQueue = queue !== lanes[index - 1]?.queue || (row === "work" && lanes[index - 1].row !== "labels");
    const [top, height] = [bottom + (startsQueue ? CAPTION_PIXELS : 0), LANE_PIXELS[row]];
    bottom = top + height + LANE_GAP;
    const [starts, durations, counts, subjects] = await Promise.all([
      fromPlanes(bars.gaps, new Float64Array(bars.length)),
      fromPlanes(bars.durations, new Float64Array(bars.length)),
      fromPlanes(bars.counts, new Uint32Array(bars.length)),
      fromPlanes(bars.subjects, new Uint32Array(bars.length)),
    ]);
    for (let bar = 1; bar < bars.length; bar++) starts[bar] += starts[bar - 1] + durations[bar - 1];
    return { queue, row, starts, durations, counts, subjects, startsQueue, top, height };
  }));
}

/** @param {Lane} lane @param {number} bar */
export function endOf(lane, bar) {
  return lane.starts[bar] + lane.durations[bar];
}

/** The first bar that ends at or after a time, or the lane's length. @param {Lane} lane @param {number} at */
export function firstFrom(lane, at) {
  let [low, high] = [0, lane.starts.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (endOf(lane, middle) < at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The bar that covers most of a span. @param {Lane} lane @param {number} from @param {number} to */
export function largestWithin(lane, from, to) {
  let [largest, most] = [-1, -1];
  for (let bar = firstFrom(lane, from); lane.starts[bar] <= to; bar++) {
    const covered = Math.min(to, endOf(lane, bar)) - Math.max(from, lane.starts[bar]);
    if (covered > most) [largest, most] = [bar, covered];
  }
  return largest < 0 ? undefined : largest;
}
