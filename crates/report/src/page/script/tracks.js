// Unpacks the timeline's tracks, and finds bars in them by time.

import { fromPlanes } from "./unpack.js";

/**
 * @typedef {object} Track One row of the timeline. Its bars are in order of time, and do not overlap.
 * @property {string} queue
 * @property {Timeline["tracks"][number]["row"]} row
 * @property {Float64Array} starts
 * @property {Float64Array} durations
 * @property {Uint32Array} counts
 * @property {Uint32Array} descriptions
 * @property {boolean} startsQueue
 * @property {number} top Where the track starts, in pixels from the top of the timeline.
 * @property {number} height
 */

export const AXIS_PIXELS = 24;
export const CAPTION_PIXELS = 24;
const TRACK_PIXELS = { labels: 18, work: 64, draws: 32 };
const TRACK_GAP = 3;

/** @param {Timeline} timeline @returns {Promise<Track[]>} */
export function unpackTracks({ tracks }) {
  let bottom = AXIS_PIXELS;
  return Promise.all(tracks.map(async ({ queue, row, bars }, index) => {
    const startsQueue = queue !== tracks[index - 1]?.queue || (row === "work" && tracks[index - 1].row !== "labels");
    const [top, height] = [bottom + (startsQueue ? CAPTION_PIXELS : 0), TRACK_PIXELS[row]];
    bottom = top + height + TRACK_GAP;
    const [starts, durations, counts, descriptions] = await Promise.all([
      fromPlanes(bars.gaps, new Float64Array(bars.length)),
      fromPlanes(bars.durations, new Float64Array(bars.length)),
      fromPlanes(bars.counts, new Uint32Array(bars.length)),
      fromPlanes(bars.descriptions, new Uint32Array(bars.length)),
    ]);
    for (let bar = 1; bar < bars.length; bar++) starts[bar] += starts[bar - 1] + durations[bar - 1];
    return { queue, row, starts, durations, counts, descriptions, startsQueue, top, height };
  }));
}

/** @param {Track} track @param {number} bar */
export function endOf(track, bar) {
  return track.starts[bar] + track.durations[bar];
}

/**
 * Finds the first bar that ends at or after a time. Without one it gives the number of bars.
 * @param {Track} track
 * @param {number} at
 */
export function firstFrom(track, at) {
  let [low, high] = [0, track.starts.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (endOf(track, middle) < at) low = middle + 1;
    else high = middle;
  }
  return low;
}

/**
 * Finds the bar that covers the most of a span of time.
 * @param {Track} track
 * @param {number} from
 * @param {number} to
 */
export function largestWithin(track, from, to) {
  let [largest, most] = [-1, -1];
  for (let bar = firstFrom(track, from); track.starts[bar] <= to; bar++) {
    const covered = Math.min(to, endOf(track, bar)) - Math.max(from, track.starts[bar]);
    if (covered > most) [largest, most] = [bar, covered];
  }
  return largest < 0 ? undefined : largest;
}
